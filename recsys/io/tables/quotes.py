"""Double quotes in delimited text. However a file uses them, its text is put into the standard form of RFC 4180.

Arrow's parser takes any text without complaint, and drops quotes or swallows rows where they break that standard.
The patterns here suit both Python's engine and Arrow's, which checks a whole chunk at once.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from recsys.io import text
from recsys.io.tables.header import Row

ESCAPED_QUOTE = "\ufdd0"  # stands for \" while the text is parsed; Unicode keeps it for such internal use

_OPEN = r'"(?:[^"]|"")*'
_INSIDE = r'(?:[^"]++|"")*+'  # the same without backtracking, for Python's engine
_CSV_DELIMITERS = ",; "  # files with these follow the standard, while those with tabs or pipes often know no quoting


def _matches(content: str, pattern: str) -> bool:
    return pc.match_substring_regex(pa.scalar(content, pa.large_string()), pattern).as_py()


def _code(delimiter: str) -> str:
    """Return a delimiter as it can stand anywhere in a pattern."""
    return rf"\x{ord(delimiter):02x}"


def _is_standard(content: str, delimiter: str, *, strict: bool = False, last: str | None = None) -> bool:
    """Return whether each cell that starts with a quote is enclosed in quotes.

    Args:
        content: Whole rows.
        delimiter: What separates their cells.
        strict: Whether the other cells must be free of quotes.
        last: The pattern of the last cell, if it is not like the others.
    """
    ends = rf"{_code(delimiter)}\n"
    padding = "" if delimiter == " " else " *"
    bare = rf'[^"{ends}]*' if strict else rf'{padding}(?:[^" {ends}][^{ends}]*)?'
    cell = rf'(?:{_OPEN}"{padding}|{bare})'
    return _matches(content, rf"\A(?:{cell}[{ends}])*{last or cell}\z")


def _without_escapes(content: str) -> str:
    return "\\".join(piece.replace('\\"', ESCAPED_QUOTE) for piece in content.split("\\\\"))


def _has_escapes(content: str, delimiter: str) -> bool:
    """Return whether the quotes of a text make sense only if a backslash escapes them."""
    if '\\"' not in content or _is_standard(content, delimiter, strict=True):
        return False
    unescaped = _without_escapes(content)
    if any(_is_standard(unescaped, delimiter, strict=True, last=last) for last in (None, _OPEN)):
        return True
    # Some other row may have a stray quote, so the first line with an escape has the last word.
    line = next(line for line in content.split("\n") if '\\"' in line)
    is_sound_as_it_stands = _is_standard(line, delimiter, strict=True)
    return not is_sound_as_it_stands and _is_standard(_without_escapes(line), delimiter, strict=True)


def _cell_pattern(delimiter: str) -> str:
    """Return the pattern of a cell, whose groups hold its text if it is enclosed, and otherwise the whole of it."""
    ends = rf"{_code(delimiter)}\n"
    padding = "" if delimiter == " " else " *+"
    return rf'(?:{padding}"({_INSIDE})"{padding}(?![^{ends}])|([^{ends}]*+))'


def _meant(cell: str) -> str:
    """Return the text of a cell that is not properly enclosed. Some writers add quotes, and escape none inside."""
    stripped = cell.strip()
    is_wrapped = len(stripped) > 1 and stripped.startswith('"') and stripped.endswith('"')
    return stripped[1:-1] if is_wrapped else cell


def rows(head: str, delimiter: str) -> Iterator[Row]:
    """Yield the rows of a file's first lines, whatever their quotes are like."""
    if _has_escapes(head, delimiter):
        head = _without_escapes(head)
    row = []
    for match in re.finditer(rf"(?s){_cell_pattern(delimiter)}(.)", head.removesuffix("\n") + "\n"):
        enclosed, bare, end = match.groups()
        cell = _meant(bare) if enclosed is None else enclosed.replace('""', '"')
        row.append(cell.replace(ESCAPED_QUOTE, '"'))
        if end == "\n":
            yield row
            row = []


@dataclass(frozen=True)
class Quoting:
    """How one file uses quotes.

    The first telling quote may lie anywhere. So when a chunk raises a question, the file is searched from its start
    for the answer, which then holds for all of it, in chunks of any size.
    """

    path: Path
    encoding: str | None
    delimiter: str
    prepare: Callable[[str], str]  # leaves one delimiter between cells
    quoted: bool | None  # what the caller said

    def _texts(self) -> Iterator[str]:
        for chunk in text.chunks(self.path, self.encoding, ends_in_quotes=text.has_unpaired_quote):
            yield self.prepare(chunk.text)

    @cached_property
    def _escapes(self) -> bool:
        """Whether a backslash escapes a quote, and itself."""
        telling = next((content for content in self._texts() if '\\"' in content), "")
        return _has_escapes(telling, self.delimiter)

    @cached_property
    def _encloses(self) -> bool:
        """Whether quotes enclose cells, rather than being characters like any other."""
        if self.quoted is not None:
            return self.quoted
        if self.delimiter in _CSV_DELIMITERS:
            return True
        code = _code(self.delimiter)
        enclosed = rf'(?m)(?:^|{code})"[^"\n]*"(?:$|{code})'
        encloses_delimiter = rf'(?m)(?:^|{code})"[^"\n]*{code}[^"\n]*"(?:$|{code})'
        for content in map(self._unescaped, self._texts()):
            lines = pc.split_pattern(pa.array([content.strip()], pa.large_string()), "\n").flatten()
            most_lines_quote = pc.mean(pc.match_substring_regex(lines, enclosed)).as_py() > 0.5
            if most_lines_quote or _matches(content, encloses_delimiter):
                return True
            if not _is_standard(content, self.delimiter):
                return False
        return True

    def _unescaped(self, content: str) -> str:
        may_escape = self.quoted is not False and "\\" in content
        return _without_escapes(content) if may_escape and self._escapes else content

    def applies_to(self, content: str) -> bool:
        """Return whether any cell of a text may be enclosed in quotes."""
        return '"' in content and self._encloses

    def ends_in_quotes(self, content: str) -> bool:
        """Return whether a text ends in the middle of a cell that spans lines."""
        if not self.applies_to(content):
            return False
        return _is_standard(self._unescaped(self.prepare(content)), self.delimiter, last=_OPEN)

    def runs_on(self, chunk: text.Chunk, position: int) -> Exception:
        """Return the error for a stray quote, which would swallow the lines up to the next one, and so lose rows."""
        return chunk.fault(self.path, position, "a quote runs on over later rows; close it, or set quoted to false")

    def standardised(self, chunk: text.Chunk) -> text.Chunk:
        """Return a prepared chunk in the standard form, with `ESCAPED_QUOTE` for each quote that was escaped."""
        chunk = chunk._replace(text=self._unescaped(chunk.text))
        if not self.applies_to(chunk.text) or _is_standard(chunk.text, self.delimiter):
            return chunk

        def enclose(cell: re.Match[str]) -> str:
            enclosed, bare = cell.groups()
            if enclosed is not None:
                return f'"{enclosed}"'
            if bare.count('"') == 1:
                raise self.runs_on(chunk, cell.start())
            return '"' + _meant(bare).replace('"', '""') + '"'

        starts_with_quote = rf'(?<![^{_code(self.delimiter)}\n])(?= *")'
        return chunk._replace(text=re.sub(starts_with_quote + _cell_pattern(self.delimiter), enclose, chunk.text))
