"""The fitted signals and blends together, and the scores that they give."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from recsys.models.ranking.recommender.blend import Blend, Readings
from recsys.models.ranking.recommender.evidence import Evidence
from recsys.models.ranking.recommender.histories import decayed
from recsys.models.ranking.recommender.log import Log, Queries
from recsys.models.ranking.recommender.retrieval import Retriever
from recsys.models.ranking.recommender.signals import signals_for
from recsys.models.ranking.recommender.signals.features import Described
from recsys.models.ranking.recommender.training import (
    NEW,
    OTHER,
    SEEN,
    SHORTLISTED,
    Blends,
    evidence_by_kind,
    train_blends,
    untrained_blends,
)
from recsys.parallel import serial_blas, spans
from recsys.storage.record import Contents, Record, within

# Where fewer users than this come back in a period, those who do say too little about the rest. Blends that
# ignore time are then mixed in, and the longer a user has been away, the less the period's blends count.
_RETURNING_SHARE = 0.5
_WEIGHT_WHEN_ACTIVE = 0.85
_WEIGHT_WHEN_GONE = 0.15
_ABSENCE_HALF_LIFE = 2.0  # periods
# Few of the examples are queries with no events, so for those the blend is pulled towards its prior weights.
_PRIOR_WEIGHT_WITHOUT_EVENTS = 0.7

# The best of the shortlist outrank every other item. Its tail does not: many items that it passed over are better.
_EXACT_PLACES = 50
_ITEMS_AT_ONCE = 512  # for each query, which bounds the memory of the inputs


def _most_users_return(log: Log) -> bool:
    """Return whether most of the users from before the last period were active in it."""
    histories = log.histories
    is_late = log.age(histories.seconds) < 1
    was_there = np.bincount(histories.row[~is_late], minlength=histories.rows) > 0
    came_late = np.bincount(histories.row[is_late], minlength=histories.rows) > 0
    return bool((was_there & came_late).sum() > _RETURNING_SHARE * was_there.sum())


@dataclass(frozen=True, eq=False)
class Ensemble:
    retriever: Retriever
    blends: Blends
    timeless: Blends | None  # mixed with the blends of the horizon "period", if few users return

    @classmethod
    def fit(cls, log: Log, seed: int, threads: int) -> Ensemble:
        """Train the blends on hidden events, and then fit the signals to all events."""
        import scipy.linalg  # noqa: F401  (so that its BLAS is held to one thread too)

        rng = np.random.default_rng(seed)
        with serial_blas():
            blends = train_blends(log, rng, threads)
            timeless = None
            if log.traits.horizon == "period" and (blends is None or not _most_users_return(log)):
                timeless = train_blends(replace(log, traits=replace(log.traits, horizon="none")), rng, threads)
            retriever = Retriever.fit(log, signals_for(log), threads)
        return cls(retriever, blends or untrained_blends(retriever), timeless)

    @property
    def log(self) -> Log:
        return self.retriever.log

    @cached_property
    def _untrained(self) -> Blends:
        return untrained_blends(self.retriever)

    def logits(self, kind: str, readings: Readings, queries: Queries) -> np.ndarray:
        """Return the (queries, k) logits of items of one kind."""
        logits = self._learned_logits(kind, readings, queries)
        has_no_events = queries.histories.lengths == 0
        if kind == SHORTLISTED and has_no_events.any():
            prior = self._untrained[kind].logits(readings)
            logits[has_no_events] += _PRIOR_WEIGHT_WITHOUT_EVENTS * (prior - logits)[has_no_events]
        return logits

    def _learned_logits(self, kind: str, readings: Readings, queries: Queries) -> np.ndarray:
        logits = self.blends[kind].logits(readings)
        if self.timeless is None:
            return logits
        absence = self.log.age(queries.histories.last_seconds(default=self.log.now))
        weight = _WEIGHT_WHEN_GONE + (_WEIGHT_WHEN_ACTIVE - _WEIGHT_WHEN_GONE) * decayed(absence, _ABSENCE_HALF_LIFE)
        return weight[:, None] * logits + (1 - weight[:, None]) * self.timeless[kind].logits(readings)

    def contents(self) -> Contents:
        contents = within("signals", self.retriever.contents())
        for folder, blends in (("blends", self.blends), ("timeless", self.timeless or {})):
            for kind, blend in blends.items():
                contents |= within(f"{folder}/{kind}", blend.contents())
        return contents

    @classmethod
    def read(cls, record: Record, log: Log) -> Ensemble:
        retriever = Retriever.read(record.part("signals"), log)
        kinds = evidence_by_kind(retriever)

        def blends(folder: str) -> Blends:
            return {kind: Blend.read(record.part(f"{folder}/{kind}"), evidence) for kind, evidence in kinds.items()}

        return cls(retriever, blends("blends"), blends("timeless") if "timeless" in record else None)


class Scores:
    """The scores of a batch of queries: the logarithm of an item's chance, where the shortlist's chances sum to 1.

    Each method takes (queries, k) items that are padded with -1, and returns an array of that shape.
    """

    def __init__(self, ensemble: Ensemble, queries: Queries) -> None:
        self.ensemble = ensemble
        self.queries = queries
        self.retrieved = ensemble.retriever.retrieve(queries)
        self.shortlist = self.retrieved.shortlist
        self._is_listed = self.shortlist >= 0
        logits = ensemble.logits(SHORTLISTED, self.retrieved.readings, queries)
        total = np.logaddexp.reduce(logits, axis=1, keepdims=True, where=self._is_listed, initial=-np.inf)
        self._level = np.where(self._is_listed[:, :1], total, 0)
        self.of_shortlist = logits - self._level

    def _logits(self, kind: str, evidence: Evidence, items: np.ndarray) -> np.ndarray:
        typical = self.retrieved.readings.typical
        pieces = (Readings.of(evidence, items[:, span], typical) for span in spans(items.shape[1], _ITEMS_AT_ONCE))
        return np.hstack([self.ensemble.logits(kind, readings, self.queries) for readings in pieces])

    @cached_property
    def ceiling(self) -> np.ndarray:
        """The (queries, 1) scores that no item off the shortlist exceeds, so that a list above them is exact."""
        ranked = np.sort(np.where(self._is_listed, self.of_shortlist, -np.inf), axis=1)[:, -_EXACT_PLACES:]
        return ranked.min(axis=1, keepdims=True, where=ranked > -np.inf, initial=0)

    def of_others(self, items: np.ndarray) -> np.ndarray:
        """Score unseen items that are not on the shortlist."""
        return self.ceiling - np.logaddexp(0, self.ceiling - self._logits(OTHER, self.retrieved.evidence, items))

    def of_seen(self, items: np.ndarray) -> np.ndarray:
        """Score items that the queries have had. A log with no repeats can only treat them as unseen."""
        if SEEN not in self.ensemble.blends:
            return self._logits(SHORTLISTED, self.retrieved.evidence, items) - self._level
        return self._logits(SEEN, self.ensemble.retriever.evidence_of_seen(self.retrieved), items)

    def of_new(self, described: Described, items: np.ndarray) -> np.ndarray:
        """Score items that have no events, which are given as rows of `described`."""
        signal = self.ensemble.retriever.item_features
        assert signal is not None
        return self._logits(NEW, signal.evidence(self.queries, described), items)
