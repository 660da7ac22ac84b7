"""The features on which entities' parameters are regressed: side features, and who rated what."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from recsys.kernels.jit import Array
from recsys.kernels.regress import regress, vectors_at_once
from recsys.parallel import spans_by_cost
from recsys.solvers.state.table import ParameterTable
from recsys.sparse import Sparse

_NO_VALUES = np.zeros(0, np.float32)
_EXTRA_PARTNERS = 10  # so that one or two partners say little
_ENTRIES_PER_CALL = 5e6  # few enough to let Ctrl-C through


def effect_sums(features: Sparse, effects: Array) -> Array:
    """Return Σ value × effect for each row of features."""
    no_biases = np.zeros((1, len(effects)), np.float32)
    return ParameterTable(no_biases, effects[None]).sums(features).V[0]


class Regressors(Protocol):
    """Some features of a block's entities, in memory or on a cluster."""

    count: int  # of features
    size: int  # the number of entries

    def regress(
        self, weight: Array, penalty: Array, noise: Array, effect: Array, residual: Array, correlation: float
    ) -> None:
        """Update each feature's `effect` in turn, and `residual` with it; see `recsys.kernels.regress.regress`."""


class Columns:
    """`Regressors` in memory."""

    def __init__(self, table: Sparse, *, scale: Array = _NO_VALUES, base: int = 0) -> None:
        """`table` has a row for each feature, and numbers the entities from `base`.

        With `scale`, all of an entity's features have that one value, and the table's values go unused.
        """
        self.table = table._replace(value=_NO_VALUES) if len(scale) else table
        self.scale = scale
        self.base = base
        self.count = table.rows
        self.size = len(table.column)
        self._spans = spans_by_cost(table.counts + 1, _ENTRIES_PER_CALL)

    def regress(
        self, weight: Array, penalty: Array, noise: Array, effect: Array, residual: Array, correlation: float
    ) -> None:
        columns = self.table, self.base, self.scale
        vectors = vectors_at_once(effect.shape[1])
        for span in self._spans:
            regress(span.start, span.stop, *columns, weight, penalty, noise, correlation, effect, residual, vectors)


class SideFeatures(Columns):
    """The side features of a block's entities, which start with an intercept."""

    def __init__(self, by_entity: Sparse, groups: dict[str, int]) -> None:
        """`groups` gives the number of features in each group, in order."""
        super().__init__(by_entity.transpose(sum(groups.values())))
        self.by_entity = by_entity
        self.groups = groups

    def sums(self, effects: Array, entities: slice | None = None) -> Array:
        """Return Σ value × effect for some of the entities, or for all."""
        return effect_sums(self.by_entity if entities is None else self.by_entity.span(entities), effects)


@dataclass(frozen=True)
class History:
    """Each entity's partners, as features scaled by about 1/√count: SVD++'s implicit feedback (Koren 2008).

    A user's partners are the items they rated, and an item's are its raters.
    """

    length: Array  # (entities,) the number of partners
    columns: Regressors

    @classmethod
    def of(cls, partners: Sparse, length: Array, base: int = 0) -> History:
        """`partners` lists this block's entities, numbered from `base`, for each entity of the other block."""
        scale = ((length + _EXTRA_PARTNERS) ** -0.5).astype(np.float32)
        return cls(length, Columns(partners, scale=scale, base=base))


def histories(partners: list[Sparse], bases: list[int]) -> list[History | None]:
    """Return the users' and the items' histories.

    `partners[b]` has the distinct partners of each entity of block b, numbered from the other block's base.
    """
    return [History.of(partners[1 - b], partners[b].counts, bases[b]) for b in (0, 1)]
