"""Reading cells that hold several values, as a list or as text like `Action|Comedy` or `Action, Comedy`."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recsys.arrays import lookup
from recsys.io.cells.labels import NOT_GIVEN, as_text, distinct_cells, texts

LIST_SEPARATOR = "|"  # the usual one, which separates values in any list column
BRACKETS = "[]"  # stands for the separator of lists that were printed, such as ['Action', 'Comedy']
SEPARATORS = (LIST_SEPARATOR, ",", ";", "/")

# A list, a tuple or a set as Python, NumPy, JSON or PostgreSQL prints it. Dask and `to_csv` turn lists into these.
_PRINTED = r"(?s:\[[^\[\]{}]*\]|\[(?:['\"]|np\.).*\]|\{[^{}:]*\}|\((?:['\"].*|[0-9, ]+,[0-9 ]*)?\))"
_NUMPY_SCALAR = re.compile(r"np\.\w+\(('[^']*'|\"[^\"]*\"|[^)]*)\)")
_PRINTED_ITEM = re.compile(r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"|([^\s,][^,]*)""")
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})|\\(.)")
_OTHER_SEPARATORS = re.compile("[,;/]")

_SAMPLE_CELLS = 5000
_USUAL_SHARE = 0.2  # of the rows: if so many have the usual separator, it is no stray character
_LEAST_SHARE = 0.05  # of the distinct cells: more must have any other separator


class ListItems(NamedTuple):
    """The items of all the cells of a column, one after another."""

    rows: np.ndarray  # (items,) the row that each came from
    items: pd.Series  # stripped text; an empty cell has one missing item


def is_list(value: Any) -> bool:
    """Return whether a cell holds a collection of values."""
    return isinstance(value, list | tuple | set | frozenset | np.ndarray)


def has_lists(column: pd.Series) -> bool:
    """Return whether some cell holds a list, rather than text or a number."""
    if isinstance(column.dtype, pd.ArrowDtype):
        return column.dtype.type is list
    return column.dtype == object and any(map(is_list, column))


def is_nested(column: pd.Series) -> bool:
    """Return whether some cell holds a list or a dict."""
    return has_lists(column) or (column.dtype == object and dict in map(type, column))


def _in_fixed_order(cell: Any) -> Any:
    """Sort a set, whose own order differs from one process to the next."""
    return sorted(cell, key=str) if isinstance(cell, set | frozenset) else cell


def items_of(column: pd.Series) -> ListItems:
    """Return each item of each cell, with the position of its row."""
    column = column.reset_index(drop=True)
    if has_lists(column):
        column = column.astype(object).map(_in_fixed_order).explode()
    items = as_text(as_text(column).str.split(LIST_SEPARATOR).explode()).str.strip()
    return ListItems(items.index.to_numpy(), items)


def _holds_lists(text: pd.Series, separator: str) -> bool:
    """Return whether the values between separators also turn up alone, or at another place in other cells.

    Those of "Austin, TX", "Smith, John" and "Acme, Inc." keep their places, and those of prose never recur.
    """
    cells = [[part.strip().casefold() for part in cell.split(separator)] for cell in text[:_SAMPLE_CELLS]]
    lists = [parts for parts in cells if len(parts) > 1]
    alone = {parts[0] for parts in cells if len(parts) == 1}
    leading = {parts[0] for parts in lists}
    following = {part for parts in lists for part in parts[1:]}
    free = alone | (leading & following)
    values = [part for parts in lists for part in parts if part]
    if separator == "/":  # beside a digit it makes a fraction or a size, as in "1/2 GAL"
        free = {value for value in free if not re.search(r"\d", value)}
    return 2 * sum(value in free for value in values) > len(values)


def list_separator(column: pd.Series, *, declared: bool = False) -> str | None:
    """Return what separates the values in a column of text, or None if its cells are not lists.

    `declared` says that they are, so that the likeliest separator is taken however little speaks for it.
    """
    codes, text = texts(column)
    if len(text) and re.fullmatch(_PRINTED, text.iloc[0]) and text.str.fullmatch(_PRINTED).all():
        return BRACKETS
    has = {separator: text.str.contains(separator, regex=False).to_numpy(bool) for separator in SEPARATORS}
    present = [separator for separator in SEPARATORS if has[separator].any()]
    if LIST_SEPARATOR in present and has[LIST_SEPARATOR][codes[codes >= 0]].mean() >= _USUAL_SHARE:
        return LIST_SEPARATOR

    present.sort(key=lambda separator: -has[separator].sum())
    for separator in present:
        too_few = 1 if separator == "/" else 0  # a lone "Yes/No" is an answer of its own
        is_common = has[separator].sum() > max(_LEAST_SHARE * len(text), too_few)
        if (is_common or separator == LIST_SEPARATOR) and _holds_lists(text, separator):
            return separator
    if not declared:
        return None
    return next((separator for separator in present if separator != "/"), LIST_SEPARATOR)


def _unescaped(found: re.Match[str]) -> str:
    return found[2] or chr(int(found[1], 16))


def _printed_items(cell: str) -> list[str]:
    """Return the values of a printed list. NumPy puts only spaces between them."""
    inside = _NUMPY_SCALAR.sub(r"\1", cell[1:-1])
    if re.fullmatch(r"[-+.\d\s]*", inside):
        return inside.split()
    return [_ESCAPE.sub(_unescaped, "".join(groups)) for groups in _PRINTED_ITEM.findall(inside)]


def _known_items(value: str, is_known: Callable[[str], bool]) -> list[str]:
    """Return the parts of an unknown value such as "Drama, Crime" if some are known, and otherwise the value."""
    parts = _OTHER_SEPARATORS.split(value)
    return parts if len(parts) > 1 and not is_known(value) and any(map(is_known, parts)) else [value]


def piped(column: pd.Series, separator: str | None, is_known: Callable[[str], bool] | None = None) -> pd.Series:
    """Return a list column as `items_of` takes it, with the usual separator in the place of its own.

    Args:
        column: Lists, printed lists, or text.
        separator: What `list_separator` found in the training cells.
        is_known: Whether the training cells had a value. It shows where a later cell has another separator.
    """
    if has_lists(column):
        return column
    codes, labels = distinct_cells(column)
    text = pd.Series(labels, dtype=object).astype("str").str.strip()
    to_respell = text.str.contains(r"^[\[({]|[,;/]").to_numpy(bool)
    if not to_respell.any():
        return column

    def respelt(cell: str) -> str:
        if re.fullmatch(_PRINTED, cell):
            return LIST_SEPARATOR.join(_printed_items(cell))
        if cell.lower() in NOT_GIVEN:
            return cell
        if separator in SEPARATORS:
            cell = cell.replace(separator, LIST_SEPARATOR)
        if is_known is None:
            return cell
        return LIST_SEPARATOR.join(
            part for value in cell.split(LIST_SEPARATOR) for part in _known_items(value, is_known)
        )

    spellings = text.to_numpy(object, copy=True)
    spellings[to_respell] = [respelt(cell) for cell in spellings[to_respell]]
    return pd.Series(lookup(spellings, codes, None), index=column.index, name=column.name)
