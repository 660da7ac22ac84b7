"""One cell of a study: one model, under one condition, in one repeat."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from recsys.data.catalog import Catalog
from recsys.data.dataset import Dataset
from recsys.data.schema import Task
from recsys.errors import no_warnings
from recsys.evaluation.measuring import ListScope, Measurement, fit_and_measure
from recsys.evaluation.metrics import is_cold
from recsys.evaluation.specs import ModelSpec, settings_text
from recsys.evaluation.tuning import tune
from recsys.evaluation.units import unit_sums
from recsys.measures import mae, rmse
from recsys.studies.designs.base import Condition, Design
from recsys.studies.folder import CellResult

_LEAST_TRACED_EPOCHS = 20


@dataclass(frozen=True, kw_only=True)
class Cell:
    """One piece of a study's work."""

    key: str  # a digest of everything that its result depends on
    spec: ModelSpec
    condition: Condition
    repeat: int


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What all the cells of a study share."""

    design: Design
    metric: str  # what the study ranks the models by
    top: int | None  # the length of the lists to judge, or None to measure predictions
    order: str  # of rating models' lists
    trials: int  # of tuning, in each cell
    traced: bool  # whether to record every epoch, instead of the end result


def _warm_errors(measured: Measurement) -> dict[str, float]:
    """Return the share of cold test rows and, for ratings, the errors on the others."""
    test = measured.test
    is_warm = ~is_cold(Catalog.learn(measured.train), test)
    scores = {"cold_share": 1 - float(is_warm.mean())}
    if test.weights is not None:
        is_warm &= test.weights > 0
    if test.schema.task is Task.CLICKS or measured.predicted is None or not is_warm.any():
        return scores
    warm, predicted = test.take(is_warm), measured.predicted[is_warm]
    return scores | {
        "mae_warm": mae(warm.y, predicted, warm.weights),
        "rmse_warm": rmse(warm.y, predicted, warm.weights),
    }


def _final_result(model: Any, train: Dataset, test: Dataset, setup: Setup, cell: Cell) -> CellResult:
    scope = setup.design.list_scope(cell.condition, cell.repeat) if setup.top else ListScope()
    measured = fit_and_measure(model, train, test, top=setup.top, scope=scope._replace(order=setup.order))
    row = measured.scores_with_median()
    for count in ("cold_rows", "cold_users", "cold_items"):  # `cold_share` says the same, for any model
        row.pop(count, None)
    if "users" in row:  # which is also a condition of the sparsity study
        row["judged_users"] = row.pop("users")
    if train.has_pairs:
        row |= _warm_errors(measured)
    row |= {"train_rows": len(train), "test_rows": len(test)} | measured.seconds
    return {"rows": [row], "sums": unit_sums(measured.parts(), setup.design.list_units(cell.condition))}


def _fix_automatic_choices(model: Any, train: Dataset) -> None:
    """Settle an optimiser's penalties and epochs on the training rows, so that test rows cannot steer them."""
    chosen = model.fit(train).chosen_
    settings = {name: value for name, value in chosen.items() if name in model.settings}
    settings["epochs"] = model.epochs or max(2 * chosen["epochs"], _LEAST_TRACED_EPOCHS)  # far enough to overfit
    model.set_params(**settings, early_stopping=False)


def _traced_result(model: Any, train: Dataset, test: Dataset) -> CellResult:
    if model.solver != "mcmc":
        _fix_automatic_choices(model, train)
    trace = model.fit(train, validation=test).trace_
    names = {"validation": "logloss" if test.schema.binary else "rmse", "loss": "train_loss"}
    return {"rows": trace[["epoch", "seconds", *names]].rename(columns=names).to_dict("records"), "sums": {}}


def _result(setup: Setup, cell: Cell, train: Dataset, test: Dataset) -> CellResult:
    # One thread, because SGD's result depends on the number, and because cells run side by side.
    model = cell.spec.build(cell.repeat, threads=1)
    if setup.traced:
        return _traced_result(model, train, test)
    if not setup.trials:
        return _final_result(model, train, test, setup, cell)
    metric = setup.metric.removesuffix("_median")
    tuning = tune(model, train, setup.trials, metric=metric, top=setup.top, order=setup.order, seed=cell.repeat)
    result = _final_result(tuning.model, train, test, setup, cell)
    result["rows"][0]["tuned"] = ":".join(settings_text(tuning.settings))
    return result


def run_cell(setup: Setup, cell: Cell) -> tuple[str, CellResult]:
    """Return a cell's key and its result. A model's failure is its result, so that the other cells go on."""
    train, test = setup.design.split(cell.condition, cell.repeat)
    train, test = cell.spec.view(train), cell.spec.view(test)
    try:
        with no_warnings():  # unknown ids are the point of some studies
            return cell.key, _result(setup, cell, train, test)
    except Exception as error:
        return cell.key, {"rows": [{"error": f"{type(error).__name__}: {error}"}], "sums": {}}
