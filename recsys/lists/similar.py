"""The nearest items to an item, or the nearest users to a user, weighed by the evidence for them.

Among many items with one or two users, some always lie close to any other by chance. So a model's own similarity
is scaled by how many users the neighbour has, and by how far those are the users of the item asked about.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recsys.arrays import lookup
from recsys.data.catalog import Catalog
from recsys.data.schema import ITEM, ROLES, USER
from recsys.display import counted
from recsys.errors import warn
from recsys.kernels.votes import count_shared
from recsys.lists.given_ids import distinct_ids
from recsys.lists.request import Entities, Request
from recsys.lists.rules import Rules
from recsys.lists.scorer import Scorer
from recsys.lists.selection import best, ranks, require_count, require_room
from recsys.lists.top_n import top_n
from recsys.parallel import spans

_CELLS_AT_ONCE = 1 << 22
_HALF_TRUST = 10  # the users at which an item's similarities count half
_LEAST_OVERLAP = 0.01  # added to the cosine of two items' users, so that a pair with none keeps some similarity
_MOST_VISITED = 500  # of an item's users; of more, an evenly spaced sample stands for all
_LEAST_ALIKE = 0.2  # the weight of shared users for two items with nothing in common in the item table


def co_occurrence(catalog: Catalog, side: int, entities: np.ndarray) -> np.ndarray:
    """Return the cosines between some items' sets of users and those of all items, or the same for users."""
    own, others = (catalog.seen, catalog.raters) if side == USER else (catalog.raters, catalog.seen)
    partners = own.take(entities)
    stride = np.maximum(-(-partners.counts // _MOST_VISITED), 1)
    place = np.arange(len(partners.column)) - partners.indptr[partners.row]
    shared = np.zeros((len(entities), own.rows), np.int32)
    count_shared(partners.keep(place % stride[partners.row] == 0), others, shared)
    scale = np.maximum(own.counts, 1).astype(np.float32) ** -0.5
    return shared.astype(np.float32) * scale * (stride.astype(np.float32) * scale[entities])[:, None]


def _trust(users: np.ndarray) -> np.ndarray:
    """Return a weight from 0 to 1 that grows with an item's number of users."""
    return ((users + 1) / (users + 1 + _HALF_TRUST)).astype(np.float32)


def _where_positive(cosines: np.ndarray) -> np.ndarray:
    return np.where(cosines > 0, cosines, -np.inf)


class Likeness(NamedTuple):
    """Two (some items, all items) arrays."""

    similarity: np.ndarray
    evidence: np.ndarray  # weights, which are small where few users stand behind a similarity


@dataclass(frozen=True)
class Similarities:
    """A model's own similarities, or for a model that has none, `co_occurrence` where there is any."""

    catalog: Catalog
    of_model: Callable[[int, np.ndarray], np.ndarray | None]  # from a side and some of its entities
    uses_columns: bool

    def of_users(self, users: np.ndarray) -> np.ndarray:
        """Return the (users, all users) float32 similarities, with -inf for none."""
        similarity = self.of_model(USER, users)
        return _where_positive(co_occurrence(self.catalog, USER, users)) if similarity is None else similarity

    def of_items(self, items: np.ndarray) -> Likeness:
        """Return these items' float32 similarities to all, with -inf for none, and the evidence for them."""
        cosines = co_occurrence(self.catalog, ITEM, items)
        similarity = self.of_model(ITEM, items)
        if similarity is None:
            similarity = _where_positive(self._favouring_alike(cosines, items))
        if not len(self.catalog.pairs):  # a streamed model has kept none
            return Likeness(similarity, np.ones_like(cosines))
        return Likeness(similarity, np.sqrt(cosines + _LEAST_OVERLAP) * _trust(self.catalog.popularity))

    def _favouring_alike(self, cosines: np.ndarray, items: np.ndarray) -> np.ndarray:
        """Best sellers share users with everything, so items that the item table describes alike count for more."""
        if not self.uses_columns or not self.catalog.descriptions.nnz:
            return cosines
        alike = self.catalog.descriptions @ self.catalog.descriptions[items].T.toarray()
        return (cosines * (_LEAST_ALIKE + (1 - _LEAST_ALIKE) * alike.T)).astype(np.float32, copy=False)


class SimilarityScorer(Scorer):
    """Scores a request's items against other items, which stand in the place of its users.

    A pair with a new item, which has no training rows, is compared by the columns of the item table.
    """

    def __init__(self, request: Request, similarities: Similarities) -> None:
        self.request = request
        self.similarities = similarities
        self.own_position = request.find_items(request.users.ids.labels)
        self.has_new_items = any((entities.index < 0).any() for entities in request.sides)
        if self.has_new_items:
            self.descriptions = [request.item_table.descriptions(entities.ids) for entities in request.sides]

    def keys(self, users: slice) -> np.ndarray:
        asked, items = self.request.users.index[users], self.request.items
        keys = np.full((len(asked), len(items)), -np.inf, np.float32)
        known = asked[asked >= 0]
        if len(known):
            similarity, evidence = self.similarities.of_items(known)
            keys[asked >= 0] = items.pick(similarity * evidence, missing=-np.inf)
        if self.has_new_items:
            of_asked, of_items = self.descriptions
            cosines = (of_asked[users] @ of_items.T).toarray()
            by_columns = ((asked[:, None] < 0) | (items.index < 0)) & (cosines > 0)
            keys[by_columns] = (cosines * _trust(lookup(self.request.catalog.popularity, items.index, 0)))[by_columns]
        own = self.own_position[users]
        keys[own >= 0, own[own >= 0]] = -np.inf  # nothing is its own neighbour
        return keys

    def describes(self, side: int, positions: np.ndarray) -> np.ndarray:
        return np.ones(len(positions), bool)  # none is blank: one with no description is never listed


def _comparable(asked: Entities, side: int, described: np.ndarray | bool = False) -> Entities:
    """Return the users or items that have training rows or are `described`, with a warning of any others."""
    is_comparable = (asked.index >= 0) | described
    if missing := asked.ids.labels[~is_comparable].tolist():
        count = counted(len(missing), f"unknown {ROLES[side]}")
        warn(f"nothing is similar to {count}, such as {missing[0]!r}")
    return asked.where(is_comparable)


def for_items(request: Request, ids: Any) -> Request:
    """Return the request with these items in the place of its users."""
    asked = Entities.of(distinct_ids(ids, "item", request.schema), request.catalog.ids[ITEM], None)
    described = request.item_table.ids.find(asked.ids.labels) >= 0
    return replace(request, users=_comparable(asked, ITEM, described))


def similar_items(rules: Rules, similarities: Similarities, n: int, *, threads: int) -> pd.DataFrame:
    """Return the `n` nearest allowed items to each item of a request that `for_items` made."""
    request = rules.request
    listed = top_n(request, SimilarityScorer(request, similarities), rules, n, threads=threads)
    if len(request.users) and len(request.items) and not len(listed.item):
        warn("every list is empty: no allowed item has users or features in common with those asked about")
    columns = {
        "item": request.users.ids.labels[listed.user],
        "similar": request.items.ids.labels[listed.item],
        "score": listed.score,
        "rank": ranks(listed.user),
    }
    return pd.DataFrame(columns | request.item_table.titles(columns["similar"]), copy=False)


def similar_users(catalog: Catalog, ids: Any, n: int, similarities: Similarities) -> pd.DataFrame:
    """Return the `n` nearest users to each of `ids`."""
    require_count(n)
    known = catalog.ids[USER]
    asked = _comparable(Entities.of(distinct_ids(ids, "user"), known, None), USER)
    require_room(len(asked) * min(int(n), len(known)))
    parts = [(np.zeros(0, int), np.zeros(0, int), np.zeros(0))]
    for span in spans(len(asked), _CELLS_AT_ONCE // len(known)):
        scores = similarities.of_users(asked.index[span])
        scores[np.arange(len(scores)), asked.index[span]] = -np.inf  # nobody is their own neighbour
        values, others = best(scores, n)
        row, column = np.nonzero(others >= 0)
        parts.append((row + span.start, others[row, column], values[row, column]))
    row, other, score = map(np.concatenate, zip(*parts, strict=True))
    columns = {"user": asked.ids.labels[row], "similar": known.labels[other], "score": score, "rank": ranks(row)}
    return pd.DataFrame(columns)
