"""What a caller gives is used, or refused with its cause: weights, ratings, context and ids."""

import numpy as np
import pandas as pd
import pytest

import recsys
from recsys import BPR, EASE, IALS, PITF, Baseline, Dataset, DataWarning, InputError, Popular, Recommender, UserKNN


@pytest.fixture(scope="module")
def stars(ratings):
    return ratings[0].frame[["user", "item", "rating", "timestamp"]]


def scores(model, user="new"):
    return model.recommend(user, 100, exclude_seen=False).set_index("item")["score"].to_dict()


def test_popular_weighs_each_user_by_their_mean_weight():
    log = {"user": [1, 2, 3, 4, 4], "item": list("aaabb"), "plays": [2, 2, 2, 10, 30], "timestamp": 1_600_000_000}
    for model in (Popular(), Popular(half_life=1)):
        assert scores(model.fit(Dataset(log, weight="plays"))) == {"b": 10, "a": 3}


@pytest.mark.parametrize("shape", [(30, 12), (12, 30)])
def test_ease_is_the_closed_form_of_the_strengths(shape):
    rng = np.random.default_rng(0)
    plays = rng.integers(1, 50, shape) * (rng.random(shape) < 0.6)
    log = pd.DataFrame(np.argwhere(plays), columns=["user", "item"]).assign(plays=plays[plays > 0])
    X = np.sqrt(np.log2(1 + plays / log["plays"].median()))
    P = np.linalg.inv(X.T @ X + 5 * np.eye(shape[1]))
    B = np.eye(len(P)) - P / np.diag(P)
    model = EASE(reg=5).fit(Dataset(log, weight="plays"))
    assert scores(model, 3) == pytest.approx(dict(enumerate(X[3] @ B)), abs=1e-4)
    reasons = model.explain(3, 5, n=100)
    np.testing.assert_allclose(reasons["contribution"], (X[3] * B[:, 5])[reasons["item"]], atol=1e-4)
    folded = model.fold_in({"user": "heavy", "item": range(12), "plays": 1000})
    assert scores(folded, 3) == scores(model, 3)


def test_bpr_favours_the_heavier_of_items_with_as_many_users():
    item = np.arange(2000) * 7 % 20
    log = Dataset({"user": np.arange(2000) // 2, "item": item, "plays": np.where(item < 10, 100, 1)}, weight="plays")
    assert set(BPR(rank=2, reg=0.3, epochs=20).fit(log).recommend("new")["item"]) == set(range(10))


@pytest.mark.parametrize("model", [Popular(), EASE(reg=5), BPR(rank=4, epochs=3, reg=0.01)], ids=type)
def test_equal_weights_change_nothing(model):
    log = recsys.synthetic_events(40, 30, 500).frame[["user", "item"]]
    assert scores(model.fit(log), 3) == scores(model.fit(Dataset(log.assign(w=7), weight="w")), 3)


def test_models_that_cannot_use_weights_refuse_them(stars, tags):
    weighted = Dataset(stars.assign(w=1 + stars.index % 3), weight="w")
    for call in (
        lambda: UserKNN().fit(weighted),
        lambda: UserKNN().fit(stars).fold_in(weighted),
        lambda: recsys.SlopeOne().fit(stars).fold_in(weighted),
        lambda: PITF().fit(Dataset(tags[0].frame.assign(w=lambda rows: 1 + rows.index), weight="w")),
        lambda: recsys.studies.sparsity(weighted, "user-knn"),
    ):
        with pytest.raises(InputError, match="cannot use weights that differ; leave out the weight option"):
            call()
    UserKNN().fit(Dataset(stars.assign(w=stars.index % 2 * 3), weight="w"))


def test_the_usual_models_are_those_that_can_use_the_weights(stars, monkeypatch):
    monkeypatch.setattr("recsys.evaluation.comparison.usual_models", lambda *_, **__: ["baseline", "user-knn"])
    with pytest.warns(DataWarning, match="left out: user-knn"):
        table = recsys.compare(Dataset(stars.assign(w=1 + stars.index % 3), weight="w"))
    assert table["model"].tolist() == ["baseline"]


@pytest.mark.parametrize("model", [Baseline, UserKNN, Popular])
@pytest.mark.parametrize("rating", [0, 8])
def test_folding_in_refuses_a_rating_off_the_scale(stars, model, rating):
    row = {"user": "new", "item": 1, "rating": rating}
    with pytest.raises(InputError, match=f"{rating} lies outside the model's scale of 1 to 5.* scale option"):
        model().fit(stars).fold_in(row)
    model().fit(Dataset(stars, scale=(-8, 8))).fold_in(row)


def test_an_amount_may_set_a_new_record(stars):
    hours = np.random.default_rng(0).lognormal(0, 2, len(stars))
    model = Popular().fit(Dataset(stars[["user", "item"]].assign(hours=hours), target="hours"))
    folded = model.fold_in({"user": "keen", "item": 1, "hours": 10 * hours.max()})
    assert scores(folded)[1] == scores(model)[1] + 1


def test_a_ranking_model_refuses_context_that_it_cannot_use():
    log = recsys.synthetic_events(40, 30, 500)
    model = Recommender().fit(log)
    for ask in (model.recommend, model.recommend_for):
        with pytest.raises(InputError, match="leave the time out"):
            ask([3], context={"timestamp": "2020-01-01"})
    with pytest.raises(InputError, match="IALS cannot use 'device'"):
        IALS(rank=2, reg=0.1).fit(log).recommend(3, context={"device": "tv"})


@pytest.mark.parametrize("model", [Popular, Baseline])
def test_the_baseline_of_lists_is_the_popular_model(ratings, model, tmp_path):
    train, test = (Dataset(part.frame.assign(w=1 + part.frame["item"] % 3), weight="w") for part in ratings)
    model().fit(train.take(slice(1000))).fold_in(train.take(slice(1000, None))).save(tmp_path / "model")
    beside = recsys.evaluate_ranking(recsys.load_model(tmp_path / "model"), test).loc["most popular"]
    assert beside.tolist() == recsys.evaluate_ranking(Popular().fit(train), test).loc["model"].tolist()


def test_ids_that_lost_their_zeros_are_refused_in_a_request():
    model = Popular().fit({"user": ["007", "100", "100"], "item": ["01", "02", "30"]})
    for request in ({"ids": [100, 7]}, {"ids": 100, "exclude": [30, 1]}, {"exclude": [(7, "30")]}):
        with pytest.raises(InputError, match="leading zeros"):
            model.recommend(**request)
    with pytest.raises(InputError, match="leading zeros"):
        model.recommend_for([1, "02"])
