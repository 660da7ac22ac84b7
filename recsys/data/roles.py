"""Working out which column plays which role: user, item, target, time, weight or tag."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from recsys.data.frames import list_columns, without_empty_end
from recsys.data.targets import SMALLEST_EPOCH_TIME
from recsys.errors import InputError
from recsys.io import cells
from recsys.io.names import RATING_NAMES, SPELLINGS, is_headerless, named_column, plain, usual_column

_POSITIONAL_ROLES = ("user", "item", "target", "time")  # in a table with no header
_LOOKS_LIKE_TIME = r"\d{4}|\d[-/.]\d+[-/.]\d|^\d+$"
_POSITIONAL_LOG_ROLES = ("user", "item", "time")
_STARTS_WITH_DATE = r"^\s*\d{1,4}[-/.]\w{1,9}[-/.]\d{1,4}"
_TIME_NAME = re.compile(r"(?i:date|time|stamp|[\W_](at|on|ts|dt|utc))|[a-z](At|On)$")
_SAMPLE_ROWS = 1000


def _named_roles(columns: list[str], named: Mapping[str, Any]) -> dict[str, str]:
    """Return the roles for which the caller named a column. Position 0 is a name, though False is not."""
    given = {role: name for role, name in named.items() if name is not None and name is not False}
    roles = {role: named_column(columns, name) for role, name in given.items()}
    if len(set(roles.values())) < len(roles):
        raise InputError(f"one column cannot play two roles: {roles}")
    return roles


def _holds_times(column: pd.Series) -> bool:
    """Return whether a column's values are plainly dates or epoch times, whatever it is called."""
    if column.dtype.kind == "M":
        return True
    sample = column[:_SAMPLE_ROWS].dropna()
    if not len(sample) or cells.has_lists(sample):
        return False
    if cells.is_numeric(sample):
        return bool(sample.min() > SMALLEST_EPOCH_TIME)
    return bool(cells.as_text(sample).str.contains(_STARTS_WITH_DATE).all())


def _time_of_events(frame: pd.DataFrame, free: list[str]) -> str | None:
    """Return a log's time column under a name of its own, such as `order_date` or `purchased_at`."""
    found = [column for column in free if _TIME_NAME.search(column) and _holds_times(frame[column])]
    if len(found) > 1:
        listed = " and ".join(map(repr, found))
        raise InputError(f"columns {listed} could each be the time; name one with the time option")
    return found[0] if found else None


def _roles_by_position(frame: pd.DataFrame, open_roles: list[str], context: list[str]) -> dict[str, str]:
    columns = list(without_empty_end(frame, len(_POSITIONAL_LOG_ROLES)).columns)
    if len(columns) > len(_POSITIONAL_ROLES) and not context:
        raise InputError(
            f"the table has no header and {len(columns)} columns; name the target, user and item "
            "by their positions, counted from 0 (if each line is a user and then their items, set format to "
            "adjacency; a user × item matrix must first become a row for each rating)"
        )
    free = [column for column in columns if column not in context]
    is_timed_log = len(free) == len(_POSITIONAL_LOG_ROLES) and _holds_times(frame[free[-1]])
    order = _POSITIONAL_LOG_ROLES if is_timed_log else _POSITIONAL_ROLES
    return {role: column for role, column in zip(order, free, strict=False) if role in open_roles}


def _may_be_time(column: pd.Series) -> bool:
    """Return False for a column that is called "time" but holds words, such as "Weekend"."""
    if plain(column.name) != "time":
        return True
    sample = cells.texts(column[:_SAMPLE_ROWS]).values
    return bool(sample.str.contains(_LOOKS_LIKE_TIME).any())


def assign_roles(
    frame: pd.DataFrame, named: Mapping[str, Any], context: list[str], *, has_outside_target: bool = False
) -> dict[str, str]:
    """Return each role's column: the one named, or else the one with a usual name or, with no header, position.

    Args:
        frame: A table from `as_frame`.
        named: The column that the caller gave for each role. None leaves it open, and False empty.
        context: The columns that the caller chose as context.
        has_outside_target: Whether the targets come apart from the table, as scikit-learn's y does.
    """
    columns = list(frame.columns)
    roles = _named_roles(columns, named)
    open_roles = [role for role in SPELLINGS if named.get(role) is None]
    if is_headerless(columns) and not roles:
        return _roles_by_position(frame, open_roles, context)

    for role in open_roles:
        if role == "tag" and ("target" in roles or "tag" in context):
            continue  # beside a target, tags are a feature
        candidates = [column for column in columns if column not in roles.values()]
        if role == "time":
            candidates = [column for column in candidates if column not in context and _may_be_time(frame[column])]
        column = usual_column(candidates, role)
        if column is not None:
            roles[role] = column
    is_log = "target" not in roles and not has_outside_target and {"user", "item"} <= set(roles)
    if is_log and "time" in open_roles and "time" not in roles and "tag" not in roles:
        free = [column for column in columns if column not in roles.values() and column not in context]
        if column := _time_of_events(frame, free):
            roles["time"] = column
    return roles


def has_rating_name(roles: Mapping[str, str]) -> bool:
    """Return whether the target's column is named like a rating."""
    return "target" in roles and plain(roles["target"]) in RATING_NAMES


def require_both_ids(frame: pd.DataFrame, roles: Mapping[str, str], named: Mapping[str, Any]) -> None:
    """Refuse ratings in which only one of the user and the item was found, unless the caller said there is no other."""
    if not has_rating_name(roles):
        return
    for role, other in (("user", "item"), ("item", "user")):
        if other in roles and role not in roles and named.get(role) is None:
            raise InputError(
                f"the ratings have no {role} column beside {roles[other]!r}; name it with the {role} option "
                f"(the columns are: {list_columns(frame.columns)})"
            )
