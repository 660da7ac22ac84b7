"""How likely a user is to choose each item, by the votes of the users who have most items in common with them."""

from __future__ import annotations

import numpy as np

from recsys.data.catalog import Catalog
from recsys.data.schema import ITEM, USER
from recsys.kernels.jit import aligned
from recsys.kernels.simd import loadable
from recsys.kernels.top import peaks_for
from recsys.kernels.votes import QUERIES_AT_ONCE, Nearest, add_votes, find_nearest, rank_together
from recsys.parallel import spans
from recsys.sparse import Sparse

# These were chosen on validation rows of four rating sets, whole and thinned.
VOTERS = 150
DAMPING = 0.15  # votes are divided by this power of the item's popularity
HALF_TRUST = 900  # the effective number of votes at which they count as much as overall popularity

_MOST_TRUST = 0.999  # popularity still orders the items that got no vote
_MOST_RATERS = 5000  # of one item that are visited, which bounds the work on very large data
_VISITS_PER_PAIR = 3  # of a user, that take as long as one pair does in a pass over all
_TINY = 1e-100  # keeps a query with no voters from dividing by 0


class Votes:
    """Each of the nearest users votes for their items, with the fourth power of their cosine to the query."""

    def __init__(self, catalog: Catalog, *, padding: int = 0) -> None:
        """`padding` is added to each user's number of items, which favours the longer histories."""
        self.catalog = catalog
        self.counts = catalog.seen.counts
        self.inverse_count = 1 / np.maximum(self.counts + padding, 1).astype(np.float32)
        popularity = np.maximum(catalog.popularity, 1).astype(np.float32)
        self.least = 1 / popularity.sum()  # the share of an item with one user
        self.popular = popularity * self.least
        self.damping = popularity**-DAMPING
        self.damping /= self.damping @ self.popular

    def _is_dense(self, histories: Sparse) -> bool:
        """Return whether one pass over all pairs is quicker than visiting these histories' users, and the same."""
        raters = self.catalog.popularity[histories.column]
        one_pass = _VISITS_PER_PAIR * len(self.catalog.seen.column) + QUERIES_AT_ONCE * self.catalog.shape[USER]
        return bool(raters.sum() > one_pass and raters.max() <= _MOST_RATERS)

    def _nearest_one_by_one(self, histories: Sparse, own: np.ndarray) -> Nearest:
        shape = len(own), min(VOTERS, len(self.counts))
        nearest = Nearest(np.zeros(shape, np.float32), np.full(shape, -1, np.int32))
        users = len(self.counts)
        scratch = np.zeros(users, np.int32), np.empty(users, np.float32), peaks_for(shape[1])
        find_nearest(histories, own, self.catalog.raters, _MOST_RATERS, self.inverse_count, *scratch, nearest)
        return nearest

    def _nearest_together(self, histories: Sparse, own: np.ndarray) -> Nearest:
        has = aligned(self.catalog.shape[ITEM], QUERIES_AT_ONCE, dtype=np.float16)  # so that more stays in the cache
        has[histories.column, histories.row] = 1
        ranks = np.empty((len(own), len(self.counts)), np.int64)
        rank_together(loadable(has), self.catalog.seen, self.inverse_count, aligned(QUERIES_AT_ONCE), ranks)
        ranks[own >= 0, own[own >= 0]] = 0
        voters = min(VOTERS, len(self.counts))
        ranks.partition(voters - 1)
        nearest = np.sort(ranks[:, :voters])
        return Nearest((-(nearest >> 32)).astype(np.int32).view(np.float32), nearest.astype(np.int32))

    def _nearest(self, histories: Sparse, own: np.ndarray) -> Nearest:
        parts = []
        for span in spans(len(own), QUERIES_AT_ONCE):
            search = self._nearest_together if self._is_dense(histories.span(span)) else self._nearest_one_by_one
            parts.append(search(histories.span(span), own[span]))
        return Nearest(*map(np.concatenate, zip(*parts, strict=True)))

    def of(self, histories: Sparse, own: np.ndarray) -> np.ndarray:
        """Return each item's share of each history's votes, shrunk towards its popularity where those are few.

        `own` has the user of each history, who has no vote, or -1.
        """
        likeness, voters = self._nearest(histories, own)
        weight, ballots = likeness.astype(np.float64) ** 2, self.counts[voters]
        total = (weight * ballots).sum(1) + _TINY
        effective = total**2 / ((weight**2 * ballots).sum(1) + _TINY)  # Kish's effective sample size
        trust = _MOST_TRUST * effective**2 / (effective**2 + HALF_TRUST**2)

        votes = np.zeros((len(own), self.catalog.shape[ITEM]), np.float32)
        shares = (weight * (trust / total)[:, None]).astype(np.float32)
        add_votes(voters, shares, self.catalog.seen, self.damping, self.popular, (1 - trust).astype(np.float32), votes)
        return votes
