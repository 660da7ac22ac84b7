"""Sampled evaluation: each user's relevant items are ranked among a few others, instead of among all."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

from recsys.data.dataset import Dataset
from recsys.data.frames import as_frame
from recsys.data.schema import ROLES, Schema
from recsys.errors import InputError
from recsys.evaluation.ranking.truth import Truth
from recsys.lists.selection import best, require_count, require_room
from recsys.parallel import spans
from recsys.sparse import Sparse, distinct_pairs

_CELLS_AT_ONCE = 1 << 20


def _drawn(truth: Truth, relevant: Sparse, count: int, seed: int) -> Sparse:
    """Draw for each user `count` distinct items, or all there are, of the irrelevant ones that a list could offer."""
    require_count(count, "negatives")
    require_room(len(truth.users) * min(int(count), truth.known_items), "negatives")
    if not isinstance(seed, numbers.Integral) or seed < 0:
        raise InputError(f"seed must be a whole number from 0, not {seed!r}")
    rng = np.random.default_rng(seed)
    parts = []
    for users in spans(len(truth.users), _CELLS_AT_ONCE // truth.known_items):
        keys = rng.random((users.stop - users.start, truth.known_items), np.float32)
        for barred in (relevant.span(users), truth.excluded.span(users)):
            keys[barred.row, barred.column] = -np.inf
        items = best(keys, count)[1]
        user, place = np.nonzero(items >= 0)
        parts.append(distinct_pairs(user, items[user, place], keys.shape))
    return Sparse.below(parts)


def _given(truth: Truth, table: Any, schema: Schema) -> Sparse:
    """Read a table with a row for each user and negative. Its columns are named as the training rows' were."""
    of_pairs = Schema({role: schema.roles[role] for role in ROLES}, list(ROLES))
    frame = Dataset.of_schema(table.frame if isinstance(table, Dataset) else as_frame(table), of_pairs).frame
    user = truth.users.find(frame["user"])
    item = truth.items.find(frame["item"])
    is_usable = (user >= 0) & (item >= 0) & (item < truth.known_items)
    negatives = distinct_pairs(user[is_usable], item[is_usable], (len(truth.users), truth.known_items))
    lacking = truth.users.labels[negatives.counts == 0].tolist()
    if lacking:  # their lists would be perfect
        raise InputError(
            f"{len(lacking):,} of the test users, such as {lacking[0]!r}, have no known item among the negatives; "
            "give a row for each user and negative"
        )
    return negatives


def with_negatives(truth: Truth, negatives: Any, schema: Schema, seed: int) -> Sparse:
    """Return each user's negatives and relevant items. `negatives` is a number to draw, or a table of pairs.

    An item with no training rows is no candidate, just as it is none in a full ranking.
    """
    relevant = truth.relevant.keep(truth.relevant.column < truth.known_items)
    if isinstance(negatives, numbers.Number):
        others = _drawn(truth, relevant, negatives, seed)  # type: ignore[arg-type]
    else:
        others = _given(truth, negatives, schema)
    user = np.concatenate([others.row, relevant.row])
    item = np.concatenate([others.column, relevant.column])
    return distinct_pairs(user, item, (len(truth.users), truth.known_items))
