"""What stderr shows of work in progress: a bar, if it is slow and on a terminal, and no other library's chatter."""

from __future__ import annotations

import logging
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")

_DELAY = 1.0  # seconds before a bar appears
_showing = threading.Lock()  # one bar at a time: the outermost loop's


@contextmanager
def quiet(logger: logging.Logger) -> Iterator[None]:
    """Drop a library's messages below warnings, for the length of a `with` block. Its log level is the caller's."""

    def is_important(record: logging.LogRecord) -> bool:
        return record.levelno >= logging.WARNING

    logger.addFilter(is_important)
    try:
        yield
    finally:
        logger.removeFilter(is_important)


def _may_draw() -> bool:
    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    return on_terminal and threading.current_thread() is threading.main_thread()


def track(items: Iterable[Item], label: str, total: int | None = None) -> Iterator[Item]:
    """Yield the items, and show a bar that counts them if they take long."""
    if not _may_draw() or not _showing.acquire(blocking=False):
        yield from items
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task(label, total=total)
    start = time.monotonic()
    try:
        for item in items:
            if time.monotonic() - start > _DELAY:
                bar.start()
            yield item
            bar.advance(task)
    finally:
        if bar.live.is_started:
            bar.stop()
        _showing.release()
