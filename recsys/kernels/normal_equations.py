"""Build the normal equations of one feature's bias and vector, in the layout that `cholesky` describes.

With everything else fixed, a row's score is linear in one feature's bias and vector. The bias's
regressor is the feature's value x, and the vector's is x times the sum of the row's other vectors.
Rows are gathered a batch at a time into `regressors` (BATCH + 1, width), scalars[BIAS_REGRESSOR]
and scalars[TARGET], each scaled by the square root of the row's precision.
"""

import math
from typing import NamedTuple

from recsys.kernels.cholesky import BIAS_REGRESSOR, TARGET, add_gram
from recsys.kernels.jit import LANES, Array, f32, inline
from recsys.kernels.simd import load, prefetch, store, total, zero
from recsys.kernels.tiles import TILE

BATCH = 96  # rows gathered at a time: few enough to stay in the first-level cache
_CACHED_FACTORS = 1 << 19  # fewer lie so near that fetching them ahead costs more than it saves


class Occurrences(NamedTuple):
    """The rows in which each of a range of features occurs."""

    indptr: Array  # (features + 1,)
    row: Array  # (occurrences,), or empty if these are all the rows in order
    value: Array  # (occurrences,) for a row's own features; empty for a block's entities
    partners: Array  # (occurrences, other blocks) the slots of the row's other entities


class Targets(NamedTuple):
    """What the rows ask of the features."""

    value: Array  # (rows,) the target, less the score of the row's own features on their own
    precision: Array  # (rows,), or (1,) if all rows have the same
    sums: Array  # (rows, width) Σ vᵢxᵢ of the row's own features, or without rows if none has any


class GaussianPriors(NamedTuple):
    """Each feature's prior, over its vector followed by its bias."""

    mean: Array  # (features, width + LANES), the bias in column `width`
    precision: Array  # (kinds, width + 1, width + 1)
    kind: Array  # (features,) which precision matrix each feature has
    strength: Array  # (features,) multiplies the precision


@inline
def start_from_prior(feature: int, prior: GaussianPriors, system: Array) -> tuple[float, float]:
    """Set the system to the prior's precision Λ and to Λ·mean, and return the bias's entry of each."""
    width = system.shape[1]
    kind = prior.kind[feature]
    strength = prior.strength[feature]
    bias_diagonal = strength * prior.precision[kind, width, width]
    bias_right = zero()
    for c in range(0, width, LANES):
        cross = strength * load(prior.precision, (kind, width, c))
        store(system, (0, c), cross)
        bias_right += cross * load(prior.mean, (feature, c))
        right = prior.mean[feature, width] * cross
        for j in range(width):
            line = strength * load(prior.precision, (kind, j, c))
            store(system, (1 + j, c), line)
            right += prior.mean[feature, j] * line
        store(system, (width + 1, c), right)
    return bias_diagonal, bias_diagonal * prior.mean[feature, width] + total(bias_right)


@inline
def clear_rows(table: Array, count: int) -> None:
    """Set table[:count] to zero."""
    for m in range(count):
        for c in range(0, table.shape[1], LANES):
            store(table, (m, c), zero())


@inline
def prefetch_rows(start: int, stop: int, occurrences: Occurrences, targets: Targets, V: Array) -> None:
    """Start to fetch what the occurrences from `start` up to `stop` will gather. They may lie past the last."""
    row = occurrences.row
    partners = occurrences.partners
    for p in range(start, min(stop, len(row))):
        prefetch(targets.value, (row[p],))
        if len(targets.precision) > 1:
            prefetch(targets.precision, (row[p],))
        if len(targets.sums):
            for c in range(0, V.shape[1], LANES):
                prefetch(targets.sums, (row[p], c))
    if V.size < _CACHED_FACTORS:
        return
    for block in range(partners.shape[1]):
        for p in range(start, min(stop, len(partners))):
            for c in range(0, V.shape[1], LANES):
                prefetch(V, (partners[p, block], c))


@inline
def gather_targets(start: int, count: int, row: Array, targets: Targets, scalars: Array) -> None:
    """Gather the scalars of `count` occurrences from `start`."""
    value, precision = targets.value, targets.precision
    if len(row):
        for m in range(count):
            scalars[TARGET, m] = value[row[start + m]]
    else:
        for m in range(count):
            scalars[TARGET, m] = value[start + m]
    if len(precision) == 1:
        scale = math.sqrt(precision[0])
        for m in range(count):
            scalars[BIAS_REGRESSOR, m] = scale
            scalars[TARGET, m] *= scale
        return
    for m in range(count):
        scalars[BIAS_REGRESSOR, m] = precision[row[start + m] if len(row) else start + m]
    for m in range(count):  # a loop of its own, so that the square roots are vectorised
        scalars[BIAS_REGRESSOR, m] = math.sqrt(scalars[BIAS_REGRESSOR, m])
        scalars[TARGET, m] *= scalars[BIAS_REGRESSOR, m]


