"""Results on stdout, and messages on stderr."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recsys.display import cell_text, counted, printable
from recsys.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


def note(message: str) -> None:
    """Print a message for the person, which a pipe does not get."""
    print(printable(message, keep="\n"), file=sys.stderr)


def note_left_out(left_out: dict[str, str]) -> None:
    """Say which columns of the data were not used, and why."""
    if left_out:
        note("Left out: " + ", ".join(f"{name} ({reason})" for name, reason in left_out.items()))


def note_dropped(dropped: Mapping[str, int]) -> None:
    """Say how many rows were dropped, and why."""
    if dropped:
        note("Dropped rows: " + ", ".join(f"{count:,} ({reason})" for reason, count in dropped.items()))


def joined(names: Sequence[str], conjunction: str) -> str:
    """Return names as a phrase, such as "mf, fm or ffm"."""
    *others, last = names
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def judged_text(lengths: Sequence[int], *, users: float, cold_users: float, cold_items: float) -> str:
    """Return a sentence on whose lists were judged, and on how much of the test rows was new."""
    text = f"Judged the top {joined([str(n) for n in lengths], 'and')} of {counted(users, 'user')}"
    if not cold_users and not cold_items:
        return text
    return f"{text}; {counted(cold_users, 'user')} and {counted(cold_items, 'relevant item')} have no training rows"


def _cells(column: pd.Series) -> list[Any]:
    """Return a column's cells as Python's objects, with None for missing ones."""
    return column.astype(object).where(column.notna(), None).tolist()


def _plain_cells(column: pd.Series) -> list[Any]:
    cells = _cells(column)
    are_plain = set(map(type, cells)) <= {int, bool, str, type(None)}
    return cells if are_plain else [_plain(cell) for cell in cells]


def _plain_rows(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """Return an object for each row. Going by columns spares most cells a look at their type."""
    names = [str(name) for name in frame.columns]
    columns = [_plain_cells(column) for _, column in frame.items()]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _plain(value: Any) -> Any:
    """Return a value in JSON's own types, with null for whatever is missing."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if hasattr(value, "columns"):  # a frame
        return _plain_rows(value)
    if hasattr(value, "tolist"):  # a NumPy array or number
        return _plain(value.tolist())
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if value is None or isinstance(value, str | int):
        return value
    return None if value != value else str(value)  # NaT differs from itself


def json_text(value: Any, indent: int | None = 1) -> str:
    """Return strict JSON for a value that may hold frames and arrays."""
    return json.dumps(_plain(value), indent=indent)


def print_json(value: Any) -> None:
    print(json_text(value))


def _aligned(name: str, column: pd.Series) -> list[str]:
    """Return a column's name and cells, padded to one width. Numbers are set to the right."""
    from rich.cells import cell_len

    as_text = "{:.2f}".format if name.endswith("seconds") else cell_text
    cells = [printable(name), *map(as_text, _cells(column))]
    width = max(map(cell_len, cells))
    paddings = [" " * (width - cell_len(cell)) for cell in cells]
    if column.dtype.kind in "iuf":
        return [padding + cell for cell, padding in zip(cells, paddings, strict=True)]
    return [cell + padding for cell, padding in zip(cells, paddings, strict=True)]


def print_table(frame: pd.DataFrame) -> None:
    """Print aligned columns, which are never cut short."""
    columns = [_aligned(str(name), column) for name, column in frame.items()]
    print("\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True)))


def _value_text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(f"{item:g}" for item in value)
    return f"{value:,}" if type(value) is int else cell_text(value)


def print_pairs(values: dict[str, Any]) -> None:
    """Print each name and its value on a line."""
    width = max(map(len, values), default=0)
    for name, value in values.items():
        label = printable(name).replace("_", " ")
        print(f"{label:{width}}  {_value_text(value)}")


def show(frame: pd.DataFrame, as_json: bool) -> None:
    """Print a small frame, as JSON or as a table."""
    if as_json:
        print_json(frame)
    else:
        print_table(frame)


def _json_bytes(frames: Iterable[pd.DataFrame]) -> Iterator[bytes]:
    """Yield the rows of all the frames as one JSON array, a frame at a time."""
    before = b"["  # held back, so that an error in the first frame leaves stdout empty
    for frame in frames:
        if len(frame):
            yield before + json_text(frame, indent=None)[1:-1].encode()
            before = b",\n"
    yield b"[]\n" if before == b"[" else b"]\n"


def _write_rows(frames: Iterable[pd.DataFrame], out: str, as_json: bool) -> None:
    from recsys.io.tables import PARQUET
    from recsys.io.text import ending
    from recsys.io.writing import write_table, writing

    kind = ending(Path(out))
    if as_json and kind in (".csv", ".tsv", *PARQUET):
        raise InputError(f"--json would write JSON into {out}; name a .json file")
    if as_json or kind == ".json":
        with writing(out) as file:
            file.writelines(_json_bytes(frames))
    else:
        write_table(out, frames)


def emit(frames: Iterable[pd.DataFrame], out: str | None, as_json: bool) -> None:
    """Write any number of rows into the file `out`, or else as CSV or JSON on stdout."""
    from recsys.io.writing import csv_bytes

    if out is not None:
        _write_rows(frames, out, as_json)
        return
    on_terminal = sys.stdout.isatty()
    pieces = _json_bytes(frames) if as_json else csv_bytes(frames)
    for piece in pieces:
        sys.stdout.buffer.write(printable(piece.decode(), keep="\n").encode() if on_terminal else piece)
