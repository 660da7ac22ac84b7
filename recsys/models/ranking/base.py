"""What the ranking models share."""

from __future__ import annotations

from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from recsys.data.dataset import Dataset
from recsys.data.inputs import effective_weights, training_rows
from recsys.data.schema import ITEM, Task
from recsys.errors import InputError
from recsys.lists.request import Request
from recsys.lists.selection import require_count
from recsys.models.base import State
from recsys.models.list_model import ListModel
from recsys.models.rows import further_rows
from recsys.models.training_data import IndexedRows, TrainingData
from recsys.sparse import Sparse


def _require_pairs(data: Dataset, model: str) -> None:
    if not data.has_pairs:
        raise InputError(f"{model} needs a user and an item column; name them with the user and item options")
    if not len(data):
        raise InputError("there are no rows to learn from")


def likes_of(request: Request, likes: Sparse, users: slice) -> Sparse:
    """Return the items that some of a request's users have liked: a visitor's basket, or else rows of `likes`."""
    return likes.take_known(request.users.index[users]) if request.baskets is None else request.seen_by(users)


class Ranker(ListModel[State]):
    """The base of the ranking models, whose scores order a user's items but predict no rating.

    A model defines `_fit`, `_scorer`, `_fold_in`, `_reasons`, `_contents` and `_read`. The events are kept for it,
    in `training_.events`.
    """

    tasks: ClassVar[tuple[Task, ...]] = (Task.EVENTS, Task.RATINGS, Task.CLICKS)
    uses_context: ClassVar[bool] = False  # whether its lists depend on context columns

    def _fit(self, rows: IndexedRows, training: TrainingData) -> State:
        """Learn from `training.events`. The rows are the same ones, with their side tables and context."""
        raise NotImplementedError

    def _fold_in(self, rows: IndexedRows, training: TrainingData) -> State:
        """Return a state that also knows these rows, which are the last of `training.events`."""
        raise NotImplementedError

    def _reasons(self, request: Request) -> tuple[np.ndarray, np.ndarray]:
        """Return the earlier items of a request's one user, and what each adds to the score of its one item."""
        raise NotImplementedError

    def _request(self, ids: Any, **arguments: Any) -> Request:
        request = super()._request(ids, **arguments)
        given = [name for name, value in request.context.items() if value is not None]
        model = type(self).__name__
        if "timestamp" in given:
            raise InputError(
                f"{model} lists for the time after its last event; leave the time out of the context option, "
                "or fit on the events up to that time"
            )
        if given and not self.uses_context:
            raise InputError(f"{model} cannot use {given[0]!r}; leave out the context option, or use Recommender")
        return request

    def _training(self, data: Any) -> tuple[IndexedRows, TrainingData]:
        """Check the settings and the data, and return the arguments of `_fit`."""
        self._begin_fit()
        data, weight = effective_weights(training_rows(data))
        _require_pairs(data, type(self).__name__)
        training = TrainingData.of(data, uses_context=self.uses_features).with_events(data)
        if not training.events.liked.any():
            raise InputError("no row is a click or a high rating, so there is nothing to learn from")
        return training.own_rows(data, weight), training

    def fit(self, data: Any) -> Self:
        """Learn from an event log, or from the high ratings or the clicks of a table that has a target.

        Args:
            data: A Dataset, a table or a file, with a user and an item in each row.

        Returns:
            The model itself.
        """
        rows, training = self._training(data)
        return self._adopt(training, self._fit(rows, training))

    def fold_in(self, events: Any = None, *, users: Any = None, items: Any = None) -> Self:
        """Take in further events, of new or known users and items, without training again.

        Args:
            events: Rows like the training rows, or None to add side rows alone. An item that has only a side row
                is listed when `candidates` names it.
            users, items: Side rows for the new users and items.

        Returns:
            A new model. This one is left as it is.
        """
        training, rows = further_rows(self.training_, events, users, items)
        training.require_on_scale(rows)
        return self._copy_with(training, self._fold_in(rows, training))

    def explain(self, user: Any, item: Any, n: int = 5, *, users: Any = None, items: Any = None) -> pd.DataFrame:
        """Name the user's earlier items that count most towards recommending an item.

        Args:
            user, item: The pair to explain.
            n: The most earlier items to name.
            users, items: Side rows, if the user or the item has no events.

        Returns:
            A frame of `item`, `contribution` and, if items have titles, `title`, with the strongest reason first.
            It is empty if none of the user's items speaks for this one.
        """
        require_count(n)
        request = self._request([user], candidates=[item], users=users, items=items)
        earlier, contribution = self._reasons(request)
        strongest = np.argsort(-contribution, kind="stable")[:n]
        strongest = strongest[contribution[strongest] > 0]
        labels = request.catalog.ids[ITEM].labels[earlier[strongest]]
        reasons = {"item": labels, "contribution": contribution[strongest].astype(float)}
        return pd.DataFrame(reasons | request.item_table.titles(labels))
