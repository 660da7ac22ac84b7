"""What keeps a fit from being worse than none: caps on heavy-tailed targets, and a check of SGD's result."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from recsys.encoding.rows import Rows
from recsys.errors import InputError
from recsys.measures import log_loss, rmse
from recsys.models.factor.problem import Problem
from recsys.solvers.epochs import Validation
from recsys.solvers.fit import Fit
from recsys.solvers.plan import Plan
from recsys.solvers.source import Source, total
from recsys.solvers.state.link import Link
from recsys.solvers.state.predictive import Predictive, predict_mean
from recsys.solvers.state.tails import Caps
from recsys.solvers.training import train

_TRIAL_SWEEPS = 40
_CLEAR_GAIN = 0.1  # a few rows decide a heavy-tailed error, so a smaller share of it may be chance

# A fit is ruined if its loss, in the units of scores, passes a multiple of where it began plus some slack.
_RUINED_MULTIPLE = 1.05
_SLACK = 0.02
_SLACK_FOR_ONE_ROW = 20.0  # a few steps may well overshoot
_ROWS_TO_TRUST_TRACE = 10_000


def _trial_loss(source: Source, plan: Plan, held_out: Rows) -> float:
    """Return the error on held-out rows of a short chain."""
    kept = _TRIAL_SWEEPS // 2
    trial = replace(plan, epochs=_TRIAL_SWEEPS, burn_in=_TRIAL_SWEEPS - kept, draws=min(plan.draws, kept), chains=1)
    validation = Validation(held_out, plan)
    return validation.score(validation.predict(train(source, trial, None).model))


def with_capped_tails(plan: Plan, problem: Problem, source: Source) -> Plan:
    """Return the plan with caps on heavy-tailed targets, unless held-out rows show that the tails can be predicted.

    Only MCMC needs them: SGD and ALS choose their penalties on held-out rows, which shows them the harm.
    """
    link = plan.link
    if plan.solver != "mcmc" or link.kind != "gaussian" or problem.training.scale.levels is not None:
        return plan
    caps = Caps.of(problem.targets, problem.weights, link.centre, link.spread)
    if caps is None:
        return plan
    capped = replace(plan, link=link.capped(caps))
    split = source.hold_out(plan.seed)
    if split is None:
        return plan if plan.layout.groups else capped  # ids alone cannot explain a tail in so few rows
    kept, held_out = split
    tails_help = _trial_loss(kept, plan, held_out) < (1 - _CLEAR_GAIN) * _trial_loss(kept, capped, held_out)
    return plan if tails_help else capped


def _mean_loss(link: Link, y: np.ndarray, predictions: np.ndarray, weight: np.ndarray | None) -> float:
    """Return the log loss, or the mean squared error in the units of scores."""
    if link.kind == "binary":
        return log_loss(y, predictions, weight)
    return (rmse(y, predictions, weight) / link.spread) ** 2


def _loss_and_weight(model: Predictive, link: Link, rows: Rows) -> np.ndarray:
    if not len(rows):
        return np.zeros(2)
    weight = len(rows) if rows.weight is None else rows.weight.sum()
    return weight * np.array([_mean_loss(link, rows.targets, predict_mean(model, rows, 1), rows.weight), 1.0])


def loss_on(source: Source, model: Predictive, plan: Plan) -> float:
    """Return the model's mean loss on all the rows."""
    loss, weight = total(source, partial(_loss_and_weight, model, plan.link), plan.threads)
    return float(loss / weight)


def _untrained_loss(plan: Plan, problem: Problem) -> float:
    """Return the loss of the constant prediction that SGD starts from."""
    if plan.link.kind != "binary":
        return 1.0  # the variance of standardised targets
    rate = float(np.average(problem.targets, weights=problem.weights)) if plan.rates.biases else 0.5
    return log_loss(np.array([0.0, 1.0]), np.full(2, rate), np.array([1 - rate, rate]))


def require_progress(fit: Fit, plan: Plan, problem: Problem, source: Source, earlier: float = 0.0) -> None:
    """Refuse an SGD fit that predicts its own rows clearly worse than a constant does.

    `earlier` is the `loss_on` these rows of a model that the fit continues, which it may be as bad as.
    """
    link = plan.link
    start = max(_untrained_loss(plan, problem), earlier)
    limit = _RUINED_MULTIPLE * start + _SLACK + _SLACK_FOR_ONE_ROW / problem.rows
    traced = fit.trace[min(fit.epochs, len(fit.trace)) - 1]["loss"]
    if link.kind != "binary":
        traced = (traced / link.spread) ** 2
    if problem.rows >= _ROWS_TO_TRUST_TRACE and traced <= limit:  # which spares a pass over the rows
        return
    if loss_on(source, fit.model, plan) > limit:
        raise InputError(
            f"training ended worse than it began, in epoch {fit.epochs}: lower learning_rate, "
            f"which is {plan.rates.pairs:g}, or raise reg"
        )
