"""One feature column, whose cells become numbered features by rules learned from the training rows.

This takes two steps. `Column.tokens` reduces the cells to their distinct values, such as categories or bins,
and `Column.encode` replaces each value by the number of its feature.
"""

from __future__ import annotations

import zlib
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from recsys.arrays import lookup
from recsys.data.ids import Vocabulary, key, loose_key
from recsys.data.schema import Schema
from recsys.encoding import numeric
from recsys.encoding.numeric import CLOCK, MAX_BINS
from recsys.io import cells
from recsys.io.matrix import INDEX_MASK
from recsys.sparse import Sparse
from recsys.storage.record import Contents, Record

MISSING = "(missing)"  # the feature of empty cells
RARE = "(rare)"  # the feature that rare and unseen values share
RARE_INDEX = -1  # the same, among a matrix's feature indices
VALUE = "(value)"  # the one feature of a real column

_KINDS = ("id", "category", "multi", "number", "real", "date", "index", *CLOCK)
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ / φ, which scatters consecutive integers
_MOST_SECONDS = 1e12  # from 1970, of a date that NumPy can still spell


class Tokens(NamedTuple):
    """A column's cells, as sparse entries over its distinct values."""

    entries: Sparse  # a row for each cell, and a column for each of `labels`
    labels: np.ndarray

    @classmethod
    def one_each(cls, codes: np.ndarray, labels: list[str], value: np.ndarray | None = None) -> Tokens:
        """Return the tokens of cells that hold one label each. A code of -1 becomes `MISSING`."""
        codes = np.where(codes < 0, len(labels), codes)
        return cls(Sparse.single(codes, value), np.array([*labels, MISSING], object))

    @property
    def counts(self) -> np.ndarray:
        """The number of cells that hold each label."""
        return np.bincount(self.entries.column, minlength=len(self.labels))


