"""What `IALS` and `BPR` share: scores that are dot products of a user's vector and an item's."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
import pandas as pd

from recsys.arrays import lookup
from recsys.caching import PicklesFieldsOnly
from recsys.data.schema import ITEM, ROLES, USER, Schema
from recsys.kernels.jit import Array, aligned, padded
from recsys.limits import MAX_RANK, require_memory
from recsys.lists.request import Request
from recsys.lists.scorer import USUAL_PAIR_COST, Scorer
from recsys.models.ranking.base import Ranker
from recsys.models.training_data import IndexedRows, TrainingData
from recsys.sparse import Sparse
from recsys.storage.record import Contents, Record

_BYTES_PER_EVENT = 40  # of the liked pairs by user and by item, and of held-out copies


def widened(vectors: Array, rows: int, width: int) -> Array:
    """Return a copy of the vectors with zeros added, up to this many rows and columns."""
    out = aligned(rows, width)
    out[: len(vectors), : vectors.shape[1]] = vectors
    return out


def require_room(training: TrainingData, model: str, *, rank: int, copies: int, features: int = 0) -> None:
    """Refuse a fit whose events, and this many copies of its vectors, would not fit in memory."""
    users, items = training.shape
    size = 4 * copies * (users + items + features) * padded(rank) + _BYTES_PER_EVENT * len(training.events)
    require_memory(size, f"{model} of rank {rank} on {users:,} users and {items:,} items", "lower rank")


def newly_liked(rows: IndexedRows, training: TrainingData) -> Array:
    """Return the (user, item) pairs of the liked ones among rows that are being folded in."""
    events = training.events.take(slice(len(training.events) - len(rows.data), None))
    return events.pairs[events.liked]


@dataclass(frozen=True, eq=False, kw_only=True)
class Factors(PicklesFieldsOnly):
    """A vector for each user and each item, and perhaps a bias for each item."""

    rank: int
    vectors: list[Array]  # the users' and the items', each (entities, width), padded as the kernels like
    item_biases: Array | None = None

    @cached_property
    def average_user(self) -> Array:
        """The vector of a user of whom nothing is known. It lists what is popular."""
        return self.vectors[USER].mean(0)

    @cached_property
    def _lengths(self) -> list[Array]:
        return [np.sqrt(np.einsum("ej,ej->e", vectors, vectors)) for vectors in self.vectors]

    def scores(self, users: Array) -> Array:
        """Return the (users, items) scores of some users' vectors."""
        scores = users @ self.vectors[ITEM].T
        if self.item_biases is not None:
            scores += self.item_biases
        return scores

    def scores_of(self, users: Array) -> Array:
        """Return the (users, items) scores of some known users."""
        return self.scores(self.vectors[USER][users])

    def cosines(self, side: int, entities: Array) -> Array:
        """Return the cosines between some users, or items, and all of them; -inf for a vector of zeros."""
        vectors = self.vectors[side]
        scale = np.outer(self._lengths[side][entities], self._lengths[side])
        return np.divide(vectors[entities] @ vectors.T, scale, out=np.full_like(scale, -np.inf), where=scale > 0)

    def plain(self) -> tuple[Array, Array]:
        """Return the users' and the items' vectors without padding, and with any biases as a last factor."""
        users, items = (vectors[:, : self.rank] for vectors in self.vectors)
        if self.item_biases is None:
            return users.copy(), items.copy()
        return np.column_stack([users, np.ones(len(users), np.float32)]), np.column_stack([items, self.item_biases])

    def contents(self) -> Contents:
        contents: Contents = {"rank": self.rank, "item/bias": self.item_biases}
        for role, vectors in zip(ROLES, self.vectors, strict=True):
            contents[f"{role}/factors"] = vectors[:, : self.rank]
        return contents

    @classmethod
    def read(cls, record: Record, shape: tuple[int, int], *, has_biases: bool) -> Factors:
        rank = record.integer("rank", low=1, high=MAX_RANK)
        vectors = [
            widened(record.array(f"{role}/factors", np.float32, (count, rank)), count, padded(rank))
            for role, count in zip(ROLES, shape, strict=True)
        ]
        biases = record.array("item/bias", np.float32, (shape[ITEM],)) if has_biases else None
        return cls(rank=rank, vectors=vectors, item_biases=biases)


