"""The variants of a model that each kind of study runs side by side."""

from __future__ import annotations

from dataclasses import replace

from recsys.data.dataset import Dataset
from recsys.errors import InputError
from recsys.evaluation.capabilities import has_setting, keeps_trace, uses_features, uses_history, uses_time
from recsys.evaluation.specs import IDS_ONLY, ModelSpec
from recsys.solvers.penalties import HISTORY

NO_TIME = "-no-time"  # after a model's name, this hides the time from it
_TIME = "timestamp"


def variant_name(model: str, suffix: str) -> str:
    """Return the name of a model's variant. The suffix goes before any settings, as in "fm-ids:rank=8"."""
    name, colon, settings = model.partition(":")
    return name + suffix + colon + settings


def _twin(spec: ModelSpec, suffix: str, without: tuple[str, ...] | None) -> ModelSpec:
    return replace(spec, name=variant_name(spec.name, suffix), without=without)


def _used_columns(spec: ModelSpec, data: Dataset) -> list[str]:
    """Return the feature columns, but for a time that the model ignores."""
    return [column for column in data.feature_columns if column != _TIME or uses_time(spec.model, data.schema)]


def _twins(spec: ModelSpec, data: Dataset, *, separates_time: bool) -> list[ModelSpec]:
    """Return the model with fewer of the features that it uses, if there are any."""
    if spec.without is None or not uses_features(spec.model, undeclared=False):
        return []
    columns = _used_columns(spec, data)
    has_side_features = any(column != _TIME for column in columns)
    has_time = _TIME in columns
    twins = []
    if has_side_features or has_time:
        twins.append(_twin(spec, IDS_ONLY, without=None))
    if has_side_features and has_time and separates_time:
        twins.append(_twin(spec, NO_TIME, without=(_TIME,)))
    return twins


def with_and_without_features(specs: list[ModelSpec], data: Dataset, *, separates_time: bool) -> list[ModelSpec]:
    """Put before each model that uses features the same model on the ids alone and, if asked, without the time."""
    names = {spec.name for spec in specs}
    variants = []
    for spec in specs:
        variants += [twin for twin in _twins(spec, data, separates_time=separates_time) if twin.name not in names]
        variants.append(spec)
    return variants


def under_each_solver(spec: ModelSpec) -> list[ModelSpec]:
    """Return the model under each of its solvers, with only the settings that the solver uses."""
    if not has_setting(spec.model, "solver") or not keeps_trace(spec.model):
        raise InputError("the solver study needs MF, FM or FFM")
    variants = []
    for solver in spec.model.settings["solver"].choices:
        model = spec.build().set_params(solver=solver)
        model.set_params(**{name: model.settings[name].default for name in model.ignored_settings()})
        model.check_settings()
        variants.append(replace(spec, name=solver, model=model))
    return variants


def _without_groups(spec: ModelSpec, name: str, groups: list[str]) -> ModelSpec:
    model = spec.build().set_params(history=False) if HISTORY in groups else spec.model
    return ModelSpec(name, model, without=tuple(group for group in groups if group != HISTORY))


def ablated(spec: ModelSpec, data: Dataset) -> list[ModelSpec]:
    """Return the model with all feature groups and with all but each; then with none, and with each alone."""
    if not uses_features(spec.build(), undeclared=True):
        raise InputError(f"{spec.name} uses only the ids, so there is nothing to take away from it")
    groups = _used_columns(spec, data)
    if data.has_pairs and uses_history(spec.model):
        groups.append(HISTORY)
    if not groups:
        raise InputError("the data has no feature columns to take away that the model uses")
    removed = {"all": [], **{f"without {group}": [group] for group in groups}}
    if data.has_pairs:
        removed["ids"] = groups
        removed |= {f"ids and {group}": [other for other in groups if other != group] for group in groups}
    return [_without_groups(spec, name, gone) for name, gone in removed.items()]
