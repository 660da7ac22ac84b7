"""Predicting with one factorization machine, or with several and a rule that picks one for each row."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

import numpy as np

from recsys.encoding.rows import Rows
from recsys.kernels.jit import Array
from recsys.parallel import run, spans
from recsys.solvers.state.link import Link
from recsys.solvers.state.parameters import Parameters

# Turns (draws, rows) scores, and the rows' extra variances, into an array whose last axis is the rows.
Summary = Callable[[Link, Array, Array], Array]

_SCORES_PER_TASK = 1 << 20  # rows × draws
_FEWEST_ROWS_PER_TASK = 1 << 12
_MOST_ROWS_PER_TASK = 1 << 16


class Predictive(Protocol):
    """Machines over the same features, each of which predicts some of the rows."""

    @property
    def members(self) -> dict[str, Parameters]:
        """The machines by name. The main one, which any row can fall back on, is called ""."""

    def route(self, rows: Rows) -> dict[str, Array]:
        """Return the positions of the rows that each member predicts. A member with none may be left out."""

    def map(self, change: Callable[[Parameters], Parameters]) -> Predictive:
        """Return a model with `change` made to every member."""


def _summarise_chunk(model: Predictive, rows: Rows, summary: Summary, raw: bool) -> Array:
    def summarised(name: str, own: Rows) -> Array:
        member = model.members[name]
        scores = member.scores(own) if raw else member.link_scores(own)
        return summary(member.link, *scores)

    routes = model.route(rows)
    if len(routes) == 1:
        return summarised(next(iter(routes)), rows)
    joined = np.concatenate([summarised(name, rows.take(own)) for name, own in routes.items()], axis=-1)
    in_order = np.empty_like(joined)
    in_order[..., np.concatenate(list(routes.values()))] = joined
    return in_order


def summarise(model: Predictive, rows: Rows, summary: Summary, threads: int, *, raw: bool = False) -> Array:
    """Return the `summary` of the rows' `link_scores`, or their `raw` ones, a bounded chunk at a time."""
    even_share = max(len(rows) // threads + 1, _FEWEST_ROWS_PER_TASK)
    size = min(even_share, _MOST_ROWS_PER_TASK, _SCORES_PER_TASK // model.members[""].draws)
    chunks = spans(len(rows), size) or [slice(0, 0)]
    summaries = run(lambda span: _summarise_chunk(model, rows.span(span), summary, raw), chunks, threads)
    return np.concatenate(summaries, axis=-1)


def predict_mean(model: Predictive, rows: Rows, threads: int) -> Array:
    """Return each row's expected target, before any clipping."""
    return summarise(model, rows, Link.mean, threads)
