"""The decorators that compile functions, and memory for them to work on.

LLVM may reorder and fuse arithmetic here, so moving a line or extracting a helper can change the
last bit of a result, and for some size hints only.
"""

import inspect
import math
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import is_jitted

from recsys.kernels.clock import compiling
from recsys.kernels.numba_internals import cache_on_disk, report_compiling

Array = np.ndarray
Function = TypeVar("Function", bound=Callable[..., Any])

# Casts inside kernels.
f32: Any = np.float32
f64: Any = np.float64
i32: Any = np.int32
i64: Any = np.int64
u8: Any = np.uint8
u64: Any = np.uint64

LANES = 16  # float32 numbers in one SIMD vector
_CACHE_LINE = 64  # bytes

_DOCUMENTED_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    # Full fast-math would make isnan false, and divergence undetectable.
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
}


def _private_options() -> dict[str, Any]:
    """Return the options of `numba.njit` that its manual does not promise; see `numba_internals`."""
    options: dict[str, Any] = {
        # Reference counts are atomic, so threads that share an array would fight over its counter.
        "_nrt": False,
        "no_cfunc_wrapper": True,
    }
    with suppress(Exception):
        from recsys.kernels.pipeline import Compiler

        options["pipeline_class"] = Compiler
    return options


KERNEL_OPTIONS = _private_options()
HELPER_OPTIONS = {**KERNEL_OPTIONS, "no_cpython_wrapper": True}

report_compiling(compiling)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and cache it on disk if any folder is writable.

    If numba cannot compile it with the private parts in `numba_internals`, it is compiled without
    them, with a warning. The result keeps the Python function as `py_func`.
    """
    compiled = _jit(function, KERNEL_OPTIONS)
    cache_on_disk(compiled, tuple(KERNEL_OPTIONS))

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        nonlocal compiled
        attempted = compiled
        try:
            return attempted(*args, **kwargs)
        except Exception:
            # A kernel that failed while running has changed its arrays, so it must not run again.
            if _is_compiled_for(attempted, inspect.signature(function).bind(*args, **kwargs).args):
                raise
        plain = _plain_copy(function)
        result = plain(*args, **kwargs)  # raises if the fault lies with the arguments or the kernel
        compiled = plain
        _warn_of_plain_kernels()
        return result

    call.py_func = function  # type: ignore[attr-defined]
    return cast(Function, call)


def inline(function: Function) -> Function:
    """Compile a helper into the kernels that call it."""
    return _jit(function, HELPER_OPTIONS, forceinline=True)


def subroutine(function: Function) -> Function:
    """Compile a helper that is optimised by itself as well as in its callers, which takes longer.

    Deep inside a kernel, LLVM may not split a loop by a condition that never changes, and so not vectorise it.
    """
    return _jit(function, HELPER_OPTIONS)


def _jit(function: Callable[..., Any], private_options: dict[str, Any], **options: Any) -> Any:
    """Apply `numba.njit`, without the private options if it refuses them at once."""
    try:
        return numba.njit(**_DOCUMENTED_OPTIONS, **options, **private_options)(function)
    except Exception:
        return numba.njit(**_DOCUMENTED_OPTIONS, **options)(function)


def _is_compiled_for(compiled: Any, args: tuple[Any, ...]) -> bool:
    return tuple(numba.typeof(arg) for arg in args) in compiled.signatures


@cache
def _plain_copy(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a copy of the function, and of each helper that it names, with documented options alone."""
    namespace = dict(function.__globals__)
    for name in function.__code__.co_names:
        if is_jitted(namespace.get(name)):
            namespace[name] = _plain_copy(namespace[name].py_func, forceinline=True)
    copy = FunctionType(function.__code__, namespace, argdefs=function.__defaults__, closure=function.__closure__)
    return numba.njit(**_DOCUMENTED_OPTIONS, **options)(copy)


@cache
def _warn_of_plain_kernels() -> None:
    """Warn, once in a process."""
    warnings.warn(
        f"recsys cannot tune its kernels with numba {numba.__version__}, so they run more slowly and are "
        "compiled in each process; upgrade recsys, or install an earlier numba",
        RuntimeWarning,
        stacklevel=1,
    )


def padded(width: int) -> int:
    """Return `width` rounded up to a whole number of SIMD vectors."""
    return -(-width // LANES) * LANES


def aligned(*shape: int, dtype: type = np.float32) -> Array:
    """Return zeros that start on a cache line, so that no SIMD vector straddles two."""
    size = math.prod(shape)
    memory: Array = np.zeros(size + 2 * LANES, dtype)
    start = -memory.ctypes.data % _CACHE_LINE // memory.itemsize
    return memory[start : start + size].reshape(shape)
