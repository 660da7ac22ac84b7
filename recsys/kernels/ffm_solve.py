"""Gibbs updates of a field-aware factorization machine.

With everything else fixed, a row's score is linear in one feature's bias and all of its vectors. The regressor of its
vector for field g is the sum of the vectors with which the row's other features of field g meet its own field. So the
update is that of `solve`, with other regressors. They lie as a row of V does; see `ffm`.
"""

import math
from typing import Any, NamedTuple

from recsys.kernels.cholesky import BIAS_REGRESSOR, TARGET, dot
from recsys.kernels.jit import LANES, Array, f32, inline, kernel
from recsys.kernels.normal_equations import (
    BATCH,
    GaussianPriors,
    Occurrences,
    Targets,
    add_gathered,
    clear_rows,
    gather_targets,
    prefetch_rows,
    start_from_prior,
)
from recsys.kernels.simd import assume, load, load4, prefetch, store
from recsys.kernels.solve import draw_solution
from recsys.kernels.tiles import QUAD

_PREFETCH_ROWS = 8


class FieldRows(NamedTuple):
    """The rows, and what says where their features' vectors lie."""

    entries: Any  # CSR of the rows' features
    field: Array  # (features,)
    plane_width: int  # `QUAD` times the padded number of fields


@inline
def _gather_vectors(start: int, count: int, feature: int, occurrences: Occurrences, rows: FieldRows, w: Array, V: Array,
                    regressors: Array, scalars: Array) -> None:  # fmt: skip
    """Fill the regressors of `count` occurrences from `start`, and add the feature's own terms to their targets."""
    indptr, column, value = rows.entries
    own_quad = QUAD * rows.field[feature]
    last = len(occurrences.row) - 1
    clear_rows(regressors, count)
    for m in range(count):
        prefetch(indptr, (occurrences.row[min(start + m + 2 * _PREFETCH_ROWS, last)],))
        coming = indptr[occurrences.row[min(start + m + _PREFETCH_ROWS, last)]]
        prefetch(column, (coming,))
        prefetch(value, (coming,))
        r = occurrences.row[start + m]
        scaled_x = occurrences.value[start + m] * scalars[BIAS_REGRESSOR, m]
        scalars[BIAS_REGRESSOR, m] = scaled_x
        for plane in range(0, V.shape[1], rows.plane_width):
            for p in range(indptr[r], indptr[r + 1]):
                other = column[p]
                if other != feature:
                    c = plane + QUAD * rows.field[other]
                    vector = (scaled_x * value[p]) * load4(V, (other, plane + own_quad))
                    store(regressors, (m, c), load4(regressors, (m, c)) + vector)
    for m in range(count):
        scalars[TARGET, m] += scalars[BIAS_REGRESSOR, m] * w[feature] + dot(regressors, m, V, feature, 0)


@kernel
def solve_fields(first: int, last: int, occurrences: Occurrences, rows: FieldRows, targets: Targets,
                 prior: GaussianPriors, noise: float, keep: float, key: int, w: Array, V: Array, gathered: Array,
                 change: Array, system: Array, scalars: Array, width_hint: Any) -> None:  # fmt: skip
    """Update the features from `first` up to `last`, in order, as `solve` does.

    targets: their values are the rows' residuals, and are kept so.
    prior: zero in the padding of V, which therefore stays zero.
    gathered: (1 + the most occurrences of one feature, width) scratch.
    change, system, scalars, width_hint: from `workspace`.
    """
    assume(V.shape[1], width_hint, LANES)
    assume(gathered.shape[1], width_hint, LANES)
    assume(system.shape[1], width_hint, LANES)
    width = V.shape[1]
    relaxation = f32(1 - keep)
    noise_scale = f32(noise / (1 - keep))
    for feature in range(first, last):
        begin, end = occurrences.indptr[feature], occurrences.indptr[feature + 1]
        bias_diagonal, bias_right = start_from_prior(feature, prior, system)
        for start in range(begin, end, BATCH):
            count = min(BATCH, end - start)
            regressors = gathered[start - begin :]
            gather_targets(start, count, occurrences.row, targets, scalars)
            prefetch_rows(start + BATCH, start + BATCH + count, occurrences, targets, V)
            _gather_vectors(start, count, feature, occurrences, rows, w, V, regressors, scalars)
            more_diagonal, more_right = add_gathered(regressors, count, width, scalars, system)
            bias_diagonal += more_diagonal
            bias_right += more_right

        bias = draw_solution(feature, width, bias_diagonal, bias_right, noise_scale, key, system, scalars, change)
        bias_change = relaxation * (bias - w[feature])
        w[feature] += bias_change
        for c in range(0, width, LANES):
            store(change, (0, c), relaxation * (load(change, (0, c)) - load(V, (feature, c))))
            store(V, (feature, c), load(V, (feature, c)) + load(change, (0, c)))
        for p in range(begin, end):
            r = occurrences.row[p]
            scale = math.sqrt(targets.precision[r if len(targets.precision) > 1 else 0])
            targets.value[r] -= occurrences.value[p] * bias_change + dot(gathered, p - begin, change, 0, 0) / scale
