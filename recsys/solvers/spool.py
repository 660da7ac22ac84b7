"""SGD on more rows than fit in memory: encoded chunks wait in a temporary file."""

from __future__ import annotations

import math
import pickle
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add

import numpy as np

from recsys.encoding.rows import Rows
from recsys.errors import InputError
from recsys.solvers.penalties import Penalties
from recsys.solvers.plan import Plan
from recsys.solvers.priors.columns import History
from recsys.solvers.sgd.descent import Descent
from recsys.solvers.sgd.schedule import Schedule, Totals, shard_count
from recsys.solvers.source import Result, Source
from recsys.solvers.sweeps.chain import ArrangedRows

MarkedRows = tuple[Rows, np.ndarray]  # some rows, and whether each is held out

_MOST_PIECES = 64  # of one chunk
_LEAST_PIECE_ROWS = 16
_SEED_LIMIT = 1 << 31


class Spool:
    """An unnamed temporary file of chunks, which vanishes however the process ends.

    SGD forgets what it saw long ago, so on a sorted log it would learn only the end. Each chunk is
    therefore stored in pieces, and read back as pieces from all over the log.
    """

    def __init__(self, chunks: Iterable[MarkedRows]) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        self.positions: list[int] = []  # of the pieces in the file
        self.count = 0  # of chunks
        for rows, is_held_out in chunks:
            if len(rows):
                self._write(replace(rows, seconds=None, cold_features=()), is_held_out)

    def _write(self, rows: Rows, is_held_out: np.ndarray) -> None:
        self.count += 1
        pieces = min(math.ceil(len(rows) / _LEAST_PIECE_ROWS), _MOST_PIECES)
        for first in range(pieces):
            piece = np.arange(first, len(rows), pieces)
            self.positions.append(self.file.tell())
            pickle.dump((rows.take(piece), is_held_out[piece]), self.file, pickle.HIGHEST_PROTOCOL)

    def read(self, number: int) -> MarkedRows:
        """Return one of `count` mixed chunks, which together hold every row once."""
        pieces = []
        for position in self.positions[number :: self.count]:
            self.file.seek(position)
            pieces.append(pickle.load(self.file))
        rows, is_held_out = zip(*pieces, strict=True)
        return Rows.join(list(rows)), np.concatenate(is_held_out)


@dataclass(frozen=True)
class Spooled:
    """A `Source` of rows in a spool."""

    spool: Spool
    skips_held_out: bool = False

    def chunks(self, order: Iterable[int] | None = None) -> Iterator[Rows]:
        """Yield the chunks that have rows, in this order or else in the spool's."""
        if order is None:
            order = range(self.spool.count)
        for number in order:
            rows, is_held_out = self.spool.read(number)
            if not self.skips_held_out:
                yield rows
            elif not is_held_out.all():
                yield rows.take(np.flatnonzero(~is_held_out))

    def hold_out(self, seed: int) -> tuple[Source, Rows] | None:
        chunks = map(self.spool.read, range(self.spool.count))
        held_out = Rows.join([rows.take(np.flatnonzero(is_held_out)) for rows, is_held_out in chunks])
        if not len(held_out):
            return None
        return replace(self, skips_held_out=True), held_out

    def descents(self, plan: Plan) -> Callable[[Penalties], Descent]:
        return partial(Descent, plan, _SpoolFeed(self, plan))

    def arranged(self, plan: Plan) -> ArrangedRows:
        raise InputError("a stream needs solver='sgd'; ALS and MCMC need the rows in memory, or a cluster")

    def map(self, function: Callable[[Rows], Result], threads: int) -> Iterable[Result]:
        return map(function, self.chunks())


class _SpoolFeed:
    """A `Feed` that reads the chunks in a new order for each epoch."""

    def __init__(self, source: Spooled, plan: Plan) -> None:
        self.source = source
        self.plan = plan
        self.totals: Totals = reduce(add, (Totals.of(plan.layout, rows) for rows in source.chunks()))
        self.shards = shard_count(self.totals.rows // source.spool.count, plan.threads)
        self.histories: list[History | None] = [None] * len(plan.layout.blocks)

    def schedules(self, rng: np.random.Generator) -> Iterable[Schedule]:
        for rows in self.source.chunks(rng.permutation(self.source.spool.count)):
            seed = int(rng.integers(_SEED_LIMIT))
            yield Schedule(self.plan.layout, rows, self.plan.link, shards=self.shards, seed=seed)
