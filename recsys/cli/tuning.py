"""`recsys tune`."""

from __future__ import annotations

import shlex
from functools import cache, partial
from typing import Any

import click

from recsys.cli import options, output, settings


def _as_options(model: Any) -> str:
    """Return the options of `recsys fit` that make this model."""
    words = ["--model", model.model_name()]
    for name, value in model.changed_settings().items():
        words += [settings.flag(name), value if isinstance(value, str) else output.json_text(value, indent=None)]
    return shlex.join(words)


@click.command(cls=settings.WithModelOptions, short_help="Search for a model's best settings.")
@click.argument("data")
@click.option("--trials", type=click.IntRange(1), default=30, show_default=True)
@click.option(
    "--metric", help="Such as rmse, mae, logloss, auc, ndcg, recall or f1; by default, one that suits the data."
)
@options.top_option
@click.option("-o", "--out", "--output", metavar="FILE", help="Write the result as JSON, for `recsys fit --params`.")
@options.scheduler_option
@options.data_options
@options.json_option
def tune(
    data: str,
    trials: int,
    metric: str | None,
    top: int | None,
    out: str | None,
    scheduler: str | None,
    reading: dict[str, Any],
    as_json: bool,
    **model_options: Any,
) -> None:
    """Search the settings that are not given, on validation rows cut from DATA.

    \b
    Example:
      recsys tune train.csv --model mf --solver als -o best.json
      recsys fit train.csv --params best.json -o model.recsys
    """
    import recsys
    from recsys.files import write_text

    options.require_output(out, reading, data)
    read = cache(partial(recsys.load, data, **reading))
    model = settings.chosen_model(model_options, task=lambda: read().schema.task)
    with options.cluster(scheduler) as client:
        output.note_dropped(read().dropped)
        tuning = recsys.tune(model, read(), trials, metric=metric, top=top, seed=model.seed, client=client)
    result = {
        "model": model.model_name(),
        "settings": tuning.model.changed_settings(),
        "metric": tuning.metric,
        "score": tuning.score,
    }
    if out:
        write_text(out, output.json_text(result) + "\n")
    if as_json:
        output.print_json(result)
        return
    untuned = tuning.trials[tuning.metric].iloc[0]
    output.note(f"Validation {tuning.metric} {tuning.score:.4f}, from {untuned:.4f} untuned. For `recsys fit`:")
    print(_as_options(tuning.model))
