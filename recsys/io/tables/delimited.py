"""Delimited text, such as CSV. Arrow parses it, a chunk at a time, and no row is ever dropped in silence."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from recsys.display import counted
from recsys.errors import InputError
from recsys.io import text
from recsys.io.tables.dialect import FORMULA, Dialect, choose_dialect
from recsys.io.tables.header import Row, find_header, is_unnamed, usual_width
from recsys.io.tables.lines import arrow_buffer
from recsys.io.tables.quotes import ESCAPED_QUOTE, Quoting
from recsys.io.tables.text_columns import to_frames

_EXCEL_HINT = re.compile(r"sep=(.)\n")
_ESCAPED_FORMULA = f"^'('*{FORMULA})"  # the group is the cell without the apostrophe that `write_table` added
_ARROW_TASKS = 4
_MIN_ARROW_TASK_BYTES = 1 << 22
_MULTILINE_CELLS_CHECKED = 100  # in each column
_SHOWN_CHARACTERS = 80
_FOOTER_CELLS = 2  # at most, as in "Total,912" or "(300 rows affected)"


class _RaggedRow(NamedTuple):
    """A row with another number of cells than was expected."""

    text: str
    cells: int


def _positions(chunk: text.Chunk, rows: list[_RaggedRow]) -> Iterator[int]:
    """Yield where each of these rows starts. They are in the chunk's order."""
    lines = f"\n{chunk.text}\n"
    end = 0
    for row in rows:
        position = lines.find(f"\n{row.text}\n", end)
        end = position + len(row.text) + 1
        yield position


@dataclass(frozen=True)
class _Parser:
    """Parses the chunks of one file, whose layout has been settled from its first lines."""

    path: Path
    dialect: Dialect
    quoting: Quoting
    names: list[Any]
    width: int  # the cells of a usual row, which are more than the names if rows end in a separator
    lines_above_data: int
    footers: bool = False  # whether a footer becomes a row with only its first cell, rather than an error

    def parse(self, chunk: text.Chunk) -> pa.Table:
        """Return a chunk's rows as columns of text, named by position."""
        dialect = self.dialect
        chunk = chunk.after_line(self.lines_above_data)
        chunk = self.quoting.standardised(chunk._replace(text=dialect.prepare(chunk.text)))

        table = self._read_rows(chunk)
        columns = table.columns
        if self.quoting.applies_to(chunk.text):
            self._require_no_swallowed_rows(chunk, columns)
            if dialect.delimiter != dialect.separator:  # a quoted cell may hold the separator
                columns = [pc.replace_substring(column, dialect.delimiter, dialect.separator) for column in columns]
        if ESCAPED_QUOTE in chunk.text:
            columns = [pc.replace_substring(column, ESCAPED_QUOTE, '"') for column in columns]
        if "'" in chunk.text:
            columns = [pc.replace_substring_regex(column, _ESCAPED_FORMULA, r"\1") for column in columns]
        return pa.table(columns, names=table.column_names)

    def _read_rows(self, chunk: text.Chunk) -> pa.Table:
        """Parse on many threads. If some row has the wrong width, parse again to mend it or to report it."""
        kept = len(self.names)
        try:
            table = self._read_csv(chunk.text, self.width)
            if all(column.null_count == len(table) for column in table.columns[kept:]):
                return table.select(range(kept))
        except pa.ArrowInvalid:
            pass
        try:
            return self._read_uneven_rows(chunk)
        except pa.ArrowInvalid as error:
            raise InputError(f"cannot read {self.path}: {error}") from None

    def _read_uneven_rows(self, chunk: text.Chunk) -> pa.Table:
        """Parse rows of which some are blank, or differ in how many separators they end with."""
        ragged: list[_RaggedRow] = []

        def set_aside(row: Any) -> str:
            ragged.append(_RaggedRow(row.text.rstrip("\n"), row.actual_columns))
            return "skip"

        table = self._read_csv(chunk.text, len(self.names), on_ragged_row=set_aside)
        # Where the last cell may be empty, one cell too many is as likely to come from a separator within a cell.
        is_padded = self.width > len(self.names) or is_unnamed(self.names[-1])
        may_end_in_separator = is_padded or table.columns[-1].null_count == 0
        pieces = []
        end = 0
        positions = list(_positions(chunk, ragged))
        footer_start = self._footer_start(chunk, ragged, positions)
        for row, position in zip(ragged, positions, strict=True):
            mended = self._mended(row, may_end_in_separator)
            is_footer = position >= footer_start
            if mended is None and is_footer and self.footers:
                mended = self._first_cell_alone(row)
            if mended is None:
                raise chunk.fault(self.path, position, self._explain(row, is_footer=is_footer))
            pieces += [chunk.text[end:position], mended]
            end = position + len(row.text)
        if not any(pieces[1::2]):
            return table
        return self._read_csv("".join([*pieces, chunk.text[end:]]), len(self.names), on_ragged_row=lambda row: "error")

    def _footer_start(self, chunk: text.Chunk, ragged: list[_RaggedRow], positions: list[int]) -> int:
        """Return where the very short rows begin that end a chunk, with no full row after them."""
        start = len(chunk.text)
        for row, position in zip(reversed(ragged), reversed(positions), strict=True):
            is_short = row.cells <= min(_FOOTER_CELLS, len(self.names) - 1)
            if not is_short or chunk.text[position + len(row.text) : start].strip():
                break
            start = position
        return start

    def _first_cell_alone(self, row: _RaggedRow) -> str:
        delimiter = self.dialect.delimiter
        return row.text.partition(delimiter)[0].replace('"', "") + delimiter * (len(self.names) - 1)

    def _mended(self, row: _RaggedRow, may_end_in_separator: bool) -> str | None:
        """Return a row with a cell for each name, or None if that would lose or make up a cell."""
        delimiter = self.dialect.delimiter
        if not row.text.replace(delimiter, "").strip():
            return ""
        surplus = row.cells - len(self.names)
        if surplus < 0:
            is_only_padding = all(map(is_unnamed, self.names[row.cells :]))
            return row.text + delimiter * -surplus if is_only_padding else None
        kept, *dropped = row.text.rsplit(delimiter, surplus)
        return kept if may_end_in_separator and not "".join(dropped).strip() else None

    def _explain(self, row: _RaggedRow, *, is_footer: bool) -> str:
        separator = self.dialect.separator
        shown = row.text[:_SHOWN_CHARACTERS].replace(self.dialect.delimiter, separator).replace(ESCAPED_QUOTE, '"')
        found = counted(row.cells, "cell")
        problem = f"{found}, where the table has {len(self.names)} separated by {separator!r}: {shown!r}"
        if is_footer:
            problem += "; if it is a footer, set drop_incomplete"
        if self.names[0] == 0 and separator in " \t":
            return f"{problem}; if each line is a user and then their items, set format to adjacency"
        return problem

    def _read_csv(self, rows: str, width: int, on_ragged_row: Callable[[Any], str] | None = None) -> pa.Table:
        content = arrow_buffer(rows)
        has_quotes = self.quoting.applies_to(rows)
        use_threads = on_ragged_row is None
        # A row must not span three tasks, which one with quotes may do at any size, and a very long one otherwise.
        task_bytes = len(content)
        if use_threads and not has_quotes:
            task_bytes = max(len(content) // _ARROW_TASKS, _MIN_ARROW_TASK_BYTES)
        positions = [str(position) for position in range(width)]
        return pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(column_names=positions, block_size=task_bytes, use_threads=use_threads),
            pyarrow.csv.ParseOptions(
                delimiter=self.dialect.delimiter,
                quote_char='"' if has_quotes else False,
                newlines_in_values=has_quotes,
                invalid_row_handler=on_ragged_row,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(positions, pa.string()), null_values=[""], strings_can_be_null=True
            ),
        )

    def _require_no_swallowed_rows(self, chunk: text.Chunk, columns: list[pa.ChunkedArray]) -> None:
        """Refuse two stray quotes that happen to enclose the rows between them."""
        suspects = []
        for position, column in enumerate(columns):
            multiline = column.filter(pc.match_substring(column, "\n"))[:_MULTILINE_CELLS_CHECKED].to_pylist()
            if not all(self._holds_whole_rows(cell, position) for cell in multiline):
                return
            suspects += multiline
        if suspects:
            opening = '"' + suspects[0].partition("\n")[0]
            raise self.quoting.runs_on(chunk, chunk.text.find(opening))

    def _holds_whole_rows(self, cell: str, position: int) -> bool:
        """Return whether a cell has just the delimiters that its lines would have as rows of the table."""
        first, *middle, last = (line.count(self.dialect.delimiter) for line in cell.split("\n"))
        in_a_row = self.width - 1
        return in_a_row > 0 and first == in_a_row - position and last == position and set(middle) <= {in_a_row, 0}


