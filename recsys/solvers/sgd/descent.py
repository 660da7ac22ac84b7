"""Stochastic gradient descent with AdaGrad, for FM, FFM and Poly2, on threads that never collide.

Users and items are cut into as many strata as there are threads, and in each round the threads
take cells that share neither. Every other parameter has a private copy for each thread, and the
copies are merged after each round. So one seed and one thread count give one result.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from recsys.kernels.jit import LANES, Array, aligned
from recsys.kernels.steps import V_DECAY, V_SUM, W_DECAY, W_SUM, Step
from recsys.parallel import run
from recsys.solvers.penalties import BIASES, FACTORS, Penalties, strength
from recsys.solvers.plan import EpochRecord, LearningRates, Plan
from recsys.solvers.priors.blocks import BlockPrior, update_block_priors
from recsys.solvers.priors.precision import GroupPrecision
from recsys.solvers.sgd.copies import ThreadCopies
from recsys.solvers.sgd.schedule import Feed, Schedule
from recsys.solvers.state.adagrad import AdaGradState
from recsys.solvers.state.parameters import Parameters
from recsys.solvers.state.terms import Terms
from recsys.solvers.sweeps.pace import is_dense

# Multiplies the starting vectors of users and items, for ratings. From a smaller start, the strong directions are
# learned well before the weak ones, so stopping early keeps more of the signal and less of the noise.
_SMALL_START = 0.3
# On dense ratings, those directions grow steadily over many epochs. So each epoch begins by repeating a share of the
# last one's move, which lets the start be smaller still.
_MOMENTUM = 0.5
_SMALL_START_WITH_MOMENTUM = 0.05
_PLAIN_EPOCHS = 2  # come first


class PriorMeans(NamedTuple):
    """What the users and items decay towards."""

    table: Array  # (means, width + LANES) packed; the first is zero
    row: Array  # (entities,) each one's row of the table


@dataclass(frozen=True, kw_only=True)
class Stepper:
    """All that an epoch's steps need beside the rows and the parameters. A cluster sends it to its workers."""

    terms: Terms
    is_logistic: bool
    rates: LearningRates
    intercept: int  # its slot
    prior_means: PriorMeans

    def descend(self, schedule: Schedule, copies: ThreadCopies, rng: np.random.Generator, threads: int) -> float:
        """Take a step for each of the schedule's rows, and return the sum of their losses."""

        def take_steps(task: tuple[int, Array]) -> float:
            thread, runs = task
            offset = thread * copies.stride
            step = Step(offset, self.intercept + offset, self.is_logistic, self.rates.biases, self.rates.pairs)
            return self.terms.steps(runs, schedule.batch, step, self.prior_means, copies.w, copies.V, copies.state)

        loss = 0.0
        for runs_by_thread in schedule.rounds(self.terms, rng):
            loss += sum(run(take_steps, enumerate(runs_by_thread), threads))
            copies.merge(threads)
        return loss


