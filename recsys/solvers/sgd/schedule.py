"""The order in which SGD's threads visit the rows."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from operator import add
from typing import Protocol

import numpy as np

from recsys.data.schema import ITEM, USER
from recsys.encoding.rows import Layout, Rows
from recsys.kernels.grouping import count_keys, group, shuffle
from recsys.kernels.jit import Array
from recsys.kernels.steps import Batch, Entries
from recsys.parallel import gather, run, spans
from recsys.solvers.priors.columns import History, histories
from recsys.solvers.rng import key
from recsys.solvers.state.link import Link
from recsys.solvers.state.terms import Terms
from recsys.sparse import Sparse

MAX_SHARDS = 8  # averaging more copies than this slows learning more than it speeds an epoch

_LEAST_SHARD_ROWS = 40_000
_RUN_ROWS = 256  # stay together when an epoch's order is shuffled
_ARRANGED_ROWS = 1 << 16  # in one task
_TOTALLED_ENTRIES = 1 << 23  # at a time
_MOST_COPIED_ENTRIES = 1 << 25  # more are left where they lie, which is a little slower to read than a shuffled copy
# A long stay in one cell pulls the factors towards its users and items, so an epoch visits each cell several times.
_VISIT_ROWS = 25_000
_VISIT_LIMITS = (4, 16)
_MOST_ROUND_COST = 1.5e8  # in the units of `Terms.cost`: a fraction of a second


def shard_count(rows: int, threads: int) -> int:
    """Return the number of threads that SGD uses for this many rows."""
    return int(np.clip(rows // _LEAST_SHARD_ROWS, 1, min(threads, MAX_SHARDS)))


@dataclass(frozen=True, kw_only=True)
class Totals:
    """Sums over training rows."""

    rows: int
    weight: float
    target: float
    squares: float  # of the features' values
    counts: Array  # (slots,) the rows that have each

    @classmethod
    def of(cls, layout: Layout, rows: Rows) -> Totals:
        counts = [count_keys(rows.index[:, b], len(block)) for b, block in enumerate(layout.blocks)]
        counts.append(count_keys(rows.entries.column, sum(layout.groups.values())))
        return cls(
            rows=len(rows),
            weight=len(rows) if rows.weight is None else float(rows.weight.sum()),
            target=float(rows.targets.sum() if rows.weight is None else rows.targets @ rows.weight),
            squares=rows.index.size + rows.entries.squares,
            counts=np.concatenate(counts),
        )

    @classmethod
    def of_kept(cls, layout: Layout, rows: Rows, kept: Array) -> Totals:
        """Return the totals of the rows at these positions, of which only a part is copied at a time."""
        parts = 1 + len(rows.entries.column) // _TOTALLED_ENTRIES
        return reduce(add, (cls.of(layout, rows.take(part)) for part in np.array_split(kept, parts)))

    def __add__(self, other: Totals) -> Totals:
        return Totals(**{name: value + getattr(other, name) for name, value in vars(self).items()})


class Feed(Protocol):
    """Training rows for SGD, wherever they are."""

    shards: int  # the threads that work on them at once
    totals: Totals
    histories: list[History | None]

    def schedules(self, rng: np.random.Generator) -> Iterable[Schedule]:
        """Return one epoch's rows, as many at a time as fit in memory."""


def _histories(layout: Layout, rows: Rows) -> list[History | None]:
    users, items = map(len, layout.blocks)
    items_of_users = Sparse.of_pairs(rows.index[:, USER], rows.index[:, ITEM], rows.weights, (users, items))
    return histories([items_of_users, items_of_users.transpose(items)], bases=[0, 0])


def _in_order(entries: Sparse, order: Array, threads: int) -> Entries:
    """Return the entries of the rows in this order."""
    if not len(entries.column):
        return Entries.of(Sparse.empty())
    if len(entries.column) <= _MOST_COPIED_ENTRIES:
        return Entries.of(entries.take(order, threads))
    unshuffled = Entries.of(entries)
    return unshuffled._replace(starts=gather(unshuffled.starts, order), stops=gather(unshuffled.stops, order))


