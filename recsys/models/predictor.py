"""Models that predict a rating or a click for each row."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from recsys.data.dataset import Dataset
from recsys.data.inputs import effective_weights, is_stream, later_rows, reweighted, training_rows
from recsys.data.scale import Scale
from recsys.data.schema import Task
from recsys.errors import InputError, unknown
from recsys.lists.chosen_and_liked import ChosenAndLiked, ForBasket
from recsys.lists.request import Request, context_columns
from recsys.lists.scorer import PairScorer, RatingScorer, Scorer
from recsys.models.base import State
from recsys.models.list_model import ListModel
from recsys.models.rows import doubt_ids, further_rows, require_varied_targets, rows_to_predict
from recsys.models.sklearn_support import sklearn_tags
from recsys.models.training_data import IndexedRows, TrainingData
from recsys.parallel import serial_blas

POINTS = ("mean", "median", "raw")

_LEAST_CHANCE = 1e-15  # keeps log-odds finite
_NO_DISTRIBUTION = "this model has no predictive distribution; use FM or MF with solver='mcmc'"


class Predictor(ListModel[State]):
    """The base of the rating and click models.

    It maps ids, checks input and shapes output, so a model only fits and scores indices, where -1 is an unknown id.
    A model defines `_fit` and `_predict` and, to be saved, `_contents` and `_read`. Every other hook has a default.
    """

    tasks: ClassVar[tuple[Task, ...]] = (Task.RATINGS, Task.CLICKS)

    # What a model provides

    def _fit(self, rows: IndexedRows, training: TrainingData) -> State:
        """Learn from the training rows, and return what becomes `state_`."""
        raise NotImplementedError

    def _predict(self, rows: IndexedRows) -> np.ndarray:
        """Return the expected targets. They are clipped to the scale afterwards."""
        raise NotImplementedError

    def _raw(self, rows: IndexedRows) -> np.ndarray:
        """Return the scores before any link."""
        return self._predict(rows)

    def _median(self, rows: IndexedRows) -> np.ndarray:
        return self.training_.scale.nearest(self._predict(rows))

    def _probabilities(self, rows: IndexedRows) -> np.ndarray:
        """Return the (rows, levels) probabilities. It is called only if the model `has_distribution`."""
        chance = self.training_.scale.clip(self._predict(rows))
        return np.stack([1 - chance, chance], axis=1)

    def _quantiles(self, rows: IndexedRows, shares: list[float]) -> np.ndarray:
        """Return the (rows, shares) quantiles. It is called only if the model `has_distribution`."""
        raise InputError(_NO_DISTRIBUTION)

    def _fold_in(self, rows: IndexedRows, training: TrainingData) -> State:
        """Return a state that also knows these rows. `training` and the rows' indices know the new ids already."""
        raise InputError(f"{type(self).__name__} cannot fold in; fit it again")

    def _explain(self, row: IndexedRows) -> pd.DataFrame:
        """Return a `term` and a `contribution` for each part of one row's raw score."""
        return pd.DataFrame({"term": ["prediction"], "contribution": self._raw(row)})

    def _scorer(self, request: Request) -> RatingScorer:
        return PairScorer(request, self._predict_pairs)

    def _ordered_scorer(self, request: Request, order: str) -> Scorer:
        ratings, scale = self._scorer(request), self.training_.scale
        has_voters = len(request.catalog.pairs) > 0
        if request.baskets is not None:
            if not has_voters:
                raise InputError("a model trained on a stream or a cluster keeps no pairs, which a basket needs")
            return ForBasket(request, ratings, scale, self._nearness)
        is_choice = request.schema.task is Task.CLICKS  # a click's probability is already that of a choice
        if order == "prediction" or is_choice or not has_voters:
            return ratings
        return ChosenAndLiked(request, ratings, scale)

    @property
    def _score_scale(self) -> Scale:
        return self.training_.scale

    def _predict_pairs(self, data: Dataset) -> np.ndarray:
        return self._predict(self.training_.indexed(data))

    # What every model offers

    def _summarise_training(self, data: Dataset, *, is_whole: bool = True) -> TrainingData:
        """Check that the model can learn from these rows, which are all of its rows or only the first."""
        targets = data.y
        if not len(data):
            raise InputError("there are no rows to learn from")
        if is_whole:
            require_varied_targets(data.schema, targets)
        if not self.uses_features and not data.has_pairs:
            raise InputError(
                f"{type(self).__name__} needs a user and an item column; name them with the user and item "
                "options, or use FM or FFM"
            )
        return TrainingData.of(data, uses_context=self.uses_features).with_likes(data)

    def fit(self, data: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from rows with targets.

        Args:
            data: A Dataset, a table or a file; or, with `y`, a table or matrix X as in scikit-learn.
            y: The targets, if `data` does not hold them.
            sample_weight: The relative weight of each row.

        Returns:
            The model itself.
        """
        self._begin_fit()
        data, weight = effective_weights(training_rows(data, y, sample_weight))
        training = self._summarise_training(data)
        with serial_blas():
            return self._adopt(training, self._fit(training.own_rows(data, weight), training))

    def predict(self, data: Any, point: str = "mean", *, users: Any = None, items: Any = None) -> np.ndarray:
        """Predict each row. A user or an item that the model does not know still gets a finite prediction.

        Args:
            data: A Dataset, a table, a file or a stream, with the columns that the model uses.
            point: "mean" is the expected target, which minimises RMSE. "median" minimises MAE.
                "raw" is the score before any link or clipping.
            users, items: Side rows for users and items that the model has no ratings of.

        Returns:
            One number for each row, in order.
        """
        if point not in POINTS:
            raise unknown("point", point, POINTS)
        if is_stream(data):
            chunks = data.chunks(self.training_.schema, labelled=False)
            return np.concatenate([self.predict(chunk, point, users=users, items=items) for chunk in chunks])
        rows = rows_to_predict(self.training_, data, users, items)
        if point == "raw":
            return self._raw(rows)
        return self.training_.scale.clip(self._predict(rows) if point == "mean" else self._median(rows))

    @property
    def has_distribution(self) -> bool:
        """Whether the model predicts how likely each target is, and so has a true median."""
        return self.training_.schema.binary

    @property
    def classes_(self) -> np.ndarray:
        """The rating levels, or 0 and 1."""
        levels = self.training_.scale.levels
        if levels is None:
            raise AttributeError("the target is continuous, so it has no levels")
        return levels

    def predict_proba(self, data: Any, *, users: Any = None, items: Any = None) -> np.ndarray:
        """Predict how likely each rating level, or each outcome of a click, is. Ratings need MCMC.

        Args:
            data, users, items: As for `predict`.

        Returns:
            A (rows, levels) array, with a column for each of `classes_`.
        """
        if not self.has_distribution:
            raise InputError(_NO_DISTRIBUTION)
        return self._probabilities(rows_to_predict(self.training_, data, users, items))

    def interval(self, data: Any, level: float = 0.9, *, users: Any = None, items: Any = None) -> np.ndarray:
        """Predict bounds on each row's target. Ratings need MCMC.

        Args:
            data, users, items: As for `predict`.
            level: The probability that the target lies within the bounds. For discrete levels it is at least that.

        Returns:
            A (rows, 2) array of lower and upper bounds.
        """
        if not isinstance(level, float) or not 0 < level < 1:
            raise InputError(f"level must lie between 0 and 1, not {level!r}")
        if not self.has_distribution:
            raise InputError(_NO_DISTRIBUTION)
        rows = rows_to_predict(self.training_, data, users, items)
        return self._quantiles(rows, [(1 - level) / 2, (1 + level) / 2])

    def fold_in(self, ratings: Any, *, users: Any = None, items: Any = None) -> Self:
        """Take in further ratings, of new or known users and items, without training again.

        Args:
            ratings: Rows like the training rows, or None to add side rows alone.
            users, items: Side rows for the new users and items.

        Returns:
            A new model. This one is left as it is.
        """
        if self.training_.catalog is None:
            raise InputError("fold_in needs a model with users and items; an SGD model has partial_fit")
        training, rows = further_rows(self.training_, ratings, users, items)
        if rows.data.users is None and rows.data.items is None:
            by_side = np.ascontiguousarray(rows.index.T)  # NumPy is slow over rows of two
            earlier_index = np.where(by_side < np.array(self.training_.shape)[:, None], by_side, -1).T
            doubt_ids(self.training_, IndexedRows(rows.data, earlier_index))
        training.require_on_scale(rows)
        return self._copy_with(training, self._fold_in(rows, training))

    def explain(
        self,
        user: Any = None,
        item: Any = None,
        *,
        context: Mapping[str, Any] | None = None,
        users: Any = None,
        items: Any = None,
    ) -> pd.DataFrame:
        """Take one prediction apart.

        Args:
            user, item: The pair. Or give, in place of both, a single row as `predict` takes it.
            context: Values of context columns, or a `timestamp`.
            users, items: As for `predict`.

        Returns:
            A frame with a `term` in each row. The `contribution`s add up to `predict(point="raw")`.
        """
        if item is None and isinstance(user, Mapping | pd.Series):
            row = pd.DataFrame([user])
        elif item is None and (isinstance(user, Dataset) or np.ndim(user)):
            row = user
        else:
            ids = {role: value for role, value in (("user", user), ("item", item)) if value is not None}
            row = pd.DataFrame([ids | context_columns(self.training_.schema, context)])
        rows = rows_to_predict(self.training_, row, users, items)
        if len(rows.data) != 1:
            raise InputError(f"explain takes one row, not {len(rows.data)}")
        return self._explain(rows)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return R² on some rows, which scikit-learn's searches maximise unless told otherwise."""
        data = later_rows(X, self.training_.schema, labelled=True, y=y)
        weights = reweighted(data, sample_weight).weights
        error = np.average((data.y - self.predict(data)) ** 2, weights=weights)
        variance = np.average((data.y - np.average(data.y, weights=weights)) ** 2, weights=weights)
        return float(1 - error / variance) if variance else float(error == 0)

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the log-odds of a click for each row, by which scikit-learn's "roc_auc" ranks them."""
        if not self.training_.schema.binary:
            raise InputError("decision_function needs a model of clicks; for ratings, use predict")
        chance = np.clip(self.predict(X).astype(np.float64), _LEAST_CHANCE, 1 - _LEAST_CHANCE)
        return np.log(chance / (1 - chance))

    def __sklearn_tags__(self) -> Any:
        has_learned_clicks = self.__sklearn_is_fitted__() and self.training_.schema.binary
        return sklearn_tags(takes_sparse=self.uses_features, has_learned_clicks=has_learned_clicks)
