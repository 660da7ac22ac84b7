"""A column that gives the click away is refused, unless the caller chose it by name."""

import numpy as np
import pandas as pd
import pytest

import recsys
from recsys import FFM, FM, MF, Dataset, DataWarning, InputError, Poly2
from recsys.encoding.convert import convert

QUICK = {"epochs": 1, "reg": 0.01}
GIVEAWAYS = {
    "a word": lambda click, noise: np.where(click, "shop", "none shown"),
    "a number that is otherwise 0": lambda click, noise: click * (1 + noise),
    "a score": lambda click, noise: click + noise,
    "an order's code": lambda click, noise: np.where(click, np.char.add("o", noise.astype(str)), None),
    "a date": lambda click, noise: pd.to_datetime(np.where(click, 1.6e9 + 1e7 * noise, np.nan).round(), unit="s"),
    "a list": lambda click, noise: np.char.add(np.where(click, "cart|", "exit|"), (noise * 9).astype(int).astype(str)),
    "nearly always": lambda click, noise: np.where(click & (noise > 0.01), "yes please", "no thanks"),
}


def impressions(rows=3000, rate=0.2, giveaway="a word"):
    rng = np.random.default_rng(0)
    click = rng.random(rows) < rate
    ids = {"user": rng.integers(100, size=rows), "item": rng.integers(50, size=rows)}
    after = GIVEAWAYS[giveaway](click, rng.random(rows))
    return pd.DataFrame({**ids, "click": click, "site": rng.choice(list("abc"), rows), "after": after})


def refusal(column="after", option="context option"):
    return pytest.raises(InputError, match=f"'{column}' alone gives away the target.* {option}")


@pytest.mark.parametrize("giveaway", GIVEAWAYS)
@pytest.mark.parametrize(("rows", "rate"), [(3000, 0.2), (3000, 0.9), (60_000, 0.002)])
def test_a_giveaway_is_refused_however_rare_the_clicks(giveaway, rows, rate):
    with refusal():
        FFM(hash_size=4).fit(impressions(rows, rate, giveaway))


@pytest.mark.parametrize("model", [FM, FFM, Poly2])
def test_every_way_to_fit_refuses_it(model):
    frame = impressions().drop(columns="site")
    with refusal():
        model().fit(frame)
    with refusal():
        model().fit(frame.drop(columns="click"), frame["click"])
    with refusal():
        model().fit(Dataset(impressions(giveaway="a score"), types={"after": "real"}))


def test_a_stream_is_judged_on_all_its_chunks(tmp_path):
    impressions().sort_values("click").to_csv(tmp_path / "log.csv", index=False)
    with refusal():
        FFM().fit(recsys.stream(tmp_path / "log.csv", chunk_bytes=2000))
    FFM(**QUICK).fit(recsys.stream(tmp_path / "log.csv", chunk_bytes=2000, context=["after"]))


def test_a_column_that_is_named_or_unused_is_allowed():
    train, test = Dataset(impressions(), context=["site", "after"]).split()
    assert recsys.evaluate(FFM(**QUICK).fit(train), test)["auc"] == 1
    MF(**QUICK).fit(impressions())


def test_a_strong_predictor_is_allowed():
    frame = impressions()
    flipped = np.random.default_rng(1).random(len(frame)) < 0.05
    FFM(**QUICK).fit(frame.assign(after=frame["click"] ^ flipped))


def test_a_side_column_is_chosen_by_its_type():
    frame = impressions().assign(user=range(3000))
    tables = frame[["user", "item", "click"]], frame[["user", "after"]]
    with refusal(option="types"):
        FM().fit(Dataset(*tables))
    FFM(**QUICK).fit(Dataset(*tables, types={"after": "category"}))


def test_a_time_that_only_clicks_have_is_refused():
    with refusal("date", option="time=False"):
        FFM().fit(impressions(giveaway="a date").rename(columns={"after": "date"}))


def test_sparse_text_is_checked_while_its_columns_have_names(tmp_path):
    with refusal():
        convert(Dataset(impressions()), tmp_path / "log.libffm")
    convert(Dataset(impressions(), context=["after"]), tmp_path / "log.libffm")
    with pytest.warns(DataWarning, match="'field2' alone gives away"):
        FFM(**QUICK).fit(tmp_path / "log.libffm")


def test_a_study_refuses_it_before_any_cell(tmp_path):
    with refusal():
        recsys.studies.ablation(impressions(), out=tmp_path / "study")
    assert not (tmp_path / "study").exists()


@pytest.mark.filterwarnings("error::recsys.DataWarning")
@pytest.mark.parametrize("name", ["avazu-20k/train.csv", "criteo-10k/train.txt", "frappe-libfm/frappe.test.libfm"])
def test_public_click_logs_have_no_giveaway(real, name):
    FFM(**QUICK).fit(real(name))


def test_every_call_of_partial_fit_is_checked():
    rows = pd.DataFrame({"ad": np.arange(400) % 7, "click": np.arange(400) % 2})
    rows["dwell"] = 5 * rows["click"]
    model = recsys.FM(solver="sgd").partial_fit(rows[:10])
    with pytest.raises(recsys.InputError, match="'dwell' alone gives away"):
        model.partial_fit(rows[10:])
