"""The design of the sparsity study: nested training sets, against one fixed test set."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from recsys.data import splits
from recsys.data.dataset import Dataset
from recsys.data.schema import ITEM, ROLES, USER
from recsys.errors import InputError, unknown
from recsys.evaluation.measuring import ListScope
from recsys.evaluation.units import list_units
from recsys.studies.designs.base import Condition, numbered_pairs, whole_numbers

_WAYS = ("random", "pair", "time", "last")
_USUAL_SHARES = np.geomspace(1 / 25, 1, 6)[:-1]  # of the highest density, which is tried as well
_SHOWN_DIGITS = 4  # of the highest density, in the error about a higher one
_CORE_STREAM, _THINNING_STREAM = 1, 2  # of random numbers


def _ranks(keys: np.ndarray) -> np.ndarray:
    """Return each key's place, from 0, in ascending order."""
    return np.argsort(np.argsort(keys, kind="stable"))


def densest_block(data: Dataset, block: Sequence[int]) -> Dataset:
    """Return the rows of the `block[0]` most active users on the `block[1]` most popular items."""
    pairs = numbered_pairs(data)
    if np.shape(block) != (2,) or np.asarray(block).dtype.kind != "i" or min(block) < 1:
        raise InputError(f"block must be a number of users and a number of items, not {block!r}")
    kept = np.ones(len(data), bool)
    for entity, count in zip(pairs.T, block, strict=True):
        kept &= _ranks(-np.bincount(entity))[entity] < count
    return data.take(kept)


def _share(value: Any) -> float:
    """Return a number that may be given as text, such as "0.1" or "10%"."""
    if isinstance(value, str) and value.endswith("%"):
        return float(value[:-1]) / 100
    return float(value)


def _rounded_down(value: float) -> float:
    factor = 10.0 ** (_SHOWN_DIGITS - 1 - np.floor(np.log10(value or 1)))
    return np.floor(value * factor) / factor


def _densities(given: Sequence[Any] | None, highest: float) -> list[float]:
    """Return the densities to try, in ascending order."""
    if given is None:
        given = [*(float(f"{highest * share:.2g}") for share in _USUAL_SHARES), highest]
    try:
        densities = sorted({_share(value) for value in np.array(given, object, ndmin=1)})
    except (TypeError, ValueError):
        densities = []
    if not densities or not all(density > 0 for density in densities):
        raise InputError(f"densities must be a list of numbers above 0, not {given!r}")
    if densities[-1] > highest:
        raise InputError(
            f"the data cannot supply a density of {densities[-1]:g}: with the test rows held out, the highest "
            f"is {_rounded_down(highest):g}. A block of the most active users and items is denser"
        )
    return densities


def _counts(given: Sequence[int] | None, total: int, role: str) -> list[int]:
    """Return the numbers of users, or of items, to try, in ascending order."""
    counts = [total] if given is None else whole_numbers(given, f"{role} counts", low=1)
    if counts[-1] > total:
        raise InputError(f"the data cannot supply {counts[-1]:,} {role}s: it has {total:,}")
    return counts


class Sparsity:
    """Thins the training pairs to each density, and keeps a random share of the users or items.

    Each repeat puts the pairs, the users and the items in one random order, and every training set is a beginning
    of those orders, so the sets are nested. The test rows belong to a core of users and items that every set has.
    """

    def __init__(
        self,
        data: Dataset,
        *,
        densities: Sequence[Any] | None = None,
        user_counts: Sequence[int] | None = None,
        item_counts: Sequence[int] | None = None,
        grid: bool = False,
        by: str = "pair",
        by_lists: bool = False,
        test_size: float,
        seed: int,
    ) -> None:
        self.data = data
        self.seed = seed
        self.pairs = numbered_pairs(data)
        self.shape = (self.pairs.max(axis=0) + 1).tolist()

        if by not in _WAYS:
            raise unknown("way to split a sparsity study", by, _WAYS)
        self.by = by
        is_held_out = splits.held_out(data, test_size, by, seed)
        self.pool = np.flatnonzero(~is_held_out)  # the rows that may train
        pair_of_row = splits.units(data, "pair")
        distinct_pairs, self.pair_of_pool = np.unique(pair_of_row[self.pool], return_inverse=True)
        self.pair_count = len(distinct_pairs)

        densities = _densities(densities, highest=self.pair_count / (self.shape[USER] * self.shape[ITEM]))
        users = _counts(user_counts, self.shape[USER], "user")
        items = _counts(item_counts, self.shape[ITEM], "item")
        one_at_a_time = dict.fromkeys([*product(users, items[-1:]), *product(users[-1:], items)])
        sizes = list(product(users, items) if grid else one_at_a_time)
        self.conditions = [
            {"density": density, "users": size[USER], "items": size[ITEM]} for size in sizes for density in densities
        ]

        self.core_size = [users[0], items[0]]
        rng = np.random.default_rng([seed, _CORE_STREAM])
        self.in_core = [rng.permutation(total) < size for total, size in zip(self.shape, self.core_size, strict=True)]
        is_core_row = self.in_core[USER][self.pairs[:, USER]] & self.in_core[ITEM][self.pairs[:, ITEM]]
        is_test = is_held_out & is_core_row
        if by_lists:  # a repeat of an earlier pair would be relevant only where that was thinned away
            is_test &= ~np.isin(pair_of_row, distinct_pairs)
        self.test = np.flatnonzero(is_test)
        if not len(self.test):
            raise InputError("no test row falls among the fewest users and items; raise those counts")

    def split(self, condition: Condition, repeat: int) -> tuple[Dataset, Dataset]:
        rng = np.random.default_rng([self.seed, _THINNING_STREAM, repeat])
        wanted_pairs = max(round(condition["density"] * self.shape[USER] * self.shape[ITEM]), 1)
        kept = rng.permutation(self.pair_count)[self.pair_of_pool] < wanted_pairs
        for side, role in enumerate(ROLES):
            rank = _ranks(rng.random(self.shape[side]) - self.in_core[side])  # the core comes first
            kept &= rank[self.pairs[self.pool, side]] < condition[f"{role}s"]
        return self.data.take(self.pool[kept]), self.data.take(self.test)

    def list_scope(self, condition: Condition, repeat: int) -> ListScope:
        """A liked item that was thinned away is no miss, so lists leave out all that might have been trained on."""
        return ListScope(withheld=self.data.frame[list(ROLES)].iloc[self.pool])

    def list_units(self, condition: Condition) -> tuple[str, ...]:
        return list_units(self.by)
