"""A set of features that one pass updates: a block's entities, or the rows' own features."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from recsys.kernels.dual import Covariances
from recsys.kernels.ffm_solve import FieldRows, solve_fields
from recsys.kernels.grouping import exclusive_runs, group
from recsys.kernels.jit import LANES, Array, aligned
from recsys.kernels.solve import GaussianPriors, Occurrences, Targets, solve, workspace
from recsys.parallel import balanced, gather, run
from recsys.solvers.priors.covariances import NO_COVARIANCES, covariances_of, most_dual_rows
from recsys.solvers.state.terms import NO_SUMS, FieldTerms
from recsys.sparse import Sparse

SpanUpdate = Callable[[slice], None]  # updates consecutive features, in order

# Costs are in multiply-adds, roughly.
_LEAST_TASK = 6e6
_MOST_TASK = 2e9
_PARTNER_COST = 256  # of fetching one partner's vector
_SHORT_FEATURES_PER_INVERSE = 50  # whose dual form repays inverting one prior's precision

_NO_VALUES = np.zeros(0, np.float32)
_NO_STATISTICS = np.zeros((0, 0, 0), np.float32)
_NO_TARGETS = Targets(_NO_VALUES, _NO_VALUES, NO_SUMS)
_NO_PRIOR = GaussianPriors(np.zeros((0, 0), np.float32), _NO_STATISTICS, np.zeros(0, np.int32), _NO_VALUES)


class Move(NamedTuple):
    """A feature moves to mean + correlation·(old − mean) + noise·ε, where ε has its conditional's covariance."""

    noise: float = 0.0
    correlation: float = 0.0
    key: int = 0  # the seed of ε


TO_THE_MEAN = Move()  # the move of ALS


def statistics_shape(width: int) -> tuple[int, int]:
    """Return the shape of one feature's sufficient statistics; see `shared` in `recsys.kernels.solve.solve`."""
    return width + 3, max(width, 2)


def due_spans(features: slice, due: Array | None) -> list[slice]:
    """Return the spans of these features that are `due`, which is a mask of all features, or None if all are."""
    if due is None:
        return [features]
    edges = features.start + np.flatnonzero(np.diff(due[features], prepend=False, append=False))
    return [slice(start, stop) for start, stop in edges.reshape(-1, 2).tolist()]


def _stages(cost: Array, run_edges: list[int], threads: int) -> list[list[slice]]:
    """Return the features as stages, which take turns, of spans that threads can update at once.

    Features are updated in order within a span, so runs too small to share out are merged, with the same result.
    """
    stages: list[list[slice]] = []
    merged_cost = 0.0  # of the last stage, if it is a single span that can grow
    for start, stop in pairwise(run_edges):
        run_cost = float(cost[start:stop].sum())
        if run_cost >= 2 * _LEAST_TASK:
            tasks = balanced(cost[start:stop], threads, _LEAST_TASK, _MOST_TASK)
            stages.append([slice(start + task.start, start + task.stop) for task in tasks])
            merged_cost = 0.0
        elif 0 < merged_cost < _MOST_TASK:
            stages[-1] = [slice(stages[-1][0].start, stop)]
            merged_cost += run_cost
        else:
            stages.append([slice(start, stop)])
            merged_cost = run_cost
    return stages


def entity_occurrences(slots: Array, block: int, entities: range, threads: int = 1) -> Occurrences:
    """Group rows, given as (rows, 2) slots, by their entity of this block. `entities` are the slots that occur."""
    entity = slots[:, block] - entities.start
    partners = slots[:, 1 - block : 2 - block]
    if (entity[1:] >= entity[:-1]).all():
        indptr = np.searchsorted(entity, np.arange(len(entities) + 1, dtype=np.int32))
        return Occurrences(indptr, row=np.zeros(0, np.int32), value=_NO_VALUES, partners=partners.copy())
    indptr, order = group(entity, len(entities))
    return Occurrences(indptr, row=order, value=_NO_VALUES, partners=gather(partners, order, threads))


def entry_occurrences(entries: Sparse, slots: Array, features: int, threads: int) -> tuple[Occurrences, Array]:
    """Group rows by their own features, and return the number of each feature's run as well."""
    indptr, row, value = entries.transpose(features)
    run_of = np.empty(features, np.int64)
    exclusive_runs(indptr, row, np.full(entries.rows, -1, np.int32), run_of)
    return Occurrences(indptr, row, value, partners=gather(slots, row, threads)), run_of


