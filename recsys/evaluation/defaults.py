"""The models, the measures and the split that suit each task."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from recsys.data.dataset import Dataset
from recsys.data.schema import Schema, Task
from recsys.errors import InputError, unknown
from recsys.evaluation.capabilities import only_ranks
from recsys.lists.selection import require_count
from recsys.models.names import MODELS

TEST_SHARE = 0.2
LIST_LENGTH = 10
TAGS_PER_POST = 5
LIST_MEASURES = ("ndcg", "recall", "precision", "hit_rate", "map", "mrr")
LOWER_IS_BETTER = ("rmse", "mae", "mae_median", "logloss")
WHOLE_LIST_MEASURES = ("coverage", "novelty")  # of all the lists together, so they have no intervals

_PREDICTION_MEASURES = (*LOWER_IS_BETTER, "auc")
_RANKING_MODELS = ("popular", "ease", "ials", "bpr", "recommender")
_FEWEST_TIMES = 5  # with fewer distinct times, the latest fifth of a log is no fifth at all


@dataclass(frozen=True, kw_only=True)
class TaskDefaults:
    """What the harness does with one kind of data, unless it is told otherwise."""

    model: str  # the one to fit
    compared: tuple[str, ...]  # the models of a comparison
    compared_by_lists: tuple[str, ...] = ()  # likewise, when their top-N lists are judged
    measures: tuple[str, ...]  # the first is the one that tuning goes by
    tests_latest: bool = False  # whether rows that have times are split by them


DEFAULTS = {
    Task.RATINGS: TaskDefaults(
        model="fm",
        compared=("baseline", "user-knn", "item-knn", "mf-sgd", "mf-als", "mf-mcmc", "fm-sgd", "fm-als", "fm-mcmc"),
        compared_by_lists=(*_RANKING_MODELS, "mf", "fm"),
        measures=("rmse", "mae"),
    ),
    Task.CLICKS: TaskDefaults(
        model="fm",
        compared=("lr", "poly2", "fm", "ffm"),
        compared_by_lists=(*_RANKING_MODELS, "fm"),
        measures=("logloss", "auc"),
        tests_latest=True,
    ),
    Task.EVENTS: TaskDefaults(
        model="recommender",
        compared=_RANKING_MODELS,
        compared_by_lists=_RANKING_MODELS,
        measures=LIST_MEASURES,
        tests_latest=True,
    ),
    Task.TAGS: TaskDefaults(model="pitf", compared=("most-used-tags", "pitf"), measures=("f1", "precision", "recall")),
}


def list_length(data: Dataset, top: int | None, models: Iterable[Any] = ()) -> int | None:
    """Return the length of the lists to judge, of items or of tags, or None if predictions are measured instead.

    Lists are judged on request, on rows that have no target, and whenever one of the models can do nothing else.
    """
    if top is not None:
        require_count(top, "top")
        if not data.has_pairs:
            raise InputError("lists need a user and an item column; name them with the user and item options")
        return top
    if data.schema.task is Task.TAGS and not data.is_labelled:
        return TAGS_PER_POST
    if data.schema.task is Task.EVENTS or any(map(only_ranks, models)):
        return LIST_LENGTH
    return None


def list_length_for(data: Dataset, top: int | None, metrics: Iterable[str | None], models: Iterable[Any]) -> int | None:
    """Return `list_length`, given that a measure of lists among `metrics` asks for lists too."""
    is_of_lists = any(metric in LIST_MEASURES + WHOLE_LIST_MEASURES for metric in metrics)
    if top is None and is_of_lists and data.schema.task is not Task.TAGS:
        top = LIST_LENGTH
    return list_length(data, top, models)


def usual_models(data: Dataset, *, by_lists: bool) -> list[str]:
    """Return the names of the models that are compared on this data."""
    task = data.schema.task
    if task is Task.RATINGS and not data.has_pairs:
        task = Task.CLICKS  # its models need no user and item
    if by_lists and DEFAULTS[task].compared_by_lists:
        return [name for name in DEFAULTS[task].compared_by_lists if name in MODELS]
    return list(DEFAULTS[task].compared)


def usual_measures(schema: Schema, *, by_lists: bool) -> tuple[str, ...]:
    """Return the measures that suit this data, the main one first. Ratings of 0 and 1 get those of clicks too."""
    if by_lists and schema.task is not Task.TAGS:
        return LIST_MEASURES
    measures = DEFAULTS[schema.task].measures
    if schema.task is Task.RATINGS and schema.binary:
        return measures + DEFAULTS[Task.CLICKS].measures
    return measures


def reported_measures(schema: Schema, *, by_lists: bool) -> tuple[str, ...]:
    """Return all the measures of a comparison or a study, the main one first."""
    measures = usual_measures(schema, by_lists=by_lists)
    if measures == LIST_MEASURES:
        return measures + WHOLE_LIST_MEASURES
    if "mae" in measures:
        return ("mae", "mae_median", *(name for name in measures if name != "mae"))
    return measures


def require_measure(metric: str, measures: Sequence[str]) -> None:
    """Raise `InputError` unless `metric` is one of `measures`."""
    if metric in measures:
        return
    if metric in _PREDICTION_MEASURES and LIST_MEASURES[0] in measures:
        raise InputError(
            f"{metric} measures predictions, but here lists are judged, as they are on a log of events, beside a model "
            f"that only ranks, with top, or for a metric of lists; the choices are: {', '.join(measures)}"
        )
    if metric in _PREDICTION_MEASURES + LIST_MEASURES + WHOLE_LIST_MEASURES:
        raise InputError(f"the metric {metric} does not apply here; the choices are: {', '.join(measures)}")
    raise unknown("metric", metric, measures)


class Split(NamedTuple):
    """Training rows and test rows."""

    train: Dataset
    test: Dataset
    description: str  # of the test rows. Stored studies hold this text, and resume only if it is the same
    by: str | None = None  # the way in which they were chosen, if it is one of `Dataset.split`'s


def is_timed_log(data: Dataset) -> bool:
    """Return whether these are events or clicks whose latest rows are the ones to test on."""
    if not DEFAULTS[data.schema.task].tests_latest or "time" not in data.schema.roles:
        return False
    return data.frame["timestamp"].nunique() >= _FEWEST_TIMES


def usual_split(data: Dataset, by: str | None = None, seed: int = 0) -> Split:
    """Split as `by` says, or else hold out the first published fold, a log's latest fifth, or a random fifth."""
    if by is None and data.fold_names:
        by = data.fold_names[0]
    if by is None:
        by = "time" if is_timed_log(data) else "random"
    if by in data.fold_names:
        return Split(*data.fold(by), description=f"fold {by}")
    description = f"the latest {TEST_SHARE:.0%}" if by == "time" else f"{TEST_SHARE:.0%} held out by {by}"
    return Split(*data.split(TEST_SHARE, by=by, seed=seed), description=description, by=by)
