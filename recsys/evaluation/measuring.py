"""Measuring a model on test rows. Comparisons, tuning and studies all go through `fit_and_measure`."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recsys.data.dataset import Dataset
from recsys.data.ids import Vocabulary
from recsys.data.inputs import is_stream, later_rows, training_rows
from recsys.data.schema import Task
from recsys.evaluation.capabilities import labelled_rows, only_ranks, training_of
from recsys.evaluation.defaults import LIST_LENGTH, TAGS_PER_POST, Split
from recsys.evaluation.external.surprise_model import adapted
from recsys.evaluation.jobs import timed
from recsys.evaluation.metrics import error_parts, errors, is_cold, medians, predictions
from recsys.evaluation.ranking.asking import lists_of
from recsys.evaluation.ranking.measures import list_measures, list_parts
from recsys.evaluation.ranking.table import for_everyone, read_truth, training_summary
from recsys.evaluation.tags import tag_parts, tag_quality
from recsys.evaluation.units import Parts
from recsys.lists.selection import require_count
from recsys.measures import mae
from recsys.models.protocols import RankingModel, RatingModel, TagModel
from recsys.models.tags.base import triples


class _Scores(NamedTuple):
    values: dict[str, float]
    predicted: np.ndarray | None = None  # for each row, if it was predictions that were measured
    parts: Callable[[], Parts] | None = None  # if it was anything else; they are made only on request


class ListScope(NamedTuple):
    """What the judged lists may hold, beside leaving out each user's training items, and in which order."""

    withheld: pd.DataFrame | None = None  # rows that are neither trained on nor tested, whose items are left out too
    candidates: pd.Series | None = None  # the only items to rank
    order: str = "best"  # of a rating model's lists

    @classmethod
    def of(cls, split: Split, order: str = "best") -> ListScope:
        """Return the scope of a plain split. Items that it holds out whole are ranked alone, or no list could hit."""
        return cls(candidates=split.test.frame["item"] if split.by == "item" else None, order=order)


_EVERY_ITEM = ListScope()


def _prediction_scores(model: Any, chunks: Iterable[Dataset]) -> _Scores:
    training = training_of(model)
    catalog = training and training.catalog
    targets, predicted, weights = [], [], []
    cold_rows = 0
    for chunk in chunks:
        targets.append(chunk.y)
        predicted.append(predictions(model, chunk))
        weights.append(np.ones(len(chunk)) if chunk.weights is None else chunk.weights)
        if catalog:
            cold_rows += int(is_cold(catalog, chunk).sum())
    all_predicted = np.concatenate(predicted)
    values = errors(chunk.schema, np.concatenate(targets), all_predicted, np.concatenate(weights))
    if catalog:
        values["cold_rows"] = cold_rows
    return _Scores(values, all_predicted)


def _joined(chunks: Iterable[Dataset]) -> Dataset:
    first, *others = chunks
    whole = copy.copy(first)
    whole.frame = pd.concat([chunk.frame for chunk in (first, *others)], ignore_index=True)
    return whole


def _list_scores(model: Any, test: Dataset, train: Any, n: int, scope: ListScope) -> _Scores:
    require_count(n)
    truth = read_truth(test, training_summary(model, train), exclude_seen=True)
    cold_counts = truth.cold_counts()
    candidates = None
    if scope.candidates is not None:
        truth, candidates = for_everyone(truth, Vocabulary.learn(scope.candidates)[0])
    if scope.withheld is not None:
        truth = truth.withholding(scope.withheld)
    lists = lists_of(model, truth, n, candidates=candidates, order=scope.order)
    return _Scores(list_measures(lists, truth, n) | cold_counts, parts=partial(list_parts, lists, truth, n))


