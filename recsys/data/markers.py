"""Noticing targets that stand for "not rated", such as -1 or 99 beside a scale of 1 to 5."""

from __future__ import annotations

import numpy as np
import pandas as pd

from recsys.io import cells

# What surveys and exports write for no answer. Any other value must lie much further off to be taken for one.
_HIGH_MARKERS = (9, 77, 88, 97, 98, 99, 255, 777, 888, 997, 998, 999, 9998, 9999, 99999, 999999)
_LOW_MARKERS = (-1, -2, -7, -8, *(-marker for marker in _HIGH_MARKERS))
_ROWS_TO_JUDGE = 20
_WELL_USED = 5  # rows, which the last value of a long tail does not have
_FEWEST_LEVELS = 3  # of a scale; -1, 1 and 2 are rather a dislike, a like and a love
_LONG_SCALE = 5  # no scale that runs from 0 to so high a rating goes on to -1
_PILE_RATIO = 1.5  # of the rows at -1 to those at 0, beyond which -1 is no mere tail
_MOST_LEVELS = 101
_FAR_OFF = 4  # times the span of a scale
_TOP_OF_STARS = 10


def _high_markers(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the highest of the distinct values, if they lie further above the rest than those are spread."""
    for first in range(max(len(values) - _FEWEST_LEVELS, 2), len(values)):
        markers, scale = values[first:], values[:first]
        scale = scale[~np.isin(scale, _LOW_MARKERS)] if scale[-1] > 1 else scale
        if not np.isin(markers, _HIGH_MARKERS).all() or markers[0] - scale[-1] < scale[-1] - scale[0]:
            continue
        are_many = counts[first:].sum() >= _WELL_USED
        if markers[0] < 10:  # counts reach 9 by themselves
            is_marker = are_many and len(scale) > _FEWEST_LEVELS
        else:
            is_marker = are_many or counts[first - 1] >= _WELL_USED
        if is_marker:
            return markers
    return values[:0]


def _low_markers(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the lowest of the distinct values, if they stand apart from the rest."""
    is_negative = values < 0
    negatives, scale = values[is_negative], values[~is_negative]
    if len(negatives) and len(scale) >= _FEWEST_LEVELS and np.isin(negatives, _LOW_MARKERS).all():
        gap = scale[0] - negatives[-1]
        mirrors_scale = len(negatives) > 1 and -negatives[0] == scale[-1]
        piles_up = counts[len(negatives) - 1] > _PILE_RATIO * counts[len(negatives)]
        is_lone = len(negatives) == 1 and scale[-1] >= _LONG_SCALE and scale[0] == 0 and piles_up
        if is_lone or (gap > np.median(np.diff(scale)) and not mirrors_scale):
            return negatives
    is_far_below = len(values) > 2 and values[1] - values[0] >= values[-1] - values[1]
    return values[:1] if is_far_below and values[0] in _LOW_MARKERS and values[0] < -2 else values[:0]


def _far_off_markers(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the lowest or the highest of the distinct values, if no scale or long tail would lead to it.

    It needs none of the usual values, so it may be -100 or 32767. Nor does 99 beside stars need many rows.
    """
    if len(values) <= _FEWEST_LEVELS:
        return values[:0]
    lowest, highest = values[0], values[-1]
    has_levels = len(values) > _FEWEST_LEVELS + 1
    is_far_below = lowest < 0 <= values[1] and values[1] - lowest >= highest - values[1]
    if is_far_below and lowest % 1 == 0 and has_levels and counts[:2].max() >= _WELL_USED:
        return values[:1]
    is_far_above = highest - values[-2] >= _FAR_OFF * (values[-2] - lowest)
    is_usual = highest in _HIGH_MARKERS and values[-2] <= _TOP_OF_STARS < highest
    piles_up = has_levels and counts[-1] > 1 and counts[-2:].max() >= _WELL_USED
    return values[-1:] if is_far_above and (is_usual or piles_up) else values[:0]


def _markers(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return those of the distinct targets, in ascending order, that stand apart from the scale."""
    high = _high_markers(values, counts) if counts.sum() >= _ROWS_TO_JUDGE else values[:0]
    rest = len(values) - len(high)
    usual = np.concatenate([_low_markers(values[:rest], counts[:rest]), high])
    return usual if len(usual) else _far_off_markers(values, counts)


def _are_stars(scale: np.ndarray) -> bool:
    """Return whether these are whole or half stars, beside which a marker shows even in a few rows."""
    return bool(scale[0] > 0 and scale[-1] <= _TOP_OF_STARS and not (scale % 0.5).any())


def _refuse(column: pd.Series, target: np.ndarray, markers: np.ndarray, low: float, high: float) -> None:
    listed = " and ".join(f"{marker:.15g}" for marker in markers)
    cells.refuse_cells(
        column,
        np.isin(target, markers),
        f"stands apart from the ratings of {low:g} to {high:g}",
        advice=f"; if it means not rated, set not_rated to {listed}, and otherwise declare a scale",
    )


def rating_range(column: pd.Series, target: np.ndarray) -> list[float] | None:
    """Return the lowest and highest target if they are the ends of a scale, once sure that none is a marker."""
    counted = pd.Series(target, copy=False).value_counts(sort=False).sort_index()
    values, counts = counted.index.to_numpy(), counted.to_numpy()
    markers = _markers(values, counts)
    has_few_rows = len(target) < _ROWS_TO_JUDGE
    if len(markers):
        scale = np.setdiff1d(values, markers)
        if _are_stars(scale) or not has_few_rows:
            _refuse(column, target, markers, scale[0], scale[-1])
    if has_few_rows:
        return None
    is_scale = _FEWEST_LEVELS <= len(values) <= _MOST_LEVELS and counts[-1] >= _WELL_USED
    return [float(values[0]), float(values[-1])] if is_scale else None


def refuse_later_markers(column: pd.Series, target: np.ndarray, known_range: list[float]) -> None:
    """Refuse a marker in further rows, such as a stream's later chunks, given the `rating_range` of the first."""
    low, high = known_range
    outside = np.unique(target[(target < low) | (target > high)])
    is_far = (outside >= max(2 * high - low, 10)) | (outside <= 2 * low - high) | ((outside < 0) & (low > 0))
    markers = outside[is_far & np.isin(outside, (*_LOW_MARKERS, *_HIGH_MARKERS))]
    if len(markers):
        _refuse(column, target, markers, low, high)
