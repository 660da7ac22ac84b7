"""The users and items that a model knows, and which of them have met."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from recsys.caching import PicklesFieldsOnly
from recsys.data.dataset import Dataset
from recsys.data.ids import Vocabulary
from recsys.data.item_table import ItemTable
from recsys.data.schema import ITEM, ROLES, USER
from recsys.sparse import Sparse, distinct_pairs
from recsys.storage.record import Contents, Record, within


@dataclass(frozen=True, eq=False)
class Catalog(PicklesFieldsOnly):
    """The ids of the training rows, the pairs that they formed, and what describes the items."""

    ids: list[Vocabulary]  # the users, then the items
    pairs: np.ndarray  # (rows, 2) int32, of the training rows; it has no rows if they never were in memory
    item_table: ItemTable

    @classmethod
    def learn(cls, data: Dataset) -> Catalog:
        users, user = Vocabulary.learn(data.frame["user"])
        items, item = Vocabulary.learn(data.frame["item"])
        pairs = np.stack([user, item], axis=1)
        return cls([users, items], pairs, ItemTable.empty().updated(data.items, data.schema))

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of users and of items."""
        return len(self.ids[USER]), len(self.ids[ITEM])

    def find(self, frame: pd.DataFrame) -> np.ndarray:
        """Return each row's user and item as a (rows, 2) array, with -1 for an unknown one."""
        return np.stack([ids.find(frame[role]) for ids, role in zip(self.ids, ROLES, strict=True)], axis=1)

    def extend(self, data: Dataset) -> Catalog:
        """Return a catalog with these rows, and any new ids and item rows, after the earlier ones."""
        users, user = self.ids[USER].learn_more(data.frame["user"])
        items, item = self.ids[ITEM].learn_more(data.frame["item"])
        pairs = np.concatenate([self.pairs, np.stack([user, item], axis=1)]) if len(self.pairs) else self.pairs
        return Catalog([users, items], pairs, self.item_table.updated(data.items, data.schema))

    @cached_property
    def seen(self) -> Sparse:
        """Each user's distinct items."""
        return distinct_pairs(self.pairs[:, USER], self.pairs[:, ITEM], self.shape)

    @cached_property
    def raters(self) -> Sparse:
        """Each item's distinct users."""
        return self.seen.transpose(self.shape[ITEM])

    @cached_property
    def popularity(self) -> np.ndarray:
        """Each item's number of distinct users."""
        return np.bincount(self.seen.column, minlength=self.shape[ITEM])

    @cached_property
    def table_rows(self) -> np.ndarray:
        """Each item's row in the item table, or -1."""
        return self.item_table.ids.find(self.ids[ITEM].labels)

    @cached_property
    def descriptions(self) -> Any:
        """The item table's `descriptions` of the known items."""
        return self.item_table.descriptions(self.ids[ITEM])

    def contents(self) -> Contents:
        ids = {f"{role}/ids": known.labels for role, known in zip(ROLES, self.ids, strict=True)}
        return ids | {"pairs": self.pairs} | within("item_table", self.item_table.contents())

    @classmethod
    def read(cls, record: Record) -> Catalog:
        ids = [Vocabulary.read(record, f"{role}/ids") for role in ROLES]
        record.require(all(ids), "ids")
        pairs = record.indices("pairs", (None, 2), below=max(map(len, ids)))
        record.require(all(pairs[:, side].max(initial=0) < len(known) for side, known in enumerate(ids)), "pairs")
        return cls(ids, pairs, ItemTable.read(record.part("item_table")))
