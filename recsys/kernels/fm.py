"""SGD for the factorization machine, and so for matrix factorization."""

from typing import Any

from recsys.kernels.jit import LANES, Array, f32, inline, kernel
from recsys.kernels.simd import assume, load, prefetch, store, total, zero
from recsys.kernels.steps import V_DECAY, Batch, Step, loss_and_slope, step_vector, step_weight

_AHEAD = 4  # rows


@inline
def _descend(slot: int, x: float, slope: float, anchors: Array, anchor: int, step: Step, w: Array, V: Array,
             state: Array, sums: Array, gradient: Array) -> None:  # fmt: skip
    """One feature's step. It decays towards `anchors[anchor]`, the mean of its prior."""
    squares, decay = zero(), state[slot, V_DECAY]
    for c in range(0, V.shape[1], LANES):
        vector = load(V, (slot, c))
        part = (slope * x) * (load(sums, (0, c)) - x * vector) + decay * (vector - load(anchors, (anchor, c)))
        store(gradient, (0, c), part)
        squares += part * part
    step_vector(slot, gradient, total(squares), f32(step.V_rate), V, state)
    step_weight(slot, slope * x, anchors[anchor, V.shape[1]], f32(step.w_rate), w, state)


@kernel
def fm_steps(runs: Array, batch: Batch, step: Step, anchors: Array, anchor_of: Array, w: Array, V: Array,
             state: Array, sums: Array, gradient: Array, width: Any, blocks: Any, bare: Any) -> float:  # fmt: skip
    """A step for each row of each (start, stop) in `runs`; returns the sum of their losses.

    anchors: packed prior means; row 0 is zero, for own features. anchor_of: (entities,).
    sums, gradient: (1, width) scratch.
    """
    slots = batch.slots
    assume(V.shape[1], width, LANES)
    assume(slots.shape[1], blocks, 1)
    assume(1 + len(batch.entries.column), bare, 1)
    indptr, feature, value = batch.entries
    loss = 0.0
    for run in range(len(runs)):
        for r in range(runs[run, 0], runs[run, 1]):
            start, stop = (indptr[r], indptr[r + 1]) if len(feature) else (0, 0)
            for b in range(slots.shape[1]):
                slot = slots[min(r + _AHEAD, len(slots) - 1), b]
                for c in range(0, V.shape[1], LANES):
                    prefetch(V, (slot, c))
                prefetch(state, (slot, 0))
                prefetch(w, (slot,))
            score = w[step.intercept]
            for b in range(slots.shape[1]):
                score += w[slots[r, b]]
            for p in range(start, stop):
                score += value[p] * w[feature[p] + step.offset]
                coming = feature[min(p + stop - start, len(feature) - 1)] + step.offset
                prefetch(V, (coming, 0))
                prefetch(state, (coming, 0))
                prefetch(w, (coming,))
            pairs = zero()
            for c in range(0, V.shape[1], LANES):
                before = zero()
                for b in range(slots.shape[1]):
                    vector = load(V, (slots[r, b], c))
                    pairs += before * vector
                    before += vector
                for p in range(start, stop):
                    vector = value[p] * load(V, (feature[p] + step.offset, c))
                    pairs += before * vector
                    before += vector
                store(sums, (0, c), before)
            row_loss, slope = loss_and_slope(score + total(pairs), batch.y[r], batch.weight[r], step.logistic)
            loss += row_loss
            step_weight(step.intercept, slope, f32(0), f32(step.w_rate), w, state)
            for b in range(slots.shape[1]):
                slot = slots[r, b]
                _descend(slot, f32(1), slope, anchors, anchor_of[slot], step, w, V, state, sums, gradient)
            for p in range(start, stop):
                own = feature[p] + step.offset
                _descend(own, value[p], slope, anchors, 0, step, w, V, state, sums, gradient)
    return loss
