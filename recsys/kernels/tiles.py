"""Small matrices that stay in registers, as tuples of SIMD vectors."""

from typing import Any

from numba import types
from numba.extending import intrinsic

from recsys.kernels.instructions import FAST_MATH, INT, address, broadcast, cpu_has, pack, read, shuffle, unpack
from recsys.kernels.jit import LANES
from recsys.kernels.simd import Vector

# Rows of a Gram matrix accumulated at once: as many vectors as stay in registers.
TILE = 8 if cpu_has("avx512f") else 4
CORNER = LANES // 2  # the side of a square tile of half vectors
QUAD = 4  # a vector is also seen as four quads of four lanes


def _define_zeros(rows: int, lanes: int) -> Any:
    @intrinsic
    def zeros(typing: Any) -> Any:
        """Return a tile of zeros."""
        tile = types.UniTuple(Vector(lanes), rows)

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return pack(context, builder, tile, [])

        return tile(), emit

    return zeros


zero_tile = _define_zeros(TILE, LANES)
zero_corner = _define_zeros(CORNER, CORNER)


@intrinsic
def add_outer(typing: Any, array: Any, index: Any, vector: Any, tile: Any) -> Any:
    """Return `tile` plus an outer product: of a scalar for each of its rows, from `array[index]` on, with `vector`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = address(context, builder, signature, args, len(tile))
        rows = []
        for i, row in enumerate(unpack(builder, args[3])):
            scalar = broadcast(builder, builder.load(builder.gep(first, [INT(i)])), vector.lanes)
            product = builder.fmul(scalar, args[2], flags=FAST_MATH)
            rows.append(builder.fadd(row, product, flags=FAST_MATH))
        return pack(context, builder, tile, rows)

    return tile(array, index, vector, tile), emit


@intrinsic
def zero_strip(typing: Any, like: Any) -> Any:
    """Return a vector of zeros for each element of a tuple."""
    strip = types.UniTuple(Vector(LANES), len(like))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return pack(context, builder, strip, [])

    return strip(like), emit


@intrinsic
def add_strip(typing: Any, array: Any, index: Any, multiple: Any, strip: Any) -> Any:
    """Return `strip` plus a float32 `multiple` of as many vectors, which lie side by side from `array[index]` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = address(context, builder, signature, args, LANES * len(strip))
        factor = broadcast(builder, args[2], LANES)
        sums = []
        for i, before in enumerate(unpack(builder, args[3])):
            vector = read(builder, builder.gep(first, [INT(LANES * i)]), LANES)
            sums.append(builder.fadd(before, builder.fmul(factor, vector, flags=FAST_MATH), flags=FAST_MATH))
        return pack(context, builder, strip, sums)

    return strip(array, index, types.float32, strip), emit


@intrinsic
def transpose_quads(typing: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Return the transpose of four vectors, seen as a 4 × 4 matrix of quads."""
    result = types.UniTuple(a, QUAD)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def pick(left: Any, right: Any, quads: tuple[int, ...]) -> Any:
            return shuffle(builder, left, right, [QUAD * quad + lane for quad in quads for lane in range(QUAD)])

        rows = []
        for two_columns in ((0, 1, 4, 5), (2, 3, 6, 7)):
            upper = pick(args[0], args[1], two_columns)
            lower = pick(args[2], args[3], two_columns)
            rows.append(pick(upper, lower, (0, 2, 4, 6)))
            rows.append(pick(upper, lower, (1, 3, 5, 7)))
        return pack(context, builder, result, rows)

    return result(a, b, c, d), emit
