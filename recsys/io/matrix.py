"""Rows that arrive as numbered features: SciPy matrices, and libFM and libffm text."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from recsys.arrays import offsets
from recsys.errors import InputError
from recsys.limits import MAX_ENTRIES, MAX_TARGET
from recsys.parallel import run, thread_count
from recsys.sparse import Sparse, constant_values

FIELD_SHIFT = 48  # a libffm feature is known by its field and its index together
INDEX_MASK = (1 << FIELD_SHIFT) - 1

_EXPECTED_COLUMNS = 1 << 12  # without a hint, pandas makes a hash table as large as all the entries


def is_scipy(data: Any) -> bool:
    """Return whether this is a SciPy sparse matrix or array, without importing SciPy."""
    return hasattr(data, "tocsr")


def _require_room(entries: int) -> None:
    if entries > MAX_ENTRIES:
        raise InputError(f"{entries:,} values exceed the limit of {MAX_ENTRIES:,}; stream the file")


def _require_bounded(rows: Any) -> None:
    """Refuse a CSR matrix that holds NaN or a huge value."""
    wrong = ~(np.abs(rows.data) <= MAX_TARGET)
    if wrong.any():
        entry = int(np.argmax(wrong))
        row = np.searchsorted(rows.indptr, entry, "right")
        raise InputError(
            f"row {row}, feature {rows.indices[entry]}: {rows.data[entry]} is not a number within ±{MAX_TARGET:g}"
        )


@dataclass(frozen=True)
class Matrix:
    """Sparse rows with a column only for each feature that occurs, so that a huge feature index costs nothing."""

    entries: Sparse
    keys: np.ndarray  # (columns,) ascending: the caller's index, plus field << FIELD_SHIFT if `fielded`
    fields: np.ndarray | None = None  # (columns,) each one's field or group, when known
    fielded: bool = False

    @classmethod
    def _of_keys(cls, entries: Sparse, keys: np.ndarray, fielded: bool) -> Matrix:
        return cls(entries, keys, fields=keys >> FIELD_SHIFT if fielded else None, fielded=fielded)

    @classmethod
    def compact(cls, indptr: np.ndarray, keys: np.ndarray, value: np.ndarray, *, fielded: bool = False) -> Matrix:
        """Make a matrix of CSR arrays in which each entry has its feature's key instead of a column."""
        _require_room(len(keys))
        codes, distinct_keys = pd.factorize(keys, size_hint=_EXPECTED_COLUMNS)
        order = np.argsort(distinct_keys)
        column_of_code = np.empty(len(order), np.int32)
        column_of_code[order] = np.arange(len(order))
        value = constant_values(1, len(value)) if (value == 1).all() else value.astype(np.float32, copy=False)
        entries = Sparse(indptr.astype(np.int64), column_of_code.take(codes), value)
        return cls._of_keys(entries, distinct_keys[order].astype(np.int64), fielded)

    @classmethod
    def below(cls, parts: Iterable[Matrix]) -> Matrix:
        """Stack one or more matrices, matching their columns by key. Each can be freed once it has been taken."""
        stack = _Stack()
        for part in parts:
            stack.add(part)
        entries, keys = stack.finish()
        return cls._of_keys(entries, keys, part.fielded)

    @classmethod
    def of_scipy(cls, matrix: Any) -> Matrix:
        """Make a checked copy of a SciPy matrix, with repeated entries summed and zeros dropped."""
        if matrix.ndim != 2:
            raise InputError(f"a sparse matrix needs two dimensions, not {matrix.ndim}")
        rows = matrix.tocsr(copy=True)
        try:
            rows.check_format()
        except ValueError as error:
            raise InputError(f"the sparse matrix is malformed: {error}") from None
        rows.sum_duplicates()
        rows.eliminate_zeros()
        _require_bounded(rows)
        return cls.compact(rows.indptr, rows.indices, rows.data)

    def with_fields(self, fields: Any) -> Matrix:
        """Return the matrix with `fields[j]` as the field, or group, of the caller's feature j."""
        fields = np.asarray(fields)
        if fields.ndim != 1 or fields.dtype.kind not in "iu" or (fields < 0).any():
            raise InputError("groups must be whole numbers from 0, one for each feature")
        indices = self.keys & INDEX_MASK
        if len(indices) and indices.max() >= len(fields):
            raise InputError(f"there are groups for {len(fields)} features, but feature {indices.max()} occurs")
        return replace(self, fields=fields[indices].astype(np.int64))

    @cached_property
    def counts(self) -> np.ndarray:
        """How often each column occurs."""
        from recsys.kernels.grouping import count_keys

        return count_keys(self.entries.column, len(self.keys))

    def take(self, rows: np.ndarray) -> Matrix:
        """Return the rows at these positions, with all the columns."""
        return replace(self, entries=self.entries.take(rows))


class _Stack:
    """The rows of matrices, as they are added one under the other.

    They go into bytearrays, which grow in place. A list of arrays would be copied whole at the end, and the
    allocator would not give its many small pieces back.
    """

    def __init__(self) -> None:
        self.counts = bytearray()  # int64, of each row's entries
        self.columns = bytearray()  # int32, as each part numbers them
        self.keys = bytearray()  # int64, of each part's columns
        self.values = bytearray()  # float32, up to the last part that has one other than 1
        self.entry_starts = [0]  # of each part, and then the end
        self.key_starts = [0]

    def _catch_up_values(self) -> None:
        """Write out the ones of the parts that have been added since the last with other values."""
        missing = self.entry_starts[-1] - len(self.values) // np.float32().itemsize
        self.values += np.ones(missing, np.float32).data

    def add(self, part: Matrix) -> None:
        entries = part.entries
        end = self.entry_starts[-1] + len(entries.column)
        _require_room(end)
        if not (entries.value == 1).all():
            self._catch_up_values()
            self.values += np.ascontiguousarray(entries.value).data
        self.counts += entries.counts.data
        self.columns += entries.column.data
        self.keys += part.keys.data
        self.entry_starts.append(end)
        self.key_starts.append(self.key_starts[-1] + len(part.keys))

    def finish(self) -> tuple[Sparse, np.ndarray]:
        """Return all the rows, and the key of each of their columns."""
        keys_of_parts = np.frombuffer(self.keys, np.int64)
        keys = np.sort(pd.unique(keys_of_parts))
        column = np.frombuffer(self.columns, np.int32)

        def renumber(part: int) -> None:
            own_keys = keys_of_parts[self.key_starts[part] : self.key_starts[part + 1]]
            own_columns = column[self.entry_starts[part] : self.entry_starts[part + 1]]
            own_columns[:] = np.searchsorted(keys, own_keys).astype(np.int32).take(own_columns)

        run(renumber, range(len(self.key_starts) - 1), thread_count(None))
        value = constant_values(1, len(column))
        if self.values:
            self._catch_up_values()
            value = np.frombuffer(self.values, np.float32)
        return Sparse(offsets(np.frombuffer(self.counts, np.int64)), column, value), keys
