"""SGD on more rows than fit in memory: encoded chunks wait in temporary files."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from recsys.data.encoded import Layout, Rows
from recsys.data.sparse import Sparse
from recsys.solvers.penalties import Penalties
from recsys.solvers.plan import Plan, Source, descents
from recsys.solvers.priors import History
from recsys.solvers.schedule import Schedule, Totals, shard_count
from recsys.solvers.training import Solver


class Spool:
    """An unnamed temporary file of chunks, which vanishes however the process ends."""

    def __init__(self, chunks: Iterable[tuple[Rows, np.ndarray]]) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        self.places = []
        for rows, held in chunks:
            if len(rows):
                self.places.append(self.file.tell())
                for array in (rows.index, *rows.entries, rows.targets, rows.weights, held):
                    np.save(self.file, array)

    def read(self, number: int) -> tuple[Rows, np.ndarray]:
        self.file.seek(self.places[number])
        index, indptr, column, value, y, weight, held = (np.load(self.file) for _ in range(7))
        return Rows(index, Sparse(indptr, column, value), y, weight), held


@dataclass(frozen=True)
class Spooled:
    """A `Source`."""

    spool: Spool
    whole: bool = True  # or else without the held-out rows

    def chunks(self, order: Iterable[int] | None = None) -> Iterator[Rows]:
        for number in range(len(self.spool.places)) if order is None else order:
            rows, held = self.spool.read(number)
            if self.whole or not held.all():
                yield rows if self.whole else rows.take(np.flatnonzero(~held))

    def hold_out(self, seed: int) -> tuple[Source, Rows] | None:
        parts = map(self.spool.read, range(len(self.spool.places)))
        held = Rows.join([rows.take(np.flatnonzero(held)) for rows, held in parts])
        return (replace(self, whole=False), held) if len(held) else None

    def solvers(self, plan: Plan) -> Callable[[Penalties | None], Solver]:
        return descents(plan, _SpoolFeed(self, plan))

    def sample(self) -> Rows:
        return next(self.chunks())


def summed_totals(layout: Layout, chunks: Iterable[Rows]) -> Totals:
    parts = (Totals.of(layout, rows) for rows in chunks)
    return sum(parts, next(parts))


class _SpoolFeed:
    def __init__(self, source: Spooled, plan: Plan) -> None:
        self.source, self.plan = source, plan
        self.totals = summed_totals(plan.layout, source.chunks())
        self.shards = shard_count(self.totals.rows // len(source.spool.places), plan.threads)
        self.histories: list[History | None] = [None] * len(plan.layout.blocks)

    def schedules(self, rng: np.random.Generator) -> Iterable[Schedule]:
        for rows in self.source.chunks(rng.permutation(len(self.source.spool.places))):
            yield Schedule(self.plan.layout, rows, self.plan.link, self.shards, False, int(rng.integers(1 << 31)))
