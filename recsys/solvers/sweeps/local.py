"""Sweeps over rows in memory, on threads."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from recsys.arrays import offsets
from recsys.data.schema import USER
from recsys.encoding.rows import Layout, Rows
from recsys.kernels.context import entity_terms
from recsys.kernels.grouping import group
from recsys.kernels.jit import Array, aligned
from recsys.kernels.simd import width_hint
from recsys.kernels.solve import GaussianPriors, Targets
from recsys.parallel import run, spans, spans_by_cost
from recsys.solvers.penalties import Penalties
from recsys.solvers.plan import Plan
from recsys.solvers.priors.columns import History, histories
from recsys.solvers.state.sessions import SHIFTS, moments
from recsys.solvers.state.terms import NO_SUMS, FactorTerms, FieldTerms
from recsys.solvers.sweeps.chain import Overview, Result, Sweeps
from recsys.solvers.sweeps.context import ContextSet
from recsys.solvers.sweeps.feature_sets import FeatureSet, FieldAwareSet, Move
from recsys.solvers.sweeps.pairs import NO_PAIRS, may_have_pair_biases, pairs_repeat, row_pairs, sorted_pairs
from recsys.solvers.sweeps.partition import ChainState, Partition
from recsys.solvers.sweeps.sessions import SessionRows, session_counts, session_keys, useful_shifts

_PARTITION_ROWS = 36_000  # few enough for a partition's arrays to stay in the second-level cache


class LocalPartition(Partition):
    """A partition that stores its rows' terms between steps, and leaves their targets for the features' updates."""

    targets: Targets  # its share of those of all the rows
    _has_terms = False  # whether their values are the rows' terms instead, as they are during a row step
    _stored_own_terms: Array | None = None  # the part of those terms that an FM's own features have on their own
    _session_offset: Array | None = None  # each row's sum of session biases

    def with_session_biases(self) -> LocalPartition:
        """Return the same rows for one new chain, which has session biases."""
        partition = copy(self)
        partition._session_offset = np.zeros(len(self.slots), np.float32)
        return partition

    def join_entities(self, w: Array, V: Array) -> None:
        """Add the rows' users and items to their targets and sums, so that own features need not fetch them."""
        target = self.targets.value
        target -= self._entity_terms(w, V, joins=True)

    def _entity_terms(self, w: Array, V: Array, *, joins: bool) -> Array:
        terms = np.empty(len(self.slots), np.float32)
        entity_terms(self.slots, w, V, self.targets.sums, joins, terms, width_hint(V.shape[1]))
        return terms

    def _intercept_and_sessions(self, state: ChainState) -> Array | np.float32:
        intercept = np.float32(state.w0)
        return intercept if self._session_offset is None else self._session_offset + intercept

    def _cut_scales(self, state: ChainState) -> Array | None:
        if state.user_scales is None:
            return None
        return state.user_scales[self._users].repeat(np.diff(self._user_starts))

    def _scores(self, state: ChainState) -> Array:
        if not self._has_terms:
            self._store_terms(state)
        return self.targets.value + self._offset(state)

    def _store_terms(self, state: ChainState) -> None:
        terms = self.targets.value
        if len(self.targets.sums):
            self._stored_own_terms = self._own_terms(state, self.targets.sums)
            terms[:] = self._stored_own_terms
            if self.slots.shape[1]:
                terms += self._entity_terms(state.w, state.V, joins=False)
        else:
            terms[:] = self._terms(state.w, state.V)
        self._has_terms = True

    def _note_session_change(self, change: Array) -> None:
        assert self._session_offset is not None
        self._session_offset += change

    def _note_residual(self, state: ChainState, residual: Array, precision: Array) -> None:
        target = self.targets.value
        if isinstance(self.terms, FieldTerms):
            target[:] = residual
        else:
            target += residual
        self._has_terms = False
        if self._stored_own_terms is not None:
            target -= self._stored_own_terms
            self._stored_own_terms = None
        self.targets.precision[:] = precision


