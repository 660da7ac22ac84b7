"""Checking that the later chunks of a stream, or a cluster's partitions, bear out the types of the first."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from recsys.data.column_types import ColumnTyper
from recsys.data.dataset import Dataset
from recsys.errors import InputError
from recsys.io import cells
from recsys.io.names import plain

_SAMPLE_ROWS = 2000
_MEASURED_KINDS = ("number", "real", "date")  # whose bins or scale come from the first chunk


def _has_values(column: pd.Series) -> bool:
    if cells.is_numeric(column) or cells.has_lists(column):
        return bool(column.notna().any())
    return len(cells.texts(column).values) > 0


def _would_misread(kind: str, later_kind: str) -> bool:
    """Return whether cells of one kind lose their meaning as another. Categories that look like numbers lose none."""
    return (kind, later_kind) in (("number", "category"), ("number", "multi"), ("category", "multi"))


@dataclass(frozen=True)
class GuessedTypes:
    """What the first chunk suggested about the feature columns, beyond what the caller declared."""

    kinds: dict[str, str]
    empty: list[str]  # the columns whose type, bins or scale had no value to go by

    @classmethod
    def of(cls, first: Dataset, declared: Mapping[str, str]) -> GuessedTypes:
        """Return the guesses about a first chunk, given the `types` option."""
        settled = set(map(plain, declared))
        kinds = first.schema.kinds("context")
        guessed = {name: kind for name, kind in kinds.items() if plain(name) not in settled}
        need_values = [name for name, kind in kinds.items() if name in guessed or kind in _MEASURED_KINDS]
        return cls(guessed, empty=[name for name in need_values if not _has_values(first.frame[name])])

    def require_in(self, later: Dataset) -> None:
        """Refuse a chunk in which a column plainly has another type, or has its first values."""
        for name in self.empty:
            if _has_values(later.frame[name]):
                raise InputError(
                    f"column {name!r} is empty in the first chunk, which settles types and bins; move some rows that "
                    "have it to the top or, if it is no number or date, declare its type with the types option"
                )
        typer = ColumnTyper(decimal=later.schema.decimal, date_format=later.schema.date_format)
        step = len(later) // _SAMPLE_ROWS + 1
        for name, kind in self.kinds.items():
            sample = later.frame[name].iloc[::step]
            if cells.is_numeric(sample) or not _has_values(sample):
                continue
            try:
                later_kind = typer.inferred(sample).kind
            except InputError:  # the stored reading may settle the doubt, and will otherwise refuse the cell
                continue
            if _would_misread(kind, later_kind):
                raise InputError(
                    f"column {name!r} looks like the type {later_kind!r} here, but like {kind!r} in the first chunk; "
                    "declare its type with the types option"
                )
