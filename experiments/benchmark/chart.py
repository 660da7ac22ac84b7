"""The figure of the benchmark's ratios."""

import numpy as np

from experiments.common import FIGURES

_FASTER = "#8fb8d8"
_SLOWER = "#e0a080"
_LABEL_ROOM = 2.5  # the axis reaches this many times beyond the longest bars


def draw_ratios(lines):
    """Draw the ratio of each line of a table as a bar that starts from 1, which is equal speed."""
    from recsys.studies import style  # here, so that Matplotlib counts in no entry's memory

    lines = [line for line in lines if line["ratio"]]
    if not lines:
        return
    places = -np.arange(len(lines))
    ratios = np.array([float(line["ratio"]) for line in lines])
    labels = [f"{line['work']} ({line['peer']})".replace("`", "") for line in lines]
    title = "How many times faster recsys is than each peer, with no settings"
    with style.panels(1, title, width=8, height=1.2 + 0.24 * len(lines)) as (figure, (axes,)):
        bars = axes.barh(places, ratios - 1, left=1, color=np.where(ratios < 1, _SLOWER, _FASTER))
        axes.bar_label(bars, [line["ratio"] for line in lines], padding=3, fontsize=8)
        axes.set_yticks(places, labels, fontsize=8)
        axes.set_xlim(min(ratios.min(), 1) / _LABEL_ROOM, max(ratios.max(), 1) * _LABEL_ROOM)
        axes.set(ylim=(-len(lines), 1), xlabel="the peer's time ÷ recsys's time")
        style.log_x(axes)
    style.save(figure, FIGURES / "speed.png")
