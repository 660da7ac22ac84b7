"""Kernels for the rows' own features, which a fit of users and items alone never compiles.

A column with few values spreads each of them over all the rows. `solve` would fetch the rows' sums from memory twice
for each column, and out of order. `apply_and_collect` fetches them once and in order, a cache-sized chunk at a time,
both to apply one column's move and to build the normal equations of the next.
"""

from typing import Any, NamedTuple

from recsys.kernels.jit import LANES, Array, f32, inline, kernel
from recsys.kernels.normal_equations import BATCH, Occurrences, Targets, add_gathered, gather_batch
from recsys.kernels.simd import assume, load, prefetch, store, total, zero

CHUNK_ROWS = 2048  # whose sums stay in the second-level cache
_PREFETCH_ROWS = 32


class Changes(NamedTuple):
    """How some features that share no row have moved since the rows' targets and sums were last true."""

    bounds: Array  # (features, chunks + 1) where each chunk starts among the feature's occurrences
    bias: Array  # (features,)
    vector: Array  # (features, width)
    overlap: Array  # (features,) the change of the vector, times the old vector


@kernel
def entity_terms(slots: Array, w: Array, V: Array, sums: Array, joins: bool, out: Array, width_hint: Any) -> None:
    """Compute what each row's user and item add to the score of its own features.

    slots: (rows, blocks).
    sums: (rows, width) Σ vᵢxᵢ of the own features.
    joins: whether the user's and the item's vectors are added to `sums`.
    out: (rows,), which receives the terms.
    """
    assume(V.shape[1], width_hint, LANES)
    for r in range(len(slots)):
        linear = f32(0)
        for block in range(slots.shape[1]):
            linear += w[slots[r, block]]
        pairs = zero()
        for c in range(0, V.shape[1], LANES):
            before = load(sums, (r, c))
            for block in range(slots.shape[1]):
                vector = load(V, (slots[r, block], c))
                pairs += before * vector
                before += vector
            if joins:
                store(sums, (r, c), before)
        out[r] = linear + total(pairs)


@inline
def _prefetch_next_chunk(start: int, stop: int, occurrences: Occurrences) -> None:
    """Start to fetch as many occurrences again. The features form too many streams for the processor to follow."""
    for p in range(stop, 2 * stop - start + LANES, LANES):
        prefetch(occurrences.row, (p,))
        prefetch(occurrences.value, (p,))


@inline
def _arrange_by_row(chunk: int, bounds: Array, occurrences: Occurrences, feature_of: Array, value_of: Array) -> None:
    """Find which of some features each row of a chunk has, and its value. A row that has none gets the value 0."""
    for m in range(CHUNK_ROWS):
        value_of[m] = 0
    for f in range(len(bounds)):
        _prefetch_next_chunk(bounds[f, chunk], bounds[f, chunk + 1], occurrences)
        for p in range(bounds[f, chunk], bounds[f, chunk + 1]):
            m = occurrences.row[p] - chunk * CHUNK_ROWS
            feature_of[m] = f
            value_of[m] = occurrences.value[p]


@inline
def _apply_changes(chunk: int, changes: Changes, feature_of: Array, value_of: Array, targets: Targets) -> None:
    """Make the targets and sums of a chunk's rows true again."""
    sums = targets.sums
    first_row = chunk * CHUNK_ROWS
    for m in range(min(CHUNK_ROWS, len(sums) - first_row)):
        r = first_row + m
        f = feature_of[m]
        x = value_of[m]
        pairs = zero()
        for c in range(0, sums.shape[1], LANES):
            prefetch(sums, (r + _PREFETCH_ROWS, c))
            before = load(sums, (r, c))
            change = load(changes.vector, (f, c))
            pairs += before * change
            store(sums, (r, c), before + x * change)
        targets.value[r] -= x * (changes.bias[f] + total(pairs) - x * changes.overlap[f])


@kernel
def apply_and_collect(first: int, last: int, rank: int, occurrences: Occurrences, targets: Targets, changes: Changes,
                      slots: Array, bounds: Array, w: Array, V: Array, statistics: Array,
                      feature_of: Array, value_of: Array,
                      regressors: Array, scalars: Array, width_hint: Any) -> None:  # fmt: skip
    """In each chunk from `first` up to `last`, apply the `changes`, and then add the rows to some features' statistics.

    slots: (features,) of the features that are to move next.
    bounds: (features, chunks + 1) theirs; see `Changes`.
    statistics: (features, width + 3, width); see `shared` in `solve`.
    feature_of, value_of: (CHUNK_ROWS,) zeros, as scratch memory.
    regressors, scalars, width_hint: from `solve.workspace`.
    """
    assume(V.shape[1], width_hint, LANES)
    assume(targets.sums.shape[1], width_hint, LANES)
    assume(regressors.shape[1], width_hint, LANES)
    assume(statistics.shape[2], width_hint, LANES)
    bias_row = V.shape[1] + 2
    for chunk in range(first, last):
        if len(changes.bias):
            _arrange_by_row(chunk, changes.bounds, occurrences, feature_of, value_of)
            _apply_changes(chunk, changes, feature_of, value_of, targets)
        for f in range(len(slots)):
            stop = bounds[f, chunk + 1]
            _prefetch_next_chunk(bounds[f, chunk], stop, occurrences)
            for start in range(bounds[f, chunk], stop, BATCH):
                count = min(BATCH, stop - start)
                gather_batch(start, count, slots[f], occurrences, targets, w, V, regressors, scalars)
                bias_diagonal, bias_right = add_gathered(regressors, count, rank, scalars, statistics[f, :bias_row])
                statistics[f, bias_row, 0] += bias_diagonal
                statistics[f, bias_row, 1] += bias_right
