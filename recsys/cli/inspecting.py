"""Commands that look inside a saved model: `explain`, `diagnose` and `export`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from recsys.cli import options, output, saved
from recsys.display import counted
from recsys.errors import InputError


@click.command(short_help="Show the terms of one prediction.")
@click.argument("model")
@click.option("--user", metavar="ID")
@click.option("--item", metavar="ID")
@options.context_option
@click.option("--users", metavar="FILE", help="Features of a user who has no ratings.")
@click.option("--items", metavar="FILE", help="Features of an item that has no ratings.")
@options.json_option
def explain(model: str, user: str | None, item: str | None, as_json: bool, **request: Any) -> None:
    """Show the neighbours' votes, or the biases, features and pairs, which add up to the raw score.

    A ranking model shows the user's earlier items that count most towards this one.

    \b
    Example:
      recsys explain model.recsys --user 196 --item 242
    """
    from recsys.evaluation.capabilities import only_ranks

    fitted = saved.load(model, needs="explain")
    if only_ranks(fitted) and (user is None or item is None or request["context"]):
        raise click.UsageError("a ranking model needs --user and --item, and takes no --context")
    output.show(fitted.explain(user, item, **options.given(request)), as_json)


@click.command(short_help="Show whether a model's MCMC has converged.")
@click.argument("model")
@click.argument("data", required=False)
@click.option("--trace", metavar="FILE", help="Also plot each chain and the burn-in, as .png, .svg or .pdf.")
@options.json_option
def diagnose(model: str, data: str | None, trace: str | None, as_json: bool) -> None:
    """Show R-hat and the effective sample size of the noise, and of the predictions for DATA or for a sample of rows.

    An R-hat of predictions over 1.05 calls for more --epochs.

    \b
    Examples:
      recsys diagnose model.recsys
      recsys diagnose model.recsys test.csv --trace trace.png
    """
    import recsys

    fitted = saved.load(model, needs="diagnostics")
    table = fitted.diagnostics(data)
    if trace:
        recsys.plot_trace(fitted, trace)
    output.show(table.reset_index(), as_json)
    if not as_json:
        chosen = fitted.chosen_
        chains = f"{counted(chosen['chains'], 'chain')} of {counted(chosen['epochs'], 'sweep')}"
        output.note(f"From {chains}, with a burn-in of {chosen['burn_in']:,} and {counted(chosen['draws'], 'draw')}")


def _vectors_or_parameters(model: Any) -> dict[str, Any]:
    """Return the users' and the items' vectors as tables, or the parameters of a model that has only those."""
    try:
        users, items = model.vectors()
    except InputError:
        if not hasattr(model, "tables"):
            raise
        output.note("This model has no vectors of users and items, so these are its parameters")
        return model.tables()
    return {"user_vectors": users.reset_index(), "item_vectors": items.reset_index()}


@click.command(short_help="Write a model's vectors, or its parameters, as tables.")
@click.argument("model")
@click.argument("folder")
@click.option("--parameters", is_flag=True, help="Write every parameter, of every draw, instead of the vectors.")
@click.option("--parquet", is_flag=True, help="Instead of CSV.")
@options.json_option
def export(model: str, folder: str, parameters: bool, parquet: bool, as_json: bool) -> None:
    """Write a vector for each user and each item into FOLDER, which must be new or empty.

    The dot product of two vectors is the pair's score. A model that has no such vectors writes its parameters.

    \b
    Examples:
      recsys export model.recsys vectors/
      recsys export model.recsys parameters/ --parameters
    """
    from recsys.io.writing import write_table

    target = Path(folder)
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{folder} exists already; name a new folder")
    fitted = saved.load(model)
    if parameters or saved.is_tag_model(fitted):
        saved.require_method(fitted, "tables", model)
        tables = fitted.tables()
    else:
        tables = _vectors_or_parameters(fitted)
    target.mkdir(parents=True, exist_ok=True)
    ending = "parquet" if parquet else "csv"
    files = {str(target / f"{name}.{ending}"): table for name, table in tables.items()}
    for path, table in files.items():
        write_table(path, table)
    if as_json:
        output.print_json({"files": list(files)})
    else:
        output.note("Wrote " + ", ".join(files))
