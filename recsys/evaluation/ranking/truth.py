"""What lists are judged against: the users who have a relevant test item, and those items."""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from recsys.data.catalog import Catalog
from recsys.data.dataset import Dataset
from recsys.data.events import is_liked
from recsys.data.ids import Vocabulary
from recsys.data.scale import Scale
from recsys.data.schema import ITEM, USER, Task
from recsys.errors import InputError
from recsys.evaluation.units import id_hashes
from recsys.models.training_data import TrainingData
from recsys.sparse import Sparse, distinct_pairs, holds


@dataclass(frozen=True, eq=False, kw_only=True)
class Truth:
    """The judged users and their relevant items. Everything downstream refers to both by their positions here."""

    catalog: Catalog  # of the training rows
    users: Vocabulary
    items: Vocabulary  # the catalog's, in its order, then the relevant ones and any candidates that it lacks
    relevant: Sparse  # a row for each user, never empty
    exclude_seen: bool
    threshold: float | None  # the lowest relevant target; None for a log, where every event is relevant
    test: Dataset  # all the test rows, with any side tables that came with them
    withheld: Sparse  # a row for each user: items that they have had outside the training rows, which no list may offer

    @classmethod
    def of(cls, test: Dataset, training: TrainingData, *, exclude_seen: bool, threshold: float | None = None) -> Truth:
        """Find the test rows that show a liking, by the rule that ranking models train by."""
        catalog = training.entities
        scale = training.scale if threshold is None else _with_threshold(training.scale, threshold, test)
        rows = test.frame[is_liked(test, scale)]
        if exclude_seen:
            rows = rows[~holds(catalog.seen, *catalog.find(rows).T)]
        if not len(rows):
            raise InputError(_nothing_relevant(test, scale, exclude_seen))
        users, user = Vocabulary.learn(rows["user"])
        items = catalog.ids[ITEM].extend(rows["item"])
        return cls(
            catalog=catalog,
            users=users,
            items=items,
            relevant=distinct_pairs(user, items.find(rows["item"]), (len(users), len(items))),
            exclude_seen=exclude_seen,
            threshold=scale.liked_from if test.is_labelled else None,
            test=test,
            withheld=Sparse.empty(len(users)),
        )

    def with_items(self, ids: np.ndarray) -> Truth:
        """Return a truth that numbers these items too.

        Ties go to the lower number, which must not favour the relevant items or the most rated. So those that have no
        training rows are put in an arbitrary order.
        """
        new = self.items.extend(ids).labels[self.known_items :]
        items = self.catalog.ids[ITEM].extend(new[np.argsort(id_hashes(new))])
        numbers = items.find(self.items.labels)
        relevant, withheld = (pairs.renumber(numbers[pairs.column]) for pairs in (self.relevant, self.withheld))
        return replace(self, items=items, relevant=relevant, withheld=withheld)

    def withholding(self, rows: pd.DataFrame) -> Truth:
        """Return the truth for lists that leave out the pairs of these rows too. None of them may be relevant."""
        user, item = self.users.find(rows["user"]), self.items.find(rows["item"])
        is_known = (user >= 0) & (item >= 0)
        shape = len(self.users), len(self.items)
        return replace(self, withheld=distinct_pairs(user[is_known], item[is_known], shape))

    @property
    def known_items(self) -> int:
        """The number of items that have training rows. They come first in `items`."""
        return self.catalog.shape[ITEM]

    @cached_property
    def user_index(self) -> np.ndarray:
        """Each user's number in the catalog, or -1 for one with no training rows."""
        return self.catalog.ids[USER].find(self.users.labels)

    @cached_property
    def excluded(self) -> Sparse:
        """The items that each user's list must not offer."""
        if not self.exclude_seen:
            return Sparse.empty(len(self.users))
        return self.catalog.seen.take_known(self.user_index)

    def table(self, pairs: Sparse) -> pd.DataFrame:
        """Return pairs as a table of the caller's ids.

        It is in the catalog's order of items, so that ties between candidates fall as they do in a full ranking.
        """
        by_item = pairs.transpose(len(self.items))
        return pd.DataFrame({"user": self.users.labels[by_item.column], "item": self.items.labels[by_item.row]})

    def cold_counts(self) -> dict[str, int]:
        """Return how many of the judged users, and of the relevant items, have no training rows."""
        return {"cold_users": int((self.user_index < 0).sum()), "cold_items": len(self.items) - self.known_items}


def _with_threshold(scale: Scale, threshold: float, test: Dataset) -> Scale:
    if not test.is_labelled:
        raise InputError("a threshold needs ratings; in a log, every event is relevant")
    if not isinstance(threshold, numbers.Real) or math.isnan(threshold):
        raise InputError(f"threshold must be a number, not {threshold!r}")
    return replace(scale, liked_from=float(threshold))


def _nothing_relevant(test: Dataset, scale: Scale, exclude_seen: bool) -> str:
    """Return the error for test rows among which nothing is relevant."""
    if not len(test):
        return "there are no test rows"
    if exclude_seen and is_liked(test, scale).any():
        return "every relevant test item is one that its user has in the training rows, and lists leave those out"
    if test.schema.task is Task.CLICKS:
        return "no test row is a click, so there is nothing to judge lists by"
    if test.is_labelled:
        return f"no test row has an item rated {scale.liked_from:g} or more, so there is nothing to judge lists by"
    return "every test row has a weight of 0"
