"""Signals from the features of items, of users, and of the context."""

from __future__ import annotations

from typing import ClassVar, NamedTuple

import numpy as np

from recsys.models.ranking.recommender.evidence import ByItem, Column, Evidence, SparseDots
from recsys.models.ranking.recommender.log import Log, Queries, Table
from recsys.models.ranking.recommender.products import (
    Product,
    column_sums,
    largest,
    normalised,
    row_sums,
    scaled,
    with_values,
)
from recsys.models.ranking.recommender.signals.base import Signal
from recsys.sparse import Sparse

_PROFILE_FEATURES = 512  # that describe a query's taste
_PROPOSING_FEATURES = 16  # the strongest of those, which propose items
_ITEMS_PER_ITEM_FEATURE = 100
_ITEMS_PER_GROUP = 2000
_NARROW_SHARE = 0.02  # of the items: a feature that fewer have, such as a brand, is narrow
# These shrink the estimates that rest on little.
_PRIOR_ITEMS = 5
_PRIOR_EXPECTED = 5
_PRIOR_EVENTS = 100


class Described(NamedTuple):
    """Some items, as their features describe them."""

    features: Table
    directions: Table  # weighted by rarity, with rows of length 1
    statistics: dict[str, Column]


class ItemFeatures(Signal):
    """How well an item's features fit a query's items, and how popular other items with those features are."""

    name = "item_features"
    prior: ClassVar = {"feature cosine": 0.2}

    @staticmethod
    def applies(log: Log) -> bool:
        return not log.item_features.is_empty

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        features, width = log.item_features
        has_events = log.audience > 0
        popularity = np.log(log.item_degree)
        excess = (popularity - popularity[has_events].sum() / max(has_events.sum(), 1)) * has_events

        def by_feature(of_items: np.ndarray) -> np.ndarray:
            return np.bincount(features.column, of_items, width)

        self.holders = by_feature(has_events[features.row])
        self.excess_popularity = by_feature(excess[features.row])
        self.share = by_feature(features.value * log.item_degree[features.row]) / log.item_degree.sum()
        self.rarity = np.log1p(log.items / (self.holders + 1))
        self.is_narrow = self.holders < _NARROW_SHARE * log.items
        self.known = self._describe(features, is_counted=has_events, own_excess=excess)
        holders = self.known.directions.rows.transpose(width)
        self.best_holders = normalised(largest(scaled(holders, columns=log.item_degree), _ITEMS_PER_ITEM_FEATURE), 2)

    def _describe(self, features: Sparse, *, is_counted: np.ndarray, own_excess: np.ndarray) -> Described:
        """Describe items by the other items that share their features, so that old and new ones are alike."""
        row, column = features.row, features.column
        others = self.holders[column] - is_counted[row]
        excess = (self.excess_popularity[column] - own_excess[row]) / (others + _PRIOR_ITEMS)
        statistics: dict[str, Column] = {
            "feature popularity": ByItem(row_sums(features, features.value * excess)),
            "feature frequency": ByItem(row_sums(features, features.value * np.log((others + 1) / self.log.items))),
            "feature count": ByItem(row_sums(features)),
        }
        directions = normalised(scaled(features, columns=self.rarity), power=2)
        return Described(Table(features, len(self.share)), Table(directions, len(self.share)), statistics)

    def describe_new(self, features: Sparse) -> Described:
        """Describe items that are not in the log."""
        nothing = np.zeros(features.rows)
        return self._describe(features, is_counted=nothing, own_excess=nothing)

    def evidence(self, queries: Queries, items: Described | None = None) -> Evidence:
        """Return the evidence about the log's items, or else about other `items`."""
        items = items or self.known
        histories = queries.histories

        def profile(weights: Sparse, table: Table) -> Sparse:
            return Product(weights, table.rows, table.width).best(_PROFILE_FEATURES)

        taste = profile(normalised(histories.pairs.keep(histories.pair_liked)), self.known.directions)
        counts = profile(histories.pairs, self.known.features)
        expected = self.share[counts.column] * histories.degree[counts.row]
        lift = with_values(counts, np.log1p(counts.value / (expected + 1)))
        is_narrow = self.is_narrow[lift.column]
        scores: dict[str, Column] = {
            "feature cosine": SparseDots(taste, items.directions),
            "feature lift, broad": SparseDots(lift.keep(~is_narrow), items.features),
            "feature lift, narrow": SparseDots(lift.keep(is_narrow), items.features),
        }
        if self.log.traits.is_timed:
            recent = profile(normalised(self.log.recent(histories)), self.known.directions)
            scores["feature cosine, recent"] = SparseDots(recent, items.directions)
        source = Product(largest(taste, _PROPOSING_FEATURES), self.best_holders, self.log.items)
        return Evidence(scores=scores, statistics=items.statistics, sources=[source])


class _Groups(Signal):
    """What is chosen in each of some groups, such as users of one age or events on one weekday."""

    def __init__(self, log: Log, members: Table, choices: Sparse) -> None:
        """`members` gives the groups of some rows, and `choices` the weights of the items that those rows like."""
        super().__init__(log)
        rows_of_group = members.rows.transpose(members.width)
        counts = Product(rows_of_group, choices, log.items).best(_ITEMS_PER_GROUP)
        totals = row_sums(scaled(rows_of_group, columns=row_sums(choices).astype(np.float32)))
        overall = column_sums(choices.column, choices.value, log.items) / max(choices.value.sum(), 1)
        expected = totals[counts.row] * overall[counts.column]
        self.lift = with_values(counts, np.log1p(counts.value / (expected + _PRIOR_EXPECTED)))
        self.share = scaled(counts, rows=1 / (totals + _PRIOR_EVENTS))

    def _evidence(self, groups: Sparse) -> Evidence:
        share = Product(groups, self.share, self.log.items)
        lift = Product(groups, self.lift, self.log.items)
        return Evidence(scores={f"{self.name} share": share, f"{self.name} lift": lift}, sources=[share])


class UserFeatures(_Groups):
    """What users with a query's features like."""

    name = "user_features"
    prior: ClassVar = {"user_features lift": 0.2}

    @staticmethod
    def applies(log: Log) -> bool:
        return not log.user_features.is_empty

    def __init__(self, log: Log) -> None:
        super().__init__(log, log.user_features, log.histories.pairs.keep(log.histories.pair_liked))

    def evidence(self, queries: Queries) -> Evidence:
        return self._evidence(queries.features)


class Context(_Groups):
    """What is liked in a query's context."""

    name = "context"
    prior: ClassVar = {"context lift": 0.2}

    @staticmethod
    def applies(log: Log) -> bool:
        return not log.context.is_empty

    def __init__(self, log: Log) -> None:
        super().__init__(log, log.context, Sparse.single(log.histories.item, log.histories.liked))

    def evidence(self, queries: Queries) -> Evidence:
        return self._evidence(queries.context)
