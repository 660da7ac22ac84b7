"""Lists and similarities from a factor model."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from recsys.arrays import offsets
from recsys.data.schema import ITEM, USER
from recsys.encoding.encoder import EntityEntries
from recsys.encoding.rows import Rows
from recsys.errors import warn
from recsys.kernels.jit import Array
from recsys.lists.request import Request
from recsys.lists.scorer import PairScorer, RatingScorer, Scorer
from recsys.models.factor.state import FactorState
from recsys.solvers.state.parameters import Parameters
from recsys.solvers.state.predictive import predict_mean
from recsys.solvers.state.terms import FieldTerms
from recsys.sparse import Sparse

_FACTORS_AT_ONCE = 1 << 21  # users × draws × width


def doubt_context(state: FactorState, request: Request) -> None:
    """Warn of a context value that the model has never seen, which is most likely misspelt."""
    for column in state.encoder.parts[0].columns:
        value, known = request.context.get(column.name), column.vocabulary
        if column.kind == "category" and value is not None and known and known.find([value])[0] < 0:
            warn(f"the model has no feature for {column.name} = {value!r}; it has {', '.join(known.keys[:10])}")


def _with_offsets(points: Array, parameters: Parameters, block: int, index: Array) -> Array:
    """Return the points with further coordinates, which add the parameters' offsets to their dot products."""
    return np.hstack([points, *(offset.vectors(block, index) for offset in parameters.offsets)])


class _Product:
    """One machine's keys for a request, as a product of the users' points and the items'."""

    def __init__(self, state: FactorState, member: str, items: Array, are_all_known: bool, context: Rows) -> None:
        self.parameters = state.model.members[member]
        self.embedding = state.embedding(member, ITEM)
        self.context = context
        points, self.bias = self.embedding.points, self.embedding.bias
        if not are_all_known:
            cold = self.parameters.blocks[ITEM].cold(context.cold_features[ITEM])
            points = np.concatenate([points, self.embedding.project(cold.V)])[items]
            self.bias = np.concatenate([self.bias, cold.w.mean(0)])[items]
        self.points = _with_offsets(points, self.parameters, ITEM, items) if self.parameters.offsets else points

    def user_points(self, users: Array) -> Array:
        parameters, entries = self.parameters, self.context.entries
        V = parameters.entities(USER, users, self.context.cold_features[USER]).V
        if len(entries.column):
            V += parameters.table.sums(entries.shifted(parameters.own)).V
        points = self.embedding.project(V) / np.float32(parameters.draws)
        return _with_offsets(points, parameters, USER, users)

    def keys(self, users: Array) -> Array:
        keys = self.user_points(users) @ self.points.T
        keys += self.bias
        return keys


class FactorScorer(RatingScorer):
    """For MF and FM. Under MCMC the product is only close, so it makes a shortlist, which is then scored exactly."""

    def __init__(self, state: FactorState, request: Request) -> None:
        self.state = state
        self.index = []  # of the users and of the items, with the cold ones numbered after the known ones
        cold_features = []
        for entities, side, known in zip(request.sides, state.encoder.sides, request.catalog.shape, strict=True):
            is_cold = entities.index < 0
            self.index.append(entities.index.copy())
            self.index[-1][is_cold] = known + np.arange(is_cold.sum())
            cold_features.append(side.of(entities.ids.labels[is_cold], entities.table, request.schema))
        self.context = replace(self._encoded_context(request), cold_features=tuple(cold_features))

        # The context is the same for every item, so each user is predicted by one member of the model.
        users = self.index[USER]
        seconds = None if self.context.seconds is None else np.repeat(self.context.seconds, len(users))
        self.product_of_user = np.zeros(len(users), np.int8)
        self.products: list[_Product] = []
        for member, own in state.model.route(Rows(users[:, None], Sparse.empty(), seconds=seconds)).items():
            self.product_of_user[own] = len(self.products)
            self.products.append(_Product(state, member, self.index[ITEM], request.items.are_all_known, self.context))

        users_at_once = _FACTORS_AT_ONCE // (state.parameters.draws * max(state.parameters.terms.width, 1))
        self.cells = min(Scorer.cells, request.catalog.shape[ITEM] * max(users_at_once, 1))

    def _encoded_context(self, request: Request) -> Rows:
        """Return one row that holds the request's context."""
        if not (request.context and len(request.users) and len(request.items)):
            return Rows(np.zeros((1, 2), np.int32), Sparse.empty())
        first = np.zeros(1, int)
        return self.state.encoder.encode(request.rows(first, first), request.catalog)

    def keys(self, users: slice) -> Array:
        index = self.index[USER][users]
        keys = self.products[0].keys(index)
        for number, product in enumerate(self.products[1:], 1):
            own = self.product_of_user[users] == number
            if own.any():
                keys[own] = product.keys(index[own])
        return keys

    def shortlist(self, n: int) -> int:
        return n if self.state.parameters.draws == 1 else 2 * n + 10

    def rows(self, users: Array, items: Array) -> Rows:
        """Return the pairs at these positions, in the request's context."""
        pairs = np.stack([self.index[USER][users], self.index[ITEM][items]], axis=1)
        return replace(self.context.take(np.zeros(len(users), int)), index=pairs)

    def predict(self, users: Array, items: Array) -> Array:
        return predict_mean(self.state.model, self.rows(users, items), threads=1)

    def describes(self, side: int, positions: Array) -> Array:
        return (
            self.context.cold_features[side].counts[self.index[side][positions] - self.state.training.shape[side]] > 0
        )


