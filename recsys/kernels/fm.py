"""SGD for the factorization machine, and so for matrix factorization."""

from typing import Any

from recsys.kernels.jit import LANES, Array, f32, inline, kernel
from recsys.kernels.simd import assume, load, prefetch, store, total, zero
from recsys.kernels.steps import V_DECAY, Batch, Step, begin_row, loss_and_slope, step_vector, step_weight

_PREFETCH_ROWS = 4


@inline
def _prefetch_entities(r: int, slots: Array, w: Array, V: Array, state: Array) -> None:
    for block in range(slots.shape[1]):
        slot = slots[r, block]
        for c in range(0, V.shape[1], LANES):
            prefetch(V, (slot, c))
        prefetch(state, (slot, 0))
        prefetch(w, (slot,))


@inline
def _step_feature(slot: int, x: float, slope: float, prior_means: Array, prior: int, step: Step, w: Array, V: Array,
                  state: Array, sums: Array, gradient: Array) -> None:  # fmt: skip
    """Step one feature with value x. It decays towards `prior_means[prior]`."""
    squares = zero()
    decay = state[slot, V_DECAY]
    for c in range(0, V.shape[1], LANES):
        vector = load(V, (slot, c))
        part = (slope * x) * (load(sums, (0, c)) - x * vector) + decay * (vector - load(prior_means, (prior, c)))
        store(gradient, (0, c), part)
        squares += part * part
    step_vector(slot, gradient, total(squares), f32(step.V_rate), V, state)
    step_weight(slot, slope * x, prior_means[prior, V.shape[1]], f32(step.w_rate), w, state)


@kernel
def fm_steps(runs: Array, batch: Batch, step: Step, prior_means: Array, prior_of: Array, w: Array, V: Array,
             state: Array, sums: Array, gradient: Array,
             width_hint: Any, blocks_hint: Any, no_entries_hint: Any) -> float:  # fmt: skip
    """Take an SGD step for each row in `runs`, and return the summed loss.

    runs: (runs, 2), the start and stop of each range of the batch's rows.
    prior_means: (priors, width + LANES), each a vector and then a bias. Row 0 is zero, for own features.
    prior_of: (entities,), each user's or item's row of `prior_means`.
    w, V, state: (slots,), (slots, width) and (slots, 4); see `steps`.
    sums, gradient: (1, width) scratch.
    width_hint, blocks_hint, no_entries_hint: size hints, as for `score.score_rows`.
    """
    slots = batch.slots
    assume(V.shape[1], width_hint, LANES)
    assume(slots.shape[1], blocks_hint, 1)
    assume(1 + len(batch.entries.column), no_entries_hint, 1)
    feature, value = batch.entries.column, batch.entries.value
    loss = 0.0
    for run in range(len(runs)):
        for r in range(runs[run, 0], runs[run, 1]):
            start, stop, to_next = begin_row(batch.entries, r) if len(feature) else (0, 0, 0)
            _prefetch_entities(min(r + _PREFETCH_ROWS, len(slots) - 1), slots, w, V, state)
            score = w[step.intercept]
            for block in range(slots.shape[1]):
                score += w[slots[r, block]]
            for p in range(start, stop):
                score += value[p] * w[feature[p] + step.offset]
                coming = feature[min(p + to_next, len(feature) - 1)] + step.offset  # of the next row
                prefetch(V, (coming, 0))
                prefetch(state, (coming, 0))
                prefetch(w, (coming,))
            pairs = zero()
            for c in range(0, V.shape[1], LANES):
                before = zero()
                for block in range(slots.shape[1]):
                    vector = load(V, (slots[r, block], c))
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
            for block in range(slots.shape[1]):
                slot = slots[r, block]
                _step_feature(slot, f32(1), slope, prior_means, prior_of[slot], step, w, V, state, sums, gradient)
            for p in range(start, stop):
                own = feature[p] + step.offset
                _step_feature(own, value[p], slope, prior_means, 0, step, w, V, state, sums, gradient)
    return loss
