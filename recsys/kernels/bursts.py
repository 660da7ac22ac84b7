"""Biases of a user's bursts of activity, at several time scales."""

import math

from recsys.kernels.jit import Array, f32, kernel
from recsys.kernels.special import normal_quantile, uniform


@kernel
def update_bursts(first: int, last: int, firsts: Array, starts: Array, penalty: float, noise: float, key: int,
                  precision: Array, residual: Array, effect: Array, change: Array, reach: Array) -> None:  # fmt: skip
    """Draw the bursts of users `first` to `last` at one time scale, keeping `residual` true.

    Burst s covers rows starts[s] to starts[s + 1], and user u has bursts firsts[u] to firsts[u + 1].
    A user's effects are conditioned on averaging zero over their rows, so that the user's own bias
    remains the best guess for a time with no rows. change, reach: scratch, one per burst of the span.
    """
    base = firsts[first]
    for s in range(firsts[last] - base):
        change[s] = f32(noise) * normal_quantile(uniform(key, base + s))
    for user in range(first, last):
        if firsts[user + 1] - firsts[user] < 2:
            continue
        excess = give = f32(0)
        for s in range(firsts[user], firsts[user + 1]):
            mass, pull = f32(penalty), -f32(penalty) * effect[s]
            for r in range(starts[s], starts[s + 1]):
                mass += precision[r]
                pull += precision[r] * residual[r]
            count = f32(starts[s + 1] - starts[s])
            change[s - base] = (pull + change[s - base] * math.sqrt(mass)) / mass
            reach[s - base] = count / mass
            excess += count * (effect[s] + change[s - base])
            give += count * reach[s - base]
        for s in range(firsts[user], firsts[user + 1]):
            moved = change[s - base] - reach[s - base] * excess / give
            effect[s] += moved
            for r in range(starts[s], starts[s + 1]):
                residual[r] -= moved
