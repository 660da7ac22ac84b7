"""Drawing the factor by which each user stretches the cut points between the rating levels."""

import math

from recsys.kernels.jit import Array, f32, f64, inline, kernel
from recsys.kernels.special import normal_quantile, uniform


@inline
def _next_scale(scale: float, power: float, quadratic: float, linear: float, normal: float, chance: float) -> float:
    """Take a Metropolis-Hastings step for the density s^power · exp(linear·s − quadratic·s² / 2).

    The proposal is a normal at the mode, with the curvature of the density's tail, so that it can reach every s.
    """
    mode = (linear + math.sqrt(linear * linear + 4 * quadratic * power)) / (2 * quadratic)
    proposed = mode + normal / math.sqrt(quadratic)
    if proposed <= 0:
        return scale
    log_ratio = power * (math.log(proposed / scale) - (proposed - scale) / mode)
    return proposed if log_ratio > math.log(chance) else scale


@kernel
def update_user_scales(key: int, shape: float, user: Array, weight: Array, score: Array, square: Array,
                       latent: Array, scale: Array, sums: Array) -> None:  # fmt: skip
    """Draw each user's scale, and stretch the rows' latent values with it, so that each keeps its level.

    The square of a scale has a gamma prior with this `shape`, and a mean of 1.

    user, weight, score: (rows,).
    square, latent: (rows,), from `ordinal_latent`.
    scale: (users,).
    sums: (users, 3) zeros.
    """
    for r in range(len(user)):
        sums[user[r], 0] += weight[r]
        sums[user[r], 1] += weight[r] * square[r]
        sums[user[r], 2] += weight[r] * latent[r] * score[r]
    for u in range(len(scale)):
        old = f64(scale[u])
        power = sums[u, 0] + 2 * shape - 1
        quadratic = sums[u, 1] / old**2 + 2 * shape
        linear = sums[u, 2] / old
        normal = normal_quantile(uniform(key, 2 * u))
        scale[u] = _next_scale(old, power, quadratic, linear, normal, uniform(key, 2 * u + 1))
        sums[u, 0] = scale[u] / old
    for r in range(len(user)):
        latent[r] *= f32(sums[user[r], 0])
