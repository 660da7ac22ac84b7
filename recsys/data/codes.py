"""Telling whole numbers that name things from those that measure them, where the column's name does not.

Binning takes neighbouring values to be alike. Of ids that is untrue, and the target shows it: it differs from
one value to the next, rather than along a trend. The test is a nested analysis of variance.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from recsys.data.ids import Vocabulary
from recsys.io import cells

_SAMPLE_ROWS = 100_000
_FEWEST_VALUES = 33  # fewer get a bin each, as a category's would
_ROWS_PER_VALUE = 1.5  # values must recur, for their own effects to show
_BINS = 16
_SIGNIFICANT = 4  # standard errors
_TREND_RATIO = 3  # of the mean squares between bins and within them, which chance hardly reaches
_DENSE_SHARE = 0.5  # of the whole numbers in their range, that numbered things take up
_HEAD_PARTS = 10  # counts have half of their rows in the lowest of so many parts of their values


class _Variation(NamedTuple):
    """A sum of squares, and its degrees of freedom."""

    squares: float
    freedom: int

    @property
    def mean(self) -> float:
        return self.squares / max(self.freedom, 1)


def _between(groups: np.ndarray, target: np.ndarray) -> _Variation:
    """Return the variation of a centred target between groups of rows."""
    sizes = np.bincount(groups)
    sums = np.bincount(groups, target)
    return _Variation(float(np.sum(sums**2 / np.maximum(sizes, 1))), int(np.count_nonzero(sizes)) - 1)


def _within(groups: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Return the target less the mean of each row's group."""
    return target - (np.bincount(groups, target) / np.maximum(np.bincount(groups), 1))[groups]


def mean_targets(described: pd.Series, ids: pd.Series, target: np.ndarray) -> np.ndarray:
    """Return the mean target of each id of a side table, or NaN if a sample of the rows' `ids` lacks it."""
    step = len(target) // _SAMPLE_ROWS + 1
    slot = Vocabulary.of(described).find(ids.iloc[::step]) + 1  # 0 gathers the ids that the table lacks
    sizes = np.bincount(slot, minlength=len(described) + 1)[1:]
    sums = np.bincount(slot, target[::step], minlength=len(described) + 1)[1:]
    return np.where(sizes > 0, sums / np.maximum(sizes, 1), np.nan)


def are_whole(values: np.ndarray) -> bool:
    """Return whether all the numbers that are not missing are integers."""
    return not np.nansum(values % 1)


def are_codes(values: np.ndarray, target: np.ndarray, ids: Sequence[pd.Series], *, lacks_ids: bool) -> bool:
    """Return whether a column's numbers are ids or codes, which must not be binned.

    Args:
        values: The numbers, with NaN for missing ones.
        target: Each row's target, with NaN for a row that does not count.
        ids: Columns of ids, whose own effects on the target do not count.
        lacks_ids: Whether the user or the item column is yet to be found, so that less evidence will do.
    """
    step = len(values) // _SAMPLE_ROWS + 1
    values, target = values[::step], target[::step]
    is_given = ~np.isnan(values) & ~np.isnan(target)
    if not are_whole(values):
        return False
    distinct, value_of_row, counts = np.unique(values[is_given], return_inverse=True, return_counts=True)
    rows = len(value_of_row)
    if not _FEWEST_VALUES <= len(distinct) <= rows / _ROWS_PER_VALUE:
        return False
    density = len(distinct) / (distinct[-1] - distinct[0] + 1)
    is_long_tail = 2 * counts[: len(distinct) // _HEAD_PARTS].sum() > rows
    if density < _DENSE_SHARE and (is_long_tail or not lacks_ids):
        return False

    target = target[is_given] - target[is_given].mean()
    for column in ids:  # a user's age would otherwise take the credit for the users who have it
        target = _within(cells.distinct_cells(column.iloc[::step][is_given])[0] + 1, target)
    bin_of_value = (np.cumsum(counts) - counts) * _BINS // rows
    of_values = _between(value_of_row, target)
    of_bins = _between(bin_of_value[value_of_row], target)
    within_bins = _Variation(of_values.squares - of_bins.squares, of_values.freedom - of_bins.freedom)
    noise = _Variation(float(target @ target) - of_values.squares, rows - len(distinct))

    # Ids may matter only through their interactions, but then an encoder's numbering gives them away.
    has_trend = of_bins.mean > _TREND_RATIO * max(within_bins.mean, noise.mean)
    if lacks_ids and density == 1 and distinct[0] in (0, 1) and not has_trend:
        return True
    standard_error = np.sqrt(2 / within_bins.freedom + 2 / noise.freedom)
    values_differ = within_bins.mean > (1 + _SIGNIFICANT * standard_error) * noise.mean
    lost_by_bins = within_bins.squares - within_bins.freedom * noise.mean
    kept_by_bins = of_bins.squares - of_bins.freedom * within_bins.mean
    return bool(values_differ and 2 * lost_by_bins > kept_by_bins)
