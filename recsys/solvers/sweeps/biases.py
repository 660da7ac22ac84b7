"""Biases of groups of rows, such as sessions, which a chain learns beside the factorization."""

from __future__ import annotations

import numpy as np

from recsys.kernels.jit import Array

_PENALTY_RATE = 0.01  # of the penalty's exponential prior


class GroupBiases:
    """A bias for each key, under a zero-mean normal prior whose precision is `penalty`."""

    def __init__(self, keys: Array, *, penalty: float, degrees_of_freedom: int) -> None:
        self.keys = keys
        self.bias = np.zeros(len(keys), np.float32)
        self.penalty = penalty
        self._degrees_of_freedom = degrees_of_freedom
        self._draws = 0
        self._bias_sum = np.zeros(len(keys), np.float32)
        self._variance_sum = 0.0

    def draw_penalty(self, rng: np.random.Generator) -> None:
        rate = _PENALTY_RATE + float(self.bias @ self.bias) / 2
        self.penalty = float(rng.gamma(1 + self._degrees_of_freedom / 2) / rate)

    def accumulate(self) -> None:
        """Count the present biases towards their posterior mean."""
        self._bias_sum += self.bias
        self._variance_sum += 1 / self.penalty
        self._draws += 1

    def _means(self) -> tuple[Array, float]:
        """Return the posterior means of the biases and of their variance."""
        return self._bias_sum / self._draws, self._variance_sum / self._draws
