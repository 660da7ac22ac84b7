"""One cell of a study: one model, under one condition, in one repeat."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from recsys.data.catalog import Catalog
from recsys.data.dataset import Dataset
from recsys.data.ids import Vocabulary
from recsys.data.schema import Task
from recsys.errors import no_warnings
from recsys.evaluation.measuring import Measurement, fit_and_measure
from recsys.evaluation.metrics import is_cold
from recsys.evaluation.specs import ModelSpec, settings_text
from recsys.evaluation.tuning import tune
from recsys.measures import mae, rmse
from recsys.studies.designs.base import Condition, Design
from recsys.studies.folder import CellResult

_MOST_UNITS = 2000  # past this many users, the bootstrap resamples groups of them
_LEAST_PROBABILITY = 1e-15  # as in `recsys.measures.log_loss`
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
    trials: int  # of tuning, in each cell
    traced: bool  # whether to record every epoch, instead of the end result


def _row_losses(measured: Measurement) -> dict[str, np.ndarray]:
    """Return each test row's part in each measure that has a bootstrap interval."""
    y, predicted = measured.test.y, measured.predicted
    assert predicted is not None
    if measured.test.schema.task is Task.CLICKS:
        likelihood = np.where(y > 0, predicted, 1 - predicted)
        return {"logloss": -np.log(np.clip(likelihood, _LEAST_PROBABILITY, 1))}
    return {"mae": np.abs(y - predicted), "mae_median": np.abs(y - measured.medians), "rmse": (y - predicted) ** 2}


def _unit_sums(test: Dataset, losses: dict[str, np.ndarray]) -> dict[str, list[float]]:
    """Return each loss, and the weight, summed for each unit that the bootstrap resamples: a user, or else a row."""
    unit = Vocabulary.learn(test.frame["user"])[1] if "user" in test.frame else np.arange(len(test))
    ones = np.ones(len(test))
    weight = ones if test.weights is None else test.weights
    sums = {name: np.bincount(unit % _MOST_UNITS, weight * loss) for name, loss in (losses | {"weight": ones}).items()}
    return {name: [float(f"{value:.7g}") for value in values] for name, values in sums.items()}  # to keep files small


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


def _final_result(model: Any, train: Dataset, test: Dataset) -> CellResult:
    measured = fit_and_measure(model, train, test)
    row = measured.scores_with_median()
    row.pop("cold_rows", None)  # `cold_share` says the same, for any model
    if train.has_pairs:
        row |= _warm_errors(measured)
    row |= {"train_rows": len(train), "test_rows": len(test)} | measured.seconds
    return {"rows": [row], "sums": _unit_sums(test, _row_losses(measured))}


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
        return _final_result(model, train, test)
    metric = "logloss" if test.schema.task is Task.CLICKS else "mae"  # what the study ranks the models by
    tuning = tune(model, train, setup.trials, metric=metric, seed=cell.repeat)
    result = _final_result(tuning.model, train, test)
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
