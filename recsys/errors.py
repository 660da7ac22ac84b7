"""The exception and the warning that recsys raises about its input."""

import difflib
import inspect
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

_MOST_LISTED = 20  # choices in one message

_is_silenced = ContextVar("is_silenced", default=False)


class InputError(ValueError):
    """Raised for data, a file or a setting that cannot be used.

    The message says what was wrong, where, and what to do about it. This is a `ValueError`, so code
    that catches those catches it too. The command line prints the message without a traceback.

    Example:
        >>> try:
        ...     recsys.MF(solver="alss").fit(recsys.synthetic(20, 20, 100))
        ... except recsys.InputError as error:
        ...     print(error)
        unknown solver 'alss'; did you mean 'als'?
    """


class DataWarning(UserWarning):
    """Issued for input that can be used, but is probably not what was meant.

    Test rows whose ids are all unknown to the model are one case. The warning points at the line that
    called recsys, and Python's `warnings` filters can silence it or turn it into an error.

    Example:
        >>> import warnings
        >>> ratings = recsys.synthetic(20, 20, 100)
        >>> model = recsys.Baseline().fit(ratings)
        >>> unknown_ids = ratings.frame.assign(user=-1, item=-1)
        >>> with warnings.catch_warnings(record=True, action="always", category=recsys.DataWarning) as caught:
        ...     predictions = model.predict(unknown_ids)
        >>> print(caught[0].message)
        every user and every item is unknown to the model; are the two columns swapped?
    """


def warn(message: str) -> None:
    """Issue a `DataWarning`, attributed to the first caller outside this package."""
    if _is_silenced.get():
        return
    package = str(Path(__file__).parent)
    level = 1
    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_filename.startswith(package):
        level += 1
        frame = frame.f_back
    warnings.warn(message, DataWarning, stacklevel=level)


@contextmanager
def no_warnings() -> Iterator[None]:
    """Issue no `DataWarning` from this thread. Python's own filters are global, so threads would leave them changed."""
    token = _is_silenced.set(True)
    try:
        yield
    finally:
        _is_silenced.reset(token)


def unknown(what: str, name: object, known: Iterable[object]) -> InputError:
    """Return the error for a name that is not among `known`. It offers the nearest one, or lists them."""
    by_folded = {str(option).casefold(): str(option) for option in known}
    nearest = difflib.get_close_matches(str(name).casefold(), by_folded, n=1)
    if nearest:
        return InputError(f"unknown {what} {name!r}; did you mean {by_folded[nearest[0]]!r}?")
    choices = [repr(option) for option in by_folded.values()]
    if len(choices) > _MOST_LISTED:
        choices = [*choices[:_MOST_LISTED], "..."]
    listed = ", ".join(choices) or "none"
    return InputError(f"unknown {what} {name!r}; the choices are: {listed}")
