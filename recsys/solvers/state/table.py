"""Biases and vectors, for each kept draw and each slot."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from recsys.kernels.halves import as_halves
from recsys.kernels.jit import Array, aligned
from recsys.kernels.score import sum_rows
from recsys.kernels.simd import loadable
from recsys.solvers.state.terms import Terms
from recsys.sparse import Sparse
from recsys.storage.record import Contents, Record


@dataclass(frozen=True, eq=False)
class ParameterTable:
    """The bias w and the vector V of each slot, which is the place of one entity or feature."""

    w: Array  # (draws, slots)
    V: Array  # (draws, slots, width), padded as the kernels like; float16 in the main table of MCMC

    @classmethod
    def zeros(cls, draws: int, slots: int, width: int, dtype: type = np.float32) -> ParameterTable:
        return cls(np.zeros((draws, slots), np.float32), aligned(draws, slots, width, dtype=dtype))

    @classmethod
    def join(cls, tables: list[ParameterTable], axis: int = 1) -> ParameterTable:
        """Return the tables' slots one after the other or, along axis 0, their draws."""
        return cls(np.concatenate([each.w for each in tables], axis), np.concatenate([each.V for each in tables], axis))

    def __len__(self) -> int:
        return self.w.shape[1]

    def span(self, slots: range) -> ParameterTable:
        """Return consecutive slots, which share this table's memory."""
        return ParameterTable(self.w[:, slots.start : slots.stop], self.V[:, slots.start : slots.stop])

    def take(self, slots: Array) -> ParameterTable:
        """Return a copy of these slots, in single precision."""
        if self.V.dtype == np.float16:  # the kernel widens these several times faster than NumPy
            return self.sums(Sparse.single(slots))
        return ParameterTable(self.w.take(slots, axis=1), self.V.take(slots, axis=1))

    def take_draws(self, draws: Array) -> ParameterTable:
        return ParameterTable(self.w.take(draws, axis=0), self.V.take(draws, axis=0))

    def put(self, slots: Array | slice, other: ParameterTable) -> None:
        self.w[:, slots] = other.w
        self.V[:, slots] = as_halves(other.V) if self.V.dtype == np.float16 else other.V

    def sums(self, features: Sparse) -> ParameterTable:
        """Return Σ value × parameters for each row of `features`."""
        out = ParameterTable.zeros(len(self.w), features.rows, self.V.shape[2])
        sum_rows(features, self.w, loadable(self.V), out.w, out.V)
        return out

    def contents(self, terms: Terms) -> Contents:
        return {"bias": self.w, "factors": terms.unpack(self.V)}

    @classmethod
    def read(cls, records: list[Record], terms: Terms, draws: int, dtype: type) -> tuple[ParameterTable, list[range]]:
        """Read tables that were saved apart into one, and return it with the slots that each of them got."""
        biases = [record.array("bias", np.float32, (draws, None)) for record in records]
        factors = [
            record.array("factors", dtype, (*bias.shape, *terms.vector_shape))
            for record, bias in zip(records, biases, strict=True)
        ]
        table = cls.zeros(draws, sum(bias.shape[1] for bias in biases), terms.width, dtype)
        places = []
        start = 0
        for bias in biases:
            places.append(range(start, start + bias.shape[1]))
            part = table.span(places[-1])
            part.w[:] = bias
            terms.pack(factors.pop(0), part.V)
            start += len(part)
        return table, places
