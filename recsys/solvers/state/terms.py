"""How a row's features interact: the pair terms of FM, FFM and Poly2, each with its kernels.

The three classes have the same members, so that solvers need not know which they train. `FactorTerms`
describes each member. In memory, a feature's factors are one row of `V`, padded to `width` for the kernels.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from recsys.kernels.ffm import CELLS, ffm_scores, ffm_steps
from recsys.kernels.fm import fm_steps
from recsys.kernels.jit import LANES, Array, aligned, padded
from recsys.kernels.poly2 import poly2_steps
from recsys.kernels.score import score_rows
from recsys.kernels.simd import hint, loadable, width_hint
from recsys.kernels.steps import Batch, Entries, Step
from recsys.kernels.tiles import QUAD
from recsys.limits import MAX_FIELDS, MAX_RANK
from recsys.solvers.rng import normals
from recsys.sparse import Sparse
from recsys.storage.record import Contents, Record

NO_SUMS = np.zeros((0, 0), np.float32)  # for a caller of `scores` that does not need each row's Σ vᵢxᵢ
_EMPTY = np.zeros(0, np.float32)
_NO_ADAGRAD_STATE = np.zeros((0, 4), np.float32)
_NO_STEP = Step(offset=0, intercept=0, logistic=False, w_rate=0.0, V_rate=0.0)

_WEIGHT_COST = 4  # of updating one linear or pair weight, in vector operations
_INITIAL_SCALE = 0.1  # of an FM's starting vectors
# The FFM kernel is compiled separately for each of these sizes; see `simd.hint`.
_USUAL_FFM_WIDTHS = range(321)
_USUAL_FIELD_COUNTS = range(65)


def _size_hints(slots: Array, entries: Sparse | Entries, V: Array) -> tuple[tuple[int, ...], ...]:
    """Return the last three arguments of the FM kernels, which select a version compiled for these sizes."""
    both_blocks = hint(slots.shape[1], usual=(2,))
    no_entries = hint(1 + len(entries.column), usual=(1,))
    return width_hint(V.shape[-1]), both_blocks, no_entries


@dataclass(frozen=True)
class FactorTerms:
    """An FM's terms: features i and j interact by ⟨vᵢ, vⱼ⟩."""

    rank: int
    extra_slots = 0  # weights beyond those of the features

    @property
    def width(self) -> int:
        """The length of one feature's row of `V`."""
        return padded(self.rank)

    @property
    def vector_shape(self) -> tuple[int, ...]:
        """The shape of one feature's factors, without padding."""
        return (self.rank,)

    @property
    def places(self) -> Array:
        """Where the factors lie in a row of `V`: a line for each of a feature's vectors."""
        return np.arange(self.rank)[None]

    def cost(self, features: float) -> float:
        """Return roughly how many vector operations a row with this many features takes."""
        return features * (self.width / LANES + _WEIGHT_COST)

    def initial(self, count: int, features: float, rng: np.random.Generator) -> Array:
        """Return `count` starting vectors, so small that the pairs of a row of `features` add little to its score."""
        partners = max(features - 1, 1)
        scale = _INITIAL_SCALE / (max(self.rank, 1) * partners) ** 0.5
        V = aligned(count, self.width)
        V[:, : self.rank] = normals(rng, count, self.rank) * scale
        return V

    def scores(self, slots: Array, entries: Sparse, w: Array, V: Array, sums: Array = NO_SUMS) -> Array:
        """Return (draws, rows) scores without an intercept, given w (draws, slots) and V (draws, slots, width)."""
        out = np.empty((len(w), len(slots)), np.float32)
        score_rows(slots, entries, w, loadable(V), sums, out, *_size_hints(slots, entries, V))
        return out

    def steps(
        self, runs: Array, batch: Batch, step: Step, anchors: tuple[Array, Array], w: Array, V: Array, state: Array
    ) -> float:
        """Take an SGD step for each of the batch's rows in `runs`, and return the summed loss.

        `anchors` is the `prior_means` and `prior_of` of `fm_steps`: what each user and item decays towards.
        """
        prior_means, prior_of = anchors
        sums = aligned(1, self.width)
        gradient = aligned(1, self.width)
        hints = _size_hints(batch.slots, batch.entries, V)
        return fm_steps(runs, batch, step, prior_means, prior_of, w, V, state, sums, gradient, *hints)

    def grown(self, places: Array, sizes: list[int]) -> FactorTerms:
        """Return the terms for more features, in columns of these `sizes`, with the present ones at `places`."""
        return self

    def unpack(self, V: Array) -> Array:
        """Return (..., *vector_shape) factors, given (..., width) ones as they lie in memory."""
        return V[..., : self.rank]

    def pack(self, factors: Array, out: Array) -> None:
        """Undo `unpack`, into zeros."""
        out[..., : self.rank] = factors

    def contents(self) -> Contents:
        return {"kind": "factors", "rank": self.rank}


