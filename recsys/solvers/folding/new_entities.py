"""Folding in new users and items. In each draw, each gets its conditional posterior under the cold-start prior."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from recsys.arrays import offsets
from recsys.data.schema import ITEM, USER
from recsys.encoding.rows import Rows
from recsys.kernels.folding import complete_scores
from recsys.kernels.grouping import group
from recsys.kernels.jit import Array, aligned
from recsys.kernels.latent import logistic_latent, ordinal_latent
from recsys.kernels.solve import GaussianPriors, Occurrences, Targets
from recsys.parallel import run, spans_by_cost
from recsys.solvers.penalties import growth
from recsys.solvers.priors.precision import pack
from recsys.solvers.rng import key
from recsys.solvers.state.link import Link
from recsys.solvers.state.parameters import Parameters
from recsys.solvers.state.table import ParameterTable
from recsys.solvers.state.terms import FactorTerms
from recsys.solvers.sweeps.feature_sets import TO_THE_MEAN, FeatureSet, Move
from recsys.solvers.sweeps.likelihoods import outer_cuts
from recsys.sparse import Sparse

Result = TypeVar("Result")

_ROUNDS = {"gaussian": 1, "ordinal": 5, "binary": 8}  # of updating the latent targets and then the entities
_ALTERNATIONS = 3  # between new users and new items that depend on each other
_LEAST_DEPENDENCE = 0.05  # the share of an entity's rows with a new partner, from which it is solved for again
_ROWS_PER_TASK = 1e5  # counting each draw's


class _Observations:
    """Some rows, repeated for each draw, as the targets and precisions of a Gaussian regression."""

    def __init__(self, parameters: Parameters, rows: Rows, keys: Iterator[int] | None) -> None:
        link, draws = parameters.link, parameters.draws
        self.link = link
        self.keys = keys
        self.y = np.tile(link.internal(rows.targets), draws)
        self.weight = np.tile(rows.weights, draws)
        self.precision = self.weight.copy()
        if link.kind == "gaussian" and keys:
            self.precision /= np.repeat(link.noise, len(rows))
        if link.kind == "ordinal":
            first_cut = np.arange(draws, dtype=np.uint16) * (len(link.levels) + 1)
            self.lower_cut = (first_cut[:, None] + link.nearest_level(rows.targets)).ravel()
            self.cut_scale = np.tile(parameters.cut_scales(rows), draws)

    def given(self, score: Array) -> tuple[Array, Array]:
        """Return the targets and their precisions, with any latent values drawn around these scores."""
        if self.link.kind == "gaussian":
            return self.y, self.precision
        latent = np.empty_like(score)
        stream, noise = (next(self.keys), 1.0) if self.keys else (0, 0.0)
        if self.link.kind == "binary":
            logistic_latent(stream, noise, self.y, score, self.weight, latent, self.precision)
        else:
            scratch = np.empty((3, len(score)), np.float32)
            cuts = outer_cuts(self.link)
            ordinal_latent(stream, self.lower_cut, cuts, self.cut_scale, score, self.weight, scratch, latent)
        return latent, self.precision


def _without_block(parameters: Parameters, b: int, rows: Rows) -> tuple[Array, Array]:
    """Return, for each draw and row in turn, the score without block b and the sum of the other vectors."""
    assert isinstance(parameters.terms, FactorTerms)
    slots, entries, table = parameters.compact(rows)
    draws, size, width = table.V.shape
    # The draws' tables are laid end to end, and each gets a copy of the rows.
    shifts = np.arange(draws, dtype=np.int32) * size
    partners = (shifts[:, None] + slots[:, 1 - b]).reshape(-1, 1)
    if entries.rows:
        columns = (shifts[:, None] + entries.column).ravel()
        entries = Sparse(offsets(np.tile(entries.counts, draws)), columns, np.tile(entries.value, draws))
    w = table.w.reshape(1, draws * size)
    V = table.V.reshape(1, draws * size, width)
    sums = aligned(len(partners), width)
    score = parameters.terms.scores(partners, entries, w, V, sums).reshape(draws, -1)
    return (score + parameters.w0[:, None] + parameters.trained_offset(rows)).ravel(), sums


@dataclass(frozen=True, kw_only=True)
class ColdSolver:
    """Solves for entities of one block under the cold-start prior, with every other parameter fixed."""

    block: int
    features: Sparse  # the side features of the entities from `first` on
    first: int = 0
    rng: np.random.Generator | None  # None for a model that was not sampled
    threads: int
    most_rounds: int = max(_ROUNDS.values())

    def solve(self, parameters: Parameters, rows: Rows, use: Callable[[Array, ParameterTable], Result]) -> list[Result]:
        """Solve for the rows' entities, some at a time, and return what `use` makes of them and their parameters."""
        entities, entity = np.unique(rows.index[:, self.block], return_inverse=True)
        indptr, order = group(entity, len(entities))

        def perform(task: tuple[slice, Iterator[int] | None]) -> Result:
            span, keys = task
            their_rows = rows.take(order[indptr[span.start] : indptr[span.stop]])
            return use(entities[span], self._solve(parameters, their_rows, entities[span], keys))

        spans = spans_by_cost(np.diff(indptr) * parameters.draws, _ROWS_PER_TASK)
        return run(perform, [(span, self._keys(parameters.link)) for span in spans], self.threads)

    def fitted(self, parameters: Parameters, rows: Rows) -> Parameters:
        """Return the parameters with the entities of these rows solved for."""
        if not len(rows):
            return parameters
        entities, tables = zip(*self.solve(parameters, rows, lambda *solved: solved), strict=True)
        return parameters.with_entities(self.block, np.concatenate(entities), ParameterTable.join(list(tables)))

    def _rounds(self, link: Link) -> int:
        return min(_ROUNDS[link.kind], self.most_rounds)

    def _keys(self, link: Link) -> Iterator[int] | None:
        """Return the random keys of one task. They are drawn beforehand, so that threads cannot reorder them."""
        if self.rng is None:
            return None
        keys_per_round = 1 if link.kind == "gaussian" else 2
        return iter([key(self.rng) for _ in range(keys_per_round * self._rounds(link))])

    def _solve(self, parameters: Parameters, rows: Rows, entities: Array, keys: Iterator[int] | None) -> ParameterTable:
        """Return the parameters of `entities`, whose rows come in order. Each draw of each has a slot of its own."""
        block = parameters.blocks[self.block]
        mean = block.cold(self.features.take(entities - self.first))
        start = parameters.entities(self.block, entities)
        draws, count, width = start.V.shape
        w = start.w.ravel()
        V = start.V.reshape(draws * count, width)

        entity = np.searchsorted(entities, rows.index[:, self.block]).astype(np.int32)
        strength = np.ones(count, np.float32)
        if self.rng is None:
            strength = growth(np.bincount(entity, rows.weights), block.typical_weight)
        draw_of_slot = np.repeat(np.arange(draws, dtype=np.int32), count)
        packed_mean = pack(mean.w.ravel(), mean.V.reshape(V.shape))
        prior = GaussianPriors(packed_mean, block.precision, kind=draw_of_slot, strength=np.tile(strength, draws))

        slot = (np.arange(draws, dtype=np.int32)[:, None] * count + entity).ravel()
        occurrences = Occurrences(
            indptr=offsets(np.tile(np.bincount(entity), draws)),
            row=np.zeros(0, np.int32),
            value=np.zeros(0, np.float32),
            partners=np.zeros((len(slot), 0), np.int32),
        )
        features = FeatureSet(occurrences, base=0, rank=parameters.terms.rank)
        other_score, other_vectors = _without_block(parameters, self.block, rows)

        observations = _Observations(parameters, rows, keys)
        score = np.empty_like(other_score)
        for _ in range(self._rounds(parameters.link)):
            complete_scores(slot, w, V, other_score, other_vectors, score)
            latent, precision = observations.given(score)
            move = Move(noise=1.0, key=next(keys)) if keys else TO_THE_MEAN
            features.update(Targets(latent - other_score, precision, other_vectors), prior, w, V, move)
        return ParameterTable(w.reshape(draws, count), V.reshape(draws, count, width))


