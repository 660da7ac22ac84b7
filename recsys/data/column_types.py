"""Working out whether a column is a category, a list, a number, a date or a mere label, and how it is spelt."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from recsys.arrays import lookup
from recsys.data.codes import are_codes
from recsys.data.schema import KINDS, ROLES
from recsys.errors import InputError, unknown
from recsys.io import cells
from recsys.io.cells import Reading
from recsys.io.names import find_column, is_code, is_free_text, is_quantity, plain

_CODE_DIGITS = r"(?:0\d+|\d{16,})"  # a leading zero, or more digits than a float holds
_STRAY = "stands among {}; correct it, or give the column the type 'category'"

# A row id is distinct in nearly all of enough rows. If it is a number, it also leaves few gaps.
_ROW_ID_MIN_ROWS = 20
_ROW_ID_DISTINCT_SHARE = 0.95
_ROW_ID_RANGE_PER_ROW = 10


class Typed(NamedTuple):
    """A column's kind of feature, and the spelling of its cells if they are numbers, dates or lists."""

    kind: str
    reading: Reading | None = None


def _as_lists(column: pd.Series, *, declared: bool = False) -> Typed | None:
    if cells.has_lists(column):
        return Typed("multi", Reading())
    separator = cells.list_separator(column, declared=declared)
    return None if separator is None else Typed("multi", Reading(separator=separator))


def _as_numbers(values: np.ndarray, decimal: str | None) -> Typed:
    if cells.are_months(values):
        return Typed("date", Reading(layout=cells.MONTH_AND_YEAR))
    return Typed("number", Reading(decimal=decimal))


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


@dataclass(frozen=True, kw_only=True)
class ColumnTyper:
    """Settles each column's kind and reading: as they were declared, and otherwise by its name and its values."""

    declared: dict[str, str] = field(default_factory=dict)  # from `checked_types`
    decimal: str | None = None
    date_format: str | None = None
    time_layout: str | None = None  # of the time column, which decides where other dates leave doubt
    target: np.ndarray | None = None  # of the rows or, for a side table, the mean of each one's
    ids: Sequence[pd.Series] = ()  # whichever of the user and the item column the rows have

    def of_rows(self, column: pd.Series, *, chosen: bool) -> Typed:
        """Return the type of a column of the rows, which is "label" for a row id or free text.

        A column that the caller has `chosen` as context is a feature whatever it looks like.
        """
        if typed := self._as_declared(column):
            return typed
        typed = self.inferred(column)
        if typed.kind == "label" and chosen:
            return Typed("multi", Reading()) if cells.has_lists(column) else Typed("category")
        is_row_id = {"category": _is_nearly_unique, "number": _is_counter}.get(typed.kind)
        if not chosen and is_row_id is not None and is_row_id(column):
            return Typed("label")
        lacks_ids = len(self.ids) < len(ROLES)
        return Typed("category") if self._holds_codes(column, typed, lacks_ids=lacks_ids) else typed

    def of_side_table(self, column: pd.Series) -> Typed:
        """Return the type of a column that describes users or items, where numbers may be distinct and yet no ids."""
        if typed := self._as_declared(column):
            return typed
        typed = self.inferred(column)
        if typed.kind == "category" and _is_nearly_unique(column):
            return Typed("label")
        return Typed("category") if self._holds_codes(column, typed, lacks_ids=False) else typed

    def inferred(self, column: pd.Series) -> Typed:
        """Return the type that a column's name and its values suggest."""
        name = str(column.name)
        if is_free_text(name):
            return Typed("label")
        if column.dtype.kind == "M":
            return Typed("date", Reading(layout=self.date_format))
        if cells.is_numeric(column):
            is_category = is_code(name) or column.dtype.kind == "b"
            return Typed("category") if is_category else _as_numbers(cells.numbers(column), self.decimal)
        if cells.has_lists(column) or is_code(name) or isinstance(column.dtype, pd.CategoricalDtype):
            return _as_lists(column) or Typed("category")
        return self._of_text(column)

    def _as_declared(self, column: pd.Series) -> Typed | None:
        kind = self.declared.get(plain(column.name))
        if kind in ("number", "real"):
            return Typed(kind, Reading(decimal=cells.settle_numbers(column, self.decimal).decimal))
        if kind == "date":
            return Typed(kind, self._date_reading(column))
        if kind == "multi":
            return _as_lists(column, declared=True)
        return None if kind is None else Typed(kind)

    def _date_reading(self, column: pd.Series) -> Reading:
        try:
            return cells.settle_times(column, self.date_format, self.decimal)
        except cells.AmbiguousError:
            return cells.settle_times(column, self.time_layout, self.decimal)

    def _of_text(self, column: pd.Series) -> Typed:
        if column.dtype != object:  # so that each guess need not find the distinct values again
            column = pd.Series(pd.Categorical.from_codes(*column.factorize()), index=column.index, name=column.name)
        text = cells.texts(column).values
        if not len(text) or text.str.fullmatch(_CODE_DIGITS).any():
            return _as_lists(column) or Typed("category")
        numerals = cells.Numerals.of(column)
        if numerals.are_numbers:
            return _as_numbers(*cells.settle_numbers(column, self.decimal))
        typed = self._as_dates(column) or _as_lists(column)
        if typed is None:
            cells.refuse_cells(column, numerals.stray_text(), _STRAY.format("numbers"))
        return typed or Typed("category")

    def _as_dates(self, column: pd.Series) -> Typed | None:
        try:
            layout = cells.date_layout(column, self.date_format)
        except cells.AmbiguousError:
            layout = cells.date_layout(column, self.time_layout)
        if layout is None:
            return None
        reading = Reading(layout=layout)
        try:
            reading.seconds(column)
        except cells.AmbiguousError:
            raise
        except InputError:
            codes, text = cells.texts(column)
            is_unread = np.isnat(cells.read_dates(text, layout))
            if is_unread.mean() <= cells.MAX_STRAY_SHARE:
                cells.refuse_cells(column, lookup(is_unread, codes, False), _STRAY.format("dates"))
            return None
        return Typed("date", reading)

    def _holds_codes(self, column: pd.Series, typed: Typed, *, lacks_ids: bool) -> bool:
        """Return whether numbers are ids, although their column's name does not say so."""
        if typed.kind != "number" or typed.reading is None or self.target is None or is_quantity(str(column.name)):
            return False
        return are_codes(typed.reading.numbers(column), self.target, self.ids, lacks_ids=lacks_ids)
