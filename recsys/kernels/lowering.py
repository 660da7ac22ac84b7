"""From numba's instructions to LLVM's, for `pipeline`. All of it rests on numba's private parts.

The time to compile grows with the number of instructions. numba writes many that only move values through the stack,
and leaves it to LLVM to remove them, so what kernels use most is written directly here.
"""

import operator
from collections import Counter
from copy import copy
from functools import cache
from typing import Any

from numba import types
from numba.core.imputils import user_function
from numba.core.ir import Assign
from numba.core.lowering import Lower
from numba.extending import models, register_model, unbox
from numba.np.arrayobj import load_item, store_item

from recsys.kernels.instructions import element_pointer, unpack
from recsys.kernels.ranges import advance_range, make_range, start_range

# numba has faster code for these when one operand is a constant.
_SPECIALISED_OPERATORS = (operator.pow, operator.ipow)
_COMPOSITES = (types.Array, types.BaseTuple)
# How the second argument must compare with the first to be the result.
_BEATS = {min: operator.lt, max: operator.gt}


@cache
def _signature(context: Any, function: Any, argument_types: tuple[Any, ...]) -> Any:
    """Return the version of a built-in function that suits these types. numba would search again for each use."""
    return context.resolve_function_type(function, argument_types, {})


def _is_min_or_max(function: Any, argument_types: Any) -> bool:
    """Return whether this is a call of `min` or `max` on two numbers."""
    if not isinstance(function, types.Function) or function.typing_key not in _BEATS:
        return False
    return len(argument_types) == 2 and all(isinstance(side, types.Number) for side in argument_types)


class TypingContext:
    """Stands for numba's typing context, with less to compile and to search for."""

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, args: Any, keywords: Any) -> Any:
        if isinstance(function, types.Dispatcher):  # numba would compile a helper again for each constant argument
            args = tuple(map(types.unliteral, args))
        if _is_min_or_max(function, args):  # numba would compile a function for each pair of types
            return self._context.unify_types(*map(types.unliteral, args))(*args)
        if isinstance(function, types.Function) and not keywords:
            return _signature(self._context, function, tuple(args))
        return self._context.resolve_function_type(function, args, keywords)


class _Whole(types.Type):
    """An array or a tuple as an argument. numba would take it apart for each call, and put it together again."""

    def __init__(self, inner: Any) -> None:
        self.inner = inner
        super().__init__(name=f"whole {inner}")

    @property
    def key(self) -> Any:
        return self.inner


@register_model(_Whole)
class _WholeModel(models.PrimitiveModel):
    def __init__(self, manager: Any, whole: _Whole) -> None:
        super().__init__(manager, whole, manager[whole.inner].get_value_type())


@unbox(_Whole)
def _unbox_whole(whole: _Whole, value: Any, boxing: Any) -> Any:
    return boxing.unbox(whole.inner, value)


def _with_whole_arguments(descriptor: Any) -> Any:
    descriptor = copy(descriptor)
    descriptor.argtypes = tuple(_Whole(each) if isinstance(each, _COMPOSITES) else each for each in descriptor.argtypes)
    return descriptor


def register_helper(context: Any, key: Any, descriptor: Any, library: Any) -> None:
    """Let compiled code call a helper that `KernelLower` has translated."""
    context._defns[key].append(user_function(_with_whole_arguments(descriptor), [library]), descriptor.argtypes)


def _unsigned(index_type: Any) -> Any:
    """Return the type of an index, with each integer in it made unsigned."""
    if isinstance(index_type, types.BaseTuple):
        return types.Tuple([_unsigned(part) for part in index_type])
    return types.uintp if isinstance(index_type, types.Integer) else index_type


