"""Neighbour models. Similarities are computed for one anchor at a time.

For user CF the anchors are users and the targets are items; item CF swaps them. The kernels share
these arguments:

    by_anchor, by_target   the ratings as CSR, with a row for each anchor or for each target
    basis                  `POWERS`
    moments                (all anchors, 8) scratch, all zeros before and after
    touched                (all anchors + 1,) scratch, for a list of other anchors
"""

import math
from typing import Any, NamedTuple

import numpy as np

from recsys.kernels.jit import Array, f32, f64, inline, kernel
from recsys.kernels.nearest import keep_highest
from recsys.kernels.simd import assume, load4, load8, store

# The columns of `moments`: sums over the shared ratings x (the anchor's) and y (the other's).
_COUNT, _X, _XX, _Y, _XY, _YY = range(6)
MOMENTS_WIDTH = 8  # padded to a SIMD vector
# The columns of the tallies that the voting kernels write.
WEIGHTED_VOTES, WEIGHT, VOTERS = range(3)
# Row k is the unit vector of column k, so that one SIMD addition updates every column.
POWERS = np.eye(6, MOMENTS_WIDTH, dtype=np.float32)
COSINE, PEARSON, MSD = range(3)  # the formulas of a similarity
_UNLISTED = -1
_SCANNED_PER_VISIT = 3  # anchors that a scan of all settles in the time that listing one visit takes
_ROUNDING = 2e-6  # the relative error of a float32 sum of squares


class SimilarityRule(NamedTuple):
    """How two anchors' shared ratings become a similarity."""

    formula: int  # COSINE, PEARSON or MSD
    shrinkage: float  # n shared ratings scale it by (n − 1) / (n − 1 + shrinkage)
    least_overlap: int  # with fewer shared ratings it is zero
    threshold: float  # it is zero unless above this
    unit: float = 1.0  # what the ratings have been divided by, which matters only to MSD


@inline
def _sum_moments(anchor: int, by_anchor: Any, by_target: Any, basis: Array, moments: Array, touched: Array,
                 listing: bool) -> int:  # fmt: skip
    """Sum the anchor's `moments` with all others. If `listing`, list those met in `touched` and return how many."""
    indptr, other, value = by_target
    met = 0
    for p in range(by_anchor.indptr[anchor], by_anchor.indptr[anchor + 1]):
        target = by_anchor.column[p]
        x = by_anchor.value[p]
        # What one shared rating adds is a quadratic in y, with these coefficients.
        constant = load8(basis, (_COUNT, 0)) + x * (load8(basis, (_X, 0)) + x * load8(basis, (_XX, 0)))
        linear = load8(basis, (_Y, 0)) + x * load8(basis, (_XY, 0))
        quadratic = load8(basis, (_YY, 0))
        raters = other[indptr[target] : indptr[target + 1]]
        ratings = value[indptr[target] : indptr[target + 1]]
        if listing:
            for rater in raters:
                touched[met] = rater
                met += moments[rater, _COUNT] == 0  # no branch, since it could not be predicted
        for q in range(len(raters)):
            rater = raters[q]
            y = ratings[q]
            store(moments, (rater, 0), load8(moments, (rater, 0)) + (constant + y * (linear + y * quadratic)))
    return met


@inline
def _similarity(other: int, moments: Array, formula: int, rule: SimilarityRule) -> tuple[float, bool]:
    """Return the similarity that moments[other] gives, and whether the rule accepts it."""
    n = f64(moments[other, _COUNT])
    xy = f64(moments[other, _XY])
    xx = f64(moments[other, _XX])
    yy = f64(moments[other, _YY])
    least_xx = least_yy = 0.0
    if formula == PEARSON:
        # A variance within rounding of zero is zero: five equal ratings correlate with nothing.
        least_xx = _ROUNDING * n * xx
        least_yy = _ROUNDING * n * yy
        x_sum = f64(moments[other, _X])
        y_sum = f64(moments[other, _Y])
        xy = n * xy - x_sum * y_sum
        xx = n * xx - x_sum * x_sum
        yy = n * yy - y_sum * y_sum
    support = n - f64(rule.shrinkage > 0)  # without shrinkage, one shared rating counts in full
    shrink = support / (support + rule.shrinkage)
    if formula == MSD:
        squared_differences = rule.unit * rule.unit * max(xx - 2 * xy + yy, 0.0)
        similarity = f32(shrink * n / (n + squared_differences))
        defined = n > 0
    else:
        similarity = f32(shrink * xy / math.sqrt(xx * yy))
        defined = (xx > least_xx) & (yy > least_yy)
    return similarity, defined & (n >= rule.least_overlap) & (similarity > rule.threshold)


@inline
def _settle_by(formula: int, moments: Array, rule: SimilarityRule, similarity: Array) -> None:
    for other in range(len(moments)):
        value, accepted = _similarity(other, moments, formula, rule)
        similarity[other] = value if accepted else f32(0)


