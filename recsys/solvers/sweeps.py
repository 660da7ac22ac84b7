"""ALS and Gibbs sampling, which are one sweep: ALS fixes the priors and draws no noise."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from recsys.data.encoded import Layout, Rows
from recsys.data.sparse import Sparse
from recsys.kernels.grouping import group
from recsys.kernels.jit import aligned
from recsys.kernels.solve import Targets
from recsys.solvers.bursts import burst_samplers, moments
from recsys.solvers.likelihoods import LIKELIHOODS
from recsys.solvers.link import Link
from recsys.solvers.parameters import Parameters
from recsys.solvers.priors import K, BlockPrior, FieldPrior, Penalties, histories, key, normals, update_blocks
from recsys.solvers.sets import FeatureSet
from recsys.solvers.terms import NO_SUMS, FactorTerms

# Each draw lands on the far side of its conditional mean (Adler 1981). The chain then takes longer
# strides, and the errors of neighbouring draws partly cancel.
OVER_RELAXATION = -0.8


class SweepRows:
    """Training rows, arranged by feature. Several fits can share them."""

    def __init__(self, layout: Layout, rows: Rows, rank: int, history: bool, threads: int) -> None:
        self.layout, self.rank, self.threads = layout, rank, threads
        self.moment = None
        if rows.seconds is not None:
            moment = moments(rows.index[:, 0], rows.seconds)
            order = np.argsort(moment, kind="stable")
            self.moment, rows = moment[order], replace(rows, seconds=None).take(order)
        elif layout.blocks:  # neighbouring rows then share a vector
            rows = rows.take(group(rows.index[:, 0], len(layout.blocks[0]))[1])
        self.y, self.weight = rows.targets, rows.weights
        self.slots, self.entries = layout.slots(rows)
        starts = layout.starts
        self.sets = [
            FeatureSet.of_block(b, self.slots, starts[b], len(block), rank, threads)
            for b, block in enumerate(layout.blocks)
        ]
        if len(rows.entries.column):
            self.sets.append(FeatureSet.of_entries(rows.entries, self.slots, starts[-2], starts[-1] - starts[-2], rank, threads))
        self.masses = [features.mass(rows.weight) for features in self.sets]
        self.histories = histories(layout, rows, history)
        self.features_per_row = len(layout.blocks) + float(rows.entries.value @ rows.entries.value) / len(rows)


class Sweeps:
    """A chain of sweeps: Gibbs sampling, or ALS if `penalties` are given."""

    def __init__(self, rows: SweepRows, link: Link, penalties: Penalties | None, seed: int) -> None:
        self.rows, self.penalties, self.terms = rows, penalties, FactorTerms(rows.rank)
        layout, rank = rows.layout, rows.rank
        rng = np.random.default_rng(seed)
        self.rng = None if penalties else rng
        self.likelihood = LIKELIHOODS[link.kind](link, rows.y, rows.weight, rows.threads)
        self.bursts = [] if rows.moment is None else burst_samplers(rows.moment, rows.threads)

        # The prior expects all of a row's pairs together to have about the same variance, whatever
        # the rank and the number of pairs.
        pairs = max(rows.features_per_row * (rows.features_per_row - 1) / 2, 1)
        variance = K("VAR", 0.2) * (K("GV", 0.75) if link.kind == "gaussian" else 1) / np.sqrt(max(rank, 1) * pairs ** K("PE", 1.0))
        self.priors = [
            BlockPrior(block, mass, history, rank, variance, penalties)
            for block, mass, history in zip(layout.blocks, rows.masses, rows.histories, strict=False)
        ]
        self.fields = None
        if len(rows.sets) > len(layout.blocks):
            self.fields = FieldPrior(layout.groups, rows.masses[-1], rank, variance, penalties)
        self.w0, self.w = 0.0, np.zeros(layout.starts[-1], np.float32)
        self.V = aligned(len(self.w), self.terms.width)
        self.V[:, :rank] = normals(rng, len(self.w), rank) * np.sqrt(variance) / 2
        self.sums = aligned(len(rows.y), self.terms.width) if self.fields else NO_SUMS
        self.offset = np.zeros(len(rows.y), np.float32)  # the intercept and the time effects
        self.epochs = 0
        self._explain_rows()

    def _explain_rows(self) -> float:
        """Given the features' parameters, update what is latent, the intercept and the time effects."""
        rows, likelihood = self.rows, self.likelihood
        score = self.terms.scores(rows.slots, rows.entries, self.w[None], self.V[None], rows.threads)[0]
        self.offset += score
        loss = likelihood.update(self.offset, self.rng)
        residual = np.subtract(likelihood.latent, self.offset, out=self.offset)
        penalty = self.penalties.intercept if self.penalties else 0.01
        mass = float(likelihood.precision.sum()) + penalty
        change = (float(likelihood.precision @ residual) - penalty * self.w0) / mass
        change += self.rng.standard_normal() / mass**0.5 if self.rng else 0
        self.w0 += change
        residual -= np.float32(change)
        for bursts in self.bursts:
            bursts.update(likelihood.precision, residual, self.rng)
        self.target = np.add(residual, score, out=score)
        np.subtract(likelihood.latent, self.target, out=self.offset)
        return loss

    def epoch(self) -> float:
        """One sweep; returns the training loss."""
        rows, rng, w, V = self.rows, self.rng, self.w, self.V
        if self.fields:
            no_blocks = np.zeros((len(rows.y), 0), np.int32)
            self.target -= self.terms.scores(no_blocks, rows.entries, w[None], V[None], rows.threads, self.sums)[0]
        targets = Targets(self.target, self.likelihood.precision, self.sums)
        keep = K("KEEP", OVER_RELAXATION) if rng and self.epochs >= 5 else 0.0  # far from the posterior it would overshoot
        noise = (1 - keep**2) ** 0.5 if rng else 0.0
        for features, prior in zip(rows.sets, [*self.priors, self.fields], strict=False):
            assert prior is not None
            features.update(targets, prior.gaussians(), w, V, noise, keep, key(rng) if rng else 0)
        update_blocks(self.priors, rows.layout.starts, w, V, rng, rows.threads)
        if self.fields and rng:
            self.fields.draw(w[rows.sets[-1].slots], V[rows.sets[-1].slots], rng)
        self.epochs += 1
        return self._explain_rows()

    def parameters(self, bursts: bool = True) -> Parameters:
        """The present state. It shares arrays with the chain, so copy it to keep it."""
        view = Parameters.view(self.terms, self.likelihood.link, self.w0, self.w, self.V, self.rows.layout, self.priors)
        return replace(view, bursts=[sampler.learned(False) for sampler in self.bursts]) if bursts else view
