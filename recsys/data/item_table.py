"""The item table as a model keeps it, for titles and for the rules of lists."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recsys.arrays import lookup
from recsys.caching import PicklesFieldsOnly
from recsys.data.column_types import ColumnTyper
from recsys.data.ids import Vocabulary
from recsys.data.schema import KINDS, Schema
from recsys.io import cells
from recsys.io.cells import Reading
from recsys.io.names import find_column, is_free_text, plain
from recsys.sparse import Sparse
from recsys.storage.record import Contents, Record, numbered

_QUANTITIES = ("number", "real", "date")
_BINS = 10  # of a number or a date, when items are compared by their columns


def _title_column(names: list[str]) -> str | None:
    """Return the column that best names an item: a title before a name, and the shortest of its kind."""
    names = [name for name in names if plain(name).endswith(("title", "name"))]
    return min(names, key=lambda name: ("title" not in plain(name), len(name)), default=None)


def _joined(cell: object) -> object:
    return cells.LIST_SEPARATOR.join(sorted(map(str, cell))) if cells.is_list(cell) else cell  # type: ignore[call-overload]


class Groups(NamedTuple):
    """A column's distinct values, and those that each item has: one, several if it lists them, or none."""

    values: Vocabulary
    of_item: Sparse


@dataclass(frozen=True, eq=False)
class ItemColumn(PicklesFieldsOnly):
    """One column of an item table."""

    kind: str
    cells: np.ndarray  # float64 for numbers, and for dates as seconds, with NaN if missing; otherwise text, or None

    @classmethod
    def of(cls, column: pd.Series, kind: str, reading: Reading, known: Vocabulary | None = None) -> ItemColumn:
        """Read a column's cells. `known` has the values that earlier cells of a list column held."""
        if kind == "date":
            return cls(kind, reading.seconds(column).astype(np.float64))
        if kind in _QUANTITIES:
            return cls(kind, reading.numbers(column))
        if kind == "multi":
            column = reading.lists(column, None if known is None else known.__contains__)
        if cells.has_lists(column):
            column = column.astype(object).map(_joined)
        return cls(kind, cells.as_text(column).to_numpy(object, na_value=None))

    @property
    def is_quantity(self) -> bool:
        """Whether it holds numbers or dates."""
        return self.kind in _QUANTITIES

    def take(self, rows: np.ndarray) -> np.ndarray:
        """Return the cells of these rows, with a missing one for each -1."""
        return lookup(self.cells, rows, np.nan if self.is_quantity else None)

    @cached_property
    def groups(self) -> Groups:
        rows, column = np.arange(len(self.cells)), pd.Series(self.cells)
        if self.kind == "multi":
            rows, column = cells.items_of(column)
        codes, text = cells.texts(column)
        values, merged = Vocabulary.learn(text, loose=True)
        given = codes >= 0
        shape = len(self.cells), len(values)
        return Groups(values, Sparse.of_pairs(rows[given], merged[codes[given]], np.ones(given.sum()), shape))

    def memberships(self) -> tuple[Sparse, int]:
        """Return the values that each item has, or its bin of a number or a date, and how many there are."""
        if not self.is_quantity:
            return self.groups.of_item, len(self.groups.values)
        share_below = pd.Series(self.cells).rank(method="min", pct=True).to_numpy()
        return Sparse.single(np.nan_to_num(share_below * _BINS, nan=-1).astype(int)), _BINS + 1

    @classmethod
    def read(cls, record: Record, rows: int) -> ItemColumn:
        kind = record.choice("kind", KINDS)
        if kind in _QUANTITIES:
            return cls(kind, record.array("cells", np.float64, (rows,), finite=False))
        text = record.labels("cells")
        record.require(len(text) == rows and text.dtype == object, "cells")
        return cls(kind, text)


@dataclass(frozen=True, eq=False)
class ItemTable:
    """What is known of some items, whether or not they have training rows. Free text other than a title is left out."""

    ids: Vocabulary
    columns: dict[str, ItemColumn]  # each with a cell for each of `ids`

    @classmethod
    def empty(cls) -> ItemTable:
        return cls(Vocabulary.empty(), {})

    @property
    def title_column(self) -> str | None:
        """The name of the column that names the items, if there is one."""
        return _title_column(list(self.columns))

    def _read_columns(self, table: pd.DataFrame, schema: Schema) -> dict[str, ItemColumn]:
        """Read a further table's columns under the names, and as the kinds, that they have here."""
        sources = list(table.columns[1:])
        title = _title_column(sources)
        columns = {}
        for source in sources:
            if source != title and is_free_text(source):
                continue
            name = find_column(self.columns, source) or source
            settled = schema.features.get("item", {}).get(name)
            known = None
            reading = schema.reading("item", name)
            if source == title:
                name, kind = self.title_column or source, "label"
            elif name in self.columns:
                kind = self.columns[name].kind
                known = self.columns[name].groups.values if kind == "multi" else None
            elif settled:
                kind = settled
            else:
                kind, inferred = ColumnTyper(decimal=schema.decimal, date_format=schema.date_format).inferred(
                    table[source]
                )
                reading = inferred or reading
            columns[name] = ItemColumn.of(table[source], kind, reading, known)
        return columns

    def updated(self, table: pd.DataFrame | None, schema: Schema) -> ItemTable:
        """Return a table in which the cells of a side table are added, or stand in place of earlier ones."""
        if table is None or not len(table):
            return self
        ids, given_rows = self.ids.learn_more(table["item"])
        earlier_rows = np.pad(np.arange(len(self.ids)), (0, len(ids) - len(self.ids)), constant_values=-1)
        columns = {name: ItemColumn(each.kind, each.take(earlier_rows)) for name, each in self.columns.items()}
        for name, given in self._read_columns(table, schema).items():
            blank = ItemColumn(given.kind, given.take(np.full(len(ids), -1)))
            columns.setdefault(name, blank).cells[given_rows] = given.cells
        return ItemTable(ids, columns)

    def titles(self, items: Any) -> dict[str, np.ndarray]:
        """Return a frame's `title` column for these item ids, or no column if items have no titles."""
        if self.title_column is None:
            return {}
        return {"title": self.columns[self.title_column].take(self.ids.find(items))}

    def descriptions(self, ids: Vocabulary) -> Any:
        """Return a SciPy matrix with a unit row for each of these items, or zeros. Rare values weigh more in it."""
        parts = [column.memberships() for column in self.columns.values() if column.kind != "label"]
        sizes = [size for _, size in parts]
        features = Sparse.beside([part for part, _ in parts], sizes, len(self.ids))
        weight = np.log1p(len(self.ids) / np.bincount(features.column)[features.column])
        length = np.sqrt(np.bincount(features.row, weight**2, features.rows))
        unit_rows = features._replace(value=(weight / length[features.row]).astype(np.float32))
        return unit_rows.take_known(self.ids.find(ids.labels)).scipy(sum(sizes))

    def contents(self) -> Contents:
        columns = ({"name": name, "kind": each.kind, "cells": each.cells} for name, each in self.columns.items())
        return {"ids": self.ids.labels} | numbered("columns", columns)

    @classmethod
    def read(cls, record: Record) -> ItemTable:
        ids = Vocabulary.read(record, "ids")
        return cls(ids, {part.value("name", str): ItemColumn.read(part, len(ids)) for part in record.parts("columns")})
