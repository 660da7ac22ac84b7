"""The precision matrix of a group of features around their prior means.

Parameters travel packed: as rows of width + LANES numbers, the vector first and the bias in column `width`.
"""

import numpy as np

from recsys.kernels.jit import LANES, Array, aligned, padded
from recsys.parallel import spans
from recsys.solvers.penalties import Penalties
from recsys.solvers.rng import normals

CHUNK_FEATURES = 1 << 12  # handled at a time, to keep temporary arrays small

_BIAS_VARIANCE = 0.1  # at the start
_VAGUE_STRENGTH = 2  # the degrees of freedom beyond the rank, if the variance is learned
_MOST_GROWTH = 30  # a learned variance is log-uniform, up to about this many times its first value
_MOST_SHRINKAGE = 1000
_JITTER = 1e-5  # keeps a scatter matrix positive definite despite rounding


def pack(w: Array, V: Array) -> Array:
    """Return biases (features,) and vectors (features, width) as one (features, width + LANES) array."""
    width = V.shape[1]
    packed = aligned(len(w), width + LANES)
    packed[:, :width] = V
    packed[:, width] = w
    return packed


class GroupPrecision:
    """The precision matrix that a group of features shares, under a Wishart hyperprior.

    Attributes:
        matrix: (rank + 1, rank + 1), over the factors and then the bias.
        padded: (width + 1, width + 1), the same as the kernels take it.
    """

    def __init__(self, rank: int, variance: float = 1.0, strength: float | None = None) -> None:
        """The hyperprior expects independent factors of this `variance`, and counts as `strength` features.

        With no `strength` it counts as hardly any, and the variance is learned as well.
        """
        self.rank = rank
        self.width = padded(rank)
        self.learns_variance = strength is None
        self.degrees_of_freedom = rank + (strength or _VAGUE_STRENGTH)
        self.columns = np.array([*range(rank), self.width])  # those of a packed row that are not padding
        self._entries = np.ix_(self.columns, self.columns)
        self.initial_variance = np.array([variance] * rank + [_BIAS_VARIANCE])
        self.expected_variance = self.initial_variance.copy()
        self.set(np.diag(1 / self.expected_variance))

    @property
    def scale(self) -> Array:
        """The diagonal of the inverse of the Wishart's scale matrix."""
        return self.expected_variance * self.degrees_of_freedom

    def set(self, matrix: Array) -> None:
        self.matrix = matrix
        self.padded = np.zeros((self.width + 1, self.width + 1), np.float32)
        self.padded[self._entries] = matrix

    def fix(self, penalties: Penalties, group: str) -> None:
        """Set the matrix to the L2 penalties of this block or field."""
        diagonal = [penalties.factors] * self.rank + [penalties.biases]
        self.set(penalties.groups.get(group, 1.0) * np.diag(diagonal))

    def scatter(self, packed: Array, weight: Array | None = None) -> Array:
        """Return the (rank + 1, rank + 1) weighted sum of the outer products of packed rows."""
        total = np.zeros((packed.shape[1], packed.shape[1]))
        for span in spans(len(packed), CHUNK_FEATURES):
            rows = packed[span] if weight is None else packed[span] * np.sqrt(weight[span, None])
            total += rows.T @ rows
        return total[self._entries]

    def draw(self, scatter: Array, count: float, rng: np.random.Generator) -> None:
        """Draw the matrix from its posterior, given the scatter of `count` departures from the prior mean."""
        size = self.rank + 1
        scale = scatter + np.diag(self.expected_variance * self.degrees_of_freedom + _JITTER * np.diag(scatter))
        # Bartlett's decomposition of a Wishart draw.
        root = np.tril(rng.standard_normal((size, size)), -1)
        np.fill_diagonal(root, np.sqrt(rng.chisquare(self.degrees_of_freedom + count - np.arange(size))))
        factor = np.linalg.solve(np.linalg.cholesky(scale).T, root)
        self.set(factor @ factor.T)
        if not self.learns_variance:
            return
        if self.rank:
            self._draw_variance(slice(self.rank), rng)
        self._draw_variance(slice(self.rank, size), rng)

    def _draw_variance(self, shared_by: slice, rng: np.random.Generator) -> None:
        """Draw the one variance that the hyperprior expects of all the factors, or of the bias."""
        rates = self.degrees_of_freedom * np.diag(self.matrix)[shared_by] / 2
        initial = self.initial_variance[shared_by][0]
        variance = rng.gamma(self.degrees_of_freedom * len(rates) / 2) / (1 / (_MOST_GROWTH * initial) + rates.sum())
        self.expected_variance[shared_by] = max(variance, initial / _MOST_SHRINKAGE)

    @property
    def scale_penalty(self) -> Array:
        """How hard the hyperprior resists a factor on the biases, and one on the pair terms."""
        ratio = self.expected_variance / (_MOST_GROWTH * self.initial_variance)
        return np.array([2 * ratio[-1], ratio[:-1].max(initial=0)])

    def rescale(self, factors: Array) -> None:
        """Follow packed parameters that have been multiplied by `factors`."""
        factors = factors[self.columns]
        self.expected_variance *= factors**2
        self.set(self.matrix / np.outer(factors, factors))

    def noise(self, count: int, rng: np.random.Generator) -> Array:
        """Return `count` packed draws from the zero-mean normal with this precision."""
        root = np.zeros((self.rank + 1, self.width + LANES), np.float32)  # of the covariance
        root[:, self.columns] = np.linalg.inv(np.linalg.cholesky(self.matrix))
        out = np.empty((count, root.shape[1]), np.float32)
        for span in spans(count, CHUNK_FEATURES):
            np.matmul(normals(rng, span.stop - span.start, len(root)), root, out=out[span])
        return out
