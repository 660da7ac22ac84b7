"""Collaborative filtering by nearest neighbours, among users or among items."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from recsys.caching import PicklesFieldsOnly
from recsys.data.catalog import Catalog
from recsys.data.schema import ITEM, ROLES, USER
from recsys.lists.request import Request
from recsys.lists.scorer import RatingScorer, Scorer
from recsys.models.biases import Biases, estimated_penalties
from recsys.models.neighbours.similarity_table import MOST_ANCHORS
from recsys.models.neighbours.voting import CENTERS, NORMALIZATIONS, SIMILARITIES, TIES, Tallier, Voting, VotingRule
from recsys.models.predictor import Predictor
from recsys.models.settings import setting
from recsys.models.training_data import IndexedRows, TrainingData
from recsys.parallel import run, spans
from recsys.storage.record import Contents, Record, within

TEXTBOOK: dict[str, Any] = {"center": "mean", "shrinkage": 0.0}

_CELLS_PER_TASK = 1 << 16
_SHRINKAGE_PER_DAMPING = 500
# The baseline is a better guess than a mean, so votes need more weight to move it; most of all with plain Pearson.
_DAMPING_MULTIPLES = {"auto": 5, "baseline": 2}
_LARGEST_VOTE = 4.0  # standard deviations
_CENTER = setting(
    "auto",
    "What is taken from each rating before it votes; auto takes the baseline, or the mean if shrinkage is 0.",
    choices=("auto", *CENTERS),
    search=["auto", "mean", "baseline", "zscore"],
)


@dataclass(frozen=True, eq=False)
class NeighbourState(PicklesFieldsOnly):
    """A neighbour model keeps only its ratings and their baseline. It arranges them on first use."""

    catalog: Catalog
    ratings: np.ndarray  # one for each of the catalog's pairs
    biases: Biases
    rule: VotingRule

    @cached_property
    def _votings(self) -> dict[int, Voting]:
        return {}

    def voting(self, side: int) -> Voting:
        """Return the ratings arranged for neighbours among the users, or among the items."""
        if side not in self._votings:
            # If threads race, all of them go on with the first to finish.
            self._votings.setdefault(side, Voting(self.catalog, self.ratings, self.biases, self.rule, side))
        return self._votings[side]

    def ratings_of(self, side: int, raters: np.ndarray, target: int) -> np.ndarray:
        """Return the rating that links each of some users, or items, to one entity of the other side."""
        pairs = self.catalog.pairs
        linked = pairs[:, 1 - side] == target
        return pd.Series(self.ratings[linked]).groupby(pairs[linked, side]).mean()[raters].to_numpy()


class NeighbourScorer(RatingScorer):
    """Lets each anchor's neighbours vote on all the targets in one pass."""

    uses_threads = True

    def __init__(self, request: Request, voting: Voting, threads: int) -> None:
        self.request = request
        self.voting = voting
        self.threads = threads
        # Without a table, item CF computes its similarities again for each batch of users, so its batches are larger.
        self.cells = 1 << 23 if voting.side == ITEM and len(voting.means) > MOST_ANCHORS else 1 << 21

    @property
    def tallier(self) -> Tallier:
        """What tallies the votes. Users that the model does not know get none, which is no reason to build a table."""
        if (self.request.users.index < 0).all():
            return self.voting.neighbourhood
        return self.voting.tallier_for_lists(self.threads)

    def keys(self, users: slice) -> np.ndarray:
        side = self.voting.side
        index = self.request.users.index[users], self.request.items.index
        anchors, targets = index[side], index[1 - side]
        tally = self.tallier.tally_all(anchors, targets, self.threads)
        keys = np.empty(tally.shape[:2], np.float32)

        def combine(span: slice) -> None:
            keys[span] = self.voting.combine(anchors[span, None], targets, tally[span])

        run(combine, spans(len(anchors), _CELLS_PER_TASK // len(targets)), self.threads)
        return keys if side == USER else np.ascontiguousarray(keys.T)

    def predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        pairs = np.stack([self.request.users.index[users], self.request.items.index[items]], axis=1)
        return self.voting.predict(pairs, self.tallier, self.threads)

    rescore = Scorer.rescore  # its keys are exact already


class NeighbourModel(Predictor[NeighbourState]):
    """What user CF and item CF share, which is all but the side whose neighbours vote."""

    uses_weights: ClassVar[bool] = False
    _side: ClassVar[int]

    neighbors: int = setting(40, "How many of the most similar raters vote.", low=1, search=(10, 200))
    similarity: str = setting(
        "pearson",
        "Computed over shared ratings; msd is 1 / (1 + their mean squared difference). With center=baseline, "
        "pearson means pearson_baseline, and pearson_ratings is the correlation of the ratings themselves.",
        choices=(*SIMILARITIES, "pearson_ratings"),
        search=["pearson", "pearson_baseline"],
    )
    center: str = _CENTER
    normalize: str = setting("weights", "Divide by the sum of similarities, or by their count.", choices=NORMALIZATIONS)
    shrinkage: float = setting(
        100.0, "A similarity over n shared ratings is scaled by (n − 1) / (n − 1 + this).", search=(5.0, 500.0)
    )
    min_overlap: int = setting(1, "The fewest shared ratings that make a neighbour.", low=1, high=2**31 - 1)
    threshold: float = setting(0.0, "Only similarities above this vote.", high=1)
    ties: str = setting(
        "id",
        "Which of two equally similar neighbours votes: the one whose id came first in the training rows, or, as in "
        "Surprise, the one whose rating did. The second makes lists slower.",
        choices=TIES,
    )
    damping: float | None = setting(
        None, "The weight of a vote for no change; by default, from shrinkage and center.", search=(0.02, 2.0)
    )
    reg_user: float | None = setting(None, "Penalty on the users' biases in the baseline; by default, estimated.")
    reg_item: float | None = setting(None, "Penalty on the items' biases in the baseline; by default, estimated.")

    @classmethod
    def textbook(cls, **settings: Any) -> Self:
        """Return the model of Resnick et al.: plain Pearson weights on departures from the mean, with no fallback.

        Args:
            settings: Any other settings.
        """
        return cls(**TEXTBOOK | settings)

    def _center(self) -> str:
        if self.center != "auto":
            return self.center
        return "baseline" if self.shrinkage else "mean"

    def _bias_penalties(self, rows: IndexedRows) -> list[float]:
        if self.reg_user is not None and self.reg_item is not None:
            return [self.reg_user, self.reg_item]
        estimates = zip((self.reg_user, self.reg_item), estimated_penalties(rows.index, rows.y), strict=True)
        return [estimate if given is None else given for given, estimate in estimates]

    def _similarity(self) -> str:
        # Correlation is of departures from the centre, so it follows the choice of centre.
        if self.similarity == "pearson" and self.center == "baseline":
            return "pearson_baseline"
        return "pearson" if self.similarity == "pearson_ratings" else self.similarity

    def _rule(self) -> VotingRule:
        usual_damping = _DAMPING_MULTIPLES.get(self.center, 1) * self.shrinkage / _SHRINKAGE_PER_DAMPING
        damping = float(usual_damping if self.damping is None else self.damping)
        return VotingRule(
            neighbors=int(self.neighbors),
            similarity=self._similarity(),
            center=self._center(),
            normalize=self.normalize,
            shrinkage=float(self.shrinkage),
            min_overlap=int(self.min_overlap),
            threshold=float(self.threshold),
            damping=damping,
            largest_vote=_LARGEST_VOTE if damping and self._center() == "baseline" else None,
            ties=self.ties,
        )

    def _fit(self, rows: IndexedRows, training: TrainingData) -> NeighbourState:
        biases = Biases.learn(rows.unweighted(type(self).__name__), training.shape, self._bias_penalties(rows))
        return NeighbourState(training.entities, rows.y.copy(), biases, self._rule())

    def _fold_in(self, rows: IndexedRows, training: TrainingData) -> NeighbourState:
        state = self.state_
        biases = state.biases.updated(rows.unweighted(type(self).__name__), training.shape)
        return NeighbourState(training.entities, np.append(state.ratings, rows.y), biases, state.rule)

    def _predict(self, rows: IndexedRows) -> np.ndarray:
        voting = self.state_.voting(self._side)
        return voting.predict(rows.index, voting.neighbourhood, self._threads)

    def _scorer(self, request: Request) -> RatingScorer:
        if self.state_.rule.ties == "row":  # the neighbours then have no one order that serves all the targets
            return super()._scorer(request)
        return NeighbourScorer(request, self.state_.voting(self._side), self._threads)

    def _similarities(self, side: int, entities: np.ndarray) -> np.ndarray:
        similarity = self.state_.voting(side).neighbourhood.similarities(entities)
        return np.where(similarity > 0, similarity, -np.inf)

    def _explain(self, row: IndexedRows) -> pd.DataFrame:
        state, side = self.state_, self._side
        voting, catalog = state.voting(side), state.catalog
        anchor, target = row.index[:, side], row.index[:, 1 - side]
        if row.index.min() >= 0:
            voters, similarity, vote = voting.neighbourhood.voters(anchor[0], target[0])
        else:
            voters, similarity, vote = np.zeros(0, int), np.zeros(0), np.zeros(0)
        base, factor = voting.base_and_factor(anchor, target, np.array([[0, similarity.sum(), len(voters)]]))
        labels = catalog.ids[side].labels[voters]
        columns = {
            "term": ["base"] + ["neighbor"] * len(voters),
            ROLES[side]: pd.Series([None, *labels.tolist()], dtype=object),
            "similarity": [np.nan, *similarity],
            "rating": [np.nan, *state.ratings_of(side, voters, target[0])],
            "contribution": [base[0], *(factor[0] * similarity * vote)],
        }
        titles = catalog.item_table.titles(columns["item"]) if side == ITEM else {}
        return pd.DataFrame(columns | titles)

    def _contents(self) -> Contents:
        state = self.state_
        return state.biases.contents() | within("voting", state.rule.contents()) | {"ratings": state.ratings}

    def _read(self, record: Record, training: TrainingData) -> NeighbourState:
        catalog = training.entities
        for side, count in enumerate(catalog.shape):
            record.require(np.bincount(catalog.pairs[:, side], minlength=count).all(), "pairs")
        ratings = record.array("ratings", np.float64, (len(catalog.pairs),))
        return NeighbourState(
            catalog, ratings, Biases.read(record, catalog.shape), VotingRule.read(record.part("voting"))
        )


class UserKNN(NeighbourModel):
    """User-based collaborative filtering: among those who rated the item, the users most like this one vote.

    r̂_ui = c_ui + Σ_v s_uv (r_vi − c_vi) / (damping + Σ_v s_uv)

    Here s is the shrunk Pearson correlation, and c the `center`: by default the baseline μ + b_u + b_i, so that
    with few or weak neighbours, or an unknown user or item, the prediction is the baseline's. `UserKNN.textbook()`
    centres on each user's mean and trusts any neighbour, which fails on sparse data. Repeated ratings of a pair
    count as their mean. Similarities are computed when needed, and never saved.

    Attributes:
        classes_: The rating levels, if there are few.

    Example:
        >>> model = recsys.UserKNN(neighbors=3).fit(recsys.synthetic(50, 40, 800))
        >>> model.explain(7, 5)["term"].tolist()
        ['base', 'neighbor', 'neighbor', 'neighbor']

    References:
        Resnick et al. 1994, "GroupLens: an open architecture for collaborative filtering of netnews".
    """

    _side = USER


class ItemKNN(NeighbourModel):
    """Item-based collaborative filtering: among the items that the user rated, those most like this one vote.

    It is `UserKNN` with users and items swapped, and by default it correlates departures from the baseline. With up
    to 7,000 items, its first list computes all their similarities and keeps them in memory, for later lists.

    Attributes:
        classes_: The rating levels, if there are few.

    Example:
        >>> model = recsys.ItemKNN().fit(recsys.synthetic(50, 40, 800))
        >>> model.similar_items(5, n=2)["rank"].tolist()
        [1, 2]

    References:
        Sarwar et al. 2001, "Item-based collaborative filtering recommendation algorithms".
    """

    _side = ITEM

    center: str = _CENTER.but(default="baseline")
