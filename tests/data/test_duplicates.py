"""Copies of a row stay on one side of every split. Observations that merely look alike do not."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import recsys
from recsys import FFM, Dataset, Recommender
from recsys.models.ranking.recommender.holdout import hold_out


def doubled(frame):
    return pd.concat([frame, frame], ignore_index=True)


def straddling(train, test):
    return len(test.frame.merge(train.frame))


@pytest.fixture(scope="module")
def rated():
    return recsys.synthetic(60, 50, 1200).frame[["user", "item", "rating", "timestamp"]]


@pytest.fixture(scope="module")
def shown():
    """Clicks with no user and item, and with no two rows alike."""
    rng = np.random.default_rng(0)
    fields = {name: np.char.add(name, rng.integers(30, size=1500).astype(str)) for name in "abcd"}
    return pd.DataFrame({"click": rng.integers(2, size=1500), **fields}).drop_duplicates(list("abcd"))


@pytest.mark.parametrize("by", ["random", "pair", "time", "last", "user", "item"])
def test_a_doubled_table_splits_as_the_plain_one(rated, by):
    train, test = Dataset(doubled(rated)).split(0.2, by=by)
    assert straddling(train, test) == 0
    pd.testing.assert_frame_equal(test.frame, doubled(Dataset(rated).split(0.2, by=by)[1].frame))


def test_the_last_observation_is_held_out_with_its_copies():
    rows = [(1, "a", 2, 10), (1, "a", 5, 20), (2, "a", 3, 10), (2, "b", 4, 10), (2, "a", 3, 10), (2, "b", 4, 10)]
    rows += [(3, "a", 1, 10)] * 2
    _, test = Dataset(pd.DataFrame(rows, columns=["user", "item", "rating", "timestamp"])).split(1, by="last")
    assert test.frame[["user", "item", "rating"]].to_numpy().tolist() == [[1, "a", 5], [2, "b", 4], [2, "b", 4]]


def test_a_purchase_that_recurs_is_no_duplicate():
    train, test = Dataset({"user": 1, "item": "tea", "timestamp": [10, 20, 30]}).split(1, by="last")
    assert (len(train), len(test)) == (2, 1)


def test_copies_with_no_user_and_item_stay_together(shown):
    data = Dataset(doubled(shown))
    assert [straddling(*split) for split in [data.split(0.2), *data.kfold(3)]] == [0] * 4


def test_copies_of_sparse_rows_stay_together():
    X = sparse.random(300, 50, 0.2, format="csr", random_state=0)
    y = np.tile(np.arange(300), 2)
    train, test = Dataset.from_sparse(sparse.vstack([X, X]), y).split(0.2)
    assert len(test) == 120
    assert not set(train.y) & set(test.y)


@pytest.mark.parametrize("ads", [4, 800])
def test_impressions_that_look_alike_are_split(ads):
    rng = np.random.default_rng(0)
    ad = rng.integers(ads, size=4000)
    train, test = Dataset({"click": rng.random(4000) < 0.1, "slot_code": ad, "brand_code": ad // 2}).split(0.2)
    assert len(test) == 800
    assert test.frame["slot_code"].isin(train.frame["slot_code"]).mean() > 0.9


@pytest.mark.parametrize("streamed", [False, True])
def test_validation_rows_do_not_reward_learning_by_heart(shown, streamed, tmp_path):
    doubled(shown).to_csv(tmp_path / "clicks.csv", index=False)
    rows = recsys.stream(tmp_path / "clicks.csv", chunk_bytes=8000) if streamed else tmp_path / "clicks.csv"
    model = FFM(reg=1e-5, rank=16, hash_size=4096).fit(rows)
    assert model.trace_["validation"].min() > 0.68  # the clicks are coin tosses, whose log loss is 0.693


@pytest.mark.parametrize("horizon", ["next", "period", "none"])
def test_the_recommender_hides_an_event_with_its_duplicates(rated, horizon):
    log = Recommender(horizon=horizon).fit(doubled(rated)).state_.ensemble.log
    visible, queries, targets = hold_out(log, 0, np.random.default_rng(0))
    seen = visible.histories.pairs.scipy(log.items).toarray()
    assert len(targets.column) > 20
    assert not seen[queries.user[targets.row], targets.column].any()
