"""The degree-2 polynomial model with hashed pair weights: scores and SGD."""

from recsys.kernels.jit import Array, f32, i64, inline, kernel, u64
from recsys.kernels.steps import Batch, Step, loss_and_slope, step_weight


@inline
def pair_bucket(first: int, second: int, buckets: int) -> int:
    """The bucket of two features with these odd 64-bit signatures, in either order."""
    return i64((((u64(first) * u64(second)) >> u64(32)) * u64(buckets)) >> u64(32))


@kernel
def poly2_steps(runs: Array, batch: Batch, step: Step, signature: Array, buckets: int, w: Array, state: Array,
                out: Array) -> float:  # fmt: skip
    """Like `ffm_steps`. The pair weights lie in w after the features' own."""
    indptr, feature, value = batch.entries
    table = step.offset + len(signature)
    loss = 0.0
    for run in range(len(runs)):
        for r in range(runs[run, 0], runs[run, 1]):
            start, stop = indptr[r], indptr[r + 1]
            score = f32(0)
            for p in range(start, stop):
                partners = w[feature[p] + step.offset]
                for q in range(start, p):
                    partners += value[q] * w[table + pair_bucket(signature[feature[p]], signature[feature[q]], buckets)]
                score += value[p] * partners
            if len(out):
                out[r] = score
                continue
            row_loss, slope = loss_and_slope(score + w[step.intercept], batch.y[r], batch.weight[r], step.logistic)
            loss += row_loss
            step_weight(step.intercept, slope, f32(0), f32(step.w_rate), w, state)
            for p in range(start, stop):
                step_weight(feature[p] + step.offset, slope * value[p], f32(0), f32(step.w_rate), w, state)
                for q in range(start, p):
                    slot = table + pair_bucket(signature[feature[p]], signature[feature[q]], buckets)
                    step_weight(slot, slope * value[p] * value[q], f32(0), f32(step.V_rate), w, state)
    return loss
