"""The best few of each row of scores."""

from typing import Any

import numpy as np

from recsys.kernels.jit import Array, f32, i32, inline, kernel

GROUPS = 64  # that a row is dealt into, for a first bound on its best scores
_LEAST_GROUP = 4  # scores in each, without which that does not pay
_STRIDE = 32  # scores that are checked at once for any that beats the worst kept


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
    if n > GROUPS or len(scores) < _LEAST_GROUP * GROUPS:
        return f32(-np.inf)
    for j in range(GROUPS):
        peaks[j] = -np.inf
    for start in range(0, len(scores) - GROUPS + 1, GROUPS):
        for j in range(GROUPS):
            score = scores[start + j]
            peaks[j] = score if score > peaks[j] else peaks[j]
    floor = f32(-np.inf)
    for peak in peaks:
        no_lower = i32(0)
        for j in range(GROUPS):
            no_lower = i32(no_lower + i32(peaks[j] >= peak))
        floor = max(floor, peak if no_lower >= n else floor)
    return np.nextafter(floor, f32(-np.inf))


@kernel
def top(scores: Array, peaks: Array, values: Array, places: Array) -> None:
    """Find each row's best finite scores and their columns, best first.

    scores: (rows, columns).
    peaks: (GROUPS,) scratch.
    values, places: (rows, n), which receive the scores and the columns, or -inf and -1 where they run out.
    """
    size = values.shape[1]
    for r in range(len(scores)):
        best, columns = values[r], places[r]
        floor = _floor(scores[r], size, peaks)  # which spares the heap most of its replacements
        for k in range(size):
            best[k], columns[k] = floor, -1
        for start in range(0, scores.shape[1], _STRIDE):
            piece = scores[r, start : start + _STRIDE]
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
