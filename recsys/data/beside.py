"""Features of users and items that stand in the rows themselves, as they do after a join."""

from __future__ import annotations

from collections.abc import Iterable

import pandas as pd

from recsys.data.ids import Vocabulary, loose_key
from recsys.io import cells
from recsys.io.names import find_column

_SAMPLE_ROWS = 200
_AGREEING_SHARE = 0.9


def _spellings(column: pd.Series) -> list[str]:
    return [loose_key(cell) for cell in cells.as_text(column).fillna("")]


def _repeats(column: pd.Series, ids: pd.Series, side: pd.DataFrame, name: str) -> bool:
    """Return whether a column of the rows says what the side table's column `name` says of their ids."""
    sample = slice(None, None, len(ids) // _SAMPLE_ROWS + 1)
    side_row = Vocabulary.of(side.iloc[:, 0]).find(ids.iloc[sample])
    given = _spellings(column.iloc[sample][side_row >= 0])
    described = _spellings(side[name].iloc[side_row[side_row >= 0]])
    return sum(ours == theirs for ours, theirs in zip(given, described, strict=True)) >= _AGREEING_SHARE * len(given)


def joinable_columns(frame: pd.DataFrame, ids: pd.Series, side: pd.DataFrame, reserved: Iterable[str]) -> list[str]:
    """Return the columns of a side table that later rows may bring along, to describe their new users or items.

    A name that the training rows use for something else, such as the `year` of a rating, is not among them.
    Nor are the `reserved` names of the roles.
    """
    joinable = []
    for name in side.columns[1:]:
        namesake = find_column(frame.columns, name)
        if not find_column(reserved, name) and (namesake is None or _repeats(frame[namesake], ids, side, name)):
            joinable.append(name)
    return joinable
