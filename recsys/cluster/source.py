"""Encoded training rows for a cluster: those that lie on its workers, and those that the client sends there."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from recsys.cluster.averaging import AveragedDescent, ClusterFeed
from recsys.cluster.sharding import mixed, piece_count
from recsys.cluster.sweeps import ClusterRows
from recsys.cluster.tasks import Future, results, share, submit, worker_count
from recsys.encoding.rows import Rows
from recsys.parallel import spans
from recsys.solvers.penalties import Penalties
from recsys.solvers.plan import Plan
from recsys.solvers.sgd.descent import Descent
from recsys.solvers.source import InMemory, Result, Source
from recsys.solvers.spool import MarkedRows


def _all_rows(marked: MarkedRows) -> Rows:
    rows, _ = marked
    return rows


def _rows_marked(marked: MarkedRows, mark: bool) -> Rows:
    rows, is_held_out = marked
    return rows.take(np.flatnonzero(is_held_out == mark))


@dataclass(frozen=True)
class _OnCluster:
    """A `Source` whose solvers run on the workers."""

    client: Any

    def partitions(self, workers: int, seed: int) -> list[Future]:
        """Return the rows, on the workers."""
        raise NotImplementedError

    def _mixed_partitions(self, workers: int, seed: int) -> list[Future]:
        """Return partitions of which each is typical of all the rows."""
        return self.partitions(workers, seed)

    def descents(self, plan: Plan) -> Callable[[Penalties], Descent]:
        workers = worker_count(self.client)
        feed = ClusterFeed(self.client, self._mixed_partitions(workers, plan.seed), plan, workers)
        return partial(AveragedDescent, plan, feed)

    def arranged(self, plan: Plan) -> ClusterRows:
        workers = worker_count(self.client)
        return ClusterRows(self.client, self.partitions(workers, plan.seed), plan, workers)


@dataclass(frozen=True)
class ClusterSource(_OnCluster):
    """Rows that the workers have read and encoded."""

    marked: list[Future]  # of `MarkedRows`
    skips_held_out: bool = False

    def _training_rows(self) -> list[Future]:
        if self.skips_held_out:
            return [submit(self.client, _rows_marked, part, False) for part in self.marked]
        return [submit(self.client, _all_rows, part) for part in self.marked]

    def partitions(self, workers: int, seed: int) -> list[Future]:
        return self._training_rows()

    def _mixed_partitions(self, workers: int, seed: int) -> list[Future]:
        return mixed(self.client, self._training_rows())

    def hold_out(self, seed: int) -> tuple[Source, Rows] | None:
        held_out = Rows.join(list(results(submit(self.client, _rows_marked, part, True) for part in self.marked)))
        if not len(held_out):
            return None
        return replace(self, skips_held_out=True), held_out

    def map(self, function: Callable[[Rows], Result], threads: int) -> Iterable[Result]:
        shared = share(self.client, function)
        return results([submit(self.client, shared, rows) for rows in self._training_rows()])


@dataclass(frozen=True)
class SentToCluster(_OnCluster):
    """Rows in the client's memory. The client itself holds some out, and takes sums over them."""

    local: Source

    def partitions(self, workers: int, seed: int) -> list[Future]:
        assert isinstance(self.local, InMemory)
        rows = self.local.rows
        order = np.random.default_rng(seed).permutation(len(rows))
        size = math.ceil(len(rows) / piece_count(len(rows), workers))
        return [share(self.client, rows.take(order[span])) for span in spans(len(rows), size)]

    def hold_out(self, seed: int) -> tuple[Source, Rows] | None:
        split = self.local.hold_out(seed)
        if split is None:
            return None
        remaining, held_out = split
        return replace(self, local=remaining), held_out

    def map(self, function: Callable[[Rows], Result], threads: int) -> Iterable[Result]:
        return self.local.map(function, threads)