class PlaneShape(NamedTuple):
    """How one feature's FFM vectors lie in memory; see `recsys.kernels.ffm`."""

    planes: int  # each holds the next `quad` factors for every field
    fields: int  # rounded up to a multiple of `quad`
    quad: int


@dataclass(frozen=True, eq=False)
class FieldTerms:
    """An FFM's terms: features i and j interact by ⟨v_{i,field(j)}, v_{j,field(i)}⟩."""

    rank: int
    names: list[str]  # of the fields
    column_field: Array  # (columns,) int32: the field of each column
    field: Array  # (features,) int32: the field of each feature
    extra_slots = 0

    @property
    def fields(self) -> int:
        return len(self.names)

    @property
    def shape(self) -> PlaneShape:
        return PlaneShape(planes=math.ceil(self.rank / QUAD), fields=math.ceil(self.fields / QUAD) * QUAD, quad=QUAD)

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    @property
    def vector_shape(self) -> tuple[int, ...]:
        return self.fields, self.rank

    @property
    def places(self) -> Array:
        return self.unpack(np.arange(self.width))

    def cost(self, features: float) -> float:
        return (features + self.fields) * (self.width / LANES + _WEIGHT_COST)

    def initial(self, count: int, features: float, rng: np.random.Generator) -> Array:
        """Return `count` starting vectors, uniform within ±1 / (2√rank), and zero in their padding."""
        scale = np.zeros(self.width, np.float32)
        self.pack(np.full(self.vector_shape, self.rank**-0.5, np.float32), out=scale)
        V = rng.random(dtype=np.float32, out=aligned(count, self.width))
        V -= 0.5
        V *= scale
        return V

    def _scratch(self) -> tuple[Array, Array]:
        """Return the kernels' `field_sums` and `filled`."""
        return aligned(self.shape.fields, self.width), np.zeros(self.shape.fields, bool)

    def _hints(self) -> tuple[tuple[int, ...], ...]:
        return hint(self.width, _USUAL_FFM_WIDTHS, step=LANES), hint(self.shape.fields, _USUAL_FIELD_COUNTS, step=QUAD)

    def scores(self, slots: Array, entries: Sparse, w: Array, V: Array) -> Array:
        out = np.empty((len(w), len(slots)), np.float32)
        ffm_scores(entries, self.field, CELLS, w, loadable(V), *self._scratch(), out, *self._hints())
        return out

    def steps(
        self, runs: Array, batch: Batch, step: Step, anchors: tuple[Array, Array], w: Array, V: Array, state: Array
    ) -> float:
        gradient = aligned(2, self.width)
        return ffm_steps(runs, batch, step, self.field, CELLS, w, V, state, *self._scratch(), gradient, *self._hints())

    def grown(self, places: Array, sizes: list[int]) -> FieldTerms:
        return replace(self, field=np.repeat(self.column_field, sizes))

    def unpack(self, V: Array) -> Array:
        """Return (..., fields, rank) factors, given (..., width) ones as they lie in memory."""
        planes, fields, quad = self.shape
        by_plane = V.reshape(*V.shape[:-1], planes, fields, quad)
        by_field = by_plane.swapaxes(-3, -2).reshape(*V.shape[:-1], fields, planes * quad)
        return by_field[..., : self.fields, : self.rank]

    def pack(self, factors: Array, out: Array) -> None:
        """Undo `unpack`, into zeros."""
        planes, fields, quad = self.shape
        by_plane = out.reshape(*out.shape[:-1], planes, fields, quad)  # splitting an axis always gives a view
        for plane in range(planes):
            part = factors[..., plane * quad : (plane + 1) * quad]
            by_plane[..., plane, : self.fields, : part.shape[-1]] = part

    def contents(self) -> Contents:
        return {"kind": "fields", "rank": self.rank, "names": self.names, "column_field": self.column_field}


