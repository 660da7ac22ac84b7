"""The ranges that `tune` searches: checking them, reading them from text, and drawing from them."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from recsys.errors import InputError
from recsys.evaluation.capabilities import is_recsys_model
from recsys.evaluation.external.settings import Adjustable, typed_value
from recsys.models.base import Model
from recsys.models.settings import SearchRange

Space = dict[str, SearchRange]

_TO = ".."  # between the ends of a range that is typed


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)


def _checked_range(name: str, values: Any, *, is_fractional: bool) -> SearchRange:
    """Return a list of choices, or two ends that are both `int` or both `float`."""
    if isinstance(values, range | np.ndarray):
        values = np.asarray(values).tolist()
    if isinstance(values, list) and values:
        return values
    if not isinstance(values, tuple) or len(values) != 2 or not all(map(_is_number, values)):
        raise InputError(f"the space of {name} must be two numbers (low, high) or a list of choices, not {values!r}")
    low, high = values
    if low > high:
        raise InputError(f"the range of {name} must go from low to high, not from {low} to {high}")
    if not is_fractional and all(isinstance(end, numbers.Integral) for end in values):
        return int(low), int(high)
    return float(low), float(high)


def _check_against_settings(model: Model[Any], space: Space) -> None:
    """Refuse values that a recsys model cannot take, and a setting that the fixed ones leave without effect."""
    fixed = {name: value for name, value in model.get_params().items() if name not in space}
    for name, values in space.items():
        for value in values:
            model.settings[name].check(value)
        if cause := model.settings[name].ruled_out_by(fixed):
            raise InputError(f"{name} has no effect with {cause}={fixed[cause]!r}; leave it out of the space")


def checked_space(adjustable: Adjustable, space: Any) -> Space:
    """Return a caller's space, or raise `InputError`. A setting that holds a fraction is searched among fractions."""
    if not isinstance(space, Mapping) or not space:
        raise InputError(f'space must map settings to ranges, as in {{"rank": (4, 64)}}, not {space!r}')
    model = adjustable.model
    checked = {}
    for name, values in space.items():
        is_fractional = isinstance(adjustable.value_of(str(name)), float)
        if is_recsys_model(model):
            is_fractional |= model.settings[name].kind is float
        checked[name] = _checked_range(name, values, is_fractional=is_fractional)
    if is_recsys_model(model):
        _check_against_settings(model, checked)
    return checked


def declared_space(space: Mapping[str, Any]) -> Space:
    """Return the `search_space` that a model declares, whose names need be no attributes until they are set."""
    return {name: _checked_range(name, values, is_fractional=False) for name, values in space.items()}


def space_from_text(model: Any, texts: Mapping[str, str]) -> dict[str, Any]:
    """Return the space that was typed as `{"rank": "4..64", "solver": "sgd,als"}`."""
    space: dict[str, Any] = {}
    for typed_name, text in texts.items():
        name = typed_name.strip().replace("-", "_")
        parse = model.settings[name].parse if is_recsys_model(model) and name in model.settings else typed_value
        parts = [part.strip() for part in text.split(_TO if _TO in text else ",")]
        if not all(parts) or (_TO in text and len(parts) != 2):
            raise InputError(f"the space of {name} must be LOW..HIGH, or choices separated by commas, not {text!r}")
        values = [parse(part) for part in parts]
        space[name] = tuple(values) if _TO in text else values
    return space


def suggest(proposal: Any, name: str, values: SearchRange) -> Any:
    """Return an Optuna trial's value for one setting. A range of positive numbers is searched on a log scale."""
    if isinstance(values, list):
        return values[proposal.suggest_categorical(name, range(len(values)))]  # Optuna stores only plain values
    low, high = values
    draw = proposal.suggest_int if isinstance(low, int) else proposal.suggest_float
    return draw(name, low, high, log=low > 0)
