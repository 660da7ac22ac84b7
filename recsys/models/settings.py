"""Hyperparameters. Each is written once, as a field; checks, command line and docs derive from it."""

from __future__ import annotations

import dataclasses
import json
import math
import numbers
import types
import typing
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

from recsys.errors import InputError, unknown


def setting(
    default: Any, help: str, *, low: float = 0, high: float = math.inf, above: bool = False, choices: Sequence[str] = ()
) -> Any:
    """A field that must be one of `choices`, or from `low` (or `above` it) to `high`."""
    return dataclasses.field(
        default=default, metadata={"help": help, "low": low, "high": high, "above": above, "choices": tuple(choices)}
    )


@dataclass(frozen=True)
class Setting:
    name: str
    kind: type  # bool, int, float, str or dict
    default: Any
    optional: bool  # None lets the model choose
    help: str
    low: float
    high: float
    above: bool
    choices: tuple[str, ...]

    def parse(self, text: str) -> Any:
        """The checked value that command-line text stands for: "auto", a number, true, JSON..."""
        if self.optional and text.lower() in ("auto", "none"):
            return None
        try:
            value = (
                text
                if self.kind is str
                else json.loads(text.lower() if self.kind is bool else text)
                if self.kind in (bool, dict)
                else self.kind(text)
            )
        except ValueError:
            value = text
        self.check(value)
        return value

    def check(self, value: Any) -> None:
        if value is None and self.optional:
            return
        if self.choices:
            if not isinstance(value, str) or value not in self.choices:
                raise unknown(self.name, value, self.choices)
            return
        truth = type(value).__name__ == "bool"  # Python's or NumPy's
        if self.kind is bool:
            wanted, fine = "True or False", truth
        elif self.kind is dict:
            wanted, fine = 'a mapping, such as {"name": ...}', isinstance(value, Mapping)
        else:
            wanted = "a whole number" if self.kind is int else "a number"
            wanted += f" {'above' if self.above else 'from'} {self.low:g}"
            wanted += f" up to {self.high:,.0f}" * (self.high < math.inf)
            fine = not truth and isinstance(value, numbers.Integral if self.kind is int else numbers.Real)
            fine = fine and self.low <= value <= min(self.high, 1e18) and not (self.above and value == self.low)
        if not fine:
            raise InputError(f"{self.name} must be {wanted}, not {value!r}")


def settings_of(cls: type) -> dict[str, Setting]:
    return _settings_of(cls)


@cache
def _settings_of(cls: type) -> dict[str, Setting]:
    hints, found = typing.get_type_hints(cls), {}
    for field in dataclasses.fields(cls):
        hint = hints[field.name]
        kinds = typing.get_args(hint) if isinstance(hint, types.UnionType) else (hint,)
        kind = typing.get_origin(kinds[0]) or kinds[0]
        found[field.name] = Setting(field.name, kind, field.default, type(None) in kinds, **field.metadata)
    return found


class UnknownSettingError(InputError, TypeError):
    """A TypeError too, as Python raises for any other unexpected keyword."""


@dataclass(kw_only=True, eq=False, repr=False)
class Configurable:
    """Settings are stored untouched and checked in `fit`, as scikit-learn's `clone` expects."""

    def __new__(cls, *args: Any, **settings: Any) -> Self:
        cls._require_known(settings)
        return super().__new__(cls)

    @classmethod
    def _require_known(cls, settings: Mapping[str, Any]) -> None:
        names = [field.name for field in dataclasses.fields(cls)]
        for name in settings:
            if name not in names:
                raise UnknownSettingError(unknown(f"{cls.__name__} setting", name, names))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def set_params(self, **settings: Any) -> Self:
        self._require_known(settings)
        vars(self).update(settings)
        return self

    def check_settings(self) -> None:
        """Raise `InputError` if any setting is invalid."""
        for name, known in settings_of(type(self)).items():
            known.check(getattr(self, name))

    def changed_settings(self) -> dict[str, Any]:
        """The settings that differ from their defaults."""
        defaults = {field.name: field.default for field in dataclasses.fields(self)}
        return {name: value for name, value in self.get_params().items() if repr(value) != repr(defaults[name])}
