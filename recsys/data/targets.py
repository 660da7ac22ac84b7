"""Working out whether a target is a rating or a binary outcome, and refusing one that is almost surely a mistake."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from recsys.data.markers import rating_range
from recsys.errors import InputError
from recsys.io import cells
from recsys.io.names import RATING_NAMES, plain

_ROWS_TO_JUDGE = 20  # in fewer, a pattern may be chance
SMALLEST_EPOCH_TIME = 1e8
_OUTLIER_RATIO = 9  # of a lone highest rating to the next, as in a row of totals


class TargetKind(NamedTuple):
    """Whether a target is binary and how it then spells its negative outcome, or else the scale that it is on."""

    binary: bool = False
    negative: float = 0.0
    rating_range: list[float] | None = None  # if the targets are on a scale


def target_kind(target: np.ndarray) -> TargetKind:
    """Return the kind of these targets, which are binary if they are all 0 or 1, or all -1 or 1."""
    if not len(target) or target.max() > 1:
        return TargetKind()
    for negative in (0.0, -1.0):
        if ((target == 1) | (target == negative)).all():
            return TargetKind(binary=True, negative=negative)
    return TargetKind()


def _counts_rows(column: pd.Series) -> bool:
    return len(column) >= _ROWS_TO_JUDGE and column.dtype.kind == "i" and (column.diff()[1:] == 1).all()


def _require_usual_order(frame: pd.DataFrame, target: np.ndarray) -> None:
    """Refuse a table with no header that does not start with a user, an item and a rating."""
    if frame.shape[1] > 3 and _counts_rows(frame.iloc[:, 0]):
        sign = "its first column counts the rows"
    elif target.min() > SMALLEST_EPOCH_TIME:
        sign = "its third column holds times"
    else:
        return
    raise InputError(
        f"the table has no header, and does not look like user, item, rating and time in that order ({sign}); "
        "give positions from 0 for the user, the item and the target"
    )


def _require_no_outlier(column: pd.Series, ratings: np.ndarray) -> None:
    is_highest = ratings == ratings.max()
    if len(ratings) < _ROWS_TO_JUDGE or is_highest.sum() > 1:
        return
    next_largest = np.abs(ratings[~is_highest]).max()
    if next_largest > 0 and ratings.max() > _OUTLIER_RATIO * next_largest:
        raise cells.bad_cell(column, is_highest, "is far above every other rating; correct it, or declare a scale")


def infer_target(frame: pd.DataFrame, name: str, target: np.ndarray, *, by_position: bool) -> TargetKind:
    """Return the kind of `target`, the numbers of column `name`, once sure that it is a plausible one.

    `by_position` says that the column was chosen only for being the third.
    """
    column = frame[name]
    if not len(target):
        return TargetKind()
    if by_position:
        _require_usual_order(frame, target)

    kind = target_kind(target)
    if not kind.binary:
        kind = TargetKind(rating_range=rating_range(column, target))
    if plain(name) in RATING_NAMES:
        _require_no_outlier(column, target)
        # Ratings of -1 and 1, or all of one value, are points on a scale.
        has_zeros_and_ones = kind.binary and target.min() == 0 and target.max() == 1
        return kind if has_zeros_and_ones else TargetKind(rating_range=kind.rating_range)
    if plain(name).removeprefix("is") in ("click", "clicked") and not kind.binary:
        problem = "is neither 0 nor 1; for counts of clicks, declare a scale"
        cells.refuse_cells(column, ~np.isin(target, (0, 1)), problem)
    return kind


def checked_scale(scale: Sequence[float] | None) -> list[float] | None:
    """Return a declared scale as two floats, once sure that they are finite and ascending."""
    if scale is None:
        return None
    is_two_numbers = np.shape(scale) == (2,) and np.asarray(scale).dtype.kind in "iuf"
    if not is_two_numbers or not -np.inf < scale[0] < scale[1] < np.inf:
        raise InputError(f"scale must be (lowest, highest), not {scale!r}")
    return [float(end) for end in scale]
