"""The constructor arguments of Surprise's algorithms. Nothing here imports Surprise."""

from __future__ import annotations

import inspect
import statistics
import sys
from collections.abc import Mapping
from typing import Any

from recsys.errors import InputError, unknown

# The keys that Surprise reads from its two dicts of options. It ignores any other.
OPTIONS = {
    "sim_options": ("name", "user_based", "min_support", "shrinkage"),
    "bsl_options": ("method", "n_epochs", "reg_u", "reg_i", "reg", "learning_rate"),
}

_ALL = "_all"  # as in `lr_all`, the value of each `lr_...` that is not given


def is_surprise_class(value: Any) -> bool:
    """Return whether this is the class of a Surprise algorithm. There is none unless the user has imported Surprise."""
    base = getattr(sys.modules.get("surprise"), "AlgoBase", None)
    return base is not None and inspect.isclass(value) and issubclass(value, base)


def is_part_of_surprise(cls: type) -> bool:
    """Return whether the class is one of Surprise's own, rather than a user's subclass."""
    return cls.__module__.startswith("surprise.")


def surprise_defaults(cls: type) -> dict[str, Any]:
    """Return each argument that the class takes, with its default.

    Surprise's `**kwargs` swallow misspelt names, so they stand only for the arguments of the ancestors.
    """
    defaults: dict[str, Any] = {}
    for ancestor in cls.__mro__[:-1]:
        parameters = inspect.signature(ancestor).parameters.values()
        named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        defaults = {each.name: each.default for each in named} | defaults
        if not any(each.kind is each.VAR_KEYWORD for each in parameters):
            return defaults
    return {name: {} for name in OPTIONS} | defaults


def surprise_arguments(algorithm: Any) -> dict[str, Any]:
    """Return the arguments that would make this algorithm again.

    Surprise keeps no `lr_all`, but only the rates that it stood for. It is taken to have been the default if any
    of them has that value, and otherwise the commonest of them.
    """
    defaults = surprise_defaults(type(algorithm))
    arguments = {name: getattr(algorithm, name) for name in defaults if hasattr(algorithm, name)}
    for shared in [name for name in defaults if name.endswith(_ALL) and name not in arguments]:
        prefix = shared.removesuffix(_ALL) + "_"
        values = {name: value for name, value in arguments.items() if name.startswith(prefix)}
        if not values:
            continue
        common = defaults[shared] if defaults[shared] in values.values() else statistics.mode(values.values())
        arguments |= {name: None for name, value in values.items() if value == common}
        arguments[shared] = common
    return arguments


def flat_options(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments with each option under a name of its own, such as "sim_options.name"."""
    flat: dict[str, Any] = {}
    for name, value in arguments.items():
        if name in OPTIONS:
            flat |= {f"{name}.{key}": option for key, option in value.items()}
        else:
            flat[name] = value
    return flat


def nested_options(cls: type, settings: Mapping[str, Any], earlier: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings with each such as "sim_options.name" put in its dict, among the `earlier` options."""
    nested: dict[str, Any] = {}
    for name, value in settings.items():
        group, _, key = name.partition(".")
        if group not in OPTIONS:
            nested[name] = value
        elif key:
            nested[group] = {**nested.get(group, earlier.get(group, {})), key: value}
        elif isinstance(value, Mapping):
            nested[group] = dict(value)
        else:
            raise InputError(f"{group} holds several options; set each by name, as in {group}.{OPTIONS[group][0]}")
        if group in OPTIONS and is_part_of_surprise(cls):
            _require_options(group, [key] if key else value)
    return nested


def _require_options(group: str, keys: Any) -> None:
    for key in keys:
        if key not in OPTIONS[group]:
            raise unknown(f"key of {group}", key, OPTIONS[group])