@inline
def _gather_vectors(start: int, count: int, occurrences: Occurrences, sums: Array, w: Array, V: Array,
                    regressors: Array, scalars: Array) -> None:  # fmt: skip
    """Sum each row's own and partners' vectors, and take the partners' part of the score off its target."""
    row = occurrences.row
    partners = occurrences.partners
    width = regressors.shape[1]
    partners_done = 0
    if len(sums):
        for m in range(count):
            r = row[start + m] if len(row) else start + m
            for c in range(0, width, LANES):
                store(regressors, (m, c), scalars[BIAS_REGRESSOR, m] * load(sums, (r, c)))
    elif partners.shape[1]:  # the first partner has nothing to pair with, so it is simply copied
        partners_done = 1
        for m in range(count):
            slot = partners[start + m, 0]
            scale = scalars[BIAS_REGRESSOR, m]
            scalars[TARGET, m] -= scale * w[slot]
            for c in range(0, width, LANES):
                store(regressors, (m, c), scale * load(V, (slot, c)))
    else:
        clear_rows(regressors, count)
    for block in range(partners_done, partners.shape[1]):
        for m in range(count):
            slot = partners[start + m, block]
            scale = scalars[BIAS_REGRESSOR, m]
            pairs = zero()
            for c in range(0, width, LANES):
                before = load(regressors, (m, c))
                vector = load(V, (slot, c))
                pairs += before * vector
                store(regressors, (m, c), before + scale * vector)
            scalars[TARGET, m] -= scale * w[slot] + total(pairs)


@inline
def _exclude_self(start: int, count: int, slot: int, value: Array, w: Array, V: Array,
                  regressors: Array, scalars: Array) -> None:  # fmt: skip
    """Take one of the rows' own features out of the gathered sums and scores, and scale by its value."""
    for m in range(count):
        x = value[start + m]
        scaled_x = x * scalars[BIAS_REGRESSOR, m]
        own_pairs = zero()
        for c in range(0, regressors.shape[1], LANES):
            vector = load(V, (slot, c))
            others = x * (load(regressors, (m, c)) - scaled_x * vector)
            own_pairs += others * vector
            store(regressors, (m, c), others)
        scalars[BIAS_REGRESSOR, m] = scaled_x
        scalars[TARGET, m] += scaled_x * w[slot] + total(own_pairs)


@inline
def _add_borders(regressors: Array, count: int, scalars: Array, system: Array) -> tuple[float, float]:
    """Add the batch to the bias's row and the right-hand side, and return the bias's entry of each."""
    # Rows go in pairs, to overlap their sums, so an odd batch ends with a row of zeros.
    scalars[BIAS_REGRESSOR, count] = 0
    scalars[TARGET, count] = 0
    last = len(system) - 1
    for c in range(0, regressors.shape[1], LANES):
        even_cross = load(system, (0, c))
        even_right = load(system, (last, c))
        odd_cross = zero()
        odd_right = zero()
        for pair in range((count + 1) // 2):
            m = 2 * pair
            even = load(regressors, (m, c))
            odd = load(regressors, (m + 1, c))
            even_cross += scalars[BIAS_REGRESSOR, m] * even
            even_right += scalars[TARGET, m] * even
            odd_cross += scalars[BIAS_REGRESSOR, m + 1] * odd
            odd_right += scalars[TARGET, m + 1] * odd
        store(system, (0, c), even_cross + odd_cross)
        store(system, (last, c), even_right + odd_right)
    bias_diagonal = bias_right = f32(0)
    for m in range(count):
        bias_diagonal += scalars[BIAS_REGRESSOR, m] * scalars[BIAS_REGRESSOR, m]
        bias_right += scalars[BIAS_REGRESSOR, m] * scalars[TARGET, m]
    return bias_diagonal, bias_right


@inline
def add_gathered(regressors: Array, count: int, rank: int, scalars: Array, system: Array) -> tuple[float, float]:
    """Add `count` gathered rows to the system, and return what they add to the bias's two entries."""
    for i in range(0, rank, TILE):
        add_gram(regressors, count, i, system)
    return _add_borders(regressors, count, scalars, system)


@inline
def add_and_prefetch(start: int, count: int, rank: int, occurrences: Occurrences, targets: Targets, V: Array,
                     regressors: Array, scalars: Array, system: Array) -> tuple[float, float]:  # fmt: skip
    """Do as `add_gathered` with the occurrences from `start`, and meanwhile fetch those that lie a batch further on.

    They are asked for a few at a time, since the processor would wait if too many were under way.
    """
    coming = start + BATCH
    share = count // max(rank // TILE, 1) + 1
    for i in range(0, rank, TILE):
        prefetch_rows(coming, min(coming + share, start + BATCH + count), occurrences, targets, V)
        coming += share
        add_gram(regressors, count, i, system)
    return _add_borders(regressors, count, scalars, system)


@inline
def gather_batch(start: int, count: int, slot: int, occurrences: Occurrences, targets: Targets,
                 w: Array, V: Array, regressors: Array, scalars: Array) -> None:  # fmt: skip
    """Gather the regressors and targets of `count` occurrences from `start`."""
    gather_targets(start, count, occurrences.row, targets, scalars)
    _gather_vectors(start, count, occurrences, targets.sums, w, V, regressors, scalars)
    if len(occurrences.value):
        _exclude_self(start, count, slot, occurrences.value, w, V, regressors, scalars)


@inline
def pool(shared: Array, at: int, system: Array, bias_diagonal: float, bias_right: float) -> tuple[float, float]:
    """Set both the system and shared[at] to their sum, and return the bias's two entries of that sum."""
    bias_row = len(system)
    for j in range(bias_row):
        for c in range(0, system.shape[1], LANES):
            both = load(system, (j, c)) + load(shared, (at, j, c))
            store(system, (j, c), both)
            store(shared, (at, j, c), both)
    bias_diagonal += shared[at, bias_row, 0]
    bias_right += shared[at, bias_row, 1]
    shared[at, bias_row, 0] = bias_diagonal
    shared[at, bias_row, 1] = bias_right
    return bias_diagonal, bias_right
