"""Reading cells as text."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from recsys.arrays import distinct, lookup
from recsys.io.cells.faults import bad_cell

# How exports spell a missing value, in lower case. The last is MySQL's \N.
NOT_GIVEN = ("", "na", "n/a", "nan", "null", "none", "#n/a", "?", "-", "unknown", "\\n")


class Texts(NamedTuple):
    """A column as its distinct values, so that each need be interpreted only once."""

    codes: np.ndarray  # (rows,) each cell's place in `values`, or -1 if it is missing
    values: pd.Series  # stripped text, in order of first appearance


def as_text(column: pd.Series) -> pd.Series:
    """Return the cells as text, with missing ones still missing.

    Use this instead of `astype("str")`, which in pandas 2 spells them "nan" or "None".
    """
    text = column.astype("str")
    missing = column.isna().to_numpy()
    if missing.any():
        text[missing] = None
    return text


def distinct_cells(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Return a code for each cell and the distinct cells, once sure that each is a single value."""
    try:
        return distinct(column)
    except (TypeError, NotImplementedError):  # Python's and Arrow's ways to say that a cell cannot be hashed
        is_nested = np.array([pd.api.types.is_list_like(cell) for cell in column], bool)
        raise bad_cell(column, is_nested, "holds several values, where one is expected") from None


def texts(column: pd.Series) -> Texts:
    """Return a column's distinct values as text. A cell that says "not given" counts as missing."""
    codes, labels = distinct_cells(column)
    text = pd.Series(labels, dtype=object).astype("str").str.strip()
    given = ~text.str.lower().isin(NOT_GIVEN).to_numpy()
    if not given.all():
        renumbered = np.where(given, np.cumsum(given) - 1, -1).astype(np.int32)
        codes = lookup(renumbered, codes)
    return Texts(codes, text[given].reset_index(drop=True))
