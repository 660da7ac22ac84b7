"""The best few of each row of scores."""

import math
from typing import Any

import numpy as np

from recsys.kernels.jit import Array, f32, i32, inline, kernel

# A row is dealt into groups, for a first bound on its best scores.
_GROUPS_AT_ONCE = 64
_GROUPS_PER_SCORE = 2  # that is wanted; with fewer the bound is loose
_LEAST_GROUP = 2  # scores in each, without which that does not pay
_STRIDE = 32  # scores that are checked at once for any that beats the worst kept


def peaks_for(n: int) -> Array:
    """Return the scratch `peaks` for finding the `n` best scores."""
    groups = _GROUPS_AT_ONCE * math.ceil(_GROUPS_PER_SCORE * n / _GROUPS_AT_ONCE)
    return np.empty(groups, np.float32)


@inline
def _worse(value: float, place: int, other_value: float, other_place: int) -> bool:
    return value < other_value or (value == other_value and place > other_place)


@inline
def replace_worst(values: Array, places: Array, size: int, value: float, place: int) -> None:
    """Replace the worst entry, at the root of the heap in values[:size] and places[:size].

    Of two equal values, the one with the lower place is the better.
    """
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and _worse(values[child + 1], places[child + 1], values[child], places[child]):
            child += 1
        if not _worse(values[child], places[child], value, place):
            break
        values[at], places[at] = values[child], places[child]
        at = child
    values[at], places[at] = value, place


@inline
def sort_heap(values: Array, places: Array) -> None:
    """Sort a heap in place, best first."""
    for last in range(len(values) - 1, 0, -1):
        value, place = values[last], places[last]
        values[last], places[last] = values[0], places[0]
        replace_worst(values, places, last, value, place)


@inline
def _floor(scores: Array, n: int, peaks: Array) -> float:
    """Return a number below the `n` best scores and few others, or else -inf. `peaks` is scratch.

    The scores are dealt into groups, and the `n` best of the groups' peaks are `n` different scores.
    """
    groups = len(peaks)
    if len(scores) < _LEAST_GROUP * groups:
        return f32(-np.inf)
    for j in range(groups):
        peaks[j] = -np.inf
    for start in range(0, len(scores) - groups + 1, groups):
        for j in range(groups):
            peaks[j] = np.fmax(peaks[j], scores[start + j])  # `max` would become a slow, masked store
    floor = f32(-np.inf)
    ceiling = f32(np.inf)  # fewer than `n` peaks reach it
    for peak in peaks:
        if floor < peak < ceiling:
            no_lower = i32(0)
            for j in range(groups):
                no_lower = i32(no_lower + i32(peaks[j] >= peak))
            if no_lower >= n:
                floor = peak
            else:
                ceiling = peak
    return np.nextafter(floor, f32(-np.inf))


@inline
def find_best(scores: Array, peaks: Array, best: Array, columns: Array) -> None:
    """Do as `top` for one row."""
    size = len(best)
    floor = _floor(scores, size, peaks)  # which spares the heap most of its replacements
    for k in range(size):
        best[k], columns[k] = floor, -1
    for start in range(0, len(scores), _STRIDE):
        piece = scores[start : start + _STRIDE]
        worst = best[0]
        better = False
        for j in range(len(piece)):  # vectorised, and nearly always false
            better |= piece[j] > worst
        if better:
            for j in range(len(piece)):
                if piece[j] > best[0]:
                    replace_worst(best, columns, size, piece[j], start + j)
    sort_heap(best, columns)


@kernel
def top(scores: Array, peaks: Array, values: Array, places: Array) -> None:
    """Find each row's best finite scores and their columns, best first.

    scores: (rows, columns).
    peaks: from `peaks_for`.
    values, places: (rows, n), which receive the scores and the columns, or -inf and -1 where they run out.
    """
    for r in range(len(scores)):
        find_best(scores[r], peaks, values[r], places[r])


@kernel
def strike_out(rows: Array, struck: Any, position: Array, scores: Array) -> None:
    """For each k, set to -inf the scores[k] of the columns in row rows[k] of the CSR `struck`.

    rows: (len(scores),), with -1 for none.
    position: (columns of `struck`,) the column of `scores` that stands for each, or -1.
    """
    for k in range(len(rows)):
        if rows[k] < 0:
            continue
        for column in struck.column[struck.indptr[rows[k]] : struck.indptr[rows[k] + 1]]:
            if position[column] >= 0:
                scores[k, position[column]] = -np.inf
