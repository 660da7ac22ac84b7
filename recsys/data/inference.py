"""Settling a training table's schema, from what the caller declared and from what its columns suggest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recsys.data.beside import joinable_columns
from recsys.data.codes import mean_targets
from recsys.data.column_types import ColumnTyper, Typed, checked_types
from recsys.data.copies import copy_of_target
from recsys.data.dropping import Kept, checked_markers, drop_rows, refuse_absent_ids
from recsys.data.role_values import checked_ids, checked_targets
from recsys.data.roles import assign_roles, has_rating_name, require_both_ids
from recsys.data.schema import ROLES, Schema, checked_decimal
from recsys.data.side_tables import KeyedTable, training_side_table
from recsys.data.targets import TargetKind, checked_scale, infer_target
from recsys.errors import InputError
from recsys.io import cells
from recsys.io.cells import Reading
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


class _Roles(NamedTuple):
    readings: dict[str, Reading]  # by column
    target: np.ndarray | None
    target_kind: TargetKind


class _Context(NamedTuple):
    features: dict[str, Typed]  # by column
    left_out: dict[str, str]  # column -> why it is not a feature


def _chosen_context(frame: pd.DataFrame, context: Sequence[str] | str | None) -> list[str]:
    if context is None:
        return []
    names = [context] if isinstance(context, str) else context
    return [named_column(frame.columns, name) for name in names]


def _id_columns(frame: pd.DataFrame, roles: dict[str, str]) -> list[pd.Series]:
    return [frame[roles[role]] for role in ROLES if role in roles]


def _kept_rows(frame: pd.DataFrame, roles: dict[str, str], markers: list[str], drop_incomplete: bool) -> Kept:
    if markers and "target" not in roles:
        raise InputError("not_rated needs a target column; name it with the target option")
    kept = drop_rows(frame, roles, not_rated=markers, incomplete=drop_incomplete)
    for column in _id_columns(kept.frame, roles):
        # Before the targets are judged, lest the total in a footer be taken for a rating that is out of range.
        refuse_absent_ids(checked_ids(column, may_drop=True))
    return kept


def _checked_sides(frame: pd.DataFrame, roles: dict[str, str], tables: Mapping[str, Any]) -> dict[str, KeyedTable]:
    sides = {}
    for role, table in tables.items():
        if table is None:
            continue
        if role not in roles:
            raise InputError(f"a {role} table needs a {role} column in the rows; name it with the {role} option")
        sides[role] = training_side_table(table, role, frame[roles[role]])
    return sides


def _settle_roles(frame: pd.DataFrame, roles: dict[str, str], declared: Declared) -> _Roles:
    """Find how the target, the time and the weight are spelt, and what kind the target is."""
    readings = {}
    target = None
    kind = TargetKind()
    if name := roles.get("target"):
        values, decimal = cells.settle_numbers(frame[name], declared.decimal, truth=True)
        readings[name] = Reading(decimal=decimal)
        target = checked_targets(frame[name], values)
        if declared.scale is None:  # a declared scale makes it a rating, and overrules all doubts about it
            by_position = is_headerless(frame.columns) and declared.roles["target"] is None
            kind = infer_target(frame, name, target, by_position=by_position)
    if name := roles.get("time"):
        readings[name] = cells.settle_times(frame[name], declared.date_format, declared.decimal)
    if name := roles.get("weight"):
        readings[name] = Reading(decimal=cells.settle_numbers(frame[name], declared.decimal).decimal)
    return _Roles(readings, target, kind)


def _uses_every_column(roles: dict[str, str], target: TargetKind) -> bool:
    """Return whether further columns are features by default.

    Beside ratings they are not, since they often come after the rating, as a review does.
    """
    has_pairs = "user" in roles and "item" in roles
    is_clicks = target.binary and not has_rating_name(roles)
    return is_clicks or not has_pairs


def _sort_context(columns: pd.DataFrame, typer: ColumnTyper, chosen: list[str], *, use_all: bool) -> _Context:
    """Sort the columns that play no role into features and those that are left out."""
    context = _Context(features={}, left_out={})
    for name, column in columns.items():
        if not use_all and name not in chosen:
            context.left_out[name] = "not named as context"
            continue
        typed = typer.of_rows(column, chosen=name in chosen)
        if typed.kind == "label":
            context.left_out[name] = "a row id or free text"
        else:
            context.features[name] = typed
    return context


def _readings_of(
    table: pd.DataFrame, columns: Mapping[str, Typed], of_roles: Mapping[str, Reading], declared_mark: str | None
) -> dict[str, Reading]:
    """Return a table's readings, once sure that 1.250 is not taken for a fraction beside a column with 9,99."""
    readings = {**of_roles, **{name: typed.reading for name, typed in columns.items() if typed.reading is not None}}
    with_comma = next((name for name, reading in readings.items() if reading.decimal == ","), None)
    if with_comma is None or declared_mark is not None:
        return readings
    for numerals in (cells.Numerals.of(table[name]) for name in readings if readings[name].decimal == "."):
        if numerals.fits[","].all():
            numerals.refuse_two_readings(".", f", since {with_comma!r} has decimal commas")
    return readings


