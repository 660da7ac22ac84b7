"""Choosing a ranking model's penalty by the lists that it gives for held-out training events."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from recsys.arrays import offsets
from recsys.data.events import Events
from recsys.data.schema import ITEM, USER
from recsys.lists.selection import best
from recsys.parallel import spans
from recsys.sparse import Sparse, distinct_pairs, holds

_LIST_LENGTH = 20
_HELD_OUT_SHARE = 0.2  # of each judged user's liked items
_MOST_USERS = 2000
_MOST_LIKES = 250_000  # of the judged users together
_FEWEST_PAIRS = 20  # held out; with fewer, a choice would be chance
_CELLS_AT_ONCE = 1 << 22
_MOST_STEPS = 6
_NOISY_BELOW = 3000  # hidden pairs
_PATIENCE_WHEN_NOISY = 3  # steps
_NOISE = 3.0  # standard errors, of about 1 ÷ √(hidden pairs) of the quality each
_TIE_SHARE = 0.15  # of the noise
_LARGE_LOG = 300_000  # liked pairs
_SHRINKING_PER_STEP = 3
_MOST_STEPS_UP = 2


def first_penalty(usual: float, step: float, likes: int) -> float:
    """Return where to start a search, given the `usual` penalty of a large log. One of fewer `likes` needs more."""
    steps = round(math.log(_LARGE_LOG / likes, _SHRINKING_PER_STEP))
    return usual * step ** min(max(steps, 0), _MOST_STEPS_UP)


def _judged_users(likes: Sparse, rng: np.random.Generator) -> np.ndarray:
    """Return a random sample of the users who have a liked item to spare, in order."""
    eligible = np.flatnonzero(likes.counts > 1)
    users = rng.choice(eligible, min(len(eligible), _MOST_USERS), replace=False)
    earlier_likes = offsets(likes.counts[users])[:-1]
    return np.sort(users[earlier_likes < _MOST_LIKES])


@dataclass(frozen=True)
class HeldOut:
    """Events to train on, and the liked items that were hidden from some of their users."""

    train: Events
    users: np.ndarray
    hidden: Sparse  # a row for each of `users`
    seen: Sparse  # likewise, the items that they still have in `train`

    @classmethod
    def of(cls, events: Events, seed: int) -> HeldOut | None:
        """Hide a random fifth of some users' liked items, with all their repeats. Return None if too few."""
        rng = np.random.default_rng(seed)
        likes = events.likes
        users = _judged_users(likes, rng)
        own = likes.take(users)
        hidden = own.keep(rng.random(len(own.column)) < _HELD_OUT_SHARE)
        if len(hidden.column) < _FEWEST_PAIRS:
            return None
        users, hidden = users[hidden.counts > 0], hidden.take(np.flatnonzero(hidden.counts))

        place = np.full(events.shape[USER], -1, np.int32)  # of each user among the judged
        place[users] = np.arange(len(users))
        own_rows = np.flatnonzero(place[events.user] >= 0)
        user, item = place[events.user[own_rows]], events.item[own_rows]
        is_hidden = holds(hidden, user, item)
        train = events.take(np.delete(np.arange(len(events)), own_rows[is_hidden]))
        seen = distinct_pairs(user[~is_hidden], item[~is_hidden], (len(users), events.shape[ITEM]))
        return cls(train, users, hidden, seen)

    def ndcg(self, scores_of: Callable[[np.ndarray], np.ndarray]) -> float:
        """Return the mean NDCG of the lists of a function from users to their (users, all items) scores."""
        items = self.train.shape[ITEM]
        discount = 1 / np.log2(np.arange(min(_LIST_LENGTH, items)) + 2)
        total = 0.0
        for batch in spans(len(self.users), _CELLS_AT_ONCE // items):
            scores, seen, hidden = scores_of(self.users[batch]), self.seen.span(batch), self.hidden.span(batch)
            scores[seen.row, seen.column] = -np.inf
            listed = best(scores, _LIST_LENGTH)[1]
            is_hidden = np.zeros(scores.shape, bool)
            is_hidden[hidden.row, hidden.column] = True
            hits = np.take_along_axis(is_hidden, listed, axis=1) & (listed >= 0)
            ideal = np.cumsum(discount)[np.minimum(hidden.counts, len(discount)) - 1]
            total += float((hits @ discount / ideal).sum())
        return total / len(self.users)

    def best_penalty(self, quality: Callable[[float], float], start: float, step: float) -> float:
        """Walk from `start`, multiplying or else dividing by `step`, for as long as the quality may rise."""
        found = {start: quality(start)}
        for multiple in (step, 1 / step):
            for steps in range(1, _MOST_STEPS + 1):
                penalty = start * multiple**steps
                found[penalty] = quality(penalty)
                if self._has_peaked([found[each] for each in sorted(found, reverse=multiple < 1)]):
                    break
            chosen = self._first_of_the_best(found)
            if chosen != start:
                break
        return chosen

    @property
    def _is_noisy(self) -> bool:
        return len(self.hidden.column) < _NOISY_BELOW

    @property
    def _noise(self) -> float:
        """The share of a quality that chance may take away."""
        return _NOISE / math.sqrt(len(self.hidden.column))

    def _first_of_the_best(self, found: dict[float, float]) -> float:
        """Return the best penalty. Of noisy ones that nearly tie it is the first, so that a walk does not drift."""
        least = max(found.values()) * (1 - _TIE_SHARE * self._noise if self._is_noisy else 1)
        return next(penalty for penalty, quality in found.items() if quality >= least)

    def _has_peaked(self, qualities: list[float]) -> bool:
        """Return whether a further step is unlikely to beat the qualities of the steps so far.

        On few hidden pairs the quality is noisy, so a walk carries on past a dip that chance may explain.
        """
        highest = max(qualities)
        noise = highest * self._noise
        dips = len(qualities) - 1 - qualities.index(highest)
        if dips:
            patience = _PATIENCE_WHEN_NOISY if self._is_noisy else 1
            return dips >= patience or qualities[-1] < highest - noise
        if len(qualities) < 3:
            return False
        # Once a clear gain has halved, the parabola through the last three steps falls at the next.
        earlier_gain, gain = np.diff(qualities[-3:])
        return bool(earlier_gain > noise and gain < earlier_gain / 2)
