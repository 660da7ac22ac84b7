"""Compressed sparse rows (CSR), as plain arrays that kernels take.

Kernels and SciPy are imported where they are used, so that a command that needs neither starts sooner.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recsys.arrays import offsets, pair_keys, ranges
from recsys.parallel import gather
from recsys.storage.record import Contents, Record


def constant_values(value: float, count: int) -> np.ndarray:
    """Return a read-only array of `count` equal values, which takes no memory."""
    return np.broadcast_to(np.float32(value), count)


class Sparse(NamedTuple):
    """A matrix whose row r holds `column[p]` and `value[p]` for p from `indptr[r]` up to `indptr[r + 1]`.

    The values may be `constant_values`, which halves the size of one-hot rows. Taking rows or entries keeps them so.
    """

    indptr: np.ndarray  # int64
    column: np.ndarray  # int32
    value: np.ndarray  # float32

    @classmethod
    def empty(cls, rows: int = 0) -> Sparse:
        """Return a matrix with no entries."""
        return cls(np.zeros(rows + 1, np.int64), np.zeros(0, np.int32), np.zeros(0, np.float32))

    @classmethod
    def single(cls, column: np.ndarray, value: np.ndarray | None = None) -> Sparse:
        """Return a matrix with one entry in each row, or none where `column` is negative. Values default to 1."""
        value = np.ones(len(column), np.float32) if value is None else value.astype(np.float32)
        whole = cls(np.arange(len(column) + 1), column.astype(np.int32), value)
        return whole.keep(column >= 0)

    @classmethod
    def of_pairs(
        cls, row: np.ndarray, column: np.ndarray, value: np.ndarray, shape: tuple[int, int], *, mean: bool = True
    ) -> Sparse:
        """Return a matrix from its coordinates. A repeated (row, column) gets the `mean` of its values, or the sum."""
        from recsys.kernels.grouping import group

        indptr, order = group(row, shape[0])
        column = column.astype(np.int32, copy=False)
        merged = cls(indptr, gather(column, order), gather(value, order)).merged(shape[1], mean=mean)
        return merged.with_values(merged.value.astype(np.float32, copy=False))

    @classmethod
    def of_sums(cls, row: np.ndarray, column: np.ndarray, value: np.ndarray, shape: tuple[int, int]) -> Sparse:
        """Return `of_pairs`, with the values of a repeated (row, column) added up."""
        return cls.of_pairs(row, column, value, shape, mean=False)

    @classmethod
    def beside(cls, parts: Sequence[Sparse], widths: Sequence[int], rows: int) -> Sparse:
        """Join matrices with the same rows side by side, given each one's number of columns."""
        counts = [part.counts for part in parts]
        indptr = offsets(sum(counts, np.zeros(rows, np.int64)))
        column = np.empty(indptr[-1], np.int32)
        value = np.empty(indptr[-1], np.float32)
        next_free = indptr[:-1].copy()  # in each row
        first_columns = offsets(widths)[:-1].tolist()
        for part, count, first_column in zip(parts, counts, first_columns, strict=True):
            places = next_free if (count == 1).all() else ranges(next_free, count)
            column[places] = part.column + first_column
            value[places] = part.value
            next_free += count
        return cls(indptr, column, value)

    @classmethod
    def below(cls, parts: Sequence[Sparse]) -> Sparse:
        """Join matrices with the same columns, one under the other."""
        return cls(
            indptr=offsets(np.concatenate([part.counts for part in parts])),
            column=np.concatenate([part.column for part in parts]),
            value=np.concatenate([part.value for part in parts]),
        )

    @property
    def rows(self) -> int:
        """The number of rows."""
        return len(self.indptr) - 1

    @property
    def counts(self) -> np.ndarray:
        """The number of entries in each row."""
        return self.indptr[1:] - self.indptr[:-1]

    @property
    def row(self) -> np.ndarray:
        """Each entry's row."""
        return np.arange(self.rows, dtype=np.int32).repeat(self.counts)

    @property
    def is_constant(self) -> bool:
        """Whether there are entries, and their values are `constant_values`."""
        return len(self.value) > 0 and self.value.strides == (0,)

    @property
    def squares(self) -> float:
        """The sum of the squared values."""
        if self.is_constant:
            return len(self.value) * float(self.value[0]) ** 2
        return float(self.value @ self.value)

    def with_values(self, value: np.ndarray) -> Sparse:
        """Return the same entries with other values."""
        return Sparse(self.indptr, self.column, value)

    def merged(self, columns: int, *, mean: bool = True) -> Sparse:
        """Return the matrix with each repeated (row, column) as one entry: the `mean` of its values, or the sum.

        A matrix whose `value` is empty is only a pattern, and stays one.
        """
        from recsys.kernels.grouping import number_distinct

        merged_entry = np.empty_like(self.column)
        indptr = np.zeros_like(self.indptr)
        scratch = np.full(columns, -1, np.int32)
        number_distinct(self.indptr, self.column, scratch, merged_entry, indptr)
        if indptr[-1] == len(self.column):
            return self
        column = np.empty(indptr[-1], np.int32)
        column[merged_entry] = self.column
        if not len(self.value):
            return Sparse(indptr, column, self.value)
        sums = np.bincount(merged_entry, self.value)
        return Sparse(indptr, column, sums / np.bincount(merged_entry) if mean else sums)

    def take(self, rows: np.ndarray, threads: int = 1) -> Sparse:
        """Return the rows at these positions."""
        if not len(self.column) or not len(rows):
            return Sparse.empty(len(rows))
        starts = self.indptr[rows]
        counts = self.indptr[rows + 1] - starts
        width = counts[0]
        is_grid = len(self.column) == self.rows * width and (counts == width).all() and (starts == rows * width).all()
        # Rows of one length are copied whole, with no index for each entry.
        shape = (self.rows, -1) if is_grid else (-1,)
        positions = rows if is_grid else ranges(starts, counts)
        column = gather(self.column.reshape(shape), positions, threads).ravel()
        if self.is_constant:
            return Sparse(offsets(counts), column, constant_values(self.value[0], len(column)))
        return Sparse(offsets(counts), column, gather(self.value.reshape(shape), positions, threads).ravel())

    def take_known(self, rows: np.ndarray) -> Sparse:
        """Return the rows at these positions, with an empty one for each -1."""
        known = rows >= 0
        taken = self.take(rows[known])
        counts = np.zeros(len(rows), np.int64)
        counts[known] = taken.counts
        return taken._replace(indptr=offsets(counts))

    def span(self, rows: slice) -> Sparse:
        """Return consecutive rows, without copying their entries."""
        indptr = self.indptr[rows.start : rows.stop + 1]
        entries = slice(indptr[0], indptr[-1])
        return Sparse(indptr - indptr[0], self.column[entries], self.value[entries])

    def keep(self, wanted: np.ndarray) -> Sparse:
        """Return the matrix with only the entries where `wanted` is true."""
        if wanted.all():
            return self
        column = self.column[wanted]
        value = self.value[: len(column)] if self.is_constant else self.value[wanted]
        return Sparse(offsets(wanted)[self.indptr], column, value)

    def renumber(self, column: np.ndarray) -> Sparse:
        """Return the matrix with each entry moved to its new `column`, or dropped where that is negative."""
        moved = Sparse(self.indptr, column.astype(np.int32, copy=False), self.value)
        return moved if column.min(initial=0) >= 0 else moved.keep(column >= 0)

    def shifted(self, by: int) -> Sparse:
        """Return the matrix with `by` added to each column's number."""
        return self._replace(column=self.column + by) if by else self

    def transpose(self, columns: int) -> Sparse:
        """Return the transpose of this matrix, which has so many `columns`."""
        from recsys.kernels.grouping import group

        indptr, order = group(self.column, columns)
        return Sparse(indptr, gather(self.row, order), gather(self.value, order))

    def scipy(self, columns: int) -> Any:
        """Return the matrix as a SciPy `csr_array` with so many `columns`."""
        from scipy.sparse import csr_array

        return csr_array((self.value, self.column, self.indptr), shape=(self.rows, columns))

    def contents(self) -> Contents:
        return self._asdict()

    @classmethod
    def read(cls, record: Record, rows: int, columns: int) -> Sparse:
        """Read a matrix that must have this shape."""
        indptr = record.array("indptr", np.int64, (rows + 1,))
        record.require(indptr[0] == 0 and (indptr[1:] >= indptr[:-1]).all(), "indptr")
        entries = (int(indptr[-1]),)
        column = record.indices("column", entries, below=columns)
        return cls(indptr, column, record.array("value", np.float32, entries))


def distinct_pairs(row: np.ndarray, column: np.ndarray, shape: tuple[int, int]) -> Sparse:
    """Return the matrix with a 1 for each of a row's distinct columns, in the order in which they first come."""
    return Sparse.of_pairs(row, column, np.ones(len(row), np.float32), shape)


def holds(pairs: Sparse, row: np.ndarray, column: np.ndarray) -> np.ndarray:
    """Return which of these (row, column) are entries of `pairs`."""
    asked = pd.Index(pair_keys(row, column))
    return asked.isin(pair_keys(pairs.row, pairs.column))
