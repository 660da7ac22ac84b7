"""A digest of any model's code and attributes, by which a study notices that the model has changed.

It covers the model's class and ancestors, and the functions, classes and constants of their own modules that the
methods name. It does not follow imports.
"""

from __future__ import annotations

import hashlib
import inspect
import pickle
from collections.abc import Mapping
from functools import partial
from types import CodeType, FunctionType
from typing import Any

_DEEPEST = 6  # levels of nested values to follow, which also ends any cycle among them
_DIGITS = 16
_CONSTANTS = (str, int, float, tuple, frozenset)
_LIBRARIES = ("recsys", "typing", "abc", "builtins")  # whose classes are no part of a user's model


def digest(value: Any) -> str:
    """Return a digest that is the same in every process. A change of recipe makes stored studies run cells again."""
    return hashlib.sha256(repr(_Walk().identity(value, depth=0)).encode()).hexdigest()[:_DIGITS]


def users_classes(cls: type) -> list[type]:
    """Return a class and its ancestors, but for those of recsys and of Python itself."""
    return [each for each in cls.__mro__ if each.__module__.partition(".")[0] not in _LIBRARIES]


def _names_in(code: CodeType) -> list[str]:
    """Return the global names and attributes that some code, or a function or comprehension in it, refers to."""
    inner = [name for each in code.co_consts if inspect.iscode(each) for name in _names_in(each)]
    return [*code.co_names, *inner]


def _is_constant(name: str, value: Any) -> bool:
    """Return whether a global or a class attribute is a constant. A dict may be a cache, so its name decides."""
    if name.startswith("__"):
        return False
    if isinstance(value, Mapping):
        return name.isupper() or name == "search_space"
    return isinstance(value, _CONSTANTS)


def _used_globals(function: FunctionType) -> dict[str, Any]:
    """Return the constants that a function names, and the functions and classes of its own module."""
    used = {}
    for name in _names_in(function.__code__):
        value = function.__globals__.get(name)
        is_helper = isinstance(value, FunctionType | type) and value.__module__ == function.__module__
        if is_helper or _is_constant(name, value):
            used[name] = value
    return used


def _class_members(cls: type) -> dict[str, Any]:
    """Return a class's methods and constants. Its module is left out, since a script's varies with how it is run."""
    members: dict[str, Any] = {}
    for name, member in vars(cls).items():
        if isinstance(member, staticmethod | classmethod):
            members[name] = member.__func__
        elif isinstance(member, property):
            members[name] = member.fget
        elif isinstance(member, FunctionType) or _is_constant(name, member):
            members[name] = member
    return members


class _Walk:
    """One pass over a value. Code may refer to itself, so each function and class is followed only once."""

    def __init__(self) -> None:
        self._followed: set[Any] = set()

    def _of_definition(self, definition: FunctionType | type, depth: int) -> Any:
        if definition in self._followed:
            return definition.__qualname__
        self._followed.add(definition)
        if isinstance(definition, type):
            members = [self.identity(_class_members(cls), depth=0) for cls in users_classes(definition)]
            return definition.__qualname__, members
        captured = [cell.cell_contents for cell in definition.__closure__ or ()]
        values = [definition.__defaults__, definition.__kwdefaults__, *captured]
        code = self.identity([definition.__code__, _used_globals(definition)], depth=0)
        return code, self.identity(values, depth)

    def identity(self, value: Any, depth: int) -> Any:
        """Return plain values that tell this object from others, and hold no address in memory."""
        if value is None or isinstance(value, str | int | float | bytes):
            return value
        if depth > _DEEPEST:
            return type(value).__qualname__
        if isinstance(value, Mapping):
            return sorted((str(key), repr(self.identity(item, depth + 1))) for key, item in value.items())
        if isinstance(value, list | tuple):
            return [self.identity(item, depth + 1) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(map(repr, self.identity(list(value), depth)))
        if isinstance(value, FunctionType | type):
            return self._of_definition(value, depth)
        if isinstance(value, partial):
            return self.identity([value.func, value.args, value.keywords], depth)
        if inspect.iscode(value):
            return self.identity([value.co_code, value.co_names, value.co_consts], depth=0)
        if inspect.ismodule(value):
            return value.__name__
        if hasattr(value, "__dict__") and not hasattr(value, "shape"):  # an array or a table is pickled instead
            return self.identity(type(value), depth), self.identity(vars(value), depth + 1)
        try:
            return pickle.dumps(value)
        except (pickle.PicklingError, TypeError, AttributeError):
            return type(value).__qualname__
