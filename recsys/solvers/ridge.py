"""One side's half of a sweep of alternating least squares, for factorizations that have no biases."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from recsys.kernels.jit import Array
from recsys.kernels.ridge import RidgePrior, regress_vectors
from recsys.kernels.solve import Occurrences, Targets, workspace
from recsys.parallel import balanced, run
from recsys.sparse import Sparse

_LEAST_TASK_COST = 1e6  # in multiplications
_MOST_TASK_COST = 1e9


@dataclass(frozen=True, kw_only=True)
class Regressions:
    """The regression of each user's vector on the items', or the reverse."""

    ratings: Sparse  # with a row for each entity of this side
    prior: RidgePrior
    rank: int
    nonnegative: bool

    def update(self, entities: Array, vectors: Array, partners: Array, threads: int) -> None:
        """Fit the `vectors` of these entities in place, given their `partners`' vectors. Both are padded."""
        ratings = self.ratings
        nothing = np.zeros(0, np.float32)
        occurrences = Occurrences(
            indptr=ratings.indptr, row=np.zeros(0, np.int32), value=nothing, partners=ratings.column.reshape(-1, 1)
        )
        targets = Targets(value=ratings.value, precision=np.ones(1, np.float32), sums=nothing.reshape(0, 0))
        no_biases = np.zeros(len(partners), np.float32)
        width = vectors.shape[1]

        def regress(task: slice) -> None:
            problem = self.rank, self.nonnegative, occurrences, targets, self.prior
            regress_vectors(entities[task], *problem, no_biases, partners, vectors, *workspace(width))

        cost = (ratings.counts[entities] + width) * width**2
        run(regress, balanced(cost, threads, _LEAST_TASK_COST, _MOST_TASK_COST), threads)
