"""The LLVM instructions behind `simd`, `tiles` and the indexing of arrays.

These functions run while a kernel is being compiled: they take and return LLVM values, and
append instructions to `builder`. They use llvmlite, and of numba only its types and their data models.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

from llvmlite import binding, ir
from numba import types

from recsys.kernels.numba_internals import emit_bounds_check, setting

FLOAT = ir.FloatType()
INT = ir.IntType(32)
BYTE_POINTER = ir.IntType(8).as_pointer()
FAST_MATH = ("contract", "reassoc", "nsz")
_INDEX = ir.IntType(types.intp.bitwidth)

# A float16 has 13 fewer bits of mantissa than a float32, 3 fewer of exponent, and a bias lower by 112.
_HALF_SHIFT = 13
_HALF_MASK = ~0x70000000
_HALF_SCALE = 2.0**112


def cpu_has(feature: str) -> bool:
    """Return whether the CPU that numba compiles for has a feature, by LLVM's name for it."""
    chosen = setting("CPU_FEATURES")
    if chosen is not None:
        return f"+{feature}" in chosen
    if feature.startswith("avx") and not setting("ENABLE_AVX", default=True):
        return False
    try:
        return bool(binding.get_host_cpu_features().get(feature))
    except RuntimeError:  # LLVM cannot tell on this platform
        return False


_CONVERTS_FLOAT16 = cpu_has("f16c")


def unpack(builder: Any, values: Any) -> list[Any]:
    """Return the members of a tuple."""
    return [builder.extract_value(values, i) for i in range(len(values.type.elements))]


def pack(context: Any, builder: Any, tuple_type: Any, members: Sequence[Any]) -> Any:
    """Return a tuple of this numba type, with zeros after the given members."""
    values = ir.Constant(context.get_value_type(tuple_type), None)
    for i, member in enumerate(members):
        values = builder.insert_value(values, member, i)
    return values


def to_float32(builder: Any, value: Any, value_type: Any) -> Any:
    """Convert a number of this numba type to float32."""
    if isinstance(value_type, types.Float):
        return builder.fptrunc(value, FLOAT)
    if isinstance(value_type, types.Integer) and value_type.signed:
        return builder.sitofp(value, FLOAT)
    return builder.uitofp(value, FLOAT)


def _to_index(builder: Any, value: Any, value_type: Any) -> Any:
    return builder.sext(value, _INDEX) if value_type.signed else builder.zext(value, _INDEX)


def address(context: Any, builder: Any, signature: Any, args: Any, lanes: int) -> Any:
    """Return a pointer to `array[index]`, for an intrinsic whose first arguments are an array and a tuple."""
    array_type, index_types = signature.args[:2]
    return element_pointer(context, builder, array_type, args[0], index_types, unpack(builder, args[1]), lanes)


def element_pointer(context: Any, builder: Any, array_type: Any, array: Any, index_types: Any, index: Sequence[Any],
                    lanes: int = 1) -> Any:  # fmt: skip
    """Return a pointer to `array[index]`, where the index has an integer for each axis.

    Under NUMBA_BOUNDSCHECK, the `lanes` elements from there must lie within the last axis.
    """
    member = partial(context.data_model_manager[array_type].get, builder, array)
    index = [_to_index(builder, part, index_types[axis]) for axis, part in enumerate(index)]
    if lanes and setting("BOUNDSCHECK"):
        shape = unpack(builder, member("shape"))
        for position, length in zip(index, shape, strict=True):
            emit_bounds_check(context, builder, position, length)
        emit_bounds_check(context, builder, builder.add(index[-1], _INDEX(lanes - 1)), shape[-1])

    data = member("data")
    if array_type.layout == "C":  # steps in elements, from the shape, which a size hint can make constant
        offset = index[0]
        for axis in range(1, len(index)):
            length = builder.extract_value(member("shape"), axis)
            offset = builder.add(builder.mul(offset, length), index[axis])
        return builder.gep(data, [offset])
    offset = _INDEX(0)
    for position, stride in zip(index, unpack(builder, member("strides")), strict=True):
        offset = builder.add(offset, builder.mul(position, stride))
    return builder.bitcast(builder.gep(builder.bitcast(data, BYTE_POINTER), [offset]), data.type)


def read(builder: Any, pointer: Any, lanes: int) -> Any:
    """Read a vector of float32 numbers."""
    return builder.load(builder.bitcast(pointer, ir.VectorType(FLOAT, lanes).as_pointer()), align=4)


def read_half(builder: Any, pointer: Any, lanes: int) -> Any:
    """Read a vector of finite float16 numbers as float32."""
    floats = ir.VectorType(FLOAT, lanes)
    bits = builder.load(builder.bitcast(pointer, ir.VectorType(ir.IntType(16), lanes).as_pointer()), align=2)
    if _CONVERTS_FLOAT16:
        return builder.fpext(builder.bitcast(bits, ir.VectorType(ir.HalfType(), lanes)), floats)
    # Without the instruction, LLVM would call a library that numba lacks, so the bits are moved by hand.
    ints = ir.VectorType(INT, lanes)
    shifted = builder.shl(builder.sext(bits, ints), ints([_HALF_SHIFT] * lanes))
    masked = builder.and_(shifted, ints([_HALF_MASK] * lanes))
    return builder.fmul(builder.bitcast(masked, floats), floats([_HALF_SCALE] * lanes))


def write(builder: Any, pointer: Any, vector: Any) -> None:
    """Write a vector of float32 numbers."""
    builder.store(vector, builder.bitcast(pointer, vector.type.as_pointer()), align=4)


def shuffle(builder: Any, left: Any, right: Any, order: Sequence[int]) -> Any:
    """Return the lanes that `order` picks from `left` followed by `right`."""
    return builder.shuffle_vector(left, right, ir.Constant(ir.VectorType(INT, len(order)), list(order)))


def broadcast(builder: Any, scalar: Any, lanes: int) -> Any:
    """Return a vector with the scalar in every lane."""
    single = builder.insert_element(ir.Constant(ir.VectorType(FLOAT, 1), None), scalar, INT(0))
    return shuffle(builder, single, single, [0] * lanes)
