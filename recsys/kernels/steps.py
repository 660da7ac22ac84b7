"""What every SGD kernel shares: the loss, the AdaGrad step, and merging the threads' copies.

A slot's parameters are `w[slot]` and `V[slot]`, and `state[slot]` holds its two AdaGrad sums and
its two weight decays. One sum serves a whole vector, which halves the memory traffic, and since
it includes the current gradient no step is longer than the learning rate.
"""

import math
from typing import Any, NamedTuple

from recsys.kernels.jit import LANES, Array, f32, inline, kernel
from recsys.kernels.simd import load, store, zero
from recsys.kernels.special import exp, log

W_SUM, V_SUM, W_DECAY, V_DECAY = range(4)


class Batch(NamedTuple):
    slots: Array  # (rows, blocks)
    entries: Any  # CSR of slots and values
    y: Array
    weight: Array


class Step(NamedTuple):
    offset: int  # added to the slots of own features, to reach this thread's copy
    intercept: int  # its slot, in this thread's copy
    logistic: bool
    w_rate: float
    V_rate: float


@inline
def loss_and_slope(score: float, y: float, weight: float, logistic: bool) -> tuple[float, float]:
    """Half the squared error, or the log loss, and its derivative in the score."""
    if not logistic:
        return f32(0.5) * weight * (score - y) * (score - y), weight * (score - y)
    sign = f32(2) * y - f32(1)
    margin = sign * score
    decay = exp(-abs(margin))
    wrong = (decay if margin > 0 else f32(1)) / (f32(1) + decay)
    return weight * (log(f32(1) + decay) + max(-margin, f32(0))), -weight * sign * wrong


@inline
def step_weight(slot: int, slope: float, centre: float, rate: float, w: Array, state: Array) -> None:
    gradient = slope + state[slot, W_DECAY] * (w[slot] - centre)
    state[slot, W_SUM] += gradient * gradient
    w[slot] -= rate * gradient / math.sqrt(state[slot, W_SUM])


@inline
def step_vector(slot: int, gradient: Array, squares: float, rate: float, V: Array, state: Array) -> None:
    """`gradient[0]` includes the decay, and `squares` is its squared length."""
    state[slot, V_SUM] += squares
    size = rate / math.sqrt(state[slot, V_SUM])
    for c in range(0, V.shape[1], LANES):
        store(V, (slot, c), load(V, (slot, c)) - size * load(gradient, (0, c)))


@kernel
def merge(first: int, last: int, before: Array, w: Array, V: Array, state: Array, shares: Array) -> None:
    """Set every copy of these slots to their average, weighted by the gradient that each has seen.

    A slot that only one copy touched thus keeps that copy's value. before: (slots,) W_SUM at the
    last merge. w: (copies, slots). V: (copies, slots, width). state: (copies, slots, 4).
    """
    copies = len(w)
    for slot in range(first, last):
        seen = f32(0)
        for t in range(copies):
            shares[t] = state[t, slot, W_SUM] - before[slot]
            seen += shares[t]
        if seen <= 0:
            continue
        weight = w_sum = v_sum = f32(0)
        for t in range(copies):
            shares[t] /= seen
            weight += shares[t] * w[t, slot]
            w_sum += shares[t] * state[t, slot, W_SUM]
            v_sum += shares[t] * state[t, slot, V_SUM]
        before[slot] = w_sum
        for t in range(copies):
            w[t, slot], state[t, slot, W_SUM], state[t, slot, V_SUM] = weight, w_sum, v_sum
        for c in range(0, V.shape[2], LANES):
            vector = zero()
            for t in range(copies):
                if shares[t] > 0:
                    vector += shares[t] * load(V, (t, slot, c))
            for t in range(copies):
                if shares[t] < 1:
                    store(V, (t, slot, c), vector)
