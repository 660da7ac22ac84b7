"""One cell of a study: one model, under one condition, in one repeat."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from recsys.data.catalog import Catalog
from recsys.data.dataset import Dataset
from recsys.data.ids import Vocabulary
from recsys.errors import DataWarning
from recsys.evaluation.entrants import Entrant
from recsys.evaluation.jobs import timed
from recsys.evaluation.metrics import errors, medians, predictions
from recsys.measures import mae, rmse
from recsys.studies.designs import Condition, Design

MOST_UNITS = 2000  # past this many users, the bootstrap resamples random groups of them


@dataclass(frozen=True)
class Cell:
    key: str  # of everything that its result depends on
    entrant: Entrant
    condition: Condition
    repeat: int


@dataclass(frozen=True)
class Setup:
    design: Design
    trials: int  # of tuning, in each cell
    traced: bool  # record every epoch, instead of the end result


def _unit_sums(test: Dataset, losses: dict[str, np.ndarray]) -> dict[str, list[float]]:
    """Each loss, and the weight, summed for each user."""
    unit = Vocabulary.learn(test.frame["user"])[1] if "user" in test.frame else np.arange(len(test))
    weight = np.ones(len(test)) if test.weights is None else test.weights
    sums = {
        name: np.bincount(unit % MOST_UNITS, weight * loss)
        for name, loss in (losses | {"weight": np.ones(len(test))}).items()
    }
    return {name: [float(f"{value:.7g}") for value in values] for name, values in sums.items()}


def _measure(model: Any, train: Dataset, test: Dataset) -> dict[str, Any]:
    seconds: dict[str, Any] = {}
    with timed(seconds, "fit_seconds"):
        model.fit(train)
    with timed(seconds, "predict_seconds"):
        predicted = predictions(model, test)
    y, weight = test.y, test.weights
    row: dict[str, Any] = errors(test, y, predicted, weight)
    if test.schema.is_ratings:
        median = medians(model, train, test, predicted)
        row["mae_median"] = mae(y, median, weight)
        losses = {"mae": np.abs(y - predicted), "mae_median": np.abs(y - median), "rmse": (y - predicted) ** 2}
    else:
        losses = {"logloss": -np.log(np.clip(np.where(y > 0, predicted, 1 - predicted), 1e-15, 1))}
    if train.has_pairs:
        warm = Catalog.learn(train).find(test.frame).min(1) >= 0
        row["cold_share"] = 1 - float(warm.mean())
        warm &= True if weight is None else weight > 0
        for measure in (mae, rmse) if test.schema.is_ratings and warm.any() else ():
            row[f"{measure.__name__}_warm"] = measure(
                y[warm], predicted[warm], None if weight is None else weight[warm]
            )
    return {
        "rows": [row | {"train_rows": len(train), "test_rows": len(test)} | seconds],
        "sums": _unit_sums(test, losses),
    }


def _trace(model: Any, train: Dataset, test: Dataset) -> dict[str, Any]:
    """Penalties and length are chosen first, without the test rows, which then only watch."""
    if model._solver != "mcmc":
        chosen = model.fit(train).chosen_
        chosen["epochs"] = model.epochs or max(2 * chosen["epochs"], 20)
        model.set_params(
            **{name: value for name, value in chosen.items() if name in model.get_params()}, early_stopping=False
        )
    trace = model.fit(train, validation=test).trace_
    names = {"validation": "rmse" if not test.schema.binary else "logloss", "loss": "train_loss"}
    return {"rows": trace[["epoch", "seconds", *names]].rename(columns=names).to_dict("records"), "sums": {}}


def run_cell(setup: Setup, cell: Cell) -> tuple[str, dict[str, Any]]:
    """(key, result). A model's failure is its result, so that the other cells go on."""
    train, test = map(cell.entrant.view, setup.design.split(cell.condition, cell.repeat))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DataWarning)  # unknown ids are the point of some studies
            # One thread, as SGD's result depends on the number, and as cells run side by side.
            model, tuned = cell.entrant.fresh(cell.repeat, threads=1), {}
            if setup.trials:
                from recsys.evaluation.tuning import tune

                tuning = tune(
                    model, train, setup.trials, metric="mae" if test.schema.is_ratings else None, seed=cell.repeat
                )
                model, tuned = (
                    tuning.model,
                    {"tuned": ":".join(f"{name}={value}" for name, value in tuning.settings.items())},
                )
            result = (_trace if setup.traced else _measure)(model, train, test)
    except Exception as error:
        return cell.key, {"rows": [{"error": f"{type(error).__name__}: {error}"}], "sums": {}}
    return cell.key, {**result, "rows": [row | tuned for row in result["rows"]]}
