"""The two decorators that every compiled function uses, and memory for them to work on."""

import contextlib
import hashlib
import math
import pickle
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache

from recsys.kernels.compiler import Compiler

Array = np.ndarray
Function = TypeVar("Function", bound=Callable[..., Any])

# Casts inside kernels.
f32: Any = np.float32
f64: Any = np.float64
i64: Any = np.int64
u8: Any = np.uint8
u64: Any = np.uint64
LANES = 16

_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    # Full fast-math would make isnan false, and divergence undetectable.
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
    # Reference counts are atomic, so threads that share an array would fight over its counter.
    "_nrt": False,
    "no_cfunc_wrapper": True,
    "pipeline_class": Compiler,
}

_SOURCES = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
).hexdigest()


class _Cache(FunctionCache):
    """numba's disk cache, which on its own misses edits to helpers in other files."""

    def _index_key(self, sig: Any, codegen: Any) -> tuple[Any, ...]:
        return (*super()._index_key(sig, codegen), _SOURCES, bool(numba.config.BOUNDSCHECK))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # The base class first imports all of numba's compiler, which these kernels do not need.
        with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
            return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(sig, data)


class _Compiling(event.Listener):
    """Says once that a kernel is being compiled, and counts the time that compiling and loading take."""

    def __init__(self) -> None:
        self.seconds, self.since, self.depth, self.announced = 0.0, 0.0, 0, False

    def on_start(self, happening: Any) -> None:
        if happening.kind == "numba:compiler_lock":
            self.since = self.since if self.depth else time.perf_counter()
            self.depth += 1
        elif not self.announced and happening.data["dispatcher"].py_func.__module__.startswith(__package__):
            self.announced = True
            print("recsys is compiling its kernels for this CPU, which takes some seconds, once.", file=sys.stderr)

    def on_end(self, happening: Any) -> None:
        if happening.kind == "numba:compiler_lock":
            self.depth -= 1
            self.seconds += 0 if self.depth else time.perf_counter() - self.since


compiling = _Compiling()
event.register("numba:compiler_lock", compiling)
event.register("numba:compile", compiling)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and cache it on disk if any folder is writable."""
    compiled = numba.njit(**_OPTIONS)(function)
    with contextlib.suppress(RuntimeError):
        compiled._cache = _Cache(function)
    return compiled


def inline(function: Function) -> Function:
    """Compile a helper into the kernels that call it."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


def padded(width: int) -> int:
    """`width` rounded up to whole vectors."""
    return -(-width // LANES) * LANES


def aligned(*shape: int, dtype: type = np.float32) -> Array:
    """Zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    memory: Array = np.zeros(size + 2 * LANES, dtype)
    start = -memory.ctypes.data % 64 // memory.itemsize
    return memory[start : start + size].reshape(shape)
