"""Reading cells as numbers, with a decimal point or a decimal comma."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from recsys.arrays import lookup
from recsys.io.cells.faults import AmbiguousError, bad_cell, refuse_cells
from recsys.io.cells.labels import texts

_TRUTH = dict.fromkeys(["true", "t", "yes", "y"], "1") | dict.fromkeys(["false", "f", "no", "n"], "0")
_MINUS_SIGN = "\N{MINUS SIGN}"
_NUMBER_OBJECTS = ("integer", "floating", "mixed-integer-float", "decimal")  # as `infer_dtype` calls them

# pandas hands these patterns to Python's engine or to Arrow's, by its version. They hold the characters
# themselves, since Arrow has no \u escapes, and [0-9], since the two disagree on what \d is.
_SPACES = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
_GROUP_MARKS = f"'{_SPACES}"
_CURRENCIES = "$€£¥₹₩₽"
_EXPONENT = "(?:[eE][-+]?[0-9]+)?"


def _grouped(thousands: str, decimal: str) -> str:
    """Return the pattern of a number whose digits are grouped in threes, such as 1,234.5."""
    return f"[-+]?[1-9][0-9]{{0,2}}(?:[{thousands}{_GROUP_MARKS}][0-9]{{3}})+(?:[{decimal}][0-9]*)?"


_NUMBER = {  # by its decimal mark
    ".": rf"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+){_EXPONENT}|{_grouped(',', '.')}",
    ",": f"[-+]?[0-9]*,[0-9]+{_EXPONENT}|{_grouped('.', ',')}|[-+]?[0-9]+",
}
_OTHER_MARK = {".": ",", ",": "."}

# Text is stray if there are this many distinct numbers for each distinct word, and it fills few rows.
_NUMBERS_PER_STRAY_WORD = 10
MAX_STRAY_SHARE = 0.05


def is_numeric(column: pd.Series) -> bool:
    """Return whether a column is stored as numbers or booleans."""
    return column.dtype.kind in "iufb"


def _needs_parsing(column: pd.Series) -> bool:
    """Return whether a column holds text. Numbers that are stored as objects have no decimal mark to mistake."""
    if column.dtype == object:
        return pd.api.types.infer_dtype(column) not in _NUMBER_OBJECTS
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _needs_parsing(column.dtype.categories.to_series())
    return not is_numeric(column)


def _without_currency(text: pd.Series) -> pd.Series:
    """Return amounts without their currency's sign. In two currencies they cannot be compared, and stay text."""
    priced = text[text.str.contains(f"[{_CURRENCIES}]").to_numpy(bool)]
    if not len(priced):
        return text
    sign = next(character for character in priced.iloc[0] if character in _CURRENCIES)
    return text.str.replace(f"^([-+]?)[{sign}][{_SPACES}]*|[{_SPACES}]*[{sign}]$", r"\1", regex=True)


def _parsed(text: pd.Series, decimal: str) -> np.ndarray:
    ungrouped = text.str.replace(f"[^-+0-9eE{decimal}]", "", regex=True)
    return ungrouped.str.replace(",", ".").to_numpy(object).astype(np.float64)


