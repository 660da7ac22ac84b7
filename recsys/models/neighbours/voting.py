"""How neighbours' ratings become a prediction.

The *anchors* are the entities whose neighbours vote, and the *targets* what they vote on: users and items in
user CF, and the reverse in item CF.
"""

from __future__ import annotations

import threading
from dataclasses import asdict, dataclass

import numpy as np

from recsys.arrays import distinct, lookup, pair_keys
from recsys.data.catalog import Catalog
from recsys.data.schema import USER
from recsys.kernels.grouping import group
from recsys.kernels.neighbours import COSINE, MSD, PEARSON, SimilarityRule
from recsys.models.biases import Biases
from recsys.models.neighbours.neighbourhood import Neighbourhood
from recsys.models.neighbours.similarity_table import MOST_ANCHORS, SimilarityTable
from recsys.sparse import Sparse
from recsys.storage.record import Contents, Record

_FORMULAS = {"pearson": PEARSON, "pearson_baseline": COSINE, "cosine": COSINE, "msd": MSD}
SIMILARITIES = tuple(_FORMULAS)
CENTERS = ("mean", "baseline", "zscore", "none")
NORMALIZATIONS = ("weights", "count")
TIES = ("id", "row")

# Damping also shrinks each mean, as this many average ratings for each unit of it would.
_PSEUDO_RATINGS = 25

Tallier = Neighbourhood | SimilarityTable


@dataclass(frozen=True, kw_only=True)
class VotingRule:
    """The settings that a neighbour model was fitted with."""

    neighbors: int
    similarity: str
    center: str
    normalize: str
    shrinkage: float
    min_overlap: int
    threshold: float
    damping: float
    largest_vote: float | None  # in standard deviations of the votes
    ties: str

    def for_kernels(self) -> SimilarityRule:
        # One shared rating gives no correlation, and is shrunk to nothing. Saying so spares the kernels most pairs.
        fewest_shared = 2 if self.similarity.startswith("pearson") or self.shrinkage else 1
        return SimilarityRule(
            formula=_FORMULAS[self.similarity],
            shrinkage=self.shrinkage,
            least_overlap=max(self.min_overlap, fewest_shared),
            threshold=self.threshold,
        )

    def contents(self) -> Contents:
        return asdict(self)

    @classmethod
    def read(cls, record: Record) -> VotingRule:
        return cls(
            neighbors=record.integer("neighbors", low=1),
            similarity=record.choice("similarity", SIMILARITIES),
            center=record.choice("center", CENTERS),
            normalize=record.choice("normalize", NORMALIZATIONS),
            shrinkage=record.number("shrinkage", low=0),
            min_overlap=record.integer("min_overlap", low=1, high=2**31 - 1),
            threshold=record.number("threshold", low=0),
            damping=record.number("damping", low=0),
            largest_vote=record.number("largest_vote", low=0) if "largest_vote" in record else None,
            ties=record.choice("ties", TIES) if "ties" in record else "id",
        )


class _AnchorRatings:
    """Each anchor's ratings, less one rating of the data, which keeps them exact in float32 on any usual scale."""

    def __init__(self, catalog: Catalog, ratings: np.ndarray, side: int, pseudo_ratings: float) -> None:
        pairs, shape = catalog.pairs, catalog.shape
        self.side = side
        self.pseudo_ratings = pseudo_ratings
        self.origin = ratings[0]
        self.matrix = Sparse.of_pairs(
            pairs[:, side], pairs[:, 1 - side], ratings - self.origin, (shape[side], shape[1 - side])
        )
        self.shifted = self.matrix.value.astype(np.float64)

    def for_each_rating(self, by_anchor: np.ndarray) -> np.ndarray:
        return np.repeat(by_anchor, self.matrix.counts)

    def damped_means(self, values: np.ndarray, prior: float) -> np.ndarray:
        """Return each anchor's mean of `values`, shrunk towards `prior`."""
        sums = np.add.reduceat(values, self.matrix.indptr[:-1])
        return (sums + self.pseudo_ratings * prior) / (self.matrix.counts + self.pseudo_ratings)

    def deviations(self, departures: np.ndarray) -> np.ndarray:
        """Return each anchor's standard deviation, or that of all ratings where the anchor's never vary."""
        overall = self.shifted.std()
        own = np.sqrt(self.damped_means(departures**2, self.shifted.var()))
        return np.where(own > 1e-6 * overall, own, overall or 1)

    def residuals(self, biases: Biases) -> np.ndarray:
        """Return the ratings less their baseline predictions."""
        anchor_bias = self.for_each_rating(biases.bias[self.side])
        target_bias = biases.bias[1 - self.side].take(self.matrix.column)
        return self.shifted + (self.origin - biases.mean) - anchor_bias - target_bias

    def less_first(self) -> np.ndarray:
        """Return the ratings less each anchor's first, which makes a constant rater's exactly 0."""
        return self.shifted - self.for_each_rating(self.shifted[self.matrix.indptr[:-1]])


