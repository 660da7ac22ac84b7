"""Connecting to a scheduler, and the few ways in which work is handed to it."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from recsys.cluster.sizes import register_sizes
from recsys.errors import InputError, warn
from recsys.parallel import serial_blas

Future = Any  # a `distributed.Future`; Dask is imported only when a cluster is used

CONNECT_SECONDS = 5
WORKER_SECONDS = 30

# A worker imports this module to run any task of ours, and so before it holds any of our objects.
with suppress(ImportError):  # `connect` says what to install
    register_sizes()


def connect(address: str) -> Any:
    """Return a client of the scheduler at this address."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError("a cluster needs Dask: install recsys with its `cluster` extra") from None
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot reach a Dask scheduler at {address}; start one with `dask scheduler` ({error})"
        ) from None


def worker_count(client: Any) -> int:
    """Return the number of workers, once there is one."""
    if not hasattr(client, "wait_for_workers"):
        raise InputError(f"client must be a Dask client, such as distributed.Client(address), not {client!r}")
    if not client.nthreads():
        warn(f"the cluster has no workers; waiting up to {WORKER_SECONDS} s for one")
    try:
        client.wait_for_workers(1, timeout=WORKER_SECONDS)
    except TimeoutError:
        raise InputError(
            f"the cluster has had no workers for {WORKER_SECONDS} s; start some with `dask worker`"
        ) from None
    return len(client.nthreads())


class _Sealed:
    """A value that Dask will not search for keys and tasks, as it does lists and tuples."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __call__(self) -> Any:
        return self.value


def _submit_quietly(client: Any, *call: Any) -> Future:
    """Submit a task, without Dask's warning that it is large: parameters have to travel."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(*call, pure=False)


def share(client: Any, value: Any) -> Future:
    """Return a future of `value`, which each worker fetches once.

    The scheduler keeps it too. `Client.scatter` would not, and the value would die with a worker.
    """
    return _submit_quietly(client, _Sealed(value))


def _call(function: Callable[..., Any], *args: Any) -> Any:
    with serial_blas():
        return function(*args)


def submit(client: Any, function: Callable[..., Any], *args: Any) -> Future:
    """Return a future of `function(*args)`, which runs with BLAS on one thread."""
    return _submit_quietly(client, _call, function, *args)


def results(futures: Iterable[Future]) -> Iterator[Any]:
    """Yield the results in order, with only one of them on the client at a time."""
    pending = list(futures)[::-1]
    while pending:
        yield pending.pop().result()


def as_finished(client: Any, function: Callable[[Any, Any], Any], shared: Any, tasks: Iterable[Any]) -> Iterator[Any]:
    """Yield `function(shared, task)` for each task, in the order in which they finish."""
    from distributed import as_completed

    worker_count(client)
    data = share(client, shared)
    futures = [submit(client, function, data, task) for task in tasks]
    try:
        for future in as_completed(futures, loop=client.loop):
            yield future.result()
    finally:
        client.cancel(futures)


def added(parts: Iterator[Any]) -> Any:
    """Return the sum of one or more results."""
    return sum(parts, next(parts))
