"""The lists of a user's models, whether they rank items or only predict ratings."""

import numpy as np
import pandas as pd
import pytest

import recsys
from recsys.evaluation.ranking import predicted
from recsys.evaluation.ranking.asking import lists_of
from recsys.evaluation.ranking.table import for_everyone, read_truth, training_summary
from recsys.lists.given_ids import distinct_ids


class ItemMean:
    def __init__(self, damping=3.0):
        self.damping = damping

    def fit(self, train):
        self.overall = train.y.mean()
        groups = train.frame.groupby("item", sort=False)["rating"]
        self.means = (groups.sum() + self.damping * self.overall) / (groups.size() + self.damping)
        return self

    def predict(self, rows):
        return rows.frame["item"].map(self.means).fillna(self.overall)


class ItemMeanRanker:
    """Lists what `ItemMean` predicts, one user at a time."""

    def fit(self, train):
        self.order = ItemMean().fit(train).means.sort_values(ascending=False, kind="stable").index
        self.seen = train.frame.groupby("user")["item"].agg(set)
        return self

    def recommend(self, users, n):
        pairs = []
        for user in users:
            unseen = [item for item in self.order if item not in self.seen.get(user, ())]
            pairs += [(user, item) for item in unseen[:n]]
        return pd.DataFrame(pairs, columns=["user", "item"])


@pytest.mark.parametrize("options", [{}, {"n": [1, 100]}, {"negatives": 8}, {"candidates": range(5, 30)}])
def test_predictions_give_the_lists_that_a_plain_loop_gives(ratings, options):
    train, test = ratings
    by_predictions = recsys.evaluate_ranking(ItemMean().fit(train), test, train=train, **options)
    by_loop = recsys.evaluate_ranking(ItemMeanRanker().fit(train), test, train=train, **options)
    pd.testing.assert_frame_equal(by_predictions, by_loop)


def test_they_are_compared_by_lists(ratings):
    train, test = ratings
    table = recsys.compare(train, [ItemMean, ItemMeanRanker], test=test, top=5)
    expected = recsys.evaluate_ranking(ItemMeanRanker().fit(train), test, 5, train=train).loc["model", "ndcg"]
    assert table["ndcg"].tolist() == [expected, expected]


class Spy:
    def fit(self, train):
        self.asked = []
        return self

    def predict(self, rows):
        self.asked.append(rows)
        return np.zeros(len(rows))


def test_it_is_asked_about_each_unseen_pair_in_chunks_and_without_targets(ratings, monkeypatch):
    monkeypatch.setattr(predicted, "_PAIRS_AT_ONCE", 500)
    train, test = ratings
    spy = Spy().fit(train)
    recsys.evaluate_ranking(spy, test, train=train)
    asked = pd.concat(rows.frame for rows in spy.asked)

    assert max(map(len, spy.asked)) < 500
    assert set(asked) == {"user", "item", "timestamp", "device"}
    assert asked["device"].isna().all()
    assert (asked["timestamp"] == test.frame["timestamp"].max()).all()
    assert spy.asked[0].items.equals(test.items)
    judged = set(test.frame["user"][test.y >= 4])
    seen = set(zip(train.frame["user"], train.frame["item"], strict=True))
    unseen = {(user, item) for user in judged for item in set(train.frame["item"])} - seen
    assert sorted(zip(asked["user"], asked["item"], strict=True)) == sorted(unseen)


def test_ties_do_not_favour_the_relevant_items(ratings):
    train, test = ratings
    table = recsys.evaluate_ranking(Spy().fit(train), test, 1, train=train, negatives=20)
    assert table.loc["model", "precision"] < 0.3


@pytest.mark.parametrize("cls", [recsys.Baseline, recsys.Popular, ItemMean, ItemMeanRanker])
@pytest.mark.parametrize("among", [None, range(5, 50)])
def test_the_next_items_take_the_place_of_withheld_ones(ratings, cls, among):
    train, test = ratings
    model = cls().fit(train)
    truth = read_truth(test, training_summary(model, train), exclude_seen=True)
    candidates = None
    if among:
        truth, candidates = for_everyone(truth, distinct_ids(among, "item"))
    first_two = lists_of(model, truth, 2, candidates=candidates)
    first_five = lists_of(model, truth, 5, candidates=candidates)

    lists = lists_of(model, truth.withholding(truth.table(first_two)), 3, candidates=candidates)
    for user in range(lists.rows):
        own = slice(user, user + 1)
        assert lists.span(own).column.tolist() == first_five.span(own).column[2:].tolist()
