"""Training rows as events: who chose what, when, how much, and whether they liked it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from recsys.caching import PicklesFieldsOnly
from recsys.data.dataset import Dataset
from recsys.data.scale import Scale
from recsys.data.schema import ITEM, USER
from recsys.sparse import Sparse
from recsys.storage.record import Contents, Record

_OPTIONAL = {"rating": np.float32, "weight": np.float32, "seconds": np.float64}
_WEIGHT_RANGE = 1e9  # times a typical weight
_LOG_2 = np.log1p(np.float32(1))


def is_liked(data: Dataset, scale: Scale) -> np.ndarray:
    """Return which rows show a liking: every event of a log, every click, and the high ratings.

    Ranking models learn from these rows, and lists are judged by them. `scale` is that of the training rows.
    """
    liked = data.y >= scale.liked_from if data.is_labelled else np.ones(len(data), bool)
    return liked if data.weights is None else liked & (data.weights > 0)


def _typical_weight(weights: np.ndarray | None, liked: np.ndarray) -> float:
    return 1.0 if weights is None or not liked.any() else float(np.median(weights[liked]))


@dataclass(frozen=True, eq=False, kw_only=True)
class Events(PicklesFieldsOnly):
    """One entry for each row, in the rows' order. A low rating or a non-click is seen, but not liked."""

    shape: tuple[int, int]  # the numbers of users and of items
    pairs: np.ndarray  # (events, 2) int32
    liked: np.ndarray  # bool
    rating: np.ndarray | None = None  # float32; None unless the rows have targets
    weight: np.ndarray | None = None  # float32 counts or amounts, as they were given
    seconds: np.ndarray | None = None  # float64 since 1970, with NaN for a missing time
    unit: float = 1.0  # the weight of a typical liked event of the fit, which later events do not change

    @classmethod
    def of(cls, data: Dataset, pairs: np.ndarray, shape: tuple[int, int], scale: Scale) -> Events:
        columns = {"rating": data.y if data.is_labelled else None, "weight": data.weights, "seconds": data.seconds}
        given = {name: column.astype(_OPTIONAL[name]) for name, column in columns.items() if column is not None}
        liked = is_liked(data, scale)
        return cls(shape=shape, pairs=pairs, liked=liked, unit=_typical_weight(data.weights, liked), **given)

    @classmethod
    def of_likes(cls, data: Dataset, pairs: np.ndarray, shape: tuple[int, int], scale: Scale) -> Events:
        """Return the events without their ratings and times, which is a byte for each beside its pair and weight."""
        liked = is_liked(data, scale)
        weight = None if data.weights is None else data.weights.astype(_OPTIONAL["weight"])
        return cls(shape=shape, pairs=pairs, liked=liked, weight=weight, unit=_typical_weight(data.weights, liked))

    def __len__(self) -> int:
        return len(self.pairs)

    @property
    def user(self) -> np.ndarray:
        return self.pairs[:, USER]

    @property
    def item(self) -> np.ndarray:
        return self.pairs[:, ITEM]

    def _optional(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in _OPTIONAL if getattr(self, name) is not None}

    def take(self, rows: np.ndarray | slice) -> Events:
        """Return the events at these positions, among the same users and items."""
        taken: dict[str, Any] = {name: column[rows] for name, column in self._optional().items()}
        pairs = self.pairs[rows] if isinstance(rows, slice) else self.pairs.take(rows, axis=0)  # far faster
        return replace(self, pairs=pairs, liked=self.liked[rows], **taken)

    def of_items(self, items: np.ndarray) -> Events:
        """Return the events of these items alone, which are numbered by their positions."""
        position = np.full(self.shape[ITEM], -1, np.int32)
        position[items] = np.arange(len(items))
        taken = self.take(np.flatnonzero(position[self.item] >= 0))
        pairs = np.stack([taken.user, position[taken.item]], axis=1)
        return replace(taken, shape=(self.shape[USER], len(items)), pairs=pairs)

    def followed_by(self, later: Events, pairs: np.ndarray) -> Events:
        """Return these events, then the later ones, given the `pairs` of both.

        Those with no time happen now, and those with no weight once.
        """
        columns: dict[str, Any] = {}
        for name, column in self._optional().items():
            more = getattr(later, name)
            if more is None:
                more = np.full(len(later), np.fmax.reduce(column) if name == "seconds" else 1, column.dtype)
            columns[name] = np.concatenate([column, more])
        liked = np.concatenate([self.liked, later.liked])
        return replace(self, shape=later.shape, pairs=pairs, liked=liked, **columns)

    @cached_property
    def likes(self) -> Sparse:
        """For each user, the distinct items that they liked, each with the sum of its events' weights."""
        rows = slice(None) if self.liked.all() else np.flatnonzero(self.liked)
        weight = np.ones(len(self), np.float32) if self.weight is None else self.weight
        return Sparse.of_sums(self.user[rows], self.item[rows], weight[rows], self.shape)

    @cached_property
    def relative_weights(self) -> Sparse:
        """The pairs of `likes`, each with the mean weight of its events as a multiple of `unit`."""
        if self.weight is None:
            return self.likes.with_values(np.ones(len(self.likes.column), np.float32))
        liked = self.take(np.flatnonzero(self.liked))
        relative = np.clip(self.weight[self.liked] / self.unit, 1 / _WEIGHT_RANGE, _WEIGHT_RANGE)
        return Sparse.of_pairs(liked.user, liked.item, relative, self.shape)

    @cached_property
    def strengths(self) -> Sparse:
        """The same pairs with √log₂(1 + relative weight): 1 for a typical one, and never so much that it swamps all."""
        weights = self.relative_weights
        return weights if self.weight is None else weights.with_values(np.sqrt(np.log1p(weights.value) / _LOG_2))

    def contents(self) -> Contents:
        return {"liked": self.liked, "unit": self.unit} | self._optional()

    @classmethod
    def read(cls, record: Record, pairs: np.ndarray, shape: tuple[int, int]) -> Events:
        rows = (len(pairs),)
        present = {name: dtype for name, dtype in _OPTIONAL.items() if name in record}
        columns = {name: record.array(name, dtype, rows, finite=name != "seconds") for name, dtype in present.items()}
        liked = record.array("liked", np.bool_, rows) != 0
        unit = record.number("unit", low=np.finfo(float).tiny)
        return cls(shape=shape, pairs=pairs, liked=liked, unit=unit, **columns)
