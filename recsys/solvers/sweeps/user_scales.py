"""Learning how widely each user spreads their ratings, during the sweeps. See `recsys.solvers.state.user_scales`."""

from __future__ import annotations

import math

import numpy as np

from recsys.kernels.jit import Array
from recsys.kernels.user_scales import update_user_scales
from recsys.solvers.rng import key
from recsys.solvers.sweeps.likelihoods import Observation

# The square of a scale has a gamma prior with a mean of 1. Its shape, less 1, is log-normal.
_USUAL_SHAPE = 10.0
_LOG_SHAPE_DEVIATION = 1.0
_SHAPE_STEPS = 3


def draw_user_scales(
    scales: Array, shape: float, user_starts: Array, weight: Array, score: Array, observation: Observation, stream: int
) -> None:
    """Draw the `scales` of some users given all their rows, and move the rows' latent values with them."""
    assert observation.square is not None
    own_key = key(np.random.default_rng([stream, 1]))
    update_user_scales(own_key, shape, user_starts, weight, score, observation.square, observation.latent, scales)


class ScaleDraws:
    """The users' scales while they are being learned."""

    def __init__(self, has_rows: Array) -> None:
        self.values = np.ones(len(has_rows), np.float32)
        self.shape = _USUAL_SHAPE
        self._has_rows = has_rows
        self._sum = np.zeros(len(has_rows))
        self._draws = 0

    def put(self, first_user: int, values: Array) -> None:
        self.values[first_user : first_user + len(values)] = values

    def draw_shape(self, rng: np.random.Generator) -> None:
        """Draw how alike the users are, by a few steps of random-walk Metropolis."""
        squares = np.square(self.values[self._has_rows], dtype=np.float64)
        users = len(squares)
        closeness = float((np.log(squares) - squares).sum())

        def log_density(point: float) -> float:
            shape = 1 + math.exp(point)
            departure = (point - math.log(_USUAL_SHAPE)) / _LOG_SHAPE_DEVIATION
            return users * (shape * math.log(shape) - math.lgamma(shape)) + shape * closeness - departure**2 / 2

        point = math.log(self.shape - 1)
        for step in rng.normal(0, 3 / math.sqrt(users + 2), _SHAPE_STEPS):
            if log_density(point + step) - log_density(point) > -rng.exponential():
                point += step
        self.shape = 1 + math.exp(point)

    def accumulate(self) -> None:
        """Count the present scales towards their posterior mean."""
        self._sum += self.values
        self._draws += 1

    def posterior_mean(self) -> Array:
        return (self._sum / self._draws).astype(np.float32)
