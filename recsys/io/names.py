"""The names by which columns are recognised."""

import re
from collections.abc import Hashable, Iterable

from recsys.errors import InputError, unknown

_USER_WORDS = "user customer member reviewer household visitor client listener shopper"
_ITEM_WORDS = "item movie product book song track artist article video game app anime recipe business ad content"


def _with_and_without_id(words: str) -> set[str]:
    return {word + suffix for word in words.split() for suffix in ("", "id")}


RATING_NAMES = {"rating", "ratings", "stars", "score", "overall", "rate", "bookrating", "userrating"}

# The usual names of each role's column, as `plain` gives them. Roles are looked for in this order.
SPELLINGS = {
    "user": _with_and_without_id(_USER_WORDS) | {"uid", "username"},
    "item": _with_and_without_id(_ITEM_WORDS) | {"iid", "isbn", "asin", "sku", "stockcode"},
    "target": RATING_NAMES | {"click", "clicked", "isclick", "label", "target", "y"},
    "time": {"timestamp", "time", "date", "datetime", "ts", "ratedat", "createdat", "unixreviewtime"},
    "weight": set(),
    "tag": {"tag", "tagid", "tags"},
}

# These win over a role's other names: `item_id` beside `artist`, or `timestamp` beside `date`, leaves no doubt.
_FIRST_CHOICES = {"user": {"user", "userid"}, "item": {"item", "itemid"}, "time": {"timestamp"}}
# These lose to any other name: `client` beside `customer` is rather a browser, and `household_id` a group of users.
_LAST_CHOICES = _with_and_without_id("household listener shopper") | {"visitor", "client", "stockcode"}

# Words that mark an id: anywhere in a name, only at its end, or only after the word for a user or an item.
_SURE_ID_WORDS = {"id", "ids", "uuid", "guid"}
_LAST_ID_WORDS = {"idx", "code", "codes", "encoded", "enc", "key", "hash", "hashed", "fk", "zip"}
_NUMBER_WORDS = {"no", "nr", "number", "index"}
_ID_WORDS = _SURE_ID_WORDS | _LAST_ID_WORDS - {"zip"}
_POSTAL_CODES = ("zipcode", "postcode", "postalcode")

_COUNT_WORDS = {"n", "num", "count", "counts", "cnt", "freq", "frequency", "total", "sum", "mean", "avg", "rate", "ctr"}
_MEASURES = "age year month week day hour minute second price cost amount quantity qty income size length duration rank"
_QUANTITY_WORDS = _COUNT_WORDS | set(_MEASURES.split())

_FREE_TEXT = re.compile(r"(title|url|link|description|summary|review|email)s?$|^(movie|item|product)?name$")
_TYPE_SUFFIX = re.compile(r":(token|float)(_seq)?$")  # of a RecBole header


def plain(name: Hashable) -> str:
    """Return a column's name without case, spaces, punctuation or a declared type."""
    untyped = _TYPE_SUFFIX.sub("", str(name).casefold())
    return re.sub(r"[\W_]+", "", untyped) or str(name)


def find_column(columns: Iterable[str], name: Hashable) -> str | None:
    """Return the column called `name`, or else the only one that differs from it just in case and punctuation."""
    columns = list(columns)
    if str(name) in columns:
        return str(name)
    matches = [column for column in columns if plain(column) == plain(name)]
    return matches[0] if len(matches) == 1 else None


def named_column(columns: Iterable[str], name: Hashable) -> str:
    """Return the column that `find_column` finds, or raise an error that offers the nearest name."""
    found = find_column(columns, name)
    if found is None:
        raise unknown("column", name, columns)
    return found


def words(name: Hashable) -> list[str]:
    """Return the words of a name such as `ID_USER` or `itemIdEncoded`, in lower case."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name))
    return re.findall(r"[^\W_]+", spaced.casefold())


def _is_id_of(name: str, role: str) -> bool:
    """Return whether a name is the role's word with marks of an id, as `ID_USER` and `item_id_encoded` are."""
    parts = words(name)
    if parts and parts[-1] in _NUMBER_WORDS:
        parts[-1] = "id"
    others = [part for part in parts if part not in _ID_WORDS]
    joined = "".join(others)
    return (len(others) < len(parts) and joined in SPELLINGS[role]) or joined.removeprefix("id") in SPELLINGS[role]


def role_columns(columns: Iterable[str], role: str) -> list[str]:
    """Return the columns whose names suit a role, with the strongest claim first."""
    columns = list(columns)
    usual = sorted((name for name in columns if plain(name) in SPELLINGS[role]), key=lambda name: _claim(name, role))
    if role not in ("user", "item"):
        return usual
    return usual + [name for name in columns if name not in usual and _is_id_of(name, role)]


def _claim(name: str, role: str) -> tuple[bool, ...]:
    """Return a key by which the strongest claim to a role sorts first."""
    spelling = plain(name)
    if spelling not in SPELLINGS[role]:
        return (True,)
    is_first_choice = spelling in _FIRST_CHOICES.get(role, ())
    is_id = is_first_choice or spelling.endswith("id")
    return False, spelling in _LAST_CHOICES, not is_first_choice, not is_id


def usual_column(columns: Iterable[str], role: str) -> str | None:
    """Return the column whose name is a usual one for `role`, if any. Two with an equal claim are an error."""
    matches = role_columns(columns, role)
    if not matches:
        return None
    rivals = [name for name in matches if _claim(name, role) == _claim(matches[0], role)]
    if len(rivals) > 1:
        listed = " and ".join(map(repr, rivals))
        raise InputError(f"columns {listed} could each be the {role}; name one with the {role} option")
    return matches[0]


def is_free_text(name: str) -> bool:
    """Return whether a column's name says that it holds a title, a link or prose, which is no feature."""
    return bool(_FREE_TEXT.search(plain(name)))


def is_code(name: str) -> bool:
    """Return whether a column's name says that its numbers are ids or codes, rather than quantities."""
    parts = words(name)
    if not parts:
        return False
    has_id_word = not _SURE_ID_WORDS.isdisjoint(parts) and _COUNT_WORDS.isdisjoint(parts)
    return has_id_word or parts[-1].endswith(_POSTAL_CODES) or parts[-1] in _LAST_ID_WORDS


def is_quantity(name: str) -> bool:
    """Return whether a column's name says that its numbers count or measure something."""
    return not _QUANTITY_WORDS.isdisjoint(word.removesuffix("s") for word in words(name))


def is_headerless(columns: Iterable[str]) -> bool:
    """Return whether the columns are just numbered "0", "1", "2"..., as those of a table with no header are."""
    return all(name == str(position) for position, name in enumerate(columns))
