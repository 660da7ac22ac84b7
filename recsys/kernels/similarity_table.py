"""Neighbours' votes from stored similarities. The words are those of `recsys.kernels.neighbours`.

The kernels share these arguments:

    similarity   (voters, anchors), with 0 where the voter may not vote for the anchor
    rank         (voters, anchors) int16, each voter's place among the anchor's neighbours, nearest first
    by_target    the ratings as CSR, with a row for each target
    votes        one for each entry of `by_target`
"""

from typing import Any

import numpy as np

from recsys.kernels.jit import Array, f32, inline, kernel
from recsys.kernels.neighbours import VOTERS, WEIGHT, WEIGHTED_VOTES, tally_nearest

NO_RANK = np.iinfo(np.int16).max  # of one that may not vote
ANCHORS_AT_ONCE = 512  # few enough that their ranks stay in the cache through a bisection

_CUTOFF, _COUNT = range(2)  # the rows of the scratch array `search`


@kernel
def vote_stored_pairs(anchors: Array, targets: Array, similarity: Array, by_target: Any, votes: Array, weights: Array,
                      places: Array, out: Array) -> None:  # fmt: skip
    """Write the tally of anchors[k] and targets[k] to out[k]. The scratch is that of `tally_nearest`."""
    for k in range(len(anchors)):
        tally_nearest(targets[k], by_target, votes, similarity[:, anchors[k]], weights, places, out[k])


@inline
def _find_cutoffs(raters: Array, rank: Array, start: int, neighbours: int, cutoff: Array, count: Array) -> None:
    """For the anchors from `start`, find the highest rank below which lie at most `neighbours` of the raters.

    It is found bit by bit. Unlike a heap, that takes the same steps for every anchor, so it is vectorised.
    """
    has_room_for_all = len(raters) <= neighbours
    for a in range(len(cutoff)):
        cutoff[a] = NO_RANK if has_room_for_all else 0
    if has_room_for_all:
        return
    bit = 1
    while 2 * bit <= len(rank):
        bit *= 2
    while bit:
        for a in range(len(cutoff)):
            cutoff[a] += bit
            count[a] = 0
        for rater in raters:
            ranks = rank[rater, start : start + len(cutoff)]
            for a in range(len(cutoff)):
                count[a] += ranks[a] < cutoff[a]
        for a in range(len(cutoff)):
            cutoff[a] -= bit if count[a] > neighbours else 0
        bit //= 2


@kernel
def vote_every_anchor(targets: Array, similarity: Array, rank: Array, by_target: Any, votes: Array, neighbours: int,
                      search: Array, out: Array) -> None:  # fmt: skip
    """Tally each of `targets` with every anchor. A target of -1 gets no votes.

    search: (2, ANCHORS_AT_ONCE) int16 scratch.
    out: (targets, 3, anchors) float32 zeros, which receives the tallies.
    """
    for t in range(len(targets)):
        if targets[t] < 0:
            continue
        first, last = by_target.indptr[targets[t]], by_target.indptr[targets[t] + 1]
        raters = by_target.column[first:last]
        for start in range(0, len(rank), ANCHORS_AT_ONCE):
            stop = min(start + ANCHORS_AT_ONCE, len(rank))
            cutoff = search[_CUTOFF, : stop - start]
            _find_cutoffs(raters, rank, start, neighbours, cutoff, search[_COUNT])
            weighted_votes = out[t, WEIGHTED_VOTES, start:stop]
            weights = out[t, WEIGHT, start:stop]
            voters = out[t, VOTERS, start:stop]
            for q in range(len(raters)):
                ranks = rank[raters[q], start:stop]
                similarities = similarity[raters[q], start:stop]
                vote = votes[first + q]
                for a in range(len(cutoff)):
                    is_near = f32(ranks[a] < cutoff[a])
                    weighted_votes[a] += is_near * similarities[a] * vote
                    weights[a] += is_near * similarities[a]
                    voters[a] += is_near
