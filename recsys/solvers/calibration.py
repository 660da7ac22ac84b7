"""What validation rows say of a fit's penalties, without another fit to compare it with.

A penalty shrinks one part of the score. If that part is too large, because it has learned noise, then it correlates
negatively with the residuals of rows that it has not seen. If it has been shrunk too far, the correlation is positive.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from recsys.encoding.rows import Layout, Rows
from recsys.kernels.jit import Array
from recsys.solvers.penalties import BIASES, CONTEXT, FACTORS
from recsys.solvers.state.parameters import Parameters

_MOST_ROWS = 20_000  # which measure a correlation to within 0.007


def _without_columns(rows: Rows, layout: Layout, columns: Sequence[str]) -> Rows:
    """Return the rows with the value 0 in these columns."""
    is_kept = np.repeat([name not in columns for name in layout.groups], list(layout.groups.values()))
    entries = rows.entries
    return replace(rows, entries=entries._replace(value=entries.value * is_kept[entries.column]))


def _without_biases(parameters: Parameters, layout: Layout) -> Parameters:
    """Return the parameters of the pair terms alone, which share the vectors' memory."""
    w = parameters.table.w.copy()
    w[:, : layout.starts[-1]] = 0  # any further weights stand for pairs
    return replace(parameters, w0=np.zeros_like(parameters.w0), table=replace(parameters.table, w=w))


class Calibration:
    """Validation rows, whose scores are split into the parts that the penalties shrink."""

    def __init__(self, rows: Rows, layout: Layout, context: Sequence[str]) -> None:
        """`context` names the columns that have a penalty of their own."""
        self.rows = rows.take(np.arange(0, len(rows), 1 + len(rows) // _MOST_ROWS))
        self.layout = layout
        self.standard_error = len(self.rows) ** -0.5  # of a correlation
        self._without_context = _without_columns(self.rows, layout, context) if context else None

    def _parts(self, parameters: Parameters, scores: Array) -> dict[str, Array]:
        """Return the (1, rows) part of the scores that each penalty shrinks, give or take a constant."""
        pairs, _ = _without_biases(parameters, self.layout).scores(self.rows)
        parts = {FACTORS: pairs, BIASES: scores - pairs}
        if self._without_context is not None:
            of_ids, _ = parameters.scores(self._without_context)
            parts[CONTEXT] = scores - of_ids
        return parts

    def correlations(self, parameters: Parameters) -> dict[str, float]:
        """Return the correlation of each part of the scores with the residuals, by the name of its penalty."""
        scores, variance = parameters.scores(self.rows)
        predicted = parameters.link.mean(scores, variance)
        residual = self.rows.targets - predicted
        weight = self.rows.weights.astype(np.float64)
        if parameters.link.kind == "binary":  # a click's variance follows from its probability
            curvature = weight * predicted * (1 - predicted)
            residual_squares = weight.sum()
        else:
            curvature = weight
            residual_squares = weight @ residual**2

        found = {}
        for name, (part,) in self._parts(parameters, scores).items():
            centred = part - np.average(part, weights=curvature)
            lengths = np.sqrt(curvature @ centred**2 * residual_squares)
            found[name] = float(centred @ (weight * residual) / lengths) if lengths > 0 else 0.0
        return found
