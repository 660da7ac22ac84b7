"""Products with (XᵀX + λI)⁻¹ for a sparse users × items matrix X, from whichever side is smaller."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from recsys.caching import PicklesFieldsOnly
from recsys.errors import InputError
from recsys.kernels.gram import add_co_occurrences, add_products, mirror_lower
from recsys.parallel import balanced, run, spans
from recsys.sparse import Sparse

_CELLS_AT_ONCE = 1 << 22
_LEAST_TASK = 1e6  # increments
_MOST_TASK = 2e8


def co_occurrences(by_entity: Sparse, by_partner: Sparse, threads: int) -> np.ndarray:
    """Return the sum of the products of each two entities' values. Only the lower triangle is filled."""
    count = by_entity.rows
    gram = np.zeros((count, count), np.float32)
    visits = np.bincount(by_entity.row, by_partner.counts[by_entity.column], count)
    tasks = balanced(visits * np.arange(1, count + 1) / count + 1, 4 * threads, least=_LEAST_TASK, most=_MOST_TASK)
    add = add_co_occurrences if (by_entity.value == 1).all() else add_products
    run(lambda span: add(span.start, span.stop, by_entity, by_partner, gram), tasks, threads)
    return gram


def ridge_inverse(gram: np.ndarray, penalty: float) -> np.ndarray:
    """Return (gram + penalty × I)⁻¹ in the memory of `gram`, of which only the lower triangle is read."""
    from scipy.linalg.lapack import spotrf, spotri

    gram[np.diag_indices(len(gram))] += penalty
    # To LAPACK, which reads by columns, the transpose is an upper triangle that it can work on in place.
    factor, failed = spotrf(gram.T, clean=False, overwrite_a=True)
    if not failed:
        inverse, failed = spotri(factor, overwrite_c=True)
    if failed:
        raise InputError(f"a penalty of {penalty:g} is too small for these events; raise reg")
    mirror_lower(inverse.T)
    return inverse.T


@dataclass(frozen=True, eq=False)
class InverseGram(PicklesFieldsOnly):
    """P = (XᵀX + λI)⁻¹.

    With fewer users than items it is never formed, since P = (I − Xᵀ (XXᵀ + λI)⁻¹ X) / λ.
    """

    X: Sparse  # users × items
    items: int
    penalty: float
    inverse: np.ndarray  # P itself, or else (XXᵀ + λI)⁻¹

    @staticmethod
    def gram_of(X: Sparse, items: int, threads: int) -> np.ndarray:
        """Return the lower triangle of XᵀX or, with fewer users than items, of XXᵀ."""
        by_item = X.transpose(items)  # transposing sorts each row, which the kernel needs of the partners
        if X.rows < items:
            return co_occurrences(X, by_item, threads)
        return co_occurrences(by_item, by_item.transpose(X.rows), threads)

    @property
    def _is_of_users(self) -> bool:
        return self.X.rows < self.items

    @cached_property
    def _by_item(self) -> Any:
        return self.X.transpose(self.items).scipy(self.X.rows)

    @cached_property
    def diagonal(self) -> np.ndarray:
        if not self._is_of_users:
            return self.inverse.diagonal().copy()
        chunks = (self._by_item[span] for span in spans(self.items, _CELLS_AT_ONCE // self.X.rows))
        explained = np.concatenate([(chunk * (chunk @ self.inverse)).sum(axis=1, dtype=float) for chunk in chunks])
        return ((1 - explained) / self.penalty).astype(np.float32)

    def times(self, rows: Sparse) -> np.ndarray:
        """Return the dense product of some sparse rows over the items with P."""
        matrix = rows.scipy(self.items)
        if not self._is_of_users:
            return matrix @ self.inverse
        overlaps = (matrix @ self._by_item).toarray()
        product = np.ascontiguousarray((self._by_item @ (overlaps @ self.inverse).T).T)
        product[rows.row, rows.column] -= rows.value
        return product / np.float32(-self.penalty)
