"""Time effects: a second model, with a bias for each session, and the rule for when it predicts.

A session's bias also takes up some of what ids and features would explain, as when someone rates a page of
westerns. That costs accuracy wherever the bias is unknown. So two plain models are trained side by side. The one
with session biases predicts the rows that fall in a session seen in training, and the other every other row.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from recsys.encoding.rows import Rows
from recsys.kernels.jit import Array
from recsys.solvers.penalties import Penalties
from recsys.solvers.plan import EpochRecord, Plan, Solver
from recsys.solvers.source import Source
from recsys.solvers.state.parameters import Parameters
from recsys.solvers.state.predictive import Predictive
from recsys.solvers.state.sessions import SessionEffects
from recsys.solvers.sweeps.branching import branch_without_sessions
from recsys.solvers.sweeps.chain import ArrangedRows, Sweeps
from recsys.solvers.sweeps.draws import Sampler
from recsys.solvers.training import StartSolver, start_sweeps
from recsys.storage.record import Record

TIMED = "timed"  # the second model's name in files and in exported tables

_SETTLING_SWEEPS = 3  # that a branch discards, while its noise and factors take up what session biases explained


def _sessions(parameters: Parameters) -> SessionEffects | None:
    return next((offset for offset in parameters.offsets if isinstance(offset, SessionEffects)), None)


@dataclass(frozen=True, eq=False)
class WithTimeEffects:
    """A `Predictive` of the two models."""

    plain: Parameters
    timed: Parameters

    @property
    def members(self) -> dict[str, Parameters]:
        return {"": self.plain, TIMED: self.timed}

    def route(self, rows: Rows) -> dict[str, Array]:
        sessions = _sessions(self.timed)
        assert sessions is not None
        in_session = sessions.covers(rows)
        routes = {"": np.flatnonzero(~in_session), TIMED: np.flatnonzero(in_session)}
        return {name: own for name, own in routes.items() if len(own)} or self.plain.route(rows)

    def map(self, change: Callable[[Parameters], Parameters]) -> WithTimeEffects:
        return WithTimeEffects(change(self.plain), change(self.timed))


@dataclass(frozen=True)
class _SideBySide:
    """An `Optimiser` that runs both models in step, so that validation rows judge them together."""

    plain: Sweeps
    timed: Sweeps

    def epoch(self) -> EpochRecord:
        self.plain.epoch()
        return self.timed.epoch()

    def set_penalties(self, penalties: Penalties) -> None:
        self.plain.set_penalties(penalties)
        self.timed.set_penalties(penalties)

    def current(self) -> WithTimeEffects:
        return WithTimeEffects(self.plain.current().members[""], self.timed.current().members[""])

    def result(self) -> WithTimeEffects:
        return WithTimeEffects(self.plain.result().members[""], self.timed.result().members[""])


class _Branching:
    """A `Sampling` solver that burns in the model with time effects alone, and then branches the plain one off it.

    The plain model keeps as many draws. Where those are only some of the sweeps, it takes fewer sweeps.
    """

    def __init__(self, rows: ArrangedRows, plan: Plan) -> None:
        self.rows = rows
        self.plan = plan
        self.timed = Sampler.start(rows, plan, sessions=True)
        self.plain: Sampler | None = None

    @property
    def burn_in(self) -> int | None:
        return self.timed.burn_in

    def _branch(self, burn_in: int) -> Sampler:
        remaining = self.plan.epochs - burn_in
        draws = min(self.plan.draws // self.plan.chains, remaining)
        settling = min(_SETTLING_SWEEPS, burn_in)
        plan = replace(self.plan, burn_in=settling, epochs=settling + max(draws, remaining // 2))
        return Sampler([branch_without_sessions(chain, self.rows, plan) for chain in self.timed.chains], plan)

    def epoch(self) -> EpochRecord:
        burn_in = self.burn_in
        if burn_in is None:
            return self.timed.epoch()
        if self.plain is None:
            self.plain = self._branch(burn_in)
        record = self.timed.epoch()
        # The plain model keeps pace, so that validation rows judge the two together.
        progress = (self.timed.epochs - burn_in) / (self.plan.epochs - burn_in)
        while self.plain.epochs < progress * self.plain.plan.epochs:
            self.plain.epoch()
        return record

    def current(self) -> Predictive:
        if self.plain is None:
            return self.timed.current()
        return WithTimeEffects(self.plain.current(), self.timed.current())

    def result(self) -> WithTimeEffects:
        assert self.plain is not None
        return WithTimeEffects(self.plain.result(), self.timed.result())


def prepare_solver_with_time(source: Source, plan: Plan) -> StartSolver:
    """Prepare rows that have times for ALS or MCMC. If they form no sessions, one model is enough."""
    rows = source.arranged(plan)

    def start(penalties: Penalties | None) -> Solver:
        if not rows.overview.session_keys:
            return start_sweeps(rows, plan, penalties)
        if plan.solver == "mcmc":
            return _Branching(rows, plan)
        return _SideBySide(rows.chain(plan, penalties, sessions=False), rows.chain(plan, penalties, sessions=True))

    return start


def _outline(parameters: Parameters) -> tuple[object, ...]:
    """Return what the two models must have in common."""
    blocks = [(block.trained, block.slot.tobytes()) for block in parameters.blocks]
    return parameters.link.kind, parameters.link.levels.tobytes(), parameters.draws, blocks


def read_with_time(record: Record, read_member: Callable[[Record], Parameters]) -> Predictive:
    """Read a file's model and, if it has one, its model with time effects."""
    plain = read_member(record)
    if TIMED not in record:
        return plain
    timed = read_member(record.part(TIMED))
    record.require(_sessions(timed) and _outline(timed) == _outline(plain), TIMED)
    return WithTimeEffects(plain, timed)
