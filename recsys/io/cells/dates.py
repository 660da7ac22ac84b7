"""Reading text as dates, in any usual layout."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsys.arrays import distinct, lookup
from recsys.errors import InputError
from recsys.io.cells.faults import AmbiguousError, bad_cell
from recsys.io.cells.labels import texts

ISO = "ISO8601"  # pandas's name for the family of layouts that start like 2020-12-31

# The layouts of a day, by preference. In a name of a month, M stands for both its short and its long form.
_NUMERIC_DAYS = ("%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y")
_NAMED_DAYS = ("%d-M-%Y", "%d-M-%y", "%d M %Y", "M %d, %Y", "M %d %Y", "%a, %d M %Y", "%A, M %d, %Y")
_NUMERIC_OTHERS = ("%y/%m/%d", "%m/%Y", "%Y/%m")
_NAMED_OTHERS = ("M %Y", "M-%Y", "%Y-M-%d", "%Y M %d")


def _spellings(numeric: Sequence[str], named: Sequence[str]) -> list[str]:
    return [
        *(layout.replace("/", separator) for separator, layout in product("/.-", numeric)),
        *(layout.replace("M", month) for month, layout in product(("%b", "%B"), named)),
    ]


COMMON_LAYOUTS = _spellings(_NUMERIC_DAYS, _NAMED_DAYS)
LAYOUTS = COMMON_LAYOUTS + _spellings(_NUMERIC_OTHERS, _NAMED_OTHERS)

# What may follow a day.
_TIMES_OF_DAY = ("%H:%M:%S", "%H:%M", "%I:%M:%S %p", "%I:%M %p", "%H:%M:%S.%f")
_ZONES = ("", " %z", "%z", " %Z")
_CLOCKS = [gap + time + zone for gap, time, zone in product((" ", ", "), _TIMES_OF_DAY, _ZONES)]
# A day, and a clock that means the same on any day. That of a named zone may not, with its summer time.
_DAY_AND_CLOCK = r"^(?P<day>[^:]*[^:, ])(?P<clock>,? [0-9]+:[-+:.0-9 ]*(?i:[AP]M)?[-+:0-9 ]*(?:Z|UTC|GMT)?)$"

_DISTANT_YEAR = r"(?:^|[-/. ])(?:1[0-6]|2[2-9]|[3-9]\d)\d\d(?:$|[-/., ])"

_EXAMPLES = 3  # the first cells, which suggest the layouts to try; one of them may be a stray word
_PROBE_CELLS = 100  # among which the examples are nearly always found
_LEAST_READ = 0.9  # a layout that reads this share of the cells may be the right one, and the rest mistyped
_DAYS_IN_USE = 27  # dates that lie this far apart within their months are hardly years that were taken for days


def _parses(text: str, layout: str) -> bool:
    try:
        datetime.strptime(text, layout)
    except ValueError:
        return False
    return True


def _distant_date(text: str, layout: str) -> datetime | None:
    """Return a date that lies outside the years which nanoseconds can count, or None for any other text."""
    try:
        date = datetime.fromisoformat(text) if layout == ISO else datetime.strptime(text, layout)
        if date.tzinfo:
            date = date.astimezone(UTC).replace(tzinfo=None)
    except (ValueError, OverflowError):
        return None
    return None if pd.Timestamp.min.year < date.year < pd.Timestamp.max.year else date


def _to_datetime(text: pd.Series, layout: str) -> np.ndarray:
    """Return the dates in UTC, with NaT for text that is not in exactly this layout."""
    try:
        parsed = pd.to_datetime(text, format=layout, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise InputError(f"cannot read dates as {layout!r}: {error}") from None
    dates = parsed.dt.tz_localize(None).to_numpy("datetime64[us]", copy=True)
    # pandas 2 parses to nanoseconds, and so gives up on dates such as 9999-12-31.
    unread = np.flatnonzero(np.isnat(dates))
    distant = unread[text.iloc[unread].str.contains(_DISTANT_YEAR).to_numpy(bool)]
    dates[distant] = [_distant_date(cell, layout) for cell in text.iloc[distant]]
    return dates


def _read_each(text: pd.Series, layout: str) -> np.ndarray:
    """Return what `read_dates` does, by parsing every cell whole."""
    dates = _to_datetime(text, layout)
    while layout != ISO and np.isnat(dates).any():
        unread = np.isnat(dates)
        example = text.iloc[unread.argmax()]
        clock = next((clock for clock in _CLOCKS if _parses(example, layout + clock)), None)
        if clock is None:
            break
        dates[unread] = _to_datetime(text[unread], layout + clock)
        if np.isnat(dates[unread]).all():
            break
    return dates


class _DaysAndClocks:
    """Dates cut before their time of day. Parsing is slow, and there are far fewer days and clocks than dates."""

    def __init__(self, text: pd.Series) -> None:
        cells = pa.array(text, pa.large_string())
        parts = pc.extract_regex(cells, _DAY_AND_CLOCK)
        days = pc.struct_field(parts, "day").fill_null(cells)
        self.day_of_cell, self.days = _distinct_texts(days)
        clock_of_cell, clocks = _distinct_texts(pc.struct_field(parts, "clock").fill_null(""))
        since_midnight = _read_each("1970-01-01" + clocks, "%Y-%m-%d") - np.datetime64(0, "us")
        self.since_midnight = since_midnight[clock_of_cell]

    def read(self, layout: str) -> np.ndarray:
        """Return the dates, given the layout of their days."""
        return _read_each(self.days, layout)[self.day_of_cell] + self.since_midnight


def _distinct_texts(cells: pa.Array) -> tuple[np.ndarray, pd.Series]:
    codes, labels = distinct(cells.to_pandas())
    return codes, pd.Series(labels, dtype=object).astype("str")


def read_dates(text: pd.Series, layout: str) -> np.ndarray:
    """Return the dates whose day is in this layout, or NaT. A time of day may follow in any usual spelling."""
    return _DaysAndClocks(text).read(layout) if layout in LAYOUTS else _read_each(text, layout)


def since_epoch(dates: np.ndarray) -> np.ndarray:
    """Return datetimes as seconds since 1970, with NaN for NaT."""
    return (dates - np.datetime64(0, "s")) / np.timedelta64(1, "s")


def _spread_of_days(dates: np.ndarray) -> int:
    """Return how far apart the dates lie within their months."""
    dates = dates[~np.isnat(dates)]
    return int(np.ptp((dates - dates.astype("datetime64[M]")) // np.timedelta64(1, "D")))


def _contenders(readings: dict[str, np.ndarray]) -> list[str]:
    """Return the layouts that may be the right one, the likeliest first.

    20-09-14 is a date either way round. But days run through the whole month, whereas years are few.
    """
    share_read = {layout: float(np.mean(~np.isnat(dates))) for layout, dates in readings.items()}
    ranked = sorted(readings, key=lambda layout: -share_read[layout])
    spreads = {layout: _spread_of_days(readings[layout]) for layout in ranked if share_read[layout] >= _LEAST_READ}
    if max(spreads.values(), default=0) < _DAYS_IN_USE:
        return list(spreads) or ranked[:1]
    return [layout for layout, spread in spreads.items() if spread > _DAYS_IN_USE / 2]


def choose_layout(column: pd.Series, codes: np.ndarray, readings: dict[str, np.ndarray]) -> str:
    """Return the right layout, given the dates that each makes of the distinct cells that `codes` point to.

    Raises:
        AmbiguousError: If two layouts read the cells, as different dates.
    """
    best, *rivals = _contenders(readings)
    for rival in rivals:
        dates = readings[rival]
        differs = (dates != readings[best]) & ~np.isnat(dates)
        moves_year = rival.startswith("%y") != best.startswith("%y")
        if differs.any() and (moves_year or not np.isnat(dates).any()):
            doubt = "the year first or last" if moves_year else "the day or the month first"
            problem = f"may have {doubt}; set date_format to {best!r} or {rival!r}"
            raise AmbiguousError(bad_cell(column, lookup(differs, codes, False), problem))
    return best


def _reads_some(text: pd.Series, layout: str) -> bool:
    return not np.isnat(read_dates(text, layout)).all()


def date_layout(column: pd.Series, preferred: str | None = None, layouts: Sequence[str] = LAYOUTS) -> str | None:
    """Return the `strptime` layout that best reads a column's dates, or None if they are not dates.

    `preferred` wins whenever it reads one of the first cells.

    Raises:
        AmbiguousError: If two layouts read the cells, as different dates.
    """
    examples = texts(column[:_PROBE_CELLS]).values[:_EXAMPLES]
    if len(examples) < _EXAMPLES:
        examples = texts(column).values[:_EXAMPLES]
    if preferred and _reads_some(examples, preferred):
        return preferred
    if any(re.match(r"\d{4}-\d\d(-\d\d|$)", example) for example in examples):
        return ISO

    days = [re.sub(r",? \d{1,2}:\d\d.*", "", example) for example in examples if re.search(r"\d", example)]
    suggested = [layout for layout in layouts if any(_parses(day, layout) for day in days)]
    if not suggested:
        return None
    if len(suggested) == 1:
        return suggested[0]
    codes, text = texts(column)
    parts = _DaysAndClocks(text)
    return choose_layout(column, codes, {layout: parts.read(layout) for layout in suggested})


def _are_confusable(layout: str, other: str) -> bool:
    """Return whether two layouts differ only in the order of fields that look alike."""
    return re.sub("%[dmy]", "%", layout) == re.sub("%[dmy]", "%", other)


def seconds_of_text(column: pd.Series, layout: str, layouts: Sequence[str] = LAYOUTS) -> np.ndarray:
    """Return dates in a settled layout as seconds since 1970, with NaN for missing ones.

    Other cells may be in one of `layouts` that cannot be taken for it, as ISO dates never can.
    """
    codes, text = texts(column)
    dates = read_dates(text, layout)
    unread = np.isnat(dates)
    if unread.any():
        other = date_layout(column[lookup(unread, codes, False)], layouts=layouts)
        if other is not None and not _are_confusable(layout, other):
            dates[unread] = read_dates(text[unread], other)
    if np.isnat(dates).any():
        problem = f"fails to read as a date like the others ({layout})"
        raise bad_cell(
            column, lookup(np.isnat(dates), codes, False), problem, advice="; correct it, or set date_format"
        )
    return lookup(since_epoch(dates), codes, np.nan)
