"""The events that signals learn from, and the queries that they answer."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recsys.arrays import distinct, pair_keys
from recsys.caching import PicklesFieldsOnly
from recsys.data.events import Events
from recsys.data.schema import ITEM, USER
from recsys.kernels.grouping import group
from recsys.models.ranking.recommender.histories import Histories, decayed
from recsys.models.ranking.recommender.products import column_sums
from recsys.sparse import Sparse
from recsys.storage.record import Contents, Record

HORIZONS = ("next", "period", "none")

_SHORTEST_PERIOD = 1e-3  # seconds
_LONGEST_PERIOD = 30 * 86400.0  # seconds
_PERIOD_SHARE = 0.1  # of the events, at most
_THIN_HISTORY = 20  # items
_UNLIKED_STRENGTH = 0.4
_WEIGHT_RANGE = 1e4  # times a typical weight
_RATING_RANGE = 3.0  # standard deviations
_RECENT_PERIODS = 2  # the half-life of a user's recent taste
_RECENT_STEP_DECAY = 0.7
# Dense arrays of items by items cover the head alone. Its size follows the root of the number of pairs.
_LARGEST_HEAD = 3072
_HEAD_PER_ROOT_PAIR = 8


class Table(NamedTuple):
    """Features of users, items or events, none of them negative."""

    rows: Sparse
    width: int

    @classmethod
    def of(cls, rows: Sparse, width: int) -> Table:
        """Return a table in which the negative values of each feature are a feature of their own."""
        column = 2 * rows.column + (rows.value < 0)
        return cls(Sparse(rows.indptr, column, np.abs(rows.value)).keep(rows.value != 0), 2 * width)

    @property
    def is_empty(self) -> bool:
        return not len(self.rows.column)

    def take(self, rows: np.ndarray) -> Table:
        return Table(self.rows.take(rows), self.width)


class Tables(NamedTuple):
    users: Table
    items: Table
    context: Table  # a row for each event


class Head(NamedTuple):
    """The most popular items."""

    items: np.ndarray
    place: np.ndarray  # of each item of the catalogue among them, or -1

    @classmethod
    def of(cls, items: np.ndarray, catalogue: int) -> Head:
        place = np.full(catalogue, -1, np.int32)
        place[items] = np.arange(len(items))
        return cls(items.astype(np.int32), place)

    def columns_of(self, matrix: Sparse) -> Sparse:
        """Return the head's columns of a matrix over all items."""
        return matrix.renumber(self.place[matrix.column])


def _seconds(events: Events) -> np.ndarray:
    """Return the events' times, with the earliest for any that is missing."""
    if events.seconds is None or np.isnan(events.seconds).all():
        return np.zeros(len(events))
    return np.nan_to_num(events.seconds, nan=np.fmin.reduce(events.seconds))


def _relative_weights(events: Events) -> np.ndarray:
    """Return the weights as multiples of a typical one."""
    if events.weight is None or not (events.weight > 0).any():
        return np.ones(len(events), np.float32)
    relative = events.weight.astype(np.float64) / np.median(events.weight[events.weight > 0])
    return np.clip(relative, 1 / _WEIGHT_RANGE, _WEIGHT_RANGE).astype(np.float32)


def _standard_ratings(events: Events) -> np.ndarray:
    if events.rating is None:
        return np.zeros(len(events), np.float32)
    rating = events.rating.astype(np.float64)
    return np.clip((rating - rating.mean()) / (rating.std() or 1), -_RATING_RANGE, _RATING_RANGE).astype(np.float32)


@dataclass(frozen=True, kw_only=True)
class Traits:
    """What a log has. They are settled by the fit, since they decide which columns the blends read."""

    horizon: str
    period: float  # the seconds that "the coming weeks" stand for, and the unit of every half-life
    has_repeats: bool
    has_unliked: bool
    has_ratings: bool
    is_thin: bool  # whether the average user has few items

    @classmethod
    def of(cls, events: Events, horizon: str | None) -> Traits:
        """Return the traits of some events. Unless their times differ, there are no periods to tell apart."""
        seconds = _seconds(events)
        earlier = seconds[seconds < seconds.max()]
        if len(earlier):
            period = seconds.max() - np.quantile(earlier, 1 - _PERIOD_SHARE, method="lower")
        else:
            period = _LONGEST_PERIOD
            horizon = "next" if horizon == "next" else "none"
        pairs = 1 + int(np.count_nonzero(np.diff(np.sort(pair_keys(events.user, events.item)))))
        return cls(
            horizon=horizon or "period",
            period=float(np.clip(period, _SHORTEST_PERIOD, _LONGEST_PERIOD)),
            has_repeats=pairs < len(events),
            has_unliked=not events.liked.all(),
            has_ratings=events.rating is not None and len(distinct(events.rating)[1]) > 2,
            is_thin=pairs < _THIN_HISTORY * events.shape[USER],
        )

    @property
    def is_timed(self) -> bool:
        return self.horizon != "none"

    def contents(self) -> Contents:
        return asdict(self)

    @classmethod
    def read(cls, record: Record) -> Traits:
        flags = {name: record.value(name, bool) for name in ("has_repeats", "has_unliked", "has_ratings", "is_thin")}
        period = record.number("period", low=_SHORTEST_PERIOD)
        return cls(horizon=record.choice("horizon", HORIZONS), period=period, **flags)