def _in_order_of_rows(catalog: Catalog, side: int) -> np.ndarray:
    """Return the positions of the entries of `_AnchorRatings.matrix`, in the order of their first training rows."""
    _, keys = distinct(pair_keys(catalog.pairs[:, side], catalog.pairs[:, 1 - side]))
    anchors = (keys >> 32).astype(np.int32)
    _, pair_of_entry = group(anchors, catalog.shape[side])
    entry_of_pair = np.empty_like(pair_of_entry)
    entry_of_pair[pair_of_entry] = np.arange(len(keys))
    return entry_of_pair


class Voting:
    """One side's ratings, centred as the rule says, and the way from a tally of votes back to a rating."""

    def __init__(self, catalog: Catalog, ratings: np.ndarray, biases: Biases, rule: VotingRule, side: int) -> None:
        self.side = side
        self.rule = rule
        self.biases = biases
        own = _AnchorRatings(catalog, ratings, side, _PSEUDO_RATINGS * rule.damping)
        means = own.damped_means(own.shifted, own.shifted.mean())
        self.means = own.origin + means
        self.deviations = np.ones(len(means))

        if rule.center == "baseline":
            votes = own.residuals(biases)
        elif rule.center == "none":
            votes = own.shifted + own.origin
        else:
            votes = own.shifted - own.for_each_rating(means)
        if rule.center == "zscore":
            self.deviations = own.deviations(votes)
            votes /= own.for_each_rating(self.deviations)
        if rule.largest_vote:
            limit = rule.largest_vote * votes.std()
            np.clip(votes, -limit, limit, out=votes)

        if rule.similarity == "pearson":
            compared = own.less_first()
        elif rule.similarity == "cosine":
            compared = own.shifted + own.origin
        elif rule.similarity == "msd":
            compared = own.shifted
        else:
            compared = votes if rule.center == "baseline" else own.residuals(biases)
        targets = catalog.shape[1 - side]
        precedence = _in_order_of_rows(catalog, side) if rule.ties == "row" else None
        self.neighbourhood = Neighbourhood(
            own.matrix, targets, compared, votes, rule.for_kernels(), rule.neighbors, precedence
        )
        self._table: SimilarityTable | None = None
        self._table_lock = threading.Lock()

    def tallier_for_lists(self, threads: int) -> Tallier:
        """Return what tallies lists fastest: for item CF a table, built on first use, unless it would be too large."""
        if self.side == USER or len(self.means) > MOST_ANCHORS:
            return self.neighbourhood
        with self._table_lock:
            if self._table is None:
                self._table = SimilarityTable(self.neighbourhood, threads)
            return self._table

    def base_and_factor(
        self, anchor: np.ndarray, target: np.ndarray, tally: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the two parts of: prediction = base + factor × Σ similarity × vote. The indices broadcast."""
        rule = self.rule
        similarity_sum, voters = tally[..., 1], tally[..., 2]
        baseline = self.biases.mean + self.biases.of(self.side, anchor) + self.biases.of(1 - self.side, target)
        by_count = rule.normalize == "count"
        divisor = np.maximum(voters, 1) if by_count else np.maximum(similarity_sum + rule.damping, 1e-30)
        if rule.center == "baseline":
            return baseline, 1 / divisor
        if rule.center == "none":
            # Here 0 is no neutral vote, so damping votes for the baseline.
            share = 0 if by_count else rule.damping / divisor
            return np.where(voters > 0, share * baseline, baseline), 1 / divisor
        known = (anchor >= 0) & (target >= 0)
        return np.where(known, lookup(self.means, anchor, 0), baseline), lookup(self.deviations, anchor, 1) / divisor

    def combine(self, anchor: np.ndarray, target: np.ndarray, tally: np.ndarray) -> np.ndarray:
        """Return the predictions, given `Neighbourhood.tally`."""
        base, factor = self.base_and_factor(anchor, target, tally)
        return base + factor * tally[..., 0]

    def predict(self, pairs: np.ndarray, tallier: Tallier, threads: int) -> np.ndarray:
        """Return the predictions for (rows, 2) users and items, where -1 is an unknown one."""
        anchor, target = pairs[:, self.side], pairs[:, 1 - self.side]
        known = (anchor >= 0) & (target >= 0)
        tally = np.zeros((len(anchor), 3))
        if known.any():
            tally[known] = tallier.tally(anchor[known], target[known], threads)
        return self.combine(anchor, target, tally)
