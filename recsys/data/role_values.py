"""Reading and checking the values of a column that plays a role: ids, targets, weights and times."""

from __future__ import annotations

import numpy as np
import pandas as pd

from recsys.data.dropping import DROP_ADVICE
from recsys.data.markers import refuse_later_markers
from recsys.data.schema import Schema
from recsys.io import cells
from recsys.limits import MAX_TARGET


def _require_exact(ids: pd.Series) -> None:
    """Refuse floats so large that neighbouring ids have become one."""
    values = ids.to_numpy(getattr(ids.dtype, "numpy_dtype", ids.dtype), na_value=np.nan)
    is_rounded = np.abs(values) >= 2.0 ** (np.finfo(values.dtype).nmant + 1)
    advice = "; read the column as text or as integers"
    cells.refuse_cells(ids, is_rounded, "is an id too large for a float to hold exactly", advice=advice)


def checked_ids(column: pd.Series, *, may_drop: bool = False) -> pd.Series:
    """Return a column of ids unchanged, once sure that no cell is empty, a list or a rounded number.

    `may_drop` says that the caller could have had rows with no id dropped.
    """
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iu":
        return column
    if cells.is_nested(column):
        raise cells.bad_cell(column, column.map(pd.api.types.is_list_like).to_numpy(bool), "cannot be an id")
    if column.dtype.kind == "f":
        _require_exact(column)
    missing = column.isna().to_numpy()
    if not cells.is_numeric(column):
        missing = missing | (column == "").to_numpy(bool, na_value=False)
    cells.refuse_cells(column, missing, "cannot be an id", advice=DROP_ADVICE if may_drop else "")
    return column


def checked_targets(column: pd.Series, target: np.ndarray) -> np.ndarray:
    """Return the numbers that a column of targets holds, once sure that none is missing or huge."""
    if len(target) and not -MAX_TARGET <= target.min() <= target.max() <= MAX_TARGET:
        cells.refuse_cells(column, np.isnan(target), "cannot be a target", advice=DROP_ADVICE)
        wrong = np.abs(target) > MAX_TARGET
        raise cells.bad_cell(column, wrong, f"cannot be a target, which is a number within ±{MAX_TARGET:g}")
    return target


def _targets(column: pd.Series, schema: Schema) -> np.ndarray:
    """Return ratings within any declared scale, or else binary outcomes as 0 and 1."""
    target = checked_targets(column, schema.role_reading("target").numbers(column, truth=True))
    if schema.binary:
        wrong = (target != 1) & (target != 0) & (target != -1)
        problem = "cannot be a binary target (0/1, -1/1 or true/false)"
        cells.refuse_cells(column, wrong, problem, advice="; if the targets are ratings, train with a declared scale")
        return (target > 0).astype(np.float64)
    if schema.scale:
        low, high = schema.scale
        problem = f"lies outside the declared scale {schema.scale}"
        advice = "; if it means not rated, set not_rated to it"
        cells.refuse_cells(column, (target < low) | (target > high), problem, advice=advice)
    elif schema.rating_range:
        refuse_later_markers(column, target, schema.rating_range)
    return target


def checked_weights(column: pd.Series, reading: cells.Reading) -> np.ndarray:
    """Return the weights as numbers, once sure that none is missing, negative or huge."""
    weights = reading.numbers(column)
    in_range = (weights >= 0) & (weights <= MAX_TARGET)
    cells.refuse_cells(column, ~in_range, f"cannot be a weight, which is from 0 to {MAX_TARGET:g}")
    return weights


def _times(column: pd.Series, schema: Schema) -> pd.Series | np.ndarray:
    """Return datetimes as they are, and so numbers that are in the order of their times; all else as datetimes."""
    reading = schema.role_reading("time")
    is_in_order = not schema.date_format and reading.layout in (None, *cells.COMPACT_DATES)
    if column.dtype.kind == "M" or (cells.is_numeric(column) and is_in_order):
        return column
    return np.round(reading.seconds(column) * 1e6).astype("datetime64[us]")


def read_role(column: pd.Series, role: str, schema: Schema, *, may_drop: bool) -> pd.Series | np.ndarray:
    """Return the checked values of the column that plays `role`, as `Dataset.frame` holds them."""
    if role == "target":
        return _targets(column, schema)
    if role == "weight":
        return checked_weights(column, schema.role_reading("weight"))
    if role == "time":
        return _times(column, schema)
    return checked_ids(column, may_drop=may_drop)
