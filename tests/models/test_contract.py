"""What every model promises."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone

from recsys import PITF, Dataset, DataWarning, InputError, evaluate, load_model
from recsys.models.predictor import Predictor
from tests.reference import QUICK, WITH_FEATURES

every_model = pytest.mark.parametrize("name", QUICK)
with_tags = pytest.mark.parametrize("name", [*QUICK, "pitf"])
MAKERS = {**QUICK, "pitf": lambda: PITF(rank=5, epochs=3)}


@pytest.fixture
def rows(name, ratings, tags):
    return tags if name == "pitf" else ratings


@pytest.fixture
def fitted(name, rows):
    return MAKERS[name]().fit(rows[0])


@with_tags
def test_refit_clone_and_pickle_give_the_same_predictions(name, fitted, rows):
    train, test = rows
    refitted = MAKERS[name]().fit(test).fit(train)
    for other in (refitted, clone(fitted).fit(train), pickle.loads(pickle.dumps(fitted))):
        np.testing.assert_array_equal(other.predict(test), fitted.predict(test))
    with pytest.raises(InputError, match="not been fitted"):
        clone(fitted).predict(test)


@with_tags
def test_the_seed_matters_only_where_there_is_chance(name, fitted, rows):
    other = MAKERS[name]().set_params(seed=1).fit(rows[0])
    has_factors = "rank" in fitted.settings or name == "poly2"
    assert np.array_equal(other.predict(rows[1]), fitted.predict(rows[1])) != has_factors


@with_tags
def test_predictions_follow_the_rows(fitted, rows):
    test = rows[1]
    order, whole = np.random.default_rng(0).permutation(len(test)), fitted.predict(test)
    np.testing.assert_allclose(fitted.predict(test.frame.iloc[order]), whole[order], atol=1e-5)
    np.testing.assert_allclose(fitted.predict(test.frame[3:4]), whole[3:4], atol=1e-5)
    assert fitted.predict(test.frame[:0]).shape == (0,)
    for table in (pl.from_pandas(test.frame), pa.Table.from_pandas(test.frame)):
        np.testing.assert_array_equal(fitted.predict(table), whole)


@with_tags
def test_no_rows_to_learn_from_is_an_error(name, rows):
    with pytest.raises(InputError, match="no rows"):
        MAKERS[name]().fit(rows[0].take(slice(0)))


@with_tags
def test_inputs_are_left_unchanged(name, rows):
    before = [data.fingerprint() for data in rows]
    model = MAKERS[name]()
    settings = model.get_params()
    model.fit(rows[0]).predict(rows[1])
    assert [data.fingerprint() for data in rows] == before
    assert model.get_params() == settings


@with_tags
def test_ids_are_the_same_however_they_are_typed(fitted, rows):
    frame = rows[1].frame
    for kind in (str, float, "category", object):
        np.testing.assert_array_equal(fitted.predict(frame.astype({"user": kind, "item": kind})), fitted.predict(frame))


@with_tags
def test_renaming_ids_changes_no_prediction(name, fitted, rows):
    def renamed(table):
        roles = [] if table is None else [role for role in ("user", "item") if role in table]
        return table if not roles else table.assign(**{role: "00" + (999 - table[role]).astype(str) for role in roles})

    train, test = rows
    other = Dataset(
        renamed(train.frame), renamed(train.users), renamed(train.items), context=list(train.schema.kinds("context"))
    )
    np.testing.assert_array_equal(MAKERS[name]().fit(other).predict(renamed(test.frame)), fitted.predict(test))


@every_model
def test_unknown_ids_get_sensible_predictions_and_are_counted(fitted, rows):
    train, test = rows
    frame = test.frame.assign(item=np.where(np.arange(len(test)) < 100, -5, test.frame["item"]))
    predictions = fitted.predict(frame)
    assert abs(predictions[:100].mean() - train.y.mean()) < 0.4
    assert evaluate(fitted, frame)["cold_rows"] == 100
    with pytest.warns(DataWarning, match="swapped"):
        assert np.isfinite(fitted.predict(frame.assign(user="x", item="y"))).all()


@every_model
def test_nothing_of_the_test_rows_reaches_the_model(name, ratings):
    frame = pd.concat([part.frame for part in ratings], ignore_index=True)
    is_test = np.arange(len(frame)) >= len(ratings[0])
    changed = frame.copy()
    changed.loc[is_test, ["rating", "timestamp", "item"]] = [1.5, 7, 12345]
    fits = [
        QUICK[name]().fit(Dataset(rows, ratings[0].users, ratings[0].items, context=["device"]).take(~is_test))
        for rows in (frame, changed)
    ]
    np.testing.assert_array_equal(fits[0].predict(frame), fits[1].predict(frame))


@every_model
def test_recommend_agrees_with_predict(name, fitted, rows):
    train, context = rows[0], {"device": "tv"}
    lists = fitted.recommend([3, 70, "new user"], n=5, context=context, order="prediction")
    assert lists["rank"].tolist() == [1, 2, 3, 4, 5] * 3
    assert lists["basis"].tolist() == ["ratings"] * 10 + ["popular"] * 5
    assert lists["title"].tolist() == [f"Synthetic film {item}" for item in lists["item"]]
    for user, top in lists.groupby("user", sort=False):
        unseen = np.setdiff1d(train.frame["item"], train.frame["item"][train.frame["user"] == user])
        expected = pd.Series(fitted.predict(pd.DataFrame({"user": user, "item": unseen, **context})), unseen)
        np.testing.assert_allclose(top["score"], expected[top["item"]], atol=1e-5)
        np.testing.assert_allclose(top["score"], expected.nlargest(5), atol=1e-5)


@every_model
def test_recommend_honours_candidates_and_exclusions_without_padding(fitted, rows):
    train = rows[0].frame
    seen = train["item"][train["user"] == 70].tolist()
    a, b, c, d = np.setdiff1d(train["item"], seen)[:4].tolist()
    assert set(fitted.recommend(70, 10, candidates=[*seen, a, b, c, c])["item"]) == {a, b, c}
    assert set(fitted.recommend("70", 10, candidates=[a, b, c, d], exclude=[b, "nonsense"])["item"]) == {a, c, d}
    assert set(
        fitted.recommend(70, candidates=[a, b], exclude=pd.DataFrame({"user": [70, 1], "item": [a, b]}))["item"]
    ) == {b}
    assert len(fitted.recommend(70, 1000, exclude_seen=False)) == train["item"].nunique()
    assert fitted.recommend([], 5).empty
    with pytest.warns(DataWarning, match="every list is empty: there are no candidates"):
        assert fitted.recommend(70, candidates=[]).empty
    assert train["item"].value_counts()[fitted.recommend(70, min_ratings=30)["item"]].min() >= 30


@every_model
@pytest.mark.parametrize(("user", "item"), [(3, 5), ("new user", 5), (3, "new item")])
def test_explanations_add_up_to_the_raw_score(fitted, rows, user, item):
    context = {"device": "tv", "timestamp": int(rows[0].frame.query("user == 3")["timestamp"].iloc[0])}
    raw = fitted.predict(pd.DataFrame([{"user": user, "item": item, **context}]), point="raw")[0]
    assert fitted.explain(user, item, context=context)["contribution"].sum() == pytest.approx(raw, abs=1e-4)


def test_every_model_loads_in_a_new_process(ratings, tags, tmp_path):
    models = {
        name: make().set_params(seed=4).fit((tags if name == "pitf" else ratings)[0]) for name, make in MAKERS.items()
    }
    for name, model in models.items():
        model.save(tmp_path / f"{name}.recsys")
        (tags if name == "pitf" else ratings)[1].frame.to_parquet(tmp_path / f"{name}.parquet")
    script = """
