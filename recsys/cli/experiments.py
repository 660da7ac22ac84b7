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
_DEMO_SWEEPS = 50  # of each FM in the study, which has sixteen of them


def _measures_and_times(table: pd.DataFrame) -> pd.DataFrame:
    """Return a comparison without its spreads, intervals and differences, which follow the times."""
    return table.loc[:, :"predict_seconds"]  # type: ignore[misc]


def _interval_text(table: pd.DataFrame, name: str, sign: str = "") -> list[str]:
    cells = table[[name, f"{name}_low", f"{name}_high"]].map(f"{{:{sign}.4f}}".format, na_action="ignore")
    return (cells.iloc[:, 0] + (" [" + cells.iloc[:, 1] + ", " + cells.iloc[:, 2] + "]").fillna("")).fillna("").tolist()


def _print_comparison(table: pd.DataFrame) -> None:
    """Print the measures and the times, and then a table of the uncertainty of each measure that has one."""
    output.print_table(_measures_and_times(table))
    for metric in (name.removesuffix("_difference") for name in table if name.endswith("_difference")):
        if table[f"{metric}_low"].isna().all():
            continue
        shown = table[["model"]].assign(**{metric: _interval_text(table, metric)})
        if f"{metric}_std" in table:
            shown["std of folds"] = table[f"{metric}_std"]
        if len(table) > 1:
            reference = table["model"][table[f"{metric}_difference"].isna()].iloc[0]
            shown[f"less {reference}"] = _interval_text(table, f"{metric}_difference", sign="+")
            shown["adjusted p"] = table[f"{metric}_p"]
        output.note(f"\n{metric.upper()}, with 95% intervals\n")
        output.print_table(shown)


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
    from recsys.studies.api import SPARSITY_MODELS

    data = recsys.synthetic()
    output.note(f"Comparing models on {data}\n")
    table = recsys.compare(data, _DEMO_MODELS).drop(columns="cold_rows")
    if not as_json:
        output.print_table(_measures_and_times(table))
    output.note(f"\nThinning the synthetic training rows, against one fixed test set; FM takes {_DEMO_SWEEPS} sweeps\n")
    models = {name: name for name in SPARSITY_MODELS} | {"fm": f"fm:epochs={_DEMO_SWEEPS}"}
    # Workers would take longer to start than these cells take to run.
    study = recsys.studies.sparsity(data, models, densities=_DEMO_DENSITIES, repeats=2, out=out, jobs=1)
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
@options.listed("--metric", help="The measures to give intervals for, such as mae,rmse or ndcg.")
@click.option("--reference", metavar="MODEL", help="Take the differences from this model; by default the best.")
@options.top_option
@options.order_option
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
    metric: list[str] | None,
    reference: str | None,
    top: int | None,
    order: str | None,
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
        table = recsys.compare(
            rows,
            specs,
            test=test_rows,
            folds=folds,
            by=by,
            metric=metric,
            reference=reference,
            top=top,
            order=order or "best",
            seed=seed,
            client=client,
        )
    about = f"{rows}\nTested on {table.attrs['split']}"
    if as_json:
        output.note(about)
        output.print_json(table)
        return
    output.note(about + _pop_counts(table) + "\n")
    _print_comparison(table)
