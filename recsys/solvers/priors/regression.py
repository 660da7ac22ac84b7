"""The regression that gives entities their prior means."""

from __future__ import annotations

import numpy as np

from recsys.arrays import offsets
from recsys.kernels.jit import LANES, Array, aligned
from recsys.kernels.regress import subtract_from
from recsys.parallel import spans
from recsys.solvers.penalties import HISTORY
from recsys.solvers.priors.columns import History, Regressors, SideFeatures
from recsys.solvers.priors.precision import CHUNK_FEATURES, GroupPrecision

# Penalties start near where they usually end. They stay there until the entities have forgotten their random start,
# which no feature explains.
_INITIAL_PENALTY = 3.0
_INITIAL_PENALTIES = {HISTORY: 0.7}
_DRAWS_AT_INITIAL_PENALTIES = 8
# The gamma prior of a group's penalty. A lower rate mutes noise better, but also real columns of thin data.
_PENALTY_SHAPE = 0.5
_PENALTY_RATE = 0.2


class Regression:
    """The weighted ridge regression of a block's parameters on its entities' features.

    Attributes:
        groups: The number of features in each group, in order.
        precision: Of an entity around its mean.
        effect: The packed coefficients of each feature.
        mean: The packed prediction for each entity.
        penalty: The precision of each group's effects, as a multiple of `precision`.
    """

    def __init__(self, side: SideFeatures, history: History | None, weight: Array, precision: GroupPrecision) -> None:
        self.side = side
        self.regressors: list[Regressors] = [side]
        self.groups = dict(side.groups)
        if history is not None:
            self.regressors.append(history.columns)
            self.groups[HISTORY] = history.columns.count
        self.precision = precision
        self.weight = weight.astype(np.float32)
        self.effect = aligned(sum(self.groups.values()), precision.width + LANES)
        self.mean = aligned(len(weight), precision.width + LANES)
        self.penalty = np.array([_INITIAL_PENALTIES.get(group, _INITIAL_PENALTY) for group in self.groups])
        self._draws = 0

    @property
    def cost(self) -> int:
        """Roughly, the vectors that an update touches."""
        return len(self.mean) + self.regressors[-1].size

    def update(
        self, w: Array, V: Array, rng: np.random.Generator | None, correlation: float = 0.0, *, with_priors: bool = True
    ) -> None:
        """Draw the effects, and their priors if asked. With no `rng`, move the effects towards their optimum."""
        residual = self.mean  # until the end, it takes the means' own memory, which is large
        subtract_from(w, V, residual)
        penalty = np.repeat(self.penalty, list(self.groups.values())).astype(np.float32)
        noise = self.precision.noise(len(self.effect), rng) if rng else self.effect[:0]
        start = 0
        for regressors in self.regressors:
            own = slice(start, start + regressors.count)
            regressors.regress(self.weight, penalty[own], noise[own], self.effect[own], residual, correlation)
            start = own.stop
        if rng and with_priors:
            self._draw_priors(w, V, residual, rng)
        subtract_from(w, V, residual)

    def _draw_priors(self, w: Array, V: Array, residual: Array, rng: np.random.Generator) -> None:
        """Draw the entities' precision, then each group's multiple of it."""
        self._draws += 1
        learns_penalties = self._draws > _DRAWS_AT_INITIAL_PENALTIES
        if learns_penalties and HISTORY in self.groups:
            self._stretch_history(w, V, residual, rng)

        precision = self.precision
        entities = float(self.weight.sum())
        sizes = np.array(list(self.groups.values()))
        group_effects = np.split(self.effect, offsets(sizes)[1:-1])
        group_scatters = np.array([precision.scatter(effects) for effects in group_effects])
        own_scatter = precision.scatter(residual, self.weight)
        scatter = own_scatter + (self.penalty[:, None, None] * group_scatters).sum(0)
        precision.draw(scatter, entities + len(self.effect), rng)
        if learns_penalties:
            rate = _PENALTY_RATE + (group_scatters * precision.matrix).sum((1, 2)) / 2
            self.penalty = rng.gamma(_PENALTY_SHAPE + sizes * (precision.rank + 1) / 2) / rate
            self._stretch_precision(own_scatter, entities, rng)

    def _stretch_history(self, w: Array, V: Array, residual: Array, rng: np.random.Generator) -> None:
        """Draw one factor for all the history's effects, and change their penalty to match.

        Thousands of effects, most of them known only by their prior, hold the penalty nearly still. This non-centred
        move (Yu and Meng 2011) asks the entities instead.
        """
        size = self.precision.width + 1
        matrix = np.zeros((residual.shape[1],) * 2, np.float32)
        matrix[:size, :size] = self.precision.padded
        of_history = residual.copy()
        information = slope = 0.0
        for span in spans(len(w), CHUNK_FEATURES):
            subtract_from(w[span], V[span], of_history[span])
            of_history[span] -= self.side.sums(self.effect, span)
            weighted = of_history[span] @ matrix
            weighted *= self.weight[span, None]
            information += float(np.vdot(weighted, of_history[span]))
            slope += float(np.vdot(weighted, residual[span]))
        if information <= 0:
            return

        # The proposal is the entities' normal likelihood of the factor, so only the penalty's prior can reject it.
        factor = 1 + slope / information + rng.standard_normal() / information**0.5
        if factor <= 0:
            return
        penalty = self.penalty[-1] / factor**2
        log_ratio = -(2 * _PENALTY_SHAPE + 1) * np.log(factor) - _PENALTY_RATE * (penalty - self.penalty[-1])
        if log_ratio > -rng.exponential():
            self.penalty[-1] = penalty
            self.effect[self.side.count :] *= np.float32(factor)
            of_history *= np.float32(factor - 1)
            residual -= of_history

    def _stretch_precision(self, own_scatter: Array, entities: float, rng: np.random.Generator) -> None:
        """Draw one factor for the entities' precision, while that of the effects stays as it is.

        Otherwise the effects, which can outnumber the entities, would hold both still.
        """
        precision = self.precision
        scale = np.diag(precision.scale)
        shape = (entities + precision.degrees_of_freedom) * (precision.rank + 1) / 2
        factor = rng.gamma(shape) / (((own_scatter + scale) * precision.matrix).sum() / 2)
        penalty = self.penalty / factor
        log_ratio = -_PENALTY_SHAPE * len(penalty) * np.log(factor) - _PENALTY_RATE * (penalty - self.penalty).sum()
        if log_ratio > -rng.exponential():
            self.penalty = penalty
            precision.set(precision.matrix * factor)

    def rescale(self, factors: Array) -> None:
        """Follow packed parameters that have been multiplied by `factors`."""
        self.precision.rescale(factors)
        self.effect *= factors
        self.mean *= factors
