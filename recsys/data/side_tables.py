"""User and item tables: finding the column that holds the ids, and leaving one row for each id."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recsys.data.frames import as_frame, missing_column
from recsys.data.ids import Vocabulary, repadded_ids
from recsys.data.role_values import checked_ids
from recsys.data.schema import Schema
from recsys.errors import InputError
from recsys.io import cells
from recsys.io.names import find_column, is_code, is_headerless, named_column, plain, role_columns
from recsys.io.sides import SideTable

_SAMPLE_ROWS = 10_000
_CHANCE_SHARE = 0.1  # a column that holds so few of the ids that another holds does so by chance, as the band "311"
_DISTINCT_SHARE = 0.9  # of a table's rows; a column with fewer values describes them, rather than naming them


class KeyedTable(NamedTuple):
    """A checked side table of the training rows."""

    frame: pd.DataFrame  # one row for each id, with the ids first and under the name of their role
    key: str  # what the caller's table called them
    source: SideTable


def _key_candidates(columns: list[str], role: str, names: list[str | None]) -> list[str]:
    """Return the columns whose names suggest the key, the likeliest first. `names` come before the usual ones."""
    if is_headerless(columns):
        return columns[:1]
    found = [find_column(columns, name) for name in names if name]
    found += [*role_columns(columns, role), find_column(columns, "id")]
    return list(dict.fromkeys(name for name in found if name is not None))


def _no_key(frame: pd.DataFrame, role: str, name: str | None) -> InputError:
    error = missing_column(f"key column {name or role!r} that the {role} table needs", frame)
    return InputError(f"{error}; rename it, or set {role}s_key")


def _ids_held(column: pd.Series, ids: Vocabulary) -> int:
    if cells.is_nested(column):
        return 0
    found = ids.find(column)
    return len(np.unique(found[found >= 0]))


def _likeliest_key(frame: pd.DataFrame, role: str, holders: list[str], source: str) -> str:
    """Choose among the columns that hold ids of the rows, as any two columns of small integers may.

    A bare word such as `artist` has no better claim than `id`, unless the rows call their ids so.
    """
    first = holders[0]
    plain_id = find_column(holders[1:], "id")
    if plain_id is None or is_code(first) or plain(first) in (role, plain(source).removesuffix("id")):
        return first
    if plain(first).endswith("id") or frame[first].equals(frame[plain_id]):
        return first
    if frame[first].nunique() < _DISTINCT_SHARE * len(frame):
        return plain_id
    raise InputError(f"columns {first!r} and {plain_id!r} could each be the {role} table's key; set {role}s_key")


def _key_by_contents(frame: pd.DataFrame, role: str, candidates: list[str], ids: pd.Series) -> str:
    """Return the candidate that holds the ids of the rows."""
    if not len(frame) or not len(ids):
        return candidates[0]
    for rows in (ids[:: len(ids) // _SAMPLE_ROWS + 1], ids):  # the sample nearly always settles it
        wanted = Vocabulary.of(rows)
        held = {name: _ids_held(frame[name], wanted) for name in candidates}
        if most := max(held.values()):
            holders = [name for name in candidates if held[name] > _CHANCE_SHARE * most]
            return _likeliest_key(frame, role, holders, source=str(ids.name))
    key = candidates[0]
    raise InputError(
        f"none of the {role}s in the rows, such as {str(ids.iloc[0])!r}, is in column {key!r} of the {role} table, "
        f"which starts with {str(frame[key].iloc[0])!r}; spell them alike, or set {role}s_key"
    )


def one_row_per_id(frame: pd.DataFrame, role: str, *, advice: str = "") -> pd.DataFrame:
    """Drop a side table's exact repeats, and refuse an id whose rows differ."""
    try:
        ids, codes = Vocabulary.learn(checked_ids(frame[role]))
    except InputError as error:
        raise InputError(f"{role} table, {error}") from None
    if len(ids) == len(frame):
        return frame
    is_repeated_id = pd.Series(codes).duplicated().to_numpy()
    is_repeated_row = frame.assign(**{role: codes}).apply(cells.as_text).duplicated().to_numpy()
    problem = f"has two different rows in the {role} table"
    cells.refuse_cells(frame[role], is_repeated_id & ~is_repeated_row, problem, advice=advice)
    return frame[~is_repeated_row].reset_index(drop=True)


def _keyed_by(frame: pd.DataFrame, key: str, role: str) -> pd.DataFrame:
    if key != role:
        frame = frame.rename(columns={role: f"{role}_name", key: role})
    advice = f"; keep one, or if {key!r} is not the key, set {role}s_key"
    return one_row_per_id(frame[[role, *frame.columns.drop(role)]], role, advice=advice)


def _require_same_padding(described: pd.Series, ids: pd.Series, role: str) -> None:
    """Refuse a side table whose row for 007 would be missed, since the rows call it 7."""
    if cells.is_numeric(described) and cells.is_numeric(ids):
        return
    in_rows = Vocabulary.of(ids)
    in_table = Vocabulary.of(described)
    undescribed = in_rows.labels[in_table.find(in_rows.labels) < 0]
    if not len(undescribed):
        return
    unused = Vocabulary(in_table.labels[in_rows.find(in_table.labels) < 0])
    for text, twin in repadded_ids(undescribed, unused):
        raise InputError(
            f"the {role} table has {twin!r} where the rows have {text!r}, and 007 and 7 differ; "
            "give the ids as text, with the same leading zeros in both"
        )


def training_side_table(table: Any, role: str, ids: pd.Series) -> KeyedTable:
    """Return the "user" or the "item" table that describes the column `ids` of the training rows."""
    side = SideTable.of(table, f"{role}s")
    with side.blamed():
        frame = as_frame(side.table)
        if frame.shape == (0, 0):
            return KeyedTable(pd.DataFrame({role: []}), role, side)
        columns = list(frame.columns)
        source = str(ids.name)
        candidates = [named_column(columns, side.key)] if side.key else _key_candidates(columns, role, [source])
        if not candidates:
            raise _no_key(frame, role, source)
        key = _key_by_contents(frame, role, candidates, ids)
        keyed = _keyed_by(frame, key, role)
        _require_same_padding(keyed[role], ids, role)
        return KeyedTable(keyed, key, side)


def side_table(table: Any, role: str, schema: Schema) -> pd.DataFrame | None:
    """Return a later "user" or "item" table with one row for each id, and its key first under the name `role`."""
    if table is None:
        return None
    if schema.is_sparse:
        raise InputError(f"sparse rows have no ids to join a {role} table by; leave out {role}s")
    side = SideTable.of(table, f"{role}s")
    with side.blamed():
        frame = as_frame(side.table)
        if frame.shape == (0, 0):
            return pd.DataFrame({role: []})
        if side.key:
            return _keyed_by(frame, named_column(frame.columns, side.key), role)
        source = schema.roles.get(role)
        candidates = _key_candidates(list(frame.columns), role, [schema.keys.get(role), source])
        if not candidates:
            raise _no_key(frame, role, source)
        features = schema.features.get(role, {})
        return _keyed_by(frame, min(candidates, key=lambda name: name in features), role)
