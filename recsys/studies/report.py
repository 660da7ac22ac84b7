"""A study's figures as files, and one self-contained HTML page with them and its tables."""

from __future__ import annotations

import base64
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
from jinja2 import Environment

from recsys.display import cell_text
from recsys.files import write_text
from recsys.studies.style import LABELS, save

if TYPE_CHECKING:
    from recsys.studies.results import Study

_INTERVALS = "Intervals are 95%, from a bootstrap over the repeats and the test users, or rows if there are no users."
_SECTIONS = {
    "failures": ("Failures", "These cells are missing from everything below."),
    "best": ("Best model", "A lead is clear when its paired interval lies above zero. That needs ten test users."),
    "slopes": ("Slopes", "The least-squares line through each curve, and the change for each doubling of its axis."),
    "summary": ("Errors", f"Means over the repeats. {_INTERVALS} A cold row's user or item has no training rating."),
    "differences": ("Paired differences", "The model's error less the other's, on the same users and training sets."),
}


def _folded(table: pd.DataFrame) -> tuple[list[str], list[list[str]]]:
    """Names and cells as text, with each interval beside its estimate."""
    columns = {name: column.map(cell_text) for name, column in table.items()}
    for name in table.columns:
        if f"{name}_low" in columns:
            interval = " [" + columns.pop(f"{name}_low") + ",\N{NO-BREAK SPACE}" + columns.pop(f"{name}_high") + "]"
            columns[name] += interval.replace(" [,\N{NO-BREAK SPACE}]", "")
    return [name.replace("_", " ") for name in columns], [list(row) for row in zip(*columns.values(), strict=True)]


def write_report(study: Study, folder: Path) -> None:
    images = {}
    for name, figure in study.figures().items():
        save(figure, folder / f"{name}.png")
        images[name] = base64.b64encode(save(figure, folder / f"{name}.svg")).decode()
    sections = dict(_SECTIONS)
    if study.kind == "solvers":
        sections["summary"] = "Best epoch", "Where each solver's test error was lowest."
    tables = [
        (title, note, *_folded(table)) for name, (title, note) in sections.items() if len(table := getattr(study, name))
    ]
    template = Environment(autoescape=True).from_string(
        files("recsys.studies").joinpath("report.html").read_text("utf-8")
    )
    page = template.render(manifest=study.manifest, images=images, tables=tables, metric=LABELS[study.metrics[0]])
    write_text(folder / "report.html", page)
