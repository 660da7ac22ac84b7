"""The field-aware factorization machine: scores and SGD.

A feature's vectors for all fields are contiguous, as planes of 4 factors: V[feature] is
(rank / 4, fields, 4), with rank and fields rounded up to multiples of 4. For one row, `tile[f]`
first holds Σ xᵢV[i] over the features of field f. Transposed in its two field axes, it holds what
each feature of field f is multiplied by, in the same layout as V, so that scoring and updating
run in whole vectors.
"""

from typing import Any

import numpy as np

from recsys.kernels.jit import LANES, Array, f32, inline, kernel
from recsys.kernels.simd import assume, load, prefetch, store, total, transpose_quads, zero
from recsys.kernels.steps import V_DECAY, Batch, Step, loss_and_slope, step_vector, step_weight

# Row k keeps the k-th of a vector's four cells.
CELLS = np.repeat(np.eye(4, dtype=np.float32), 4, axis=1)


@inline
def _transpose(tile: Array) -> float:
    """Transpose each plane in place; returns Σ_{f,g} ⟨tile[f, g], tile[g, f]⟩."""
    fields = len(tile)
    products = zero()
    for plane in range(0, tile.shape[1], 4 * fields):
        for f in range(0, fields, 4):
            for g in range(f, fields, 4):
                cf, cg = plane + 4 * f, plane + 4 * g
                a0, a1, a2, a3 = (
                    load(tile, (f, cg)),
                    load(tile, (f + 1, cg)),
                    load(tile, (f + 2, cg)),
                    load(tile, (f + 3, cg)),
                )
                b = transpose_quads(
                    load(tile, (g, cf)), load(tile, (g + 1, cf)), load(tile, (g + 2, cf)), load(tile, (g + 3, cf))
                )
                a = transpose_quads(a0, a1, a2, a3)
                products += f32(1 if f == g else 2) * ((a0 * b[0] + a1 * b[1]) + (a2 * b[2] + a3 * b[3]))
                for k in range(4):
                    store(tile, (f + k, cg), b[k])
                    store(tile, (g + k, cf), a[k])
    return total(products)


@inline
def _score(start: int, stop: int, batch: Batch, offset: int, field: Array, cells: Array, w: Array, V: Array,
           tile: Array, filled: Array) -> float:  # fmt: skip
    _, feature, value = batch.entries
    for f in range(len(tile)):
        filled[f] = False
    linear, own = f32(0), zero()
    for p in range(start, stop):
        slot, f, x = feature[p] + offset, field[feature[p]], value[p]
        linear += x * w[slot]
        if filled[f]:
            for c in range(0, V.shape[1], LANES):
                store(tile, (f, c), load(tile, (f, c)) + x * load(V, (slot, c)))
        else:
            for c in range(0, V.shape[1], LANES):
                store(tile, (f, c), x * load(V, (slot, c)))
        filled[f] = True
        for c in range(f // 4 * LANES, V.shape[1], 4 * len(tile)):
            vector = x * load(cells, (f % 4, 0)) * load(V, (slot, c))
            own += vector * vector
    for f in range(len(tile)):
        if not filled[f]:
            for c in range(0, V.shape[1], LANES):
                store(tile, (f, c), zero())
    return linear + f32(0.5) * (_transpose(tile) - total(own))


@kernel
def ffm_steps(runs: Array, batch: Batch, step: Step, field: Array, cells: Array, w: Array, V: Array,
              state: Array, tile: Array, filled: Array, gradient: Array, out: Array,
              width: Any, fields: Any) -> float:  # fmt: skip
    """A step for each row of each (start, stop) in `runs`; returns the sum of their losses.

    If `out` is not empty, the rows' scores go there, without an intercept, and nothing is learned.
    field: (features,). tile: (fields, width), filled: (fields,) and gradient: (2, width) are scratch.
    """
    assume(V.shape[1], width, LANES)
    assume(tile.shape[1], width, LANES)
    assume(len(tile), fields, 4)
    indptr, feature, value = batch.entries
    loss = 0.0
    for run in range(len(runs)):
        for r in range(runs[run, 0], runs[run, 1]):
            start, stop = indptr[r], indptr[r + 1]
            score = _score(start, stop, batch, step.offset, field, cells, w, V, tile, filled)
            if len(out):
                out[r] = score
                continue
            row_loss, slope = loss_and_slope(score + w[step.intercept], batch.y[r], batch.weight[r], step.logistic)
            loss += row_loss
            step_weight(step.intercept, slope, f32(0), f32(step.w_rate), w, state)
            for p in range(start, stop):
                slot, f, x = feature[p] + step.offset, field[feature[p]], value[p]
                coming = feature[min(p + stop - start, len(feature) - 1)] + step.offset
                prefetch(state, (coming, 0))
                prefetch(w, (coming,))
                # A feature is not its own partner: leave it out of its field's sum for this step.
                for c in range(f // 4 * LANES, V.shape[1], 4 * len(tile)):
                    store(gradient, (1, c), load(tile, (f, c)))
                    store(tile, (f, c), load(tile, (f, c)) - x * load(cells, (f % 4, 0)) * load(V, (slot, c)))
                squares, decay = zero(), state[slot, V_DECAY]
                for c in range(0, V.shape[1], LANES):
                    prefetch(V, (coming, c))
                    part = (slope * x) * load(tile, (f, c)) + decay * load(V, (slot, c))
                    store(gradient, (0, c), part)
                    squares += part * part
                for c in range(f // 4 * LANES, V.shape[1], 4 * len(tile)):
                    store(tile, (f, c), load(gradient, (1, c)))
                step_vector(slot, gradient, total(squares), f32(step.V_rate), V, state)
                step_weight(slot, slope * x, f32(0), f32(step.w_rate), w, state)
    return loss
