"""With `pipeline` and its parts, every use of numba that its manual does not promise, each with a way to do without.

    part                      what it gives                            without it
    `pipeline`                unsigned indices, and less to compile    slower loops and compiling
    private options           no reference counts, fewer wrappers      slower threads and compiling
    a subclass of the cache   a key that covers the kernel's helpers   compiling in each process
    compile events            a notice, and timings net of compiling   timings that include it
    `do_boundscheck`          bounds checks on SIMD loads, for tests   checks on scalar indices alone

A part that is missing is left out here. If one is present but fails when a kernel is compiled,
`jit.kernel` compiles that kernel again with none of them. The imports are inside functions, and the
handlers catch any exception, because there is no knowing how a later numba will differ.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba

from recsys.kernels.clock import CompileClock
from recsys.kernels.sources import source_digest


def setting(name: str, default: Any = None) -> Any:
    """Return numba's reading of the environment variable `NUMBA_<name>`."""
    return getattr(getattr(numba, "config", None), name, default)


@cache
def _define_cache() -> type:
    """Return numba's disk cache with a wider key, since its own misses edits to helpers in other files."""
    from numba.core.caching import FunctionCache

    # Looked up now: if numba had no such method to override, stale code would be loaded.
    numba_key = FunctionCache._index_key

    class KernelCache(FunctionCache):
        def __init__(self, function: Callable[..., Any], options: tuple[str, ...]) -> None:
            super().__init__(function)
            sources = source_digest(Path(function.__code__.co_filename))
            self.extra_key = (sources, bool(setting("BOUNDSCHECK")), options)

        def _index_key(self, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
            return (numba_key(self, *args, **kwargs), self.extra_key)

        def load_overload(self, *args: Any, **kwargs: Any) -> Any:
            # The base class first imports all of numba's compiler, which these kernels do not need.
            try:
                return self._load_overload(*args, **kwargs)
            except Exception:
                # An index that is unreadable, or names a class that has moved, would also stop every save.
                with suppress(Exception):
                    self.flush()
                return None

        def save_overload(self, *args: Any, **kwargs: Any) -> None:
            with suppress(Exception):
                super().save_overload(*args, **kwargs)

    return KernelCache


def cache_on_disk(compiled: Any, options: tuple[str, ...]) -> None:
    """Keep on disk the code that was compiled with these options, if numba allows it and some folder is writable."""
    with suppress(Exception):
        compiled._cache = _define_cache()(compiled.py_func, options)


def report_compiling(clock: CompileClock) -> None:
    """Have numba's compile events drive the clock, if it has such events."""
    with suppress(Exception):
        from numba.core import event

        class LockListener(event.Listener):
            def on_start(self, happening: Any) -> None:
                clock.start()

            def on_end(self, happening: Any) -> None:
                clock.stop()

        class CompileListener(event.Listener):
            def on_start(self, happening: Any) -> None:
                with suppress(Exception):
                    clock.announce(happening.data["dispatcher"].py_func)

            def on_end(self, happening: Any) -> None:
                pass

        event.register("numba:compiler_lock", LockListener())
        event.register("numba:compile", CompileListener())


def emit_bounds_check(context: Any, builder: Any, index: Any, length: Any) -> None:
    """Emit code that raises IndexError unless 0 ≤ index < length."""
    with suppress(Exception):
        from numba.core.cgutils import do_boundscheck

        do_boundscheck(context, builder, index, length)
