"""Values as text for people, in a terminal, a plot or a page."""

import math
import re

# Control characters, and those that change the direction of text.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object, keep: str = "") -> str:
    """Text with anything that a terminal would act on written as an escape, but for `keep`."""
    return _UNSAFE.sub(lambda match: match[0] if match[0] in keep else ascii(match[0])[1:-1], str(text))


def _decimals(value: float) -> int:
    """Four, or more to show two digits of a small number."""
    return min(max(4, 1 - math.floor(math.log10(abs(value)))), 12)


def cell_text(value: object) -> str:
    """A table's cell: measurements to four decimals or so, and nothing for a missing value."""
    if value is None or value != value:
        return ""
    if isinstance(value, float):
        return f"{value:,.0f}" if value.is_integer() or abs(value) >= 1e4 else f"{value:.{_decimals(value)}f}"
    return printable(value)
