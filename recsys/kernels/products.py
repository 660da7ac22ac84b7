"""Parts of matrix products that are too large to form: some chosen entries, or each row's largest.

A sparse matrix is the tuple (indptr, column, value) of its compressed rows, where a column may repeat.
"""

from recsys.kernels.jit import LANES, Array, f32, i64, inline, kernel
from recsys.kernels.simd import bits_of, prefetch

Rows = tuple[Array, Array, Array]

# An entry's key has the bits of its positive float32 value, and then LAST_COLUMN less its column.
# So keys sort as the values do, and of two equal values the one in the lower column has the larger key.
LAST_COLUMN = (1 << 31) - 1
BINS = 2048  # the values of one digit of a key
_DIGIT_SHIFTS = (52, 41, 30, 19, 8, 0)

# On a large log most of a product's time is spent waiting for rows, so each is asked for some turns early.
_ROWS_AHEAD = 4
_ENTRIES_AHEAD = 256  # of a row; the processor follows a longer one by itself


@inline
def _prefetch_sparse(matrix: Rows, rows: Array, turn: int) -> None:
    """Start loading a row that a loop over `rows` will soon need, and the offset of a later one."""
    indptr, column, value = matrix
    if turn + 2 * _ROWS_AHEAD < len(rows):
        prefetch(indptr, (rows[turn + 2 * _ROWS_AHEAD],))
        row = rows[turn + _ROWS_AHEAD]
        for p in range(indptr[row], min(indptr[row + 1] + LANES - 1, indptr[row] + _ENTRIES_AHEAD), LANES):
            prefetch(column, (p,))
            prefetch(value, (p,))


@inline
def _prefetch_dense(matrix: Array, rows: Array, turn: int, width: int) -> None:
    """Start loading the first `width` columns of a row that a loop over `rows` will soon need."""
    if turn + _ROWS_AHEAD < len(rows):
        for j in range(0, min(width, _ENTRIES_AHEAD), LANES):
            prefetch(matrix, (rows[turn + _ROWS_AHEAD], j))


@inline
def add_row(matrix: Rows, row: int, scale: float, sums: Array) -> None:
    """Add a multiple of a sparse row to the vector `sums`."""
    indptr, column, value = matrix
    columns, values = column[indptr[row] : indptr[row + 1]], value[indptr[row] : indptr[row + 1]]
    for p in range(len(columns)):
        sums[columns[p]] += scale * values[p]


@inline
def _add_squared_row(matrix: Rows, row: int, scale: float, sums: Array) -> None:
    indptr, column, value = matrix
    for p in range(indptr[row], indptr[row + 1]):
        sums[column[p]] += scale * value[p] * value[p]


@inline
def clear_row(matrix: Rows, row: int, sums: Array) -> None:
    """Set the vector `sums` to zero in the columns of a sparse row."""
    indptr, column, _ = matrix
    for p in range(indptr[row], indptr[row + 1]):
        sums[column[p]] = 0


@kernel
def product_at(left: Rows, right: Rows, squares: bool, wanted: Array, sums: Array, out: Array) -> None:
    """Compute out[r, k] = (left @ right)[r, wanted[r, k]], with each entry of `right` squared if `squares`.

    wanted, out: (rows, k). sums: (columns of right,), working space.
    """
    indptr, column, value = left
    for r in range(len(wanted)):
        # The other columns are never read, so they need no clearing.
        for c in wanted[r]:
            sums[c] = 0
        for p in range(indptr[r], indptr[r + 1]):
            _prefetch_sparse(right, column, p)
            if squares:
                _add_squared_row(right, column[p], value[p], sums)
            else:
                add_row(right, column[p], value[p], sums)
        for k in range(wanted.shape[1]):
            out[r, k] = sums[wanted[r, k]]


@inline
def _sum_rows(left: Rows, row: int, right: Rows, sums: Array, touched: Array) -> int:
    """Add a row of left @ right to `sums`, list its columns in `touched`, and return their number."""
    indptr, column, value = left
    right_indptr, right_column, right_value = right
    count = 0
    for p in range(indptr[row], indptr[row + 1]):
        _prefetch_sparse(right, column, p)
        start, stop = right_indptr[column[p]], right_indptr[column[p] + 1]
        weight, columns, values = value[p], right_column[start:stop], right_value[start:stop]
        for q in range(len(columns)):
            before = sums[columns[q]]
            term = weight * values[q]
            # Only a positive term counts, so no sum returns to zero and no column is listed twice.
            if term > 0:
                touched[count] = columns[q]
                count += before == 0
                sums[columns[q]] = before + term
    return count


@inline
def _take_keys(sums: Array, columns: Array, scale: Array, keys: Array) -> int:
    """Write the keys of the scaled sums that are positive, return their number, and clear the sums."""
    count = 0
    for c in columns:
        value = sums[c] * scale[c]
        sums[c] = 0
        keys[count] = i64(bits_of(value)) << 32 | (LAST_COLUMN - c)
        count += value > 0
    return count


