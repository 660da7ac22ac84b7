"""ALS and Gibbs sampling on a cluster.

The rows are sharded twice, by user and by item, so that each worker solves whole entities and
sends back only their parameters. The rows' own features are solved on the client, from summed
sufficient statistics.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from copy import deepcopy
from itertools import pairwise
from typing import Any

import numpy as np

from recsys.cluster.sharding import Owner, by_entity, cluster_totals, without_entities
from recsys.cluster.shards import (
    Outline,
    RegressionProgress,
    Shard,
    count_pairs,
    count_sessions,
    find_pairs,
    find_sessions,
    is_timed,
    run_step,
)
from recsys.cluster.tasks import Future, added, results, share, submit
from recsys.data.schema import USER
from recsys.errors import InputError
from recsys.kernels.jit import Array
from recsys.kernels.solve import GaussianPriors
from recsys.parallel import spans
from recsys.solvers.penalties import Penalties
from recsys.solvers.plan import Plan
from recsys.solvers.priors.columns import History
from recsys.solvers.sgd.schedule import Totals
from recsys.solvers.sweeps.chain import Overview, Result, Sweeps
from recsys.solvers.sweeps.feature_sets import FeatureSet, Move, due_spans, statistics_shape
from recsys.solvers.sweeps.pairs import NO_PAIRS, may_have_pair_biases, pairs_repeat
from recsys.solvers.sweeps.partition import ChainState
from recsys.solvers.sweeps.sessions import useful_shifts
from recsys.sparse import Sparse

MOST_RUNS = 2000  # of own features that share no row; each is a round trip in every sweep

_STATISTICS_PER_TRIP = 1 << 23  # numbers


class _RemoteHistory:
    """`Regressors` that lie in the other block's shards, which take their turns in order."""

    def __init__(self, client: Any, owners: list[Owner], length: Array) -> None:
        self.client = client
        self.owners = owners
        self.length = length
        self.count = owners[-1].entities.stop
        self.size = int(length.sum())

    def regress(
        self, weight: Array, penalty: Array, noise: Array, effect: Array, residual: Array, correlation: float
    ) -> None:
        client = self.client
        of_entities = share(client, self.length), share(client, weight)
        progress = share(client, RegressionProgress(residual, effects=[]))
        for own, shard in self.owners:
            progress = submit(
                client, Shard.regress, shard, progress, *of_entities, penalty[own], noise[own], effect[own], correlation
            )
        residual[:], effects = progress.result()
        effect[:] = np.concatenate(effects)


def _session_keys(client: Any, by_user: list[Future]) -> dict[int, Array]:
    """Return the keys of all the sessions, by shift, given the rows in shards of whole users."""
    if not submit(client, is_timed, by_user[0]).result():
        return {}
    shifts = useful_shifts(added(results(submit(client, count_sessions, rows) for rows in by_user)))
    found = list(results(submit(client, find_sessions, rows, shifts) for rows in by_user))
    return {shift: np.concatenate([keys[number] for keys in found]) for number, shift in enumerate(shifts)}


def _pair_keys(client: Any, by_user: list[Future], rows: int) -> Array:
    """Return the keys of all the pairs if enough of them repeat, given the rows in shards of whole users."""
    if not pairs_repeat(sum(results(submit(client, count_pairs, shard) for shard in by_user)), rows):
        return NO_PAIRS
    return np.concatenate(list(results(submit(client, find_pairs, shard) for shard in by_user)))


