import tracemalloc

import numpy as np
import pandas as pd
import pytest

import recsys
from recsys import Baseline, ItemKNN, UserKNN
from recsys.models.names import build

PLAIN = {"shrinkage": 0}


def table(**users):
    return pd.DataFrame(
        [(u, i, r) for u, ratings in users.items() for i, r in enumerate(ratings) if r is not None],
        columns=["user", "item", "rating"],
    )


def test_the_textbook_example():
    # Over five shared items, the two neighbours correlate 0.9 and 0.7 with the user.
    frame = table(me=[1, 2, 3, 4, 5], a=[1, 2, 3, 5, 4, 5], b=[1, 2, 4, 5, 3, 4])
    model = UserKNN(normalize="count", center="none", **PLAIN).fit(frame)
    votes = model.explain("me", 5)[1:]
    np.testing.assert_allclose(votes[["similarity", "rating"]], [[0.9, 5], [0.7, 4]], rtol=1e-6)
    assert model.predict({"user": ["me"], "item": [5]})[0] == pytest.approx(3.65)


def by_the_formula(frame, user, item, similarity, center, neighbors, shrinkage, min_overlap, threshold):
    R = frame.pivot_table("rating", "user", "item")
    mean, spread = R.mean(axis=1), R.std(axis=1, ddof=0)
    votes = []
    for other in R.index[R[item].notna()]:
        x, y = R.loc[[user, other]].dropna(axis=1).to_numpy()
        if len(x) >= min_overlap:
            x, y = (x - x.mean(), y - y.mean()) if similarity == "pearson" else (x, y)
            likeness = 1 / (1 + np.mean((x - y) ** 2)) if similarity == "msd" else x @ y / np.sqrt((x @ x) * (y @ y))
            weight = likeness * (len(x) - 1) / (len(x) - 1 + shrinkage)
            vote = {
                "mean": R.at[other, item] - mean[other],
                "none": R.at[other, item],
                "zscore": (R.at[other, item] - mean[other]) / spread[other],
            }
            votes += [(weight, vote[center])] * int(weight > threshold)
    weight, vote = np.array(sorted(votes, reverse=True)[:neighbors]).T
    average = weight @ vote / weight.sum()
    return {"mean": mean[user] + average, "none": average, "zscore": mean[user] + spread[user] * average}[center]


@pytest.mark.parametrize("similarity", ["pearson", "cosine", "msd"])
@pytest.mark.parametrize("center", ["mean", "zscore", "none"])
def test_against_the_formula_and_item_cf_as_its_mirror(similarity, center):
    train, test = (
        part.frame[["user", "item", "rating"]] for part in recsys.synthetic(30, 30, 700, stars=False).split(8)
    )
    settings = {
        "similarity": similarity,
        "center": center,
        "neighbors": 4,
        "shrinkage": 3,
        "min_overlap": 4,
        "threshold": 0.05,
    }
    expected = [by_the_formula(train, user, item, **settings) for user, item in zip(test.user, test.item, strict=True)]
    np.testing.assert_allclose(UserKNN(**settings, damping=0).fit(train).predict(test, "raw"), expected, atol=1e-4)
    swap = {"user": "item", "item": "user"}
    np.testing.assert_allclose(
        ItemKNN(**settings, damping=0).fit(train.rename(columns=swap)).predict(test.rename(columns=swap), "raw"),
        expected,
        atol=1e-4,
    )


@pytest.mark.parametrize(("ties", "expected"), [("id", 5), ("row", 1)])
def test_a_tie_goes_to_the_first_id_or_to_the_first_rating(ties, expected):
    rows = [("me", 0, 3), ("a", 0, 4), ("b", 0, 2), ("b", 0, 2), ("b", 1, 1), ("a", 1, 5)]
    model = UserKNN.textbook(similarity="msd", center="none", neighbors=1, ties=ties)
    model.fit(pd.DataFrame(rows, columns=["user", "item", "rating"]))
    assert model.predict({"user": ["me"] * 2000, "item": 1}).tolist() == [expected] * 2000
    assert model.recommend("me", order="prediction")["score"].tolist() == [expected]