class KernelLower(Lower):
    """Translates numba's instructions into LLVM's, with indices that never count from the end.

    numba lets any signed index count from the end, which costs three instructions for each access,
    stops loops from vectorising, and turns an unknown id's -1 into the last row. Here a negative
    index is out of bounds, which bounds checks report.
    """

    def __init__(self, context: Any, library: Any, descriptor: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(context, library, _with_whole_arguments(descriptor), *args, **kwargs)

    def _find_singly_assigned_variable(self) -> None:
        """Keep off the stack every variable that is assigned once, and not just those that a single block uses."""
        assignments = (each for block in self.blocks.values() for each in block.find_insts(Assign))
        counts = Counter(assignment.target.name for assignment in assignments)
        self._singly_assigned_vars = {name for name, count in counts.items() if count == 1}
        self._blk_local_varmap: dict[str, Any] = {}

    def _member(self, variable: Any, name: str) -> Any:
        """Return a member of the structure that holds a variable."""
        model = self.context.data_model_manager[self.typeof(variable.name)]
        return model.get(self.builder, self.loadvar(variable.name), name)

    def lower_expr(self, resty: Any, expr: Any) -> Any:
        """Translate an array's shape and the steps of a `for` loop, and leave the rest to numba."""
        if expr.op not in ("getattr", "getiter", "iternext", "pair_first", "pair_second"):
            return super().lower_expr(resty, expr)
        operand_type = self.typeof(expr.value.name)
        if expr.op == "getattr" and isinstance(operand_type, types.Array) and expr.attr == "shape":
            return self._member(expr.value, "shape")
        if expr.op == "getiter" and operand_type == types.range_state64_type:
            return start_range(self.context, self.builder, self.loadvar(expr.value.name))
        if expr.op == "iternext" and operand_type == types.range_iter64_type:
            return advance_range(self.context, self.builder, resty, self.loadvar(expr.value.name))
        if expr.op == "pair_first":
            return self.context.cast(self.builder, self._member(expr.value, "first"), operand_type.first_type, resty)
        if expr.op == "pair_second":
            return self._member(expr.value, "second")
        return super().lower_expr(resty, expr)

    def _lower_call_normal(self, fnty: Any, expr: Any, signature: Any) -> Any:
        """Translate `len`, `range`, `min` and `max`, and leave other calls to numba."""
        if expr.vararg or not isinstance(fnty, types.Function):
            return super()._lower_call_normal(fnty, expr, signature)
        function = fnty.typing_key
        if function is len and isinstance(signature.args[0], types.Array):
            return self.builder.extract_value(self._member(expr.args[0], "shape"), 0)
        if function is range and signature.return_type == types.range_state64_type:
            return make_range(self.context, self.builder, [self._cast_var(each, types.int64) for each in expr.args])
        if _is_min_or_max(fnty, signature.args):
            common = signature.return_type
            first, second = (self._cast_var(each, common) for each in expr.args)
            beats = self.context.get_function(_BEATS[function], types.boolean(common, common))
            return self.builder.select(beats(self.builder, (second, first)), second, first)
        return super()._lower_call_normal(fnty, expr, signature)

    def _element(self, array: Any, index: Any) -> Any:
        """Return a pointer to `array[index]` if that is one number of an array, and otherwise None."""
        array_type = self.typeof(array.name)
        index_type = self.typeof(index.name)
        is_tuple = isinstance(index_type, types.BaseTuple)
        part_types = list(index_type) if is_tuple else [index_type]
        if not isinstance(array_type, types.Array) or len(part_types) != array_type.ndim:
            return None
        if not all(isinstance(part, types.Integer) for part in part_types):
            return None
        value = self.loadvar(index.name)
        parts = unpack(self.builder, value) if is_tuple else [value]
        return element_pointer(self.context, self.builder, array_type, self.loadvar(array.name), part_types, parts)

    def _with_unsigned_index(self, signature: Any) -> Any:
        container, index, *rest = signature.args
        if not isinstance(container, types.Array):
            return signature
        return signature.replace(args=(container, _unsigned(index), *rest))

    def lower_getitem(self, resty: Any, expr: Any, value: Any, index: Any, signature: Any) -> Any:
        pointer = self._element(value, index)
        if pointer is None:
            return super().lower_getitem(resty, expr, value, index, self._with_unsigned_index(signature))
        array_type = self.typeof(value.name)
        number = load_item(self.context, self.builder, array_type, pointer)
        return self.context.cast(self.builder, number, array_type.dtype, resty)

    def lower_setitem(self, target_var: Any, index_var: Any, value_var: Any, signature: Any) -> Any:
        pointer = self._element(target_var, index_var)
        if pointer is None:
            return super().lower_setitem(target_var, index_var, value_var, self._with_unsigned_index(signature))
        array_type = self.typeof(target_var.name)
        return store_item(self.context, self.builder, array_type, self._cast_var(value_var, array_type.dtype), pointer)

    def lower_binop(self, resty: Any, expr: Any, op: Any) -> Any:
        signature = self.fndesc.calltypes[expr]
        if op in _SPECIALISED_OPERATORS or not all(isinstance(side, types.Number) for side in signature.args):
            return super().lower_binop(resty, expr, op)
        typing = self.context.typing_context
        function = typing.resolve_value_type(op)
        emit = self.context.get_function(function, _signature(typing, function, signature.args))
        left = self._cast_var(expr.lhs, signature.args[0])
        right = self._cast_var(expr.rhs, signature.args[1])
        return self.context.cast(self.builder, emit(self.builder, (left, right)), signature.return_type, resty)

    def delvar(self, name: str) -> None:
        """Leave a dead variable as it is, since it holds no reference to give up."""

    def incref(self, typ: Any, val: Any) -> None:
        """Count no references."""

    def decref(self, typ: Any, val: Any) -> None:
        """Count no references."""
