"""A heavily penalised iALS, which lets side features and the broadest tastes fill in short histories."""

from __future__ import annotations

from typing import Self

import numpy as np

from recsys.data.schema import ITEM, ROLES, USER
from recsys.encoding.rows import Block
from recsys.models.ranking.factors import widened
from recsys.models.ranking.recommender.evidence import Column, DenseDots, Evidence, HeadScores
from recsys.models.ranking.recommender.log import Log, Queries, Table
from recsys.models.ranking.recommender.products import times_dense
from recsys.models.ranking.recommender.signals.base import Signal
from recsys.solvers.implicit.alternation import Alternation, ImplicitPlan, LocalLikes
from recsys.solvers.implicit.least_squares import Objective
from recsys.solvers.implicit.side_means import prior_means
from recsys.storage.record import Contents, Record

_RANK = 32
_EPOCHS = 8
_UNOBSERVED_RATIO = 15  # the weight of all the pairs, as a multiple of that of the seen ones
_REG = 0.07  # so strong that only the broadest tastes survive it


def _mean_history(log: Log) -> float:
    """Return the total strength of the average user's items."""
    pairs = log.histories.pairs
    return max(float(pairs.value.sum()), 1) / pairs.rows


def _objective(log: Log) -> Objective:
    return Objective(unobserved_weight=_UNOBSERVED_RATIO * _mean_history(log) / log.items, reg=_REG)


def _block(role: str, features: Table) -> Block:
    return Block(role, features.rows, {} if features.is_empty else {"features": features.width})


class Factors(Signal):
    """Regresses a history on the items' factors, with the query's features as the prior mean.

    A thin graph falls into small pieces, each of which takes a leading singular vector of the `Embedding`.
    The penalty of iALS shrinks those away.
    """

    name = "factors"

    def __init__(self, log: Log, vectors: np.ndarray, user_effects: np.ndarray | None) -> None:
        super().__init__(log)
        self.vectors = vectors
        self.head_vectors = vectors[log.head.items]
        self.user_effects = user_effects
        # Every query shares the average user's system, so its vector is linear in its history and its features.
        objective = _objective(log)
        self.penalty = objective.penalties(np.array([_mean_history(log)]), log.items)[0]
        gram = objective.unobserved_weight * (vectors.T @ vectors).astype(np.float64)
        self.inverse = np.linalg.inv(gram + self.penalty * np.eye(_RANK)).astype(np.float32)

    @staticmethod
    def applies(log: Log) -> bool:
        return log.traits.is_thin

    @classmethod
    def fit(cls, log: Log) -> Self:
        plan = ImplicitPlan(objective=_objective(log), rank=_RANK, epochs=_EPOCHS, seed=0, threads=1)
        blocks = [_block(ROLES[USER], log.user_features), _block(ROLES[ITEM], log.item_features)]
        run = Alternation(LocalLikes(log.histories.pairs, log.items, threads=1), blocks, plan)
        run.train()
        regression = run.regressions.get(USER)
        return cls(log, run.vectors[ITEM], regression.effects if regression else None)

    def updated(self, log: Log) -> Self:
        """Give each new item a vector of zeros."""
        return type(self)(log, widened(self.vectors, log.items, _RANK), self.user_effects)

    def evidence(self, queries: Queries) -> Evidence:
        of_history = times_dense(queries.histories.pairs, self.vectors)
        tastes = of_history @ self.inverse
        scores: dict[str, Column] = {"factors": DenseDots(tastes, self.vectors)}
        if self.user_effects is not None:
            tastes = (of_history + self.penalty * prior_means(queries.features, self.user_effects)) @ self.inverse
            scores["factors, with features"] = DenseDots(tastes, self.vectors)
        return Evidence(scores=scores, sources=[HeadScores(tastes @ self.head_vectors.T, self.log.head)])

    def contents(self) -> Contents:
        effects = {} if self.user_effects is None else {"user_effects": self.user_effects}
        return {"vectors": self.vectors, **effects}

    @classmethod
    def read(cls, record: Record, log: Log) -> Self:
        vectors = record.array("vectors", np.float32, (log.items, _RANK))
        if "user_effects" not in record:
            return cls(log, vectors, None)
        return cls(log, vectors, record.array("user_effects", np.float32, (1 + log.user_features.width, _RANK)))
