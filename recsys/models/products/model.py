"""PMF and NMF, which differ only in whether a factor may be negative."""

from __future__ import annotations

from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from recsys.data.schema import ITEM, USER
from recsys.kernels.jit import padded
from recsys.limits import MAX_RANK, require_memory
from recsys.lists.request import Request
from recsys.lists.scorer import RatingScorer
from recsys.models.predictor import Predictor
from recsys.models.products.objective import PENALTIES, Objective, origin_and_unit
from recsys.models.products.state import Products, ProductScorer
from recsys.models.settings import setting
from recsys.models.training_data import IndexedRows, TrainingData
from recsys.storage.record import Contents, Record

TEXTBOOK: dict[str, Any] = {"penalty": "count"}

_ADAPTIVE_REG = 1.25
_COUNT_REG = 0.12  # standard deviations of the ratings
_BYTES_PER_FACTOR = 20  # the vectors, and the random numbers that they start from


class ProductModel(Predictor[Products]):
    """What PMF and NMF share."""

    uses_weights: ClassVar[bool] = False
    _nonnegative: ClassVar[bool]

    rank: int = setting(16, "The number of factors.", low=1, high=MAX_RANK, search=[4, 8, 16, 32, 64])
    epochs: int = setting(10, "Sweeps over the users and the items.", low=1, high=1e6)
    penalty: str = setting(
        "adaptive",
        "How a vector's penalty is scaled: by the size of its residuals, with a first factor that does the work of "
        "biases; or by its number of ratings, as in the textbook.",
        choices=PENALTIES,
    )
    reg: float | None = setting(
        None,
        f"Multiplies the penalty; by default {_ADAPTIVE_REG} if that is adaptive, else {_COUNT_REG} times the "
        "ratings' standard deviation.",
        above=True,
        high=1e9,
        search=(0.03, 3.0),
    )

    @classmethod
    def textbook(cls, **settings: Any) -> Self:
        """Return the model with the usual penalty, `reg` × (|p_u|² + |q_i|²) for each rating.

        Args:
            settings: Any other settings.
        """
        return cls(**TEXTBOOK | settings)

    def _standardised_reg(self, unit: float) -> float:
        """Return `reg` for ratings that have been divided by `unit`."""
        if self.penalty == "adaptive":
            return float(self.reg or _ADAPTIVE_REG)
        return float(self.reg / unit) if self.reg else _COUNT_REG

    def _fit(self, rows: IndexedRows, training: TrainingData) -> Products:
        name = type(self).__name__
        ratings = rows.unweighted(name).y.copy()
        size = _BYTES_PER_FACTOR * sum(training.shape) * padded(self.rank)
        require_memory(size, f"{name} of rank {self.rank}", "lower rank")
        origin, unit = origin_and_unit(ratings)
        objective = Objective(
            rank=int(self.rank),
            nonnegative=self._nonnegative,
            penalty=self.penalty,
            reg=self._standardised_reg(unit),
            origin=origin,
            unit=unit,
        )
        return Products.learn(
            objective, training.entities, ratings, epochs=int(self.epochs), seed=int(self.seed), threads=self._threads
        )

    def _fold_in(self, rows: IndexedRows, training: TrainingData) -> Products:
        return self.state_.updated(training.entities, rows.unweighted(type(self).__name__).y, self._threads)

    def _predict(self, rows: IndexedRows) -> np.ndarray:
        return self.state_.predict(rows.user, rows.item)

    def _scorer(self, request: Request) -> RatingScorer:
        return ProductScorer(request, self.state_)

    def _vectors(self) -> tuple[np.ndarray, np.ndarray]:
        return self.state_.plain_vectors()

    def _explain(self, row: IndexedRows) -> pd.DataFrame:
        state, objective = self.state_, self.state_.objective
        (products,) = state.vectors_of(USER, row.user) * state.vectors_of(ITEM, row.item)
        terms = {f"factor {j}": objective.unit * float(products[j]) for j in range(objective.rank)}
        if objective.origin:
            terms["origin"] = objective.origin
        return pd.DataFrame({"term": list(terms), "contribution": list(terms.values())})

    def _contents(self) -> Contents:
        return self.state_.contents()

    def _read(self, record: Record, training: TrainingData) -> Products:
        return Products.read(record, training.entities)


class PMF(ProductModel):
    """Probabilistic matrix factorization, which is matrix factorization without biases.

    r̂ = p_u·q_i

    Alternating least squares finds the most probable vectors under normal priors. By default the first factor's prior
    is centred on the root of the mean rating, so a user or an item with few ratings stays near the average.
    `PMF.textbook()` centres every prior on 0, which fails on sparse data. An unknown user or item has the average
    vector. Repeated ratings of a pair count as their mean.

    Attributes:
        classes_: The rating levels, if there are few.

    Example:
        >>> users, items = recsys.PMF(rank=4).fit(recsys.synthetic(50, 40, 800)).vectors()
        >>> users.shape, items.shape
        ((50, 4), (40, 4))

    References:
        Salakhutdinov and Mnih 2007, "Probabilistic matrix factorization".
    """

    _nonnegative = False


class NMF(ProductModel):
    """Non-negative matrix factorization of the observed ratings.

    r̂ = p_u·q_i, with no factor below 0

    It is `PMF` under that constraint, fitted by coordinate descent. On a scale with negative ratings, the product is
    added to the lowest one. `NMF.textbook()` minimises the same loss as Surprise's `NMF`, and fails on sparse data.

    Attributes:
        classes_: The rating levels, if there are few.

    Example:
        >>> users, items = recsys.NMF(rank=4).fit(recsys.synthetic(50, 40, 800)).vectors()
        >>> bool((users >= 0).all(axis=None) and (items >= 0).all(axis=None))
        True

    References:
        Lee and Seung 1999, "Learning the parts of objects by non-negative matrix factorization".
        Luo et al. 2014, "An efficient non-negative matrix-factorization-based approach to collaborative filtering
        for recommender systems".
    """

    _nonnegative = True
