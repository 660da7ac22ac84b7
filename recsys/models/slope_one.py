"""Slope One: a user's ratings, each shifted by how much higher others rate the item in question."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from recsys.arrays import lookup
from recsys.data.schema import ITEM, USER
from recsys.kernels.grouping import group
from recsys.kernels.jit import Array, f64, kernel
from recsys.limits import MAX_TARGET, require_memory
from recsys.models.biases import Biases, estimated_penalties
from recsys.models.predictor import Predictor
from recsys.models.settings import setting
from recsys.models.training_data import IndexedRows, TrainingData
from recsys.parallel import balanced, run
from recsys.sparse import Sparse
from recsys.storage.record import Contents, Record

_DEVIATION = 0  # along the last axis of the table
_COUNT = 1
_BYTES_PER_ITEM_PAIR = 8
_LEAST_STEPS = 1e6  # of a kernel's inner loop, in one task
_MOST_STEPS = 5e7
_VOTES_FOR_HALF_TRUST = 30.0


@kernel
def _tabulate(items: Array, by_item: Sparse, by_user: Sparse, sums: Array, table: Array) -> None:
    """Fill the rows of the (items, items, 2) `table` for some `items`. `sums` is (items, 2) float64 scratch."""
    for j in items:
        sums[:] = 0
        for p in range(by_item.indptr[j], by_item.indptr[j + 1]):
            user = by_item.column[p]
            rating = f64(by_item.value[p])
            for q in range(by_user.indptr[user], by_user.indptr[user + 1]):
                i = by_user.column[q]
                sums[i, _DEVIATION] += by_user.value[q] - rating
                sums[i, _COUNT] += 1
        for i in range(len(sums)):
            table[j, i, _DEVIATION] = sums[i, _DEVIATION] / max(sums[i, _COUNT], 1)
            table[j, i, _COUNT] = sums[i, _COUNT]


@kernel
def _vote(
    users: Array, items: Array, by_user: Sparse, table: Array, weighted: bool, total: Array, weight: Array
) -> None:
    """Write the sum of each pair's votes to `total`, and that of their weights to `weight`. All four are (pairs,).

    A pair reads only its item's row of the table, which stays in the cache if the pairs are grouped by item.
    """
    for pair in range(len(users)):
        i = items[pair]
        votes = weights = 0.0
        for p in range(by_user.indptr[users[pair]], by_user.indptr[users[pair] + 1]):
            j = by_user.column[p]
            count = table[i, j, _COUNT]
            deviation = -table[i, j, _DEVIATION]
            if not weighted:
                votes += deviation
                weights += count > 0
            elif i != j:
                votes += count * (f64(by_user.value[p]) + deviation)
                weights += count
        total[pair] = votes
        weight[pair] = weights


def _row_means(matrix: Sparse, default: float) -> np.ndarray:
    """Return the mean of each row's entries, or `default` for a row with none."""
    counts = matrix.counts
    sums = np.bincount(matrix.row, matrix.value, minlength=matrix.rows)
    return np.where(counts > 0, sums / np.maximum(counts, 1), default)


@dataclass(frozen=True, eq=False)
class Deviations:
    """The ratings, and how those of each two items differ."""

    ratings: np.ndarray  # one for each of the catalog's pairs, with any repeats
    by_user: Sparse  # with a repeated pair as its mean
    table: np.ndarray  # [j, i] holds the mean of r_i − r_j over the users who rated both, and their number
    mean: float
    user_mean: np.ndarray
    item_mean: np.ndarray
    weighted: bool
    damping: float
    biases: Biases

    def trust(self, rows: IndexedRows, votes: np.ndarray) -> np.ndarray:
        """Return the share of each prediction that is Slope One's and not the baseline's, given its votes' weight.

        Many votes may all rest on a few ratings of the item, or of the user, so those must be many too.
        """
        if not self.damping:
            return np.ones(len(votes))
        doubt = _VOTES_FOR_HALF_TRUST / np.maximum(votes, 1)
        for side, (weight, penalty) in enumerate(zip(self.biases.weight, self.biases.penalty, strict=True)):
            ratings = lookup(weight, rows.index[:, side], penalty) - penalty
            doubt += penalty / np.maximum(ratings, 1)
        return (votes > 0) / (1 + self.damping * doubt)

    def plain_mean(self, rows: IndexedRows) -> np.ndarray:
        """Return each row's user's mean; for an unknown user, the item's mean; and else the mean of all."""
        item_mean = lookup(self.item_mean, rows.item, self.mean)
        return np.where(rows.user >= 0, lookup(self.user_mean, rows.user, self.mean), item_mean)


