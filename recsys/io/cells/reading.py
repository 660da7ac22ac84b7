"""How one column's cells are spelt. It is settled on the training table, and applied to every later one."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from recsys.errors import InputError
from recsys.io.cells import dates, units
from recsys.io.cells.faults import AmbiguousError, bad_cell, refuse_cells
from recsys.io.cells.labels import texts
from recsys.io.cells.lists import BRACKETS, piped
from recsys.io.cells.numeric import is_numeric, numbers, settle_numbers

_NO_TIME = (0, -1)  # what logs write where they have no time
_PROBE_CELLS = 100
_TWO_FIELDS = r"(?:0?[1-9]|1[0-2])\.[0-9][0-9]|[0-9][0-9]?\.(?:0[1-9]|1[0-2])"  # a month, with a day or a short year


def _no_date(error: InputError) -> InputError:
    if isinstance(error, AmbiguousError):
        return error
    return InputError(f"{error} or a date; set date_format to its strptime layout")


def _starts_with_numbers(column: pd.Series) -> bool:
    """Return whether a column's first cells are numbers, as no date but a month and a year can be."""
    return is_numeric(column) or all(re.fullmatch(r"[-+]?\d+([.,]\d*)?", cell) for cell in _first_cells(column))


def _first_cells(column: pd.Series) -> pd.Series:
    first = texts(column[:_PROBE_CELLS]).values
    return first if len(first) else texts(column).values[:_PROBE_CELLS]


@dataclass(frozen=True, kw_only=True)
class Reading:
    """The spelling of one column. A cell's value follows from the cell and from this, never from its neighbours."""

    decimal: str | None = None  # None if no training cell had a mark
    layout: str | None = None  # of dates, for `strptime`
    unit: str | None = None  # what numbers count, if they are times
    is_recent: bool = False  # whether all the times were, so that one in another unit shows by its size
    separator: str | None = None  # between the values of a list

    def numbers(self, column: pd.Series, *, truth: bool = False) -> np.ndarray:
        """Return the cells as float64, with NaN for missing ones. With `truth`, yes is 1 and no is 0."""
        return numbers(column, self.decimal, truth=truth)

    def lists(self, column: pd.Series, is_known: Callable[[str], bool] | None = None) -> pd.Series:
        """Return the cells as `items_of` takes them. `is_known` says whether the training cells had a value."""
        return piped(column, self.separator, is_known)

    def seconds(self, column: pd.Series) -> np.ndarray:
        """Return datetimes, numbers or text as seconds since 1970, with NaN if missing. With no zone, it is UTC."""
        if column.dtype.kind == "M":
            return dates.since_epoch(column.to_numpy("datetime64[us]", na_value=np.datetime64("NaT", "us")))
        counts_seconds = self.is_recent or self.unit in (None, "seconds")
        if counts_seconds and not units.spells_numbers(self.layout) and units.is_epoch_seconds(column):
            return column.to_numpy()  # left as integers, since a copy of many rows would be large
        return self._seconds_of_cells(column)

    def _seconds_of_cells(self, column: pd.Series) -> np.ndarray:
        # As a number, 2020.10 would be 2020.1.
        is_month_text = units.spells_numbers(self.layout) and "." in str(self.layout) and not is_numeric(column)
        if is_month_text or not _starts_with_numbers(column):
            layout = self.layout or dates.date_layout(column)
            if layout is not None:
                return dates.seconds_of_text(column, layout)
        try:
            values = self.numbers(column)
        except InputError as error:
            raise _no_date(error) from None
        return self._seconds_of_numbers(column, values)

    def _seconds_of_numbers(self, column: pd.Series, values: np.ndarray) -> np.ndarray:
        if self.layout is not None and units.spells_numbers(self.layout):
            seconds = units.seconds_of_digits(values, self.layout)
            seconds = units.mended(seconds, values, is_doubtful=np.isnan(seconds))
            is_unread = np.isnan(seconds) & ~np.isnan(values)
            problem = f"fails to read as a date like the others ({self.layout})"
            refuse_cells(column, is_unread, problem, advice="; correct it, or set date_format")
            return seconds
        if self.unit is None:
            return units.seconds_by_size(values)
        seconds = units.seconds_in_unit(values, self.unit)
        if self.is_recent:
            seconds = units.mended(seconds, values, is_doubtful=~units.is_recent(seconds))
        return units.scaled_down(seconds)

    def __str__(self) -> str:
        """Return the reading in words, for `describe`."""
        if self.separator is not None:
            return "lists in brackets" if self.separator == BRACKETS else f"separated by {self.separator!r}"
        mark = {".": "decimal point", ",": "decimal comma"}.get(self.decimal or "")
        return ", ".join(part for part in (self.layout, self.unit, mark) if part)


