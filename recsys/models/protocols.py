"""What the harness asks of a model. Any object with these methods will do; it need inherit from nothing."""

from __future__ import annotations

from typing import Any, Protocol, runtime_checkable

import pandas as pd
from numpy.typing import ArrayLike

from recsys.data.dataset import Dataset


@runtime_checkable
class RatingModel(Protocol):
    """A model that predicts a rating, or the probability of a click, for each row.

    Where lists are judged and it has no `recommend`, a user's list is the items with the highest predictions.

    Example:
        >>> class GlobalMean:
        ...     def fit(self, train):
        ...         self.mean = train.y.mean()
        ...     def predict(self, rows):
        ...         return [self.mean] * len(rows)
        >>> isinstance(GlobalMean(), recsys.RatingModel)
        True
    """

    def fit(self, train: Dataset, /) -> object:
        """Learn from the training rows. What it returns is ignored."""

    def predict(self, rows: Dataset, /) -> ArrayLike:
        """Return one finite number for each row, in order. The rows come without their targets."""


@runtime_checkable
class RankingModel(Protocol):
    """A model that lists the best items for each user.

    Example:
        >>> isinstance(recsys.UserKNN(), recsys.RankingModel)
        True
    """

    def fit(self, train: Dataset, /) -> object:
        """Learn from the training rows. What it returns is ignored."""

    def recommend(self, users: Any, /, n: int) -> pd.DataFrame:
        """Return up to `n` unseen items for each of these users, best first, in columns `user` and `item`."""


@runtime_checkable
class TagModel(Protocol):
    """A model that lists the best tags for each post, which is a user and an item.

    Example:
        >>> isinstance(recsys.PITF(), recsys.TagModel)
        True
    """

    def fit(self, train: Dataset, /) -> object:
        """Learn from (user, item, tag) rows. What it returns is ignored."""

    def recommend_tags(self, posts: Any, /, *, n: int) -> pd.DataFrame:
        """Return up to `n` tags for each row of a table of users and items, in columns `user`, `item` and `tag`."""
