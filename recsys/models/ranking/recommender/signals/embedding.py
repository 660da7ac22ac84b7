"""Low-pass filters on the graph of users and items, which link items that share no user."""

from __future__ import annotations

from typing import Self

import numpy as np

from recsys.models.ranking.recommender.evidence import ByItem, DenseDots, Evidence
from recsys.models.ranking.recommender.log import Log, Queries
from recsys.models.ranking.recommender.products import gram_times_dense, normalised, scaled, times_dense
from recsys.models.ranking.recommender.signals.base import Signal
from recsys.parallel import spans
from recsys.sparse import Sparse
from recsys.storage.record import Contents, Record

_RANK = 256
_HIGH_RANK = 512
_HIGH_RANK_FROM = 10_000  # users and items
_DIVISORS = (1, 4, 16)  # of the rank; the blend learns which suits the data
_ITERATIONS = 3  # each applies NᵀN twice
_RELATIVE_FLOOR = 1e-6  # of the eigenvalues, below which a direction is rounding error
_LEAST_NORM = 1e-3
# The vectors are the largest array of a fit, so they are changed in place, a part at a time.
_ROWS_AT_ONCE = 4096
_COLUMNS_AT_ONCE = 32


def _transform(vectors: np.ndarray, by: np.ndarray) -> None:
    """Multiply the vectors by a square matrix, in place."""
    by = np.ascontiguousarray(by, np.float32)
    for rows in spans(len(vectors), _ROWS_AT_ONCE):
        vectors[rows] = vectors[rows] @ by


def _orthonormalise(vectors: np.ndarray) -> None:
    """Make the columns orthonormal with the same span, and nearly zero where the rank falls short."""
    variances, directions = np.linalg.eigh((vectors.T @ vectors).astype(np.float64))
    floor = _RELATIVE_FLOOR * variances[-1] or 1.0
    _transform(vectors, directions / np.sqrt(np.maximum(variances, floor)))


def _projected_gram(matrix: Sparse, vectors: np.ndarray) -> np.ndarray:
    """Return PᵀP, where P is matrix @ vectors."""
    gram = np.zeros((vectors.shape[1],) * 2, np.float32)
    for rows in spans(matrix.rows, _ROWS_AT_ONCE):
        projected = times_dense(matrix.span(rows), vectors)
        gram += projected.T @ projected
    return gram


def _norms(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.vecdot(vectors, vectors)) + _LEAST_NORM


def _normalised_graph(log: Log) -> Sparse:
    return scaled(log.histories.pairs, rows=log.histories.degree**-0.5, columns=log.item_degree**-0.5)


class Embedding(Signal):
    """Projects a history on the leading right singular vectors of N, as GF-CF does (Shen et al. 2021).

    N is the matrix of strengths divided by the roots of both degrees.
    """

    name = "embedding"

    def __init__(self, log: Log, vectors: np.ndarray) -> None:
        super().__init__(log)
        self.vectors = vectors
        self.item_scale = log.item_degree**-0.5
        self.ranks = {f"1/{divisor}": max(vectors.shape[1] // divisor, 1) for divisor in _DIVISORS}
        norms = {part: _norms(vectors[:, :rank]) for part, rank in self.ranks.items()}
        self.inverse_norms = {part: 1 / norm for part, norm in norms.items()}
        self.log_norms = {part: np.log(norm) for part, norm in norms.items()}

    @classmethod
    def fit(cls, log: Log) -> Self:
        """Find the vectors by subspace iteration (Halko et al. 2011)."""
        matrix = _normalised_graph(log)
        size = min(matrix.rows, log.items)
        rank = _HIGH_RANK if size >= _HIGH_RANK_FROM else min(_RANK, size)
        # One fixed start keeps the vectors alike between the blend's training and its use.
        vectors = np.random.default_rng(0).standard_normal((log.items, rank), dtype=np.float32)
        for _ in range(_ITERATIONS):
            for columns in spans(rank, _COLUMNS_AT_ONCE):
                vectors[:, columns] = gram_times_dense(matrix, gram_times_dense(matrix, vectors[:, columns]))
            _orthonormalise(vectors)
        _, rotation = np.linalg.eigh(_projected_gram(matrix, vectors))
        _transform(vectors, rotation[:, ::-1])
        return cls(log, vectors)

    def updated(self, log: Log) -> Self:
        """Give each new item the vector that its users imply, since NᵀN V = V diag(eigenvalues)."""
        matrix, known = _normalised_graph(log), len(self.vectors)
        users = times_dense(matrix.keep(matrix.column < known), self.vectors)
        eigenvalues = np.maximum(np.square(users).sum(axis=0), _LEAST_NORM)
        new_items = matrix.transpose(log.items).span(slice(known, log.items))
        return type(self)(log, np.vstack([self.vectors, times_dense(new_items, users) / eigenvalues]))

    def evidence(self, queries: Queries) -> Evidence:
        pairs, vectors = queries.histories.pairs, self.vectors
        projected = times_dense(scaled(pairs, columns=self.item_scale), vectors)
        shares = normalised(pairs)
        evidence = Evidence()
        for part, rank in self.ranks.items():
            inverse_norm = self.inverse_norms[part]
            centre = times_dense(scaled(shares, columns=inverse_norm), vectors, rank)
            evidence.scores[f"projection {part}"] = DenseDots(np.ascontiguousarray(projected[:, :rank]), vectors)
            evidence.scores[f"mean cosine {part}"] = DenseDots(centre, vectors, inverse_norm)
            evidence.statistics[f"norm {part}"] = ByItem(self.log_norms[part])
        return evidence

    def contents(self) -> Contents:
        return {"vectors": self.vectors}

    @classmethod
    def read(cls, record: Record, log: Log) -> Self:
        vectors = record.array("vectors", np.float32, (log.items, None))
        record.require(vectors.size, "vectors")
        return cls(log, vectors)
