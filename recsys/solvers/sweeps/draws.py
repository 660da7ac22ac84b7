"""Gibbs chains that burn in, and then keep some of their draws."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from recsys.kernels.halves import as_halves
from recsys.solvers.plan import EpochRecord, Plan, chain_column
from recsys.solvers.rng import key
from recsys.solvers.state.link import Link
from recsys.solvers.state.parameters import Parameters
from recsys.solvers.state.table import ParameterTable
from recsys.solvers.sweeps.burn_in import has_burned_in
from recsys.solvers.sweeps.chain import ArrangedRows, Sweeps
from recsys.solvers.sweeps.pooling import pooled

_FEWEST_TO_CENTRE = 16  # draws of a chain; centring takes about one draw's share from their spread


def bytes_per_slot(width: int) -> int:
    """Return the size of one slot in one kept draw."""
    return np.float32().nbytes + width * np.float16().nbytes


def _noise_level(link: Link) -> EpochRecord:
    """Return the standard deviation of the noise in the target's units, if the likelihood has one."""
    if link.kind == "gaussian":
        return {"noise": link.spread * float(link.noise[0]) ** 0.5}
    if link.kind == "ordinal":
        # The latent noise is 1, so its size shows in how far the cut points lie apart.
        latent_range = np.ptp(link.cuts)
        rating_range = np.ptp(link.levels[1:] + link.levels[:-1]) / 2
        return {"noise": float(rating_range / latent_range) if latent_range else 1.0}
    return {}


def _joint_record(records: list[EpochRecord]) -> EpochRecord:
    """Return the mean of the chains' records of one sweep, and then each chain's own."""
    joint = {name: float(np.mean([record[name] for record in records])) for name in records[0]}
    for chain, record in enumerate(records):
        joint |= {chain_column(name, chain, len(records)): value for name, value in record.items()}
    return joint


class _KeptDraws:
    """Room for the draws of all the chains, one chain after another, evenly spaced over the sweeps after a burn-in.

    Factors are kept in half precision, whose rounding is lost in the differences between draws.

    If a chain's draws are only some of its sweeps, they are *centred* at the end: all are moved alike, so that their
    mean is that of all the sweeps. That removes the part of their Monte Carlo error that is linear in the parameters.
    """

    def __init__(self, chains: list[Sweeps], plan: Plan, burn_in: int) -> None:
        self.per_chain = min(plan.draws // len(chains), plan.epochs - burn_in)
        self.epochs = set(np.linspace(plan.epochs, burn_in + 1, self.per_chain).round().astype(int).tolist())
        slots, width = chains[0].V.shape
        self.table = ParameterTable.zeros(len(chains) * self.per_chain, slots, width, dtype=np.float16)
        self.by_chain: list[list[Parameters]] = [[] for _ in chains]  # each draw, but for its table
        self._sweeps = plan.epochs - burn_in
        self._last_epoch = plan.epochs
        is_centred = _FEWEST_TO_CENTRE <= self.per_chain < self._sweeps
        self._shifts = ParameterTable.zeros(len(chains), slots, width) if is_centred else None

    def observe(self, chains: list[Sweeps], epoch: int) -> None:
        """Take what is needed of each chain's state after this sweep."""
        is_kept = epoch in self.epochs
        if is_kept:
            self._keep(chains)
        if self._shifts is None:
            return
        share = np.float32(1 / self._sweeps - (1 / self.per_chain if is_kept else 0))
        for number, chain in enumerate(chains):
            self._shifts.w[number] += share * chain.w
            self._shifts.V[number] += share * chain.V
        if epoch == self._last_epoch:
            self._centre(self._shifts)

    def _keep(self, chains: list[Sweeps]) -> None:
        for number, (chain, kept) in enumerate(zip(chains, self.by_chain, strict=True)):
            place = number * self.per_chain + len(kept)
            draw = chain.factorization()
            self.table.w[place] = draw.table.w[0]
            self.table.V[place] = as_halves(draw.table.V[0])
            kept.append(replace(draw, table=self.table))  # so that its own table is not held

    def _centre(self, shifts: ParameterTable) -> None:
        for place in range(len(self.table.w)):
            number = place // self.per_chain
            self.table.w[place] += shifts.w[number]
            self.table.V[place] = as_halves(self.table.V[place] + shifts.V[number])


class Sampler:
    """A `Sampling` solver of one or more chains, which sweep in step and end their burn-in together.

    Its result pools their draws. Offsets, such as session biases, are averaged over every sweep after the burn-in.
    """

    def __init__(self, chains: list[Sweeps], plan: Plan) -> None:
        self.chains = chains
        self.plan = plan
        self.burn_in: int | None = None
        self._losses: list[float] = []
        self._kept: _KeptDraws | None = None
        self._end_burn_in_if_due()

    @classmethod
    def start(cls, rows: ArrangedRows, plan: Plan, *, sessions: bool) -> Sampler:
        """Start the plan's chains. The first has the plan's seed, and so is the chain that would run alone."""
        further = np.random.SeedSequence(plan.seed).spawn(plan.chains - 1)
        seeds = [plan.seed, *(key(np.random.default_rng(sequence)) for sequence in further)]
        return cls([rows.chain(replace(plan, seed=seed), None, sessions=sessions) for seed in seeds], plan)

    @property
    def epochs(self) -> int:
        """The number of sweeps that each chain has taken here."""
        return len(self._losses)

    def _end_burn_in_if_due(self) -> None:
        plan = self.plan
        sweeps = self.epochs
        is_due = has_burned_in(self._losses, plan.epochs) if plan.burn_in is None else sweeps == plan.burn_in
        if not is_due:
            return
        self.burn_in = sweeps
        self._kept = _KeptDraws(self.chains, plan, sweeps)
        for chain in self.chains:
            chain.burning_in = False

    def epoch(self) -> EpochRecord:
        record = _joint_record([chain.epoch() | _noise_level(chain.link) for chain in self.chains])
        self._losses.append(record["loss"])
        if self._kept is None:
            self._end_burn_in_if_due()
            return record
        for chain in self.chains:
            chain.effects.accumulate()
        self._kept.observe(self.chains, self.epochs)
        return record

    def current(self) -> Parameters:
        states = [chain.current() for chain in self.chains]
        if len(states) == 1:
            return states[0]  # which spares a copy of its table
        table = ParameterTable.join([state.table for state in states], axis=0)
        return pooled(states, table, [state.offsets for state in states])

    def result(self) -> Parameters:
        assert self._kept is not None
        draws = [draw for kept in self._kept.by_chain for draw in kept]
        return pooled(draws, self._kept.table, [chain.effects.posterior_means() for chain in self.chains])
