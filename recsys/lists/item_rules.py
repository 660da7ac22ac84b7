"""Rules on the columns of the item table: which items may be listed, and how many of a kind."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recsys.arrays import lookup
from recsys.data.item_table import ItemColumn, ItemTable
from recsys.data.schema import Schema
from recsys.errors import InputError, unknown, warn
from recsys.io.names import find_column
from recsys.lists.selection import require_count
from recsys.sparse import Sparse

_MOST_ROOM = np.iinfo(np.int32).max


class Between(NamedTuple):
    """A range that stays one on any column, where a plain pair of texts may be two values. None is an open end."""

    low: Any
    high: Any


def _ruled_columns(table: ItemTable, rules: Any, option: str) -> list[tuple[str, ItemColumn, Any]]:
    """Return the name, the column and the rule for each entry of `where` or `max_per`."""
    if not isinstance(rules, Mapping):
        raise InputError(f"{option} must map columns of the item table to values, not {rules!r}")
    found = []
    for name, rule in rules.items():
        column = find_column(table.columns, name)
        if column is None and set(table.columns) <= {table.title_column}:
            raise InputError(f"{option} needs the item column {name!r}, which the model lacks; give a table as items")
        if column is None:
            raise unknown("item column", name, table.columns)
        found.append((column, table.columns[column], rule))
    return found


def _quantities(name: str, column: ItemColumn, values: list[Any], schema: Schema) -> np.ndarray:
    """Read a rule's values as the numbers or the dates that the column holds. None becomes NaN."""
    kind = "date" if column.kind == "date" else "number"
    reading = schema.reading("item", name)
    try:
        return np.array([ItemColumn.of(pd.Series([value], name=name), kind, reading).cells[0] for value in values])
    except InputError:
        raise InputError(f"the item column {name!r} holds {kind}s, which {values!r} are not") from None


def _is_range(rule: Any, column: ItemColumn) -> bool:
    """Return whether a rule is the pair (lowest, highest). A pair of words is a list of values."""
    if not isinstance(rule, tuple) or len(rule) != 2:
        return False
    return isinstance(rule, Between) or column.is_quantity or not all(isinstance(end, str) for end in rule)


def _within(name: str, column: ItemColumn, ends: tuple[Any, Any], schema: Schema) -> np.ndarray:
    if not column.is_quantity:
        try:
            column = ItemColumn.of(pd.Series(column.cells, name=name), "number", schema.reading("item", name))
        except InputError:
            raise InputError(f"a range needs numbers or dates, but the item column {name!r} holds text") from None
    low, high = _quantities(name, column, list(ends), schema)
    if low > high:
        raise InputError(f"the range {tuple(ends)!r} of {name!r} ends before it starts")
    return ~(np.isnan(column.cells) | (column.cells < low) | (column.cells > high))


def _among(name: str, column: ItemColumn, values: list[Any], schema: Schema) -> np.ndarray:
    if any(map(pd.api.types.is_list_like, values)):
        raise InputError(f"the rule for {name!r} must be a value, a flat list of values, or a (low, high) range")
    if column.is_quantity:
        return np.isin(column.cells, _quantities(name, column, values, schema))
    known, of_item = column.groups
    wanted = known.find(np.array(values, object))
    if (wanted < 0).any():
        warn(str(unknown(f"{name} value", values[wanted.argmin()], known.keys)))
    return of_item.keep(np.isin(of_item.column, wanted)).counts > 0


def _passing(name: str, column: ItemColumn, rule: Any, schema: Schema) -> np.ndarray:
    """Return which of the column's cells pass a rule. A missing cell passes none."""
    if isinstance(rule, range) and rule.step == 1:
        return _within(name, column, (rule.start, np.nextafter(rule.stop, -np.inf)), schema)
    if _is_range(rule, column):
        return _within(name, column, rule, schema)
    if isinstance(rule, Mapping) or callable(rule):
        raise InputError(f"the rule for {name!r} must be a value, a list of values, or a (low, high) range")
    return _among(name, column, list(rule) if pd.api.types.is_list_like(rule) else [rule], schema)


def satisfying(table: ItemTable, rows: np.ndarray, where: Any, schema: Schema) -> np.ndarray:
    """Return which of the items in these rows of the table pass every rule of `where`. A row of -1 passes none."""
    passes = np.ones(len(table.ids), bool)
    for name, column, rule in _ruled_columns(table, where, "where"):
        passes &= _passing(name, column, rule, schema)
    return lookup(passes, rows, False)


class Caps(NamedTuple):
    """The groups, such as brands, that some items belong to, and the most of each that one list may hold."""

    groups: Sparse  # a row for each item
    members: Sparse  # a row for each group
    room: np.ndarray  # (groups,) int32

    @classmethod
    def of(cls, table: ItemTable, rows: np.ndarray, max_per: Any) -> Caps:
        """Read `max_per` for the items in these rows of the table, with -1 for one that has no row.

        An item counts towards each value that it has, so one with none is never capped.
        """
        memberships, sizes, caps = [], [], []
        for name, column, cap in _ruled_columns(table, max_per, "max_per"):
            require_count(cap, f"max_per[{name!r}]")
            memberships.append(column.groups.of_item.take_known(rows))
            sizes.append(len(column.groups.values))
            caps.append(min(cap, _MOST_ROOM))
        groups = Sparse.beside(memberships, sizes, len(rows))
        return cls(groups, groups.transpose(sum(sizes)), np.repeat(np.array(caps, np.int32), sizes))
