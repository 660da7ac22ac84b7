"""Rows given to a fitted model mean what they meant when they were made."""

import warnings

import numpy as np
import pandas as pd
import pytest

import recsys
from recsys import FM, Baseline, Dataset, DataWarning, InputError, evaluate
from tests.reference import QUICK


@pytest.fixture
def frame(ratings):
    return ratings[0].frame


def test_a_test_datasets_own_weights_count(frame):
    model, fives = Baseline().fit(frame), frame["rating"] == 5
    weighted = Dataset(frame.assign(w=fives * 3.0), weight="w")
    assert evaluate(model, weighted)["rmse"] == pytest.approx(evaluate(model, frame[fives])["rmse"])
    high = frame["rating"] > 2
    assert model.score(Dataset(frame.assign(w=high * 3.0), weight="w")) == pytest.approx(model.score(frame[high]))


def test_a_dataset_is_reread_as_it_was_given(frame):
    votes = frame.drop(columns="rating").assign(vote=np.sign(frame["rating"] - 3))
    model, decided = (
        FM(epochs=3).fit(Dataset(votes, target="vote", context=votes.columns[3:4])),
        votes[votes["vote"] != 0],
    )
    assert evaluate(model, Dataset(decided, target="vote", context=[])) == evaluate(model, decided)
    swapped = Dataset(frame, user="item", item="user")
    model = Baseline().fit(swapped)
    np.testing.assert_array_equal(model.predict(swapped), model.predict(frame))


def test_later_weights_are_on_the_training_scale(frame):
    new, asked = pd.DataFrame({"user": "new", "item": range(1, 9), "rating": 5}), {"user": "new", "item": 9}
    model = QUICK["mf-als"]().fit(Dataset(frame.assign(w=100), weight="w"))
    none, light, usual = (model.fold_in(new.assign(w=w)).predict(asked)[0] for w in (0, 1, 100))
    assert none == model.predict(asked)[0] < light < usual - 0.3
    assert usual == pytest.approx(model.fold_in(new).predict(asked)[0])


def test_uneven_weights_leave_intervals_wide_enough():
    train, test = recsys.synthetic(150, 100, 7000, stars=False).split(0.3)
    weights = np.random.default_rng(0).lognormal(0, 2, len(train))
    low, high = FM(epochs=60).fit(train, sample_weight=weights).interval(test, 0.9).T
    assert ((low <= test.y) & (test.y <= high)).mean() > 0.86


def test_folding_in_leaves_the_scale_alone(frame):
    model = QUICK["fm-mcmc"]().fit(frame)
    folded = model.fold_in({"user": "new", "item": [1, 2], "rating": [4.3, 5]})
    np.testing.assert_array_equal(folded.predict_proba(frame), model.predict_proba(frame))


def test_side_rows_can_be_added_on_their_own(ratings):
    model, users = QUICK["fm-sgd"]().fit(ratings[0]), pd.DataFrame({"user": ["new"], "age": [70]})
    expected = model.recommend("new", users=users)
    pd.testing.assert_frame_equal(model.fold_in(None, users=users).recommend("new"), expected)
    pd.testing.assert_frame_equal(model.partial_fit(None, users=users).recommend("new"), expected)


def test_only_models_that_use_a_column_ask_for_it(ratings, clicks):
    with warnings.catch_warnings(action="error"):
        assert len(QUICK["mf-sgd"]().fit(ratings[0]).predict({"user": 1, "item": 1})) == 1
    log = clicks[0].frame.assign(timestamp=1_600_000_000, mobile=lambda rows: rows["click"] * rows.index % 2 == 1)
    model = QUICK["ffm"]().fit(log)
    np.testing.assert_array_equal(model.predict(log.astype({"mobile": int})), model.predict(log))
    for column in ("timestamp", "field1"):
        with pytest.raises(InputError, match=f"lacks the .* column '{column}'"):
            model.predict(log.drop(columns=column))


def test_ids_that_lost_their_zeros_get_a_warning(frame):
    model = Baseline().fit(frame.assign(user=frame["user"].map("{:03d}".format)))
    with pytest.warns(DataWarning, match="knows '007' but not '7'"):
        model.predict({"user": 7, "item": 1})


def test_recommend_takes_tables_and_pairs_and_questions_unknown_names(ratings, frame):
    model = QUICK["fm-als"]().fit(ratings[0])
    first, second = model.recommend(70, 2)["item"]
    assert model.recommend(pd.DataFrame({"userId": [70]}), 1, candidates=ratings[0].items)["item"].tolist() == [first]
    assert model.recommend(70, 1, exclude=[(70, first), (1, second)])["item"].tolist() == [second]
    for doubtful in ({"candidates": [9999]}, {"exclude": ["items.csv"]}, {"context": {"device": "telly"}}):
        with pytest.warns(DataWarning):
            model.recommend(70, **doubtful)
    for wrong in ({"context": "tv"}, {"context": {"device": ["tv", "pc"]}}, {"min_ratings": "3"}, {"n": 0}):
        with pytest.raises(InputError):
            model.recommend(70, **wrong)


def test_a_new_users_features_are_explained_or_else_not_dropped_in_silence(ratings):
    model, pair = recsys.FM(epochs=5).fit(ratings[0]), pd.DataFrame({"user": [7], "item": ["new"]})
    film = pd.DataFrame({"item": ["new"], "genres": ["Drama|Crime"], "year": [2000]})
    terms = model.explain(7, "new", items=film)
    assert "genres=Drama" in terms["term"].tolist()
    row = pair.assign(device=None)
    assert terms["contribution"].sum() == pytest.approx(model.predict(row, "raw", items=film)[0], abs=1e-4)
    with pytest.warns(recsys.DataWarning, match="describe new items in a table"):
        model.predict(row.merge(film))
    with pytest.warns(recsys.DataWarning, match="separate values with"):
        model.predict(row, items=film.assign(genres="Drama, Crime"))