def test_a_constant_rater_correlates_with_nobody():
    model = UserKNN(**PLAIN).fit(table(flat=[0.1, 0.7, 0.7, 0.7, 0.7, 0.7], other=[None, 0.1, 0.4, 0.3, 0.9, 0.2, 1.0]))
    assert model.similar_users("flat").empty
    assert model.predict({"user": ["flat"], "item": [6]})[0] == pytest.approx(0.6)


def test_a_repeated_pair_counts_as_its_mean():
    once = table(a=[1, 3, 5], b=[2, 3, 4, 3.5])
    twice = pd.concat([once[:-1], pd.DataFrame({"user": "b", "item": 3, "rating": [2, 5]})])
    first, second = (UserKNN(**PLAIN).fit(frame).predict({"user": ["a"], "item": [3]})[0] for frame in (once, twice))
    assert first == pytest.approx(second) == pytest.approx(3 + 3.5 - 3.125)


def test_memory_follows_the_ratings():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "user": np.repeat(np.arange(50_000), 2),
            "item": rng.integers(0, 3000, 100_000),
            "rating": rng.integers(1, 6, 100_000),
        }
    )
    UserKNN().fit(frame[:10]).predict(frame[:10])
    tracemalloc.start()
    UserKNN().fit(frame).predict(frame)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6  # users × users would be 10 GB


@pytest.mark.parametrize(
    "model",
    [
        UserKNN(),
        ItemKNN(),
        ItemKNN(center="mean"),
        Baseline(),
        recsys.MF(),
        recsys.MF(solver="als"),
        recsys.FM(epochs=40),
    ],
    ids=repr,
)
def test_one_five_star_rating_does_not_crowd_out_the_rest(model):
    frame = recsys.synthetic(200, 150, 9000).frame[["user", "item", "rating"]]
    obscure = pd.DataFrame({"user": np.arange(1, 41), "item": np.arange(1001, 1041), "rating": 5})
    lists = model.fit(pd.concat([frame, obscure])).recommend(np.arange(60, 200), n=5)
    assert (lists["item"] > 1000).mean() < 0.05


def test_fold_in_equals_refitting(ratings):
    train, test = ratings
    more = test.frame.assign(user=np.where(test.frame["user"] < 5, test.frame["user"] + 900, test.frame["user"]))
    refitted = UserKNN(center="mean").fit(pd.concat([train.frame, more]))
    folded = UserKNN(center="mean").fit(train).fold_in(more)
    np.testing.assert_allclose(folded.predict(train), refitted.predict(train), atol=1e-6)


def test_the_default_keeps_pearson_similarity(ratings):
    default, on_means = (model.fit(ratings[0]).explain(7, 5)[1:] for model in (UserKNN(), UserKNN(center="mean")))
    assert len(default) > 1
    pd.testing.assert_frame_equal(default[["user", "similarity"]], on_means[["user", "similarity"]])


def test_the_textbook_form_by_name(ratings):
    train, test = ratings
    expected = UserKNN(center="mean", shrinkage=0).fit(train).predict(test)
    for model in (UserKNN.textbook(), build("user-knn-textbook"), UserKNN(shrinkage=0)):
        np.testing.assert_array_equal(model.fit(train).predict(test), expected)


def test_baselines():
    frame = table(a=[5, 3], b=[4, None, 1])
    asked = {"user": ["a", "b", "c"], "item": [2, 1, 0]}
    assert Baseline(kind="global").fit(frame).predict(asked).tolist() == [3.25] * 3
    assert Baseline(kind="user").fit(frame).predict(asked).tolist() == [4, 2.5, 3.25]
    assert Baseline(kind="item").fit(frame).predict(asked).tolist() == [1, 3, 4.5]
    X = pd.get_dummies(frame[["user", "item"]].astype(str)).to_numpy(float)
    biases = np.linalg.solve(X.T @ X + np.diag([2, 2, 3, 3, 3]), X.T @ (frame["rating"] - 3.25))
    np.testing.assert_allclose(Baseline(reg_user=2, reg_item=3).fit(frame).predict(frame), 3.25 + X @ biases)


def test_raw_scores_are_ranked_before_clipping():
    frame = table(me=[5, 5, 5], a=[1, 1, 1, 4, 5], b=[1, 1, 1, 4, 5])
    lists = Baseline(reg_user=0, reg_item=0).fit(frame).recommend("me")
    assert (lists["item"].tolist(), lists["score"].tolist()) == ([4, 3], [5, 5])
