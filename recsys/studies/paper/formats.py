"""The print table as LaTeX, Markdown, CSV and HTML. In each, the user's names stay text."""

from __future__ import annotations

import math
import re

from recsys import notebook
from recsys.io.writing import csv_bytes
from recsys.studies.paper.table import DAGGER, STAR, Entry, Panel, PrintTable

_LATEX_ESCAPES = str.maketrans(
    {
        **{character: "\\" + character for character in "#$%&_{}"},
        # After the \\ that ends a row, LaTeX would take a bare [ or * as its argument.
        **{character: "{" + character + "}" for character in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",  # the default font encoding has a straight quote only in this face
        DAGGER: r"$\dagger$",
        "\N{EN DASH}": "--",
    }
)
_LATEX_MARKS = {STAR: r"\rlap{$^*$}", DAGGER: r"\rlap{$^\dagger$}", "": ""}  # with no width, so that digits line up
_LINES_PER_FLOAT = 36  # about a page, which a float cannot exceed
_LONGEST_UNBROKEN_NAME = 24  # characters
_MARKDOWN_SPECIALS = re.compile(r"[\\`*_\[\]<>|&~$]")


def _latex_text(text: str) -> str:
    without_ligatures = re.sub(r"([-'])(?=\1)", "\\1\0", text)  # or two hyphens would print as a dash
    return without_ligatures.translate(_LATEX_ESCAPES).replace("\0", "{}")


def _latex_entry(entry: Entry) -> str:
    text = _latex_text(entry.text)
    return (rf"\textbf{{{text}}}" if entry.is_bold else text) + _LATEX_MARKS[entry.mark]


def _latex_row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _latex_float(table: PrintTable, panels: list[Panel], caption: str) -> list[str]:
    """Return the lines of one `table` environment."""
    has_long_names = any(len(model) > _LONGEST_UNBROKEN_NAME for model, _ in panels[0].rows)
    name_column = r"p{0.28\linewidth}" if has_long_names else "l"
    lines = [
        r"\begin{table}[tp]",
        r"\centering\small\setlength{\tabcolsep}{5pt}\setlength{\belowcaptionskip}{4pt}",
        rf"\caption{{{_latex_text(caption)}}}",
        rf"\begin{{tabular}}{{{name_column}{'r' * len(table.columns)}}}",
        r"\toprule",
        _latex_row(["Model", *map(_latex_text, table.columns)]),
    ]
    for panel in panels:
        lines.append(r"\midrule")
        if panel.heading:
            heading = rf"\emph{{{_latex_text(panel.heading)}}}"
            lines.append(_latex_row([rf"\multicolumn{{{1 + len(table.columns)}}}{{l}}{{{heading}}}"]))
        for model, entries in panel.rows:
            name = _latex_text(model)
            if has_long_names:
                name = r"\raggedright\hangindent=1em " + name.replace(":", r":\allowbreak{}")
            lines.append(_latex_row([name, *map(_latex_entry, entries)]))
    note = rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {_latex_text(table.note)}}}"
    return [*lines, r"\bottomrule", r"\end{tabular}", note, r"\end{table}"]


def as_latex(table: PrintTable) -> str:
    """Return the table as floats that need only booktabs: one, or several if it is longer than a page."""
    name_lines = sum(math.ceil(len(model) / _LONGEST_UNBROKEN_NAME) for model, _ in table.panels[0].rows)
    panels_per_float = max(_LINES_PER_FLOAT // (name_lines + 2), 1)  # a heading and a rule take a line each
    lines = [r"% Needs \usepackage{booktabs}."]
    for start in range(0, len(table.panels), panels_per_float):
        caption = f"{table.caption} Continued." if start else table.caption
        lines += _latex_float(table, table.panels[start : start + panels_per_float], caption)
    return "\n".join(lines) + "\n"


def _markdown_text(text: str) -> str:
    return _MARKDOWN_SPECIALS.sub(r"\\\g<0>", text)


def _markdown_entry(entry: Entry) -> str:
    return (f"**{entry.text}**" if entry.is_bold else entry.text) + _markdown_text(entry.mark)


def _markdown_row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def as_markdown(table: PrintTable) -> str:
    """Return the table in GitHub's Markdown, between its caption and its note."""
    lines = [
        _markdown_text(table.caption),
        "",
        _markdown_row(["Model", *map(_markdown_text, table.columns)]),
        "|:---|" + "---:|" * len(table.columns),
    ]
    for panel in table.panels:
        if panel.heading:
            lines.append(_markdown_row([f"*{_markdown_text(panel.heading)}*", *("" for _ in table.columns)]))
        for model, entries in panel.rows:
            lines.append(_markdown_row([_markdown_text(model), *map(_markdown_entry, entries)]))
    return "\n".join([*lines, "", _markdown_text(table.note)]) + "\n"


def as_csv(table: PrintTable) -> str:
    """Return the table as CSV, with no caption or note."""
    return b"".join(csv_bytes([table.to_frame()])).decode()


def _html_entry(entry: Entry) -> notebook.Html:
    text = notebook.strong(entry.text) if entry.is_bold else entry.text
    return notebook.Html(text + entry.mark)


def as_html(table: PrintTable) -> str:
    """Return the table as a piece of HTML, between its caption and its note."""
    rows: list[list[str]] = []
    for panel in table.panels:
        if panel.heading:
            rows.append([notebook.strong(panel.heading), *("" for _ in table.columns)])
        rows += [[notebook.text(model), *map(_html_entry, entries)] for model, entries in panel.rows]
    body = notebook.table(["Model", *table.columns], rows)
    return notebook.paragraph(table.caption) + body + notebook.paragraph(table.note)


FORMATS = {"latex": as_latex, "markdown": as_markdown, "csv": as_csv, "html": as_html}
