"""What a dataset holds, and the ways to look at it or take part of it.

Splits and summaries need only this, so `Dataset` can build on them in turn.
"""

from __future__ import annotations

import copy
import hashlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from recsys.data.frames import list_columns
from recsys.data.schema import Schema, Task
from recsys.errors import InputError, unknown
from recsys.io import cells
from recsys.io.matrix import Matrix

_FINGERPRINT_DIGITS = 16


def _without_features(side: pd.DataFrame | None, columns: tuple[str, ...]) -> pd.DataFrame | None:
    if side is None:
        return None
    return side.drop(columns=side.columns[1:].intersection(columns))


def _kinds_without(kinds: Mapping[str, str], columns: tuple[str, ...]) -> dict[str, str]:
    return {name: kind for name, kind in kinds.items() if name not in columns}


def _column_hashes(column: pd.Series) -> bytes:
    if cells.has_lists(column):
        column = column.map(str)
    return pd.util.hash_pandas_object(column, index=False).to_numpy().tobytes()


class Rows:
    """Checked rows, with their schema and side tables. `Dataset` makes them, and describes the attributes."""

    name: str
    schema: Schema
    frame: pd.DataFrame
    users: pd.DataFrame | None
    items: pd.DataFrame | None
    matrix: Matrix | None = None
    dropped: Mapping[str, int] = {}
    unused: pd.DataFrame | None = None  # further columns of the caller's table, which a model may yet ask for

    def __len__(self) -> int:
        return len(self.frame)

    def _has(self, role: str) -> bool:
        return role in self.schema.roles and self.schema.name(role) in self.frame

    @property
    def has_pairs(self) -> bool:
        """Whether each row has a user and an item."""
        return "user" in self.schema.roles and "item" in self.schema.roles

    @property
    def is_labelled(self) -> bool:
        """Whether the rows have targets."""
        return self._has("target")

    @property
    def y(self) -> np.ndarray:
        """The targets: ratings, or 0 and 1. Asking for them is an `InputError` if there are none."""
        if self.is_labelled:
            return self.frame[self.schema.name("target")].to_numpy()
        if self.schema.task is Task.TAGS:
            raise InputError("the data has tags and no target; tags are for the model PITF, and for no study")
        message = "the data has no target column, so there is no rating or click to predict; "
        if self.schema.task is Task.EVENTS:
            message += "for lists from a log of events use a ranking model, such as Recommender, or else "
        message += "name the column with the target option"
        if self.schema.columns:
            message += f" (the columns are: {list_columns(self.schema.columns)})"
        raise InputError(message)

    @property
    def weights(self) -> np.ndarray | None:
        """Each row's weight, or None if there is no weight column."""
        return self.frame["weight"].to_numpy() if self._has("weight") else None

    @property
    def seconds(self) -> np.ndarray | None:
        """Each row's time in seconds since 1970, or None if there is no time column."""
        return self.schema.role_reading("time").seconds(self.frame["timestamp"]) if self._has("time") else None

    @property
    def feature_columns(self) -> list[str]:
        """Every column that a model may use beside the ids."""
        names = [name for table in ("user", "item", "context") for name in self.schema.kinds(table)]
        if "time" in self.schema.roles:
            names.append("timestamp")
        return list(dict.fromkeys(names))

    def side(self, role: str) -> pd.DataFrame | None:
        """Return one of the side tables.

        Args:
            role: "user" or "item".

        Returns:
            The table, with its key first, or None if there is none.

        Example:
            >>> list(recsys.synthetic(50, 40, 500).side("user"))
            ['user', 'age', 'group']
        """
        return self.users if role == "user" else self.items

    def take(self, rows: Any) -> Self:
        """Select some of the rows.

        Args:
            rows: Their positions, a mask over all the rows, or a slice.

        Returns:
            A dataset of those rows, with the same side tables.

        Example:
            >>> data = recsys.synthetic(50, 40, 500)
            >>> float(data.take(data.y >= 4).y.min())
            4.0
        """
        if not isinstance(rows, slice):
            rows = np.asarray(rows) if len(rows) else np.zeros(0, int)
        return self._at(np.arange(len(self))[rows])

    def _at(self, positions: np.ndarray) -> Self:
        part = copy.copy(self)
        part.dropped = {}
        part.frame = self.frame.take(positions).reset_index(drop=True)
        if self.unused is not None:
            part.unused = self.unused.take(positions).reset_index(drop=True)
        if self.matrix is not None:
            part.matrix = self.matrix.take(positions)
        return part

    def unlabelled(self) -> Self:
        """Hide the targets.

        Returns:
            A dataset of the same rows, without their target column.

        Example:
            >>> recsys.synthetic(50, 40, 500).unlabelled().is_labelled
            False
        """
        data = copy.copy(self)
        data.frame = self.frame.drop(columns=self.schema.name("target"), errors="ignore")
        return data

    def without(self, *columns: str) -> Self:
        """Leave out some features, for instance to measure what they add.

        Args:
            *columns: Any of `feature_columns`: columns of the side tables, context, or "timestamp".

        Returns:
            A dataset of the same rows, without those columns.

        Example:
            >>> recsys.synthetic(50, 40, 500).without("age", "timestamp").feature_columns
            ['group', 'genres', 'year', 'device']
        """
        for column in columns:
            if column not in self.feature_columns:
                raise unknown("feature column", column, self.feature_columns)
        features = {table: _kinds_without(kinds, columns) for table, kinds in self.schema.features.items()}
        roles = dict(self.schema.roles)
        if "timestamp" in columns:
            roles.pop("time", None)
        in_rows = {*self.schema.kinds("context"), "timestamp"}

        data = copy.copy(self)
        data.schema = replace(self.schema, features=features, roles=roles)
        data.frame = self.frame.drop(columns=[column for column in columns if column in in_rows])
        data.users = _without_features(self.users, columns)
        data.items = _without_features(self.items, columns)
        return data

    def fingerprint(self) -> str:
        """Digest the rows, the side tables and the way in which they are used.

        A study resumes only on data with the fingerprint that it stored.

        Returns:
            Sixteen hexadecimal digits.

        Example:
            >>> data = recsys.synthetic(50, 40, 500)
            >>> data.fingerprint() == data.without("age").fingerprint()
            False
        """
        # Stored studies hold these digests, so what goes in, and in which order, is part of their format.
        schema = self.schema
        digest = hashlib.sha256(repr((schema.features, schema.binary, schema.scale)).encode())
        digest.update(repr(sorted(schema.roles)).encode())
        for table in (self.frame, self.users, self.items):
            if table is not None:
                for name, column in table.items():
                    digest.update(name.encode() + _column_hashes(column))
        if self.matrix is not None:
            for array in (*self.matrix.entries, self.matrix.keys, self.matrix.fields):
                if array is not None:
                    digest.update(array.tobytes())
        return digest.hexdigest()[:_FINGERPRINT_DIGITS]
