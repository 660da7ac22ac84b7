"""Prior means from side features: an entity's vector is penalised for its distance from Σ xⱼθⱼ, as FM's is."""

from __future__ import annotations

import numpy as np

from recsys.encoding.rows import Block
from recsys.kernels.jit import Array, aligned
from recsys.solvers.penalties import INTERCEPT, Penalties
from recsys.solvers.priors.columns import SideFeatures, effect_sums
from recsys.solvers.state.blocks import with_intercept
from recsys.sparse import Sparse


def prior_means(features: Sparse, effects: Array) -> Array:
    """Return the prior mean of each row of side features. The first of the `effects` is the intercept's."""
    return effect_sums(with_intercept(features), effects)


class SideRegression:
    """The ridge regression of a block's vectors on their side features, weighted by the entities' penalties."""

    def __init__(self, block: Block, penalty: Array, *, width: int) -> None:
        groups = {INTERCEPT: 1, **block.groups}
        sizes = list(groups.values())
        penalties = Penalties(factors=1, biases=1)
        self._features = SideFeatures(with_intercept(block.features), groups)
        self._weight = penalty / penalty.mean()
        self._penalty = np.repeat([penalties.of_feature(group) for group in groups], sizes).astype(np.float32)
        self.effects = aligned(sum(sizes), width)

    def means(self) -> Array:
        return self._features.sums(self.effects)

    def update(self, departures: Array, passes: int) -> None:
        """Move the effects towards their optimum, given the vectors less their means, which are overwritten."""
        no_noise = np.zeros_like(self.effects)
        for _ in range(passes):
            self._features.regress(self._weight, self._penalty, no_noise, self.effects, departures, correlation=0.0)
