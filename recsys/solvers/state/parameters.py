"""What every solver produces, and how it scores rows.

There is one set of parameters for each kept draw; SGD and ALS keep one. Predictions are averaged over draws,
never parameters, since the factors of different draws are rotated against each other.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from recsys.data.schema import ROLES
from recsys.encoding.rows import Rows
from recsys.kernels.jit import Array
from recsys.parallel import spans
from recsys.solvers.state.blocks import BlockParameters
from recsys.solvers.state.link import Link
from recsys.solvers.state.offsets import Offset
from recsys.solvers.state.table import ParameterTable
from recsys.solvers.state.terms import Terms
from recsys.sparse import Sparse
from recsys.storage.record import Contents, Record, within

_COMPACT_BYTES = 1 << 24  # of parameters that are gathered at a time for cold and folded-in entities


@dataclass(frozen=True, eq=False, kw_only=True)
class Parameters:
    """One factorization machine. An entity's slot holds its whole vector and bias, side features included."""

    terms: Terms
    link: Link
    w0: Array  # (draws,)
    table: ParameterTable  # each block's entities, then the rows' own features
    blocks: list[BlockParameters]
    folded: ParameterTable | None = None  # further slots, so that folding in never copies `table`
    offsets: tuple[Offset, ...] = ()

    @classmethod
    def view(cls, terms: Terms, link: Link, w0: float, w: Array, V: Array, blocks: list[BlockParameters]) -> Parameters:
        """Return a solver's present state, sharing its arrays."""
        table = ParameterTable(w[None], V[None])
        return cls(terms=terms, link=link, w0=np.array([w0], np.float32), table=table, blocks=blocks)

    @property
    def draws(self) -> int:
        return len(self.w0)

    @property
    def own(self) -> int:
        """The slot of the first of the rows' own features."""
        return self.blocks[-1].trained.stop if self.blocks else 0

    @property
    def slots(self) -> int:
        return len(self.table) + (len(self.folded) if self.folded else 0)

    def copy(self) -> Parameters:
        """Return parameters with a table of their own, in single precision."""
        table = ParameterTable.zeros(*self.table.V.shape)
        table.put(slice(None), self.table)
        return replace(self, table=table)

    def take_draws(self, draws: Array) -> Parameters:
        return replace(
            self,
            link=replace(self.link, noise=self.link.noise[draws], cuts=self.link.cuts[draws]),
            w0=self.w0[draws],
            table=self.table.take_draws(draws),
            blocks=[block.take_draws(draws) for block in self.blocks],
            folded=self.folded.take_draws(draws) if self.folded else None,
        )

    def with_offset(self, offset: Offset) -> Parameters:
        return replace(self, offsets=(*self.offsets, offset))

    # One machine is the simplest `Predictive`.

    @property
    def members(self) -> dict[str, Parameters]:
        return {"": self}

    def route(self, rows: Rows) -> dict[str, Array]:
        return {"": np.arange(len(rows))}

    def map(self, change: Callable[[Parameters], Parameters]) -> Parameters:
        return change(self)

    # Entities

    def entities(self, b: int, index: Array, cold_features: Sparse | None = None) -> ParameterTable:
        """Return the parameters of these entities of block b. Cold ones are numbered after the known ones."""
        block = self.blocks[b]
        is_cold = index >= len(block)
        slots = block.slot[np.where(is_cold, 0, index)]
        is_folded = (slots >= len(self.table)) & ~is_cold
        out = self.table.take(np.where(slots < len(self.table), slots, 0))
        if self.folded and is_folded.any():
            out.put(is_folded, self.folded.take(slots[is_folded] - len(self.table)))
        if cold_features is not None and is_cold.any():
            out.put(is_cold, block.cold(cold_features.take(index[is_cold] - len(block))))
        return out

    def consolidated(self) -> ParameterTable:
        """Return every entity's parameters in order, then those of the rows' own features."""
        if not self.folded:
            return self.table
        blocks = [self.entities(b, np.arange(len(block))) for b, block in enumerate(self.blocks)]
        return ParameterTable.join([*blocks, self.table.take(np.arange(self.own, len(self.table)))])

    def with_entities(self, b: int, index: Array, values: ParameterTable) -> Parameters:
        """Return parameters with new `values` for these entities of block b, which may follow the known ones."""
        block = self.blocks[b]
        slot = np.pad(block.slot, (0, max(index.max() + 1 - len(block), 0)))
        needs_slot = slot[index] < len(self.table)
        slot[index[needs_slot]] = self.slots + np.arange(needs_slot.sum())

        folded = ParameterTable.zeros(self.draws, self.slots - len(self.table) + needs_slot.sum(), self.terms.width)
        if self.folded:
            folded.put(slice(len(self.folded)), self.folded)
        folded.put(slot[index] - len(self.table), values)

        blocks = list(self.blocks)
        blocks[b] = replace(block, slot=slot)
        return replace(self, blocks=blocks, folded=folded)

    def after_fold_in(self, index: Array, weight: Array) -> Parameters:
        """Return parameters whose offsets know that row r has taught entity `index[r, b]` with `weight[r, b]`."""
        sizes = [len(block) for block in self.blocks]
        return replace(self, offsets=tuple(offset.after_fold_in(sizes, index, weight) for offset in self.offsets))

    # Scoring

    def slots_of(self, rows: Rows) -> tuple[Array, Sparse]:
        """Return the rows' entities and entries as slots. A cold entity gets one past them all."""
        slots = np.empty_like(rows.index)
        for b, block in enumerate(self.blocks):
            slots[:, b] = block.slot.take(rows.index[:, b], mode="clip")
            slots[rows.index[:, b] >= len(block), b] = self.slots
        return slots, rows.entries.shifted(self.own)

    def compact(self, rows: Rows) -> tuple[Array, Sparse, ParameterTable]:
        """Return the rows' entities and entries as slots of a new table, which holds just what they use."""
        slots = np.empty_like(rows.index)
        tables: list[ParameterTable] = []
        for b in range(len(self.blocks)):
            used, place = np.unique(rows.index[:, b], return_inverse=True)
            slots[:, b] = place + sum(map(len, tables))
            tables.append(self.entities(b, used, rows.cold_features[b] if rows.cold_features else None))
        used, place = np.unique(rows.entries.column, return_inverse=True)
        entries = rows.entries.renumber(place + sum(map(len, tables)))
        return slots, entries, ParameterTable.join([*tables, self.table.take(used + self.own)])

    def trained_offset(self, rows: Rows) -> Array:
        """Return each row's sum of the offsets that the factors were fitted with."""
        shifts = (offset.of(rows)[0] for offset in self.offsets if offset.is_trained)
        return sum(shifts, np.zeros(len(rows), np.float32))

    def cut_scales(self, rows: Rows) -> Array:
        """Return what each row's cut points are multiplied by."""
        scales = (offset.cut_scales(rows) for offset in self.offsets)
        return math.prod((each for each in scales if each is not None), start=np.ones(len(rows), np.float32))

    def _feature_scores(self, rows: Rows) -> Array:
        """Return the (draws, rows) sums of the linear and pair terms."""
        slots, entries = self.slots_of(rows)
        # A row with a cold or a folded-in entity cannot be scored from the main table.
        outside = np.flatnonzero(np.maximum(*slots.T) >= len(self.table)) if self.blocks else np.zeros(0, int)
        slots[outside] = 0
        scores = self.terms.scores(slots, entries, self.table.w, self.table.V)
        bytes_per_row = 2 * 4 * self.draws * (self.terms.width + 1)
        for span in spans(len(outside), _COMPACT_BYTES // bytes_per_row):
            slots, entries, table = self.compact(rows.take(outside[span]))
            scores[:, outside[span]] = self.terms.scores(slots, entries, table.w, table.V)
        return scores

    def scores(self, rows: Rows) -> tuple[Array, Array]:
        """Return the (draws, rows) raw scores, and each row's variance from what the model has not seen."""
        scores = self._feature_scores(rows)
        scores += self.w0[:, None]
        shift, variance = sum((np.array(each.of(rows)) for each in self.offsets), np.zeros((2, len(rows)), np.float32))
        if shift.any():
            scores += shift
        return scores, variance

    def link_scores(self, rows: Rows) -> tuple[Array, Array]:
        """Return `scores` in the units of the link's own cut points, where the noise differs from row to row."""
        scores, variance = self.scores(rows)
        if self.link.kind != "ordinal":
            return scores, variance
        scale = self.cut_scales(rows)
        scores /= scale
        return scores, variance / scale**2 + (scale**-2 - 1)

    # The file

    def contents(self) -> Contents:
        terms = self.terms
        contents = {"intercept": self.w0} | within("link", self.link.contents())
        contents |= within("features", self.table.span(range(self.own, len(self.table))).contents(terms))
        for b, block in enumerate(self.blocks):
            role = ROLES[b]
            contents |= within(role, self.table.span(block.trained).contents(terms) | block.contents(terms))
            folded = np.flatnonzero(block.slot >= len(self.table)).astype(np.int32)
            if len(folded):
                contents |= within(f"{role}/folded", self.entities(b, folded).contents(terms) | {"index": folded})
        for offset in self.offsets:
            contents |= within(offset.name, offset.contents())
        return contents

    @classmethod
    def read(cls, record: Record, terms: Terms, sizes: list[int], features: int, dtype: type) -> Parameters:
        """Read parameters, without their offsets, for blocks of these `sizes` and this many own `features`."""
        w0 = record.array("intercept", np.float32, (None,))
        draws = len(w0)
        record.require(draws, "intercept")
        parts = [record.part(role) for role in ROLES[: len(sizes)]]
        table, places = ParameterTable.read([*parts, record.part("features")], terms, draws, dtype)
        record.require(len(places[-1]) == features + terms.extra_slots, "features/bias")
        record.require(len(table) or not sizes, "user/bias")
        blocks = [
            BlockParameters.read(part, terms, draws, trained, np.array(trained, np.int32))
            for part, trained in zip(parts, places, strict=False)
        ]
        parameters = cls(terms=terms, link=Link.read(record.part("link"), draws), w0=w0, table=table, blocks=blocks)
        for b, (part, size) in enumerate(zip(parts, sizes, strict=True)):
            if "folded" in part:
                parameters = parameters._with_saved_entities(b, part.part("folded"), size)
            part.require(len(parameters.blocks[b]) == size, "bias")
        return parameters

    def _with_saved_entities(self, b: int, record: Record, size: int) -> Parameters:
        values, _ = ParameterTable.read([record], self.terms, self.draws, np.float32)
        index = record.indices("index", (len(values),), below=size)
        untrained = size - len(self.blocks[b])
        record.require((np.diff(index) > 0).all() and (index >= len(self.blocks[b])).sum() == untrained, "index")
        return self.with_entities(b, index, values)
