"""Paired differences between models, with p-values that are corrected for their number."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from itertools import combinations
from typing import Any

import numpy as np

from recsys.evaluation.defaults import LOWER_IS_BETTER
from recsys.evaluation.estimates import SIGNIFICANCE, Estimate, holm


class Contest:
    """Every two models under each of some conditions, by one measure. All those comparisons are one family."""

    def __init__(self, metric: str, estimates: Mapping[Any, Mapping[str, Estimate]]) -> None:
        """`estimates` has each model's under each condition."""
        self.metric = metric
        self.estimates = estimates
        self._differences = {
            (condition, model, other): models[model] - models[other]
            for condition, models in estimates.items()
            for other, model in combinations(models, 2)
        }
        adjusted = holm([difference.p_value for difference in self._differences.values()])
        self._adjusted = dict(zip(self._differences, adjusted.tolist(), strict=True))

    def pairs(self) -> list[tuple[Any, str, str]]:
        """Return the condition, the model and the other model of each comparison."""
        return list(self._differences)

    def difference(self, condition: Hashable, model: str, other: str, name: str = "difference") -> dict[str, float]:
        """Return the model's measure less the other's as `name`, with its interval, `p` and `p_adjusted`."""
        key = condition, model, other
        if key in self._differences:
            difference = self._differences[key]
        else:
            key = condition, other, model
            difference = Estimate.weighted_sum([-1], [self._differences[key]])
        return difference.interval(name) | {"p": difference.p_value, "p_adjusted": self._adjusted[key]}

    def ranking(self, condition: Hashable) -> list[str]:
        """Return the models, the best first."""
        sign = 1 if self.metric in LOWER_IS_BETTER else -1
        models = self.estimates[condition]
        return sorted(models, key=lambda model: np.nan_to_num(sign * models[model].value, nan=np.inf))

    def _beats(self, condition: Hashable, model: str, other: str) -> bool:
        """Return whether a model is significantly better, over the repeats that both have."""
        paired = self.difference(condition, model, other)
        is_gain = (paired["difference"] < 0) == (self.metric in LOWER_IS_BETTER)
        return is_gain and paired["p_adjusted"] < SIGNIFICANCE

    def winner(self, condition: Hashable) -> dict[str, Any]:
        """Return the best model, its lead over the next, and whether it clearly leads every other."""
        best, *others = self.ranking(condition)
        row = {"model": best, self.metric: self.estimates[condition][best].value}
        if not others:
            return row
        higher, lower = (others[0], best) if self.metric in LOWER_IS_BETTER else (best, others[0])
        lead = self.difference(condition, higher, lower, "lead")
        del lead["p"], lead["p_adjusted"]
        is_clear = all(self._beats(condition, best, other) for other in others)
        return row | {"next": others[0], **lead, "clear": is_clear}
