"""The record of how a table is read, and the names by which columns are recognised."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from recsys.errors import InputError, unknown
from recsys.stored import require, stored

KINDS = ("category", "multi", "number", "real", "date", "label")

_ITEMS = "item movie product book song track artist article video game app anime recipe business ad content"
RATING_NAMES = {"rating", "ratings", "stars", "score", "overall", "rate", "bookrating", "userrating"}
SPELLINGS = {
    "user": {f"{word}{end}" for word in ("user", "customer", "member", "reviewer") for end in ("", "id")}
    | {"uid", "username", "visitorid", "clientid"},
    "item": {f"{word}{end}" for word in _ITEMS.split() for end in ("", "id")} | {"iid", "isbn", "asin", "sku"},
    "target": RATING_NAMES | {"click", "clicked", "isclick", "label", "target", "y"},
    "time": {"timestamp", "time", "date", "datetime", "ts", "ratedat", "createdat", "unixreviewtime"},
    "weight": set(),
    "tag": {"tag", "tagid", "tags"},
}
_FRAME_NAMES = {"user": "user", "item": "item", "time": "timestamp", "weight": "weight", "tag": "tag"}


def plain(name: Hashable) -> str:
    """A column name without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", str(name).casefold()) or str(name)


def find_column(columns: Iterable[str], name: Hashable) -> str | None:
    """The column called `name`, exactly or else but for case and punctuation."""
    columns = list(columns)
    if str(name) in columns:
        return str(name)
    matches = [column for column in columns if plain(column) == plain(name)]
    return matches[0] if len(matches) == 1 else None


def named_column(columns: Iterable[str], name: Hashable) -> str:
    found = find_column(columns, name)
    if found is None:
        raise unknown("column", name, columns)
    return found


def usual_column(columns: Iterable[str], role: str) -> str | None:
    """The one column whose name is a usual spelling of `role`."""
    matches = [column for column in columns if plain(column) in SPELLINGS[role]]
    if role in ("user", "item", "time") and len(matches) > 1:
        # `item_id` beside `artist` and `timestamp` beside `date` leave no doubt.
        own = [m for m in matches if plain(m) in (_FRAME_NAMES[role], f"{role}id")]
        matches = own or [m for m in matches if plain(m).endswith("id")] or matches
    if len(matches) > 1:
        listed = " and ".join(map(repr, matches))
        raise InputError(f"columns {listed} could each be the {role}; name one with the {role} option")
    return matches[0] if matches else None


def is_headerless(columns: Iterable[str]) -> bool:
    return all(name == str(position) for position, name in enumerate(columns))


@stored
@dataclass(frozen=True)
class Schema:
    """How a table was read. A model keeps it, to read rows to predict in the same way."""

    roles: dict[str, str]  # role -> the column's name in the caller's table
    columns: list[str]  # all of the caller's columns, in order
    binary: bool = False
    features: dict[str, dict[str, str]] = field(default_factory=dict)  # table -> column -> kind
    left_out: dict[str, str] = field(default_factory=dict)  # column -> why
    scale: list[float] | None = None
    decimal: str | None = None
    date_format: str | None = None
    negative: float = 0.0  # how a binary target spelt its negative outcome
    uses_context: bool = True  # False for a model that takes ids alone

    def name(self, role: str) -> str:
        """What `Dataset.frame` calls the column with this role."""
        if role != "target":
            return _FRAME_NAMES[role]
        return "rating" if self.is_ratings or role not in self.roles else self.roles[role]

    @property
    def is_ratings(self) -> bool:
        """Whether the target is a rating, even if only of 0 or 1."""
        return not self.binary or plain(self.roles.get("target")) in RATING_NAMES

    @property
    def is_sparse(self) -> bool:
        """Whether the features are a matrix's, rather than a table's."""
        return not self.features and set(self.roles) <= {"target", "weight"}

    @property
    def rates_pairs(self) -> bool:
        """Whether the rows are ratings of items by users, so that all else about a row is optional."""
        return self.is_ratings and "user" in self.roles and "item" in self.roles

    def kinds(self, table: str) -> dict[str, str]:
        """The feature columns of "context", "user" or "item"."""
        return {name: kind for name, kind in self.features.get(table, {}).items() if kind != "label"}

    def check(self) -> None:
        require(set(self.roles) <= set(SPELLINGS), "column roles")
        require(all(set(kinds.values()) <= set(KINDS) for kinds in self.features.values()), "column types")
        require(self.decimal in (None, ".", ","), "decimal mark")
