"""Reading the ids, and the (user, item) pairs, that a caller gives as a value, a list, a table or a file."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from recsys.data.catalog import Catalog
from recsys.data.dataset import Dataset
from recsys.data.frames import as_frame
from recsys.data.ids import Vocabulary
from recsys.data.schema import ROLES, Schema
from recsys.errors import InputError
from recsys.io.cells import is_list
from recsys.io.names import is_headerless, named_column
from recsys.lists.id_files import column_of, has_known_item, looks_like_a_file, read_id_file, with_role_names

_NOT_IDS = "ids must be one id, or a flat list of them"


def id_values(ids: Any, role: str, schema: Schema | None = None) -> Any:
    """Return one id, many, or those of a table, in order, as an array, a Series or a list."""
    if hasattr(ids, "columns"):
        frame = as_frame(ids)
        if is_headerless(frame.columns) and frame.shape[1] == 1:
            return frame["0"]
        return frame[named_column(frame.columns, column_of(frame.columns, role, schema) or role)]
    if isinstance(ids, pd.Series):
        return ids
    if isinstance(ids, str) or not hasattr(ids, "__iter__"):
        ids = [ids]
    if hasattr(ids, "dtype"):
        return np.asarray(ids)
    ids = list(ids)
    if any(map(is_list, ids)):
        raise InputError(_NOT_IDS)
    are_integers = all(type(each) is int and abs(each) < 2**63 for each in ids)
    return np.array(ids) if ids and are_integers else ids


def coded_ids(ids: Any, role: str, schema: Schema | None = None) -> tuple[Vocabulary, np.ndarray]:
    """Return the distinct ones among the `id_values`, and the number of each value among those."""
    values = id_values(ids, role, schema)
    try:
        vocabulary, codes = Vocabulary.learn(values)
    except (TypeError, ValueError):
        raise InputError(_NOT_IDS) from None
    if (codes < 0).any():
        raise InputError("an id is missing")
    return vocabulary, codes


def distinct_ids(ids: Any, role: str, schema: Schema | None = None) -> Vocabulary:
    """Return one id, many, or those of a table, without repeats."""
    return coded_ids(ids, role, schema)[0]


def _names_a_file(value: Any, catalog: Catalog) -> bool:
    """Return whether this is a path, or text that looks like one and is no item's id."""
    if not isinstance(value, str):
        return isinstance(value, os.PathLike)
    return looks_like_a_file(value) and not has_known_item([value], catalog)


def _is_list_of_pairs(value: Any) -> bool:
    return isinstance(value, list | set | tuple) and bool(value) and all(isinstance(pair, tuple) for pair in value)


def _is_bare_ids(value: Any, catalog: Catalog) -> bool:
    """Return whether this is one id or a flat list of them, rather than a table, a file or pairs."""
    is_table = hasattr(value, "columns") or isinstance(value, Dataset | Mapping)
    return not (is_table or _names_a_file(value, catalog) or _is_list_of_pairs(value))


def basket_ids(basket: Any, schema: Schema, catalog: Catalog) -> tuple[Vocabulary, np.ndarray]:
    """Return the `coded_ids` of a visitor's items, which may be a table or a `Path`."""
    if isinstance(basket, str):  # it comes from a visitor, so it never names a file
        basket = [basket]
    return coded_ids(basket if _is_bare_ids(basket, catalog) else items_or_pairs(basket, schema, catalog), "item")


def items_or_pairs(value: Any, schema: Schema, catalog: Catalog, *, encoding: str | None = None) -> pd.DataFrame | None:
    """Read `candidates` or `exclude` as a frame with an `item` column and, if it gives pairs, a `user` column."""
    if value is None:
        return None
    if _is_bare_ids(value, catalog):
        ids, codes = coded_ids(value, "item")
        return pd.DataFrame({"item": pd.Series(ids.labels[codes], dtype=ids.labels.dtype)})
    if _names_a_file(value, catalog):
        value = read_id_file(value, schema, catalog, encoding)
    elif isinstance(value, Dataset):
        value = value.frame
    elif _is_list_of_pairs(value):
        value = list(value)

    frame = with_role_names(as_frame(value), schema)
    roles = ROLES if column_of(frame.columns, "user", schema) else ["item"]
    return pd.DataFrame({role: id_values(frame, role, schema) for role in roles})
