"""The measures of lists, against plain Python."""

from collections import Counter, defaultdict
from math import log2
from statistics import mean

import numpy as np
import pandas as pd
import pytest

import recsys
from recsys import EASE, Baseline, Dataset, DataWarning, InputError, Popular, evaluate_ranking


def items_by_user(frame):
    items = defaultdict(list)
    for user, item in zip(frame["user"], frame["item"], strict=True):
        items[user].append(item)
    return items


def plain_measures(lists, relevant, train, n):
    """Compute every measure from its definition, given each user's list and set of relevant items."""
    rows = []
    for user, wanted in relevant.items():
        ranks = [rank for rank, item in enumerate(lists[user][:n], 1) if item in wanted]
        most = min(n, len(wanted))
        ideal = sum(1 / log2(rank + 1) for rank in range(1, most + 1))
        rows.append(
            {
                "precision": len(ranks) / n,
                "recall": len(ranks) / len(wanted),
                "ndcg": sum(1 / log2(rank + 1) for rank in ranks) / ideal,
                "hit_rate": float(bool(ranks)),
                "map": sum(hits / rank for hits, rank in enumerate(ranks, 1)) / most,
                "mrr": 1 / ranks[0] if ranks else 0,
            }
        )
    seen = items_by_user(train)
    users_of = Counter(item for items in seen.values() for item in set(items))
    listed = [item for user in relevant for item in lists[user][:n]]
    return {name: mean(row[name] for row in rows) for name in rows[0]} | {
        "coverage": len(set(listed)) / len(users_of),
        "novelty": mean(-log2(users_of[item] / len(seen)) for item in listed),
        "users": len(relevant),
    }


def relevant_items(liked, train, exclude_seen=True):
    seen = items_by_user(train) if exclude_seen else defaultdict(list)
    relevant = {user: set(items) - set(seen[user]) for user, items in items_by_user(liked).items()}
    return {user: items for user, items in relevant.items() if items}


class Mine:
    """A ranking model that only meets the protocol: the items that most users liked."""

    def fit(self, train):
        self.seen = items_by_user(train.frame)
        liked = train.frame[train.y >= 0.75 * train.y.max()] if train.is_labelled else train.frame
        fans = Counter(liked.drop_duplicates(["user", "item"])["item"])
        self.ranking = sorted(train.frame["item"].unique(), key=lambda item: -fans[item])
        return self

    def recommend(self, users, n, exclude_seen=True):
        rows = []
        for user in users:
            offered = [item for item in self.ranking if not exclude_seen or item not in self.seen[user]]
            rows += [(user, item) for item in offered[:n]]
        return pd.DataFrame(rows, columns=["user", "item"])


class Fixed:
    """Gives the same frame, whatever it is asked."""

    def __init__(self, lists):
        self.lists = lists

    def fit(self, train):
        pass

    def recommend(self, users, n):
        return self.lists


@pytest.fixture(scope="module")
def log():
    """A log with repeats, whose test rows have a new user and a new item."""
    events = recsys.synthetic_events(80, 60, 2000)
    train, test = Dataset(events.frame.assign(weight=1), weight="weight", context="device").split(0.2, by="time")
    new = pd.DataFrame({"user": [999, 999, 1], "item": [1, 999, 999], "weight": 1, "device": None})
    return train, Dataset(pd.concat([test.frame[list(new)], new]), weight="weight", context="device")


@pytest.mark.parametrize("exclude_seen", [True, False])
@pytest.mark.parametrize("task", ["events", "ratings", "clicks"])
def test_every_measure_equals_its_definition(task, exclude_seen, log, ratings):
    train, test = log if task == "events" else ratings
    liked = test.frame if task == "events" else test.frame[test.y >= 4]
    if task == "clicks":
        train, test = (Dataset(part.frame[["user", "item"]].assign(click=part.y >= 4)) for part in (train, test))
    model = (Baseline() if task == "ratings" else EASE(reg=20)).fit(train)
    relevant = relevant_items(liked, train.frame, exclude_seen)
    models = {"model": model, "most popular": Mine().fit(train)}
    if task == "events":
        models["recently popular"] = Popular(recent=True).fit(train)

    table = evaluate_ranking(model, test, [3, 10, 100], exclude_seen=exclude_seen)
    assert table.index.unique("list").tolist() == list(models)
    for name, each in models.items():
        lists = items_by_user(each.recommend(list(relevant), 100, exclude_seen=exclude_seen))
        for n in (3, 10, 100):
            assert table.loc[name, n].to_dict() == pytest.approx(plain_measures(lists, relevant, train.frame, n))


