"""Writing a dataset as libFM text, libffm text or a table."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np

from recsys.arrays import distinct
from recsys.data.catalog import Catalog
from recsys.data.dataset import Dataset
from recsys.data.schema import Task
from recsys.data.targets import target_kind
from recsys.encoding.encoder import Encoder, EncodingOptions
from recsys.encoding.features import MatrixFeatures
from recsys.encoding.leaks import ClickSample, refuse_leaks
from recsys.errors import InputError
from recsys.files import StrPath, write_text
from recsys.io.matrix import INDEX_MASK
from recsys.io.signatures import sparse_format
from recsys.io.sparse_text import write_rows
from recsys.io.writing import write_table, writing
from recsys.limits import require_memory
from recsys.sparse import Sparse

_MOST_GROUP_LINES = 10**8
_BYTES_PER_GROUP_LINE = 100  # while it is a Python string


class _NumberedRows(NamedTuple):
    """Rows as sparse text numbers them."""

    entries: Sparse
    indices: np.ndarray  # for each column of `entries`, the index to write
    fields: np.ndarray  # for each column of `entries`, its field


def _require_room_for_groups(lines: int) -> None:
    remedy = "set hash_size to renumber the features into fewer"
    if lines > _MOST_GROUP_LINES:
        raise InputError(f"a group file would need {lines:,} lines; {remedy}")
    require_memory(_BYTES_PER_GROUP_LINE * lines, f"a group file of {lines:,} lines", remedy)


def _numbered(data: Dataset, training: Dataset, options: EncodingOptions, *, keep_unused: bool) -> _NumberedRows:
    """Number the features as `training` does. Sparse rows keep their own numbers, unless pooled or hashed.

    `keep_unused` lists even the features that no row has, as a group file must.
    """
    catalog = Catalog.learn(training) if training.has_pairs else None
    encoder, _, training_rows = Encoder.learn(training, catalog, options)
    refuse_leaks(ClickSample.of(training), training.schema)  # once written, the columns have no names to choose by
    matrix = data.matrix
    if matrix is not None and options.hash_size is None and options.min_count == 1:
        fields = matrix.fields
        if fields is None:
            if not isinstance(encoder.own, MatrixFeatures):
                raise InputError("sparse rows cannot be numbered like a table; give sparse rows as `like`")
            fields = encoder.own.fields_of(matrix)
        return _NumberedRows(matrix.entries, indices=matrix.keys & INDEX_MASK, fields=fields)
    rows = training_rows if data is training else encoder.encode(data, catalog=None)
    ends = np.cumsum(encoder.sizes)
    if keep_unused:
        _require_room_for_groups(ends[-1])
        entries, indices = rows.entries, np.arange(ends[-1])
    else:
        column, used = distinct(rows.entries.column)
        entries, indices = rows.entries.renumber(column), used.astype(np.int64)
    return _NumberedRows(entries, indices=indices, fields=np.searchsorted(ends, indices, "right"))


def _targets(data: Dataset) -> np.ndarray | None:
    """Return the target of each line. Every event of a log is a positive example."""
    if data.schema.task is Task.EVENTS:
        return np.ones(len(data))
    return data.y if data.is_labelled else None


def _require_fit_for(format: str, data: Dataset) -> None:
    """Refuse rows that would mean something else, or less, as libFM or libffm text."""
    if data.schema.task is Task.TAGS:
        raise InputError(f"{format} text needs a target for each row, but the data has tags; write a table instead")
    weights = data.weights
    if weights is not None and (weights != weights[:1]).any():
        raise InputError(f"{format} text has no place for weights; write a table, or leave out the weight option")
    targets = _targets(data)
    if format == "libffm" and targets is not None and len(targets) and not target_kind(targets).binary:
        raise InputError(
            f"libffm takes every target above 0 for a click, but these run from {targets.min():g} to "
            f"{targets.max():g}; write .libfm, which keeps ratings, or give a target of 0 and 1"
        )


def _write_as_table(data: Dataset, out: StrPath, *, numbers_features: bool) -> None:
    if data.matrix is not None:
        raise InputError("sparse rows can be written only as .libfm or .libffm")
    if numbers_features:
        raise InputError("a table has no numbered features to group, pool or hash; write .libfm or .libffm")
    write_table(out, data.frame)


def _group_lines(rows: _NumberedRows) -> str:
    """Return the text of a group file, whose line k holds the field of the feature with index k."""
    last_index = rows.indices.max(initial=-1)
    _require_room_for_groups(last_index + 1)
    field_by_index = np.zeros(last_index + 1, int)
    field_by_index[rows.indices] = rows.fields
    return "".join(f"{field}\n" for field in field_by_index.tolist())


def convert(
    data: Dataset,
    out: StrPath,
    *,
    like: Dataset | None = None,
    groups: StrPath | None = None,
    min_count: int = 1,
    hash_size: int | None = None,
) -> None:
    """Write `data` in the format that the name of `out` implies.

    Args:
        data: The rows to write.
        out: The file, such as `train.libffm`, `train.libfm.gz` or `train.parquet`.
        like: The training rows whose numbering of features to use, for converting test rows.
        groups: Where to write each feature's group, for libFM's `-meta`.
        min_count: Values seen fewer times share one feature.
        hash_size: Hash the values into this many features.
    """
    format = sparse_format(Path(out))
    if format is None:
        _write_as_table(data, out, numbers_features=groups is not None or min_count > 1 or hash_size is not None)
        return
    _require_fit_for(format, data)

    options = EncodingOptions(blocks=False, min_count=min_count, hash_size=hash_size)
    rows = _numbered(data, data if like is None else like, options, keep_unused=groups is not None)
    group_lines = "" if groups is None else _group_lines(rows)  # first, so that a refusal leaves no file
    with writing(out) as file:
        write_rows(file, _targets(data), rows.entries, rows.indices, rows.fields if format == "libffm" else None)
    if groups is not None:
        write_text(groups, group_lines)
