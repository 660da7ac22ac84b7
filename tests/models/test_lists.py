"""What the lists of every model promise, whether it predicts ratings or only ranks."""

import warnings
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pandas as pd
import pytest

import recsys
from recsys import Dataset, DataWarning, InputError
from tests.reference import QUICK, RANKERS

MAKERS = QUICK | RANKERS
USERS = [1, 2, 3, "new user"]
EVERYTHING = 1000

every_model = pytest.mark.parametrize("name", MAKERS)


@cache
def shop():
    """Ratings of products that have a category, a brand and a price. Users like what they choose twice."""
    log = recsys.synthetic_events(80, 48, 1600)
    rows = log.frame.assign(rating=np.where(log.frame.duplicated(["user", "item"], keep=False), 5, 3))
    rows["rating"] += rows["item"] % 2 * (rows["rating"] < 5)
    return Dataset(rows[["user", "item", "rating", "timestamp"]], log.users, log.items)


@cache
def fitted(name):
    return MAKERS[name]().fit(shop())


def products():
    return shop().items.set_index("item")


def items_by_user(lists):
    return {user: own["item"].tolist() for user, own in lists.groupby("user", sort=False)}


def first_that_fit(items, groups_of, cap, n):
    """Go down a whole list, and take each item whose groups all have room."""
    taken, counts = [], Counter()
    for item in items:
        if len(taken) < n and all(counts[group] < cap for group in groups_of[item]):
            taken.append(item)
            counts.update(groups_of[item])
    return taken


@every_model
def test_a_filter_gives_the_best_of_the_allowed_items(name):
    model, table = fitted(name), products()
    categories = table["category"].unique()[:3].tolist()
    allowed = table.index[table["category"].isin(categories) & table["price"].between(5, 30)]
    lists = model.recommend(USERS, 4, where={"category": categories, "price": (5, 30)}, exclude_seen=False)
    whole = items_by_user(model.recommend(USERS, EVERYTHING, exclude_seen=False))
    assert items_by_user(lists) == {user: [i for i in whole[user] if i in allowed][:4] for user in USERS}


@every_model
def test_a_cap_passes_over_the_items_of_a_full_group(name):
    model, groups_of = fitted(name), products()["category"].map(lambda category: [category])
    whole = items_by_user(model.recommend(USERS, EVERYTHING))
    capped = items_by_user(model.recommend(USERS, 7, max_per={"category": 1}))
    assert capped == {user: first_that_fit(whole[user], groups_of, cap=1, n=7) for user in USERS}


@every_model
def test_a_table_of_candidates_gives_each_user_their_own(name):
    offers = pd.DataFrame({"user": [1, 1, 2, 2, 2], "item": [5, 6, 6, 7, 8]})
    lists = fitted(name).recommend(candidates=offers, exclude_seen=False)
    assert {user: sorted(items) for user, items in items_by_user(lists).items()} == {1: [5, 6], 2: [6, 7, 8]}


@every_model
@pytest.mark.parametrize("order", ["best", "prediction"])
def test_an_id_with_no_history_and_no_features_comes_last(name, order):
    with pytest.warns(DataWarning, match="'typo'"):
        lists = fitted(name).recommend(USERS, 50, candidates=["typo", *range(1, 49)], exclude_seen=False, order=order)
    assert lists.loc[lists["item"] == "typo", "rank"].tolist() == [49] * len(USERS)
    if name in RANKERS:
        assert all(own.is_monotonic_decreasing for _, own in lists.groupby("user", sort=False)["score"])


@pytest.mark.parametrize("name", [name for name in MAKERS if name != "popular"])
def test_a_basket_brings_what_its_items_users_chose(name):
    rng = np.random.default_rng(0)
    user, item = np.divmod(rng.permutation(120 * 40), 40)
    same_taste = user % 4 == item % 4
    rows = pd.DataFrame({"user": user, "item": item, "rating": rng.integers(2, 4, len(user)) + 2 * same_taste})
    model = MAKERS[name]().fit(rows[rng.random(len(rows)) < np.where(same_taste, 0.7, 0.05)])
    for taste in range(4):
        basket = [taste, taste + 4]
        listed = model.recommend_for(basket, 4)
        assert listed.columns.tolist() == ["item", "score", "rank", "basis"]
        assert listed["basis"].tolist() == ["basket"] * 4
        assert set(listed["item"]) <= set(range(taste + 8, 40, 4))


@pytest.mark.parametrize("name", QUICK)
def test_the_default_order_shows_predictions_but_favours_what_users_choose(name):
    model, context = fitted(name), {"timestamp": int(shop().frame["timestamp"].max())}
    lists = model.recommend(context=context)
    np.testing.assert_allclose(lists["score"], model.predict(lists[["user", "item"]].assign(**context)), atol=1e-5)
    users_of_item = shop().frame.groupby("item")["user"].nunique()
    by_prediction = model.recommend(context=context, order="prediction")
    assert users_of_item[lists["item"]].mean() > users_of_item[by_prediction["item"]].mean()


