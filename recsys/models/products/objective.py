"""What PMF and NMF minimise: the units of the ratings, and the penalty on each vector."""

from __future__ import annotations

from dataclasses import asdict, dataclass

import numpy as np

from recsys.data.catalog import Catalog
from recsys.data.schema import ITEM, USER
from recsys.kernels.ridge import RidgePrior
from recsys.limits import MAX_RANK
from recsys.models.biases import Biases, estimated_penalties
from recsys.solvers.ridge import Regressions
from recsys.sparse import Sparse
from recsys.storage.record import Contents, Record

PENALTIES = ("adaptive", "count")

_FARTHEST_ORIGIN = 100.0  # standard deviations below the ratings; from farther, float32 would blur their differences
# Factors that may not be negative are centred a little above 0, so that they can fall as well as rise.
_FURTHER_PRODUCT = 0.3  # standard deviations: what the prior means of all factors but the first add to a rating
_LEAST_NOISE = 1e-6  # as a share of the variance
_PSEUDO_RATINGS = 20  # of typical residual, which steady the penalty of a user or an item with few


def origin_and_unit(ratings: np.ndarray) -> tuple[float, float]:
    """Return the rating that a product of 0 stands for, which is 0 on any usual scale, and the ratings' spread."""
    lowest = float(ratings.min())
    unit = float(ratings.std()) or 1.0
    return (0.0 if 0 <= lowest <= _FARTHEST_ORIGIN * unit else lowest), unit


@dataclass(frozen=True, kw_only=True)
class Objective:
    """The loss Σ (r − p·q)² plus penalties, for ratings that are measured from `origin` in multiples of `unit`."""

    rank: int
    nonnegative: bool
    penalty: str  # one of PENALTIES
    reg: float  # for ratings in those units
    origin: float
    unit: float

    def regressions(self, catalog: Catalog, ratings: np.ndarray) -> list[Regressions]:
        """Return the users' regressions and the items', given a rating for each of the catalog's pairs."""
        pairs, shape = catalog.pairs, catalog.shape
        by_user = Sparse.of_pairs(pairs[:, USER], pairs[:, ITEM], (ratings - self.origin) / self.unit, shape)
        sides = [by_user, by_user.transpose(shape[ITEM])]
        if self.penalty == "count":
            priors = [self._prior_by_count(side) for side in sides]
        else:
            priors = self._adaptive_priors(by_user, shape)
        return [
            Regressions(ratings=side, prior=prior, rank=self.rank, nonnegative=self.nonnegative)
            for side, prior in zip(sides, priors, strict=True)
        ]

    def _prior_by_count(self, ratings: Sparse) -> RidgePrior:
        penalty = self.reg * ratings.counts
        return RidgePrior(first_mean=0.0, first_penalty=penalty, mean=0.0, penalty=penalty)

    def _adaptive_priors(self, by_user: Sparse, shape: tuple[int, int]) -> list[RidgePrior]:
        """Return priors under which the first factor does the work of biases, and the others ignore noise.

        With p₀ = √μ + δ_u and q₀ = √μ + δ_i, the product is about μ + √μ δ_u + √μ δ_i. So a bias's penalty, times μ,
        suits δ. A further factor stays at its prior unless the residuals have a singular value above its penalty, and
        those of pure noise reach about the length of a row plus that of a column.
        """
        pairs = np.column_stack([by_user.row, by_user.column])
        ratings = by_user.value.astype(np.float64)
        biases = Biases.of_pairs(pairs, ratings, shape, estimated_penalties(pairs, ratings))
        baseline = biases.mean + biases.of(USER, pairs[:, USER]) + biases.of(ITEM, pairs[:, ITEM])
        squares = (ratings - baseline) ** 2
        noise = max(squares.mean(), _LEAST_NOISE)
        first_mean, further_mean = self._prior_means(biases.mean)
        priors = []
        for side, count in enumerate(shape):
            sums = np.bincount(pairs[:, side], squares, count) + _PSEUDO_RATINGS * noise
            own_noise = sums / (np.bincount(pairs[:, side], minlength=count) + _PSEUDO_RATINGS)
            doubt = np.maximum(own_noise / noise, 1)  # keeps a few huge ratings from carrying the first factor away
            prior = RidgePrior(
                first_mean=first_mean,
                first_penalty=biases.mean * biases.penalty[side] * doubt,
                mean=further_mean,
                penalty=self.reg * np.sqrt(sums),
            )
            priors.append(prior)
        return priors

    def _prior_means(self, mean_rating: float) -> tuple[float, float]:
        """Return the prior means of the first factor and of each further one, which together give the mean rating."""
        if not self.nonnegative or self.rank == 1:
            return mean_rating**0.5, 0.0
        further = min(_FURTHER_PRODUCT, mean_rating / 2)
        return (mean_rating - further) ** 0.5, (further / (self.rank - 1)) ** 0.5

    def contents(self) -> Contents:
        return asdict(self)

    @classmethod
    def read(cls, record: Record) -> Objective:
        return cls(
            rank=record.integer("rank", low=1, high=MAX_RANK),
            nonnegative=record.value("nonnegative", bool),
            penalty=record.choice("penalty", PENALTIES),
            reg=record.number("reg", low=0),
            origin=record.number("origin"),
            unit=record.number("unit", low=np.finfo(float).tiny),
        )
