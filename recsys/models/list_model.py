"""Models that list items for users. Each gives a `Scorer`; requests, filters and top-N are the same for all."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from recsys.data.scale import UNBOUNDED, Scale
from recsys.data.schema import ROLES
from recsys.errors import InputError, unknown, warn
from recsys.lists.request import Request
from recsys.lists.rules import Rules
from recsys.lists.scorer import Scorer
from recsys.lists.similar import Similarities, for_items, similar_items, similar_users
from recsys.lists.top_n import as_table, top_n
from recsys.models.base import Model, State

ORDERS = ("best", "prediction")


def require_order(order: str) -> None:
    """Raise `InputError` unless a rating model's lists can be in this order."""
    if order not in ORDERS:
        raise unknown("order", order, ORDERS)


class ListModel(Model[State]):
    """The base of every model that can recommend items."""

    def _scorer(self, request: Request) -> Scorer:
        """Return what scores this request's users against its items."""
        raise NotImplementedError

    def _similarities(self, side: int, entities: np.ndarray) -> np.ndarray | None:
        """Return the float32 similarities of some users, or items, to all; -inf where there is no evidence.

        A model that has none of its own returns None, and co-occurrence stands in.
        """
        return None

    @property
    def _nearness(self) -> Similarities:
        return Similarities(self.training_.entities, self._similarities, uses_columns=self.uses_features)

    def _vectors(self) -> tuple[np.ndarray, np.ndarray]:
        """Return a row for each known user and for each known item, whose dot products are the scores."""
        raise InputError(f"the scores of {type(self).__name__} are no dot products of vectors; use IALS, BPR, MF or FM")

    def _ordered_scorer(self, request: Request, order: str) -> Scorer:
        """Return the scorer for one of `ORDERS`. A ranking model has only its own."""
        return self._scorer(request)

    @property
    def _score_scale(self) -> Scale:
        """The range to which the scores of lists are clipped."""
        return UNBOUNDED

    def _request(self, ids: Any, **arguments: Any) -> Request:
        return Request.of(self.training_.schema, self.training_.entities, ids, **arguments)

    def _lists(self, rules: Rules, n: int, order: str) -> pd.DataFrame:
        require_order(order)
        request = rules.request
        scorer = self._ordered_scorer(request, order)
        listed = top_n(request, scorer, rules, n, threads=self._threads)
        if len(request.users) and len(request.items) and not len(listed.item):
            warn(f"every list is empty: {rules.reason_for_no_items()}")
        return as_table(listed, request, scorer, self._score_scale)

    def recommend(
        self,
        ids: Any = None,
        n: int = 10,
        *,
        context: Mapping[str, Any] | None = None,
        candidates: Any = None,
        exclude: Any = None,
        exclude_seen: bool = True,
        where: Mapping[str, Any] | None = None,
        max_per: Mapping[str, int] | None = None,
        min_ratings: int | None = None,
        order: str = "best",
        users: Any = None,
        items: Any = None,
    ) -> pd.DataFrame:
        """List the best items for each user.

        Args:
            ids: One user or many; by default those of `users` or of `candidates`, or else every known one.
            n: The length of each list. A list with fewer items to offer is not padded.
            context: Values of context columns or, unless the model only ranks, a `timestamp`.
            candidates: The items to choose among; by default, the known ones and those of `items`.
                A table of (user, item) pairs gives each user their own. Either may be a file.
            exclude: Items to leave out for everyone, or a table of (user, item) pairs. Either may be a file.
            exclude_seen: Whether to leave out the items that a user has in the training rows.
            where: For columns of the item table, what an item must have: a value, any of a list of values, or
                a number or a date within the tuple `(low, high)`, ends included. An end of None is open.
            max_per: For columns of the item table, the most items with the same value that a list may hold.
            min_ratings: Leave out items that fewer users have rated.
            order: For a rating model, "best" lists what a user is likely to choose and to like, and "prediction"
                goes by the predicted rating alone. Any other model has one order, that of its scores.
            users, items: Side rows for users and items that the model has no ratings of.

        Returns:
            A frame of `user`, `item`, `score`, `rank`, `basis` and, if items have titles, `title`. `score` is what
            `predict` gives, if the model has it. `basis` is "ratings" for a known user, "features" for one known
            only by side features, and "popular" otherwise.

        Example:
            >>> model = recsys.UserKNN().fit(recsys.synthetic(50, 40, 800))
            >>> model.recommend([7, 8], n=3)["rank"].tolist()
            [1, 2, 3, 1, 2, 3]
        """
        request = self._request(
            ids, candidates=candidates, context=context, users=users, items=items, rules=(where, max_per)
        )
        request = request.narrowed(where=where, min_ratings=min_ratings)
        return self._lists(Rules(request, exclude=exclude, exclude_seen=exclude_seen, max_per=max_per), n, order)

    def recommend_for(
        self,
        basket: Any,
        n: int = 10,
        *,
        context: Mapping[str, Any] | None = None,
        candidates: Any = None,
        exclude: Any = None,
        exclude_seen: bool = True,
        where: Mapping[str, Any] | None = None,
        max_per: Mapping[str, int] | None = None,
        min_ratings: int | None = None,
        items: Any = None,
    ) -> pd.DataFrame:
        """List the best items for a visitor who has no id, given the items that they have chosen.

        Args:
            basket: The visitor's items, the latest last.
            n: The length of the list.
            exclude_seen: Whether to leave out the items of the basket.
            context, candidates, exclude, where, max_per, min_ratings, items: As for `recommend`.

        Returns:
            The frame of `recommend`, without `user`. Its `basis` is "basket", or "popular" if no item is known.

        Example:
            >>> log = {"user": [1, 1, 2, 2, 3, 4], "item": ["tea", "milk", "tea", "milk", "jam", "jam"]}
            >>> recsys.EASE(reg=1).fit(log).recommend_for(["tea"], n=1)["item"].tolist()
            ['milk']
        """
        request = self._request([], candidates=candidates, context=context, items=items, rules=(where, max_per))
        request = request.narrowed(where=where, min_ratings=min_ratings).for_visitor(basket, exclude_seen)
        rules = Rules(request, exclude=exclude, exclude_seen=exclude_seen, max_per=max_per)
        return self._lists(rules, n, "best")

    def similar_items(
        self,
        ids: Any,
        n: int = 10,
        *,
        candidates: Any = None,
        exclude: Any = None,
        where: Mapping[str, Any] | None = None,
        max_per: Mapping[str, int] | None = None,
        min_ratings: int | None = None,
        items: Any = None,
    ) -> pd.DataFrame:
        """List the nearest items to each of some items. A similarity counts for less if few users stand behind it.

        Args:
            ids: One item or many.
            n: The length of each list.
            candidates, exclude, where, max_per, min_ratings: As for `recommend`.
            items: Side rows for new items, which are compared with others by their columns.

        Returns:
            A frame of `item`, `similar`, `score`, `rank` and, if items have titles, `title`.

        Example:
            >>> model = recsys.MF().fit(recsys.synthetic(50, 40, 800))
            >>> model.similar_items(5, n=3, where={"genres": "Drama"})["rank"].tolist()
            [1, 2, 3]
        """
        request = self._request([], candidates=candidates, items=items)
        request = for_items(request.narrowed(where=where, min_ratings=min_ratings), ids)
        rules = Rules(request, exclude=exclude, exclude_seen=False, max_per=max_per)
        return similar_items(rules, self._nearness, n, threads=self._threads)

    def similar_users(self, ids: Any, n: int = 10) -> pd.DataFrame:
        """List the nearest users to each of some users.

        Args:
            ids: One user or many.
            n: The length of each list.

        Returns:
            A frame of `user`, `similar`, `score` and `rank`.
        """
        return similar_users(self.training_.entities, ids, n, self._nearness)

    def vectors(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Give each user and each item a vector, for a vector index or a database.

        The dot product of two is the pair's score, with no context and before any clipping; for clicks, its logit.
        Under MCMC it is a close approximation, which docs/accuracy.md measures.

        Returns:
            A float32 frame for the users and one for the items, each indexed by the caller's ids.

        Example:
            >>> model = recsys.MF(rank=4).fit(recsys.synthetic(50, 40, 800))
            >>> users, items = model.vectors()
            >>> score = model.predict({"user": 7, "item": 5}, point="raw")[0]
            >>> bool(abs(users.loc[7] @ items.loc[5] - score) < 1e-4)
            True
        """
        users, items = (
            pd.DataFrame(vectors, pd.Index(ids.labels, name=role), dtype=np.float32).add_prefix("v")
            for vectors, ids, role in zip(self._vectors(), self.training_.entities.ids, ROLES, strict=True)
        )
        return users, items