def _unescaped(name: Any) -> Any:
    return re.sub(_ESCAPED_FORMULA, r"\1", name) if isinstance(name, str) else name


def _fitted_names(names: list[Any], body: list[Row]) -> list[Any]:
    """Drop the empty names that end a header, as far as the rows have no cells for them."""
    width = usual_width(body).cells
    while body and len(names) > width and is_unnamed(names[-1]):
        names = names[:-1]
    return names


def _row_width(names: list[Any], body: list[Row]) -> int:
    """Return the cells of a usual row, counting the empty ones after a separator that ends it."""
    has_surplus = any(cell.strip() for row in body for cell in row[len(names) :])
    return len(names) if has_surplus else max(len(names), usual_width(body).cells)


def _parser_for(
    path: Path, *, separator: str | None, encoding: str | None, header: bool | None, quoted: bool | None
) -> _Parser:
    """Settle a file's dialect and header from its first lines."""
    head = text.head(path, encoding)
    hint_lines = 0
    if hint := _EXCEL_HINT.match(head):
        separator = separator or hint[1]
        head = head[hint.end() :]
        hint_lines = 1
    dialect = choose_dialect(head, separator, quoted is not False)
    sample = dialect.sample(head)
    found = find_header(path, sample.rows, header)
    body = sample.rows[found.rows_above_data :]
    names = _fitted_names([_unescaped(name) for name in found.names], body)
    return _Parser(
        path=path,
        dialect=dialect,
        quoting=Quoting(path, encoding, dialect.delimiter, dialect.prepare, quoted),
        names=names,
        width=_row_width(names, body),
        lines_above_data=hint_lines + sample.lines_above[found.rows_above_data],
    )


def read_delimited(
    path: Path,
    size: int | None,
    *,
    separator: str | None,
    encoding: str | None,
    header: bool | None,
    quoted: bool | None,
    names: list[str] | None = None,
    footers: bool = False,
) -> Iterator[pd.DataFrame]:
    """Yield the rows in frames that each come from about `size` bytes of text, or else in one frame.

    `names` are those of the columns, for a file whose layout has no header. `footers` is as in `table_chunks`.
    """
    parser = _parser_for(path, separator=separator, encoding=encoding, header=header, quoted=quoted)
    parser = replace(parser, footers=footers)
    if names is not None and len(names) != len(parser.names):
        raise InputError(f"{path} has {len(parser.names)} columns, where it should have {', '.join(names)}")
    tables = map(parser.parse, text.chunks(path, encoding, size, parser.quoting.ends_in_quotes))
    return to_frames(tables, names or parser.names, whole=not size)
