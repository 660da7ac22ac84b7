"""The measures of top-N lists. `recsys.evaluate_ranking` defines each."""

from __future__ import annotations

import numpy as np
import pandas as pd

from recsys.data.schema import USER
from recsys.evaluation.ranking.truth import Truth
from recsys.evaluation.units import Parts
from recsys.lists.selection import ranks
from recsys.sparse import Sparse, holds

COLUMNS = ("precision", "recall", "ndcg", "coverage", "hit_rate", "map", "mrr", "novelty", "users")


def _discount(rank: np.ndarray) -> np.ndarray:
    return 1 / np.log2(rank + 1)


def _gains(lists: Sparse, truth: Truth, n: int) -> tuple[Sparse, dict[str, np.ndarray]]:
    """Return the hits of lists of at most `n` items, and what each adds to its user's measures of accuracy."""
    is_hit = holds(truth.relevant, lists.row, lists.column)
    rank = ranks(lists.row)[is_hit]
    hits = lists.keep(is_hit)
    hits_so_far = ranks(hits.row)  # 1 at a user's first hit, 2 at the second, and so on
    relevant = truth.relevant.counts[hits.row]
    possible_hits = np.minimum(relevant, n)
    ideal_gains = np.cumsum(_discount(np.arange(1, possible_hits.max(initial=0) + 1)))
    return hits, {
        "precision": np.full(len(rank), 1 / n),
        "recall": 1 / relevant,
        "ndcg": _discount(rank) / ideal_gains[possible_hits - 1],
        "hit_rate": 1 / hits.counts[hits.row],
        "map": hits_so_far / rank / possible_hits,
        "mrr": (hits_so_far == 1) / rank,
    }


def _cut(lists: Sparse, n: int) -> Sparse:
    return lists.keep(ranks(lists.row) <= n)


def list_parts(lists: Sparse, truth: Truth, n: int) -> Parts:
    """Return the measures of accuracy in parts: hits have the gains, and relevant items share a user's weight."""
    hits, gains = _gains(_cut(lists, n), truth, n)
    relevant = truth.relevant
    users = truth.users.labels[np.concatenate([hits.row, relevant.row])]
    items = truth.items.labels[np.concatenate([hits.column, relevant.column])]
    weight = np.pad(1 / relevant.counts[relevant.row], (len(hits.column), 0))
    totals = {name: np.pad(gain, (0, len(relevant.column))) for name, gain in gains.items()}
    return Parts(pd.DataFrame({"user": users, "item": items}), weight, totals, is_of_lists=True)


def _novelty(items: np.ndarray, truth: Truth) -> float:
    """Return the mean self-information of these items, in bits. One that nobody has had counts as had by one user."""
    if not len(items):
        return float("nan")
    popularity = np.append(truth.catalog.popularity, 1)
    shares = popularity[np.minimum(items, truth.known_items)] / truth.catalog.shape[USER]
    return float(-np.log2(shares).mean())


def list_measures(lists: Sparse, truth: Truth, n: int) -> dict[str, float]:
    """Return every measure of the first `n` items of each list."""
    lists = _cut(lists, n)
    _, gains = _gains(lists, truth, n)
    measures = {name: float(gain.sum() / lists.rows) for name, gain in gains.items()}
    times_listed = np.bincount(lists.column, minlength=truth.known_items)[: truth.known_items]
    measures["coverage"] = float((times_listed > 0).mean())
    measures["novelty"] = _novelty(lists.column, truth)
    measures["users"] = lists.rows
    return {name: measures[name] for name in COLUMNS}
