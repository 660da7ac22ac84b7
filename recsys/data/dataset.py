"""The one dataset that every model takes."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from recsys.data import splits, summary
from recsys.data.conforming import conform, joined_columns, rows_to_read
from recsys.data.display import dataset_html
from recsys.data.frames import as_frame, with_columns
from recsys.data.inference import Declared, infer_schema
from recsys.data.role_values import checked_targets
from recsys.data.rows import Rows
from recsys.data.schema import Schema
from recsys.data.side_tables import side_table
from recsys.data.targets import TargetKind, target_kind
from recsys.errors import InputError, unknown
from recsys.io import cells
from recsys.io.matrix import Matrix, is_scipy
from recsys.io.movielens import Fold


class Dataset(Rows):
    """Interactions, with optional tables that describe their users and items.

    Columns with usual names, such as `userId`, `movie` or `stars`, find their roles by themselves.
    For any other, give its name or its position from 0. False says that no column plays the role.

    Args:
        frame: One row for each rating, click, event or tag: a pandas, Polars or Arrow table, or a file.
        users: A side table keyed by user. Its other columns are features.
        items: A side table keyed by item. Its other columns are features.
        user: The column of user ids.
        item: The column of item ids.
        target: The column of ratings, or of binary outcomes. With none, rows of a user and an item are
            a log of events, such as purchases or plays.
        time: The column of dates or timestamps.
        weight: The column that says how much each row counts, such as an event's quantity.
        tag: The column of tags.
        context: Further columns of `frame` to use as features. By default these are none of a
            ratings table, and all of a click table or of one with no user and item, row ids aside.
        types: The type of any column whose inferred one is not wanted: "category", "multi" (several
            values), "number" (binned), "real" (scaled), "date" or "label" (never a feature).
        scale: The lowest and highest possible rating, if wider than those that occur.
        not_rated: The target, or a list of them, that stands for "not rated", such as -1 or 99. Its rows are dropped.
        drop_incomplete: Whether to drop the rows that lack an id or the target, which are otherwise an error.
        decimal: The decimal mark, "." or ",", where the text allows two readings.
        date_format: The `strptime` layout of dates, where the text allows two readings.
        name: What summaries and reports call the data.

    Attributes:
        frame: The rows, with the roles named `user`, `item`, `rating`, `timestamp`, `weight` and
            `tag`. A click target keeps its name, and holds 0 and 1.
        users: The user table, or None.
        items: The item table, or None.
        matrix: The features of rows that came as a sparse matrix or as sparse text, or else None.
        unused: The columns that were left out, or None.
        dropped: How many rows were dropped for each reason, such as "no user" or "not rated".
        schema: How the table was read. A model keeps it, to read later rows in the same way.
        name: What summaries and reports call the data.

    Example:
        >>> rows = {"userId": [1, 1, 2], "film": ["Up", "Heat", "Up"], "stars": [5, 3, 4]}
        >>> recsys.Dataset(rows, item="film")
        <Dataset table: 3 rows, 2 users, 2 items>
    """

    _folds: Mapping[str, Fold] = {}

    def __init__(
        self,
        frame: Any,
        users: Any = None,
        items: Any = None,
        *,
        user: str | int | None = None,
        item: str | int | None = None,
        target: str | int | None = None,
        time: str | int | None = None,
        weight: str | int | None = None,
        tag: str | int | None = None,
        context: Sequence[str] | str | None = None,
        types: Mapping[str, str] | None = None,
        scale: Sequence[float] | None = None,
        not_rated: float | str | Sequence[float | str] | None = None,
        drop_incomplete: bool = False,
        decimal: str | None = None,
        date_format: str | None = None,
        name: str = "table",
    ) -> None:
        declared = Declared(
            roles={"user": user, "item": item, "target": target, "time": time, "weight": weight, "tag": tag},
            context=context,
            types=types or {},
            scale=scale,
            decimal=decimal,
            date_format=date_format,
            not_rated=not_rated,
            drop_incomplete=drop_incomplete,
        )
        self.schema, kept, sides = infer_schema(as_frame(frame), {"user": users, "item": items}, declared)
        self.frame = conform(kept.frame, self.schema, labelled=True)
        self.dropped = kept.dropped
        self.users = sides.get("user")
        self.items = sides.get("item")
        self.name = name
        if self.schema.left_out:
            self.unused = kept.frame[list(self.schema.left_out)].reset_index(drop=True)

    @classmethod
    def from_sparse(
        cls, X: Any, y: Any = None, *, groups: Any = None, weight: Any = None, name: str = "matrix"
    ) -> Dataset:
        """Make a dataset of rows that are already encoded as features.

        Args:
            X: A SciPy sparse matrix, with a row for each example.
            y: Each row's target. Leave it out for rows to predict.
            groups: For each column of `X`, the number of its field or prior group.
            weight: How much each row counts.
            name: What summaries and reports call the data.

        Returns:
            A dataset whose features are in `matrix`.

        Example:
            >>> from scipy.sparse import csr_array
            >>> recsys.Dataset.from_sparse(csr_array([[1, 0, 1], [0, 1, 1]]), [5, 3], groups=[0, 0, 1])
            <Dataset matrix: 2 rows, 3 features>
        """
        if not isinstance(X, Matrix) and not is_scipy(X):
            raise InputError(f"expected a SciPy sparse matrix, but got {type(X).__name__}")
        matrix = X if isinstance(X, Matrix) else Matrix.of_scipy(X)
        frame = with_columns(pd.DataFrame(index=range(matrix.entries.rows)), target=y, weight=weight)
        kind = TargetKind()
        if y is not None:
            kind = target_kind(checked_targets(frame["target"], cells.numbers(frame["target"], truth=True)))
        roles = {role: role for role in frame.columns}
        schema = Schema(roles=roles, columns=list(roles), binary=kind.binary, negative=kind.negative)
        data = cls.of_schema(frame, schema, name=name)
        data.matrix = matrix if groups is None else matrix.with_fields(groups)
        return data

    @classmethod
    def of_schema(
        cls,
        table: Any,
        schema: Schema,
        users: Any = None,
        items: Any = None,
        *,
        labelled: bool | None = True,
        name: str = "table",
    ) -> Dataset:
        """Read new rows by the roles and types of an earlier table, inferring nothing.

        Args:
            table: The new rows, in any form that `Dataset` takes.
            schema: The earlier dataset's `schema`.
            users: A user table for the new rows.
            items: An item table for the new rows.
            labelled: True if the target must be there, None if it may be, and False to ignore it.
            name: What summaries and reports call the data.

        Returns:
            A dataset with that schema.

        Example:
            >>> schema = recsys.Dataset({"who": [1], "item": [7], "rating": [4]}, user="who").schema
            >>> list(recsys.Dataset.of_schema({"who": 2, "item": 7}, schema, labelled=False).frame)
            ['user', 'item']
        """
        data = cls.__new__(cls)
        data.name = name
        data.schema = schema
        kept = rows_to_read(as_frame(table), schema, labelled=labelled)
        data.frame = conform(kept.frame, schema, labelled=labelled)
        data.dropped = kept.dropped
        data.unused = joined_columns(kept.frame, schema)
        data.users = side_table(users, "user", schema)
        data.items = side_table(items, "item", schema)
        return data

    def read_as(self, schema: Schema, users: Any = None, items: Any = None, *, labelled: bool | None = True) -> Dataset:
        """Read these rows again, by another table's roles and types.

        Args:
            schema: The other dataset's `schema`.
            users: A user table to use instead of this dataset's own.
            items: An item table to use instead of this dataset's own.
            labelled: True if the target must be there, None if it may be, and False to ignore it.

        Returns:
            A dataset with that schema. It keeps the weights of these rows, if they have any.

        Example:
            >>> data = recsys.synthetic(50, 40, 500)
            >>> list(data.read_as(data.without("device").schema).frame)
            ['user', 'item', 'rating', 'timestamp']
        """
        if schema.is_sparse and self.matrix is None:
            raise InputError("the model was trained on sparse rows, but was given a table")
        if not schema.is_sparse and self.matrix is not None:
            raise InputError("the model was trained on a table, but was given sparse rows")
        schema = schema.respelt(self.schema.decimal, self.schema.date_format)
        knows_weight = "weight" in schema.roles or "weight" in schema.kinds("context")
        if self.weights is not None and not knows_weight:
            schema = replace(schema, roles={**schema.roles, "weight": "weight"})
        table = self._table_for(schema)
        data = Dataset.of_schema(
            table,
            schema,
            users=self.users if users is None else users,
            items=self.items if items is None else items,
            labelled=labelled,
            name=self.name,
        )
        data.matrix = self.matrix
        if self.matrix is not None and data.dropped:
            data.matrix = self.matrix.take(rows_to_read(table, schema, labelled=labelled).frame.index.to_numpy())
        return data

    def _table_for(self, schema: Schema) -> pd.DataFrame:
        """Return the rows as they were given, with each role under the name that `schema` knows it by."""
        own = self.schema
        new_names = {own.name(role): schema.roles.get(role, name) for role, name in own.roles.items()}
        has_signs = own.negative and self.is_labelled and not schema.binary  # to that schema, -1 and 1 are ratings
        is_renamed = any(name != new_name for name, new_name in new_names.items())
        if self.unused is None and not is_renamed and not has_signs:
            return self.frame
        columns = {} if self.unused is None else dict(self.unused.items())
        columns |= {name: column for name, column in self.frame.items() if name not in new_names}
        # The roles come last, so that they win over any other column of the same name.
        columns |= {new_names[name]: column for name, column in self.frame.items() if name in new_names}
        if has_signs:
            columns[new_names[own.name("target")]] = 2 * self.y - 1
        return pd.DataFrame(columns, index=self.frame.index, copy=False)

    def _at(self, positions: np.ndarray) -> Self:
        part = super()._at(positions)
        part._folds = {}  # they are defined on all the rows
        return part

    def split(self, size: float = 0.2, *, by: str = "random", seed: int = 0) -> tuple[Dataset, Dataset]:
        """Split the rows into a training set and a test set.

        Args:
            size: The test set's share of the rows, or their number. With "last" it is of each user's rows.
            by: "random" and "pair" keep a repeated user-item pair on one side, and "pair" insists
                on having both columns. "time" holds out the latest rows, "last" each user's latest,
                and "user" and "item" all the rows of some users or items, for a cold start.
            seed: Fixes the random choice.

        Returns:
            The training set and the test set.

        Example:
            >>> train, test = recsys.synthetic(50, 40, 500).split(0.2)
            >>> len(train), len(test)
            (400, 100)
        """
        is_test = splits.held_out(self, size, by, seed)
        if is_test.all() or not is_test.any():
            raise InputError(f"the data has too few distinct rows to split by {by!r}")
        return self.take(~is_test), self.take(is_test)

    def kfold(self, folds: int = 5, *, by: str = "random", seed: int = 0) -> Iterator[tuple[Dataset, Dataset]]:
        """Split the rows for cross-validation, so that each is tested exactly once.

        Args:
            folds: The number of test sets.
            by: "random", "pair", "user" or "item", as in `split`.
            seed: Fixes the random choice.

        Returns:
            An iterator over each fold's training set and test set.

        Example:
            >>> [len(test) for train, test in recsys.synthetic(50, 40, 500).kfold(4)]
            [125, 125, 125, 125]
        """
        fold_of_row = splits.assign_folds(self, folds, by, seed)
        return ((self.take(fold_of_row != fold), self.take(fold_of_row == fold)) for fold in range(folds))

    def with_folds(self, folds: Mapping[str, Fold]) -> Dataset:
        """Attach a data set's published folds, for `fold` to give by name.

        Args:
            folds: For each name, a function from `frame` to the positions of the training rows and
                of the test rows.

        Returns:
            A dataset of the same rows, with those folds.

        Example:
            >>> data = recsys.synthetic(50, 40, 500).with_folds({"a": lambda rows: (range(450), range(450, 500))})
            >>> data.fold_names
            ['a']
        """
        data = copy.copy(self)
        data._folds = dict(folds)
        return data

    @property
    def fold_names(self) -> list[str]:
        """The names of the published folds, if the data set has any."""
        return list(self._folds)

    def fold(self, name: str) -> tuple[Dataset, Dataset]:
        """Split the rows as one of the data set's published folds does.

        Args:
            name: One of `fold_names`. MovieLens 100K has "u1" to "u5", "ua" and "ub".

        Returns:
            The training set and the test set, with their rows in the published order.

        Example:
            >>> train, test = recsys.load("ml-100k").fold("u1")  # doctest: +SKIP
        """
        if not self._folds:
            raise InputError(f"{self.name} has no published folds; use split or kfold")
        if name not in self._folds:
            raise unknown("fold", name, self._folds)
        train, test = self._folds[name](self.frame)
        return self.take(train), self.take(test)

    def describe(self) -> dict[str, Any]:
        """Summarise the data, and the way in which it was read.

        Returns:
            A dictionary fit for JSON, with the task, the counts, the density, the scale and the period where
            they apply, each column's use under "columns", and the unused ones under "left_out".

        Example:
            >>> summary = recsys.synthetic(50, 40, 500).describe()
            >>> summary["rows"], summary["scale"]
            (500, [1.0, 5.0])
        """
        return summary.describe(self)

    def __str__(self) -> str:
        return summary.headline(self)

    def __repr__(self) -> str:
        return f"<Dataset {self}>"

    def _repr_html_(self) -> str:
        return dataset_html(self)
