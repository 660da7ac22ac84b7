"""Running independent jobs here, in worker processes or on a Dask cluster, and timing them."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import as_completed
from contextlib import contextmanager
from typing import Any

from recsys.kernels.clock import compiling

Job = Callable[[Any, Any], Any]  # takes what all tasks share, and one task

_PARENT_CHECK_SECONDS = 0.5

_shared: list[Any] = []  # in a worker process, what all of its jobs need


def _exit_with(parent: int) -> None:
    """End this process once its parent has gone, so that a killed study leaves no workers."""
    while os.getppid() == parent:
        time.sleep(_PARENT_CHECK_SECONDS)
    os._exit(1)


def _start_worker(shared: Any, parent: int, notice: Any) -> None:
    _shared.append(shared)
    compiling.share_notice(notice)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    if os.name == "posix":
        threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()


def _work(job: Job, task: Any) -> Any:
    return job(_shared[0], task)


def _in_processes(job: Job, shared: Any, tasks: Sequence[Any], processes: int) -> Iterator[Any]:
    from loky import ProcessPoolExecutor
    from loky.backend import get_context

    notice = get_context().Lock()
    compiling.share_notice(notice)
    pool = ProcessPoolExecutor(processes, initializer=_start_worker, initargs=(shared, os.getpid(), notice))
    try:
        futures = [pool.submit(_work, job, task) for task in tasks]
        for future in as_completed(futures):
            yield future.result()
    finally:
        pool.shutdown(kill_workers=True)


def run_jobs(job: Job, shared: Any, tasks: Sequence[Any], *, processes: int = 1, client: Any = None) -> Iterator[Any]:
    """Yield `job(shared, task)` for each task, as they finish. Each worker is sent `shared` once."""
    if client is not None:
        from recsys.cluster.tasks import as_finished

        return as_finished(client, job, shared, tasks)
    if processes == 1 or len(tasks) < 2:
        return (job(shared, task) for task in tasks)
    return _in_processes(job, shared, tasks, min(processes, len(tasks)))


@contextmanager
def timed(record: dict[str, Any], name: str) -> Iterator[None]:
    """Set `record[name]` to the seconds that the `with` block took, less any spent compiling."""
    start = time.perf_counter()
    compiled_before = compiling.seconds
    yield
    compiled = compiling.seconds - compiled_before
    record[name] = max(time.perf_counter() - start - compiled, 0.0)
