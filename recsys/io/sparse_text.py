"""libFM (svmlight) and libffm text: a target, then a row's features, on each line."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.errors import InputError
from recsys.io import text
from recsys.io.matrix import FIELD_SHIFT, Matrix
from recsys.io.signatures import without_comments
from recsys.io.writing import as_lines, join
from recsys.limits import MAX_TARGET
from recsys.parallel import run, spans_by_cost, thread_count
from recsys.sparse import Sparse

SHAPES = {"libfm": "index:value", "libffm": "field:index:value"}  # of a feature, in each format

_MAX_THREADS = 8
_CHARACTERS_PER_TASK = 1 << 21
_ENTRIES_PER_WRITE = 1e6
_SHOWN_BYTES = 60
_MAX_GROUP_DIGITS = 9


class SparseRows(NamedTuple):
    """Rows of sparse text."""

    targets: np.ndarray  # (rows,) NaN for a row that has none
    features: Matrix


def _count(raw: np.ndarray, character: str) -> int:
    return int(np.count_nonzero(raw == ord(character)))


def _explain_fault(fault: int, format: str) -> str:
    from recsys.kernels import text as kernels

    problems = {
        kernels.BAD_TARGET: f"is not a target, which is a number within ±{MAX_TARGET:g}",
        kernels.BAD_FEATURE: f"is not {SHAPES[format]}, as {format} text has",
        kernels.BAD_VALUE: f"has a value that is not a number within ±{MAX_TARGET:g}",
        kernels.TOO_LARGE: f"has an index past 2^{FIELD_SHIFT} or a field past 2^{63 - FIELD_SHIFT}",
    }
    return problems[fault]


def _first_without_target(targets: np.ndarray) -> int | None:
    """Return the first row that lacks a target, if some other row has one."""
    missing = np.isnan(targets)
    return int(missing.argmax()) if missing.any() and not missing.all() else None


def _lines_above_row(lines: str, row: int) -> int:
    """Return how many lines come before a row, counting blank ones and comments."""
    filled = [number for number, line in enumerate(without_comments(lines)) if line.strip()]
    return filled[min(row, len(filled) - 1)]


def parse_block(where: object, first_line: int, block: str, format: str) -> SparseRows:
    """Parse whole lines of sparse text. An error gives `where` they come from, and counts from `first_line`."""
    from recsys.kernels import text as kernels

    raw = np.frombuffer(block.encode() + b"\n", np.uint8)
    fielded = format == "libffm"
    max_rows = _count(raw, "\n")
    max_entries = _count(raw, ":") // SHAPES[format].count(":") + 1
    targets = np.empty(max_rows)
    indptr = np.zeros(max_rows + 1, np.int64)
    keys = np.empty(max_entries, np.int64)
    values = np.empty(max_entries, np.float32)

    rows, fault, at = kernels.parse(raw, fielded, FIELD_SHIFT, MAX_TARGET, kernels.TENS, targets, indptr, keys, values)
    if fault:
        line = first_line + _count(raw[:at], "\n")
        token = raw[at : at + _SHOWN_BYTES].tobytes().split()[0].decode(errors="replace")
        raise InputError(f"{where}, line {line}: {token!r} {_explain_fault(fault, format)}")
    unlabelled = _first_without_target(targets[:rows])
    if unlabelled is not None:
        line = first_line + _lines_above_row(block, unlabelled)
        raise InputError(f"{where}, line {line}: no target, though other lines have one")

    entries = indptr[rows]
    features = Matrix.compact(indptr[: rows + 1], keys[:entries], values[:entries], fielded=fielded)
    return SparseRows(targets[:rows], features)


def _stack(parts: Iterable[SparseRows], path: Path) -> SparseRows:
    """Join one or more parts of a file, holding only one at a time."""
    target_bytes = bytearray()  # grows in place, as the features do

    def features_of_parts() -> Iterator[Matrix]:
        for part in parts:
            target_bytes.extend(part.targets.data)
            yield part.features

    features = Matrix.below(features_of_parts())
    targets = np.frombuffer(target_bytes)
    unlabelled = _first_without_target(targets)
    if unlabelled is not None:
        raise InputError(f"{path}: row {unlabelled + 1} has no target, though other rows have one")
    return SparseRows(targets, features)


def _parsed(path: Path, format: str, tasks: Iterator[text.Chunk], threads: int) -> Iterator[SparseRows]:
    """Yield the rows of each task, parsing one for each thread at a time."""

    def parse(task: text.Chunk) -> SparseRows:
        return parse_block(path, task.first_line, task.text, format)

    while batch := list(islice(tasks, threads)):
        yield from run(parse, batch, threads)


def sparse_chunks(path: Path, format: str, *, size: int | None, encoding: str | None) -> Iterator[SparseRows]:
    """Yield a file's rows in chunks that each come from about `size` bytes, or else all at once."""
    threads = min(thread_count(None), _MAX_THREADS)
    task_size = min(size // threads + 1, _CHARACTERS_PER_TASK) if size else _CHARACTERS_PER_TASK
    further_parts = math.ceil(size / task_size) - 1 if size else None  # in a chunk, after its first
    parts = _parsed(path, format, text.chunks(path, encoding, task_size), threads)

    has_rows = False
    for first in parts:
        chunk = _stack(chain([first], islice(parts, further_parts)), path)
        if len(chunk.targets):
            has_rows = True
            yield chunk
    if not has_rows:
        raise InputError(f"{path} holds no rows")


def read_groups(path: Path) -> np.ndarray:
    """Read libFM's `-meta` file, which gives each feature's group on a line of its own."""
    words = "".join(chunk.text for chunk in text.chunks(text.existing(path))).split()
    for number, word in enumerate(words, 1):
        if not (word.isascii() and word.isdigit() and len(word) <= _MAX_GROUP_DIGITS):
            raise InputError(f"{path}, entry {number}: {word[:40]!r} is not a group number")
    return np.array(words, str).astype(np.int64)


def _spelt(numbers: np.ndarray | pa.Array) -> pa.Array:
    return pa.array(numbers).cast(pa.large_string())


def _in_ascending_order(rows: Sparse, keys: np.ndarray) -> Sparse:
    """Return the rows with each key once and in ascending order, as svmlight readers want them."""
    is_same_row = np.diff(rows.row) == 0
    if (np.diff(keys[rows.column])[is_same_row] > 0).all():
        return rows
    _, column_of_rank, rank_of_column = np.unique(keys, return_index=True, return_inverse=True)
    merged = rows.renumber(rank_of_column[rows.column]).scipy(len(column_of_rank)).copy()
    merged.sum_duplicates()
    return Sparse(merged.indptr.astype(np.int64), column_of_rank[merged.indices], merged.data)


def write_rows(
    file: IO[bytes], y: np.ndarray | None, entries: Sparse, keys: np.ndarray, fields: np.ndarray | None
) -> None:
    """Write libffm text if `fields` is given, and otherwise libFM text.

    Args:
        file: Where to write.
        y: The targets. Without them each line starts with 0, since tools expect a stand-in.
        entries: The rows.
        keys: The index to write for each column.
        fields: The field to write for each column.
    """
    names = _spelt(keys) if fields is None else join(_spelt(fields), _spelt(keys), between=":")
    space = pa.scalar(" ", pa.large_string())
    for span in spans_by_cost(entries.counts + 1, _ENTRIES_PER_WRITE):
        rows = entries.span(span)
        if fields is None:
            rows = _in_ascending_order(rows, keys)
        coded = pa.array(rows.value).dictionary_encode()  # values repeat, so each is formatted once
        tokens = join(names.take(rows.column), _spelt(coded.dictionary).take(coded.indices), between=":")
        features = pc.binary_join(pa.LargeListArray.from_arrays(rows.indptr, tokens), space)
        targets = "0" if y is None else _spelt(y[span])
        file.write(as_lines(join(targets, features, between=" ")))
