"""Training rows made ready for a factor model's solver: in memory, from a stream, or on a Dask cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol, TypeVar

import numpy as np

from recsys.data.catalog import Catalog
from recsys.data.dataset import Dataset
from recsys.data.loading import Stream
from recsys.data.schema import Task
from recsys.encoding.chunks import ChunkEncoder, ChunkSummary
from recsys.encoding.encoder import Encoder, EncodingOptions
from recsys.encoding.leaks import ClickSample, refuse_leaks
from recsys.encoding.rows import Layout, Rows
from recsys.errors import InputError
from recsys.models.rows import require_varied_targets
from recsys.models.training_data import IndexedRows, TrainingData
from recsys.progress import track
from recsys.solvers.source import LEAST_TO_HOLD_OUT, InMemory, Source, held_out_count
from recsys.solvers.spool import Spool, Spooled

Result = TypeVar("Result")
# A model's check of some training rows, which returns their summary and how it wants them encoded.
Inspect = Callable[[Dataset], tuple[TrainingData, EncodingOptions]]


@dataclass(frozen=True, kw_only=True)
class Problem:
    """All that a model's automatic settings may depend on, and the way to the encoded rows."""

    training: TrainingData
    encoder: Encoder
    layout: Layout
    rows: int
    entries_per_row: float  # of the rows' own features
    targets: np.ndarray  # those of the rows, or a few weighted values with their distribution
    weights: np.ndarray | None
    in_memory: bool
    is_local_fit: bool = False  # whether all the rows are learned from at once, with no stream or cluster
    source: Callable[[], Source]  # called once the plan has been checked, since it may read every row

    @classmethod
    def of_encoded(cls, training: TrainingData, encoder: Encoder, layout: Layout, rows: Rows, data: Dataset) -> Problem:
        # A click log is tested on its latest rows, so those are also the ones to hold out.
        seconds = data.seconds if data.schema.task is Task.CLICKS else None
        # A pair that is rated again must stay on one side, or validation would reward learning it by heart.
        pairs = None
        if data.schema.task is Task.RATINGS and training.catalog is not None and not layout.blocks:
            pairs = training.catalog.pairs[-len(rows) :]
        return cls(
            training=training,
            encoder=encoder,
            layout=layout,
            rows=len(rows),
            entries_per_row=len(rows.entries.column) / len(rows),
            targets=rows.targets,
            weights=rows.weight,
            in_memory=True,
            source=partial(InMemory, rows, seconds, pairs),
        )

    @property
    def features_per_row(self) -> float:
        return len(self.layout.blocks) + self.entries_per_row

    @property
    def is_binary(self) -> bool:
        return self.training.schema.binary


def in_memory(rows: IndexedRows, training: TrainingData, options: EncodingOptions) -> Problem:
    """Learn the features from these rows, and encode them."""
    encoder, layout, encoded = Encoder.learn(rows.data, training.catalog, options)
    encoded = replace(encoded, y=rows.y, weight=rows.weight)
    refuse_leaks(ClickSample.of(rows.data, encoder), training.schema)
    return Problem.of_encoded(training, encoder, layout, encoded, rows.data)


class Chunks(Protocol):
    """Datasets with one schema. Functions run wherever the chunks are."""

    def first(self, function: Callable[[Dataset], Result]) -> Result: ...

    def each(self, function: Callable[[Dataset], Result]) -> Iterable[Result]: ...

    def encoded(self, encode: ChunkEncoder) -> Source: ...


class StreamChunks:
    """The `Chunks` of a file, which is read anew for each pass."""

    def __init__(self, stream: Stream) -> None:
        self.stream = stream

    def first(self, function: Callable[[Dataset], Result]) -> Result:
        return function(next(self.stream.chunks()))

    def each(self, function: Callable[[Dataset], Result]) -> Iterable[Result]:
        return map(function, track(self.stream.chunks(), "reading chunks"))

    def encoded(self, encode: ChunkEncoder) -> Source:
        chunks = enumerate(track(self.stream.chunks(), "encoding chunks"))
        return Spooled(Spool(encode(data, number) for number, data in chunks))


def _learn_from_first(inspect: Inspect, catalog: Catalog | None, data: Dataset) -> tuple[TrainingData, Encoder, float]:
    """Return the first chunk's summary, encoder and entries per row. `catalog` has all the ids, once they are known."""
    training, options = inspect(data)
    encoder, _, rows = Encoder.learn(data, catalog or training.catalog, options)
    return replace(training, catalog=None, kept_events=None), encoder, len(rows.entries.column) / len(data)


def _summarise_chunks(chunks: Chunks, encoder: Encoder) -> ChunkSummary:
    summaries = filter(None, chunks.each(partial(ChunkSummary.of, encoder=encoder)))
    first = next(summaries, None)
    if first is None:
        raise InputError("every weight is 0, so there is nothing to learn from")
    return sum(summaries, first)


def _held_out_since(latest: np.ndarray, count: int) -> float | None:
    """Return the time from which about `count` rows are held out, given the latest times; None if none will do."""
    # It lies strictly after the time of the last row to keep, so that ties cannot swell the held-out rows.
    later = latest[latest > latest[-count - 1 :].min(initial=np.inf)]
    return float(later[0]) if count and len(later) >= count / 4 else None


def in_chunks(chunks: Chunks, inspect: Inspect, seed: int) -> Problem:
    """Learn the column types and bins from the first chunk, and the ids, values and scale from one pass over all."""
    training, encoder, entries_per_row = chunks.first(partial(_learn_from_first, inspect, None))
    summary = _summarise_chunks(chunks, encoder)
    require_varied_targets(training.schema, summary.targets[summary.weights > 0])
    refuse_leaks(summary.clicks, training.schema)
    unit_weight = summary.squared_weight / float(summary.weights.sum())
    training = replace(training, catalog=summary.catalog, scale=summary.scale, unit_weight=unit_weight)

    encoder = summary.encoder
    if summary.catalog and any(side.features.columns for side in encoder.sides):
        # Side features are learned from the training ids alone, and only now are all of those known.
        _, with_all_ids, _ = chunks.first(partial(_learn_from_first, inspect, summary.catalog))
        encoder = replace(encoder, sides=with_all_ids.sides)

    held_out = int(held_out_count(summary.rows)) if summary.rows >= LEAST_TO_HOLD_OUT else 0
    encode = ChunkEncoder(
        encoder=encoder,
        catalog=training.catalog,
        unit_weight=unit_weight,
        share=held_out / summary.rows,
        since=_held_out_since(summary.latest, held_out),
        seed=seed,
    )
    return Problem(
        training=training,
        encoder=encoder,
        layout=encoder.layout(training.catalog, training.schema),
        rows=summary.rows,
        entries_per_row=entries_per_row,
        targets=summary.targets,
        weights=summary.weights,
        in_memory=False,
        source=partial(chunks.encoded, encode),
    )
