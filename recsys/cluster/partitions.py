"""Tables that stay on the workers: Dask DataFrames, and Parquet folders."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from recsys.cluster.source import ClusterSource
from recsys.cluster.tasks import Future, results, share, submit, worker_count
from recsys.data.dataset import Dataset
from recsys.data.inputs import is_stream
from recsys.data.later_chunks import GuessedTypes
from recsys.data.loading import Stream
from recsys.data.schema import Schema
from recsys.encoding.chunks import ChunkEncoder
from recsys.errors import InputError
from recsys.io.tables.parquet import hive_partitioning, is_parquet

Result = TypeVar("Result")


@dataclass(frozen=True)
class Partitioned:
    """A Dask DataFrame with the arguments of `Dataset`, such as side tables and column roles."""

    frame: Any
    roles: dict[str, Any]


def partitioned(frame: Any, **roles: Any) -> Partitioned:
    """Describe a table that stays on a cluster's workers, for `fit(..., client=client)`.

    A Dask DataFrame or a Parquet path can also be given to `fit` as it is. This function adds what a `Dataset` would
    be told: side tables, and the columns' roles and types. The first partition that has rows settles the rest.

    Args:
        frame: A Dask DataFrame, or the path of a Parquet file or folder that the workers can read.
        **roles: Any arguments of `Dataset`, such as `target`, `context`, `users` and `items`.

    Returns:
        The table with its arguments. No rows are read until it is fitted.

    Example:
        >>> client = distributed.Client("scheduler:8786")  # doctest: +SKIP
        >>> data = recsys.cluster.partitioned("ratings.parquet", items="items.csv")  # doctest: +SKIP
        >>> model = recsys.FM().fit(data, client=client)  # doctest: +SKIP
    """
    if isinstance(frame, str | os.PathLike):
        return open_partitioned(Stream.of(frame, roles))
    if not hasattr(frame, "to_delayed"):
        raise InputError(f"expected a Dask DataFrame or a Parquet path, but got {type(frame).__name__}")
    return Partitioned(frame, roles)


def is_partitioned(data: Any) -> bool:
    """Return whether the workers would read these rows themselves, rather than get them from the client."""
    if isinstance(data, str | os.PathLike):
        return is_parquet(Path(data))
    return isinstance(data, Partitioned) or is_stream(data) or hasattr(data, "to_delayed")


def open_partitioned(data: Any) -> Partitioned:
    """Return anything that `is_partitioned` as a Dask DataFrame with its arguments."""
    import dask.dataframe

    if isinstance(data, str | os.PathLike):
        data = Stream.of(data, {})
    if isinstance(data, Stream):
        if not is_parquet(data.path):
            raise InputError(f"a cluster reads Parquet; make some with `recsys convert {data.path} OUT.parquet`")
        folders = {"partitioning": hive_partitioning(data.path)}
        # Left to itself, Dask would print list cells as text, and make floats of integers that have gaps.
        with dask.config.set({"dataframe.convert-string": False}):
            exact = {"integer_object_nulls": True}
            frame = dask.dataframe.read_parquet(str(data.path.resolve()), dataset=folders, arrow_to_pandas=exact)
        return Partitioned(frame, data.roles)
    return data if isinstance(data, Partitioned) else Partitioned(data, {})


@dataclass(frozen=True)
class _Reader:
    """How every partition becomes a dataset."""

    schema: Schema
    roles: dict[str, Any]
    guessed: GuessedTypes

    @classmethod
    def of(cls, frame: pd.DataFrame, roles: dict[str, Any]) -> _Reader | None:
        """Return the reader that a partition suggests, or None if it has no rows."""
        if not len(frame):
            return None
        first = Dataset(frame, **roles)
        return cls(first.schema, roles, GuessedTypes.of(first, roles.get("types") or {}))

    def apply(self, function: Callable[..., Result], frame: pd.DataFrame, *args: Any) -> Result:
        """Return `function(dataset, *args)` for one partition."""
        data = Dataset.of_schema(frame, self.schema, self.roles.get("users"), self.roles.get("items"))
        self.guessed.require_in(data)
        return function(data, *args)


class Partitions:
    """A table's partitions as the `Chunks` of a factor model. The first one that has rows settles the schema."""

    def __init__(self, client: Any, data: Any) -> None:
        worker_count(client)
        table = open_partitioned(data)
        self.client = client
        delayed = table.frame.to_delayed()
        roles = share(client, table.roles)
        for first, partition in enumerate(delayed):
            reader = submit(client, _Reader.of, client.compute(partition), roles).result()
            if reader is not None:
                self._delayed = delayed[first:]
                self._reader = share(client, reader)
                return
        raise InputError("there are no rows to learn from")

    def _apply(self, function: Any, frame: Future, *args: Any) -> Future:
        return submit(self.client, _Reader.apply, self._reader, function, frame, *args)

    def first(self, function: Callable[[Dataset], Result]) -> Result:
        return self._apply(function, self.client.compute(self._delayed[0])).result()

    def each(self, function: Callable[[Dataset], Result]) -> Iterable[Result]:
        shared = share(self.client, function)
        return results([self._apply(shared, frame) for frame in self.client.compute(self._delayed)])

    def encoded(self, encode: ChunkEncoder) -> ClusterSource:
        shared = share(self.client, encode)
        frames = self.client.compute(self._delayed)
        return ClusterSource(self.client, [self._apply(shared, frame, number) for number, frame in enumerate(frames)])
