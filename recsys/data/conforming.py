"""Reading a table as a schema says. The training table and every later one take this same path."""

from __future__ import annotations

import difflib
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from recsys.data.dropping import Kept, drop_rows
from recsys.data.frames import missing_column, with_training_names
from recsys.data.role_values import read_role
from recsys.data.schema import ROLES, Schema
from recsys.errors import InputError, warn
from recsys.io.names import find_column, is_headerless, plain, usual_column

_ROLE_ORDER = ("user", "item", "tag", "target", "time", "weight")  # of the columns of `Dataset.frame`
_LABEL_ROLES = ("tag", "target", "weight")
_MISSPELT = 0.8  # how alike two names are, by `difflib`, if one is a slip for the other


def _needs_context(schema: Schema) -> bool:
    """Return whether rows must have their time and their context. A rating can be predicted without them."""
    return schema.uses_context and not schema.rates_pairs


def _is_required(role: str, schema: Schema, labelled: bool | None) -> bool:
    if role == "time":
        return _needs_context(schema)
    if role == "target":
        return bool(labelled)
    return role != "weight"


def _find_role(frame: pd.DataFrame, schema: Schema, role: str) -> str | None:
    """Return the column that plays a role: by its name in training, its fixed name, or else a usual name."""
    for name in (schema.roles[role], schema.name(role)):
        found = find_column(frame.columns, name)
        if found is not None:
            return found
    taken = {*schema.kinds("context"), *schema.roles.values(), *schema.left_out}
    return usual_column([column for column in frame.columns if column not in taken], role)


def _role_columns(frame: pd.DataFrame, schema: Schema, labelled: bool | None) -> dict[str, Any]:
    columns = {}
    for role in _ROLE_ORDER:
        if role not in schema.roles or (labelled is False and role in _LABEL_ROLES):
            continue
        source = _find_role(frame, schema, role)
        if source is not None:
            columns[schema.name(role)] = read_role(frame[source], role, schema, may_drop=labelled is not False)
        elif _is_required(role, schema, labelled):
            raise missing_column(f"{role} column {schema.roles[role]!r}", frame)
    return columns


def _refuse_misspelling(frame: pd.DataFrame, schema: Schema, name: str) -> None:
    """Refuse a table that lacks a context column, but has a new one of nearly its name."""
    expected = {*schema.columns, *map(schema.name, schema.roles), *chain(*schema.features.values())}
    new = {plain(column): column for column in frame.columns if find_column(expected, column) is None}
    if nearest := difflib.get_close_matches(plain(name), new, n=1, cutoff=_MISSPELT):
        raise InputError(f"the table lacks the context column {name!r}, but has {new[nearest[0]]!r}; rename or drop it")


def _context_column(frame: pd.DataFrame, schema: Schema, name: str) -> pd.Series | float:
    """Return a context column, or NaN for one that is absent and may be."""
    source = find_column(frame.columns, name)
    if source is not None:
        return frame[source]
    if _needs_context(schema):
        raise missing_column(f"feature column {name!r}", frame)
    if schema.uses_context and len(frame):
        _refuse_misspelling(frame, schema, name)
        warn(f"the table lacks the context column {name!r}, so it counts as missing")
    return np.nan


def rows_to_read(frame: pd.DataFrame, schema: Schema, *, labelled: bool | None) -> Kept:
    """Return a later table with names for its columns, and without the rows that the schema drops.

    Rows to predict are never dropped, since each needs its answer.
    """
    if frame.shape[1] and is_headerless(frame.columns) and list(frame.columns) != schema.columns:
        frame = with_training_names(frame, schema)
    if labelled is False or not (schema.not_rated or schema.drop_incomplete):
        return Kept(frame, {})
    found = {role: _find_role(frame, schema, role) for role in schema.roles}
    roles = {role: name for role, name in found.items() if name is not None}
    return drop_rows(frame, roles, not_rated=schema.not_rated, incomplete=schema.drop_incomplete)


def joined_columns(frame: pd.DataFrame, schema: Schema) -> pd.DataFrame | None:
    """Return the columns of the side tables that later rows bring along, under their training names, if any."""
    if frame.shape[1] <= len(ROLES):
        return None
    sources = {name: find_column(frame.columns, name) for names in schema.joinable.values() for name in names}
    columns = {name: frame[source] for name, source in sources.items() if source is not None}
    return pd.DataFrame(columns, copy=False).reset_index(drop=True) if columns else None


def conform(frame: pd.DataFrame, schema: Schema, *, labelled: bool | None) -> pd.DataFrame:
    """Return the columns of `frame` that the schema uses, checked and under their fixed names.

    Args:
        frame: The training table, or one from `rows_to_read`.
        schema: How to read it.
        labelled: True if the target must be there, None if it may be, and False if the target, the
            tag and the weight are not to be looked at.
    """
    columns = _role_columns(frame, schema, labelled)
    for name in schema.kinds("context"):
        columns[name] = _context_column(frame, schema, name)
    conformed = pd.DataFrame(columns, index=frame.index, copy=False)
    conformed.index = pd.RangeIndex(len(frame))
    return conformed
