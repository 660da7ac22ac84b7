"""Reading and checking the values of a column that plays a role: ids, targets, weights and times."""

from __future__ import annotations

import numpy as np
import pandas as pd

from recsys.data.schema import Schema
from recsys.io import cells
from recsys.limits import MAX_TARGET

_DROP_ADVICE = "; to leave out such rows, set drop_incomplete"


def checked_ids(column: pd.Series, *, may_drop: bool = False) -> pd.Series:
    """Return a column of ids unchanged, once sure that no cell is empty or a list.

    `may_drop` says that the caller could have had rows with no id dropped.
    """
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iu":
        return column
    if cells.has_lists(column):
        raise cells.bad_cell(column, column.map(cells.is_list).to_numpy(bool), "cannot be an id")
    missing = column.isna().to_numpy()
    if not cells.is_numeric(column):
        missing = missing | (column == "").to_numpy(bool, na_value=False)
    cells.refuse_cells(column, missing, "cannot be an id", advice=_DROP_ADVICE if may_drop else "")
    return column


def target_values(column: pd.Series, decimal: str | None) -> np.ndarray:
    """Return the targets as numbers, as they are written: true is 1, and -1 stays -1."""
    target = cells.numbers(column, decimal, truth=True)
    if len(target) and not -MAX_TARGET <= target.min() <= target.max() <= MAX_TARGET:
        cells.refuse_cells(column, np.isnan(target), "cannot be a target", advice=_DROP_ADVICE)
        wrong = ~(np.abs(target) <= MAX_TARGET)
        raise cells.bad_cell(column, wrong, f"cannot be a target, which is a number within ±{MAX_TARGET:g}")
    return target


def _targets(column: pd.Series, schema: Schema) -> np.ndarray:
    """Return ratings within any declared scale, or else binary outcomes as 0 and 1."""
    target = target_values(column, schema.decimal)
    if schema.binary:
        wrong = (target != 1) & (target != 0) & (target != -1)
        cells.refuse_cells(column, wrong, "cannot be a binary target (0/1, -1/1 or true/false)")
        return (target > 0).astype(np.float64)
    if schema.scale:
        low, high = schema.scale
        cells.refuse_cells(column, (target < low) | (target > high), f"lies outside the declared scale {schema.scale}")
    return target


def checked_weights(column: pd.Series, decimal: str | None) -> np.ndarray:
    """Return the weights as numbers, once sure that none is missing, negative or huge."""
    weights = cells.numbers(column, decimal)
    in_range = (weights >= 0) & (weights <= MAX_TARGET)
    cells.refuse_cells(column, ~in_range, f"cannot be a weight, which is from 0 to {MAX_TARGET:g}")
    return weights


def _times(column: pd.Series, schema: Schema) -> pd.Series | np.ndarray:
    """Return datetimes and plain numbers as they are, and anything else as datetimes."""
    if column.dtype.kind == "M" or (cells.is_numeric(column) and not schema.date_format):
        return column
    seconds = cells.seconds(column, schema.date_format, schema.decimal)
    return np.round(seconds * 1e6).astype("datetime64[us]")


def read_role(column: pd.Series, role: str, schema: Schema, *, may_drop: bool) -> pd.Series | np.ndarray:
    """Return the checked values of the column that plays `role`, as `Dataset.frame` holds them."""
    if role == "target":
        return _targets(column, schema)
    if role == "weight":
        return checked_weights(column, schema.decimal)
    if role == "time":
        return _times(column, schema)
    return checked_ids(column, may_drop=may_drop)
