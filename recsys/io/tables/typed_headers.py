"""Headers that declare each column's type, such as `genre:token_seq` in RecBole's atomic files."""

from __future__ import annotations

import re

import pandas as pd

from recsys.io import cells
from recsys.io.names import SPELLINGS, is_free_text, plain

_TYPED_NAME = re.compile(r"(.+?)\s*:\s*(token|token_seq|float|float_seq)", re.IGNORECASE)
_ROLE_NAMES = set().union(*SPELLINGS.values())
_BETWEEN_TOKENS = r",?\s+"  # the format has a space there, but published files often have a comma before it


def _as_declared(column: pd.Series, name: str, kind: str) -> pd.Series:
    """Return a column in a form that leaves no doubt about its type. Titles and the columns of roles need none."""
    if is_free_text(name):
        return column
    if kind == "token_seq":
        return cells.as_text(column).astype(object).str.split(_BETWEEN_TOKENS, regex=True)
    if kind == "token" and plain(name) not in _ROLE_NAMES:
        return column.astype("category")
    return column


def with_declared_types(frame: pd.DataFrame) -> pd.DataFrame:
    """Take any types out of a header. Tokens become categories, and their sequences lists."""
    matches = [_TYPED_NAME.fullmatch(str(name)) for name in frame.columns]
    if not any(matches):
        return frame
    frame = frame.copy(deep=False)
    names = list(frame.columns)
    for position, match in enumerate(matches):
        if match:
            names[position] = match[1]
            frame.isetitem(position, _as_declared(frame.iloc[:, position], name=match[1], kind=match[2].lower()))
    return frame.set_axis(names, axis=1)
