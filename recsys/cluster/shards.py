"""What a worker does with its shard of the rows in a sweep. No function here changes its input."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from recsys.data.encoded import Layout, Rows
from recsys.data.sparse import Sparse
from recsys.kernels.jit import Array, aligned
from recsys.kernels.solve import Gaussians, Targets
from recsys.solvers.bursts import BurstRows, burst_counts, run_starts
from recsys.solvers.likelihoods import LIKELIHOODS, Likelihood
from recsys.solvers.link import Link
from recsys.solvers.local_sweeps import Scorer, by_user
from recsys.solvers.priors import History
from recsys.solvers.sets import FeatureSet
from recsys.solvers.sweeps import scale_evidence


@dataclass(frozen=True)
class State:
    """The parameters at one moment."""

    link: Link
    w0: float
    w: Array
    V: Array
    effects: list[Array]  # of the bursts, at each time scale


def cut(rows: Rows, block: int, edges: Array) -> list[Rows]:
    """The rows of each range of a block's entities."""
    owner = np.searchsorted(edges[1:], rows.index[:, block], "right")
    return [rows.take(np.flatnonzero(owner == shard)) for shard in range(len(edges) - 1)]


def joined(*pieces: Rows) -> tuple[Rows, Array | None]:
    return by_user(Rows.join(list(pieces)))


def counted_bursts(arranged: tuple[Rows, Array]) -> Array:
    return burst_counts(arranged[1])


def burst_keys(arranged: tuple[Rows, Array], shifts: list[int]) -> list[Array]:
    return [keys[run_starts(keys)] for keys in (arranged[1] >> shift for shift in shifts)]


class Shard(Scorer):
    """All the rows of some entities of one block, or any rows if there are no blocks."""

    def __init__(
        self,
        arranged: tuple[Rows, Array | None],
        setup: tuple[Layout, dict[int, Array]],
        rank: int,
        history: bool,
        block: int,
        entities: range,
    ) -> None:
        (rows, moment), (layout, keys) = arranged, setup
        super().__init__(layout, rows, rank, 1)
        starts, self.sets, self.met = layout.starts, {}, None
        if layout.blocks:
            self.sets[block] = FeatureSet.of_block(
                block, self.slots, starts[block] + entities.start, len(entities), rank, 1
            )
        if history:
            shape = len(entities), len(layout.blocks[1 - block])
            self.met = Sparse.of_pairs(
                rows.index[:, block] - entities.start, rows.index[:, 1 - block], self.weight, shape
            )
        if block == 0 and starts[-1] > starts[-2]:
            entries = rows.entries if rows.entries.rows else Sparse.empty(len(rows))
            self.sets[len(layout.blocks)] = FeatureSet.of_entries(
                entries, self.slots, starts[-2], starts[-1] - starts[-2], rank, 1
            )
        timed = [] if moment is None else [(shift, moment, known) for shift, known in keys.items()]
        self.places = [np.searchsorted(known, moment >> shift).astype(np.int32) for shift, moment, known in timed]
        self.bursts = [BurstRows(shift, moment, 1) for shift, moment, _ in timed if block == 0]

    def outline(self) -> tuple[dict[int, Array], Array | None, Array | None]:
        """Each set's masses, its entities' numbers of partners, and the runs of its own features."""
        own = next((each.edges for each in self.sets.values() if len(each.members.value)), None)
        return {number: each.mass(self.weight) for number, each in self.sets.items()}, self.met and self.met.counts, own

    def _offset(self, state: State) -> Array:
        effects = (effect.take(place) for effect, place in zip(state.effects, self.places, strict=True))
        return sum(effects, np.full(len(self.y), state.w0, np.float32))

    def _whole(self, state: State) -> Array:
        return self.scores(*_writable(state)) + self._offset(state)

    def _observed(self, state: State, seed: int | None) -> tuple[Likelihood, float]:
        likelihood = LIKELIHOODS[state.link.kind](state.link, self.y, self.weight, 1)
        score = np.zeros(0) if state.link.kind == "gaussian" else self._whole(state)
        return likelihood, likelihood.observe(state.link, score, None if seed is None else np.random.default_rng(seed))

    def scale_evidence(self, state: State) -> Array:
        w, V = _writable(state)
        score, linear = self.scores(w, V), self.linear(w)
        return scale_evidence(linear, score - linear, score + self._offset(state), self.y, self.weight)

    def evidence(self, state: State) -> Array:
        return LIKELIHOODS[state.link.kind](state.link, self.y, self.weight, 1).evidence(state.link, self._whole(state))

    def intercept_sums(self, state: State, seed: int | None) -> Array:
        """The sums of the precisions, of the weighted residuals and of the log losses."""
        likelihood, loss = self._observed(state, seed)
        precision = likelihood.precision
        return np.array([precision.sum(), precision @ (likelihood.latent - self._whole(state)), loss])

    def new_effects(self, state: State, anchor: State, penalties: list[float], seed: int | None) -> list[Array]:
        likelihood = self._observed(anchor, seed)[0]
        residual, rng = (
            likelihood.latent - self._whole(state),
            None if seed is None else np.random.default_rng([seed, 1]),
        )
        effects = [
            effect[place[0] : place[-1] + 1].copy() for effect, place in zip(state.effects, self.places, strict=True)
        ]
        for bursts, effect, penalty in zip(self.bursts, effects, penalties, strict=True):
            bursts.update(effect, penalty, likelihood.precision, residual, rng)
        return effects

    def _targets(self, state: State, anchor: State, seed: int | None, w: Array, V: Array) -> Targets:
        """What is latent comes from `anchor`, as it would have been kept since then."""
        likelihood = self._observed(anchor, seed)[0]
        return self.targets(likelihood.latent - self._offset(state), likelihood.precision, self.own_sums(), w, V)

    def solved(
        self,
        block: int,
        state: State,
        anchor: State,
        seed: int | None,
        prior: Gaussians,
        move: tuple[float, float, int],
    ) -> tuple[Array, Array]:
        """The new w and V of this shard's entities."""
        (w, V), features = _writable(state), self.sets[block]
        features.update(
            self._targets(state, anchor, seed, w, V), Gaussians(*(array.copy() for array in prior)), w, V, *move
        )
        return w[features.slots].copy(), V[features.slots].copy()

    def statistics(self, number: int, span: slice, state: State, anchor: State, seed: int | None) -> Array:
        """The sufficient statistics of some own features."""
        w, V = _writable(state)
        shared = aligned(span.stop - span.start, V.shape[1] + 3, max(V.shape[1], 2))
        self.sets[number].share(span, shared, self._targets(state, anchor, seed, w, V), None, w, V)
        return shared

    def regressed(
        self, fixed: tuple[Array, Array], step: tuple[Array, Array, Array], earlier: tuple[Array, list[Array]]
    ) -> tuple[Array, list[Array]]:
        """Carry the other block's regression on its history through this shard's entities.

        fixed: (history lengths, weights). step: (penalty, noise, effect). earlier: (residual, effects so far).
        """
        assert self.met is not None
        penalty, noise, effect, residual = (array.copy() for array in (*step, earlier[0]))
        History.of(self.met, fixed[0]).columns.regress(fixed[1].copy(), penalty, noise, effect, residual)
        return residual, [*earlier[1], effect]


def _writable(state: State) -> tuple[Array, Array]:
    V = aligned(*state.V.shape)
    V[:] = state.V
    return state.w.copy(), V
