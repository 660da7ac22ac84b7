"""The options that say which items a list may hold, and how their text becomes the library's arguments."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from recsys.cli import options

if TYPE_CHECKING:
    import pandas as pd

    from recsys.data.ids import Vocabulary
    from recsys.data.item_table import ItemColumn
    from recsys.models.training_data import TrainingData

_RANGE_MARK = ".."
_COMPARISONS = ("<", ">", "!", "~")


def _conditions(ctx: Any, param: Any, texts: tuple[str, ...]) -> dict[str, list[str]] | None:
    """Gather the texts that --where gives for each column."""
    conditions = defaultdict(list)
    for text in texts:
        name, _, value = (part.strip() for part in text.partition("="))
        # Columns are matched without their punctuation, so brand!=Acme would otherwise be read as brand=Acme.
        if not name or not value or name.endswith(_COMPARISONS):
            raise click.BadParameter(f"{text!r} is not like genres=Comedy,Drama, year=1990..1999 or price=..20")
        conditions[name].append(value)
    return dict(conditions) or None


def _caps(ctx: Any, param: Any, texts: tuple[str, ...]) -> dict[str, int] | None:
    caps = options.assignments(ctx, param, texts) or {}
    for name, cap in caps.items():
        if not cap.strip().isdecimal() or int(cap) < 1:
            raise click.BadParameter(f"{name} needs a whole number from 1, not {cap!r}")
    return {name: int(cap) for name, cap in caps.items()} or None


def ids_option(*names: str, help: str) -> options.Decorator:
    """Return an option that takes ids separated by commas, or a file of them, and may be repeated."""
    return click.option(*names, multiple=True, metavar="IDS|FILE", help=help)


rule_options = options.stacked(
    [
        ids_option("--candidates", help="The items to choose among. A file of users and items gives each their own."),
        ids_option("--exclude", help="Items to leave out. A file of users and items gives each their own."),
        click.option(
            "--where",
            multiple=True,
            callback=_conditions,
            metavar="COLUMN=VALUES",
            help="What an item must have, such as genres=Comedy,Drama, year=1990..1999 or price=..20. May be repeated.",
        ),
        click.option(
            "--max-per",
            multiple=True,
            callback=_caps,
            metavar="COLUMN=N",
            help="The most items of a list with the same value, such as brand=2. May be repeated.",
        ),
        click.option("--min-ratings", type=click.IntRange(0), help="Leave out items that fewer users have had."),
    ]
)


def _is_among(text: str, known: Vocabulary) -> bool:
    return bool(known.find([text])[0] >= 0)


def _split(text: str) -> list[str]:
    return [part.strip() for part in text.split(",") if part.strip()]


def _rule(name: str, texts: list[str], column: ItemColumn | None) -> Any:
    """Return the values, or the range, that --where gives for a column. A value that some item has is taken whole."""
    from recsys.lists.item_rules import Between

    values = []
    for text in texts:
        if column is not None and not column.is_quantity and _is_among(text, column.groups.values):
            values.append(text)
        elif _RANGE_MARK not in text:
            values += _split(text)
        elif len(texts) == 1:
            low, _, high = text.partition(_RANGE_MARK)
            return Between(low.strip() or None, high.strip() or None)
        else:
            raise click.UsageError(f"--where takes one range for {name}, with both its ends, as {name}=LOW..HIGH")
    return values


@dataclass(frozen=True, kw_only=True)
class RuleReader:
    """Reads the options of one command by what its model knows, since an id or a value may itself hold a comma."""

    training: TrainingData
    side_rows: Any  # those of --items
    encoding: str | None
    out: str | None  # the command's output, which must not be one of the files that are read

    def _id_or_path(self, text: str) -> str | Path:
        from recsys.lists.id_files import has_known_item, looks_like_a_file

        if has_known_item([text], self.training.entities):
            return text
        return Path(text) if looks_like_a_file(text) else text

    def _sources(self, text: str) -> list[str | Path]:
        """Return the ids and the files in one value of an option."""
        from recsys.lists.id_files import has_known_item

        is_whole = has_known_item([text], self.training.entities) or os.path.isfile(text)
        return [self._id_or_path(part) for part in ([text] if is_whole else _split(text))]

    def items(self, texts: Sequence[str], option: str) -> pd.DataFrame | None:
        """Return the items, or the (user, item) pairs, that an option names, in order; None if it was not given."""
        import pandas as pd

        from recsys.lists.given_ids import items_or_pairs

        if not texts:
            return None
        sources = [source for text in texts for source in self._sources(text)]
        files = [str(source) for source in sources if isinstance(source, Path)]
        if not files:
            return pd.DataFrame({"item": sources}, dtype=object)
        options.require_output(self.out, {}, *files)
        schema, catalog = self.training.schema, self.training.entities
        tables = [
            items_or_pairs(source if isinstance(source, Path) else [source], schema, catalog, encoding=self.encoding)
            for source in sources
        ]
        table = pd.concat([table.astype(object) for table in tables if table is not None], ignore_index=True)
        table = table.infer_objects()
        if "user" in table and table["user"].isna().any():
            raise click.UsageError(f"{option} takes either items or (user, item) pairs, and every pair needs a user")
        return table

    def _where(self, conditions: dict[str, list[str]]) -> dict[str, Any]:
        from recsys.io.names import find_column
        from recsys.lists.request import Request

        request = Request.of(self.training.schema, self.training.entities, [], items=self.side_rows)
        columns = request.item_table.columns
        return {
            name: _rule(name, texts, columns.get(find_column(columns, name) or name))
            for name, texts in conditions.items()
        }

    def arguments(self, request: dict[str, Any]) -> dict[str, Any]:
        """Return the keyword arguments for the options that were given, among them those of `rule_options`."""
        read = {
            "candidates": self.items(request["candidates"], "--candidates"),
            "exclude": self.items(request["exclude"], "--exclude"),
            "where": request["where"] and self._where(request["where"]),
            "items": self.side_rows,
        }
        return options.given(request | read)
