"""One look for every figure: legible in greyscale, with the user's text never read as maths."""

from __future__ import annotations

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from recsys.display import printable
from recsys.errors import unknown
from recsys.files import StrPath, replacing

_COLOURS = ("#777777", "#D55E00", "#009E73", "#0072B2", "#000000", "#CC79A7", "#E69F00")  # Okabe and Ito's
_MARKERS = "xs^DovP*"
_DASHES = (":", "--", "-.", (0, (6, 1.5, 1, 1.5, 1, 1.5)), "-")
_RC: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "svg.hashsalt": "recsys",
    "font.size": 10,
}
LABELS = {
    "mae": "MAE of the mean",
    "mae_median": "MAE of the median",
    "rmse": "RMSE",
    "logloss": "log loss",
    "density": "density of the training ratings",
    "users": "users",
    "items": "items",
}


def look(number: int) -> dict[str, Any]:
    """The colour, marker and dashes of the `number`-th series."""
    return {
        "color": _COLOURS[number % 7],
        "marker": _MARKERS[number % 8],
        "linestyle": _DASHES[number % 5],
        "markersize": 5,
    }


@contextmanager
def panels(
    count: int, title: str, *, width: float = 4.6, height: float = 4.0, share_y: bool = False
) -> Iterator[tuple[Figure, Any]]:
    """A figure with `count` axes in a row, and one legend below for the series of the first."""
    with matplotlib.rc_context(_RC):
        figure = Figure((max(width * count, 6), height), layout="constrained")
        axes = figure.subplots(1, count, squeeze=False, sharey=share_y)[0]
        figure.suptitle(printable(title), fontsize=11)
        yield figure, axes
        if lines := [line for line in axes[0].lines if line.get_gid()]:
            names = [printable(line.get_gid()) for line in lines]
            figure.legend(
                lines, names, loc="outside lower center", ncols=min(len(lines), 2 + 2 * count), handlelength=3.5
            )
            for line in lines:
                line.set_gid(None)


def log_x(axes: Any, percent: bool = False) -> None:
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    axes.xaxis.set_major_locator(
        LogLocator(subs=(1, 1.5, 2, 3, 4, 6) if high < 12 * low else (1, 2, 5) if high < 300 * low else (1,))
    )
    axes.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{100 * x:g}%" if percent else f"{x:,g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())


def image(figure: Figure, format: str) -> bytes:
    if format not in ("png", "svg", "pdf"):
        raise unknown("image format", format, ("png", "svg", "pdf"))
    buffer = io.BytesIO()
    with matplotlib.rc_context(_RC), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure.savefig(buffer, format=format, dpi=130, metadata={"Date": None} if format == "svg" else None)
    return buffer.getvalue()


def save(figure: Figure, path: StrPath) -> bytes:
    content = image(figure, Path(path).suffix[1:].lower())
    with replacing(path) as file:
        file.write(content)
    return content
