"""The record of how a table is read: its task, and each column's role, type and spelling."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from typing import Any

from recsys.errors import InputError
from recsys.io.cells import BRACKETS, SEPARATORS, UNITS, BatchReading, Reading
from recsys.io.names import RATING_NAMES, SPELLINGS, plain
from recsys.storage.record import Contents, Record

ROLES = ("user", "item")  # the two kinds of entity, in the order of every pair of them
USER, ITEM = 0, 1  # their places in that order
KINDS = ("category", "multi", "number", "real", "date", "label")

_FRAME_NAMES = {"user": "user", "item": "item", "time": "timestamp", "weight": "weight", "tag": "tag"}
_DECIMALS = (None, ".", ",")

Readings = dict[str, dict[str, Reading]]


class Task(StrEnum):
    """What the rows record, which decides the models and the measures that suit them."""

    RATINGS = "ratings"  # a number for each row
    CLICKS = "clicks"  # an outcome of 0 or 1 for each row
    EVENTS = "events"  # only that a user chose an item
    TAGS = "tags"  # the tags that a user gave to an item

    @classmethod
    def of(cls, roles: Mapping[str, str], binary: bool) -> Task:
        """Return the task of a table with these roles. A target named like a rating is one, even if only 0 or 1."""
        if "tag" in roles:
            return cls.TAGS
        if "target" not in roles and all(role in roles for role in ROLES):
            return cls.EVENTS
        if binary and plain(roles.get("target")) not in RATING_NAMES:
            return cls.CLICKS
        return cls.RATINGS


def checked_decimal(decimal: str | None) -> str | None:
    """Return a declared decimal mark, once sure that it is one."""
    if decimal not in _DECIMALS:
        raise InputError(f"decimal must be '.' or ',', not {decimal!r}")
    return decimal


def _changed(readings: Readings | None, **changes: Any) -> Readings | None:
    if readings is None:
        return None
    return {
        table: {name: replace(reading, **changes) for name, reading in columns.items()}
        for table, columns in readings.items()
    }


def _read_reading(saved: dict[str, Any], record: Record) -> Reading:
    record.require(set(saved) == set(asdict(Reading())), "readings")
    reading = Reading(**saved)
    record.require(reading.decimal in _DECIMALS and isinstance(reading.layout, str | None), "readings")
    record.require(reading.unit in (None, *UNITS) and reading.separator in (None, BRACKETS, *SEPARATORS), "readings")
    return reading


def _read_readings(record: Record) -> Readings | None:
    saved = record.value("readings", dict[str, dict[str, dict[str, str | bool | None]]] | None)
    if saved is None:
        return None
    return {
        table: {name: _read_reading(fields, record) for name, fields in columns.items()}
        for table, columns in saved.items()
    }


@dataclass(frozen=True)
class Schema:
    """How a table was read. A model keeps it, to read later rows in the same way."""

    roles: dict[str, str]  # for each role, the column's name in the caller's table
    columns: list[str]  # all of the caller's columns, in order
    binary: bool = False  # whether the target has only two outcomes
    features: dict[str, dict[str, str]] = field(default_factory=dict)  # for each table, its columns' kinds
    keys: dict[str, str] = field(default_factory=dict)  # for each side table, the column that held the ids
    left_out: dict[str, str] = field(default_factory=dict)  # for each unused column, the reason
    named: list[str] = field(default_factory=list)  # the features that the caller chose by name
    scale: list[float] | None = None  # the lowest and the highest rating, if declared
    rating_range: list[float] | None = None  # the same, as the targets showed them, if they are on a scale
    decimal: str | None = None  # as declared
    date_format: str | None = None  # as declared
    # For each table, how its numbers, dates and lists are spelt. A model of format 1 has None.
    readings: Readings | None = None
    joinable: dict[str, list[str]] = field(default_factory=dict)  # each side table's columns that rows may carry
    not_rated: list[str] = field(default_factory=list)  # the targets that mark a row to drop
    drop_incomplete: bool = False  # whether labelled rows with no id or no target are dropped, rather than refused
    negative: float = 0.0  # how a binary target spelt its negative outcome
    uses_context: bool = True  # False for a model that takes ids alone
    task: Task = None  # type: ignore[assignment]  # settled from the roles when the schema is first made

    def __post_init__(self) -> None:
        if self.task is None:
            object.__setattr__(self, "task", Task.of(self.roles, self.binary))

    def name(self, role: str) -> str:
        """Return what `Dataset.frame` calls the column with this role."""
        if role != "target":
            return _FRAME_NAMES[role]
        return self.roles.get(role, "rating") if self.task is Task.CLICKS else "rating"

    @property
    def is_sparse(self) -> bool:
        """Whether the features are a matrix's, rather than a table's."""
        return not self.features and set(self.roles) <= {"target", "weight"}

    @property
    def rates_pairs(self) -> bool:
        """Whether a row is about a user and an item, so that all else about it is optional. A click is not."""
        return self.task is not Task.CLICKS and all(role in self.roles for role in ROLES)

    def kinds(self, table: str) -> dict[str, str]:
        """Return the kind of each feature column of "context", "user" or "item"."""
        return {name: kind for name, kind in self.features.get(table, {}).items() if kind != "label"}

    def reading(self, table: str, name: str) -> Reading:
        """Return how a column of "context", "user" or "item" is spelt."""
        if self.readings is None:
            return BatchReading(decimal=self.decimal, layout=self.date_format)
        return self.readings.get(table, {}).get(name) or Reading(decimal=self.decimal, layout=self.date_format)

    def role_reading(self, role: str) -> Reading:
        """Return how the target, the time or the weight is spelt."""
        return self.reading("context", self.roles.get(role, role))

    def respelt(self, decimal: str | None = None, date_format: str | None = None) -> Schema:
        """Return the schema for a later table whose caller has declared another decimal mark or layout of dates."""
        schema = self
        if decimal not in (None, self.decimal):
            schema = replace(
                schema, decimal=checked_decimal(decimal), readings=_changed(schema.readings, decimal=decimal)
            )
        if date_format not in (None, self.date_format):
            schema = replace(schema, date_format=date_format, readings=_changed(schema.readings, layout=date_format))
        return schema

    def keeping_rows(self) -> Schema:
        """Return the schema for rows that each need an answer, so that none may be dropped."""
        return replace(self, not_rated=[], drop_incomplete=False)

    def contents(self) -> Contents:
        return asdict(self)

    @classmethod
    def read(cls, record: Record) -> Schema:
        schema = cls(
            task=Task(record.choice("task", list(Task))),
            roles=record.value("roles", dict[str, str]),
            columns=record.value("columns", list[str]),
            binary=record.value("binary", bool),
            features=record.value("features", dict[str, dict[str, str]]),
            keys=record.value("keys", dict[str, str] | None) or {},
            left_out=record.value("left_out", dict[str, str]),
            named=record.value("named", list[str] | None) or [],
            scale=record.value("scale", list[float] | None),
            decimal=record.value("decimal", str | None),
            date_format=record.value("date_format", str | None),
            rating_range=record.value("rating_range", list[float] | None),
            readings=_read_readings(record),
            joinable=record.value("joinable", dict[str, list[str]] | None) or {},
            not_rated=record.value("not_rated", list[str] | None) or [],
            drop_incomplete=bool(record.value("drop_incomplete", bool | None)),
            negative=record.number("negative"),
            uses_context=record.value("uses_context", bool),
        )
        record.require(set(schema.roles) <= set(SPELLINGS), "roles")
        record.require(all(set(kinds.values()) <= set(KINDS) for kinds in schema.features.values()), "features")
        record.require(schema.scale is None or len(schema.scale) == 2, "scale")
        record.require(schema.rating_range is None or len(schema.rating_range) == 2, "rating_range")
        record.require(set(schema.joinable) <= set(ROLES), "joinable")
        record.require(schema.decimal in _DECIMALS, "decimal")
        return schema
