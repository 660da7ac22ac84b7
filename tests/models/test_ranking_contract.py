"""What every ranking model promises, beside the lists of test_lists.py."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone

import recsys
from recsys import Dataset, InputError
from tests.reference import RANKERS

every_model = pytest.mark.parametrize("name", RANKERS)
personal = pytest.mark.parametrize("name", [name for name in RANKERS if name != "popular"])


@cache
def log():
    return recsys.synthetic_events(200, 120, 5000).split(0.2, by="time")


@cache
def fitted(name):
    return RANKERS[name]().fit(log()[0])


def two_camps(**columns):
    """Even users choose among the even items, and odd users among the odd."""
    rng = np.random.default_rng(0)
    user, item = np.divmod(rng.permutation(60 * 40)[:1200], 40)
    return pd.DataFrame({"user": user, "item": item, **columns})[user % 2 == item % 2]


def share_of_own_camp(model):
    lists = model.recommend(n=3)
    return (lists["user"] % 2 == lists["item"] % 2).mean()


@every_model
def test_refit_clone_pickle_and_threads_give_the_same_lists(name):
    train, test = log()
    before = train.fingerprint()
    refitted = RANKERS[name]().fit(test).fit(train)
    for other in (refitted, clone(fitted(name)).fit(train), pickle.loads(pickle.dumps(fitted(name)))):
        pd.testing.assert_frame_equal(other.recommend(), fitted(name).recommend())
    assert train.fingerprint() == before
    with pytest.raises(InputError, match="not been fitted"):
        clone(fitted(name)).recommend(1)


@every_model
def test_lists_are_full_in_order_and_unseen(name):
    lists = fitted(name).recommend([5, 6, "new user"], n=8)
    assert lists["rank"].tolist() == [*range(1, 9)] * 3
    assert lists["basis"].tolist() == ["ratings"] * 16 + ["popular"] * 8
    assert (lists.groupby("user", sort=False)["score"].diff().dropna() <= 0).all()
    assert lists[:16].astype({"user": int}).merge(log()[0].frame).empty
    pd.testing.assert_frame_equal(fitted(name).recommend([5, 6, "new user"], n=8, order="prediction"), lists)


@every_model
def test_a_users_list_is_the_same_alone_and_among_others(name):
    alone, together = fitted(name).recommend(7), fitted(name).recommend().query("user == 7")
    np.testing.assert_allclose(alone["score"], together["score"], rtol=1e-3, atol=1e-5)


@every_model
def test_renaming_ids_changes_no_list(name):
    frame = two_camps()
    renamed = RANKERS[name]().fit(frame.map(lambda number: f"id{999 - number}")).recommend()
    assert renamed["item"].tolist() == [f"id{999 - item}" for item in RANKERS[name]().fit(frame).recommend()["item"]]


@personal
def test_planted_tastes_are_found(name):
    assert share_of_own_camp(RANKERS[name]().fit(two_camps())) > 0.9


@personal
@pytest.mark.parametrize(("target", "low", "high"), [("rating", 1, 5), ("click", 0, 1)])
def test_low_ratings_and_non_clicks_are_seen_but_not_liked(name, target, low, high):
    user, item = np.divmod(np.random.default_rng(0).permutation(60 * 40)[:1200], 40)
    rows = pd.DataFrame({"user": user, "item": item, target: np.where(user % 2 == item % 2, high, low)})
    model = RANKERS[name]().fit(rows)
    assert share_of_own_camp(model) > 0.9
    assert model.recommend().merge(rows).empty


@personal
def test_reasons_are_the_users_own_items_with_titles(name):
    model, train = fitted(name), log()[0]
    reasons = model.explain(5, model.recommend(5, 1)["item"][0], n=3)
    assert reasons.columns.tolist() == ["item", "contribution", "title"]
    assert len(reasons) > 0
    assert set(reasons["item"]) <= set(train.frame.query("user == 5")["item"])
    assert reasons["contribution"].is_monotonic_decreasing
    assert reasons["title"].tolist() == [f"Synthetic product {item}" for item in reasons["item"]]
    assert model.explain("new user", 1).empty


@personal
def test_fold_in_serves_a_new_user_and_leaves_the_model_alone(name, tmp_path):
    model = RANKERS[name]().fit(two_camps())
    before = model.recommend()
    updated = model.fold_in({"user": "ana", "item": [1, 3, 5, 7, 9, 11, "new item"]})
    lists = updated.recommend("ana", 5)
    assert set(lists["basis"]) == {"ratings"}
    assert (lists["item"].astype(int) % 2 == 1).all()
    assert "new item" in updated.recommend(0, 100)["item"].tolist()
    pd.testing.assert_frame_equal(model.recommend(), before)
    updated.save(tmp_path / "model")
    pd.testing.assert_frame_equal(recsys.load_model(tmp_path / "model").recommend(), updated.recommend())


@every_model
def test_a_table_with_nothing_to_learn_from_is_refused(name):
    with pytest.raises(InputError, match="no rows"):
        RANKERS[name]().fit(log()[0].take(slice(0)))
    with pytest.raises(InputError, match="no row is a click"):
        RANKERS[name]().fit({"user": [1, 2], "item": [1, 2], "click": [0, 0]})


@every_model
@settings(max_examples=10)
@given(st.lists(st.tuples(st.integers(0, 4), st.sampled_from("abcd"), st.integers(0, 10**6)), min_size=1, max_size=20))
def test_any_small_log_lists_every_unseen_item(name, events):
    frame = pd.DataFrame(events, columns=["user", "item", "timestamp"])
    lists = RANKERS[name]().fit(Dataset(frame)).recommend([*range(5), "new user"])
    assert np.isfinite(lists["score"]).all()
    assert len(lists) == 6 * frame["item"].nunique() - len(frame.drop_duplicates(["user", "item"]))


@pytest.mark.parametrize("name", ["baseline", "mf", "fm"])
def test_a_rating_model_names_the_models_for_a_log(name):
    with pytest.raises(InputError, match="Recommender"):
        recsys.models.names.build(name).fit(two_camps())


@every_model
def test_weights_matter(name):
    frame = two_camps()
    counted = Dataset(frame.assign(plays=1 + 20 * (frame["item"] < 10)), weight="plays")
    assert not RANKERS[name]().fit(counted).recommend().equals(RANKERS[name]().fit(frame).recommend())


def test_lists_of_new_items_can_be_judged():
    train, test = recsys.synthetic_events(200, 120, 5000).split(0.2, by="item")
    model, new_items = recsys.IALS().fit(train), test.frame["item"].unique()
    table = recsys.evaluate_ranking(model, test, n=5, candidates=new_items)
    hits = (
        model.recommend(test.frame["user"], 5, candidates=new_items).merge(test.frame).drop_duplicates(["user", "item"])
    )
    precision = len(hits) / 5 / test.frame["user"].nunique()
    assert table.loc["model", "precision"] == pytest.approx(precision, abs=0.003)  # items with equal features tie
    assert table.loc["model", "ndcg"] > table.loc["most popular", "ndcg"]
