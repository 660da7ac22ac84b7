"""Terms that act on a row from outside of the factorization."""

from __future__ import annotations

from typing import ClassVar, Protocol, Self

import numpy as np
import pandas as pd

from recsys.data.ids import Vocabulary
from recsys.encoding.rows import Rows
from recsys.kernels.jit import Array
from recsys.storage.record import Contents, Record


class Offset(Protocol):
    """A term that is the same in every draw. Scoring, lists, explanations and files know it only by this."""

    name: ClassVar[str]  # its folder in a model file
    is_trained: ClassVar[bool]  # whether the factors were fitted with it in the score, or it was measured afterwards

    def of(self, rows: Rows) -> tuple[Array, Array]:
        """Return what it adds to each row's score, and to the variance of that score."""

    def cut_scales(self, rows: Rows) -> Array | None:
        """Return what it multiplies each row's cut points by, if anything."""
        return None

    def explain(self, row: Rows) -> list[tuple[str, str, float]]:
        """Return the (term, kind, contribution) that it adds to the explanation of one row, if any."""

    def vectors(self, block: int, index: Array) -> Array:
        """Return (entities, k) vectors whose products, a user's with an item's, give the part that varies by item."""
        return np.zeros((len(index), 0), np.float32)

    def after_fold_in(self, sizes: list[int], index: Array, weight: Array) -> Self:
        """Return it for blocks of these `sizes`, once row r has taught entity `index[r, b]` with `weight[r, b]`."""
        return self

    def tables(self, ids: list[Vocabulary], unit: float) -> dict[str, pd.DataFrame]:
        """Return its parameters for export, where a score of 1 is `unit` in the target's terms."""

    def contents(self) -> Contents: ...

    @classmethod
    def read(cls, record: Record, sizes: list[int]) -> Self:
        """Read it for blocks of these `sizes`."""
