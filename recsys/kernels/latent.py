"""Latent Gaussian targets, which turn ordinal and binary rows into ordinary regression rows."""

import math

from recsys.kernels.jit import Array, f32, f64, inline, kernel
from recsys.kernels.special import exp, log, normal, normal_quantile, uniform

_TERMS = 6  # exponentials drawn for a Pólya-Gamma variable; the rest of its series is its mean


@inline
def _interval(low: float, high: float) -> tuple[float, float, float, float, float]:
    """A standard normal between two bounds, mirrored if need be to stay in the accurate tail.

    Returns (sign of the mirror, mass below, mass inside, density at low, density at high).
    """
    sign = f32(-1) if low + high > 0 else f32(1)
    under, density_low = normal(min(sign * low, sign * high))
    upto, density_high = normal(max(sign * low, sign * high))
    if sign < 0:
        density_low, density_high = density_high, density_low
    return sign, under, max(upto - under, f32(1e-30)), density_low, density_high


@kernel
def cut_slopes(level: Array, cuts: Array, score: Array, weight: Array,
               low: Array, high: Array, sums: Array) -> None:  # fmt: skip
    """Sum, by level, the slopes of the log likelihood in the level's two cut points.

    A row's latent value is normal around `score` with variance 1, and lies between
    cuts[level] and cuts[level + 1]. low, high: (rows,) scratch.
    sums: (levels, 5) gains the weighted a, b, a², b² and ab, for slopes a (low) and b (high).
    """
    for r in range(len(level)):
        low[r], high[r] = cuts[level[r]], cuts[level[r] + 1]
    for r in range(len(level)):
        _, _, mass, density_low, density_high = _interval(low[r] - score[r], high[r] - score[r])
        scale = f32(1) / (mass + f32(1e-9))
        low[r], high[r] = -density_low * scale, density_high * scale
    for r in range(len(level)):
        k, a, b, count = level[r], f64(low[r]), f64(high[r]), weight[r]
        sums[k, 0] += count * a
        sums[k, 1] += count * b
        sums[k, 2] += count * a * a
        sums[k, 3] += count * b * b
        sums[k, 4] += count * a * b


@kernel
def ordinal_latent(key: int, level: Array, cuts: Array, score: Array,
                   weight: Array, high: Array, latent: Array) -> float:  # fmt: skip
    """Draw each row's latent value from its truncated normal; returns the weighted log loss.

    A row of weight n stands for n rows, so its draw has the spread of the mean of n draws.
    """
    for r in range(len(level)):
        latent[r], high[r] = cuts[level[r]], cuts[level[r] + 1]
    loss = f32(0)
    for r in range(len(level)):
        a, b = latent[r] - score[r], high[r] - score[r]
        sign, under, mass, density_low, density_high = _interval(a, b)
        draw = min(max(sign * normal_quantile(under + mass * uniform(key, r)), a), b)
        mean = min(max((density_low - density_high) / mass, a), b)
        latent[r] = score[r] + mean + (draw - mean) / math.sqrt(weight[r])
        loss -= weight[r] * log(mass)
    return loss


@kernel
def logistic_latent(key: int, noise: float, label: Array, score: Array, weight: Array,
                    latent: Array, precision: Array) -> float:  # fmt: skip
    """Pólya-Gamma precisions and their targets (Polson et al. 2013); returns the weighted log loss.

    With `noise` 0 each precision is its mean, and least squares on the result lowers the log loss.
    """
    loss = f32(0)
    for r in range(len(label)):
        size = max(abs(score[r]), f32(1e-2))
        decay = exp(-size)
        mean = (f32(1) - decay) / ((f32(1) + decay) * f32(2) * size)
        departure = f32(0)
        for k in range(_TERMS):
            rate = f32(2 * math.pi**2 * (k + 0.5) ** 2) + f32(0.5) * size * size
            departure -= (log(uniform(key, r * _TERMS + k)) + f32(1)) / rate
        count = weight[r]
        precision[r] = count * mean + f32(noise) * min(count, math.sqrt(count)) * departure
        latent[r] = count * (label[r] - f32(0.5)) / precision[r]
        margin = (f32(2) * label[r] - f32(1)) * score[r]
        loss += count * (log(f32(1) + decay) + max(-margin, f32(0)))
    return loss


@kernel
def mixture_below(score: Array, noise: Array, extra: Array, cuts: Array, shift: Array,
                  out: Array) -> None:  # fmt: skip
    """out[k, r] = the mean over draws d of P(latent < cuts[d, k] + shift[r]).

    The latent value is normal around score[d, r], with variance noise[d] + extra[r].
    """
    share = f32(1 / len(score))
    for d in range(len(score)):
        for k in range(cuts.shape[1]):
            cut, variance = cuts[d, k], noise[d]
            for r in range(score.shape[1]):
                z = (cut + shift[r] - score[d, r]) / math.sqrt(variance + extra[r])
                out[k, r] += share * normal(z)[0]
