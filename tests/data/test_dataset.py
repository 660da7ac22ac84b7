import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recsys
from recsys import FM, Baseline, Dataset, InputError
from recsys.data.ids import Vocabulary
from recsys.encoding.features import Features

FRAME = pd.DataFrame(
    {
        "userId": [1, 1, 2],
        "Movie_ID": ["a", "b", "a"],
        "Rating": [4, 0, 2.5],
        "review": ["good", "bad", "fine"],
        "device": ["tv", None, "tv"],
    }
)


def test_usual_spellings_are_recognised_and_further_columns_left_out():
    data = Dataset(FRAME, context=["Device"])
    assert list(data.frame) == ["user", "item", "rating", "device"]
    summary = data.describe()
    assert (summary["density"], summary["scale"], summary["left_out"]) == (
        0.75,
        [0, 4],
        {"review": "not named as context"},
    )
    assert repr(data) == "<Dataset table: 3 rows, 2 users, 2 items, with device>"
    assert Dataset(FRAME, scale=(0, 5)).describe()["scale"] == [0, 5]


def test_a_click_table_uses_every_column_but_row_ids():
    n = np.arange(100)
    data = Dataset(
        {"id": n, "session": [f"s{i}" for i in n], "site": n % 3, "price": n * 1.37, "tags": "a|b", "click": n % 2}
    )
    assert data.schema.kinds("context") == {"site": "number", "price": "number", "tags": "multi"}
    assert set(data.schema.left_out) == {"id", "session"}
    assert not Dataset(FRAME.assign(Rating=[1, 0, 1])).feature_columns


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"Rating": [4, None, 2]}, {}, "row 2, column 'Rating': an empty value"),
        ({"Rating": [4, 3, np.inf]}, {}, "row 3, column 'Rating': inf"),
        ({"Rating": ["4", "good", "2"]}, {}, "row 2, column 'Rating': 'good'"),
        ({"userId": [1, None, 2]}, {}, "row 2, column 'userId'"),
        ({"stars": 1}, {}, "'Rating' and 'stars' could each be the target"),
        ({"w": [1, -1, 1]}, {"weight": "w"}, "row 2, column 'w': -1"),
        ({}, {"context": ["devise"]}, "did you mean 'device'"),
        ({}, {"context": ["Rating"]}, "cannot be context"),
        ({}, {"types": {"device": "categry"}}, "did you mean 'category'"),
        ({}, {"scale": (1, 5)}, "row 2.*outside the declared scale"),
        ({}, {"users": pd.DataFrame({"user": [1, "1"], "age": [20, 30]})}, "two different rows"),
        ({}, {"items": pd.DataFrame({"film": ["a"]})}, "key column"),
    ],
)
def test_bad_tables_are_refused_with_the_cause(change, options, message):
    with pytest.raises(InputError, match=message):
        Dataset(FRAME.assign(**change), **options)


def test_a_dataset_and_the_callers_tables_never_change_each_other():
    rows = FRAME.assign(date=["13/01/2020", None, "14/01/2020 10:00"])
    users = pd.DataFrame({"userId": [1, 2, 2], "likes": ["a|b", None, None]})
    rows_before, users_before = rows.copy(), users.copy()
    data = Dataset(rows, users, context=["device"])
    assert data.describe()["columns"][-1]["missing"] == 1
    pd.testing.assert_frame_equal(rows, rows_before)
    pd.testing.assert_frame_equal(users, users_before)

    fingerprint = data.fingerprint()
    rows.loc[0, ["userId", "Rating", "device"]] = [9, 1.0, "phone"]
    users.loc[0, "likes"] = "c"
    assert data.fingerprint() == fingerprint


def test_named_folds_belong_to_the_whole_dataset():
    data = Dataset(FRAME).with_folds({"a": lambda rows: ([2, 0], [1])})
    train, test = data.fold("a")
    assert train.y.tolist() == [2.5, 4]
    assert test.y.tolist() == [0]
    with pytest.raises(InputError, match="no published folds"):
        train.fold("a")


def test_ids():
    ids, codes = Vocabulary.learn(pd.Series(["007", 7, "NA", 7.0, "7", "12345678901234567890"], dtype=object))
    assert codes.tolist() == [0, 1, 2, 1, 1, 3]
    assert ids.find([12345678901234567890, 12345678901234567891, " 7", None]).tolist() == [3, -1, 1, -1]
    lists = Baseline().fit({"user": [1, 2], "item": ["007", 7], "rating": [1, 2]}).recommend([1, "2"])
    assert lists[["user", "item"]].to_numpy().tolist() == [[1, 7], ["2", "007"]]


def encoded(train, test, kind):
    schema = Dataset(FRAME).schema
    features = Features.learn(pd.DataFrame({"x": train}), {"x": kind}, schema)[0]
    rows = features.encode(pd.DataFrame({"x": test}), schema).scipy(len(features)).toarray()
    return [
        {name: round(float(value), 3) for name, value in zip(features.names(), row, strict=True) if value}
        for row in rows
    ]


