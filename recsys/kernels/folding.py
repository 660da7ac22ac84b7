"""Folding in: the scores of new entities, and a Kalman filter for known ones."""

from typing import Any, NamedTuple

from recsys.kernels.cholesky import dot
from recsys.kernels.jit import LANES, Array, aligned, f32, inline, kernel, padded
from recsys.kernels.latent import truncated_mean
from recsys.kernels.simd import assume, hint, load, store, zero
from recsys.kernels.special import sigmoid

# The rows of the scratch array `vectors`, which are in the basis of `directions`.
_REGRESSOR = 0
_GAIN = 1  # covariance × regressor
_CHANGE = 2  # of the entity so far

_USUAL_SIZES = (17, 33)  # the default ranks, with the bias


class EntityRows(NamedTuple):
    """The further rows of some entities of one block, which lie in consecutive slots."""

    first_slot: int
    indptr: Array  # (entities + 1,) into `row`
    row: Array  # (rows,) grouped by entity
    partner: Array  # (rows,) the slot of each row's other entity
    entries: Any  # CSR of the rows' own features, as slots
    earlier: Array  # (entities,) the weight of the earlier rows
    strength: Array  # (entities,) multiplies the prior's precision


class Evidence(NamedTuple):
    """What rows say of their scores."""

    score: Array  # (draws, rows) before the update
    y: Array  # (rows,) the target or, if ordinal, the number of its level
    weight: Array  # (rows,)
    precision: Array  # (draws,) the curvature of a row's log likelihood, which is taken to be constant
    cuts: Array  # (draws, levels + 1), if ordinal
    cut_scale: Array  # (rows,) multiplies them
    is_ordinal: bool
    is_binary: bool


class Workspace(NamedTuple):
    """The last five arguments of `filter_entities`."""

    projected: Array  # (slots, padded) the other features' vectors, in the basis
    covariance: Array  # (rank + 1, padded)
    vectors: Array  # (3, padded)
    size_hint: tuple[int, ...]  # for rank + 1
    padded_hint: tuple[int, ...]


def workspace(slots: int, rank: int) -> Workspace:
    """Return scratch memory and the size hints for one call of `filter_entities`."""
    size = rank + 1
    width = padded(size)
    return Workspace(
        projected=aligned(slots, width),
        covariance=aligned(size, width),
        vectors=aligned(_CHANGE + 1, width),
        size_hint=hint(size, _USUAL_SIZES),
        padded_hint=hint(width, [width] if size in _USUAL_SIZES else [], step=LANES),
    )


@kernel
def complete_scores(slot: Array, w: Array, V: Array, other_score: Array, other_vectors: Array, out: Array) -> None:
    """Write each row's score to `out`, given its entity's `slot` and the score and vector sum of its other features.

    slot, other_score, out: (rows,).
    w, V, other_vectors: (slots,), (slots, width) and (rows, width).
    """
    for r in range(len(slot)):
        out[r] = other_score[r] + w[slot[r]] + dot(other_vectors, r, V, slot[r], 0)


@inline
def _slope(evidence: Evidence, draw: int, r: int, score: float) -> float:
    """Return the slope of row r's log likelihood at this score."""
    y = evidence.y[r]
    if evidence.is_ordinal:
        low = evidence.cut_scale[r] * evidence.cuts[draw, int(y)]
        high = evidence.cut_scale[r] * evidence.cuts[draw, int(y) + 1]
        return truncated_mean(low - score, high - score)
    if evidence.is_binary:
        return y - sigmoid(score)
    return evidence.precision[draw] * (y - score)


@inline
def _multiply(left: Array, i: int, matrix: Array, length: int, out: Array, k: int) -> None:
    """Set out[k] to left[i, :length] @ matrix[:length]."""
    for c in range(0, matrix.shape[1], LANES):
        even = zero()  # two sums, so that each addition need not wait for the last
        odd = zero()
        for j in range(0, length - 1, 2):
            even += left[i, j] * load(matrix, (j, c))
            odd += left[i, j + 1] * load(matrix, (j + 1, c))
        if length % 2:
            even += left[i, length - 1] * load(matrix, (length - 1, c))
        store(out, (k, c), even + odd)


