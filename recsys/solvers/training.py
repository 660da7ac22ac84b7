"""One fit from start to finish: choosing penalties and epochs on held-out rows, then training on all of them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean, geometric_mean
from typing import Any

import numpy as np

from recsys.encoding.rows import Rows
from recsys.solvers.epochs import Run, Trace, Validation, optimise, sample
from recsys.solvers.penalties import Penalties
from recsys.solvers.penalty_search import search_penalties, untested_penalties
from recsys.solvers.plan import Plan, Sampling, Solver
from recsys.solvers.sgd.descent import Descent
from recsys.solvers.source import Source
from recsys.solvers.state.adagrad import AdaGradState
from recsys.solvers.state.predictive import Predictive
from recsys.solvers.sweeps.chain import ArrangedRows
from recsys.solvers.sweeps.draws import Sampler

StartSolver = Callable[[Any], Solver]  # starts a run, given its penalties or None for MCMC
PrepareSolver = Callable[[Source, Plan], StartSolver]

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


def _attempt(
    start: StartSolver,
    validation: Validation,
    penalties: Penalties,
    on_best: Callable[[Solver, Run], None] = lambda solver, run: None,
) -> Run:
    """Run the solver once with these penalties, as the validation rows' plan says."""
    plan = validation.plan
    solver = start(penalties)
    return optimise(
        solver,
        penalties,
        plan.most_epochs if plan.patience else plan.epochs,
        validation=validation,
        patience=plan.patience,
        on_best=lambda run: on_best(solver, run),
    )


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

    search_penalties(partial(_attempt, start, validation, on_best=keep_if_best), plan, len(validation.rows))
    assert best is not None
    return best


def _choose(source: Source, plan: Plan, prepare: PrepareSolver) -> Run:
    """Return the penalties and epochs to train with: the plan's, or the best on held-out training rows."""
    assert plan.penalties is not None
    if not plan.patience and not plan.search_steps:
        return Run(plan.penalties, plan.epochs)
    # Few held-out rows make a noisy choice, and cost little, so then every attempt is judged on several splits.
    splits = []
    held_out_rows = 0
    for number in range(_MOST_SPLITS):
        split = source.hold_out(plan.seed + number)
        if split is None:
            break
        kept, held_out = split
        splits.append((prepare(kept, plan), Validation(held_out, plan)))
        held_out_rows += len(held_out)
        if held_out_rows >= _ENOUGH_HELD_OUT:
            break

    def attempt(penalties: Penalties) -> Run:
        runs = [_attempt(start, validation, penalties) for start, validation in splits]
        epochs = round(geometric_mean(run.epochs for run in runs))
        return replace(runs[0], epochs=epochs, loss=fmean(run.loss for run in runs))

    if not splits:
        return Run(untested_penalties(plan), plan.epochs)
    return search_penalties(attempt, plan, held_out_rows)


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