@dataclass(frozen=True, eq=False, kw_only=True)
class Queries:
    """Users to make lists for. Signals keep nothing about a user but events, so any history can be a query."""

    histories: Histories
    user: np.ndarray  # each query's row of the log, or -1. Nobody is their own neighbour
    features: Sparse
    context: Sparse

    def __len__(self) -> int:
        return len(self.user)

    def take(self, rows: np.ndarray) -> Queries:
        return Queries(
            histories=self.histories.take(rows),
            user=self.user[rows],
            features=self.features.take(rows),
            context=self.context.take(rows),
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Log(PicklesFieldsOnly):
    """Every user's history, what is known of users, items and events, and the clock."""

    histories: Histories
    user_features: Table
    item_features: Table
    context: Table  # a row for each event
    traits: Traits
    now: float  # seconds

    @classmethod
    def of(cls, events: Events, tables: Tables, traits: Traits) -> Log:
        """Return the log of some events. Those that tie in time keep their order."""
        seconds = _seconds(events) if traits.horizon != "none" else np.zeros(len(events))
        by_time = np.argsort(seconds, kind="stable")
        indptr, by_user = group(events.user[by_time], events.shape[USER])
        order = by_time[by_user]
        liked = np.count_nonzero(events.liked)
        histories = Histories(
            indptr=indptr,
            item=events.item[order],
            seconds=seconds[order],
            weight=_relative_weights(events)[order],
            liked=events.liked[order],
            rating=_standard_ratings(events)[order],
            items=events.shape[ITEM],
            # Most rows of a click log are non-clicks, which must not drown the clicks.
            unliked_strength=_UNLIKED_STRENGTH * min(1.0, (liked + 1) / (len(events) - liked + 1)),
        )
        return cls(
            histories=histories,
            user_features=tables.users,
            item_features=tables.items,
            context=tables.context.take(order),
            traits=traits,
            now=float(seconds.max()),
        )

    def keep(self, wanted: np.ndarray) -> Log:
        """Return the log without the events where `wanted` is false."""
        return replace(self, histories=self.histories.keep(wanted), context=self.context.take(np.flatnonzero(wanted)))

    @property
    def items(self) -> int:
        return self.histories.items

    @cached_property
    def users_of_item(self) -> Sparse:
        """The (items, users) strengths of the pairs."""
        return self.histories.pairs.transpose(self.items)

    @cached_property
    def item_degree(self) -> np.ndarray:
        """The sum of each item's strengths, and at least 1."""
        pairs = self.histories.pairs
        return np.maximum(column_sums(pairs.column, pairs.value, self.items), 1.0)

    @cached_property
    def audience(self) -> np.ndarray:
        """The number of users who have seen each item."""
        return np.bincount(self.histories.pairs.column, minlength=self.items)

    @cached_property
    def head(self) -> Head:
        affordable = int(_HEAD_PER_ROOT_PAIR * np.sqrt(self.audience.sum()))
        size = min(_LARGEST_HEAD, affordable, np.count_nonzero(self.audience > 1))
        return Head.of(np.sort(np.argsort(-self.audience, kind="stable")[: max(size, 1)]), self.items)

    @cached_property
    def liked_rating(self) -> float:
        """The mean of the liked ratings, which stands for a visitor's."""
        liked = self.histories.rating[self.histories.liked]
        return float(liked.sum() / max(len(liked), 1))

    def queries(self, users: np.ndarray) -> Queries:
        """Return these users as queries with no context. For -1 there is no history."""
        return Queries(
            histories=self.histories.take(users),
            user=users,
            features=self.user_features.rows.take_known(users),
            context=Sparse.empty(len(users)),
        )

    def age(self, seconds: np.ndarray) -> np.ndarray:
        """Return the number of periods since these times."""
        age = (self.now - seconds) / self.traits.period
        return np.maximum(age, 0, out=age)

    def recent(self, histories: Histories) -> Sparse:
        """Return the (rows, items) weights of what each row had lately, as of its own last event."""
        if self.traits.horizon == "next":
            return histories.latest(_RECENT_STEP_DECAY)
        pairs = histories.pairs
        age = histories.last_seconds(self.now)[pairs.row] - histories.seconds[histories.last_event]
        return histories.by_pair(pairs.value * decayed(age, _RECENT_PERIODS * self.traits.period))
