"""Implicit alternating least squares."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from recsys.data.events import Events
from recsys.data.schema import ITEM, ROLES, USER
from recsys.encoding.rows import Block
from recsys.encoding.sides import Side
from recsys.errors import InputError
from recsys.limits import MAX_RANK
from recsys.lists.request import Request
from recsys.models.ranking.base import likes_of
from recsys.models.ranking.factors import FactorRanker, Factors, require_room
from recsys.models.ranking.held_out import HeldOut, first_penalty
from recsys.models.ranking.ials_state import IalsState, confidences
from recsys.models.settings import setting
from recsys.models.training_data import IndexedRows, TrainingData
from recsys.parallel import serial_blas
from recsys.solvers.implicit.alternation import Alternation, ImplicitPlan, Likes, LocalLikes
from recsys.solvers.implicit.least_squares import Objective
from recsys.storage.record import Contents, Record

_UNOBSERVED_RATIO = 15  # the default weight of all the pairs, as a multiple of that of the liked ones
# Every vector shrinks to zero once reg is near the liked pairs' share of all the weight. The search starts below that.
_FIRST_REG_SHARE = 0.2
_REG_STEP = 1.5
# A smaller, shorter fit prefers nearly the same penalty.
_MOST_TRIAL_RANK = 64
_MOST_TRIAL_EPOCHS = 5
_COPIES = 3  # of the vectors, at the peak


class IALS(FactorRanker[IalsState]):
    """Implicit alternating least squares: matrix factorization that fits every user-item pair, liked or not.

    score(u, i) = p_u·q_i

    It minimises, with α the `unobserved_weight`,

    Σ_liked c_ui (p_u·q_i − 1)² + α Σ_all (p_u·q_i)² + reg Σ_u (Σ_i c_ui + α items) |p_u − m_u|² + the same for items

    The confidence c is log₂(1 + n), where n counts a pair's events, or sums their weights in units of the median one.
    The prior mean m is a learned sum over an entity's side features, or else zero. A user or item with no events is
    listed from that mean, and a user with no features either gets the average user's list.

    Attributes:
        chosen_: The penalty and the weight of unobserved pairs that the fit ended with.

    Example:
        >>> model = recsys.IALS(rank=8).fit(recsys.synthetic_events(60, 40, 800))
        >>> model.recommend(7, n=3)["rank"].tolist()
        [1, 2, 3]

    References:
        Hu, Koren and Volinsky 2008, "Collaborative filtering for implicit feedback datasets".
        Rendle, Krichene, Zhang and Koren 2021, "Revisiting the performance of iALS on item recommendation benchmarks".
    """

    uses_features: ClassVar[bool] = True
    uses_time: ClassVar[bool] = False

    rank: int = setting(128, "The number of factors.", low=1, high=MAX_RANK, search=[64, 128, 256])
    epochs: int = setting(8, "Sweeps over the items and the users.", low=1, high=1e6)
    reg: float | None = setting(
        None,
        "L2 penalty, for each unit of an entity's weight; by default it is chosen on held-out events.",
        low=1e-9,
        high=1e9,
        search=(1e-3, 0.05),
    )
    unobserved_weight: float | None = setting(
        None,
        f"The weight of every pair's pull towards 0; by default {_UNOBSERVED_RATIO} times the density of the likes.",
        low=1e-9,
        high=1e6,
        search=(3e-3, 1.0),
    )

    def fit(self, data: Any, *, client: Any = None) -> Self:
        """Learn from an event log, or from the high ratings or the clicks of a table that has a target.

        Args:
            data: A Dataset, a table or a file, with a user and an item in each row.
            client: A Dask client, to run the sweeps on its cluster with the same result. The model keeps its
                events, so they must still fit in this process.

        Returns:
            The model itself.
        """
        is_dask_table = hasattr(type(data), "to_delayed") or hasattr(getattr(data, "frame", None), "to_delayed")
        if is_dask_table:
            raise InputError("IALS keeps its events, so it needs them in memory; pass a file, or frame.compute()")
        rows, training = self._training(data)
        return self._adopt(training, self._fit(rows, training, client))

    def _first_plan(self, likes: Likes) -> ImplicitPlan:
        """Return the settings, with the penalty that suits a large log unless one is given."""
        users, items = map(len, likes.weights)
        density = float(likes.weights[USER].sum(dtype=np.float64)) / (users * items)
        unobserved_weight = float(self.unobserved_weight or _UNOBSERVED_RATIO * density)
        reg = float(self.reg or _FIRST_REG_SHARE * density / (density + unobserved_weight))
        return ImplicitPlan(
            objective=Objective(unobserved_weight=unobserved_weight, reg=reg),
            rank=int(self.rank),
            epochs=int(self.epochs),
            seed=int(self.seed),
            threads=self._threads,
        )

    def _likes(self, events: Events, unit: float, client: Any) -> Likes:
        """Return the events' confidences, where the sweeps will work on them."""
        by_user = confidences(events.likes, unit)
        if client is None:
            return LocalLikes(by_user, events.shape[ITEM], self._threads)
        from recsys.cluster.implicit import ShardedLikes

        return ShardedLikes(by_user, events.shape[ITEM], client=client)

    def _fit(self, rows: IndexedRows, training: TrainingData, client: Any = None) -> IalsState:
        events = training.events
        sides, blocks = _learn_sides(rows, training)
        features = sum(len(side.features) for side in sides)
        require_room(training, "IALS", rank=int(self.rank), copies=_COPIES, features=features)
        unit = events.unit
        likes = self._likes(events, unit, client)
        plan = self._first_plan(likes)
        with serial_blas():
            held_out = HeldOut.of(events, plan.seed) if self.reg is None else None
            if held_out:
                plan = plan.with_reg(_best_reg(held_out, self._likes(held_out.train, unit, client), blocks, plan))
            run = Alternation(likes, blocks, plan)
            run.train()
        state = IalsState(
            factors=Factors(rank=plan.rank, vectors=run.vectors),
            objective=plan.objective,
            unit=unit,
            item_weights=likes.weights[ITEM],
            sides=sides,
            effects={side: regression.effects for side, regression in run.regressions.items()},
        )
        return state.with_cold_users(training)

    def _fold_in(self, rows: IndexedRows, training: TrainingData) -> IalsState:
        with serial_blas():
            return self.state_.folded_in(rows, training, self._threads)

    def _reasons(self, request: Request) -> tuple[np.ndarray, np.ndarray]:
        state = self.state_
        likes = confidences(likes_of(request, self.training_.events.likes, slice(0, 1)), state.unit)
        item = request.items.index[0]
        if item >= 0:
            vector = state.factors.vectors[ITEM][item]
        else:
            features = state.features(ITEM, request.items.ids.labels, request.items.table, request.schema)
            vector = state.cold_vectors(ITEM, features)[0]
        is_other = likes.column != item
        return likes.column[is_other], state.fixed_items.contributions(likes, vector)[is_other]

    @property
    def chosen_(self) -> dict[str, Any]:
        """The penalty and the weight of unobserved pairs that the fit ended with, whether given or automatic."""
        objective = self.state_.objective
        return {"reg": objective.reg, "unobserved_weight": objective.unobserved_weight}

    def _contents(self) -> Contents:
        return self.state_.contents()

    def _read(self, record: Record, training: TrainingData) -> IalsState:
        return IalsState.read(record, training.shape)


def _learn_sides(rows: IndexedRows, training: TrainingData) -> tuple[list[Side], list[Block]]:
    """Return how each side table is encoded, and the features of the training users and items."""
    sides, blocks = [], []
    for role, ids in zip(ROLES, training.entities.ids, strict=True):
        side, features = Side.learn(role, rows.data.side(role), training.schema, ids)
        sides.append(side)
        blocks.append(Block(role, features, side.features.groups))
    return sides, blocks


def _best_reg(held_out: HeldOut, likes: Likes, blocks: list[Block], plan: ImplicitPlan) -> float:
    """Return the penalty whose trial fit on `likes` lists the held-out events best."""
    trial = replace(plan, rank=min(plan.rank, _MOST_TRIAL_RANK), epochs=min(plan.epochs, _MOST_TRIAL_EPOCHS))

    def quality(reg: float) -> float:
        run = Alternation(likes, blocks, trial.with_reg(reg))
        run.train()
        return held_out.ndcg(Factors(rank=trial.rank, vectors=run.vectors).scores_of)

    start = first_penalty(plan.objective.reg, _REG_STEP, len(held_out.train.likes.column))
    return held_out.best_penalty(quality, start, _REG_STEP)
