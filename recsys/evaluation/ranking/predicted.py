"""The lists of a model that only predicts: each user's items, in the order of their predictions."""

from __future__ import annotations

from typing import Any

import numpy as np

from recsys.data.dataset import Dataset
from recsys.evaluation.metrics import predictions
from recsys.evaluation.ranking.truth import Truth
from recsys.lists.selection import ranks
from recsys.parallel import spans_by_cost
from recsys.sparse import Sparse, holds

_PAIRS_AT_ONCE = 1 << 18


def _blank_row(test: Dataset) -> Dataset:
    """Return one row with the side tables and the latest time of the test rows, but no target, weight or context."""
    seconds = test.seconds
    latest = 0 if seconds is None else np.nan_to_num(seconds, nan=-np.inf).argmax()
    row = test.take([latest])
    frame = row.frame.filter(["user", "item", "timestamp"])
    row.frame = frame.assign(**dict.fromkeys(test.schema.kinds("context"), np.nan))
    row.unused = None
    return row


def _allowed_pairs(truth: Truth, users: slice, candidates: Sparse | None) -> Sparse:
    """Return the items that these users' lists may hold."""
    if candidates is None:
        count = users.stop - users.start
        column = np.tile(np.arange(truth.known_items, dtype=np.int32), count)
        pairs = Sparse(truth.known_items * np.arange(count + 1), column, np.ones(len(column), np.float32))
    else:
        pairs = candidates.span(users)
    for barred in (truth.excluded, truth.withheld):
        pairs = pairs.keep(~holds(barred.span(users), pairs.row, pairs.column))
    return pairs


def predicted_lists(model: Any, truth: Truth, n: int, candidates: Sparse | None) -> Sparse:
    """Return each judged user's `n` items with the highest predictions, asking for a few users' at a time."""
    blank = _blank_row(truth.test)
    pair_counts = np.full(len(truth.users), truth.known_items) if candidates is None else candidates.counts
    parts = []
    for users in spans_by_cost(pair_counts, _PAIRS_AT_ONCE):
        pairs = _allowed_pairs(truth, users, candidates)
        user = pairs.row
        if len(user):
            # Candidates may come with the relevant ones first, which neither the model nor a tie may show.
            item = pairs.column[np.lexsort((pairs.column, user))]
            rows = blank.take(np.zeros(len(user), int))
            rows.frame = rows.frame.assign(user=truth.users.labels[users][user], item=truth.items.labels[item])
            best_first = np.lexsort((-predictions(model, rows), user))
            pairs = pairs._replace(column=item[best_first])
        parts.append(pairs.keep(ranks(user) <= n))
    return Sparse.below(parts)
