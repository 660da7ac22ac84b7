"""Top-N and similarity from factors, as matrix products.

Under MCMC a score is a mean over draws, so an entity's vector is all its draws laid end to end.
Those are one signal, rotated differently in each draw, plus noise, so a few principal directions
hold nearly all of it. They give a shortlist, which is then scored exactly.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from recsys.data.dataset import Dataset
from recsys.data.encoded import Rows
from recsys.data.sparse import Sparse
from recsys.kernels.jit import Array
from recsys.models.factor_state import LearnedFactors
from recsys.models.ranking import PairRanker, Ranker, Request
from recsys.parallel import spans
from recsys.solvers.parameters import Parameters, Table
from recsys.solvers.terms import FieldTerms

_BASIS_SAMPLE = 4096  # entities


@dataclass(frozen=True)
class Embedding:
    basis: Array | None  # (draws, width, directions); None for a single draw
    points: Array  # (entities, directions)
    bias: Array

    def project(self, V: Array) -> Array:
        if self.basis is None:
            return V[0]
        return sum(map(np.matmul, V, self.basis), np.zeros((V.shape[1], self.basis.shape[2]), np.float32))

    @classmethod
    def of(cls, parameters: Parameters, b: int) -> Embedding:
        count, width, basis = len(parameters.blocks[b].slot), parameters.terms.width, None
        if parameters.draws > 1:
            V = parameters.entities(b, np.linspace(0, count - 1, min(count, _BASIS_SAMPLE)).astype(int)).V
            # A randomised range finder (Halko et al. 2011), started from three draws.
            start = np.concatenate([V[0], V[len(V) // 2], V[-1]], axis=1)
            basis = (V.transpose(0, 2, 1) @ start).reshape(len(V) * width, 3 * width)
            basis = np.linalg.qr(basis)[0].reshape(len(V), width, 3 * width if len(V) > 2 else len(V) * width)
        empty = cls(basis, np.zeros(0), np.zeros(0))
        parts = (parameters.entities(b, np.arange(s.start, s.stop)) for s in spans(count, _BASIS_SAMPLE))
        points, bias = zip(*((empty.project(part.V), part.w.mean(0)) for part in parts), strict=True)
        return cls(basis, np.concatenate(points), np.concatenate(bias))


def embedding(learned: LearnedFactors, b: int) -> Embedding:
    if b not in learned.embeddings:
        learned.embeddings[b] = Embedding.of(learned.parameters, b)
    return learned.embeddings[b]


class FactorRanker(Ranker):
    def __init__(self, learned: LearnedFactors, request: Request) -> None:
        self.parameters, self.items = learned.parameters, embedding(learned, 1)
        self.index, strangers = [], []
        for b, side in enumerate(learned.encoder.sides):
            index, new = request.index[b].copy(), request.index[b] < 0
            index[new] = request.catalog.shape[b] + np.arange(new.sum())
            self.index.append(index)
            strangers.append(side.of(request.ids[b].labels[new], request.tables[b], request.schema))
        self.context = Rows(np.zeros((1, 2), np.int32), Sparse.empty())
        if request.context and all(map(len, request.ids)):
            self.context = learned.encoder.encode(request.rows(np.zeros(1, int), np.zeros(1, int)), learned.catalog)
        self.context = replace(self.context, strangers=tuple(strangers))
        self.points, self.bias = self.items.points, self.items.bias
        if request.ids[1] is not request.catalog.ids[1]:
            new_items = self.parameters.blocks[1].cold(strangers[1])
            self.points = np.concatenate([self.points, self.items.project(new_items.V)])[self.index[1]]
            self.bias = np.concatenate([self.bias, new_items.w.mean(0)])[self.index[1]]
        self.cells = min(
            1 << 20, len(self.bias) * max((1 << 21) // (self.parameters.draws * max(self.parameters.terms.width, 1)), 1)
        )

    def keys(self, users: slice) -> Array:
        parameters, entries = self.parameters, self.context.entries
        V = parameters.entities(0, self.index[0][users], self.context.strangers[0]).V
        if len(entries.column):
            V += parameters.table.sums(entries.renumber(entries.column + parameters.own)).V
        keys = (self.items.project(V) / np.float32(parameters.draws)) @ self.points.T
        keys += self.bias
        (user, item), blocks = (self.index[0][users], self.index[1]), parameters.blocks
        if len(blocks[0].shift):
            keys[user >= len(blocks[0].slot)] += blocks[0].shifts(item)
            keys[:, np.flatnonzero(item >= len(blocks[1].slot))] += blocks[1].shifts(user)[:, None]
        return keys

    def shortlist(self, n: int) -> int:
        exact = self.parameters.draws == 1 and (self.parameters.timed is None or self.context.seconds is None)
        return n if exact else 2 * n + 10

    def predictions(self, users: Array, items: Array, keys: Array) -> Array:
        rows = self.context.take(np.zeros(len(users), int))
        return self.parameters.mean(
            replace(rows, index=np.stack([self.index[0][users], self.index[1][items]], axis=1)), 1
        )

    def describes(self, users: Array) -> Array:
        return self.context.strangers[0].counts > 0


class FlatRanker(PairRanker):
    """For FFM and Poly2, whose scores are no product of a user's part and an item's."""

    def __init__(self, learned: LearnedFactors, request: Request, expected: Callable[[Dataset], Array]) -> None:
        super().__init__(request, expected)
        self.side = learned.encoder.sides[0]

    def describes(self, users: Array) -> Array:
        request = self.request
        return self.side.of(request.ids[0].labels[users], request.tables[0], request.schema).counts > 0


def _points(learned: LearnedFactors, side: int) -> Array:
    if learned.parameters.blocks:
        return embedding(learned, side).points
    # FFM: the vectors of an id's features for the field of the other id, which its pair term uses.
    terms = learned.parameters.terms
    assert learned.catalog is not None and isinstance(terms, FieldTerms)
    encoder, labels = learned.encoder, learned.catalog.ids[side].labels
    tables = [Sparse.empty(len(labels))] * len(encoder.parts)
    column = encoder.parts[0].columns[side]
    found = column.find(np.array(learned.catalog.ids[side].keys, object))
    tables[0] = Sparse.single(np.where(found < 0, -1, found + sum(encoder.sizes[:side])))
    tables[1 + side] = encoder.sides[side].of(labels, None, learned.schema)
    features = Sparse.beside(tables, [len(part) for part in encoder.parts], len(labels))
    table: Table = learned.parameters.table.sums(features)
    return terms.vectors(table.V[0])[:, terms.column_field[1 - side]]


def cosines(learned: LearnedFactors, side: int, entities: Array) -> Array:
    """(entities, all): cosines of the vectors, taken from the average one."""
    points = _points(learned, side)
    points = points - points.mean(0)
    points /= np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-20)
    return points[entities] @ points.T
