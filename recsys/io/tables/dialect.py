"""How delimited text is cut into cells, and how to tell that from its first lines."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import pyarrow.compute as pc

from recsys.errors import InputError
from recsys.io.tables import quotes
from recsys.io.tables.header import SAMPLE_ROWS, TITLE_ROWS, Row, count_role_names, usual_width

SEPARATORS = ("\t", "::", ";", ",", "|", " ")  # by preference, among those that fit equally well
FORMULA = r"[=+\-@\t\r]"  # starts what a spreadsheet would run; `write_table` puts an apostrophe before it

_STAND_IN = "\x1f"  # replaces a separator of several bytes, which parsers do not take
_SPARE_SPACE = re.compile(r"  |^ | $", re.MULTILINE)
_QUOTED_OR_SPACES = r'(?m)("[^"\n]*")|^ +| +$|( ) +'  # for Arrow, which substitutes groups far faster than `re`
_JUDGED_CHARACTERS = 1 << 18  # so that a very long line is not split in every way

# Spaces occur in any text, so as a separator they must split most rows alike, and they lose a close contest.
_SPACE_MIN_SHARE = 0.7
_SPACE_HANDICAP = 0.3


class Sample(NamedTuple):
    """The first rows of a text."""

    rows: list[Row]
    lines_above: list[int]  # for each row, then for what follows the last; a quoted cell may span lines


class _Fit(NamedTuple):
    """How well a dialect splits a text. Fits compare field by field, and the greater is the better."""

    has_columns: bool
    has_header: bool
    evenness: float


@dataclass(frozen=True)
class Dialect:
    """What separates the cells of a text, and what encloses them."""

    separator: str
    quoted: bool  # whether a double quote can enclose a cell

    @property
    def delimiter(self) -> str:
        """The one byte that separates cells once the text has been through `prepare`."""
        return self.separator if len(self.separator.encode()) == 1 else _STAND_IN

    def prepare(self, text: str) -> str:
        """Return the text with exactly one `delimiter` between cells."""
        if self.separator == " " and _SPARE_SPACE.search(text):  # the columns are lined up
            return pc.replace_substring_regex(text, _QUOTED_OR_SPACES, r"\1\2").as_py()
        if self.delimiter != self.separator:
            return text.replace(self.separator, self.delimiter)
        return text

    def _rows(self, text: str) -> Iterator[Row]:
        if self.quoted:
            return quotes.rows(text, self.delimiter)
        return (line.split(self.delimiter) for line in text.removesuffix("\n").split("\n"))

    def sample(self, head: str) -> Sample:
        """Return the first rows of a text."""
        sample = Sample(rows=[], lines_above=[0])
        for row in islice(self._rows(self.prepare(head)), SAMPLE_ROWS):
            lines = 1 + "".join(row).count("\n")
            sample.rows.append(row)
            sample.lines_above.append(sample.lines_above[-1] + lines)
        return sample


def _fit(dialect: Dialect, head: str) -> _Fit:
    rows = dialect.sample(head).rows
    width = usual_width(rows)
    has_columns = width.cells > 1
    has_header = any(count_role_names(row) >= 2 for row in rows[:TITLE_ROWS])
    if dialect.separator != " ":
        return _Fit(has_columns, has_header, evenness=round(width.share, 1))
    is_even = width.share > _SPACE_MIN_SHARE
    return _Fit(has_columns and is_even, has_header and is_even, evenness=width.share - _SPACE_HANDICAP)


def choose_dialect(head: str, separator: str | None, quoted: bool) -> Dialect:
    """Return the dialect with the given separator, or else with the one that best splits the first lines."""
    if separator is None:
        candidates = [Dialect(candidate, quoted) for candidate in SEPARATORS]
        return max(candidates, key=lambda dialect: _fit(dialect, head[:_JUDGED_CHARACTERS]))
    if not separator or set(separator) & set('\n\r"\0'):
        raise InputError(f"{separator!r} cannot be a separator")
    return Dialect(separator, quoted)
