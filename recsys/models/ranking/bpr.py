"""Matrix factorization trained by Bayesian personalised ranking."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from recsys.data.events import Events
from recsys.data.schema import ITEM, USER
from recsys.errors import InputError
from recsys.kernels.bpr import PairwiseFactors
from recsys.kernels.jit import Array
from recsys.limits import MAX_RANK
from recsys.lists.request import Request
from recsys.models.ranking.base import likes_of
from recsys.models.ranking.factors import FactorRanker, Factors, FactorState, newly_liked, require_room, widened
from recsys.models.ranking.held_out import HeldOut, first_penalty
from recsys.models.settings import setting
from recsys.models.training_data import IndexedRows, TrainingData
from recsys.solvers.bpr import PairwisePlan, learn_items, learn_users, step_users_and_items
from recsys.sparse import Sparse
from recsys.storage.record import Contents, Record, within

_MOST_EPOCHS = 1e6
_USUAL_EPOCHS = (100, 300)
_AFFORDABLE_STEPS = 30_000_000  # small data gets more epochs, up to this many steps
_FIRST_REG = 0.01
_REG_STEP = 2.0
_TRIAL_SHARE = 0.3  # of the epochs, for a fit that only judges a penalty
_COPIES = 2  # of the vectors, at the peak
_EXPLAINING_NEGATIVES = 512

# Folding in steps through the new likes, and then through all of their users' likes, so that the old ones hold.
# Each stage takes these shares of the epochs and of the learning rate.
_NEW_LIKES_SHARES = {"epochs": 0.1, "rate": 0.5}
_ALL_LIKES_SHARES = {"epochs": 0.05, "rate": 0.25}


@dataclass(frozen=True, eq=False, kw_only=True)
class BprState(FactorState):
    plan: PairwisePlan

    @property
    def item_biases(self) -> Array:
        assert self.factors.item_biases is not None
        return self.factors.item_biases

    def basket_vectors(self, baskets: Sparse) -> Array:
        return learn_users(baskets, self.factors.vectors[ITEM], self.item_biases, self.plan)


def _as_factors(learned: PairwiseFactors, rank: int) -> Factors:
    return Factors(rank=rank, vectors=[learned.members, learned.choices], item_biases=learned.biases)


def _train(events: Events, plan: PairwisePlan) -> Factors:
    learned = learn_items(events.strengths, events.shape[ITEM], plan)
    has_likes = events.likes.counts > 0
    learned.members[~has_likes] = learned.members[has_likes].mean(0)
    return _as_factors(learned, plan.rank)


def _shortened(plan: PairwisePlan, *, epochs: float, rate: float = 1.0) -> PairwisePlan:
    """Return the plan with these shares of its epochs and of its learning rate."""
    return replace(plan, epochs=max(round(epochs * plan.epochs), 1), rate=rate * plan.rate)


class BPR(FactorRanker[BprState]):
    """Matrix factorization trained by Bayesian personalised ranking: a liked item should outscore any other.

    score(u, i) = p_u·q_i + b_i

    Stochastic gradient descent raises log σ(score(u, i) − score(u, j)), for each item i that a user liked and an item
    j drawn evenly from the rest. A pair counts once, whatever its repeats. With weights, its steps are multiplied by
    √log₂(1 + weight ÷ the median weight). Side features are not used. A new user gets the average user's list. Training
    runs on one thread.

    Attributes:
        chosen_: The penalty and the epochs that the fit ended with.

    Example:
        >>> model = recsys.BPR(rank=8).fit(recsys.synthetic_events(60, 40, 800))
        >>> model.recommend(7, n=3)["rank"].tolist()
        [1, 2, 3]

    References:
        Rendle, Freudenthaler, Gantner and Schmidt-Thieme 2009, "BPR: Bayesian personalized ranking from implicit
        feedback".
    """

    rank: int = setting(64, "The number of factors.", low=1, high=MAX_RANK, search=[32, 64, 128])
    epochs: int | None = setting(
        None, "Passes over the liked pairs; by default 100, or up to 300 on small data.", low=1, high=_MOST_EPOCHS
    )
    learning_rate: float = setting(
        0.15, "The first rate; it falls to 0 by the end.", above=True, high=1e6, search=(0.05, 0.25)
    )
    reg: float | None = setting(
        None, "L2 penalty, at each step; by default it is chosen on held-out events.", high=1e9, search=(1e-3, 0.05)
    )

    def _plan(self, events: Events) -> PairwisePlan:
        """Return the settings, with the given penalty or else the best on held-out events."""
        plan = PairwisePlan(
            rank=int(self.rank),
            epochs=int(self.epochs or np.clip(_AFFORDABLE_STEPS // len(events.likes.column), *_USUAL_EPOCHS)),
            negatives=1,
            rate=float(self.learning_rate),
            reg=_FIRST_REG if self.reg is None else float(self.reg),
            seed=int(self.seed),
        )
        held_out = HeldOut.of(events, plan.seed) if self.reg is None else None
        if held_out is None:
            return plan
        trial = _shortened(plan, epochs=_TRIAL_SHARE)

        def quality(reg: float) -> float:
            try:
                factors = _train(held_out.train, replace(trial, reg=reg))
            except InputError:  # it diverged, which a higher penalty may prevent
                return 0.0
            return held_out.ndcg(factors.scores_of)

        start = first_penalty(plan.reg, _REG_STEP, len(events.likes.column))
        return replace(plan, reg=held_out.best_penalty(quality, start, _REG_STEP))

    def _fit(self, rows: IndexedRows, training: TrainingData) -> BprState:
        require_room(training, "BPR", rank=int(self.rank), copies=_COPIES)
        plan = self._plan(training.events)
        return BprState(factors=_train(training.events, plan), plan=plan)

    def _fold_in(self, rows: IndexedRows, training: TrainingData) -> BprState:
        state = self.state_
        plan = state.plan
        likes = training.events.strengths
        known_users, known_items = state.factors.vectors
        users, items = training.shape
        width = known_users.shape[1]
        # A new item starts as the least popular do.
        biases = np.pad(state.item_biases, (0, items - len(known_items)), constant_values=state.item_biases.min())
        factors = PairwiseFactors(widened(known_users, users, width), widened(known_items, items, width), biases)
        factors.members[len(known_users) :] = state.factors.average_user

        pairs = newly_liked(rows, training)
        if len(pairs):
            active = np.unique(pairs[:, USER])
            new = active[active >= len(known_users)]
            factors.members[new] = learn_users(likes.take(new), factors.choices, biases, plan)
            rng = np.random.default_rng([plan.seed, len(training.events)])
            new_likes = training.events.take(slice(-len(rows.data), None)).strengths
            for chosen, shares in ((new_likes, _NEW_LIKES_SHARES), (likes, _ALL_LIKES_SHARES)):
                step_users_and_items(factors, active, chosen.take(active), _shortened(plan, **shares), rng)
        return replace(state, factors=_as_factors(factors, plan.rank))

    def _reasons(self, request: Request) -> tuple[np.ndarray, np.ndarray]:
        """Divide the user's vector among their items.

        Where the gradient vanishes, it is proportional to Σᵢ Eⱼ σ(score(j) − score(i)) (qᵢ − qⱼ).
        """
        factors = self.state_.factors
        item = request.items.index[0]
        likes = likes_of(request, self.training_.events.strengths, slice(0, 1))
        vectors = factors.vectors[ITEM]
        others = np.setdiff1d(np.arange(len(vectors)), likes.column, assume_unique=True)
        _, earlier, strength = likes.keep(likes.column != item)
        if item < 0 or not len(earlier) or not len(others):
            return earlier, np.zeros(len(earlier))
        others = others[:: -(-len(others) // _EXPLAINING_NEGATIVES)]
        scores = factors.scores_of(request.users.index)[0]
        wrong = (1 + np.tanh((scores[others] - scores[earlier, None]) / 2)) / 2  # the sigmoid, without overflow
        closer = (vectors[earlier] @ vectors[item])[:, None] - vectors[others] @ vectors[item]
        return earlier, strength * (wrong * closer).mean(1) / (len(earlier) * (self.state_.plan.reg or 1.0))

    @property
    def chosen_(self) -> dict[str, Any]:
        """The penalty and the epochs that the fit ended with, whether given or automatic."""
        return {"reg": self.state_.plan.reg, "epochs": self.state_.plan.epochs}

    def _contents(self) -> Contents:
        plan = asdict(self.state_.plan)
        steps = {name: plan[name] for name in ("epochs", "rate", "reg", "seed")}
        return self.state_.factors.contents() | within("steps", steps)

    def _read(self, record: Record, training: TrainingData) -> BprState:
        factors = Factors.read(record, training.shape, has_biases=True)
        plan = PairwisePlan(
            rank=factors.rank,
            epochs=record.integer("steps/epochs", low=1, high=_MOST_EPOCHS),
            negatives=1,
            rate=record.number("steps/rate", low=0),
            reg=record.number("steps/reg", low=0),
            seed=record.integer("steps/seed", high=2**62),
        )
        return BprState(factors=factors, plan=plan)
