"""`recsys fold-in`."""

from __future__ import annotations

from typing import Any

import click

from recsys.cli import options, output, saved
from recsys.display import counted


@click.command("fold-in", short_help="Add later events or ratings to a saved model.")
@click.argument("model")
@click.argument("data", required=False)
@click.option(
    "-o", "--out", "--output", required=True, metavar="MODEL", help="The model file to write; it may be MODEL."
)
@options.labelled_file_options
@options.json_option
def fold_in(model: str, data: str | None, out: str, reading: dict[str, Any], as_json: bool) -> None:
    """Take in the rows of DATA, of new or known users and items, without training again.

    DATA is read as the training rows were. Give only rows that the model does not have yet, or they count twice.
    Without DATA, only the side rows of --users and --items are added. An item that has only a side row is
    offered when --candidates names it.

    \b
    Examples:
      recsys fold-in shop.recsys today.csv --items products.csv -o updated.recsys
      recsys fold-in shop.recsys --items new_products.csv -o shop.recsys
    """
    if data is None and not reading.keys() & {"users", "items"}:
        raise click.UsageError("give DATA, --users or --items")
    options.require_output(out, reading, data)
    fitted = saved.load(model, needs="fold_in")
    updated, rows = saved.folded(fitted, data, reading)
    updated.save(out)

    users_before, items_before = fitted.training_.shape
    users, items = updated.training_.shape
    new_users, new_items = users - users_before, items - items_before
    if as_json:
        output.print_json({"file": out, "rows": rows, "new_users": new_users, "new_items": new_items})
    elif data is None:
        output.note(f"Added the side rows\nSaved it to {out}")
    else:
        added = f"{counted(new_users, 'new user')} and {counted(new_items, 'new item')}"
        output.note(f"Folded in {counted(rows, 'row')}, with {added}\nSaved it to {out}")
