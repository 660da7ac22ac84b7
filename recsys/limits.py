"""The stated limits. Input past one is refused before any work; docs/limits.md lists them."""

from pathlib import Path
from typing import NamedTuple

from recsys.errors import InputError

MAX_CHAINS = 64
MAX_DRAWS = 2000  # of all the chains together
MAX_RANK = 1024
MAX_FIELDS = 1024  # of a field-aware model
MAX_FEATURES = 2**30  # distinct ones, after compacting or hashing
MAX_ENTRIES = 2**31 - 1  # rows, or non-zero values, held in memory at once
MAX_LINE = 16 * 2**20  # bytes
MAX_TARGET = 1e15  # magnitude of a target, a weight or a sparse value

_USABLE_SHARE = 0.8  # of memory
_ALWAYS_FITS = 1e8  # bytes, for which the system is not asked
# Each holds a number of bytes, or "max": for cgroups of version 2, and of version 1.
_CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


class _Cap(NamedTuple):
    """A limit on the process's address space, of which libraries and threads reserve much before any work."""

    size: int
    in_use: int


def _own_caps() -> list[_Cap]:
    """Return those of `ulimit -v` and `ulimit -d` that are set."""
    import psutil

    if not hasattr(psutil, "RLIMIT_AS"):
        return []
    process = psutil.Process()
    memory = process.memory_info()
    caps = [
        _Cap(size=process.rlimit(psutil.RLIMIT_AS)[0], in_use=memory.vms),
        _Cap(size=process.rlimit(psutil.RLIMIT_DATA)[0], in_use=memory.data),
    ]
    return [cap for cap in caps if cap.size != psutil.RLIM_INFINITY]


def memory_limit() -> int:
    """Return the bytes that this process can have: the least of physical memory, its container's and its own caps."""
    import psutil

    of_containers = [path.read_text().strip() for path in _CONTAINER_LIMITS if path.exists()]
    limits = [int(text) for text in of_containers if text.isdigit()]
    return min([psutil.virtual_memory().total, *limits, *(cap.size for cap in _own_caps())])


def size_text(size: float) -> str:
    """Return a number of bytes as text, in MB or GB."""
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"


def require_memory(size: float, what: str, remedy: str) -> None:
    """Refuse work that would need more than four fifths of `memory_limit`, or of what is left under a cap."""
    if size <= _ALWAYS_FITS:
        return
    limit = memory_limit()
    room = min([limit, *(max(cap.size - cap.in_use, 0) for cap in _own_caps())])
    usable = _USABLE_SHARE * room
    if size > usable:
        raise InputError(
            f"{what} needs {size_text(size)}, but there is {size_text(limit)} of memory, "
            f"of which it may use {size_text(usable)}; {remedy}"
        )
