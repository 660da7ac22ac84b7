"""Commands that make lists from a saved model: `recommend` and `similar`."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import click

from recsys.cli import options, output, saved
from recsys.cli.rules import RuleReader, ids_option, rule_options
from recsys.display import counted

if TYPE_CHECKING:
    import pandas as pd


_count_option = click.option("-n", type=click.IntRange(1), default=10, show_default=True, help="How many.")


def _user_ids(model: Any, texts: tuple[str, ...]) -> list[str]:
    """Return the users that --user names. A comma separates ids, unless it is part of a known one."""
    from recsys.data.schema import USER

    known = model.training_.entities.ids[USER]
    ids = []
    for text in texts:
        is_known = known.find([text])[0] >= 0
        ids += [text] if is_known else text.split(",")
    return ids


def _is_any_given(request: dict[str, Any]) -> bool:
    return any(value not in (None, ()) for value in request.values())


def _posts(model: Any, users: list[str], items: tuple[str, ...], path: str | None, reading: dict[str, Any]) -> Any:
    """Return the posts to be tagged: each of the users with each of the items, or the rows of a file."""
    from recsys.data.loading import load_like

    if users and items and not path:
        return [{"user": user, "item": item} for user in users for item in items]
    if path and not users and not items:
        return load_like(path, model.training_.schema, labelled=False, **reading)
    raise click.UsageError("give either --user and --item, or --posts")


def _recommend_on_cluster(model: Any, ids: list[str], request: dict[str, Any], *, scheduler: str, out: str) -> None:
    from recsys.cluster.scoring import recommend as recommend_there

    with options.cluster(scheduler) as client:
        count = recommend_there(model, ids or None, out, client=client, **request)
    output.note(f"Wrote {counted(count, 'row')} to {out}")


def _show_lists(lists: pd.DataFrame, out: str | None, as_json: bool) -> None:
    if out is None and not as_json and sys.stdout.isatty():
        output.print_table(lists)
    else:
        output.emit([lists], out, as_json)


@click.command(short_help="List the best items for users, or the best tags for a post.")
@click.argument("model")
@click.option(
    "--user",
    "ids",
    multiple=True,
    metavar="ID",
    help="One or several. By default, those of --users, or else everyone.",
)
@ids_option("--basket", help="The items of a visitor who has no id, the latest last.")
@_count_option
@options.context_option
@rule_options
@click.option("--include-seen", is_flag=True, help="Also offer what the user has already had.")
@options.order_option
@click.option("--fold-in", metavar="FILE", help="Ratings or events since training, to take into account.")
@click.option("--item", "tagged", multiple=True, metavar="ID", help="For a tag model: an item to be tagged.")
@click.option("--posts", metavar="FILE", help="For a tag model: a table of users and the items to be tagged.")
@options.out_option
@options.scheduler_option
@options.file_options
@options.json_option
def recommend(
    model: str,
    ids: tuple[str, ...],
    basket: tuple[str, ...],
    n: int,
    include_seen: bool,
    fold_in: str | None,
    tagged: tuple[str, ...],
    posts: str | None,
    out: str | None,
    scheduler: str | None,
    reading: dict[str, Any],
    as_json: bool,
    **request: Any,
) -> None:
    """List the best unseen items: as a table on a terminal, and otherwise as CSV.

    \b
    Examples:
      recsys recommend model.recsys --user 196 --user 22 -n 10 --context device=tv
      recsys recommend model.recsys --users new_users.csv -o lists.csv
      recsys recommend shop.recsys --basket 1,260 --candidates stock.txt --where price=..20 --max-per brand=2
      recsys recommend tags.recsys --user 2 --item 52 -n 5
    """
    if basket and (ids or scheduler or "users" in reading or request["order"]):
        raise click.UsageError("--basket is one visitor's, and takes none of --user, --users, --order and --scheduler")
    out_file = None if scheduler else out
    options.require_output(out_file, reading, model, fold_in, posts)
    wants_tags = bool(tagged or posts)
    fitted = saved.load(model, needs="recommend_tags" if wants_tags else "recommend")
    users = _user_ids(fitted, ids)
    sides = options.side_tables(reading)
    if wants_tags:
        if _is_any_given(request) or sides or basket or include_seen or fold_in or scheduler:
            raise click.UsageError("a tag model takes only --user and --item, or --posts, with -n, -o and --json")
        _show_lists(fitted.recommend_tags(_posts(fitted, users, tagged, posts, reading), n=n), out, as_json)
        return

    if fold_in:
        saved.require_method(fitted, "fold_in", model)
        fitted, _ = saved.folded(fitted, fold_in, reading)
    reader = RuleReader(
        training=fitted.training_, side_rows=sides.get("items"), encoding=reading.get("encoding"), out=out_file
    )
    request = reader.arguments(request) | sides | {"n": n, "exclude_seen": not include_seen}
    if basket:
        _show_lists(fitted.recommend_for(reader.items(basket, "--basket"), **request), out, as_json)
    elif not scheduler:
        _show_lists(fitted.recommend(users or None, **request), out, as_json)
    elif out and not as_json:
        _recommend_on_cluster(fitted, users, request, scheduler=scheduler, out=out)
    else:
        raise click.UsageError("--scheduler needs -o FOLDER, without --json")


@click.command(short_help="List the nearest items to an item, or users to a user.")
@click.argument("model")
@ids_option("--item", "item_ids", help="The items whose neighbours are listed.")
@click.option("--user", "user_ids", multiple=True, metavar="ID", help="One or several.")
@_count_option
@rule_options
@options.out_option
@options.item_table_options
@options.json_option
def similar(
    model: str,
    item_ids: tuple[str, ...],
    user_ids: tuple[str, ...],
    n: int,
    out: str | None,
    reading: dict[str, Any],
    as_json: bool,
    **request: Any,
) -> None:
    """List the nearest items to each --item, or the nearest users to each --user.

    A new item is compared with the others by its row in --items.

    \b
    Examples:
      recsys similar model.recsys --item 50
      recsys similar shop.recsys --item stock.txt --candidates stock.txt --max-per brand=2 -o similar.csv
    """
    if bool(item_ids) == bool(user_ids):
        raise click.UsageError("give either --item or --user")
    if user_ids and (_is_any_given(request) or reading):
        raise click.UsageError("--user takes only -n, -o and --json; the other options are for --item")
    options.require_output(out, reading, model)
    fitted = saved.load(model, needs="similar_items")
    if user_ids:
        nearest = fitted.similar_users(_user_ids(fitted, user_ids), n)
    else:
        side_rows = options.side_tables(reading).get("items")
        reader = RuleReader(training=fitted.training_, side_rows=side_rows, encoding=reading.get("encoding"), out=out)
        nearest = fitted.similar_items(reader.items(item_ids, "--item"), n, **reader.arguments(request))
    if out is None:
        output.show(nearest, as_json)
    else:
        output.emit([nearest], out, as_json)
