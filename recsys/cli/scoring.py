"""Commands that run a saved model on the rows of a file: `predict` and `evaluate`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from recsys.cli import options, output, saved
from recsys.display import counted

if TYPE_CHECKING:
    import pandas as pd

    from recsys.data.loading import Stream


def _predicted_chunks(model: Any, rows: Stream, point: str, interval: float | None) -> Iterator[pd.DataFrame]:
    """Yield each chunk's columns as the file has them, followed by the predictions."""
    from recsys.data.frames import named_for_people
    from recsys.io.writing import with_prediction

    schema = replace(model.training_.schema, drop_incomplete=False)  # each row needs its answer
    scores_tags = saved.is_tag_model(model)  # the tag is then part of the question
    for shown, chunk in rows.shown_chunks(schema.keeping_rows(), labelled=scores_tags):
        predicted = model.predict(chunk) if scores_tags else model.predict(chunk, point)
        frame = with_prediction(named_for_people(shown, schema), predicted)
        if interval:
            low, high = model.interval(chunk, interval).T
            frame = frame.assign(prediction_low=low, prediction_high=high)
        yield frame


def _predict_on_cluster(
    model: Any, data: str, reading: dict[str, Any], *, scheduler: str, out: str, point: str
) -> None:
    from recsys.cluster.partitions import is_partitioned
    from recsys.cluster.scoring import predict as predict_there
    from recsys.data.loading import Stream

    file = Stream.of(data, reading)
    sides = {side: table for side, table in file.roles.items() if side in ("users", "items")}
    with options.cluster(scheduler) as client:
        table = data if is_partitioned(data) else next(file.tables()).shown
        count = predict_there(model, table, out, client=client, point=point, **sides)
    output.note(f"Wrote {counted(count, 'row')} to {out}")


@click.command(short_help="Predict each row of a file.")
@click.argument("model")
@click.argument("data")
@options.out_option
@click.option(
    "--point",
    type=click.Choice(["mean", "median", "raw"]),
    default="mean",
    show_default=True,
    help="The median minimises MAE.",
)
@click.option(
    "--interval",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    help="Add bounds that hold this share, such as 0.9.",
)
@options.scheduler_option
@options.file_options
@options.json_option
def predict(
    model: str,
    data: str,
    out: str | None,
    point: str,
    interval: float | None,
    scheduler: str | None,
    reading: dict[str, Any],
    as_json: bool,
) -> None:
    """Write DATA's columns, then `prediction`. DATA is read a chunk at a time, as the training rows were.

    \b
    Examples:
      recsys predict model.recsys pairs.csv
      recsys predict model.recsys new_films.csv --items films.csv --interval 0.9 -o out.csv
    """
    import recsys

    options.require_output(None if scheduler else out, reading, model, data)
    fitted = saved.load(model, needs="predict")
    if saved.is_tag_model(fitted) and (interval or scheduler or point != "mean"):
        raise click.UsageError("a tag model takes none of --point, --interval and --scheduler")
    if not scheduler:
        output.emit(_predicted_chunks(fitted, recsys.stream(data, **reading), point, interval), out, as_json)
    elif out and not interval and not as_json:
        _predict_on_cluster(fitted, data, reading, scheduler=scheduler, out=out, point=point)
    else:
        raise click.UsageError("--scheduler needs -o FOLDER, without --interval or --json")


def _lists_as_json(lists: pd.DataFrame) -> dict[str, Any]:
    """Return the measures by list and, if there are several lengths, then by length."""
    lengths = lists.index.unique("n")
    if len(lengths) == 1:
        return lists.droplevel("n").to_dict("index")
    return {name: lists.loc[name].to_dict("index") for name in lists.index.unique("list")}


def _print_lists(lists: pd.DataFrame) -> None:
    lengths = lists.index.unique("n").tolist()
    cold = {name: lists.attrs[name] for name in ("cold_users", "cold_items")}
    output.note(output.judged_text(lengths, users=lists["users"].iloc[0], **cold))
    table = lists.drop(columns="users").reset_index()
    if len(lengths) == 1:
        table = table.drop(columns="n").rename(columns={"list": f"top {lengths[0]}"})
    output.print_table(table)


def _show_measures(scores: dict[str, Any], lists: pd.DataFrame | None, as_json: bool) -> None:
    """Print a model's errors, the quality of its lists, or both."""
    if as_json and lists is not None:
        # A model that only ranks has no errors, so its own shortest lists take their place, as in `recsys.evaluate`.
        own = lists.loc["model"].to_dict("records")[0] | lists.attrs
        output.print_json((scores or own) | {"top": _lists_as_json(lists)})
    elif as_json:
        output.print_json(scores)
    else:
        output.print_pairs(scores)
        if scores and lists is not None:
            print()
        if lists is not None:
            _print_lists(lists)


@click.command(short_help="Measure a saved model on test rows.")
@click.argument("model")
@click.argument("data")
@options.listed(
    "--top", kind=int, metavar="N", help="Judge lists of this length, or of several such as 10,20, beside popularity."
)
@click.option("--include-seen", is_flag=True, help="Judge repeats too: list what a user has already had.")
@click.option(
    "--negatives", type=click.IntRange(1), metavar="N", help="Rank the relevant items among N random ones, not all."
)
@options.order_option
@click.option("--train", metavar="FILE", help="The training rows, if the model was streamed or keeps no times.")
@click.option("--calibration", metavar="IMAGE", help="Plot observed against predicted probabilities.")
@options.labelled_file_options
@options.json_option
def evaluate(
    model: str,
    data: str,
    top: list[int] | None,
    include_seen: bool,
    negatives: int | None,
    order: str | None,
    train: str | None,
    calibration: str | None,
    reading: dict[str, Any],
    as_json: bool,
) -> None:
    """Print MAE and RMSE for ratings, log loss and AUC for clicks, or precision, recall and F1 for tags.

    A ranking model's top 10 is judged instead, beside the most popular items. With --top, any model's lists are.

    \b
    Examples:
      recsys evaluate model.recsys test.csv --top 10
      recsys evaluate shop.recsys later_orders.csv --top 10,20 --include-seen
      recsys evaluate ffm.recsys clicks.csv --calibration calibration.png
    """
    import recsys
    from recsys.data.loading import load_like
    from recsys.evaluation.capabilities import only_ranks
    from recsys.evaluation.defaults import LIST_LENGTH

    if top is not None and min(top, default=0) < 1:
        raise click.BadParameter("--top needs whole numbers from 1")
    options.require_output(calibration, reading, model, data, train)
    fitted = saved.load(model, needs="predict_proba" if calibration else None)
    schema = fitted.training_.schema
    test = load_like(data, schema, labelled=True, **reading)
    output.note_dropped(test.dropped)
    has_list_options = include_seen or negatives or order or train
    if saved.is_tag_model(fitted):
        if has_list_options or len(top or ()) > 1:
            raise click.UsageError(
                "a tag model takes one --top, and none of --include-seen, --negatives, --order and --train"
            )
        _show_measures(recsys.evaluate(fitted, test, n=top[0] if top else None), None, as_json)
        return

    scores = {} if only_ranks(fitted) else recsys.evaluate(fitted, test)
    lists = None
    if top or has_list_options or only_ranks(fitted):
        lists = recsys.evaluate_ranking(
            fitted,
            test,
            top or [LIST_LENGTH],
            train=load_like(train, schema, labelled=True, **reading) if train else None,
            exclude_seen=not include_seen,
            negatives=negatives,
            order=order or "best",
        )
    if calibration:
        recsys.plot_calibration(fitted, test, calibration)
    _show_measures(scores, lists, as_json)
