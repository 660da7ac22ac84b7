"""What a model can do. This is the one place that tells a recsys `Model` from any other object.

A model of your own needs only the methods of one protocol in `recsys.models.protocols`. It may also declare
`uses_features` and `search_space`, which mean what they do on `Model`.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, TypeGuard

from recsys.data.dataset import Dataset
from recsys.data.ids import Vocabulary
from recsys.data.inputs import later_rows, training_rows
from recsys.data.schema import Schema
from recsys.errors import InputError
from recsys.models.base import Model
from recsys.models.factor.model import FactorModel
from recsys.models.list_model import ListModel
from recsys.models.protocols import RankingModel, RatingModel, TagModel
from recsys.models.settings import SearchRange
from recsys.models.training_data import TrainingData


def is_recsys_model(model: Any) -> TypeGuard[Model[Any]]:
    """Return whether this is built on `Model`, and so has declared settings. A user's subclass is."""
    return isinstance(model, Model)


def is_recsys_class(value: Any) -> bool:
    """Return whether this is a class whose instances are recsys models."""
    return inspect.isclass(value) and issubclass(value, Model)


def is_model(value: Any) -> bool:
    """Return whether this is an object, rather than a class, that meets one of the protocols."""
    return isinstance(value, RatingModel | RankingModel | TagModel) and not inspect.isclass(value)


def only_ranks(model: Any) -> bool:
    """Return whether the model lists items but predicts no ratings, so that only its lists can be measured."""
    return isinstance(model, RankingModel) and not isinstance(model, RatingModel)


def require_ranking_model(model: Any) -> None:
    """Raise `InputError` unless the model lists items for users, or predicts what they can be ordered by."""
    predicts_pairs = isinstance(model, RatingModel) and not isinstance(model, TagModel)
    if not isinstance(model, RankingModel) and not predicts_pairs:
        raise InputError(
            "to have its lists judged, a model needs fit and recommend, or fit and a predict of ratings, "
            f"which {type(model).__name__} lacks"
        )


def takes_argument(method: Callable[..., Any], name: str) -> bool:
    """Return whether a method takes a keyword argument of this name."""
    parameters = inspect.signature(method).parameters
    return name in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())


def takes_list_options(model: Any) -> bool:
    """Return whether the model's `recommend` takes `candidates` and the rest, which a subclass's may not."""
    if not isinstance(model, ListModel):
        return False
    options = dict.fromkeys(("candidates", "exclude", "exclude_seen", "order", "users"))
    try:
        inspect.signature(model.recommend).bind("ids", "n", **options)
    except TypeError:
        return False
    return True


def training_of(model: Any) -> TrainingData | None:
    """Return what a fitted recsys model keeps of its training data, or None for any other model."""
    return model.training_ if is_recsys_model(model) and model.__sklearn_is_fitted__() else None


def labelled_rows(model: Any, test: Any) -> Dataset:
    """Return test rows, read as the model's training rows were if it remembers how."""
    training = training_of(model)
    return training_rows(test) if training is None else later_rows(test, training.schema, labelled=True)


def has_setting(model: Any, name: str) -> bool:
    """Return whether the model declares a setting of this name."""
    return is_recsys_model(model) and name in model.settings


def uses_features(model: Any, *, undeclared: bool) -> bool:
    """Return whether the model uses more than the ids, or `undeclared` if it does not say."""
    return bool(getattr(model, "uses_features", undeclared))


def uses_time(model: Any, schema: Schema) -> bool:
    """Return whether a model that uses features learns from the time of such rows. One that does not say may."""
    if isinstance(model, FactorModel):
        if not schema.rates_pairs:  # the hour and the weekday are then fields
            return True
        if schema.binary:  # which has time effects only on request
            return bool(getattr(model, "time_effects", False))
    return bool(getattr(model, "uses_time", True))


def refuses_weights(model: Any, data: Dataset) -> bool:
    """Return whether the rows have weights that differ, 0 aside, and the model says that it cannot use such."""
    if data.weights is None or getattr(model, "uses_weights", True):
        return False
    weights = data.weights[data.weights > 0]
    return bool((weights != weights[:1]).any())


def uses_history(model: Any) -> bool:
    """Return whether the model has who rated what as features, which its `history` setting can switch off."""
    return has_setting(model, "history") and getattr(model, "uses_history", False)


def has_distribution(model: Any) -> bool:
    """Return whether a fitted model predicts a distribution, whose median `predict(point="median")` gives."""
    return is_recsys_model(model) and getattr(model, "has_distribution", False)


def keeps_trace(model: Any) -> bool:
    """Return whether this model or class takes `validation` rows in `fit`, and records their error in `trace_`."""
    return (is_recsys_model(model) or is_recsys_class(model)) and "monitor" in model.settings


def known_tags(model: Any) -> Vocabulary | None:
    """Return the tags that a fitted tag model was trained on, if it says."""
    return getattr(model, "tags_", None) if is_recsys_model(model) else None


def search_space(model: Any) -> dict[str, SearchRange]:
    """Return where to search each setting, or raise `InputError` if the model does not say."""
    space = getattr(model, "search_space", None)
    if space is None:
        raise InputError(
            f"to be tuned, {type(model).__name__} needs a `search_space`: setting -> (low, high) or choices; "
            "or give tune a space"
        )
    return space