def test_the_default_order_passes_over_a_popular_item_that_its_users_dislike():
    user, item = np.divmod(np.arange(200), 4)
    rows = pd.DataFrame({"user": user, "item": item, "rating": np.array([4, 1, 5, 5])[item]})
    model = recsys.Baseline().fit(rows[(item < 2) | (user < np.where(item == 2, 30, 3))])
    assert model.recommend("new user")["item"].tolist()[:2] == [0, 2]


def test_a_click_model_lists_by_probability():
    rows = shop().frame.assign(click=shop().y == 5).drop(columns="rating")
    model = recsys.Baseline().fit(rows)
    pd.testing.assert_frame_equal(model.recommend(), model.recommend(order="prediction"))


@every_model
def test_a_basket_of_unknown_items_gets_a_new_users_list(name):
    with pytest.warns(DataWarning, match=r"'nothing'.*unknown"):
        listed = fitted(name).recommend_for(["nothing"], 5)
    pd.testing.assert_frame_equal(listed, fitted(name).recommend("new user", 5).drop(columns="user"))


@every_model
def test_similar_items_follow_the_rules(name):
    model, table = fitted(name), products()
    cheap = table.index[table["price"] <= 15]
    whole = model.similar_items(1, EVERYTHING)["similar"].tolist()
    allowed = [item for item in whole if item in cheap and item != 9]
    expected = first_that_fit(allowed, table["brand"].map(lambda brand: [brand]), cap=2, n=5)
    found = model.similar_items(1, 5, where={"price": (None, 15)}, max_per={"brand": 2}, exclude=9)
    assert 1 not in whole
    assert found["similar"].tolist() == expected != []
    assert found["title"].tolist() == table["title"][expected].tolist()


@every_model
def test_a_new_item_is_most_like_the_one_whose_row_it_has(name):
    twin = shop().items.query("item == 5").assign(item="new")
    assert fitted(name).similar_items("new", 1, items=twin)["similar"].tolist() == [5]
    assert fitted(name).similar_items(5, candidates=["new"], items=twin)["similar"].tolist() == ["new"]


@every_model
def test_requests_from_several_threads_agree_with_serial_ones(name):
    def ask(model, number):
        lists = (
            model.recommend(number, max_per={"brand": 2}),
            model.recommend_for([number]),
            model.similar_items(number),
        )
        return pd.concat(lists)

    fresh, numbers = MAKERS[name]().fit(shop()), range(1, 13)
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda number: ask(fresh, number), numbers))
    pd.testing.assert_frame_equal(pd.concat(together), pd.concat(ask(fitted(name), number) for number in numbers))


@every_model
def test_a_loaded_model_gives_the_same_lists(name, tmp_path):
    fitted(name).save(tmp_path / "model")
    loaded, rules = recsys.load_model(tmp_path / "model"), {"where": {"price": (5, None)}, "max_per": {"brand": 2}}
    for method, asked in (("recommend", USERS), ("recommend_for", [3, 11]), ("similar_items", [3, 11])):
        lists = (getattr(model, method)(asked, **rules) for model in (loaded, fitted(name)))
        pd.testing.assert_frame_equal(*lists)


@pytest.mark.parametrize("name", [name for name in MAKERS if name.startswith(("baseline", "mf", "fm", "ials", "bpr"))])
def test_the_dot_products_of_vectors_are_the_scores(name):
    model = fitted(name)
    users, items = model.vectors()
    lists = model.recommend(None, EVERYTHING, exclude_seen="mcmc" in name)  # a rated pair has a bias of its own
    dots = (users.loc[lists["user"]].to_numpy() * items.loc[lists["item"]].to_numpy()).sum(1)
    assert (users.index.name, items.index.name) == ("user", "item")
    if "mcmc" in name:
        assert np.corrcoef(dots, lists["score"])[0, 1] > 0.95
        assert np.abs(dots - lists["score"]).mean() < 0.1
    else:
        np.testing.assert_allclose(model._score_scale.clip(dots), lists["score"], atol=1e-4)


def test_a_model_with_no_vectors_says_which_have_them():
    with pytest.raises(InputError, match=r"EASE.*IALS"):
        fitted("ease").vectors()


def test_an_item_with_one_rater_is_not_similar_by_chance():
    frame = recsys.synthetic(150, 60, 4000).frame[["user", "item", "rating"]]
    rare = frame[:300].assign(item=1000 + np.arange(300))
    model = recsys.MF(rank=4, epochs=10, reg=0.05).fit(pd.concat([frame, rare]))
    assert (model.similar_items(frame["item"].value_counts().index[:20])["similar"] >= 1000).mean() < 0.01


FILMS = pd.DataFrame(
    {
        "film": list("abcde"),
        "genres": ["Comedy|Drama", "Drama", "Comedy", None, "Horror|Comedy"],
        "year": [1989, 1990, 1999, 2000, None],
        "added": ["2020-01-05", "2020-02-01", "2020-03-01", "2021-01-01", "2019-12-31"],
        "in stock": [True, False, True, True, False],
        "description": "Something long",
    }
)


