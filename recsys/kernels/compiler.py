"""numba's compiler, without negative indices.

numba lets any signed index count from the end, which costs three instructions for each access,
stops loops from vectorising, and turns an unknown id's -1 into the last row. Here every index is
cast to unsigned instead, so with bounds checks on, a negative one is an error.
"""

from typing import Any

from numba import types
from numba.core import cgutils, ir
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.untyped_passes import LiteralPropagationSubPipelinePass
from numba.extending import intrinsic


@intrinsic
def _unsigned(typing: Any, index: Any) -> Any:
    is_tuple = isinstance(index, types.BaseTuple)
    parts = list(index) if is_tuple else [index]
    kinds = [types.uintp if isinstance(part, types.Integer) else part for part in parts]
    result = types.Tuple(kinds) if is_tuple else kinds[0]

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = cgutils.unpack_tuple(builder, args[0]) if is_tuple else args
        cast = [context.cast(builder, *each) for each in zip(values, parts, kinds, strict=True)]
        return context.make_tuple(builder, result, cast) if is_tuple else cast[0]

    return result(index), emit


@register_pass(mutates_CFG=False, analysis_only=False)
class _UnsignedIndices(FunctionPass):
    _name = "recsys_unsigned_indices"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            body = []
            for statement in block.body:
                access = statement.value if isinstance(statement, ir.Assign) else statement
                if isinstance(access, ir.SetItem) or getattr(access, "op", None) == "getitem":
                    at = statement.loc
                    function, index = (block.scope.redefine("$unsigned", at) for _ in range(2))
                    body.append(ir.Assign(ir.Global("_unsigned", _unsigned, at), function, at))
                    body.append(ir.Assign(ir.Expr.call(function, [access.index], (), at), index, at))
                    access.index = index
                body.append(statement)
            block.body = body
        return True


class Compiler(CompilerBase):
    def define_pipelines(self) -> list[Any]:
        passes = DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_UnsignedIndices, LiteralPropagationSubPipelinePass)
        passes.finalize()
        return [passes]
