"""What every model keeps of its training data, and the rows that its hooks receive."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recsys.data.catalog import Catalog
from recsys.data.dataset import Dataset
from recsys.data.events import Events
from recsys.data.inputs import unit_weight
from recsys.data.scale import UNBOUNDED, Scale
from recsys.data.schema import ITEM, ROLES, USER, Schema
from recsys.errors import InputError
from recsys.storage.record import Contents, Record, within


@dataclass(frozen=True)
class IndexedRows:
    """Rows, with their users and items as the model numbers them."""

    data: Dataset
    index: np.ndarray  # (rows, 2) with -1 for an unknown id, or (rows, 0) if the model knows no ids
    weight: np.ndarray | None = None  # of each training row, as a multiple of the unit weight

    @property
    def user(self) -> np.ndarray:
        return self.index[:, USER]

    @property
    def item(self) -> np.ndarray:
        return self.index[:, ITEM]

    @cached_property
    def y(self) -> np.ndarray:
        return self.data.y

    def unweighted(self, model: str) -> IndexedRows:
        """Return the rows for a model that cannot use weights, and refuse them if theirs differ."""
        if self.weight is not None and not np.allclose(self.weight, 1):
            raise InputError(f"{model} cannot use weights that differ; leave out the weight option")
        return replace(self, weight=None)


@dataclass(frozen=True, eq=False)
class TrainingData:
    """How the training rows were read, which users and items they had, and the scale of their targets."""

    schema: Schema
    catalog: Catalog | None  # None if the rows have no user and item
    scale: Scale = UNBOUNDED
    unit_weight: float = 1.0  # the weight that counts as one row
    kept_events: Events | None = None  # a rating model keeps no ratings and times, and a streamed one nothing

    @classmethod
    def of(cls, data: Dataset, *, uses_context: bool) -> TrainingData:
        """Summarise the rows of a model that either does or does not use more of them than the ids."""
        return cls(
            schema=replace(data.schema, uses_context=uses_context),
            catalog=Catalog.learn(data) if data.has_pairs else None,
            scale=Scale.of(data.y, data.schema) if data.is_labelled else UNBOUNDED,
            unit_weight=unit_weight(data.weights),
        )

    @property
    def entities(self) -> Catalog:
        """The catalog, for work that makes no sense without users and items."""
        if self.catalog is None:
            raise InputError("this needs a model that was trained on rows with a user and an item")
        return self.catalog

    @property
    def events(self) -> Events:
        """The training rows, of a model that has kept them."""
        if self.kept_events is None:
            raise InputError("this model has not kept its training rows")
        return self.kept_events

    def with_events(self, data: Dataset) -> TrainingData:
        """Return a summary that also keeps the very rows that it was made of."""
        return replace(self, kept_events=Events.of(data, self.entities.pairs, self.shape, self.scale))

    def with_likes(self, data: Dataset) -> TrainingData:
        """Return a summary that also keeps which of its rows were liked, which popularity goes by."""
        if self.catalog is None:
            return self
        return replace(self, kept_events=Events.of_likes(data, self.catalog.pairs, self.shape, self.scale))

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of known users and items."""
        return self.entities.shape

    def indexed(self, data: Dataset, weight: np.ndarray | None = None) -> IndexedRows:
        """Look up the users and items of any rows."""
        index = np.zeros((len(data), 0), np.int32) if self.catalog is None else self.catalog.find(data.frame)
        return IndexedRows(data, index, weight)

    def own_rows(self, data: Dataset, weight: np.ndarray | None) -> IndexedRows:
        """Return the very rows that this summary was made of, whose ids need no second look-up."""
        return self.indexed(data, weight) if self.catalog is None else IndexedRows(data, self.catalog.pairs, weight)

    def extended(self, data: Dataset) -> TrainingData:
        """Return a summary that also knows the users, items and pairs of further rows."""
        if self.catalog is None:
            return self
        catalog = self.catalog.extend(data)
        if self.kept_events is None:
            return replace(self, catalog=catalog)
        events = self.kept_events
        read = Events.of_likes if events.rating is None and events.seconds is None else Events.of
        further = read(data, catalog.pairs[len(events) :], catalog.shape, self.scale)
        return replace(self, catalog=catalog, kept_events=events.followed_by(further, catalog.pairs))

    def require_on_scale(self, rows: IndexedRows) -> None:
        """Refuse further ratings that lie off the scale, which folding in cannot widen.

        Amounts with a long tail, such as hours played, have no upper end. Nor do the ends of a continuous scale bind
        unless they were declared, so there only a value that is further off than the scale is wide is refused.
        """
        scale = self.scale
        has_long_tail = scale.liked_from < (scale.low + scale.high) / 2
        if not rows.data.is_labelled or has_long_tail:
            return
        has_fixed_ends = scale.levels is not None or self.schema.scale is not None
        margin = 0 if has_fixed_ends else scale.high - scale.low
        outside = rows.y[np.abs(scale.clip(rows.y) - rows.y) > margin]
        if len(outside):
            raise InputError(
                f"a rating of {outside[0]:g} lies outside the model's scale of {scale.low:g} to {scale.high:g}; "
                "correct it, or fit again with the scale option"
            )

    def contents(self) -> Contents:
        contents = within("schema", self.schema.contents()) | {"unit_weight": self.unit_weight}
        if self.catalog is not None:
            contents |= self.catalog.contents()
        if self.scale.is_bounded:
            contents |= within("scale", self.scale.contents())
        if self.kept_events is not None:
            contents |= within("events", self.events.contents())
        return contents

    @classmethod
    def read(cls, record: Record) -> TrainingData:
        schema = Schema.read(record.part("schema"))
        has_pairs = all(role in schema.roles for role in ROLES)
        training = cls(
            schema=schema,
            catalog=Catalog.read(record) if has_pairs else None,
            scale=Scale.read(record.part("scale")) if "scale" in record else UNBOUNDED,
            unit_weight=record.number("unit_weight", low=np.finfo(float).tiny),
        )
        if "events" not in record:
            return training
        return replace(
            training, kept_events=Events.read(record.part("events"), training.entities.pairs, training.shape)
        )