@pytest.fixture(scope="module")
def films():
    """A model whose list for a new user is a, b, c, d, e."""
    log = pd.DataFrame([(user, item) for user in range(5) for item in "abcde"[: user + 1]], columns=["user", "film"])
    return recsys.Popular().fit(Dataset(log, item="film", items=FILMS))


def listed(model, **options):
    return "".join(model.recommend("new user", **options)["item"])


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"genres": "Comedy"}, "ace"),
        ({"Genres": " comedy"}, "ace"),
        ({"genres": ["Horror", "Drama"]}, "abe"),
        ({"genres": ("Horror", "Drama")}, "abe"),
        ({"year": 1990}, "b"),
        ({"year": "1990"}, "b"),
        ({"year": [1989, 2000]}, "ad"),
        ({"year": (1990, 1999)}, "bc"),
        ({"year": range(1990, 2000)}, "bc"),
        ({"year": (None, 1990)}, "ab"),
        ({"year": ("1999", None)}, "cd"),
        ({"added": ("2020-01-01", pd.Timestamp("2020-02-01"))}, "ab"),
        ({"in_stock": True, "genres": {"Comedy"}}, "ac"),
    ],
    ids=str,
)
def test_where_takes_values_lists_and_ranges(films, where, expected):
    assert listed(films, where=where) == expected


def test_an_item_counts_towards_each_of_its_groups_and_one_with_none_is_free(films):
    assert listed(films, max_per={"genres": 1}) == "ad"
    assert listed(films, max_per={"genres": 2}) == "abcd"
    assert listed(films, max_per={"genres": 2, "in stock": 2}) == "abc"


def test_item_rows_of_a_request_stand_in_for_the_stored_ones(films):
    today = pd.DataFrame({"film": ["a", "b"], "in stock": [False, True], "offer": ["yes", "no"]})
    assert listed(films, where={"in stock": True}, items=today) == "bcd"
    assert listed(films, where={"offer": "yes", "year": 1989}, items=today) == "a"
    assert listed(films, where={"in stock": True}) == "acd"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": {"genre": "Comedy"}}, "did you mean 'genres'"),
        ({"where": {"description": "x"}}, "unknown item column"),
        ({"where": "year > 1990"}, "must map columns"),
        ({"where": {"year": "> 1990"}}, "holds numbers"),
        ({"where": {"year": (2000, 1990)}}, "ends before it starts"),
        ({"where": {"year": lambda year: True}}, "must be a value"),
        ({"where": {"genres": (1, 2)}}, "holds text"),
        ({"max_per": {"genres": 0}}, "whole number from 1"),
        ({"candidates": "stock.txt"}, "stock.txt"),
    ],
)
def test_a_rule_that_makes_no_sense_is_refused(films, options, message):
    with pytest.raises(InputError, match=message):
        listed(films, **options)


@pytest.mark.parametrize(
    ("user", "options", "reason"),
    [
        (0, {"where": {"genres": "Comdy"}}, "did you mean 'Comedy'.*none of the 5 items passes where"),
        (0, {"min_ratings": 6}, "min_ratings=6"),
        (0, {"exclude": list("abcde")}, "all 5 allowed items are excluded"),
        (0, {"candidates": [(1, "e")]}, "table of candidates"),
        (4, {}, "seen already"),
    ],
)
def test_empty_lists_come_with_their_reason(films, user, options, reason):
    with pytest.warns(DataWarning) as caught:
        assert films.recommend(user, **options).empty
    assert pd.Series(" ".join(str(each.message) for each in caught)).str.contains(reason).all()


@pytest.mark.parametrize(
    "text",
    ["d\nb\n", "film\nd\nb\n", "In stock now\r\nd\r\nb\r\n", "price;Film\n3,5;d\n4,5;b\n", "new user,d\nnew user,b\n"],
)
def test_candidates_and_exclusions_may_be_files(films, text, tmp_path):
    path = tmp_path / "stock.lst"
    path.write_text(text, newline="")
    with warnings.catch_warnings(action="error"):
        assert listed(films, candidates=path) == listed(films, candidates=str(path)) == "bd"
        assert listed(films, exclude=path) == "ace"


@pytest.mark.parametrize("name", ["fm-als", "ials", "recommender"])
def test_a_table_for_a_rule_alone_may_name_a_new_item(name):
    stock = {"item": [5, 6, 999], "stock": [3, 0, 1]}
    lists = fitted(name).recommend(1, items=stock, where={"stock": (1, None)}, exclude_seen=False)
    assert lists["item"].tolist() == [5, 999]


def test_a_baskets_text_is_never_read_as_a_file(films, tmp_path):
    (tmp_path / "private.txt").write_text("a\n")
    with pytest.warns(DataWarning, match=r"private\.txt"):
        assert set(films.recommend_for(str(tmp_path / "private.txt"))["basis"]) == {"popular"}