class FeatureSet:
    """Features in consecutive slots, with the rows in which each occurs.

    They form runs of features that share no row, and can therefore be updated at once.
    """

    def __init__(
        self, occurrences: Occurrences, *, base: int, rank: int, threads: int = 1, run_of: Array | None = None
    ) -> None:
        """`base` is the first slot, and `run_of` numbers each feature's run. By default the whole set is one."""
        count = len(occurrences.indptr) - 1
        self.occurrences = occurrences
        self.slots = slice(base, base + count)
        self.rank = rank
        self.threads = threads
        inner_edges = [] if run_of is None else (np.flatnonzero(np.diff(run_of)) + 1).tolist()
        self.run_edges: list[int] = [0, *inner_edges, count]

        width = max(rank, LANES)
        row_cost = width**2 + _PARTNER_COST * occurrences.partners.shape[1]
        cost = row_cost * (np.diff(occurrences.indptr) + width)  # factorising costs about as much as `width` rows
        self._short_features = np.count_nonzero(np.diff(occurrences.indptr) <= most_dual_rows(rank))
        self._stages = _stages(cost, self.run_edges, threads)

    @classmethod
    def of_block(cls, block: int, slots: Array, entities: range, *, rank: int, threads: int = 1) -> FeatureSet:
        """Return the entities in these slots, given each row's (user, item) `slots`."""
        occurrences = entity_occurrences(slots, block, entities, threads)
        return cls(occurrences, base=entities.start, rank=rank, threads=threads)

    @classmethod
    def of_entries(cls, entries: Sparse, slots: Array, features: range, *, rank: int, threads: int = 1) -> FeatureSet:
        """Return the rows' own features, which lie in these slots. `entries` numbers them from 0."""
        occurrences, run_of = entry_occurrences(entries, slots, len(features), threads)
        return cls(occurrences, base=features.start, rank=rank, threads=threads, run_of=run_of)

    def partners(self, slots: int) -> Sparse:
        """Return each entity's distinct partners, which are slots below `slots`, without values."""
        return Sparse(self.occurrences.indptr, self.occurrences.partners.ravel(), _NO_VALUES).merged(slots)

    def weights(self, row_weight: Array | None) -> Array:
        """Return the total weight of each feature's rows."""
        indptr, row = self.occurrences.indptr, self.occurrences.row
        if row_weight is None:
            return np.diff(indptr).astype(np.float64)
        ordered = gather(row_weight, row) if len(row) else row_weight
        running = np.concatenate([[0], np.cumsum(ordered, dtype=np.float64)])
        return np.diff(running[indptr])

    def update(
        self,
        targets: Targets,
        prior: GaussianPriors,
        w: Array,
        V: Array,
        move: Move = TO_THE_MEAN,
        due: Array | None = None,
    ) -> None:
        """Update each feature's bias and vector, given all the others. `due` is a mask of those that are to move."""
        update_span = self._updater(targets, prior, w, V, move)
        for stage in self._stages:
            self._run_stage(stage, update_span, due)

    def _updater(self, targets: Targets, prior: GaussianPriors, w: Array, V: Array, move: Move) -> SpanUpdate:
        covariances = NO_COVARIANCES
        if self._short_features >= _SHORT_FEATURES_PER_INVERSE * len(prior.precision):
            covariances = covariances_of(prior.precision, self.rank)
        return partial(self._solve, targets=targets, prior=prior, covariances=covariances, w=w, V=V, move=move)

    def _run_stage(self, stage: list[slice], update_span: SpanUpdate, due: Array | None) -> None:
        def update_due(task: slice) -> None:
            for span in due_spans(task, due):
                update_span(span)

        run(update_due, stage, self.threads)

    def statistics(self, span: slice, targets: Targets, w: Array, V: Array) -> Array:
        """Return the sufficient statistics of some features of one run. Those of different rows add up."""
        statistics = aligned(span.stop - span.start, *statistics_shape(V.shape[1]))
        self._solve(span, targets=targets, prior=_NO_PRIOR, w=w, V=V, statistics=statistics, collect=True)
        return statistics

    def update_from(
        self, span: slice, statistics: Array, prior: GaussianPriors, w: Array, V: Array, move: Move
    ) -> None:
        """Update some features from the `statistics` of rows that lie elsewhere. This set must have no rows."""
        self._solve(span, targets=_NO_TARGETS, prior=prior, w=w, V=V, move=move, statistics=statistics)

    def _solve(
        self,
        span: slice,
        *,
        targets: Targets,
        prior: GaussianPriors,
        covariances: Covariances = NO_COVARIANCES,
        w: Array,
        V: Array,
        move: Move = TO_THE_MEAN,
        statistics: Array = _NO_STATISTICS,
        collect: bool = False,
    ) -> None:
        problem = self.slots.start, self.rank, self.occurrences, targets, prior, covariances
        noise, correlation, key = move
        scratch = workspace(V.shape[1])
        solve(span.start, span.stop, *problem, noise, correlation, key, w, V, statistics, collect, *scratch)


class FieldAwareSet(FeatureSet):
    """All the features of an FFM. The values of its targets are the rows' residuals."""

    def __init__(self, entries: Sparse, terms: FieldTerms, *, threads: int = 1) -> None:
        no_blocks = np.zeros((entries.rows, 0), np.int32)
        occurrences, run_of = entry_occurrences(entries, no_blocks, len(terms.field), threads)
        super().__init__(occurrences, base=0, rank=terms.width, threads=threads, run_of=run_of)
        self._rows = FieldRows(entries, terms.field, plane_width=terms.shape.fields * terms.shape.quad)

    def _updater(self, targets: Targets, prior: GaussianPriors, w: Array, V: Array, move: Move) -> SpanUpdate:
        def update_span(span: slice) -> None:
            most_rows = np.diff(self.occurrences.indptr[span.start : span.stop + 1]).max(initial=0)
            gathered = aligned(most_rows + 1, self.rank)
            problem = self.occurrences, self._rows, targets, prior
            noise, correlation, key = move
            scratch = workspace(self.rank)
            solve_fields(span.start, span.stop, *problem, noise, correlation, key, w, V, gathered, *scratch)

        return update_span
