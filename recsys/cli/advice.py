"""The library's advice, in the words of the command line."""

from __future__ import annotations

import re
from collections.abc import Callable

from recsys.cli.settings import flag

Rewording = dict[str, str | Callable[[re.Match[str]], str]]  # patterns, and what takes their place

_CHOICE = r"\b(solver|likelihood|monitor|order)='(\w+)'"
_OPTIONS_TO_SET = (
    "date_format|decimal|encoding|separator|format|sheet|hash_size|not_rated|drop_incomplete|"
    "users_key|users_sheet|items_key|items_sheet"
)

_EVERYWHERE: Rewording = {
    rf"\bset ({_OPTIONS_TO_SET})\b": lambda found: f"set {flag(found[1])}",
    r"\bthe (user|item|target|time) option\b": r"the --\1 option",
    r"\bthe (users|items|weight|tag|context|groups|types|scale) option\b": r"the --\1 option",
    r"^(\w+) has no effect without (users|items)$": lambda found: f"{flag(found[1])} needs --{found[2]}",
    r"\bset (header|quoted) to false": r"add --no-\1",
    r"\bset exclude_seen=False, .* as exclude$": r"add --include-seen, and give the items to leave out as --exclude",
    r"\bexclude_seen=False keeps\b": "--include-seen keeps",
    r"\b(time|weight)=False\b": r"--\1 none",
    r"\bpasses where=.*": "passes --where",
    r"\bhas min_ratings=(\d+) users": r"has the \1 users that --min-ratings asks for",
    r"^(where|max_per)(?= needs the item column)": lambda found: flag(found[1]),
    r"\bgive a table as items$": "give a table as --items",
    r"\blist both in (users|items)$": r"list both in a table given as --\1",
    r"\b(declare a|with a declared) scale\b": r"\1 --scale",
    r"\buse IALS, BPR, MF or FM$": "fit --model ials, bpr, mf or fm",
    r"\bthe model PITF\b": "--model pitf",
    r"\bgive them as train=": "give them as --train",
}
_SETTINGS_AS_OPTIONS: Rewording = {
    r"^(\w+)(?= has no effect with )": lambda found: flag(found[1]),
    _CHOICE: r"--\1 \2",
    r"\bsuch as Recommender\b": "such as --model recommender",
}
# These commands take settings after a model's name, as in mf:solver=als.
_COMMANDS_OF_SPECS = ("compare", "study")
_SETTINGS_IN_SPECS: Rewording = {_CHOICE: r"\1=\2", r"\bsuch as Recommender\b": "such as recommender"}


def reworded(message: str, command: str) -> str:
    """Return an error or a warning with the arguments that it names spelt as this command takes them."""
    of_settings = _SETTINGS_IN_SPECS if command in _COMMANDS_OF_SPECS else _SETTINGS_AS_OPTIONS
    for pattern, replacement in (_EVERYWHERE | of_settings).items():
        message = re.sub(pattern, replacement, message)
    return message
