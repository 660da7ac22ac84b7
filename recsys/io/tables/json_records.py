"""From JSON objects to a frame. A nested field becomes a column such as `style.Format`, and an array a list cell."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsys.arrays import offsets
from recsys.errors import InputError
from recsys.limits import MAX_FIELDS

Record = dict[str, Any]

SAMPLE_RECORDS = 1000
_MAX_NESTED_FIELDS = 64  # an object with more is a free-form map, such as a product's technical details
_WITH_GAPS = {pa.int64(): pd.Int64Dtype()}  # pandas would turn integers with gaps into floats, which merges large ids


def _json_text(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def _valid(words: str) -> str:
    """Replace half a surrogate pair, which JSON allows and UTF-8 does not. Text that was cut short has them."""
    return words if words.isascii() else words.encode(errors="replace").decode()


def _leaves(array: list[Any]) -> Iterator[Any]:
    for value in array:
        if isinstance(value, list):
            yield from _leaves(value)
        elif value is not None:
            yield value


def _cell(value: Any) -> Any:
    """Return a value as a number, text or a flat list. Objects have no such form, so they stay JSON text."""
    if isinstance(value, str):
        return _valid(value)
    if isinstance(value, dict):
        return _valid(_json_text(value))
    if not isinstance(value, list):
        return value
    leaves = list(_leaves(value))
    if any(isinstance(leaf, dict) for leaf in leaves):
        return _valid(_json_text(value))
    return [_cell(leaf) for leaf in leaves]


def _fields(record: Record, maps: frozenset[str], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the name and the value of each field, going into every object but the `maps`."""
    for key, value in record.items():
        name = f"{prefix}{key}"
        if isinstance(value, dict) and name not in maps:
            yield from _fields(value, maps, f"{name}.")
        else:
            yield name, value


def free_form_maps(sample: list[Record]) -> frozenset[str]:
    """Return the fields whose objects have too many different keys to become columns."""
    nested: dict[str, set[str]] = defaultdict(set)
    for record in sample:
        for key, value in record.items():
            if isinstance(value, dict):
                nested[key].update(name for name, _ in _fields(value, frozenset()))
    return frozenset(key for key, names in nested.items() if len(names) > _MAX_NESTED_FIELDS)


class NotTabularError(InputError):
    """JSON values parse, but make no table."""


def _require_few_fields(count: int) -> None:
    """Refuse objects whose keys are data rather than names, since their table would be nearly all gaps."""
    if count > MAX_FIELDS:
        raise NotTabularError(f"its objects have more than {MAX_FIELDS:,} different fields; give each row the same few")


def _is_flat(lists: pa.ChunkedArray) -> bool:
    return not pa.types.is_nested(lists.type.value_type) and not pc.list_flatten(lists).null_count


def _series(array: pa.Array | pa.ChunkedArray) -> pd.Series:
    if pa.types.is_list(array.type) and _is_flat(array):
        return pd.Series(array.to_pylist(), dtype=object)
    if pa.types.is_nested(array.type):
        return pd.Series([_cell(value) for value in array.to_pylist()], dtype=object)
    return array.to_pandas(types_mapper=_WITH_GAPS.get)


def _column(values: list[Any]) -> pd.Series:
    """Return values as a column of their one type. If they have several, they become text, as in a CSV file."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {int, float} or kinds in ({str}, {bool}):
        try:
            return _series(pa.array(values))
        except (pa.ArrowInvalid, OverflowError, UnicodeError):  # a huge integer, or half a surrogate pair
            pass
    cells = map(_cell, values)
    return pd.Series([cell if cell is None or isinstance(cell, list) else str(cell) for cell in cells], dtype=object)


def of_records(records: list[Record], maps: frozenset[str]) -> pd.DataFrame:
    """Return a row for each object, and a column for each field that any of them has."""
    columns: dict[str, list[Any]] = {}
    for row, record in enumerate(records):
        for name, value in _fields(record, maps):
            if name not in columns:
                _require_few_fields(len(columns) + 1)
                columns[name] = [None] * len(records)
            columns[name][row] = value
    return pd.DataFrame({_valid(name): _column(values) for name, values in columns.items()}, index=range(len(records)))


def _flattened(table: pa.Table) -> pa.Table:
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return table


def of_arrow(table: pa.Table) -> pd.DataFrame:
    """Return what `of_records` does, for objects that Arrow has parsed."""
    table = _flattened(table)
    return pd.DataFrame({name: _series(column) for name, column in zip(table.column_names, table.columns, strict=True)})


def of_parquet(table: pa.Table) -> pd.DataFrame:
    """Return a table with the types that it was saved with, and any nested fields as they would be from JSON."""
    table = _flattened(table)
    frame = table.to_pandas(integer_object_nulls=True)
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_nested(getattr(column.type, "value_type", pa.null())):
            frame[name] = _series(column).to_numpy()
    return frame


def field_names(frames: Iterable[pd.DataFrame]) -> list[str]:
    """Return the columns of any of the frames. An object that is sometimes null gets none of its own."""
    has_values: dict[str, bool] = {}
    for frame in frames:
        for name, column in frame.items():
            has_values[name] = has_values.get(name) or column.notna().any()
        _require_few_fields(len(has_values))
    parents = {name[:dot] for name in has_values for dot, character in enumerate(name) if character == "."}
    return [name for name in has_values if has_values[name] or name not in parents]


def joined(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Return frames one under the other, matching their columns by name."""
    names = field_names(frames)
    starts = offsets([len(frame) for frame in frames])
    rows = pd.RangeIndex(starts[-1])
    frames = [frame.set_axis(rows[starts[number] : starts[number + 1]]) for number, frame in enumerate(frames)]
    columns = {}
    for name in names:
        parts = [frame[name] for frame in frames if name in frame]
        filled = [part for part in parts if part.notna().any()] or parts  # a part with no values has no type
        columns[name] = _settled(pd.concat(filled).reindex(rows))
    return pd.DataFrame(columns, index=rows, copy=False)


def _settled(column: pd.Series) -> pd.Series:
    """Return numbers in NumPy's types, unless they are integers with gaps."""
    if isinstance(column.dtype, pd.Float64Dtype):
        return column.astype("float64")
    if isinstance(column.dtype, pd.Int64Dtype) and not column.hasnans:
        return column.astype("int64")
    return column
