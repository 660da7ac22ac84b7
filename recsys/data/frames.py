"""The one way in for tables: any container or file becomes a pandas frame whose columns are named by text."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from recsys.data.schema import Schema
from recsys.errors import InputError, warn
from recsys.io import cells
from recsys.io.names import is_headerless
from recsys.io.tables import read_table

# By the name of its class, since these lie above this module.
_ADVICE_FOR_NON_TABLES = {"Stream": "; give its chunks() one at a time", "Partitioned": "; give fit a Dask client"}
_LISTED_COLUMNS = 30
_EXACT_IN_FLOAT = 2**53
_SMALLEST_TIME = 1e6  # a column of smaller numbers holds ratings, rather than times


def is_path(source: Any) -> bool:
    """Return whether this names a file, rather than holding data."""
    return isinstance(source, str | os.PathLike)


def _is_single_row(table: Any) -> bool:
    """Return whether this is one value for each column, such as {"user": 1, "item": 2}."""
    if not isinstance(table, Mapping | pd.Series) or not len(table):
        return False
    return not any(pd.api.types.is_list_like(cell) for _, cell in table.items())


def _cells_of(source: Any, frame: pd.DataFrame, position: int) -> Any:
    """Return a column's cells as the caller's own table has them, or None if it has no more digits than `frame`."""
    name = frame.columns[position]
    if isinstance(source, list):
        return pd.DataFrame(source, dtype=object).iloc[:, position].to_numpy()
    if isinstance(source, Mapping):
        return source[name] if isinstance(source[name], list | tuple) else None
    if hasattr(source, "to_pydict"):  # Arrow
        return source.column(str(name)).to_pylist()
    return source.get_column(name).to_list() if hasattr(source, "get_column") else None  # Polars


def _with_exact_integers(frame: Any, source: Any) -> Any:
    """Put back the large integers that pandas made floats of, because their column has a gap. Ids would merge."""
    if not isinstance(frame, pd.DataFrame) or len(frame) < 2:
        return frame
    for position, dtype in enumerate(frame.dtypes):
        if dtype != np.float64 or not (np.abs(frame.iloc[:, position].to_numpy()) >= _EXACT_IN_FLOAT).any():
            continue
        given = _cells_of(source, frame, position)
        if given is not None and pd.api.types.infer_dtype(given) in ("integer", "integer-na"):
            frame.isetitem(position, pd.array(list(given)))
    return frame


def _to_pandas(table: Any) -> pd.DataFrame:
    if is_path(table):
        return read_table(table)
    kind = type(table).__name__
    if hasattr(table, "to_pandas"):
        table = _with_exact_integers(table.to_pandas(), table)
        kind = type(table).__name__
    elif isinstance(table, Mapping | pd.Series | list | np.ndarray):
        try:
            given = [dict(table)] if _is_single_row(table) else table
            table = _with_exact_integers(pd.DataFrame(given), given)
        except ValueError as error:
            raise InputError(f"cannot make a table of this {kind}: {error}") from None
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"expected a table, such as a DataFrame, but got {kind}{_ADVICE_FOR_NON_TABLES.get(kind, '')}")
    return table


def as_frame(table: Any) -> pd.DataFrame:
    """Return a pandas, Polars or Arrow table, a mapping of columns, an array or a file as a new frame.

    Its rows are numbered from 0, a named index becomes a column, and its columns' names are distinct text.
    """
    frame = _to_pandas(table)
    index_names = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if index_names:
        frame = frame.reset_index(index_names)
    names = [str(name).strip() for name in frame.columns]
    frame = frame.reset_index(drop=True)
    if names != frame.columns.tolist() or frame.columns.name is not None:
        frame = frame.set_axis(names, axis=1)
    if not frame.columns.is_unique:
        raise InputError(f"two columns are called {frame.columns[frame.columns.duplicated()][0]!r}")
    return frame


def with_columns(frame: pd.DataFrame, **columns: Any) -> pd.DataFrame:
    """Return `frame` with further columns, matched to its rows by position. Those that are None are left out."""
    for name, column in columns.items():
        if column is None:
            continue
        array = np.asarray(column)
        if array.shape not in ((len(frame),), (len(frame), 1)):
            raise InputError(f"there are {len(frame)} rows, but the {name} has shape {array.shape}")
        frame = frame.assign(**{name: array.ravel()})
    return frame


def without_empty_end(frame: pd.DataFrame, width: int) -> pd.DataFrame:
    """Drop the last columns beyond `width` while they are empty, as after a separator at the end of each row."""
    while len(frame) and frame.shape[1] > width and frame.iloc[:, -1].isna().all():
        frame = frame.iloc[:, :-1]
    return frame


def list_columns(names: Any) -> str:
    """Return the first few of a table's column names, for a message."""
    return ", ".join(names[:_LISTED_COLUMNS])


def missing_column(what: str, frame: pd.DataFrame) -> InputError:
    """Return the error for a table that lacks a column, which `what` describes."""
    wants_position = what.removesuffix("'")[-1:].isdigit()
    if wants_position:
        what += " (if its first row is data, set header to false)"
    return InputError(f"the table lacks the {what}; it has: {list_columns(frame.columns) or 'no columns'}")


def _training_names(frame: pd.DataFrame, schema: Schema) -> list[str]:
    """Return the training table's columns that a table with no header has, judging by its width."""
    roles = schema.roles
    width = frame.shape[1]
    if width == len(schema.columns):
        return schema.columns

    unlabelled = [name for name in schema.columns if name != roles.get("target")]
    if width == len(unlabelled):
        if "time" in roles and len(frame):  # the column that is left out may be the time instead
            times = frame.iloc[:, unlabelled.index(roles["time"])]
            if cells.is_numeric(times) and times.abs().max() < _SMALLEST_TIME:
                return [name for name in schema.columns if name != roles["time"]]
        return unlabelled

    ids = [name for name in schema.columns if name in (roles.get("user"), roles.get("item"))]
    if width == len(ids):
        return ids
    raise InputError(
        f"the table has no header and {width} columns, but the model was trained on "
        f"{len(schema.columns)}: {', '.join(schema.columns)}"
    )


def with_training_names(frame: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """Give a table with no header the names of the training table. Warn unless the user and the item come first."""
    frame = without_empty_end(frame, len(schema.columns))
    names = _training_names(frame, schema)
    pair = [schema.roles.get("user"), schema.roles.get("item")]
    ids = [name for name in schema.columns if name in pair]
    if len(ids) == 2 and names[:2] != pair and not is_headerless(ids):
        warn(f"the table has no header, so its columns are taken in the training order: {', '.join(names)}")
    return frame.set_axis(names, axis=1)


def named_for_people(table: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """Give a table with no header the names of the training table, or of its roles if that had no header either."""
    if not table.shape[1] or not is_headerless(map(str, table.columns)):
        return table
    role_names = {name: schema.name(role) for role, name in schema.roles.items() if name.isdigit()}
    return with_training_names(table, schema).rename(columns=role_names)
