"""ALS and Gibbs sampling, which are one sweep: ALS fixes the priors and draws no noise.

A sweep has three parts. The row step updates the link, the row effects and the intercept, and turns each row into
a Gaussian target. Then each set of features is updated against those targets, and last the priors.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeVar

import numpy as np

from recsys.data.schema import USER
from recsys.encoding.rows import Layout
from recsys.kernels.jit import Array, aligned
from recsys.kernels.solve import GaussianPriors
from recsys.solvers.penalties import Penalties, growth
from recsys.solvers.plan import EpochRecord, Plan
from recsys.solvers.priors.blocks import BlockPrior, update_block_priors
from recsys.solvers.priors.columns import History
from recsys.solvers.priors.fields import FieldPrior
from recsys.solvers.priors.precision import BIAS_VARIANCE, GroupPrecision
from recsys.solvers.rng import key, normals
from recsys.solvers.state.adagrad import AdaGradState
from recsys.solvers.state.link import Link
from recsys.solvers.state.parameters import Parameters
from recsys.solvers.state.terms import FactorTerms, with_vectors
from recsys.solvers.sweeps.feature_sets import Move
from recsys.solvers.sweeps.likelihoods import LIKELIHOODS, LinkStep
from recsys.solvers.sweeps.pace import OVER_RELAXATION, is_dense, over_relaxation
from recsys.solvers.sweeps.partition import ChainState, Partition
from recsys.solvers.sweeps.rescaling import Rescaling, next_rescaling
from recsys.solvers.sweeps.row_effects import RowEffects
from recsys.solvers.sweeps.turns import Turns

Result = TypeVar("Result")

_EFFECTS_OVER_RELAXATION = -0.95  # of the side features and the history
_ALS_OVER_RELAXATION = -0.5  # ALS likewise steps past each optimum, which lowers the objective all the same
_PLAIN_SWEEPS = 4  # come first: far from the posterior, the bolder moves would overshoot
_RESCALING_INTERVAL = 2  # sweeps; the move scores the rows twice
# After the burn-in, what is costly to draw and slow to matter waits for its turn. The intervals are in sweeps.
_SCALES_INTERVAL = 2
_COLD_PRIORS_INTERVAL = 4
_DENSE_PRIORS_INTERVAL = 3  # of the warm priors, on dense data

_PAIR_DEVIATION = {"gaussian": 0.15, "ordinal": 0.2, "binary": 1.0}  # expected of a row's only pair term
_PAIRS_TO_HALVE = 25  # in a row, which halve the variance that a factor starts with
_INTERCEPT_PRECISION = 0.01


@dataclass(frozen=True, kw_only=True)
class Overview:
    """What the priors need to know of the rows."""

    layout: Layout
    rows: int
    weight: float  # of all the rows
    block_weights: list[Array]  # of each entity's rows
    own_weights: Array | None  # of the rows of each of the rows' own features; None if no row has any
    histories: list[History | None]
    features_per_row: float
    session_keys: dict[int, Array]  # by shift
    pair_keys: Array  # empty unless pairs have biases


class Sweeps:
    """A `Solver`: Gibbs sampling, or ALS if `penalties` are given.

    This class holds the parameters and their priors, and says what is done in which order. A subclass says where
    the work on the rows runs.
    """

    partitions: Sequence[Any]  # which hold every row once: each a `Partition`, or a future of one

    def __init__(self, overview: Overview, plan: Plan, penalties: Penalties | None, *, sessions: bool) -> None:
        self.overview = overview
        self.penalties = penalties
        self.link = plan.link
        self.terms = with_vectors(plan.terms)
        self.threads = plan.threads
        self.epochs = 0
        self.burning_in = True  # while it is, the chain may take steps that are not exact
        users_have_scales = self.link.kind == "ordinal" and overview.layout.blocks
        self.effects = RowEffects(
            session_keys=overview.session_keys if sessions else {},
            pair_keys=overview.pair_keys,
            user_weights=overview.block_weights[USER] if users_have_scales else None,
        )

        # The more pairs a row has, and the higher the rank, the less each factor is expected to add.
        rank = self.terms.rank
        features = overview.features_per_row / self._squared_value
        share = 1 / (1 + features * max(features - 1, 0) / 2 / _PAIRS_TO_HALVE)
        lone_pair_variance = _PAIR_DEVIATION[self.link.kind] / np.sqrt(max(rank, 1))
        variance = lone_pair_variance * share / self._squared_value
        blocks = range(len(overview.layout.blocks))
        self.block_priors = [self._block_prior(b, variance) for b in blocks]
        self.field_prior = self._field_prior(variance, BIAS_VARIANCE * share**0.5 / self._squared_value)
        self._turns = self._own_turns()

        rng = np.random.default_rng(plan.seed)
        slots = overview.layout.starts[-1]
        self.w0 = 0.0
        self.w = np.zeros(slots, np.float32)
        self.V = aligned(slots, self.terms.width)
        factors = normals(rng, slots, *self.terms.vector_shape)
        factors *= np.float32(np.sqrt(variance) / 2)
        self.terms.pack(factors, self.V)
        self.rng = None if penalties else rng

    @property
    def _squared_value(self) -> float:
        """The mean square of the features' values that the priors allow for, since FFM may have scaled its rows."""
        overview = self.overview
        if isinstance(self.terms, FactorTerms) or overview.own_weights is None:
            return 1.0
        return overview.features_per_row * overview.weight / float(overview.own_weights.sum())

    def _block_prior(self, b: int, variance: float) -> BlockPrior:
        overview = self.overview
        block = overview.layout.blocks[b]
        return BlockPrior(
            block,
            start=overview.layout.starts[b],
            weight=overview.block_weights[b],
            history=overview.histories[b],
            precision=GroupPrecision(self.terms.rank, variance),
            penalties=self.penalties,
        )

    def _field_prior(self, variance: float, bias_variance: float) -> FieldPrior | None:
        weight = self.overview.own_weights
        if weight is None:
            return None
        places = self.terms.places
        precision = GroupPrecision(places.size, variance, bias_variance=bias_variance, places=places)
        prior = FieldPrior(self.overview.layout.groups, weight=weight, precision=precision, penalties=self.penalties)
        if self.penalties and self.block_priors:
            # Context values have far more rows than entities, so they are measured against a typical entity.
            typical = float(np.mean([block.typical_weight for block in self.block_priors]))
            prior.strength = growth(weight, typical)
        return prior

    def _own_turns(self) -> Turns | None:
        overview = self.overview
        if overview.own_weights is None or self.field_prior is None:
            return None
        rows = overview.own_weights * (overview.rows / overview.weight)
        occurrences = len(self.block_priors) * overview.rows + rows.sum()
        mean_rows = occurrences / overview.layout.starts[-1]
        return Turns(rows, self.field_prior.field, mean_rows=mean_rows, is_sampling=self.penalties is None)

    @property
    def priors(self) -> list[BlockPrior | FieldPrior]:
        """The prior of each set of features: the blocks, then any own features."""
        if self.field_prior is None:
            return [*self.block_priors]
        return [*self.block_priors, self.field_prior]

    def carry_on(self, parameters: Parameters, adagrad: AdaGradState | None) -> None:
        """Start from an earlier fit of the same features, under ALS."""
        self.w0 = float(parameters.w0[0])
        self.w[:] = parameters.table.w[0]
        self.V[:] = parameters.table.V[0]
        for prior, block in zip(self.block_priors, parameters.blocks, strict=True):
            prior.start_from(block)
        self._update_priors()

    def set_penalties(self, penalties: Penalties) -> None:
        """Go on with other penalties, under ALS."""
        self.penalties = penalties
        for prior in self.priors:
            prior.fix(penalties)

    # Where the work runs

    def _publish(self, state: ChainState) -> Any:
        """Return the state in the form in which `_run` passes it to the partitions."""
        raise NotImplementedError

    def _run(self, step: Callable[..., Result], calls: list[tuple[Any, ...]]) -> Iterable[Result]:
        """Return `step(partition, published state, ...)` for each of these tuples of arguments, in order."""
        raise NotImplementedError

    def _set_targets(self, explained: Any, intercept_change: float) -> None:
        """End the row step. The rows were explained at this published state, and the intercept has moved since."""
        raise NotImplementedError

    def _update_block(self, b: int, prior: GaussianPriors, move: Move) -> None:
        """Update the users or the items."""
        raise NotImplementedError

    def _update_own_features(self, prior: GaussianPriors, move: Move, due: Array | None) -> None:
        """Update the own features, or those of them in the mask `due`. This comes last before the next row step."""
        raise NotImplementedError

    def _state(self, link: Link | None = None) -> Any:
        """Publish the present state, or the same with another link."""
        effects = self.effects
        scales = effects.user_scales if self.epochs >= _PLAIN_SWEEPS else None
        state = ChainState(
            link=link or self.link,
            w0=self.w0,
            w=self.w,
            V=self.V,
            session_biases=[scale.bias for scale in effects.sessions],
            session_penalties=[scale.penalty for scale in effects.sessions],
            pair_biases=effects.pairs.bias if effects.pairs else None,
            pair_penalty=effects.pairs.penalty if effects.pairs else 0.0,
            user_scales=scales.values if scales else None,
            scale_shape=scales.shape if scales and self._is_turn(_SCALES_INTERVAL) else None,
        )
        return self._publish(state)

    def _is_turn(self, interval: int) -> bool:
        """Return whether this sweep takes a step that, after the burn-in, is taken once in `interval` sweeps."""
        return self.burning_in or self.epochs % interval == 0

    def _stream(self) -> int | None:
        """Return a key for a task's random numbers, or None for ALS."""
        return key(self.rng) if self.rng else None

    # A sweep

    def epoch(self) -> EpochRecord:
        """Take one sweep, and return the training loss at its start."""
        loss = self._row_step()
        for b, prior in enumerate(self.block_priors):
            self._update_block(b, prior.gaussians(), self._move(prior))
        if self.field_prior and self._turns:
            due = self._turns.due(self.epochs)
            self._update_own_features(self.field_prior.gaussians(), self._move(self.field_prior), due)
        self._update_priors()
        self.epochs += 1
        return {"loss": loss}

    def _row_step(self) -> float:
        """Given the features' parameters, update all else that the rows depend on. Return the loss."""
        likelihood = LIKELIHOODS[self.link.kind]
        is_time_to_rescale = self.epochs >= _PLAIN_SWEEPS and self.epochs % _RESCALING_INTERVAL == 0
        if self.rng and self.link.kind == "binary" and is_time_to_rescale:
            self._rescale(self.rng)

        if self.epochs < _PLAIN_SWEEPS or self._is_turn(likelihood.link_interval):
            factors = len(self.w) * self.terms.places.size
            step = LinkStep(self._link_evidence, self.overview.weight, factors, self.rng, self.burning_in)
            self.link = likelihood.next_link(self.link, step)

        state = self._state()
        calls = [(partition, state, self._stream()) for partition in self.partitions]
        explanations = list(self._run(Partition.explain, calls))
        self.effects.gather(explanations)

        precision, weighted_residual, loss = np.sum([each.sums for each in explanations], axis=0)
        self._set_targets(state, self._move_intercept(precision, weighted_residual))
        return likelihood.loss(self.link, float(loss) / self.overview.weight)

    def _link_evidence(self, link: Link) -> Array:
        state = self._state(link)
        calls = [(partition, state) for partition in self.partitions]
        return np.sum(list(self._run(Partition.link_evidence, calls)), axis=0)

    def _move_intercept(self, precision: float, weighted_residual: float) -> float:
        """Update the intercept from these sums over the rows, and return its change."""
        penalty = self.penalties.intercept if self.penalties else _INTERCEPT_PRECISION
        change = (weighted_residual - penalty * self.w0) / (precision + penalty)
        if self.rng:
            change += self.rng.standard_normal() / (precision + penalty) ** 0.5
        self.w0 += float(change)
        return change

    def _rescale(self, rng: np.random.Generator) -> None:
        state = self._state()

        def likelihood(change: Rescaling) -> Array:
            calls = [(partition, state, change) for partition in self.partitions]
            return np.sum(list(self._run(Partition.scale_evidence, calls)), axis=0)

        precisions = [prior.warm.precision for prior in self.block_priors]
        if self.field_prior:
            precisions += self.field_prior.precisions
        change = next_rescaling(
            likelihood,
            precisions,
            intercept=self.w0,
            intercept_precision=_INTERCEPT_PRECISION,
            rng=rng,
            climbs=self.burning_in,
        )
        factors = change.packed_factors(self.terms.width)
        self.w0 += change.shift
        self.w *= factors[self.terms.width]
        self.V *= factors[: self.terms.width]
        for prior in self.priors:
            prior.rescale(factors)

    def _move(self, prior: BlockPrior | FieldPrior) -> Move:
        if self.rng is None:
            return Move(correlation=_ALS_OVER_RELAXATION if self.epochs >= _PLAIN_SWEEPS else 0.0)
        if self.epochs < _PLAIN_SWEEPS:
            correlation = 0.0
        elif isinstance(prior, BlockPrior):
            mean_weight = self.overview.weight / self.overview.rows
            correlation = over_relaxation(rows_each=prior.typical_weight / mean_weight)
        else:
            correlation = OVER_RELAXATION
        return Move(noise=(1 - correlation**2) ** 0.5, correlation=correlation, key=key(self.rng))

    def _update_priors(self) -> None:
        correlation = _EFFECTS_OVER_RELAXATION if self.rng and self.epochs >= _PLAIN_SWEEPS else 0.0
        warm_interval = _DENSE_PRIORS_INTERVAL if is_dense(self.overview.layout, self.overview.rows) else 1
        update_block_priors(
            self.block_priors,
            self.w,
            self.V,
            rng=self.rng,
            threads=self.threads,
            correlation=correlation,
            with_warm_priors=self._is_turn(warm_interval),
            with_cold_priors=self._is_turn(_COLD_PRIORS_INTERVAL),
        )
        if self.rng is None:
            return
        if self.field_prior:
            first_own = self.overview.layout.starts[-2]
            self.field_prior.draw(self.w[first_own:], self.V[first_own:], self.rng)
        self.effects.draw_priors(self.rng, of_scales=self.epochs >= _PLAIN_SWEEPS and self._is_turn(_SCALES_INTERVAL))

    # Results

    def factorization(self) -> Parameters:
        """Return a copy of the present state, without its offsets."""
        blocks = [prior.parameters() for prior in self.block_priors]
        return Parameters.view(self.terms, self.link, self.w0, self.w, self.V, blocks).copy()

    def current(self) -> Parameters:
        return replace(self.factorization(), offsets=self.effects.current())

    def result(self) -> Parameters:
        return self.current()


class ArrangedRows(Protocol):
    """Training rows that have been arranged for sweeps, in memory or on a cluster. Several chains can share them."""

    overview: Overview

    def chain(self, plan: Plan, penalties: Penalties | None, *, sessions: bool) -> Sweeps:
        """Start a chain of ALS or, with no penalties, of Gibbs sampling; with a bias for each session if asked."""
