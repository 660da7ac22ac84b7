"""Several models on the same splits: their accuracy and their time."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import pandas as pd

from recsys.data.dataset import Dataset
from recsys.data.inputs import later_rows, training_rows
from recsys.errors import InputError, warn
from recsys.evaluation.defaults import Split, list_length, usual_models, usual_split
from recsys.evaluation.jobs import run_jobs
from recsys.evaluation.measuring import fit_and_measure
from recsys.evaluation.specs import ModelSpec, model_specs, suited_specs
from recsys.progress import track


@dataclass(frozen=True, kw_only=True)
class _Folds:
    """The splits of a cross-validation. Each is made when asked for, so a worker is sent the rows only once."""

    data: Dataset
    count: int
    by: str
    seed: int

    def __post_init__(self) -> None:
        self.data.kfold(self.count, by=self.by, seed=self.seed)  # refuses impossible folds before any work

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, fold: int) -> Split:
        train, test = next(islice(self.data.kfold(self.count, by=self.by, seed=self.seed), fold, None))
        return Split(train, test, description=f"fold {fold}")


class _Plan(NamedTuple):
    """What all the runs of a comparison share."""

    splits: _Folds | list[Split]
    top: int | None  # the length of the lists to judge, or None to measure predictions
    skips_refusals: bool = False  # whether a model that refuses the data is left out, instead of ending it all


class _Run(NamedTuple):
    """One model on one split."""

    place: int  # of the model among the others, since runs finish in any order
    spec: ModelSpec
    fold: int


def _measure(plan: _Plan, run: _Run) -> dict[str, Any]:
    train, test, _ = plan.splits[run.fold]
    labels = {"place": run.place, "model": run.spec.name, "fold": run.fold}
    try:
        measured = fit_and_measure(run.spec.build(), run.spec.view(train), run.spec.view(test), top=plan.top)
    except InputError as error:
        if not plan.skips_refusals:
            raise
        return labels | {"refusal": str(error)}
    return labels | measured.scores_with_median() | measured.seconds


def _without_refusals(records: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Leave out each model that refused any split, with a warning. If all did, the fault is the data's."""
    refusals = {record["model"]: record["refusal"] for record in records if "refusal" in record}
    kept = [record for record in records if record["model"] not in refusals]
    if not kept:
        raise InputError(next(iter(refusals.values())))
    for model, refusal in refusals.items():
        warn(f"{model} is left out: {refusal}")
    return kept


def _measure_all(specs: list[ModelSpec], plan: _Plan, client: Any) -> pd.DataFrame:
    """Return a row for each model and split."""
    runs = [_Run(place, spec, fold) for place, spec in enumerate(specs) for fold in range(len(plan.splits))]
    records = list(track(run_jobs(_measure, plan, runs, client=client), "fitting models", len(runs)))
    table = pd.DataFrame(_without_refusals(records))
    table = table.sort_values(["place", "fold"], ignore_index=True).drop(columns="place")
    table.attrs["top"] = plan.top
    return table


def _run(data: Dataset, models: Any, splits: _Folds | list[Split], *, top: int | None, client: Any) -> pd.DataFrame:
    """Measure the given models, or else the usual ones, all in the same way."""
    if models is not None:
        specs = model_specs(models)
        top = list_length(data, top, (spec.build() for spec in specs))
        return _measure_all(specs, _Plan(splits, top), client)
    top = list_length(data, top)
    specs = suited_specs(usual_models(data, by_lists=top is not None), data)
    # Not every ranking model suits every size of catalogue, and the caller did not ask for any by name.
    return _measure_all(specs, _Plan(splits, top, skips_refusals=top is not None), client)


def cross_validate(
    models: Any,
    data: Any,
    folds: int = 5,
    *,
    by: str = "random",
    top: int | None = None,
    seed: int = 0,
    client: Any = None,
) -> pd.DataFrame:
    """Measure models on each of several disjoint test sets, which together hold every row.

    Args:
        models: One model or several, as for `compare`; None for the usual ones.
        data: A Dataset, a table or a file.
        folds: The number of test sets.
        by: What stays within one fold: "random", "pair", "user" or "item", as in `Dataset.kfold`.
        top: Judge lists of this length, as for `compare`.
        seed: Fixes the folds.
        client: A Dask client, to fit the models on its cluster.

    Returns:
        A frame with a row for each `model` and `fold`, and the columns of `compare`.

    Example:
        >>> recsys.cross_validate("baseline", recsys.synthetic(50, 40, 800), folds=3)["fold"].tolist()
        [0, 1, 2]
    """
    splits = _Folds(data=training_rows(data), count=folds, by=by, seed=seed)
    return _run(splits.data, models, splits, top=top, client=client)


def compare(
    data: Any,
    models: Any = None,
    *,
    test: Any = None,
    folds: int | None = None,
    by: str | None = None,
    top: int | None = None,
    seed: int = 0,
    client: Any = None,
) -> pd.DataFrame:
    """Fit several models on the same rows, and measure them on the same test rows.

    By default the test rows are the data's first published fold, the latest fifth of a log of events or
    clicks that has times, or else a random fifth. On a log of events, or if any of the models only ranks, it is
    every model's top 10 that is judged.

    Args:
        data: A Dataset, a table or a file.
        models: Names such as "fm-als" or "mf:rank=8", models, or classes or functions that make one; in a list, or
            in a dict by name. By default, the usual ones for the data's task. A usual model that cannot use the
            weights, or that ranks and cannot fit the data, as for want of memory, is left out with a warning.
        test: Rows to test on. All of `data` then trains.
        folds: Cross-validate with this many folds, and average over them.
        by: A way to split, as in `Dataset.split`, or the name of a published fold.
        top: Judge lists of this length, as `evaluate_ranking` does, instead of predictions.
        seed: Fixes the split.
        client: A Dask client, to fit the models on its cluster.

    Returns:
        A frame with a row for each `model`: the measures of `evaluate`, `mae_median` for ratings, `fit_seconds` and
        `predict_seconds`. Its `attrs["split"]` says what the models were tested on, and `attrs["top"]` is the length
        of the lists that were judged, or None.

    Example:
        >>> table = recsys.compare(recsys.synthetic(50, 40, 800), ["baseline", recsys.UserKNN(neighbors=10)])
        >>> table["model"].tolist(), table.attrs["split"]
        (['baseline', 'user-knn:neighbors=10'], '20% held out by random')
    """
    data = training_rows(data)
    if test is not None and (folds or by):
        raise InputError("give either test rows or a way to split, not both")

    splits: _Folds | list[Split]
    if folds is not None:
        splits = _Folds(data=data, count=folds, by=by or "random", seed=seed)
    elif test is not None:
        splits = [Split(data, later_rows(test, data.schema, labelled=True), description="the given test rows")]
    else:
        splits = [usual_split(data, by, seed)]

    table = _run(data, models, splits, top=top, client=client)
    means = table.drop(columns="fold").groupby("model", sort=False).mean().reset_index()
    description = splits[0].description if folds is None else f"the mean of {folds} folds"
    means.attrs = table.attrs | {"split": description}
    return means
