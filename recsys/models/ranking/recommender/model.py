"""The default model for lists."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from recsys.errors import InputError
from recsys.lists.request import Request
from recsys.models.ranking.base import Ranker
from recsys.models.ranking.recommender.ensemble import Ensemble
from recsys.models.ranking.recommender.inputs import Descriptions
from recsys.models.ranking.recommender.log import HORIZONS, Log, Traits
from recsys.models.ranking.recommender.reasons import reasons
from recsys.models.ranking.recommender.scorer import EnsembleScorer
from recsys.models.settings import setting
from recsys.models.training_data import IndexedRows, TrainingData
from recsys.storage.record import Contents, Record, within

_DAY = 86_400  # seconds


@dataclass(frozen=True, eq=False)
class RecommenderState:
    descriptions: Descriptions
    ensemble: Ensemble


class Recommender(Ranker[RecommenderState]):
    """A learned blend of co-occurrence, order, trend, repeats, ratings, side features and context. It needs no tuning.

    Each kind of evidence that the data has is a signal. The signals propose a shortlist for each user, and a small
    network ranks it. The network is trained on events that were hidden from the signals in the way that the horizon
    asks. Low ratings and non-clicks count as seen, and never as liked. A user or an item with no events is listed
    from its features. A score is the logarithm of an item's chance of being chosen, up to a constant for each user.

    Attributes:
        chosen_: The horizon, the length of a period in days, and the signals that the data allowed.

    Example:
        >>> log = {"user": [1, 1, 2, 2, 3, 4], "item": ["tea", "milk", "tea", "milk", "tea", "jam"]}
        >>> recsys.Recommender().fit(log).recommend(3, n=1)["item"].tolist()
        ['milk']

    References:
        Steck 2019, "Embarrassingly shallow autoencoders for sparse data".
        Shen et al. 2021, "How powerful is graph convolution for recommendation?".
    """

    uses_features: ClassVar[bool] = True
    uses_context: ClassVar[bool] = True

    horizon: str | None = setting(
        None,
        "What the lists foretell: each user's next event, the coming period of up to 30 days, or none, which ignores "
        "time. By default it is the period if the events have times.",
        choices=HORIZONS,
    )

    def _fit(self, rows: IndexedRows, training: TrainingData) -> RecommenderState:
        events = training.events
        if self.horizon == "period" and events.seconds is None:
            raise InputError("the horizon 'period' needs a time column; name one with the time option")
        descriptions = Descriptions.learn(rows.data, training)
        log = Log.of(events, descriptions.tables(training), Traits.of(events, self.horizon))
        return RecommenderState(descriptions, Ensemble.fit(log, self.seed, self._threads))

    def _fold_in(self, rows: IndexedRows, training: TrainingData) -> RecommenderState:
        descriptions = self.state_.descriptions.extended(rows.data, training.schema)
        ensemble = self.state_.ensemble
        log = Log.of(training.events, descriptions.tables(training), ensemble.log.traits)
        retriever = ensemble.retriever.updated(log, self._threads)
        return RecommenderState(descriptions, replace(ensemble, retriever=retriever))

    def _scorer(self, request: Request) -> EnsembleScorer:
        return EnsembleScorer(request, self.state_.ensemble, self.state_.descriptions)

    def _reasons(self, request: Request) -> tuple[np.ndarray, np.ndarray]:
        scorer, item = self._scorer(request), int(request.items.index[0])
        if item < 0 and scorer.new_items is None:
            return np.zeros(0, int), np.zeros(0)
        return reasons(self.state_.ensemble, scorer.queries(slice(0, 1)), max(item, 0), scorer.new_items)

    @property
    def chosen_(self) -> dict[str, Any]:
        """The horizon, the length of a period in days, and the signals that the data allowed."""
        retriever = self.state_.ensemble.retriever
        traits = retriever.log.traits
        return {
            "horizon": traits.horizon,
            "period": traits.period / _DAY if traits.is_timed else None,
            "signals": sorted(signal.name for signal in retriever.signals),
        }

    def _contents(self) -> Contents:
        ensemble = self.state_.ensemble
        return self.state_.descriptions.contents() | within("log", ensemble.log.traits.contents()) | ensemble.contents()

    def _read(self, record: Record, training: TrainingData) -> RecommenderState:
        descriptions = Descriptions.read(record, len(training.events))
        log = Log.of(training.events, descriptions.tables(training), Traits.read(record.part("log")))
        return RecommenderState(descriptions, Ensemble.read(record, log))
