"""A Surprise algorithm as a `RatingModel`."""

from __future__ import annotations

import copy
from typing import Any, Self

import numpy as np
import pandas as pd

from recsys.data.dataset import Dataset
from recsys.data.ids import Vocabulary
from recsys.data.inputs import training_rows
from recsys.data.scale import Scale
from recsys.errors import InputError
from recsys.evaluation.capabilities import refuses_weights
from recsys.evaluation.external.surprise_arguments import (
    flat_options,
    is_part_of_surprise,
    is_surprise_class,
    surprise_arguments,
    surprise_defaults,
)
from recsys.models.settings import SearchRange

_SGD_SPACE: dict[str, SearchRange] = {"n_factors": (4, 200), "lr_all": (0.001, 0.03), "reg_all": (0.005, 0.3)}
_NEIGHBOURS_SPACE: dict[str, SearchRange] = {"k": (5, 200), "min_k": (1, 10)}
_SPACES: dict[str, dict[str, SearchRange]] = {
    "BaselineOnly": {"bsl_options.reg_u": (1.0, 100.0), "bsl_options.reg_i": (1.0, 100.0)},
    "CoClustering": {"n_cltr_u": (1, 20), "n_cltr_i": (1, 20)},
    "NMF": {"n_factors": (4, 100), "reg_pu": (0.01, 0.5), "reg_qi": (0.01, 0.5)},
    **dict.fromkeys(("SVD", "SVDpp"), _SGD_SPACE),
    **dict.fromkeys(("KNNBasic", "KNNWithMeans", "KNNWithZScore", "KNNBaseline"), _NEIGHBOURS_SPACE),
}


class _RawIds:
    """The users or the items of a trainset. Surprise reads ids from a file as text, and to it "7" is not 7."""

    def __init__(self, raw_ids: list[Any]) -> None:
        self.known = Vocabulary.of(np.fromiter(raw_ids, object))

    def spelt(self, ids: pd.Series) -> list[Any]:
        """Return these ids as the trainset spells them. Unknown ones stay as they are."""
        number = self.known.find(ids)
        return np.where(number >= 0, self.known.labels[number].astype(object), ids.to_numpy(object)).tolist()


class SurpriseModel:
    """Fits a Surprise algorithm on a `Dataset`, and predicts the rows of one.

    Attributes:
        algorithm: The algorithm with its settings. It is never changed.
        seed: Its `random_state`, if it has that setting and leaves it unset.
        fitted: The fitted algorithm, or None.
    """

    uses_features = False
    uses_weights = False

    def __init__(self, algorithm: Any, seed: int = 0) -> None:
        self.algorithm = algorithm
        self.seed = seed
        self.fitted = None
        if hasattr(algorithm, "trainset"):
            self._adopt(algorithm)
            if is_part_of_surprise(type(algorithm)):  # what it has learned is no part of its settings
                self.algorithm = type(algorithm)(**copy.deepcopy(surprise_arguments(algorithm)))

    @property
    def name(self) -> str:
        """The name of the algorithm's class."""
        return type(self.algorithm).__name__

    def changed_settings(self) -> dict[str, Any]:
        """Return the settings that differ from their defaults, but for `verbose`, which changes no result."""
        defaults = flat_options(surprise_defaults(type(self.algorithm))) | {"sim_options.user_based": True}
        given = flat_options(surprise_arguments(self.algorithm))
        given.pop("verbose", None)
        return {name: value for name, value in given.items() if repr(value) != repr(defaults.get(name))}

    @property
    def search_space(self) -> dict[str, SearchRange] | None:
        """Where `recsys.tune` looks for each setting that is still at its default. A subclass has to declare it."""
        if not is_part_of_surprise(type(self.algorithm)):
            return getattr(self.algorithm, "search_space", None)
        given = self.changed_settings()
        return {name: values for name, values in _SPACES.get(self.name, {}).items() if name not in given}

    def _trainset(self, train: Dataset) -> Any:
        import surprise

        if not train.has_pairs:
            raise InputError(f"{self.name} needs a user and an item column; name them with the user and item options")
        if train.is_labelled and refuses_weights(self, train):
            raise InputError(f"{self.name} cannot use weights that differ; leave out the weight option")
        if train.weights is not None:
            train = train.take(train.weights > 0)
        if not len(train):
            raise InputError("there are no training rows")
        scale = Scale.of(train.y, train.schema)
        ratings = train.frame[["user", "item"]].assign(rating=train.y)
        reader = surprise.Reader(rating_scale=(scale.low, scale.high))
        return surprise.Dataset.load_from_df(ratings, reader).build_full_trainset()

    def fit(self, train: Any) -> Self:
        """Fit a quiet copy of the algorithm on a Dataset, a table or a file, and return the model."""
        trainset = self._trainset(training_rows(train))
        algorithm = copy.deepcopy(self.algorithm)
        algorithm.verbose = False
        if hasattr(algorithm, "random_state") and algorithm.random_state is None:
            algorithm.random_state = self.seed
        try:
            algorithm.fit(trainset)
        except Exception as error:  # Surprise checks no setting, so this is how a bad one shows
            raise self._failure(error) from error
        self._adopt(algorithm)
        return self

    def _adopt(self, fitted: Any) -> None:
        trainset = fitted.trainset
        self.fitted = fitted
        self._users = _RawIds([trainset.to_raw_uid(user) for user in trainset.all_users()])
        self._items = _RawIds([trainset.to_raw_iid(item) for item in trainset.all_items()])

    def predict(self, rows: Dataset) -> np.ndarray:
        """Return Surprise's estimate for each row, which it clips to the scale."""
        if self.fitted is None:
            raise InputError(f"this {self.name} has not been fitted; call fit first")
        if not isinstance(rows, Dataset) or not rows.has_pairs:
            raise InputError(f"{self.name} predicts the rows of a Dataset that has a user and an item column")
        pairs = zip(self._users.spelt(rows.frame["user"]), self._items.spelt(rows.frame["item"]), strict=True)
        try:
            return np.array([self.fitted.predict(user, item).est for user, item in pairs], np.float64)
        except Exception as error:
            raise self._failure(error) from error

    def _failure(self, error: Exception) -> InputError:
        return InputError(f"{self!r} failed with {type(error).__name__}: {error}")

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value!r}" for name, value in self.changed_settings().items())
        return f"{self.name}({settings})"


def adapted(model: Any) -> Any:
    """Return a Surprise algorithm as a `RatingModel`, and any other model as it is."""
    return SurpriseModel(model) if is_surprise_class(type(model)) else model
