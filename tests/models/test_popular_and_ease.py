"""Popular and EASE against their formulas."""

import numpy as np
import pandas as pd
import pytest

import recsys
from recsys import EASE, InputError, Popular
from recsys.models.ranking.held_out import HeldOut

DAY = 86_400


def scores_of(model, shape):
    lists = model.recommend(range(shape[0]), shape[1], exclude_seen=False)
    return lists.pivot(index="user", columns="item", values="score").to_numpy()


def random_log(shape):
    """Return a 0/1 matrix with no empty row or column, and its log, in which some pairs repeat."""
    X = np.random.default_rng(0).random(shape) < 0.3
    X[:, 0] = X[0] = True
    log = pd.DataFrame(np.argwhere(X), columns=["user", "item"])
    return X.astype(float), pd.concat([log, log[::7]])


def closed_form(X, penalty):
    P = np.linalg.inv(X.T @ X + penalty * np.eye(X.shape[1]))
    return np.eye(len(P)) - P / np.diag(P)


@pytest.mark.parametrize("shape", [(50, 20), (20, 50)], ids=["more users", "more items"])
def test_ease_is_the_closed_form(shape):
    X, log = random_log(shape)
    model, B = EASE(reg=5).fit(log), closed_form(X, 5)
    np.testing.assert_allclose(scores_of(model, shape), X @ B, atol=1e-5)
    visitor = model.recommend_for([3, 4], 100).set_index("item")["score"]
    np.testing.assert_allclose(visitor, (B[3] + B[4])[visitor.index], atol=1e-5)
    reasons = model.explain(2, 9, n=100)
    assert set(reasons["item"]) == set(np.flatnonzero(X[2] * B[:, 9] > 1e-9))
    np.testing.assert_allclose(reasons["contribution"], B[reasons["item"], 9], atol=1e-5)


def test_ease_chooses_a_penalty_that_beats_the_extremes():
    train, test = recsys.synthetic_events(400, 200, 10_000).split(0.2)
    unseen = test.frame[["user", "item"]].drop_duplicates()
    hits = [len(EASE(reg=reg).fit(train).recommend().merge(unseen)) for reg in (None, 0.01, 1e6)]
    assert hits[0] > max(hits[1:])


def test_ease_refuses_a_matrix_that_cannot_fit_in_memory():
    ids = np.arange(2_000_000)
    with pytest.raises(InputError, match=r"EASE on 2,000,000 users.*Recommender or IALS"):
        EASE().fit(pd.DataFrame({"user": ids, "item": ids[::-1]}))


def test_popular_counts_each_user_once_at_their_latest_event():
    days = np.array([0, 0, 0, 2, 4, 4])
    log = {"user": [1, 2, 3, 1, 1, 2], "item": list("aaabbb"), "timestamp": 1_600_000_000 + DAY * days}
    overall, recent = (model.fit(log).recommend("new user") for model in (Popular(), Popular(half_life=2)))
    assert dict(zip(overall["item"], overall["score"], strict=True)) == {"a": 3, "b": 2}
    assert dict(zip(recent["item"], recent["score"], strict=True)) == {"b": 2, "a": 0.75}


def test_recent_popularity_follows_a_trend_and_needs_times():
    day = np.arange(3000) / 10
    item = np.where(day < 270, 0, 10) + np.random.default_rng(0).integers(0, 10, len(day))
    log = pd.DataFrame({"user": np.arange(3000), "item": item, "timestamp": 1_600_000_000 + DAY * day})
    assert (Popular().fit(log).recommend("new user")["item"] < 10).all()
    assert (Popular(recent=True).fit(log).recommend("new user")["item"] >= 10).all()
    with pytest.raises(InputError, match="needs a time column"):
        Popular(recent=True).fit(log[["user", "item"]])


def test_ease_gives_the_popular_items_to_a_user_whose_only_item_is_new():
    model = EASE(reg=5).fit(random_log((50, 20))[1]).fold_in({"user": ["ana"], "item": ["new"]})
    assert model.recommend("ana")["item"].tolist() == model.recommend("new user")["item"].tolist()


def test_the_search_for_a_penalty_gets_past_a_dip_on_a_small_log():
    held_out = HeldOut.of(Popular().fit(random_log((50, 20))[1]).training_.events, seed=0)
    quality = {1: 0.3, 2: 0.29, 4: 0.4, 8: 0.5}
    assert held_out.best_penalty(lambda penalty: quality.get(penalty, 0), start=1, step=2) == 8


@pytest.mark.parametrize(
    ("quality", "tried"),
    [
        ({1: 0.3, 2: 0.1, 0.5: 0.1}, [1, 2, 0.5]),  # falls that chance cannot explain
        ({1: 0.3, 2: 0.1, 0.5: 0.35}, [1, 2, 0.5]),  # a gain that has more than halved
        ({1: 0.3, 2: 0.1, 0.5: 0.5, 0.25: 0.55}, [1, 2, 0.5, 0.25]),
    ],
)
def test_the_search_for_a_penalty_stops_at_a_clear_peak(quality, tried):
    held_out = HeldOut.of(Popular().fit(random_log((200, 50))[1]).training_.events, seed=0)
    asked = []

    def judge(penalty):
        asked.append(penalty)
        return quality[penalty]

    assert held_out.best_penalty(judge, start=1, step=2) == max(quality, key=quality.get)
    assert asked == tried