class SlopeOne(Predictor[Deviations]):
    """Weighted Slope One: each item that the user rated votes for its own rating plus the usual difference.

    r̂_ui = Σ_j n_ij (r_uj + d_ij) / Σ_j n_ij

    Here j runs over the user's other items, n_ij users rated both i and j, and d_ij is their mean of r_i − r_j.
    With `weighted=False` it is Surprise's variant: the user's mean, plus the mean of d_ij over all the user's items
    with n_ij > 0. Repeated ratings of a pair count as their mean.

    The fewer the votes and the ratings behind them, the nearer the prediction is to the baseline μ + b_u + b_i, which
    is all that an unknown user or item gets. `SlopeOne.textbook()` is the formula alone, which fails on sparse data.
    The model holds 8 × items² bytes. Its file holds only the ratings, so loading takes as long as fitting.

    Attributes:
        classes_: The rating levels, if there are few.

    Example:
        >>> ratings = {"user": ["a", "a", "b"], "item": ["i", "j", "i"], "rating": [1, 1.5, 2]}
        >>> recsys.SlopeOne.textbook().fit(ratings).predict({"user": "b", "item": "j"}, point="raw").tolist()
        [2.5]

    References:
        Lemire and Maclachlan 2005, "Slope One predictors for online rating-based collaborative filtering".
    """

    uses_weights: ClassVar[bool] = False

    weighted: bool = setting(
        True,
        "Weigh each item's vote by the number of users behind it. False gives Surprise's variant.",
        search=[True, False],
    )
    damping: float = setting(
        5.0, "How firmly thin evidence is held to the baseline; 0 for not at all.", search=(0.3, 30.0)
    )

    @classmethod
    def textbook(cls, **settings: Any) -> Self:
        """Return the model of the paper, with no fallback on the baseline.

        Args:
            settings: Any other settings.
        """
        return cls(**{"damping": 0.0, **settings})

    def _learn(
        self,
        ratings: np.ndarray,
        training: TrainingData,
        *,
        weighted: bool,
        damping: float,
        earlier: Deviations | None = None,
    ) -> Deviations:
        """Return the state for these ratings. The `earlier` state of the first of them spares most of the work."""
        item_count = training.shape[ITEM]
        held = earlier.table.nbytes if earlier else 0
        require_memory(
            held + _BYTES_PER_ITEM_PAIR * item_count**2,
            f"SlopeOne on {item_count:,} items",
            "leave out rarely rated items, or use ItemKNN or MF",
        )
        pairs = training.entities.pairs
        by_user = Sparse.of_pairs(pairs[:, USER], pairs[:, ITEM], ratings, training.shape)
        by_item = by_user.transpose(item_count)
        table = np.zeros((item_count, item_count, 2), np.float32)
        stale = np.arange(item_count, dtype=np.int32)
        if earlier:
            known = len(earlier.table)
            table[:known, :known] = earlier.table
            # A deviation changes only if a user with further ratings has rated both of its items.
            changed_users = np.unique(pairs[len(earlier.ratings) :, USER])
            stale = np.unique(by_user.take(changed_users).column)

        def tabulate(span: slice) -> None:
            _tabulate(stale[span], by_item, by_user, np.empty((item_count, 2)), table)

        steps = item_count + np.bincount(by_user.column, by_user.counts[by_user.row], minlength=item_count)
        run(tabulate, balanced(steps[stale], self._threads, _LEAST_STEPS, _MOST_STEPS), self._threads)
        mean = float(by_user.value.mean(dtype=np.float64))
        return Deviations(
            ratings=ratings,
            by_user=by_user,
            table=table,
            mean=mean,
            user_mean=_row_means(by_user, mean),
            item_mean=_row_means(by_item, mean),
            weighted=weighted,
            damping=damping,
            biases=Biases.of_pairs(pairs, ratings, training.shape, estimated_penalties(pairs, ratings)),
        )

    def _fit(self, rows: IndexedRows, training: TrainingData) -> Deviations:
        ratings = rows.unweighted(type(self).__name__).y.copy()
        return self._learn(ratings, training, weighted=bool(self.weighted), damping=float(self.damping))

    def _fold_in(self, rows: IndexedRows, training: TrainingData) -> Deviations:
        state = self.state_
        ratings = np.append(state.ratings, rows.unweighted(type(self).__name__).y)
        return self._learn(ratings, training, weighted=state.weighted, damping=state.damping, earlier=state)

    def _predict(self, rows: IndexedRows) -> np.ndarray:
        state = self.state_
        known = np.flatnonzero((rows.user >= 0) & (rows.item >= 0))
        _, order = group(rows.item[known], len(state.table))
        known = known[order]
        users = rows.user[known]
        items = rows.item[known]
        total = np.zeros(len(known))
        weight = np.zeros(len(known))

        def vote(span: slice) -> None:
            _vote(users[span], items[span], state.by_user, state.table, state.weighted, total[span], weight[span])

        run(vote, balanced(state.by_user.counts[users], self._threads, _LEAST_STEPS, _MOST_STEPS), self._threads)
        predictions = state.plain_mean(rows)
        has_votes = weight > 0
        mean_votes = total[has_votes] / weight[has_votes]
        if state.weighted:
            predictions[known[has_votes]] = mean_votes
        else:
            predictions[known[has_votes]] += mean_votes
        votes = np.zeros(len(predictions))
        votes[known] = weight
        trust = state.trust(rows, votes)
        return trust * predictions + (1 - trust) * state.biases.predict(rows)

    def _explain(self, row: IndexedRows) -> pd.DataFrame:
        state = self.state_
        catalog = self.training_.entities
        base = state.plain_mean(row)[0]
        item = row.item[0]
        rated = state.by_user.take_known(row.user)
        votes = (state.table[rated.column, item, _COUNT] > 0) & (item >= 0)
        if state.weighted:
            votes &= rated.column != item
        voters = rated.keep(votes)
        deviation, count = state.table[voters.column, item].astype(np.float64).T
        if state.weighted:
            contribution = (voters.value + deviation - base) * count / count.sum()
        else:
            contribution = deviation / len(deviation)
        (trust,) = state.trust(row, np.array([count.sum() if state.weighted else len(count)]))
        base = trust * base + (1 - trust) * state.biases.predict(row)[0]
        columns = {
            "term": ["base"] + ["rated item"] * len(count),
            "item": pd.Series([None, *catalog.ids[ITEM].labels[voters.column].tolist()], dtype=object),
            "rating": [np.nan, *voters.value],
            "deviation": [np.nan, *deviation],
            "users": [np.nan, *count],
            "contribution": [base, *(trust * contribution)],
        }
        return pd.DataFrame(columns | catalog.item_table.titles(columns["item"]))

    def _contents(self) -> Contents:
        state = self.state_
        return {"ratings": state.ratings, "weighted": state.weighted, "damping": state.damping}

    def _read(self, record: Record, training: TrainingData) -> Deviations:
        ratings = record.array("ratings", np.float64, (len(training.entities.pairs),))
        record.require(len(ratings) and np.abs(ratings).max() <= MAX_TARGET, "ratings")
        weighted = record.value("weighted", bool)
        return self._learn(ratings, training, weighted=weighted, damping=record.number("damping", low=0))
