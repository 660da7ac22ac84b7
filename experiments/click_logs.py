"""Synthetic click logs of Criteo's shape, and click data as libffm text."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

import recsys
from recsys.encoding.convert import convert

FIELDS = 39
_MOST_VALUES = 100_000  # of a field
_TEST_ROWS = 50_000


def synthetic_log(rows):
    return recsys.synthetic_clicks(rows, FIELDS, values=_MOST_VALUES)


def synthetic_split(rows):
    """Return this many training rows, and some test rows."""
    return synthetic_log(rows + _TEST_ROWS).split(_TEST_ROWS)


class ClickFiles(NamedTuple):
    """Training and test rows as libffm text, and the test rows' targets as a NumPy file."""

    train: Path
    test: Path
    targets: Path

    @classmethod
    def within(cls, folder):
        return cls(folder / "train.libffm", folder / "test.libffm", folder / "targets.npy")

    def write(self, train, test):
        convert(train, self.train)
        convert(test, self.test, like=train)
        np.save(self.targets, test.y)
