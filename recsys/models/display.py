"""A model as HTML, for a notebook."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from recsys import notebook
from recsys.data.schema import Task
from recsys.models.settings import Setting
from recsys.models.training_data import TrainingData


def _value_text(value: Any) -> str:
    """Return a learned value briefly, with a number to four significant digits."""
    if isinstance(value, Mapping):
        return ", ".join(f"{name}: {_value_text(each)}" for name, each in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(_value_text, value))
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def training_html(training: TrainingData, chosen: Mapping[str, Any]) -> notebook.Html:
    """Return what a fitted model has learned from, and the settings that its fit ended with."""
    schema = training.schema
    facts: dict[str, object] = {"task": schema.task.value}
    if training.catalog is not None:
        facts["users"], facts["items"] = (f"{count:,}" for count in training.shape)
    if schema.task is Task.RATINGS and training.scale.is_bounded:
        facts["scale"] = f"{training.scale.low:g} to {training.scale.high:g}"
    if schema.uses_context:
        facts["features"] = ", ".join(name for table in schema.features for name in schema.kinds(table))
    facts["chosen"] = ", ".join(f"{name}={_value_text(value)}" for name, value in chosen.items() if value != {})
    return notebook.facts({name: value for name, value in facts.items() if value})


def settings_html(
    settings: Mapping[str, Setting], values: Mapping[str, Any], changed: Mapping[str, Any]
) -> notebook.Html:
    """Return a folded table of every setting with its meaning. The changed ones come first, in bold."""
    rows = []
    for name in sorted(settings, key=lambda name: name not in changed):
        label = notebook.strong(name) if name in changed else name
        rows.append([label, repr(values[name]), notebook.text(settings[name].description(settings))])
    return notebook.folded("Settings", notebook.table(["setting", "value", "meaning"], rows))
