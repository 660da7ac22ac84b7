"""Slope One, against its formulas, the paper's example and Surprise."""

import numpy as np
import pandas as pd
import pytest

import recsys
from recsys import InputError, SlopeOne

both_variants = pytest.mark.parametrize("weighted", [True, False])


def table(*rows):
    return pd.DataFrame(rows, columns=["user", "item", "rating"])


@pytest.fixture(scope="module")
def frame():
    """Ratings so sparse that some items share no user, and with some repeated pairs."""
    rng = np.random.default_rng(0)
    frame = table(*zip(rng.integers(30, size=120), rng.integers(25, size=120), rng.uniform(1, 5, 120), strict=True))
    assert frame.duplicated(["user", "item"]).any()
    return frame


def every_pair(frame):
    ids = [np.unique(frame["user"]), np.unique(frame["item"])]
    return pd.MultiIndex.from_product(ids, names=["user", "item"]).to_frame(index=False)


def formula(frame, weighted):
    """The (users, items) predictions."""
    matrix = frame.pivot_table("rating", "user", "item", aggfunc="mean").to_numpy()
    differences = matrix[:, :, None] - matrix[:, None, :]
    count = np.isfinite(differences).sum(axis=0)
    deviation = np.nansum(differences, axis=0) / np.maximum(count, 1)
    expected = np.empty_like(matrix)
    for user, item in np.ndindex(matrix.shape):
        own = matrix[user]
        votes = np.isfinite(own) & (count[item] > 0)
        if weighted:
            votes[item] = False
        if not votes.any():
            expected[user, item] = np.nanmean(own)
        elif weighted:
            expected[user, item] = np.average((own + deviation[item])[votes], weights=count[item, votes])
        else:
            expected[user, item] = np.nanmean(own) + deviation[item, votes].mean()
    return expected


@both_variants
def test_predictions_follow_the_formula(frame, weighted):
    predictions = SlopeOne.textbook(weighted=weighted).fit(frame).predict(every_pair(frame), point="raw")
    np.testing.assert_allclose(predictions, formula(frame, weighted).ravel(), atol=1e-5)


@both_variants
def test_the_example_of_the_paper(weighted):
    """Figure 1: A rates J 0.5 above I, and B gives I a 2, so B gives J 2.5."""
    model = SlopeOne.textbook(weighted=weighted).fit(table(("A", "I", 1), ("A", "J", 1.5), ("B", "I", 2)))
    assert model.predict({"user": "B", "item": "J"}, point="raw").tolist() == [2.5]


def test_votes_are_weighed_by_the_users_behind_them():
    rows = table((1, "a", 5), (1, "b", 3), (1, "c", 2), (2, "a", 3), (2, "b", 4), (3, "b", 2), (3, "c", 5))
    model = SlopeOne.textbook().fit(rows)
    assert model.predict({"user": 3, "item": "a"})[0] == pytest.approx((2 * (2 + 0.5) + 1 * (5 + 3)) / 3)
    votes = model.explain(3, "a")[["item", "rating", "deviation", "users"]][1:]
    assert votes.to_numpy().tolist() == [["b", 2, 0.5, 2], ["c", 5, 3, 1]]


@both_variants
def test_without_votes_the_prediction_is_a_mean(weighted):
    model = SlopeOne.textbook(weighted=weighted).fit(table((1, "a", 5), (1, "b", 2), (2, "c", 1), (2, "c", 3)))
    asked = {"user": [1, 1, 9, 9, 2], "item": ["c", "new", "a", "new", "a"]}
    assert model.predict(asked).tolist() == [3.5, 3.5, 5, 3, 2]


@both_variants
def test_explanations_add_up(frame, weighted):
    model = SlopeOne(weighted=weighted).fit(frame)
    pairs = every_pair(frame)[:25]
    sums = [model.explain(user, item)["contribution"].sum() for user, item in pairs.to_numpy()]
    np.testing.assert_allclose(sums, model.predict(pairs, point="raw"), atol=1e-6)


@both_variants
def test_folding_in_and_loading_equal_a_fit_on_all_rows(frame, weighted, tmp_path):
    user, item, _ = frame.iloc[0]
    further = table((int(user), int(item), 2.0), (int(user), 99, 4.0), (77, int(item), 3.0), (77, 3, 2.0))
    whole = pd.concat([frame, further])
    pairs = every_pair(whole)
    model = SlopeOne(weighted=weighted).fit(frame)
    before = model.predict(pairs)
    folded = model.fold_in(further)
    folded.save(tmp_path / "model.recsys")
    expected = SlopeOne(weighted=weighted).fit(whole).predict(pairs, point="raw")
    for other in (folded, recsys.load_model(tmp_path / "model.recsys")):
        np.testing.assert_array_equal(other.predict(pairs, point="raw"), expected)
    np.testing.assert_array_equal(model.predict(pairs), before)


def test_threads_change_nothing():
    train, test = recsys.synthetic(500, 300, 60_000).split(0.3)
    one, three = (SlopeOne(threads=threads).fit(train).predict(test) for threads in (1, 3))
    np.testing.assert_array_equal(one, three)


def test_unequal_weights_are_refused(frame):
    with pytest.raises(InputError, match="cannot use weights"):
        SlopeOne().fit(frame, sample_weight=np.arange(len(frame)) + 1)


def test_too_many_items_are_refused(monkeypatch):
    monkeypatch.setattr("recsys.limits.memory_limit", lambda: 10**9)
    with pytest.raises(InputError, match=r"SlopeOne on 20,000 items needs 3\.2 GB"):
        SlopeOne().fit({"user": 1, "item": np.arange(20_000), "rating": np.arange(20_000) % 5})


def test_the_unweighted_variant_equals_surprise(frame):
    surprise = pytest.importorskip("surprise")
    # Surprise truncates ratings to whole numbers in its deviations, and counts a repeated pair twice.
    stars = frame.drop_duplicates(["user", "item"]).round()
    theirs = surprise.SlopeOne().fit(surprise.Dataset.load_from_df(stars, surprise.Reader()).build_full_trainset())
    pairs = every_pair(stars)
    expected = [theirs.predict(user, item).est for user, item in pairs.to_numpy()]
    np.testing.assert_allclose(SlopeOne.textbook(weighted=False).fit(stars).predict(pairs), expected, atol=1e-6)
