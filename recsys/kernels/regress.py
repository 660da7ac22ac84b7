"""The ridge regression of entities' parameters on their features."""

import math
from typing import Any

from recsys.kernels.jit import LANES, Array, f32, inline, kernel
from recsys.kernels.simd import load, prefetch, store
from recsys.kernels.tiles import add_strip, zero_strip

_PREFETCH_ENTRIES = 16
_MOST_VECTORS = 5  # that stay in registers


def vectors_at_once(width: int) -> tuple[int, ...]:
    """Return the last argument of `regress`: an element for each vector of the columns that one pass takes."""
    vectors = width // LANES
    return (LANES,) * max(count for count in range(1, _MOST_VECTORS + 1) if vectors % count == 0)


@inline
def _add_multiple(table: Array, row: int, start: int, multiple: float, strip: Any) -> None:
    """Add a multiple of a strip of vectors to table[row], from column `start`."""
    for k in range(len(strip)):
        c = start + k * LANES
        store(table, (row, c), load(table, (row, c)) + multiple * strip[k])


@kernel
def regress(first: int, last: int, columns: Any, base: int, scale: Array, weight: Array, penalty: Array, noise: Array,
            correlation: float, effect: Array, residual: Array, vectors: Any) -> None:  # fmt: skip
    """Move the effects of features `first` up to `last` to mean + correlation·(old − mean), plus noise.

    The noise is such that, whatever the `correlation`, each effect's conditional distribution is kept.

    columns: CSR with a row for each feature, of `base` + entity and value.
    scale: (entities,), the value of all of an entity's features if `columns` has no values.
    weight: (entities,).
    penalty: (features,).
    noise: (features, width), with the entities' covariance; or without rows, for none.
    effect: (features, width).
    residual: (entities, width), the parameters less Σ value × effect, which is kept true.
    vectors: from `vectors_at_once`.
    """
    indptr, entity, value = columns
    relaxation = f32(1 - correlation)
    noise_share = f32(1 - correlation * correlation)
    for feature in range(first, last):
        start, stop = indptr[feature], indptr[feature + 1]
        for strip_start in range(0, effect.shape[1], LANES * len(vectors)):
            precision = penalty[feature]
            gradient = add_strip(effect, (feature, strip_start), -precision, zero_strip(vectors))
            for p in range(start, stop):
                e = entity[p] - base
                x = value[p] if len(value) else scale[e]
                coming = entity[min(p + _PREFETCH_ENTRIES, len(entity) - 1)] - base
                for k in range(len(vectors)):
                    prefetch(residual, (coming, strip_start + k * LANES))
                gradient = add_strip(residual, (e, strip_start), weight[e] * x, gradient)
                precision += weight[e] * x * x
            if len(noise):
                noise_scale = math.sqrt(noise_share * precision) / relaxation
                gradient = add_strip(noise, (feature, strip_start), noise_scale, gradient)
            step = relaxation / precision if precision > 0 else f32(0)
            _add_multiple(effect, feature, strip_start, step, gradient)
            for p in range(start, stop):
                e = entity[p] - base
                x = value[p] if len(value) else scale[e]
                _add_multiple(residual, e, strip_start, -x * step, gradient)


@kernel
def subtract_from(w: Array, V: Array, packed: Array) -> None:
    """Replace `packed` (entities, width + LANES) by the parameters less it: V (entities, width), and then w."""
    width = V.shape[1]
    for e in range(len(w)):
        for c in range(0, width, LANES):
            store(packed, (e, c), load(V, (e, c)) - load(packed, (e, c)))
        packed[e, width] = w[e] - packed[e, width]
