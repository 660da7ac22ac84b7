"""The rules that differ from one list to the next: whose items are seen, excluded or candidates, and any caps."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from recsys.data.ids import refuse_other_padding
from recsys.data.schema import ITEM, ROLES
from recsys.errors import InputError, warn
from recsys.kernels.top import strike_out
from recsys.lists.given_ids import distinct_ids, items_or_pairs
from recsys.lists.item_rules import Caps
from recsys.lists.request import Request
from recsys.sparse import Sparse, distinct_pairs, holds


def _pairs(request: Request, table: pd.DataFrame | None) -> Sparse | None:
    """Return the positions of the items that a table gives for each of the request's users, if it has users."""
    if table is None or "user" not in table:
        return None
    user, item = request.users.ids.find(table["user"]), request.find_items(table["item"])
    found = (user >= 0) & (item >= 0)
    return distinct_pairs(user[found], item[found], (len(request.users), len(request.items)))


def _excluded_for_everyone(request: Request, table: pd.DataFrame | None) -> np.ndarray:
    """Return the positions of a table's items, unless it has users."""
    if table is None or "user" in table:
        return np.zeros(0, int)
    named = distinct_ids(table["item"], "item")
    found = request.find_items(named.labels)
    if len(named) and (found < 0).all() and (request.catalog.ids[ITEM].find(named.labels) < 0).all():
        warn(f"no item to exclude, such as {named.keys[0]!r}, is known to the model")
    return found[found >= 0]


def _require_recognisable(request: Request, excluded: pd.DataFrame) -> None:
    """Refuse ids that would exclude nothing only because their leading zeros differ."""
    for role, asked, known in zip(ROLES, request.sides, request.catalog.ids, strict=True):
        if role in excluded:
            strays = excluded[role][known.find(excluded[role]) < 0]
            if len(strays):
                refuse_other_padding(strays[asked.ids.find(strays) < 0], known, role)


class Rules:
    """Strikes items from each user's list."""

    def __init__(
        self, request: Request, *, exclude: Any = None, exclude_seen: bool = True, max_per: Any = None
    ) -> None:
        catalog = request.catalog
        if exclude_seen and request.baskets is None and not len(catalog.pairs):
            raise InputError(
                "a model trained on a stream or a cluster does not keep who has seen what; "
                "set exclude_seen=False, and give the pairs to leave out as exclude"
            )
        self.request = request
        self.exclude_seen = exclude_seen
        excluded = items_or_pairs(exclude, request.schema, catalog)
        if excluded is not None:
            _require_recognisable(request, excluded)
        self.excluded_for_everyone = _excluded_for_everyone(request, excluded)
        self.excluded_for_each = _pairs(request, excluded)
        self.own_candidates = _pairs(request, request.candidates)
        self.caps = Caps.of(request.item_table, request.table_rows(), max_per) if max_per else None

    def most_entries(self, n: int) -> int:
        """Return a bound on the total length of all the lists, if each has up to `n` items."""
        entries = len(self.request.users) * min(int(n), len(self.request.items))
        return entries if self.own_candidates is None else min(entries, len(self.own_candidates.column))

    def apply(self, scores: np.ndarray, users: slice) -> None:
        """Set to -inf those of these users' (users, items) scores that may not be listed."""
        if self.own_candidates is not None:
            pairs = self.own_candidates.span(users)
            allowed = scores[pairs.row, pairs.column]
            scores[:] = -np.inf
            scores[pairs.row, pairs.column] = allowed
        scores[:, self.excluded_for_everyone] = -np.inf
        if self.excluded_for_each is not None:
            pairs = self.excluded_for_each.span(users)
            scores[pairs.row, pairs.column] = -np.inf
        if self.exclude_seen:
            self._strike_seen(scores, users)

    def _strike_seen(self, scores: np.ndarray, users: slice) -> None:
        request = self.request
        if request.baskets is None:
            seen, rows = request.catalog.seen, request.users.index[users]
        else:
            seen, rows = request.seen_by(users), np.arange(len(scores), dtype=np.int32)
        strike_out(rows, seen, request.position_of_item, scores)

    def allowed_candidates(self, users: slice) -> Sparse:
        """Return those of these users' own candidates that `apply` would leave."""
        assert self.own_candidates is not None
        pairs = self.own_candidates.span(users)
        is_barred = np.isin(pairs.column, self.excluded_for_everyone)
        if self.excluded_for_each is not None:
            is_barred |= holds(self.excluded_for_each.span(users), pairs.row, pairs.column)
        if self.exclude_seen:
            is_barred |= holds(self.request.seen_by(users), pairs.row, self.request.items.index[pairs.column])
        return pairs.keep(~is_barred)

    def reason_for_no_items(self) -> str:
        """Return why nobody's list has an item, given that the request has some."""
        items = len(self.request.items)
        if self.own_candidates is not None and not len(self.own_candidates.column):
            return "the table of candidates has no allowed item for these users"
        if len(self.excluded_for_everyone) == items:
            return f"all {items:,} allowed items are excluded"
        if self.exclude_seen:
            return f"each of the {items:,} allowed items is seen already or excluded; exclude_seen=False keeps the seen"
        return f"each of the {items:,} allowed items is excluded"