class BatchReading(Reading):
    """The reading of a model of format 1, which stored none: what the caller did not declare, each batch suggests."""

    def numbers(self, column: pd.Series, *, truth: bool = False) -> np.ndarray:
        return settle_numbers(column, self.decimal, truth=truth).values

    def lists(self, column: pd.Series, is_known: Callable[[str], bool] | None = None) -> pd.Series:
        return column

    def _seconds_of_cells(self, column: pd.Series) -> np.ndarray:
        if self.layout or not is_numeric(column):
            layout = dates.date_layout(column, self.layout, dates.COMMON_LAYOUTS)
            if layout is not None:
                return dates.seconds_of_text(column, layout, dates.COMMON_LAYOUTS)
        try:
            values = self.numbers(column)
        except InputError as error:
            raise _no_date(error) from None
        if layout := units.compact_layout(values):
            return units.seconds_of_digits(values, layout)
        if units.time_unit(values) == units.DAYS:
            return units.seconds_in_unit(values, units.DAYS)
        return units.scaled_down(values)


def seconds(column: pd.Series, layout: str) -> np.ndarray:
    """Return dates whose layout is known as seconds since 1970."""
    return Reading(layout=layout).seconds(column)


def _refuse_two_fields(column: pd.Series) -> None:
    """Refuse times such as 14.09 or 09.20, which as numbers would be out of order."""
    if not _first_cells(column).str.fullmatch(_TWO_FIELDS).all():
        return
    codes, text = texts(column)
    if len(text) > 1 and text.str.fullmatch(_TWO_FIELDS).all():
        problem = "may be a date or a number; set date_format to its layout, such as '%m.%y', or set decimal to '.'"
        raise AmbiguousError(bad_cell(column, codes >= 0, problem))


def _settle_numeric_times(column: pd.Series, date_format: str | None, decimal: str | None) -> Reading:
    try:
        values, mark = settle_numbers(column, decimal)
    except InputError as error:
        raise _no_date(error) from None
    if date_format is not None and units.spells_numbers(date_format):
        first = values[~np.isnan(values)][:_PROBE_CELLS]
        if not np.isnan(units.seconds_of_digits(first, date_format)).all():
            return Reading(layout=date_format)
    if layout := units.compact_layout(values) or units.short_layout(column, values):
        return Reading(layout=layout)
    if decimal is None and not is_numeric(column):
        _refuse_two_fields(column)
    reading = Reading(decimal=mark, unit=units.time_unit(values), is_recent=True)
    is_given = ~np.isnan(values) & ~np.isin(values, _NO_TIME)
    are_recent = units.is_recent(reading._seconds_of_numbers(column, values))[is_given]
    return replace(reading, is_recent=bool(are_recent.size and are_recent.all()))


def settle_times(column: pd.Series, date_format: str | None = None, decimal: str | None = None) -> Reading:
    """Find the layout or the unit of a column of times. What the caller declared wins where it fits.

    Raises:
        AmbiguousError: If the cells can be read in two ways.
    """
    if column.dtype.kind == "M":
        return Reading(layout=date_format)
    if not units.spells_numbers(date_format) and units.is_epoch_seconds(column):
        return Reading(unit="seconds", is_recent=True)
    layout = None if is_numeric(column) else dates.date_layout(column, date_format)
    if layout is None:
        return _settle_numeric_times(column, date_format, decimal)
    is_mere_lookalike = layout != date_format and units.spells_numbers(layout)
    if is_mere_lookalike and np.isnat(dates.read_dates(texts(column).values, layout)).any():
        return _settle_numeric_times(column, date_format, decimal)  # such as 2020.5 and 2020.75
    return Reading(layout=layout)
