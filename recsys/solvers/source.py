"""Encoded training rows. They may be in memory, in a stream or on a cluster, and training cannot tell."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Protocol, TypeVar

import numpy as np
import pandas as pd

from recsys.arrays import pair_keys
from recsys.data import splits
from recsys.data.duplicates import entry_hashes, observations
from recsys.encoding.rows import Rows
from recsys.parallel import run, spans
from recsys.solvers.penalties import Penalties
from recsys.solvers.plan import Plan
from recsys.solvers.sgd.descent import Descent
from recsys.solvers.sgd.schedule import Schedule, shard_count
from recsys.solvers.sweeps.chain import ArrangedRows
from recsys.solvers.sweeps.local import LocalRows

Result = TypeVar("Result")

LEAST_TO_HOLD_OUT = 200  # rows; with fewer, none are held out
AMPLE_HELD_OUT = 20_000

_MOST_HELD_OUT = 100_000
_STEADY_HELD_OUT = 3000  # enough rows for a steady choice
_MOST_MAPPED_PARTS = 32
_LEAST_MAPPED_ROWS = 1 << 16


def held_out_count(rows: int) -> float:
    """Return a tenth of the rows; but more of small data, where that would be too noisy, and less of large."""
    if rows / 10 <= AMPLE_HELD_OUT:
        return max(rows / 10, min(rows / 4, _STEADY_HELD_OUT))
    return min(max(rows / 50, AMPLE_HELD_OUT), _MOST_HELD_OUT)


def _of_lowest_hashes(units: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Return a mask of about `count` rows at random, in which the rows of a unit stay together."""
    hashes = pd.util.hash_array(units + np.random.default_rng(seed).integers(1 << 62))
    return hashes <= np.partition(hashes, count - 1)[count - 1]


class Source(Protocol):
    """Training rows, wherever they are."""

    def hold_out(self, seed: int) -> tuple[Source, Rows] | None:
        """Return the rows without some held-out ones, and those; or None if there are too few."""

    def descents(self, plan: Plan) -> Callable[[Penalties], Descent]:
        """Prepare the rows for SGD once, and return a function that starts a run on them."""

    def arranged(self, plan: Plan) -> ArrangedRows:
        """Prepare the rows once, for any number of chains of ALS or Gibbs sampling."""

    def map(self, function: Callable[[Rows], Result], threads: int) -> Iterable[Result]:
        """Return `function` of each of some parts, which together hold every row once."""


def total(source: Source, function: Callable[[Rows], np.ndarray], threads: int) -> np.ndarray:
    """Return the sum of `function` over parts of the rows."""
    return reduce(np.add, source.map(function, threads))


@dataclass(frozen=True)
class InMemory:
    """A `Source` of rows that this process holds."""

    all_rows: Rows
    seconds: np.ndarray | None = None  # if given, the latest rows are the ones held out
    pairs: np.ndarray | None = None  # (rows, 2) users and items, for rows that have them only as features
    kept: np.ndarray | None = None  # the positions of the source's rows, if some of `all_rows` are held out

    @cached_property
    def rows(self) -> Rows:
        """The source's rows. SGD does without them, since they may be a copy of nearly all the data."""
        return self.all_rows if self.kept is None else self.all_rows.take(self.kept)

    def _units(self) -> np.ndarray:
        """Return a number for what stays on one side with each row: its pair, or else its copies."""
        rows = self.rows
        pairs = rows.index if self.pairs is None else self.pairs
        if pairs.size:
            return pair_keys(*pairs.T)
        return observations(entry_hashes(rows.entries), rows.y)

    def _held_out_mask(self, seed: int) -> np.ndarray:
        rows = self.rows
        count = held_out_count(len(rows))
        if self.seconds is not None:
            latest = splits.latest(np.nan_to_num(self.seconds, nan=-np.inf), count)
            if count / 4 <= latest.sum() <= len(rows) / 2:  # ties in time can make them far too few or too many
                return latest
        return _of_lowest_hashes(self._units(), int(count), seed)

    def hold_out(self, seed: int) -> tuple[Source, Rows] | None:
        if len(self.rows) < LEAST_TO_HOLD_OUT:
            return None
        held = self._held_out_mask(seed)
        if held.all():
            return None
        return InMemory(self.rows, kept=np.flatnonzero(~held)), self.rows.take(np.flatnonzero(held))

    def descents(self, plan: Plan) -> Callable[[Penalties], Descent]:
        shards = shard_count(len(self.all_rows if self.kept is None else self.kept), plan.threads)
        schedule = Schedule(
            plan.layout, self.all_rows, plan.link, shards=shards, seed=plan.seed, history=plan.history, kept=self.kept
        )
        return partial(Descent, plan, schedule)

    def arranged(self, plan: Plan) -> ArrangedRows:
        return LocalRows(self.rows, plan)

    def map(self, function: Callable[[Rows], Result], threads: int) -> Iterable[Result]:
        parts = spans(len(self.rows), max(len(self.rows) // _MOST_MAPPED_PARTS, _LEAST_MAPPED_ROWS))
        return run(lambda span: function(self.rows.span(span)), parts, threads)
