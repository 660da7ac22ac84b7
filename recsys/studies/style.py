"""One look for every figure: legible in greyscale, with the user's text never read as maths."""

from __future__ import annotations

import io
import re
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.legend import Legend
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from recsys.display import printable
from recsys.errors import unknown
from recsys.files import StrPath, replacing
from recsys.studies.folder import IMAGE_FORMATS

GREY = "#777777"

_DOTS_PER_INCH = 130
_NARROWEST = 6  # inches, which a title needs
_MARGIN = 0.08  # inches, around the title, the legend and the note
_MOST_LEGEND_COLUMNS = 6
_NAME_WIDTH = 36  # characters on a line of a model's name
# Okabe and Ito's, then some of Tol's. With the markers and dashes, seventy series differ even in grey.
_COLOURS = (GREY, "#D55E00", "#009E73", "#0072B2", "#000000", "#CC79A7", "#E69F00")
_MORE_COLOURS = ("#56B4E9", "#882255", "#999933", "#332288", "#8C510A")
_MARKERS = (*"os^Dv*P<>dXp", (4, 1, 0), (6, 1, 0))  # the last are stars of four and six points
_PLAIN_MARKERS = tuple("os^Dv<>d")  # the others look smaller at the same size
_DASHES = (":", "--", (0, (6, 1.5, 1, 1.5, 1, 1.5)), "-", (0, (9, 2)))
_UNDATED: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}  # the same figure, the same file
_RC: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.titlesize": 10,
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "svg.hashsalt": "recsys",
    "pdf.fonttype": 42,  # TrueType, since publishers refuse Type 3
    "font.size": 10,
}


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.rc_context(_RC), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


class _StyledFigure(Figure):
    """A figure that keeps its style, and its kind of font, when the user saves it."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with _styled():
            super().savefig(*arguments, **options)


def look(number: int, colour: int | None = None) -> dict[str, Any]:
    """Return the colour, marker and dashes of the `number`-th series. Related series may share a `colour` number."""
    colours = _COLOURS + _MORE_COLOURS
    marker = _MARKERS[number % len(_MARKERS)]
    return {
        "color": colours[(number if colour is None else colour) % len(colours)],
        "marker": marker,
        "linestyle": _DASHES[number % len(_DASHES)],
        "linewidth": 1.2,
        "markersize": 5.5 if marker in _PLAIN_MARKERS else 7.5,
    }


def wrapped(name: str, width: int = _NAME_WIDTH) -> str:
    """Return the user's name for something, on as many lines as it needs."""
    lines = [""]
    for word in re.split("(?<=[ :])", printable(name)):  # a colon separates a model's settings
        if lines[-1] and len(lines[-1] + word) > width:
            lines.append("")
        lines[-1] += word
    return "\n".join(textwrap.fill(line, width) for line in lines)


def _inches(figure: Figure, artist: Artist) -> tuple[float, float]:
    """Return the width and height of something in a figure."""
    box = artist.get_window_extent()
    return box.width / figure.dpi, box.height / figure.dpi


def _overflow(figure: Figure, artist: Artist) -> float:
    """Return the ratio of something's width to the room that a figure has for it."""
    return _inches(figure, artist)[0] / (figure.get_figwidth() - 2 * _MARGIN)


def _wrap_to_fit(figure: Figure, text: Text) -> None:
    """Break a text into lines that fit the figure. Matplotlib's own wrapping would read dollar signs as maths."""
    words = text.get_text()
    width = len(words)
    while width > 1 and (overflow := _overflow(figure, text)) > 1:
        width = max(min(int(width / overflow), width - 1), 1)
        text.set_text(textwrap.fill(words, width))


