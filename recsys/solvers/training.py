"""One fit from start to finish: choosing penalties and epochs on held-out rows, then training on all of them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from recsys.encoding.rows import Rows
from recsys.solvers.choosing import choose, choose_by
from recsys.solvers.epochs import Validation, follow, sample
from recsys.solvers.fit import Fit
from recsys.solvers.penalties import Penalties
from recsys.solvers.plan import Continuing, Plan, Sampling, Solver
from recsys.solvers.source import Source
from recsys.solvers.sweeps.chain import ArrangedRows
from recsys.solvers.sweeps.draws import Sampler

StartSolver = Callable[[Any], Any]  # starts an `Optimiser` given its penalties, or a `Sampling` given None
PrepareSolver = Callable[[Source, Plan], StartSolver]

# A run that goes on with the held-out rows added takes this share of its epochs again.
_FURTHER_SHARE = 0.15
_FEWEST_FURTHER_EPOCHS = 2


def start_sweeps(rows: ArrangedRows, plan: Plan, penalties: Penalties | None) -> Solver:
    """Start ALS, or Gibbs chains that keep their draws."""
    if plan.solver == "mcmc":
        return Sampler.start(rows, plan, sessions=False)
    return rows.chain(plan, penalties, sessions=False)


def prepare_solver(source: Source, plan: Plan) -> StartSolver:
    """Prepare the rows for any number of runs of the plan's solver."""
    if plan.solver == "sgd":
        return source.descents(plan)
    rows = source.arranged(plan)
    return lambda penalties: start_sweeps(rows, plan, penalties)


def _sampled(sampler: Sampling, plan: Plan, validation: Validation | None) -> Fit:
    trace = sample(sampler, plan, validation)
    return Fit(sampler.result(), trace, plan.epochs, burn_in=sampler.burn_in or 0, chains=plan.chains)


def _on_all_rows(source: Source, plan: Plan, prepare: PrepareSolver) -> Fit:
    """Choose a run on held-out rows, and repeat it; or, if its model was kept, go on from that for a few epochs."""
    chosen, kept = choose(source, plan, prepare)
    start = prepare(source, plan)
    if kept is None:
        solver = start(chosen.path[0])
        fit = Fit.of(solver, follow(solver, chosen.path))
        return replace(fit, trace=chosen.trace or fit.trace)
    solver = start(chosen.path[-1])
    assert isinstance(solver, Continuing)
    solver.carry_on(kept.model.members[""], kept.adagrad)
    del kept  # its parameters would lie beside the solver's and the result's
    further = max(round(_FURTHER_SHARE * chosen.epochs), _FEWEST_FURTHER_EPOCHS)
    follow(solver, chosen.path[-1:] * further)
    return Fit.of(solver, chosen)


def train(source: Source, plan: Plan, validation_rows: Rows | None, prepare: PrepareSolver = prepare_solver) -> Fit:
    """Fit a model. With validation rows, SGD and ALS choose by them, and hold out no training rows."""
    validation = None if validation_rows is None else Validation(validation_rows, plan)
    if plan.solver == "mcmc":
        return _sampled(prepare(source, plan)(None), plan, validation)
    if validation:
        _, fit = choose_by(validation, prepare(source, plan), is_worth_keeping=lambda solver, run: True)
        assert fit is not None
        return fit
    return _on_all_rows(source, plan, prepare)