class Numerals(NamedTuple):
    """A column of text, and which of its distinct values are numbers under each decimal mark."""

    column: pd.Series
    codes: np.ndarray  # (rows,) as in `Texts`
    text: pd.Series
    fits: dict[str, np.ndarray]  # for each mark, a mask over `text`

    @classmethod
    def of(cls, column: pd.Series, truth: bool = False) -> Numerals:
        codes, text = texts(column)
        text = _without_currency(text.str.replace(_MINUS_SIGN, "-"))
        if truth:
            text = text.str.lower().replace(_TRUTH)
        fits = {mark: text.str.fullmatch(f"(?:{pattern})").to_numpy(bool) for mark, pattern in _NUMBER.items()}
        return cls(column, codes, text, fits)

    @property
    def are_numbers(self) -> bool:
        """Whether one mark reads every cell."""
        return any(fits.all() for fits in self.fits.values())

    def _rows(self, chosen: np.ndarray) -> np.ndarray:
        return lookup(chosen, self.codes, False)

    def _has(self, pattern: str) -> np.ndarray:
        return self.text.str.contains(pattern).to_numpy(bool)

    def refuse_two_readings(self, marks: str, reason: str = "") -> None:
        """Refuse any cell with one of these marks, such as 1,250, whose value depends on which is the decimal one."""
        is_doubtful = self.fits["."] & self.fits[","] & self._has(f"[{marks}]")
        if is_doubtful.any():
            problem = f"may have a decimal mark or a thousands separator{reason}; set decimal to ',' or '.'"
            raise AmbiguousError(bad_cell(self.column, self._rows(is_doubtful), problem))

    def decimal(self, declared: str | None = None) -> str | None:
        """Return the one mark that reads every cell, or None if no cell has a mark. `declared` wins if it does."""
        if declared and self.fits[declared].all():
            return declared
        if self.fits["."].all() and self.fits[","].all():
            self.refuse_two_readings(",")
            return "." if self._has(r"\.").any() else None
        needs_point = (self.fits["."] & ~self.fits[","]).any()
        mark = "," if (self.fits[","] & ~self.fits["."]).any() and not needs_point else "."
        refuse_cells(self.column, self._rows(~self.fits[mark]), "fails to read as a number")
        return mark

    def values(self, decimal: str | None) -> np.ndarray:
        """Return the numbers, read with a settled mark, or with None if the training cells had none.

        A cell that only the other mark can read has one meaning all the same. It casts doubt on the cells
        that have two, so these are then refused: no cell's value ever depends on its neighbours.
        """
        mark = decimal or "."
        is_other = ~self.fits[mark]
        if decimal is None and not (self.fits["."] & ~self.fits[","]).any():
            self.refuse_two_readings(",")
        if not is_other.any():
            return lookup(_parsed(self.text, mark), self.codes, np.nan)

        other = _OTHER_MARK[mark]
        refuse_cells(self.column, self._rows(is_other & ~self.fits[other]), "fails to read as a number")
        self.refuse_two_readings(".,", f", since {self.text[is_other].iloc[0]!r} is not spelt as in training")
        values = np.empty(len(self.text))
        values[is_other] = _parsed(self.text[is_other], other)
        values[~is_other] = _parsed(self.text[~is_other], mark)
        return lookup(values, self.codes, np.nan)

    def stray_text(self) -> np.ndarray:
        """Return a mask of the few words among many different numbers. In any other column it marks nothing."""
        is_number = self.fits["."] | self.fits[","]
        is_word = self._rows(~is_number)
        mostly_numbers = is_number.sum() >= _NUMBERS_PER_STRAY_WORD * (~is_number).sum()
        if mostly_numbers and is_word.mean() <= MAX_STRAY_SHARE:
            return is_word
        return np.zeros_like(is_word)


class Numbers(NamedTuple):
    """A column's numbers, and the decimal mark that its text showed, if any."""

    values: np.ndarray
    decimal: str | None


def _finite(column: pd.Series, values: np.ndarray) -> np.ndarray:
    refuse_cells(column, np.isinf(values), "lies outside the finite numbers")
    return values


def numbers(column: pd.Series, decimal: str | None = None, *, truth: bool = False) -> np.ndarray:
    """Return the cells as float64, with NaN for missing ones.

    Args:
        column: Numbers, or text that spells them.
        decimal: The mark that `settle_numbers` found in the training cells.
        truth: Whether true/false, yes/no and their initials count as 1/0.
    """
    if _needs_parsing(column):
        return _finite(column, Numerals.of(column, truth).values(decimal))
    return _finite(column, column.to_numpy(np.float64, na_value=np.nan))


def settle_numbers(column: pd.Series, declared: str | None = None, *, truth: bool = False) -> Numbers:
    """Find a column's decimal mark, and read the column with it.

    Raises:
        AmbiguousError: If both marks read every cell, as different numbers, and none is `declared`.
    """
    if not _needs_parsing(column):
        return Numbers(numbers(column), declared)
    numerals = Numerals.of(column, truth)
    decimal = numerals.decimal(declared)
    return Numbers(_finite(column, numerals.values(decimal)), decimal)
