"""Several models on the same splits: their accuracy and their time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import pandas as pd

from recsys.data.dataset import Dataset
from recsys.data.inputs import later_rows, training_rows
from recsys.data.splits import assign_folds
from recsys.errors import InputError, unknown, warn
from recsys.evaluation.contest import Contest
from recsys.evaluation.defaults import (
    Split,
    list_length_for,
    reported_measures,
    require_measure,
    usual_measures,
    usual_models,
    usual_split,
)
from recsys.evaluation.estimates import Estimate
from recsys.evaluation.jobs import run_jobs
from recsys.evaluation.measuring import ListScope, fit_and_measure
from recsys.evaluation.specs import ModelSpec, model_specs, suited_specs
from recsys.evaluation.units import list_units, unit_sums
from recsys.models.list_model import require_order
from recsys.progress import track

_SUMS = "sums"  # the column of each run's `UnitSums`, which callers do not see


class _Folds:
    """The splits of a cross-validation. Each is made when asked for, so a worker is sent the rows only once."""

    def __init__(self, *, data: Dataset, count: int, by: str, seed: int) -> None:
        self.data = data
        self.count = count
        self.by = by
        self.fold_of_row = assign_folds(data, count, by, seed)

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, fold: int) -> Split:
        is_test = self.fold_of_row == fold
        return Split(self.data.take(~is_test), self.data.take(is_test), description=f"fold {fold}", by=self.by)


class _Plan(NamedTuple):
    """What all the runs of a comparison share."""

    splits: _Folds | list[Split]
    top: int | None  # the length of the lists to judge, or None to measure predictions
    order: str
    has_intervals: bool  # whether each run's `UnitSums` are needed
    skips_refusals: bool  # whether a model that refuses the data is left out, instead of ending it all


class _Run(NamedTuple):
    """One model on one split."""

    place: int  # of the model among the others, since runs finish in any order
    spec: ModelSpec
    fold: int


def _measure(plan: _Plan, run: _Run) -> dict[str, Any]:
    split = plan.splits[run.fold]
    train, test = run.spec.view(split.train), run.spec.view(split.test)
    labels = {"place": run.place, "model": run.spec.name, "fold": run.fold}
    try:
        measured = fit_and_measure(run.spec.build(), train, test, top=plan.top, scope=ListScope.of(split, plan.order))
    except InputError as error:
        if not plan.skips_refusals:
            raise
        return labels | {"refusal": str(error)}
    record = labels | measured.scores_with_median() | measured.seconds
    if plan.has_intervals:
        record[_SUMS] = unit_sums(measured.parts(), list_units(split.by))
    return record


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


def _run(
    data: Dataset,
    models: Any,
    splits: _Folds | list[Split],
    *,
    metrics: list[str],
    top: int | None,
    order: str,
    client: Any,
    reference: str | None = None,
    has_intervals: bool = True,
) -> pd.DataFrame:
    """Measure the given models, or else the usual ones, all in the same way."""
    require_order(order)
    specs = [] if models is None else model_specs(models)
    top = list_length_for(data, top, metrics, (spec.build() for spec in specs))
    for metric in metrics:
        require_measure(metric, reported_measures(data.schema, by_lists=top is not None))
    specs = specs or suited_specs(usual_models(data, by_lists=top is not None), data)
    names = [spec.name for spec in specs]
    if reference is not None and reference not in names:
        raise unknown("reference model", reference, names)
    # Not every ranking model suits every size of catalogue, and the caller may have asked for none by name.
    skips_refusals = models is None and top is not None
    return _measure_all(specs, _Plan(splits, top, order, has_intervals, skips_refusals), client)


def _listed(metric: str | Sequence[str] | None) -> list[str]:
    if metric is None:
        return []
    return [metric] if isinstance(metric, str) else list(dict.fromkeys(metric))


def _uncertainty(runs: pd.DataFrame, metric: str, reference: str | None) -> pd.DataFrame:
    """Return each model's interval, and its paired difference from the reference, or else from the best model."""
    estimates = {}
    for model, folds in runs.set_index("fold").groupby("model", sort=False):
        estimates[str(model)] = Estimate.of(metric, folds[metric].to_dict(), folds[_SUMS].to_dict())
    contest = Contest(metric, {None: estimates})
    if reference is None or reference not in estimates:  # it may have refused the data
        reference = contest.ranking(None)[0]
    rows = []
    for model, estimate in estimates.items():
        row = estimate.interval(metric)
        del row[metric]
        if model != reference:
            row |= contest.difference(None, model, reference, f"{metric}_difference")
            del row["p"]
            row[f"{metric}_p"] = row.pop("p_adjusted")
        rows.append(row)
    columns = ("low", "high", "difference", "difference_low", "difference_high", "p")
    return pd.DataFrame(rows, columns=[f"{metric}_{column}" for column in columns])


