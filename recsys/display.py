"""Values as text for people, in a terminal, a plot or a page."""

import re

# Control characters, and those that change the direction of text.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object, keep: str = "") -> str:
    """Text with anything that a terminal would act on written as an escape, but for `keep`."""
    return _UNSAFE.sub(lambda match: match[0] if match[0] in keep else ascii(match[0])[1:-1], str(text))


def cell_text(value: object) -> str:
    """A table's cell: measurements to four decimals, and nothing for a missing value."""
    if value is None or value != value:
        return ""
    if isinstance(value, float):
        if value.is_integer() or abs(value) >= 1e4:
            return f"{value:,.0f}"
        return f"{value:.4f}" if abs(value) >= 5e-5 else f"{value:.1e}"
    return printable(value)
