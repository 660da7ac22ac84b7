"""Options that several commands share."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]


class Listed(click.ParamType):
    """Values separated by commas."""

    name = "list"

    def __init__(self, kind: type = str) -> None:
        self.kind = kind

    def convert(self, value: Any, param: Any, ctx: Any) -> list[Any]:
        if not isinstance(value, str):
            return value
        parts = [part.strip() for part in value.split(",")]
        try:
            return [self.kind(part) for part in parts if part]
        except ValueError:
            numbers = "whole numbers" if self.kind is int else "numbers"
            self.fail(f"{value!r} is not a list of {numbers} separated by commas", param, ctx)


def _joined(ctx: Any, param: Any, lists: tuple[list[Any], ...]) -> list[Any] | None:
    return [item for items in lists for item in items] if lists else None


def listed(*names: str, kind: type = str, **attributes: Any) -> Decorator:
    """Return an option that takes values separated by commas, and may be repeated. It is None if not given."""
    return click.option(*names, type=Listed(kind), multiple=True, callback=_joined, **attributes)


def assignments(ctx: Any, param: Any, texts: tuple[str, ...]) -> dict[str, str] | None:
    """Turn the values of a repeated NAME=VALUE option into a dict, or None if there are none."""
    for text in texts:
        if "=" not in text:
            raise click.BadParameter(f"{text!r} is not NAME=VALUE")
    return dict(text.split("=", 1) for text in texts) or None


def given(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that were given, so that the library's own defaults serve for the rest."""
    return {name: value for name, value in values.items() if value is not None}


def stacked(decorators: Sequence[Decorator]) -> Decorator:
    """Return one decorator that does what these do when written one above the other."""

    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _role(ctx: Any, param: Any, name: str | None) -> str | bool | None:
    """Turn "none" into False, which says that no column plays the role."""
    return False if name is not None and name.lower() in ("", "none") else name


def _separator(ctx: Any, param: Any, text: str | None) -> str | None:
    return "\t" if text in ("\\t", "tab") else text


def _markers(ctx: Any, param: Any, texts: tuple[str, ...]) -> list[str] | None:
    return list(texts) or None


# Options of `recsys.load`: those about the file, and those about the roles of its columns.
_FILE = {
    "format": click.option(
        "--format", help="table, adjacency, libfm, libffm, criteo, avazu or tags; by default recognised."
    ),
    "separator": click.option(
        "--separator",
        "--sep",
        callback=_separator,
        help="Between cells; by default recognised.",
    ),
    "encoding": click.option("--encoding", help="Of the text, if not UTF-8."),
    "header": click.option("--header/--no-header", default=None, help="Whether the first row names the columns."),
    "quoted": click.option("--quoted/--no-quoted", default=None, help="Whether a double quote can enclose a cell."),
    "sheet": click.option("--sheet", help="Of a workbook that has several."),
    "decimal": click.option("--decimal", help="The decimal mark, where 1,234 leaves doubt."),
    "date_format": click.option("--date-format", help="Such as %d/%m/%Y, where 01/02/2020 leaves doubt."),
    "users": click.option("--users", metavar="FILE", help="A table of the users' features."),
    "users_key": click.option("--users-key", metavar="COLUMN", help="The column of ids in --users."),
    "users_sheet": click.option("--users-sheet", metavar="SHEET", help="The sheet of --users, if it has several."),
    "items": click.option("--items", metavar="FILE", help="A table of the items' features and titles."),
    "items_key": click.option("--items-key", metavar="COLUMN", help="The column of ids in --items."),
    "items_sheet": click.option("--items-sheet", metavar="SHEET", help="The sheet of --items, if it has several."),
}
# Rows to predict are never dropped, so these are only for rows with targets.
_DROPPING = {
    "not_rated": click.option(
        "--not-rated",
        multiple=True,
        callback=_markers,
        metavar="TARGET",
        help="Drop the rows with this target, such as -1 or 99. May be repeated.",
    ),
    "drop_incomplete": click.option(
        "--drop-incomplete", is_flag=True, default=None, help="Drop the rows that lack an id or the target."
    ),
}
_ROLES = {
    **{
        role: click.option(
            f"--{role}",
            metavar="COLUMN",
            callback=_role,
            help=f"The {role} column: a name, a position from 0 if there is no header, or none.",
        )
        for role in ("user", "item", "target", "time", "weight", "tag")
    },
    "context": listed("--context", metavar="COLUMNS", help="Further columns to use as features."),
    "types": click.option(
        "--type",
        "types",
        multiple=True,
        callback=assignments,
        metavar="COLUMN=TYPE",
        help="category, multi, number (binned), real, date or label.",
    ),
    "scale": click.option(
        "--scale", type=Listed(float), metavar="LOW,HIGH", help="The rating scale, if wider than the data."
    ),
    "groups": click.option("--groups", metavar="FILE", help="libFM's file of each feature's group."),
}


def _gathered(options: Mapping[str, Decorator]) -> Decorator:
    """Return a decorator that adds the options, and passes those that were given as one argument, `reading`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gather(**arguments: Any) -> Any:
            reading = given({name: arguments.pop(name) for name in options})
            return command(reading=reading, **arguments)

        return stacked(list(options.values()))(gather)

    return decorate


item_table_options = _gathered({name: _FILE[name] for name in ("items", "items_key", "items_sheet", "encoding")})
file_options = _gathered(_FILE)
labelled_file_options = _gathered(_FILE | _DROPPING)
data_options = _gathered(_FILE | _DROPPING | _ROLES)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
scheduler_option = click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
seed_option = click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="Fixes the splits.")
models_option = listed(
    "--models",
    metavar="NAMES",
    help="Such as baseline,user-knn,mf-als,fm-ids,fm:rank=8:epochs=50; or import paths, whose code is run, "
    "such as mymodels.Mean:damping=3,surprise.SVD.",
)
top_option = click.option(
    "--top", type=click.IntRange(1), metavar="N", help="Judge top-N lists instead of predictions; on a log, 10."
)
out_option = click.option(
    "-o", "--out", "--output", metavar="FILE", help="A .csv, .tsv, .csv.gz or .parquet file, instead of stdout."
)
order_option = click.option(
    "--order",
    type=click.Choice(["best", "prediction"]),
    help="For a rating model: what a user is likely to choose and like, or by predicted rating alone.  [default: best]",
)
context_option = click.option(
    "--context", multiple=True, callback=assignments, metavar="COLUMN=VALUE", help="May be repeated."
)


def require_output(out: str | None, reading: dict[str, Any], *inputs: str | None) -> None:
    """Refuse, before any work, an output that cannot be written or that is one of the command's inputs."""
    from recsys.files import require_writable
    from recsys.io.download import find_local

    if out is None:
        return
    downloaded = [find_local(source) for source in inputs if source and not Path(source).exists()]
    side_files = [reading.get(name) for name in ("users", "items", "groups")]
    require_writable(out, [*inputs, *downloaded, *side_files])


def file_part(reading: dict[str, Any]) -> dict[str, Any]:
    """Return the options that also apply to a second file, which is read by the first one's roles."""
    return {name: value for name, value in reading.items() if name in _FILE | _DROPPING}


def side_tables(reading: dict[str, Any]) -> dict[str, Any]:
    """Return the tables of --users and --items, for those that were given."""
    from recsys.io.sides import given_sides

    return given_sides(reading)


@contextmanager
def cluster(address: str | None) -> Iterator[Any]:
    """Connect to the Dask scheduler at an address, if there is one, and give its client or None."""
    if address is None:
        yield None
        return
    from recsys.cluster.tasks import connect

    with connect(address) as client:
        yield client
