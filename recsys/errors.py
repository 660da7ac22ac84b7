"""The exception and the warning that recsys raises about its input."""

import difflib
import warnings
from collections.abc import Iterable
from pathlib import Path


class InputError(ValueError):
    """Data, a file or a setting that cannot be used. The message says what to do about it."""


class DataWarning(UserWarning):
    """Input that can be used, but is probably not what was meant."""


def warn(message: str) -> None:
    """Issue a `DataWarning`, attributed to the first caller outside this package."""
    import inspect

    package = str(Path(__file__).parent)
    level, frame = 1, inspect.currentframe()
    while frame is not None and frame.f_code.co_filename.startswith(package):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, DataWarning, stacklevel=level)


def unknown(what: str, name: object, known: Iterable[object]) -> InputError:
    """The error for a name that is not among `known`, offering the nearest one."""
    names = {str(option).casefold(): str(option) for option in known}
    if near := difflib.get_close_matches(str(name).casefold(), names, n=1):
        return InputError(f"unknown {what} {name!r}; did you mean {names[near[0]]!r}?")
    listed = ", ".join(map(repr, list(names.values())[:20])) + ", ..." * (len(names) > 20) or "none"
    return InputError(f"unknown {what} {name!r}; the choices are: {listed}")