def test_a_small_case_by_hand():
    # By mean rating the order is e, d, c, b, a, and only d and e are liked, by one user each.
    train = pd.DataFrame(
        [(u, "a", 1) for u in range(4)] + [(1, "b", 2), (2, "b", 2), (1, "c", 3), (1, "d", 4), (1, "e", 5)],
        columns=["user", "item", "rating"],
    )
    test = {"user": [0, 0, 0, 3], "item": ["d", "b", "e", "c"], "rating": [5, 4, 1, 2]}
    model = Baseline(kind="item").fit(train)
    table = evaluate_ranking(model, test, n=2, order="prediction")
    ideal = 1 + 1 / log2(3)
    assert list(table) == ["precision", "recall", "ndcg", "coverage", "hit_rate", "map", "mrr", "novelty", "users"]
    np.testing.assert_allclose(table.loc["model"], [0.5, 0.5, (ideal - 1) / ideal, 0.4, 1, 0.25, 0.5, 2, 1])
    np.testing.assert_allclose(table.loc["most popular"], [0.5, 0.5, 1 / ideal, 0.4, 1, 0.5, 1, 2, 1])
    assert evaluate_ranking(model, test, threshold=2).loc["model", "users"] == 2


def test_new_users_are_judged_and_new_items_are_missed():
    model = Popular().fit({"user": [1, 2, 2], "item": ["tea", "tea", "jam"]})
    table = evaluate_ranking(model, {"user": ["1", "1", "ana"], "item": ["jam", "figs", "tea"]})
    assert table.loc["model", ["users", "recall"]].tolist() == [2, 0.75]
    assert table.attrs == {"threshold": None, "cold_users": 1, "cold_items": 1}


def test_hours_played_do_not_rest_on_the_longest(ratings):
    rng = np.random.default_rng(0)
    train, test = (
        Dataset(part.frame[["user", "item"]].assign(hours=rng.lognormal(0, 2, len(part))), target="hours")
        for part in ratings
    )
    table = evaluate_ranking(Baseline().fit(train), test)
    assert table.attrs["threshold"] == np.median(train.y)
    assert table.loc["model", "users"] == test.frame["user"][test.y >= np.median(train.y)].nunique()


def test_the_baselines_of_a_split_are_the_same_beside_every_model(ratings):
    train, test = ratings
    beside_ranker = evaluate_ranking(EASE(reg=20).fit(train), test).drop("model")
    model = Baseline().fit(train)
    pd.testing.assert_frame_equal(evaluate_ranking(model, test, train=train).drop("model"), beside_ranker)
    pd.testing.assert_frame_equal(evaluate_ranking(model, test).drop("model"), beside_ranker[:1])


@pytest.mark.parametrize("options", [{}, {"exclude_seen": False}, {"negatives": 5}], ids=str)
def test_any_ranking_model_is_judged_as_ours_are(log, options):
    train, test = log
    table = evaluate_ranking(Mine().fit(train), test, 3, train=train, **options)
    assert table.loc["model"].tolist() == table.loc["most popular"].tolist()


def test_a_list_gains_nothing_by_repeating_or_running_on():
    train = {"user": [1, 2, 2, 2], "item": ["a", "b", "c", "d"]}
    lists = pd.DataFrame({"user": [1, 7, 1, 1, 1], "item": ["b", "c", "b", "unheard of", "c"]})
    row = evaluate_ranking(Fixed(lists), {"user": [1, 1], "item": ["b", "c"]}, 2, train=train).loc["model"]
    assert row[["precision", "recall", "coverage", "novelty"]].tolist() == [0.5, 0.5, 0.25, 1]
    assert evaluate_ranking(Fixed(lists[:0]), {"user": [1], "item": ["b"]}, train=train).loc["model", "ndcg"] == 0


def test_given_negatives_are_the_only_rivals(log):
    train, test = log
    model = EASE(reg=20).fit(train)
    relevant = relevant_items(test.frame, train.frame)
    rng = np.random.default_rng(0)
    negatives = {user: rng.choice(train.frame["item"].unique(), 15).tolist() for user in relevant}
    rankings = items_by_user(model.recommend(list(relevant), 100))
    lists = {
        user: [item for item in rankings[user] if item in {*negatives[user], *relevant[user]}] for user in relevant
    }
    given = pd.DataFrame([(user, item) for user in negatives for item in negatives[user]], columns=["user", "item"])
    table = evaluate_ranking(model, test, 5, negatives=given)
    assert table.loc["model"].to_dict() == pytest.approx(plain_measures(lists, relevant, train.frame, 5))
    with pytest.raises(InputError, match="1 of the test users, such as 999, have no known item among the negatives"):
        evaluate_ranking(model, test, negatives=given[given["user"] != 999])


def test_drawn_negatives_are_seeded_unseen_and_as_many_as_asked():
    # Each user has seen 20 of 40 items. All are equally popular, so a list of ties can hit only by chance.
    user, item = np.divmod(np.arange(2000 * 20), 20)
    model = Popular().fit({"user": user, "item": (user + item) % 40})
    test = {
        "user": np.arange(2000),
        "item": (np.arange(2000) + 20 + np.random.default_rng(0).integers(0, 20, 2000)) % 40,
    }

    def hit_rates(**options):
        return evaluate_ranking(model, test, [1, 4, 5], **options).loc["model", "hit_rate"].tolist()

    assert hit_rates(negatives=4) == pytest.approx([0.2, 0.8, 1], abs=0.03)
    assert hit_rates(negatives=4) == hit_rates(negatives=4) != hit_rates(negatives=4, seed=1)
    assert hit_rates(negatives=1000) == hit_rates()


