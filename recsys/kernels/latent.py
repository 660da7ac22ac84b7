"""Latent Gaussian targets, which turn ordinal and binary rows into ordinary regression rows."""

import math

from recsys.kernels.jit import Array, f32, f64, inline, kernel
from recsys.kernels.special import exp, log, normal, normal_quantile, uniform

_TERMS = 6  # exponentials drawn for a Pólya-Gamma variable; the rest of its series is its mean
_LEAST_PROBABILITY = 1e-30  # keeps logarithms and quotients finite
_SLOPE_DAMPING = 1e-9  # added to a probability, so that a hopeless row has no slope
_LEAST_SCORE = 1e-2  # in magnitude; the Pólya-Gamma mean is 0 / 0 at a score of zero


@inline
def _interval(low: float, high: float) -> tuple[float, float, float, float, float]:
    """Measure a standard normal between two bounds, mirrored if need be to stay in the accurate tail.

    Return the sign (-1 if mirrored), the probabilities under and inside the mirrored interval,
    and the densities at `low` and at `high`.
    """
    sign = f32(-1) if low + high > 0 else f32(1)
    under, density_low = normal(min(sign * low, sign * high))
    upto, density_high = normal(max(sign * low, sign * high))
    if sign < 0:
        density_low, density_high = density_high, density_low
    return sign, under, max(upto - under, f32(_LEAST_PROBABILITY)), density_low, density_high


@inline
def truncated_mean(low: float, high: float) -> float:
    """Return the mean of a standard normal between two bounds."""
    _, _, inside, density_low, density_high = _interval(low, high)
    return min(max((density_low - density_high) / inside, low), high)


@inline
def _bounds(level: Array, cuts: Array, scale: Array, low: Array, high: Array) -> None:
    """Look up each row's bounds. This is a loop of its own, so that the loops that use them are vectorised."""
    for r in range(len(level)):
        low[r] = scale[r] * cuts[level[r]]
        high[r] = scale[r] * cuts[level[r] + 1]


@kernel
def cut_slopes(level: Array, cuts: Array, scale: Array, score: Array, weight: Array,
               low: Array, high: Array, log_chance: Array, sums: Array) -> None:  # fmt: skip
    """Sum, by level, the log likelihood and its slopes in the level's two cut points.

    A row's latent value is normal around `score` with variance 1, and lies between its `scale` times cuts[level]
    and its `scale` times cuts[level + 1].

    level, scale, score, weight: (rows,).
    cuts: (levels + 1,).
    low, high, log_chance: (rows,) scratch.
    sums: (levels, 6), which gains the weighted a, b, a², b², ab and log likelihood, for slopes a (low) and b (high).
    """
    _bounds(level, cuts, scale, low, high)
    for r in range(len(level)):
        _, _, inside, density_low, density_high = _interval(low[r] - score[r], high[r] - score[r])
        factor = scale[r] / (inside + f32(_SLOPE_DAMPING))
        low[r], high[r] = -density_low * factor, density_high * factor
        log_chance[r] = inside
    for r in range(len(level)):  # a loop of its own, for the reason that `ordinal_latent` gives
        log_chance[r] = log(log_chance[r])
    for r in range(len(level)):
        k = level[r]
        a, b = f64(low[r]), f64(high[r])
        row_weight = f64(weight[r])
        sums[k, 0] += row_weight * a
        sums[k, 1] += row_weight * b
        sums[k, 2] += row_weight * a * a
        sums[k, 3] += row_weight * b * b
        sums[k, 4] += row_weight * a * b
        sums[k, 5] += row_weight * log_chance[r]


@kernel
def ordinal_latent(key: int, level: Array, cuts: Array, scale: Array, score: Array,
                   weight: Array, scratch: Array, latent: Array) -> float:  # fmt: skip
    """Draw each row's latent value from its truncated normal, and return the weighted log loss.

    A row of weight n stands for n rows, so its draw has the spread of the mean of n draws.

    level, scale, score, weight: (rows,), as for `cut_slopes`.
    cuts: (levels + 1,).
    scratch: (3, rows), whose first line receives the square of a single draw.
    latent: (rows,), which receives the draws.
    """
    square, low, high = scratch[0], scratch[1], scratch[2]
    _bounds(level, cuts, scale, low, high)
    # Each step is a long chain of arithmetic. In loops of their own, the processor overlaps those of several rows.
    inside = square
    signed_chance = latent
    for r in range(len(level)):
        signed_chance[r] = uniform(key, r)
    for r in range(len(level)):
        sign, under, inside[r], _, _ = _interval(low[r] - score[r], high[r] - score[r])
        signed_chance[r] = sign * (under + inside[r] * signed_chance[r])
    loss = f32(0)
    weighted_rows = 0
    for r in range(len(level)):
        loss -= weight[r] * log(inside[r])
        weighted_rows += weight[r] != 1
        mirrored = normal_quantile(abs(signed_chance[r]))
        draw = mirrored if signed_chance[r] > 0 else -mirrored
        latent[r] = min(max(score[r] + draw, low[r]), high[r])
        square[r] = latent[r] * latent[r]
    if weighted_rows:
        for r in range(len(level)):
            mean = score[r] + truncated_mean(low[r] - score[r], high[r] - score[r])
            latent[r] = mean + (latent[r] - mean) / math.sqrt(weight[r])
    return loss


@kernel
def logistic_latent(key: int, noise: float, label: Array, score: Array, weight: Array,
                    latent: Array, precision: Array) -> float:  # fmt: skip
    """Draw Pólya-Gamma precisions and their targets (Polson et al. 2013), and return the weighted log loss.

    With `noise` 0 each precision is its mean, and least squares on the result lowers the log loss.

    label, score, weight: (rows,), with labels of 0 and 1.
    latent, precision: (rows,), which receive the targets and their precisions.
    """
    loss = f32(0)
    for r in range(len(label)):
        size = max(abs(score[r]), f32(_LEAST_SCORE))
        odds = exp(-size)
        mean = (f32(1) - odds) / ((f32(1) + odds) * f32(2) * size)
        departure = f32(0)
        for k in range(_TERMS):
            rate = f32(2 * math.pi**2 * (k + 0.5) ** 2) + f32(0.5) * size * size
            departure -= (log(uniform(key, r * _TERMS + k)) + f32(1)) / rate
        row_weight = weight[r]
        precision[r] = row_weight * mean + f32(noise) * min(row_weight, math.sqrt(row_weight)) * departure
        latent[r] = row_weight * (label[r] - f32(0.5)) / precision[r]
        margin = (f32(2) * label[r] - f32(1)) * score[r]
        loss += row_weight * (log(f32(1) + odds) + max(-margin, f32(0)))
    return loss


@kernel
def mixture_below(score: Array, noise: Array, row_variance: Array, cuts: Array, shift: Array,
                  out: Array) -> None:  # fmt: skip
    """Add to out[k, r] the mean over draws d of P(latent < cuts[d, k] + shift[r]).

    The latent value is normal around score[d, r], with variance noise[d] + row_variance[r].

    score: (draws, rows).
    noise: (draws,).
    row_variance, shift: (rows,).
    cuts: (draws, cuts).
    out: (cuts, rows) zeros.
    """
    share = f32(1 / len(score))
    for d in range(len(score)):
        for k in range(cuts.shape[1]):
            cut = cuts[d, k]
            variance = noise[d]
            for r in range(score.shape[1]):
                z = (cut + shift[r] - score[d, r]) / math.sqrt(variance + row_variance[r])
                out[k, r] += share * normal(z)[0]
