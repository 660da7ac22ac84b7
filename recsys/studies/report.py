"""One self-contained HTML page with a study's findings, figures and tables."""

from __future__ import annotations

import base64
from importlib.resources import files
from typing import NamedTuple

import pandas as pd
from jinja2 import Environment

from recsys.display import cell_text
from recsys.studies.paper import wording
from recsys.studies.paper.findings import findings
from recsys.studies.paper.formats import as_html
from recsys.studies.paper.standings import Standings
from recsys.studies.paper.table import print_table

_INTERVALS = "Intervals are 95%, from the variance over the sampled users and items, and over the repeats."
# The title of each table, and the note beneath it.
_HEADINGS = {
    "failures": ("Failures", "These cells are missing from everything else."),
    "best": ("Best model", "The lead is over the next model, with its paired interval."),
    "slopes": ("Slopes", "The least-squares line through each curve, and the change for each doubling of its axis."),
    "summary": ("Measures", f"Means over the repeats. {_INTERVALS} A cold row's user or item has no training row."),
    "differences": ("Paired differences", "The model's measure less the other's, on the same test and training rows."),
}
_SOLVER_HEADINGS = _HEADINGS | {"summary": ("Best epoch", "Where each solver's test error was lowest.")}


class _Section(NamedTuple):
    """One table of the page, as text."""

    title: str
    note: str
    names: list[str]
    rows: list[list[str]]


def _with_interval(estimate: str, low: str, high: str) -> str:
    return f"{estimate} [{low},\N{NO-BREAK SPACE}{high}]" if low else estimate


def _section(table: pd.DataFrame, title: str, note: str) -> _Section:
    """Return a table as text, with each interval beside its estimate."""
    columns = {name: list(map(cell_text, column)) for name, column in table.items()}
    for name in table.columns:
        if f"{name}_low" in columns:
            lows, highs = columns.pop(f"{name}_low"), columns.pop(f"{name}_high")
            columns[name] = list(map(_with_interval, columns[name], lows, highs))
    names = [name.replace("_", " ") for name in columns]
    return _Section(title, note, names, rows=[list(row) for row in zip(*columns.values(), strict=True)])


def _sections(standings: Standings, reference: str | None) -> list[_Section]:
    study = standings.study
    tables = {
        "failures": study.failures,
        "best": study.best_by(standings.metric),
        "slopes": study.slopes_of(standings.metric),
        "summary": study.summary,
        "differences": study.paired(standings.metric, reference),
    }
    headings = _SOLVER_HEADINGS if study.kind == "solvers" else _HEADINGS
    return [_section(table, *headings[name]) for name, table in tables.items() if len(table)]


def report_page(standings: Standings, reference: str | None, drawings: dict[str, bytes]) -> str:
    """Return the page. `drawings` holds each figure as SVG, by name."""
    source = files("recsys.studies").joinpath("report.html").read_text("utf-8")
    template = Environment(autoescape=True).from_string(source)
    return template.render(
        manifest=standings.study.manifest,
        metric=wording.measure_name(standings),
        findings=findings(standings),
        print_table=as_html(print_table(standings)) if standings.estimates else "",
        images={name: base64.b64encode(svg).decode() for name, svg in drawings.items()},
        tables=_sections(standings, reference),
    )
