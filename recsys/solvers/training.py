"""One fit from start to finish: choosing penalties and epochs on held-out rows, then training on all of them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recsys.encoding.rows import Rows
from recsys.progress import track
from recsys.solvers.epochs import Run, Trace, Validation, optimise, sample
from recsys.solvers.penalties import Penalties
from recsys.solvers.plan import Plan, Sampling, Solver
from recsys.solvers.sgd.descent import Descent
from recsys.solvers.source import Source
from recsys.solvers.state.adagrad import AdaGradState
from recsys.solvers.state.predictive import Predictive
from recsys.solvers.sweeps.chain import ArrangedRows
from recsys.solvers.sweeps.draws import Sampler

StartSolver = Callable[[Any], Solver]  # starts a run, given its penalties or None for MCMC
PrepareSolver = Callable[[Source, Plan], StartSolver]

_MOST_STEPS = 6  # of one penalty in one direction
_WORTHWHILE_GAIN = 2e-4  # the share by which a step must lower the loss for the search to go on
_ENOUGH_HELD_OUT = 2500  # rows; with fewer, the choice is made on several splits
_MOST_SPLITS = 4


@dataclass(frozen=True)
class Fit:
    """All that training produces."""

    model: Predictive
    trace: Trace
    epochs: int
    penalties: Penalties | None = None
    adagrad: AdaGradState | None = None
    burn_in: int = 0
    chains: int = 1

    @classmethod
    def of(cls, solver: Solver, run: Run) -> Fit:
        """Return the fit as it stands at the end of one of a run's epochs."""
        adagrad = solver.adagrad_state() if isinstance(solver, Descent) else None
        return cls(solver.result(), run.trace, run.epochs, run.penalties, adagrad)


def start_sweeps(rows: ArrangedRows, plan: Plan, penalties: Penalties | None, *, sessions: bool = False) -> Solver:
    """Start ALS, or Gibbs chains that keep their draws."""
    if plan.solver == "mcmc":
        return Sampler.start(rows, plan, sessions=sessions)
    return rows.chain(plan, penalties, sessions=sessions)


def prepare_solver(source: Source, plan: Plan) -> StartSolver:
    """Prepare the rows for any number of runs of the plan's solver."""
    if plan.solver == "sgd":
        return source.descents(plan)
    rows = source.arranged(plan)
    return lambda penalties: start_sweeps(rows, plan, penalties)


def search_penalties(attempt: Callable[[Penalties], Run], start: Penalties, steps: Mapping[str, float]) -> Run:
    """Search each penalty in turn, multiplying or else dividing it by its step while that pays."""

    def walk(best: Run, name: str, step: float) -> Run:
        for _ in range(_MOST_STEPS):
            moved: dict[str, Any] = {name: getattr(best.penalties, name) * step}
            tried = attempt(replace(best.penalties, **moved))
            is_worthwhile = tried.loss < best.loss - _WORTHWHILE_GAIN * abs(best.loss)
            if tried.loss < best.loss:
                best = tried
            if not is_worthwhile:
                break
        return best

    best = attempt(start)
    for name in track(steps, "choosing penalties", len(steps)):
        upwards = walk(best, name, steps[name])
        best = walk(best, name, 1 / steps[name]) if upwards is best else upwards
    return best


def _best_run(
    start: StartSolver, validation: Validation, on_best: Callable[[Solver, Run], None] = lambda solver, run: None
) -> Run:
    """Return the run with the best penalties by the validation rows."""
    plan = validation.plan
    assert plan.penalties is not None

    def attempt(penalties: Penalties) -> Run:
        solver = start(penalties)
        return optimise(
            solver,
            penalties,
            plan.most_epochs if plan.patience else plan.epochs,
            validation=validation,
            patience=plan.patience,
            on_best=lambda run: on_best(solver, run),
        )

    return search_penalties(attempt, plan.penalties, plan.search_steps)


def _best_fit(start: StartSolver, validation: Validation) -> Fit:
    """Return the model at the best penalties and epoch by the caller's own validation rows."""
    plan = validation.plan
    best: Fit | None = None
    best_loss = np.inf

    def keep_if_best(solver: Solver, run: Run) -> None:
        nonlocal best, best_loss
        may_end_here = plan.patience or run.epochs == plan.epochs
        if may_end_here and run.loss < best_loss:
            best = None  # so that two copies of the parameters are never held
            best, best_loss = Fit.of(solver, run), run.loss

    _best_run(start, validation, keep_if_best)
    assert best is not None
    return best


def _geometric_mean(values: list[float]) -> float:
    return float(np.prod(values) ** (1 / len(values)))


def _middle(runs: list[Run]) -> Run:
    """Return the first run, with the geometric means of all the runs' penalties and epochs."""
    first = runs[0]
    moved: dict[str, Any] = {}
    for name in ("factors", "biases", "side"):
        mean = _geometric_mean([getattr(run.penalties, name) for run in runs])
        if not np.isclose(mean, getattr(first.penalties, name), atol=0):  # a penalty that was given stays exact
            moved[name] = mean
    epochs = round(_geometric_mean([run.epochs for run in runs]))
    return replace(first, penalties=replace(first.penalties, **moved), epochs=epochs)


def _choose(source: Source, plan: Plan, prepare: PrepareSolver) -> Run:
    """Return the penalties and epochs to train with: the plan's, or the best on held-out training rows."""
    assert plan.penalties is not None
    as_planned = Run(plan.penalties, plan.epochs)
    if not plan.patience and not plan.search_steps:
        return as_planned
    # Few held-out rows make a noisy choice, and cost little, so then take the middle of several splits.
    runs = []
    for number in range(_MOST_SPLITS):
        split = source.hold_out(plan.seed + number)
        if split is None:
            break
        kept, held_out = split
        runs.append(_best_run(prepare(kept, plan), Validation(held_out, plan)))
        if len(runs) * len(held_out) >= _ENOUGH_HELD_OUT:
            break
    return _middle(runs) if runs else as_planned


def train(source: Source, plan: Plan, validation_rows: Rows | None, prepare: PrepareSolver = prepare_solver) -> Fit:
    """Fit a model. With validation rows, SGD and ALS choose by them, and hold out no training rows."""
    validation = None if validation_rows is None else Validation(validation_rows, plan)
    if plan.solver == "mcmc":
        sampler = prepare(source, plan)(None)
        assert isinstance(sampler, Sampling)
        trace = sample(sampler, plan, validation)
        return Fit(sampler.result(), trace, plan.epochs, burn_in=sampler.burn_in or 0, chains=plan.chains)
    if validation:
        return _best_fit(prepare(source, plan), validation)
    chosen = _choose(source, plan, prepare)
    solver = prepare(source, plan)(chosen.penalties)
    run = optimise(solver, chosen.penalties, chosen.epochs)
    return replace(Fit.of(solver, run), trace=chosen.trace or run.trace)
