"""Headers that declare each column's type, such as `genre:token_seq` in RecBole's atomic files."""

from __future__ import annotations

import re

import pandas as pd

from recsys.io import cells
from recsys.io.names import SPELLINGS, plain

_TYPED_NAME = re.compile(r"(.+?)\s*:\s*(token|token_seq|float|float_seq)", re.IGNORECASE)
_ROLE_NAMES = set().union(*SPELLINGS.values())
_BETWEEN_TOKENS = r",?\s+"  # the format has a space there, but published files often have a comma before it


def _as_declared(column: pd.Series, name: str, kind: str) -> pd.Series:
    """Return a column in a form that leaves no doubt about its type. Titles and the columns of roles need none."""
    if plain(name).endswith(("title", "name")):
        return column
    if kind == "token_seq":
        return cells.as_text(column).astype(object).str.split(_BETWEEN_TOKENS, regex=True)
    if kind == "token" and plain(name) not in _ROLE_NAMES:
        return column.astype("category")
    return column


def with_declared_types(frame: pd.DataFrame) -> pd.DataFrame:
    """Take the types out of a header that gives them all. Tokens become categories, and their sequences lists."""
    matches = [match for name in frame.columns if (match := _TYPED_NAME.fullmatch(str(name)))]
    if len(matches) < frame.shape[1]:
        return frame
    columns = {
        position: _as_declared(frame.iloc[:, position], name=match[1], kind=match[2].lower())
        for position, match in enumerate(matches)
    }
    return pd.DataFrame(columns, copy=False).set_axis([match[1] for match in matches], axis=1)
