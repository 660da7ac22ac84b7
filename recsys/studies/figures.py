"""The figures of each kind of study."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from recsys.display import printable
from recsys.studies.style import LABELS, log_x, look, panels

if TYPE_CHECKING:
    from recsys.studies.results import Study


def _curves(axes: Any, study: Study, table: pd.DataFrame, x: str, metric: str) -> None:
    for number, model in enumerate(study.models):
        rows = table[table["model"] == model].sort_values(x)
        axes.plot(rows[x], rows[metric], gid=model, **look(number))
        axes.fill_between(
            rows[x], rows[f"{metric}_low"], rows[f"{metric}_high"], color=look(number)["color"], alpha=0.1, linewidth=0
        )
    axes.set_ylabel(LABELS[metric])


def _title(study: Study, text: str) -> str:
    return f"{study.manifest['data'].rpartition(': ')[0]}: {text}"


def _sparsity(study: Study) -> dict[str, Figure]:
    made, summary = {}, study.summary
    for axis, conditions in study.curves().items():
        table = summary[[tuple(row) in conditions for row in summary[study.conditions].itertuples(index=False)]]
        metrics = study.metrics[:2]
        with panels(len(metrics), _title(study, f"error against {axis}, with 95% bands"), share_y=True) as (
            made[axis],
            row,
        ):
            for axes, metric in zip(row, metrics, strict=True):
                _curves(axes, study, table, axis, metric)
                log_x(axes, percent=axis == "density")
                axes.set_xlabel(LABELS[axis])
    return made


def _cold_start(study: Study) -> dict[str, Figure]:
    scenarios = list(study.summary.groupby("new", sort=False))
    known = sorted(set(study.summary["known"]))
    with panels(len(scenarios), _title(study, "error for newcomers, with 95% bands"), width=3.8, share_y=True) as (
        figure,
        row,
    ):
        for axes, (new, table) in zip(row, scenarios, strict=True):
            _curves(axes, study, table.assign(place=np.searchsorted(known, table["known"])), "place", study.metrics[0])
            axes.set_xticks(range(len(known)), known)
            axes.set(xlabel="known ratings of each", title="new users and items" if new == "both" else f"new {new}")
            axes.label_outer()
    return {"cold-start": figure}


def _solvers(study: Study) -> dict[str, Figure]:
    metric = study.metrics[0]
    means = study.results.groupby(["model", "epoch"], sort=False)[["seconds", metric]].mean().reset_index()
    with panels(2, _title(study, "test error of each solver, on one thread"), share_y=True) as (figure, row):
        for axes, x in zip(row, ("epoch", "seconds"), strict=True):
            for number, (model, rows) in enumerate(means.groupby("model", sort=False), 2):
                axes.plot(rows[x], rows[metric], gid=model, markevery=0.1, **look(number))
            log_x(axes)
            axes.set(xlabel=x, ylabel=LABELS[metric])
            axes.label_outer()
    return {"solvers": figure}


def _ablation(study: Study) -> dict[str, Figure]:
    table = study.differences
    if not len(table):
        return {}
    sides = [("all", "without ", "rise when taken from all"), ("ids", "ids and ", "change when added to the ids")]
    sides = [side for side in sides if side[0] in study.models]
    height = 1.6 + 0.28 * len(study.models) / len(sides)
    with panels(
        len(sides), _title(study, f"what each group does to the {LABELS[study.metrics[0]]}"), height=height
    ) as (figure, row):
        for axes, (reference, prefix, label) in zip(row, sides, strict=True):
            rows = table[(table["other"] == reference) & table["model"].str.startswith(prefix)]
            places = -np.arange(len(rows))
            axes.hlines(places, rows["difference_low"], rows["difference_high"], color="#777777")
            axes.plot(rows["difference"], places, "o", color="black")
            axes.axvline(0, color="black", linewidth=0.8)
            axes.set_yticks(places, [printable(name.removeprefix(prefix)) for name in rows["model"]])
            axes.locator_params(axis="x", nbins=5)
            axes.set_xlabel(f"{label}, with 95% interval")
    return {"ablation": figure}


def figures(study: Study) -> dict[str, Figure]:
    return {"sparsity": _sparsity, "cold-start": _cold_start, "solvers": _solvers, "ablation": _ablation}[study.kind](
        study
    )
