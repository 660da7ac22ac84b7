"""SGD across workers: each takes a pass over its rows, and their parameters are averaged."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recsys.cluster.sharding import cluster_totals
from recsys.cluster.tasks import Future, share, submit
from recsys.encoding.rows import Layout, Rows
from recsys.errors import InputError
from recsys.solvers.plan import Plan
from recsys.solvers.priors.columns import History
from recsys.solvers.rng import key
from recsys.solvers.sgd.copies import ThreadCopies
from recsys.solvers.sgd.descent import Descent, PriorMeans, Stepper
from recsys.solvers.sgd.schedule import Schedule
from recsys.solvers.state.link import Link


class ClusterFeed:
    """A `Feed` whose rows never come to the client."""

    shards = 1

    def __init__(self, client: Any, partitions: list[Future], plan: Plan, workers: int) -> None:
        if plan.history:
            raise InputError("SGD on a cluster needs history=False")
        self.client = client
        self.partitions = partitions
        self.workers = min(workers, len(partitions))
        self.totals = cluster_totals(client, plan.layout, partitions)
        self.histories: list[History | None] = [None] * len(plan.layout.blocks)

    def schedules(self, rng: np.random.Generator) -> Iterable[Schedule]:
        return ()


@dataclass(frozen=True)
class _Progress:
    """How far one worker has come in an epoch."""

    parameters: ThreadCopies
    loss: float = 0.0


@dataclass(frozen=True)
class _Epoch:
    """What stays the same for all the workers during an epoch."""

    stepper: Stepper
    layout: Layout
    link: Link

    def advance(self, progress: _Progress, rows: Rows, seed: int) -> _Progress:
        """Return the progress after a step for each of these rows."""
        if not len(rows):
            return progress
        # What Dask delivers may be read-only, or be needed again.
        parameters = progress.parameters.clone()
        stepper = replace(self.stepper, prior_means=PriorMeans(*(array.copy() for array in self.stepper.prior_means)))
        schedule = Schedule(self.layout, rows, self.link, shards=1, seed=seed)
        loss = stepper.descend(schedule, parameters, np.random.default_rng(seed), threads=1)
        return _Progress(parameters, progress.loss + loss)


class AveragedDescent(Descent):
    """SGD in which each worker passes over its own partitions from the same start."""

    feed: ClusterFeed

    def _pass_over_rows(self, stepper: Stepper) -> float:
        feed = self.feed
        client = feed.client
        epoch = share(client, _Epoch(stepper, self.plan.layout, self.plan.link))
        start = share(client, _Progress(self.copies))
        futures = []
        for worker in range(feed.workers):
            partitions = feed.partitions[worker :: feed.workers]
            progress = start
            for number in self.rng.permutation(len(partitions)):
                progress = submit(client, _Epoch.advance, epoch, progress, partitions[number], key(self.rng))
            futures.append(progress)
        ends = client.gather(futures)
        self.copies.merge_clones([end.parameters for end in ends])
        return float(sum(end.loss for end in ends))
