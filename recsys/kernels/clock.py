"""The time that goes into compiling kernels, and the one notice that says so."""

import sys
import threading
import time
from collections.abc import Callable
from typing import Any

_NOTICE = "recsys is compiling kernels for this CPU, which takes some seconds. Later runs reuse them."


class CompileClock:
    """Counts the time that numba spends compiling and loading, and says once that it is compiling.

    Attributes:
        seconds: The total so far in this process.
    """

    def __init__(self) -> None:
        self.seconds = 0.0
        self._started = 0.0
        self._depth = 0  # numba's lock is taken again for each helper
        self._notice: Any = threading.Lock()  # whoever gives the notice takes it for good

    def start(self) -> None:
        if self._depth == 0:
            self._started = time.perf_counter()
        self._depth += 1

    def stop(self) -> None:
        self._depth -= 1
        if self._depth == 0:
            self.seconds += time.perf_counter() - self._started

    def announce(self, function: Callable[..., Any]) -> None:
        """Give the notice, if this function is one of ours and it has not been given."""
        if function.__module__.startswith("recsys.") and self._notice.acquire(False):
            print(_NOTICE, file=sys.stderr)

    def share_notice(self, lock: Any) -> None:
        """Give at most one notice among all the processes that are handed this lock."""
        was_given = not self._notice.acquire(False)
        if was_given:
            lock.acquire(False)
        self._notice = lock


compiling = CompileClock()
