"""The design of the cold-start study: cohorts of new users or items, with more and more of their ratings known."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recsys.data import splits
from recsys.data.dataset import Dataset
from recsys.data.schema import ITEM, ROLES, USER
from recsys.errors import InputError, unknown
from recsys.evaluation.measuring import ListScope
from recsys.lists.selection import ranks
from recsys.studies.designs.base import Condition, numbered_pairs, whole_numbers

_NEW_SIDES = {"users": (USER,), "items": (ITEM,), "both": (USER, ITEM)}
_WAYS = ("random", "time")
_LEAST_TEST_ROWS = 5  # of each member of a cohort
_REVEALING_STREAM, _RESERVING_STREAM = 3, 4  # of random numbers


class _Scenario(NamedTuple):
    """The part that each row plays when users, items or both are new."""

    always_trains: np.ndarray  # a mask of the rows
    reserves: dict[int, np.ndarray]  # for each new side, the numbers of the distinct pairs that may be revealed
    is_test: np.ndarray  # a mask of the rows


def _earliest(group: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Return each group's earliest time."""
    earliest = np.full(group.max() + 1, np.inf)
    np.minimum.at(earliest, group, times)
    return earliest


class ColdStart:
    """Reveals the first few of a fixed reserve of each cohort member's ratings, and tests on the rest.

    With new users and new items together, the test rows are those between the two cohorts. The repeats take
    their cohorts in turn from one random order, so that they overlap only once every user or item has had a turn.
    """

    def __init__(
        self, data: Dataset, *, new: Sequence[str], known: Sequence[int], cohort: float, by: str = "random", seed: int
    ) -> None:
        pairs = numbered_pairs(data)
        known = whole_numbers(known, "known", low=0)
        if not isinstance(cohort, float) or not 0 < cohort < 1:
            raise InputError(f"cohort must be a share between 0 and 1, not {cohort!r}")
        if by not in _WAYS:
            raise unknown("way to split a cold-start study", by, _WAYS)
        self.data = data
        self.seed = seed
        self.cohort = cohort
        self.most_known = known[-1]
        self.pair_of_row = splits.units(data, "pair")  # a repeated pair counts as one rating
        self.pairs = pairs[np.unique(self.pair_of_row, return_index=True)[1]]
        self.row_times = splits.row_times(data, by) if by == "time" else None
        self.times = None if self.row_times is None else _earliest(self.pair_of_row, self.row_times)

        names = dict.fromkeys([new] if isinstance(new, str) else new)
        if not names:
            raise InputError("new must name users, items or both")
        for name in names:
            if name not in _NEW_SIDES:
                raise unknown("kind of cold start", name, _NEW_SIDES)
            self._scenario(name, repeat=0)  # refuses data that is too small before any work
        self.conditions = [{"new": name, "known": count} for name in names for count in known]

    def _first_of_each(self, side: int, pairs: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return `count` of each user's, or each item's, pairs among these: at random, or else the earliest."""
        key = rng.random(len(pairs)) if self.times is None else self.times[pairs]
        owner = self.pairs[pairs, side]
        order = splits.sorted_within(owner, key)
        return pairs[np.sort(order[ranks(owner[order]) <= count])]

    def _in_cohort(self, side: int, needed: int, repeat: int) -> np.ndarray:
        """Choose a cohort from the users or items that have `needed` ratings, and return a mask of its pairs."""
        eligible = np.flatnonzero(np.bincount(self.pairs[:, side]) >= needed)
        if len(eligible) < 2:
            raise InputError(f"too few {ROLES[side]}s have the {needed} ratings that this study needs; lower known")
        size = max(int(self.cohort * len(eligible)), 1)
        if self.times is None:
            order = np.random.default_rng([self.seed, side]).permutation(eligible)
            members = order.take(repeat * size + np.arange(size), mode="wrap")
        else:
            arrival = _earliest(self.pairs[:, side], self.times)[eligible]
            members = eligible[np.argsort(arrival, kind="stable")[-size:]]
        return np.isin(self.pairs[:, side], members)

    def _scenario(self, name: str, repeat: int) -> _Scenario:
        sides = _NEW_SIDES[name]
        # With two cohorts, a share of each member's ratings goes to the other cohort and cannot be revealed.
        usable_share = (1 - self.cohort) ** (len(sides) - 1)
        needed = int(np.ceil((self.most_known + _LEAST_TEST_ROWS) / usable_share))
        in_cohort = {side: self._in_cohort(side, needed, repeat) for side in sides}
        cohorts_of_pair = np.sum(list(in_cohort.values()), axis=0)

        is_test = cohorts_of_pair == len(sides)
        rng = np.random.default_rng([self.seed, _RESERVING_STREAM, repeat])
        reserves = {}
        for side in sides:
            revealable = np.flatnonzero(in_cohort[side] & (cohorts_of_pair == 1))
            reserves[side] = self._first_of_each(side, revealable, self.most_known, rng)
            is_test[reserves[side]] = False
        if not is_test.any():
            raise InputError("no rating links the new users to the new items; raise cohort")

        always_trains = (cohorts_of_pair == 0)[self.pair_of_row]
        if self.row_times is not None:
            always_trains &= self.row_times < self.row_times[~always_trains].min()
        if not always_trains.any():
            raise InputError(f"with new {name}, no rating is left to train on; lower cohort")
        return _Scenario(always_trains=always_trains, reserves=reserves, is_test=is_test[self.pair_of_row])

    def split(self, condition: Condition, repeat: int) -> tuple[Dataset, Dataset]:
        scenario = self._scenario(condition["new"], repeat)
        rng = np.random.default_rng([self.seed, _REVEALING_STREAM, repeat])
        is_revealed = np.zeros(len(self.pairs), bool)
        for side, reserve in scenario.reserves.items():
            is_revealed[self._first_of_each(side, reserve, condition["known"], rng)] = True
        trains = scenario.always_trains | is_revealed[self.pair_of_row]
        return self.data.take(trains), self.data.take(scenario.is_test)

    def list_scope(self, condition: Condition, repeat: int) -> ListScope:
        """Lists leave out the whole reserve, revealed or not. Where items are new, they rank those alone."""
        is_test = self._scenario(condition["new"], repeat).is_test
        pairs = self.data.frame[list(ROLES)]
        has_new_items = ITEM in _NEW_SIDES[condition["new"]]
        return ListScope(withheld=pairs[~is_test], candidates=pairs["item"][is_test] if has_new_items else None)

    def list_units(self, condition: Condition) -> tuple[str, ...]:
        return tuple(ROLES[side] for side in _NEW_SIDES[condition["new"]])
