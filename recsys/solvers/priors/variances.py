"""The variances that a Wishart hyperprior expects, and how they are learned."""

import numpy as np

from recsys.kernels.jit import Array

# A learned variance is log-uniform between two soft walls, this many times above and below its first value.
_MOST_GROWTH = 300
_MOST_SHRINKAGE = 1000


class Variances:
    """Some variances s, each of whose logarithms has the density exp(−s / `high` − `low` / s) under the prior."""

    def __init__(self, count: int, initial: float) -> None:
        self.values = np.full(count, float(initial))
        self.high = initial * _MOST_GROWTH
        self.low = initial / _MOST_SHRINKAGE

    @property
    def walls(self) -> tuple[float, float]:
        """What the upper wall and the lower one take from the log density of all the values."""
        return self.values.sum() / self.high, (self.low / self.values).sum()

    def draw(self, shape: float, rates: Array, rng: np.random.Generator) -> None:
        """Update each value, given a likelihood of s^`shape` exp(−rate × s).

        All but the lower wall is conjugate, so only that decides whether a proposal is accepted.
        """
        proposed = rng.standard_gamma(shape, len(rates)) / (rates + 1 / self.high)
        is_accepted = self.low / proposed - self.low / self.values < rng.standard_exponential(len(rates))
        self.values = np.where(is_accepted, proposed, self.values)
