"""Reading numbers as times: they count seconds, their fractions or a spreadsheet's days, or they spell dates."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd

from recsys.arrays import distinct, lookup
from recsys.io.cells.dates import choose_layout, read_dates, since_epoch

DAYS = "spreadsheet days"
_PER_SECOND = {"seconds": 1.0, "milliseconds": 1e3, "microseconds": 1e6, "nanoseconds": 1e9}
UNITS = (DAYS, *_PER_SECOND)

# Dates written as one number with the year first, and their ranges. As epoch times they would be long ago or to come.
COMPACT_DATES = {
    "%Y%m%d": (19e6, 21e6),
    "%Y%m%d%H": (20e8, 21e8),
    "%Y%m%d%H%M": (19e10, 21e10),
    "%Y%m%d%H%M%S": (19e12, 21e12),
}
# Other dates written as one number. Their sizes are those of any counter, so all of enough cells must be such dates.
MONTH_AND_YEAR = "%m.%Y"
_SHORT_DATES = ("%d%m%Y", "%m%d%Y", "%Y%m", "%m%Y", "%d%m%y", "%m%d%y", "%y%m%d")
_SHORT_RANGE = (10_101, 31_129_999)
_FEWEST_SHORT_DATES = 3
_SEVEN_DIGITS = 1e6  # a longer number is seldom a date by chance
_YEARS = (np.datetime64("1900"), np.datetime64("2100"))
_PROBE_CELLS = 20

_EPOCH_SECONDS = (1e8, 2e9)  # from 1973 to 2033, where no other reading applies
_RECENT_SECONDS = (1e8, 4e9)  # from 1973 to 2096
_MAX_SECONDS = 1e11  # past the year 5000, so a larger number counts milliseconds or finer
_SPREADSHEET_DAYS = (30_000, 60_000)  # days since 1900, from 1982 to 2064
_SPREADSHEET_DAY_OF_EPOCH = 25_569
_SECONDS_PER_DAY = 86_400


def is_epoch_seconds(column: pd.Series) -> bool:
    """Return whether a column plainly holds whole seconds since 1970."""
    low, high = _EPOCH_SECONDS
    return column.dtype == np.int64 and len(column) > 0 and low < column.min() <= column.max() < high


def _within(values: np.ndarray, bounds: tuple[float, float]) -> np.ndarray:
    return (bounds[0] <= values) & (values <= bounds[1])


def _all_within(values: np.ndarray, bounds: tuple[float, float]) -> bool:
    smallest = np.fmin.reduce(values, initial=np.inf)
    return bool(bounds[0] <= smallest <= np.fmax.reduce(values, initial=-np.inf) <= bounds[1])


def _digits(layout: str) -> str:
    """Return a layout with a 0 for each digit of its dates."""
    return re.sub("%[ymdHMS]", "00", layout.replace("%Y", "0000").replace("%j", "000"))


def spells_numbers(layout: str | None) -> bool:
    """Return whether the dates of a layout look like numbers, so that a table may hold them as such."""
    return layout is not None and bool(re.fullmatch(r"0+(\.0+)?", _digits(layout)))


def _spelt_dates(values: np.ndarray, layout: str) -> np.ndarray:
    """Return the dates that numbers spell, or NaT. The zeros that a number loses at either end are put back."""
    digits = _digits(layout)
    decimals = len(digits.partition(".")[2])
    text = pd.Series([f"{value:0{len(digits)}.{decimals}f}" for value in values.tolist()], dtype=object)
    is_exact = np.isclose(values.round(decimals), values, rtol=0, atol=1e-6) & (text.str.len() == len(digits))
    return np.where(is_exact, read_dates(text, layout), np.datetime64("NaT", "us"))


def seconds_of_digits(values: np.ndarray, layout: str) -> np.ndarray:
    """Return the seconds since 1970 of numbers that spell dates in a layout, with NaN for those that do not."""
    codes, labels = distinct(values)
    return lookup(since_epoch(_spelt_dates(labels, layout)), codes, np.nan)


def _are_dates(values: np.ndarray, layout: str) -> bool:
    dates = _spelt_dates(values, layout)
    return bool(((dates >= _YEARS[0]) & (dates < _YEARS[1])).all())


def are_months(values: np.ndarray) -> bool:
    """Return whether numbers are months and years, such as 9.2020 and 10.2020. A rate near 1.2020 is not."""
    if not _all_within(values, (1.19, 12.21)):
        return False
    given = pd.unique(values[~np.isnan(values)])
    has_several_months = len(np.unique(given // 1)) > 1
    has_whole_years = (given.round(2) != given).any()  # 1.2 and 2.2 are rather numbers than months of 2000
    if not has_several_months or not has_whole_years:
        return False
    return all(_are_dates(part, MONTH_AND_YEAR) for part in (given[:_PROBE_CELLS], given))


def compact_layout(values: np.ndarray) -> str | None:
    """Return the layout of numbers that are all dates with the year first, such as 20210131."""
    for layout, bounds in COMPACT_DATES.items():
        if _all_within(values, bounds) and (np.isnan(seconds_of_digits(values, layout)) == np.isnan(values)).all():
            return layout
    return None


def short_layout(column: pd.Series, values: np.ndarray) -> str | None:
    """Return the layout of a column whose `values` are all dates such as 31012021, 210131 or 1.2021.

    Raises:
        AmbiguousError: If two layouts read them, as different dates.
    """
    if are_months(values):
        return MONTH_AND_YEAR
    if not _all_within(values, _SHORT_RANGE) or _all_within(values, _SPREADSHEET_DAYS):
        return None
    first = values[~np.isnan(values)][:_PROBE_CELLS]
    suggested = [layout for layout in _SHORT_DATES if _are_dates(first, layout)]
    if not suggested:
        return None
    codes, labels = distinct(values)
    readings = {layout: _spelt_dates(labels, layout) for layout in suggested if _are_dates(labels, layout)}
    has_long_years = labels.min() >= _SEVEN_DIGITS
    if not readings or (len(labels) < _FEWEST_SHORT_DATES and not has_long_years):
        return None
    return choose_layout(column, codes, readings)


def time_unit(values: np.ndarray) -> str:
    """Return what numbers count, judging by their size."""
    if _all_within(values, _SPREADSHEET_DAYS):
        return DAYS
    largest = np.fmax.reduce(np.abs(values), initial=0)
    return next((unit for unit, parts in _PER_SECOND.items() if largest < _MAX_SECONDS * parts), "nanoseconds")


def scaled_down(seconds: np.ndarray) -> np.ndarray:
    """Return the seconds, with those that are too many to be seconds taken in a finer unit."""
    largest = np.fmax.reduce(np.abs(seconds), initial=0)
    while largest >= _MAX_SECONDS:
        seconds = np.where(np.abs(seconds) >= _MAX_SECONDS, seconds / 1000, seconds)
        largest /= 1000
    return seconds


def seconds_in_unit(values: np.ndarray, unit: str) -> np.ndarray:
    """Return numbers that count `unit` as seconds since 1970."""
    if unit == DAYS:
        return np.round((values - _SPREADSHEET_DAY_OF_EPOCH) * _SECONDS_PER_DAY)
    return values / _PER_SECOND[unit]


def seconds_by_size(values: np.ndarray) -> np.ndarray:
    """Return numbers as seconds since 1970, with each judged by its own size."""
    seconds = np.where(_within(values, _SPREADSHEET_DAYS), seconds_in_unit(values, DAYS), scaled_down(values))
    for layout, bounds in COMPACT_DATES.items():
        rows = np.flatnonzero(_within(values, bounds))
        if len(rows):
            spelt = seconds_of_digits(values[rows], layout)
            seconds[rows] = np.where(np.isnan(spelt), seconds[rows], spelt)
    return seconds


def is_recent(seconds: np.ndarray) -> np.ndarray:
    """Return which times lie in the decades in which a number's size tells its unit."""
    return _within(seconds, _RECENT_SECONDS)


def mended(seconds: np.ndarray, values: np.ndarray, *, is_doubtful: np.ndarray) -> np.ndarray:
    """Replace, in place, each doubtful time by the recent one that the size of its value suggests, if it does."""
    rows = np.flatnonzero(is_doubtful)
    suggested = seconds_by_size(values[rows])
    seconds[rows] = np.where(is_recent(suggested), suggested, seconds[rows])
    return seconds