@dataclass(frozen=True, eq=False, kw_only=True)
class FactorState(PicklesFieldsOnly):
    """The base of a `FactorRanker`'s state. By default it knows no side features."""

    factors: Factors

    def basket_vectors(self, baskets: Sparse) -> Array:
        """Return a user's vector for each row of `baskets`."""
        raise NotImplementedError

    def features(self, side: int, ids: Array, table: pd.DataFrame | None, schema: Schema) -> Sparse:
        """Return the side features of these users or items, from `table` where it has them."""
        return Sparse.empty(len(ids))

    def cold_vectors(self, side: int, features: Sparse) -> Array:
        """Return the vectors of users or items that have no events, given their side features."""
        average_user = self.factors.average_user
        return np.tile(average_user if side == USER else np.zeros_like(average_user), (features.rows, 1))


class _NewEntities:
    """A request's users, or items, that have no training rows."""

    def __init__(self, request: Request, side: int, state: FactorState) -> None:
        entities = request.sides[side]
        self.positions = np.flatnonzero(entities.index < 0)
        self.features = state.features(side, entities.ids.labels[self.positions], entities.table, request.schema)

    def features_at(self, positions: Array) -> Sparse:
        return self.features.take(np.searchsorted(self.positions, positions))


class _DotProducts(Scorer):
    pair_cost = USUAL_PAIR_COST

    def __init__(self, request: Request, state: FactorState) -> None:
        self.request = request
        self.state = state
        self.new = [_NewEntities(request, side, state) for side in (USER, ITEM)]
        if len(self.new[ITEM].positions):
            self.new_item_vectors = state.cold_vectors(ITEM, self.new[ITEM].features)

    def describes(self, side: int, positions: np.ndarray) -> np.ndarray:
        return self.new[side].features_at(positions).counts > 0

    def _user_vectors(self, users: slice) -> Array:
        index = self.request.users.index[users]
        vectors = self.state.factors.vectors[USER][index]
        new = np.flatnonzero(index < 0)
        if len(new):
            vectors[new] = self.state.cold_vectors(USER, self.new[USER].features_at(users.start + new))
        if self.request.baskets is not None:
            baskets = self.request.seen_by(users)
            filled = np.flatnonzero(baskets.counts)
            vectors[filled] = self.state.basket_vectors(baskets.take(filled))
        return vectors

    def keys(self, users: slice) -> np.ndarray:
        vectors = self._user_vectors(users)
        keys = self.request.items.pick(self.state.factors.scores(vectors), missing=0)
        if len(self.new[ITEM].positions):
            keys[:, self.new[ITEM].positions] = vectors @ self.new_item_vectors.T
        return keys

    def of_pairs(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        factors, index = self.state.factors, self.request.items.index[items]
        first = int(users[0])
        user_vectors = self._user_vectors(slice(first, int(users[-1]) + 1))[users - first]
        item_vectors = factors.vectors[ITEM][index]
        is_new = index < 0
        if is_new.any():
            item_vectors[is_new] = self.new_item_vectors[np.searchsorted(self.new[ITEM].positions, items[is_new])]
        scores = np.vecdot(user_vectors, item_vectors)
        return scores if factors.item_biases is None else scores + lookup(factors.item_biases, index, 0)


State = TypeVar("State", bound=FactorState)


class FactorRanker(Ranker[State]):
    """The base of the ranking models whose state is a `FactorState`."""

    def _scorer(self, request: Request) -> Scorer:
        return _DotProducts(request, self.state_)

    def _similarities(self, side: int, entities: np.ndarray) -> np.ndarray:
        return self.state_.factors.cosines(side, entities)

    def _vectors(self) -> tuple[np.ndarray, np.ndarray]:
        return self.state_.factors.plain()
