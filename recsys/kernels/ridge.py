"""Ridge regressions of users' or items' vectors on their partners', with no biases and perhaps no negative factors.

The normal equations are those of `normal_equations`, in the layout that `cholesky` describes.
"""

from typing import Any, NamedTuple

from recsys.kernels.cholesky import NOISE, factorise, substitute_back
from recsys.kernels.jit import LANES, Array, f32, inline, kernel
from recsys.kernels.normal_equations import BATCH, Occurrences, Targets, add_gathered, clear_rows, gather_batch
from recsys.kernels.simd import assume, load, store

_DESCENT_PASSES = 4  # over the factors; the next sweep carries on from where they end


class RidgePrior(NamedTuple):
    """The penalty first_penalty (v₀ − first_mean)² + penalty Σ (vⱼ − mean)² on a vector, where j runs from 1."""

    first_mean: float
    first_penalty: Array  # (entities,)
    mean: float
    penalty: Array  # (entities,)


@inline
def _start_from_prior(entity: int, rank: int, prior: RidgePrior, system: Array) -> None:
    clear_rows(system, len(system))
    system[1, 0] = prior.first_penalty[entity]
    system[len(system) - 1, 0] = prior.first_penalty[entity] * prior.first_mean
    for j in range(1, rank):
        system[1 + j, j] = prior.penalty[entity]
        system[len(system) - 1, j] = prior.penalty[entity] * prior.mean


@inline
def _solve_exactly(entity: int, rank: int, system: Array, scalars: Array, solution: Array, vectors: Array) -> None:
    clear_rows(system, 1)  # the row of the bias, which there is not
    factorise(rank, system, scalars)
    for j in range(rank):
        scalars[NOISE, j] = 0
    substitute_back(rank, system, scalars, solution)
    for j in range(rank):
        vectors[entity, j] = solution[0, j]


@inline
def _add_to_right_side(j: int, multiple: float, system: Array) -> None:
    """Add a multiple of factor j's row to the right-hand side."""
    last = len(system) - 1
    for c in range(0, system.shape[1], LANES):
        store(system, (last, c), load(system, (last, c)) + multiple * load(system, (1 + j, c)))


@inline
def _descend_nonnegative(entity: int, rank: int, system: Array, vectors: Array) -> None:
    """Set each factor in turn to its best value from 0 up. The right-hand side becomes the system's residual."""
    for j in range(rank):
        for k in range(j):
            system[1 + j, k] = system[1 + k, j]
    for j in range(rank):
        _add_to_right_side(j, -vectors[entity, j], system)
    for _ in range(_DESCENT_PASSES):
        for j in range(rank):
            curvature = system[1 + j, j]
            if curvature > 0:
                earlier = vectors[entity, j]
                vectors[entity, j] = max(earlier + system[len(system) - 1, j] / curvature, f32(0))
                _add_to_right_side(j, earlier - vectors[entity, j], system)


@kernel
def regress_vectors(entities: Array, rank: int, nonnegative: bool, occurrences: Occurrences, targets: Targets,
                    prior: RidgePrior, no_biases: Array, partners: Array, vectors: Array,
                    regressors: Array, system: Array, scalars: Array, width_hint: Any) -> None:  # fmt: skip
    """Fit the vectors of some `entities` to their targets: exactly, or by coordinate descent if `nonnegative`.

    no_biases: (partners,) zeros.
    partners: (partners, width), the other side's vectors.
    vectors: (all entities, width), where a descent starts and the result goes.
    regressors, system, scalars, width_hint: from `solve.workspace`.
    """
    assume(partners.shape[1], width_hint, LANES)
    assume(regressors.shape[1], width_hint, LANES)
    assume(system.shape[1], width_hint, LANES)
    for entity in entities:
        _start_from_prior(entity, rank, prior, system)
        stop = occurrences.indptr[entity + 1]
        for start in range(occurrences.indptr[entity], stop, BATCH):
            count = min(BATCH, stop - start)
            gather_batch(start, count, entity, occurrences, targets, no_biases, partners, regressors, scalars)
            add_gathered(regressors, count, rank, scalars, system)
        if nonnegative:
            _descend_nonnegative(entity, rank, system, vectors)
        else:
            _solve_exactly(entity, rank, system, scalars, regressors, vectors)