@inline
def _settle_all(moments: Array, rule: SimilarityRule, basis: Array, similarity: Array) -> None:
    """Turn all the `moments` into `similarity`, and clear them."""
    assume(moments.shape[1], (MOMENTS_WIDTH,), MOMENTS_WIDTH)
    # Each formula has its own loop, so that the roots and divisions are vectorised.
    if rule.formula == PEARSON:
        _settle_by(PEARSON, moments, rule, similarity)
    elif rule.formula == COSINE:
        _settle_by(COSINE, moments, rule, similarity)
    else:
        _settle_by(MSD, moments, rule, similarity)
    zeros = f32(0) * load8(basis, (0, 0))
    for other in range(len(moments)):
        store(moments, (other, 0), zeros)


@inline
def _similarities(anchor: int, by_anchor: Any, by_target: Any, rule: SimilarityRule, basis: Array, moments: Array,
                  touched: Array, similarity: Array) -> int:  # fmt: skip
    """Set `similarity` for all that the rule accepts. Return how many it listed in `touched`, or else `_UNLISTED`."""
    visits = 0
    for p in range(by_anchor.indptr[anchor], by_anchor.indptr[anchor + 1]):
        target = by_anchor.column[p]
        visits += by_target.indptr[target + 1] - by_target.indptr[target]
    listing = _SCANNED_PER_VISIT * visits < len(moments)  # with few visits, noting them beats scanning everyone
    met = _sum_moments(anchor, by_anchor, by_target, basis, moments, touched, listing)
    if not listing:
        _settle_all(moments, rule, basis, similarity)
        return _UNLISTED
    kept = 0
    for k in range(met):
        other = touched[k]
        if moments[other, _COUNT] >= rule.least_overlap:
            value, accepted = _similarity(other, moments, rule.formula, rule)
            similarity[other] = value if accepted else 0
            touched[kept] = other
            kept += accepted
        store(moments, (other, 0), f32(0) * load8(basis, (0, 0)))
    return kept


@kernel
def similarity_rows(anchors: Array, by_anchor: Any, by_target: Any, rule: SimilarityRule, basis: Array,
                    moments: Array, touched: Array, out: Array) -> None:  # fmt: skip
    """Write the similarities of each of `anchors` to its row of `out`, (anchors, all anchors) zeros."""
    for a in range(len(anchors)):
        _similarities(anchors[a], by_anchor, by_target, rule, basis, moments, touched, out[a])


@inline
def tally_nearest(target: int, by_target: Any, votes: Array, similarity: Array, weights: Array, places: Array,
                  out: Array) -> None:  # fmt: skip
    """Write the tally of a target's nearest raters to the (3,) `out`, given one anchor's `similarity` to all.

    weights: (most raters of a target,) scratch. places: (neighbours,) scratch.
    They end up starting with the voters' similarities, and their places among the target's raters.
    """
    start, stop = by_target.indptr[target], by_target.indptr[target + 1]
    raters = by_target.column[start:stop]
    for q in range(len(raters)):
        weights[q] = similarity[raters[q]]
    voters = keep_highest(weights[: len(raters)], places)
    weighted_votes = weight = 0.0
    for k in range(voters):
        weighted_votes += f64(weights[k]) * votes[start + places[k]]
        weight += weights[k]
    out[WEIGHTED_VOTES] = weighted_votes
    out[WEIGHT] = weight
    out[VOTERS] = voters


@kernel
def vote_pairs(anchors: Array, indptr: Array, targets: Array, by_anchor: Any, by_target: Any, votes: Array,
               rule: SimilarityRule, basis: Array, moments: Array, touched: Array, similarity: Array,
               weights: Array, places: Array, out: Array) -> None:  # fmt: skip
    """For anchors[a] and each of targets[indptr[a]:indptr[a + 1]], let the target's nearest raters vote.

    votes: one for each entry of `by_target`.
    similarity: (all anchors,) scratch, all zeros before and after.
    weights, places: the scratch of `tally_nearest`, which ends up describing the last pair's voters.
    out: (pairs, 3), which receives Σ similarity × vote, Σ similarity, and the number of voters.
    """
    for a in range(len(anchors)):
        count = _similarities(anchors[a], by_anchor, by_target, rule, basis, moments, touched, similarity)
        for pair in range(indptr[a], indptr[a + 1]):
            tally_nearest(targets[pair], by_target, votes, similarity, weights, places, out[pair])
        if count == _UNLISTED:
            for other in range(len(similarity)):
                similarity[other] = 0
        for k in range(count):
            similarity[touched[k]] = 0


@kernel
def vote_all(order: Array, similarity: Array, votes: Any, neighbours: int, basis: Array, out: Array) -> None:
    """Tally the votes of `vote_pairs` for one anchor and every target, by visiting neighbours nearest first.

    order: the anchor's neighbours, nearest first.
    similarity: (all anchors,).
    votes: CSR of each anchor's targets and its votes for them.
    neighbours: the most voters that a target takes.
    out: (targets, 4) zeros, whose first three columns receive the tallies.
    """
    indptr, target, vote = votes
    for voter in order:
        per_vote = similarity[voter] * load4(basis, (WEIGHTED_VOTES, 0))
        per_voter = similarity[voter] * load4(basis, (WEIGHT, 0)) + load4(basis, (VOTERS, 0))
        for p in range(indptr[voter], indptr[voter + 1]):
            t = target[p]
            has_room = f32(out[t, VOTERS] < f32(neighbours))  # no branch, since it could not be predicted
            store(out, (t, 0), load4(out, (t, 0)) + has_room * (per_voter + vote[p] * per_vote))
