"""`recsys tune`."""

from __future__ import annotations

import shlex
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from recsys.cli import options, output, settings

if TYPE_CHECKING:
    from recsys.evaluation.specs import ModelSpec
    from recsys.evaluation.tuning import Tuning


class _Chosen(NamedTuple):
    """The tuned model, as another command takes it."""

    command: str  # "fit" for a model of ours, and "compare" for an import path
    name: str
    settings: dict[str, Any]

    def words(self) -> list[str]:
        """Return the options of that command that make the model."""
        texts = {name: _as_text(value) for name, value in self.settings.items()}
        if self.command == "compare":
            return ["--models", ":".join([self.name, *(f"{name}={text}" for name, text in texts.items())])]
        words = ["--model", self.name]
        for name, text in texts.items():
            words += [settings.flag(name), text]
        return words


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else output.json_text(value, indent=None)


def _chosen(spec: ModelSpec, tuning: Tuning) -> _Chosen:
    from recsys.evaluation.external.import_paths import is_import_path
    from recsys.evaluation.external.settings import typed_value
    from recsys.evaluation.specs import split_settings

    name, texts = split_settings(spec.name)
    if not is_import_path(name):
        return _Chosen("fit", tuning.model.model_name(), tuning.model.changed_settings())
    given = {setting: typed_value(text) for setting, text in texts.items()}
    return _Chosen("compare", name, given | tuning.settings)


@click.command(cls=settings.WithModelOptions, short_help="Search for a model's best settings.")
@click.argument("data")
@click.option("--trials", type=click.IntRange(1), default=30, show_default=True)
@click.option(
    "--space",
    multiple=True,
    callback=options.assignments,
    metavar="SETTING=VALUES",
    help="Search only this setting, as in rank=4..64 or solver=sgd,als. May be repeated.",
)
@click.option(
    "--metric", help="Such as rmse, mae, logloss, auc, ndcg, recall or f1; by default, one that suits the data."
)
@options.top_option
@options.order_option
@click.option("--by", metavar="WAY", help="How to split off the validation rows, as for `recsys compare`.")
@click.option("-o", "--out", "--output", metavar="FILE", help="Write the result as JSON, for `recsys fit --params`.")
@options.scheduler_option
@options.data_options
@options.json_option
def tune(
    data: str,
    trials: int,
    space: dict[str, str] | None,
    metric: str | None,
    top: int | None,
    order: str | None,
    by: str | None,
    out: str | None,
    scheduler: str | None,
    reading: dict[str, Any],
    as_json: bool,
    **model_options: Any,
) -> None:
    """Search the settings that are not given, on validation rows cut from DATA.

    --model may also be an import path, whose code is run.

    \b
    Examples:
      recsys tune train.csv --model mf --solver als -o best.json
      recsys fit train.csv --params best.json -o model.recsys
      recsys tune train.csv --model mf --space rank=4..64 --space solver=sgd,als
      recsys tune train.csv --model surprise.SVD:n_epochs=30 --space lr_all=0.001..0.02
    """
    import recsys
    from recsys.evaluation.search_space import space_from_text
    from recsys.files import write_text

    options.require_output(out, reading, data)
    read = cache(partial(recsys.load, data, **reading))
    spec, seed = settings.chosen_spec(model_options, task=lambda: read().schema.task)
    ranges = None if space is None else space_from_text(spec.model, space)
    with options.cluster(scheduler) as client:
        output.note_dropped(read().dropped)
        tuning = recsys.tune(
            spec,
            read(),
            trials,
            space=ranges,
            metric=metric,
            top=top,
            order=order or "best",
            by=by,
            seed=seed,
            client=client,
        )
    chosen = _chosen(spec, tuning)
    result = {"model": chosen.name, "settings": chosen.settings, "metric": tuning.metric, "score": tuning.score}
    if out:
        write_text(out, output.json_text(result) + "\n")
    if as_json:
        output.print_json(result)
        return
    untuned = tuning.trials[tuning.metric].iloc[0]
    output.note(
        f"Validation {tuning.metric} {tuning.score:.4f}, from {untuned:.4f} untuned. For `recsys {chosen.command}`:"
    )
    print(shlex.join(chosen.words()))