def test_each_kind_of_feature():
    assert encoded(["a", None], ["a", "NA", "new"], "category") == [{"x=a": 1}, {"x=(missing)": 1}, {}]
    assert (
        encoded(["a|b"], ["b| a|a", "b"], "multi")
        == encoded([["a", "b"]], [("b", "a"), {"b"}], "multi")
        == [{"x=a": 0.707, "x=b": 0.707}, {"x=b": 1}]
    )
    assert encoded(np.arange(30.0), [-5, 10, 99, np.nan], "number") == [
        {"x=[-inf, 10)": 1},
        {"x=[10, 20)": 1},
        {"x=[20, inf)": 1},
        {},
    ]
    assert encoded([1, 3, None], [4, None], "real") == [{"x": 2}, {"x=(missing)": 1}]
    assert encoded(["2020-01-01", "2021-06-01"] * 3, ["31/12/2020", "13/06/2021"], "date") == [
        {"x=[-inf, 2021-06-01)": 1},
        {"x=[2021-06-01, inf)": 1},
    ]


def test_categories_match_however_they_are_typed():
    assert encoded(["Café TV"], ["CAFE\u0301\u00a0tv "], "category") == [{"x=Café TV": 1}]
    assert encoded(["Drama|crime", "drama"], ["DRAMA|drama"], "multi") == [{"x=Drama": 1}]
    assert Vocabulary.learn(["Am\u00e9lie", "Ame\u0301lie", "am\u00e9lie"])[1].tolist() == [0, 0, 1]


def test_a_stray_word_or_a_missing_id_column_does_not_change_the_model_silently():
    users = pd.DataFrame({"user": range(40), "age": [*map(str, range(39)), "about 30"]})
    with pytest.raises(InputError, match="row 40, column 'age': 'about 30' stands among numbers"):
        Dataset(FRAME, users)
    with pytest.raises(InputError, match="no item column beside 'userId'"):
        Dataset(FRAME.rename(columns={"Movie_ID": "film"}))


def test_bins_come_from_the_training_entities_alone(ratings):
    train = ratings[0]
    outsiders = pd.DataFrame({"user": np.arange(1000, 1500), "age": 500, "group": "Z"})
    names = [
        FM(epochs=2).fit(Dataset(train.frame, users)).feature_names_
        for users in (train.users, pd.concat([train.users, outsiders]))
    ]
    assert names[0] == names[1]


@pytest.fixture(scope="module")
def repeats():
    frame = recsys.synthetic(40, 30, 600).frame
    frame = pd.concat([frame, frame[:300].assign(timestamp=frame["timestamp"][:300] + 5)], ignore_index=True)
    return Dataset(frame.assign(w=frame.index + 1), weight="w")


@given(st.sampled_from(["random", "pair", "time", "last", "user", "item"]), st.integers(0, 99))
def test_splits(repeats, by, seed):
    train, test = (part.frame for part in repeats.split(0.25, by=by, seed=seed))
    whole = pd.concat([train, test]).sort_values("weight", ignore_index=True)
    pd.testing.assert_frame_equal(whole, repeats.frame)
    assert 0.18 < len(test) / len(whole) < 0.32
    if by == "time":
        assert train["timestamp"].max() < test["timestamp"].min()
    elif by == "last":
        first = test.groupby("user")["timestamp"].min()
        assert (train.groupby("user")["timestamp"].max()[first.index] <= first).all()
    else:
        assert train.merge(test, on=[by] if by in ("user", "item") else ["user", "item"]).empty


def test_folds_and_leave_last_out(repeats):
    folds = list(repeats.kfold(4))
    assert sorted(np.concatenate([test.weights for _, test in folds])) == repeats.weights.tolist()
    assert all(train.frame.merge(test.frame, on=["user", "item"]).empty for train, test in folds)
    assert repeats.split(1, by="last")[1].frame["user"].value_counts().tolist() == [1] * 40
    with pytest.raises(InputError, match="needs a time column"):
        repeats.without("timestamp").split(by="time")


def test_synthetic_data_is_seeded_skewed_and_labelled():
    data = recsys.synthetic(500, 300, 10_000, seed=3)
    assert (
        data.fingerprint()
        == recsys.synthetic(500, 300, 10_000, seed=3).fingerprint()
        != recsys.synthetic(500, 300, 10_000).fingerprint()
    )
    assert (len(data), data.describe()["repeated_pairs"]) == (10_000, 0)
    assert data.frame["item"].value_counts()[:30].sum() > 3500
    assert all(
        "synthetic" in repr(each)
        for each in (data, *data.split(), recsys.synthetic_clicks(10), recsys.synthetic_tags())
    )
    assert len(recsys.synthetic(5, 4, 20)) == 20


@pytest.mark.parametrize("repeats", [0, 1])
def test_many_pairs_are_counted_with_and_without_a_late_repeat(repeats):
    user = np.append(np.arange(60_000), np.zeros(repeats, int))
    assert recsys.Dataset(pd.DataFrame({"user": user, "item": user % 7})).describe()["repeated_pairs"] == repeats


@pytest.mark.parametrize("spelling", [" 7 ", "7.0", "7\N{NO-BREAK SPACE}", 7])
def test_one_odd_spelling_among_text_ids_is_the_same_id(spelling):
    users = pd.Series(["a", "7", spelling], dtype=object)
    assert recsys.Dataset(pd.DataFrame({"user": users, "item": [1, 2, 3]})).describe()["users"] == 2
