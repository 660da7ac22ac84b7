"""The precision matrix of a group of features around their prior means.

Parameters travel packed: as rows of width + LANES numbers, the vector first and the bias in column `width`.
"""

import numpy as np

from recsys.kernels.jit import LANES, Array, aligned, padded
from recsys.parallel import spans
from recsys.solvers.penalties import Penalties
from recsys.solvers.priors.variances import Variances
from recsys.solvers.rng import normals

CHUNK_FEATURES = 1 << 12  # handled at a time, to keep temporary arrays small

BIAS_VARIANCE = 0.1  # at the start
_STRENGTH = 2  # of the hyperprior, in features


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

    def __init__(
        self, rank: int, variance: float = 1.0, *, bias_variance: float = BIAS_VARIANCE, places: Array | None = None
    ) -> None:
        """The hyperprior expects independent factors, whose variance is learned, starting from `variance`.

        There is one variance for the bias, and one for each row of `places`. That says where in a row of `V` the
        factors lie, if they are not simply the first.
        """
        places = np.arange(rank)[None] if places is None else places
        self.rank = rank
        self.width = padded(int(places.max(initial=-1)) + 1)
        self.columns = np.array([*places.flat, self.width])  # those of a packed row that are not padding
        self._entries = np.ix_(self.columns, self.columns)
        self._sharing = places.shape[1]  # the number of factors that have one variance
        self.factor_variance = Variances(len(places) if rank else 0, variance)
        self.bias_variance = Variances(1, bias_variance)
        # The covariance has the expected variances as its mean, whatever the rank.
        self.degrees_of_freedom = float(rank + 2 + _STRENGTH)
        self.set(np.diag(_STRENGTH / self.scale))

    @property
    def scale(self) -> Array:
        """The diagonal of the inverse of the Wishart's scale matrix."""
        variances = np.concatenate([self.factor_variance.values.repeat(self._sharing), self.bias_variance.values])
        return _STRENGTH * variances

    def set(self, matrix: Array) -> None:
        self.matrix = matrix
        self.padded = np.zeros((self.width + 1, self.width + 1), np.float32)
        self.padded[self._entries] = matrix
        self._root: Array | None = None  # of the covariance, packed

    def fix(self, penalties: Penalties, group: str) -> None:
        """Set the matrix to the L2 penalties of this block or field."""
        diagonal = [penalties.factors] * self.rank + [penalties.biases]
        self.set(penalties.groups.get(group, 1.0) * np.diag(diagonal))

    def scatter(self, packed: Array, weight: Array | None = None) -> Array:
        """Return the (rank + 1, rank + 1) weighted sum of the outer products of packed rows."""
        size = self.width + 1
        total = np.zeros((size, size))
        for span in spans(len(packed), CHUNK_FEATURES):
            rows = packed[span] if weight is None else packed[span] * np.sqrt(weight[span, None])
            rows = rows[:, :size].astype(np.float64)  # rounding must not make the sum indefinite
            total += rows.T @ rows
        return total[self._entries]

    def draw(self, scatter: Array, count: float, rng: np.random.Generator) -> None:
        """Draw the matrix from its posterior, given the scatter of `count` departures from the prior mean."""
        size = self.rank + 1
        scale = scatter + np.diag(self.scale)
        # Bartlett's decomposition of a Wishart draw.
        root = np.tril(rng.standard_normal((size, size)), -1)
        np.fill_diagonal(root, np.sqrt(rng.chisquare(self.degrees_of_freedom + count - np.arange(size))))
        factor = np.linalg.solve(np.linalg.cholesky(scale).T, root)
        self.set(factor @ factor.T)
        self._draw_variances(rng)

    def _draw_variances(self, rng: np.random.Generator) -> None:
        """Draw the variances that the hyperprior expects, given the matrix."""
        shape = self.degrees_of_freedom / 2
        rates = _STRENGTH * self.matrix.diagonal() / 2
        if self.rank:
            self.factor_variance.draw(shape * self._sharing, rates[:-1].reshape(-1, self._sharing).sum(axis=1), rng)
        self.bias_variance.draw(shape, rates[-1:], rng)

    def rescale(self, factors: Array) -> None:
        """Follow packed parameters whose vectors have been multiplied by one of `factors`, and biases by another."""
        factors = factors[self.columns].astype(np.float64)
        self.factor_variance.values *= factors[0] ** 2
        self.bias_variance.values *= factors[-1] ** 2
        self.set(self.matrix / np.outer(factors, factors))

    def noise(self, count: int, rng: np.random.Generator) -> Array:
        """Return `count` packed draws from the zero-mean normal with this precision."""
        if self._root is None:
            self._root = np.zeros((self.rank + 1, self.width + LANES), np.float32)
            self._root[:, self.columns] = np.linalg.inv(np.linalg.cholesky(self.matrix))
        root = self._root
        out = np.empty((count, root.shape[1]), np.float32)
        for span in spans(count, CHUNK_FEATURES):
            np.matmul(normals(rng, span.stop - span.start, len(root)), root, out=out[span])
        return out