@dataclass(frozen=True, eq=False)
class PairTerms:
    """Poly2's terms: each pair of features has a weight, hashed into one of `extra_slots` buckets."""

    extra_slots: int
    signature: Array  # (features,) odd int64; a pair's bucket comes from the product of its two
    rank = 0
    width = 0
    vector_shape = (0,)

    def cost(self, features: float) -> float:
        return _WEIGHT_COST * features**2

    def initial(self, count: int, features: float, rng: np.random.Generator) -> Array:
        return aligned(count, 0)

    def scores(self, slots: Array, entries: Sparse, w: Array, V: Array) -> Array:
        out = np.empty(len(slots), np.float32)
        every_row = np.array([[0, len(slots)]])
        batch = Batch(slots, Entries.of(entries), y=_EMPTY, weight=_EMPTY)
        poly2_steps(every_row, batch, _NO_STEP, self.signature, self.extra_slots, w[0], _NO_ADAGRAD_STATE, out)
        return out[None]

    def steps(
        self, runs: Array, batch: Batch, step: Step, anchors: tuple[Array, Array], w: Array, V: Array, state: Array
    ) -> float:
        return poly2_steps(runs, batch, step, self.signature, self.extra_slots, w, state, _EMPTY)

    def grown(self, places: Array, sizes: list[int]) -> PairTerms:
        signature = np.random.default_rng(len(places)).integers(1 << 63, size=sum(sizes)) | 1
        signature[places] = self.signature
        return replace(self, signature=signature)

    def unpack(self, V: Array) -> Array:
        return V

    def pack(self, factors: Array, out: Array) -> None:
        """Do nothing, as there are no vectors."""

    def contents(self) -> Contents:
        return {"kind": "pairs", "buckets": self.extra_slots, "signature": self.signature}


Terms = FactorTerms | FieldTerms | PairTerms


def with_vectors(terms: Terms) -> FactorTerms | FieldTerms:
    """Return the terms of a model that sweeps can train."""
    assert not isinstance(terms, PairTerms)
    return terms


def read_terms(record: Record, column_sizes: list[int]) -> Terms:
    """Read the terms of a model whose own features lie in columns of these sizes."""
    kind = record.choice("kind", ("factors", "fields", "pairs"))
    if kind == "factors":
        return FactorTerms(record.integer("rank", high=MAX_RANK))
    if kind == "pairs":
        buckets = record.integer("buckets", low=1, high=2**31 - 1)
        return PairTerms(buckets, record.array("signature", np.int64, (sum(column_sizes),)))
    names = record.value("names", list[str])
    record.require(0 < len(names) <= MAX_FIELDS, "names")
    column_field = record.indices("column_field", (len(column_sizes),), below=len(names))
    rank = record.integer("rank", low=1, high=MAX_RANK)
    return FieldTerms(rank=rank, names=names, column_field=column_field, field=np.repeat(column_field, column_sizes))
