"""Paired differences from one model, with their intervals."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from recsys.studies.figures.parts import model_looks, side_by_side, sweep_axis, title
from recsys.studies.paper import wording
from recsys.studies.paper.families import CONTRASTS, group_effects
from recsys.studies.paper.standings import Reading, Standings, Sweep
from recsys.studies.style import panels, wrapped

_MOST_JOINED_MODELS = 4  # the lines of more would cross the bars
_GROUP_WIDTH = 0.8  # of the distance between two ticks, when there are no lines
_BAR_SPACING = 0.08  # likewise, between the bars of joined points
_INCHES_PER_BAR = 0.085
_INCHES_PER_LINE = 0.24  # of a name beside its bar
_INCHES_PER_CHARACTER = 0.075
_WIDEST_FIGURE = 16  # inches


def _note(standings: Standings, fixed: dict[str, Any]) -> str:
    tests = f"Bars are paired 95% intervals, uncorrected. A filled mark is significant: {wording.SIGNIFICANT}."
    return f"{tests if standings.has_tests else wording.why_untested(standings)} {wording.held_fixed(standings, fixed)}"


def difference_title(standings: Standings, reference: str) -> str:
    """Return the title of a figure of differences."""
    return title(standings, f"{wording.measure_name(standings)} of each model less that of {reference}")


def difference_label(standings: Standings) -> str:
    """Return the label of an axis of differences."""
    better = "negative" if standings.lower_is_better else "positive"
    return f"difference in {wording.measure_name(standings)}\n({better} is better)"


def _draw_marks(axes: Axes, x: Any, y: Any, differences: list[Reading], look: dict[str, Any]) -> None:
    """Draw a mark for each difference, which is hollow unless it is significant."""
    faces = [look["color"] if difference.is_significant else "white" for difference in differences]
    size = look["markersize"] ** 2
    axes.scatter(x, y, s=size, marker=look["marker"], facecolors=faces, edgecolors=look["color"], zorder=3)


def _draw_sweep(axes: Axes, standings: Standings, sweep: Sweep, reference: str) -> None:
    places = sweep_axis(axes, standings, sweep, evenly=True)
    looks = model_looks(standings)
    models = [model for model in standings.models if model != reference]
    is_joined = len(models) <= _MOST_JOINED_MODELS
    offsets = side_by_side(len(models), width=_BAR_SPACING * len(models) if is_joined else _GROUP_WIDTH)
    for model, offset in zip(models, offsets, strict=True):
        differences = [standings.difference(point, model, reference) for point in sweep.points.values()]
        values, lows, highs, _ = np.transpose(differences)
        look = looks[model] if is_joined else looks[model] | {"linestyle": "none"}
        [line] = axes.plot(places + offset, values, gid=model, **look)
        line.set_markerfacecolor("white")  # for the legend, since a filled mark means significant
        axes.vlines(places + offset, lows, highs, color=look["color"], linewidth=0.9)
        _draw_marks(axes, places + offset, values, differences, look)
    if not is_joined:
        for place in places[1::2]:
            axes.axvspan(place - 0.5, place + 0.5, color="#f0f0f0", linewidth=0, zorder=0)
    axes.grid(False, axis="x")
    axes.axhline(0, color="black", linewidth=0.8)
    axes.set(xlim=(-0.5, len(places) - 0.5), ylabel=difference_label(standings))
    axes.set_title(wording.condition_text(standings, sweep.fixed))


def along_sweeps(standings: Standings, reference: str) -> Figure:
    """Draw every other model's difference from the reference, with a panel for each of the study's curves."""
    sweeps = standings.sweeps
    bars = (len(standings.models) - 1) * max(len(sweep.points) for sweep in sweeps)
    width = min(max(1.2 + _INCHES_PER_BAR * bars / _GROUP_WIDTH, 4), _WIDEST_FIGURE)
    is_stacked = len(standings.models) - 1 > _MOST_JOINED_MODELS
    heading = difference_title(standings, reference)
    note = _note(standings, {})
    with panels(len(sweeps), heading, note=note, width=width, height=3.2, stacked=is_stacked) as (figure, row):
        for axes, sweep in zip(row, sweeps, strict=True):
            _draw_sweep(axes, standings, sweep, reference)
    return figure


def _draw_named(axes: Axes, differences: dict[str, Reading]) -> None:
    """Draw a bar for each difference, one below the other, beside its name."""
    places = -np.arange(len(differences))
    values, lows, highs, _ = np.transpose(list(differences.values()))
    axes.hlines(places, lows, highs, color="black", linewidth=0.9)
    _draw_marks(axes, values, places, list(differences.values()), {"color": "black", "marker": "o", "markersize": 6})
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_yticks(places, [wrapped(name) for name in differences])
    axes.set_ylim(places[-1] - 0.6, 0.6)
    axes.locator_params(axis="x", nbins=5)


def _size_for(names: list[str]) -> dict[str, Any]:
    """Return the width and height of a panel that has a bar beside each name."""
    labels = [wrapped(name).split("\n") for name in names]
    longest = max(len(line) for lines in labels for line in lines)
    return {
        "width": 4 + _INCHES_PER_CHARACTER * longest,
        "height": 1.2 + _INCHES_PER_LINE * len(names) * max(map(len, labels)),
    }


def at_one_point(standings: Standings, reference: str) -> Figure:
    """Draw every other model's difference from the reference, in a study that has a single condition."""
    point = next(iter(standings.estimates))
    models = [model for model in standings.models if model != reference]
    note = _note(standings, standings.named(point))
    with panels(1, difference_title(standings, reference), note=note, **_size_for(models)) as (figure, (axes,)):
        _draw_named(axes, {model: standings.difference(point, model, reference) for model in models})
        axes.set_xlabel(difference_label(standings))
    return figure


def ablation(standings: Standings) -> dict[str, Figure]:
    """Draw what each feature group does when it is taken from the whole model, and when it is added to the ids."""
    effects = {contrast: group_effects(standings, contrast) for contrast in CONTRASTS}
    effects = {contrast: groups for contrast, groups in effects.items() if groups}
    if not effects:
        return {}
    heading = title(standings, f"what each group does to the {wording.measure_name(standings)}")
    size = _size_for(list({group for groups in effects.values() for group in groups}))
    with panels(len(effects), heading, note=_note(standings, {}), **size) as (figure, row):
        for axes, (contrast, groups) in zip(row, effects.items(), strict=True):
            _draw_named(axes, groups)
            axes.set(title=contrast.action, xlabel=difference_label(standings))
    return {"ablation": figure}