@inline
def _deciding_digit(keys: Array, shift: int, wanted: int, histogram: Array) -> int:
    """Return the highest digit such that `wanted` of the keys have it or a higher one."""
    for digit in range(BINS):
        histogram[digit] = 0
    for key in keys:
        histogram[(key >> shift) & (BINS - 1)] += 1
    for digit in range(BINS - 1, 0, -1):
        wanted -= histogram[digit]
        if wanted <= 0:
            return digit
    return 0


@inline
def _select(keys: Array, histogram: Array, out: Array) -> None:
    """Copy as many of the largest distinct keys as fit into `out`, in no order, by radix selection."""
    taken = 0
    undecided = len(keys)
    for shift in _DIGIT_SHIFTS:
        if taken + undecided <= len(out):
            break
        deciding = _deciding_digit(keys[:undecided], shift, len(out) - taken, histogram)
        tied = 0
        for key in keys[:undecided]:
            # Both are written and at most one is kept, since a branch would be mispredicted.
            digit = (key >> shift) & (BINS - 1)
            out[taken] = key
            taken += digit > deciding
            keys[tied] = key
            tied += digit == deciding
        undecided = tied
    for k in range(undecided):
        out[taken + k] = keys[k]


@kernel
def product_top(
    left: Rows, right: Rows, scale: Array, excluded: Rows, work: tuple[Array, Array, Array, Array], out: Array
) -> None:
    """Find the largest positive entries in each row of left @ right @ diag(scale), leaving out negative terms.

    scale: (columns,). excluded: the entries to pass over.
    work: (columns,) float32 zeros, (columns + 1,) int32, (columns,) int64, and (BINS,) int32.
    out: (rows, n) int64 zeros, with n at least 1, which receive the entries' keys in no order.
    """
    sums, touched, keys, histogram = work
    for r in range(len(out)):
        columns = touched[: _sum_rows(left, r, right, sums, touched)]
        clear_row(excluded, r, sums)
        _select(keys[: _take_keys(sums, columns, scale, keys)], histogram, out[r])


@kernel
def sparse_dots(left: Rows, right: Rows, wanted: Array, spread: Array, out: Array) -> None:
    """Compute out[r, k] = left[r] · right[wanted[r, k]].

    wanted, out: (rows, k). spread: (columns,) zeros.
    """
    indptr, column, value = right
    for r in range(len(wanted)):
        add_row(left, r, f32(1), spread)
        for k in range(wanted.shape[1]):
            _prefetch_sparse(right, wanted[r], k)
            dot = f32(0)
            for p in range(indptr[wanted[r, k]], indptr[wanted[r, k] + 1]):
                dot += value[p] * spread[column[p]]
            out[r, k] = dot
        clear_row(left, r, spread)


@kernel
def dense_dots(left: Array, right: Array, wanted: Array, out: Array) -> None:
    """Compute out[r, k] = left[r] · right[wanted[r, k], :width].

    left: (rows, width). right: (items, at least width). wanted, out: (rows, k).
    """
    for r in range(len(wanted)):
        for k in range(wanted.shape[1]):
            _prefetch_dense(right, wanted[r], k, left.shape[1])
            first, second = left[r], right[wanted[r, k]]
            dot = f32(0)
            for j in range(len(first)):
                dot += first[j] * second[j]
            out[r, k] = dot


@kernel
def add_dense_product(left: Rows, right: Array, out: Array) -> None:
    """Add left @ right[:, :width] to `out`.

    right: (columns of left, at least width). out: (rows, width).
    """
    indptr, column, value = left
    for r in range(len(out)):
        sums = out[r]
        for p in range(indptr[r], indptr[r + 1]):
            _prefetch_dense(right, column, p, len(sums))
            weight, row = value[p], right[column[p]]
            for j in range(len(sums)):
                sums[j] += weight * row[j]


@kernel
def add_gram(matrix: Rows, gram: Array) -> None:
    """Add matrixᵀ @ matrix to the (columns, columns) array `gram`."""
    indptr, column, value = matrix
    for r in range(len(indptr) - 1):
        for p in range(indptr[r], indptr[r + 1]):
            add_row(matrix, r, value[p], gram[column[p]])


@kernel
def add_gram_product(matrix: Rows, vectors: Array, projected: Array, out: Array) -> None:
    """Add matrixᵀ @ matrix @ vectors to `out`, holding one row of matrix @ vectors at a time.

    vectors, out: (columns, width). projected: (width,), working space.
    """
    indptr, column, value = matrix
    for r in range(len(indptr) - 1):
        for j in range(len(projected)):
            projected[j] = 0
        for p in range(indptr[r], indptr[r + 1]):
            _prefetch_dense(vectors, column, p, len(projected))
            _prefetch_dense(out, column, p, len(projected))
            weight, row = value[p], vectors[column[p]]
            for j in range(len(projected)):
                projected[j] += weight * row[j]
        for p in range(indptr[r], indptr[r + 1]):
            weight, row = value[p], out[column[p]]
            for j in range(len(projected)):
                row[j] += weight * projected[j]
