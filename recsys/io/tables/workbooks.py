"""Excel and OpenDocument workbooks, whose cells are read as text so that they mean what they would in a CSV file."""

from __future__ import annotations

import io
from datetime import date, datetime
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import python_calamine as calamine

from recsys.errors import InputError, unknown
from recsys.io import text
from recsys.io.names import find_column
from recsys.io.tables.header import SAMPLE_ROWS, NoTableError, find_header
from recsys.io.tables.text_columns import to_frame


def _choose_sheet(path: Path, book: calamine.CalamineWorkbook, wanted: str | None, side: str | None) -> str:
    """Return the name of the wanted sheet, or of a side table's usual one, or else of the only one that shows data."""
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == calamine.SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if wanted is not None:
        name = find_column(names, wanted)
        if name is None:
            raise InputError(f"{path}: {unknown('sheet', wanted, names)}")
        return name
    if side and (name := find_column(names, side)):
        return name
    if len(names) == 1:
        return names[0]

    widths = {name: book.get_sheet_by_name(name, load_merged_cells=False).width for name in names}
    filled = [sheet for sheet in sheets if widths[sheet.name]]
    if not filled:
        raise NoTableError(f"{path} holds no table")
    shown = [sheet.name for sheet in filled if sheet.visible == calamine.SheetVisibleEnum.Visible] or [filled[0].name]
    if side is None:  # a single column holds notes, since rows need two
        shown = [name for name in shown if widths[name] > 1] or shown
    if len(shown) > 1:
        option = f"{side}_sheet" if side else "sheet"
        raise InputError(f"{path} has {len(shown)} sheets with data ({', '.join(shown)}); set {option} to one")
    return shown[0]


def _read_cells(book: calamine.CalamineWorkbook, name: str) -> list[list[Any]]:
    """Return a sheet's rows. An error such as #DIV/0! is an empty cell, and a cell merged down is in all its rows."""
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    except calamine.MergedCellsNotSupported:  # in OpenDocument
        return book.get_sheet_by_name(name, load_merged_cells=False).to_python()
    rows = sheet.to_python()
    first_row, first_column = sheet.start or (0, 0)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges:
        column = left - first_column
        if left == right and top >= first_row and 0 <= column < sheet.width:
            merged = rows[top - first_row : bottom - first_row + 1]
            for row in merged:
                row[column] = merged[0][column]
    return rows


def _as_text(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer():  # a workbook holds every number as a float
        return str(int(cell))
    if isinstance(cell, date) and not isinstance(cell, datetime):  # so that a column's dates are all spelt alike
        return f"{cell} 00:00:00"
    return str(cell)


def read_workbook(path: Path, *, sheet: str | None, header: bool | None, side: str | None) -> pd.DataFrame:
    """Return the table on one sheet, wherever on the sheet it starts."""
    with text.open_bytes(path) as file:
        content = io.BytesIO(file.read())
    try:
        with calamine.CalamineWorkbook.from_filelike(content) as book:
            rows = _read_cells(book, _choose_sheet(path, book, sheet, side))
    except BaseException as error:
        # Some damage makes the library panic, which is no `Exception`, and whose class cannot be imported.
        if not isinstance(error, calamine.CalamineError) and type(error).__name__ != "PanicException":
            raise
        raise InputError(f"cannot read {path} as a workbook; it is damaged or has a password ({error})") from None
    every_column = (list(map(_as_text, column)) for column in zip(*rows, strict=True))
    columns = [column for column in every_column if any(column)]

    first_rows = [list(row) for row in zip(*(column[:SAMPLE_ROWS] for column in columns), strict=True)]
    found = find_header(path, first_rows, header)
    body = [pa.array(column[found.rows_above_data :], pa.string()) for column in columns]
    return to_frame(pa.table(body, names=[str(position) for position in range(len(body))]), found.names)
