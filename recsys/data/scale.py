"""The values that a target can take."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from recsys.parallel import spans
from recsys.stored import require, require_array, stored

if TYPE_CHECKING:
    from recsys.data.dataset import Dataset

MAX_LEVELS = 21  # 0 to 10 in halves


def _levels(y: np.ndarray) -> np.ndarray:
    """The distinct values, or else more than `MAX_LEVELS` of them. Counting the known ones beats hashing."""
    levels = np.zeros(0)
    for span in spans(len(y), 1 << 16):
        if sum(np.count_nonzero(y[span] == level) for level in levels) < len(y[span]):
            levels = np.union1d(levels, pd.unique(y[span]))
        if len(levels) > MAX_LEVELS:
            break
    return levels


@stored
@dataclass(frozen=True, eq=False)
class Scale:
    low: float
    high: float
    levels: np.ndarray | None  # ascending, when there are few and they repeat

    @classmethod
    def of(cls, data: Dataset) -> Scale:
        if data.schema.binary:
            return cls(0.0, 1.0, np.array([0.0, 1.0]))
        y = data.y
        low, high = data.schema.scale or (float(y.min()), float(y.max()))
        levels = _levels(y)
        on_grid = (2 * levels % 1 == 0).all() and high - low < MAX_LEVELS
        few = len(levels) <= MAX_LEVELS and (on_grid or 3 * len(levels) <= len(y))
        return cls(low, high, levels if few else None)

    def clip(self, values: np.ndarray) -> np.ndarray:
        return np.clip(values, self.low, self.high)

    def nearest(self, values: np.ndarray) -> np.ndarray:
        """The nearest level to each value; on a continuous scale, the nearest point."""
        if self.levels is None:
            return self.clip(values)
        return self.levels[np.searchsorted((self.levels[1:] + self.levels[:-1]) / 2, values)]

    def widen(self, other: Scale) -> Scale:
        """The scale that holds the targets of both."""
        low, high = min(self.low, other.low), max(self.high, other.high)
        if self.levels is None or other.levels is None:
            return Scale(low, high, None)
        levels = np.union1d(self.levels, other.levels)
        return Scale(low, high, levels if len(levels) <= MAX_LEVELS else None)

    def check(self) -> None:
        require(-np.inf < self.low <= self.high < np.inf, "rating scale")
        if self.levels is not None:
            require_array(self.levels, np.float64, (None,), "rating levels")
            require(0 < len(self.levels) <= MAX_LEVELS, "rating levels")
