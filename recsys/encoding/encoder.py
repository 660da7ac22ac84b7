"""From a `Dataset` to `Rows`, by rules that were learned from the training rows alone."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from recsys.arrays import moved
from recsys.data.catalog import Catalog
from recsys.data.dataset import Dataset
from recsys.data.ids import Vocabulary
from recsys.data.schema import ROLES, Schema
from recsys.encoding.features import Features, MatrixFeatures
from recsys.encoding.numeric import CLOCK
from recsys.encoding.rows import Block, Layout, Rows
from recsys.encoding.sides import Side
from recsys.errors import InputError
from recsys.io.matrix import Matrix
from recsys.limits import MAX_ENTRIES
from recsys.sparse import Sparse, constant_values
from recsys.storage.record import Contents, Record, within


@dataclass(frozen=True)
class EncodingOptions:
    """What a model wants of the data."""

    blocks: bool = True  # users and items as blocks, rather than as the rows' own features
    features: bool = True  # side tables and context, beside the ids
    times: bool = False  # each row's time, for time effects
    normalize: bool = False  # scale each row's own entries to unit length
    min_count: int = 1  # values seen fewer times share one feature
    hash_size: int | None = None  # hash the values into this many features


class Encoded(NamedTuple):
    """What `Encoder.learn` makes of the training rows."""

    encoder: Encoder
    layout: Layout
    rows: Rows


class EntityEntries(NamedTuple):
    """What some users, or items, add to each of their rows when there are no blocks. Each has a row for each entity."""

    id: Sparse
    side: Sparse


def _matrix_of(data: Dataset) -> Matrix:
    if data.matrix is None:
        raise InputError("the model was trained on sparse rows, but was given a table")
    return data.matrix


def _entity_roles(schema: Schema) -> list[str]:
    """Return those of "user" and "item" that the table has."""
    return [role for role in ROLES if role in schema.roles]


def _no_blocks(data: Dataset) -> np.ndarray:
    """Return the `Rows.index` of rows that have no blocks."""
    return np.zeros((len(data), 0), np.int32)


def _own_kinds(schema: Schema, options: EncodingOptions) -> dict[str, str]:
    """Return the kind of each column that gives the rows their own features."""
    kinds = {} if options.blocks else dict.fromkeys(_entity_roles(schema), "id")
    if options.features:
        kinds |= schema.kinds("context")
        if "time" in schema.roles and not schema.rates_pairs:
            kinds |= {f"timestamp.{unit}": unit for unit in CLOCK}
    return kinds


def _learn_own(data: Dataset, options: EncodingOptions) -> tuple[Features | MatrixFeatures, Sparse]:
    """Return the rows' own features, and the rows encoded with them."""
    if data.matrix is not None:
        return MatrixFeatures.learn(data.matrix, options.min_count, options.hash_size)
    kinds = _own_kinds(data.schema, options)
    if not kinds and not options.blocks:
        raise InputError("the data has no users and items, and no feature columns; name them in the options")
    if len(data) * len(kinds) > MAX_ENTRIES:
        raise InputError(f"{len(data):,} rows of {len(kinds)} columns exceed {MAX_ENTRIES:,} values; stream them")
    return Features.learn(data.frame, kinds, data.schema, options.min_count, options.hash_size)


def _unit_length(entries: Sparse) -> Sparse:
    """Return the rows scaled to length 1."""
    from recsys.kernels.grouping import unit_rows

    counts = entries.counts
    if entries.is_constant and (counts == counts[0]).all():
        return entries.with_values(constant_values(np.sign(entries.value[0]) / np.sqrt(counts[0]), len(entries.value)))
    value = np.empty(len(entries.value), np.float32)
    unit_rows(entries.indptr, entries.value, value)
    return entries.with_values(value)