class Descent:
    """An `Optimiser`. Its slots are the features', then any that the terms add, then the intercept's."""

    def __init__(self, plan: Plan, feed: Feed, penalties: Penalties) -> None:
        self.plan = plan
        self.feed = feed
        self.penalties = penalties
        self.rng = np.random.default_rng(plan.seed)
        entities, self.features = plan.layout.starts[-2:]
        self.intercept = self.features + plan.terms.extra_slots
        self.copies = ThreadCopies(shared=entities, slots=self.intercept + 1, width=plan.terms.width, count=feed.shards)
        self.counts = np.zeros(self.intercept + 1)  # of each slot's rows
        self.counts[: self.features] = feed.totals.counts
        self.has_momentum = plan.starts_small and is_dense(plan.layout, feed.totals.rows)
        self._epochs = 0
        self._last_vectors = np.zeros(0, np.float32)  # of the entities, before the last epoch
        self._initialise()
        self._apply_penalties()

    def _initialise(self) -> None:
        """Start the vectors at random, and the intercept of clicks at the log odds of one."""
        totals = self.feed.totals
        vectors = self.copies.V[: self.features]
        vectors[:] = self.plan.terms.initial(self.features, totals.squares / totals.rows, self.rng)
        vectors[totals.counts == 0] = 0
        if self.plan.starts_small:
            vectors[: self.copies.shared] *= _SMALL_START_WITH_MOMENTUM if self.has_momentum else _SMALL_START
        if self.plan.link.kind == "binary" and self.plan.rates.biases:
            click_rate = (totals.target + 0.5) / (totals.weight + 1)
            self.copies.w[self.intercept] = np.log(click_rate / (1 - click_rate))

    def carry_on(self, parameters: Parameters, adagrad: AdaGradState | None, places: Array | None = None) -> None:
        """Start from an earlier fit, whose slots and intercept now stand at `places`, or else where they stood."""
        assert adagrad is not None
        if places is None:
            places = np.arange(self.intercept + 1)
        table = parameters.consolidated()
        self.copies.w[places] = np.append(table.w[0], parameters.w0)
        self.copies.V[places[:-1]] = table.V[0]
        self.copies.state[places, W_SUM] = adagrad.sums[:, 0]
        self.copies.state[places, V_SUM] = adagrad.sums[:, 1]
        self.copies.broadcast()
        for prior, block in zip(self.priors, parameters.blocks, strict=True):
            prior.start_from(block)

    def resume(self, parameters: Parameters, adagrad: AdaGradState, places: Array) -> None:
        """Carry on from a fit of other rows, which go on counting towards the penalties."""
        self.counts[places] += adagrad.counts
        self._apply_penalties()
        self.carry_on(parameters, adagrad, places)

    def _apply_penalties(self) -> None:
        """Make the blocks' priors and set the weight decays, from the present counts of rows."""
        self.priors = [self._block_prior(b) for b in range(len(self.plan.layout.blocks))]
        self._count_multiples = self._decay_multiples()
        self._set_decays()

    def set_penalties(self, penalties: Penalties) -> None:
        if penalties == self.penalties:
            return
        self.penalties = penalties
        for prior in self.priors:
            prior.fix(self._over_all_rows(prior.typical_weight))
        self._set_decays()

    def _set_decays(self) -> None:
        layout = self.plan.layout
        penalties = self.penalties
        names = [*(block.name for block in layout.blocks), *layout.groups]
        sizes = [*map(len, layout.blocks), *layout.groups.values()]
        multiples = self._count_multiples * np.repeat([penalties.groups.get(name, 1.0) for name in names], sizes)
        state = self.copies.state
        state[: self.features, W_DECAY] = multiples * penalties.biases
        state[: self.features, V_DECAY] = multiples * penalties.factors
        state[self.features : self.intercept, W_DECAY] = penalties.factors  # these weights stand for pairs
        state[self.intercept, W_DECAY] = penalties.intercept
        self.copies.broadcast()

    def _decay_multiples(self) -> Array:
        """Return each feature's decay at one step, as a multiple of the penalty.

        A feature's penalty is divided among its rows. One with the typical number decays by exactly the penalty.
        """
        multiples = np.ones(self.features, np.float32)
        for start, stop in pairwise(self.plan.layout.starts):
            counts = self.counts[start:stop]
            positive = counts[counts > 0]
            if positive.size:
                multiples[start:stop] *= strength(counts) * positive.mean() / np.maximum(counts, positive.min())
        return multiples

    def _over_all_rows(self, rows: float) -> Penalties:
        """Return what the decays of single steps come to, for an entity with this many rows."""
        return self.penalties.scaled(FACTORS, rows).scaled(BIASES, rows)

    def _block_prior(self, b: int) -> BlockPrior:
        layout = self.plan.layout
        counts = self.counts[layout.starts[b] : layout.starts[b + 1]]
        return BlockPrior(
            layout.blocks[b],
            start=layout.starts[b],
            weight=counts,
            history=self.feed.histories[b],
            precision=GroupPrecision(self.plan.terms.rank),
            penalties=self._over_all_rows(counts.sum() / np.count_nonzero(counts)),
        )

    def _prior_means(self) -> PriorMeans:
        tables = [aligned(1, self.plan.terms.width + LANES)]
        rows = [np.zeros(0, np.uint32)]
        for prior in self.priors:
            first = sum(map(len, tables))
            entities = len(prior.strength)
            if len(prior.warm.effect) == 1:  # the intercept alone, so one mean serves the whole block
                tables.append(prior.warm.mean[:1])
                rows.append(np.full(entities, first, np.uint32))
            else:
                tables.append(prior.mean)
                rows.append(np.arange(first, first + entities, dtype=np.uint32))
        return PriorMeans(np.concatenate(tables), np.concatenate(rows))

    def _pass_over_rows(self, stepper: Stepper) -> float:
        """Take a step for every row, and return the sum of their losses."""
        schedules = self.feed.schedules(self.rng)
        return sum(stepper.descend(schedule, self.copies, self.rng, self.plan.threads) for schedule in schedules)

    def _apply_momentum(self) -> None:
        vectors = self.copies.V[: self.copies.shared]
        earlier, self._last_vectors = self._last_vectors, vectors.copy()
        if self._epochs >= _PLAIN_EPOCHS:
            earlier -= vectors
            earlier *= _MOMENTUM
            vectors -= earlier

    def epoch(self) -> EpochRecord:
        """Take one pass, and return the log loss or the RMSE of the rows, each just before its step."""
        plan = self.plan
        if self.has_momentum:
            self._apply_momentum()
        self._epochs += 1
        stepper = Stepper(
            terms=plan.terms,
            is_logistic=plan.link.kind == "binary",
            rates=plan.rates,
            intercept=self.intercept,
            prior_means=self._prior_means(),
        )
        loss = self._pass_over_rows(stepper) / self.feed.totals.weight
        update_block_priors(self.priors, self.copies.w, self.copies.V, rng=None, threads=plan.threads)
        for prior in self.priors:
            prior.fill_cold(self.copies.w, self.copies.V)
        return {"loss": loss if stepper.is_logistic else plan.link.spread * (2 * loss) ** 0.5}

    def current(self) -> Parameters:
        w, V = self.copies.w, self.copies.V
        return Parameters.view(
            self.plan.terms,
            self.plan.link,
            w0=w[self.intercept],
            w=w[: self.intercept],
            V=V[: self.intercept],
            blocks=[prior.parameters() for prior in self.priors],
        )

    def result(self) -> Parameters:
        return self.current().copy()

    def adagrad_state(self) -> AdaGradState:
        sums = self.copies.state[: self.intercept + 1].take([W_SUM, V_SUM], axis=1)
        return AdaGradState(sums, self.counts.copy())
