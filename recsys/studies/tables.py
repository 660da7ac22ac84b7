"""The tables that follow from a study's cells."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from recsys.errors import unknown
from recsys.evaluation.contest import Contest
from recsys.evaluation.defaults import require_measure
from recsys.evaluation.estimates import Estimate
from recsys.studies.folder import CellResult, Manifest

Point = tuple[Any, ...]  # a condition's values, in the order of `StudyTables.conditions`

_FORMAT_1_METRICS = ("mae", "mae_median", "rmse", "logloss", "auc")  # its manifests do not list them
_PAIRED_COLUMNS = ["difference", "difference_low", "difference_high", "p", "p_adjusted"]


def _slope(x: np.ndarray, estimates: list[Estimate]) -> Estimate:
    """Return the slope of the least-squares line."""
    centred = x - x.mean()
    return Estimate.weighted_sum(centred / (centred @ centred), estimates)


class StudyTables:
    """A study's tables. Figures and the report are made from these, and `Study` offers all three."""

    def __init__(self, manifest: Manifest, cells: dict[str, CellResult]) -> None:
        self.manifest = manifest
        self.kind: str = manifest["kind"]
        self.models = list(manifest["models"])
        self.conditions = [name for name in manifest["cells"][0] if name not in ("key", "model", "repeat")]
        self.top: int | None = manifest["settings"].get("top")
        self._cells = cells
        self._contests: dict[str, Contest] = {}

    def _finished(self) -> Iterator[tuple[dict[str, Any], CellResult]]:
        """Yield the model, condition and repeat of each finished cell, and its result."""
        for cell in self.manifest["cells"]:
            if cell["key"] in self._cells:
                yield {name: value for name, value in cell.items() if name != "key"}, self._cells[cell["key"]]

    def _named(self, point: Point) -> dict[str, Any]:
        return dict(zip(self.conditions, point, strict=True))

    @cached_property
    def _measured(self) -> dict[Point, dict[str, dict[int, CellResult]]]:
        """The result of each repeat of each model under each condition, but for failures and traces."""
        measured: dict[Point, dict[str, dict[int, CellResult]]] = {}
        for cell, result in self._finished():
            if result["sums"]:
                point = tuple(cell[name] for name in self.conditions)
                measured.setdefault(point, {}).setdefault(cell["model"], {})[cell["repeat"]] = result
        return measured

    def _contest(self, metric: str | None) -> Contest:
        """Return the estimates and comparisons of a measure, by default the main one."""
        metric = metric or self.metrics[0]
        require_measure(metric, self.metrics)
        if metric not in self._contests:
            estimates: dict[Point, dict[str, Estimate]] = defaultdict(dict)
            for point, models in self._measured.items():
                for model, repeats in models.items():
                    values = {repeat: result["rows"][0][metric] for repeat, result in repeats.items()}
                    sums = {repeat: result["sums"] for repeat, result in repeats.items()}
                    estimates[point][model] = Estimate.of(metric, values, sums)
            self._contests[metric] = Contest(metric, estimates)
        return self._contests[metric]

    @cached_property
    def results(self) -> pd.DataFrame:
        """A row for each model, condition and repeat; in a solver study, for each epoch too."""
        rows = [cell | row for cell, result in self._finished() for row in result["rows"]]
        return pd.DataFrame(rows) if rows else pd.DataFrame(columns=["model", *self.conditions, "repeat"])

    @property
    def failures(self) -> pd.DataFrame:
        """The cells whose model raised an `error`. They are missing from the other tables."""
        return self.results.reindex(columns=["model", *self.conditions, "repeat", "error"]).dropna(subset="error")

    @property
    def metrics(self) -> list[str]:
        """The names of the measures. Slopes, differences and the best model go by the first."""
        names = self.manifest.get("metrics", _FORMAT_1_METRICS)
        return [name for name in names if name in self.results] or [names[0]]

    def _means(self, *keys: str) -> pd.DataFrame:
        worked = self.results.drop(index=self.failures.index).drop(columns="repeat")
        return worked.groupby(list(keys), sort=False).mean(numeric_only=True).reset_index()

    def _best_epochs(self) -> pd.DataFrame:
        means = self._means("model", "epoch")
        best = means.groupby("model", sort=False)[self.metrics[0]].idxmin()
        return means.loc[best].reset_index(drop=True)

    def _intervals(self) -> pd.DataFrame:
        rows = []
        contests = [self._contest(metric) for metric in self.metrics]
        for point, models in self._measured.items():
            for model in models:
                row = {"model": model, **self._named(point)}
                for contest in contests:
                    row |= contest.estimates[point][model].interval(contest.metric)
                rows.append(row)
        return pd.DataFrame(rows)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """The means over the repeats, with intervals. For a solver study, each solver's best epoch."""
        if len(self.failures) == len(self.results):
            return pd.DataFrame()
        if self.kind == "solvers":
            return self._best_epochs()
        intervals = self._intervals()
        merged = self._means("model", *self.conditions).drop(columns=self.metrics).merge(intervals)
        return merged[[*intervals, *(name for name in merged if name not in intervals)]]

    def paired(self, metric: str | None = None, reference: str | None = None) -> pd.DataFrame:
        """Compare the models two at a time, on the same test rows and training sets.

        Args:
            metric: Any of `metrics`; by default the first.
            reference: Compare every other model with this one alone.

        Returns:
            Under each condition, the `difference` of each `model`'s measure less the `other`'s, with its interval.
            `p` is its two-sided p-value, and `p_adjusted` is corrected by Holm's method for every pair of models under
            every condition.

        Example:
            >>> data = recsys.synthetic(50, 40, 800)
            >>> study = recsys.studies.sparsity(data, ["baseline", "user-knn"], repeats=1, jobs=1)
            >>> set(study.paired("rmse", reference="user-knn")["model"])
            {'baseline'}
        """
        if reference is not None and reference not in self.models:
            raise unknown("reference model", reference, self.models)
        contest = self._contest(metric)
        rows = []
        for point, model, other in contest.pairs():
            if model == reference:
                model, other = other, model
            if reference in (None, other):
                pair = {**self._named(point), "model": model, "other": other}
                rows.append(pair | contest.difference(point, model, other))
        return pd.DataFrame(rows, columns=[*self.conditions, "model", "other", *_PAIRED_COLUMNS])

    @cached_property
    def differences(self) -> pd.DataFrame:
        """`paired` for the main measure, and then the same columns for each other one, after its name."""
        others = [self.paired(metric)[_PAIRED_COLUMNS].add_prefix(f"{metric}_") for metric in self.metrics[1:]]
        return pd.concat([self.paired(), *others], axis=1)

    def best_by(self, metric: str | None = None) -> pd.DataFrame:
        """Find the best model under each condition.

        Args:
            metric: Any of `metrics`; by default the first.

        Returns:
            The best `model`, its measure, and its `lead` over the `next`, with an interval. It is `clear` if its lead
            over every other model has an adjusted p-value under 0.05.

        Example:
            >>> data = recsys.synthetic(50, 40, 800)
            >>> study = recsys.studies.sparsity(data, ["baseline", "user-knn"], repeats=1, jobs=1)
            >>> len(study.best_by("rmse"))
            6
        """
        contest = self._contest(metric)
        return pd.DataFrame([self._named(point) | contest.winner(point) for point in self._measured])

    @cached_property
    def best(self) -> pd.DataFrame:
        """`best_by` for the main measure."""
        return self.best_by()

    def curves(self) -> dict[str, list[Point]]:
        """List the points of each curve of a sparsity study.

        Returns:
            For each axis that was varied, the values of `conditions` along it, with the others at their greatest.

        Example:
            >>> data = recsys.synthetic(50, 40, 800)
            >>> recsys.studies.sparsity(data, "baseline", densities=[0.1, 0.3], repeats=1, jobs=1).curves()
            {'density': [(0.1, 50, 40), (0.3, 50, 40)]}
        """
        if self.kind != "sparsity" or not self._measured:
            return {}
        points = sorted(self._measured)
        greatest = self._named(tuple(map(max, zip(*points, strict=True))))
        curves = {}
        for place, axis in enumerate(self.conditions):
            along = [point for point in points if self._named(point) == greatest | {axis: point[place]}]
            fewest = 1 if axis == "density" else 2  # there is a figure against density even if only one was tried
            if len(along) >= fewest:
                curves[axis] = along
        return curves

    def slopes_of(self, metric: str | None = None) -> pd.DataFrame:
        """Fit a line through each curve of a sparsity study.

        Args:
            metric: Any of `metrics`; by default the first.

        Returns:
            For each `axis` and `model`, the least-squares `slope` with its interval, and the change `per_doubling`.

        Example:
            >>> data = recsys.synthetic(50, 40, 800)
            >>> study = recsys.studies.sparsity(data, ["baseline", "user-knn"], repeats=1, jobs=1)
            >>> bool((study.slopes_of("rmse")["slope"] < 0).all())
            True
        """
        estimates = self._contest(metric).estimates
        rows = []
        for axis, curve in self.curves().items():
            for model in self.models:
                points = [point for point in curve if model in estimates[point]]
                if len(points) < 2:
                    continue
                x = np.array([self._named(point)[axis] for point in points], float)
                along = [estimates[point][model] for point in points]
                slope = _slope(x, along).interval("slope")
                rows.append({"axis": axis, "model": model, **slope, "per_doubling": _slope(np.log2(x), along).value})
        return pd.DataFrame(rows)

    @cached_property
    def slopes(self) -> pd.DataFrame:
        """`slopes_of` the main measure."""
        return self.slopes_of()
