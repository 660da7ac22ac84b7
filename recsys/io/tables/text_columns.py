"""From Arrow columns of text to a frame, without altering any id."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsys.io.names import SPELLINGS, plain
from recsys.io.tables.header import is_unnamed
from recsys.parallel import run, thread_count

_PROBE_CELLS = 100
_ROWS_WORTH_THREADS = 10_000
# A spreadsheet shows these where a formula has no value, and writes them into a CSV file too.
_ERROR_CELLS = ("#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#SPILL!", "#CALC!")


def _as_integers(column: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Return the column as integers, or None if some cell is not one."""
    try:
        column[:_PROBE_CELLS].cast(pa.int64())  # a cast that fails is slow, so most text should fail here
        return column.cast(pa.int64())
    except pa.ArrowInvalid:
        return None


def _trimmed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return the cells without surrounding space. Blank ones and a spreadsheet's errors become missing."""
    column = pc.utf8_trim_whitespace(column)
    return pc.if_else(pc.is_in(column, pa.array(["", *_ERROR_CELLS])), None, column)


def _with_blank_tags(tags: pa.ChunkedArray, cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Put back the tags that are only a special space. People do type a lone no-break space as one."""
    if not tags.null_count:
        return tags
    is_special_space = pc.and_not(pc.utf8_is_space(cells), pc.string_is_ascii(cells)).fill_null(False)
    if not pc.any(is_special_space).as_py():
        return tags
    return pc.if_else(is_special_space, cells, tags.cast(cells.type))


def _has_leading_zeros(column: pa.ChunkedArray) -> bool:
    padded = pc.and_(pc.starts_with(column, "0"), pc.greater(pc.binary_length(column), 1))
    return bool(pc.any(pc.or_(padded, pc.starts_with(column, "-0"))).as_py())


def typed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return integers if every cell is one and would be written back the same, and otherwise trimmed text."""
    integers = _as_integers(column)
    if integers is None:
        column = _trimmed(column)
        integers = _as_integers(column)
    if integers is None or _has_leading_zeros(column):
        return column
    return integers


def _to_series(column: pa.ChunkedArray) -> pd.Series:
    if not column.null_count:
        return column.to_pandas()
    # Left to itself, pandas would turn integers with gaps into floats, which merges large ids.
    return column.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)


def _without_padding(frame: pd.DataFrame) -> pd.DataFrame:
    """Drop the last columns if they have neither names nor values: spreadsheets pad rows with separators."""
    while len(frame) and frame.shape[1] > 1 and is_unnamed(frame.columns[-1]) and frame.iloc[:, -1].isna().all():
        frame = frame.iloc[:, :-1]
    return frame


def to_frame(table: pa.Table, names: list[Any]) -> pd.DataFrame:
    """Return a table of text as a frame with these column names, and without its empty rows."""
    threads = thread_count(None) if len(table) > _ROWS_WORTH_THREADS else 1
    columns = run(typed, table.columns, threads)
    for position, name in enumerate(names):
        if plain(name) in SPELLINGS["tag"]:
            columns[position] = _with_blank_tags(columns[position], table[position])
    table = pa.table(columns, names=table.column_names)
    if all(column.null_count for column in columns):
        has_value = np.logical_or.reduce([column.is_valid().to_numpy() for column in columns])
        table = table.filter(has_value)
    # The names come last, because they may repeat.
    by_position = {position: _to_series(column) for position, column in enumerate(table.columns)}
    return _without_padding(pd.DataFrame(by_position, copy=False).set_axis(names, axis=1))


def to_frames(tables: Iterable[pa.Table], names: list[Any], *, whole: bool) -> Iterator[pd.DataFrame]:
    """Yield the chunks of a file as a frame each, or `whole` as one."""
    if whole:
        tables = [pa.concat_tables(list(tables))]
    for table in tables:
        yield to_frame(table, names)
