"""Users' events in order, and the matrices of users by items that signals read from them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recsys.arrays import offsets, ranges
from recsys.caching import PicklesFieldsOnly
from recsys.kernels.grouping import number_distinct
from recsys.models.ranking.recommender.products import row_sums, with_values
from recsys.sparse import Sparse

_MOST_HALVINGS = 20  # which keeps products of decayed weights within the range of float32
_LEAST_STEP_WEIGHT = 0.005


def decayed(age: np.ndarray, half_life: float) -> np.ndarray:
    """Return weights that are 1 at age 0, and halve with each half-life."""
    exponent = age / -half_life
    return np.exp2(np.clip(exponent, -_MOST_HALVINGS, 0, out=exponent), out=exponent)


def step_weights(decay: float) -> np.ndarray:
    """Return 1, decay, decay²..., until the rest are negligible."""
    steps = int(np.log(_LEAST_STEP_WEIGHT) / np.log(decay)) + 1 if decay else 1
    return (decay ** np.arange(steps)).astype(np.float32)


@dataclass(frozen=True, eq=False, kw_only=True)
class Histories(PicklesFieldsOnly):
    """Row r has the events from `indptr[r]` up to `indptr[r + 1]`, the earliest first.

    A pair is a row and one of its items, however many events they share.
    """

    indptr: np.ndarray  # int64
    item: np.ndarray  # int32
    seconds: np.ndarray  # float64; zeros without times
    weight: np.ndarray  # float32, with 1 for a typical event
    liked: np.ndarray  # bool; false for a low rating or a non-click
    rating: np.ndarray  # float32, standardised; zeros without ratings
    items: int
    unliked_strength: float  # of a pair that was seen and never liked

    @property
    def rows(self) -> int:
        return len(self.indptr) - 1

    @property
    def lengths(self) -> np.ndarray:
        return self.indptr[1:] - self.indptr[:-1]

    @cached_property
    def row(self) -> np.ndarray:
        """Each event's row."""
        return np.repeat(np.arange(self.rows, dtype=np.int32), self.lengths)

    @cached_property
    def steps_back(self) -> np.ndarray:
        """For each event, how many later ones its row has."""
        return self.indptr[1:][self.row] - 1 - np.arange(len(self.item))

    def _select(self, events: np.ndarray, indptr: np.ndarray) -> Histories:
        columns = {name: getattr(self, name)[events] for name in ("item", "seconds", "weight", "liked", "rating")}
        return replace(self, indptr=indptr, **columns)

    def keep(self, wanted: np.ndarray) -> Histories:
        """Return the same rows without the events where `wanted` is false."""
        return self._select(wanted, offsets(wanted)[self.indptr])

    def runs(self, starts: np.ndarray, lengths: np.ndarray) -> Histories:
        """Return a row for each run of consecutive events."""
        return self._select(ranges(starts, lengths), offsets(lengths))

    def take(self, rows: np.ndarray) -> Histories:
        """Return these rows, with an empty one for -1."""
        starts = self.indptr[rows]
        return self.runs(starts, np.where(rows >= 0, self.indptr[rows + 1] - starts, 0))

    def by_event(self, values: np.ndarray) -> Sparse:
        """Return the (rows, items) matrix that has an entry for each event."""
        return Sparse(self.indptr, self.item, values.astype(np.float32, copy=False))

    def latest(self, decay: float) -> Sparse:
        """Return each row's latest events, with weights that fall by `decay` for each step back."""
        weights = step_weights(decay)
        near = self.steps_back < len(weights)
        return Sparse(offsets(near)[self.indptr], self.item[near], weights[self.steps_back[near]])

    def last_seconds(self, default: float) -> np.ndarray:
        """Return the time of each row's last event, or `default` for an empty row."""
        return np.where(self.lengths > 0, np.append(self.seconds, default)[self.indptr[1:] - 1], default)

    @cached_property
    def _numbering(self) -> tuple[np.ndarray, np.ndarray]:
        """Each event's pair, and each row's first pair."""
        pair, indptr = np.empty_like(self.item), np.zeros_like(self.indptr)
        number_distinct(self.indptr, self.item, np.full(self.items, -1, np.int32), pair, indptr)
        return pair, indptr

    def sum_by_pair(self, values: np.ndarray) -> np.ndarray:
        """Return the sum of the values of each pair's events."""
        pair, indptr = self._numbering
        return np.bincount(pair, values, indptr[-1]).astype(np.float64, copy=False)

    @cached_property
    def first_event(self) -> np.ndarray:
        """Each pair's first event."""
        pair, _ = self._numbering
        # Pairs are numbered in order of appearance.
        return np.flatnonzero(np.diff(np.maximum.accumulate(pair), prepend=np.int32(-1)))

    @cached_property
    def last_event(self) -> np.ndarray:
        """Each pair's last event."""
        pair, _ = self._numbering
        last = self.first_event.copy()
        np.maximum.at(last, pair, np.arange(len(pair)))
        return last

    @cached_property
    def pair_liked(self) -> np.ndarray:
        """Whether any of each pair's events was liked."""
        return self.sum_by_pair(self.liked) > 0

    @cached_property
    def pairs(self) -> Sparse:
        """The (rows, items) strengths of the pairs: 1 for one typical liked event, and slowly more for more."""
        _, indptr = self._numbering
        strength = np.sqrt(np.log2(1 + self.sum_by_pair(self.weight * self.liked)))
        strength[~self.pair_liked] = self.unliked_strength
        return Sparse(indptr, self.item[self.first_event], strength.astype(np.float32))

    @cached_property
    def degree(self) -> np.ndarray:
        """The sum of each row's strengths, and at least 1."""
        return np.maximum(row_sums(self.pairs), 1)

    def by_pair(self, values: np.ndarray) -> Sparse:
        """Return the (rows, items) matrix that has an entry for each pair."""
        return with_values(self.pairs, values)
