"""`load` and `stream`: from a name or a path to datasets."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recsys.data.dataset import Dataset
from recsys.data.dropping import checked_markers
from recsys.data.frames import is_path
from recsys.data.later_chunks import GuessedTypes
from recsys.data.schema import Schema
from recsys.data.sparse_rows import first_schema
from recsys.errors import InputError, unknown
from recsys.files import StrPath
from recsys.io import cells, layouts, sparse_text
from recsys.io.movielens import read_movielens
from recsys.io.sides import SIDE_OPTIONS, SideTable, SideTableError, given_sides
from recsys.io.sources import FORMATS, RowsFile, locate, open_rows
from recsys.io.tables import READING_OPTIONS, table_chunks

CHUNK_BYTES = 1 << 24

_DATASET_OPTIONS = tuple(name for name in inspect.signature(Dataset).parameters if name != "frame")
_OPTIONS = (*READING_OPTIONS, *SIDE_OPTIONS, "format", "groups", *_DATASET_OPTIONS)
# Sparse text has no columns for the other options to speak of. Those about spelling may be meant for a second file.
_SPELLING_OPTIONS = (*READING_OPTIONS, "decimal", "date_format")
_SPARSE_OPTIONS = (*_SPELLING_OPTIONS, "format", "groups", "name", "scale", "not_rated", "drop_incomplete")


class TableChunk(NamedTuple):
    """Some rows of a table file: as they are in the file, and as its layout says that `Dataset` should take them."""

    shown: pd.DataFrame
    described: layouts.Described


class ShownChunk(NamedTuple):
    """Some rows of a file: as they are in the file, and as a dataset."""

    shown: pd.DataFrame
    data: Dataset


def _require_columns(frame: pd.DataFrame) -> None:
    """Refuse lines that no separator splits evenly, and which so make a single column of several words."""
    if frame.shape[1] == 1 and cells.as_text(frame.iloc[:, 0]).str.contains(" ").any():
        raise InputError(
            "it has only one column; set separator, or if each line is a user and then their items, "
            "set format to adjacency"
        )


def _declared_types(table: layouts.Described, options: dict[str, Any]) -> dict[str, str]:
    return {**table.options.get("types", {}), **options.get("types", {})}


def _first_dataset(table: layouts.Described, options: dict[str, Any]) -> Dataset:
    """Infer a schema from a file's first rows. The caller's options override what the layout says."""
    _require_columns(table.frame)
    merged: dict[str, Any] = {**table.options, **options, "types": _declared_types(table, options)}
    return Dataset(table.frame, **merged)


def _later_dataset(table: layouts.Described, schema: Schema, options: dict[str, Any], labelled: bool | None) -> Dataset:
    """Read rows by a settled schema. This file may still spell its numbers and dates in its own way."""
    spelling = {name: options[name] for name in ("decimal", "date_format") if name in options}
    if "not_rated" in options:
        schema = replace(schema, not_rated=checked_markers(options["not_rated"]))
    if "drop_incomplete" in options:
        schema = replace(schema, drop_incomplete=bool(options["drop_incomplete"]))
    options = table.options | options
    return Dataset.of_schema(
        table.frame,
        schema.respelt(**spelling),
        users=options.get("users"),
        items=options.get("items"),
        labelled=labelled,
        name=options["name"],
    )


@dataclass(frozen=True)
class Stream:
    """A file and how to read it, whole or a chunk at a time. Make one with `recsys.stream`.

    Attributes:
        path: The file or folder.
        options: The options of `load` that were given.
        chunk_bytes: About how much of the file makes one chunk, or None for all of it.
    """

    path: Path
    options: dict[str, Any]
    chunk_bytes: int | None = None

    @classmethod
    def of(cls, source: StrPath, options: dict[str, Any], chunk_bytes: int | None = None) -> Stream:
        """Check the options of `load`, and find the source. An option that is None counts as not given."""
        for name in options:
            if name not in _OPTIONS:
                raise unknown("option", name, _OPTIONS)
        given = {name: value for name, value in options.items() if value is not None}
        if "format" in given and given["format"] not in FORMATS:
            raise unknown("format", given["format"], FORMATS)
        return cls(locate(source), given, chunk_bytes)

    @property
    def reading(self) -> dict[str, Any]:
        """The options that say how to parse the file."""
        return {name: value for name, value in self.options.items() if name in READING_OPTIONS}

    @property
    def roles(self) -> dict[str, Any]:
        """The options that are arguments of `Dataset`, with any side tables read from their files."""
        roles = {name: value for name, value in self.options.items() if name in _DATASET_OPTIONS}
        return roles | given_sides(self.options)

    @property
    def dropped(self) -> dict[str, int]:
        """How many rows are dropped for each reason. If any may be, the file is read to count them."""
        counts: Counter[str] = Counter()
        if "not_rated" in self.options or self.options.get("drop_incomplete"):
            for chunk in self.chunks():
                counts.update(chunk.dropped)
        return dict(counts)

    def _open(self) -> AbstractContextManager[RowsFile]:
        option = self.options.get
        return open_rows(self.path, format=option("format"), separator=option("separator"), encoding=option("encoding"))

    def tables(self) -> Iterator[TableChunk]:
        """Yield the chunks of a table file, before their columns are given any roles."""
        with self._open() as file:
            yield from self._tables(file)

    def _tables(self, file: RowsFile) -> Iterator[TableChunk]:
        if file.format == "tags":
            described = layouts.read_tags(file.path, self.reading)
            yield TableChunk(described.frame, described)
            return
        files = {side: path for side, path in file.sides.items() if side not in self.options}
        sides = {side: SideTable.of(path, side, self.options) for side, path in files.items()}
        layout = file.format
        footers = bool(self.options.get("drop_incomplete"))
        for frame in table_chunks(
            file.path, size=self.chunk_bytes, format=file.format, footers=footers, **self.reading
        ):
            layout = layout or layouts.recognise(frame)
            described = layouts.describe(frame, layout)
            yield TableChunk(frame, described._replace(options=described.options | sides))

    def chunks(self, schema: Schema | None = None, *, labelled: bool | None = True) -> Iterator[Dataset]:
        """Yield the rows as datasets, read as `schema` says or else as the first chunk suggests.

        `labelled` is as in `Dataset.of_schema`.
        """
        return (chunk.data for chunk in self.shown_chunks(schema, labelled=labelled))

    def shown_chunks(self, schema: Schema | None = None, *, labelled: bool | None = True) -> Iterator[ShownChunk]:
        """Yield each of `chunks` together with its columns as they are in the file."""
        with self._open() as file:
            if file.format in sparse_text.SHAPES:
                yield from self._sparse_chunks(file.path, file.format, schema, labelled)
            else:
                yield from self._table_chunks(file, schema, labelled)

    def _sparse_chunks(
        self, path: Path, format: str, schema: Schema | None, labelled: bool | None
    ) -> Iterator[ShownChunk]:
        unusable = [name for name in self.options if name not in _SPARSE_OPTIONS]
        if unusable:
            raise InputError(
                f"{path} is {format} text, whose features are already numbered, so the {unusable[0]} option "
                "cannot apply; leave it out, or give the rows as a table"
            )
        groups: Any = self.options.get("groups")
        if is_path(groups):
            groups = sparse_text.read_groups(Path(groups))
        encoding = self.options.get("encoding")
        for rows in sparse_text.sparse_chunks(path, format, size=self.chunk_bytes, encoding=encoding):
            targets = None if np.isnan(rows.targets).any() else rows.targets
            data = Dataset.from_sparse(rows.features, targets, groups=groups, name=self.options.get("name", path.name))
            if schema is None:
                schema = first_schema(data, self.options)
                yield ShownChunk(data.frame, data.read_as(schema, labelled=None))
                continue
            if "not_rated" in self.options:
                schema = replace(schema, not_rated=checked_markers(self.options["not_rated"]))
            yield ShownChunk(data.frame, data.read_as(schema, labelled=labelled))

    def _table_chunks(self, file: RowsFile, schema: Schema | None, labelled: bool | None) -> Iterator[ShownChunk]:
        if "groups" in self.options:
            raise InputError(
                f"{file.path} is a table, whose columns are its groups; the groups option is for libFM text"
            )
        options = {"name": self.path.name, **self.roles}
        rows_before = 0
        guessed = None
        for shown, table in self._tables(file):
            try:
                if schema is None:
                    data = _first_dataset(table, options)
                    guessed = GuessedTypes.of(data, _declared_types(table, options)) if self.chunk_bytes else None
                else:
                    data = _later_dataset(table, schema, options, labelled)
                    if guessed is not None:
                        guessed.require_in(data)
            except SideTableError:
                raise
            except InputError as error:
                place = f", in the rows after {rows_before:,}" if rows_before else ""
                raise InputError(f"{file.path}{place}: {error}") from None
            yield ShownChunk(shown, data)
            schema = data.schema
            rows_before += len(shown)


def _load_movielens(file: Stream) -> Dataset | None:
    """Return a MovieLens folder or zip with its side tables and folds, or None for any other source."""
    if "format" in file.options:
        return None
    found = read_movielens(file.path, file.reading)
    if found is None:
        return None
    options: dict[str, Any] = {"users": found.users, "items": found.items, "name": found.name, **file.roles}
    return Dataset(found.ratings, **options).with_folds(found.folds)


def load(source: StrPath, **options: Any) -> Dataset:
    """Read a data set into memory.

    Args:
        source: A MovieLens name such as "ml-100k", which is downloaded once; a data set's folder or
            zip; a table, as delimited text, JSON, Parquet or a workbook; adjacency lists or Netflix
            Prize files; or libFM or libffm text. Text may be compressed.
        **options: Any argument of `Dataset`, where `users` and `items` may be paths. Where the file
            leaves doubt, also `format` ("table", "adjacency", "libfm", "libffm", "criteo", "avazu" or
            "tags"), `separator`, `encoding`, `header` (whether there is one), `quoted` (whether double
            quotes enclose cells) and `sheet`. `users_key` and `items_key` choose a side table's column
            of ids, and `users_sheet` and `items_sheet` its sheet. For libFM text, `groups` is the file
            of its features' groups.

    Returns:
        The dataset. MovieLens comes with its side tables and any published folds.

    Example:
        >>> data = recsys.load("ml-100k")  # doctest: +SKIP
        >>> data = recsys.load("ratings.csv", items="films.csv", context=["device"])  # doctest: +SKIP

    References:
        Harper and Konstan (2015). The MovieLens Datasets: History and Context.
    """
    file = Stream.of(source, options)
    movielens = _load_movielens(file)
    if movielens is not None:
        return movielens
    return next(file.chunks())


def load_like(source: StrPath, schema: Schema, *, labelled: bool | None, **options: Any) -> Dataset:
    """Read further rows by the roles and types of earlier ones, with the options of `load`."""
    file = Stream.of(source, options)
    movielens = _load_movielens(file)
    if movielens is not None:
        return movielens.read_as(schema, labelled=labelled)
    return next(file.chunks(schema, labelled=labelled))


def stream(source: StrPath, *, chunk_bytes: int = CHUNK_BYTES, **options: Any) -> Stream:
    """Open a file for `fit` or `predict` to read a chunk at a time, so that it need not fit in memory.

    Args:
        source: A name or a path, as for `load`.
        chunk_bytes: About how much of the file to read at a time.
        **options: The options of `load`.

    Returns:
        A stream, which can be read any number of times. Its `chunks()` yields datasets.

    Example:
        >>> clicks = recsys.stream("clicks.csv.gz", target="clicked")  # doctest: +SKIP
        >>> model = recsys.FFM(hash_size=2**20).fit(clicks)  # doctest: +SKIP
    """
    if not isinstance(chunk_bytes, int) or chunk_bytes < 1:
        raise InputError(f"chunk_bytes must be a whole number from 1, not {chunk_bytes!r}")
    return Stream.of(source, options, chunk_bytes)
