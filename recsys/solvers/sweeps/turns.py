"""Which of the rows' own features a sweep updates.

A *common* feature, such as a weekday, has far more rows than a user or an item. It costs as much more to update, and
its rows hold it almost still, so it is updated only once in several sweeps. No turn depends on the parameters, so a
Gibbs chain stays exact.
"""

from __future__ import annotations

import numpy as np

from recsys.kernels.jit import Array

# A feature's interval, in sweeps, grows by one for every so many of its rows. The larger of these two counts.
_ROWS_PER_SWEEP = 5000
_MEAN_ROWS_PER_SWEEP = 2  # times those of the average feature; where all are common, none can wait for the others

_LONGEST_INTERVAL = 8
_LONGEST_ALS_INTERVAL = 2  # a longer one would mislead early stopping
_AGE_PER_INTERVAL = 4  # a young chain still moves fast, so an interval is at most a quarter of its sweeps so far


class Turns:
    """The sweeps in which each own feature is updated."""

    def __init__(self, rows: Array, field: Array, *, mean_rows: float, is_sampling: bool) -> None:
        """`rows` and `field` are each own feature's. `mean_rows` is the mean of all features, users and items too."""
        interval = rows // max(_ROWS_PER_SWEEP, _MEAN_ROWS_PER_SWEEP * mean_rows)
        self._features = len(rows)
        self._common = np.flatnonzero(interval > 1)
        self._interval = interval[self._common].astype(np.int64)
        self._phase = field[self._common]  # fields take turns, so that sweeps cost alike
        self._is_sampling = is_sampling

    def due(self, sweep: int) -> Array | None:
        """Return a mask of the features that this sweep updates, or None for all. The first sweep is 0."""
        longest = min(sweep // _AGE_PER_INTERVAL, _LONGEST_INTERVAL) if self._is_sampling else _LONGEST_ALS_INTERVAL
        if sweep == 0 or longest <= 1 or not len(self._common):
            return None
        due = np.ones(self._features, bool)
        due[self._common] = (sweep + self._phase) % np.minimum(self._interval, longest) == 0
        return due
