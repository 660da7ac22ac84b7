"""A mean, and a regularised bias for each user and each item."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from recsys.arrays import lookup
from recsys.data.schema import ITEM, ROLES, USER
from recsys.kernels.biases import solve_biases
from recsys.models.training_data import IndexedRows
from recsys.storage.record import Contents, Record, within

PASSES = 10
ALTERNATING = (ITEM, USER) * PASSES


@dataclass(frozen=True, eq=False)
class Biases:
    """The terms of μ + b_u + b_i. Each list has the users first, then the items."""

    mean: float
    bias: list[np.ndarray]
    weight: list[np.ndarray]  # of the rows behind each bias, plus its penalty
    penalty: list[float]

    @classmethod
    def learn(
        cls, rows: IndexedRows, shape: tuple[int, int], penalty: Sequence[float], passes: Sequence[int] = ALTERNATING
    ) -> Biases:
        """Solve for the biases of each side in `passes` in turn, with the other side's held fixed."""
        mean = float(np.average(rows.y, weights=rows.weight))
        nobody = [np.zeros(0), np.zeros(0)]
        return cls(mean, nobody, nobody, [float(each) for each in penalty]).updated(rows, shape, passes)

    def updated(self, rows: IndexedRows, shape: tuple[int, int], passes: Sequence[int] = ALTERNATING) -> Biases:
        """Return biases that also know these rows. The earlier rows' residuals are taken as they were."""
        bias, earlier_sums = [], []
        for side, count in enumerate(shape):
            new_entities = count - len(self.bias[side])
            bias.append(np.concatenate([self.bias[side], np.zeros(new_entities)]))
            weight = np.concatenate([self.weight[side], np.full(new_entities, self.penalty[side])])
            earlier_sums.append(np.stack([bias[side] * weight, weight], axis=1))

        sums = [each.copy() for each in earlier_sums]
        residual = rows.y - self.mean
        row_weight = np.zeros(0) if rows.weight is None else rows.weight
        for side in passes:
            other_bias = bias[1 - side]
            solve_biases(rows.index, side, residual, row_weight, other_bias, earlier_sums[side], sums[side], bias[side])
        return Biases(self.mean, bias, [each[:, 1].copy() for each in sums], self.penalty)

    def of(self, side: int, index: np.ndarray) -> np.ndarray:
        """Return the biases of these users or items, with 0 for an unknown one."""
        return lookup(self.bias[side], index, 0)

    def predict(self, rows: IndexedRows) -> np.ndarray:
        return self.mean + self.of(USER, rows.user) + self.of(ITEM, rows.item)

    def contents(self) -> Contents:
        contents: Contents = {"mean": self.mean}
        for role, bias, weight, penalty in zip(ROLES, self.bias, self.weight, self.penalty, strict=True):
            contents |= within(role, {"bias": bias, "bias_weight": weight, "bias_penalty": penalty})
        return contents

    @classmethod
    def read(cls, record: Record, shape: tuple[int, int]) -> Biases:
        sides = list(zip(ROLES, shape, strict=True))
        return cls(
            mean=record.number("mean"),
            bias=[record.array(f"{role}/bias", np.float64, (count,)) for role, count in sides],
            weight=[record.array(f"{role}/bias_weight", np.float64, (count,)) for role, count in sides],
            penalty=[record.number(f"{role}/bias_penalty", low=0) for role in ROLES],
        )
