"""Regularised means."""

from recsys.kernels.jit import Array, kernel


@kernel
def sum_residuals(pairs: Array, side: int, y: Array, weight: Array, other: Array, sums: Array) -> None:
    """sums[e] += (Σ weight × (y − other[partner]), Σ weight) over the rows of entity e of `side`."""
    for r in range(len(pairs)):
        count = weight[r] if len(weight) else 1.0
        sums[pairs[r, side], 0] += count * (y[r] - other[pairs[r, 1 - side]])
        sums[pairs[r, side], 1] += count
