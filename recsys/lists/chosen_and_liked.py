"""A rating model's default order: the items that a user is likely both to choose and to like.

A predicted rating says how much a user would like an item, if they chose it. The highest are of obscure items that
few would choose. Every model keeps who rated what, so the chance of a choice needs no further fit: similar users vote
for their items. The best voted are then weighed by the chance of a high rating.
"""

from __future__ import annotations

import numpy as np

from recsys.data.scale import Scale
from recsys.lists.request import Request
from recsys.lists.scorer import RatingScorer, Rescored, Scorer
from recsys.lists.similar import Similarities
from recsys.lists.votes import Votes

_SHORTLIST = 50
_DOUBT = 0.2  # the scale of a logistic error in a prediction, as a share of the way from the lowest to a liked rating

_LATEST_ITEMS = 5  # of a basket, whose similar items count
_HALF_BASKET = 10  # the size of a basket for which votes count as much as similar items
_LEAST_SIMILARITY = 0.2  # so that shared users count even where the model sees no likeness


def chance_of_liking(predictions: np.ndarray, scale: Scale) -> np.ndarray:
    """Return about how likely each rating is to be a high one, given its prediction."""
    cut = scale.liked_from
    if scale.levels is not None and scale.levels[0] < cut <= scale.levels[-1]:
        cut = (scale.levels[scale.levels < cut][-1] + scale.levels[scale.levels >= cut][0]) / 2
    doubt = _DOUBT * (scale.liked_from - scale.low) or 1.0
    return (1 + np.tanh((predictions - cut) / (2 * doubt))) / 2


class ChosenAndLiked(Scorer):
    """Orders a rating model's items by votes × the chance of liking, and shows its predictions."""

    shows_predictions = True
    padding = 0  # items that are added to each voter's own, when the nearest voters are sought

    def __init__(self, request: Request, ratings: RatingScorer, scale: Scale) -> None:
        self.request = request
        self.ratings = ratings
        self.scale = scale
        self.votes = Votes(request.catalog, padding=self.padding)
        self.unrated = np.flatnonzero(request.items.index < 0)

    def _votes(self, users: slice) -> np.ndarray:
        """Return these users' (users, all known items) votes."""
        return self.votes.of(self.request.seen_by(users), self.request.users.index[users])

    def keys(self, users: slice) -> np.ndarray:
        keys = self.request.items.pick(self._votes(users), missing=0)
        if len(self.unrated):
            # Nobody votes for these, so the shortlist takes the best predicted of them.
            user, item = np.meshgrid(np.arange(users.start, users.stop), self.unrated, indexing="ij")
            chances = chance_of_liking(self.ratings.predict(user.ravel(), item.ravel()), self.scale)
            keys[:, self.unrated] = self.votes.least * chances.reshape(user.shape)
        return keys

    def shortlist(self, n: int) -> int:
        return max(_SHORTLIST, 2 * n)

    def rescore(self, users: np.ndarray, items: np.ndarray, keys: np.ndarray) -> Rescored:
        predictions = self.ratings.predict(users, items)
        votes = np.where(self.request.items.index[items] < 0, self.votes.least, keys)
        return Rescored(votes * chance_of_liking(predictions, self.scale), predictions)

    def describes(self, side: int, positions: np.ndarray) -> np.ndarray:
        return self.ratings.describes(side, positions)


class ForBasket(ChosenAndLiked):
    """The same order for a visitor, leaning on the items that are similar to the latest of the basket.

    Very different users share any one or two items, so their votes alone would give the best sellers.
    """

    padding = 20  # or a small basket would be nearest to the smallest histories

    def __init__(self, request: Request, ratings: RatingScorer, scale: Scale, similarities: Similarities) -> None:
        super().__init__(request, ratings, scale)
        self.similarities = similarities

    def _votes(self, users: slice) -> np.ndarray:
        assert self.request.baskets is not None
        votes, baskets = super()._votes(users), self.request.baskets.span(users)
        for row, basket in zip(votes, np.split(baskets.column, baskets.indptr[1:-1]), strict=True):
            if len(basket):
                likeness = self.similarities.of_items(basket[-_LATEST_ITEMS:])
                by_model = np.maximum(likeness.similarity, 0) + _LEAST_SIMILARITY
                similarity = (by_model * likeness.evidence**2).mean(0)
                power = _HALF_BASKET / (_HALF_BASKET + len(basket))
                row[:] = row ** (1 - power) * (similarity / similarity.sum()) ** power
        return votes
