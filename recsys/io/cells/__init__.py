"""Reading a column's cells as labels, numbers, dates or lists, however they are spelt.

A column's spelling is settled once, as its `Reading`. Text is interpreted once for each distinct value. A spelling
with two readings is an error that names the option which settles it.
"""

from recsys.io.cells.dates import date_layout, read_dates
from recsys.io.cells.faults import AmbiguousError, bad_cell, refuse_cells
from recsys.io.cells.labels import as_text, distinct_cells, texts
from recsys.io.cells.lists import (
    BRACKETS,
    LIST_SEPARATOR,
    SEPARATORS,
    has_lists,
    is_list,
    is_nested,
    items_of,
    list_separator,
)
from recsys.io.cells.numeric import MAX_STRAY_SHARE, Numerals, is_numeric, numbers, settle_numbers
from recsys.io.cells.reading import BatchReading, Reading, seconds, settle_times
from recsys.io.cells.units import COMPACT_DATES, MONTH_AND_YEAR, UNITS, are_months

__all__ = [
    "BRACKETS",
    "COMPACT_DATES",
    "LIST_SEPARATOR",
    "MAX_STRAY_SHARE",
    "MONTH_AND_YEAR",
    "SEPARATORS",
    "UNITS",
    "AmbiguousError",
    "BatchReading",
    "Numerals",
    "Reading",
    "are_months",
    "as_text",
    "bad_cell",
    "date_layout",
    "distinct_cells",
    "has_lists",
    "is_list",
    "is_nested",
    "is_numeric",
    "items_of",
    "list_separator",
    "numbers",
    "read_dates",
    "refuse_cells",
    "seconds",
    "settle_numbers",
    "settle_times",
    "texts",
]
