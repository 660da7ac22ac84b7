"""The models of a comparison or a study, each with its name and the features that it gets."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from recsys.data.dataset import Dataset
from recsys.errors import InputError, warn
from recsys.evaluation.capabilities import is_model, is_recsys_class, is_recsys_model, refuses_weights
from recsys.evaluation.external.import_paths import imported, is_import_path
from recsys.evaluation.external.settings import Adjustable, Maker, made_with, typed_value
from recsys.evaluation.external.surprise_arguments import is_surprise_class
from recsys.evaluation.external.surprise_model import SurpriseModel, adapted
from recsys.evaluation.identity import digest, users_classes
from recsys.models.base import Model
from recsys.models.names import MODELS, build

IDS_ONLY = "-ids"  # after a model's name, this hides the features from it

_LONGEST_SHOWN = 60  # characters of an object that is no model, in the error about it


@dataclass(frozen=True)
class ModelSpec:
    """How to make one model afresh, what to call it, and what to hide from it."""

    name: str
    model: Any  # a model, or a class or function that makes one
    without: tuple[str, ...] | None = ()  # the feature columns that it does not get; None for all
    maker: Maker | None = None  # what made a model from outside recsys, for tuning to call with other settings

    def build(self, repeat: int = 0, threads: int | None = None) -> Any:
        """Return a model to fit. A recsys model adds `repeat` to its seed, and takes `threads` unless it set them.

        A Surprise algorithm whose `random_state` is unset has a seed too.
        """
        model = self.model
        if is_recsys_model(model):
            changes: dict[str, Any] = {"seed": model.seed + repeat, "threads": model.threads or threads}
            return type(model)(**model.get_params() | changes)
        if not isinstance(model, SurpriseModel):
            model = copy.deepcopy(model) if is_model(model) else adapted(model())
        if isinstance(model, SurpriseModel):
            return SurpriseModel(model.algorithm, seed=model.seed + repeat)
        return model

    def view(self, data: Dataset) -> Dataset:
        """Return the rows with only the features that this model gets."""
        hidden = data.feature_columns if self.without is None else self.without
        return data.without(*hidden)

    def describe(self) -> dict[str, Any]:
        """Return all that this model's results depend on. Stored studies are keyed by it, so its form is fixed."""
        model = self.model
        if isinstance(model, SurpriseModel):
            made_of = [model.algorithm, model.seed, version("scikit-surprise")]
            return {"class": model.name, "digest": digest(made_of), "without": self.without}
        if not is_recsys_model(model):
            name = getattr(model, "__qualname__", type(model).__qualname__)
            return {"class": name, "digest": digest(model), "without": self.without}
        settings = ", ".join(f"{name}={value!r}" for name, value in model.get_params().items())
        description = {"class": type(model).__name__, "settings": settings, "without": self.without}
        if not _is_registered(model):
            description["digest"] = digest(users_classes(type(model)))
        return description


def _is_registered(model: Model[Any]) -> bool:
    return model.model_name() in MODELS


def settings_text(settings: Mapping[str, Any]) -> list[str]:
    """Return each setting as `name=value`, which is how it follows a model's name."""
    return [f"{name}={value}" for name, value in settings.items()]


def set_from_text(model: Model[Any], texts: Mapping[str, str]) -> Model[Any]:
    """Give a model settings that were typed as text, such as `{"rank": "8"}`, and return it."""
    model.set_params(**texts)  # refuses an unknown name, and offers the nearest
    model.set_params(**{name: model.settings[name].parse(text) for name, text in texts.items()})
    model.check_settings()
    return model


def split_settings(text: str) -> tuple[str, dict[str, str]]:
    """Return the model's name in text such as "mf:rank=8:solver=als", and the text of each setting."""
    name, *assignments = (part.strip() for part in text.split(":"))
    if "=" in name:
        raise InputError(f"{name!r} is a setting, not a model; join each to its model with a colon: mf:rank=4:reg=3")
    texts = {}
    for assignment in assignments:
        setting, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(
                f"in {text!r}, {assignment!r} is not SETTING=VALUE; write mf:rank=8, or mymodels.Mean:damping=3"
            )
        texts[setting.replace("-", "_")] = value
    return name, texts


