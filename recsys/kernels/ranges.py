"""Loops over a `range` of int64, for `lowering`: numba's own structures, in a fraction of its instructions."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import alloca_once_value

from recsys.kernels.instructions import pack, unpack

_INT64 = ir.IntType(64)


def make_range(context: Any, builder: Any, arguments: list[Any]) -> Any:
    """Return the start, stop and step that one to three arguments of `range` stand for."""
    if len(arguments) == 1:
        arguments = [_INT64(0), *arguments]
    if len(arguments) == 2:
        arguments = [*arguments, _INT64(1)]
    return pack(context, builder, types.range_state64_type, arguments)


def start_range(context: Any, builder: Any, bounds: Any) -> Any:
    """Return an iterator over a range. Its step is not checked, and must not be zero."""
    start, stop, step = unpack(builder, bounds)
    direction = builder.select(builder.icmp_signed("<", step, _INT64(0)), _INT64(-1), _INT64(1))
    distance = builder.add(builder.sub(stop, start), builder.sub(step, direction))
    count = builder.sdiv(distance, step)  # not positive if the range is empty
    members = [alloca_once_value(builder, start), stop, step, alloca_once_value(builder, count)]
    return pack(context, builder, types.range_iter64_type, members)


def advance_range(context: Any, builder: Any, pair_type: Any, iterator: Any) -> Any:
    """Return the iterator's next number and whether it has one, and move it on."""
    position, _, step, remaining = unpack(builder, iterator)
    number = builder.load(position)
    count = builder.load(remaining)
    has_number = builder.icmp_signed(">", count, _INT64(0))
    with builder.if_then(has_number):
        builder.store(builder.sub(count, _INT64(1), flags=["nsw"]), remaining)
        builder.store(builder.add(number, step), position)
    return pack(context, builder, pair_type, [number, has_number])
