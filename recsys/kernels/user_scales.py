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
def update_user_scales(key: int, shape: float, user_starts: Array, weight: Array, score: Array, square: Array,
                       latent: Array, scale: Array) -> None:  # fmt: skip
    """Draw each user's scale, and stretch the rows' latent values with it, so that each keeps its level.

    The square of a scale has a gamma prior with this `shape`, and a mean of 1.

    user_starts: (users + 1,), each user's first row.
    weight, score: (rows,).
    square, latent: (rows,), from `ordinal_latent`.
    scale: (users,).
    """
    for u in range(len(scale)):
        rows = weighted_square = weighted_product = f64(0)
        for r in range(user_starts[u], user_starts[u + 1]):
            rows += weight[r]
            weighted_square += weight[r] * square[r]
            weighted_product += weight[r] * latent[r] * score[r]
        old = f64(scale[u])
        power = rows + 2 * shape - 1
        quadratic = weighted_square / (old * old) + 2 * shape
        normal = normal_quantile(uniform(key, 2 * u))
        scale[u] = _next_scale(old, power, quadratic, weighted_product / old, normal, uniform(key, 2 * u + 1))
        stretch = f32(scale[u] / old)
        for r in range(user_starts[u], user_starts[u + 1]):
            latent[r] *= stretch
