"""What a prediction loses when its user or item is new, measured by hiding those of the training rows.

People do not rate at random: a film buff has seen worse films than most, and a niche film has only
fans. A newcomer that meets a known user or item is therefore likely to resemble its earlier partners.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from recsys.data.encoded import Layout, Rows
from recsys.kernels.jit import Array
from recsys.solvers.parameters import Parameters

_DRAWS = 3  # enough, since each figure is a mean over many rows
_SHRINKAGE = 15  # rows


@dataclass(frozen=True)
class Hiding:
    parameters: Parameters  # a few draws
    colds: list[Parameters]  # the same, with one block known only by its side features

    @classmethod
    def of(cls, parameters: Parameters, layout: Layout) -> Hiding:
        few = parameters.take_draws(np.unique(np.linspace(0, parameters.draws - 1, _DRAWS).astype(int))).copy()
        colds = [few.copy() for _ in layout.blocks]
        for b, (cold, start) in enumerate(zip(colds, layout.starts, strict=False)):
            cold.table.put(slice(start, layout.starts[b + 1]), few.blocks[b].cold(layout.blocks[b].features))
        return cls(few, colds)

    def __call__(self, rows: Rows) -> Array:
        """(3, slots): for each entity, the weight of its rows, and the weighted sums of what their scores
        lose when the partner is hidden, and of its square."""
        whole, sums = self.parameters, np.zeros((3, self.parameters.own))
        slots, entries = whole.slots_of(rows)
        scores = whole.terms.scores(slots, entries, whole.table.w, whole.table.V)
        for b, cold in enumerate(self.colds):
            lost = scores - whole.terms.scores(slots, entries, cold.table.w, cold.table.V)
            partner, weight = slots[:, 1 - b].astype(np.intp), rows.weights
            for total, value in zip(sums, (weight, weight * lost.mean(0), weight * (lost**2).mean(0)), strict=True):
                total += np.bincount(partner, value, len(total))
        return sums


def with_newcomers(parameters: Parameters, sums: Array, history: bool) -> Parameters:
    """Given the `Hiding` of all the training rows. Only a model with `history` may use who met whom."""
    blocks = []
    for b, block in enumerate(parameters.blocks):
        weight, lost, squares = sums[:, parameters.blocks[1 - b].slot]
        shift = (lost / (weight + _SHRINKAGE) if history else np.zeros(0)).astype(np.float32)
        blocks.append(replace(block, variance=float(squares.sum() / weight.sum()), shift=shift))
    return replace(parameters, blocks=blocks)
