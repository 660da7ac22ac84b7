"""A guess about a column is right, or an error names the option that settles it."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import recsys
from recsys import FM, Baseline, Dataset, InputError

GENRES = ["Action", "Comedy", "Drama", "Music", "Space", "Slice of Life"]
DAYS = pd.Timestamp("2020-09-14") + pd.to_timedelta(np.arange(340), unit="D")


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    user, item = np.divmod(rng.choice(120 * 80, 4000, replace=False), 80)
    rating = 3.3 + rng.normal(0, 0.6, 120)[user] + rng.normal(0, 0.6, 80)[item] + rng.normal(0, 0.5, 4000)
    return pd.DataFrame({"user": user + 1, "item": item + 1, "rating": rating.round().clip(1, 5).astype(int)})


def described(data, column):
    return next(each for each in data.describe()["columns"] if each["column"] == column)


def with_item_column(rows, cells, **options):
    return Dataset(rows, items=pd.DataFrame({"item": range(1, len(cells) + 1), "x": cells}), **options)


# Dates


def times_of(cells, **options):
    return pd.to_datetime(Dataset({"user": 1, "item": 1, "date": cells}, **options).seconds, unit="s")


@pytest.mark.parametrize(
    "layout", ["%y-%m-%d", "%y/%m/%d", "%y.%m.%d", "%d-%m-%y", "%m/%d/%y", "%d%m%Y", "%m%d%Y", "%y%m%d", "%d%m%y"]
)
def test_days(layout):
    assert times_of(DAYS.strftime(layout)).tolist() == DAYS.tolist()


@pytest.mark.parametrize("layout", ["%m.%Y", "%m/%Y", "%m-%Y", "%Y/%m", "%Y.%m", "%b %Y", "%B %Y", "%Y%m"])
def test_months(layout):
    assert times_of(DAYS.strftime(layout)).tolist() == DAYS.to_period("M").to_timestamp().tolist()


@pytest.mark.parametrize(("layout", "stored_as"), [("%m.%Y", float), ("%d%m%Y", int), ("%y%m%d", int)])
def test_dates_that_pandas_took_for_numbers(layout, stored_as):
    text = DAYS.strftime(layout)
    assert times_of(text.astype(stored_as)).tolist() == pd.to_datetime(text, format=layout).tolist()


@pytest.mark.parametrize(
    ("layout", "days"), [("%y-%m-%d", 9), ("%y%m%d", 9), ("%m.%y", 340), ("%d.%m", 90), ("%m%Y", 340)]
)
def test_dates_with_two_readings_need_their_layout(layout, days):
    text = DAYS[:days].strftime(layout)
    with pytest.raises(InputError, match="set date_format"):
        times_of(text)
    assert times_of(text, date_format=layout).tolist() == pd.to_datetime(text, format=layout).tolist()


def test_a_mistyped_date_does_not_turn_the_others_round():
    with pytest.raises(InputError, match=r"row 341.*'31/02/21'"):
        times_of([*DAYS.strftime("%d/%m/%y"), "31/02/21"])


def test_counters_and_old_milliseconds_keep_their_size():
    for counter in (np.arange(1, 712), np.arange(100_000, 101_000), np.linspace(0.5, 11.5, 23)):
        np.testing.assert_array_equal(Dataset({"user": 1, "item": 1, "timestamp": counter}).seconds, counter)
    births = pd.to_datetime(["1950-05-01", "1970-01-15", "1971-06-01", "1999-01-01"]).as_unit("ms")
    assert times_of(births.astype(np.int64)).tolist() == births.tolist()
    assert times_of([1_600_000_000, 1_600_000_000_000]).nunique() == 1


def test_dates_among_features(rows):
    months = DAYS[::4].strftime("%m.%Y")
    assert described(with_item_column(rows, months), "x")["read_as"] == "%m.%Y"
    assert described(with_item_column(rows, np.linspace(1.2001, 1.2080, 80).round(4)), "x")["use"] == "number"
    with pytest.raises(InputError, match="'soon' stands among dates"):
        with_item_column(rows, ["soon", *DAYS[::4].strftime("%d/%m/%Y")])


# Numbers


@pytest.mark.parametrize("cells", [["$1,250.50", "-$3", "7"], ["1.250,50 €", "-3€", "7"]])
def test_prices_are_numbers(rows, cells):
    data = with_item_column(rows, cells)
    assert described(data, "x")["use"] == "number"
    assert data.schema.reading("item", "x").numbers(data.items["x"]).tolist() == [1250.5, -3, 7]


@pytest.mark.parametrize("cells", [["$", "$$", "$$$"], ["$5", "5 €", "£5"]])
def test_price_levels_and_mixed_currencies_are_categories(rows, cells):
    assert described(with_item_column(rows, cells), "x")["use"] == "category"


def test_a_point_beside_decimal_commas_needs_the_option():
    rows = {"user": 1, "item": [1, 2], "rating": ["3,5", "4"], "price": ["1.250", "980"]}
    with pytest.raises(InputError, match=r"'1\.250'.*'rating' has decimal commas; set decimal"):
        Dataset(rows, context="price")
    assert described(Dataset(rows, context="price", decimal=","), "price")["read_as"] == "decimal comma"


# Ids


@pytest.mark.parametrize(
    "names",
    [("ID_USER", "ID_ITEM"), ("user_idx", "item_id_encoded"), ("idUser", "productCode"), ("customer no", "SKU")],
)
def test_ids_are_recognised_by_the_words_of_their_names(rows, names):
    roles = Dataset(rows.set_axis([*names, "rating"], axis=1)).schema.roles
    assert (roles["user"], roles["item"]) == names


@pytest.mark.parametrize(
    "spell",
    [
        lambda X: X.set_axis(["student", "course"], axis=1),
        lambda X: X.set_axis(["student", "course"], axis=1) * 7919 % 100_003,
        lambda X: X.to_numpy(float) - 1,
        lambda X: np.c_[X.to_numpy(float) - 1, X.index % 3],
    ],
    ids=["unfamiliar names", "scattered", "an encoder's floats", "floats and a feature"],
)
def test_ids_are_not_binned(rows, spell):
    def error(X):
        predicted = FM(solver="als").fit(X[:3200], rows["rating"][:3200]).predict(X[3200:])
        return np.sqrt(np.mean((predicted - rows["rating"][3200:]) ** 2))

    pairs = rows[["user", "item"]]
    assert error(spell(pairs)) < 1.05 * error(pairs)


def test_whole_quantities_are_still_binned():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"a": rng.integers(0, 100, 5000), "b": rng.geometric(0.05, 5000), "age": rng.integers(0, 90, 5000)}
    )
    y = np.sin(X["a"] / 15) + np.log(X["b"]) + rng.normal(0, 1, 5000)
    assert set(Dataset(X.assign(y=y)).schema.kinds("context").values()) == {"number"}


def test_a_code_beside_the_user_and_the_item_is_told_from_a_users_trait(rows):
    rng = np.random.default_rng(2)
    store = rng.integers(0, 60, len(rows))
    rating = rows["rating"] + rng.normal(0, 0.5, 60)[store]
    data = Dataset(rows.assign(rating=rating, a=store, b=rows["user"] % 60), context=["a", "b"])
    assert data.schema.kinds("context") == {"a": "category", "b": "number"}


@pytest.mark.parametrize("library", ["polars", "arrow", "dict", "records"])
def test_large_ids_beside_a_gap_stay_apart(library):
    columns = {"user": [2**53 + 1, 2**53, None], "item": [1, 1, 1], "rating": [1, 5, 3]}
    make = {
        "polars": lambda: pytest.importorskip("polars").DataFrame(columns),
        "arrow": lambda: pa.table(columns),
        "dict": lambda: columns,
        "records": lambda: pa.table(columns).to_pylist(),
    }
    assert Dataset(make[library](), drop_incomplete=True).frame["user"].tolist() == [2**53 + 1, 2**53]


@pytest.mark.parametrize("ids", [np.array([2.0**53, 1]), np.array([2**24, 1], np.float32)])
def test_ids_that_a_float_has_rounded_are_refused(ids):
    with pytest.raises(InputError, match="too large for a float"):
        Dataset({"user": ids, "item": 1, "rating": 3})


def test_a_side_table_is_keyed_by_the_column_that_holds_the_ids(rows):
    items = pd.DataFrame({"id": range(1, 81), "artist": ["7", *(f"Band {number % 9}" for number in range(79))]})
    data = Dataset(rows.rename(columns={"item": "artist"}), items=items)
    assert data.items["item"].tolist() == list(range(1, 81))
    assert described(data, "id")["use"] == "key"
    model, new = FM(epochs=5).fit(data), {"id": [900, 901], "artist": ["Band 1", "Band 2"]}
    assert len(set(model.predict({"user": 1, "item": [900, 901]}, items=new))) == 2
    assert len(model.predict(data)) == len(rows)


def test_a_column_of_small_integers_is_not_taken_for_the_key(rows):
    ids = np.arange(1, 81)
    assert described(Dataset(rows, items={"id": ids, "artist": ids % 30 + 1}), "id")["use"] == "key"
    assert described(Dataset(rows, items={"id": ids, "movieId": ids[::-1]}), "movieId")["use"] == "key"
    with pytest.raises(InputError, match=r"'artist' and 'id' could each be.*set items_key"):
        Dataset(rows, items={"id": ids, "artist": ids[::-1]})
    with pytest.raises(InputError, match=r"two different rows.*set items_key"):
        Dataset(rows, items={"id": ids, "item": ids % 30 + 1})


def test_codes_in_a_side_table_are_told_from_quantities():
    rng = np.random.default_rng(3)
    maker, pages, noise = rng.integers(1, 60, (3, 600))
    item = rng.integers(0, 600, 9000)
    rating = rng.normal(0, 0.5, 60)[maker[item]] + pages[item] / 30 + rng.normal(0, 1, 9000)
    items = {"item": range(600), "maker": maker, "pages": pages, "noise": noise}
    data = Dataset({"user": rng.integers(0, 200, 9000), "item": item, "rating": rating}, items=items)
    assert data.schema.kinds("item") == {"maker": "category", "pages": "number", "noise": "number"}


def test_a_dict_is_no_id():
    with pytest.raises(InputError, match=r"row 2, column 'user'.*cannot be an id"):
        Dataset({"user": [1, {"id": 2}], "item": 1, "rating": 3})


def test_composed_and_decomposed_letters_spell_one_id():
    assert Dataset({"user": ["Zo\u00eb", "Zoe\u0308"], "item": 1, "rating": 3}).describe()["users"] == 1


def test_a_side_table_that_describes_no_row_is_refused(rows):
    with pytest.raises(InputError, match=r"none of the items.*set items_key"):
        Dataset(rows, items={"item": ["A1", "A2"], "year": [1990, 2000]})


# Targets


def rated(values):
    return {"user": 1, "item": np.arange(len(values)), "rating": values}


STARS = np.arange(400) % 5 + 1
JOKES = np.random.default_rng(0).uniform(-10, 10, 400).round(2)
PERCENT = np.arange(404) % 101


@pytest.mark.parametrize(
    ("ratings", "markers"),
    [
        *((STARS, [marker]) for marker in (-1, -9, -999, 9, 99, 999, -3, -100, 100, 32767)),
        (STARS, [-1, 98, 99]),
        (STARS / 2, [-1]),
        (np.arange(400) % 11, [-1]),
        (JOKES, [99]),
        (JOKES, [-99]),
        (PERCENT, [-1]),
        (PERCENT, [999]),
    ],
)
def test_a_marker_for_not_rated_is_refused(ratings, markers):
    rows = rated(np.r_[ratings, np.repeat(markers, 100)])
    with pytest.raises(InputError, match=f"set not_rated to {' and '.join(map(str, markers))},"):
        Dataset(rows)
    np.testing.assert_array_equal(Dataset(rows, not_rated=markers).y, ratings)
    assert len(Dataset(rows, scale=(-999, 99_999))) == len(rows["item"])


@pytest.mark.parametrize(
    "ratings",
    [
        JOKES,
        JOKES.round(),
        [-1, 0.7, 1.2, 1.3],
        [-2, 15, 16, 18],
        PERCENT,
        np.r_[np.random.default_rng(0).zipf(2.2, 400), 999],
        np.r_[np.random.default_rng(0).geometric(0.7, 400).clip(max=5), 9],
        *(np.tile(levels, 40) for levels in ([0, 1, 2, 3, 4, 5], [-1, 0, 1], [-1, 1, 2], [-2, -1, 0, 1, 2])),
        *(np.tile(levels, 40) for levels in ([1, 3, 9], [1, 2, 3, 10], [-1, 1, 3, 5], range(-1, 6), [0, 50, 99])),
    ],
)
def test_real_scales_and_counts_load(ratings):
    np.testing.assert_array_equal(Dataset(rated(ratings)).y, ratings)


@pytest.mark.parametrize("marker", [-1, 99, -999])
def test_a_marker_is_refused_in_a_few_rows(marker):
    with pytest.raises(InputError, match=f"set not_rated to {marker},"):
        Dataset(rated([4, 2, marker, 5, 3, 4]))


def test_a_marker_in_sparse_text_is_refused_or_dropped(tmp_path):
    path = tmp_path / "r.libfm"
    path.write_text("".join(f"{target} {row}:1\n" for row, target in enumerate([99, *STARS, 99])))
    with pytest.raises(InputError, match="set not_rated to 99"):
        recsys.load(path)
    data = recsys.load(path, not_rated=99)
    assert data.dropped == {"not rated": 2}
    np.testing.assert_array_equal(data.y, STARS)
    np.testing.assert_array_equal(data.matrix.keys[data.matrix.entries.column], np.arange(1, 401))
    chunks = recsys.stream(path, chunk_bytes=1000, not_rated=99).chunks()
    assert sum(chunk.matrix.entries.rows for chunk in chunks) == 400


def test_a_marker_is_refused_in_later_rows_too(rows, tmp_path):
    marked = rows.assign(rating=np.where(rows.index == 3900, -1, rows["rating"]))
    marked.to_csv(tmp_path / "r.csv", index=False)
    with pytest.raises(InputError, match="set not_rated to -1"):
        list(recsys.stream(tmp_path / "r.csv", chunk_bytes=10_000).chunks())
    with pytest.raises(InputError, match="set not_rated to -1"):
        recsys.evaluate(Baseline().fit(rows), marked)


@pytest.mark.parametrize("words", [("Y", "N"), ("t", "f"), ("Yes", "no")])
def test_a_target_in_words(words):
    assert Dataset({"user": 1, "item": [1, 2], "status": list(words)}, target="status").y.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("name", "target"),
    [("stars", lambda stars: stars), ("copy", lambda stars: stars.to_numpy()), ("stars", lambda stars: stars > 3)],
)
def test_a_target_left_in_the_features_is_refused(rows, name, target):
    with pytest.raises(InputError, match=f"column '{name}' of X holds the target"):
        FM(epochs=1).fit(rows.rename(columns={"rating": name}), target(rows["rating"]))


def test_a_copy_of_the_target_is_a_feature_only_by_name(rows):
    table = rows.set_axis(["pupil", "lesson", "rating"], axis=1).assign(final=rows["rating"])
    with pytest.raises(InputError, match=r"'final' holds the target.*context option"):
        Dataset(table)
    assert Dataset(table, context=["final"]).feature_columns == ["final"]


# Later chunks


def streamed(rows, tmp_path, first, later, **options):
    half = len(rows) // 2
    rows.assign(x=np.r_[np.resize(first, half), np.resize(later, half)]).to_csv(tmp_path / "r.csv", index=False)
    return list(recsys.stream(tmp_path / "r.csv", chunk_bytes=10_000, context="x", **options).chunks())


@pytest.mark.parametrize(
    ("first", "later", "kind"),
    [
        (["a", "b"], ["a|b", "b|c"], "multi"),
        (["12345", "22345"], ["01234", "02345"], "category"),
        (["1", "2"], ["red", "blue"], "category"),
    ],
)
def test_a_chunk_that_contradicts_the_first_is_refused(rows, tmp_path, first, later, kind):
    with pytest.raises(InputError, match=f"in the rows after .*'x' looks like the type '{kind}'.*types option"):
        streamed(rows, tmp_path, first, later)
    assert sum(map(len, streamed(rows, tmp_path, first, later, types={"x": kind}))) == len(rows)


def test_a_column_that_starts_after_the_first_chunk_needs_no_bins_or_is_refused(rows, tmp_path):
    for types in ({}, {"x": "number"}):
        with pytest.raises(InputError, match="'x' is empty in the first chunk"):
            streamed(rows, tmp_path, [""], ["1.5", "7"], types=types)
    assert streamed(rows, tmp_path, [""], ["red"], types={"x": "category"})[-1].frame["x"].iloc[-1] == "red"


@pytest.mark.parametrize(
    ("first", "later"), [(["a", "7"], ["7", "8"]), (["1", "2"], ["2.5", "n/a"]), (["a|b"], ["a"]), (["1"], ["?"])]
)
def test_a_chunk_that_fits_the_first_is_read(rows, tmp_path, first, later):
    assert sum(map(len, streamed(rows, tmp_path, first, later))) == len(rows)


# Lists


@pytest.mark.parametrize(
    "spell",
    [", ".join, ";".join, " / ".join, "|".join, str, lambda names: str(names.tolist()), lambda names: str(list(names))],
)
def test_lists_however_they_are_separated(rows, spell):
    rng = np.random.default_rng(1)
    cells = [spell(np.sort(rng.choice(GENRES, rng.integers(1, 4), replace=False))) for _ in range(80)]
    for types in ({}, {"x": "multi"}):
        names = FM(epochs=1).fit(with_item_column(rows, cells, types=types)).feature_names_
        assert {name.partition("x=")[2] for name in names if "x=" in name} == set(GENRES)


@pytest.mark.parametrize(
    "cells",
    [
        ["Foo | Bar Ltd", *(f"Maker {number % 7}" for number in range(79))],
        [f"Town {number % 20}, State {number % 4}" for number in range(80)],
        [f"Maker {number % 7}, Inc." for number in range(80)],
        ["1/2 GAL", "2 GAL", "2/1 GAL", "1 GAL"] * 20,
        ["AC/DC", "Earth, Wind & Fire", "Queen", "Abba"] * 20,
    ],
)
def test_punctuation_makes_no_list(rows, cells):
    assert described(with_item_column(rows, cells), "x")["use"] == "category"


def test_one_combination_of_values_that_occur_alone_is_a_list(rows):
    assert described(with_item_column(rows, ["Drama, Crime", "Crime", "Drama", "War"] * 20), "x")["use"] == "multi"


def test_a_list_column_may_be_empty_and_no_other_may_hold_lists(rows):
    assert described(with_item_column(rows, [None, None], types={"x": "multi"}), "x")["distinct"] == 0
    with pytest.raises(InputError, match=r"row 2, column 'x'.*holds several values"):
        with_item_column(rows, [1, [2, 3]], types={"x": "number"})


def test_a_day_and_its_clock_add_up_in_every_spelling():
    cells = ["14/09/2020", "14/09/2020 9:05", "15/09/2020, 9:05", "14/09/2020 11:30:15 PM", "14/09/2020 01:00 +0200"]
    data = recsys.Dataset(pd.DataFrame({"user": range(5), "item": range(5), "timestamp": cells}))
    midnight = pd.Timestamp("2020-09-14", tz="UTC").timestamp()
    assert (data.seconds - midnight).tolist() == [0, 32_700, 119_100, 84_615, -3600]
