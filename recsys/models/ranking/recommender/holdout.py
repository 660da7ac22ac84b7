"""Hiding events in the way that a horizon asks, to make queries whose answers are known."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from recsys.arrays import distinct, offsets, pair_keys
from recsys.data.duplicates import first_equal
from recsys.models.ranking.recommender.histories import Histories
from recsys.models.ranking.recommender.log import Log, Queries
from recsys.models.ranking.recommender.products import with_values
from recsys.sparse import Sparse

_MOST_QUERIES = 24_000
_HIDDEN_SHARE = 0.12  # of a user's events, when time is ignored
_NEXT_EVENTS = 3  # hidden at the end of a history, if that is no more than this share of it:
_NEXT_SHARE = 0.2
# Some users leave the log and ask with only a few events, so that the blend learns to serve visitors.
_VISITOR_SHARE = 0.03
_VISITOR_LENGTHS = (0, 1, 2, 3, 5, 8)
_CONTEXT_SHARE = 0.25  # of the queries, which ask for one event in its context


class Holdout(NamedTuple):
    log: Log  # without the hidden events
    queries: Queries
    targets: Sparse  # (queries, items), 1 for each item that was liked in a hidden event


class _Hidden(NamedTuple):
    """The events that signals may not see, and those of them that queries ask for."""

    events: np.ndarray  # a mask
    targets: np.ndarray  # positions, ascending
    query: np.ndarray  # of each target: 0, 1, 2..., ascending


def _originals(log: Log) -> np.ndarray:
    """Return the position of the event that each one is a duplicate of, or else its own.

    Duplicates have the same user, item, time and rating. With neither times nor ratings, a repeat is a further event.
    """
    histories = log.histories
    if not log.traits.has_repeats or not (log.traits.has_ratings or np.ptp(histories.seconds)):
        return np.arange(len(histories.item))
    key = pair_keys(histories.row, histories.item)
    for column in (histories.seconds, histories.rating):
        key = pair_keys(distinct(key)[0], distinct(column)[0])
    return first_equal(key)


def _of_some_users(histories: Histories, wanted: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the mask `wanted` for a sample of users, so that it makes a bounded number of queries."""
    users = np.unique(histories.row[wanted])
    is_sampled = np.zeros(histories.rows, bool)
    is_sampled[rng.permutation(users)[:_MOST_QUERIES]] = True
    return wanted & is_sampled[histories.row]


def _one_query_per_user(histories: Histories, events: np.ndarray, asked: np.ndarray) -> _Hidden:
    targets = np.flatnonzero(asked & histories.liked)
    return _Hidden(events, targets, np.unique(histories.row[targets], return_inverse=True)[1])


def _hide_at_random(histories: Histories, rng: np.random.Generator) -> _Hidden:
    events = _of_some_users(histories, rng.random(len(histories.item)) < _HIDDEN_SHARE, rng)
    return _one_query_per_user(histories, events, events)


def _hide_period(log: Log, rng: np.random.Generator) -> _Hidden:
    """Hide everything after the log's `now`, and ask for one period of it."""
    histories = log.histories
    events = histories.seconds > log.now
    asked = _of_some_users(histories, events & (histories.seconds <= log.now + log.traits.period), rng)
    return _one_query_per_user(histories, events, asked)


def _hide_last(histories: Histories, rng: np.random.Generator) -> _Hidden:
    """Hide the last few events of some users, each of which is the target of its own query."""
    counts = np.minimum(np.ceil(_NEXT_SHARE * histories.lengths), _NEXT_EVENTS) * (histories.lengths > 1)
    budget = min(_MOST_QUERIES, _NEXT_SHARE * len(histories.item))
    shuffled = rng.permutation(histories.rows)
    counts[shuffled[np.cumsum(counts[shuffled]) > budget]] = 0
    events = histories.steps_back < counts[histories.row]
    targets = np.flatnonzero(events & histories.liked)
    return _Hidden(events, targets, np.arange(len(targets)))


def _hide_with_duplicates(
    log: Log, hide: Callable[[Histories, np.random.Generator], _Hidden], rng: np.random.Generator
) -> _Hidden:
    """Hide events as if each were there once, and their duplicates with them."""
    original = _originals(log)
    is_original = original == np.arange(len(original))
    if is_original.all():
        return hide(log.histories, rng)
    hidden = hide(log.histories.keep(is_original), rng)
    places = np.flatnonzero(is_original)
    return _Hidden(hidden.events[np.searchsorted(places, original)], places[hidden.targets], hidden.query)


def _with_context(log: Log, hidden: _Hidden, rng: np.random.Generator) -> tuple[_Hidden, Sparse]:
    """Narrow some queries to one target each. Return the narrowed queries, and the context of each."""
    counts = np.bincount(hidden.query)
    if log.context.is_empty:
        return hidden, Sparse.empty(len(counts))
    has_context = rng.random(len(counts)) < _CONTEXT_SHARE
    picked = hidden.targets[offsets(counts)[:-1] + rng.integers(counts)]
    kept = ~has_context[hidden.query] | (hidden.targets == picked[hidden.query])
    context = log.context.rows.take(picked)
    return _Hidden(hidden.events, hidden.targets[kept], hidden.query[kept]), context.keep(has_context[context.row])


def hold_out(log: Log, number: int, rng: np.random.Generator) -> Holdout:
    """Return the holdout of this `number`, from 0. For the horizon "period", each is one period earlier."""
    histories = log.histories
    if log.traits.horizon == "period":
        log = replace(log, now=log.now - (number + 1) * log.traits.period)
        hidden = _hide_period(log, rng)
    elif log.traits.horizon == "next":
        hidden = _hide_with_duplicates(log, _hide_last, rng)
    else:
        hidden = _hide_with_duplicates(log, _hide_at_random, rng)
    hidden, context = _with_context(log, hidden, rng)

    indptr = offsets(np.bincount(hidden.query))
    first_target = hidden.targets[indptr[:-1]]
    user = histories.row[first_target]
    if log.traits.horizon == "next":
        # A query knows everything before its target, though the signals do not.
        known, stops = histories, first_target
    else:
        known = histories.keep(~hidden.events)
        stops = known.indptr[user + 1]

    is_visitor = np.zeros(histories.rows, bool)
    is_visitor[user] = rng.random(len(user)) < _VISITOR_SHARE
    lengths = stops - known.indptr[user]
    lengths = np.where(is_visitor[user], np.minimum(lengths, rng.choice(_VISITOR_LENGTHS, len(user))), lengths)
    queries = Queries(
        histories=known.runs(stops - lengths, lengths),
        user=user,
        features=log.user_features.rows.take(user),
        context=context,
    )
    targets = Sparse(indptr, histories.item[hidden.targets], np.zeros(0, np.float32)).merged(log.items)
    visible = ~hidden.events & ~is_visitor[histories.row]
    return Holdout(log.keep(visible), queries, with_values(targets, np.ones(len(targets.column))))
