"""Several models on the same splits: accuracy and time."""

from __future__ import annotations

from itertools import islice
from typing import Any

import pandas as pd

from recsys.data.dataset import Dataset
from recsys.data.inputs import later_rows, training_rows
from recsys.errors import InputError
from recsys.evaluation.entrants import Entrant, entrants
from recsys.evaluation.jobs import run_jobs, timed
from recsys.evaluation.metrics import evaluate, medians
from recsys.measures import mae
from recsys.progress import track

RATING_MODELS = ("baseline", "user-knn", "item-knn", "mf-sgd", "mf-als", "mf-mcmc", "fm-sgd", "fm-als", "fm-mcmc")
CLICK_MODELS = ("lr", "poly2", "fm", "ffm")
TAG_MODELS = ("most-used-tags", "pitf")


def usual_models(data: Dataset) -> tuple[str, ...]:
    if "tag" in data.schema.roles:
        return TAG_MODELS
    return RATING_MODELS if data.schema.is_ratings and data.has_pairs else CLICK_MODELS


def usual_split(data: Dataset, by: str | None = None, seed: int = 0) -> tuple[Dataset, Dataset, str]:
    """(train, test, how). Unless `by` says otherwise: the first published fold, a click log's
    latest fifth, or a random fifth."""
    if by in data.fold_names or (by is None and data.fold_names):
        return *data.fold(by or data.fold_names[0]), f"fold {by or data.fold_names[0]}"
    if by is None:
        timed_log = (
            not data.schema.is_ratings and "time" in data.schema.roles and data.frame["timestamp"].nunique() >= 5
        )
        by = "time" if timed_log else "random"
    return *data.split(0.2, by=by, seed=seed), "the latest 20%" if by == "time" else f"20% held out by {by}"


def _measure(shared: tuple[Dataset, Dataset | None, dict[str, Any]], task: tuple[int, Entrant, int]) -> dict[str, Any]:
    (train, test, folding), (place, entrant, fold) = shared, task
    if test is None:
        train, test = next(islice(train.kfold(**folding), fold, None))
    record: dict[str, Any] = {"place": place, "model": entrant.name, "fold": fold}
    train, test, model, seconds = entrant.view(train), entrant.view(test), entrant.fresh(), {}  # type: ignore[var-annotated]
    with timed(seconds, "fit_seconds"):
        model.fit(train)
    with timed(seconds, "predict_seconds"):
        record |= evaluate(model, test)
    if "mae" in record:
        record["mae_median"] = mae(test.y, medians(model, train, test), test.weights)
    return record | seconds


def cross_validate(
    models: Any, data: Any, folds: int = 5, *, by: str = "random", seed: int = 0, client: Any = None
) -> pd.DataFrame:
    """A row of errors and times for each model and each of `folds` disjoint test sets."""
    data = training_rows(data)
    folding: dict[str, Any] = {"folds": folds, "by": by, "seed": seed}
    data.kfold(**folding)  # refuses impossible folds before any work
    return _run(entrants(models), (data, None, folding), folds, client)


def _run(
    models: list[Entrant], shared: tuple[Dataset, Dataset | None, dict[str, Any]], folds: int, client: Any
) -> pd.DataFrame:
    tasks = [(place, entrant, fold) for place, entrant in enumerate(models) for fold in range(folds)]
    records = list(track(run_jobs(_measure, shared, tasks, client=client), "fitting models", len(tasks)))
    return pd.DataFrame(records).sort_values(["place", "fold"], ignore_index=True).drop(columns="place")


def compare(
    data: Any,
    models: Any = None,
    *,
    test: Any = None,
    folds: int | None = None,
    by: str | None = None,
    seed: int = 0,
    client: Any = None,
) -> pd.DataFrame:
    """A row of errors and times for each model. `attrs["split"]` says what they were tested on.

    Args:
        models: Names such as "fm-als", models, or a dict of them; by default the usual ones for
            ratings, clicks or tags.
        test, folds, by: Test on these rows, or average over folds, or split this way (or by this
            published fold). By default, see `usual_split`.
    """
    data = training_rows(data)
    chosen = entrants(usual_models(data) if models is None else models)
    if test is not None and (folds or by):
        raise InputError("give either test rows or a way to split, not both")
    if folds is not None:
        table = cross_validate(chosen, data, folds, by=by or "random", seed=seed, client=client)
        how = f"the mean of {folds} folds"
    else:
        if test is None:
            data, test, how = usual_split(data, by, seed)
        else:
            test, how = later_rows(test, data.schema, labelled=True), "the given test rows"
        table = _run(chosen, (data, test, {}), 1, client)
    table = table.drop(columns="fold").groupby("model", sort=False).mean().reset_index()
    table.attrs["split"] = how
    return table
