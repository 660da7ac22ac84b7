"""The field-aware factorization machine: scores and SGD.

A feature's vectors for all fields are contiguous, as planes of 4 factors: V[feature] is
(rank / 4, fields, 4), with rank and fields rounded up to multiples of 4. One SIMD vector thus holds
a quad of factors for each of four fields. For one row, `field_sums[f]` first holds Σ xᵢV[i] over the
features of field f. Transposed in its two field axes, it holds what each feature of field f is
multiplied by, in the same layout as V, so that scoring and updating run in whole vectors.
"""

from typing import Any

import numpy as np

from recsys.kernels.jit import LANES, Array, f32, inline, kernel
from recsys.kernels.simd import assume, load, prefetch, store, total, zero
from recsys.kernels.steps import V_DECAY, Batch, Step, begin_row, loss_and_slope, step_vector, step_weight
from recsys.kernels.tiles import QUAD, transpose_quads

# Multiplying a vector by row k keeps its k-th quad, and clears the others.
CELLS = np.repeat(np.eye(QUAD, dtype=np.float32), QUAD, axis=1)
_SAVED = 1  # the row of `gradient` that holds part of `field_sums` during a step


@inline
def _load_four(table: Array, row: int, c: int) -> tuple[Any, Any, Any, Any]:
    return load(table, (row, c)), load(table, (row + 1, c)), load(table, (row + 2, c)), load(table, (row + 3, c))


@inline
def _transpose(field_sums: Array) -> float:
    """Transpose each plane in place, and return Σ_{f,g} ⟨field_sums[f, g], field_sums[g, f]⟩."""
    fields = len(field_sums)
    products = zero()
    for plane in range(0, field_sums.shape[1], QUAD * fields):
        for f in range(0, fields, QUAD):
            for g in range(f, fields, QUAD):
                f_column = plane + QUAD * f
                g_column = plane + QUAD * g
                a0, a1, a2, a3 = _load_four(field_sums, f, g_column)
                b0, b1, b2, b3 = _load_four(field_sums, g, f_column)
                b = transpose_quads(b0, b1, b2, b3)
                a = transpose_quads(a0, a1, a2, a3)
                copies = f32(1 if f == g else 2)
                products += copies * ((a0 * b[0] + a1 * b[1]) + (a2 * b[2] + a3 * b[3]))
                for k in range(QUAD):
                    store(field_sums, (f + k, g_column), b[k])
                    store(field_sums, (g + k, f_column), a[k])
    return total(products)


