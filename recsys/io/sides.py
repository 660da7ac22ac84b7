"""User and item tables, together with where they came from and what the caller said about them."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from recsys.errors import InputError
from recsys.io.tables import read_side

SIDES = ("users", "items")
SIDE_OPTIONS = ("users_key", "users_sheet", "items_key", "items_sheet")


class SideTableError(InputError):
    """The fault lies in a side table, and not in the file of rows."""


@dataclass(frozen=True, eq=False)
class SideTable:
    """A user or item table on its way to a `Dataset`."""

    table: Any  # a frame, or whatever else the caller gave that is not a path
    file: str | None = None
    key: str | None = None  # the column of ids, if the caller chose it

    @classmethod
    def of(cls, table: Any, side: str, options: Mapping[str, Any] | None = None) -> SideTable:
        """Return the table of "users" or of "items". A path is read as the options of `load` say."""
        if isinstance(table, SideTable):
            return table
        options = options or {}
        chosen_key = options.get(f"{side}_key")
        key = None if chosen_key is None else str(chosen_key)
        sheet = options.get(f"{side}_sheet")
        if isinstance(table, str | os.PathLike):
            quoted = options.get("quoted")
            frame = read_side(table, side, options.get("encoding"), format="table", sheet=sheet, quoted=quoted)
            return cls(frame, file=os.fspath(table), key=key)
        if sheet is not None:
            raise InputError(f"{side}_sheet needs the path of a workbook as {side}")
        return cls(table, key=key)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Report any `InputError` as this table's, under the name of its file if it has one."""
        try:
            yield
        except SideTableError:
            raise
        except InputError as error:
            raise SideTableError(f"{self.file}: {error}" if self.file else str(error)) from None


def given_sides(options: Mapping[str, Any]) -> dict[str, SideTable]:
    """Return the side tables that the options of `load` give, as `users` and `items`."""
    for name in SIDE_OPTIONS:
        side = name.partition("_")[0]
        if name in options and side not in options:
            raise InputError(f"{name} has no effect without {side}")
    return {side: SideTable.of(options[side], side, options) for side in SIDES if side in options}
