"""Each model's measure along the axes of a sparsity or cold-start study."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from recsys.studies.figures.parts import measure_label, model_looks, sweep_axis, title
from recsys.studies.paper import wording
from recsys.studies.paper.standings import Standings, Sweep
from recsys.studies.style import panels

_MOST_MODELS_WITH_BARS = 3  # the bars of more would hide the curves


def _has_bars(standings: Standings) -> bool:
    lows = [estimate.low for models in standings.estimates.values() for estimate in models.values()]
    return len(standings.models) <= _MOST_MODELS_WITH_BARS and not np.isnan(lows).all()


def _note(standings: Standings, fixed: dict[str, Any]) -> str:
    sentences = [wording.held_fixed(standings, fixed)]
    if _has_bars(standings):
        sentences.append("Bars are each model's own 95% interval.")
        if len(standings.models) > 1:
            sentences.append("They may overlap where the paired difference is significant.")
    return " ".join(sentences)


def _draw_curves(axes: Axes, standings: Standings, sweep: Sweep) -> None:
    places = sweep_axis(axes, standings, sweep, evenly=sweep.axis == "known")
    looks = model_looks(standings)
    for model in standings.models:
        values, lows, highs, _ = np.transpose([standings.estimate(point, model) for point in sweep.points.values()])
        axes.plot(places, values, gid=model, **looks[model])
        if _has_bars(standings):
            colour = looks[model]["color"]
            axes.vlines(places, lows, highs, color=colour, linewidth=0.7)
            axes.plot(np.tile(places, 2), np.concatenate([lows, highs]), "_", color=colour)
    axes.set_ylabel(measure_label(standings))


def _height(standings: Standings) -> float:
    """Return the height of the axes in inches. Many curves need more."""
    return min(3.2 + 0.1 * len(standings.models), 5)


def sparsity(standings: Standings, *, with_median: bool) -> dict[str, Figure]:
    """Draw a figure for each axis. `with_median` adds a panel for the MAE of the median prediction."""
    shown = [standings]
    if with_median and "mae_median" in standings.study.metrics:
        shown.append(Standings(standings.study, "mae_median"))
    figures = {}
    for sweep in standings.sweeps:
        heading = title(standings, f"{wording.measure_name(standings)} against {sweep.axis}")
        note = _note(standings, sweep.fixed)
        with panels(len(shown), heading, note=note, height=_height(standings), share_y=True) as (figure, row):
            for axes, by_measure in zip(row, shown, strict=True):
                _draw_curves(axes, by_measure, sweep)
        figures[sweep.axis] = figure
    return figures


def cold_start(standings: Standings) -> Figure:
    """Draw a panel for each kind of cold start."""
    sweeps = standings.sweeps
    heading = title(standings, f"{wording.measure_name(standings)} at a cold start")
    note = _note(standings, {})
    share_y = standings.study.top is None  # lists of new items have other candidates, and so another scale
    height = _height(standings)
    with panels(len(sweeps), heading, note=note, width=3.8, height=height, share_y=share_y) as (figure, row):
        for axes, sweep in zip(row, sweeps, strict=True):
            _draw_curves(axes, standings, sweep)
            axes.set_title(wording.condition_text(standings, sweep.fixed))
        for axes in row[1:]:
            axes.set_ylabel("")
    return figure
