"""Every pair's similarity, kept in memory so that item CF can make one user's list quickly.

In user CF a list needs the similarities of one user. In item CF it needs those of every item on offer, and
computing them is nearly all of the work.
"""

from __future__ import annotations

import numpy as np

from recsys.kernels.jit import Array
from recsys.kernels.similarity_table import ANCHORS_AT_ONCE, NO_RANK, vote_every_anchor, vote_stored_pairs
from recsys.models.neighbours.neighbourhood import TALLY, Neighbourhood, nearest_first
from recsys.parallel import run, spans

MOST_ANCHORS = 7000  # at 6 bytes a pair, a table takes up to 294 MB

_ANCHORS_PER_TASK = 64
_TARGETS_PER_TASK = 16
_PAIRS_PER_TASK = 4096


class SimilarityTable:
    """The similarities of a neighbourhood, with a row for each voter and a column for each anchor.

    It never changes once it is built, so threads can share it.
    """

    def __init__(self, neighbourhood: Neighbourhood, threads: int) -> None:
        self.neighbourhood = neighbourhood
        count = neighbourhood.by_anchor.rows
        self.similarity = np.empty((count, count), np.float32)
        self.rank = np.empty((count, count), np.int16)
        run(self._fill, spans(count, _ANCHORS_PER_TASK), threads)

    def _fill(self, anchors: slice) -> None:
        similarities = self.neighbourhood.similarities(np.arange(anchors.start, anchors.stop))
        ranks = np.full(similarities.shape, NO_RANK, np.int16)
        for similarity, rank in zip(similarities, ranks, strict=True):
            voters = np.flatnonzero(similarity > 0)
            rank[nearest_first(voters, similarity[voters])] = np.arange(len(voters))
        self.similarity[:, anchors] = similarities.T
        self.rank[:, anchors] = ranks.T

    def tally(self, anchor: Array, target: Array, threads: int) -> Array:
        """Return what `Neighbourhood.tally` does."""
        own = self.neighbourhood
        order = np.argsort(anchor, kind="stable")  # so that an anchor's column is fetched from memory once
        anchor, target = anchor[order], target[order]
        ordered = np.empty((len(order), TALLY))

        def vote(task: slice) -> None:
            scratch = own.tally_scratch()
            ratings = own.by_target, own.votes
            vote_stored_pairs(anchor[task], target[task], self.similarity, *ratings, *scratch, ordered[task])

        run(vote, spans(len(order), _PAIRS_PER_TASK), threads)
        tallies = np.empty_like(ordered)
        tallies[order] = ordered
        return tallies

    def tally_all(self, anchors: Array, targets: Array, threads: int) -> Array:
        """Return what `Neighbourhood.tally_all` does."""
        own = self.neighbourhood
        out = np.zeros((len(targets), TALLY, len(self.rank)), np.float32)

        def vote(task: slice) -> None:
            search = np.empty((2, ANCHORS_AT_ONCE), np.int16)
            ratings = own.by_target, own.votes
            vote_every_anchor(targets[task], self.similarity, self.rank, *ratings, own.neighbours, search, out[task])

        run(vote, spans(len(targets), _TARGETS_PER_TASK), threads)
        tallies = out.take(anchors, axis=2, mode="clip")
        tallies[:, :, anchors < 0] = 0
        return tallies.transpose(2, 0, 1)