@inline
def _score(start: int, stop: int, entries: Any, offset: int, field: Array, masks: Array, w: Array, V: Array,
           field_sums: Array, filled: Array) -> float:  # fmt: skip
    """Return the score of the row with entries `start` to `stop`, and leave its `field_sums` transposed."""
    feature, value = entries.column, entries.value
    for f in range(len(field_sums)):
        filled[f] = False
    linear = f32(0)
    self_pairs = zero()
    for p in range(start, stop):
        slot = feature[p] + offset
        f = field[feature[p]]
        x = value[p]
        linear += x * w[slot]
        if filled[f]:
            for c in range(0, V.shape[1], LANES):
                store(field_sums, (f, c), load(field_sums, (f, c)) + x * load(V, (slot, c)))
        else:
            for c in range(0, V.shape[1], LANES):
                store(field_sums, (f, c), x * load(V, (slot, c)))
        filled[f] = True
        for c in range(f // QUAD * LANES, V.shape[1], QUAD * len(field_sums)):
            for_own_field = x * load(masks, (f % QUAD, 0)) * load(V, (slot, c))
            self_pairs += for_own_field * for_own_field
    for f in range(len(field_sums)):
        if not filled[f]:
            for c in range(0, V.shape[1], LANES):
                store(field_sums, (f, c), zero())
    return linear + f32(0.5) * (_transpose(field_sums) - total(self_pairs))


@inline
def _leave_out(slot: int, f: int, x: float, masks: Array, V: Array, field_sums: Array, gradient: Array) -> None:
    """Take a feature out of its own field's sum, since it is not its own partner. The sum is saved first."""
    for c in range(f // QUAD * LANES, V.shape[1], QUAD * len(field_sums)):
        store(gradient, (_SAVED, c), load(field_sums, (f, c)))
        store(field_sums, (f, c), load(field_sums, (f, c)) - x * load(masks, (f % QUAD, 0)) * load(V, (slot, c)))


@inline
def _put_back(f: int, field_sums: Array, gradient: Array) -> None:
    """Restore the sum that `_leave_out` saved."""
    for c in range(f // QUAD * LANES, field_sums.shape[1], QUAD * len(field_sums)):
        store(field_sums, (f, c), load(gradient, (_SAVED, c)))


@kernel
def ffm_scores(entries: Any, field: Array, masks: Array, w: Array, V: Array, field_sums: Array, filled: Array,
               out: Array, width_hint: Any, fields_hint: Any) -> None:  # fmt: skip
    """Score each row of the CSR `entries` under each draw, without an intercept.

    w, V: (draws, slots) and (draws, slots, width).
    out: (draws, rows), which receives the scores.
    The others are as for `ffm_steps`.
    """
    assume(V.shape[2], width_hint, LANES)
    assume(field_sums.shape[1], width_hint, LANES)
    assume(len(field_sums), fields_hint, QUAD)
    for draw in range(len(w)):
        for r in range(out.shape[1]):
            start, stop = entries.indptr[r], entries.indptr[r + 1]
            out[draw, r] = _score(start, stop, entries, 0, field, masks, w[draw], V[draw], field_sums, filled)


@kernel
def ffm_steps(runs: Array, batch: Batch, step: Step, field: Array, masks: Array, w: Array, V: Array,
              state: Array, field_sums: Array, filled: Array, gradient: Array,
              width_hint: Any, fields_hint: Any) -> float:  # fmt: skip
    """Take an SGD step for each row in `runs`, and return the summed loss.

    runs: (runs, 2), the start and stop of each range of the batch's rows.
    field: (features,).
    masks: `CELLS`.
    w, V, state: (slots,), (slots, width) and (slots, 4); see `steps`.
    field_sums, filled, gradient: (fields, width), (fields,) and (2, width) scratch.
    width_hint, fields_hint: the size hints for the width and for the padded number of fields.
    """
    assume(V.shape[1], width_hint, LANES)
    assume(field_sums.shape[1], width_hint, LANES)
    assume(len(field_sums), fields_hint, QUAD)
    feature, value = batch.entries.column, batch.entries.value
    loss = 0.0
    for run in range(len(runs)):
        for r in range(runs[run, 0], runs[run, 1]):
            start, stop, to_next = begin_row(batch.entries, r)
            score = _score(start, stop, batch.entries, step.offset, field, masks, w, V, field_sums, filled)
            row_loss, slope = loss_and_slope(score + w[step.intercept], batch.y[r], batch.weight[r], step.logistic)
            loss += row_loss
            step_weight(step.intercept, slope, f32(0), f32(step.w_rate), w, state)
            for p in range(start, stop):
                slot = feature[p] + step.offset
                f = field[feature[p]]
                x = value[p]
                coming = feature[min(p + to_next, len(feature) - 1)] + step.offset  # of the next row
                prefetch(state, (coming, 0))
                prefetch(w, (coming,))
                _leave_out(slot, f, x, masks, V, field_sums, gradient)
                squares = zero()
                decay = state[slot, V_DECAY]
                for c in range(0, V.shape[1], LANES):
                    prefetch(V, (coming, c))
                    part = (slope * x) * load(field_sums, (f, c)) + decay * load(V, (slot, c))
                    store(gradient, (0, c), part)
                    squares += part * part
                _put_back(f, field_sums, gradient)
                step_vector(slot, gradient, total(squares), f32(step.V_rate), V, state)
                step_weight(slot, slope * x, f32(0), f32(step.w_rate), w, state)
    return loss
