"""The factorization machine's score, in O(rank × non-zeros)."""

from typing import Any

from recsys.kernels.jit import LANES, Array, f32, kernel
from recsys.kernels.simd import assume, load, store, total, zero


@kernel
def score_rows(slots: Array, entries: Any, w: Array, V: Array, sums: Array, out: Array,
               width: Any, blocks: Any, bare: Any) -> None:  # fmt: skip
    """Σ wᵢxᵢ + Σ_{i<j} ⟨vᵢ, vⱼ⟩xᵢxⱼ for each set of parameters and each row.

    slots: (rows, blocks), the features with value 1. entries: CSR of the others, or without rows.
    w: (draws, features). V: (draws, features, width). out: (draws, rows).
    sums: (rows, width) receives each row's Σ vᵢxᵢ, unless it has no rows.
    """
    assume(V.shape[2], width, LANES)
    assume(slots.shape[1], blocks, 1)
    assume(1 + len(entries.column), bare, 1)
    indptr, feature, value = entries
    for d in range(len(w)):
        for r in range(out.shape[1]):
            start, stop = (indptr[r], indptr[r + 1]) if len(feature) else (0, 0)
            linear = f32(0)
            for b in range(slots.shape[1]):
                linear += w[d, slots[r, b]]
            for p in range(start, stop):
                linear += value[p] * w[d, feature[p]]
            # Pairing each vector with the sum of those before it avoids the cancellation in
            # ½[(Σv)² − Σv²], at the same cost.
            pairs = zero()
            for c in range(0, V.shape[2], LANES):
                before = zero()
                for b in range(slots.shape[1]):
                    vector = load(V, (d, slots[r, b], c))
                    pairs += before * vector
                    before += vector
                for p in range(start, stop):
                    vector = value[p] * load(V, (d, feature[p], c))
                    pairs += before * vector
                    before += vector
                if len(sums):
                    store(sums, (r, c), before)
            out[d, r] = linear + total(pairs)


@kernel
def sum_rows(entries: Any, w: Array, V: Array, w_sums: Array, V_sums: Array) -> None:
    """Σ wᵢxᵢ and Σ vᵢxᵢ for each set of parameters and each CSR row. w_sums: (draws, rows) zeros."""
    indptr, feature, value = entries
    for d in range(len(w)):
        for r in range(len(indptr) - 1):
            for p in range(indptr[r], indptr[r + 1]):
                w_sums[d, r] += value[p] * w[d, feature[p]]
            for c in range(0, V.shape[2], LANES):
                vector = zero()
                for p in range(indptr[r], indptr[r + 1]):
                    vector += value[p] * load(V, (d, feature[p], c))
                store(V_sums, (d, r, c), vector)
