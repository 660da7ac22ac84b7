"""numba's compiler, cut down to what kernels need. All of it rests on numba's private parts.

numba optimises each helper and turns it into machine code, and then does both again in every caller.
Here only a whole kernel is optimised, once. Kernels hold no references and use little of Python, so
the passes and instructions that serve those are left out too.
"""

import operator
from functools import cache
from typing import Any

from numba import types
from numba.core import typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.np.arrayobj import load_item, store_item

from recsys.kernels.instructions import element_pointer, unpack

# They serve `with` blocks, closures, `literal_unroll` and expressions on whole arrays.
_NEEDLESS_PASSES = (
    untyped_passes.WithLifting,
    untyped_passes.InlineClosureLikes,
    untyped_passes.MakeFunctionToJitFunction,
    untyped_passes.FindLiterallyCalls,
    untyped_passes.LiteralUnroll,
    untyped_passes.LiteralPropagationSubPipelinePass,
    typed_passes.NopythonRewrites,
)
# numba has faster code for these when one operand is a constant.
_SPECIALISED_OPERATORS = (operator.pow, operator.ipow)


@cache
def _signature(context: Any, function: Any, argument_types: tuple[Any, ...]) -> Any:
    """Return the version of a built-in function that suits these types. numba would search again for each use."""
    return context.resolve_function_type(function, argument_types, {})


class _TypingContext:
    """Stands for numba's typing context, and remembers the signatures of built-in functions."""

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, args: Any, keywords: Any) -> Any:
        if isinstance(function, types.Function) and not keywords:
            return _signature(self._context, function, tuple(args))
        return self._context.resolve_function_type(function, args, keywords)


def _unsigned(index_type: Any) -> Any:
    """Return the type of an index, with each integer in it made unsigned."""
    if isinstance(index_type, types.BaseTuple):
        return types.Tuple([_unsigned(part) for part in index_type])
    return types.uintp if isinstance(index_type, types.Integer) else index_type


class _Lower(Lower):
    """Translates numba's instructions into LLVM's, with indices that never count from the end.

    numba lets any signed index count from the end, which costs three instructions for each access,
    stops loops from vectorising, and turns an unknown id's -1 into the last row. Here a negative
    index is out of bounds, which bounds checks report.
    """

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


class _KernelLibrary(JITCodeLibrary):
    """The code of a kernel and its helpers, which is optimised once, as a whole."""

    def _optimize_functions(self, ll_module: Any) -> None:
        ll_module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            # The wrapper that unpacks Python's arguments is often longer than the kernel, and gains nothing.
            if function.name.startswith("_ZN7cpython"):
                function.add_function_attribute("noinline")
                function.add_function_attribute("optnone")
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _SubroutineLibrary(_KernelLibrary):
    """The code of a helper, which is only ever linked into kernels, and so needs no machine code of its own."""

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _InlineLibrary(_SubroutineLibrary):
    """The code of a helper that is always inlined."""

    def _optimize_final_module(self) -> None:
        """Leave optimising to the kernel."""


def _library_class(flags: Any) -> type:
    if not flags.no_cpython_wrapper:
        return _KernelLibrary
    return _InlineLibrary if flags.forceinline else _SubroutineLibrary


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    """numba's lowering pass, with the classes above."""

    _name = "recsys_lowering"
    lowering_class = _Lower

    def run_pass(self, state: Any) -> bool:
        is_helper = state.flags.no_cpython_wrapper
        state.library = _library_class(state.flags)(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        state.flags.no_compile = is_helper
        super().run_pass(state)
        if is_helper:
            # numba files a compiled function under its entry point, which must be some built-in function.
            entry_point = state.library.__sizeof__
            state.targetctx.insert_user_function(entry_point, state.cr.fndesc, [state.library])
            state.cr = state.cr._replace(cfunc=entry_point)
        return True


class Compiler(CompilerBase):
    """numba's usual passes, less the needless ones and with our own lowering."""

    def define_pipelines(self) -> list[Any]:
        self.state.typingctx = _TypingContext(self.state.typingctx)
        manager = DefaultPassBuilder.define_nopython_pipeline(self.state)
        manager.passes = [
            (_Lowering if step is typed_passes.NativeLowering else step, description)
            for step, description in manager.passes
            if step not in _NEEDLESS_PASSES
        ]
        manager.finalize()
        return [manager]
