"""The commands of a shop: baskets, rules, stock files, similar items, folding in and vectors."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recsys

SAMPLES = Path(__file__).parents[2] / "datasets/samples"
PRODUCTS = pd.read_csv(SAMPLES / "products.csv", index_col="product_id")


@pytest.fixture(scope="module")
def model():
    return recsys.EASE(reg=20).fit(recsys.load(SAMPLES / "orders.csv", items=SAMPLES / "products.csv"))


@pytest.fixture
def call(model, tmp_path, monkeypatch, run_command):
    """Run a command among the samples and the model `m`, and return what it printed."""
    monkeypatch.chdir(shutil.copytree(SAMPLES, tmp_path / "shop"))
    model.save("m")
    Path("stock.txt").write_text("3\n4\n5\n6\n")
    Path("pairs.csv").write_text("customer_id,product_id\n7,3\n8,4\n8,5\n")
    return run_command


@pytest.fixture
def listed(call):
    """Run a command, and return one column of its rows, as text."""
    return lambda command, column="item": [str(row[column]) for row in json.loads(call(f"{command} --json").out)]


def test_a_basket_is_the_librarys(listed, model):
    expected = model.recommend_for([1, 2, 9], n=4)["item"].astype(str).tolist()
    Path("basket.txt").write_text("2\n9\n")
    assert listed("recommend m --basket 1,2,9 -n 4") == expected
    assert listed("recommend m --basket 1 --basket basket.txt -n 4") == expected
    assert listed("recommend m --basket '' -n 1", "basis") == ["popular"]


@pytest.mark.parametrize(
    ("rules", "query"),
    [
        ("--where category=Toys,Pets", "category in ['Toys', 'Pets']"),
        ("--where category=Toys --where category=pets", "category in ['Toys', 'Pets']"),
        ("--where price=..7.16", "price <= 7.16"),
        ("--where price=14.03..19.8 --where 'brand=Brand 4'", "14.03 <= price <= 19.8 and brand == 'Brand 4'"),
        ("--where price=30..", "price >= 30"),
        ("--candidates stock.txt,9 --exclude 4", "product_id in [3, 5, 6, 9]"),
        ("--candidates 1,2 --candidates 3 --exclude stock.txt", "product_id in [1, 2]"),
    ],
)
def test_rules_leave_exactly_the_allowed_items(listed, rules, query):
    allowed = set(PRODUCTS.query(query).index.astype(str))
    assert allowed
    assert set(listed(f"recommend m --user 7 -n 80 --include-seen {rules}")) == allowed


def test_a_cap_keeps_each_brands_best(listed):
    ranked = PRODUCTS.loc[list(map(int, listed("recommend m --user 7 -n 80")))]
    expected = ranked.groupby("brand").head(2).index[:12].astype(str).tolist()
    assert listed("recommend m --user 7 -n 12 --max-per brand=2") == expected


def test_pairs_give_each_user_their_own(call):
    rows = json.loads(call("recommend m --candidates pairs.csv --include-seen --json").out)
    assert {(row["user"], row["item"]) for row in rows} == {(7, 3), (8, 4), (8, 5)}


def test_similar_takes_the_rules_and_new_items(call, listed, model):
    expected = model.similar_items([1, 2], 3, where={"price": (None, 20)}, exclude=[3, 4, 5, 6], max_per={"brand": 1})
    call("similar m --item 1,2 -n 3 --where price=..20 --exclude stock.txt --max-per brand=1 -o near.csv")
    assert pd.read_csv("near.csv")["similar"].tolist() == expected["similar"].tolist()
    Path("new.csv").write_text("product_id,name,category\n900,Kite,Toys\n")
    nearest = listed("similar m --item 900 --items new.csv -n 3", "similar")
    assert PRODUCTS.loc[list(map(int, nearest)), "category"].tolist() == ["Toys"] * 3


def test_odd_ids_and_values_stay_text(call, listed):
    items = ["a,b", "notes.txt", "=1+1", "c"]
    pd.DataFrame({"user": [1, 1, 2, 2], "item": items}).to_csv("odd.csv", index=False)
    shelves = {"item": items, "title": ["\x1b[2J", "b", "@cmd", "d"], "shelf": ["Tea, loose", "Tea", "1..2", "Coffee"]}
    pd.DataFrame(shelves).to_csv("shelves.csv", index=False)
    call("fit odd.csv --items shelves.csv --model popular -o odd")
    assert sorted(listed("recommend odd --user 3 --candidates a,b --candidates notes.txt")) == ["a,b", "notes.txt"]
    assert listed("recommend odd --user 3 --where 'shelf=Tea, loose'") == ["a,b"]
    row = call("recommend odd --user 3 --where shelf=1..2").out.splitlines()[1].split(",")
    assert (row[1], row[-1]) == ("'=1+1", "'@cmd")
    assert r"\x1b[2J" in call("similar odd --item notes.txt").out


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("--user 7 --where price=1000..", "none of the 80 items passes --where"),
        ("--user 7 --min-ratings 999", "the 999 users that --min-ratings asks for"),
        ("--basket 1 --candidates 1", "--include-seen keeps the seen"),
        ("--candidates stock.txt --exclude stock.txt", "all 4 allowed items are excluded"),
    ],
)
def test_empty_lists_say_why(call, options, reason):
    printed = call(f"recommend m {options} --json")
    assert json.loads(printed.out) == []
    assert reason in printed.err


@pytest.mark.parametrize(
    ("command", "code", "message"),
    [
        ("recommend m --candidates absent.txt -o stock.txt", 1, "no such file: absent.txt"),
        ("recommend m --exclude 1,absent.csv", 1, "no such file: absent.csv"),
        ("recommend m --candidates stock.txt -o stock.txt", 1, "also an input"),
        ("recommend m --exclude pairs.csv --exclude 3", 2, "either items or (user, item) pairs"),
        ("recommend m --basket 1 --user 7", 2, "--basket is one visitor's"),
        ("recommend m --where brand!=Acme", 2, "is not like genres="),
        ("recommend m --where price<=20", 2, "is not like genres="),
        ("recommend m --where price=1.. --where price=..9", 2, "one range for price"),
        ("recommend m --where brand=a..b", 1, "a range needs numbers or dates"),
        ("recommend m --where prise=..9", 1, "did you mean 'price'"),
        ("recommend m --max-per brand=0", 2, "a whole number from 1"),
        ("similar m --user 7 --where price=..9", 2, "are for --item"),
        ("similar m --item stock.txt -o stock.txt", 1, "also an input"),
        ("fold-in m -o m", 2, "give DATA"),
        ("fold-in m products.csv -o m", 1, "lacks the user column"),
        ("fold-in m pairs.csv -o pairs.csv", 1, "also an input"),
        ("export m vectors", 1, "fit --model ials"),
    ],
)
def test_bad_input_changes_no_file(call, command, code, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in call(command, code).err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_fold_in_saves_what_the_library_folds(call, model):
    Path("today.csv").write_text("customer_id,product_id,created_at\n500,1,2021-08-27\n500,900,2021-08-27\n")
    Path("new.csv").write_text("product_id,name,category\n900,Kite,Toys\n")
    summary = json.loads(call("fold-in m today.csv --items new.csv -o m --json").out)
    assert summary == {"file": "m", "rows": 2, "new_users": 1, "new_items": 1}
    expected = model.fold_in("today.csv", items="new.csv").recommend([7, 500], 81)
    assert "Kite" in expected["title"].tolist()
    pd.testing.assert_frame_equal(recsys.load_model("m").recommend([7, 500], 81), expected)


def test_exported_vectors_give_the_scores(call):
    call("fit ratings.csv --model mf --solver als --rank 3 --reg 5 --epochs 3 -o mf")
    call("export mf vectors")
    users = pd.read_csv("vectors/user_vectors.csv", index_col="user")
    items = pd.read_csv("vectors/item_vectors.csv", index_col="item")
    rows = pd.read_csv("ratings.csv")
    assert (len(users), len(items)) == (rows["user"].nunique(), rows["item"].nunique())
    products = (users.loc[rows["user"]].to_numpy() * items.loc[rows["item"]].to_numpy()).sum(axis=1)
    np.testing.assert_allclose(products, recsys.load_model("mf").predict(rows, point="raw"), atol=1e-4)


def test_a_model_without_vectors_exports_its_parameters(call):
    call("fit clicks.csv --model lr --epochs 1 -o lr")
    assert json.loads(call("export lr out --json").out)["files"] == ["out/global.csv", "out/features.csv"]


def test_evaluate_judges_the_order_that_is_asked_for(call):
    train, test = recsys.load("ratings.csv").split(0.2)
    test.frame.to_csv("test.csv", index=False)
    baseline = recsys.Baseline().fit(train)
    baseline.save("baseline")
    judged = json.loads(call("evaluate baseline test.csv --order prediction --json").out)["top"]["model"]["ndcg"]
    assert judged == recsys.evaluate_ranking(baseline, test, order="prediction").loc["model", "ndcg"]
    assert judged != recsys.evaluate_ranking(baseline, test).loc["model", "ndcg"]
