"""The highest few of many similarities, found by bisection.

That reads the values a dozen times, but unlike a heap it is vectorised, and has few branches to mispredict.
"""

from recsys.kernels.jit import Array, f32, i32, inline


@inline
def _count_above(values: Array, cutoff: float) -> int:
    count = i32(0)  # twice as many of these fit in a SIMD vector
    for j in range(len(values)):
        count = i32(count + i32(values[j] > cutoff))
    return count


@inline
def _cutoff(values: Array, most: int) -> tuple[float, int]:
    """Return a cutoff from 0 with at most `most` values above it, and how many values equal to it must join them."""
    if len(values) <= most or _count_above(values, f32(0)) <= most:
        return f32(0), 0
    low = f32(0)  # too many values lie above it
    high = f32(1)  # and no more than `most` above this
    above_high = _count_above(values, high)
    while above_high > most:  # rounding can take similarities past 1
        high += high
        above_high = _count_above(values, high)
    middle = f32(0.5) * high
    while low < middle < high:
        above = _count_above(values, middle)
        if above == most:
            return middle, 0
        if above > most:
            low = middle
        else:
            high = middle
            above_high = above
        middle = f32(0.5) * (low + high)
    return high, most - above_high


@inline
def keep_highest(values: Array, places: Array) -> int:
    """Move the highest positive values to the front, write where they were to `places`, and return their number.

    At most `len(places)` are kept, in their own order. Of two equal values, the earlier is the higher.
    """
    cutoff, ties = _cutoff(values, len(places))
    kept = 0
    if ties:
        for j in range(len(values)):
            is_tie = ties > 0 and values[j] == cutoff
            if values[j] > cutoff or is_tie:
                places[kept] = j
                kept += 1
                ties -= is_tie
    else:
        for j in range(len(values)):
            if kept == len(places):
                break
            places[kept] = j
            kept += values[j] > cutoff  # no branch, since it could not be predicted
    for k in range(kept):
        values[k] = values[places[k]]
    return kept