def _checked_roles(frame: pd.DataFrame, declared: Declared, chosen: list[str]) -> dict[str, str]:
    roles = assign_roles(frame, declared.roles, chosen)
    for role, column in roles.items():
        if column in chosen:
            raise InputError(f"column {column!r} is the {role}, so it cannot be context as well")
    return roles


def _with_side(schema: Schema, frame: pd.DataFrame, role: str, side: KeyedTable, typer: ColumnTyper) -> Schema:
    """Return the schema with all that it keeps of the "user" or the "item" table."""
    if typer.target is not None:
        typer = replace(typer, target=mean_targets(side.frame[role], frame[schema.roles[role]], typer.target), ids=())
    with side.source.blamed():
        columns = {name: typer.of_side_table(column) for name, column in side.frame.drop(columns=role).items()}
        readings = _readings_of(side.frame, columns, {}, schema.decimal)
    reserved = {*schema.roles.values(), *map(schema.name, schema.roles)}
    return replace(
        schema,
        features=schema.features | {role: {name: typed.kind for name, typed in columns.items()}},
        readings=(schema.readings or {}) | {role: readings},
        keys=schema.keys | {role: side.key},
        joinable=schema.joinable | {role: joinable_columns(frame, frame[schema.roles[role]], side.frame, reserved)},
        named=[*schema.named, *(name for name in columns if plain(name) in typer.declared)],
    )


def _require_free_names(schema: Schema) -> None:
    for role in schema.roles:
        if schema.name(role) in schema.features["context"]:
            raise InputError(f"rename the feature column {schema.name(role)!r}: that name is kept for the {role}")


def _refuse_copy_of_target(frame: pd.DataFrame, schema: Schema, target: np.ndarray) -> None:
    if name := copy_of_target(frame, schema.kinds("context"), target, schema.roles["target"]):
        raise InputError(f"column {name!r} holds the target over again; name the features with the context option")


def infer_schema(frame: pd.DataFrame, side_tables: Mapping[str, Any], declared: Declared) -> Inferred:
    """Work out how to read a table. `side_tables` gives the "user" and the "item" table, or None for either."""
    decimal = checked_decimal(declared.decimal)
    chosen = _chosen_context(frame, declared.context)
    roles = _checked_roles(frame, declared, chosen)
    markers = checked_markers(declared.not_rated)
    kept = _kept_rows(frame, roles, markers, declared.drop_incomplete)
    frame = kept.frame
    sides = _checked_sides(frame, roles, side_tables)
    types = checked_types(declared.types, [frame, *(side.frame for side in sides.values())])
    role_readings, target, kind = _settle_roles(frame, roles, declared)
    require_both_ids(frame, roles, declared.roles)

    typer = ColumnTyper(
        declared=types,
        decimal=decimal,
        date_format=declared.date_format,
        time_layout=role_readings[roles["time"]].layout if "time" in roles else None,
        target=target,
        ids=_id_columns(frame, roles),
    )
    use_all = declared.context is None and _uses_every_column(roles, kind)
    context = _sort_context(frame.drop(columns=list(roles.values())), typer, chosen, use_all=use_all)
    schema = Schema(
        roles=roles,
        columns=list(frame.columns),
        binary=kind.binary,
        negative=kind.negative,
        features={"context": {name: typed.kind for name, typed in context.features.items()}},
        readings={"context": _readings_of(frame, context.features, role_readings, decimal)},
        left_out=context.left_out,
        named=chosen,
        scale=checked_scale(declared.scale),
        rating_range=kind.rating_range,
        decimal=decimal,
        date_format=declared.date_format,
        not_rated=markers,
        drop_incomplete=bool(declared.drop_incomplete),
    )
    _require_free_names(schema)
    if use_all and target is not None and not kind.binary:  # clicks have a wider check, when a model is fitted
        _refuse_copy_of_target(frame, schema, target)
    for role, side in sides.items():
        schema = _with_side(schema, frame, role, side, typer)
    if target is not None and not cells.is_numeric(frame[roles["target"]]):  # to spare parsing it again
        kept = kept._replace(frame=pd.DataFrame(dict(frame.items()) | {roles["target"]: target}, copy=False))
    return Inferred(schema, kept, {role: side.frame for role, side in sides.items()})
