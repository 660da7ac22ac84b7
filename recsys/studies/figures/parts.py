"""What a study's figures share: the title, each model's look, and an axis with a tick at each measured value."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from recsys.studies.paper import wording
from recsys.studies.paper.families import family_heads
from recsys.studies.paper.standings import Standings, Sweep
from recsys.studies.style import look

_CLOSEST_LEVEL_TICKS = 0.11  # of the axis's length; the labels of closer ticks are turned upright
_CLOSEST_TICKS = 0.035  # closer still, even upright labels would touch


def title(standings: Standings, text: str) -> str:
    """Return a figure's title, which starts with the data's name."""
    return f"{wording.data_name(standings.study)}: {text}"


def measure_label(standings: Standings) -> str:
    """Return the label of an axis of the measure."""
    return f"{wording.measure_name(standings)} ({wording.direction(standings)})"


def model_looks(standings: Standings) -> dict[str, dict[str, Any]]:
    """Return each model's look, which is the same in every figure. A model and its variants share a colour."""
    heads = family_heads(standings.study.models)
    families = list(dict.fromkeys(heads.values()))
    return {model: look(number, colour=families.index(head)) for number, (model, head) in enumerate(heads.items())}


def _narrowest_gap(places: np.ndarray) -> float:
    """Return the least distance between two places, as a share of their span."""
    return np.diff(places).min() / np.ptp(places) if len(places) > 1 else 1.0


def sweep_axis(axes: Axes, standings: Standings, sweep: Sweep, *, evenly: bool = False) -> np.ndarray:
    """Give the x axis a tick at each of a sweep's values, and return their places.

    The scale is logarithmic, unless the values include zero or are too close for that. Then they are evenly spaced.
    """
    values = np.array(list(sweep.points), float)
    is_logarithmic = not evenly and values.min() > 0 and _narrowest_gap(np.log(values)) >= _CLOSEST_TICKS
    places = np.log(values) if is_logarithmic else np.arange(len(values), dtype=float)
    labels = [wording.value_text(standings, sweep.axis, value) for value in sweep.points]
    axes.set_xticks(places, labels, rotation=90 if _narrowest_gap(places) < _CLOSEST_LEVEL_TICKS else 0)
    axes.set_xlabel(wording.AXES[sweep.axis] + (" (log scale)" if is_logarithmic and len(values) > 2 else ""))
    return places


def side_by_side(count: int, width: float) -> np.ndarray:
    """Return the offsets that put `count` series side by side within this width, so that their bars do not overlap."""
    return (np.arange(count) - (count - 1) / 2) * width / count
