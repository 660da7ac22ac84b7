"""The model × condition table, before it takes a format."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recsys.display import printable
from recsys.studies.paper import wording
from recsys.studies.paper.standings import Standings, Sweep, Verdict
from recsys.studies.tables import Point

STAR = "*"
DAGGER = "\N{DAGGER}"

_MARKS = {Verdict.CLEAR_BEST: STAR, Verdict.CLOSE: DAGGER}
_MISSING = "\N{EN DASH}"


class Entry(NamedTuple):
    """One model's measure under one condition."""

    value: float = np.nan
    verdict: Verdict = Verdict.UNTESTED

    @property
    def text(self) -> str:
        return _MISSING if np.isnan(self.value) else f"{self.value:.4f}"

    @property
    def is_bold(self) -> bool:
        return self.verdict in (Verdict.CLEAR_BEST, Verdict.BEST)

    @property
    def mark(self) -> str:
        return _MARKS.get(self.verdict, "")


class Panel(NamedTuple):
    """A row for each model, under one value of the conditions that are not the table's columns."""

    heading: str  # empty if the table has no other panel
    fixed: dict[str, Any]
    rows: list[tuple[str, list[Entry]]]


@dataclass(frozen=True, kw_only=True)
class PrintTable:
    """A table with a row for each model and a column for each value of one condition."""

    caption: str
    metric: str
    axis: str | None  # the condition of the columns, if the study has conditions
    columns: list[str]
    panels: list[Panel]
    note: str

    def to_frame(self) -> pd.DataFrame:
        """Return the numbers in full. Each column is followed by its verdicts in words, since CSV has no bold."""
        names = [f"{self.metric} at {self.axis} {column}" for column in self.columns] if self.axis else [self.metric]
        records = []
        for panel in self.panels:
            for model, entries in panel.rows:
                record = {"model": model, **panel.fixed}
                for name, entry in zip(names, entries, strict=True):
                    record |= {name: entry.value, f"{name}: standing": entry.verdict.value}
                records.append(record)
        return pd.DataFrame(records)


def _entry(standings: Standings, point: Point | None, model: str) -> Entry:
    if point is None or model not in standings.estimates[point]:
        return Entry()
    verdict = standings.verdict(point, model) if len(standings.models) > 1 else Verdict.UNTESTED
    return Entry(standings.estimate(point, model).value, verdict)


def _rows(standings: Standings, points: list[Point | None]) -> list[tuple[str, list[Entry]]]:
    return [
        (printable(model), [_entry(standings, point, model) for point in points]) for model in standings.study.models
    ]


def _panel(standings: Standings, sweep: Sweep, constant: dict[str, Any]) -> Panel:
    varied = {name: value for name, value in sweep.fixed.items() if name not in constant}
    heading = wording.capitalized(wording.condition_text(standings, varied)) if varied else ""
    points = [sweep.points.get(value) for value in standings.values_of(sweep.axis)]
    return Panel(heading, sweep.fixed, _rows(standings, points))


def _column_axis(standings: Standings) -> str:
    """Return the first numeric condition that varies, or else the first."""
    numeric = [name for name in standings.study.conditions if name in wording.AXES]
    return next((name for name in numeric if len(standings.values_of(name)) > 1), numeric[0])


def _untested(standings: Standings) -> list[str]:
    """Return a sentence for each curve that has no tests, where a missing mark would read as a significant loss."""
    return [
        f"With {wording.condition_text(standings, sweep.fixed)}, the differences could not be tested."
        for sweep in standings.sweeps
        if not any(map(standings.is_tested, sweep.points.values()))
    ]


def _note(standings: Standings, constant: dict[str, Any]) -> str:
    fixed = wording.held_fixed(standings, constant)
    if len(standings.models) == 1:
        return fixed
    if not standings.has_tests:
        return f"The best is in bold. {wording.why_untested(standings)} {fixed}"
    marks = (
        f"The best is in bold. {STAR} Significantly better than every other model. "
        f"{DAGGER} Not significantly worse than the best. Significant means {wording.SIGNIFICANT}."
    )
    return " ".join([marks, *_untested(standings), fixed])


def print_table(standings: Standings) -> PrintTable:
    """Return the table of a study that has results."""
    study = standings.study
    measure = wording.measure_name(standings)
    subject = printable(f"{wording.capitalized(measure)} on {wording.data_name(study)}")
    if not study.conditions:
        return PrintTable(
            caption=f"{subject}; {wording.direction(standings)}.",
            metric=standings.metric,
            axis=None,
            columns=[measure],
            panels=[Panel(heading="", fixed={}, rows=_rows(standings, [()]))],
            note=printable(_note(standings, {})),
        )
    axis = _column_axis(standings)
    others = {name: standings.values_of(name) for name in study.conditions if name != axis}
    constant = {name: values[0] for name, values in others.items() if len(values) == 1}
    sweeps = standings.sweeps_along(axis)
    if study.kind == "sparsity":
        sweeps.sort(key=lambda sweep: tuple(sweep.fixed.values()))
    return PrintTable(
        caption=f"{subject}, by {wording.AXES[axis]}; {wording.direction(standings)}.",
        metric=standings.metric,
        axis=axis,
        columns=[wording.value_text(standings, axis, value) for value in standings.values_of(axis)],
        panels=[_panel(standings, sweep, constant) for sweep in sweeps],
        note=printable(_note(standings, constant)),
    )
