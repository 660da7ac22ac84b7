"""Table files: delimited text, Parquet and Excel workbooks.

Cells of text stay text unless a whole column is plain integers, so that no id is altered; what
a column means is decided later, by its role. A table with no header gets the column names 0, 1, 2...

Each format has a module of its own, and a branch in `table_chunks`.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import pandas as pd

from recsys.errors import InputError
from recsys.files import StrPath
from recsys.io import text
from recsys.io.tables.delimited import read_delimited
from recsys.io.tables.parquet import PARQUET, is_parquet, read_parquet
from recsys.io.tables.workbooks import SheetError, is_workbook, read_workbook

__all__ = ["PARQUET", "READING_OPTIONS", "is_parquet", "read_side", "read_table", "table_chunks"]

READING_OPTIONS = ("separator", "encoding", "header", "sheet", "quoted")


def table_chunks(
    path: StrPath,
    *,
    size: int | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    sheet: str | None = None,
    quoted: bool = True,
) -> Iterator[pd.DataFrame]:
    """Yield a table file as frames.

    Args:
        path: The file, or a folder of Parquet files.
        size: About how many bytes of text make one frame. By default there is only one frame.
        separator: What stands between cells. By default it is detected.
        encoding: The text's encoding, if it is not UTF-8.
        header: Whether a row names the columns. By default it is detected.
        sheet: The sheet to read, in a workbook that has several.
        quoted: Whether double quotes enclose cells, rather than being characters like any other.
    """
    path = text.existing(path)
    if is_parquet(path):
        yield from read_parquet(path, size)
    elif path.is_dir():
        raise InputError(f"{path} is a folder; give the path of the file to read")
    elif is_workbook(path):
        yield read_workbook(path, sheet=sheet, header=header)
    else:
        yield from read_delimited(path, size, separator=separator, encoding=encoding, header=header, quoted=quoted)


def read_table(path: StrPath, **options: Any) -> pd.DataFrame:
    """Return a table file as one frame. The options are those of `table_chunks`."""
    return next(table_chunks(path, **options))


def read_side(path: StrPath, role: str, encoding: str | None, **options: Any) -> pd.DataFrame:
    """Return a side table's file as a frame.

    The file often has another origin than the rows, so their `encoding` applies only if it is not
    UTF-8. In a workbook with several sheets, the table is the sheet called `role`.
    """
    try:
        return read_table(path, **options)
    except text.EncodingError:
        return read_table(path, encoding=encoding, **options)
    except SheetError:
        return read_table(path, **options | {"sheet": role})
