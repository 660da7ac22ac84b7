"""`recsys study`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from recsys.cli import options, output, study_report

if TYPE_CHECKING:
    from recsys.studies import Study

_jobs_option = click.option("--jobs", type=click.IntRange(1), help="Worker processes; by default one for each core.")
_tune_option = click.option("--tune", type=click.IntRange(0), metavar="TRIALS", help="Tune every model in every cell.")
_model_option = click.option("--model", help="Such as mf or fm:rank=8.  [default: fm, or recommender for events]")
_by_option = click.option("--by", metavar="WAY", help="How to split, as for `recsys compare`.")
_measure_options = options.stacked(
    [
        click.option("--metric", help="The main measure, such as rmse, auc or ndcg; by default mae, logloss or ndcg."),
        options.top_option,
        options.order_option,
    ]
)


@click.group(short_help="Run a sparsity, cold-start, solver or ablation study.")
def study() -> None:
    """Run a study. Its folder gets results.csv, figures and report.html; run it again to resume.

    \b
    Examples:
      recsys study sparsity ml-100k --out sparsity
      recsys study run study.toml
    """


study.add_command(study_report.report)


def _print_by_condition(result: Study) -> None:
    """Print the main measure, with a row for each condition and a column for each model."""
    summary, metric = result.summary, result.metrics[0]
    varied = [name for name in result.conditions if summary[name].nunique() > 1] or result.conditions[:1]
    wide = summary.pivot_table(metric, index=varied, columns="model", sort=False).reset_index()
    output.print_table(wide.merge(result.best[[*varied, "model"]].rename(columns={"model": "best"})))
    output.note(f"\nCells are {metric.upper()}.")


def _print_by_model(result: Study) -> None:
    shown = [name for name in ("model", "epoch", "seconds", *result.metrics) if name in result.summary]
    output.print_table(result.summary[shown])


def show_study(result: Study, as_json: bool) -> None:
    """Print a study's outcome, and exit with 1 if any of its cells failed."""
    if as_json:
        output.print_json({name: getattr(result, name) for name in ("summary", "best", "slopes", "failures")})
    elif len(result.summary) and result.conditions:
        _print_by_condition(result)
    elif len(result.summary):
        _print_by_model(result)
    if result.folder:
        output.note(f"Wrote results.csv, figures and report.html to {result.folder}")
    if len(result.failures):
        raise click.exceptions.Exit(1)


def _study_options(*own: options.Decorator) -> options.Decorator:
    """Return a decorator that adds one study's own options among those of every study."""
    return options.stacked(
        [
            click.argument("data"),
            click.option("--out", "-o", required=True, metavar="DIR", help="The study's folder."),
            *own,
            click.option("--repeats", type=click.IntRange(1), help="By default 3, or 1 for solvers."),
            options.seed_option,
            _jobs_option,
            options.scheduler_option,
            options.data_options,
            options.json_option,
        ]
    )


def _run(kind: str, *, data: str, scheduler: str | None, reading: dict[str, Any], as_json: bool, **own: Any) -> None:
    """Run one kind of study. The options in `own` have the names of its function's arguments."""
    from recsys.data.loading import load
    from recsys.studies.api import STUDIES

    with options.cluster(scheduler) as client:
        rows = load(data, **reading)
        output.note_dropped(rows.dropped)
        result = STUDIES[kind](rows, client=client, **options.given(own))
    show_study(result, as_json)


@study.command(short_help="Accuracy against density, users and items.")
@_study_options(
    options.models_option,
    options.listed("--densities", help="Such as 0.01 or 1%; by default six, up to the highest possible."),
    options.listed("--user-counts", kind=int, help="Numbers of users to try."),
    options.listed("--item-counts", kind=int, help="Numbers of items to try."),
    click.option("--grid", is_flag=True, default=None, help="Try every number of users with every number of items."),
    options.listed("--block", kind=int, metavar="USERS,ITEMS", help="Study only the most active."),
    click.option("--test-size", type=float, help="The test rows' share.  [default: 0.2]"),
    click.option("--by", metavar="WAY", help="Choose the test rows by random, time or last."),
    _measure_options,
    _tune_option,
)
def sparsity(**arguments: Any) -> None:
    """Thin the training rows to a range of densities, against one fixed test set.

    \b
    Examples:
      recsys study sparsity ml-100k --out sparsity
      recsys study sparsity ml-100k --out lists --metric ndcg
      recsys study sparsity ml-1m --out block --block 3000,1500 --densities 1%,2%,5% --user-counts 500,3000
    """
    _run("sparsity", **arguments)


@study.command("cold-start", short_help="Accuracy for new users and items.")
@_study_options(
    options.models_option,
    options.listed("--new", help="Any of users, items and both.  [default: all three]"),
    options.listed("--known", kind=int, help="Ratings known of each new user or item.  [default: 0,1,2,5,10,20]"),
    click.option("--cohort", type=float, help="The share of users or items that are new.  [default: 0.2]"),
    click.option("--by", metavar="WAY", help="Choose the cohort by random, or by time: the latest to arrive."),
    _measure_options,
    _tune_option,
)
def cold_start(**arguments: Any) -> None:
    """Reveal more and more ratings of a cohort of new users or items, with and without side information.

    \b
    Example:
      recsys study cold-start ml-100k --out cold --new users --known 0,1,5,20
    """
    _run("cold-start", **arguments)


@study.command(short_help="Error against epochs and time.")
@_study_options(_model_option, _by_option)
def solvers(**arguments: Any) -> None:
    """Follow the test error of SGD, ALS and MCMC.

    \b
    Example:
      recsys study solvers ml-100k --out solvers --model mf
    """
    _run("solvers", **arguments)


@study.command(short_help="What each feature group adds.")
@_study_options(_model_option, _by_option, _measure_options, _tune_option)
def ablation(**arguments: Any) -> None:
    """Add each feature group to the ids, and take each from the whole.

    \b
    Example:
      recsys study ablation ml-100k --out ablation
    """
    _run("ablation", **arguments)


@study.command(short_help="Run the study that a TOML file describes.")
@click.argument("file")
@click.option("--out", "-o", metavar="DIR", help="Instead of the file's `out`.")
@_jobs_option
@options.scheduler_option
@options.json_option
def run(file: str, scheduler: str | None, as_json: bool, **overrides: Any) -> None:
    """Run the study in FILE.

    \b
    Example of FILE:
      study = "sparsity"
      data = "ml-100k"
      out = "sparsity"
      models = ["user-knn", "mf:rank=8", "fm"]
    """
    from recsys.studies import from_toml

    with options.cluster(scheduler) as client:
        result = from_toml(file, client=client, **options.given(overrides))
    show_study(result, as_json)