@inline
def _gather_regressor(rows: EntityRows, r: int, basis: Array, projected: Array, vectors: Array) -> None:
    """Fill vectors[_REGRESSOR] for row r: the sum of its other vectors, and 1 for the bias."""
    indptr, feature, value = rows.entries
    for c in range(0, basis.shape[1], LANES):
        regressor = load(basis, (len(basis) - 1, c)) + load(projected, (rows.partner[r], c))
        for p in range(indptr[r], indptr[r + 1]):
            regressor += value[p] * load(projected, (feature[p], c))
        store(vectors, (_REGRESSOR, c), regressor)


@inline
def _start(strength: float, earlier: float, row_share: Array, covariance: Array, vectors: Array) -> None:
    """Set the covariance to the diagonal one that an entity's prior and earlier rows leave, and its change to zero."""
    for c in range(0, covariance.shape[1], LANES):
        store(vectors, (_CHANGE, c), zero())
        for j in range(len(covariance)):
            store(covariance, (j, c), zero())
    for j in range(len(covariance)):
        covariance[j, j] = f32(1) / (strength * (f32(1) - row_share[j]) + earlier * row_share[j])


@inline
def _observe(evidence: Evidence, draw: int, r: int, is_last: bool, covariance: Array, vectors: Array) -> None:
    """Take the Kalman step of row r, whose regressor is in `vectors`. No row needs the covariance after the last."""
    _multiply(vectors, _REGRESSOR, covariance, len(covariance), vectors, _GAIN)
    variance = max(dot(vectors, _REGRESSOR, vectors, _GAIN, 0), f32(0))
    score = evidence.score[draw, r] + dot(vectors, _REGRESSOR, vectors, _CHANGE, 0)
    precision = evidence.precision[draw]
    damped_weight = evidence.weight[r] / (f32(1) + evidence.weight[r] * precision * variance)
    step = damped_weight * _slope(evidence, draw, r, score)
    for c in range(0, covariance.shape[1], LANES):
        gain = load(vectors, (_GAIN, c))
        store(vectors, (_CHANGE, c), load(vectors, (_CHANGE, c)) + step * gain)
        if not is_last:
            scaled_gain = (damped_weight * precision) * gain
            for j in range(len(covariance)):
                store(covariance, (j, c), load(covariance, (j, c)) - vectors[_GAIN, j] * scaled_gain)


@kernel
def filter_entities(rows: EntityRows, evidence: Evidence, directions: Array, row_share: Array, w: Array, V: Array,
                    projected: Array, covariance: Array, vectors: Array, size_hint: Any,
                    padded_hint: Any) -> None:  # fmt: skip
    """Move each entity, in each draw, by one Kalman step for each of its rows. For Gaussian rows this is exact.

    directions: (draws, rank + 1, padded), whose columns are a basis of the factors and the bias.
    row_share: (draws, padded), an earlier row's precision in each direction. The prior's is 1 less this.
    w, V: (draws, slots) and (draws, slots, width).
    projected, covariance, vectors, size_hint, padded_hint: from `workspace`.
    """
    assume(len(covariance), size_hint, 1)
    assume(directions.shape[1], size_hint, 1)
    assume(covariance.shape[1], padded_hint, LANES)
    assume(directions.shape[2], padded_hint, LANES)
    assume(projected.shape[1], padded_hint, LANES)
    assume(vectors.shape[1], padded_hint, LANES)
    rank = len(covariance) - 1
    for draw in range(len(w)):
        basis = directions[draw]
        for slot in range(len(projected)):
            if not rows.first_slot <= slot < rows.first_slot + len(rows.earlier):
                _multiply(V[draw], slot, basis, rank, projected, slot)
        for entity in range(len(rows.earlier)):
            _start(rows.strength[entity], rows.earlier[entity], row_share[draw], covariance, vectors)
            stop = rows.indptr[entity + 1]
            for p in range(rows.indptr[entity], stop):
                _gather_regressor(rows, rows.row[p], basis, projected, vectors)
                _observe(evidence, draw, rows.row[p], p + 1 == stop, covariance, vectors)
            slot = rows.first_slot + entity
            for j in range(rank):
                V[draw, slot, j] += dot(basis, j, vectors, _CHANGE, 0)
            w[draw, slot] += dot(basis, rank, vectors, _CHANGE, 0)
