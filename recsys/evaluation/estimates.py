"""Intervals and p-values of measures, and of their differences and slopes.

A measure varies with the users or items that it was tested on, and with the training of each repeat. The first part of
its variance comes from each unit's *influence*, which is how far that unit moves the measure. It is what a bootstrap
over the units would find, without the noise of resampling. Influences subtract as measures do, so differences are
paired.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recsys.evaluation.units import ROW, WEIGHT, UnitSums

SIGNIFICANCE = 0.05
_FEWEST_UNITS = 10  # fewer say too little of their own spread, so they get no interval


class Outcome(NamedTuple):
    """A measure in one repeat or fold."""

    value: float
    influence: dict[str, np.ndarray]  # of each group, for each kind of unit; empty if the measure has no parts

    @classmethod
    def of(cls, metric: str, value: float, sums: UnitSums) -> Outcome:
        influence = {}
        for unit, of_unit in sums.items():
            if metric not in of_unit:
                continue
            totals, weights = np.array(of_unit[metric]), np.array(of_unit[WEIGHT])
            influence[unit] = (totals - weights * totals.sum() / weights.sum()) / weights.sum()
            if metric == "rmse" and value > 0:  # whose totals are of squares
                influence[unit] /= 2 * value
        return cls(value, influence)


class _Spread(NamedTuple):
    """What one kind of unit adds to the variance of a mean over the repeats."""

    variance: float
    between_repeats: float  # the variance that the repeats' scatter would suggest, if the units were its only cause
    freedom: float  # its degrees; few where a few units have most of the influence

    @classmethod
    def of(cls, influence: np.ndarray, units: int) -> _Spread:
        """`influence` is (repeats, groups), and `units` is the number of groups that have rows."""
        repeats = len(influence)
        squares = influence.mean(axis=0) ** 2
        between_repeats = influence.var(axis=0, ddof=1).sum() / repeats if repeats > 1 else 0.0
        freedom = 3 * squares.sum() ** 2 / (squares @ squares) if squares @ squares else np.inf
        return cls(squares.sum() * units / (units - 1), between_repeats, min(freedom, units - 1))


def _crossed(spreads: dict[str, _Spread]) -> _Spread:
    """Return the spread of all the kinds of unit. Users and items both hold the rows' own noise, which counts once."""
    if len(spreads) == 1:
        return next(iter(spreads.values()))
    users, items, rows = spreads["user"], spreads["item"], spreads[ROW]
    return _Spread(
        variance=max(users.variance + items.variance - rows.variance, users.variance, items.variance),
        between_repeats=users.between_repeats + items.between_repeats - rows.between_repeats,
        freedom=min(users.freedom, items.freedom),
    )


@dataclass(frozen=True)
class Estimate:
    """The mean of a measure over some repeats, or a weighted sum of such means.

    References:
        Cameron, Gelbach and Miller 2011, "Robust inference with multiway clustering".
    """

    outcomes: dict[int, Outcome]  # by repeat
    units: int  # the groups that have test rows, of the kind that has the fewest

    @classmethod
    def of(cls, metric: str, values: dict[int, float], sums: dict[int, UnitSums]) -> Estimate:
        """Return a measure's estimate, given its value and the units' sums in each repeat."""
        outcomes = {repeat: Outcome.of(metric, value, sums[repeat]) for repeat, value in values.items()}
        kinds = next(iter(sums.values()))
        counts = [np.count_nonzero(np.sum([each[unit][WEIGHT] for each in sums.values()], axis=0)) for unit in kinds]
        return cls(outcomes, int(min(counts, default=0)))

    @classmethod
    def weighted_sum(cls, weights: Sequence[float], estimates: Sequence[Estimate]) -> Estimate:
        """Return Σ weight × estimate, over the repeats that all of them have."""
        outcomes = {}
        for repeat in set.intersection(*(set(each.outcomes) for each in estimates)):
            terms = [each.outcomes[repeat] for each in estimates]
            influence = {unit: np.dot(weights, [term.influence[unit] for term in terms]) for unit in terms[0].influence}
            outcomes[repeat] = Outcome(float(np.dot(weights, [term.value for term in terms])), influence)
        return cls(outcomes, min(each.units for each in estimates))

    def __sub__(self, other: Estimate) -> Estimate:
        return Estimate.weighted_sum([1, -1], [self, other])

    @property
    def _values(self) -> np.ndarray:
        return np.array([outcome.value for outcome in self.outcomes.values()])

    @property
    def value(self) -> float:
        return float(self._values.mean()) if self.outcomes else np.nan

    @cached_property
    def _error(self) -> tuple[float, float]:
        """The standard error, and its degrees of freedom by Satterthwaite's rule. Both are NaN if it is unknown."""
        influences = [outcome.influence for outcome in self.outcomes.values()]
        if self.units < _FEWEST_UNITS or np.isnan(self.value) or not all(influences):
            return np.nan, np.nan
        by_unit = {unit: np.array([each[unit] for each in influences]) for unit in influences[0]}
        spread = _crossed({unit: _Spread.of(influence, self.units) for unit, influence in by_unit.items()})
        variance = spread.variance
        uncertainty = variance**2 / spread.freedom
        repeats = len(influences)
        if repeats > 1:
            of_training = max(self._values.var(ddof=1) / repeats - spread.between_repeats, 0)
            variance += of_training
            uncertainty += of_training**2 / (repeats - 1)
        return variance**0.5, variance**2 / uncertainty if uncertainty else np.inf

    def interval(self, name: str) -> dict[str, float]:
        """Return the estimate as `name`, and its 95% interval as `name_low` and `name_high`."""
        from scipy.special import stdtrit  # SciPy is slow to import

        error, freedom = self._error
        margin = float(error * stdtrit(freedom, 1 - SIGNIFICANCE / 2)) if error else 0.0
        return {name: self.value, f"{name}_low": self.value - margin, f"{name}_high": self.value + margin}

    @property
    def p_value(self) -> float:
        """The chance of an estimate this far from zero, on either side, if its true value is zero."""
        from scipy.special import stdtr

        error, freedom = self._error
        if error == 0:
            return float(self.value == 0)
        return float(2 * stdtr(freedom, -abs(self.value) / error))


def holm(p_values: Sequence[float]) -> np.ndarray:
    """Return p-values that are corrected for being so many (Holm 1979). NaN stays NaN, and does not count."""
    p = np.asarray(p_values, float)
    tested = np.count_nonzero(~np.isnan(p))
    order = np.argsort(p)[:tested]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(tested, 0, -1)), 1)
    return adjusted
