"""How widely each user spreads their ratings.

Some people give nothing but 3 and 4, and others nothing but 1 and 5. The ordered probit therefore multiplies its cut
points by a scale for each user: the larger it is, the more a score must change before the rating does.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from recsys.data.ids import Vocabulary
from recsys.data.schema import USER
from recsys.encoding.rows import Rows
from recsys.kernels.jit import Array
from recsys.solvers.state.offsets import Offset
from recsys.storage.record import Contents, Record

_WIDEST_RATIO = 1e6  # of a scale to 1, in a file


@dataclass(frozen=True, eq=False)
class UserScales(Offset):
    """The posterior mean of each user's scale. A new or folded-in user has 1."""

    name: ClassVar[str] = "user_scales"
    is_trained: ClassVar[bool] = True

    scale: Array  # (users,)

    def of(self, rows: Rows) -> tuple[Array, Array]:
        shift, variance = np.zeros((2, len(rows)), np.float32)
        return shift, variance

    def cut_scales(self, rows: Rows) -> Array:
        user = rows.index[:, USER]
        return np.where(user < len(self.scale), self.scale.take(user, mode="clip"), np.float32(1))

    def explain(self, row: Rows) -> list[tuple[str, str, float]]:
        return []

    def after_fold_in(self, sizes: list[int], index: Array, weight: Array) -> UserScales:
        return UserScales(np.pad(self.scale, (0, sizes[USER] - len(self.scale)), constant_values=1))

    def tables(self, ids: list[Vocabulary], unit: float) -> dict[str, pd.DataFrame]:
        return {self.name: pd.DataFrame({"user": ids[USER].labels, "scale": self.scale})}

    def contents(self) -> Contents:
        return {"scale": self.scale}

    @classmethod
    def read(cls, record: Record, sizes: list[int]) -> UserScales:
        scale = record.array("scale", np.float32, (sizes[USER],))
        record.require(((scale > 1 / _WIDEST_RATIO) & (scale < _WIDEST_RATIO)).all(), "scale")
        return cls(scale)
