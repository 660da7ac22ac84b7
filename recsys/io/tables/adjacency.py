"""Adjacency lists: a user and then their items on each line, as in the published splits of Gowalla and Yelp."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsys.io import text
from recsys.io.tables.header import SAMPLE_ROWS, NoTableError, count_role_names, usual_width
from recsys.io.tables.lines import filled_lines
from recsys.io.tables.text_columns import to_frames

_BETWEEN_IDS = " \t,;"
_ID = r"[A-Za-z_-]*+\d[\w-]*+"
_GAP = r"(?:\t| +)"
# The user may be set off from the items in another way than those are from each other, as in "7: 1, 2, 3".
_LINE_OF_IDS = re.compile(rf"(?:{_ID}:?{_GAP})?{_ID}(?:(?:{_GAP}{_ID})*+|(?:, ?{_ID})*+|(?:; ?{_ID})*+)")

# A table with a few broken rows must not pass for lists, so their lengths must really vary.
_MIN_LENGTHS = 3
_MAX_SHARE_OF_ONE_LENGTH = 0.7


def _ids(line: str) -> list[str]:
    return re.split(f"[{_BETWEEN_IDS}]+", line.strip(_BETWEEN_IDS))


def recognise(head: str) -> bool:
    """Return whether the first lines are lists of ids, of many lengths, that each start with another id."""
    lines = [line.strip() for line in head.split("\n", SAMPLE_ROWS)[:SAMPLE_ROWS] if line.strip()]
    if not all(map(_LINE_OF_IDS.fullmatch, lines)):
        return False
    rows = [_ids(line) for line in lines]
    has_each_user_once = len({row[0] for row in rows}) == len(rows)
    lengths_vary = len(set(map(len, rows))) >= _MIN_LENGTHS and usual_width(rows).share <= _MAX_SHARE_OF_ONE_LENGTH
    return has_each_user_once and lengths_vary


def _pairs(lines: pa.Array, separator: str | None) -> pa.Table:
    """Return a row for each item of each line."""
    if separator is None:
        for character in _BETWEEN_IDS[1:]:
            lines = pc.replace_substring(lines, character, " ")
    lists = pc.split_pattern(lines, separator or " ")
    items = pc.list_slice(lists, 1)
    users = pc.utf8_rtrim(pc.list_element(lists, 0), ":").take(pc.list_parent_indices(items))
    pairs = pa.table({"user": users, "item": items.flatten()})
    return pairs.filter(pc.not_equal(pairs["item"], ""))


def _lines_below_header(path: Path, size: int | None, encoding: str | None, header: bool | None) -> Iterator[pa.Array]:
    """Yield the lines of each chunk. The file's first is a header if the caller says so, or if it names a role."""
    chunks = (filled_lines(chunk).texts for chunk in text.chunks(path, encoding, size))
    first = next((lines for lines in chunks if len(lines)), None)
    if first is None:
        raise NoTableError(f"{path} holds no table")
    if header is None:
        header = count_role_names(_ids(first[0].as_py())) > 0
    yield first[1:] if header else first
    yield from chunks


def read_adjacency(
    path: Path, size: int | None, *, separator: str | None, encoding: str | None, header: bool | None
) -> Iterator[pd.DataFrame]:
    """Yield (user, item) rows in frames that each come from about `size` bytes of text, or else in one frame."""
    tables = (_pairs(lines, separator) for lines in _lines_below_header(path, size, encoding, header))
    return to_frames(tables, ["user", "item"], whole=not size)
