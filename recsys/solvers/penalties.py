"""The L2 penalties of SGD and ALS."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from statistics import geometric_mean
from typing import Any

import numpy as np

from recsys.storage.record import Contents, Record

# The penalties that can be learned. The last is one multiple for all the columns of ratings but the user and the item.
FACTORS = "factors"
BIASES = "biases"
CONTEXT = "context"

# Groups of an entity's features, beside its side columns.
HISTORY = "(history)"
INTERCEPT = "(intercept)"

# The penalties on an entity's features, as multiples of that on the entity.
_HISTORY_MULTIPLE = 3.0
_SIDE_MULTIPLE = 10.0
_CONSTANT_SHARE = 0.25  # of the squared `growth`: the part that does not depend on a feature's rows


@dataclass(frozen=True)
class Penalties:
    """L2 penalties, against the weighted sum of the rows' losses."""

    factors: float
    biases: float
    intercept: float = 0.0
    groups: dict[str, float] = field(default_factory=dict)  # multipliers, by block or column

    def of_feature(self, group: str) -> float:
        """Return the penalty on a side feature, as a multiple of the one on its block's entities."""
        if group == INTERCEPT:
            return 1.0
        multiple = _HISTORY_MULTIPLE if group == HISTORY else _SIDE_MULTIPLE
        return multiple * self.groups.get(group, 1.0)

    def scaled(self, name: str, multiple: float) -> Penalties:
        """Return the penalties with that on the `FACTORS` or on the `BIASES` multiplied."""
        changed: dict[str, Any] = {name: getattr(self, name) * multiple}
        return replace(self, **changed)

    def with_groups_scaled(self, names: Iterable[str], multiple: float) -> Penalties:
        if multiple == 1:
            return self
        return replace(self, groups=self.groups | {name: self.groups.get(name, 1.0) * multiple for name in names})

    @classmethod
    def middle(cls, several: list[Penalties]) -> Penalties:
        """Return the geometric mean of penalties that were learned from one start."""

        def mean(values: list[float]) -> float:
            return values[0] if len(set(values)) == 1 else geometric_mean(values)

        names = dict.fromkeys(name for each in several for name in each.groups)
        return replace(
            several[0],
            factors=mean([each.factors for each in several]),
            biases=mean([each.biases for each in several]),
            groups={name: mean([each.groups.get(name, 1.0) for each in several]) for name in names},
        )

    def contents(self) -> Contents:
        return asdict(self)

    @classmethod
    def read(cls, record: Record) -> Penalties:
        numbers = {name: record.number(name, low=0) for name in ("factors", "biases", "intercept")}
        return cls(**numbers, groups=record.value("groups", dict[str, float]))


def growth(weight: np.ndarray, typical: float) -> np.ndarray:
    """Return each feature's multiple of the penalty, given the `weight` of its rows.

    It is 1 at the `typical` weight, and grows nearly as the square root.
    """
    return np.sqrt(_CONSTANT_SHARE + (1 - _CONSTANT_SHARE) * weight / typical).astype(np.float32)


def strength(weight: np.ndarray) -> np.ndarray:
    """Return the `growth` of each of a set of features. One with no rows counts as the rarest."""
    positive = weight[weight > 0] if weight.any() else np.ones(1)
    return growth(np.maximum(weight, positive.min()), positive.mean())
