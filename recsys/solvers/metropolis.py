"""Exact draws from conditionals that have no closed form."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from recsys.kernels.jit import Array


class Expansion(NamedTuple):
    """A log density to second order around a point. Those of independent terms add up."""

    value: float
    slope: Array
    information: Array  # positive definite; the nearer to the negative Hessian, the more moves are accepted


class _Proposal:
    """The normal distribution around the end of a Newton step, which is cut short at `reach`."""

    def __init__(self, point: Array, expansion: Expansion, reach: float) -> None:
        step = np.linalg.solve(expansion.information, expansion.slope)
        self.mean = point + step / max(1, np.abs(step).max() / reach)
        self.root = np.linalg.cholesky(expansion.information).T

    def draw(self, rng: np.random.Generator) -> Array:
        return self.mean + np.linalg.solve(self.root, rng.standard_normal(len(self.mean)))

    def log_density(self, point: Array) -> float:
        return float(np.log(self.root.diagonal()).sum() - np.square(self.root @ (point - self.mean)).sum() / 2)


def newton_metropolis(
    point: Array,
    expand: Callable[[Array], Expansion | None],
    rng: np.random.Generator,
    *,
    reach: float,
    climbs: bool,
) -> Array:
    """Return the next point of a Metropolis-Hastings chain that proposes from the Laplace approximation.

    `expand` gives None where the density is zero. Far from the mode no step would be accepted, because the way back
    is too unlikely. A chain that `climbs` therefore takes every step uphill, which is not exact, and only for burn-in.
    """
    here = expand(point)
    assert here is not None
    forward = _Proposal(point, here, reach)
    proposed = forward.draw(rng)
    there = expand(proposed)
    if there is None:
        return point
    gain = there.value - here.value
    log_ratio = gain + _Proposal(proposed, there, reach).log_density(point) - forward.log_density(proposed)
    is_accepted = log_ratio > -rng.exponential()
    return proposed if is_accepted or (climbs and gain > 0) else point
