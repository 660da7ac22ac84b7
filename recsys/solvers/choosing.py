"""Choosing the penalties and the epochs of SGD and ALS, by validation rows or by held-out training rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

from recsys.solvers.adaptation import Adaptive, Fixed
from recsys.solvers.epochs import Run, Validation, optimise
from recsys.solvers.fit import Fit
from recsys.solvers.penalties import Penalties
from recsys.solvers.plan import Continuing, Optimiser, Plan
from recsys.solvers.source import Source

StartOptimiser = Callable[[Penalties], Optimiser]
IsWorthKeeping = Callable[[Optimiser, Run], bool]

_ENOUGH_HELD_OUT = 2500  # rows; with fewer, the choice is made on several splits
_MOST_SPLITS = 4
_FEWEST_EPOCHS_TO_KEEP = 6  # a shorter run costs little to repeat, and would overfit if it went on


class Choice(NamedTuple):
    """The chosen run, and the model at its chosen epoch if that was kept."""

    run: Run
    fit: Fit | None = None


def _may_end(run: Run, plan: Plan) -> bool:
    """Return whether the run's chosen epoch is one at which the plan lets a fit end."""
    return bool(plan.patience) or run.epochs == plan.epochs


def choose_by(validation: Validation, start: StartOptimiser, is_worth_keeping: IsWorthKeeping) -> Choice:
    """Return the best run by the validation rows. There is one, unless it overfits before its penalties can rise."""
    plan = validation.plan
    assert plan.penalties is not None
    steering = Adaptive(plan.adaptation, validation) if plan.adaptation else Fixed(plan.penalties)
    best: Choice | None = None
    best_loss = float("inf")

    def note(solver: Optimiser, run: Run) -> None:
        nonlocal best, best_loss
        if _may_end(run, plan) and (best is None or run.loss < best_loss):
            best = None  # so that two copies of the parameters are never held
            best = Choice(run, Fit.of(solver, run) if is_worth_keeping(solver, run) else None)
            best_loss = run.loss

    def run_once() -> Run:
        solver = start(steering.penalties)
        return optimise(solver, steering, validation, partial(note, solver))

    while run_once().was_given_up:
        pass
    assert best is not None
    return best


def _untested(plan: Plan) -> Run:
    """Return what to do when no rows are held out. Penalties that were to be learned err on the high side."""
    given = plan.penalties
    assert given is not None
    if plan.adaptation:
        return Run([max(given, plan.adaptation.start, key=lambda penalties: penalties.factors)] * plan.epochs)
    if not 0 < given.factors < plan.first_reg:
        return Run([given] * plan.epochs)
    rising = np.geomspace(given.factors, plan.first_reg, plan.epochs)
    return Run([replace(given, factors=float(factors)) for factors in rising[::-1]])


def _middle(runs: list[Run]) -> Run:
    """Return the first run with the geometric mean of the paths, once each has been stretched to the mean length."""
    epochs = round(geometric_mean(run.epochs for run in runs))
    path = [Penalties.middle([run.path[epoch * run.epochs // epochs] for run in runs]) for epoch in range(epochs)]
    return replace(runs[0], path=path)


def _can_go_on(validation: Validation, solver: Optimiser, run: Run) -> bool:
    """Return whether a few more epochs on all the rows would do as well as repeating the run on them."""
    plan = validation.plan
    is_long = bool(plan.patience) and run.epochs >= _FEWEST_EPOCHS_TO_KEEP
    return validation.is_ample and is_long and isinstance(solver, Continuing) and not plan.history


def choose(source: Source, plan: Plan, prepare: Callable[[Source, Plan], StartOptimiser]) -> Choice:
    """Return the penalties of each epoch to train with: the plan's, or those learned on held-out training rows."""
    if not plan.patience and not plan.adaptation:
        return Choice(_untested(plan))
    # Few held-out rows make a noisy choice, and cost little, so then the choices of several splits are averaged.
    choices: list[Choice] = []
    held_out_rows = 0
    while held_out_rows < _ENOUGH_HELD_OUT and len(choices) < _MOST_SPLITS:
        split = source.hold_out(plan.seed + len(choices))
        if split is None:
            break
        kept, held_out = split
        validation = Validation(held_out, plan)
        choices.append(choose_by(validation, prepare(kept, plan), partial(_can_go_on, validation)))
        held_out_rows += len(held_out)
    if not choices:
        return Choice(_untested(plan))
    return choices[0]._replace(run=_middle([choice.run for choice in choices]))
