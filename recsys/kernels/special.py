"""Branch-free float32 special functions and random numbers, which LLVM can vectorise.

The polynomials are least-squares fits on Chebyshev nodes, highest power first.
"""

import math

import numpy as np

from recsys.kernels.jit import Array, f32, i64, inline, kernel, u64
from recsys.kernels.simd import bits_of, from_bits

# fmt: off
_EXP2 = tuple(f32([0.00132669751, 0.00967546458, 0.0555074265, 0.240221217, 0.693146949, 1.00000007]))
_LOG1P = tuple(f32([0.0874405314, -0.14377505, 0.149491349, -0.165606753, 0.199569719, -0.250021542,
                    0.333341835, -0.49999987, 0.999999974]))
_MILLS = tuple(f32([0.0655962796, -0.388288028, 0.752736422, -0.527350882, 0.513386158, 0.0794086732,
                    0.260822807, 0.246841608, 0.250161042]))
_QUANTILE = tuple(f32([40.5605003, -187.532067, 376.831959, -432.779882, 314.9737, -153.074363,
                       51.8671108, -13.5035625, 3.91457819, 0.0294236675]))
_SINE = tuple(f32([0.0776576603, -0.598291286, 2.55007752, -5.16771008, 3.14159264]))  # of πx over x, in x²
_COSINE = tuple(f32([0.219689611, -1.33187657, 4.05841135, -4.93479283, 0.999999953]))  # of πx, in x²
# fmt: on

_LOG2_E = 1.442695041
_LN_2 = 0.6931471806
_NORMAL_PEAK = 0.3989422804  # 1 / √(2π)
_MOST_POWER = 100  # of two, that `exp` returns
_LEAST_TAIL = 1e-37  # still a normal float32

# The layout of a float32.
_MANTISSA_BITS = 23
_EXPONENT_BIAS = 127
_SQRT_HALF_BITS = 0x3F3504F3


@inline
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    value = f32(0)
    for i in range(len(coefficients)):
        value = value * x + coefficients[i]
    return value


@inline
def exp(x: float) -> float:
    """Return eˣ, held between 2⁻¹⁰⁰ and 2¹⁰⁰ so that products of it stay normal numbers."""
    power = min(max(x * f32(_LOG2_E), f32(-_MOST_POWER)), f32(_MOST_POWER))
    whole = np.floor(power + f32(0.5))
    return _polynomial(_EXP2, power - whole) * from_bits(np.int32((np.int32(whole) + _EXPONENT_BIAS) << _MANTISSA_BITS))


@inline
def log(x: float) -> float:
    """Return the logarithm of a positive number that is not subnormal."""
    exponent = np.int32((bits_of(x) - _SQRT_HALF_BITS) >> _MANTISSA_BITS)
    fraction = from_bits(np.int32(bits_of(x) - (exponent << _MANTISSA_BITS))) - f32(1)
    return fraction * _polynomial(_LOG1P, fraction) + f32(exponent) * f32(_LN_2)


@inline
def sigmoid(x: float) -> float:
    return f32(1) / (f32(1) + exp(-x))


@inline
def normal(x: float) -> tuple[float, float]:
    """Return the standard normal's distribution and density at x, relatively accurate in the lower tail."""
    density = exp(f32(-0.5) * x * x) * f32(_NORMAL_PEAK)
    t = f32(1) / (f32(1) + f32(0.25) * abs(x))
    tail = density * t * _polynomial(_MILLS, t)
    return (tail if x < 0 else f32(1) - tail), density


@inline
def normal_quantile(p: float) -> float:
    """Return the x below which the standard normal has probability p."""
    tail = max(min(p, f32(1) - p), f32(_LEAST_TAIL))
    root = math.sqrt(f32(-2) * log(tail))
    size = root - _polynomial(_QUANTILE, f32(1) / root)
    return -size if p < f32(0.5) else size


@inline
def random_bits(key: int, counter: int) -> int:
    """Return the `counter`-th output of SplitMix64 from `key`. It has no state, so threads cannot change it."""
    z = u64(key) + u64(counter) * u64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> u64(27))) * u64(0x94D049BB133111EB)
    return z ^ (z >> u64(31))


@inline
def _fraction(bits: int) -> float:
    """Return the top 23 of 64 bits as a number strictly between 0 and 1."""
    mantissa = np.int32(bits >> u64(64 - _MANTISSA_BITS))
    return (f32(mantissa) + f32(0.5)) * f32(1 / (1 << _MANTISSA_BITS))


@inline
def uniform(key: int, counter: int) -> float:
    """Return a random number strictly between 0 and 1."""
    return _fraction(random_bits(key, counter))


@inline
def normal_pair(key: int, counter: int) -> tuple[float, float]:
    """Return two independent standard normal numbers, for about the cost of one quantile (Box and Muller 1958)."""
    bits = random_bits(key, counter)
    radius = math.sqrt(f32(-2) * log(_fraction(bits)))
    turns = _fraction(bits << u64(32)) - f32(0.5)
    # These are of half the angle, which needs shorter polynomials.
    sine = turns * _polynomial(_SINE, turns * turns)
    cosine = _polynomial(_COSINE, turns * turns)
    return radius * (cosine - sine) * (cosine + sine), radius * f32(2) * sine * cosine


@inline
def below(key: int, counter: int, count: int) -> int:
    """Return a random whole number from 0 to `count` - 1, for `count` under 2³²."""
    return i64(((random_bits(key, counter) >> u64(32)) * u64(count)) >> u64(32))


@kernel
def fill_normal(key: int, first: int, out: Array) -> None:
    """Fill `out` with the standard normal numbers `first`, `first` + 1, ... of the stream `key`."""
    for i in range(len(out)):
        out[i] = normal_quantile(uniform(key, first + i))
