"""What signals say about some queries: arrays of queries by items, computed only at the items asked for."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from recsys.kernels import products
from recsys.models.ranking.recommender.log import Head, Table
from recsys.models.ranking.recommender.products import Product, entries, packed, places, with_values
from recsys.sparse import Sparse

_FUSION_OFFSET = 20  # a source gives its item at rank r the weight 1 / (offset + r)


class Column(Protocol):
    def at(self, items: np.ndarray, /) -> np.ndarray:
        """Return the values at each query's own (queries, k) items, or an array that broadcasts to them."""


class Source(Protocol):
    def best(self, count: int, allowed: np.ndarray, excluded: Sparse, /) -> Sparse:
        """Return up to `count` of each query's best items, best first. `allowed` is 1 or 0 for each item."""


@dataclass(frozen=True)
class Evidence:
    """The columns that a blend can read, by name, and the sources of candidates."""

    scores: dict[str, Column] = field(default_factory=dict)  # on any scale; 0 means no evidence
    statistics: dict[str, Column] = field(default_factory=dict)  # logarithms and shares, read as they are
    sources: list[Source] = field(default_factory=list)

    @classmethod
    def joined(cls, parts: Iterable[Evidence]) -> Evidence:
        whole = cls()
        for part in parts:
            whole.scores.update(part.scores)
            whole.statistics.update(part.statistics)
            whole.sources.extend(part.sources)
        return whole

    def candidates(self, count: int, allowed: np.ndarray, excluded: Sparse) -> Sparse:
        """Return each query's `count` best items by reciprocal rank fusion of the sources (Cormack et al. 2009)."""
        lists = [source.best(count, allowed, excluded) for source in self.sources]
        votes = [with_values(each, 1 / (_FUSION_OFFSET + places(each))) for each in lists]
        return entries(Sparse.beside(votes, [0] * len(votes), excluded.rows), len(allowed)).best(count)


class ByItem(NamedTuple):
    """A value for each item, whatever the query."""

    values: np.ndarray

    def at(self, items: np.ndarray) -> np.ndarray:
        return self.values[items]


class ByQuery(NamedTuple):
    """A value for each query, whatever the item."""

    values: np.ndarray

    def at(self, items: np.ndarray) -> np.ndarray:
        return self.values[:, None]


class DenseDots(NamedTuple):
    """The dot products of each query's vector with the start of each item's, times the item's `scale`."""

    queries: np.ndarray
    items: np.ndarray
    scale: np.ndarray | None = None

    def at(self, items: np.ndarray) -> np.ndarray:
        out = np.empty(items.shape, np.float32)
        products.dense_dots(self.queries, self.items, items, out)
        return out if self.scale is None else out * self.scale[items]


class SparseDots(NamedTuple):
    """The dot products of each query's features with each item's."""

    queries: Sparse
    items: Table

    def at(self, items: np.ndarray) -> np.ndarray:
        out = np.empty(items.shape, np.float32)
        spread = np.zeros(self.items.width, np.float32)
        products.sparse_dots(self.queries, self.items.rows, items, spread, out)
        return out


class OfSquares(NamedTuple):
    """A product in which each entry of the right factor is squared."""

    product: Product

    def at(self, items: np.ndarray) -> np.ndarray:
        return self.product.at(items, squares=True)


class HeadScores(NamedTuple):
    """A (queries, head) array of scores. The other items score 0."""

    scores: np.ndarray
    head: Head

    def at(self, items: np.ndarray) -> np.ndarray:
        place = self.head.place[items]
        return np.take_along_axis(self.scores, place, axis=1) * (place >= 0)

    def best(self, count: int, allowed: np.ndarray, excluded: Sparse) -> Sparse:
        rows, width = self.scores.shape
        matrix = Sparse(np.arange(rows + 1) * width, np.tile(self.head.items, rows), self.scores.ravel())
        return entries(matrix, len(allowed)).best(count, allowed, excluded)


class Found:
    """A source whose best items have been found ahead, and are searched for again only if the terms differ."""

    def __init__(self, product: Product, count: int, excluded: Sparse) -> None:
        self.product = product
        self.count = count
        self.excluded = excluded
        self.items = product.best(count, excluded=excluded)

    def best(self, count: int, allowed: np.ndarray, excluded: Sparse) -> Sparse:
        if count == self.count and excluded is self.excluded and allowed[self.items.column].all():
            return self.items
        return self.product.best(count, allowed, excluded)


class FixedOrder(NamedTuple):
    """A source that offers every query all the items, in one order, so that candidates never run out."""

    order: np.ndarray

    def best(self, count: int, allowed: np.ndarray, excluded: Sparse) -> Sparse:
        offered = self.order[allowed[self.order] > 0][: count + excluded.counts.max(initial=0)]
        place = np.full(len(allowed), -1, np.int32)
        place[offered] = np.arange(len(offered))
        excluded = excluded.renumber(place[excluded.column])
        free = np.ones((excluded.rows, len(offered)), bool)
        free[excluded.row, excluded.column] = False
        free &= free.cumsum(axis=1) <= count
        return packed(np.where(free, offered, -1), np.ones(free.shape, np.float32))
