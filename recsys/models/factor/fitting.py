"""Making a factor model's state: by training, by further SGD steps, or by folding in."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from recsys.arrays import moved
from recsys.data.inputs import effective_weights, later_rows
from recsys.data.scale import Scale
from recsys.data.schema import USER
from recsys.encoding.encoder import Encoder
from recsys.encoding.leaks import ClickSample, refuse_leaks
from recsys.encoding.rows import Rows
from recsys.errors import InputError
from recsys.models.factor.cold_start import with_cold_start
from recsys.models.factor.problem import Problem
from recsys.models.factor.safeguards import loss_on, require_progress, with_capped_tails
from recsys.models.factor.short_histories import find_short_histories
from recsys.models.factor.state import FactorState
from recsys.models.factor.time_effects import prepare_solver_with_time
from recsys.models.training_data import IndexedRows, TrainingData
from recsys.solvers.epochs import follow
from recsys.solvers.fit import Fit
from recsys.solvers.folding import fold_in
from recsys.solvers.plan import Plan
from recsys.solvers.state.adagrad import AdaGradState
from recsys.solvers.state.parameters import Parameters
from recsys.solvers.training import prepare_solver, train
from recsys.storage.record import all_finite

_MODERATING_ROWS = 1000


def _state_of(fit: Fit, problem: Problem, plan: Plan) -> FactorState:
    tables = [member.table for member in fit.model.members.values()]
    if not all(all_finite(table.w) and all_finite(table.V) for table in tables):
        raise InputError(f"training diverged in epoch {fit.epochs}: lower learning_rate or raise reg")
    return FactorState(
        training=problem.training,
        solver=plan.solver,
        encoder=problem.encoder,
        model=fit.model,
        trace={name: np.array([record[name] for record in fit.trace]) for name in fit.trace[0]},
        epochs=fit.epochs,
        burn_in=fit.burn_in,
        chains=fit.chains,
        penalties=fit.penalties,
        is_accelerated=plan.is_accelerated,
        adagrad=fit.adagrad,
    )


def _encode_validation(validation: Any, problem: Problem) -> Rows:
    data, weight = effective_weights(later_rows(validation, problem.training.schema, labelled=True))
    if not len(data):
        raise InputError("the validation data has no rows")
    return replace(problem.encoder.encode(data, problem.training.catalog), y=data.y, weight=weight)


def trained(problem: Problem, plan: Plan, validation: Any = None) -> FactorState:
    """Carry out the plan. `validation` is any rows with targets that the caller gave."""
    validation_rows = None if validation is None else _encode_validation(validation, problem)
    source = problem.source()
    prepare = prepare_solver_with_time if problem.encoder.options.times else prepare_solver
    plan = with_capped_tails(plan, problem, source)
    fit = train(source, plan, validation_rows, prepare)
    if plan.solver == "sgd":
        require_progress(fit, plan, problem, source)
    if plan.layout.blocks and (plan.history or plan.solver == "mcmc"):
        short = find_short_histories(source, plan) if plan.history else []
        fit = replace(fit, model=fit.model.map(lambda member: with_cold_start(member, source, plan, short)))
    return _state_of(fit, problem, plan)


def _new_places(state: FactorState, training: TrainingData, encoder: Encoder) -> np.ndarray:
    """Return where the state's slots and its intercept stand, once there are more ids and features."""
    parameters = state.parameters
    after_features = parameters.terms.extra_slots + 1
    earlier = [*map(len, parameters.blocks), *state.encoder.sizes, after_features]
    grown = [*(training.shape if parameters.blocks else ()), *encoder.sizes, after_features]
    return moved(earlier, grown)


def _at_mean_draw(state: FactorState, plan: Plan, rows: Rows) -> FactorState:
    """Return a sampled FFM as a starting point for SGD. The draws of one short chain are alike enough to average."""
    sampled = state.parameters.take_draws(np.arange(state.parameters.draws // state.chains))
    moderation = 1.0
    if sampled.link.kind == "binary":
        # The mean score is surer than the mean probability, by about this much (MacKay 1992).
        scores, _ = sampled.scores(rows)
        moderation = float(1 + np.pi / 8 * scores.var(axis=0).mean()) ** -0.5
    w0 = moderation * float(sampled.w0.mean())
    w = moderation * sampled.table.w.mean(axis=0)
    V = moderation**0.5 * sampled.table.V.mean(axis=0, dtype=np.float32)
    mean = Parameters.view(sampled.terms, sampled.take_draws(np.array([0])).link, w0, w, V, blocks=[])
    adagrad = AdaGradState(sums=np.ones((len(w) + 1, 2), np.float32), counts=np.zeros(len(w) + 1))
    return replace(state, solver="sgd", model=mean, penalties=plan.penalties, adagrad=adagrad)


def continued(
    state: FactorState,
    rows: IndexedRows,
    training: TrainingData,
    *,
    make_plan: Callable[[Problem], Plan],
    epochs: int,
    keep_penalties: bool,
) -> FactorState:
    """Take SGD steps on further rows, from the parameters and the AdaGrad state of an earlier fit."""
    data = rows.data
    if not len(data):
        return replace(state, training=training, encoder=state.encoder.with_sides(data))
    training = replace(training, scale=training.scale.widen(Scale.of(data.y, data.schema)))
    encoder = state.encoder.extend(data).with_sides(data)
    refuse_leaks(ClickSample.of(data, encoder), training.schema)
    encoded = replace(encoder.encode(data, training.catalog, rows.index), y=data.y, weight=rows.weight)
    problem = Problem.of_encoded(training, encoder, encoder.layout(training.catalog, training.schema), encoded, data)

    plan = make_plan(problem)
    if plan.history:
        raise InputError("partial_fit needs history=False, since later rows change every history")
    terms = state.parameters.terms.grown(state.encoder.places_in(encoder), encoder.sizes)
    plan = replace(plan, terms=terms, seed=plan.seed + state.epochs)
    if state.solver == "mcmc":
        sample = data.take(np.arange(min(len(data), _MODERATING_ROWS)))
        state = _at_mean_draw(state, plan, state.encoder.with_sides(data).encode(sample, state.training.catalog))
    penalties = state.penalties if keep_penalties else plan.penalties
    assert penalties is not None and state.adagrad is not None

    source = problem.source()
    solver = source.descents(plan)(penalties)
    solver.resume(state.parameters, state.adagrad, _new_places(state, training, encoder))
    earlier_loss = loss_on(source, solver.current(), plan)
    fit = Fit.of(solver, follow(solver, [penalties] * epochs))
    require_progress(fit, plan, problem, source, earlier_loss)
    return _state_of(replace(fit, epochs=state.epochs + epochs), problem, plan)


def folded_in(state: FactorState, rows: IndexedRows, training: TrainingData, *, seed: int, threads: int) -> FactorState:
    """Solve for the users and items of further rows, with every other parameter fixed."""
    earlier = state.training.entities
    encoded = replace(state.encoder.encode(rows.data, earlier), y=rows.y, weight=rows.weight)
    sampled = state.solver == "mcmc"
    model = state.model.map(
        partial(fold_in, rows=encoded, pairs=earlier.pairs, sampled=sampled, seed=seed, threads=threads)
    )
    adagrad = state.adagrad
    if adagrad:
        places = _new_places(state, training, state.encoder)
        lines = np.concatenate([rows.user, training.shape[USER] + rows.item])
        adagrad = adagrad.with_rows(places, np.bincount(lines, minlength=places[-1] + 1))
    return replace(state, training=training, encoder=state.encoder.with_sides(rows.data), model=model, adagrad=adagrad)
