"""Getting the judged users' lists from a model. A list is a row of a `Sparse`, with its best item first."""

from __future__ import annotations

from typing import Any

import pandas as pd

from recsys.data.schema import ROLES
from recsys.errors import InputError
from recsys.evaluation.capabilities import takes_argument, takes_list_options, training_of
from recsys.evaluation.ranking.predicted import predicted_lists
from recsys.evaluation.ranking.truth import Truth
from recsys.lists.selection import ranks
from recsys.models.protocols import RankingModel
from recsys.parallel import spans
from recsys.sparse import Sparse, distinct_pairs, holds

_ENTRIES_AT_ONCE = 1 << 21  # of lists, asked of a model that cannot be told which items to leave out


def _as_lists(offered: Any, truth: Truth, model: Any) -> Sparse:
    """Return what `recommend` gave. An item counts once, and one that `truth` lacks gets a number after its own."""
    if not isinstance(offered, pd.DataFrame) or not all(role in offered for role in ROLES):
        raise InputError(f"{type(model).__name__}.recommend must return a frame with the columns 'user' and 'item'")
    items = truth.items.extend(offered["item"])
    user = truth.users.find(offered["user"])
    item = items.find(offered["item"])
    is_entry = (user >= 0) & (item >= 0)
    return distinct_pairs(user[is_entry], item[is_entry], (len(truth.users), len(items)))


def _from_list_model(model: Any, truth: Truth, n: int, candidates: Sparse | None, order: str) -> Sparse:
    options: dict[str, Any] = {"exclude_seen": truth.exclude_seen, "order": order, "users": truth.test.users}
    if candidates is not None:
        options["candidates"] = truth.table(candidates)
    barred = [truth.withheld] if len(truth.withheld.column) else []
    training = training_of(model)
    if training is not None and not len(training.entities.pairs):  # it was trained on a stream or a cluster
        options["exclude_seen"] = False
        barred.append(truth.excluded)
    if barred:
        options["exclude"] = pd.concat(map(truth.table, barred), ignore_index=True)
    return _as_lists(model.recommend(truth.users.labels, n, **options), truth, model)


def _from_ranking_model(model: Any, truth: Truth, n: int, candidates: Sparse | None) -> Sparse:
    """Ask for lists that are long enough to hold `n` items once the withheld ones and the non-candidates are gone."""
    options = {}
    if not truth.exclude_seen and takes_argument(model.recommend, "exclude_seen"):
        options["exclude_seen"] = False
    length = truth.known_items
    if candidates is None:
        spare = min(int(truth.withheld.counts.max()), max(truth.known_items - n, 0))
        length = n + spare
    parts = []
    for users in spans(len(truth.users), _ENTRIES_AT_ONCE // length):
        offered = model.recommend(truth.users.labels[users], n=length, **options)
        lists = _as_lists(offered, truth, model).span(users)
        is_allowed = ~holds(truth.withheld.span(users), lists.row, lists.column)
        if candidates is not None:
            is_allowed &= holds(candidates.span(users), lists.row, lists.column)
        lists = lists.keep(is_allowed)
        parts.append(lists.keep(ranks(lists.row) <= n))
    return Sparse.below(parts)


def lists_of(model: Any, truth: Truth, n: int, *, candidates: Sparse | None = None, order: str = "best") -> Sparse:
    """Return each judged user's list of the `n` best items, if there are so many, among any candidates."""
    if takes_list_options(model):
        return _from_list_model(model, truth, n, candidates, order)
    if isinstance(model, RankingModel):
        return _from_ranking_model(model, truth, n, candidates)
    return predicted_lists(model, truth, n, candidates)