def test_a_streamed_model_needs_its_training_rows(ratings, tmp_path):
    train, test = ratings
    train.frame.to_csv(tmp_path / "r.csv", index=False)
    model = recsys.MF(rank=2, reg=0.1, epochs=2).fit(recsys.stream(tmp_path / "r.csv"))
    with pytest.raises(InputError, match="give them as train="):
        evaluate_ranking(model, test)
    relevant = relevant_items(test.frame[test.y >= 4], train.frame)
    lists = items_by_user(model.recommend(list(relevant), exclude=train.frame, exclude_seen=False))
    row = evaluate_ranking(model, test, train=tmp_path / "r.csv").loc["model"]
    assert row.to_dict() == pytest.approx(plain_measures(lists, relevant, train.frame, 10))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": 0}, "n must be a whole number"),
        ({"n": [10, 2.5]}, "n must be a whole number"),
        ({"n": []}, "at least one length"),
        ({"negatives": 0.5}, "negatives must be a whole number"),
        ({"threshold": 4}, "a threshold needs ratings"),
        ({"test": {"user": [1], "item": ["tea"]}}, "that its user has in the training rows"),
        ({"model": Popular()}, "has not been fitted"),
        ({"model": Mine()}, "give them as train="),
        ({"model": recsys.PITF()}, "needs fit and recommend"),
        ({"model": Fixed([1, 2]), "train": {"user": [1], "item": ["tea"]}}, "must return a frame"),
    ],
)
def test_bad_input_is_refused(options, message):
    model = Popular().fit({"user": [1, 2], "item": ["tea", "jam"]})
    with pytest.raises(InputError, match=message):
        evaluate_ranking(**{"model": model, "test": {"user": [1], "item": ["jam"]}} | options)


def test_evaluate_gives_the_top_10_of_a_log_or_of_a_model_that_only_ranks(log, ratings, tmp_path):
    for train, test in (log, ratings):
        model = EASE(reg=20).fit(train)
        table = evaluate_ranking(model, test, 10)
        scores = recsys.evaluate(model, test)
        assert {name: scores[name] for name in table} == table.loc["model"].to_dict()
        assert recsys.evaluate(Mine().fit(train), test, train=train)["ndcg"] == table.loc["most popular", "ndcg"]
        test.frame.to_csv(tmp_path / "test.csv", index=False)
        assert recsys.evaluate(model, recsys.stream(tmp_path / "test.csv", chunk_bytes=1000)) == scores


def test_a_timed_log_is_compared_and_tuned_on_its_latest_rows(log):
    data = log[0]
    train, test = data.split(0.2, by="time")
    table = recsys.compare(data, ["ease:reg=20", Mine])
    expected = evaluate_ranking(EASE(reg=20).fit(train), test)
    assert table["ndcg"].tolist() == expected["ndcg"][:2].tolist()
    assert table.attrs == {"split": "the latest 20%", "top": 10}

    tuning = recsys.tune("ease", data, 3)
    assert tuning.score == tuning.trials["ndcg"].max() == recsys.evaluate(tuning.model.fit(train), test)["ndcg"]
    by_hand = [recsys.evaluate(Popular().fit(a), b)["recall"] for a, b in data.kfold(2)]
    assert recsys.cross_validate("popular", data, 2)["recall"].tolist() == by_hand


def test_lists_are_judged_on_ratings_on_request_or_beside_a_ranking_model(ratings):
    train, test = ratings
    expected = evaluate_ranking(Baseline().fit(train), test, [5, 10]).loc["model", "ndcg"]
    assert recsys.compare(train, "baseline", test=test, top=5)["ndcg"][0] == expected[5]
    assert recsys.compare(train, ["baseline", "popular"], test=test)["ndcg"][0] == expected[10]
    assert recsys.tune("baseline", train, 2, metric="recall").metric == "recall"
    assert recsys.studies.sparsity(train, ["popular"], densities=[0.2], repeats=1, jobs=1).metrics[0] == "ndcg"


def test_a_usual_model_that_does_not_fit_in_memory_is_left_out(log, monkeypatch):
    def refuse(self, data):
        raise InputError("too large")

    monkeypatch.setattr(EASE, "fit", refuse)
    monkeypatch.setattr("recsys.evaluation.defaults.MODELS", ["popular", "ease"])
    with pytest.warns(DataWarning, match="ease is left out: too large"):
        assert recsys.compare(log[0])["model"].tolist() == ["popular"]
    with pytest.raises(InputError, match="too large"):
        recsys.compare(log[0], ["popular", "ease"])
