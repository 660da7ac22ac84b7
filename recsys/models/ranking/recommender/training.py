"""Training the blends on events that are hidden from the signals."""

from __future__ import annotations

import math
from collections import defaultdict
from functools import partial
from typing import NamedTuple

import numpy as np

from recsys.models.ranking.recommender.blend import Blend, Examples, Readings
from recsys.models.ranking.recommender.evidence import Evidence
from recsys.models.ranking.recommender.holdout import Holdout, hold_out
from recsys.models.ranking.recommender.log import Log
from recsys.models.ranking.recommender.network import Choices
from recsys.models.ranking.recommender.products import entries, largest, packed, padded_columns, with_values
from recsys.models.ranking.recommender.retrieval import BATCH, SHORTLIST, Retriever
from recsys.models.ranking.recommender.signals import signals_for
from recsys.parallel import run
from recsys.sparse import Sparse

# Each kind of item has its own blend, since one blend for all is clearly worse at the top of a list.
SHORTLISTED = "shortlisted"
OTHER = "other"  # unseen, and not on the shortlist
SEEN = "seen"
NEW = "new"  # known by its features alone

# A small log is held out several times, until it has given enough examples or the events have cost enough.
_ENOUGH_QUERIES = 4000
_ENOUGH_TARGETS = 50_000
_QUERIES_OF_A_LARGE_LOG = 10_000  # in one holdout, which is then enough; each query's examples take about 40 kB
_EVENT_BUDGET = 1_600_000
_MOST_HOLDOUTS = 10
_SAMPLED_TARGETS = 8
_SAMPLED_OTHERS = 40
_BATCHES_WITH_SAMPLES = 32  # of a holdout; the blends that learn from samples need no more

Blends = dict[str, Blend]


def _contains(matrix: Sparse, items: np.ndarray, width: int) -> np.ndarray:
    """Return whether each row has an entry at each of its (rows, k) items, which are padded with -1."""
    marks = with_values(matrix, np.ones(len(matrix.column)))
    return (entries(marks, width).at(np.maximum(items, 0)) > 0) & (items >= 0)


def _choices(exposure: np.ndarray, is_chosen: np.ndarray, outside: np.ndarray | None = None) -> Choices:
    exposure = exposure.astype(np.float32)
    return Choices(exposure=exposure, chosen=exposure * is_chosen, outside=outside)


class _Sample(NamedTuple):
    """A few (queries, k) items that stand for all the unseen ones, and how many each stands for."""

    items: np.ndarray
    exposure: np.ndarray


def _sample_unseen(log: Log, seen: Sparse, targets: Sparse, rng: np.random.Generator) -> _Sample:
    """Draw some of each query's targets, and some other items, half of them by popularity."""
    drawn = largest(with_values(targets, 1 + rng.random(len(targets.column))), _SAMPLED_TARGETS)
    liked = padded_columns(drawn, _SAMPLED_TARGETS)
    liked_exposure = (liked >= 0) * (targets.counts / np.maximum(drawn.counts, 1))[:, None]

    has_events = log.audience > 0
    chance = (has_events / has_events.sum() + log.audience / log.audience.sum()) / 2
    others = rng.choice(log.items, (targets.rows, _SAMPLED_OTHERS), p=chance).astype(np.int32)
    other_exposure = ~_contains(targets, others, log.items) / (_SAMPLED_OTHERS * chance[others])

    items = np.hstack([liked, others])
    is_eligible = has_events[items] & ~_contains(seen, items, log.items)
    return _Sample(items, np.hstack([liked_exposure, other_exposure]) * is_eligible)


