"""A model's lists beside those of popularity."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from recsys.data.dataset import Dataset
from recsys.data.ids import Vocabulary
from recsys.data.inputs import effective_weights, later_rows, training_rows
from recsys.data.schema import ITEM, USER, Schema
from recsys.errors import InputError
from recsys.evaluation.capabilities import is_recsys_model, require_ranking_model, training_of
from recsys.evaluation.defaults import LIST_LENGTH
from recsys.evaluation.external.surprise_model import SurpriseModel, adapted
from recsys.evaluation.ranking.asking import lists_of
from recsys.evaluation.ranking.measures import list_measures
from recsys.evaluation.ranking.negatives import with_negatives
from recsys.evaluation.ranking.truth import Truth
from recsys.limits import require_memory
from recsys.lists.given_ids import distinct_ids
from recsys.lists.selection import require_count
from recsys.models.ranking.popular import Popular
from recsys.models.rows import doubt_ids
from recsys.models.training_data import TrainingData
from recsys.sparse import Sparse

_BYTES_PER_CANDIDATE = 64


def training_summary(model: Any, train: Any) -> TrainingData:
    """Return who had what in the training rows: from `train` if it is given, or else as the model remembers it."""
    require_ranking_model(model)
    remembered = training_of(model)
    if train is None:
        if is_recsys_model(model) and len(model.training_.entities.pairs):
            return model.training_
        name = model.name if isinstance(model, SurpriseModel) else type(model).__name__
        raise InputError(f"this {name} does not keep the rows that it was fitted on; give them as train=")
    rows = training_rows(train) if remembered is None else later_rows(train, remembered.schema, labelled=True)
    rows, _ = effective_weights(rows)
    if not rows.has_pairs or not len(rows):
        raise InputError("lists need training rows with a user and an item; name them with the user and item options")
    return TrainingData.of(rows, uses_context=False).with_events(rows)


def read_truth(test: Any, training: TrainingData, *, exclude_seen: bool, threshold: float | None = None) -> Truth:
    """Read the test rows as the training rows were read, and find what is relevant in them."""
    # Lists are not made in the test rows' context, so it may be missing.
    schema = replace(training.schema, uses_context=False)
    rows = later_rows(test, schema, labelled=True)
    doubt_ids(training, training.indexed(rows))
    return Truth.of(rows, training, exclude_seen=exclude_seen, threshold=threshold)


def _baselines(training: TrainingData) -> dict[str, Popular]:
    """Return the popularity models, by name, as they would be fitted on the training rows.

    A model file of format 1 does not say which rows were liked, so there all count; as they do if none was.
    """
    catalog, events = training.entities, training.kept_events
    columns = {
        "user": catalog.ids[USER].labels[catalog.pairs[:, USER]],
        "item": catalog.ids[ITEM].labels[catalog.pairs[:, ITEM]],
    }
    models = {"most popular": Popular()}
    if events is not None:
        if events.liked.any():
            columns["target"] = events.liked
        if events.weight is not None:
            columns["weight"] = events.weight
        if events.seconds is not None and not np.isnan(events.seconds).all():
            columns["time"] = events.seconds
            models["recently popular"] = Popular(recent=True)
    described = pd.DataFrame({"item": catalog.item_table.ids.labels})  # so that these may be candidates
    schema = Schema({role: role for role in columns}, list(columns), binary="target" in columns)
    log = Dataset.of_schema(pd.DataFrame(columns), schema, None, described)
    return {name: model.fit(log) for name, model in models.items()}


def _lengths(n: int | Sequence[int]) -> list[int]:
    lengths = np.array(n, object, ndmin=1).tolist()
    if not lengths:
        raise InputError("n must hold at least one length")
    for length in lengths:
        require_count(length)
    return sorted(set(map(int, lengths)))


def for_everyone(truth: Truth, items: Vocabulary) -> tuple[Truth, Sparse]:
    """Return a truth that also numbers these items, and all of them as each judged user's candidates."""
    users = len(truth.users)
    what = f"{len(items):,} candidates for each of {users:,} users"
    require_memory(_BYTES_PER_CANDIDATE * users * len(items), what, "judge fewer users")
    truth = truth.with_items(items.labels)
    column = np.tile(truth.items.find(items.labels), users)
    return truth, Sparse(len(items) * np.arange(users + 1), column, np.ones(len(column), np.float32))


