"""Parquet files, and folders of them."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa

from recsys.errors import InputError
from recsys.io import signatures
from recsys.io.tables.json_records import of_parquet
from recsys.io.tables.text_columns import typed

PARQUET = (".parquet", ".pq")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_BYTES_PER_ROW = 128  # what a row is taken to need as text, to turn a chunk's size into rows


def is_parquet(path: Path) -> bool:
    """Return whether a path names a Parquet file, or a folder that holds some."""
    if path.suffix.lower() in PARQUET:
        return True
    if path.is_dir():
        return any(path.rglob("*.parquet"))
    return path.is_file() and signatures.starts_as_parquet(path)


def hive_partitioning(path: Path) -> Any:
    """Return how folder names such as `user=007` become columns. Arrow alone would take that for the user 7."""
    from pyarrow.dataset import partitioning

    values: dict[str, list[str]] = {}
    for folder in sorted(path.rglob("*=*")):
        name, _, value = folder.name.partition("=")
        if folder.is_dir() and not name.startswith((".", "_")):
            values.setdefault(unquote(name), []).append(unquote(value))
    if not values:
        return None
    fields = []
    for name, spellings in values.items():
        given = [spelling for spelling in spellings if spelling != _HIVE_NULL]
        fields.append(pa.field(name, typed(pa.chunked_array([given], pa.string())).type))
    return partitioning(pa.schema(fields), flavor="hive")


def read_parquet(path: Path, size: int | None) -> Iterator[pd.DataFrame]:
    """Yield the rows in frames that would each be about `size` bytes of text, or else in one frame."""
    from pyarrow.dataset import dataset

    try:
        source = dataset(path, format="parquet", partitioning=hive_partitioning(path))
        if size:
            rows = max(size // _BYTES_PER_ROW, 1)
            chunks = source.to_batches(batch_size=rows, batch_readahead=0, fragment_readahead=0)
        else:
            chunks = [source.to_table()]
        for chunk in chunks:
            yield of_parquet(pa.table(chunk))
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"cannot read {path} as Parquet: {error}") from None
