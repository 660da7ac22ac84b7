"""Folding further rows into known users and items, by a Kalman filter for each entity and draw.

An entity's present parameters already fit its earlier rows, so those matter only for how firmly they hold it. Each
is taken to be an average row, which makes the entity's precision Λ + nG: the prior's, and n times the mean precision
that a row adds. One change of basis makes that diagonal for every n. The work thus grows with the new rows alone.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from recsys.data.schema import ITEM, USER
from recsys.encoding.rows import Rows
from recsys.kernels.folding import EntityRows, Evidence, filter_entities, workspace
from recsys.kernels.grouping import count_keys, group
from recsys.kernels.jit import Array, aligned, padded
from recsys.parallel import run, spans
from recsys.solvers.penalties import growth
from recsys.solvers.state.parameters import Parameters
from recsys.solvers.state.table import ParameterTable
from recsys.solvers.sweeps.likelihoods import outer_cuts
from recsys.sparse import Sparse

_TYPICAL_PRECISION = {"gaussian": 1.0, "ordinal": 0.8, "binary": 0.2}  # with which a row tells its score
_SAMPLED_ROWS = 512  # of the earlier rows, that stand for an average one
# An average row tells a little about every direction. Real ones leave some directions free, and tastes drift.
_EARLIER_WEIGHT = 0.6
_JITTER = 1e-4  # lets a precision matrix be factorised even if there is no penalty
_ROWS_PER_TASK = 1 << 17  # counting each draw's


class _Basis(NamedTuple):
    """For each draw, directions in which both the prior's precision and an average row's are diagonal."""

    directions: Array  # (draws, rank + 1, rank + 1); each column has factors, then a bias
    row_share: Array  # (draws, rank + 1) the row's precision in each direction; the prior's is 1 less this


def _basis(parameters: Parameters, b: int, partners: Array, row_precision: Array) -> _Basis:
    """Return the basis of block b, given the `partners` of its entities in some earlier rows."""
    rank = parameters.terms.rank
    regressors = np.ones((parameters.draws, len(partners), rank + 1), np.float32)
    regressors[..., :rank] = parameters.entities(1 - b, partners).V[..., :rank]
    of_row = (regressors.transpose(0, 2, 1) @ regressors).astype(np.float64)
    of_row *= row_precision[:, None, None] / max(len(partners), 1)

    used = np.array([*range(rank), parameters.terms.width])
    both = of_row + parameters.blocks[b].precision[:, used[:, None], used]
    diagonal = np.einsum("dii->di", both)
    diagonal += _JITTER * (diagonal + 1)
    whitening = np.linalg.inv(np.linalg.cholesky(both)).transpose(0, 2, 1)
    row_share, rotation = np.linalg.eigh(whitening.transpose(0, 2, 1) @ of_row @ whitening)
    return _Basis(whitening @ rotation, np.clip(row_share, 0, 1 - _JITTER))


def _padded(array: Array) -> Array:
    """Return a float32 copy whose last axis is a whole number of SIMD vectors."""
    out = aligned(*array.shape[:-1], padded(array.shape[-1]))
    out[..., : array.shape[-1]] = array
    return out


class _Update:
    """Some rows of known entities, and a table of just the parameters that they use, which is updated in place."""

    def __init__(self, parameters: Parameters, rows: Rows, pairs: Array, *, sampled: bool) -> None:
        self.parameters = parameters
        self.rows = rows
        self.pairs = pairs
        self.sampled = sampled
        self.slots, self.entries, self.table = parameters.compact(rows)
        self.offset = parameters.trained_offset(rows)
        link = parameters.link
        self.row_precision = np.full(parameters.draws, _TYPICAL_PRECISION[link.kind], np.float32)
        if sampled:
            self.row_precision /= link.noise

    def _evidence(self, draws: slice) -> Evidence:
        """Return what the rows say of their present scores in these draws."""
        parameters, link = self.parameters, self.parameters.link
        score = parameters.terms.scores(self.slots, self.entries, self.table.w[draws], self.table.V[draws])
        score += parameters.w0[draws, None] + self.offset
        is_ordinal = link.kind == "ordinal"
        y = link.nearest_level(self.rows.targets) if is_ordinal else link.internal(self.rows.targets)
        return Evidence(
            score=score,
            y=y.astype(np.float32),
            weight=self.rows.weights,
            precision=self.row_precision[draws],
            cuts=outer_cuts(link).reshape(parameters.draws, -1)[draws],
            cut_scale=parameters.cut_scales(self.rows),
            is_ordinal=is_ordinal,
            is_binary=link.kind == "binary",
        )

    def _entity_rows(self, b: int, entities: Array) -> EntityRows:
        """Group the rows by these entities of block b, which are all that they have, in order."""
        block = self.parameters.blocks[b]
        first_slot = int(self.slots[:, b].min())
        entity = self.slots[:, b] - first_slot
        earlier = count_keys(self.pairs[:, b], len(block))[entities].astype(np.float32)
        strength = np.ones(len(entities), np.float32)
        if not self.sampled:
            strength = growth(earlier + np.bincount(entity, self.rows.weights), block.typical_weight)
        indptr, row = group(entity, len(entities))
        entries = self.entries if self.entries.rows else Sparse.empty(len(self.rows))
        return EntityRows(
            first_slot, indptr, row, self.slots[:, 1 - b].copy(), entries, _EARLIER_WEIGHT * earlier, strength
        )

    def solve(self, b: int, threads: int) -> tuple[Array, ParameterTable]:
        """Update the rows' entities of block b, and return them with their new parameters."""
        entities = np.unique(self.rows.index[:, b])
        own = self._entity_rows(b, entities)
        sample = np.linspace(0, len(self.pairs) - 1, min(len(self.pairs), _SAMPLED_ROWS)).astype(int)
        basis = _basis(self.parameters, b, self.pairs[sample, 1 - b], self.row_precision)
        directions, row_share = _padded(basis.directions), _padded(basis.row_share)

        def update(draws: slice) -> None:
            w, V = self.table.w[draws], self.table.V[draws]
            scratch = workspace(len(self.table), self.parameters.terms.rank)
            filter_entities(own, self._evidence(draws), directions[draws], row_share[draws], w, V, *scratch)

        run(update, spans(self.parameters.draws, _ROWS_PER_TASK // len(self.rows)), threads)
        return entities, self.table.span(range(own.first_slot, own.first_slot + len(entities)))


def update_known(parameters: Parameters, rows: Rows, pairs: Array, *, sampled: bool, threads: int) -> Parameters:
    """Return the parameters after `rows` have updated their users, and then their items.

    `pairs` has the user and item of each earlier row. No noise is added: the draws already carry the uncertainty.
    """
    update = _Update(parameters, rows, pairs, sampled=sampled)
    for b in (USER, ITEM):
        parameters = parameters.with_entities(b, *update.solve(b, threads))
    return parameters
