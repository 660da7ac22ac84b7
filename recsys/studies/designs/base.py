"""What a design is, the simplest one, and the checks that the others share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from recsys.data.catalog import Catalog
from recsys.data.dataset import Dataset
from recsys.errors import InputError
from recsys.evaluation.defaults import Split
from recsys.evaluation.measuring import ListScope
from recsys.evaluation.units import list_units

Condition = dict[str, Any]  # the value of each thing that a study varies, such as {"density": 0.01}


class Design(Protocol):
    """The conditions of a study, and the rows of each."""

    conditions: list[Condition]

    def split(self, condition: Condition, repeat: int) -> tuple[Dataset, Dataset]:
        """Return the training rows and the test rows. They are the same in every process."""

    def list_scope(self, condition: Condition, repeat: int) -> ListScope:
        """Return which items the lists may hold. It keeps their task the same as the training rows change."""

    def list_units(self, condition: Condition) -> tuple[str, ...]:
        """Return what the judged lists are a sample of: "user", "item" or both."""


class OneSplit:
    """The same rows in every cell, so that repeats differ only by the models' seeds."""

    def __init__(self, rows: Split) -> None:
        self.rows = rows
        self.conditions: list[Condition] = [{}]

    def split(self, condition: Condition, repeat: int) -> tuple[Dataset, Dataset]:
        return self.rows.train, self.rows.test

    def list_scope(self, condition: Condition, repeat: int) -> ListScope:
        return ListScope.of(self.rows)

    def list_units(self, condition: Condition) -> tuple[str, ...]:
        return list_units(self.rows.by)


def numbered_pairs(data: Dataset) -> np.ndarray:
    """Return the number of each row's user and item, as a (rows, 2) array."""
    if not data.has_pairs or not len(data):
        raise InputError(
            "this study needs rows with a user and an item; name those columns with the user and item options"
        )
    return Catalog.learn(data).pairs


def whole_numbers(values: Sequence[int], name: str, *, low: int) -> list[int]:
    """Return the distinct values of an argument in ascending order, after checking them."""
    array = np.atleast_1d(values)
    if array.ndim != 1 or not len(array) or array.dtype.kind != "i" or array.min() < low:
        raise InputError(f"{name} must be a list of whole numbers from {low}, not {values!r}")
    return np.unique(array).tolist()
