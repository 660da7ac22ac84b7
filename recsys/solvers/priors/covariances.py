"""The covariances of Gaussian priors, as the dual form of the regressions takes them."""

import numpy as np

from recsys.kernels.dual import Covariances
from recsys.kernels.jit import LANES, Array, aligned

NO_COVARIANCES = Covariances(matrix=aligned(0, 0, 0), root=aligned(0, 0, 0), most_rows=-1)


def most_dual_rows(rank: int) -> int:
    """Return the most rows for which the dual form is the cheaper one."""
    return min(3 * rank // 4, LANES - 1)


def covariances_of(precisions: Array, rank: int) -> Covariances:
    """Invert (kinds, width + 1, width + 1) padded precision matrices. If any is singular, none is returned."""
    kinds, size, _ = precisions.shape
    width = size - 1
    used = np.array([*range(rank), width])
    try:
        root = np.linalg.inv(np.linalg.cholesky(precisions[:, used[:, None], used].astype(np.float64)))
    except np.linalg.LinAlgError:  # as with a penalty of zero
        return NO_COVARIANCES

    def laid_out(matrices: Array) -> Array:
        padded = aligned(kinds, width + 2, width + LANES)
        padded[:, used, :rank] = matrices[:, :, :rank]
        padded[:, width + 1, used] = matrices[:, :, rank]
        return padded

    return Covariances(laid_out(root.transpose(0, 2, 1) @ root), laid_out(root), most_dual_rows(rank))
