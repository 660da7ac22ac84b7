"""Plots of one fitted model."""

from __future__ import annotations

from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from recsys.display import counted
from recsys.errors import InputError
from recsys.evaluation.capabilities import keeps_trace, labelled_rows
from recsys.evaluation.metrics import calibration
from recsys.files import StrPath
from recsys.solvers.plan import chain_column
from recsys.studies.style import GREY, look, panels, save

_MOST_NAMED_CHAINS = 7  # in a legend; any more would repeat its colours


def _trace_labels(model: Any) -> dict[str, str]:
    """Return the label of each column that a trace may have."""
    training = "RMSE" if model.chosen_["likelihood"] == "gaussian" else "log loss"
    validation = "log loss" if model.training_.schema.binary else "RMSE"
    if model.monitor == "auc":
        validation = "AUC"
    return {
        "loss": f"training {training}",
        "noise": "noise (standard deviation)",
        "validation": f"validation {validation}",
    }


def _plot_chains(axes: Axes, trace: pd.DataFrame, column: str, chains: int) -> None:
    """Draw a column of the trace, with a line for each chain if the chains have their own."""
    if chains == 1 or chain_column(column, 0, chains) not in trace:
        axes.plot(trace["epoch"], trace[column], color="black")
        return
    for chain in range(chains):
        values = trace[chain_column(column, chain, chains)]
        name = f"chain {chain}" if chains <= _MOST_NAMED_CHAINS else None
        axes.plot(trace["epoch"], values, color=look(chain)["color"], linewidth=0.8, gid=name)


def _mark_burn_in(axes: Axes, sweeps: int) -> None:
    axes.axvspan(0, sweeps, color=GREY, alpha=0.15, linewidth=0)
    axes.text(
        sweeps, 1, f" burn-in ends at {sweeps}", transform=axes.get_xaxis_transform(), va="top", color=GREY, fontsize=8
    )


def plot_trace(model: Any, path: StrPath | None = None) -> Figure:
    """Plot the course of a fit: each column of `model.trace_` against the epoch.

    A dotted line marks the epoch that early stopping went back to. Under MCMC the burn-in is shaded, and each chain
    has its own line.

    Args:
        model: A fitted MF, FM, FFM or Poly2.
        path: A .png, .svg or .pdf file to save the figure to.

    Returns:
        The Matplotlib figure.

    Example:
        >>> model = recsys.MF(rank=2, reg=0.1, epochs=5).fit(recsys.synthetic(50, 40, 800))
        >>> recsys.plot_trace(model).axes[0].get_ylabel()
        'training RMSE'
    """
    if not keeps_trace(model):
        raise InputError(f"{type(model).__name__} keeps no trace")
    trace = model.trace_
    kept_epoch = model.chosen_["epochs"]
    labels = {column: label for column, label in _trace_labels(model).items() if column in trace}
    title = f"{type(model).__name__} by {model.state_.solver.upper()}"
    with panels(len(labels), title, width=3.6, height=3.2) as (figure, row):
        for axes, (column, label) in zip(row, labels.items(), strict=True):
            _plot_chains(axes, trace, column, model.state_.chains)
            axes.set(xlabel="epoch", ylabel=label)
            if kept_epoch < len(trace):
                axes.axvline(kept_epoch, color=GREY, linestyle=":")
            if model.state_.burn_in:
                _mark_burn_in(axes, model.state_.burn_in)
    if path is not None:
        save(figure, path)
    return figure


def plot_calibration(model: Any, test: Any, path: StrPath | None = None, *, bins: int = 10) -> Figure:
    """Plot observed frequency against predicted probability: of a click, or of each rating level.

    Args:
        model: A fitted model that has `predict_proba`: any click model, or one of ratings under MCMC.
        test: Rows with targets: a Dataset, a table or a file.
        path: A .png, .svg or .pdf file to save the figure to.
        bins: The number of points on each curve. Each stands for the same number of rows.

    Returns:
        The Matplotlib figure. A well calibrated model lies on its diagonal.

    Example:
        >>> train, test = recsys.synthetic(50, 40, 800).split(0.2)
        >>> recsys.plot_calibration(recsys.FM(epochs=10).fit(train), test).get_suptitle()
        'Calibration on 160 rows'
    """
    data = labelled_rows(model, test)
    probabilities = model.predict_proba(data)
    if not len(data):
        raise InputError("there are no test rows")
    # A curve's name, by its column of the probabilities.
    names = {column: f"rating {level:g}" for column, level in enumerate(model.classes_)}
    if data.schema.binary:
        names = {1: "click"}
    with panels(1, f"Calibration on {counted(len(data), 'row')}", height=5.4) as (figure, (axes,)):
        highest = 0.0
        for column, name in names.items():
            table = calibration(data.y == model.classes_[column], probabilities[:, column], bins)
            axes.plot(table["predicted"], table["observed"], gid=name, **look(column))
            highest = max(highest, table["predicted"].max(), table["observed"].max())
        axes.plot([0, highest], [0, highest], color="black", linewidth=0.6)
        axes.set(xlabel="predicted probability", ylabel="observed frequency", aspect="equal")
    if path is not None:
        save(figure, path)
    return figure
