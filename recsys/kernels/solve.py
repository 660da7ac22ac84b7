"""ALS and Gibbs updates of whole vectors: each feature's bias and vector is one small Bayesian regression."""

import math
from typing import Any, NamedTuple

from recsys.kernels.cholesky import NOISE, SCALAR_ROWS, dot, eliminate, factorise, substitute_back
from recsys.kernels.dual import Covariances, find_gains, solve_dual
from recsys.kernels.jit import LANES, Array, aligned, f32, inline, kernel
from recsys.kernels.normal_equations import (
    BATCH,
    GaussianPriors,
    Occurrences,
    Targets,
    add_and_prefetch,
    clear_rows,
    gather_batch,
    pool,
    prefetch_rows,
    start_from_prior,
)
from recsys.kernels.simd import assume, load, prefetch, store, width_hint
from recsys.kernels.special import normal_quantile, uniform

__all__ = ["GaussianPriors", "Occurrences", "Targets", "draw_solution", "solve", "workspace"]

_PREFETCH_ROWS = 16


class Workspace(NamedTuple):
    """The last four arguments of `solve`."""

    regressors: Array  # (BATCH + 1, width); see `normal_equations`
    system: Array  # (width + 2, width); see `cholesky`
    scalars: Array  # (SCALAR_ROWS, enough for a batch or a vector)
    width_hint: tuple[int, ...]


def workspace(width: int) -> Workspace:
    """Return scratch memory and the size hint for one call of `solve`."""
    return Workspace(
        regressors=aligned(BATCH + 1, width),
        system=aligned(width + 2, width),
        scalars=aligned(SCALAR_ROWS, max(BATCH, width) + LANES),
        width_hint=width_hint(width),
    )


@inline
def _update_rows(feature: int, slot: int, bias_change: float, change: Array, occurrences: Occurrences,
                 targets: Targets, V: Array) -> None:  # fmt: skip
    """Keep the rows' sums and targets true as the vector of one of their own features moves by change[0]."""
    overlap = dot(change, 0, V, slot, 0)
    for p in range(occurrences.indptr[feature], occurrences.indptr[feature + 1]):
        r = occurrences.row[p]
        x = occurrences.value[p]
        coming = occurrences.row[min(p + _PREFETCH_ROWS, len(occurrences.row) - 1)]
        prefetch(targets.value, (coming,))
        for c in range(0, V.shape[1], LANES):
            prefetch(targets.sums, (coming, c))
        targets.value[r] -= x * (bias_change + dot(change, 0, targets.sums, r, 0) - x * overlap)
        for c in range(0, V.shape[1], LANES):
            store(targets.sums, (r, c), load(targets.sums, (r, c)) + x * load(change, (0, c)))


@inline
def _move_towards(bias: float, vector: Array, relaxation: float, feature: int, slot: int, occurrences: Occurrences,
                  targets: Targets, w: Array, V: Array) -> None:  # fmt: skip
    """Move a feature `relaxation` times the way to `bias` and vector[0], which is overwritten."""
    bias_change = relaxation * (bias - w[slot])
    change = vector
    for c in range(0, V.shape[1], LANES):
        store(change, (0, c), relaxation * (load(vector, (0, c)) - load(V, (slot, c))))
    if len(occurrences.value):
        _update_rows(feature, slot, bias_change, change, occurrences, targets, V)
    w[slot] += bias_change
    for c in range(0, V.shape[1], LANES):
        store(V, (slot, c), load(V, (slot, c)) + load(change, (0, c)))


@inline
def _draw_noise(slot: int, width: int, noise_scale: float, key: int, scalars: Array) -> None:
    """Fill scalars[NOISE] with the slot's own normal numbers. Without noise, it keeps the zeros that it began with."""
    if noise_scale == 0:
        return
    # What `fold_in` gives a saved model depends on these very numbers.
    for j in range(width + LANES):
        scalars[NOISE, j] = uniform(key, slot * (width + LANES) + j)
    for j in range(width + LANES):  # two short chains of arithmetic overlap better than a long one
        scalars[NOISE, j] = noise_scale * normal_quantile(scalars[NOISE, j])


