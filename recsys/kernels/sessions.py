"""Time effects: a bias for each of a user's sessions.

Sessions are nested: each lies in a *parent* of the next longer scale. So the rows are summed once, from the shortest
scale up, and the biases are then drawn from the longest down, each scale handing its changes to the next.
"""

import math
from typing import NamedTuple

from recsys.kernels.jit import Array, f32, kernel
from recsys.kernels.special import normal_pair


class Sessions(NamedTuple):
    """Some users' sessions at one time scale, in order of user."""

    user_starts: Array  # (users + 1,) each user's first session
    rows: Array  # (sessions,) float32, the number in each
    parent: Array  # (sessions,) all 0 at the longest scale


@kernel
def add_to_sessions(session: Array, precision: Array, weighted_residual: Array, sums: Array) -> None:
    """Add two values of each row, or of each shorter session, to the (2, sessions) `sums` of its `session`."""
    for r in range(len(session)):
        sums[0, session[r]] += precision[r]
        sums[1, session[r]] += weighted_residual[r]


@kernel
def update_session_effects(sessions: Sessions, sums: Array, parent_change: Array, prior_precision: float, noise: float,
                           key: int, effect: Array, change: Array, covariance: Array) -> None:  # fmt: skip
    """Draw some users' session effects at one time scale.

    A user's effects are conditioned on averaging zero over their rows, which leaves the level to
    the user's own bias. With `noise` 0 each effect moves to its conditional mean.

    sums: (2, sessions), of the rows' precisions and precision-weighted residuals, before any scale was drawn.
    parent_change: (parents,), by how much the longer scales have since moved the scores of each parent's rows.
    effect: (sessions,).
    change: (sessions + 1,), which receives the same for each session, this scale included.
    covariance: (sessions,) scratch.
    """
    user_starts, rows, parent = sessions
    pairs = (len(effect) + 1) // 2
    for s in range(pairs):
        change[s], change[pairs + s] = normal_pair(key, s)
    for s in range(len(effect)):  # a loop of its own, so that the next is vectorised
        covariance[s] = parent_change[parent[s]]
    # Draw each effect freely.
    for s in range(len(effect)):
        variance = f32(1) / (f32(prior_precision) + sums[0, s])
        gradient = sums[1, s] - sums[0, s] * covariance[s] - f32(prior_precision) * effect[s]
        change[s] = variance * gradient + f32(noise) * math.sqrt(variance) * change[s]
        covariance[s] = rows[s] * variance  # of this effect with the sum of the effects over the user's rows
    # Condition the draws on that sum being zero.
    for user in range(len(user_starts) - 1):
        first, last = user_starts[user], user_starts[user + 1]
        user_sum = sum_variance = f32(0)
        for s in range(first, last):
            user_sum += rows[s] * (effect[s] + change[s])
            sum_variance += rows[s] * covariance[s]
        for s in range(first, last):
            change[s] -= covariance[s] * (user_sum / sum_variance)
        if last - first == 1:
            change[first] = 0  # exactly
    for s in range(len(effect)):
        effect[s] += change[s]
        change[s] += parent_change[parent[s]]
