"""Finding the users whose items are most like a query's, and adding up their votes.

A user's *likeness* to a query is their squared cosine, but for the query's own length, which is the same for all.
"""

from typing import Any, NamedTuple

import numpy as np

from recsys.kernels.jit import LANES, Array, f32, i64, inline, kernel
from recsys.kernels.simd import bits_of, load, store, zero
from recsys.kernels.top import find_best, replace_worst, sort_heap

QUERIES_AT_ONCE = 4 * LANES  # of `rank_together`
_SCANNED_PER_VISIT = 8  # users that a scan of all gets through in the time of one more visit


class Nearest(NamedTuple):
    """Each query's nearest users, which start as a likeness of 0 and a user of -1, and end with the nearest first."""

    likeness: Array  # (queries, voters) float32
    user: Array  # (queries, voters) int32


@inline
def _end_of_raters(by_item: Any, item: int, most: int) -> int:
    return min(by_item.indptr[item + 1], by_item.indptr[item] + most)


@inline
def _count_shared(items: Array, by_item: Any, most_raters: int, shared: Array) -> int:
    """Add to `shared` how many of these items each user has, among each item's first raters. Return the visits."""
    visits = 0
    for item in items:
        raters = by_item.column[by_item.indptr[item] : _end_of_raters(by_item, item, most_raters)]
        for user in raters:
            shared[user] += 1
        visits += len(raters)
    return visits


@kernel
def count_shared(histories: Any, by_item: Any, shared: Array) -> None:
    """Add to each row of the (queries, users) `shared` how many of that query's items each user has."""
    for query in range(len(shared)):
        items = histories.column[histories.indptr[query] : histories.indptr[query + 1]]
        _count_shared(items, by_item, len(by_item.column), shared[query])


@inline
def _likeness(shared: float, inverse_count: float) -> float:
    return f32(shared * shared) * inverse_count


@inline
def _offer(nearest: Nearest, query: int, likeness: float, user: int) -> None:
    """Keep a user who is nearer than the farthest kept. Of two who are equally near, the lower number stays."""
    heap, users = nearest.likeness[query], nearest.user[query]
    if likeness > heap[0] or (likeness == heap[0] and user < users[0]):
        replace_worst(heap, users, len(heap), likeness, user)


@inline
def _offer_and_clear(nearest: Nearest, query: int, user: int, shared: Array, inverse_count: Array) -> None:
    if shared[user]:
        _offer(nearest, query, _likeness(shared[user], inverse_count[user]), user)
        shared[user] = 0


@inline
def _scan_and_clear(nearest: Nearest, query: int, shared: Array, inverse_count: Array, likeness: Array,
                    peaks: Array) -> None:  # fmt: skip
    """Find a query's nearest among all users, and sort them."""
    for user in range(len(shared)):
        likeness[user] = _likeness(shared[user], inverse_count[user]) if shared[user] else f32(-np.inf)
        shared[user] = 0
    highest = nearest.likeness[query]
    find_best(likeness, peaks, highest, nearest.user[query])
    for k in range(len(highest)):
        highest[k] = max(highest[k], f32(0))


@kernel
def find_nearest(histories: Any, own: Array, by_item: Any, most_raters: int, inverse_count: Array,
                 shared: Array, likeness: Array, peaks: Array, nearest: Nearest) -> None:  # fmt: skip
    """Find each query's nearest users, by visiting the first `most_raters` users of each of its items.

    histories: CSR of each query's items. own: (queries,) each query's own user, who is passed over, or -1.
    by_item: CSR of each item's users. inverse_count: (users,) 1 / each user's number of items.
    shared: (users,) zeros, as scratch. likeness: (users,) float32 scratch. peaks: from `peaks_for`.
    """
    for query in range(len(own)):
        items = histories.column[histories.indptr[query] : histories.indptr[query + 1]]
        visits = _count_shared(items, by_item, most_raters, shared)
        if own[query] >= 0:
            shared[own[query]] = 0
        if _SCANNED_PER_VISIT * visits > len(shared):
            _scan_and_clear(nearest, query, shared, inverse_count, likeness, peaks)
            continue
        for item in items:
            for user in by_item.column[by_item.indptr[item] : _end_of_raters(by_item, item, most_raters)]:
                _offer_and_clear(nearest, query, i64(user), shared, inverse_count)
        sort_heap(nearest.likeness[query], nearest.user[query])


@kernel
def rank_together(has: Array, by_user: Any, inverse_count: Array, shared: Array, ranks: Array) -> None:
    """Rank all users for several queries, in one pass over all the pairs with a query in each SIMD lane.

    has: (items, QUERIES_AT_ONCE) `loadable` float16, with 1 where a query has an item.
    by_user: CSR of each user's items.
    shared: (QUERIES_AT_ONCE,) float32 scratch.
    ranks: (queries, users) int64. It receives numbers that ascend from the nearest user: minus the bits of the
    likeness, which sort as it does, in the high half, and the user in the low half.
    """
    for user in range(len(inverse_count)):
        a, b, c, d = zero(), zero(), zero(), zero()
        for item in by_user.column[by_user.indptr[user] : by_user.indptr[user + 1]]:
            a += load(has, (item, 0))
            b += load(has, (item, LANES))
            c += load(has, (item, 2 * LANES))
            d += load(has, (item, 3 * LANES))
        store(shared, (0,), a)
        store(shared, (LANES,), b)
        store(shared, (2 * LANES,), c)
        store(shared, (3 * LANES,), d)
        for query in range(len(ranks)):
            ranks[query, user] = user - (i64(bits_of(_likeness(shared[query], inverse_count[user]))) << 32)


@kernel
def add_votes(voters: Array, weights: Array, by_user: Any, damping: Array, prior: Array, prior_weight: Array,
              votes: Array) -> None:  # fmt: skip
    """Set each row of the (queries, items) zeros `votes` to damping × Σ weight × a voter's items + a share of `prior`.

    voters, weights: (queries, voters), with -1 for no voter. damping, prior: (items,). prior_weight: (queries,).
    """
    for query in range(len(votes)):
        row = votes[query]
        for place in range(voters.shape[1]):
            voter, weight = voters[query, place], weights[query, place]
            if voter >= 0:
                for item in by_user.column[by_user.indptr[voter] : by_user.indptr[voter + 1]]:
                    row[item] += weight
        for item in range(len(row)):
            row[item] = damping[item] * row[item] + prior_weight[query] * prior[item]
