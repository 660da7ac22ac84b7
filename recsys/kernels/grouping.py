"""Sorting, gathering and summing by small integer keys."""

import math

import numpy as np

from recsys.kernels.jit import Array, f32, kernel
from recsys.kernels.special import below

_LEAST_SQUARES = 1e-30  # keeps a row of zeros from dividing by zero


@kernel
def _counting_sort(keys: Array, indptr: Array, order: Array) -> None:
    """Fill `order` and `indptr`, which has a spare last element so that it can also hold the cursors."""
    for key in keys:
        indptr[key + 2] += 1
    for i in range(2, len(indptr)):
        indptr[i] += indptr[i - 1]
    for position in range(len(keys)):
        cursor = keys[position] + 1
        order[indptr[cursor]] = position
        indptr[cursor] += 1


def group(keys: Array, count: int) -> tuple[Array, Array]:
    """Sort keys below `count` stably, and return `indptr` and `order`.

    The positions of key k are `order[indptr[k]:indptr[k + 1]]`, ascending.
    """
    indptr = np.zeros(count + 2, np.int64)
    order = np.empty(len(keys), np.int32)
    _counting_sort(np.require(keys, np.int32, ["C", "W"]), indptr, order)
    return indptr[:-1], order


@kernel
def shuffle(key: int, values: Array) -> None:
    """Shuffle `values` in place, by Fisher and Yates's method."""
    for i in range(1, len(values)):
        j = below(key, i, i + 1)
        values[i], values[j] = values[j], values[i]


@kernel
def number_distinct(indptr: Array, values: Array, latest: Array, number: Array, starts: Array) -> None:
    """Number the distinct (group, value) pairs in order of appearance.

    indptr, values: (groups + 1,) and (entries,), each group's values.
    latest: (possible values,) filled with -1, which receives the last number given to each value.
    number: (entries,), which receives each entry's number. It may be `values` itself.
    starts: (groups + 1,) zeros, which receives the first number of each group.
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
    """Return the codes and labels that `pandas.factorize` would, for integers from `low` to `high`."""
    codes = np.subtract(values, low, out=np.empty(len(values), np.int32), dtype=np.int64, casting="unsafe")
    number = np.full(high - low + 1, -1, np.int32)
    one_group = np.array([0, len(values)])
    number_distinct(one_group, values=codes, latest=number, number=codes, starts=np.zeros(2, np.int64))
    present = np.flatnonzero(number >= 0)
    return codes, low + present[np.argsort(number[present])]


@kernel
def _tally(keys: Array, counts: Array) -> None:
    for key in keys:
        counts[key] += 1


def count_keys(keys: Array, count: int) -> Array:
    """Return what `numpy.bincount` would, without its copy of the keys as 64-bit integers."""
    counts = np.zeros(count, np.int64)
    _tally(np.require(keys, np.int32, ["C", "W"]), counts)
    return counts


@kernel
def exclusive_runs(indptr: Array, row: Array, latest_run: Array, run: Array) -> None:
    """Cut the features into consecutive runs within which no two share a row.

    indptr, row: (features + 1,) and (entries,), each feature's rows.
    latest_run: (rows,) scratch, filled with -1.
    run: (features,), which receives each feature's run.
    """
    current = 0
    for feature in range(len(indptr) - 1):
        for p in range(indptr[feature], indptr[feature + 1]):
            if latest_run[row[p]] == current:
                current += 1
                break
        for p in range(indptr[feature], indptr[feature + 1]):
            latest_run[row[p]] = current
        run[feature] = current


@kernel
def unit_rows(indptr: Array, value: Array, out: Array) -> None:
    """Write each CSR row's values to `out`, scaled so that the row has length 1."""
    for r in range(len(indptr) - 1):
        row = value[indptr[r] : indptr[r + 1]]
        scaled = out[indptr[r] : indptr[r + 1]]
        squares = f32(_LEAST_SQUARES)
        for p in range(len(row)):
            squares += row[p] * row[p]
        for p in range(len(row)):
            scaled[p] = row[p] / math.sqrt(squares)
