"""Signals that count events: an item's in all, an item's lately, and a user's own."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from recsys.models.ranking.recommender.evidence import ByItem, ByQuery, Column, Evidence, FixedOrder
from recsys.models.ranking.recommender.histories import decayed
from recsys.models.ranking.recommender.log import Log, Queries
from recsys.models.ranking.recommender.products import column_sums, entries, normalised, row_sums, scaled
from recsys.models.ranking.recommender.signals.base import HALF_LIVES, Signal
from recsys.sparse import Sparse

_PRIOR_USERS = 6  # who like an item at the average rate
# Added before a logarithm is taken.
_LEAST_TREND = 0.5  # events
_LEAST_OWN = 0.05  # events
_LEAST_AGE = 0.03  # periods


def _mean_over(weights: Sparse, values: np.ndarray) -> np.ndarray:
    """Return each row's weighted mean of a value of its items."""
    return row_sums(scaled(normalised(weights), columns=values))


def _by_falling(values: np.ndarray) -> FixedOrder:
    return FixedOrder(np.argsort(-values, kind="stable").astype(np.int32))


class Popularity(Signal):
    """How many users like each item and what kind of users they are, and the like for each query's items."""

    name = "popularity"
    prior: ClassVar = {"popularity": 0.7}

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        histories, pairs = log.histories, log.histories.pairs
        likers = column_sums(pairs.column, histories.pair_liked, log.items)
        activity = np.log(histories.degree)
        audience_activity = column_sums(pairs.column, activity.repeat(pairs.counts), log.items)
        self.popularity = np.log1p(likers)
        self.order = _by_falling(likers)
        self.columns: dict[str, Column] = {
            "popularity": ByItem(self.popularity),
            "audience activity": ByItem((audience_activity + activity.mean()) / (log.audience + 1)),
        }
        if log.traits.has_unliked:
            prior_likers = _PRIOR_USERS * likers.sum() / max(len(pairs.column), 1)
            self.columns["item like rate"] = ByItem((likers + prior_likers) / (log.audience + _PRIOR_USERS))
        if log.traits.has_repeats:
            events = column_sums(histories.item, histories.liked, log.items)
            self.columns["item repeat rate"] = ByItem(np.log1p(events) - self.popularity)

    def evidence(self, queries: Queries) -> Evidence:
        pairs = queries.histories.pairs
        statistics = self.columns | {
            "history length": ByQuery(np.log1p(pairs.counts)),
            "history popularity": ByQuery(_mean_over(pairs, self.popularity)),
        }
        if self.log.traits.has_unliked:
            liked = row_sums(pairs, queries.histories.pair_liked)
            statistics["user like rate"] = ByQuery((liked + 1) / (pairs.counts + 2))
        return Evidence(statistics=statistics, sources=[self.order])


class Trend(Signal):
    """How many users have lately taken up each item, and how active each query has been."""

    name = "trend"
    prior: ClassVar = {"adopters, medium": 0.3}

    @staticmethod
    def applies(log: Log) -> bool:
        return log.traits.is_timed

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        first = log.histories.first_event
        self.columns = self._lately("adopters", first[log.histories.liked[first]])
        if log.traits.has_repeats:
            self.columns |= self._lately("events", log.histories.liked)
        self.order = _by_falling(self.columns["adopters, medium"].values)

    def _lately(self, what: str, events: np.ndarray) -> dict[str, ByItem]:
        """Return the logarithms of each item's decayed shares of these events, which a busy season leaves alone."""
        histories = self.log.histories
        item = histories.item[events]
        age = self.log.age(histories.seconds[events])
        columns = {}
        for term, half_life in HALF_LIVES.items():
            counts = column_sums(item, decayed(age, half_life), self.log.items)
            columns[f"{what}, {term}"] = ByItem(np.log((counts + _LEAST_TREND) / (counts.sum() + 1) * self.log.items))
        return columns

    def evidence(self, queries: Queries) -> Evidence:
        histories = queries.histories
        activity = row_sums(histories.by_event(decayed(self.log.age(histories.seconds), 1)))
        statistics: dict[str, Column] = {**self.columns, "recent activity": ByQuery(np.log1p(activity))}
        if self.log.traits.horizon == "period":
            return Evidence(statistics=statistics, sources=[self.order])
        before_last = np.flatnonzero(histories.steps_back == 1)
        gap = np.zeros(len(queries))
        gap[histories.row[before_last]] = histories.seconds[before_last + 1] - histories.seconds[before_last]
        return Evidence(statistics=statistics | {"last gap": ByQuery(np.log1p(gap))})


class Repeats(Signal):
    """How often and how lately each query has had each of its own items."""

    name = "repeats"
    prior: ClassVar = {"own count": 1.0}

    @staticmethod
    def applies(log: Log) -> bool:
        return log.traits.has_repeats

    def evidence(self, queries: Queries) -> Evidence:
        histories = queries.histories
        weight = histories.weight * histories.liked
        count = histories.sum_by_pair(weight)
        total = row_sums(histories.pairs, count)[histories.pairs.row]
        values = {"own count": np.log1p(count), "own share": np.log((count + _LEAST_OWN) / (total + 1))}
        if self.log.traits.is_timed:
            age = self.log.age(histories.seconds)
            for term, half_life in HALF_LIVES.items():
                lately = histories.sum_by_pair(weight * decayed(age, half_life))
                values[f"own count, {term}"] = np.log(lately + _LEAST_OWN)
            values["time since first"] = np.log(age[histories.first_event] + _LEAST_AGE)
            values["time since last"] = np.log(age[histories.last_event] + _LEAST_AGE)
            values["steps since last"] = np.log1p(histories.steps_back[histories.last_event])
        items = self.log.items
        return Evidence(statistics={name: entries(histories.by_pair(each), items) for name, each in values.items()})