def _examples(retriever: Retriever, holdout: Holdout, task: tuple[int, np.random.Generator]) -> dict[str, Examples]:
    """Return the examples that one batch of queries gives to each blend."""
    number, rng = task
    log = retriever.log
    # Queries are dealt into the batches, so that each batch is a fair sample of the users.
    rows = np.arange(number, len(holdout.queries), _batch_count(holdout))
    queries, targets = holdout.queries.take(rows), holdout.targets.take(rows)
    _, evidence, shortlist, readings = retrieved = retriever.retrieve(queries)

    def is_target(items: np.ndarray) -> np.ndarray:
        return _contains(targets, items, log.items)

    examples = {SHORTLISTED: Examples(readings, _choices(shortlist >= 0, is_target(shortlist)))}
    # The shortlist as a whole is the outside option of the other blends, which puts all their scores on one scale.
    outside = examples[SHORTLISTED].choices.totals
    if log.traits.has_repeats:
        seen = retriever.seen_shortlist(queries, SHORTLIST)
        seen_readings = Readings.of(retriever.evidence_of_seen(retrieved), seen, readings.typical)
        examples[SEEN] = Examples(seen_readings, _choices(seen >= 0, is_target(seen), outside))
    if number < _BATCHES_WITH_SAMPLES:
        items, exposure = _sample_unseen(log, queries.histories.pairs, targets, rng)
        sampled = Readings.of(evidence, items, readings.typical)
        is_shortlisted = _contains(packed(shortlist, shortlist), items, log.items)
        examples[OTHER] = Examples(sampled, _choices(exposure * ~is_shortlisted, is_target(items), outside))
        # Old items teach this blend, which reads none of the columns that their events gave them.
        examples[NEW] = Examples(sampled, _choices(exposure, is_target(items), outside))
    return {kind: each.informative() for kind, each in examples.items()}


def _batch_count(holdout: Holdout) -> int:
    return math.ceil(len(holdout.queries) / BATCH)


def evidence_by_kind(retriever: Retriever) -> dict[str, Evidence]:
    """Return the columns that the blend of each kind of item may read, for the kinds that the log can teach."""
    retrieved = retriever.retrieve(retriever.log.queries(np.array([-1])))
    kinds = {SHORTLISTED: retrieved.evidence, OTHER: retrieved.evidence}
    if retriever.log.traits.has_repeats:
        kinds[SEEN] = retriever.evidence_of_seen(retrieved)
    if retriever.item_features is not None:
        kinds[NEW] = retriever.item_features.evidence(retrieved.queries)
    return kinds


def untrained_blends(retriever: Retriever) -> Blends:
    """Return the blends that have only their prior weights."""
    return {kind: Blend.of_prior(evidence, retriever.prior) for kind, evidence in evidence_by_kind(retriever).items()}


def _most_holdouts(log: Log) -> int:
    if log.traits.horizon == "next":
        return 1  # another would hide the same last events, and the blends would learn those by heart
    return min(math.ceil(_EVENT_BUDGET / len(log.histories.item)), _MOST_HOLDOUTS)


def train_blends(log: Log, rng: np.random.Generator, threads: int) -> Blends | None:
    """Return the blends that holdouts of the log teach for its horizon, or None if nothing can be held out."""
    examples: dict[str, list[Examples]] = defaultdict(list)
    priors: Blends = {}
    queries = 0
    targets = 0
    for number in range(_most_holdouts(log)):
        holdout = hold_out(log, number, rng)
        if not len(holdout.queries) or not len(holdout.log.histories.item):
            continue
        retriever = Retriever.fit(holdout.log, signals_for(log), threads)
        priors = untrained_blends(retriever)
        tasks = enumerate(rng.spawn(_batch_count(holdout)))
        for batch in run(partial(_examples, retriever, holdout), tasks, threads):
            for kind, each in batch.items():
                examples[kind].append(each)
        queries += len(holdout.queries)
        targets += len(holdout.targets.column)
        is_large = len(holdout.queries) >= _QUERIES_OF_A_LARGE_LOG
        del retriever, holdout  # before the next ones are made
        if is_large or (queries >= _ENOUGH_QUERIES and targets >= _ENOUGH_TARGETS):
            break
    rngs = dict(zip(priors, rng.spawn(len(priors)), strict=True))
    trained = run(lambda kind: priors[kind].trained(examples[kind], rngs[kind]), priors, threads)
    return dict(zip(priors, trained, strict=True)) or None
