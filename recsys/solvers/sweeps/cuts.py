"""Drawing the cut points of the ordered probit, with the latent values integrated out (Cowles 1996).

Given the latent values, a cut could move only as far as the gap between two rows. The chain moves the first cut and
the logarithms of the gaps, so that the cuts stay in order however rare a level is.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from recsys.kernels.jit import Array
from recsys.solvers.metropolis import Expansion, newton_metropolis

_PRIOR_DEVIATION = 10.0  # of each cut, before they are put in order
_LONGEST_STEP = 0.5


def _cuts_at(point: Array) -> Array:
    return np.cumsum([point[0], *np.exp(point[1:])]).astype(np.float32)


def _expansion(point: Array, sums: Array) -> Expansion:
    """Return the log posterior around a point, given the `sums` of `cut_slopes` there."""
    cuts = _cuts_at(point).astype(np.float64)
    lower_slope, upper_slope, lower_square, upper_square, cross, log_likelihood = sums.T
    prior_precision = _PRIOR_DEVIATION**-2
    slope = lower_slope[1:] + upper_slope[:-1] - prior_precision * cuts
    information = np.diag(lower_square[1:] + upper_square[:-1] + prior_precision)
    information += np.diag(cross[1:-1], 1) + np.diag(cross[1:-1], -1)

    is_gap = np.arange(len(point)) > 0
    jacobian = np.tril(np.broadcast_to(np.exp(point * is_gap), information.shape))
    return Expansion(
        value=float(log_likelihood.sum() - prior_precision * (cuts @ cuts) / 2 + point[1:].sum()),
        slope=slope @ jacobian + is_gap,
        information=jacobian.T @ information @ jacobian + np.eye(len(point)),
    )


def next_cuts(cuts: Array, evidence: Callable[[Array], Array], rng: np.random.Generator, *, climbs: bool) -> Array:
    """Return the cuts after one Metropolis-Hastings step. `evidence` gives the sums of `cut_slopes` for any cuts."""

    def expand(point: Array) -> Expansion | None:
        own_cuts = _cuts_at(point)
        return _expansion(point, evidence(own_cuts)) if (np.diff(own_cuts) > 0).all() else None

    start = np.array([cuts[0], *np.log(np.diff(cuts.astype(np.float64)))])
    return _cuts_at(newton_metropolis(start, expand, rng, reach=_LONGEST_STEP, climbs=climbs))
