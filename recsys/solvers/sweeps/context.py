"""The own features of an FM's rows in memory, whose columns may have few values and very many rows."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from recsys.kernels.context import CHUNK_ROWS, Changes, apply_and_collect
from recsys.kernels.jit import Array, aligned, padded
from recsys.kernels.solve import GaussianPriors, Targets, workspace
from recsys.parallel import run, spans
from recsys.solvers.sweeps.feature_sets import TO_THE_MEAN, FeatureSet, Move, entry_occurrences, statistics_shape
from recsys.sparse import Sparse

_CACHED_SUMS = 1 << 22  # numbers; the order in which fewer are visited matters little
_MOST_VALUES = 64  # of a column that is visited by chunk, so that each has many rows in a chunk
_TASK_CHUNKS = 64  # fixed, so that sums are rounded alike on any number of threads

_NO_FEATURES = np.zeros(0, np.int64)


class ContextSet(FeatureSet):
    """Own features whose targets and sums include the rows' users and items; see `LocalPartition.join_entities`.

    Where the sums outgrow the cache, a run of a few features that covers most rows is updated by chunk.
    """

    def __init__(self, entries: Sparse, features: range, *, rank: int, threads: int = 1) -> None:
        """The `features` are slots, and `entries` numbers them from 0."""
        no_blocks = np.zeros((entries.rows, 0), np.int32)
        occurrences, run_of = entry_occurrences(entries, no_blocks, len(features), threads)
        super().__init__(occurrences, base=features.start, rank=rank, threads=threads, run_of=run_of)
        self._without_rows = FeatureSet.of_entries(Sparse.empty(), no_blocks[:0], features, rank=rank)
        self._chunk_edges = np.arange(0, entries.rows + CHUNK_ROWS, CHUNK_ROWS, dtype=np.int32)
        self._bounds: dict[int, Array] = {}  # of each feature that is updated by chunk; see `Changes`
        self._chunked_runs: set[tuple[int, int]] = set()
        if entries.rows * padded(rank) <= _CACHED_SUMS:
            return
        indptr = occurrences.indptr
        for start, stop in pairwise(self.run_edges):
            if stop - start <= _MOST_VALUES and 2 * (indptr[stop] - indptr[start]) >= entries.rows:
                self._chunked_runs.add((start, stop))
                self._bounds |= {feature: self._find_bounds(feature) for feature in range(start, stop)}

    def _find_bounds(self, feature: int) -> Array:
        start, stop = self.occurrences.indptr[feature : feature + 2]
        return start + np.searchsorted(self.occurrences.row[start:stop], self._chunk_edges)

    def _bounds_of(self, features: Array) -> Array:
        bounds = np.array([self._bounds[feature] for feature in features], np.int64)
        return bounds.reshape(len(features), len(self._chunk_edges))

    def update(
        self,
        targets: Targets,
        prior: GaussianPriors,
        w: Array,
        V: Array,
        move: Move = TO_THE_MEAN,
        due: Array | None = None,
    ) -> None:
        """Update the features. The targets are then spent: they may lack the last changes."""
        if due is None:
            due = np.ones(len(prior.kind), bool)
        update_span = self._updater(targets, prior, w, V, move)
        no_changes = self._update_from(_NO_FEATURES, aligned(0), prior, w, V, move)
        changes = no_changes
        for stage in self._stages:
            start, stop = stage[0].start, stage[-1].stop
            if not due[start:stop].any():
                continue
            if (start, stop) in self._chunked_runs:
                features = start + np.flatnonzero(due[start:stop])
                statistics = self._apply_and_collect(changes, features, targets, w, V)
                changes = self._update_from(features, statistics, prior, w, V, move)
                continue
            if changes is not no_changes:
                self._apply_and_collect(changes, _NO_FEATURES, targets, w, V)
                changes = no_changes
            self._run_stage(stage, update_span, due)

    def _apply_and_collect(self, changes: Changes, features: Array, targets: Targets, w: Array, V: Array) -> Array:
        """Apply the changes to all the rows, and return the sufficient statistics of these features."""
        width = V.shape[1]
        slots = self.slots.start + features
        bounds = self._bounds_of(features)

        def visit(chunks: slice) -> Array:
            statistics = aligned(len(features), *statistics_shape(width))
            regressors, _, scalars, hint = workspace(width)
            scratch = np.zeros(CHUNK_ROWS, np.int32), aligned(CHUNK_ROWS), regressors, scalars, hint
            problem = self.rank, self.occurrences, targets, changes, slots, bounds
            apply_and_collect(chunks.start, chunks.stop, *problem, w, V, statistics, *scratch)
            return statistics

        tasks = spans(len(self._chunk_edges) - 1, _TASK_CHUNKS)
        return np.sum(run(visit, tasks, self.threads), axis=0)

    def _update_from(
        self, features: Array, statistics: Array, prior: GaussianPriors, w: Array, V: Array, move: Move
    ) -> Changes:
        """Move features of one run, given their statistics, and return how they moved."""
        slots = self.slots.start + features
        old_w = w[slots]
        old_V = V[slots]
        for at, feature in enumerate(features.tolist()):
            self._without_rows.update_from(slice(feature, feature + 1), statistics[at : at + 1], prior, w, V, move)
        change = V[slots] - old_V
        return Changes(self._bounds_of(features), w[slots] - old_w, change, overlap=(change * old_V).sum(axis=1))
