"""Caps on heavy-tailed targets, such as play counts, whose few huge values a squared loss would chase."""

from __future__ import annotations

from dataclasses import asdict, dataclass, fields

import numpy as np

from recsys.storage.record import Contents, Record

_CAP_DEVIATIONS = 4.0  # from the mean to a cap, in standard deviations of the capped targets
_ROUNDS = 10
_MOST_CAPPED_SHARE = 0.025  # of the rows, at each end
_MOST_KEPT_SPREAD = 0.9  # caps that leave more of the spread than this are not worth having


@dataclass(frozen=True, kw_only=True)
class Caps:
    """The range that training targets are clipped to."""

    low: float
    high: float
    mean: float  # of the capped targets
    spread: float  # their standard deviation

    @classmethod
    def of(cls, y: np.ndarray, weight: np.ndarray | None, centre: float, spread: float) -> Caps | None:
        """Return the caps for targets with this mean and standard deviation, or None if their tails are light."""
        if max(y.max() - centre, centre - y.min()) <= _CAP_DEVIATIONS * spread:
            return None
        bulk = np.quantile(y, [_MOST_CAPPED_SHARE, 1 - _MOST_CAPPED_SHARE])
        if bulk[0] == bulk[1]:  # the tails are all that there is to learn
            return None
        caps = cls(low=-np.inf, high=np.inf, mean=centre, spread=spread)
        for _ in range(_ROUNDS):  # the tails inflate the very deviation that they are measured by
            low = float(min(caps.mean - _CAP_DEVIATIONS * caps.spread, bulk[0]))
            high = float(max(caps.mean + _CAP_DEVIATIONS * caps.spread, bulk[1]))
            capped = np.clip(y, low, high)
            mean = float(np.average(capped, weights=weight))
            variance = float(np.average((capped - mean) ** 2, weights=weight))
            caps = cls(low=low, high=high, mean=mean, spread=variance**0.5)
        return caps if 0 < caps.spread < _MOST_KEPT_SPREAD * spread else None

    def contents(self) -> Contents:
        return asdict(self)

    @classmethod
    def read(cls, record: Record) -> Caps:
        return cls(**{each.name: record.number(each.name) for each in fields(cls)})
