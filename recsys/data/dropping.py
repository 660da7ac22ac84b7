"""Dropping the rows that the caller asked to be rid of: those with no id or no target, and those marked "not rated"."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recsys.arrays import lookup
from recsys.data.ids import loose_key
from recsys.errors import InputError
from recsys.io import cells

DROP_ADVICE = "; to leave out such rows, set drop_incomplete"
_ID_ROLES = ("user", "item", "tag")
# How databases and spreadsheets export an absent id. "NA", "None" and "Unknown" may well be names.
_NO_ID = frozenset(["", "NULL", "null", "\\N", "NaN", "nan", "N/A", "#N/A"])
_PLAIN_INTEGER = "0|-?[1-9][0-9]{0,17}"


class Kept(NamedTuple):
    """What is left of a table."""

    frame: pd.DataFrame  # its rows keep their numbers, so that an error can point at the right one
    dropped: dict[str, int]  # how many rows went, for each reason


def _marker_key(value: Any) -> str:
    """Return the text that identifies a marker, so that 99, "99.0" and "99,00" are one."""
    text = loose_key(value).replace("\N{MINUS SIGN}", "-")
    try:
        return loose_key(float(text.replace(",", ".")))
    except ValueError:
        return text


def checked_markers(not_rated: Any) -> list[str]:
    """Return the caller's marker for "not rated", or each of several, as the schema keeps them."""
    if not_rated is None:
        return []
    markers = list(not_rated) if cells.is_list(not_rated) else [not_rated]
    if not all(isinstance(marker, str | Real) and not isinstance(marker, bool) for marker in markers):
        raise InputError(f"not_rated must be a number, a word or a list of them, not {not_rated!r}")
    return [_marker_key(marker) for marker in markers]


def _lacks_id(column: pd.Series) -> np.ndarray:
    if cells.is_numeric(column) or cells.has_lists(column):
        return column.isna().to_numpy()
    codes, labels = cells.distinct_cells(column)
    return lookup(np.array([str(label).strip() in _NO_ID for label in labels], bool), codes, True)


def refuse_absent_ids(column: pd.Series) -> None:
    """Refuse words such as NULL among ids that are numbers, where they would make one user of all the guests."""
    if not isinstance(column.dtype, pd.StringDtype) and column.dtype != object:
        return
    if not column.isin(_NO_ID - {""}).any():
        return
    lacks_id = _lacks_id(column)
    if not lacks_id.all() and cells.as_text(column[~lacks_id]).str.fullmatch(r"\d+").all():
        cells.refuse_cells(column, lacks_id, "cannot be an id", advice=DROP_ADVICE)


def _lacks_target(column: pd.Series) -> np.ndarray:
    return column.isna().to_numpy() if cells.is_numeric(column) else cells.texts(column).codes < 0


def _is_marked(column: pd.Series, markers: list[str]) -> np.ndarray:
    codes, labels = cells.distinct_cells(column)
    is_marker = np.array([_marker_key(label) in markers for label in labels], bool)
    return lookup(is_marker, codes, "" in markers or "nan" in markers)


def _as_without_gaps(ids: pd.Series, is_kept: np.ndarray) -> pd.Series:
    """Return the kept ids, as integers if only a gap or a footer's word had made them floats or text."""
    kept = ids[is_kept]
    if ids.dtype.kind == "f":
        values = kept.to_numpy(np.float64)
        exact_below = 2**53 if ids.dtype.itemsize == values.itemsize else 2**24
        are_exact = ((values % 1 == 0) & (np.abs(values) < exact_below)).all()
        return kept.astype(np.int64) if ids.hasnans and are_exact else kept
    if not pd.api.types.is_string_dtype(kept):
        return kept
    had_words = not ids[~is_kept].dropna().astype("str").str.fullmatch(_PLAIN_INTEGER).all()
    return kept.astype(np.int64) if had_words and kept.str.fullmatch(_PLAIN_INTEGER).all() else kept


def drop_rows(frame: pd.DataFrame, roles: Mapping[str, str], *, not_rated: list[str], incomplete: bool) -> Kept:
    """Return the rows to keep, and count each of the others under the first reason that applies to it.

    Args:
        frame: A table from `as_frame`.
        roles: The column of each role that the table has.
        not_rated: The markers, from `checked_markers`.
        incomplete: Whether to drop the rows that lack an id or the target.
    """
    id_columns = {role: roles[role] for role in _ID_ROLES if role in roles}
    unwanted = {}
    if incomplete:
        unwanted = {f"no {role}": _lacks_id(frame[name]) for role, name in id_columns.items()}
    if not_rated and "target" in roles:
        unwanted["not rated"] = _is_marked(frame[roles["target"]], not_rated)
    if incomplete and "target" in roles:
        unwanted["no target"] = _lacks_target(frame[roles["target"]])

    is_kept = np.ones(len(frame), bool)
    dropped = {}
    for reason, is_unwanted in unwanted.items():
        if count := int(np.count_nonzero(is_unwanted & is_kept)):
            dropped[reason] = count
            is_kept &= ~is_unwanted
    if not dropped:
        return Kept(frame, {})
    kept = frame[is_kept].copy(deep=False)
    for name in id_columns.values():
        kept[name] = _as_without_gaps(frame[name], is_kept)
    return Kept(kept, dropped)
