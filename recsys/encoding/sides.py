"""A table of users or of items, encoded. A model keeps it, so that `predict` needs only the ids."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from recsys.data.ids import Vocabulary
from recsys.data.schema import Schema
from recsys.encoding.features import Features
from recsys.errors import unknown
from recsys.io.names import find_column
from recsys.sparse import Sparse
from recsys.storage.record import Contents, Record, within


@dataclass(frozen=True, eq=False)
class Side:
    """The side features of the users, or of the items."""

    role: str  # "user" or "item"
    features: Features
    described: Vocabulary  # the ids that have a row in the side table, with ratings or without
    table: Sparse  # a row of features for each described id

    @classmethod
    def learn(cls, role: str, table: pd.DataFrame | None, schema: Schema, trained: Vocabulary) -> tuple[Side, Sparse]:
        """Return the side, with features learned from the `trained` ids alone, and a row of features for each."""
        blank = cls(role, Features([]), described=Vocabulary.empty(), table=Sparse.empty())
        kinds = schema.kinds(role)
        if table is None or not len(table) or not kinds:
            return blank, Sparse.empty(len(trained))
        row_of_id = Vocabulary.of(table[role]).find(trained.labels)
        if (row_of_id < 0).all():
            return blank, Sparse.empty(len(trained))
        trained_rows = table.reindex(row_of_id).reset_index(drop=True)  # an id that the table lacks gets empty cells
        features, encoded = Features.learn(trained_rows, kinds, schema, table=role)
        return replace(blank, features=features).updated(table, schema), encoded

    def updated(self, table: pd.DataFrame | None, schema: Schema) -> Side:
        """Return the side with the rows of `table` added, whose cells replace any earlier ones of their ids."""
        if table is None or not len(table) or not self.features.columns:
            return self
        encoded = self.features.encode(self._feature_columns(table, schema), schema)
        ids = table[self.role]
        if schema.readings is not None:  # a model of format 1 forgets them
            encoded = self._with_earlier_cells(encoded, table)
        described = self.described.extend(ids)
        latest_row = np.arange(len(described))
        latest_row[described.find(ids)] = self.table.rows + np.arange(len(table))
        return replace(self, described=described, table=Sparse.below([self.table, encoded]).take(latest_row))

    def _with_earlier_cells(self, encoded: Sparse, table: pd.DataFrame) -> Sparse:
        """Return a table's encoded rows, in which a described id keeps its features of the columns that are absent."""
        is_absent = np.array([find_column(table.columns, name) is None for name in self.features.sources])
        if not is_absent.any() or not len(self.described):
            return encoded
        is_kept = np.repeat(is_absent, self.features.sizes)
        earlier_row = self.described.find(table[self.role])
        earlier = self.table.take_known(earlier_row)
        is_replaced = is_kept[encoded.column] & (earlier_row[encoded.row] >= 0)
        parts = [encoded.keep(~is_replaced), earlier.keep(is_kept[earlier.column])]
        return Sparse.beside(parts, [0, len(self.features)], len(table))

    def _feature_columns(self, table: pd.DataFrame, schema: Schema) -> pd.DataFrame:
        """Return the feature columns under their training names. One that `table` lacks has missing cells."""
        sources = {name: find_column(table.columns, name) for name in self.features.sources}
        absent = [name for name, source in sources.items() if source is None]
        training_columns = schema.features.get(self.role, ())
        unexpected = [name for name in table.columns[1:] if not find_column(training_columns, name)]
        if absent and unexpected:  # probably a misspelling
            raise unknown(f"{self.role} column", unexpected[0], absent)
        columns = {name: table[source] if source else np.nan for name, source in sources.items()}
        return pd.DataFrame(columns, index=table.index)

    def of(self, ids: np.ndarray, table: pd.DataFrame | None, schema: Schema) -> Sparse:
        """Return the features of these ids, from `table` where it has them. An undescribed id gets an empty row."""
        if not self.features.columns or not len(ids):
            return Sparse.empty(len(ids))
        if table is not None:
            is_wanted = Vocabulary.of(ids).find(table[self.role]) >= 0
            table = table[is_wanted].reset_index(drop=True)
        side = self.updated(table, schema)
        return side.table.take_known(side.described.find(ids))

    def contents(self) -> Contents:
        return self.features.contents() | within("rows", self.table.contents()) | {"ids": self.described.labels}

    @classmethod
    def read(cls, record: Record, role: str) -> Side:
        features = Features.read(record, role)
        described = Vocabulary.read(record, "ids")
        record.require(len(described) or not features.columns, "ids")
        table = Sparse.read(record.part("rows"), rows=len(described), columns=len(features))
        return cls(role, features, described, table)
