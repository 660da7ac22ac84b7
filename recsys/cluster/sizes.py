"""Telling Dask how large our objects are.

Workers spill to disk by that measure, and Dask takes an object of a class that it does not know for a few bytes.
"""

from collections.abc import Iterable
from functools import partial
from typing import Any

_CONTAINERS = (list, tuple, dict, partial)


def _is_ours(value: Any) -> bool:
    return type(value).__module__.startswith("recsys.") and hasattr(value, "__dict__")


def _parts(value: Any) -> Iterable[Any]:
    """Return what a container, or one of our objects, holds."""
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, dict):
        return value.values()
    if isinstance(value, partial):
        return [value.func, *value.args, *value.keywords.values()]
    return vars(value).values()


def register_sizes() -> None:
    """Have Dask measure every object of ours by the arrays and tables in it, each counted once."""
    from dask.sizeof import sizeof

    measure_unknown = sizeof.dispatch(object)

    def measure(value: Any, seen: set[int]) -> int:
        if id(value) in seen:
            return 0
        seen.add(id(value))
        if isinstance(value, _CONTAINERS) or _is_ours(value):
            return sum(measure(part, seen) for part in _parts(value))
        return sizeof(value)

    @sizeof.register(object)
    def measure_any(value: Any) -> int:
        return measure(value, set()) if isinstance(value, partial) or _is_ours(value) else measure_unknown(value)
