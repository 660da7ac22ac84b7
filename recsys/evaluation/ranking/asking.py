"""Getting the judged users' lists from a model. A list is a row of a `Sparse`, with its best item first."""

from __future__ import annotations

from typing import Any

import pandas as pd

from recsys.data.schema import ROLES
from recsys.errors import InputError
from recsys.evaluation.capabilities import takes_argument, takes_list_options, training_of
from recsys.evaluation.ranking.truth import Truth, holds
from recsys.parallel import spans
from recsys.sparse import Sparse, distinct_pairs

_ENTRIES_AT_ONCE = 1 << 21  # of whole rankings, asked of a model that cannot be given candidates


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
    options: dict[str, Any] = {"exclude_seen": truth.exclude_seen, "order": order, "users": truth.user_table}
    if candidates is not None:
        options["candidates"] = truth.table(candidates)
    training = training_of(model)
    if training is not None and not len(training.entities.pairs):  # it was trained on a stream or a cluster
        options |= {"exclude_seen": False, "exclude": truth.table(truth.excluded)}
    return _as_lists(model.recommend(truth.users.labels, n, **options), truth, model)


def _from_any_model(model: Any, truth: Truth, n: int, candidates: Sparse | None) -> Sparse:
    options = {}
    if not truth.exclude_seen and takes_argument(model.recommend, "exclude_seen"):
        options["exclude_seen"] = False
    if candidates is None:
        return _as_lists(model.recommend(truth.users.labels, n=n, **options), truth, model)
    parts = []
    for users in spans(len(truth.users), _ENTRIES_AT_ONCE // truth.known_items):
        offered = model.recommend(truth.users.labels[users], n=truth.known_items, **options)
        rankings = _as_lists(offered, truth, model).span(users)
        parts.append(rankings.keep(holds(candidates.span(users), rankings.row, rankings.column)))
    return Sparse.below(parts)


def lists_of(model: Any, truth: Truth, n: int, *, candidates: Sparse | None = None, order: str = "best") -> Sparse:
    """Return each judged user's list of at least the `n` best items, if there are so many, among any candidates."""
    if takes_list_options(model):
        return _from_list_model(model, truth, n, candidates, order)
    return _from_any_model(model, truth, n, candidates)
