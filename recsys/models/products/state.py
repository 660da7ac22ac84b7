"""The vectors of a PMF or an NMF: how they are fitted, and what they predict."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recsys.caching import PicklesFieldsOnly
from recsys.data.catalog import Catalog
from recsys.data.schema import ITEM, ROLES, USER
from recsys.kernels.jit import Array, aligned, padded
from recsys.limits import MAX_TARGET
from recsys.lists.request import Request
from recsys.lists.scorer import RatingScorer
from recsys.models.products.objective import Objective
from recsys.models.ranking.factors import widened
from recsys.parallel import spans
from recsys.progress import track
from recsys.storage.record import Contents, Record, within

_FIRST_SPREAD = 1.0  # the length of a first vector's random part is about this
_FOLD_IN_SWEEPS = 10
_NUMBERS_AT_ONCE = 1 << 18  # of the vectors that are gathered to predict pairs


def _first_vectors(count: int, objective: Objective, mean: float, rng: np.random.Generator) -> Array:
    """Return random vectors whose products are about the `mean` of the standardised ratings."""
    rank = objective.rank
    vectors = aligned(count, padded(rank))
    factors = rng.normal(0, _FIRST_SPREAD / rank**0.5, (count, rank))
    vectors[:, :rank] = np.abs(factors) if objective.nonnegative else factors
    vectors[:, 0] = mean**0.5
    return vectors


@dataclass(frozen=True, eq=False)
class Products(PicklesFieldsOnly):
    """A vector for each user and each item, with the ratings that `fold_in` needs to move them."""

    objective: Objective
    ratings: np.ndarray  # one for each of the catalog's pairs
    vectors: list[Array]  # the users' and the items', each (entities, padded rank), for standardised ratings

    @classmethod
    def learn(
        cls, objective: Objective, catalog: Catalog, ratings: np.ndarray, *, epochs: int, seed: int, threads: int
    ) -> Products:
        """Fit all the users and all the items in turn, from a random start."""
        rng = np.random.default_rng(seed)
        mean = max(ratings.mean() - objective.origin, 0) / objective.unit
        state = cls(objective, ratings, [_first_vectors(count, objective, mean, rng) for count in catalog.shape])
        state._alternate(catalog, [np.arange(count) for count in catalog.shape], epochs, threads)
        return state

    def updated(self, catalog: Catalog, further_ratings: np.ndarray, threads: int) -> Products:
        """Return the state after the catalog's last pairs, whose users and items alone are fitted again."""
        vectors = [self.vectors_of(side, self._known_or_new(side, count)) for side, count in enumerate(catalog.shape)]
        state = Products(self.objective, np.append(self.ratings, further_ratings), vectors)
        further_pairs = catalog.pairs[len(self.ratings) :]
        moving = [np.unique(further_pairs[:, side]).astype(np.int64) for side in (USER, ITEM)]
        state._alternate(catalog, moving, _FOLD_IN_SWEEPS, threads)
        return state

    def _known_or_new(self, side: int, count: int) -> np.ndarray:
        """Return the indices of the first `count` users or items, with -1 for those that have no vector yet."""
        index = np.arange(count)
        return np.where(index < len(self.vectors[side]), index, -1)

    def _alternate(self, catalog: Catalog, moving: list[np.ndarray], sweeps: int, threads: int) -> None:
        """Fit the `moving` users and items in place, which is only for a state that is still being made."""
        regressions = self.objective.regressions(catalog, self.ratings)
        for _ in track(range(sweeps), "training", sweeps):
            for side in (USER, ITEM):
                regressions[side].update(moving[side], self.vectors[side], self.vectors[1 - side], threads)

    @cached_property
    def _averages(self) -> list[Array]:
        return [vectors.mean(axis=0, dtype=np.float64) for vectors in self.vectors]

    def vectors_of(self, side: int, index: np.ndarray) -> Array:
        """Return a copy of these users' or items' vectors, with the average one for each -1."""
        vectors = self.vectors[side].take(index, axis=0)
        vectors[index < 0] = self._averages[side]
        return vectors

    def predict(self, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        """Return the unclipped predictions of some pairs."""
        products = np.empty(len(user))
        for span in spans(len(user), _NUMBERS_AT_ONCE // self.vectors[USER].shape[1]):
            products[span] = np.einsum("ij,ij->i", self.vectors_of(USER, user[span]), self.vectors_of(ITEM, item[span]))
        return self.objective.origin + self.objective.unit * products

    def plain_vectors(self) -> tuple[Array, Array]:
        """Return vectors whose dot products are the predictions. An origin other than 0 is a last factor."""
        objective = self.objective
        users, items = (objective.unit**0.5 * vectors[:, : objective.rank] for vectors in self.vectors)
        if not objective.origin:
            return users, items
        origins = np.full(len(users), objective.origin)
        return np.column_stack([users, origins]), np.column_stack([items, np.ones(len(items))])

    def contents(self) -> Contents:
        contents = within("objective", self.objective.contents()) | {"ratings": self.ratings}
        for role, vectors in zip(ROLES, self.vectors, strict=True):
            contents[f"{role}/factors"] = vectors[:, : self.objective.rank]
        return contents

    @classmethod
    def read(cls, record: Record, catalog: Catalog) -> Products:
        objective = Objective.read(record.part("objective"))
        ratings = record.array("ratings", np.float64, (len(catalog.pairs),))
        record.require(len(ratings) and np.abs(ratings).max() <= MAX_TARGET, "ratings")
        rank = objective.rank
        vectors = [
            widened(record.array(f"{role}/factors", np.float32, (count, rank)), count, padded(rank))
            for role, count in zip(ROLES, catalog.shape, strict=True)
        ]
        return cls(objective, ratings, vectors)


class ProductScorer(RatingScorer):
    """Orders items by one matrix product."""

    def __init__(self, request: Request, state: Products) -> None:
        self.request = request
        self.state = state
        self.item_vectors = state.vectors_of(ITEM, request.items.index)

    def keys(self, users: slice) -> np.ndarray:
        return self.state.vectors_of(USER, self.request.users.index[users]) @ self.item_vectors.T

    def predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.state.predict(self.request.users.index[users], self.request.items.index[items])
