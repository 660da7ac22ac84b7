"""The features of a table or of a sparse matrix, numbered column after column."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from recsys.arrays import moved, offsets
from recsys.data.schema import Schema
from recsys.encoding.columns import Column
from recsys.encoding.numeric import CLOCK
from recsys.errors import InputError
from recsys.io.matrix import FIELD_SHIFT, Matrix
from recsys.limits import MAX_FIELDS
from recsys.parallel import gather
from recsys.sparse import Sparse
from recsys.storage.record import Contents, Record, numbered, within

MAX_INFERRED_FIELDS = 128


def _hashed(columns: Sequence[Column], distinct_values: Sequence[int], hash_size: int | None) -> list[Column]:
    """Share `hash_size` buckets among the open columns: an eighth equally, and the rest by their distinct values."""
    demand = np.where([column.is_open for column in columns], distinct_values, 0)
    if hash_size is None or not demand.any():
        return list(columns)
    equal_share = (demand > 0) / (8 * np.count_nonzero(demand))
    share_by_demand = 7 * demand / (8 * demand.sum())
    buckets = np.maximum((equal_share + share_by_demand) * hash_size, 1).astype(int).tolist()
    return [
        replace(column, buckets=count) if column.is_open else column
        for column, count in zip(columns, buckets, strict=True)
    ]


@dataclass(frozen=True, eq=False)
class Features:
    """The features of some columns of a frame. Each column is one group, or field."""

    columns: list[Column]

    @classmethod
    def learn(
        cls,
        frame: pd.DataFrame,
        kinds: Mapping[str, str],
        schema: Schema,
        min_count: int = 1,
        hash_size: int | None = None,
        table: str = "context",
    ) -> tuple[Features, Sparse]:
        """Return the features of the columns that `kinds` names, and `frame` encoded with them."""
        columns = [Column.measure(name, kind, frame, schema, table) for name, kind in kinds.items()]
        pending = [column.tokens(frame, schema) for column in columns]
        columns = _hashed(columns, [len(tokens.labels) for tokens in pending], hash_size)
        learned, encoded = [], []
        for column in columns:
            tokens = pending.pop(0)  # so that each column's tokens are freed once they are encoded
            learned.append(column.learn(tokens.labels, tokens.counts, min_count))
            encoded.append(learned[-1].encode(tokens))
        features = cls(learned)
        return features, features._join(encoded, len(frame))

    def __len__(self) -> int:
        return sum(self.sizes)

    @property
    def sizes(self) -> list[int]:
        """The number of features of each column."""
        return [len(column) for column in self.columns]

    @property
    def groups(self) -> dict[str, int]:
        """The number of features of each column, by its name."""
        return {column.name: len(column) for column in self.columns}

    @property
    def sources(self) -> list[str]:
        """The columns that a frame must have, apart from the timestamp."""
        return [column.name for column in self.columns if column.kind not in CLOCK]

    def names(self) -> list[str]:
        """Return the name of each feature."""
        return [name for column in self.columns for name in column.names()]

    def encode(self, frame: pd.DataFrame, schema: Schema) -> Sparse:
        """Return the features of each row of `frame`."""
        return self._join([column.encode(column.tokens(frame, schema)) for column in self.columns], len(frame))

    def _join(self, encoded: list[Sparse], rows: int) -> Sparse:
        return Sparse.beside(encoded, self.sizes, rows) if encoded else Sparse.empty()

    def extend(self, frame: pd.DataFrame, schema: Schema, min_count: int) -> Features:
        """Return these features and, at the end of each column, further ones for the new values of `frame`."""
        extended = []
        for column in self.columns:
            tokens = column.tokens(frame, schema)
            extended.append(column.learn(tokens.labels, tokens.counts, min_count))
        return Features(extended)

    def union(self, other: Features) -> Features:
        """Return these features and, at the end of each column, those that only `other` has."""
        return Features([ours.union(theirs) for ours, theirs in zip(self.columns, other.columns, strict=True)])

    def contents(self) -> Contents:
        return numbered("columns", (column.contents() for column in self.columns))

    @classmethod
    def read(cls, record: Record, table: str = "context") -> Features:
        return cls([Column.read(part, table) for part in record.parts("columns")])


def _infer_fields(matrix: Matrix, used_features: int) -> np.ndarray:
    """Return the field of each key. One-hot fields that lie side by side are recognised; anything else is one field."""
    from recsys.kernels.grouping import exclusive_runs

    by_feature = matrix.entries.transpose(len(matrix.keys))
    field = np.empty(len(matrix.keys), np.int64)
    scratch = np.full(matrix.entries.rows, -1, np.int32)
    exclusive_runs(by_feature.indptr, by_feature.column, scratch, field)

    # Any matrix falls into runs of features that share no row. Real fields are few, and most rows fill them.
    fields = int(field.max(initial=0)) + 1
    longest_row = matrix.entries.counts.max(initial=0)
    is_plausible = fields <= min(MAX_INFERRED_FIELDS, used_features / 2, 2 * longest_row)
    return field if is_plausible else np.zeros_like(field)


@dataclass(frozen=True, eq=False)
class MatrixFeatures:
    """The features of a sparse matrix, with one `Column` for each of its fields.

    The matrix's keys fall into runs: those from `starts[i]` up to `starts[i + 1]` belong to column `owners[i]`.
    """

    features: Features
    fielded: bool  # whether each key names its field, as in libffm text
    starts: np.ndarray  # (runs,) ascending
    owners: np.ndarray  # (runs,)
    divisor: np.ndarray  # (features,) brings large values within ±1; empty if none is large

    @classmethod
    def learn(cls, matrix: Matrix, min_count: int = 1, hash_size: int | None = None) -> tuple[MatrixFeatures, Sparse]:
        """Return the features of `matrix`, and its rows encoded with them."""
        learned = cls._with_fields_of(matrix, hash_size).extend(matrix, min_count)
        entries = learned.encode(matrix)
        if max(entries.value.max(), -entries.value.min()) <= 1:
            return learned, entries
        divisor = np.ones(len(learned.features), np.float32)
        np.maximum.at(divisor, entries.column, np.abs(entries.value))
        learned = replace(learned, divisor=divisor)
        return learned, learned._scaled(entries)

    @classmethod
    def _with_fields_of(cls, matrix: Matrix, hash_size: int | None) -> MatrixFeatures:
        """Return a column for each field that `matrix` uses, with no features yet."""
        used = matrix.counts > 0
        if not used.any():
            raise InputError("the rows have no features")
        field_of_key = _infer_fields(matrix, int(used.sum())) if matrix.fields is None else matrix.fields
        fields, owner = np.unique(field_of_key[used], return_inverse=True)
        if len(fields) > MAX_FIELDS:
            raise InputError(f"{len(fields):,} fields or groups exceed the limit of {MAX_FIELDS:,}")

        begins_run = np.diff(owner, prepend=-1) != 0
        starts = matrix.keys[used][begins_run]
        if matrix.fielded:
            starts = starts >> FIELD_SHIFT << FIELD_SHIFT  # the key of the field's index 0
        columns = [Column(f"field{field}", "index", marks=np.zeros(0)) for field in fields]
        return cls(
            features=Features(_hashed(columns, np.bincount(owner).tolist(), hash_size)),
            fielded=matrix.fielded,
            starts=starts,
            owners=owner[begins_run],
            divisor=np.zeros(0, np.float32),
        )

    def fields_of(self, matrix: Matrix) -> np.ndarray:
        """Return the column that each of the matrix's keys belongs to, or -1 for a key of an unknown field."""
        if matrix.fielded != self.fielded:
            given, trained = ("libffm", "libFM") if matrix.fielded else ("libFM", "libffm")
            raise InputError(f"the model was trained on {trained}-style rows, but these are {given}-style")
        run = np.maximum(np.searchsorted(self.starts, matrix.keys, "right") - 1, 0)
        if not self.fielded:
            return self.owners[run]
        is_known_field = matrix.keys >> FIELD_SHIFT == self.starts[run] >> FIELD_SHIFT
        return np.where(is_known_field, self.owners[run], -1)

    def _members(self, matrix: Matrix) -> list[np.ndarray]:
        """Return, for each column, the positions of its keys in `matrix.keys`."""
        owner = self.fields_of(matrix)
        order = np.argsort(owner, kind="stable")
        firsts = np.searchsorted(owner[order], np.arange(len(self.features.columns)))
        _unknown, *members = np.split(order, firsts)
        return members

    def _scaled(self, entries: Sparse) -> Sparse:
        if not len(self.divisor):
            return entries
        return entries.with_values(entries.value / self.divisor[entries.column])

    def encode(self, matrix: Matrix) -> Sparse:
        """Return the features of each row of `matrix`."""
        feature_of_key = np.full(len(matrix.keys), -1, np.int32)
        firsts = offsets(self.features.sizes)[:-1]
        for column, members, first in zip(self.features.columns, self._members(matrix), firsts, strict=True):
            found = column.find(matrix.keys[members])
            feature_of_key[members] = np.where(found < 0, -1, found + first)
        return self._scaled(matrix.entries.renumber(gather(feature_of_key, matrix.entries.column)))

    def extend(self, matrix: Matrix, min_count: int) -> MatrixFeatures:
        """Return these features and, at the end of each column, further ones for the new keys of `matrix`."""
        counts = matrix.counts
        extended = [
            column.learn(matrix.keys[members], counts[members], min_count)
            for column, members in zip(self.features.columns, self._members(matrix), strict=True)
        ]
        return self.with_features(Features(extended))

    def with_features(self, features: Features) -> MatrixFeatures:
        """Return the same fields with `features`, an extension of the present ones. The added ones are not scaled."""
        if not len(self.divisor):
            return replace(self, features=features)
        divisor = np.ones(len(features), np.float32)
        divisor[moved(self.features.sizes, features.sizes)] = self.divisor
        return replace(self, features=features, divisor=divisor)

    def contents(self) -> Contents:
        fields = {"fielded": self.fielded, "starts": self.starts, "owners": self.owners, "divisor": self.divisor}
        return self.features.contents() | within("matrix", fields)

    @classmethod
    def read(cls, record: Record) -> MatrixFeatures:
        features = Features.read(record)
        starts = record.array("matrix/starts", np.int64, (None,))
        owners = record.indices("matrix/owners", starts.shape, below=len(features.columns), dtype=np.int64)
        divisor = record.array("matrix/divisor", np.float32, (None,))
        record.require(len(starts) and all(column.kind == "index" for column in features.columns), "columns")
        record.require(len(divisor) in (0, len(features)) and (divisor >= 1).all(), "matrix/divisor")
        fielded = record.value("matrix/fielded", bool)
        return cls(features=features, fielded=fielded, starts=starts, owners=owners, divisor=divisor)