def _categories(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's code, or -1 if it is missing, and the categories that the codes stand for."""
    spelling_of_cell, spellings = cells.texts(column)
    categories, category_of_spelling = Vocabulary.learn(spellings, loose=True)
    return lookup(category_of_spelling, spelling_of_cell), categories.labels


def _list_tokens(column: pd.Series) -> Tokens:
    """Return the tokens of cells that hold several categories. Each cell's entries have unit length."""
    row, items = cells.items_of(column)
    codes, labels = _categories(items)
    given = codes >= 0
    ones = np.ones(given.sum(), np.float32)
    entries = Sparse.of_pairs(row[given], codes[given], ones, shape=(len(column), len(labels)))
    value = np.repeat(np.maximum(entries.counts, 1) ** -0.5, entries.counts)
    return Tokens(entries.with_values(value.astype(np.float32)), labels)


@dataclass(frozen=True, eq=False)
class Column:
    """A column's features: one for each entry of `vocabulary`, or else `buckets` hashed ones."""

    name: str
    kind: str  # a column type, "id", "hour" or "weekday" of the timestamp, or "index" for a matrix's field
    marks: np.ndarray  # the edges of a binned column's bins, or a real column's mean and standard deviation
    vocabulary: Vocabulary | None = None
    buckets: int = 0
    table: str = "context"  # where the schema keeps its reading: "context", "user" or "item"

    @classmethod
    def measure(cls, name: str, kind: str, frame: pd.DataFrame, schema: Schema, table: str) -> Column:
        """Return a column that has its bins or its scale, but no features yet."""
        column = cls(name, kind, marks=np.zeros(0), table=table)
        if kind == "real":
            return replace(column, marks=numeric.mean_and_deviation(column.numbers(frame, schema)))
        if kind in ("number", "date"):
            return replace(column, marks=numeric.bin_edges(column.numbers(frame, schema)))
        return column

    def __len__(self) -> int:
        return self.buckets if self.vocabulary is None else len(self.vocabulary)

    @property
    def is_open(self) -> bool:
        """Whether it can have any number of values, so that rare ones are pooled and hashing applies."""
        return self.kind in ("id", "category", "multi", "index")

    @property
    def _is_loose(self) -> bool:
        """Whether its values match in any letter case."""
        return self.kind in ("category", "multi")

    @property
    def _rare_label(self) -> np.ndarray:
        return np.array([RARE_INDEX]) if self.kind == "index" else np.array([RARE], object)

    # From cells to tokens

    def tokens(self, frame: pd.DataFrame, schema: Schema) -> Tokens:
        """Reduce this column of `frame` to its distinct values."""
        if self.kind == "multi":
            is_known = None if self.vocabulary is None else self.vocabulary.__contains__
            return _list_tokens(schema.reading(self.table, self.name).lists(frame[self.name], is_known))
        if self.kind == "id":
            ids, codes = Vocabulary.learn(frame[self.name])
            return Tokens.one_each(codes, ids.keys)
        if self.kind == "category":
            codes, categories = _categories(frame[self.name])
            return Tokens.one_each(codes, self._as_in_training(categories.tolist(), schema))
        return self._number_tokens(self.numbers(frame, schema))

    def _as_in_training(self, categories: list[str], schema: Schema) -> list[str]:
        """Return the categories with the leading zeros that they had in training, which a postal code easily loses."""
        if self.vocabulary is None or schema.readings is None:
            return categories
        return [self.vocabulary.repadded(text) or text for text in categories]

    def numbers(self, frame: pd.DataFrame, schema: Schema) -> np.ndarray:
        """Return the cells as numbers, or as seconds since 1970, with NaN where they are missing."""
        if self.kind in CLOCK:
            times = frame.get("timestamp")
            return np.full(len(frame), np.nan) if times is None else schema.role_reading("time").seconds(times)
        reading = schema.reading(self.table, self.name)
        return reading.seconds(frame[self.name]) if self.kind == "date" else reading.numbers(frame[self.name])

    def _number_tokens(self, numbers: np.ndarray) -> Tokens:
        known = ~np.isnan(numbers)
        if self.kind == "real":
            mean, deviation = self.marks
            value = np.where(known, numeric.standardised(numbers, mean, deviation), 1)
            return Tokens.one_each(np.where(known, 0, -1), [VALUE], value)
        if self.kind in CLOCK:
            cycle = CLOCK[self.kind]
            codes = cycle.step_of(numbers)
            labels = [str(step) for step in range(cycle.steps)]
        else:
            codes = numeric.bin_of(numbers, self.marks)
            labels = numeric.bin_labels(self.marks, as_dates=self.kind == "date")
        return Tokens.one_each(np.where(known, codes, -1), labels)

    # From tokens to features

    def learn(self, labels: np.ndarray, counts: np.ndarray, min_count: int) -> Column:
        """Return the column with a feature for each new value seen `min_count` times, and one for all rarer ones."""
        if self.buckets:
            return self
        is_common = counts >= (min_count if self.is_open else 1)
        is_rare = ~is_common & (counts > 0)
        wanted = labels[is_common]
        if is_rare.any():
            wanted = np.concatenate([wanted, self._rare_label])
        if self.vocabulary is None:
            return replace(self, vocabulary=Vocabulary.of(wanted, loose=self._is_loose))
        return replace(self, vocabulary=self.vocabulary.extend(wanted))

    def union(self, other: Column) -> Column:
        """Return the column with the features that only `other` has added at its end."""
        if self.vocabulary is None or other.vocabulary is None:
            return self
        return replace(self, vocabulary=self.vocabulary.extend(other.vocabulary.labels))

    def find(self, labels: np.ndarray) -> np.ndarray:
        """Return the feature of each value. An unseen one gets the rare values' feature, or -1 if there is none."""
        if self.vocabulary is None:
            return self._bucket_of(labels)
        found = self.vocabulary.find(labels)
        return np.where(found < 0, self.vocabulary.find(self._rare_label), found)

    def _bucket_of(self, labels: np.ndarray) -> np.ndarray:
        """Hash the values. Saved models depend on this function, so it must never change."""
        if self.kind == "index":
            integers = labels
        else:
            keys = map(loose_key if self._is_loose else key, labels.tolist())
            integers = np.array([zlib.crc32(text.encode(errors="replace")) for text in keys], np.int64)
        high_bits = (integers.astype(np.uint64) * _GOLDEN_RATIO) >> np.uint64(32)
        return (high_bits % np.uint64(self.buckets)).astype(np.int32)

    def encode(self, tokens: Tokens) -> Sparse:
        """Return the tokens' entries over this column's features, without those that have no feature."""
        feature_of_label = self.find(tokens.labels)
        return tokens.entries.renumber(lookup(feature_of_label, tokens.entries.column))

    def names(self) -> list[str]:
        """Return each feature's name, such as "genres=Drama"."""
        if self.vocabulary is None:
            return [f"{self.name}=#{bucket}" for bucket in range(self.buckets)]
        if self.kind == "index":
            indices = self.vocabulary.labels.tolist()
            return [f"{self.name}={RARE if index < 0 else index & INDEX_MASK}" for index in indices]
        return [self.name if text == VALUE else f"{self.name}={text}" for text in self.vocabulary.keys]

    # The file

    def contents(self) -> Contents:
        labels = None if self.vocabulary is None else self.vocabulary.labels
        return {"name": self.name, "kind": self.kind, "marks": self.marks, "values": labels, "buckets": self.buckets}

    @classmethod
    def read(cls, record: Record, table: str) -> Column:
        kind = record.choice("kind", _KINDS)
        marks = record.array("marks", np.float64, (2 if kind == "real" else None,))
        record.require(len(marks) <= 2 * MAX_BINS, "marks")
        if kind == "real":
            record.require(marks[1] > 0, "marks")
        if kind == "date":
            record.require((np.abs(marks) < _MOST_SECONDS).all(), "marks")
        buckets = record.integer("buckets", high=2**31 - 1)
        column = cls(record.value("name", str), kind, marks, buckets=buckets, table=table)
        if column.buckets:
            return column
        return replace(column, vocabulary=Vocabulary.read(record, "values", loose=column._is_loose))