def _scores(
    model: Any,
    chunks: Iterable[Dataset],
    *,
    n: int | None,
    train: Any,
    by_lists: bool = False,
    scope: ListScope = _EVERY_ITEM,
) -> _Scores:
    """Measure a fitted model on the chunks of the test rows, in the way that suits both."""
    chunks = iter(chunks)
    first = next(chunks)
    chunks = chain([first], chunks)
    task = first.schema.task
    if task is Task.TAGS and (isinstance(model, TagModel) or not isinstance(model, RatingModel | RankingModel)):
        posts = triples(_joined(chunks)).frame
        parts = tag_parts(model, posts, TAGS_PER_POST if n is None else n)
        return _Scores(tag_quality(parts), parts=lambda: parts)
    if by_lists or task is Task.EVENTS or only_ranks(model):
        return _list_scores(model, _joined(chunks), train, LIST_LENGTH if n is None else n, scope)
    return _prediction_scores(model, chunks)


def evaluate(model: Any, test: Any, *, n: int | None = None, train: Any = None) -> dict[str, float]:
    """Measure a fitted model on test rows.

    Args:
        model: A fitted model: one of ours, or any that meets `RatingModel`, `RankingModel` or `TagModel`.
        test: A Dataset, a table or a file; for a recsys model, also a stream. Errors are weighted if its rows are.
        n: The length of the lists that are judged; by default 10 items, or 5 tags.
        train: The rows that a ranking model of your own was fitted on.

    Returns:
        `mae` and `rmse` for ratings, and `logloss` and `auc` for clicks. `cold_rows` counts the rows whose user or
        item a recsys model had no training rows of; they are predicted and measured like any other.
        On a log, or for a model that only ranks: the measures of `evaluate_ranking`, `cold_users` and `cold_items`.
        For tags: `precision`, `recall` and `f1`.

    Example:
        >>> train, test = recsys.synthetic(50, 40, 800).split(0.2)
        >>> list(recsys.evaluate(recsys.Baseline().fit(train), test))
        ['mae', 'rmse', 'cold_rows']
        >>> "ndcg" in recsys.evaluate(recsys.Popular().fit(train), test)
        True
    """
    model = adapted(model)
    training = training_of(model)
    if training is None and train is not None:
        train = training_rows(train)
        chunks: Iterable[Dataset] = [later_rows(test, train.schema, labelled=True)]
    elif training is not None and is_stream(test):
        chunks = test.chunks(training.schema)
    else:
        chunks = [labelled_rows(model, test)]
    return _scores(model, chunks, n=n, train=train).values


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """A model that was fitted on some rows and measured on others."""

    model: Any
    train: Dataset
    test: Dataset
    scores: dict[str, float]  # as `evaluate` gives them
    seconds: dict[str, float]  # `fit_seconds` and `predict_seconds`
    predicted: np.ndarray | None  # for each test row, if it was predictions that were measured
    list_parts: Callable[[], Parts] | None  # if it was lists of items or tags

    @cached_property
    def medians(self) -> np.ndarray:
        """The median prediction of each test row. It costs a second pass, so it is made only on request."""
        assert self.predicted is not None
        return medians(self.model, self.train, self.test, self.predicted)

    def scores_with_median(self) -> dict[str, float]:
        """Return the scores and, for ratings, `mae_median`: the MAE of the predictions that minimise it."""
        if "mae" not in self.scores:
            return dict(self.scores)
        return self.scores | {"mae_median": mae(self.test.y, self.medians, self.test.weights)}

    def parts(self) -> Parts:
        """Return what each test row adds to the scores."""
        if self.list_parts is not None:
            return self.list_parts()
        assert self.predicted is not None
        return error_parts(self.test, self.predicted, self.medians if "mae" in self.scores else None)


def fit_and_measure(
    model: Any, train: Dataset, test: Dataset, *, top: int | None = None, scope: ListScope = _EVERY_ITEM
) -> Measurement:
    """Fit a model in place, measure it on the test rows, and time both. With `top`, lists that long are judged."""
    seconds: dict[str, float] = {}
    with timed(seconds, "fit_seconds"):
        model.fit(train)
    with timed(seconds, "predict_seconds"):
        scores = _scores(model, [test], n=top, train=train, by_lists=top is not None, scope=scope)
    return Measurement(
        model=model,
        train=train,
        test=test,
        scores=scores.values,
        seconds=seconds,
        predicted=scores.predicted,
        list_parts=scores.parts,
    )