@inline
def draw_solution(slot: int, rank: int, bias_diagonal: float, bias_right: float, noise_scale: float, key: int,
                  system: Array, scalars: Array, vector: Array) -> float:  # fmt: skip
    """Solve the system, with `noise_scale` times its own noise. Return the bias, and leave the rest in vector[0]."""
    width = system.shape[1]
    bias_inverse = f32(1) / math.sqrt(bias_diagonal) if bias_diagonal > 0 else f32(0)
    eliminate(0, 0, bias_inverse, bias_inverse * bias_right, system)
    factorise(rank, system, scalars)
    _draw_noise(slot, width, noise_scale, key, scalars)
    substitute_back(rank, system, scalars, vector)
    return bias_inverse * (bias_inverse * bias_right + scalars[NOISE, width] - dot(system, 0, vector, 0, 0))


@kernel
def solve(first: int, last: int, base: int, rank: int, occurrences: Occurrences, targets: Targets,
          prior: GaussianPriors, covariances: Covariances, noise: float, keep: float, key: int, w: Array, V: Array,
          shared: Array, collect: bool,
          regressors: Array, system: Array, scalars: Array, width_hint: Any) -> None:  # fmt: skip
    """Update the features from `first` up to `last`, in order. Feature f lives in slot `base` + f.

    Each moves to mean + keep·(old − mean) + noise·ε, with ε drawn from the conditional's
    covariance: (noise, keep) is (0, 0) for ALS, (1, 0) for Gibbs, and keep < 0 over-relaxes.

    w: (slots,).
    V: (slots, width).
    shared: (last − first, width + 3, max(width, 2)), or empty. It holds the normal equations of the
        rows on other machines, with the bias's two entries in an extra last row.
    collect: if true, these rows are added to `shared`, the prior is unused, and nothing moves.
    regressors, system, scalars, width_hint: from `workspace`.
    """
    assume(V.shape[1], width_hint, LANES)
    assume(regressors.shape[1], width_hint, LANES)
    assume(system.shape[1], width_hint, LANES)
    width = V.shape[1]
    relaxation = f32(1 - keep)
    noise_scale = f32(noise / (1 - keep))
    for feature in range(first, last):
        slot = base + feature
        begin = occurrences.indptr[feature]
        rows = occurrences.indptr[feature + 1] - begin
        vector = regressors  # whose first row is free once the rows are used
        gather_batch(begin, min(BATCH, rows), slot, occurrences, targets, w, V, regressors, scalars)
        if rows <= covariances.most_rows and find_gains(feature, rows, prior, covariances, regressors, system, scalars):
            prefetch_rows(begin + BATCH, begin + BATCH + rows, occurrences, targets, V)
            _draw_noise(slot, width, noise_scale, key, scalars)
            bias = solve_dual(feature, rows, noise_scale != 0, prior, covariances, regressors, system, scalars)
            _move_towards(bias, vector, relaxation, feature, slot, occurrences, targets, w, V)
            continue

        if collect:
            bias_diagonal = bias_right = f32(0)
            clear_rows(system, width + 2)
        else:
            bias_diagonal, bias_right = start_from_prior(feature, prior, system)
        end = begin + rows
        for start in range(begin, end, BATCH):
            count = min(BATCH, end - start)
            more_diagonal, more_right = add_and_prefetch(
                start, count, rank, occurrences, targets, V, regressors, scalars, system
            )
            bias_diagonal += more_diagonal
            bias_right += more_right
            next_count = min(BATCH, end - start - count)
            gather_batch(start + count, next_count, slot, occurrences, targets, w, V, regressors, scalars)
        if len(shared):
            bias_diagonal, bias_right = pool(shared, feature - first, system, bias_diagonal, bias_right)
            if collect:
                continue
        bias = draw_solution(slot, rank, bias_diagonal, bias_right, noise_scale, key, system, scalars, vector)
        _move_towards(bias, vector, relaxation, feature, slot, occurrences, targets, w, V)
