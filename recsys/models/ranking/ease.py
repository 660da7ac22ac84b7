"""EASE: a linear model from the items that a user has to every other item, in closed form."""

from __future__ import annotations

from typing import Any

import numpy as np

from recsys.data.events import Events
from recsys.data.schema import ITEM, USER
from recsys.limits import require_memory
from recsys.lists.request import Request
from recsys.lists.scorer import Scorer
from recsys.models.ranking.base import Ranker, likes_of
from recsys.models.ranking.gram import InverseGram, ridge_inverse
from recsys.models.ranking.held_out import HeldOut
from recsys.models.settings import setting
from recsys.models.training_data import IndexedRows, TrainingData
from recsys.sparse import Sparse
from recsys.storage.record import Contents, Record, within

_PENALTY_STEP = 2.5
# The most popular items alone prefer nearly the same penalty as all do, and an inverse costs the cube of its size.
_TRIAL_SHARE = 0.25  # of the rows of the fit's inverse
_FEWEST_TRIAL_ITEMS = 200


def _scores(inverse: InverseGram, likes: Sparse) -> np.ndarray:
    """Return the (users, items) scores x B, where B = I − P / diag(P), for the items of the fit."""
    scores = inverse.times(likes)
    scores /= -inverse.diagonal
    scores[likes.row, likes.column] += likes.value
    return scores


class _EaseScorer(Scorer):
    def __init__(self, request: Request, inverse: InverseGram, likes: Sparse) -> None:
        self.request = request
        self.inverse = inverse
        self.likes = likes

    def keys(self, users: slice) -> np.ndarray:
        likes = likes_of(self.request, self.likes, users)
        likes = likes.keep(likes.column < self.inverse.items)  # later items say nothing until the next fit
        scores = _scores(self.inverse, likes)
        if not likes.counts.all():
            X = self.inverse.X
            scores[likes.counts == 0] = np.bincount(X.column, X.value, self.inverse.items) / X.rows
        return self.request.items.pick(scores, missing=0)


class EASE(Ranker[InverseGram]):
    """The embarrassingly shallow autoencoder: each item is a ridge regression on all the others.

    score(u, ·) = x_u B, where B minimises |X − XB|² + reg |B|² with a zero diagonal

    X has a 1 for each item that a user liked or, with weights, √log₂(1 + weight ÷ the median weight). The model is one
    dense inverse, with as many rows and columns as there are items or, if they are fewer, users. A user with no liked
    item gets the popular ones. Events that are folded in change their users' lists at once, but a new item scores 0
    until the next fit.

    Attributes:
        chosen_: The penalty that the fit ended with.

    Example:
        >>> log = {"user": [1, 1, 2, 2, 3, 4], "item": ["tea", "milk", "tea", "milk", "tea", "jam"]}
        >>> recsys.EASE(reg=1).fit(log).recommend(3, n=1)["item"].tolist()
        ['milk']

    References:
        Steck 2019, "Embarrassingly shallow autoencoders for sparse data".
    """

    reg: float | None = setting(
        None, "L2 penalty; by default it is chosen on held-out events.", above=True, high=1e9, search=(1.0, 10_000.0)
    )

    def _penalty(self, events: Events) -> float:
        """Return the given penalty, or the best on held-out events."""
        if self.reg is not None:
            return float(self.reg)
        likes = events.likes
        # It follows the diagonal of the Gram matrix: the users of the item of a typical event.
        popularity = np.bincount(likes.column)
        start = float(popularity @ popularity / popularity.sum())
        trial_items = max(round(_TRIAL_SHARE * min(events.shape)), _FEWEST_TRIAL_ITEMS)
        most_popular = np.sort(np.argsort(-popularity, kind="stable")[:trial_items])
        held_out = HeldOut.of(events.of_items(most_popular), self.seed)
        if held_out is None:
            return start
        X, items = held_out.train.strengths, len(most_popular)
        gram = InverseGram.gram_of(X, items, self._threads)

        def quality(penalty: float) -> float:
            inverse = InverseGram(X, items, penalty, ridge_inverse(gram.copy(), penalty))
            return held_out.ndcg(lambda users: _scores(inverse, X.take(users)))

        return held_out.best_penalty(quality, start, _PENALTY_STEP)

    def _fit(self, rows: IndexedRows, training: TrainingData) -> InverseGram:
        users, items = training.shape
        what = f"EASE on {users:,} users and {items:,} items"
        require_memory(4 * min(users, items) ** 2, what, "use Recommender or IALS")
        penalty = self._penalty(training.events)
        X = training.events.strengths
        return InverseGram(X, items, penalty, ridge_inverse(InverseGram.gram_of(X, items, self._threads), penalty))

    def _fold_in(self, rows: IndexedRows, training: TrainingData) -> InverseGram:
        return self.state_

    def _scorer(self, request: Request) -> Scorer:
        return _EaseScorer(request, self.state_, self.training_.events.strengths)

    def _reasons(self, request: Request) -> tuple[np.ndarray, np.ndarray]:
        inverse, item = self.state_, request.items.index[0]
        likes = likes_of(request, self.training_.events.strengths, slice(0, 1))
        _, earlier, strength = likes.keep((likes.column < inverse.items) & (likes.column != item))
        if not 0 <= item < inverse.items:
            return earlier, np.zeros(len(earlier))
        column = inverse.times(Sparse.single(np.array([item])))[0]
        return earlier, -strength * column[earlier] / inverse.diagonal[item]

    @property
    def chosen_(self) -> dict[str, Any]:
        """The penalty that the fit ended with, whether given or automatic."""
        return {"reg": self.state_.penalty}

    def _contents(self) -> Contents:
        state = self.state_
        sizes = {"users": state.X.rows, "items": state.items, "penalty": state.penalty, "inverse": state.inverse}
        return within("gram", sizes | within("likes", state.X.contents()))

    def _read(self, record: Record, training: TrainingData) -> InverseGram:
        users = record.integer("gram/users", low=1, high=training.shape[USER])
        items = record.integer("gram/items", low=1, high=training.shape[ITEM])
        X = Sparse.read(record.part("gram/likes"), users, items)
        inverse = record.array("gram/inverse", np.float32, (min(users, items),) * 2)
        return InverseGram(X, items, record.number("gram/penalty", low=np.finfo(float).tiny), inverse)
