"""`recsys fit`."""

from __future__ import annotations

from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from recsys.cli import options, output, settings
from recsys.errors import InputError

if TYPE_CHECKING:
    from recsys.data.dataset import Dataset
    from recsys.data.loading import Stream
    from recsys.data.schema import Schema


def _require_factor_model(model: Any) -> None:
    from recsys.evaluation.capabilities import keeps_trace
    from recsys.models.names import MODELS

    if not keeps_trace(model):
        able = [name for name, cls in MODELS.items() if keeps_trace(cls)]
        raise InputError(f"--validation, --trace and --stream are for {output.joined(able, 'and')}")


def _require_cluster_model(model: Any) -> None:
    from recsys.evaluation.capabilities import takes_argument
    from recsys.models.names import MODELS

    if not takes_argument(model.fit, "client"):
        able = [name for name, cls in MODELS.items() if takes_argument(cls.fit, "client")]
        raise InputError(f"--scheduler is for {output.joined(able, 'and')}")


def _require_image(trace: str, out: str) -> None:
    is_image = Path(trace).suffix.lower() in (".png", ".svg", ".pdf")
    if not is_image or Path(trace).resolve() == Path(out).resolve():
        raise click.BadParameter("--trace needs a .png, .svg or .pdf file of its own")


def _training_rows(data: str, reading: dict[str, Any], *, stream: bool, on_cluster: bool) -> Dataset | Stream:
    """Load the rows, or open them to be read in chunks. A cluster's workers read Parquet for themselves."""
    import recsys
    from recsys.io.sources import locate
    from recsys.io.tables import is_parquet

    if stream or (on_cluster and is_parquet(locate(data))):
        return recsys.stream(data, **reading)
    return recsys.load(data, **reading)


def _handed_over(read: Any) -> Dataset | Stream:
    """Return the rows of a cached function, which forgets them, so that a model can free them once they are encoded."""
    rows = read()
    read.cache_clear()
    return rows


def _schema(rows: Dataset | Stream) -> Schema:
    from recsys.data.loading import Stream

    return next(rows.chunks()).schema if isinstance(rows, Stream) else rows.schema


@click.command(cls=settings.WithModelOptions, short_help="Train a model and save it.")
@click.argument("data")
@click.option("-o", "--out", "--output", required=True, metavar="MODEL", help="The model file to write.")
@click.option("--params", metavar="FILE", help="Settings that `recsys tune -o` wrote.")
@click.option("--validation", metavar="FILE", help="Rows to measure at each epoch, and for SGD and ALS to stop by.")
@click.option("--trace", metavar="IMAGE", help="Plot the course of the fit, as .png or .svg.")
@click.option("--stream", is_flag=True, help="Read DATA a chunk at a time, for SGD on a file larger than memory.")
@options.scheduler_option
@options.data_options
@options.json_option
def fit(
    data: str,
    out: str,
    params: str | None,
    validation: str | None,
    trace: str | None,
    stream: bool,
    scheduler: str | None,
    reading: dict[str, Any],
    as_json: bool,
    **model_options: Any,
) -> None:
    """Train a model on all of DATA: a MovieLens name, a table, or libFM or libffm text.

    A table with users and items but no target is a log of events. --target none reads any table as one.

    \b
    Examples:
      recsys fit ratings.csv --users users.csv --items items.csv -o model.recsys
      recsys fit orders.csv -o model.recsys
      recsys fit ml-1m --model mf --solver als --rank 64 -o mf.recsys
      recsys fit clicks.csv.gz --model ffm --stream -o ffm.recsys
    """
    import recsys
    from recsys.data.loading import load_like
    from recsys.evaluation.capabilities import keeps_trace
    from recsys.evaluation.jobs import timed
    from recsys.models.ranking.base import Ranker

    if trace:
        _require_image(trace, out)
    for path in (out, trace):
        options.require_output(path, reading, data, params, validation)
    read = cache(partial(_training_rows, data, reading, stream=stream, on_cluster=scheduler is not None))
    model = settings.chosen_model(model_options, params=params, task=lambda: _schema(read()).task)
    if validation or trace or stream:
        _require_factor_model(model)
    if scheduler:
        _require_cluster_model(model)

    summary: dict[str, Any] = {"file": out}
    with options.cluster(scheduler) as client:
        rows = read(on_cluster=False) if scheduler and isinstance(model, Ranker) else read()  # it keeps its events
        output.note_dropped(rows.dropped)
        about = str(rows) if isinstance(rows, recsys.Dataset) else data
        validation_rows = None
        if validation:
            validation_rows = load_like(validation, _schema(rows), labelled=True, **options.file_part(reading))
        with timed(summary, "seconds"):
            if keeps_trace(model):  # it frees the rows once they are encoded, unless a name or a ** call holds them
                del rows
                model.fit(_handed_over(read), validation=validation_rows, client=client)
            else:
                model.fit(rows, **options.given({"client": client}))
    model.save(out)
    if trace:
        recsys.plot_trace(model, trace)

    name = type(model).__name__
    left_out = model.training_.schema.left_out
    if as_json:
        output.print_json(summary | {"model": name, "chosen": getattr(model, "chosen_", {}), "left_out": left_out})
        return
    output.note_left_out(left_out)
    output.note(f"Trained {name} in {summary['seconds']:.1f} s on {about}\nSaved it to {out}")
