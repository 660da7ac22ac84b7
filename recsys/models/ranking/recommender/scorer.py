"""Answering a request: each user's best items among those that its rules allow."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from recsys.arrays import offsets
from recsys.data.schema import ITEM, USER
from recsys.lists.request import Request
from recsys.lists.scorer import Scorer, Search
from recsys.lists.selection import best
from recsys.models.ranking.recommender.ensemble import Ensemble, Scores
from recsys.models.ranking.recommender.inputs import Descriptions, basket_histories
from recsys.models.ranking.recommender.log import Queries
from recsys.models.ranking.recommender.products import padded_columns
from recsys.models.ranking.recommender.retrieval import BATCH, SHORTLIST
from recsys.sparse import Sparse

# When the shortlist cannot fill a list, every allowed item is scored if there are at most this many.
_MOST_SCORED_IN_FULL = 2000
_SPARE_CANDIDATES = 500  # that are retrieved otherwise, beyond the list's length
_MOST_CELLS = 1 << 26


class _Scored(NamedTuple):
    """Two (users, k) arrays: positions among the request's items, padded with -1, and their scores."""

    positions: np.ndarray
    scores: np.ndarray


def _marked(mask: np.ndarray) -> Sparse:
    """Return the matrix with a 1 wherever a mask is true."""
    columns = np.nonzero(mask)[1].astype(np.int32)
    return Sparse(offsets(mask.sum(axis=1)), columns, np.ones(len(columns), np.float32))


class EnsembleScorer(Scorer):
    """Its keys are all 0, so that after the rules they only mark the allowed items. `search` scores them."""

    def __init__(self, request: Request, ensemble: Ensemble, descriptions: Descriptions) -> None:
        self.request = request
        self.ensemble = ensemble
        self.cells = min(BATCH * ensemble.log.items, _MOST_CELLS)
        self.context = descriptions.of_context(request)
        self.new_features = [descriptions.of_new(request, side) for side in (USER, ITEM)]
        self.new_positions = [np.flatnonzero(entities.index < 0) for entities in request.sides]

        self.position = np.append(request.position_of_item, np.int32(-1))  # the extra entry serves the padding

        signal = ensemble.retriever.item_features
        has_new_items = self.new_features[ITEM].counts.any()
        self.new_items = signal.describe_new(self.new_features[ITEM]) if signal and has_new_items else None

    def describes(self, side: int, positions: np.ndarray) -> np.ndarray:
        if side == ITEM and self.new_items is None:
            return np.zeros(len(positions), bool)
        return self.new_features[side].counts[np.searchsorted(self.new_positions[side], positions)] > 0

    def queries(self, users: slice) -> Queries:
        """Return some of the request's users as queries."""
        log, index = self.ensemble.log, self.request.users.index[users]
        queries = replace(log.queries(index), context=self.context.take(np.zeros(len(index), int)))
        if (index < 0).any():
            rows = np.searchsorted(self.new_positions[USER], np.arange(users.start, users.stop))
            of_new = self.new_features[USER].take_known(np.where(index < 0, rows, -1))
            queries = replace(queries, features=Sparse.beside([queries.features, of_new], [0, 0], len(index)))
        if self.request.baskets is not None:
            queries = replace(queries, histories=basket_histories(self.request.baskets.span(users), log))
        return queries

    def keys(self, users: slice) -> np.ndarray:
        return np.zeros((users.stop - users.start, len(self.request.items)), np.float32)

    def search(self, users: slice) -> Search:
        return partial(self._best, Scores(self.ensemble, self.queries(users)))

    def _best(self, scores: Scores, keys: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        shortlisted = self._allowed(keys, self.position[scores.shortlist], scores.of_shortlist)
        parts = [shortlisted, *self._seen(scores, keys, count), *self._new(scores, keys)]
        is_short = (shortlisted.scores >= scores.ceiling).sum(axis=1) < count
        if is_short.any():
            parts += self._others(scores, keys, count, is_short)

        positions = np.hstack([part.positions for part in parts])
        values, places = best(np.hstack([part.scores for part in parts]), count)
        return values, np.where(places >= 0, np.take_along_axis(positions, places, axis=1), -1)

    @staticmethod
    def _allowed(keys: np.ndarray, positions: np.ndarray, scores: np.ndarray) -> _Scored:
        """Strike out what the rules forbid. The key of an item that must come last replaces its score."""
        key = np.where(positions >= 0, np.take_along_axis(keys, positions, axis=1), -np.inf)
        return _Scored(np.where(key > -np.inf, positions, -1), np.where(key == 0, scores, key).astype(np.float32))

    def _seen(self, scores: Scores, keys: np.ndarray, count: int) -> list[_Scored]:
        """Score the users' own items, if the rules allow any."""
        pairs = scores.queries.histories.pairs
        position = self.position[pairs.column]
        is_allowed = (position >= 0) & (keys[pairs.row, position] == 0)
        if not is_allowed.any():
            return []
        items = self.ensemble.retriever.seen_shortlist(scores.queries, max(count, SHORTLIST), is_allowed)
        return [self._allowed(keys, self.position[items], scores.of_seen(items))]

    def _new(self, scores: Scores, keys: np.ndarray) -> list[_Scored]:
        """Score every item that has no events."""
        positions = np.tile(self.new_positions[ITEM], (len(keys), 1))
        if not positions.size:
            return []
        if self.new_items is None:
            return [self._allowed(keys, positions, np.zeros(positions.shape))]
        return [self._allowed(keys, positions, scores.of_new(self.new_items, np.indices(positions.shape)[1]))]

    def _others(self, scores: Scores, keys: np.ndarray, count: int, is_short: np.ndarray) -> list[_Scored]:
        """Score allowed items from beyond the shortlist, for the users whose lists it cannot fill."""
        is_open = (keys.take(self.position, axis=1) == 0) & (self.position >= 0) & is_short[:, None]
        pairs = scores.queries.histories.pairs
        is_open[pairs.row, pairs.column] = False
        np.put_along_axis(is_open, scores.shortlist, False, axis=1)
        is_open = is_open[:, :-1]

        is_crowded = is_open.sum(axis=1, keepdims=True) > max(_MOST_SCORED_IN_FULL, count + _SPARE_CANDIDATES)
        candidates = _marked(is_open & ~is_crowded)
        if is_crowded.any():
            allowed = (is_open & is_crowded).any(axis=0)
            excluded = _marked(allowed & ~is_open & is_crowded)
            found = scores.retrieved.evidence.candidates(count + _SPARE_CANDIDATES, allowed.astype("f"), excluded)
            candidates = Sparse.beside([candidates, found.keep(is_crowded[found.row, 0])], [0, 0], len(keys))
        if not len(candidates.column):
            return []
        items = padded_columns(candidates, candidates.counts.max())
        return [self._allowed(keys, self.position[items], scores.of_others(items))]
