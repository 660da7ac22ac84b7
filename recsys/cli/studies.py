"""`recsys study`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from recsys.cli import options, output

if TYPE_CHECKING:
    from recsys.studies import Study

_jobs_option = click.option("--jobs", type=click.IntRange(1), help="Worker processes; by default one for each core.")
_tune_option = click.option("--tune", type=click.IntRange(0), metavar="TRIALS", help="Tune every model in every cell.")
_model_option = click.option("--model", help="Such as mf or fm:rank=8.  [default: fm]")
_by_option = click.option("--by", metavar="WAY", help="How to split, as for `recsys compare`.")


@click.group(short_help="Run a sparsity, cold-start, solver or ablation study.")
def study() -> None:
    """Run a study. Its folder gets results.csv, figures and report.html; run it again to resume.

    \b
    Examples:
      recsys study sparsity ml-100k --out sparsity
      recsys study run study.toml
    """


def show_study(result: Study, as_json: bool) -> None:
    table, metric = result.summary, result.metrics[0]
    if as_json:
        output.print_json({name: getattr(result, name) for name in ("summary", "best", "slopes", "failures")})
    elif len(table) and result.conditions:
        varied = [name for name in result.conditions if table[name].nunique() > 1] or result.conditions[:1]
        wide = table.pivot_table(metric, varied, "model", sort=False).reset_index()
        output.print_table(wide.assign(best=result.best["model"]))
    elif len(table):
        output.print_table(table[[name for name in ("model", "epoch", "seconds", *result.metrics) if name in table]])
    if result.conditions and not as_json:
        output.note(f"\nCells are {metric.upper()}.")
    if result.folder:
        output.note(f"Wrote results.csv, figures and report.html to {result.folder}")
    if len(result.failures):
        raise click.exceptions.Exit(1)


def _study(name: str, *own: Any) -> Any:
    """A command that passes the options that were given to the study of that name."""

    def command(data: str, scheduler: str | None, reading: dict[str, Any], as_json: bool, **given: Any) -> None:
        import recsys
        from recsys.studies.api import STUDIES

        with options.cluster(scheduler) as client:
            result = STUDIES[name](
                recsys.load(data, **reading), client=client, **{k: v for k, v in given.items() if v is not None}
            )
        show_study(result, as_json)

    shared = [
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
    for decorate in reversed(shared):
        command = decorate(command)
    return command


study.command(
    "sparsity",
    short_help="Error against density, users and items.",
    help="""
    Thin the training rows to a range of densities, against one fixed test set.

    \b
    Examples:
      recsys study sparsity ml-100k --out sparsity
      recsys study sparsity ml-1m --out block --block 3000,1500 --densities 1%,2%,5% --user-counts 500,3000
""",
)(
    _study(
        "sparsity",
        options.models_option,
        options.listed("--densities", kind=float, help="By default six, up to the highest possible."),
        options.listed("--user-counts", kind=int, help="Numbers of users to try."),
        options.listed("--item-counts", kind=int, help="Numbers of items to try."),
        options.listed("--block", kind=int, metavar="USERS,ITEMS", help="Study only the most active."),
        click.option("--test-size", type=float, help="The test rows' share.  [default: 0.2]"),
        _tune_option,
    )
)

study.command(
    "cold-start",
    short_help="Error for new users and items.",
    help="""
    Reveal more and more ratings of one cohort of newcomers, with and without side information.

    \b
    Example:
      recsys study cold-start ml-100k --out cold --new users --known 0,1,5,20
""",
)(
    _study(
        "cold-start",
        options.models_option,
        options.listed("--new", help="Any of users, items and both.  [default: all three]"),
        options.listed("--known", kind=int, help="Ratings known of each newcomer.  [default: 0,1,2,5,10,20]"),
        click.option("--cohort", type=float, help="The newcomers' share.  [default: 0.2]"),
        _tune_option,
    )
)

study.command(
    "solvers",
    short_help="Error against epochs and time.",
    help="""
    Follow the test error of SGD, ALS and MCMC.

    \b
    Example:
      recsys study solvers ml-100k --out solvers --model mf
""",
)(_study("solvers", _model_option, _by_option))

study.command(
    "ablation",
    short_help="What each feature group adds.",
    help="""
    Add each feature group to the ids, and take each from the whole.

    \b
    Example:
      recsys study ablation ml-100k --out ablation
""",
)(_study("ablation", _model_option, _by_option, _tune_option))


@study.command(short_help="Run the study that a TOML file describes.")
@click.argument("file")
@click.option("--out", "-o", metavar="DIR", help="Instead of the file's `out`.")
@_jobs_option
@options.scheduler_option
@options.json_option
def run(file: str, scheduler: str | None, as_json: bool, **given: Any) -> None:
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
        result = from_toml(file, client=client, **{name: value for name, value in given.items() if value is not None})
    show_study(result, as_json)
