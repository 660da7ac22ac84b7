"""A model's hyperparameters. Each is declared once; its checks, option, help and search range follow from that."""

from __future__ import annotations

import json
import math
import numbers
import types
import typing
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from recsys.errors import InputError, unknown

# Where `recsys.tune` looks: log-uniformly between two ends, or among a list of choices.
SearchRange = tuple[float, float] | list[Any]

_LARGEST = 1e18  # no setting may pass this, so that each fits in 64 bits


@dataclass(frozen=True, kw_only=True)
class Setting:
    """One hyperparameter. See `setting` for the fields; its name and type come from the model's annotation."""

    default: Any
    help: str = ""
    low: float = 0
    high: float = math.inf
    above: bool = False
    choices: tuple[str, ...] = ()
    search: SearchRange | Mapping[str, SearchRange] | None = None
    only_if: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    name: str = ""
    kind: Any = object
    optional: bool = False  # whether None lets the model choose

    def but(self, **changes: Any) -> Any:
        """Return this setting with another default or search range, for a model that differs in only that."""
        return replace(self, **changes)

    def declared_as(self, name: str, annotation: Any) -> Setting:
        """Return this setting under the name and the type, such as `int | None`, that a model gives it."""
        options = typing.get_args(annotation) if isinstance(annotation, types.UnionType) else (annotation,)
        kind = typing.get_origin(options[0]) or options[0]
        return replace(self, name=name, kind=kind, optional=type(None) in options)

    def description(self, siblings: Container[str]) -> str:
        """Return the help, with the choices and any condition on the model's other settings, its `siblings`."""
        sentences = [self.help]
        if self.choices:
            sentences.append(f"One of {', '.join(self.choices)}.")
        for other, values in self.only_if.items():
            if other in siblings:
                sentences.append(f"Only for {other} {' or '.join(values)}.")
        return " ".join(sentences)

    def ruled_out_by(self, values: Mapping[str, Any]) -> str | None:
        """Return the name of a setting whose value, among a model's `values`, leaves this one without effect."""
        for other, allowed in self.only_if.items():
            if values.get(other) not in (None, *allowed):
                return other
        return None

    def search_range(self, values: Mapping[str, Any]) -> SearchRange | None:
        """Return where to search this setting in a model with these `values`, or None if it is not searched."""
        if self.ruled_out_by(values):
            return None
        if isinstance(self.search, Mapping):
            return self.search.get(values["solver"])
        return self.search

    def parse(self, text: str) -> Any:
        """Return the checked value that command-line text stands for: "auto", a number, true or false, or JSON."""
        if self.optional and text.lower() in ("auto", "none"):
            return None
        try:
            value = self._convert(text)
        except ValueError:
            value = text  # `check` then says what was expected
        self.check(value)
        return value

    def _convert(self, text: str) -> Any:
        if self.kind is bool:
            return json.loads(text.lower())
        if self.kind is dict:
            return json.loads(text)
        return self.kind(text)

    def check(self, value: Any) -> None:
        """Raise `InputError` unless the setting can take this value."""
        if value is None and self.optional:
            return
        if self.choices:
            if not isinstance(value, str) or value not in self.choices:
                raise unknown(self.name, value, self.choices)
        elif self.kind is bool:
            self._require(isinstance(value, bool | np.bool_), "True or False", value)
        elif self.kind is dict:
            self._require(isinstance(value, Mapping), 'a mapping, such as {"name": ...}', value)
        elif self.kind in (int, float):
            self._require(self._is_in_range(value), self._range_text(), value)

    def _is_in_range(self, value: Any) -> bool:
        if isinstance(value, bool) or not isinstance(value, numbers.Integral if self.kind is int else numbers.Real):
            return False
        number: Any = value
        is_high_enough = number > self.low if self.above else number >= self.low
        return bool(is_high_enough and number <= min(self.high, _LARGEST))

    def _range_text(self) -> str:
        noun = "a whole number" if self.kind is int else "a number"
        text = f"{noun} {'above' if self.above else 'from'} {self.low:g}"
        return text if self.high == math.inf else f"{text} up to {self.high:,.0f}"

    def _require(self, condition: bool, wanted: str, value: Any) -> None:
        if not condition:
            raise InputError(f"{self.name} must be {wanted}, not {value!r}")


def setting(
    default: Any,
    help: str,
    *,
    low: float = 0,
    high: float = math.inf,
    above: bool = False,
    choices: Sequence[str] = (),
    search: SearchRange | Mapping[str, SearchRange] | None = None,
    only_if: Mapping[str, tuple[str, ...]] | None = None,
) -> Any:
    """Declare a hyperparameter, as the value of an annotated attribute of a model.

    Args:
        default: The value when none is given. None, if the annotation allows it, lets the model choose.
        help: A sentence for `help()`, the command line and the manual.
        low, high: The range of a number.
        above: Whether `low` itself is refused.
        choices: The values that text may have.
        search: Where `recsys.tune` looks: between `(low, high)`, among a list, or either for each solver.
        only_if: The values that other settings need for this one to matter, such as `{"solver": ("sgd",)}`.
    """
    return Setting(
        default=default,
        help=help,
        low=low,
        high=high,
        above=above,
        choices=tuple(choices),
        search=search,
        only_if=only_if or {},
    )
