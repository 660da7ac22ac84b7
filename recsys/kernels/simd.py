"""Explicit float32 vectors for numba. LLVM lowers them to whatever registers the CPU has.

Vectors support `+`, `-` and `*`, with each other and with scalars on the left. They are read
from and written to the last axis of a C-contiguous array: `load(table, (row, column))`.
"""

import operator
from collections.abc import Callable, Container
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, models, overload, register_model

from recsys.kernels.jit import LANES

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_FLAGS = ("contract", "reassoc", "nsz")
_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES

# Rows of a Gram matrix accumulated at once: as many vectors as stay in registers.
TILE = 8 if "+avx512f" in _FEATURES else 4


class Vector(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(name=f"float32x{lanes}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(_FLOAT, kind.lanes))


def _address(context: Any, builder: Any, signature: Any, args: Any, lanes: int) -> Any:
    """A pointer to `lanes` elements at `args[0][args[1]]`, checked under NUMBA_BOUNDSCHECK."""
    kind, index_kind = signature.args[:2]
    array = context.make_array(kind)(context, builder, args[0])
    index = [
        context.cast(builder, value, source, types.intp)
        for value, source in zip(cgutils.unpack_tuple(builder, args[1]), index_kind, strict=True)
    ]
    if config.BOUNDSCHECK and lanes:
        last = [*index[:-1], builder.add(index[-1], index[-1].type(lanes - 1))]
        for position in (index, last):
            cgutils.get_item_pointer(context, builder, kind, array, position, boundscheck=True)
    return cgutils.get_item_pointer(context, builder, kind, array, index)


def _is_table(array: Any) -> bool:
    return array.dtype == types.float32 and array.layout == "C"


def _read(builder: Any, pointer: Any, lanes: int) -> Any:
    return builder.load(builder.bitcast(pointer, ir.VectorType(_FLOAT, lanes).as_pointer()), align=4)


def _read_half(builder: Any, pointer: Any, lanes: int) -> Any:
    """Finite float16 numbers. Without the instruction for it, LLVM would call a library that numba lacks."""
    floats, ints = ir.VectorType(_FLOAT, lanes), ir.VectorType(_INT, lanes)
    bits = builder.load(builder.bitcast(pointer, ir.VectorType(ir.IntType(16), lanes).as_pointer()), align=2)
    if "+f16c" in _FEATURES:
        return builder.fpext(builder.bitcast(bits, ir.VectorType(ir.HalfType(), lanes)), floats)
    moved = builder.and_(builder.shl(builder.sext(bits, ints), ints([13] * lanes)), ints([~0x70000000] * lanes))
    return builder.fmul(builder.bitcast(moved, floats), floats([2.0**112] * lanes))  # rebiases the exponent


def _write(builder: Any, pointer: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=4)


def _shuffle(builder: Any, left: Any, right: Any, order: Any) -> Any:
    return builder.shuffle_vector(left, right, ir.Constant(ir.VectorType(_INT, len(order)), list(order)))


def _broadcast(builder: Any, scalar: Any, lanes: int) -> Any:
    single = builder.insert_element(ir.Constant(ir.VectorType(_FLOAT, 1), None), scalar, _INT(0))
    return _shuffle(builder, single, single, [0] * lanes)


def loadable(array: np.ndarray) -> np.ndarray:
    """numba has no float16, so `load` takes such an array as uint16."""
    return array.view(np.uint16) if array.dtype == np.float16 else array


def _loader(lanes: int) -> Any:
    @intrinsic
    def load(typing: Any, array: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return (_read_half if is_half else _read)(
                builder, _address(context, builder, signature, args, lanes), lanes
            )

        is_half = array.dtype == types.uint16 and array.layout == "C"
        return (Vector(lanes)(array, index), emit) if _is_table(array) or is_half else None

    return load


load, load8, load4 = _loader(LANES), _loader(8), _loader(4)


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _write(builder, _address(context, builder, signature, args, vector.lanes), args[2])

    return (types.void(array, index, vector), emit) if _is_table(array) else None


@intrinsic
def zero(typing: Any) -> Any:
    return Vector(LANES)(), lambda *_: ir.Constant(ir.VectorType(_FLOAT, LANES), None)


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of a vector's lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value, lanes = args[0], vector.lanes
        while lanes > 1:
            lanes //= 2
            low = _shuffle(builder, value, value, range(lanes))
            value = builder.fadd(low, _shuffle(builder, value, value, range(lanes, 2 * lanes)))
        return builder.extract_element(value, _INT(0))

    return types.float32(vector), emit


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start moving the cache line of `array[index]` towards the core."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = builder.bitcast(_address(context, builder, signature, args, 0), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [pointer, _INT(0), _INT(3), _INT(1)])

    return types.void(array, index), emit


def _arithmetic(instruction: str, *symbols: Callable[[Any, Any], Any]) -> None:
    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            first = args[0]
            if not isinstance(left, Vector):
                first = _broadcast(builder, context.cast(builder, first, left, types.float32), right.lanes)
            return getattr(builder, instruction)(first, args[1], flags=_FLAGS)

        return right(left, right), emit

    def choose(left: Any, right: Any) -> Any:
        def call(left: Any, right: Any) -> Any:
            return apply(left, right)

        return call if isinstance(right, Vector) else None

    for symbol in symbols:
        overload(symbol, jit_options={"forceinline": True})(choose)


_arithmetic("fadd", operator.add, operator.iadd)
_arithmetic("fsub", operator.sub, operator.isub)
_arithmetic("fmul", operator.mul, operator.imul)


@intrinsic
def zero_tile(typing: Any) -> Any:
    """TILE vectors of zeros."""
    tile = types.UniTuple(Vector(LANES), TILE)
    return tile(), lambda context, *_: context.get_constant_null(tile)


@intrinsic
def add_outer(typing: Any, array: Any, index: Any, vector: Any, tile: Any) -> Any:
    """`tile` plus the outer product of the TILE scalars at `array[index]` with `vector`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = _address(context, builder, signature, args, TILE)
        rows = []
        for i, row in enumerate(cgutils.unpack_tuple(builder, args[3])):
            scalar = _broadcast(builder, builder.load(builder.gep(first, [_INT(i)])), LANES)
            rows.append(builder.fadd(row, builder.fmul(scalar, args[2], flags=_FLAGS), flags=_FLAGS))
        return context.make_tuple(builder, tile, rows)

    return tile(array, index, vector, tile), emit


@intrinsic
def transpose_quads(typing: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Four vectors, seen as a 4 × 4 matrix of 4-lane cells, transposed."""
    result = types.UniTuple(a, 4)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def pick(left: Any, right: Any, cells: tuple[int, ...]) -> Any:
            return _shuffle(builder, left, right, [4 * cell + lane for cell in cells for lane in range(4)])

        halves = [
            (pick(args[0], args[1], cells), pick(args[2], args[3], cells)) for cells in ((0, 1, 4, 5), (2, 3, 6, 7))
        ]
        rows = [pick(*half, cells) for half in halves for cells in ((0, 2, 4, 6), (1, 3, 5, 7))]
        return context.make_tuple(builder, result, rows)

    return result(a, b, c, d), emit


@intrinsic
def bits_of(typing: Any, value: Any) -> Any:
    return types.int32(types.float32), lambda _, builder, __, args: builder.bitcast(args[0], _INT)


@intrinsic
def from_bits(typing: Any, value: Any) -> Any:
    return types.float32(types.int32), lambda _, builder, __, args: builder.bitcast(args[0], _FLOAT)


def hint(size: int, usual: Container[int], step: int = 1) -> tuple[int, ...]:
    """An argument for `assume`, which makes numba compile a kernel apart for each of the `usual` sizes.

    Loops over two or three vectors cost more in bookkeeping than in arithmetic, unless their
    length is known when compiling. A tuple's length is part of its type, so it carries the size.
    """
    return (step,) * (size // step) if size in usual else ()


def width_hint(width: int) -> tuple[int, ...]:
    return hint(width, (16, 32, 64), LANES)


@intrinsic
def assume(typing: Any, size: Any, given: Any, step: Any) -> Any:
    """Tell the compiler the `size` that a `hint` stands for, if any."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        if len(given):
            builder.assume(builder.icmp_signed("==", args[0], builder.mul(args[2], args[2].type(len(given)))))

    return types.void(types.intp, given, types.intp), emit
