"""A move for clicks that rescales all the biases and all the pair terms, together with their priors.

Clicks say little about each feature, so parameters and prior variances hold each other still. This non-centred move
(Yu and Meng 2011) shifts both at once. The normal and Wishart densities change by just what the Jacobian undoes,
which leaves the likelihood and the priors of the intercept and of the learned variances.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from recsys.kernels.jit import Array
from recsys.solvers.metropolis import Expansion, newton_metropolis
from recsys.solvers.priors.precision import GroupPrecision, pack

_REACH = 0.3  # of one Newton step


class Rescaling(NamedTuple):
    """A change of every score."""

    shift: float
    log_linear: float  # of the factor on the linear terms
    log_pairs: float  # of the factor on the pair terms

    def packed_factors(self, width: int) -> Array:
        """Return what each number of a packed row is multiplied by."""
        return pack(np.exp([self.log_linear]), np.full((1, width), np.exp(self.log_pairs / 2)))[0]


def next_rescaling(
    likelihood: Callable[[Rescaling], Array],
    precisions: list[GroupPrecision],
    *,
    intercept: float,
    intercept_precision: float,
    rng: np.random.Generator,
    climbs: bool,
) -> Rescaling:
    """Take a Metropolis-Hastings step from no change at all.

    `likelihood` sums `Logistic.scale_evidence` over the rows, whose priors have these `precisions`.
    """
    biases = np.sum([precision.bias_variance.walls for precision in precisions], axis=0)
    factors = np.sum([precision.factor_variance.walls for precision in precisions], axis=0)
    # A factor on the linear terms multiplies their variance by its square.
    powers = np.array([2, 1])
    upper, lower = np.transpose([biases, factors])

    def expand(point: Array) -> Expansion:
        shifted = intercept + point[0]
        above = upper * np.exp(powers * point[1:])
        below = lower * np.exp(-powers * point[1:])
        evidence = likelihood(Rescaling(*point))
        # The added 1 keeps the steps short where there are no pair terms.
        curvature = 1 + np.array([intercept_precision, *powers**2 * (above + below)])
        return Expansion(
            value=evidence[0] - intercept_precision * shifted**2 / 2 - above.sum() - below.sum(),
            slope=evidence[1:4] - np.array([intercept_precision * shifted, *powers * (above - below)]),
            information=evidence[4:].reshape(3, 3) + np.diag(curvature),
        )

    return Rescaling(*newton_metropolis(np.zeros(3), expand, rng, reach=_REACH, climbs=climbs).tolist())
