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


def test_ids_that_lost_or_gained_zeros_are_refused(frame):
    padded = frame.assign(user=frame["user"].map("{:03d}".format))
    with pytest.raises(InputError, match="knows the user '007' but not '7'"):
        Baseline().fit(padded).predict({"user": ["008", 7], "item": 1})
    model = Baseline().fit(frame)
    for ask in (
        lambda: model.predict({"user": ["8", "007"], "item": 1}),
        lambda: model.fold_in({"user": "007", "item": 1, "rating": 4}),
        lambda: model.recommend([8, "007"]),
        lambda: model.recommend(8, candidates=["007", "9"]),
        lambda: model.recommend_for(["007"]),
        lambda: Dataset(frame, users={"user": ["8", "007"], "age": [30, 40]}),
    ):
        with pytest.raises(InputError, match="007 and 7 differ"):
            ask()


def test_a_side_table_that_lists_both_spellings_makes_a_new_id(frame):
    model, pairs = Baseline().fit(frame), {"user": ["007", "new", "7"], "item": 1}
    padded, new, known = model.predict(pairs, users={"user": ["7", "007"]})
    assert padded == new != known
    with pytest.raises(InputError, match="list both in users"):
        model.predict(pairs, users={"user": ["007"]})


def test_zeros_that_tell_training_ids_apart_make_new_ids():
    model = Baseline().fit({"user": ["007", "7", "8"], "item": 1, "rating": [1, 5, 5]})
    assert len(set(model.predict({"user": ["007", "7", "08"], "item": 1}))) == 3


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


def test_a_new_users_features_are_explained(ratings):
    model, pair = recsys.FM(epochs=5).fit(ratings[0]), pd.DataFrame({"user": [7], "item": ["new"]})
    film = pd.DataFrame({"item": ["new"], "genres": ["Drama|Crime"], "year": [2000]})
    terms = model.explain(7, "new", items=film)
    assert "genres=Drama" in terms["term"].tolist()
    row = pair.assign(device=None)
    assert terms["contribution"].sum() == pytest.approx(model.predict(row, "raw", items=film)[0], abs=1e-4)


@pytest.fixture(scope="module", params=["fm-als", "ffm"])
def with_films(request, ratings):
    """A model whose item table also describes a film that has no ratings."""
    train = ratings[0]
    unrated = pd.DataFrame({"item": [800], "genres": ["Drama"], "year": [1950]})
    return QUICK[request.param]().fit(Dataset(train.frame, items=pd.concat([train.items, unrated])))


FILMS = pd.DataFrame({"item": [900, 901], "genres": ["Drama|Crime", "Comedy"], "year": [2000, 1960]})


def test_a_new_items_features_may_stand_beside_its_rows(with_films, tmp_path):
    rows = FILMS.assign(user=7)
    expected = with_films.predict(rows[["user", "item"]], items=FILMS)
    assert expected[0] != expected[1]
    rows.rename(columns=str.upper).to_csv(tmp_path / "q.csv", index=False)
    for given in (rows, tmp_path / "q.csv", recsys.stream(tmp_path / "q.csv"), Dataset(rows.assign(rating=3))):
        np.testing.assert_array_equal(with_films.predict(given), expected)
    np.testing.assert_array_equal(with_films.predict(rows, items=FILMS[:1]), expected)
    with pytest.raises(InputError, match="900 has two different rows"):
        with_films.predict(rows.assign(item=900))


def test_features_beside_the_rows_take_nothing_from_described_items(with_films):
    pairs = pd.DataFrame({"user": 7, "item": [1, 800]})
    np.testing.assert_allclose(with_films.predict(pairs.assign(genres="Drama")), with_films.predict(pairs), rtol=1e-6)


def test_features_beside_the_rows_are_folded_in(ratings):
    model, rows = QUICK["fm-als"]().fit(ratings[0]), FILMS.assign(user=7, rating=4, device="tv")
    asked = rows[["item", "device"]].assign(user=8)
    expected = model.fold_in(rows.drop(columns=["genres", "year"]), items=FILMS).predict(asked)
    np.testing.assert_array_equal(model.fold_in(rows).predict(asked), expected)


@pytest.mark.parametrize(("is_joined", "predictions"), [(True, 2), (False, 1)])
def test_a_namesake_in_the_training_rows_is_no_feature_of_the_item(ratings, frame, is_joined, predictions):
    items = ratings[0].items[["item", "year"]]
    rows = frame.merge(items) if is_joined else frame.assign(year=2024)
    model = QUICK["fm-als"]().fit(Dataset(rows, items=items))
    assert len(set(model.predict(FILMS.assign(user=7)))) == predictions


@pytest.mark.parametrize("genres", ["Drama, Crime", "crime;drama", "['Drama' 'Crime']", ["Drama", "Crime"]])
def test_a_later_list_may_have_another_separator(with_films, genres):
    pair, film = {"user": 7, "item": 900}, FILMS[:1]
    respelt = film.assign(genres=[genres])
    np.testing.assert_allclose(with_films.predict(pair, items=respelt), with_films.predict(pair, items=film), rtol=1e-6)
    listed = with_films.recommend(7, candidates=[900], items=respelt, where={"genres": "Crime"})
    assert listed["item"].tolist() == [900]


def test_a_misspelt_context_column_is_refused(ratings, frame):
    with pytest.raises(InputError, match="lacks the context column 'device', but has 'devise'"):
        QUICK["fm-als"]().fit(ratings[0]).predict(frame.rename(columns={"device": "devise"}))
