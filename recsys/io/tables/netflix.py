"""The layout of the Netflix Prize: a line such as `17:` names an item, and the rows beneath it are about that item.

A row is `user,rating,date` in the training files, `user,date` in qualifying.txt, and a user alone in probe.txt.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsys.errors import InputError
from recsys.io import text
from recsys.io.tables.lines import filled_lines
from recsys.io.tables.text_columns import to_frame, to_frames

_FIRST_ROW = re.compile(r"\s*(?:\d+:[ \t,;]*\n\s*)+(\w*\d.*)")  # beneath the first heading
FILE_PATTERNS = ("mv_*.txt*", "training_set/mv_*.txt*", "combined_data_*.txt*")
_SEPARATOR = re.compile(r"[;\t]")  # as a spreadsheet may save the rows, instead of the comma
_DATE = re.compile(r"\d[-/.]\d+[-/.]\d")
_SHOWN_CHARACTERS = 80

_TITLE_FILES = ("movie_titles.csv", "movie_titles.txt")
_TITLE_LINE = r"(?P<item>\d+),(?P<year>\d{4}|NULL),(?P<title>.*)"


def has_headings(start: str) -> bool:
    """Return whether a text starts with an item's heading and a row."""
    return _FIRST_ROW.match(start) is not None


def files_in(folder: Path) -> list[Path]:
    """Return a folder's training files, which are one for each film or else a few combined ones."""
    found = (sorted(folder.glob(pattern)) for pattern in FILE_PATTERNS)
    return next(filter(None, found), [])


def _names(first_row: list[str]) -> list[str]:
    if len(first_row) == 1:
        return ["user", "item"]
    if len(first_row) == 2:
        return ["user", "item", "date" if _DATE.search(first_row[1]) else "rating"]
    return ["user", "item", "rating", "date"]


def _tables(path: Path, size: int | None, encoding: str | None, separator: str, names: list[str]) -> Iterator[pa.Table]:
    """Yield the rows of one file, each with the item of the last heading above it."""
    width = len(names) - 1
    last_item = pa.nulls(1, pa.string())
    for chunk in text.chunks(path, encoding, size):
        lines, numbers = filled_lines(chunk)
        is_heading = pc.ends_with(lines, ":").to_numpy(zero_copy_only=False)
        items = pa.concat_arrays([last_item, pc.utf8_rtrim(lines.filter(is_heading), ":")])
        last_item = items[-1:]
        rows = lines.filter(~is_heading)
        cells = pc.split_pattern(rows, separator)
        is_ragged = pc.list_value_length(cells).to_numpy() != width
        if is_ragged.any():
            row = int(is_ragged.argmax())
            shown = rows[row].as_py()[:_SHOWN_CHARACTERS]
            expected = ", ".join(name for name in names if name != "item")
            line = numbers[~is_heading][row]
            raise InputError(f"{path}, line {line}: {shown!r} is neither an item's heading nor a row of {expected}")
        columns = [pc.list_element(cells, position) for position in range(width)]
        columns.insert(1, items.take(np.cumsum(is_heading)[~is_heading]))
        if len(rows):
            yield pa.table(columns, names=names)


def read_ratings(path: Path, size: int | None, encoding: str | None) -> Iterator[pd.DataFrame]:
    """Yield the rows of a file or a folder in frames from at most about `size` bytes of text, or else in one frame."""
    files = files_in(path) if path.is_dir() else [path]
    start = _FIRST_ROW.match(text.start(files[0], encoding))
    if start is None:
        raise InputError(f"{files[0]} does not start with an item's heading, such as '1:', and a row")
    first_row = start[1].rstrip(" \t,;")
    other_separator = _SEPARATOR.search(first_row)
    separator = other_separator[0] if other_separator else ","
    names = _names(first_row.split(separator))
    tables = (table for file in files for table in _tables(file, size, encoding, separator, names))
    return to_frames(_gathered(tables, size) if size else tables, names, whole=not size)


def _gathered(tables: Iterator[pa.Table], size: int) -> Iterator[pa.Table]:
    """Join the tables of small files, so that a chunk is not about one film alone."""
    held = []
    held_bytes = 0
    for table in tables:
        held.append(table)
        held_bytes += table.nbytes
        if held_bytes >= size:
            yield pa.concat_tables(held)
            held = []
            held_bytes = 0
    if held:
        yield pa.concat_tables(held)


def read_titles(path: Path, encoding: str | None) -> pd.DataFrame | None:
    """Return the list of films, whose titles hold commas without any quotes, or None for any other file."""
    if path.name not in _TITLE_FILES:
        return None
    with text.open_text(path, encoding) as file:
        lines = filled_lines(text.Chunk(1, file.read())).texts
    films = pc.extract_regex(lines, f"^{_TITLE_LINE}$")
    if not len(films) or films.null_count or pc.any(pc.match_substring_regex(lines, '^[^,]*,[^,]*,".*"$')).as_py():
        return None
    table = pa.Table.from_struct_array(films)
    return to_frame(table, table.column_names)
