"""The best few of each row of scores."""

import numpy as np

from recsys.kernels.jit import Array, inline, kernel

_STRIDE = 32


@inline
def _worse(value: float, place: int, other_value: float, other_place: int) -> bool:
    return value < other_value or (value == other_value and place > other_place)


@inline
def replace_worst(values: Array, places: Array, size: int, value: float, place: int) -> None:
    """Put an entry in the root of a heap whose root is its worst. Ties favour the lower place."""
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


@kernel
def top(scores: Array, values: Array, places: Array) -> None:
    """Each row's best finite scores and their columns, best first; -inf and -1 where they run out."""
    size = values.shape[1]
    for r in range(len(scores)):
        best, where = values[r], places[r]
        for k in range(size):
            best[k], where[k] = -np.inf, -1
        for start in range(0, scores.shape[1], _STRIDE):
            piece, worst, better = scores[r, start : start + _STRIDE], best[0], False
            for j in range(len(piece)):  # vectorised, and nearly always false
                better |= piece[j] > worst
            if better:
                for j in range(len(piece)):
                    if piece[j] > best[0]:
                        replace_worst(best, where, size, piece[j], start + j)
        for last in range(size - 1, 0, -1):
            value, place = best[last], where[last]
            best[last], where[last] = best[0], where[0]
            replace_worst(best, where, last, value, place)
