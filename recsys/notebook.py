"""The pieces of HTML that datasets, models and studies show in a notebook.

Every value is escaped, unless it is `Html` from this module. Styles are inline and set no colour of text or
background, so the output follows the notebook's theme.
"""

import html
import numbers
from collections.abc import Iterable, Mapping, Sequence

from recsys.display import cell_text

_LONGEST_CELL = 120  # characters
_LEFT_AS_TEXT = "tex2jax_ignore mathjax_ignore"  # or Jupyter would typeset whatever lies between two dollar signs
_TABLE_STYLE = "border-collapse:collapse;table-layout:auto;width:auto;margin:.4em 0;font-variant-numeric:tabular-nums"
_CELL_STYLE = "padding:.2em .7em;vertical-align:top;border-bottom:1px solid rgba(128,128,128,.3)"


class Html(str):
    """Markup that is safe to show as it is."""


def text(value: object) -> Html:
    """Return a value as escaped text, written as in a table's cell."""
    return value if isinstance(value, Html) else Html(html.escape(cell_text(value)))


def strong(value: object) -> Html:
    """Return a value in bold."""
    return Html(f"<strong>{text(value)}</strong>")


def paragraph(value: object) -> Html:
    """Return a paragraph of text."""
    return Html(f'<p style="margin:.4em 0">{text(value)}</p>')


def _cell(tag: str, value: object, align: str) -> str:
    if not isinstance(value, Html):
        value = cell_text(value)
        if len(value) > _LONGEST_CELL:
            value = value[:_LONGEST_CELL] + "…"
    return f'<{tag} style="{_CELL_STYLE};text-align:{align}">{text(value)}</{tag}>'


def _row(tag: str, values: Iterable[object], aligns: Iterable[str]) -> str:
    cells = (_cell(tag, value, align) for value, align in zip(values, aligns, strict=True))
    return f"<tr>{''.join(cells)}</tr>"


def _table(content: str) -> Html:
    return Html(f'<div style="overflow-x:auto"><table style="{_TABLE_STYLE}">{content}</table></div>')


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> Html:
    """Return a table. A column that holds any number is aligned to the right, and long cells are cut short."""
    rows = list(rows)
    has_numbers = [any(isinstance(row[column], numbers.Real) for row in rows) for column in range(len(header))]
    aligns = ["right" if is_numeric else "left" for is_numeric in has_numbers]
    body = "".join(_row("td", row, aligns) for row in rows)
    return _table(f"<thead>{_row('th', header, aligns)}</thead><tbody>{body}</tbody>")


def facts(values: Mapping[str, object]) -> Html:
    """Return a table with a name and its value in each row, or nothing if there are none."""
    rows = (f"<tr>{_cell('th', name, 'left')}{_cell('td', value, 'left')}</tr>" for name, value in values.items())
    return _table("".join(rows)) if values else Html()


def _joined(parts: Iterable[object]) -> str:
    return "".join(text(part) for part in parts)


def folded(title: object, *parts: Html) -> Html:
    """Return a section that opens when its title is clicked."""
    summary = f'<summary style="cursor:pointer;display:list-item">{text(title)}</summary>'
    return Html(f"<details>{summary}{_joined(parts)}</details>")


def card(title: object, subtitle: object, *parts: Html) -> str:
    """Return the whole display of an object, for its `_repr_html_`."""
    heading = f'<div>{strong(title)} <span style="opacity:.75">{text(subtitle)}</span></div>'
    return f'<div class="{_LEFT_AS_TEXT}">{heading}{_joined(parts)}</div>'