class Schedule:
    """A `Feed` of rows in memory, shuffled into a cell for each pair of strata. Several fits can share them.

    Rows without users and items have one cell for each thread. Given `kept`, only the rows at those positions count.
    """

    def __init__(
        self,
        layout: Layout,
        rows: Rows,
        link: Link,
        *,
        shards: int,
        seed: int,
        history: bool = False,
        kept: Array | None = None,
    ) -> None:
        self.shards = shards
        self.totals = Totals.of(layout, rows) if kept is None else Totals.of_kept(layout, rows, kept)
        entries = rows.entries.shifted(layout.starts[-2])
        rows = replace(rows, entries=Sparse.empty())
        if kept is not None:
            rows = rows.take(kept)
        self.histories: list[History | None] = [None] * len(layout.blocks)
        if history:
            self.histories = _histories(layout, rows)
        self._features_per_row = self.totals.counts.sum() / len(rows)
        self._cells_per_thread = shards if layout.blocks else 1
        self._cell_starts, order = self._shuffle(layout, rows.index, np.random.default_rng(seed))
        entries_in_order = _in_order(entries, order if kept is None else gather(kept, order), shards)
        self.batch = self._arrange(layout, rows, entries_in_order, link, order)

    def _strata(self, layout: Layout, b: int) -> Array:
        """Return the stratum of each entity of block b. The strata have about equal numbers of rows."""
        rows_so_far = np.cumsum(self.totals.counts[layout.starts[b] : layout.starts[b + 1]])
        return np.minimum(rows_so_far * self.shards // self.totals.rows, self.shards - 1).astype(np.int32)

    def _shuffle(self, layout: Layout, index: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return where each cell starts, and an order of the rows that is random within each cell."""
        shards = self.shards
        count = len(index)
        if self._cells_per_thread == 1:
            order = np.arange(count, dtype=np.int32)
            shuffle(key(rng), order)
            return np.arange(shards + 1) * count // shards, order

        user_stratum = self._strata(layout, USER)
        item_stratum = self._strata(layout, ITEM)
        cell = np.empty(count, np.int32)

        def find_cells(span: slice) -> None:
            cell[span] = shards * user_stratum.take(index[span, USER]) + item_stratum.take(index[span, ITEM])

        run(find_cells, spans(count, _ARRANGED_ROWS), shards)
        starts, order = group(cell, shards**2)
        keyed_cells = [(key(rng), rows) for rows in np.split(order, starts[1:-1])]
        run(lambda keyed: shuffle(*keyed), keyed_cells, shards)
        return starts, order

    def _arrange(self, layout: Layout, rows: Rows, entries: Entries, link: Link, order: Array) -> Batch:
        """Return the rows in this order, as the kernels take them. Their `entries` come apart, and already in it."""
        slots = np.empty_like(rows.index)
        y = np.empty(len(rows), np.float32)
        ids_and_targets = Rows(rows.index, rows.entries, rows.y)

        def fill(span: slice) -> None:
            taken = ids_and_targets.take(order[span])
            slots[span], _ = layout.slots(taken)
            y[span] = link.internal(taken.targets)

        run(fill, spans(len(rows), _ARRANGED_ROWS), self.shards)
        weight = rows.weights if rows.weight is None else gather(rows.weights, order, self.shards)
        return Batch(slots, entries, y, weight)

    def schedules(self, rng: np.random.Generator) -> Iterable[Schedule]:
        return [self]

    def _visits(self, terms: Terms) -> int:
        """Return the number of visits to each cell in an epoch."""
        rows = self.totals.rows
        cells = self.shards * self._cells_per_thread
        cell_cost = rows * terms.cost(self._features_per_row) / cells
        for_short_rounds = int(cell_cost // _MOST_ROUND_COST) + 1
        if self._cells_per_thread == 1:
            return for_short_rounds
        for_mixing = int(np.clip(rows // (cells * _VISIT_ROWS), *_VISIT_LIMITS))
        return max(for_short_rounds, for_mixing)

    def rounds(self, terms: Terms, rng: np.random.Generator) -> list[list[Array]]:
        """Return one epoch: for each round and each thread, the (start, stop) of its runs of rows."""
        visits = self._visits(terms)
        cells = []  # the runs of each visit to each cell
        for start, stop in pairwise(self._cell_starts):
            starts = rng.permutation(np.arange(start, stop, _RUN_ROWS))
            runs = np.stack([starts, np.minimum(starts + _RUN_ROWS, stop)], axis=1)
            cells.append(np.array_split(runs, visits))

        # A thread stays with one stratum of users, and each round pairs it with another of items.
        strata = self._cells_per_thread
        rounds = []
        for visit in range(visits):
            for turn in rng.permutation(strata):
                own_cells = [thread * strata + (thread + turn) % strata for thread in range(self.shards)]
                rounds.append([cells[cell][visit] for cell in own_cells])
        return rounds
