"""A request for lists: whom to recommend to, among which items, and in what context."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from recsys.arrays import lookup
from recsys.data.catalog import Catalog
from recsys.data.dataset import Dataset
from recsys.data.ids import Vocabulary, refuse_other_padding
from recsys.data.item_table import ItemTable
from recsys.data.schema import ITEM, ROLES, USER, Schema
from recsys.data.side_tables import side_table
from recsys.errors import InputError, unknown, warn
from recsys.io.cells import is_list
from recsys.io.names import find_column
from recsys.lists.given_ids import basket_ids, distinct_ids, items_or_pairs
from recsys.lists.item_rules import satisfying
from recsys.sparse import Sparse

_VISITOR = "(visitor)"  # the id, which no model knows, under which a visitor's rows are predicted


def context_columns(schema: Schema, context: Mapping[str, Any] | None) -> dict[str, Any]:
    """Return a value for each context column, under its name in the frame. Those not given are missing."""
    if not isinstance(context or {}, Mapping):
        raise InputError(f"context must map columns to values, not {context!r}")
    kinds = schema.kinds("context")
    time_names = ["timestamp", schema.roles["time"]] if "time" in schema.roles else []
    columns: dict[str, Any] = dict.fromkeys(kinds)
    if time_names and not schema.rates_pairs:
        columns["timestamp"] = None
    for name, value in (context or {}).items():
        column = find_column(kinds, name)
        if column is None and not find_column(time_names, name):
            raise unknown("context column", name, [*kinds, *time_names[:1]])
        if column is not None and is_list(value) and kinds[column] != "multi":
            raise InputError(f"context {name!r} takes one value, which holds for every user")
        columns[column or "timestamp"] = value
    return columns


@dataclass(frozen=True)
class Entities:
    """The users, or the items, of a request."""

    ids: Vocabulary
    index: np.ndarray  # the model's number for each id, or -1 for one that has no training rows
    table: pd.DataFrame | None  # side rows that came with the request
    are_all_known: bool = False  # whether they are exactly the model's own, in its order

    @classmethod
    def of(cls, ids: Vocabulary, known: Vocabulary, table: pd.DataFrame | None) -> Entities:
        if ids is known:
            return cls(ids, np.arange(len(ids), dtype=np.int32), table, are_all_known=True)
        return cls(ids, known.find(ids.labels), table)

    def __len__(self) -> int:
        return len(self.index)

    def pick(self, scores: np.ndarray, missing: float) -> np.ndarray:
        """Return the columns of these entities, given scores with one for each of the model's first entities.

        Any other entity gets `missing`.
        """
        if self.are_all_known and scores.shape[1] == len(self):
            return scores
        picked = scores.take(self.index, axis=1, mode="clip")
        picked[:, (self.index < 0) | (self.index >= scores.shape[1])] = missing
        return picked

    def require_same_padding(self, known: Vocabulary, role: str, schema: Schema) -> None:
        """Refuse an id that is a known one but for its leading zeros. A model of format 1 takes it for a new one."""
        if schema.readings is not None and not self.are_all_known:
            refuse_other_padding(self.ids.labels[self.index < 0], known, role, self.table)

    def where(self, kept: np.ndarray) -> Entities:
        return Entities(Vocabulary(self.ids.labels[kept]), self.index[kept], self.table)


def _warn_of_unknown(what: str, ids: list[Any]) -> None:
    if len(ids) == 1:
        warn(f"1 of the {what}, {ids[0]!r}, is unknown to the model")
    else:
        warn(f"{len(ids):,} of the {what}, such as {ids[0]!r}, are unknown to the model")


def _doubt_candidates(items: Entities, described: Vocabulary) -> None:
    unrated = items.ids.labels[items.index < 0]
    unheard_of = unrated[described.find(unrated) < 0].tolist()
    if unheard_of:
        _warn_of_unknown("candidates", unheard_of)


def _without_rule_columns(table: pd.DataFrame | None, rules: tuple[Any, ...], schema: Schema) -> pd.DataFrame | None:
    """Return item rows without the columns that a rule names and no model learns from; None if that is all of them."""
    if table is None:
        return None
    named = [name for rule in rules if isinstance(rule, Mapping) for name in rule]
    unlearned = [name for name in table.columns[1:] if not find_column(schema.kinds("item"), name)]
    dropped = [name for name in unlearned if find_column(named, name)]
    return None if dropped and len(dropped) == table.shape[1] - 1 else table.drop(columns=dropped)


def _requested_users(ids: Any, known: Vocabulary, schema: Schema, side_rows: Any, candidates: Any) -> Entities:
    """Return the users that `ids` names; by default those of the side rows or the candidates, or every known one."""
    table = side_table(side_rows, "user", schema)
    for source in (table, candidates):
        if ids is None and source is not None and "user" in source:
            ids = source["user"]
    users = Entities.of(known if ids is None else distinct_ids(ids, "user", schema), known, table)
    users.require_same_padding(known, "user", schema)
    if len(users) and users.index.max() < 0 and (alike := known.lookalike(users.ids.labels[0])):
        warn(f"the model knows the user {alike!r} but not {users.ids.keys[0]!r}, who is listed as a new user")
    return users


@dataclass(frozen=True, kw_only=True)
class Request:
    """Users to be scored against items. Everything downstream refers to them by their positions here."""

    schema: Schema
    catalog: Catalog
    users: Entities
    items: Entities
    context: dict[str, Any]
    item_table: ItemTable  # the model's, with the request's own side rows
    candidates: pd.DataFrame | None = None  # as they were given: items, or (user, item) pairs
    baskets: Sparse | None = None  # for visitors with no id: each one's known items, the latest last

    @classmethod
    def of(
        cls,
        schema: Schema,
        catalog: Catalog,
        ids: Any,
        *,
        candidates: Any = None,
        context: Mapping[str, Any] | None = None,
        users: Any = None,
        items: Any = None,
        rules: tuple[Any, ...] = (),
    ) -> Request:
        """Read the arguments of `recommend`. The items are the candidates, or else the known and the described.

        `rules` are `where` and `max_per`. Columns of `items` that only they read are kept from the model.
        """
        candidates = items_or_pairs(candidates, schema, catalog)
        known, item_rows = catalog.ids[ITEM], side_table(items, "item", schema)
        features = _without_rule_columns(item_rows, rules, schema)
        if candidates is None:
            offered = Entities.of(known if item_rows is None else known.extend(item_rows["item"]), known, features)
        else:
            offered = Entities.of(distinct_ids(candidates["item"], "item"), known, features)
        offered.require_same_padding(known, "item", schema)
        if candidates is not None and item_rows is None:
            _doubt_candidates(offered, catalog.item_table.ids)
        return cls(
            schema=schema,
            catalog=catalog,
            users=_requested_users(ids, catalog.ids[USER], schema, users, candidates),
            items=offered,
            context=context_columns(schema, context),
            item_table=catalog.item_table.updated(item_rows, schema),
            candidates=candidates,
        )

    def narrowed(self, *, where: Any = None, min_ratings: Any = None) -> Request:
        """Return the request with only the items that pass these filters, and warn if that is none."""
        if min_ratings is not None and not isinstance(min_ratings, int | np.integer):
            raise InputError(f"min_ratings must be a whole number, not {min_ratings!r}")
        items, reason = self.items, "there are no candidates"
        if where and len(items):
            reason = f"none of the {len(items):,} items passes where={where!r}"
            items = items.where(satisfying(self.item_table, self.table_rows(), where, self.schema))
        if min_ratings and len(items):
            reason = f"none of the {len(items):,} items has min_ratings={min_ratings} users"
            items = items.where(lookup(self.catalog.popularity, items.index, 0) >= min_ratings)
        if not len(items):
            warn(f"every list is empty: {reason}")
        return replace(self, items=items)

    def for_visitor(self, basket: Any, exclude_seen: bool) -> Request:
        """Return the request for one user with no id, who has these items, the latest last."""
        ids, codes = basket_ids(basket, self.schema, self.catalog)
        index = self.catalog.ids[ITEM].find(ids.labels)
        Entities(ids, index, None).require_same_padding(self.catalog.ids[ITEM], "item", self.schema)
        if unknown_ids := ids.labels[index < 0].tolist():
            _warn_of_unknown("basket's items", unknown_ids)
        column = index[codes][index[codes] >= 0]
        baskets = Sparse(np.array([0, len(column)]), column, np.ones(len(column), np.float32))
        visitor = Entities(Vocabulary(np.array([_VISITOR], object)), np.array([-1], np.int32), None)
        items = self.items
        if unknown_ids and exclude_seen:  # `baskets` cannot hold these
            items = items.where(Vocabulary(ids.labels[index < 0]).find(items.ids.labels) < 0)
        return replace(self, users=visitor, items=items, baskets=baskets)

    @property
    def sides(self) -> tuple[Entities, Entities]:
        return self.users, self.items

    def table_rows(self) -> np.ndarray:
        """Return each item's row in `item_table`, or -1. Most are remembered, since finding text ids is slow."""
        rows = lookup(self.catalog.table_rows, self.items.index)
        has_further_rows = self.item_table is not self.catalog.item_table  # they come after the model's own
        unsure = rows < 0 if has_further_rows else self.items.index < 0
        rows[unsure] = self.item_table.ids.find(self.items.ids.labels[unsure])
        return rows

    @cached_property
    def position_of_item(self) -> np.ndarray:
        """The position among `items` of each of the model's items, or -1."""
        known = np.flatnonzero(self.items.index >= 0)
        position = np.full(self.catalog.shape[ITEM], -1, np.int32)
        position[self.items.index[known]] = known
        return position

    def find_items(self, ids: Any) -> np.ndarray:
        """Return the positions of some ids among `items`, or -1. The model's own index spares building another."""
        positions = lookup(self.position_of_item, self.catalog.ids[ITEM].find(ids))
        new = np.flatnonzero(self.items.index < 0)
        if not len(new):
            return positions
        return np.maximum(positions, lookup(new, Vocabulary(self.items.ids.labels[new]).find(ids)))

    def seen_by(self, users: slice) -> Sparse:
        """Return the distinct known items that each of these users has in the training rows, or in their basket."""
        if self.baskets is not None:
            distinct = self.baskets.span(users).merged(self.catalog.shape[ITEM])
            return distinct._replace(value=distinct.value.astype(np.float32))
        return self.catalog.seen.take_known(self.users.index[users])

    def rows(self, users: np.ndarray, items: np.ndarray) -> Dataset:
        """Return the pairs at these positions, in the request's context, as rows to predict."""
        pairs = dict(zip(ROLES, (self.users.ids.labels[users], self.items.ids.labels[items]), strict=True))
        context = {name: pd.Series([value]).repeat(len(users)).array for name, value in self.context.items()}
        frame = pd.DataFrame(pairs | context)
        return Dataset.of_schema(frame, self.schema, self.users.table, self.items.table, labelled=False)
