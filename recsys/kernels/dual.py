"""The dual form of one feature's regression, which is cheaper where it has fewer rows than factors.

Many features share one prior, so its covariance is worked out once. A draw from that prior is then conditioned on
the rows one at a time, as in a Kalman filter, each with noise of its own (Matheron's rule). The rows come as
`normal_equations` gathers them. Row m's gain lies in gains[m], with its bias's part in scalars[_BIAS_GAIN, m].
"""

import math
from typing import NamedTuple

from recsys.kernels.cholesky import BIAS_REGRESSOR, FORWARD, INVERSE, NOISE, TARGET, dot
from recsys.kernels.jit import LANES, Array, f32, inline
from recsys.kernels.normal_equations import GaussianPriors
from recsys.kernels.simd import load, store, total, zero

_BIAS_GAIN = FORWARD
_INVERSE_VARIANCE = INVERSE  # of each row's target, given the rows before it
_MOST_VARIANCE = 300  # of a row's score, in units of its noise; beyond it, single precision would lose too much


class Covariances(NamedTuple):
    """The inverses of some priors' precision matrices.

    Both arrays are (kinds, width + 2, width + LANES). They have a row for each factor and one for the bias, with the
    factors' columns. The last row holds the bias's column.
    """

    matrix: Array
    root: Array  # its rows, times standard normal numbers, sum to a draw
    most_rows: int  # of a feature that is solved in the dual form; at most LANES - 1


@inline
def _combine(matrices: Array, kind: int, weights: Array, m: int, bias_weight: float, scale: float,
             out: Array, line: int) -> float:  # fmt: skip
    """Sum a matrix's rows, times weights[m] and `bias_weight` and `scale`, into out[line]. Return the bias's part."""
    width = out.shape[1]
    bias = zero()
    for c in range(0, width, LANES):
        even = bias_weight * load(matrices, (kind, width, c))
        odd = zero()
        for j in range(0, width, 2):  # two sums overlap
            even += weights[m, j] * load(matrices, (kind, j, c))
            odd += weights[m, j + 1] * load(matrices, (kind, j + 1, c))
        store(out, (line, c), scale * (even + odd))
    for c in range(0, width, LANES):
        bias += load(weights, (m, c)) * load(matrices, (kind, width + 1, c))
    return scale * (total(bias) + bias_weight * matrices[kind, width + 1, width])


@inline
def _score(regressors: Array, m: int, scalars: Array, vectors: Array, line: int, bias: float) -> float:
    """Return what vectors[line] and `bias` add to the score of row m."""
    return dot(regressors, m, vectors, line, 0) + scalars[BIAS_REGRESSOR, m] * bias


@inline
def _add_multiple(vectors: Array, line: int, multiple: float, other: int) -> None:
    for c in range(0, vectors.shape[1], LANES):
        store(vectors, (line, c), load(vectors, (line, c)) + multiple * load(vectors, (other, c)))


@inline
def find_gains(feature: int, count: int, prior: GaussianPriors, covariances: Covariances,
               regressors: Array, gains: Array, scalars: Array) -> bool:  # fmt: skip
    """Find each row's gain, given the rows before it. Return false if the prior is too wide for this form."""
    scale = f32(1) / prior.strength[feature]
    for m in range(count):
        bias_regressor = scalars[BIAS_REGRESSOR, m]
        bias_gain = _combine(covariances.matrix, prior.kind[feature], regressors, m, bias_regressor, scale, gains, m)
        scalars[_BIAS_GAIN, m] = bias_gain
        if not _score(regressors, m, scalars, gains, m, bias_gain) < _MOST_VARIANCE:
            return False
    for m in range(count):
        inverse_variance = f32(1) / (f32(1) + _score(regressors, m, scalars, gains, m, scalars[_BIAS_GAIN, m]))
        scalars[_INVERSE_VARIANCE, m] = inverse_variance
        for later in range(m + 1, count):
            overlap = inverse_variance * _score(regressors, later, scalars, gains, m, scalars[_BIAS_GAIN, m])
            _add_multiple(gains, later, -overlap, m)
            scalars[_BIAS_GAIN, later] -= overlap * scalars[_BIAS_GAIN, m]
    return True


@inline
def solve_dual(feature: int, count: int, has_noise: bool, prior: GaussianPriors, covariances: Covariances,
               regressors: Array, gains: Array, scalars: Array) -> float:  # fmt: skip
    """Return the bias, and leave the vector in regressors[0].

    scalars[NOISE] has a normal number for each factor, then one for the bias, then one for each row.
    """
    width = gains.shape[1]
    vector = count  # the first free line of `gains`
    bias = prior.mean[feature, width]
    for c in range(0, width, LANES):
        store(gains, (vector, c), load(prior.mean, (feature, c)))
    if has_noise:
        scale = f32(1) / math.sqrt(prior.strength[feature])
        root, kind = covariances.root, prior.kind[feature]
        bias += _combine(root, kind, scalars, NOISE, scalars[NOISE, width], scale, gains, vector + 1)
        _add_multiple(gains, vector, f32(1), vector + 1)
    for m in range(count):
        error = scalars[TARGET, m] + scalars[NOISE, width + 1 + m] - _score(regressors, m, scalars, gains, vector, bias)
        step = error * scalars[_INVERSE_VARIANCE, m]
        _add_multiple(gains, vector, step, m)
        bias += step * scalars[_BIAS_GAIN, m]
    for c in range(0, width, LANES):
        store(regressors, (0, c), load(gains, (vector, c)))
    return bias
