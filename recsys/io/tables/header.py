"""Finding where a table starts, beneath any title, and whether its first row names the columns."""

from __future__ import annotations

import re
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from recsys.errors import InputError
from recsys.io.names import SPELLINGS, plain

Row = list[str]

SAMPLE_ROWS = 200  # enough to tell a table's layout
TITLE_ROWS = 10  # a header is looked for within this many rows

_ROLE_NAMES = set().union(*SPELLINGS.values()) - {"y"}  # "y" is as likely to be a cell that says yes
_LONGEST_NAME = 100
_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,]*([eE][-+]?\d+)?")
_STARTS_WITH_NUMBER = re.compile(r"\s*[-+.]?\d")


class NoTableError(InputError):
    """Raised for a file that has nothing but blank lines."""


class Header(NamedTuple):
    """Where a table's data starts, and what its columns are called."""

    rows_above_data: int
    names: list[Any]  # text, or else the positions 0, 1, 2...


class Width(NamedTuple):
    """The usual number of cells in a row, and the share of the filled rows that have it."""

    cells: int
    share: float


def usual_width(rows: list[Row]) -> Width:
    """Return the most common width of the rows that are not blank. A tie goes to the wider."""
    counts = Counter(len(row) for row in rows if "".join(row).strip())
    cells = max(counts, key=lambda width: (counts[width], width), default=0)
    return Width(cells, counts[cells] / max(counts.total(), 1))


def count_role_names(row: Row) -> int:
    """Return how many cells are a usual name of a role, such as "userId" or "rating"."""
    return sum(plain(cell) in _ROLE_NAMES for cell in row if len(cell) <= _LONGEST_NAME)


def is_unnamed(name: Any) -> bool:
    """Return whether a column's name stands in for an empty cell of the header."""
    return isinstance(name, str) and bool(re.fullmatch(r"column \d+", name))


def _has_number(row: Row) -> bool:
    return any(_NUMBER.fullmatch(cell.strip()) for cell in row)


def _is_title(row: Row, following: list[Row], width: int) -> bool:
    """Return whether a row is a caption above a table of `width` columns."""
    filled = sum(bool(cell.strip()) for cell in row)
    role_names = count_role_names(row)
    is_sparse_header = role_names > 0 and len(row) == width
    if filled == 1 and width > 1 and not _has_number(row) and not is_sparse_header:
        return True
    header_widths = (width, width - 1)  # the rows alone may end in a separator
    header_follows = any(len(later) in header_widths and count_role_names(later) for later in following)
    return header_follows and filled < width and role_names < 2


def _looks_like_header(row: Row) -> bool:
    """Return whether a row names roles, or else has no cell that starts like a number."""
    # Beside a number, a single word such as "user" may well be data.
    names_needed = 2 if _has_number(row) else 1
    if count_role_names(row) >= names_needed:
        return True
    return not any(_STARTS_WITH_NUMBER.match(cell) for cell in row)


def find_header(path: Path, rows: list[Row], header: bool | None) -> Header:
    """Find the start of the table in a file's first rows. `header` says whether it has one, if that is known."""
    width = usual_width(rows).cells
    for position, row in enumerate(rows):
        if not "".join(row).strip():
            continue
        if header is not False and _is_title(row, rows[position + 1 : position + TITLE_ROWS], width):
            continue
        if header or (header is None and _looks_like_header(row)):
            names = [cell.strip() or f"column {number}" for number, cell in enumerate(row)]
            return Header(position + 1, names)
        return Header(position, list(range(len(row))))
    raise NoTableError(f"{path} holds no table")
