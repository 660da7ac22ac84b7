"""Files of items, or of (user, item) pairs. They are often bare lists, so the model's own ids settle their layout."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recsys.data.catalog import Catalog
from recsys.data.frames import as_frame, with_training_names
from recsys.data.ids import Vocabulary
from recsys.data.schema import ITEM, ROLES, USER, Schema
from recsys.errors import InputError
from recsys.files import StrPath
from recsys.io.names import find_column, is_headerless, usual_column
from recsys.io.signatures import WORKBOOK_ENDINGS
from recsys.io.tables import read_side
from recsys.io.tables.header import SAMPLE_ROWS, TITLE_ROWS, NoTableError
from recsys.io.tables.json_files import JSON_ENDINGS

_FILE_ENDINGS = (".txt", ".csv", ".tsv", ".dat", ".list", ".parquet", ".gz", ".zip", *JSON_ENDINGS, *WORKBOOK_ENDINGS)
_SEPARATORS = (",", ";")
_LEAST_KNOWN_SHARE = 0.5  # of a column that holds items
_ROWS_TO_JUDGE = 5
_PLAIN_INTEGER = r"0|-?[1-9]\d{0,17}"


def looks_like_a_file(text: str) -> bool:
    """Return whether text names a file that exists, or starts or ends as the name of a file of ids does."""
    exists = os.path.exists(text) and not os.path.isdir(text)  # unlike Path's, these accept any text
    return exists or text.startswith(("./", "../", "~/")) or Path(text).suffix.lower() in _FILE_ENDINGS


def has_known_item(values: Any, catalog: Catalog) -> bool:
    """Return whether any value is the id of an item that has training rows or a side row."""
    values = np.array(values, object)
    return any((ids.find(values) >= 0).any() for ids in (catalog.ids[ITEM], catalog.item_table.ids))


def column_of(columns: Any, role: str, schema: Schema | None) -> str | None:
    """Return the column that has the training table's name for a role, or else a usual one."""
    as_in_training = find_column(columns, schema.roles[role]) if schema else None
    return as_in_training or usual_column(columns, role)


