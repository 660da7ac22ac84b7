"""One coordinate pass of the ridge regression of entities' parameters on their features."""

import math
from typing import Any

from recsys.kernels.jit import LANES, Array, f32, kernel
from recsys.kernels.simd import load, store, zero


@kernel
def regress(first: int, last: int, columns: Any, base: int, scale: Array, weight: Array, penalty: Array, noise: Array,
            effect: Array, residual: Array) -> None:  # fmt: skip
    """Move each feature's `effect` to its conditional mean, plus noise, keeping `residual` true.

    columns: CSR of (base + entity, value) by feature; if it has no values, `scale` gives each entity's.
    scale, weight: (entities,). penalty: (features,).
    noise, effect: (features, width); noise has the entities' covariance, or is zero.
    residual: (entities, width), the parameters less Σ value × effect.
    """
    indptr, entity, value = columns
    for j in range(first, last):
        start, stop = indptr[j], indptr[j + 1]
        for c in range(0, effect.shape[1], LANES):
            old = load(effect, (j, c))
            pull, mass = zero() - penalty[j] * old, penalty[j]
            for p in range(start, stop):
                e = entity[p] - base
                x = value[p] if len(value) else scale[e]
                weighted = weight[e] * x
                pull += weighted * load(residual, (e, c))
                mass += weighted * x
            inverse = f32(1) / mass if mass > 0 else f32(0)
            change = inverse * pull + math.sqrt(inverse) * load(noise, (j, c))
            store(effect, (j, c), old + change)
            for p in range(start, stop):
                e = entity[p] - base
                store(residual, (e, c), load(residual, (e, c)) - (value[p] if len(value) else scale[e]) * change)
