"""Sorting, gathering and summing by small integer keys."""

import math

import numpy as np

from recsys.kernels.jit import Array, f32, kernel
from recsys.kernels.special import below


@kernel
def _counting_sort(keys: Array, indptr: Array, order: Array) -> None:
    for key in keys:
        indptr[key + 2] += 1
    for i in range(2, len(indptr)):
        indptr[i] += indptr[i - 1]
    for position in range(len(keys)):
        cursor = keys[position] + 1
        order[indptr[cursor]] = position
        indptr[cursor] += 1


def group(keys: Array, count: int) -> tuple[Array, Array]:
    """(indptr, order): `order[indptr[k]:indptr[k + 1]]` are the positions of key k, ascending."""
    indptr, order = np.zeros(count + 2, np.int64), np.empty(len(keys), np.int32)
    _counting_sort(np.require(keys, np.int32, ["C", "W"]), indptr, order)
    return indptr[:-1], order


@kernel
def shuffle(key: int, values: Array) -> None:
    for i in range(1, len(values)):
        j = below(key, i, i + 1)
        values[i], values[j] = values[j], values[i]


@kernel
def number_distinct(indptr: Array, values: Array, latest: Array, number: Array, starts: Array) -> None:
    """Number the distinct (group, value) pairs in order of appearance.

    latest: (distinct values,) filled with -1. Writes each entry's `number`, and in `starts`
    (groups + 1,) the first number of each group.
    """
    count = 0
    for g in range(len(indptr) - 1):
        for p in range(indptr[g], indptr[g + 1]):
            if latest[values[p]] < starts[g]:
                latest[values[p]] = count
                count += 1
            number[p] = latest[values[p]]
        starts[g + 1] = count


def first_appearances(values: Array, low: int, high: int) -> tuple[Array, Array]:
    """Like `pandas.factorize`, for integers from `low` to `high`."""
    codes = np.subtract(values, low, out=np.empty(len(values), np.int32), dtype=np.int64, casting="unsafe")
    number = np.full(high - low + 1, -1, np.int32)
    number_distinct(np.array([0, len(values)]), codes, number, codes, np.zeros(2, np.int64))
    present = np.flatnonzero(number >= 0)
    return codes, low + present[np.argsort(number[present])]


@kernel
def _tally(keys: Array, counts: Array) -> None:
    for key in keys:
        counts[key] += 1


def count_keys(keys: Array, count: int) -> Array:
    """`numpy.bincount`, without its copy of the keys as 64-bit integers."""
    counts = np.zeros(count, np.int64)
    _tally(np.require(keys, np.int32, ["C", "W"]), counts)
    return counts


@kernel
def exclusive_runs(indptr: Array, row: Array, stamp: Array, run: Array) -> None:
    """Cut the features into consecutive runs within which no two share a row.

    (indptr, row): each feature's rows. stamp: (rows,) filled with -1. Writes each feature's `run`.
    """
    current = 0
    for j in range(len(indptr) - 1):
        for p in range(indptr[j], indptr[j + 1]):
            if stamp[row[p]] == current:
                current += 1
                break
        for p in range(indptr[j], indptr[j + 1]):
            stamp[row[p]] = current
        run[j] = current


@kernel
def unit_rows(indptr: Array, value: Array, out: Array) -> None:
    """Each CSR row's values, scaled to length 1."""
    for r in range(len(indptr) - 1):
        row, scaled = value[indptr[r] : indptr[r + 1]], out[indptr[r] : indptr[r + 1]]
        squares = f32(1e-30)
        for p in range(len(row)):
            squares += row[p] * row[p]
        for p in range(len(row)):
            scaled[p] = row[p] / math.sqrt(squares)
