"""What a prediction gains and loses when its user or item is new, measured by hiding those of the training rows.

People do not rate at random: a film buff has seen worse films than most, and a niche film has only fans. So a new
item probably resembles those that its rater chose before, and a new user those who rated the item before. A row's
score therefore gains each entity's *shift* times its partner's *novelty*, which falls from 1 to 0 over the
partner's first few rows. What hiding an entity does to the scores also gives the variance that a new one adds.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd

from recsys.data.ids import Vocabulary
from recsys.data.schema import ITEM, ROLES, USER
from recsys.encoding.rows import Layout, Rows
from recsys.kernels.jit import Array
from recsys.models.factor.short_histories import ShortHistories
from recsys.solvers.plan import Plan
from recsys.solvers.source import Source, total
from recsys.solvers.state.offsets import Offset
from recsys.solvers.state.parameters import Parameters
from recsys.storage.record import Contents, Record

_DRAWS = 3  # enough, since each figure is a mean over many rows
_NOVEL_ROWS = 12  # over which novelty fades
_SHRINKAGE = 15  # rows
_SHIFT, _NOVELTY = 0, 1


@dataclass(frozen=True, eq=False)
class ColdStart(Offset):
    """The cold-start shift, and the variance of a new entity. Each list has the users first, then the items."""

    name: ClassVar[str] = "cold_start"
    is_trained: ClassVar[bool] = False

    sizes: list[int]  # of the known entities
    variance: list[float]
    shifts: list[Array]  # (entities, 2) of shift and novelty; the list is empty for a model without history

    def _shifts_of(self, block: int, index: Array) -> Array:
        """Return these entities' shift and novelty. A cold one has no shift, and is wholly new."""
        found = self.shifts[block].take(index, axis=0, mode="clip")
        found[index >= self.sizes[block]] = 0, 1
        return found

    def of(self, rows: Rows) -> tuple[Array, Array]:
        shift, variance = np.zeros((2, len(rows)), np.float32)
        for block in (USER, ITEM):
            variance += np.float32(self.variance[block]) * (rows.index[:, block] >= self.sizes[block])
        if self.shifts:
            user, item = self._shifts_of(USER, rows.index[:, USER]), self._shifts_of(ITEM, rows.index[:, ITEM])
            shift = user[:, _SHIFT] * item[:, _NOVELTY] + user[:, _NOVELTY] * item[:, _SHIFT]
        return shift, variance

    def explain(self, row: Rows) -> list[tuple[str, str, float]]:
        shift = self.of(row)[0][0]
        return [("earlier partners", "history", shift)] if shift else []

    def vectors(self, block: int, index: Array) -> Array:
        if not self.shifts:
            return super().vectors(block, index)
        found = self._shifts_of(block, index)
        return found if block == USER else found[:, ::-1]

    def after_fold_in(self, sizes: list[int], index: Array, weight: Array) -> ColdStart:
        shifts = [self._shifts_of(block, np.arange(sizes[block])) for block in range(len(self.shifts))]
        for block, own in enumerate(shifts):
            taught = np.bincount(index[:, block], weight[:, block], sizes[block])
            own[:, _NOVELTY] = np.maximum(own[:, _NOVELTY] - taught / _NOVEL_ROWS, 0)
        return replace(self, sizes=sizes, shifts=shifts)

    def tables(self, ids: list[Vocabulary], unit: float) -> dict[str, pd.DataFrame]:
        return {
            f"{role}s": pd.DataFrame({role: known.labels, "shift": unit * own[:, _SHIFT], "novelty": own[:, _NOVELTY]})
            for role, known, own in zip(ROLES, ids, self.shifts, strict=False)
        }

    def contents(self) -> Contents:
        contents: Contents = {f"{role}/variance": each for role, each in zip(ROLES, self.variance, strict=True)}
        for role, own in zip(ROLES, self.shifts, strict=False):
            contents |= {f"{role}/shift": own[:, _SHIFT], f"{role}/novelty": own[:, _NOVELTY]}
        return contents

    @classmethod
    def read(cls, record: Record, sizes: list[int]) -> ColdStart:
        variance = [record.number(f"{role}/variance", low=0, high=1e30) for role in ROLES]
        if "user/shift" not in record:
            return cls(sizes, variance, [])
        shifts = [
            np.stack([record.array(f"{role}/{name}", np.float32, (size,)) for name in ("shift", "novelty")], axis=1)
            for role, size in zip(ROLES, sizes, strict=True)
        ]
        return cls(sizes, variance, shifts)


@dataclass(frozen=True)
class _LossFromHiding:
    """Scores training rows with and without knowing their entities. It is sent to wherever the rows are."""

    whole: Parameters  # a few draws
    hidden: list[Parameters]  # the same, with the users or else the items known only by their side features

    @classmethod
    def of(cls, parameters: Parameters, layout: Layout) -> _LossFromHiding:
        whole = parameters.take_draws(np.unique(np.linspace(0, parameters.draws - 1, _DRAWS).astype(int))).copy()
        hidden = []
        for block, encoded in zip(whole.blocks, layout.blocks, strict=True):
            hidden.append(whole.copy())
            hidden[-1].table.put(slice(block.trained.start, block.trained.stop), block.cold(encoded.features))
        return cls(whole, hidden)

    def __call__(self, rows: Rows) -> Array:
        """Return three sums over each entity's rows, as a (3, entities) array.

        They are of the weights, of what the scores lose when the entity's partner is hidden, and of its square.
        """
        terms = self.whole.terms
        slots, entries = self.whole.slots_of(rows)
        scores = terms.scores(slots, entries, self.whole.table.w, self.whole.table.V)
        sums = np.zeros((3, self.whole.own))
        weight = rows.weights
        for block, hidden in enumerate(self.hidden):
            lost = scores - terms.scores(slots, entries, hidden.table.w, hidden.table.V)
            partner = slots[:, 1 - block].astype(np.intp)
            for by_slot, value in zip(sums, (weight, weight * lost.mean(0), weight * (lost**2).mean(0)), strict=True):
                by_slot += np.bincount(partner, value, len(by_slot))
        return sums


def with_cold_start(parameters: Parameters, source: Source, plan: Plan, short: list[ShortHistories]) -> Parameters:
    """Return trained parameters with their `ColdStart`, once their `short` histories have been revised.

    Only a model with history may use who met whom. For any other, `short` is empty.
    """
    for each in short:
        each.revise(parameters, plan)
    sums = total(source, _LossFromHiding.of(parameters, plan.layout), plan.threads)
    variances = []
    for partners in reversed(parameters.blocks):
        total_weight, _, squared_loss = sums[:, partners.slot].sum(1)
        variances.append(float(squared_loss / total_weight))
    shifts = []
    for each in short:
        weight, lost, _ = sums[:, parameters.blocks[each.block].slot]
        novelty = each.chance * np.maximum(1 - weight / _NOVEL_ROWS, 0)
        shifts.append(np.stack([lost / (weight + _SHRINKAGE), novelty], axis=1).astype(np.float32))
    sizes = [len(block) for block in parameters.blocks]
    return parameters.with_offset(ColdStart(sizes, variances, shifts))
