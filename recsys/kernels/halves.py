"""Rounding to half precision, which numba lacks and NumPy does one number at a time."""

import numpy as np

from recsys.kernels.jit import Array, f32, i32, kernel
from recsys.kernels.simd import bits_of

_DROPPED_BITS = 13  # of the mantissa
_BIAS_CHANGE = 112 << 23  # of the exponent, in the bits of a float32
_INFINITY = 0x7C00
_SIGN = 0x8000
_LEAST_NORMAL = 2.0**-14
_LEAST_SUBNORMAL = 2.0**-24


@kernel
def _round_to_halves(values: Array, halves: Array) -> None:
    """Write the bits of the float16 nearest to each float32. Anything too large, or not a number, becomes infinite."""
    for i in range(len(values)):
        size = abs(values[i])
        bits = i32(bits_of(size) - _BIAS_CHANGE)
        is_odd = (bits >> _DROPPED_BITS) & 1  # ties go to the even neighbour
        normal = i32(bits + is_odd + ((1 << (_DROPPED_BITS - 1)) - 1)) >> _DROPPED_BITS
        subnormal = i32(np.rint(min(size, f32(_LEAST_NORMAL)) * f32(1 / _LEAST_SUBNORMAL)))
        magnitude = subnormal if size < f32(_LEAST_NORMAL) else i32(min(normal, _INFINITY))
        halves[i] = magnitude | ((bits_of(values[i]) >> 16) & _SIGN)


def as_halves(values: Array) -> Array:
    """Return single-precision values in half precision."""
    halves = np.empty(values.shape, np.float16)
    _round_to_halves(np.require(values, np.float32, ["C", "W"]).ravel(), halves.view(np.uint16).ravel())
    return halves