def evaluate_ranking(
    model: Any,
    test: Any,
    n: int | Sequence[int] = LIST_LENGTH,
    *,
    train: Any = None,
    threshold: float | None = None,
    exclude_seen: bool = True,
    candidates: Any = None,
    negatives: Any = None,
    seed: int = 0,
    order: str = "best",
) -> pd.DataFrame:
    """Judge a fitted model's top-N lists, beside the lists of the most popular items.

    A test item is relevant if its row is one that ranking models learn from: any event of a log, a click, or a
    rating three quarters of the way up the scale, such as 4 of 1 to 5. Of amounts with a long tail, such as hours
    played, it is the upper half. Each user who has a relevant item gets one list, of all the items of the training
    rows, and the measures are means over those users. Weights count only in that a row of weight 0 is left out.

    A user with no training rows is judged like any other, on the list that the model gives a new user. A relevant
    item with no training rows is missed by every list, and lowers recall, unless it is among `candidates`.

    Args:
        model: One of ours, or any object that meets `RankingModel`, whose lists are judged as it gives them. A
            `RatingModel` with no `recommend`, or a Surprise algorithm, lists the items with the highest predictions.
        test: A Dataset, a table or a file of later events, ratings or clicks.
        n: The length of the lists, or several lengths. Shorter lists are cut from the longest.
        train: The rows that the model was fitted on. Our models remember enough of them, unless they were streamed,
            but only the ranking models remember their times.
        threshold: The lowest rating that is relevant, instead of the usual one.
        exclude_seen: Whether a user's training items are left out of both their list and their relevant items.
            With False, repeats are judged too. A model of your own is told, if its `recommend` has this argument.
        candidates: The only items that lists may hold. Name new items here, to judge lists made from their features.
        negatives: Rank each user's relevant items among only this many others, drawn uniformly; or among those in
            a table with a row for each user and negative item. Such figures are far higher than those of a full
            ranking, and may order models differently.
        seed: Fixes the drawn negatives.
        order: As for `recommend`: "prediction" judges one of our rating models by its predicted ratings alone.

    Returns:
        A frame with the rows "model", "most popular" (the lists of `Popular()`) and, if the training times are
        known, "recently popular". With several lengths its index is (list, n). With R a user's number of relevant
        items, the columns are:

        - `precision`, `recall`: the hits ÷ n, and the hits ÷ R.
        - `ndcg`: Σ 1 / log₂(rank + 1) over the hits, as a share of that of min(n, R) hits at the top.
        - `coverage`: the share of the training items that are in some list.
        - `hit_rate`: whether the list has any hit.
        - `map`: the sum of the precision at each hit, ÷ min(n, R).
        - `mrr`: 1 ÷ the rank of the first hit, or 0.
        - `novelty`: the mean, over the listed items, of −log₂ of the share of training users who have the item.
        - `users`: the number of users judged.

        Its `attrs` hold the `threshold`, and the numbers of `cold_users` and `cold_items`: the judged users and the
        relevant items that have no training rows.

    Example:
        >>> train, test = recsys.synthetic_events(50, 40, 800).split(0.2, by="time")
        >>> model = recsys.EASE(reg=10).fit(train)
        >>> recsys.evaluate_ranking(model, test).index.tolist()
        ['model', 'most popular', 'recently popular']
        >>> recall = recsys.evaluate_ranking(model, test, n=[5, 20]).loc["model", "recall"]
        >>> bool(recall[5] < recall[20])
        True

    References:
        Järvelin and Kekäläinen 2002, "Cumulated gain-based evaluation of IR techniques".
        Krichene and Rendle 2020, "On sampled metrics for item recommendation".
    """
    model = adapted(model)
    lengths = _lengths(n)
    training = training_summary(model, train)
    truth = read_truth(test, training, exclude_seen=exclude_seen, threshold=threshold)
    attrs = {"threshold": truth.threshold, **truth.cold_counts()}
    among = None if negatives is None else with_negatives(truth, negatives, training.schema, seed)
    if candidates is not None:
        if negatives is not None:
            raise InputError("give either candidates or negatives, since each says what is ranked")
        truth, among = for_everyone(truth, distinct_ids(candidates, "item", training.schema))

    rows = {}
    for name, each in {"model": model, **_baselines(training)}.items():
        lists = lists_of(each, truth, lengths[-1], candidates=among, order=order)
        for length in lengths:
            rows[name, length] = list_measures(lists, truth, length)
    table = pd.DataFrame(list(rows.values()), index=pd.MultiIndex.from_tuples(rows, names=["list", "n"]))
    if np.ndim(n) == 0:
        table = table.droplevel("n").rename_axis(None)
    table.attrs = attrs
    return table