def cross_validate(
    models: Any,
    data: Any,
    folds: int = 5,
    *,
    by: str = "random",
    metric: str | None = None,
    top: int | None = None,
    order: str = "best",
    seed: int = 0,
    client: Any = None,
) -> pd.DataFrame:
    """Measure models on each of several disjoint test sets, which together hold every row.

    Args:
        models: One model or several, as for `compare`; None for the usual ones.
        data: A Dataset, a table or a file.
        folds: The number of test sets.
        by: What stays within one fold: "random", "pair", "user" or "item", as in `Dataset.kfold`.
        metric: A measure that must be among the columns. One of lists, such as "ndcg", has every model's lists judged.
        top: Judge lists of this length, as for `compare`.
        order: As for `compare`.
        seed: Fixes the folds.
        client: A Dask client, to fit the models on its cluster.

    Returns:
        A frame with a row for each `model` and `fold`, and the measures and times of `compare`.

    Example:
        >>> recsys.cross_validate("baseline", recsys.synthetic(50, 40, 800), folds=3)["fold"].tolist()
        [0, 1, 2]
    """
    splits = _Folds(data=training_rows(data), count=folds, by=by, seed=seed)
    metrics = _listed(metric)
    return _run(splits.data, models, splits, metrics=metrics, top=top, order=order, client=client, has_intervals=False)


def compare(
    data: Any,
    models: Any = None,
    *,
    test: Any = None,
    folds: int | None = None,
    by: str | None = None,
    metric: str | Sequence[str] | None = None,
    reference: str | None = None,
    top: int | None = None,
    order: str = "best",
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
        metric: The measure, or a list of them, to give intervals for; by default RMSE, log loss, NDCG or F1. One of
            lists, such as "ndcg", has every model's lists judged.
        reference: The name of the model from which the others' differences are taken; by default the best.
        top: Judge lists of this length, as `evaluate_ranking` does, instead of predictions.
        order: For our rating models' lists, "best" or "prediction", as in `recommend`. Other people's go by prediction.
        seed: Fixes the split.
        client: A Dask client, to fit the models on its cluster.

    Returns:
        A frame with a row for each `model`: the measures of `evaluate`, `mae_median` for ratings, `fit_seconds` and
        `predict_seconds`. With folds, each measure M has its standard deviation over them, `M_std`. Each `metric` M has
        a 95% interval, from `M_low` to `M_high`; its paired `M_difference` from the reference, with `M_difference_low`
        and `M_difference_high`; and that difference's p-value `M_p`, corrected for all the pairs of models.
        Its `attrs["split"]` says what the models were tested on, and `attrs["top"]` is the length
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

    runs = _run(data, models, splits, metrics=_listed(metric), reference=reference, top=top, order=order, client=client)
    by_lists = runs.attrs["top"] is not None
    by_model = runs.drop(columns=["fold", _SUMS]).groupby("model", sort=False)
    parts = [by_model.mean().reset_index()]
    if folds is not None:
        measures = [name for name in reported_measures(data.schema, by_lists=by_lists) if name in runs]
        parts.append(by_model[measures].std().add_suffix("_std").reset_index(drop=True))
    for name in _listed(metric) or usual_measures(data.schema, by_lists=by_lists)[:1]:
        parts.append(_uncertainty(runs, name, reference))
    table = pd.concat(parts, axis=1)
    description = splits[0].description if folds is None else f"the mean of {folds} folds"
    table.attrs = runs.attrs | {"split": description}
    return table
