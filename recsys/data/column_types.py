"""Working out what kind of feature a column is: a category, a list, a number, a date or a mere label."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from recsys.data.schema import KINDS
from recsys.errors import InputError, unknown
from recsys.io import cells
from recsys.io.names import find_column, is_code, is_free_text, plain

_CODE_DIGITS = r"(?:0\d+|\d{16,})"  # a leading zero, or more digits than a float holds

# A row id is distinct in nearly all of enough rows. If it is a number, it also leaves few gaps.
_ROW_ID_MIN_ROWS = 20
_ROW_ID_DISTINCT_SHARE = 0.95
_ROW_ID_RANGE_PER_ROW = 10


def _succeeds(read: Callable[..., object], column: pd.Series, spelling: str | None) -> bool:
    """Return whether `read` takes the column. That it could do so in two ways remains an error."""
    try:
        read(column, spelling)
    except cells.AmbiguousError:
        raise
    except InputError:
        return False
    return True


def _kind_of_text(column: pd.Series, decimal: str | None, date_format: str | None) -> str:
    text = cells.texts(column).values
    if text.str.contains(cells.LIST_SEPARATOR, regex=False).any():
        return "multi"
    if not len(text) or text.str.fullmatch(_CODE_DIGITS).any():
        return "category"
    if _succeeds(cells.numbers, column, decimal):
        return "number"
    if _succeeds(cells.seconds, column, date_format):
        return "date"
    problem = "stands among numbers; correct it, or give the column the type 'category'"
    cells.refuse_cells(column, cells.stray_text(column), problem)
    return "category"


def infer_kind(column: pd.Series, decimal: str | None, date_format: str | None) -> str:
    """Return the kind of feature that a column is, judging by its name and its values."""
    name = str(column.name)
    if is_free_text(name):
        return "label"
    if cells.has_lists(column):
        return "multi"
    if column.dtype.kind == "M":
        return "date"
    if is_code(name) or column.dtype.kind == "b" or isinstance(column.dtype, pd.CategoricalDtype):
        return "category"
    if cells.is_numeric(column):
        return "number"
    return _kind_of_text(column, decimal, date_format)


def _kind_of_chosen_label(column: pd.Series) -> str:
    return "multi" if cells.has_lists(column) else "category"


def _is_nearly_unique(column: pd.Series) -> bool:
    """Return whether nearly every row has a value of its own, which says nothing about any other row."""
    return len(column) >= _ROW_ID_MIN_ROWS and column.nunique() >= _ROW_ID_DISTINCT_SHARE * len(column)


def _is_counter(column: pd.Series) -> bool:
    """Return whether numbers count the rows. Measurements may be all distinct too, but are not so dense."""
    if column.dtype.kind not in "iu" or not _is_nearly_unique(column):
        return False
    return int(column.max()) - int(column.min()) < _ROW_ID_RANGE_PER_ROW * len(column)


def checked_types(types: Mapping[str, str], tables: Sequence[pd.DataFrame]) -> dict[str, str]:
    """Return the declared types by each column's plain name, once sure that the types and the columns exist."""
    for name, kind in types.items():
        if kind not in KINDS:
            raise unknown("column type", kind, KINDS)
        if not any(find_column(table.columns, name) for table in tables):
            raise unknown("column", name, [column for table in tables for column in table.columns])
    return {plain(name): kind for name, kind in types.items()}


@dataclass(frozen=True)
class ColumnTyper:
    """Settles each column's kind: the declared one if there is one, and otherwise the inferred one."""

    declared: dict[str, str]  # from `checked_types`
    decimal: str | None
    date_format: str | None

    def kind(self, column: pd.Series, *, chosen: bool = False, in_side_table: bool = False) -> str:
        """Return a column's kind, which is "label" for a row id or free text.

        Args:
            column: The column, with its name.
            chosen: Whether the caller named it as context, so that it is a feature whatever it looks like.
            in_side_table: Whether it describes users or items, where numbers may be distinct without being ids.
        """
        if plain(column.name) in self.declared:
            return self.declared[plain(column.name)]
        kind = infer_kind(column, self.decimal, self.date_format)
        if chosen:
            return _kind_of_chosen_label(column) if kind == "label" else kind
        if kind == "category" and _is_nearly_unique(column):
            return "label"
        if kind == "number" and not in_side_table and _is_counter(column):
            return "label"
        return kind
