"""Finding the rows that are copies of one observation, in a table that has no user and item to tell by."""

from __future__ import annotations

import numpy as np
import pandas as pd

from recsys.arrays import distinct, pair_keys
from recsys.data.rows import Rows
from recsys.io import cells
from recsys.parallel import spans
from recsys.sparse import Sparse

_MOST_COPIES = 10  # more equal rows are a common case, such as a popular page, and belong on both sides of a split
_MOST_DISAGREEMENT = 0.5  # of copies' targets, as a share of that of any two rows
_ROWS_AT_ONCE = 1 << 14


def entry_hashes(entries: Sparse) -> np.ndarray:
    """Return a uint64 for each row, which is the same for rows with the same entries in any order."""
    hashes = np.zeros(entries.rows, np.uint64)
    for span in spans(entries.rows, _ROWS_AT_ONCE):
        part = entries.span(span)
        value_bits = part.value.astype(np.float32, copy=False).view(np.uint32)
        running = np.zeros(len(part.column) + 1, np.uint64)
        np.cumsum(pd.util.hash_array(pair_keys(part.column, value_bits)), out=running[1:])
        hashes[span] = np.diff(running[part.indptr])
    return hashes


def feature_keys(data: Rows) -> np.ndarray:
    """Return a number for each row, which is the same for rows that differ only in their target and weight."""
    if data.matrix is not None:
        return entry_hashes(data.matrix.entries)
    key = np.zeros(len(data), np.int32)
    for _, column in data.unlabelled().frame.drop(columns="weight", errors="ignore").items():
        values = column.map(str) if cells.has_lists(column) else column
        key, combinations = distinct(pair_keys(key, distinct(values)[0] + 1))
        if len(combinations) == len(data):
            break
    return key


def first_equal(keys: np.ndarray) -> np.ndarray:
    """Return the position of the first row that has each row's key."""
    code, _ = distinct(keys)
    # Codes are numbered in order of appearance.
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(code), prepend=-1))
    return firsts[code]


def _disagreement_by_chance(y: np.ndarray) -> float:
    """Return how often the targets of two random rows differ."""
    shares = np.bincount(distinct(y)[0]) / len(y)
    return 1 - float(shares @ shares)


def recurs_by_chance(first: np.ndarray, y: np.ndarray | None) -> np.ndarray:
    """Return a mask of the rows that have equal features to another, and yet are observations of their own.

    With few distinct values, equal rows are bound to occur, and keeping them together would test only unseen values.
    Their targets tell them from copies, since they often differ. `first` is the result of `first_equal`.
    """
    equal_rows = np.bincount(first)[first]
    is_common = equal_rows > _MOST_COPIES
    repeats = np.flatnonzero((first != np.arange(len(first))) & ~is_common)
    if y is None or not len(repeats):
        return is_common
    disagreement = np.mean(y[repeats] != y[first[repeats]])
    are_copies = disagreement <= _MOST_DISAGREEMENT * _disagreement_by_chance(y)
    return is_common if are_copies else equal_rows > 1


def observations(keys: np.ndarray, y: np.ndarray | None) -> np.ndarray:
    """Number the rows from 0, with one number for all the copies of a row. Equal `keys` mean equal features."""
    first = first_equal(keys)
    return distinct(np.where(recurs_by_chance(first, y), np.arange(len(first)), first))[0]
