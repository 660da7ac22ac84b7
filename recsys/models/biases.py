"""A mean, and a regularised bias for each user and each item."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recsys.arrays import lookup
from recsys.data.schema import ITEM, ROLES, USER
from recsys.kernels.biases import solve_biases
from recsys.models.training_data import IndexedRows
from recsys.sparse import Sparse
from recsys.storage.record import Contents, Record, within

PASSES = 10
ALTERNATING = (ITEM, USER) * PASSES

# Of the ratings' variance: what a side's biases are assumed to explain, as firmly as so many rows would show it.
_USUAL_SHARE = 0.15
_USUAL_SHARE_ROWS = 150
_LEAST_SHARE = 1e-3
_LEAST_NOISE_SHARE = 0.2
_PENALTY_MULTIPLE = 1.25  # errs towards the mean, since the shares are only estimates
_SAMPLED_ROWS = 20_000


class _Variation(NamedTuple):
    """How ratings vary between the users, or between the items."""

    share: float  # of their variance, that is due to the biases
    repeats: float  # rows for each pair


def _variation(pairs: np.ndarray, ratings: np.ndarray, side: int, mean: float) -> _Variation:
    """Measure how much two ratings of one user, or of one item, correlate. A repeated pair counts as its mean."""
    entities = int(pairs[:, side].max()) + 1
    is_sampled = np.arange(entities) % (1 + len(pairs) // _SAMPLED_ROWS) == 0
    rows = np.flatnonzero(is_sampled.take(pairs[:, side]))
    own, other = pairs[rows, side], pairs[rows, 1 - side]
    departures = ratings[rows] - mean
    unit = np.abs(departures).max(initial=0)
    if not unit:
        return _Variation(_USUAL_SHARE, repeats=1)

    matrix = Sparse.of_pairs(own, other, departures / unit, (entities, int(other.max()) + 1))
    values = matrix.value.astype(np.float64)
    counts = np.bincount(matrix.row)
    products = np.bincount(matrix.row, values) ** 2 - np.bincount(matrix.row, values**2)
    correlations = (products / np.maximum(counts, 1)).sum() / (np.mean(values**2) or 1)
    further_ratings = len(values) - np.count_nonzero(counts)
    share = (correlations + _USUAL_SHARE * _USUAL_SHARE_ROWS) / (further_ratings + _USUAL_SHARE_ROWS)
    return _Variation(max(float(share), _LEAST_SHARE), repeats=len(rows) / len(values))


def estimated_penalties(pairs: np.ndarray, ratings: np.ndarray) -> list[float]:
    """Return the penalties on users' and items' biases that suit these ratings, by the method of moments.

    The best penalty is the variance of the noise over that of the biases, for rows that are independent.
    """
    mean = float(ratings.mean())
    sides = [_variation(pairs, ratings, side, mean) for side in (USER, ITEM)]
    noise = max(1 - sum(side.share for side in sides), _LEAST_NOISE_SHARE)
    return [_PENALTY_MULTIPLE * side.repeats * noise / side.share for side in sides]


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
        return cls._blank(np.average(rows.y, weights=rows.weight), penalty).updated(rows, shape, passes)

    @classmethod
    def of_pairs(
        cls, pairs: np.ndarray, ratings: np.ndarray, shape: tuple[int, int], penalty: Sequence[float]
    ) -> Biases:
        """Return what `learn` does, given (rows, 2) users and items and their unweighted ratings."""
        return cls._blank(ratings.mean(), penalty)._solved(pairs, ratings, None, shape, ALTERNATING)

    @classmethod
    def _blank(cls, mean: float, penalty: Sequence[float]) -> Biases:
        nobody = [np.zeros(0), np.zeros(0)]
        return cls(float(mean), nobody, nobody, [float(each) for each in penalty])

    def updated(self, rows: IndexedRows, shape: tuple[int, int], passes: Sequence[int] = ALTERNATING) -> Biases:
        """Return biases that also know these rows. The earlier rows' residuals are taken as they were."""
        return self._solved(rows.index, rows.y, rows.weight, shape, passes)

    def _solved(
        self,
        pairs: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray | None,
        shape: tuple[int, int],
        passes: Sequence[int],
    ) -> Biases:
        bias, earlier_sums = [], []
        for side, count in enumerate(shape):
            new_entities = count - len(self.bias[side])
            bias.append(np.concatenate([self.bias[side], np.zeros(new_entities)]))
            weight = np.concatenate([self.weight[side], np.full(new_entities, self.penalty[side])])
            earlier_sums.append(np.stack([bias[side] * weight, weight], axis=1))

        sums = [each.copy() for each in earlier_sums]
        residual = y - self.mean
        row_weight = np.zeros(0) if weights is None else weights
        for side in passes:
            other_bias = bias[1 - side]
            solve_biases(pairs, side, residual, row_weight, other_bias, earlier_sums[side], sums[side], bias[side])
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