def _imported_model(
    path: str, settings: Mapping[str, Any], texts: Mapping[str, str], folder: Path | None
) -> tuple[Any, Maker | None]:
    """Return the model at an import path, or the one that the class or function there makes, and what made it."""
    found = imported(path, folder)
    if is_recsys_class(found):
        return set_from_text(found(**settings), texts), None
    settings = {**settings, **{name: typed_value(text) for name, text in texts.items()}}
    if is_model(found):
        adjustable = Adjustable(adapted(found))
        for name in settings:
            adjustable.value_of(name)  # refuses an unknown name
        return adjustable.with_settings(settings), None
    model, maker = made_with(found, settings) if callable(found) else (found, None)
    if not is_model(model):
        raise _no_model(path)
    return adapted(model), maker


def named_spec(
    text: str, label: str | None = None, *, settings: Mapping[str, Any] | None = None, folder: Path | None = None
) -> ModelSpec:
    """Return the model that text such as "fm-ids", "mf:rank=8" or "mymodels.Mean:damping=3" describes.

    It gets `settings` besides those in the text. An import path's module may be in `folder`.
    """
    name, texts = split_settings(text)
    without = None if name.lower().endswith(IDS_ONLY) else ()
    if is_import_path(name):
        model, maker = _imported_model(name.removesuffix(IDS_ONLY), settings or {}, texts, folder)
        return ModelSpec(label or text, model, without, maker)
    model = set_from_text(build(name.lower().removesuffix(IDS_ONLY), settings), texts)
    return ModelSpec(label or text, model, without)


def _no_model(given: Any) -> InputError:
    shown = repr(given)[:_LONGEST_SHOWN]
    return InputError(f"a model needs fit and predict, or fit and recommend, which {shown} lacks")


def _default_name(model: Any) -> str:
    if isinstance(model, SurpriseModel):
        name = model.name
    elif is_recsys_model(model):
        name = model.model_name() if _is_registered(model) else type(model).__name__
    else:
        return getattr(model, "__name__", type(model).__name__)
    return ":".join([name, *settings_text(model.changed_settings())])


def model_spec(model: Any, label: str | None = None) -> ModelSpec:
    """Return the spec of a model's name or import path, a model, or a class or function that makes one."""
    if isinstance(model, ModelSpec):
        return model
    if isinstance(model, str):
        return named_spec(model, label)
    if is_recsys_class(model):
        model = model()
    if is_recsys_model(model):
        model.check_settings()
    if not is_model(model) and not callable(model):
        raise _no_model(label or model)
    maker = None if is_model(model) else Maker(model)
    if maker is not None and is_surprise_class(model):
        model = maker.make()
    model = adapted(model)
    if isinstance(model, SurpriseModel):
        model = SurpriseModel(model.algorithm, model.seed)  # without what it has learned, which workers do not need
    return ModelSpec(label or _default_name(model), model, maker=maker)


def model_specs(models: Mapping[str, Any] | Iterable[Any] | Any) -> list[ModelSpec]:
    """Return the specs of one model, a list of them, or a dict of them by name."""
    if isinstance(models, Mapping):
        specs = [model_spec(model, str(label)) for label, model in models.items()]
    elif isinstance(models, str) or is_model(models) or not isinstance(models, Iterable):
        specs = [model_spec(models)]
    else:
        specs = [model_spec(model) for model in models]
    if not specs:
        raise InputError("there are no models to run")
    names = [spec.name for spec in specs]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"two models are called {name!r}; give them names, in a dict")
    return specs


def suited_specs(names: Sequence[str], data: Dataset) -> list[ModelSpec]:
    """Return those of the usual models that can use the rows' weights; or all, to give their error, if none can."""
    specs = model_specs(names)
    suited = [spec for spec in specs if not refuses_weights(spec.model, data)] or specs
    left_out = [name for name in names if name not in {spec.name for spec in suited}]
    if left_out:
        warn(f"the models that cannot use weights are left out: {', '.join(left_out)}")
    return suited
