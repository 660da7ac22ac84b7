"""Explicit float32 vectors for numba. LLVM lowers them to whatever registers the CPU has.

Vectors support `+`, `-` and `*`, with each other and with scalars on the left. They are read
from and written to the last axis of a C-contiguous array: `load(table, (row, column))`.
A kernel calls an intrinsic without its first parameter, `typing`, which numba supplies.
"""

import operator
from collections.abc import Callable, Container
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from recsys.kernels.instructions import (
    BYTE_POINTER,
    FAST_MATH,
    FLOAT,
    INT,
    address,
    broadcast,
    read,
    read_half,
    shuffle,
    to_float32,
    write,
)
from recsys.kernels.jit import LANES

_USUAL_WIDTHS = (16, 32, 64)
# The arguments of llvm.prefetch: for reading, into every level of cache, as data.
_PREFETCH_MODE = (INT(0), INT(3), INT(1))


class Vector(types.Type):
    """numba's type for `lanes` float32 numbers that are held in registers."""

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(name=f"float32x{lanes}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(FLOAT, vector.lanes))


def loadable(array: np.ndarray) -> np.ndarray:
    """Return the array as `load` takes it: float16, which numba lacks, is viewed as uint16."""
    return array.view(np.uint16) if array.dtype == np.float16 else array


def _define_load(lanes: int) -> Any:
    @intrinsic
    def load(typing: Any, array: Any, index: Any) -> Any:
        """Return the vector that starts at `array[index]`."""
        reader = {types.float32: read, types.uint16: read_half}.get(array.dtype)
        if reader is None or array.layout != "C":
            return None

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return reader(builder, address(context, builder, signature, args, lanes), lanes)

        return Vector(lanes)(array, index), emit

    return load


load = _define_load(LANES)
load8 = _define_load(8)
load4 = _define_load(4)


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector, starting at `array[index]`."""
    if array.dtype != types.float32 or array.layout != "C":
        return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        write(builder, address(context, builder, signature, args, vector.lanes), args[2])

    return types.void(array, index, vector), emit


@intrinsic
def zero(typing: Any) -> Any:
    """Return a vector of `LANES` zeros."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return ir.Constant(ir.VectorType(FLOAT, LANES), None)

    return Vector(LANES)(), emit


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """Return the sum of a vector's lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = args[0]
        lanes = vector.lanes
        while lanes > 1:
            lanes //= 2
            low = shuffle(builder, sums, sums, range(lanes))
            high = shuffle(builder, sums, sums, range(lanes, 2 * lanes))
            sums = builder.fadd(low, high)
        return builder.extract_element(sums, INT(0))

    return types.float32(vector), emit


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start moving the cache line of `array[index]` towards the core. The index may be out of bounds."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = builder.bitcast(address(context, builder, signature, args, lanes=0), BYTE_POINTER)
        function_type = ir.FunctionType(ir.VoidType(), [BYTE_POINTER, INT, INT, INT])
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=function_type)
        builder.call(function, [pointer, *_PREFETCH_MODE])

    return types.void(array, index), emit


def _define_arithmetic(instruction: str, *operators: Callable[[Any, Any], Any]) -> None:
    """Make the operators apply an LLVM instruction whenever their right operand is a vector."""

    def typing(context: Any) -> Any:
        return lambda left, right: right if isinstance(right, Vector) else None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left, right = signature.args
        first, second = args
        if not isinstance(left, Vector):
            first = broadcast(builder, to_float32(builder, first, left), right.lanes)
        return getattr(builder, instruction)(first, second, flags=FAST_MATH)

    # `overload` would be shorter, but compiles a function for each operator and pair of types.
    for symbol in operators:
        type_callable(symbol)(typing)
        lower_builtin(symbol, types.Any, Vector)(emit)


_define_arithmetic("fadd", operator.add, operator.iadd)
_define_arithmetic("fsub", operator.sub, operator.isub)
_define_arithmetic("fmul", operator.mul, operator.imul)


@intrinsic
def bits_of(typing: Any, value: Any) -> Any:
    """Return the bits of a float32 as an int32."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], INT)

    return types.int32(types.float32), emit


@intrinsic
def from_bits(typing: Any, value: Any) -> Any:
    """Return the float32 that has the bits of an int32."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], FLOAT)

    return types.float32(types.int32), emit


def hint(size: int, usual: Container[int], step: int = 1) -> tuple[int, ...]:
    """Return a size hint: an argument that gets a kernel compiled separately for each `usual` size.

    Loops over two or three vectors cost more in bookkeeping than in arithmetic, unless their
    length is known when compiling. numba compiles once for each type of argument, and a tuple's
    length is part of its type, so a hint is a tuple of `size // step` elements. The kernel hands it
    to `assume`. For any other size the hint is empty, which selects the kernel's general version.
    """
    return (step,) * (size // step) if size in usual else ()


def width_hint(width: int) -> tuple[int, ...]:
    """Return the size hint for the width of `V`."""
    return hint(width, _USUAL_WIDTHS, LANES)


@intrinsic
def assume(typing: Any, size: Any, size_hint: Any, step: Any) -> Any:
    """Promise the compiler that `size` equals `len(size_hint) * step`, unless the hint is empty."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        if len(size_hint):
            actual, _, unit = args
            promised = builder.mul(unit, unit.type(len(size_hint)))
            builder.assume(builder.icmp_signed("==", actual, promised))

    return types.void(types.intp, size_hint, types.intp), emit
