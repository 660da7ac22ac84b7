"""Writing tables as CSV or Parquet, a frame at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsys.errors import InputError
from recsys.files import StrPath, replacing
from recsys.io import cells, text
from recsys.io.signatures import FOREIGN_ENDINGS, WORKBOOK_ENDINGS
from recsys.io.tables import PARQUET
from recsys.io.tables.dialect import FORMULA
from recsys.io.tables.json_files import JSON_ENDINGS
from recsys.parallel import run, spans, thread_count

_NUMBER = r"^[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?$"
_UNWRITTEN_ENDINGS = (".zip", *WORKBOOK_ENDINGS, *JSON_ENDINGS, *FOREIGN_ENDINGS)  # CSV would be misnamed so
_ROWS_PER_TASK = 1 << 16
_MAX_THREADS = 8
_GZIP_LEVEL = 3  # favours speed over size


def join(*parts: pa.Array | str, between: str = "") -> pa.Array:
    """Concatenate arrays of large strings element by element. A plain string goes into every element."""
    operands = [pa.scalar(part, pa.large_string()) if isinstance(part, str) else part for part in (*parts, between)]
    return pc.binary_join_element_wise(*operands)


def as_lines(lines: pa.Array) -> pa.Buffer:
    """Return the bytes of an array of large strings, with a newline after each."""
    lines = join(lines, "\n")
    _validity, _offsets, characters = lines.buffers()
    size = pc.sum(pc.binary_length(lines), min_count=0).as_py()
    return characters[:size]


def _list_as_text(cell: Any) -> Any:
    return cells.LIST_SEPARATOR.join(map(str, cell)) if cells.is_list(cell) else cell


def _to_arrow(column: pd.Series) -> pa.Array:
    """Return a column as an array of numbers, dates or text. Lists, categories and mixed cells become text."""
    if cells.has_lists(column):
        column = column.map(_list_as_text)
    if column.dtype == object or isinstance(column.dtype, pd.CategoricalDtype):
        array = pa.array(cells.as_text(column), pa.large_string(), from_pandas=True)
    else:
        array = pa.array(column, from_pandas=True)
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def _escape_formulas(words: pa.Array) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    is_formula = pc.and_not(pc.match_substring_regex(words, f"^'*{FORMULA}"), pc.match_substring_regex(words, _NUMBER))
    return pc.if_else(is_formula, join("'", words), words)


def _quote_where_needed(words: pa.Array, separator: str) -> pa.Array:
    # Spreadsheets in some languages split at semicolons, whatever the file meant.
    needs_quotes = pc.match_substring_regex(words, f'["\r\n\t;{separator}]')
    quoted = join('"', pc.replace_substring(words, '"', '""'), '"')
    return pc.if_else(needs_quotes, quoted, words)


def _csv_cells(array: pa.Array, separator: str) -> pa.Array:
    """Return an array's values as they stand in a CSV file."""
    spelt = array.cast(pa.large_string()).fill_null("")
    if not (pa.types.is_string(array.type) or pa.types.is_large_string(array.type)):
        return spelt
    coded = spelt.dictionary_encode()  # text repeats, so each distinct cell is examined once
    words = _quote_where_needed(_escape_formulas(coded.dictionary), separator)
    return words.take(coded.indices)


def _csv_header(frame: pd.DataFrame, separator: str) -> bytes:
    names = pa.array([str(name) for name in frame.columns], pa.large_string())
    return (separator.join(_csv_cells(names, separator).to_pylist()) + "\n").encode()


def _csv_lines(frame: pd.DataFrame, separator: str, rows: slice) -> bytes:
    columns = [_to_arrow(frame.iloc[rows, position]) for position in range(frame.shape[1])]
    lines = join(*(_csv_cells(column, separator) for column in columns), between=separator)
    return as_lines(lines).to_pybytes()


def csv_bytes(frames: Iterable[pd.DataFrame], separator: str = ",") -> Iterator[bytes]:
    """Yield the frames as one CSV file, in pieces, under the first one's header."""
    threads = min(thread_count(None), _MAX_THREADS)
    for number, frame in enumerate(frames):
        if number == 0:
            yield _csv_header(frame, separator)
        tasks = spans(len(frame), _ROWS_PER_TASK)
        for batch in spans(len(tasks), threads):  # a task for each thread at a time, to hold little text in memory
            yield from run(partial(_csv_lines, frame, separator), tasks[batch], threads)


def _write_parquet(file: IO[bytes], frames: Iterable[pd.DataFrame]) -> None:
    """Write the frames as one Parquet file, whose columns have the types of the first."""
    import pyarrow.parquet

    writer = None
    try:
        for frame in frames:
            columns = [_to_arrow(column) for _, column in frame.items()]
            table = pa.table(columns, names=[str(name) for name in frame.columns])
            if writer is None:
                writer = pyarrow.parquet.ParquetWriter(file, table.schema)
            try:
                writer.write_table(table.cast(writer.schema))
            except pa.ArrowException as error:
                raise InputError(
                    f"a column changes type part way, which Parquet cannot hold ({error}); write CSV"
                ) from None
    finally:
        if writer is not None:
            writer.close()


@contextmanager
def writing(path: StrPath) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of `path` once it is complete, and is compressed if the name says so."""
    suffix = Path(path).suffix.lower()
    with replacing(path) as file:
        if suffix not in text.OPENERS:
            yield file
            return
        options = {"compresslevel": _GZIP_LEVEL} if suffix == ".gz" else {}
        with text.OPENERS[suffix](file, "wb", **options) as compressed:
            yield compressed


def write_table(path: StrPath, frames: pd.DataFrame | Iterable[pd.DataFrame]) -> None:
    """Write a frame, or several with the same columns, as Parquet, TSV or CSV according to the file's name."""
    ending = text.ending(Path(path))
    if ending in _UNWRITTEN_ENDINGS:
        raise InputError(f"cannot write {ending} files; name a .csv, .tsv, .csv.gz or .parquet file")
    if isinstance(frames, pd.DataFrame):
        frames = [frames]
    with writing(path) as file:
        if ending in PARQUET:
            _write_parquet(file, frames)
        else:
            file.writelines(csv_bytes(frames, "\t" if ending == ".tsv" else ","))


def with_prediction(frame: pd.DataFrame, predictions: Any) -> pd.DataFrame:
    """Return `frame` with a last column `prediction`. An earlier column of that name is kept under another."""
    free_name = "prediction"
    while free_name in frame:
        free_name = f"earlier_{free_name}"
    return frame.rename(columns={"prediction": free_name}).assign(prediction=predictions)
