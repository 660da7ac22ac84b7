"""Signals from co-occurrence: the votes of the nearest users, and of the nearest items.

Both keep a fixed number of neighbours, so a query's cost does not grow with the log.
"""

from __future__ import annotations

from typing import ClassVar, Self

import numpy as np

from recsys.models.ranking.recommender.evidence import Column, Evidence, Found, OfSquares
from recsys.models.ranking.recommender.log import Log, Queries
from recsys.models.ranking.recommender.products import Product, last_entries, normalised, places, scaled, with_values
from recsys.models.ranking.recommender.signals.base import Signal
from recsys.sparse import Sparse
from recsys.storage.record import Contents, Record

_USER_NEIGHBOURS = 400
_ITEM_NEIGHBOURS = 200
_SECOND_HOP_ITEMS = 100
_FOUND_ITEMS = 150  # as many as a shortlist asks for, so that one search serves it and the second hop
# An item's users, or a user's items, beyond this many add much work and little evidence.
_MOST_LINKS = 2000


class UserNeighbours(Signal):
    """The users nearest to a query vote for their items, with their similarity raised to several powers."""

    name = "user_neighbours"
    prior: ClassVar = {"user votes": 0.2}

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        # Sharing a popular item says less than sharing a rare one.
        self.users_of_item = last_entries(scaled(log.users_of_item, rows=log.item_degree**-0.25), _MOST_LINKS)
        self.user_scale = log.histories.degree**-0.5

    def evidence(self, queries: Queries) -> Evidence:
        overlap = Product(queries.histories.pairs, self.users_of_item, len(self.user_scale))
        near = normalised(overlap.best(_USER_NEIGHBOURS, self.user_scale, Sparse.single(queries.user)), power=2)

        def votes(voters: Sparse) -> Product:
            return Product(voters, self.log.histories.pairs, self.log.items)

        squared = votes(with_values(near, near.value**2))
        scores: dict[str, Column] = {
            "user votes, broad": votes(scaled(near, columns=self.user_scale)),
            "user votes": squared,
            "user votes, sharp": votes(normalised(with_values(near, near.value**5))),
        }
        return Evidence(scores=scores, sources=[squared])


class ItemNeighbours(Signal):
    """A query's items vote for their nearest items, and the best of those vote in turn.

    The similarity of two items is a cosine over their users, each of whom counts by the inverse root of their degree.
    """

    name = "item_neighbours"
    prior: ClassVar = {"item votes": 0.1}

    def __init__(self, log: Log, similar: Sparse) -> None:
        super().__init__(log)
        self.similar = similar
        self.root_scale = log.item_degree**-0.5
        self.inverse_degree = 1 / log.item_degree

    @staticmethod
    def _nearest(log: Log, items: slice) -> Sparse:
        """Return a row of similarities for each of these items."""
        item_scale = log.item_degree**-0.5
        users = scaled(log.users_of_item.span(items), rows=item_scale[items], columns=log.histories.degree**-0.5)
        shared = Product(users, last_entries(log.histories.pairs, _MOST_LINKS), log.items)
        return shared.best(_ITEM_NEIGHBOURS, item_scale, Sparse.single(np.arange(log.items)[items]))

    @classmethod
    def fit(cls, log: Log) -> Self:
        return cls(log, cls._nearest(log, slice(0, log.items)))

    def updated(self, log: Log) -> Self:
        of_new_items = self._nearest(log, slice(self.log.items, log.items))
        return type(self)(log, Sparse.below([self.similar, of_new_items]))

    def evidence(self, queries: Queries) -> Evidence:
        pairs, items = queries.histories.pairs, self.log.items
        votes = Product(scaled(pairs, columns=self.root_scale), self.similar, items)
        best_voted = Found(votes, _FOUND_ITEMS, pairs)
        second_voters = best_voted.items.keep(places(best_voted.items) < _SECOND_HOP_ITEMS)

        def by_squares(voters: Sparse) -> OfSquares:
            """Squares tell one strong link from many weak ones."""
            return OfSquares(Product(voters, self.similar, items))

        scores: dict[str, Column] = {
            "item votes": votes,
            "item votes, squared": by_squares(pairs),
            "item votes, from rare": by_squares(scaled(pairs, columns=self.inverse_degree)),
            "item votes, from popular": by_squares(scaled(pairs, columns=self.log.item_degree)),
            "item votes, second hop": Product(second_voters, self.similar, items),
        }
        if self.log.traits.is_timed:
            scores["item votes, recent"] = Product(self.log.recent(queries.histories), self.similar, items)
        return Evidence(scores=scores, sources=[best_voted])

    def contents(self) -> Contents:
        return self.similar.contents()

    @classmethod
    def read(cls, record: Record, log: Log) -> Self:
        return cls(log, Sparse.read(record, log.items, log.items))
