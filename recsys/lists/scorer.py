"""What a model provides so that lists can be made from it."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from recsys.arrays import lookup
from recsys.data.dataset import Dataset
from recsys.lists.request import Request
from recsys.lists.selection import best

# From (users, items) keys and a count to each user's best so many keys, and their items.
Search = Callable[[np.ndarray, int], tuple[np.ndarray, np.ndarray]]

USUAL_PAIR_COST = 128


class Rescored(NamedTuple):
    """Two numbers for each shortlisted pair."""

    order: np.ndarray  # what the lists are sorted by
    score: np.ndarray  # what they show, before clipping


class Scorer:
    """Scores one request's users against its items. Both are given by their positions in the request.

    Lists are made in two stages. `keys` ranks every item cheaply. Once the request's rules have struck some out,
    each user's best few go to `rescore`. A model whose keys are its scores defines only `keys`.
    """

    cells = 1 << 20  # users × items to score at a time
    shows_predictions = False  # whether its scores mean something of their own, rather than only giving an order
    uses_threads = False  # whether it spreads its own work over threads, so that batches take turns
    pair_cost: float = np.inf  # as a number of keys, of scoring one pair with `of_pairs`

    def keys(self, users: slice) -> np.ndarray:
        """Return a new (users, items) float32 array, finite, that orders the items as the scores do, or nearly."""
        raise NotImplementedError

    def shortlist(self, n: int) -> int:
        """Return how many of the best keys are sure enough to hold the `n` best items."""
        return n

    def search(self, users: slice) -> Search:
        """Return what finds these users' best keys and their items, once the rules have set some keys to -inf.

        Under caps it is called several times. A model that cannot afford a key for every item gives keys of 0,
        and searches among the allowed ones here.
        """
        return best

    def rescore(self, users: np.ndarray, items: np.ndarray, keys: np.ndarray) -> Rescored:
        """Score the shortlisted pairs of one batch of users, which come grouped by user, best key first."""
        scores = keys.astype(np.float64)
        return Rescored(scores, scores)

    def of_pairs(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Return the scores of some pairs, which come grouped by user. It is called only if there is a `pair_cost`."""
        raise NotImplementedError

    def describes(self, side: int, positions: np.ndarray) -> np.ndarray:
        """Return whether the model has side features of each of these users or items, which have no training rows."""
        return np.zeros(len(positions), bool)


class SameForAll(Scorer):
    """Gives each item one score, whoever the user is. An item that the model does not know gets 0."""

    pair_cost = USUAL_PAIR_COST

    def __init__(self, request: Request, item_scores: np.ndarray) -> None:
        self.item_scores = lookup(item_scores, request.items.index, 0).astype(np.float32)

    def keys(self, users: slice) -> np.ndarray:
        return np.tile(self.item_scores, (users.stop - users.start, 1))

    def of_pairs(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.item_scores[items]


class RatingScorer(Scorer):
    """The scorer of a model that can predict any pair."""

    shows_predictions = True
    pair_cost: float = USUAL_PAIR_COST

    def predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Return the exact, unclipped predictions of some pairs."""
        raise NotImplementedError

    def of_pairs(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.predict(users, items)

    def rescore(self, users: np.ndarray, items: np.ndarray, keys: np.ndarray) -> Rescored:
        predictions = self.predict(users, items)
        return Rescored(predictions, predictions)


class PairScorer(RatingScorer):
    """Predicts every pair as a row of its own. Any rating model can be scored this way."""

    cells = 1 << 18
    uses_threads = True
    pair_cost = 2

    def __init__(self, request: Request, predict_rows: Callable[[Dataset], np.ndarray]) -> None:
        self.request = request
        self.predict_rows = predict_rows

    def predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.predict_rows(self.request.rows(users, items))

    def keys(self, users: slice) -> np.ndarray:
        user, item = np.mgrid[users, : len(self.request.items)]
        return self.predict(user.ravel(), item.ravel()).reshape(user.shape).astype(np.float32)

    rescore = Scorer.rescore  # its keys are exact already
