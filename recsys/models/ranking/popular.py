"""The most popular items, overall or lately: the list that every other must beat."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from recsys.arrays import distinct, pair_keys
from recsys.data.events import Events
from recsys.data.schema import ITEM, USER
from recsys.errors import InputError
from recsys.kernels.grouping import group
from recsys.lists.request import Request
from recsys.lists.scorer import SameForAll, Scorer
from recsys.models.ranking.base import Ranker
from recsys.models.settings import setting
from recsys.models.training_data import IndexedRows, TrainingData
from recsys.storage.record import Contents, Record

_DAY = 86_400  # seconds
_LATEST_SHARE = 0.05  # of the events, by which a half-life is chosen
_HALF_LIVES = 2.0 ** -np.arange(10)  # to choose among, as shares of the log's length
_SMOOTHING = 0.05  # the share of the latest events that are expected to fall on any item alike


@dataclass(frozen=True, eq=False)
class Popularity:
    counts: np.ndarray  # of each item's users
    half_life: float | None  # in days


class _Likes(NamedTuple):
    """The distinct liked pairs."""

    item: np.ndarray
    seconds: np.ndarray  # of the pair's latest event
    weight: np.ndarray  # with 1 for a typical pair

    @classmethod
    def of(cls, events: Events) -> _Likes:
        """Find the pairs of events that have times. A missing time counts as the earliest."""
        assert events.seconds is not None
        liked = events.take(np.flatnonzero(events.liked))
        seconds = np.nan_to_num(events.seconds[events.liked], nan=np.fmin.reduce(events.seconds))
        pair, keys = distinct(pair_keys(liked.user, liked.item))
        latest = np.full(len(keys), -np.inf)
        np.maximum.at(latest, pair, seconds)
        _, by_user = group(keys >> 32, events.shape[USER])  # which is the order of the events' own pairs
        pairs = events.relative_weights
        return cls(pairs.column, latest[by_user], pairs.value)

    def take(self, wanted: np.ndarray) -> _Likes:
        return _Likes(self.item[wanted], self.seconds[wanted], self.weight[wanted])

    def decayed_counts(self, half_life: float, items: int) -> np.ndarray:
        decay = np.exp2((self.seconds - self.seconds.max()) / (_DAY * half_life))
        return np.bincount(self.item, self.weight * decay, items)


def _best_half_life(events: Events) -> float:
    """Return the half-life, in days, under which the earlier events best foretell the items of the latest ones."""
    likes = _Likes.of(events)
    items = events.shape[ITEM]
    days = max(np.ptp(likes.seconds) / _DAY, 1 / _DAY)
    is_latest = likes.seconds > np.quantile(likes.seconds, 1 - _LATEST_SHARE)
    earlier, latest = likes.take(~is_latest), likes.take(is_latest)

    def log_likelihood(half_life: float) -> float:
        counts = earlier.decayed_counts(half_life, items)
        chances = (1 - _SMOOTHING) * counts / counts.sum() + _SMOOTHING / items
        return float(np.log(chances[latest.item]) @ latest.weight)

    return float(max(days * _HALF_LIVES, key=log_likelihood))


def _popularity(events: Events, half_life: float | None) -> Popularity:
    items = events.shape[ITEM]
    if half_life is None:
        pairs = events.relative_weights
        return Popularity(np.bincount(pairs.column, pairs.value, items), None)
    return Popularity(_Likes.of(events).decayed_counts(half_life, items), half_life)


class Popular(Ranker[Popularity]):
    """The items that most users have chosen, overall or lately. Everyone gets the same list, less what they have seen.

    score(i) = Σ_u w_ui 2^(−age_ui / half_life)

    Each user counts once for an item, at the age of their latest event with it. Without a half-life, each counts 1.
    With weights, w is the mean weight of those events ÷ the median weight.

    Attributes:
        chosen_: The half-life that the fit ended with.

    Example:
        >>> log = {"user": [1, 2, 3, 3], "item": ["tea", "tea", "tea", "jam"]}
        >>> recsys.Popular().fit(log).recommend("visitor")["item"].tolist()
        ['tea', 'jam']

    References:
        Ji, Sun, Zhang and Li 2020, "A re-visit of the popularity baseline in recommender systems".
    """

    recent: bool = setting(False, "Count recent events more, with a half-life that is chosen on the latest ones.")
    half_life: float | None = setting(None, "The days after which an event counts half; it implies recent.", above=True)

    def _fit(self, rows: IndexedRows, training: TrainingData) -> Popularity:
        events = training.events
        if not self.recent and self.half_life is None:
            return _popularity(events, None)
        if events.seconds is None or np.isnan(events.seconds).all():
            raise InputError("recent popularity needs a time column; name one with the time option")
        return _popularity(events, float(self.half_life or _best_half_life(events)))

    def _fold_in(self, rows: IndexedRows, training: TrainingData) -> Popularity:
        return _popularity(training.events, self.state_.half_life)

    def _scorer(self, request: Request) -> Scorer:
        return SameForAll(request, self.state_.counts)

    def _reasons(self, request: Request) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros(0, int), np.zeros(0)

    @property
    def chosen_(self) -> dict[str, Any]:
        """The half-life that the fit ended with, in days, or None."""
        return {"half_life": self.state_.half_life}

    def _contents(self) -> Contents:
        return {"item/count": self.state_.counts, "half_life": self.state_.half_life}

    def _read(self, record: Record, training: TrainingData) -> Popularity:
        counts = record.array("item/count", np.float64, (training.shape[ITEM],))
        if "half_life" not in record:
            return Popularity(counts, None)
        record.require(training.events.seconds is not None, "half_life")
        return Popularity(counts, record.number("half_life", low=np.finfo(float).tiny))
