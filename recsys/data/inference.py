"""Settling a training table's schema, from what the caller declared and from what its columns suggest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from recsys.data.column_types import ColumnTyper, checked_types
from recsys.data.dropping import Kept, checked_markers, drop_rows
from recsys.data.roles import assign_roles, has_rating_name, require_both_ids
from recsys.data.schema import Schema
from recsys.data.side_tables import KeyedTable, training_side_table
from recsys.data.targets import TargetKind, checked_scale, infer_target
from recsys.errors import InputError
from recsys.io import cells
from recsys.io.names import is_headerless, named_column, plain


@dataclass(frozen=True, kw_only=True)
class Declared:
    """What the caller said about a table. `Dataset` describes each field."""

    roles: Mapping[str, Any]
    context: Sequence[str] | str | None
    types: Mapping[str, str]
    scale: Sequence[float] | None
    decimal: str | None
    date_format: str | None
    not_rated: Any
    drop_incomplete: bool


class Inferred(NamedTuple):
    """How to read a table, the rows of it that count, and its checked side tables by role."""

    schema: Schema
    kept: Kept
    sides: dict[str, pd.DataFrame]


class _Context(NamedTuple):
    kinds: dict[str, str]  # column -> its kind of feature
    left_out: dict[str, str]  # column -> why it is not a feature


def _chosen_context(frame: pd.DataFrame, context: Sequence[str] | str | None) -> list[str]:
    if context is None:
        return []
    names = [context] if isinstance(context, str) else context
    return [named_column(frame.columns, name) for name in names]


def _kept_rows(frame: pd.DataFrame, roles: dict[str, str], markers: list[str], drop_incomplete: bool) -> Kept:
    if markers and "target" not in roles:
        raise InputError("not_rated needs a target column; name it with the target option")
    return drop_rows(frame, roles, not_rated=markers, incomplete=drop_incomplete)


def _checked_sides(frame: pd.DataFrame, roles: dict[str, str], tables: Mapping[str, Any]) -> dict[str, KeyedTable]:
    sides = {}
    for role, table in tables.items():
        if table is None:
            continue
        if role not in roles:
            raise InputError(f"a {role} table needs a {role} column in the rows; name it with the {role} option")
        sides[role] = training_side_table(table, role, frame[roles[role]])
    return sides


def _target_kind(frame: pd.DataFrame, roles: dict[str, str], declared: Declared) -> TargetKind:
    """Return the kind of the target. A declared scale makes it a rating, and overrules all doubts about it."""
    if "target" not in roles or declared.scale is not None:
        return TargetKind()
    by_position = is_headerless(frame.columns) and declared.roles["target"] is None
    return infer_target(frame, roles["target"], decimal=declared.decimal, by_position=by_position)


def _date_format(frame: pd.DataFrame, roles: dict[str, str], declared: Declared) -> str | None:
    """Return the declared layout of dates, or else that of the time column if a few later rows could hide it."""
    if declared.date_format is not None or "time" not in roles:
        return declared.date_format
    times = frame[roles["time"]]
    if times.dtype.kind in "iufM":
        return None
    layout = cells.date_layout(times)
    return None if layout == cells.ISO else layout


def _uses_every_column(roles: dict[str, str], target: TargetKind) -> bool:
    """Return whether further columns are features by default.

    Beside ratings they are not, since they often come after the rating, as a review does.
    """
    has_pairs = "user" in roles and "item" in roles
    is_clicks = target.binary and not has_rating_name(roles)
    return is_clicks or not has_pairs


def _sort_context(columns: pd.DataFrame, typer: ColumnTyper, chosen: list[str], *, use_all: bool) -> _Context:
    """Sort the columns that play no role into features and those that are left out."""
    context = _Context(kinds={}, left_out={})
    for name, column in columns.items():
        if not use_all and name not in chosen:
            context.left_out[name] = "not named as context"
            continue
        kind = typer.kind(column, chosen=name in chosen)
        if kind == "label":
            context.left_out[name] = "a row id or free text"
        else:
            context.kinds[name] = kind
    return context


def infer_schema(frame: pd.DataFrame, side_tables: Mapping[str, Any], declared: Declared) -> Inferred:
    """Work out how to read a table. `side_tables` gives the "user" and the "item" table, or None for either."""
    if declared.decimal not in (None, ".", ","):
        raise InputError(f"decimal must be '.' or ',', not {declared.decimal!r}")
    chosen = _chosen_context(frame, declared.context)
    roles = assign_roles(frame, declared.roles, chosen)
    for role, column in roles.items():
        if column in chosen:
            raise InputError(f"column {column!r} is the {role}, so it cannot be context as well")

    markers = checked_markers(declared.not_rated)
    kept = _kept_rows(frame, roles, markers, declared.drop_incomplete)
    frame = kept.frame
    sides = _checked_sides(frame, roles, side_tables)
    types = checked_types(declared.types, [frame, *(side.frame for side in sides.values())])
    target = _target_kind(frame, roles, declared)
    require_both_ids(frame, roles, declared.roles)

    date_format = _date_format(frame, roles, declared)
    typer = ColumnTyper(types, decimal=declared.decimal, date_format=date_format)
    use_all = declared.context is None and _uses_every_column(roles, target)
    context = _sort_context(frame.drop(columns=list(roles.values())), typer, chosen, use_all=use_all)
    features = {"context": context.kinds}
    for role, (table, _, source) in sides.items():
        with source.blamed():
            features[role] = {name: typer.kind(table[name], in_side_table=True) for name in table.columns.drop(role)}

    schema = Schema(
        roles=roles,
        columns=list(frame.columns),
        binary=target.binary,
        negative=target.negative,
        features=features,
        keys={role: side.key for role, side in sides.items()},
        left_out=context.left_out,
        named=[*chosen, *(name for role in sides for name in features[role] if plain(name) in types)],
        scale=checked_scale(declared.scale),
        decimal=declared.decimal,
        date_format=date_format,
        not_rated=markers,
        drop_incomplete=bool(declared.drop_incomplete),
    )
    for role in roles:
        if schema.name(role) in context.kinds:
            raise InputError(f"rename the feature column {schema.name(role)!r}: that name is kept for the {role}")
    return Inferred(schema, kept, {role: side.frame for role, side in sides.items()})
