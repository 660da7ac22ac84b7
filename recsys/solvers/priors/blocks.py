"""The priors of users and of items."""

from __future__ import annotations

from copy import deepcopy
from typing import NamedTuple

import numpy as np

from recsys.encoding.rows import Block
from recsys.kernels.jit import Array
from recsys.kernels.solve import GaussianPriors
from recsys.parallel import run
from recsys.solvers.penalties import INTERCEPT, Penalties, strength
from recsys.solvers.priors.columns import History, SideFeatures
from recsys.solvers.priors.precision import GroupPrecision, pack
from recsys.solvers.priors.regression import Regression
from recsys.solvers.rng import key
from recsys.solvers.state.blocks import BlockParameters, with_intercept
from recsys.solvers.state.table import ParameterTable

# The cold regression weighs an entity by its rows' weight to this power. History tells obscure items from others
# more sharply, so with it they must count for less.
_ACTIVITY_POWER = 0.4
_ACTIVITY_POWER_OF_ITEMS_WITH_HISTORY = 0.65
_LEAST_THREADED_COST = 1e6  # multiply-adds, roughly


def _cold_weights(weight: Array, power: float) -> Array:
    """Return weights that favour active entities, and sum to the entities' effective number."""
    activity = weight**power
    activity *= activity.sum() / max(activity @ activity, 1e-30)
    return activity


class BlockPrior:
    """The prior of a block's entities: two regressions of their parameters.

    `warm` uses side features and any history, and is the prior of every entity that has rows. `cold` uses side features
    alone, and predicts the others. It leans towards active entities, because a row about a new entity is more likely to
    be about one that will be active. Nothing that has rows depends on it during training.
    """

    def __init__(
        self,
        block: Block,
        *,
        start: int,
        weight: Array,
        history: History | None,
        precision: GroupPrecision,
        penalties: Penalties | None,
    ) -> None:
        """The block lies from slot `start`, and `weight` is that of each entity's rows."""
        self.name = block.name
        self.slots = slice(start, start + len(block))
        self.strength = strength(weight) if penalties else np.ones(len(block), np.float32)
        self.typical_weight = float(weight.sum() / max(np.count_nonzero(weight), 1))
        self.has_no_rows = weight == 0

        groups = {INTERCEPT: 1, **block.groups}
        is_item_with_history = history is not None and block.name == "item"
        power = _ACTIVITY_POWER_OF_ITEMS_WITH_HISTORY if is_item_with_history else _ACTIVITY_POWER
        side = SideFeatures(with_intercept(block.features), groups)
        self.cold = Regression(side, None, _cold_weights(weight, power), deepcopy(precision))
        self.warm = Regression(side, history, self.strength * ~self.has_no_rows, deepcopy(precision))

        self.regressions = [self.warm, self.cold]
        self.precisions = [self.warm.precision, self.cold.precision]
        if penalties:
            self.fix(penalties)

    def fix(self, penalties: Penalties) -> None:
        """Set the priors to these L2 penalties."""
        for regression in self.regressions:
            regression.precision.fix(penalties, self.name)
            regression.penalty = np.array([penalties.of_feature(group) for group in regression.groups])

    @property
    def mean(self) -> Array:
        """Each entity's packed prior mean."""
        if not self.has_no_rows.any():
            return self.warm.mean
        return np.where(self.has_no_rows[:, None], self.cold.mean, self.warm.mean)

    def gaussians(self) -> GaussianPriors:
        matrices = np.stack([precision.padded for precision in self.precisions])
        return GaussianPriors(self.mean, matrices, kind=self.has_no_rows.astype(np.int32), strength=self.strength)

    def rescale(self, factors: Array) -> None:
        """Follow packed parameters that have been multiplied by `factors`."""
        for regression in self.regressions:
            regression.rescale(factors)

    def start_from(self, earlier: BlockParameters) -> None:
        """Take an earlier fit's effects of the side features as the regressions' starting point."""
        effects = pack(earlier.effects.w[0, :-1], earlier.effects.V[0, :-1])
        for regression in self.regressions:
            regression.effect[: len(effects)] = effects
            regression.mean[:] = regression.side.sums(regression.effect)

    def fill_cold(self, w: Array, V: Array) -> None:
        """Give the entities that have no rows the parameters that their features suggest."""
        width = V.shape[1]
        mean = self.cold.mean[self.has_no_rows]
        w[self.slots][self.has_no_rows] = mean[:, width]
        V[self.slots][self.has_no_rows] = mean[:, :width]

    def parameters(self) -> BlockParameters:
        """Return what a fitted model needs of this prior: the regression that predicts new entities."""
        cold = self.cold
        width = cold.precision.width
        average_entity = cold.weight @ cold.mean / cold.weight.sum()
        effect = np.vstack([cold.effect, average_entity])
        return BlockParameters(
            trained=range(self.slots.start, self.slots.stop),
            slot=np.arange(self.slots.start, self.slots.stop, dtype=np.int32),
            effects=ParameterTable(effect[None, :, width].copy(), effect[None, :, :width].copy()),
            precision=cold.precision.padded[None],
            typical_weight=self.typical_weight,
        )


class _Update(NamedTuple):
    regression: Regression
    slots: slice
    rng: np.random.Generator | None
    correlation: float
    with_priors: bool


def update_block_priors(
    priors: list[BlockPrior],
    w: Array,
    V: Array,
    *,
    rng: np.random.Generator | None,
    threads: int,
    correlation: float = 0.0,
    with_warm_priors: bool = True,
    with_cold_priors: bool = True,
) -> None:
    """Update all the blocks' regressions, which are independent given the entities' parameters.

    `correlation` over-relaxes the warm ones. A cold one only follows the entities, and would overshoot. The
    effects of both must keep up with the entities, while precisions and penalties need not be drawn every time.
    """
    updates = [
        _Update(regression, prior.slots, np.random.default_rng(key(rng)) if rng else None, own_correlation, with_priors)
        for prior in priors
        for regression, own_correlation, with_priors in (
            (prior.warm, correlation, with_warm_priors),
            (prior.cold, 0.0, with_cold_priors),
        )
    ]
    updates.sort(key=lambda update: update.regression.cost, reverse=True)

    def perform(update: _Update) -> None:
        update.regression.update(
            w[update.slots], V[update.slots], update.rng, update.correlation, with_priors=update.with_priors
        )

    cost = sum(update.regression.cost for update in updates) * V.shape[1]
    run(perform, updates, threads if cost > _LEAST_THREADED_COST else 1)
