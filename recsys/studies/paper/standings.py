"""How a study's models stand by one measure. Print tables, findings and figures all read this, and so agree."""

from __future__ import annotations

from enum import Enum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recsys.errors import InputError, unknown
from recsys.evaluation.defaults import LOWER_IS_BETTER, require_measure
from recsys.evaluation.estimates import SIGNIFICANCE
from recsys.studies.tables import Point, StudyTables


class Reading(NamedTuple):
    """A value with its 95% interval and, for a paired difference, its corrected p-value. NaN stands for unknown."""

    value: float = np.nan
    low: float = np.nan
    high: float = np.nan
    p: float = np.nan

    @property
    def is_tested(self) -> bool:
        return not np.isnan(self.p)

    @property
    def is_significant(self) -> bool:
        return self.p < SIGNIFICANCE

    def negated(self) -> Reading:
        return Reading(value=-self.value, low=-self.high, high=-self.low, p=self.p)


class Verdict(Enum):
    """How a model stands under one condition. The values are the words of the CSV table."""

    CLEAR_BEST = "significantly best"  # against every other model
    BEST = "best"
    CLOSE = "not significantly worse"  # than the best
    WORSE = "significantly worse"
    UNTESTED = ""


class Sweep(NamedTuple):
    """The conditions along one axis, with the others held fixed."""

    axis: str
    fixed: dict[str, Any]
    points: dict[Any, Point]  # by the value on the axis, in ascending order


class Standings:
    """A study's estimates and paired tests for one measure, by default its main one."""

    def __init__(self, study: StudyTables, metric: str | None = None) -> None:
        self.study = study
        self.metric = metric or study.metrics[0]
        require_measure(self.metric, study.metrics)
        self.lower_is_better = self.metric in LOWER_IS_BETTER
        self.estimates: dict[Point, dict[str, Reading]] = {}
        for row in study.summary.to_dict("records"):
            estimate = Reading(*(row.get(self.metric + end, np.nan) for end in ("", "_low", "_high")))
            if np.isfinite(estimate.value):
                self.estimates.setdefault(self._point(row), {})[row["model"]] = estimate
        measured = {model for models in self.estimates.values() for model in models}
        self.models = [model for model in study.models if model in measured]

    def _point(self, row: dict[Any, Any]) -> Point:
        return tuple(row[name] for name in self.study.conditions)

    def named(self, point: Point) -> dict[str, Any]:
        """Return a condition's values by name."""
        return dict(zip(self.study.conditions, point, strict=True))

    def values_of(self, axis: str) -> list[Any]:
        """Return the values that an axis takes, in ascending order."""
        return sorted({self.named(point)[axis] for point in self.estimates})

    def estimate(self, point: Point, model: str) -> Reading:
        """Return a model's measure under a condition. It is NaN if the model failed there."""
        return self.estimates.get(point, {}).get(model, Reading())

    @cached_property
    def _differences(self) -> dict[tuple[Point, str, str], Reading]:
        differences = {}
        for row in self.study.paired(self.metric).to_dict("records"):
            estimate = Reading(row["difference"], row["difference_low"], row["difference_high"], row["p_adjusted"])
            differences[self._point(row), row["model"], row["other"]] = estimate
            differences[self._point(row), row["other"], row["model"]] = estimate.negated()
        return differences

    def difference(self, point: Point, model: str, other: str) -> Reading:
        """Return `model` less `other`. It is NaN unless both were measured under the condition."""
        return self._differences.get((point, model, other), Reading())

    def is_gain(self, change: float) -> bool:
        """Return whether a change in the measure is for the better."""
        return change < 0 if self.lower_is_better else change > 0

    def ranked(self, point: Point) -> list[str]:
        """Return the models that were measured under a condition, the best first."""
        estimates = self.estimates[point]
        return sorted(estimates, key=lambda model: estimates[model].value, reverse=not self.lower_is_better)

    def winners(self, point: Point) -> list[str]:
        """Return the best model under a condition, and any that equal it exactly."""
        ranked = self.ranked(point)
        best = self.estimate(point, ranked[0]).value
        return [model for model in ranked if self.estimate(point, model).value == best]

    def _beats(self, point: Point, model: str, other: str) -> bool:
        """Return whether a model is significantly better. If it failed in some repeats, its mean may not show that."""
        lead = self.difference(point, model, other)
        return lead.is_significant and self.is_gain(lead.value)

    def is_tested(self, point: Point) -> bool:
        """Return whether the best model under a condition could be tested against any other."""
        best, *others = self.ranked(point)
        return any(self.difference(point, best, other).is_tested for other in others)

    def is_clear(self, point: Point) -> bool:
        """Return whether the best model under a condition is significantly better than every other."""
        best, *others = self.ranked(point)
        return bool(others) and all(self._beats(point, best, other) for other in others)

    def verdict(self, point: Point, model: str) -> Verdict:
        """Return how a model stands against the best one under a condition."""
        winners = self.winners(point)
        if model in winners:
            return Verdict.CLEAR_BEST if self.is_clear(point) else Verdict.BEST
        if not self.difference(point, model, winners[0]).is_tested:
            return Verdict.UNTESTED
        return Verdict.WORSE if self._beats(point, winners[0], model) else Verdict.CLOSE

    @cached_property
    def has_tests(self) -> bool:
        """Whether any two models could be tested against each other."""
        return any(difference.is_tested for difference in self._differences.values())

    @cached_property
    def leader(self) -> str:
        """The model with the best mean rank. Where a model failed, it ranks last."""
        places = pd.DataFrame({model: place for place, model in enumerate(self.ranked(at))} for at in self.estimates)
        return str(places.fillna(len(self.models)).mean().idxmin())

    def check_reference(self, reference: str | None) -> None:
        """Refuse a reference that is not one of the measured models."""
        if reference is None or reference in self.models:
            return
        if reference in self.study.models:
            raise InputError(f"{reference} has no results to compare the others with; choose another reference")
        raise unknown("reference model", reference, self.study.models)

    @property
    def usual_reference(self) -> str:
        """The model to take differences from: an ablation's whole model, or else the leader."""
        return "all" if self.study.kind == "ablation" and "all" in self.models else self.leader

    def sweeps_along(self, axis: str) -> list[Sweep]:
        """Return a sweep along an axis for each combination of the other conditions."""
        sweeps: dict[tuple[Any, ...], Sweep] = {}
        for point in self.estimates:
            fixed = self.named(point)
            value = fixed.pop(axis)
            sweep = sweeps.setdefault(tuple(fixed.values()), Sweep(axis, fixed, points={}))
            sweep.points[value] = point
        return [sweep._replace(points=dict(sorted(sweep.points.items()))) for sweep in sweeps.values()]

    @cached_property
    def sweeps(self) -> list[Sweep]:
        """The study's curves: one for each axis of a sparsity study, or for each kind of cold start."""
        if self.study.kind == "cold-start":
            return self.sweeps_along("known")
        return [
            sweep
            for axis, curve in self.study.curves().items()
            for sweep in self.sweeps_along(axis)
            if not set(curve).isdisjoint(sweep.points.values())
        ]
