"""One coordinate pass of the ridge regression of entities' parameters on their features."""

import math
from typing import Any

from recsys.kernels.jit import LANES, Array, f32, kernel
from recsys.kernels.simd import load, store, zero


@kernel
def regress(first: int, last: int, columns: Any, base: int, scale: Array, weight: Array, penalty: Array, noise: Array,
            correlation: float, effect: Array, residual: Array) -> None:  # fmt: skip
    """Move the effects of features `first` up to `last` to mean + correlation·(old − mean), plus noise.

    The noise is such that, whatever the `correlation`, each effect's conditional distribution is kept.

    columns: CSR with a row for each feature, of `base` + entity and value.
    scale: (entities,), the value of all of an entity's features if `columns` has no values.
    weight: (entities,).
    penalty: (features,).
    noise: (features, width), with the entities' covariance, or zero.
    effect: (features, width).
    residual: (entities, width), the parameters less Σ value × effect, which is kept true.
    """
    indptr, entity, value = columns
    relaxation = f32(1 - correlation)
    noise_share = f32(1 - correlation**2)
    for feature in range(first, last):
        start, stop = indptr[feature], indptr[feature + 1]
        for c in range(0, effect.shape[1], LANES):
            old = load(effect, (feature, c))
            precision = penalty[feature]
            gradient = zero() - precision * old
            for p in range(start, stop):
                e = entity[p] - base
                x = value[p] if len(value) else scale[e]
                weighted = weight[e] * x
                gradient += weighted * load(residual, (e, c))
                precision += weighted * x
            variance = f32(1) / precision if precision > 0 else f32(0)
            change = relaxation * variance * gradient + math.sqrt(noise_share * variance) * load(noise, (feature, c))
            store(effect, (feature, c), old + change)
            for p in range(start, stop):
                e = entity[p] - base
                x = value[p] if len(value) else scale[e]
                store(residual, (e, c), load(residual, (e, c)) - x * change)