def _partition_order(layout: Layout, rows: Rows) -> tuple[Array, list[slice]]:
    """Return an order of the rows that keeps each user's together, and the span of each partition in it."""
    if not layout.blocks:
        return np.arange(len(rows)), spans(len(rows), _PARTITION_ROWS)
    indptr, order = group(rows.index[:, USER], len(layout.blocks[USER]))
    user_spans = spans_by_cost(np.diff(indptr), _PARTITION_ROWS)
    row_spans = [slice(int(indptr[users.start]), int(indptr[users.stop])) for users in user_spans]
    return order, [span for span in row_spans if span.start < span.stop]


class LocalRows:
    """`ArrangedRows` in partitions of whole users, and by feature. Chains can share them, a sweep at a time."""

    def __init__(self, rows: Rows, plan: Plan) -> None:
        layout = plan.layout
        self._plan = plan
        features, keys = self._partition(rows)
        has_own_features = len(rows.entries.column) > 0
        self.sets = self._feature_sets(features, has_own_features)
        row_weight = self._row_weights()
        precision_varies = row_weight is not None or plan.link.kind == "binary"
        self.targets = self._share_targets(len(rows), precision_varies, has_own_features)

        set_weights = [each.weights(row_weight) for each in self.sets]
        self.overview = Overview(
            layout=layout,
            rows=len(rows),
            weight=len(rows) if row_weight is None else float(row_weight.sum(dtype=np.float64)),
            block_weights=set_weights[: len(layout.blocks)],
            own_weights=set_weights[-1] if has_own_features else None,
            histories=self._histories(),
            features_per_row=len(layout.blocks) + rows.entries.squares / len(rows),
            session_keys=keys,
            pair_keys=self._find_pairs(len(rows)),
        )

    def chain(self, plan: Plan, penalties: Penalties | None, *, sessions: bool) -> Sweeps:
        return LocalSweeps(self, plan, penalties, sessions=sessions)

    def _partition(self, rows: Rows) -> tuple[Rows, dict[int, Array]]:
        """Make the partitions. Return the rows' features in their order, by slot, and the sessions' keys."""
        plan = self._plan
        layout = plan.layout
        order, self._spans = _partition_order(layout, rows)
        features = Rows(rows.index, rows.entries)
        if layout.blocks:
            features = features.take(order, plan.threads)
        features = Rows(*layout.slots(features))

        def make_partition(span: slice) -> LocalPartition:
            weight = None if rows.weight is None else rows.weight.take(order[span])
            return LocalPartition(replace(features.span(span), y=rows.targets.take(order[span]), weight=weight), plan)

        self.partitions = run(make_partition, self._spans, plan.threads)
        keys = {} if rows.seconds is None else self._find_sessions(rows.seconds, order)
        return features, keys

    def _find_sessions(self, seconds: Array, order: Array) -> dict[int, Array]:
        """Give each partition its sessions, and return the keys of all of them, by shift."""
        numbers = range(len(self.partitions))

        def moments_of(number: int) -> Array:
            return moments(self.partitions[number].slots[:, USER], seconds.take(order[self._spans[number]]))

        # Counting first lets each partition write its keys in place.
        counts = np.array(run(lambda number: session_counts(moments_of(number)), numbers, self._plan.threads))
        shifts = useful_shifts(counts.sum(0))
        starts = {shift: offsets(counts[:, 1 + SHIFTS.index(shift)]) for shift in shifts}
        keys = {shift: np.empty(starts[shift][-1], np.int64) for shift in shifts}

        def find(number: int) -> None:
            partition = self.partitions[number]
            moment = moments_of(number)
            partition.sessions = SessionRows(shifts, moment)
            partition.session_spans = [slice(starts[shift][number], starts[shift][number + 1]) for shift in shifts]
            for shift, span, found in zip(shifts, partition.session_spans, session_keys(moment, shifts), strict=True):
                keys[shift][span] = found

        if shifts:
            run(find, numbers, self._plan.threads)
        return keys

    def _find_pairs(self, rows: int) -> Array:
        """If pairs are to have biases, tell each partition its rows' pairs, and return the keys of all of them."""
        plan = self._plan
        if not may_have_pair_biases(plan):
            return NO_PAIRS
        first_slots = np.array(plan.layout.starts[:2], np.int32)
        counts = run(lambda each: len(sorted_pairs(each.slots)), self.partitions, plan.threads)
        if not pairs_repeat(sum(counts), rows):
            return NO_PAIRS
        keys = np.concatenate([sorted_pairs(each.slots - first_slots) for each in self.partitions])
        for each in self.partitions:
            each.pair = np.searchsorted(keys, row_pairs(each.slots - first_slots))
        return keys

    def _feature_sets(self, features: Rows, has_own_features: bool) -> list[FeatureSet]:
        """Return a set for each block, then one for any own features."""
        plan = self._plan
        starts = plan.layout.starts
        blocks = len(plan.layout.blocks)

        def feature_set(number: int) -> FeatureSet:
            slots = range(starts[number], starts[number + 1])
            if number < blocks:
                return FeatureSet.of_block(number, features.index, slots, rank=plan.terms.rank, threads=plan.threads)
            entries = features.entries.shifted(-slots.start)
            if isinstance(plan.terms, FieldTerms):
                return FieldAwareSet(entries, plan.terms, threads=plan.threads)
            return ContextSet(entries, slots, rank=plan.terms.rank, threads=plan.threads)

        return run(feature_set, range(blocks + 1 if has_own_features else blocks), plan.threads)

    def _row_weights(self) -> Array | None:
        if not any(partition.is_weighted for partition in self.partitions):
            return None
        return np.concatenate([partition.likelihood.row_weights for partition in self.partitions])

    def _share_targets(self, rows: int, precision_varies: bool, has_own_features: bool) -> Targets:
        """Return room for the targets of all the rows, and give each partition its share to fill in each sweep."""
        has_sums = has_own_features and isinstance(self._plan.terms, FactorTerms)
        targets = Targets(
            value=np.empty(rows, np.float32),
            precision=np.empty(rows if precision_varies else 1, np.float32),
            sums=aligned(rows, self._plan.terms.width) if has_sums else NO_SUMS,
        )
        for partition, span in zip(self.partitions, self._spans, strict=True):
            precision = targets.precision[span] if precision_varies else targets.precision
            partition.targets = Targets(targets.value[span], precision, targets.sums[span])
        return targets

    def _histories(self) -> list[History | None]:
        layout = self._plan.layout
        if not self._plan.history:
            return [None] * len(layout.blocks)
        partners = run(lambda block: block.partners(layout.starts[-2]), self.sets[:2], self._plan.threads)
        return histories(partners, layout.starts)


