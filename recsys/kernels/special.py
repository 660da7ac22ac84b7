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
# fmt: on
_SQRT_HALF_BITS = 0x3F3504F3


@inline
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    value = f32(0)
    for i in range(len(coefficients)):
        value = value * x + coefficients[i]
    return value


@inline
def exp(x: float) -> float:
    """eˣ, held between 2⁻¹⁰⁰ and 2¹⁰⁰ so that products of it stay normal numbers."""
    power = min(max(x * f32(1.442695041), f32(-100)), f32(100))
    whole = np.floor(power + f32(0.5))
    return _polynomial(_EXP2, power - whole) * from_bits(np.int32((np.int32(whole) + 127) << 23))


@inline
def log(x: float) -> float:
    """The logarithm of a positive normal number."""
    exponent = np.int32((bits_of(x) - _SQRT_HALF_BITS) >> 23)
    fraction = from_bits(np.int32(bits_of(x) - (exponent << 23))) - f32(1)
    return fraction * _polynomial(_LOG1P, fraction) + f32(exponent) * f32(0.6931471806)


@inline
def sigmoid(x: float) -> float:
    return f32(1) / (f32(1) + exp(-x))


@inline
def normal(x: float) -> tuple[float, float]:
    """The standard normal's (distribution, density) at x, relatively accurate in the lower tail."""
    density = exp(f32(-0.5) * x * x) * f32(0.3989422804)
    t = f32(1) / (f32(1) + f32(0.25) * abs(x))
    tail = density * t * _polynomial(_MILLS, t)
    return (tail if x < 0 else f32(1) - tail), density


@inline
def normal_quantile(p: float) -> float:
    root = math.sqrt(f32(-2) * log(max(min(p, f32(1) - p), f32(1e-37))))
    size = root - _polynomial(_QUANTILE, f32(1) / root)
    return -size if p < f32(0.5) else size


@inline
def random_bits(key: int, counter: int) -> int:
    """The `counter`-th output of SplitMix64 from `key`: no state, so no dependence on threads."""
    z = u64(key) + u64(counter) * u64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> u64(27))) * u64(0x94D049BB133111EB)
    return z ^ (z >> u64(31))


@inline
def uniform(key: int, counter: int) -> float:
    """A number strictly between 0 and 1."""
    return (f32(np.int32(random_bits(key, counter) >> u64(41))) + f32(0.5)) * f32(2.0**-23)


@inline
def below(key: int, counter: int, count: int) -> int:
    """A whole number from 0 to `count` - 1, for `count` under 2³²."""
    return i64(((random_bits(key, counter) >> u64(32)) * u64(count)) >> u64(32))


@kernel
def fill_normal(key: int, first: int, out: Array) -> None:
    """Standard normal numbers `first`, `first` + 1, ... of the stream `key`."""
    for i in range(len(out)):
        out[i] = normal_quantile(uniform(key, first + i))