import sys, pathlib, numpy, recsys
for path in pathlib.Path(sys.argv[1]).glob("*.recsys"):
    numpy.save(path.with_suffix(".npy"), recsys.load_model(path).predict(path.with_suffix(".parquet")))
"""
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    for name, model in models.items():
        test, again = (tags if name == "pitf" else ratings)[1], load_model(tmp_path / f"{name}.recsys")
        np.testing.assert_array_equal(np.load(tmp_path / f"{name}.npy"), model.predict(test))
        assert again.get_params() == model.get_params()
        if name not in ("pitf", "ffm", "poly2") and type(model)._fold_in is not Predictor._fold_in:
            more = test.frame[:20].assign(user=np.repeat([1, 999], 10))
            np.testing.assert_array_equal(again.fold_in(more).predict(more), model.fold_in(more).predict(more))


DEGENERATE = {
    "two rows": {"user": [1, 2], "item": [1, 2], "rating": [4, 2]},
    "one user": {"user": 1, "item": range(5), "rating": [1, 2, 3, 4, 5]},
    "one pair": {"user": 1, "item": 1, "rating": [2, 5] * 150},
    "nearly constant": {"user": [1, 1, 2, 2], "item": [1, 2, 1, 2], "rating": [3, 3, 3, 3 + 1e-15]},
    "zero to one": {"user": [1, 1, 2, 2], "item": [1, 2, 1, 2], "rating": [0, 0.5, 1, 0]},
    "huge": {"user": [1, 1, 2, 2], "item": [1, 2, 1, 2], "rating": [-3e14, 1e14, 2e9, 7.5]},
}


@every_model
@pytest.mark.parametrize("case", DEGENERATE)
def test_degenerate_data_gives_predictions_within_the_scale(name, case):
    frame = pd.DataFrame(DEGENERATE[case])
    model = QUICK[name]()
    model.set_params(**{"reg": None} if hasattr(model, "reg") else {})
    model.fit(Dataset(frame, users=pd.DataFrame({"user": [], "age": []})))
    asked = pd.DataFrame({"user": [1, 1, 9], "item": [1, 9, 1]})
    for predictions in (model.predict(asked), model.predict(asked, "median"), model.recommend(9)["score"]):
        assert frame["rating"].min() <= min(predictions) <= max(predictions) <= frame["rating"].max()


@every_model
@settings(max_examples=8)
@given(
    st.lists(
        st.tuples(
            st.integers(0, 4),
            st.sampled_from("abc"),
            st.floats(-9, 9, width=16),
            st.integers(0, 10**6),
            st.sampled_from(["x", "y", None]),
        ),
        min_size=2,
        max_size=25,
    ).filter(lambda cells: len({rating for _, _, rating, _, _ in cells}) > 1)
)
def test_any_small_table_gives_finite_predictions(name, cells):
    frame = pd.DataFrame(cells, columns=["user", "item", "rating", "timestamp", "mood"])
    scale = frame["rating"].min(), frame["rating"].max()  # declared, or an outlier may be refused as a marker
    predictions = QUICK[name]().fit(Dataset(frame, context=["mood"], scale=scale)).predict(frame)
    assert frame["rating"].min() <= predictions.min() <= predictions.max() <= frame["rating"].max()


@pytest.mark.parametrize("name", WITH_FEATURES)
def test_side_tables_are_joined_by_id_and_kept(name, fitted, ratings):
    train, test = ratings
    users = pd.concat(
        [
            train.users.sample(frac=1, random_state=0),
            train.users[:3],
            pd.DataFrame({"user": [500], "age": 999, "group": "Z"}),
        ]
    )
    other = QUICK[name]().fit(Dataset(train.frame, users.astype({"user": str}), train.items[::-1], context=["device"]))
    np.testing.assert_array_equal(other.predict(test.frame), fitted.predict(test))
    assert {"user=3", "group=A", "genres=Drama", "device=tv"} <= set(fitted.feature_names_)
    assert not any("title" in feature for feature in fitted.feature_names_)


@with_tags
def test_bad_settings_are_refused_before_any_work(name):
    with pytest.raises(InputError, match="did you mean 'threads'"):
        type(MAKERS[name]())(thread=2)
    for wrong in ({"seed": -1}, {"threads": 0}, {"seed": 1.5}, {"threads": True}, {"seed": "1"}):
        with pytest.raises(InputError, match="must be a whole number"):
            MAKERS[name]().set_params(**wrong).fit("no such file")
