"""The factorization machine as a scikit-learn regressor and classifier. This needs the `sklearn` extra."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from recsys.data.frames import as_frame
from recsys.data.inputs import training_rows
from recsys.encoding.leaks import ClickSample
from recsys.errors import InputError, warn
from recsys.models.base import with_arguments
from recsys.models.factor.fm import FM

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "recsys.sklearn needs scikit-learn 1.6 or later: install recsys with its `sklearn` extra"
    ) from error

__all__ = ["FMClassifier", "FMRegressor"]

Estimator = TypeVar("Estimator")


def _with_settings_of_fm(*, but: str) -> Callable[[type[Estimator]], type[Estimator]]:
    """Return a decorator that gives a class the settings of `FM`, but one, as its keywords and in its docstring."""
    settings = {name: each for name, each in FM.settings.items() if name != but}

    def declare(cls: type[Estimator]) -> type[Estimator]:
        cls.__annotations__ = {
            name: each.kind | None if each.optional else each.kind for name, each in settings.items()
        }
        for name, each in settings.items():
            setattr(cls, name, each.default)
        cls.__doc__ = with_arguments(cls.__doc__, settings)
        return dataclasses.dataclass(kw_only=True, eq=False, repr=False)(cls)

    return declare


def _weights(sample_weight: Any, y: np.ndarray) -> np.ndarray | None:
    """Return the checked weights of the rows with these targets, if any were given."""
    if sample_weight is None:
        return None
    weights = check_array(sample_weight, ensure_2d=False, ensure_non_negative=True, input_name="sample_weight")
    if weights.shape != y.shape:
        raise InputError(f"there are {len(y)} rows, but sample_weight has shape {weights.shape}")
    if not weights.any():
        raise InputError("every weight is zero, so there is nothing to learn from")
    return weights


class _FMEstimator(BaseEstimator):
    """Checks input as scikit-learn does, and leaves the rest to an `FM`."""

    model_: FM

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = replace(tags.input_tags, sparse=True, categorical=True, allow_nan=True)
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _features(self, X: Any, *, reset: bool) -> Any:
        """Check X, and record or compare its columns. A table keeps its columns' types, and loses its index."""
        if hasattr(X, "columns"):
            table = X.reset_index(drop=True) if isinstance(X, pd.DataFrame) else as_frame(X)
            return validate_data(self, table, reset=reset, skip_check_array=True)
        X = validate_data(self, X, reset=reset, accept_sparse="csr", dtype=None, ensure_all_finite="allow-nan")
        if X.dtype == object and any(issubclass(kind, Mapping) for kind in set(map(type, X.flat))):
            raise TypeError("each cell of the X argument must be a string, a number or a list, and not a mapping")
        return X

    def _targets(self, y: Any, *, dtype: Any) -> np.ndarray:
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        y = check_array(y, ensure_2d=False, dtype=dtype, ensure_min_samples=2, input_name="y", estimator=self)
        return column_or_1d(y, warn=True)

    def _fit(self, X: Any, y: np.ndarray, weights: np.ndarray | None) -> Self:
        X = self._features(X, reset=True)
        check_consistent_length(X, y)
        data = training_rows(X, y, weights)
        if data.matrix is None:
            # The caller chose every column of X, so one that separates the classes is suspect, but allowed.
            sample = ClickSample.of(data)
            suspects = [] if sample is None else sample.giveaways()
            for suspect in suspects:
                warn(f"column {suspect.name!r} alone gives away y; if it is not known beforehand, drop it from X")
            data.schema = replace(data.schema, named=list(data.schema.kinds("context")))
        self.model_ = FM(**self.get_params()).fit(data)
        return self

    def _means(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.model_.predict(self._features(X, reset=False))


@_with_settings_of_fm(but="monitor")
class FMRegressor(RegressorMixin, _FMEstimator):
    """`recsys.FM` as a scikit-learn regressor. Its predictions stay within the range of the training targets.

    Attributes:
        model_: The fitted `recsys.FM`, which can also explain, recommend and be saved.
        n_features_in_, feature_names_in_: The number of X's columns, and their names if it had any.

    Example:
        >>> rows = recsys.synthetic(50, 40, 800).frame
        >>> X, y = rows[["user", "item", "device"]], rows["rating"]
        >>> recsys.sklearn.FMRegressor(epochs=20).fit(X, y).predict(X).shape
        (800,)

    References:
        Rendle 2010, "Factorization machines".
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from rows and their targets.

        Args:
            X: A table, an array or a sparse matrix, which is read as `recsys.FM` reads it.
            y: A number for each row.
            sample_weight: The relative weight of each row.

        Returns:
            The estimator itself.
        """
        y = self._targets(y, dtype=np.float64)
        if y.min() == y.max():
            raise InputError(f"y is {y[0]:g} in every row, so there is nothing to learn")
        return self._fit(X, y, _weights(sample_weight, y))

    def predict(self, X: Any) -> np.ndarray:
        """Return the expected target of each row of X."""
        means = self._means(X)
        has_signs = self.model_.training_.schema.negative < 0  # FM reads targets of -1 and 1 as 0 and 1
        return 2 * means - 1 if has_signs else means


@_with_settings_of_fm(but="likelihood")
class FMClassifier(ClassifierMixin, _FMEstimator):
    """`recsys.FM` as a scikit-learn classifier of two classes. For more, wrap it in `OneVsRestClassifier`.

    Attributes:
        classes_: The two labels, in sorted order.
        model_: The fitted `recsys.FM`, to which the second of `classes_` is a click.
        n_features_in_, feature_names_in_: The number of X's columns, and their names if it had any.

    Example:
        >>> rows = recsys.synthetic(50, 40, 800).frame
        >>> X, y = rows[["user", "item"]], rows["rating"].gt(3).map({True: "liked", False: "not liked"})
        >>> model = recsys.sklearn.FMClassifier(epochs=20).fit(X, y)
        >>> model.classes_.tolist(), model.predict_proba(X).shape
        (['liked', 'not liked'], (800, 2))

    References:
        Rendle 2010, "Factorization machines".
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from rows and their classes.

        Args:
            X: A table, an array or a sparse matrix, which is read as `recsys.FM` reads it.
            y: Each row's label, of which there must be two.
            sample_weight: The relative weight of each row.

        Returns:
            The estimator itself.
        """
        y = self._targets(y, dtype=None)
        check_classification_targets(y)
        classes, outcomes = np.unique(y, return_inverse=True)
        if len(classes) > 2:
            raise InputError(
                f"Only binary classification is supported. y has {len(classes)} classes; use OneVsRestClassifier"
            )
        weights = _weights(sample_weight, y)
        if np.count_nonzero(np.bincount(outcomes, weights)) == 1:
            raise InputError("the rows that count are all of one class, but the model needs two")
        self._fit(X, outcomes, weights)
        self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return a (rows, 2) array with the probability of each of `classes_`."""
        second = self._means(X)
        return np.column_stack([1 - second, second])

    def predict(self, X: Any) -> np.ndarray:
        """Return the likelier label for each row of X."""
        likelier = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likelier]