def _entries_of(state: FactorState, request: Request, side: int) -> EntityEntries:
    """Return the entries of a request's users or items, which are encoded afresh only if it says something new."""
    asked = request.sides[side]
    if asked.table is not None or (asked.index < 0).any():
        return state.encoder.entity_entries(side, asked.ids, asked.table, request.schema)
    known = state.entity_entries[side]
    return known if asked.are_all_known else EntityEntries(known.id.take(asked.index), known.side.take(asked.index))


class FlatScorer(PairScorer):
    """For FFM and Poly2, whose scores are no product of a user's part and an item's.

    Each user, each item and the context is encoded once, and a pair's row is put together from those pieces.
    """

    def __init__(self, state: FactorState, request: Request, threads: int) -> None:
        self.request = request
        self.state = state
        self.threads = threads
        self.entries = [_entries_of(state, request, side) for side in (USER, ITEM)]
        context = Sparse.empty(1)
        if request.context and len(request.users) and len(request.items):
            first = np.zeros(1, int)
            context = state.encoder.context_entries(request.rows(first, first))
        users, items = self.entries
        pieces = [users.id, items.id, context, users.side, items.side]  # in the order of an encoded row
        self.pieces = Sparse.below(pieces)
        self.first_piece = offsets([piece.rows for piece in pieces[:-1]])

    def predict(self, users: Array, items: Array) -> Array:
        wanted = np.column_stack([users, items, np.zeros_like(users), users, items]) + self.first_piece
        pieces = self.pieces.take(wanted.ravel())
        entries = pieces._replace(indptr=pieces.indptr[:: len(self.first_piece)].copy())
        rows = Rows(np.zeros((len(users), 0), np.int32), self.state.encoder.scaled(entries))
        return predict_mean(self.state.model, rows, self.threads)

    def describes(self, side: int, positions: Array) -> Array:
        return self.entries[side].side.counts[positions] > 0


def _field_aware_points(state: FactorState, terms: FieldTerms, side: int) -> Array:
    """Return the sum of the vectors with which each user's features meet the item's field, or the reverse."""
    entries, table = state.entity_entries[side], state.parameters.table
    vectors = terms.unpack(table.sums(entries.id).V + table.sums(entries.side).V)
    return np.hstack(list(vectors[:, :, terms.column_field[1 - side]]))  # the draws side by side


def cosines(state: FactorState, side: int, entities: Array) -> Array:
    """Return the cosines of some entities' vectors with all of their side's, each taken from the average vector."""
    if side not in state.directions:
        terms = state.parameters.terms
        if isinstance(terms, FieldTerms):
            points = _field_aware_points(state, terms, side)
        else:
            points = state.embedding("", side).points
        points = points - points.mean(0)
        state.directions[side] = points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-20)
    points = state.directions[side]
    return points[entities] @ points.T
