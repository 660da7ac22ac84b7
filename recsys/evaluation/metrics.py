"""The errors of predicted ratings and clicks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from recsys.data.catalog import Catalog
from recsys.data.dataset import Dataset
from recsys.data.scale import Scale
from recsys.data.schema import Schema, Task
from recsys.errors import InputError
from recsys.evaluation.capabilities import has_distribution, is_recsys_model
from recsys.evaluation.units import Parts
from recsys.measures import auc, auc_parts, log_loss, log_losses, mae, rmse


def predictions(model: Any, test: Dataset) -> np.ndarray:
    """Return the model's checked predictions. One that is not a recsys model never sees the targets."""
    rows = test if is_recsys_model(model) else test.unlabelled()
    predicted = np.asarray(model.predict(rows), np.float64)
    if predicted.shape != (len(test),) or not np.isfinite(predicted).all():
        raise InputError(f"{type(model).__name__}.predict must return one finite number for each of {len(test):,} rows")
    return predicted


def medians(model: Any, train: Dataset, test: Dataset, predicted: np.ndarray) -> np.ndarray:
    """Return the predictive medians or, for a model with no distribution, the level nearest each prediction."""
    if has_distribution(model):
        return model.predict(test, point="median")
    return Scale.of(train.y, train.schema).nearest(predicted)


def errors(schema: Schema, y: np.ndarray, predicted: np.ndarray, weight: np.ndarray | None) -> dict[str, float]:
    """Return MAE and RMSE for ratings, and log loss and AUC for a target with two outcomes."""
    if not len(y) or (weight is not None and not weight.any()):
        raise InputError("there are no test rows")
    measures: dict[str, Callable[..., float]] = {}
    if schema.task is not Task.CLICKS:
        measures |= {"mae": mae, "rmse": rmse}
    if schema.binary:
        measures |= {"logloss": log_loss, "auc": auc}
    return {name: measure(y, predicted, weight) for name, measure in measures.items()}


def error_parts(test: Dataset, predicted: np.ndarray, median: np.ndarray | None) -> Parts:
    """Return each row's part in each of the `errors`, and in the MAE of any `median` predictions."""
    y = test.y
    weight = np.ones(len(y)) if test.weights is None else test.weights
    values: dict[str, np.ndarray] = {}
    if median is not None:
        values |= {"mae": np.abs(y - predicted), "mae_median": np.abs(y - median), "rmse": (y - predicted) ** 2}
    if test.schema.binary:
        values |= {"logloss": log_losses(y, predicted), "auc": auc_parts(y, predicted, weight)}
    return Parts(test.frame, weight, {name: weight * np.nan_to_num(each) for name, each in values.items()})


def is_cold(catalog: Catalog, test: Dataset) -> np.ndarray:
    """Return which rows have a user or an item that the catalog lacks."""
    return catalog.find(test.frame).min(axis=1) < 0


def calibration(y: np.ndarray, predicted: np.ndarray, bins: int = 10) -> pd.DataFrame:
    """Return the mean prediction and the mean outcome in each of `bins` equally full bins."""
    rank = np.argsort(np.argsort(predicted, kind="stable"))
    groups = pd.DataFrame({"predicted": predicted, "observed": y}).groupby(rank * bins // len(y))
    return groups.mean().assign(rows=groups.size()).reset_index(drop=True)
