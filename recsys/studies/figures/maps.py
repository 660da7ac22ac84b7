"""Maps over users × items at each density, after Lee, Sun and Lebanon 2012: the measure, and who wins where.

A map is a tile of cells. All the tiles of a figure share one set of axes, since dozens of axes are slow to draw.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from recsys.studies.figures.parts import measure_label, model_looks, title
from recsys.studies.paper import wording
from recsys.studies.paper.standings import Standings
from recsys.studies.style import GREY, panels, wrapped
from recsys.studies.tables import Point

_GAP = 0.3  # between two tiles, in cells
_CELL_WIDTH = 0.5  # inches
_CELL_HEIGHT = 0.22
_WINNER_CELL_HEIGHT = 0.45
_NAME_WIDTH = 22  # characters on a line of the name beside a row of tiles
_MOST_NUMBERED_CELLS = 700  # past this, the colours alone show the values
_WINNER_TINT = 0.3


class _Grid:
    """Where each condition's cell lies. Items rise to the right, users rise upwards, and each density has a tile."""

    def __init__(self, standings: Standings) -> None:
        self.standings = standings
        self.densities = standings.values_of("density")
        self.users = standings.values_of("users")
        self.items = standings.values_of("items")
        self.tile_width = len(self.items) + _GAP
        self.tile_height = len(self.users) + _GAP

    @property
    def is_full(self) -> bool:
        """Whether the study set out to try several numbers of users, each with several numbers of items."""
        sizes = {(cell["users"], cell["items"]) for cell in self.standings.study.manifest["cells"]}
        return min(len(self.users), len(self.items)) > 1 and sizes >= set(product(self.users, self.items))

    def cells(self, row: int = 0) -> Iterator[tuple[Point, float, float]]:
        """Yield each measured condition, with the centre of its cell in this row of tiles, counted from the top."""
        for point in self.standings.estimates:
            named = self.standings.named(point)
            x = self.densities.index(named["density"]) * self.tile_width + self.items.index(named["items"])
            yield point, x, self.users.index(named["users"]) - row * self.tile_height

    def label(self, axes: Axes, rows: int) -> None:
        """Put the items below each tile, the users to its left and the density above."""
        lefts = np.arange(len(self.densities)) * self.tile_width
        bottoms = -np.arange(rows) * self.tile_height
        x_ticks = np.add.outer(lefts, np.arange(len(self.items))).ravel()
        y_ticks = np.add.outer(bottoms, np.arange(len(self.users))).ravel()
        axes.set_xticks(x_ticks, [f"{count:,}" for count in self.items] * len(lefts))
        axes.set_yticks(y_ticks, [f"{count:,}" for count in self.users] * rows)
        axes.set(xlabel="items", xlim=(-0.5, x_ticks.max() + 0.5))
        axes.set(ylabel="users", ylim=(y_ticks.min() - 0.5, y_ticks.max() + 0.5))
        axes.tick_params(length=0, labelsize=8)
        axes.grid(False)
        axes.spines[:].set_visible(False)
        for left, density in zip(lefts, self.densities, strict=True):
            text = wording.condition_text(self.standings, {"density": density})
            top = (left + (len(self.items) - 1) / 2, y_ticks.max() + 0.5)
            axes.annotate(text, top, (0, 4), textcoords="offset points", ha="center", annotation_clip=False)

    def width(self) -> float:
        """Return the width of a row of tiles, in inches."""
        return _CELL_WIDTH * self.tile_width * len(self.densities)


def _fill(axes: Axes, x: float, y: float, colour: Any, edge: str = "white") -> None:
    cell = Rectangle((x - 0.5, y - 0.5), 1, 1, facecolor=colour, edgecolor=edge, linewidth=0.5, clip_on=False)
    axes.add_artist(cell).set_in_layout(False)


def _bar_size(height: float) -> dict[str, Any]:
    """Return the options that keep a colour bar thin and near, under axes that are this many inches high."""
    return {"fraction": 0.15 / height, "pad": 0.1 / height, "aspect": 35}


def _measure_map(grid: _Grid) -> Figure:
    """Draw a row of tiles for each model, on one scale of colours."""
    standings = grid.standings
    values = [estimate.value for models in standings.estimates.values() for estimate in models.values()]
    scale = Normalize(min(values), max(values))
    colours = ScalarMappable(scale, "viridis_r" if standings.lower_is_better else "viridis")
    heading = title(standings, f"{wording.measure_name(standings)} over users and items")
    note = f"Lighter is better. {wording.held_fixed(standings)}"
    height = 1.5 + _CELL_HEIGHT * grid.tile_height * len(standings.models)
    with panels(1, heading, note=note, width=grid.width() + 2.4, height=height) as (figure, (axes,)):
        for row, model in enumerate(standings.models):
            for point, x, y in grid.cells(row):
                value = standings.estimate(point, model).value
                if np.isnan(value):
                    continue
                _fill(axes, x, y, colours.cmap(scale(value)))
                if len(values) <= _MOST_NUMBERED_CELLS:
                    is_dark = (scale(value) > 0.5) == standings.lower_is_better
                    ink = "white" if is_dark else "black"
                    axes.text(x, y, f"{value:.3f}", color=ink, fontsize=7, ha="center", va="center", in_layout=False)
            middle = (len(grid.users) - 1) / 2 - row * grid.tile_height
            beside = axes.get_yaxis_transform()
            axes.text(1.01, middle, wrapped(model, _NAME_WIDTH), transform=beside, fontsize=9, va="center")
        grid.label(axes, rows=len(standings.models))
        figure.colorbar(colours, ax=axes, location="bottom", label=measure_label(standings), **_bar_size(height))
    return figure


def _winners_map(grid: _Grid) -> Figure:
    """Draw the best model's mark in each cell. Where its lead is not significant, the mark is hollow."""
    standings = grid.standings
    looks = model_looks(standings)
    heading = title(standings, f"the best model by {wording.measure_name(standings)}")
    key = f"A filled mark on a tint is significantly better than every other model: {wording.SIGNIFICANT}."
    key = f"{key} A hollow one is not." if standings.has_tests else wording.why_untested(standings)
    note = f"{key} An exact tie is shown as =. {wording.held_fixed(standings)}"
    height = 0.9 + _WINNER_CELL_HEIGHT * grid.tile_height
    with panels(1, heading, note=note, width=grid.width() + 0.8, height=height) as (figure, (axes,)):
        shown = set()
        for point, x, y in grid.cells():
            winner, *tied = standings.winners(point)
            look = looks[winner] | {"markersize": 1.7 * looks[winner]["markersize"]}
            is_clear = standings.is_clear(point)
            _fill(axes, x, y, (*to_rgb(look["color"]), _WINNER_TINT if is_clear else 0), edge=GREY)
            if tied:
                axes.text(x, y, "=", ha="center", va="center")
                continue
            axes.plot(x, y, markerfacecolor=look["color"] if is_clear else "white", **look)
            shown.add(winner)
        for model in standings.models:
            if model in shown:
                axes.plot([], [], gid=model, **looks[model] | {"linestyle": "none"})  # for the legend
        grid.label(axes, rows=1)
    return figure


def maps(standings: Standings) -> dict[str, Figure]:
    """Return the maps of a sparsity study by name. There are none without a full grid of users × items."""
    grid = _Grid(standings)
    if not grid.is_full:
        return {}
    figures = {"map": _measure_map(grid)}
    if len(standings.models) > 1:
        figures["winners"] = _winners_map(grid)
    return figures
