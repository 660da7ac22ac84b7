"""Small operations on arrays of indices, which every layer needs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

# Many integers in a narrow range are numbered through a table, which is smaller and faster than hashing.
_TABLE_LEAST_VALUES = 50_000
_TABLE_CELLS_PER_VALUE = 4
_TABLE_MOST_CELLS = 2**31


def offsets(counts: Any) -> np.ndarray:
    """Return where each of consecutive runs of these lengths starts, and then where the last one ends."""
    starts = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=starts[1:])
    return starts


def ranges(starts: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the concatenation of `range(start, start + count)` for each start and count."""
    ends = offsets(counts)
    return np.repeat(starts - ends[:-1], counts) + np.arange(ends[-1])


def moved(sizes: Sequence[int], grown: Sequence[int]) -> np.ndarray:
    """Return the new positions of the elements of consecutive runs, once each has grown at its end.

    For example, runs of `sizes` [2, 1] that have `grown` to [4, 3] have their elements at [0, 1, 4].
    """
    return ranges(offsets(grown)[:-1], np.array(sizes, np.int64))


def _all_differ(values: np.ndarray) -> bool:
    """Return whether no integer repeats. Sorting tells that several times sooner than a large hash table does."""
    for part in (values[:_TABLE_LEAST_VALUES], values):  # most repeats show at once
        ordered = np.sort(part)
        if (ordered[1:] == ordered[:-1]).any():
            return False
    return True


def distinct(values: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return a code for each value, and the distinct values in order of first appearance.

    Values are compared as they are typed, so 1 and "1" differ. A missing value gets the code -1.
    """
    if not hasattr(values, "dtype"):
        values = np.fromiter(values, object)
    are_integers = isinstance(values.dtype, np.dtype) and values.dtype.kind == "i"
    if are_integers and len(values) > _TABLE_LEAST_VALUES:
        low, high = int(values.min()), int(values.max())
        if high - low < min(_TABLE_CELLS_PER_VALUE * len(values), _TABLE_MOST_CELLS):
            from recsys.kernels.grouping import first_appearances

            codes, labels = first_appearances(np.asarray(values), low, high)
            return codes, labels.astype(values.dtype)
        if _all_differ(np.asarray(values)):
            return np.arange(len(values), dtype=np.int32), np.array(values)
    codes, labels = pd.factorize(values)
    labels = np.asarray(labels)
    if labels.dtype.kind not in "iuf":
        labels = labels.astype(object)
    return codes.astype(np.int32), labels


def pair_keys(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return one int64 for each pair of numbers from 0 to 2³¹, which sorts as the pairs do."""
    return first.astype(np.int64) << 32 | second


def lookup(table: np.ndarray, codes: np.ndarray, missing: Any = -1) -> np.ndarray:
    """Return `table[codes]`, with `missing` where a code is -1."""
    return np.append(table, np.array([missing], table.dtype)).take(codes)
