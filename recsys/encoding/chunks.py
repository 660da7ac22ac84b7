"""Encoding rows that come in chunks, from a stream or from a cluster's partitions.

This takes two passes. The first sums a `ChunkSummary` of each chunk, to learn the ids, the features and the
scale. The second applies one `ChunkEncoder` to each chunk, in any order and in any process.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from recsys.data.catalog import Catalog
from recsys.data.dataset import Dataset
from recsys.data.duplicates import entry_hashes, first_equal, recurs_by_chance
from recsys.data.inputs import capped_weights
from recsys.data.scale import Scale
from recsys.data.schema import ITEM, USER, Task
from recsys.encoding.encoder import Encoder
from recsys.encoding.leaks import ClickSample
from recsys.encoding.rows import Rows

_LATEST_TIMES = 100_000  # as many as there can be validation rows
_LEAST_WEIGHT = 1e-9
_PAIR_MIXER = 4099  # multiplying by it leaves a fraction that depends on both the user and the item


def _without_weightless_rows(data: Dataset) -> Dataset:
    return data if data.weights is None else data.take(data.weights > 0)


def _condensed_targets(y: np.ndarray, weight: np.ndarray, scale: Scale) -> tuple[np.ndarray, np.ndarray]:
    """Return a few values and their weights, with the targets' distribution or, if continuous, mean and variance."""
    if scale.levels is not None:
        level = np.searchsorted(scale.levels, y)
        return scale.levels, np.bincount(level, weight, minlength=len(scale.levels))
    mean = np.average(y, weights=weight)
    deviation = np.sqrt(np.average((y - mean) ** 2, weights=weight))
    return np.array([mean - deviation, mean + deviation]), np.full(2, weight.sum() / 2)


def _latest(seconds: np.ndarray) -> np.ndarray:
    """Return the greatest times, ascending, as a copy that keeps none of the others alive."""
    return np.sort(seconds[~np.isnan(seconds)])[-_LATEST_TIMES:].copy()


def _with_ids_of(catalog: Catalog | None, later: Catalog | None) -> Catalog | None:
    if catalog is None or later is None:
        return catalog
    return replace(catalog, ids=[ids.extend(more.labels) for ids, more in zip(catalog.ids, later.ids, strict=True)])


@dataclass(frozen=True)
class ChunkSummary:
    """What training must know of some rows before it encodes any. Adding two gives the summary of both."""

    rows: int
    catalog: Catalog | None  # the ids, without their pairs
    scale: Scale
    encoder: Encoder
    targets: np.ndarray  # a few values that stand for all the targets
    weights: np.ndarray  # the total weight of each of `targets`
    squared_weight: float  # the sum of the rows' squared weights
    latest: np.ndarray  # the greatest times of a click log, ascending
    clicks: ClickSample | None  # for the check of leaks

    @classmethod
    def of(cls, data: Dataset, encoder: Encoder) -> ChunkSummary | None:
        """Summarise a chunk, or return None if it has no rows. `encoder` was learned on the first chunk."""
        data = _without_weightless_rows(data)
        if not len(data):
            return None
        scale = Scale.of(data.y, data.schema)
        weight = np.ones(len(data)) if data.weights is None else capped_weights(data.weights)
        targets, weights = _condensed_targets(data.y, weight, scale)
        catalog = replace(Catalog.learn(data), pairs=np.zeros((0, 2), np.int32)) if data.has_pairs else None
        seconds = data.seconds if data.schema.task is Task.CLICKS else None
        return cls(
            rows=len(data),
            catalog=catalog,
            scale=scale,
            encoder=encoder.extend(data),
            targets=targets,
            weights=weights,
            squared_weight=float(weight @ weight),
            latest=np.zeros(0) if seconds is None else _latest(seconds),
            clicks=ClickSample.of(data, encoder),
        )

    def __add__(self, later: ChunkSummary) -> ChunkSummary:
        return ChunkSummary(
            rows=self.rows + later.rows,
            catalog=_with_ids_of(self.catalog, later.catalog),
            scale=self.scale.widen(later.scale),
            encoder=self.encoder.union(later.encoder),
            targets=np.append(self.targets, later.targets),
            weights=np.append(self.weights, later.weights),
            squared_weight=self.squared_weight + later.squared_weight,
            latest=_latest(np.append(self.latest, later.latest)),
            clicks=self.clicks + later.clicks if self.clicks and later.clicks else None,
        )


@dataclass(frozen=True)
class ChunkEncoder:
    """Encodes a chunk and chooses its validation rows, without looking at any other chunk."""

    encoder: Encoder
    catalog: Catalog | None
    unit_weight: float  # the weight that counts as one row
    share: float  # of the rows, to hold out at random
    since: float | None  # if given, the rows from this time on are held out instead
    seed: int

    def __call__(self, data: Dataset, number: int) -> tuple[Rows, np.ndarray]:
        """Return the encoded rows of the chunk with this `number`, and a mask of those that are held out."""
        data = _without_weightless_rows(data)
        weight = (
            None if data.weights is None else np.maximum(capped_weights(data.weights) / self.unit_weight, _LEAST_WEIGHT)
        )
        rows = replace(self.encoder.encode(data, self.catalog), y=data.y, weight=weight, cold_features=())
        return rows, self._held_out(data, rows, number)

    def _draws_by_features(self, rows: Rows, number: int) -> np.ndarray:
        """Return a uniform draw for each row. It is a hash of the features, so that copies in any chunk share it."""
        hashes = entry_hashes(rows.entries)
        shared = pd.util.hash_array(hashes + np.uint64(self.seed)) / 2.0**64
        own = np.random.default_rng([self.seed, number]).random(len(rows))
        return np.where(recurs_by_chance(first_equal(hashes), rows.y), own, shared)

    def _held_out(self, data: Dataset, rows: Rows, number: int) -> np.ndarray:
        if self.since is not None:
            seconds = data.seconds
            if seconds is not None:
                return seconds >= self.since
        if self.catalog is None or not self.encoder.options.blocks:
            return self._draws_by_features(rows, number) < self.share
        # The choice is a hash of the pair, so that its repeats in other chunks go the same way.
        user_hash, item_hash = np.random.default_rng(self.seed).random((2, max(self.catalog.shape)))
        pair_hash = (user_hash[rows.index[:, USER]] + item_hash[rows.index[:, ITEM]]) * _PAIR_MIXER % 1
        return pair_hash < self.share
