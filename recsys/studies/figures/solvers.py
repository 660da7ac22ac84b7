"""The test error of each solver, epoch by epoch."""

from __future__ import annotations

from typing import Any

from matplotlib.figure import Figure

from recsys.studies.figures.differences import difference_label, difference_title
from recsys.studies.figures.parts import measure_label, title
from recsys.studies.paper import wording
from recsys.studies.paper.standings import Standings
from recsys.studies.style import log_x, look, panels

_FIRST_LOOK = 1  # the one before is faint, which suits a baseline
_MARKER_SPACING = 0.1  # of the diagonal of the axes


def _looks(standings: Standings) -> dict[str, dict[str, Any]]:
    numbered = enumerate(standings.study.models, _FIRST_LOOK)
    return {model: look(number) | {"markevery": _MARKER_SPACING} for number, model in numbered}


def progress(standings: Standings) -> Figure:
    """Draw the measure against epochs, and against seconds."""
    metric = standings.metric
    means = standings.study.results.groupby(["model", "epoch"], sort=False)[["seconds", metric]].mean().reset_index()
    looks = _looks(standings)
    heading = title(standings, f"test {wording.measure_name(standings)} of each solver, on one thread")
    with panels(2, heading, note=wording.held_fixed(standings), share_y=True) as (figure, row):
        for axes, x in zip(row, ("epoch", "seconds"), strict=True):
            for model in standings.models:
                rows = means[means["model"] == model]
                axes.plot(rows[x], rows[metric], gid=model, **looks[model])
            log_x(axes)
            axes.set(xlabel=x, ylabel=measure_label(standings))
            axes.label_outer()
    return figure


def differences(standings: Standings, reference: str) -> Figure:
    """Draw every other solver's difference from the reference, after each epoch that both ran."""
    by_solver = standings.study.results.pivot_table(standings.metric, index=["epoch", "repeat"], columns="model")
    looks = _looks(standings)
    note = f"Paired by epoch and repeat, without intervals. {wording.held_fixed(standings)}"
    with panels(1, difference_title(standings, reference), note=note) as (figure, (axes,)):
        for model in standings.models:
            if model != reference:
                means = (by_solver[model] - by_solver[reference]).dropna().groupby("epoch").mean()
                axes.plot(means.index, means, gid=model, **looks[model])
        axes.axhline(0, color="black", linewidth=0.8)
        log_x(axes)
        axes.set(xlabel="epoch", ylabel=difference_label(standings))
    return figure