class LocalSweeps(Sweeps):
    """A chain whose work on the rows runs on this process's threads."""

    def __init__(self, rows: LocalRows, plan: Plan, penalties: Penalties | None, *, sessions: bool) -> None:
        super().__init__(rows.overview, plan, penalties, sessions=sessions)
        self.rows = rows
        self.partitions = rows.partitions
        if self.effects.sessions:
            self.partitions = [partition.with_session_biases() for partition in rows.partitions]

    def _publish(self, state: ChainState) -> ChainState:
        return state

    def _run(self, step: Callable[..., Result], calls: list[tuple[Any, ...]]) -> Iterable[Result]:
        return run(lambda arguments: step(*arguments), calls, self.threads)

    def _set_targets(self, explained: ChainState, intercept_change: float) -> None:
        target = self.rows.targets.value
        target -= np.float32(intercept_change)

    def _update_block(self, b: int, prior: GaussianPriors, move: Move) -> None:
        self.rows.sets[b].update(self.rows.targets, prior, self.w, self.V, move)

    def _update_own_features(self, prior: GaussianPriors, move: Move, due: Array | None) -> None:
        if self.block_priors:
            run(lambda partition: partition.join_entities(self.w, self.V), self.partitions, self.threads)
        self.rows.sets[-1].update(self.rows.targets, prior, self.w, self.V, move, due)
