"""Table files: delimited text, JSON, Parquet, workbooks, and text in which a line is not one row.

Cells of text stay text unless a whole column is plain integers, so that no id is altered; what
a column means is decided later, by its role. A table with no header gets the column names 0, 1, 2...

Each format has a module of its own, and a branch in `container` or `table_chunks`.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from recsys.errors import InputError
from recsys.files import StrPath
from recsys.io import signatures, text
from recsys.io.tables import adjacency, netflix
from recsys.io.tables.delimited import read_delimited
from recsys.io.tables.json_files import is_json, read_json
from recsys.io.tables.parquet import PARQUET, is_parquet, read_parquet
from recsys.io.tables.typed_headers import with_declared_types
from recsys.io.tables.workbooks import read_workbook

__all__ = ["PARQUET", "READING_OPTIONS", "container", "is_parquet", "read_side", "read_table", "table_chunks"]

READING_OPTIONS = ("separator", "encoding", "header", "sheet", "quoted")


def container(path: Path, encoding: str | None) -> str:
    """Return what a path holds: "parquet", "workbook", "json", "netflix" or other "text". Refuse anything else."""
    if is_parquet(path):
        return "parquet"
    if path.is_dir():
        if netflix.files_in(path):
            return "netflix"
        raise InputError(f"{path} is a folder; give the path of the file to read")
    signatures.require_known_format(path, encoding)
    if signatures.is_workbook(path):
        return "workbook"
    start = text.start(path, encoding)
    if is_json(path, start):
        return "json"
    return "netflix" if netflix.has_headings(start) else "text"


def table_chunks(
    path: StrPath,
    *,
    size: int | None = None,
    format: str | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    sheet: str | None = None,
    quoted: bool | None = None,
    names: list[str] | None = None,
    side: str | None = None,
    footers: bool = False,
) -> Iterator[pd.DataFrame]:
    """Yield a table file as frames.

    Args:
        path: The file, or a folder of Parquet or Netflix Prize files.
        size: About how many bytes of text make one frame. By default there is only one frame.
        format: "adjacency" if each line of text is a user and their items, and any other if it is a row.
            By default it is detected.
        separator: What stands between cells. By default it is detected.
        encoding: The text's encoding, if it is not UTF-8.
        header: Whether a row names the columns. By default it is detected.
        sheet: The sheet to read, in a workbook that has several.
        quoted: Whether double quotes enclose cells, rather than being characters like any other.
            By default it is detected.
        names: The names of the columns, for delimited text of a known layout.
        side: "users" or "items", if the table is theirs. That is then the name of its usual sheet.
        footers: Whether lines of a cell or two below delimited text become incomplete rows, for the caller to drop.
    """
    path = text.existing(path)
    held = container(path, encoding)
    if held == "parquet":
        yield from read_parquet(path, size)
    elif held == "workbook":
        yield with_declared_types(read_workbook(path, sheet=sheet, header=header, side=side))
    elif held == "json":
        yield from read_json(path, size, encoding)
    elif held == "netflix":
        yield from netflix.read_ratings(path, size, encoding)
    elif format == "adjacency" or (format is None and adjacency.recognise(text.head(path, encoding))):
        yield from adjacency.read_adjacency(path, size, separator=separator, encoding=encoding, header=header)
    elif format is None and separator is None and (sparse := signatures.recognise_sparse(path, encoding)):
        raise InputError(f"{path} is {sparse} text, and not a table; read it with recsys.load")
    elif side == "items" and (titles := netflix.read_titles(path, encoding)) is not None:
        yield titles
    else:
        frames = read_delimited(
            path,
            size,
            separator=separator,
            encoding=encoding,
            header=header,
            quoted=quoted,
            names=names,
            footers=footers,
        )
        yield from map(with_declared_types, frames)


def read_table(path: StrPath, **options: Any) -> pd.DataFrame:
    """Return a table file as one frame. The options are those of `table_chunks`."""
    return next(table_chunks(path, **options))


def read_side(path: StrPath, side: str | None, encoding: str | None, **options: Any) -> pd.DataFrame:
    """Return a file that goes with the rows, such as the table of their "users" or "items", as a frame.

    The file often has another origin than the rows, so their `encoding` applies only if it is not
    UTF-8. In a workbook with several sheets, the table is by default the sheet called `side`.
    """
    try:
        return read_table(path, side=side, **options)
    except text.EncodingError:
        return read_table(path, side=side, encoding=encoding, **options)