@dataclass(frozen=True, eq=False)
class Encoder:
    """The rules that turn a Dataset into numbered features.

    With blocks, a row holds only the numbers of its user and item, and their side features are stored once
    for each of them. Without blocks, the ids are own features, and each row carries its side features too.
    """

    options: EncodingOptions
    sides: list[Side]  # of the users, then of the items
    own: Features | MatrixFeatures

    @classmethod
    def learn(cls, data: Dataset, catalog: Catalog | None, options: EncodingOptions) -> Encoded:
        """Learn the rules from the training rows, and encode those. Options that the data cannot meet are dropped."""
        schema = data.schema
        has_blocks = options.blocks and catalog is not None
        has_times = options.times and has_blocks and "time" in schema.roles
        options = replace(options, blocks=has_blocks, times=has_times)

        sides, blocks = [], []
        for position, role in enumerate(_entity_roles(schema)):
            ids = Vocabulary.of(data.frame[role]) if catalog is None else catalog.ids[position]
            table = data.side(role) if options.features else None
            side, side_features = Side.learn(role, table, schema, ids)
            sides.append(side)
            if has_blocks:
                blocks.append(Block(role, side_features, side.features.groups))

        own, entries = _learn_own(data, options)
        encoder = cls(options, sides, own)
        index = catalog.pairs if catalog is not None and has_blocks else _no_blocks(data)
        return Encoded(encoder, Layout(blocks, encoder.groups), encoder._rows(data, index, entries))

    @property
    def parts(self) -> list[Features]:
        """What the rows' own entries are made of, in order."""
        own = self.own.features if isinstance(self.own, MatrixFeatures) else self.own
        return [own, *(side.features for side in self._joined_sides)]

    @property
    def _joined_sides(self) -> list[Side]:
        """The sides whose features each row carries."""
        return [] if self.options.blocks else self.sides

    @property
    def sizes(self) -> list[int]:
        """The number of own features of each column."""
        return [size for part in self.parts for size in part.sizes]

    @property
    def groups(self) -> dict[str, int]:
        """The same, by the column's name. A side column whose name is taken is called, say, "item.year"."""
        groups = self.parts[0].groups
        for side in self._joined_sides:
            taken = set(groups)
            for name, size in side.features.groups.items():
                groups[f"{side.role}.{name}" if name in taken else name] = size
        return groups

    def layout(self, catalog: Catalog | None, schema: Schema) -> Layout:
        """Return the layout of a model that knows the catalog's users and items."""
        if catalog is None or not self.options.blocks:
            return Layout([], self.groups)
        blocks = [
            Block(side.role, side.of(ids.labels, None, schema), side.features.groups)
            for side, ids in zip(self.sides, catalog.ids, strict=True)
        ]
        return Layout(blocks, self.groups)

    # Encoding

    def encode(self, data: Dataset, catalog: Catalog | None, index: np.ndarray | None = None) -> Rows:
        """Encode rows, without their targets. `index` is the result of `catalog.find`, if that is at hand."""
        if isinstance(self.own, MatrixFeatures):
            entries = self.own.encode(_matrix_of(data))
        else:
            entries = self.own.encode(data.frame, data.schema)
        if catalog is None or not self.options.blocks:
            return self._rows(data, _no_blocks(data), entries)

        index = catalog.find(data.frame) if index is None else index.copy()
        cold_features = []
        for block, side in enumerate(self.sides):
            is_cold = index[:, block] < 0
            if not is_cold.any():
                cold_features.append(Sparse.empty())
                continue
            cold_ids, codes = Vocabulary.learn(data.frame[side.role][is_cold])
            index[is_cold, block] = catalog.shape[block] + codes
            cold_features.append(side.of(cold_ids.labels, data.side(side.role), data.schema))
        return replace(self._rows(data, index, entries), cold_features=tuple(cold_features))

    def entity_entries(self, side: int, ids: Vocabulary, table: pd.DataFrame | None, schema: Schema) -> EntityEntries:
        """Return the entries of these users or items, with any further side rows in `table`. It needs no blocks."""
        feature = self.parts[0].columns[side].find(np.array(ids.keys, object))
        side_features = self.sides[side].of(ids.labels, table, schema)
        return EntityEntries(
            id=Sparse.single(feature).shifted(sum(self.sizes[:side])),
            side=side_features.shifted(sum(map(len, self.parts[: 1 + side]))),
        )

    def context_entries(self, data: Dataset) -> Sparse:
        """Return the entries of rows with no blocks, apart from those of their users and items."""
        entries = self.parts[0].encode(data.frame, data.schema)
        return entries.keep(entries.column >= sum(self.sizes[: len(ROLES)]))

    def scaled(self, entries: Sparse) -> Sparse:
        """Return whole rows' entries as the model takes them: of unit length, if it normalises."""
        return _unit_length(entries) if self.options.normalize else entries

    def _rows(self, data: Dataset, index: np.ndarray, entries: Sparse) -> Rows:
        if self._joined_sides:
            entries = self._with_side_features(data, entries)
        return Rows(index, self.scaled(entries), seconds=data.seconds if self.options.times else None)

    def _with_side_features(self, data: Dataset, entries: Sparse) -> Sparse:
        tables = [entries]
        for side in self.sides:
            ids, codes = Vocabulary.learn(data.frame[side.role])
            tables.append(side.of(ids.labels, data.side(side.role), data.schema).take(codes))
        return Sparse.beside(tables, widths=[len(part) for part in self.parts], rows=len(data))

    # Learning from further rows

    def with_sides(self, data: Dataset) -> Encoder:
        """Return the encoder with the rows of the side tables of `data` added to its own."""
        return replace(self, sides=[side.updated(data.side(side.role), data.schema) for side in self.sides])

    def extend(self, data: Dataset) -> Encoder:
        """Return the encoder with further features, at the end of each column, for the new values of `data`."""
        if isinstance(self.own, MatrixFeatures):
            return replace(self, own=self.own.extend(_matrix_of(data), self.options.min_count))
        return replace(self, own=self.own.extend(data.frame, data.schema, self.options.min_count))

    def union(self, other: Encoder) -> Encoder:
        """Return the encoder with the features that another extension of the same encoder has gained."""
        features = self.parts[0].union(other.parts[0])
        if isinstance(self.own, MatrixFeatures):
            return replace(self, own=self.own.with_features(features))
        return replace(self, own=features)

    def places_in(self, extended: Encoder) -> np.ndarray:
        """Return where each own feature stands among those of an `extended` encoder."""
        return moved(self.sizes, extended.sizes)

    # The file

    def contents(self) -> Contents:
        contents = asdict(self.options) | self.own.contents()
        for side in self.sides:
            contents |= within(side.role, side.contents())
        return contents

    @classmethod
    def read(cls, record: Record, schema: Schema) -> Encoder:
        options = EncodingOptions(
            blocks=record.value("blocks", bool),
            features=record.value("features", bool),
            times=record.value("times", bool),
            normalize=record.value("normalize", bool),
            min_count=record.integer("min_count", low=1),
            hash_size=record.value("hash_size", int | None),
        )
        roles = _entity_roles(schema)
        record.require(not options.blocks or len(roles) == len(ROLES), "blocks")
        own = MatrixFeatures.read(record) if "matrix" in record else Features.read(record)
        if isinstance(own, Features):
            record.require(set(own.sources) <= {*schema.kinds("context"), *roles}, "columns")
        encoder = cls(options, [Side.read(record.part(role), role) for role in roles], own)
        record.require(len(encoder.groups) == len(encoder.sizes), "columns")
        return encoder
