"""Recommender finds planted structure, ranks exactly under rules, and copes with tiny logs."""

import numpy as np
import pandas as pd
import pytest

import recsys
from recsys import Dataset, Recommender
from recsys.models.ranking.recommender import scorer
from recsys.models.ranking.recommender.retrieval import Retriever

USERS, ITEMS, GROUP = 150, 60, 20  # the items fall into three groups
START, DAY = 1_700_000_000, 86_400


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def tastes(rng, events=8):
    """Return a log in which each user keeps to one group of items."""
    user = np.repeat(np.arange(USERS), events)
    within = np.concatenate([rng.permutation(GROUP)[:events] for _ in range(USERS)])
    return pd.DataFrame({"user": user, "item": user % 3 * GROUP + within})


def share_in_own_group(lists):
    return (lists["item"] // GROUP == lists["user"] % 3).mean()


def test_it_finds_tastes(rng):
    assert share_in_own_group(Recommender().fit(tastes(rng)).recommend(n=5)) > 0.99


@pytest.mark.parametrize(("target", "high", "low"), [("rating", 5, 1), ("click", 1, 0)])
def test_low_ratings_and_non_clicks_are_seen_but_not_liked(rng, target, high, low):
    liked, disliked = tastes(rng, 6), tastes(rng, 12)
    disliked["item"] = (disliked["item"] + GROUP) % ITEMS
    rows = pd.concat([liked.assign(**{target: high}), disliked.assign(**{target: low})])
    model = Recommender().fit(rows)
    assert share_in_own_group(model.recommend(n=5)) > 0.99
    assert model.recommend(n=ITEMS).merge(disliked).empty


@pytest.mark.parametrize("has_times", [True, False])
def test_it_finds_order(rng, has_times):
    user, step = np.divmod(np.arange(USERS * 6), 6)
    first = rng.integers(ITEMS, size=USERS)
    rows = pd.DataFrame({"user": user, "item": (first[user] + step) % ITEMS})
    if has_times:
        rows = rows.assign(timestamp=START + step).sample(frac=1, random_state=0)
    model = Recommender(horizon="next").fit(rows)
    lists = model.recommend(n=1)
    assert (lists["item"] == (first[lists["user"]] + 6) % ITEMS).mean() > 0.95
    assert model.recommend_for([30, 10], n=1)["item"].tolist() == [11]
    assert model.recommend_for([10, 30], n=1)["item"].tolist() == [31]


def test_it_finds_a_trend(rng):
    day = rng.random(1500) * 300
    in_season = (day / 300 * (ITEMS - 15)).astype(int) + rng.integers(15, size=len(day))
    rows = pd.DataFrame({"user": rng.integers(USERS, size=len(day)), "item": in_season, "timestamp": START + day * DAY})
    assert (Recommender().fit(rows).recommend(n=3)["item"] >= ITEMS - 20).mean() > 0.9
    assert (Recommender(horizon="none").fit(rows).recommend(n=3)["item"] >= ITEMS - 20).mean() < 0.5


def test_it_finds_what_is_bought_again(rng):
    habit = rng.integers(ITEMS, size=USERS)
    user = rng.integers(USERS, size=3000)
    item = np.where(rng.random(len(user)) < 0.5, habit[user], rng.integers(ITEMS, size=len(user)))
    model = Recommender().fit({"user": user, "item": item, "timestamp": START + rng.random(len(user)) * 200 * DAY})
    lists = model.recommend(n=1, exclude_seen=False)
    assert (lists["item"] == habit[lists["user"]]).mean() > 0.95


def test_it_finds_the_effect_of_context(rng):
    item = rng.integers(ITEMS, size=1500)
    weather = np.where(item < GROUP, "rain", "sun")
    rows = {"user": rng.integers(USERS, size=len(item)), "item": item, "weather": weather}
    model = Recommender().fit(Dataset(rows, context=["weather"]))
    assert (model.recommend(n=3, context={"weather": "rain"})["item"] < GROUP).mean() > 0.95
    assert (model.recommend(n=3, context={"weather": "sun"})["item"] < GROUP).mean() < 0.05


def test_new_users_and_items_are_listed_from_their_features(rng):
    kinds = np.array(["tea", "jam", "ale"])
    users = pd.DataFrame({"user": range(USERS), "segment": kinds[np.arange(USERS) % 3]})
    items = pd.DataFrame({"item": range(ITEMS), "kind": kinds[np.arange(ITEMS) // GROUP]})
    model = Recommender().fit(Dataset(tastes(rng), users, items))

    new_users = pd.DataFrame({"user": [900, 901, 902], "segment": kinds})
    assert share_in_own_group(model.recommend([901, 4, 900, 902], n=5, users=new_users)) == 1
    new_items = pd.DataFrame({"item": [900, 901, 902], "kind": kinds})
    lists = model.recommend(n=1, candidates=new_items["item"], items=new_items)
    assert (lists["item"] % 3 == lists["user"] % 3).all()
    # A new item of the right kind outranks the old ones of other kinds.
    assert 900 in model.recommend(0, n=GROUP, items=new_items)["item"].tolist()


def test_the_reason_for_an_item_is_the_one_that_goes_with_it(rng):
    user = np.repeat(np.arange(USERS), 4)
    left = np.concatenate([2 * rng.permutation(ITEMS // 2)[:4] for _ in range(USERS)])
    rows = pd.DataFrame({"user": [*user, *user, 999, 999, 999], "item": [*left, *(left + 1), 10, 20, 30]})
    assert Recommender().fit(rows).explain(999, 21)["item"][0] == 20


def test_folded_in_users_and_items_get_lists_and_are_listed(rng):
    model = Recommender().fit(tastes(rng))
    further = {"user": [300, 300, 300, *range(0, 60, 3)], "item": [1, 2, 3, *[777] * 20]}
    updated = model.fold_in(further)
    assert updated.recommend(300, n=5)["item"].isin([*range(GROUP), 777]).all()
    assert 777 in updated.recommend(90, n=GROUP)["item"].tolist()
    assert 777 not in updated.recommend(91, n=10)["item"].tolist()


@pytest.fixture(scope="module")
def shop():
    """A log with more items than a shortlist holds."""
    return recsys.synthetic_events(users=150, items=400, events=2500)


@pytest.fixture(scope="module")
def shop_model(shop):
    return Recommender(threads=1).fit(shop)


@pytest.mark.parametrize("exclude_seen", [True, False])
@pytest.mark.parametrize("step", [1, 3, 25])
def test_a_list_under_a_filter_is_the_top_of_the_whole_ranking(shop, shop_model, exclude_seen, step):
    items = shop.frame["item"].unique()
    users = shop.frame["user"].unique()[:20]
    whole = shop_model.recommend(users, n=len(items), exclude_seen=exclude_seen)
    expected = whole[whole["item"].isin(items[::step])].groupby("user").head(10)
    lists = shop_model.recommend(users, exclude=np.setdiff1d(items, items[::step]), exclude_seen=exclude_seen)
    assert lists["item"].tolist() == expected["item"].tolist()
    assert lists["score"].to_numpy() == pytest.approx(expected["score"], abs=1e-4)


def test_long_lists_are_filled_when_there_are_too_many_items_to_score(shop, shop_model, monkeypatch):
    monkeypatch.setattr(scorer, "_MOST_SCORED_IN_FULL", 10)
    monkeypatch.setattr(scorer, "_SPARE_CANDIDATES", 0)
    lists = shop_model.recommend(shop.frame["user"].unique()[-5:], n=160)
    assert (lists.groupby("user")["item"].nunique() == 160).all()
    assert lists.merge(shop.frame, on=["user", "item"]).empty


def test_the_number_of_threads_changes_nothing(shop, shop_model):
    assert Recommender(threads=3).fit(shop).recommend().equals(shop_model.recommend())


@pytest.mark.parametrize("horizon", [None, "next", "none"])
@pytest.mark.parametrize(
    "rows",
    [
        {"user": [1], "item": [1]},
        {"user": [1, 1, 1], "item": [1, 2, 3], "timestamp": [START, START, START]},
        {"user": [1, 2, 3, 3], "item": [1, 1, 1, 1], "timestamp": [START, None, START + DAY, START + 2 * DAY]},
        {"user": [1, 2, 3], "item": [1, 2, 3], "rating": [1, 1, 5], "timestamp": [START, START + 1, START + 2]},
    ],
    ids=["one row", "one user", "one item", "one like"],
)
def test_tiny_logs_give_complete_and_finite_lists(rows, horizon):
    lists = Recommender(horizon=horizon).fit(rows).recommend([1, 99], exclude_seen=False)
    assert len(lists) == 2 * len(set(rows["item"]))
    assert np.isfinite(lists["score"]).all()


def test_a_period_needs_times():
    with pytest.raises(recsys.InputError, match="needs a time column"):
        Recommender(horizon="period").fit({"user": [1], "item": [1]})


def test_a_thin_log_gets_factors_that_tell_its_camps_apart():
    rng = np.random.default_rng(0)
    user = np.repeat(np.arange(1500), 3)
    item = 2 * (200 * rng.random(len(user)) ** 2).astype(int) + user % 2
    model = recsys.Recommender().fit({"user": user, "item": item})
    retriever = model.state_.ensemble.retriever
    evidence = retriever.evidence(retriever.log.queries(np.arange(100, dtype=np.int32)))
    labels = model.training_.entities.ids[1].labels
    scores = evidence.scores["factors"].at(np.tile(np.arange(len(labels), dtype=np.int32), (100, 1)))
    assert (labels[scores.argmax(1)] % 2 == np.arange(100) % 2).mean() > 0.9


def test_caps_retrieve_each_batch_once(monkeypatch):
    model = recsys.Recommender().fit(recsys.synthetic_events(users=50, items=40, events=500))
    batches = []
    retrieve = Retriever.retrieve

    def counted(retriever, queries):
        batches.append(len(queries))
        return retrieve(retriever, queries)

    monkeypatch.setattr(Retriever, "retrieve", counted)
    lists = model.recommend([1, 2, 3], n=10, max_per={"category": 1})
    assert len(lists) > 3
    assert batches == [3]