class ClusterRows:
    """`ArrangedRows` in shards for each block. Several chains can share them."""

    def __init__(self, client: Any, partitions: list[Future], plan: Plan, workers: int) -> None:
        layout = plan.layout
        self.client = client
        totals = cluster_totals(client, layout, partitions)
        sharded_rows = [
            by_entity(client, partitions, b, totals.counts[start:stop], workers)
            for b, (start, stop) in enumerate(pairwise(layout.starts[:-1]))
        ]
        if not layout.blocks:
            sharded_rows = [without_entities(client, partitions)]
        by_user = [owner.shard for owner in sharded_rows[USER]]
        keys = _session_keys(client, by_user)
        pairs = _pair_keys(client, by_user, totals.rows) if may_have_pair_biases(plan) else NO_PAIRS
        setup = share(client, plan), share(client, keys), share(client, pairs)
        self.owners = [
            [Owner(entities, submit(client, Shard, rows, *setup, b, entities)) for entities, rows in owners]
            for b, owners in enumerate(sharded_rows)
        ]
        del sharded_rows, by_user  # so that the workers can drop them

        self.runs: list[tuple[int, int]] = []  # of the rows' own features
        self.overview = self._survey(plan, keys, pairs, totals)

    def chain(self, plan: Plan, penalties: Penalties | None, *, sessions: bool) -> Sweeps:
        return ClusterSweeps(self, plan, penalties, sessions=sessions)

    def _outlines(self, b: int) -> Iterator[Outline]:
        return results(submit(self.client, Shard.outline, owner.shard) for owner in self.owners[b])

    def _survey(self, plan: Plan, keys: dict[int, Array], pairs: Array, totals: Totals) -> Overview:
        """Add up the shards' outlines, and find the runs of own features that share no row in any shard."""
        layout = plan.layout
        weight = 0.0
        own_weights = np.zeros(layout.starts[-1] - layout.starts[-2])
        run_edges = {0, len(own_weights)}
        entity_weights: list[list[Any]] = [[] for _ in self.owners]
        history_lengths: list[list[Any]] = [[] for _ in self.owners]
        for b in range(len(self.owners)):
            for outline in self._outlines(b):
                entity_weights[b].append(outline.entity_weights)
                history_lengths[b].append(outline.history_lengths)
                run_edges.update(outline.run_edges)
                if b == USER:
                    weight += outline.weight
                if outline.own_weights is not None:
                    own_weights += outline.own_weights
        if len(run_edges) > MOST_RUNS:
            raise InputError(
                f"the rows' features form over {MOST_RUNS:,} sets that share rows, "
                "too many for ALS or MCMC on a cluster; use SGD"
            )
        self.runs = list(pairwise(sorted(run_edges)))

        blocks = range(len(layout.blocks))
        return Overview(
            layout=layout,
            rows=totals.rows,
            weight=weight,
            block_weights=[np.concatenate(entity_weights[b]) for b in blocks],
            own_weights=own_weights if own_weights.any() else None,
            histories=[self._history(b, history_lengths[b]) if plan.history else None for b in blocks],
            features_per_row=totals.squares / totals.rows,
            session_keys=keys,
            pair_keys=pairs,
        )

    def _history(self, b: int, lengths_by_shard: list[Array]) -> History:
        length = np.concatenate(lengths_by_shard)
        return History(length, _RemoteHistory(self.client, self.owners[1 - b], length))


class ClusterSweeps(Sweeps):
    """A chain whose work on the rows runs on the workers. They store nothing of it between tasks."""

    def __init__(self, rows: ClusterRows, plan: Plan, penalties: Penalties | None, *, sessions: bool) -> None:
        super().__init__(rows.overview, plan, penalties, sessions=sessions)
        self.rows = rows
        self.client = rows.client
        self.partitions = [owner.shard for owner in rows.owners[USER]]
        self._explained: Future = None

    def _publish(self, state: ChainState) -> Future:
        return share(self.client, deepcopy(state))

    def _run(self, step: Callable[..., Result], calls: list[tuple[Any, ...]]) -> Iterator[Result]:
        return results([submit(self.client, run_step, step, *arguments) for arguments in calls])

    def _set_targets(self, explained: Future, intercept_change: float) -> None:
        self._explained = explained  # from which each task works out its targets

    def _states(self) -> tuple[Future, Future]:
        """Return the present state, and the one that latent values come from. Sampling draws those afresh."""
        state = self._state()
        if self.rng or self.link.kind == "gaussian":
            return state, state
        return state, self._explained

    def _update_block(self, b: int, prior: GaussianPriors, move: Move) -> None:
        owners = self.rows.owners[b]
        states = self._states()
        calls = []
        for own, shard in owners:
            own_prior = prior._replace(mean=prior.mean[own], kind=prior.kind[own], strength=prior.strength[own])
            calls.append((shard, *states, self._stream(), own_prior, move))
        slots = self.block_priors[b].slots
        for owner, (w, V) in zip(owners, self._run(Shard.solve_entities, calls), strict=True):
            self.w[slots][owner.entities] = w
            self.V[slots][owner.entities] = V

    def _update_own_features(self, prior: GaussianPriors, move: Move, due: Array | None) -> None:
        slots = range(*self.overview.layout.starts[-2:])
        no_rows = np.zeros((0, 0), np.int32)
        features = FeatureSet.of_entries(Sparse.empty(), no_rows, slots, rank=self.terms.rank)
        features_per_trip = _STATISTICS_PER_TRIP // math.prod(statistics_shape(self.terms.width))
        for start, stop in self.rows.runs:
            for piece in spans(stop - start, features_per_trip):
                wanted = due_spans(slice(start + piece.start, start + piece.stop), due)
                if not wanted:
                    continue
                first = wanted[0].start
                states = self._states()
                calls = [(shard, *states, self._stream(), slice(first, wanted[-1].stop)) for shard in self.partitions]
                statistics = added(self._run(Shard.statistics, calls))
                for span in wanted:
                    features.update_from(span, statistics[span.start - first :], prior, self.w, self.V, move)
