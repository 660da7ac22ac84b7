"""Errors that point at a cell."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from recsys.errors import InputError

_SHOWN_CHARACTERS = 80


class AmbiguousError(InputError):
    """A column can be read in two ways."""


def _shown(value: Any) -> str:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or value is pd.NA or value != value:
        return "an empty value"
    return repr(value)[:_SHOWN_CHARACTERS]


def bad_cell(column: pd.Series, wrong: np.ndarray, problem: str, *, advice: str = "") -> InputError:
    """Return the error for the first cell that the mask `wrong` marks.

    Rows are counted from 1, as in a file. The column's index numbers them, since some may have been dropped.
    """
    position = int(np.argmax(wrong))
    row = column.index[position] if column.index.dtype.kind == "i" else position
    message = f"row {row + 1}, column {column.name!r}: {_shown(column.iloc[position])} {problem}"
    others = int(wrong.sum()) - 1
    if others == 1:
        message += " (and so does 1 more row)"
    elif others:
        message += f" (and so do {others:,} more rows)"
    return InputError(message + advice)


def refuse_cells(column: pd.Series, wrong: np.ndarray, problem: str, *, advice: str = "") -> None:
    """Raise `bad_cell` if the mask `wrong` marks any cell."""
    if wrong.any():
        raise bad_cell(column, wrong, problem, advice=advice)
