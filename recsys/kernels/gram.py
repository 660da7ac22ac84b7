"""The Gram matrix of a sparse matrix."""

from typing import Any

from recsys.kernels.jit import Array, kernel

_TILE = 64  # rows and columns that are mirrored together, so that both stay in the cache


@kernel
def add_co_occurrences(first: int, last: int, by_entity: Any, by_partner: Any, gram: Array) -> None:
    """Add to gram[a, b] the number of partners that a and b share, for a from `first` to `last` and b up to a.

    by_entity, by_partner: CSR of the matrix and of its transpose, whose rows must be ascending.
    """
    for entity in range(first, last):
        row = gram[entity]
        for partner in by_entity.column[by_entity.indptr[entity] : by_entity.indptr[entity + 1]]:
            for other in by_partner.column[by_partner.indptr[partner] : by_partner.indptr[partner + 1]]:
                if other > entity:
                    break
                row[other] += 1


@kernel
def add_products(first: int, last: int, by_entity: Any, by_partner: Any, gram: Array) -> None:
    """Do as `add_co_occurrences`, but add the product of the two values for each shared partner."""
    for entity in range(first, last):
        row = gram[entity]
        for p in range(by_entity.indptr[entity], by_entity.indptr[entity + 1]):
            partner = by_entity.column[p]
            for q in range(by_partner.indptr[partner], by_partner.indptr[partner + 1]):
                other = by_partner.column[q]
                if other > entity:
                    break
                row[other] += by_entity.value[p] * by_partner.value[q]


@kernel
def mirror_lower(square: Array) -> None:
    """Copy the lower triangle onto the upper one."""
    size = len(square)
    for top in range(0, size, _TILE):
        for left in range(top, size, _TILE):
            for row in range(top, min(top + _TILE, size)):
                for column in range(max(left, row + 1), min(left + _TILE, size)):
                    square[row, column] = square[column, row]
