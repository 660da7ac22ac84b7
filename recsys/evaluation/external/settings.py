"""Giving settings to any model.

A setting goes through the model's constructor wherever it can, because a constructor may work out other values
from it. Otherwise it is set as an attribute.
"""

from __future__ import annotations

import copy
import inspect
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from recsys.errors import InputError, unknown
from recsys.evaluation.capabilities import is_recsys_model
from recsys.evaluation.external.surprise_arguments import (
    is_surprise_class,
    nested_options,
    surprise_arguments,
    surprise_defaults,
)
from recsys.evaluation.external.surprise_model import SurpriseModel
from recsys.evaluation.identity import digest

_WORDS = {"true": True, "false": False, "none": None}


def typed_value(text: str) -> Any:
    """Return what a typed setting stands for: true, false, none, a number, JSON, or else the text itself."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    for convert in (int, float, json.loads):
        with suppress(ValueError):
            return convert(text)
    return text


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:  # it is compiled, and does not say
        return [inspect.Parameter("settings", inspect.Parameter.VAR_KEYWORD)]


def _defaults(function: Callable[..., Any]) -> dict[str, Any]:
    """Return each keyword argument that a class or function names, with its default."""
    if inspect.isclass(function) and is_surprise_class(function):
        return surprise_defaults(function)
    named = [each for each in _parameters(function) if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]
    return {each.name: each.default for each in named}


def _takes_any_name(function: Callable[..., Any]) -> bool:
    return not is_surprise_class(function) and any(each.kind is each.VAR_KEYWORD for each in _parameters(function))


def _attributes(model: Any) -> dict[str, Any]:
    """Return a model's public attributes, without running any property."""
    found = {name: inspect.getattr_static(model, name) for name in dir(model) if not name.startswith("_")}
    return {name: value for name, value in found.items() if not inspect.isfunction(value)}


class Maker:
    """A class or function that makes a model, with the arguments that it has been given."""

    def __init__(self, function: Callable[..., Any], arguments: Mapping[str, Any] | None = None) -> None:
        self.function = function
        self.arguments = dict(arguments or {})

    @property
    def name(self) -> str:
        """The name of the class or function."""
        function = self.function.func if isinstance(self.function, partial) else self.function
        return getattr(function, "__name__", type(function).__name__)

    def make(self) -> Any:
        """Return a new model, or raise `InputError` if the arguments are refused."""
        try:
            return self.function(**copy.deepcopy(self.arguments))
        except (TypeError, ValueError) as error:
            raise InputError(f"cannot make the model {self.name}: {error}") from error


def _recovered_maker(model: Any) -> Maker | None:
    """Return the model's class with the arguments that its attributes show, if that makes the very same model."""
    if is_surprise_class(type(model)):
        arguments = surprise_arguments(model)
    else:
        arguments = {name: getattr(model, name) for name in _defaults(type(model)) if hasattr(model, name)}
    maker = Maker(type(model), arguments)
    with suppress(InputError):
        if digest(maker.make()) == digest(model):
            return maker
    return None


def made_with(function: Callable[..., Any], settings: Mapping[str, Any]) -> tuple[Any, Maker]:
    """Return the model that a class or function makes with these settings, and the maker of others like it."""
    if inspect.isclass(function) and is_surprise_class(function):
        settings = nested_options(function, settings, earlier=surprise_defaults(function))
    maker = Maker(function, settings)
    for name in settings:
        if name not in _defaults(function) and not _takes_any_name(function):
            raise unknown(f"{maker.name} setting", name, _defaults(function))
    return maker.make(), maker


class Adjustable:
    """An unfitted model whose settings can be read, and changed in a copy."""

    def __init__(self, model: Any, maker: Maker | None = None) -> None:
        self.model = model
        self._inner = model.algorithm if isinstance(model, SurpriseModel) else model
        self._maker = None if is_recsys_model(model) else self._most_open(maker)

    def _most_open(self, given: Maker | None) -> Maker | None:
        """Return the given maker, unless it takes no settings, as `lambda: SVD()` does not."""
        if given is not None and _parameters(given.function):
            return given
        return _recovered_maker(self._inner)

    def _arguments(self) -> dict[str, Any]:
        return {} if self._maker is None else _defaults(self._maker.function) | self._maker.arguments

    def value_of(self, name: str) -> Any:
        """Return a setting's value, or None if it does not show. Raise `InputError` if there is no such setting."""
        values = self.model.get_params() if is_recsys_model(self.model) else _attributes(self._inner)
        values |= self._arguments()
        if is_surprise_class(type(self._inner)) and "." in name:
            (name,) = nested_options(type(self._inner), {name: None}, earlier={})
        if name not in values and not self._passes(name):
            raise unknown(f"{type(self._inner).__name__} setting", name, values)
        return values.get(name)

    def _passes(self, name: str) -> bool:
        """Return whether this setting goes to the constructor."""
        if self._maker is None:
            return False
        return name in self._arguments() or (_takes_any_name(self._maker.function) and not hasattr(self._inner, name))

    def with_settings(self, settings: Mapping[str, Any]) -> Any:
        """Return a copy of the model with these settings."""
        if is_recsys_model(self.model):
            model = copy.deepcopy(self.model)
            vars(model).update(settings)
            return model
        if is_surprise_class(type(self._inner)):
            settings = nested_options(type(self._inner), settings, earlier=vars(self._inner))
        passed = {name: value for name, value in settings.items() if self._passes(name)}
        if self._maker is not None and passed:
            changed = Maker(self._maker.function, self._maker.arguments | passed).make()
        else:
            changed = copy.deepcopy(self._inner)
        for name in settings.keys() - passed.keys():
            object.__setattr__(changed, name, settings[name])  # a frozen dataclass would refuse `setattr`
        return SurpriseModel(changed, self.model.seed) if isinstance(self.model, SurpriseModel) else changed
