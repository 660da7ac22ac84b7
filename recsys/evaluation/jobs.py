"""Running independent jobs here, in worker processes or on a Dask cluster, and timing them."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import as_completed
from contextlib import contextmanager
from typing import Any

_shared: list[Any] = []  # in a worker process, what all of its jobs need


def _start_worker(shared: Any, parent: int) -> None:
    import signal

    def follow_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    _shared.append(shared)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    if os.name == "posix":
        threading.Thread(target=follow_parent, daemon=True).start()


def _work(function: Callable[[Any, Any], Any], task: Any) -> Any:
    return function(_shared[0], task)


def run_jobs(
    function: Callable[[Any, Any], Any], shared: Any, tasks: Sequence[Any], jobs: int = 1, client: Any = None
) -> Iterator[Any]:
    """`function(shared, task)` for each task, as they finish. Each worker gets `shared` once."""
    if client is not None:
        from recsys.cluster.tasks import as_finished

        yield from as_finished(client, function, shared, tasks)
    elif jobs == 1 or len(tasks) < 2:
        yield from (function(shared, task) for task in tasks)
    else:
        from loky import ProcessPoolExecutor

        pool = ProcessPoolExecutor(min(jobs, len(tasks)), initializer=_start_worker, initargs=(shared, os.getpid()))
        try:
            yield from (
                future.result() for future in as_completed([pool.submit(_work, function, task) for task in tasks])
            )
        finally:
            pool.shutdown(kill_workers=True)


@contextmanager
def timed(record: dict[str, Any], name: str) -> Iterator[None]:
    """Set `record[name]` to the seconds that the block took, less any spent compiling."""
    from recsys.kernels.jit import compiling

    start, before = time.perf_counter(), compiling.seconds
    yield
    record[name] = max(time.perf_counter() - start - (compiling.seconds - before), 0.0)
