"""Moving encoded rows between the workers: into shards of whole entities, or into partitions that are well mixed."""

from __future__ import annotations

import math
import operator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from recsys.cluster.tasks import Future, added, results, share, submit
from recsys.data.schema import USER
from recsys.encoding.rows import Layout, Rows
from recsys.kernels.grouping import group
from recsys.kernels.jit import Array
from recsys.parallel import spans_by_cost
from recsys.solvers.sgd.schedule import Totals

MOST_ROWS = 1_000_000  # in one partition or shard, roughly

_MOST_MIXED_PIECES = 32  # of one partition


class Owner(NamedTuple):
    """Consecutive entities of one block, and what holds all their rows."""

    entities: slice
    shard: Future


def piece_count(rows: int, workers: int) -> int:
    """Return into how many pieces to cut the rows, so that none is too large and each worker has as many."""
    return workers * math.ceil(rows / (workers * MOST_ROWS))


def cluster_totals(client: Any, layout: Layout, partitions: list[Future]) -> Totals:
    """Return the sums over all the partitions' rows."""
    shared = share(client, layout)
    return added(results([submit(client, Totals.of, shared, rows) for rows in partitions]))


def _join(*pieces: Rows) -> Rows:
    """Return the rows of all the pieces, grouped by any user so that neighbouring rows share a vector."""
    rows = Rows.join(list(pieces))
    if not rows.index.size:
        return rows
    users = rows.index[:, USER]
    _, order = group(users, int(users.max()) + 1)
    return rows.take(order)


def _split(rows: Rows, block: int, edges: Array) -> list[Rows]:
    """Return the rows of each range of a block's entities."""
    shard_of_row = np.searchsorted(edges[1:], rows.index[:, block], "right")
    return [rows.take(np.flatnonzero(shard_of_row == shard)) for shard in range(len(edges) - 1)]


def by_entity(client: Any, partitions: list[Future], block: int, counts: Array, workers: int) -> list[Owner]:
    """Return the rows in shards of about equal size, given the `counts` of rows of the block's entities."""
    rows = int(counts.sum())
    spans = spans_by_cost(counts, rows / piece_count(rows, workers))
    starts = [span.start for span in spans if counts[span].any()]
    edges = [0, *starts[1:], len(counts)]
    splits = [submit(client, _split, partition, block, np.array(edges)) for partition in partitions]
    owners = []
    for number, (start, stop) in enumerate(pairwise(edges)):
        pieces = [submit(client, operator.getitem, split, number) for split in splits]
        owners.append(Owner(slice(start, stop), submit(client, _join, *pieces)))
    return owners


def without_entities(client: Any, partitions: list[Future]) -> list[Owner]:
    """Return rows that have no blocks as shards: each partition that has any is one."""
    counts = client.gather([submit(client, len, rows) for rows in partitions])
    filled = [rows for rows, count in zip(partitions, counts, strict=True) if count]
    return [Owner(slice(0, 0), submit(client, _join, rows)) for rows in filled]


def _every(rows: Rows, first: int, step: int) -> Rows:
    return rows.take(np.arange(first, len(rows), step))


def mixed(client: Any, partitions: list[Future]) -> list[Future]:
    """Return as many partitions, each with rows from all over the table, which may be sorted; see `Spool`."""
    count = min(len(partitions), _MOST_MIXED_PIECES)
    pieces = [submit(client, _every, rows, first, count) for rows in partitions for first in range(count)]
    return [submit(client, _join, *pieces[first :: len(partitions)]) for first in range(len(partitions))]
