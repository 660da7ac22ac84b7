"""What each test user or item adds to a measure. These sums are all that its interval needs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from recsys.data.schema import ROLES

ROW = "row"  # the unit of rows that have no ids, and what users and items have in common
WEIGHT = "weight"
UnitSums = dict[str, dict[str, list[float]]]  # for each kind of unit, each measure and `WEIGHT` for each group of them

_GROUPS = 512  # into which the units are hashed, so that cells with different test rows agree on them


class Parts(NamedTuple):
    """Measures as sums over some rows: each is the sum of its `totals` ÷ the sum of `weight`, and RMSE the root."""

    ids: pd.DataFrame  # the rows' users and items, if they have them
    weight: np.ndarray
    totals: dict[str, np.ndarray]
    is_of_lists: bool = False  # of items, which compete for their places, and so are not independent


def list_units(by: str | None) -> tuple[str, ...]:
    """Return what lists are a sample of, under this kind of split. The catalogue is a given unless it is split."""
    return ("item",) if by == "item" else ("user",)


def id_hashes(ids: pd.Series | np.ndarray) -> np.ndarray:
    """Return a number for each id that is the same in every process, and says nothing of it."""
    codes, labels = pd.factorize(ids)
    return pd.util.hash_array(np.asarray(labels).astype(str).astype(object))[codes]


def _groups(parts: Parts, units: Sequence[str]) -> dict[str, np.ndarray]:
    """Return each row's group, for each kind of unit. With users and items together, their pairs are a third."""
    hashes = {unit: id_hashes(parts.ids[unit]) for unit in units if unit in parts.ids}
    if not hashes:
        hashes[ROW] = np.arange(len(parts.weight))
    if hashes.keys() == set(ROLES):
        hashes[ROW] = pd.util.hash_array(hashes["user"]) ^ hashes["item"]
    return {unit: (values % _GROUPS).astype(np.intp) for unit, values in hashes.items()}


def unit_sums(parts: Parts, of_lists: Sequence[str]) -> UnitSums:
    """Sum the parts for each group of units: `of_lists`, or else both users and items.

    Seven digits are kept, so that files stay small.
    """
    units = of_lists if parts.is_of_lists else ROLES
    columns = parts.totals | {WEIGHT: parts.weight}
    return {
        unit: {
            name: [float(f"{value:.7g}") for value in np.bincount(group, values, _GROUPS)]
            for name, values in columns.items()
        }
        for unit, group in _groups(parts, units).items()
    }
