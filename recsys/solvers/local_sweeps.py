"""Sweeps over rows in memory."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from recsys.data.encoded import Layout, Rows
from recsys.data.sparse import Sparse
from recsys.kernels.grouping import group
from recsys.kernels.jit import Array, aligned
from recsys.kernels.solve import Gaussians, Targets
from recsys.parallel import balanced, run
from recsys.solvers.bursts import BurstRows, burst_counts, moments, useful_shifts
from recsys.solvers.likelihoods import LIKELIHOODS
from recsys.solvers.link import Link
from recsys.solvers.penalties import Penalties
from recsys.solvers.priors import History, histories
from recsys.solvers.sets import FeatureSet
from recsys.solvers.sweeps import Overview, Sweeps, scale_evidence
from recsys.solvers.terms import NO_SUMS, FactorTerms


def by_user(rows: Rows, threads: int = 1) -> tuple[Rows, Array | None]:
    """The rows by user, so that neighbours share a vector, and by time; and their `moments`."""
    if not rows.index.size:
        return rows, None
    indptr, order = group(rows.index[:, 0], int(rows.index[:, 0].max()) + 1)
    if (seconds := rows.seconds) is None:
        return rows.take(order), None
    moment = np.empty(len(rows), np.int64)

    def sort(users: slice) -> None:
        span = slice(indptr[users.start], indptr[users.stop])
        unsorted = moments(rows.index[order[span], 0], seconds[order[span]])
        within = np.argsort(unsorted, kind="stable")
        moment[span], order[span] = unsorted[within], order[span][within]

    run(sort, balanced(np.diff(indptr), threads, 1e5, 1e5), threads)
    return replace(rows, seconds=None).take(order), moment


class Scorer:
    """Training rows as slots, and the parts of their scores."""

    def __init__(self, layout: Layout, rows: Rows, rank: int, threads: int) -> None:
        self.terms, self.threads = FactorTerms(rank), threads
        with np.errstate(over="ignore"):
            small = rows.targets.astype(np.float16)  # holds stars and clicks exactly, in a quarter of the memory
        self.y, self.weight = small if np.array_equal(small, rows.targets) else rows.targets, rows.weights
        self.slots, self.entries = layout.slots(rows)

    def scores(self, w: Array, V: Array) -> Array:
        return self.terms.scores(self.slots, self.entries, w[None], V[None], self.threads)[0]

    def linear(self, w: Array) -> Array:
        return self.scores(w, aligned(len(w), 0))

    def own_sums(self) -> Array:
        """Room for `Targets.sums`."""
        return aligned(len(self.y), self.terms.width) if len(self.entries.column) else NO_SUMS

    def targets(self, value: Array, precision: Array, sums: Array, w: Array, V: Array) -> Targets:
        """`value`, which is changed in place, is the latent target less the intercept and time effects."""
        if len(sums):
            no_blocks = np.zeros((len(self.y), 0), np.int32)
            value -= self.terms.scores(no_blocks, self.entries, w[None], V[None], self.threads, sums)[0]
        return Targets(value, precision, sums)


class SweepRows(Scorer):
    """Training rows, arranged by feature. Several fits can share them."""

    def __init__(self, layout: Layout, rows: Rows, rank: int, history: bool, threads: int) -> None:
        rows, moment = by_user(rows, threads)
        self.bursts = (
            []
            if moment is None
            else [BurstRows(shift, moment, threads) for shift in useful_shifts(burst_counts(moment))]
        )
        del moment
        super().__init__(layout, rows, rank, threads)
        met, starts = histories(layout, rows, history), layout.starts
        rows = Rows(np.zeros((len(rows), 0), np.int32), rows.entries, weight=rows.weight)  # frees the sorted copies
        self.sets = [
            FeatureSet.of_block(b, self.slots, starts[b], len(block), rank, threads)
            for b, block in enumerate(layout.blocks)
        ]
        if len(rows.entries.column):
            self.sets.append(
                FeatureSet.of_entries(rows.entries, self.slots, starts[-2], starts[-1] - starts[-2], rank, threads)
            )
        for b, mine in enumerate(met):
            # With no repeated pair, a history is what the other block's set holds already.
            if mine and mine.columns.size == len(rows):
                indptr, _, nothing, partners = self.sets[1 - b].members
                met[b] = History.of(Sparse(indptr, partners.ravel(), nothing), mine.length, starts[b])
        features = len(layout.blocks) + float(rows.entries.value @ rows.entries.value) / len(rows)
        masses = [each.mass(rows.weight) for each in self.sets]
        keys = {bursts.shift: bursts.keys for bursts in self.bursts}
        self.overview = Overview(
            layout, rank, threads, float(self.weight.sum(dtype=np.float64)), masses, met, features, keys
        )


class LocalSweeps(Sweeps):
    def __init__(self, rows: SweepRows, link: Link, penalties: Penalties | None, seed: int) -> None:
        super().__init__(rows.overview, link, penalties, seed)
        self.rows, self.sums = rows, rows.own_sums()
        self.likelihood = LIKELIHOODS[link.kind](link, rows.y, rows.weight, rows.threads)
        self.targets: Targets | None = None
        self.offset = np.zeros(len(rows.y), np.float32)  # the intercept and the time effects

    def _explain_rows(self) -> float:
        rows, likelihood, weight = self.rows, self.likelihood, self.overview.weight
        self.targets = None
        score = rows.scores(self.w, self.V)
        if self._rescales:
            linear = rows.linear(self.w)
            step = self._rescale(scale_evidence(linear, score - linear, score + self.offset, rows.y, rows.weight))
            self.offset += step[0]
            score += step[1] * linear + step[2] * (score - linear)
        whole = np.add(self.offset, score, out=self.offset)
        evidence = likelihood.evidence(self.link, whole)
        self.link = likelihood.next_link(self.link, evidence, weight, self.rng)
        loss = likelihood.loss(self.link, evidence, likelihood.observe(self.link, whole, self.rng), weight)
        residual, precision = np.subtract(likelihood.latent, whole, out=whole), likelihood.precision
        residual -= np.float32(self._move_intercept(float(precision.sum()), float(precision @ residual)))
        for layout, effects in zip(rows.bursts, self.bursts, strict=True):
            layout.update(effects.effect, effects.penalty, precision, residual, self.rng)
        target = np.add(residual, score, out=score)
        np.subtract(likelihood.latent, target, out=self.offset)
        self.targets = rows.targets(target, precision, self.sums, self.w, self.V)
        return loss

    def _update_set(self, number: int, prior: Gaussians, noise: float, keep: float, key: int) -> None:
        assert self.targets is not None
        self.rows.sets[number].update(self.targets, prior, self.w, self.V, noise, keep, key)
