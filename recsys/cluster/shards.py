"""What a worker does with its shard of the rows in a sweep.

No function here changes its input: what Dask delivers may be read-only, or be needed again.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from recsys.data.schema import USER
from recsys.encoding.rows import Rows
from recsys.kernels.jit import Array, aligned
from recsys.kernels.solve import GaussianPriors, Targets
from recsys.solvers.plan import Plan
from recsys.solvers.priors.columns import History
from recsys.solvers.state.sessions import moments
from recsys.solvers.state.terms import NO_SUMS
from recsys.solvers.sweeps.chain import Result
from recsys.solvers.sweeps.feature_sets import FeatureSet, Move
from recsys.solvers.sweeps.pairs import row_pairs, sorted_pairs
from recsys.solvers.sweeps.partition import ChainState, Partition
from recsys.solvers.sweeps.sessions import SessionRows, session_counts, session_keys
from recsys.sparse import Sparse


def is_timed(rows: Rows) -> bool:
    return rows.seconds is not None


def _moments(rows: Rows) -> Array:
    assert rows.seconds is not None
    return moments(rows.index[:, USER], rows.seconds)


def count_sessions(rows: Rows) -> Array:
    return session_counts(_moments(rows))


def find_sessions(rows: Rows, shifts: list[int]) -> list[Array]:
    return session_keys(_moments(rows), shifts)


def count_pairs(rows: Rows) -> int:
    return len(sorted_pairs(rows.index))


def find_pairs(rows: Rows) -> Array:
    return sorted_pairs(rows.index)


def _writable(state: ChainState) -> ChainState:
    V = aligned(*state.V.shape)
    V[:] = state.V
    return replace(state, w=state.w.copy(), V=V)


def run_step(step: Callable[..., Result], shard: Shard, state: ChainState, *args: Any) -> Result:
    """Return the result of a shard's method, which gets a copy of the parameters to work on."""
    return step(shard, _writable(state), *args)


@dataclass(frozen=True, kw_only=True)
class Outline:
    """What the client needs to know of a shard."""

    weight: float  # of all its rows
    entity_weights: Array | None  # of each of its entities' rows
    own_weights: Array | None  # of the rows of each of the rows' own features
    run_edges: list[int]  # of those features
    history_lengths: Array | None  # of its entities


class RegressionProgress(NamedTuple):
    """How far the regression on history has come, on its way through the shards."""

    residual: Array
    effects: list[Array]  # the new ones, of each shard so far


class Shard(Partition):
    """All the rows of some entities of one block, or any rows if there are no blocks.

    The first block's shards hold every row once, so they also look after the sessions and the rows' own features.
    """

    def __init__(
        self, rows: Rows, plan: Plan, keys: dict[int, Array], pairs: Array, block: int, entities: slice
    ) -> None:
        """`keys` are those of all the sessions, by shift, and `pairs` those of the pairs that have biases."""
        layout = plan.layout
        starts = layout.starts
        super().__init__(Rows(*layout.slots(rows), y=rows.y, weight=rows.weight), plan)

        self.entities: FeatureSet | None = None
        self.partners: Sparse | None = None
        if layout.blocks:
            slots = range(starts[block] + entities.start, starts[block] + entities.stop)
            self.entities = FeatureSet.of_block(block, self.slots, slots, rank=self.terms.rank)
            self.first_partner = starts[1 - block]
            if plan.history:
                self.partners = self.entities.partners(starts[-2])

        self.own_features: FeatureSet | None = None
        own_slots = range(starts[-2], starts[-1])
        if block == USER and own_slots:
            entries = rows.entries if rows.entries.rows else Sparse.empty(len(rows))
            self.own_features = FeatureSet.of_entries(entries, self.slots, own_slots, rank=self.terms.rank)

        if len(pairs):
            self.pair = np.searchsorted(pairs, row_pairs(rows.index))

        self.row_sessions: list[Array] = []  # the number of each row's session, at each time scale
        if keys:
            moment = _moments(rows)
            self.row_sessions = [np.searchsorted(own, moment >> shift).astype(np.int32) for shift, own in keys.items()]
            if block == USER:
                self.sessions = SessionRows(list(keys), moment)
                self.session_spans = [slice(session.min(), session.max() + 1) for session in self.row_sessions]

    def outline(self) -> Outline:
        weight = self.likelihood.row_weights
        return Outline(
            weight=float(weight.sum(dtype=np.float64)),
            entity_weights=self.entities.weights(weight) if self.entities else None,
            own_weights=self.own_features.weights(weight) if self.own_features else None,
            run_edges=self.own_features.run_edges if self.own_features else [],
            history_lengths=self.partners.counts if self.partners else None,
        )

    def _intercept_and_sessions(self, state: ChainState) -> Array:
        offset = np.full(len(self.slots), state.w0, np.float32)
        for bias, session in zip(state.session_biases, self.row_sessions, strict=False):  # a chain may have none
            offset += bias.take(session)
        return offset

    def _targets(self, state: ChainState, observed_at: ChainState, stream: int | None) -> Targets:
        """Return the rows' targets at `state`, with latent values that come from the scores at `observed_at`."""
        link = observed_at.link
        score = np.zeros(0) if link.kind == "gaussian" else self._scores(_writable(observed_at))
        observation = self.likelihood.observe(link, score, stream, self._cut_scales(observed_at))
        value = observation.latent - self._offset(state)
        sums = NO_SUMS
        if len(self.entries.column):
            sums = aligned(len(value), self.terms.width)
            value -= self._own_terms(state, sums)
        return Targets(value, observation.precision.copy(), sums)

    def solve_entities(
        self, state: ChainState, observed_at: ChainState, stream: int | None, prior: GaussianPriors, move: Move
    ) -> tuple[Array, Array]:
        """Return the new w and V of this shard's entities."""
        assert self.entities is not None
        prior = GaussianPriors(*(array.copy() for array in prior))
        self.entities.update(self._targets(state, observed_at, stream), prior, state.w, state.V, move)
        return state.w[self.entities.slots].copy(), state.V[self.entities.slots].copy()

    def statistics(self, state: ChainState, observed_at: ChainState, stream: int | None, span: slice) -> Array:
        """Return the sufficient statistics of some of the rows' own features."""
        assert self.own_features is not None
        return self.own_features.statistics(span, self._targets(state, observed_at, stream), state.w, state.V)

    def regress(
        self,
        progress: RegressionProgress,
        length: Array,
        weight: Array,
        penalty: Array,
        noise: Array,
        effect: Array,
        correlation: float,
    ) -> RegressionProgress:
        """Carry the other block's regression on its history through the features that are this shard's entities.

        `length` and `weight` are of the other block's entities, and the remaining arrays of this shard's.
        """
        assert self.partners is not None
        effect = effect.copy()
        residual = progress.residual.copy()
        history = History.of(self.partners, length, base=self.first_partner)
        history.columns.regress(weight.copy(), penalty.copy(), noise.copy(), effect, residual, correlation)
        return RegressionProgress(residual, [*progress.effects, effect])