def _add_legend(figure: Figure) -> Legend | None:
    """Add a legend of the lines that have a `gid`, in as many columns as fit. Return it, or None without such lines.

    Matplotlib would drop a `label` that starts with an underscore.
    """
    lines = {}
    for line in (line for axes in figure.axes for line in axes.lines if line.get_gid()):
        lines[str(line.get_gid())] = line
        line.set_gid(None)  # or it would become an id in the SVG
    if not lines:
        return None
    names = [wrapped(name) for name in lines]
    has_dashes = any(line.get_linestyle() != "None" for line in lines.values())
    placement: dict[str, Any] = {"loc": "lower center", "borderaxespad": 0, "handlelength": 4 if has_dashes else 1}
    columns = min(len(lines), _MOST_LEGEND_COLUMNS)
    while True:
        legend = figure.legend(lines.values(), names, ncols=columns, **placement)
        if columns == 1 or _overflow(figure, legend) <= 1:
            return legend
        legend.remove()
        columns -= 1


def _add_surroundings(figure: Figure, title: str, note: str) -> None:
    """Put the title above the axes, and the legend and the note below. The figure grows by what they need."""
    heading = figure.suptitle(printable(title), fontsize=11)
    _wrap_to_fit(figure, heading)
    footnote = figure.text(0.5, 0, printable(note), fontsize=8, color="#444444", ha="center", va="bottom")
    _wrap_to_fit(figure, footnote)
    legend = _add_legend(figure)

    note_top = _inches(figure, footnote)[1] + 2 * _MARGIN if note else _MARGIN
    legend_top = note_top + (_inches(figure, legend)[1] if legend else 0)
    height = figure.get_figheight() + legend_top + _inches(figure, heading)[1]
    figure.set_figheight(height)
    footnote.set_y(_MARGIN / height)
    if legend:
        legend.set_bbox_to_anchor((0.5, note_top / height))
    bottom = legend_top / height
    figure.set_layout_engine(ConstrainedLayoutEngine(h_pad=_MARGIN, w_pad=_MARGIN, rect=(0, bottom, 1, 1 - bottom)))


@contextmanager
def panels(
    count: int,
    title: str,
    *,
    note: str = "",
    width: float = 4.6,
    height: float = 3.6,
    share_y: bool = False,
    stacked: bool = False,
) -> Iterator[tuple[Figure, Any]]:
    """Make a figure with `count` axes of this size in inches, in a row or stacked. Named lines then get a legend."""
    rows, columns = (count, 1) if stacked else (1, count)
    with _styled():
        figure = _StyledFigure((max(width * columns, _NARROWEST), height * rows), layout="constrained")
        yield figure, figure.subplots(rows, columns, squeeze=False, sharey=share_y).ravel()
        _add_surroundings(figure, title, note)


def _tick_multiples(span: float) -> tuple[float, ...]:
    """Return where in each decade to put ticks, on an axis whose ends are in this ratio."""
    if span < 12:
        return (1, 1.5, 2, 3, 4, 6)
    return (1, 2, 5) if span < 300 else (1,)


def log_x(axes: Axes) -> None:
    """Make the x axis logarithmic, with plain numbers at its ticks."""
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    axes.xaxis.set_major_locator(LogLocator(subs=_tick_multiples(high / low)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{x:,g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())


def image(figure: Figure, format: str) -> bytes:
    """Return a figure as the content of a PNG, SVG or PDF file."""
    if format not in IMAGE_FORMATS:
        raise unknown("image format", format, IMAGE_FORMATS)
    buffer = io.BytesIO()
    figure.savefig(buffer, format=format, dpi=_DOTS_PER_INCH, metadata=_UNDATED.get(format))
    return buffer.getvalue()


def images(figure: Figure) -> dict[str, bytes]:
    """Return a figure's file in each format. The figure is laid out once, which halves the work, and stays so."""
    contents = {}
    for format in IMAGE_FORMATS:
        contents[format] = image(figure, format)
        with _styled():
            figure.set_layout_engine(None)  # unlike "none", this spares a trial drawing
    return contents


def save(figure: Figure, path: StrPath) -> None:
    """Write a figure in the format that the path's ending names."""
    content = image(figure, Path(path).suffix[1:].lower())
    with replacing(path) as file:
        file.write(content)
