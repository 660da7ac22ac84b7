"""Values as text for people, in a terminal, a plot or a page."""

import re

# Control characters, and those that change the direction of text.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

_LARGE = 1e4  # from here up, decimals are clutter
_TINY = 5e-5  # below this, four decimals would show zero


def printable(text: object, keep: str = "") -> str:
    """Return the text with an escape for each character that a terminal would act on, except those in `keep`."""

    def escape(match: re.Match[str]) -> str:
        character = match[0]
        return character if character in keep else ascii(character).strip("'")

    return _UNSAFE.sub(escape, str(text))


def counted(count: float, noun: str) -> str:
    """Return a count with its noun, such as "1 row" or "1,200 rows"."""
    number = f"{count:,.0f}"
    return f"{number} {noun}" if number == "1" else f"{number} {noun}s"


def cell_text(value: object) -> str:
    """Return the text of a table's cell: a measurement to four decimals, and nothing for a missing value."""
    if value is None or value != value:  # NaN and NaT differ from themselves
        return ""
    if not isinstance(value, float):
        return printable(value)
    if value.is_integer() or abs(value) >= _LARGE:
        return f"{value:,.0f}"
    if abs(value) < _TINY:
        return f"{value:.1e}"
    return f"{value:.4f}"
