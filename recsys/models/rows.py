"""Reading and checking the rows that a caller gives to a model."""

from __future__ import annotations

import copy
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from recsys.data.dataset import Dataset
from recsys.data.ids import Vocabulary, refuse_other_padding
from recsys.data.inputs import effective_weights, later_rows, reweighted
from recsys.data.schema import ROLES, Schema, Task
from recsys.data.side_tables import one_row_per_id
from recsys.errors import InputError, warn
from recsys.io.names import find_column
from recsys.models.training_data import IndexedRows, TrainingData


def require_varied_targets(schema: Schema, targets: np.ndarray) -> None:
    """Refuse a target that never varies, since such rows say only who chose what."""
    if targets.min() < targets.max():
        return
    constant = f"the target {schema.roles['target']!r} is {targets[0]:g} in every row"
    if schema.task is Task.CLICKS:
        raise InputError(
            f"{constant}, but the models need both outcomes: add the rows that were shown and not clicked, "
            "or use a ranking model such as Recommender"
        )
    raise InputError(f"{constant}, so there is nothing to predict; use a ranking model such as Recommender")


def _require_same_padding(training: TrainingData, rows: IndexedRows) -> None:
    if training.schema.readings is None or not rows.index.size or rows.index.min() >= 0:
        return
    for role, known, index in zip(ROLES, training.entities.ids, rows.index.T, strict=True):
        refuse_other_padding(rows.data.frame[role][index < 0], known, role, rows.data.side(role))


def doubt_ids(training: TrainingData, rows: IndexedRows) -> None:
    """Refuse ids that have lost or gained zeros, and warn if every user or item is unknown, as if by mistake."""
    if not rows.index.size:
        return
    _require_same_padding(training, rows)
    if rows.index.max() < 0:
        warn("every user and every item is unknown to the model; are the two columns swapped?")
    known: Vocabulary
    for role, known, index in zip(ROLES, training.entities.ids, rows.index.T, strict=True):
        if index.max() >= 0:
            continue
        first = rows.data.frame[role].iloc[0]
        if alike := known.lookalike(first):
            warn(f"every {role} is unknown to the model, which knows {alike!r} but not {str(first)!r}")


def _joined_rows(rows: IndexedRows, role: str, index: np.ndarray) -> pd.DataFrame | None:
    """Return a side row for each new user or item that the rows describe in columns of their own."""
    data = rows.data
    joinable = data.schema.joinable
    if data.unused is None or not (names := [name for name in joinable.get(role, []) if name in data.unused]):
        return None
    is_new = index < 0
    if (given := data.side(role)) is not None:
        is_new &= Vocabulary.of(given[role]).find(data.frame[role]) < 0
    described = data.unused.loc[is_new, names]
    if not described.notna().any(axis=None):
        return None
    if shared := [name for name in names if all(name in joinable.get(each, []) for each in ROLES)]:
        raise InputError(
            f"column {shared[0]!r} may describe the user or the item; give new {role}s in a table, as {role}s"
        )
    described.insert(0, role, data.frame[role][is_new])
    described = one_row_per_id(described, role)
    return described[described[names].notna().any(axis=1)].reset_index(drop=True)


def _with_joined_rows(rows: IndexedRows) -> IndexedRows:
    """Return the rows with the features that stand beside new users and items added to their side tables."""
    if rows.data.unused is None or not rows.index.size:
        return rows
    data = copy.copy(rows.data)
    for role, index in zip(ROLES, rows.index.T, strict=True):
        table = _joined_rows(rows, role, index)
        if table is not None:
            given = data.side(role)
            setattr(data, f"{role}s", table if given is None else _one_below_the_other(given, table))
    return replace(rows, data=data)


def _one_below_the_other(given: pd.DataFrame, joined: pd.DataFrame) -> pd.DataFrame:
    """Return two side tables as one. Their cells keep their types, so that no id is rounded."""
    joined = joined.rename(columns=lambda name: find_column(given.columns, name) or name)
    return pd.concat([given.astype(object), joined.astype(object)], ignore_index=True)


def _warn_of_unread_columns(rows: IndexedRows, table: pd.DataFrame) -> None:
    """Warn that a model of format 1, whose predictions must not change, reads no features beside the rows."""
    schema = rows.data.schema
    for role, index in zip(ROLES, rows.index.T, strict=False):
        unread = [name for name in schema.kinds(role) if name in table and name not in schema.kinds("context")]
        if unread and rows.data.side(role) is None and (index < 0).any():
            warn(f"the rows' column {unread[0]!r} is not read; describe new {role}s in a table, as {role}s=")


def rows_to_predict(training: TrainingData, data: Any, users: Any, items: Any) -> IndexedRows:
    """Read rows as the training rows were read, with side rows for any new users and items."""
    rows = training.indexed(later_rows(data, training.schema, users, items, labelled=False))
    doubt_ids(training, rows)
    if not training.schema.uses_context:
        return rows
    if training.schema.readings is None and isinstance(data, pd.DataFrame):
        _warn_of_unread_columns(rows, data)
    return _with_joined_rows(rows)


def further_rows(
    training: TrainingData, data: Any, users: Any, items: Any, *, y: Any = None, sample_weight: Any = None
) -> tuple[TrainingData, IndexedRows]:
    """Read more rows to learn from, and return them after a summary that knows their ids.

    `data` may be None, to add side rows alone.
    """
    if data is None:
        data = pd.DataFrame(columns=training.schema.columns, dtype=float)
    further: Dataset = later_rows(data, training.schema, users, items, labelled=True, y=y)
    if training.catalog is not None:
        indexed = training.indexed(further)
        _require_same_padding(training, indexed)
        further = _with_joined_rows(indexed).data
    further, weight = effective_weights(reweighted(further, sample_weight), training.unit_weight)
    extended = training.extended(further)
    if extended.catalog is None or not len(extended.catalog.pairs):
        return extended, extended.indexed(further, weight)
    index = extended.catalog.pairs[len(training.entities.pairs) :]  # which spares a second look-up
    return extended, IndexedRows(further, index, weight)
