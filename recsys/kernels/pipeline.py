"""numba's compiler, cut down to what kernels need. All of it rests on numba's private parts.

numba optimises each helper and turns it into machine code, and then does both again in every caller.
Here only a whole kernel is optimised, once. Kernels hold no references and use little of Python, so
the passes and instructions that serve those are left out too.
"""

from typing import Any

from numba.core import typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import register_pass

from recsys.kernels.lowering import KernelLower, TypingContext, register_helper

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


class _KernelLibrary(JITCodeLibrary):
    """The code of a kernel and its helpers, which is optimised once, as a whole."""

    def _optimize_functions(self, ll_module: Any) -> None:
        ll_module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes = self._codegen._module_pass_manager()
        if not isinstance(passes, tuple):  # numba 0.61, whose llvmlite also cannot mark a function
            passes.run(self._final_module)
            return
        for function in self._final_module.functions:
            # The wrapper that unpacks Python's arguments is often longer than the kernel, and gains nothing.
            if function.name.startswith("_ZN7cpython"):
                function.add_function_attribute("noinline")
                function.add_function_attribute("optnone")
        manager, builder = passes
        manager.run(self._final_module, builder)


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
    """numba's lowering pass, with our own libraries and translation."""

    _name = "recsys_lowering"
    lowering_class = KernelLower

    def run_pass(self, state: Any) -> bool:
        is_helper = state.flags.no_cpython_wrapper
        state.library = _library_class(state.flags)(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        state.flags.no_compile = is_helper
        super().run_pass(state)
        if is_helper:
            # numba files a compiled function under its entry point, which must be some built-in function.
            entry_point = state.library.__sizeof__
            register_helper(state.targetctx, entry_point, state.cr.fndesc, state.library)
            state.cr = state.cr._replace(cfunc=entry_point)
        return True


class Compiler(CompilerBase):
    """numba's usual passes, less the needless ones and with our own lowering."""

    def define_pipelines(self) -> list[Any]:
        self.state.typingctx = TypingContext(self.state.typingctx)
        manager = DefaultPassBuilder.define_nopython_pipeline(self.state)
        manager.passes = [
            (_Lowering if step is typed_passes.NativeLowering else step, description)
            for step, description in manager.passes
            if step not in _NEEDLESS_PASSES
        ]
        manager.finalize()
        return [manager]
