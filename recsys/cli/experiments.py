"""Commands that compare models."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from recsys.cli import options, output
from recsys.cli.studies import show_study
from recsys.display import counted

if TYPE_CHECKING:
    import pandas as pd

_DEMO_MODELS = ("baseline", "user-knn", "item-knn", "mf-sgd", "mf-als", "fm")
_DEMO_DENSITIES = (0.01, 0.02, 0.04, 0.1)


@click.command(short_help="See it work, offline, on synthetic ratings.")
@click.option("--out", default="recsys-demo", show_default=True, metavar="DIR", help="Where the study's files go.")
@options.json_option
def demo(out: str, as_json: bool) -> None:
    """Compare the models on built-in synthetic ratings, then study them across densities.

    \b
    Example:
      recsys demo
    """
    import recsys

    data = recsys.synthetic()
    output.note(f"Comparing models on {data}\n")
    table = recsys.compare(data, _DEMO_MODELS).drop(columns="cold_rows")
    if not as_json:
        output.print_table(table)
    output.note("\nThinning the synthetic training rows, against one fixed test set\n")
    study = recsys.studies.sparsity(data, densities=_DEMO_DENSITIES, repeats=2, out=out)
    if as_json:
        output.print_json({"data": data.name, "compare": table, "sparsity": study.summary})
    else:
        show_study(study, as_json=False)
    output.note(
        "\nTo do the same on MovieLens, which is downloaded once:\n"
        "  recsys compare ml-100k\n  recsys study sparsity ml-100k --out study"
    )


def _pop_counts(table: pd.DataFrame) -> str:
    """Take the counts, which are the same for every model, out of a comparison, and return them as words."""
    names = [name for name in ("cold_rows", "users", "cold_users", "cold_items") if name in table]
    counts = {name: table.pop(name).max() for name in names}
    if "users" in counts:
        return "\n" + output.judged_text([table.attrs["top"]], **counts)
    if "cold_rows" in counts:
        return f", with {counted(counts['cold_rows'], 'row')} whose user or item has no training rows"
    return ""


@click.command(short_help="Compare models' accuracy and time.")
@click.argument("data")
@click.option("--test", metavar="FILE", help="Train on all of DATA, and test on these rows.")
@click.option("--folds", type=click.IntRange(2), help="Average over this many folds.")
@click.option(
    "--by",
    "--fold",
    metavar="WAY",
    help="Split by random, time, last, user or item, or by a published fold such as u2.",
)
@options.top_option
@options.models_option
@options.seed_option
@options.scheduler_option
@options.data_options
@options.json_option
def compare(
    data: str,
    test: str | None,
    folds: int | None,
    by: str | None,
    top: int | None,
    models: list[str] | None,
    seed: int,
    scheduler: str | None,
    reading: dict[str, Any],
    as_json: bool,
) -> None:
    """Print each model's errors, or the quality of its lists, and its times.

    By default the test rows are MovieLens 100K's fold u1, the latest fifth of a log of events or
    clicks, or a random fifth.

    \b
    Examples:
      recsys compare ml-100k
      recsys compare ratings.csv --folds 5 --models user-knn,mf-als,fm
      recsys compare ratings.csv --top 10
      recsys compare orders.csv
      recsys compare clicks.csv --target click
    """
    import recsys
    from recsys.data.loading import load_like
    from recsys.evaluation.specs import model_specs

    specs = None if models is None else model_specs(models)  # a misspelt name is refused before the data is read
    with options.cluster(scheduler) as client:
        rows = recsys.load(data, **reading)
        output.note_dropped(rows.dropped)
        test_rows = None if test is None else load_like(test, rows.schema, labelled=True, **options.file_part(reading))
        table = recsys.compare(rows, specs, test=test_rows, folds=folds, by=by, top=top, seed=seed, client=client)
    about = f"{rows}\nTested on {table.attrs['split']}"
    if as_json:
        output.note(about)
        output.print_json(table)
        return
    output.note(about + _pop_counts(table) + "\n")
    output.print_table(table)
