"""What every SGD kernel shares: the loss, the AdaGrad step, and merging the threads' copies.

A slot's parameters are `w[slot]` and `V[slot]`, and `state[slot]` holds its two AdaGrad sums and
its two weight decays. One sum serves a whole vector, which halves the memory traffic, and since
it includes the current gradient no step is longer than the learning rate.
"""

import math
from typing import Any, NamedTuple

from recsys.kernels.jit import LANES, Array, f32, i32, inline, kernel
from recsys.kernels.simd import load, prefetch, store, zero
from recsys.kernels.special import exp, log

# The columns of `state`.
W_SUM, V_SUM, W_DECAY, V_DECAY = range(4)
_PREFETCH_ROWS = 3


class Entries(NamedTuple):
    """Sparse rows that may lie in any order: row r has the positions from `starts[r]` up to `stops[r]`."""

    starts: Array  # int32, like `stops`
    stops: Array
    column: Array
    value: Array

    @classmethod
    def of(cls, rows: Any) -> "Entries":
        """Return the rows of a CSR matrix, in its own order."""
        indptr = rows.indptr.astype(i32)
        return cls(indptr[:-1], indptr[1:], rows.column, rows.value)


class Batch(NamedTuple):
    """Encoded rows to learn from."""

    slots: Array  # (rows, blocks) the slots of each row's user and item
    entries: Entries  # the slots and values of each row's own features
    y: Array  # (rows,)
    weight: Array  # (rows,)


class Step(NamedTuple):
    """The settings of one thread's SGD steps."""

    offset: int  # added to the slots of own features, to reach this thread's copy
    intercept: int  # its slot, in this thread's copy
    logistic: bool  # the log loss, rather than the squared error
    w_rate: float  # the learning rate of linear weights
    V_rate: float  # the learning rate of vectors and pair weights


@inline
def begin_row(entries: Entries, r: int) -> tuple[int, int, int]:
    """Return the start and stop of row r, and the distance to the next row's start. A later row is prefetched."""
    last = len(entries.starts) - 1
    later = min(r + _PREFETCH_ROWS, last)
    for p in range(entries.starts[later], entries.stops[later] + LANES - 1, LANES):
        prefetch(entries.column, (p,))
        prefetch(entries.value, (p,))
    start = entries.starts[r]
    return start, entries.stops[r], entries.starts[min(r + 1, last)] - start


@inline
def loss_and_slope(score: float, y: float, weight: float, logistic: bool) -> tuple[float, float]:
    """Return half the squared error, or the log loss, and its derivative in the score."""
    if not logistic:
        return f32(0.5) * weight * (score - y) * (score - y), weight * (score - y)
    sign = f32(2) * y - f32(1)
    margin = sign * score
    odds = exp(-abs(margin))  # of the less likely label
    wrong = (odds if margin > 0 else f32(1)) / (f32(1) + odds)
    loss = weight * (log(f32(1) + odds) + max(-margin, f32(0)))
    return loss, -weight * sign * wrong


@inline
def step_weight(slot: int, slope: float, prior_mean: float, rate: float, w: Array, state: Array) -> None:
    """Take an AdaGrad step of w[slot], given the loss's slope in it. It decays towards `prior_mean`."""
    gradient = slope + state[slot, W_DECAY] * (w[slot] - prior_mean)
    state[slot, W_SUM] += gradient * gradient
    w[slot] -= rate * gradient / math.sqrt(state[slot, W_SUM])


@inline
def step_vector(slot: int, gradient: Array, squares: float, rate: float, V: Array, state: Array) -> None:
    """Take an AdaGrad step of V[slot]. gradient[0] includes the decay, and `squares` is its squared length."""
    state[slot, V_SUM] += squares
    size = rate / math.sqrt(state[slot, V_SUM])
    for c in range(0, V.shape[1], LANES):
        store(V, (slot, c), load(V, (slot, c)) - size * load(gradient, (0, c)))


@inline
def _merge_vectors(slot: int, V: Array, shares: Array) -> None:
    """Set every copy of a vector to their average, touching only the copies that matter."""
    for c in range(0, V.shape[2], LANES):
        vector = zero()
        for copy in range(len(V)):
            if shares[copy] > 0:
                vector += shares[copy] * load(V, (copy, slot, c))
        for copy in range(len(V)):
            if shares[copy] < 1:
                store(V, (copy, slot, c), vector)


@kernel
def merge(first: int, last: int, before: Array, w: Array, V: Array, state: Array, shares: Array) -> None:
    """Set every copy of slots `first` up to `last` to their average, weighted by the gradient that each has seen.

    A slot that only one copy touched thus keeps that copy's value.

    before: (slots,), the column W_SUM at the last merge, which is brought up to date.
    w, V, state: (copies, slots), (copies, slots, width) and (copies, slots, 4).
    shares: (copies,) scratch.
    """
    copies = len(w)
    for slot in range(first, last):
        seen = f32(0)
        for copy in range(copies):
            shares[copy] = state[copy, slot, W_SUM] - before[slot]
            seen += shares[copy]
        if seen <= 0:
            continue
        weight = w_sum = v_sum = f32(0)
        for copy in range(copies):
            shares[copy] /= seen
            weight += shares[copy] * w[copy, slot]
            w_sum += shares[copy] * state[copy, slot, W_SUM]
            v_sum += shares[copy] * state[copy, slot, V_SUM]
        before[slot] = w_sum
        for copy in range(copies):
            w[copy, slot] = weight
            state[copy, slot, W_SUM] = w_sum
            state[copy, slot, V_SUM] = v_sum
        _merge_vectors(slot, V, shares)
