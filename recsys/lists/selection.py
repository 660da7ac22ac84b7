"""Picking the best few of each row of scores."""

import numpy as np

from recsys.errors import InputError
from recsys.kernels.top import peaks_for, top
from recsys.limits import require_memory

_BYTES_PER_ENTRY = 100  # of a list, by the time that it is a row of a frame


def require_count(n: object, name: str = "n") -> None:
    if isinstance(n, bool) or not isinstance(n, int | np.integer) or n < 1:
        raise InputError(f"{name} must be a whole number from 1, not {n!r}")


def require_room(entries: int, name: str = "n") -> None:
    """Refuse lists that may have so many entries in all that they would not fit in memory."""
    what = f"a result of up to {entries:,} rows"
    require_memory(_BYTES_PER_ENTRY * entries, what, f"lower {name}, or ask for fewer lists at a time")


def best(scores: np.ndarray, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's `n` best scores and their columns, best first.

    Ties go to the lower column. A score of -inf is never picked, and where scores run out the column is -1.
    """
    shape = len(scores), min(n, scores.shape[1])
    values, columns = np.empty(shape, np.float32), np.empty(shape, np.int32)
    if values.size:
        top(np.require(scores, np.float32, ["C", "W"]), peaks_for(shape[1]), values, columns)
    return values, columns


def ranks(owner: np.ndarray) -> np.ndarray:
    """Return 1, 2, 3... within each run of equal values of an ascending array."""
    place = np.arange(len(owner))
    is_first = np.ones(len(owner), bool)
    is_first[1:] = owner[1:] != owner[:-1]
    return place + 1 - np.maximum.accumulate(np.where(is_first, place, 0))
