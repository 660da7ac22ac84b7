"""The degree-2 polynomial model with hashed pair weights: scores and SGD."""

from recsys.kernels.jit import Array, f32, i64, inline, kernel, u64
from recsys.kernels.steps import Batch, Step, begin_row, loss_and_slope, step_weight


@inline
def pair_bucket(first: int, second: int, buckets: int) -> int:
    """Return the bucket of two features with these odd 64-bit signatures, in either order."""
    hashed = (u64(first) * u64(second)) >> u64(32)
    return i64((hashed * u64(buckets)) >> u64(32))


@kernel
def poly2_steps(runs: Array, batch: Batch, step: Step, signature: Array, buckets: int, w: Array, state: Array,
                out: Array) -> float:  # fmt: skip
    """Take an SGD step for each row in `runs`, and return the summed loss; or only score the rows.

    runs: (runs, 2), the start and stop of each range of the batch's rows.
    signature: (features,), for `pair_bucket`.
    w, state: (slots,) and (slots, 4); see `steps`. The `buckets` pair weights follow the features' own.
    out: empty in order to learn, or else (rows,), which receives the scores without an intercept.
    """
    feature, value = batch.entries.column, batch.entries.value
    first_bucket = step.offset + len(signature)
    loss = 0.0
    for run in range(len(runs)):
        for r in range(runs[run, 0], runs[run, 1]):
            start, stop, _ = begin_row(batch.entries, r)
            score = f32(0)
            for p in range(start, stop):
                coefficient = w[feature[p] + step.offset]
                for q in range(start, p):
                    slot = first_bucket + pair_bucket(signature[feature[p]], signature[feature[q]], buckets)
                    coefficient += value[q] * w[slot]
                score += value[p] * coefficient
            if len(out):
                out[r] = score
                continue
            row_loss, slope = loss_and_slope(score + w[step.intercept], batch.y[r], batch.weight[r], step.logistic)
            loss += row_loss
            step_weight(step.intercept, slope, f32(0), f32(step.w_rate), w, state)
            for p in range(start, stop):
                step_weight(feature[p] + step.offset, slope * value[p], f32(0), f32(step.w_rate), w, state)
                for q in range(start, p):
                    slot = first_bucket + pair_bucket(signature[feature[p]], signature[feature[q]], buckets)
                    step_weight(slot, slope * value[p] * value[q], f32(0), f32(step.V_rate), w, state)
    return loss
