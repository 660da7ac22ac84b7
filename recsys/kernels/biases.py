"""One pass of the solver for regularised user and item biases."""

from recsys.kernels.jit import Array, kernel

_LEAST_WEIGHT = 1e-300  # gives a bias of 0 where there are no rows and no penalty


@kernel
def solve_biases(pairs: Array, side: int, y: Array, weight: Array, other_bias: Array, earlier_sums: Array,
                 sums: Array, bias: Array) -> None:  # fmt: skip
    """Set each user's (`side` 0) or item's (`side` 1) bias to the mean of its targets, less the other side's biases.

    pairs: (rows, 2), each row's user and item.
    y: (rows,).
    weight: (rows,), or empty for weights of 1.
    other_bias: (entities of the other side,).
    earlier_sums: (entities, 2), Σ weight × residual and Σ weight before these rows.
    sums: (entities, 2), which receives the same after them.
    bias: (entities,), which receives their ratio.
    """
    for entity in range(len(sums)):
        sums[entity, 0] = earlier_sums[entity, 0]
        sums[entity, 1] = earlier_sums[entity, 1]
    for r in range(len(pairs)):
        entity = pairs[r, side]
        row_weight = weight[r] if len(weight) else 1.0
        sums[entity, 0] += row_weight * (y[r] - other_bias[pairs[r, 1 - side]])
        sums[entity, 1] += row_weight
    for entity in range(len(sums)):
        bias[entity] = sums[entity, 0] / max(sums[entity, 1], _LEAST_WEIGHT)
