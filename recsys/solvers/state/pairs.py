"""A bias for each user-item pair, where many pairs are rated more than once.

The ratings of one pair share whatever is peculiar to it. A sampler that took them for independent evidence would
spend its factors on that.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd

from recsys.arrays import pair_keys
from recsys.data.ids import Vocabulary
from recsys.data.schema import ITEM, USER
from recsys.encoding.rows import Rows
from recsys.kernels.jit import Array
from recsys.solvers.state.offsets import Offset
from recsys.storage.record import Contents, Record


@dataclass(frozen=True, eq=False)
class PairEffects(Offset):
    """The posterior mean of the bias of each pair in the training rows."""

    name: ClassVar[str] = "pair_effects"
    is_trained: ClassVar[bool] = True

    keys: Array  # ascending `pair_keys`
    effect: Array
    variance: float  # of the bias of a pair that has not been seen

    def of(self, rows: Rows) -> tuple[Array, Array]:
        keys = pair_keys(rows.index[:, USER], rows.index[:, ITEM])
        place = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        is_known = self.keys[place] == keys
        return self.effect[place] * is_known, np.float32(self.variance) * ~is_known

    def explain(self, row: Rows) -> list[tuple[str, str, float]]:
        effect = self.of(row)[0][0]
        return [("earlier ratings of the pair", "history", effect)] if effect else []

    def tables(self, ids: list[Vocabulary], unit: float) -> dict[str, pd.DataFrame]:
        user, item = np.divmod(self.keys, 1 << 32)
        columns = {"user": ids[USER].labels[user], "item": ids[ITEM].labels[item], "w": unit * self.effect}
        return {self.name: pd.DataFrame(columns)}

    def contents(self) -> Contents:
        user, item = np.divmod(self.keys, 1 << 32)
        indices = {"user": user.astype(np.int32), "item": item.astype(np.int32)}
        return indices | {"effect": self.effect, "variance": self.variance}

    @classmethod
    def read(cls, record: Record, sizes: list[int]) -> PairEffects:
        user = record.indices("user", (None,), below=sizes[USER])
        keys = pair_keys(user, record.indices("item", user.shape, below=sizes[ITEM]))
        record.require(len(keys) and (keys[1:] > keys[:-1]).all(), "user")
        return cls(keys, record.array("effect", np.float32, keys.shape), record.number("variance", low=0, high=1e30))