def with_role_names(frame: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """Name the columns of a table that has no header: an item, a user and an item, or those of the training rows."""
    if not is_headerless(frame.columns) or frame.shape[1] == 0:
        return frame
    if frame.shape[1] > len(ROLES):
        return with_training_names(frame, schema)
    return frame.set_axis(ROLES[-frame.shape[1] :], axis=1)


def _heading_rows(lines: list[str], schema: Schema, catalog: Catalog) -> int:
    """Return how many of a single column's first cells are a title or a header. A cell with a digit is no header."""
    for row, line in enumerate(lines):
        if has_known_item([line], catalog):
            break
        if not line.isdigit() and column_of([line], "item", schema):
            return row + 1
    if not lines or has_known_item(lines[:1], catalog) or any(map(str.isdigit, lines[0])):
        return 0
    return 1


def _ids_in_lines(lines: pd.Series, schema: Schema, catalog: Catalog) -> pd.DataFrame:
    """Return the items of a single column that was read with any header as its first cell."""
    ids = lines[_heading_rows(lines[:TITLE_ROWS].tolist(), schema, catalog) :]
    if catalog.ids[ITEM].labels.dtype.kind == "i" and ids.str.fullmatch(_PLAIN_INTEGER).all():
        ids = ids.astype(np.int64)
    return pd.DataFrame({"item": ids}).reset_index(drop=True)


def _whole_lines(path: StrPath, encoding: str | None) -> pd.Series | None:
    """Return a file's lines, without cutting them at spaces or commas, or None if it has columns in any case."""
    try:
        frame = as_frame(read_side(path, "items", encoding, separator="\t", header=False))
    except NoTableError:
        raise
    except InputError:  # reading it as a table either works or says what is wrong
        return None
    if list(frame.columns) != ["0"]:
        return None
    lines = frame["0"].dropna().astype(str).str.strip()
    if lines.str.endswith(_SEPARATORS).all():  # a spreadsheet saves an empty second column so
        lines = lines.str.rstrip("".join(_SEPARATORS))
    return lines[lines != ""].reset_index(drop=True)


def _read_table(path: StrPath, encoding: str | None) -> pd.DataFrame:
    """Read a file that has columns.

    Ids that were typed over several lines look like adjacency lists, except that no item comes twice.
    """
    frame = as_frame(read_side(path, "items", encoding))
    if list(frame.columns) == list(ROLES) and frame["item"].is_unique:
        return as_frame(read_side(path, "items", encoding, format="table"))
    return frame


def _known_share(values: pd.Series, known: Vocabulary) -> float:
    return float(np.mean(known.find(values) >= 0))


def _may_start_with_items(frame: pd.DataFrame, catalog: Catalog) -> bool:
    """Return whether two unnamed columns are as likely to be items and their users, or their stock, as pairs."""
    first, second = frame["0"], frame["1"]
    as_users = _known_share(first, catalog.ids[USER])
    as_items = _known_share(first, catalog.ids[ITEM])
    second_as_items = _known_share(second, catalog.ids[ITEM])
    if as_items < max(as_users, _LEAST_KNOWN_SHARE):
        return False
    lists_each_once = len(first) >= _ROWS_TO_JUDGE and first.is_unique
    return lists_each_once or as_items > min(as_users, second_as_items)


def _read_columns(path: StrPath, schema: Schema, catalog: Catalog, encoding: str | None) -> pd.DataFrame:
    """Read a table, and find its column of items by name or by position."""
    frame = _read_table(path, encoding)
    if not is_headerless(frame.columns):
        if column_of(frame.columns, "item", schema):
            return frame
        if key := find_column(frame.columns, "id"):
            return frame.rename(columns={key: "item"})
        if has_known_item(frame.columns, catalog):
            frame = as_frame(read_side(path, "items", encoding, header=False))
    if frame.shape[1] == 1:
        return frame.set_axis(["item"], axis=1)

    is_row_of_ids = len(frame) == 1 and frame.shape[1] > len(ROLES)
    is_doubtful = is_row_of_ids or (list(frame.columns) == ["0", "1"] and _may_start_with_items(frame, catalog))
    frame = frame if is_doubtful else with_role_names(frame, schema)
    column = None if is_doubtful else column_of(frame.columns, "item", schema)
    if column is None or not has_known_item(frame[column], catalog):
        raise InputError(
            f"cannot tell which column of {path} holds the items; "
            f"give one id a line, or a header with {schema.name('item')!r} and, for pairs, {schema.name('user')!r}"
        )
    return frame


def _is_of_users(lines: pd.Series, schema: Schema, catalog: Catalog) -> bool:
    """Return whether a single column is headed as users are. Their ids may well be those of items too."""
    header = [line for line in lines[:1] if not line.isdigit()]
    return bool(column_of(header, "user", schema)) and not has_known_item(header, catalog)


def read_id_file(path: StrPath, schema: Schema, catalog: Catalog, encoding: str | None) -> pd.DataFrame:
    """Return a file as a frame with a column of items and, if it gives pairs, one of users. It may be empty."""
    try:
        lines = _whole_lines(path, encoding)
    except NoTableError:
        return pd.DataFrame({"item": np.zeros(0, np.int64)})
    if lines is not None and _is_of_users(lines, schema, catalog):
        raise InputError(f"{path} has a column of users, {lines[0]!r}, but none of items")
    if lines is not None and has_known_item(lines[:SAMPLE_ROWS], catalog):
        return _ids_in_lines(lines, schema, catalog)
    frame = _read_columns(path, schema, catalog, encoding)
    if lines is not None and frame.shape[1] == 1:
        return _ids_in_lines(lines, schema, catalog)
    column = column_of(frame.columns, "item", schema)
    if blanks := int(frame[column].isna().sum()):
        raise InputError(f"{path} has no item in {blanks:,} of its rows; fill in the column {column!r}, or drop them")
    return frame