def _depends_on_new(entity: Array, has_new_partner: Array) -> Array:
    """Return, for each row, whether so many of its entity's partners are new that their update matters to it."""
    return np.bincount(entity, has_new_partner)[entity] >= _LEAST_DEPENDENCE * np.bincount(entity)[entity]


def add_new(parameters: Parameters, rows: Rows, rng: np.random.Generator | None, threads: int) -> Parameters:
    """Return parameters that know the cold entities of `rows`. Without `rng`, each gets its most probable values."""
    is_new = rows.index >= [len(block) for block in parameters.blocks]
    sides = []
    for b in (USER, ITEM):
        first = len(parameters.blocks[b])
        cold = parameters.blocks[b].cold(rows.cold_features[b])
        sides.append(ColdSolver(block=b, features=rows.cold_features[b], first=first, rng=rng, threads=threads))
        if len(cold):
            parameters = parameters.with_entities(b, first + np.arange(len(cold)), cold)
    rows = replace(rows, cold_features=())

    for turn in range(_ALTERNATIONS):
        for side in sides:
            is_due = is_new[:, side.block]
            if turn:
                is_due = is_due & _depends_on_new(rows.index[:, side.block], is_new[:, 1 - side.block])
            parameters = side.fitted(parameters, rows.take(np.flatnonzero(is_due)))
    return parameters
