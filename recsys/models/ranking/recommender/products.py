"""Products of sparse matrices, of which only chosen entries or the largest are ever computed."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from recsys.arrays import offsets, ranges
from recsys.kernels import products
from recsys.kernels.jit import aligned
from recsys.parallel import spans
from recsys.sparse import Sparse

_TINY = 1e-12
_ROWS_AT_ONCE = 1024  # of a product, whose keys are held
_ENTRIES_AT_ONCE = 1 << 19


def identity(size: int) -> Sparse:
    return Sparse(np.arange(size + 1), np.arange(size, dtype=np.int32), np.ones(size, np.float32))


def with_values(matrix: Sparse, values: np.ndarray) -> Sparse:
    """Return a matrix with the same entries and other values."""
    return Sparse(matrix.indptr, matrix.column, values.astype(np.float32, copy=False))


def scaled(matrix: Sparse, *, rows: np.ndarray | None = None, columns: np.ndarray | None = None) -> Sparse:
    """Return diag(rows) @ matrix @ diag(columns)."""
    values = matrix.value
    if rows is not None:
        values = values * rows.astype(np.float32).repeat(matrix.counts)
    if columns is not None:
        values = np.multiply(values, columns[matrix.column], dtype=np.float32)
    return with_values(matrix, values)


def row_sums(matrix: Sparse, values: np.ndarray | None = None) -> np.ndarray:
    """Return the sum of each row's values, or of other `values` for the same entries."""
    values = matrix.value if values is None else values
    sums = np.zeros(matrix.rows)
    has_entries = matrix.counts > 0
    sums[has_entries] = np.add.reduceat(values, matrix.indptr[:-1][has_entries], dtype=np.float64)
    return sums


def column_sums(column: np.ndarray, values: np.ndarray, width: int) -> np.ndarray:
    """Return `np.bincount(column, values, width)`, without its 64-bit copies of both arrays."""
    sums = np.zeros(width)
    for span in spans(len(column), _ENTRIES_AT_ONCE):
        sums += np.bincount(column[span], values[span], width)
    return sums


def normalised(matrix: Sparse, power: int = 1) -> Sparse:
    """Return the matrix scaled so that in each row the values, raised to `power`, sum to 1."""
    return scaled(matrix, rows=np.maximum(row_sums(matrix, matrix.value**power), _TINY) ** (-1 / power))


def places(matrix: Sparse) -> np.ndarray:
    """Return 0, 1, 2... for the entries of each row."""
    return np.arange(len(matrix.column)) - matrix.indptr[:-1].repeat(matrix.counts)


def last_entries(matrix: Sparse, count: int) -> Sparse:
    """Return the matrix with only the last `count` entries of each row."""
    if matrix.counts.max(initial=0) <= count:
        return matrix
    kept = np.minimum(matrix.counts, count)
    wanted = ranges(matrix.indptr[1:] - kept, kept)
    return Sparse(offsets(kept), matrix.column[wanted], matrix.value[wanted])


def packed(columns: np.ndarray, values: np.ndarray) -> Sparse:
    """Return the matrix that has the entries of two (rows, k) arrays, in which a column of -1 is padding."""
    present = columns >= 0
    return Sparse(offsets(present.sum(axis=1)), columns[present], values[present])


def padded_columns(matrix: Sparse, width: int) -> np.ndarray:
    """Return each row's columns as a (rows, width) array, padded with -1."""
    columns = np.full((matrix.rows, width), -1, np.int32)
    columns[matrix.row, places(matrix)] = matrix.column
    return columns


def times_dense(left: Sparse, right: np.ndarray, width: int | None = None) -> np.ndarray:
    """Return left @ right[:, :width], in float32."""
    out = np.zeros((left.rows, width or right.shape[1]), np.float32)
    products.add_dense_product(left, right, out)
    return out


def gram_times_dense(matrix: Sparse, vectors: np.ndarray) -> np.ndarray:
    """Return matrixᵀ @ matrix @ vectors in float32, without forming either of the partial products."""
    # Rows are read in no order, so each should span as few cache lines as it can.
    copy, out = aligned(*vectors.shape), aligned(*vectors.shape)
    copy[:] = vectors
    products.add_gram_product(matrix, copy, aligned(vectors.shape[1]), out)
    return out


def _largest_first(keys: np.ndarray) -> Sparse:
    """Return the entries that the (rows, k) keys of `product_top` stand for. A key of 0 is padding."""
    keys = np.sort(keys, axis=1)[:, ::-1]
    is_entry = keys > 0
    keys = keys[is_entry]
    columns = products.LAST_COLUMN - keys.astype(np.int32)
    return Sparse(offsets(is_entry.sum(axis=1)), columns, (keys >> 32).astype(np.int32).view(np.float32))


@dataclass(frozen=True)
class Product:
    """The product left @ right, which has `width` columns."""

    left: Sparse
    right: Sparse
    width: int

    def at(self, columns: np.ndarray, *, squares: bool = False) -> np.ndarray:
        """Return each row's entries in its own (rows, k) columns. With `squares`, those of `right` are squared."""
        out = np.empty(columns.shape, np.float32)
        products.product_at(self.left, self.right, squares, columns, np.zeros(self.width, np.float32), out)
        return out

    def best(self, count: int, scale: np.ndarray | None = None, excluded: Sparse | None = None) -> Sparse:
        """Return each row's `count` largest positive entries, largest first. Negative terms are left out of the sums.

        Each column is first multiplied by its `scale`, and the entries of `excluded` are passed over.
        Ties go to the lower column.
        """
        rows = self.left.rows
        scale = np.ones(self.width, np.float32) if scale is None else scale.astype(np.float32, copy=False)
        excluded = Sparse.empty(rows) if excluded is None else excluded
        work = (
            np.zeros(self.width, np.float32),
            np.empty(self.width + 1, np.int32),
            np.empty(self.width, np.int64),
            np.empty(products.BINS, np.int32),
        )
        count = max(min(count, self.width), 1)
        indptr = np.zeros(rows + 1, np.int64)
        columns, values = np.empty(rows * count, np.int32), np.empty(rows * count, np.float32)
        for span in spans(rows, _ROWS_AT_ONCE):
            keys = np.zeros((span.stop - span.start, count), np.int64)
            products.product_top(self.left.span(span), self.right, scale, excluded.span(span), work, keys)
            part = _largest_first(keys)
            indptr[span.start : span.stop + 1] = indptr[span.start] + part.indptr
            filled = slice(indptr[span.start], indptr[span.stop])
            columns[filled], values[filled] = part.column, part.value
        return Sparse(indptr, columns[: indptr[-1]], values[: indptr[-1]])


def entries(matrix: Sparse, width: int) -> Product:
    """Return a matrix as a product, so that its entries can be looked up. Repeated entries are summed."""
    return Product(identity(matrix.rows), matrix, width)


def largest(matrix: Sparse, count: int) -> Sparse:
    """Return each row's `count` largest positive entries, largest first, at a cost that ignores the width."""
    by_place = matrix._replace(column=places(matrix).astype(np.int32))
    best = entries(by_place, int(matrix.counts.max(initial=0))).best(count)
    return best._replace(column=matrix.column[matrix.indptr[best.row] + best.column])
