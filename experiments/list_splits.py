"""The train and test rows behind the figures for lists. The data sets are found under RECSYS_DATA.

With `validate`, the test rows are left out altogether, and the training rows are split again in the same way.
Defaults are chosen on those splits alone.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

import recsys
from experiments.splits import path

LIKED_FROM = 4  # stars


@dataclass(frozen=True)
class Split:
    train: recsys.Dataset
    relevant: pd.DataFrame  # distinct (user, item) pairs
    n: int = 10
    horizon: str | None = None
    exclude_seen: bool = True
    candidates: object = None

    @classmethod
    def of(cls, data, is_test, *, exclude_seen=True, **options):
        """Return the split in which the liked test rows of known users are relevant."""
        is_test = np.asarray(is_test)
        train, test = data.take(~is_test), data.frame[is_test]
        if "rating" in test:
            test = test[test["rating"] >= LIKED_FROM]
        relevant = test.loc[test["user"].isin(train.frame["user"]), ["user", "item"]].drop_duplicates()
        if exclude_seen:
            seen = pd.MultiIndex.from_frame(train.frame[["user", "item"]])
            relevant = relevant[~pd.MultiIndex.from_frame(relevant).isin(seen)]
        return cls(train, relevant, exclude_seen=exclude_seen, **options)

    def thinned(self, share=0.1):
        """Return the split with a random share of its training rows, judged on the users who still have some."""
        train = self.train.take(np.random.default_rng(0).random(len(self.train)) < share)
        return replace(self, train=train, relevant=self.relevant[self.relevant["user"].isin(train.frame["user"])])


def _random_split(data, is_test, validate, **options):
    if validate:
        data = data.take(~np.asarray(is_test))
        is_test = np.random.default_rng(1).random(len(data)) < 0.2
    return Split.of(data, is_test, **options)


def _movielens(name, *, times, sides):
    data = recsys.load(path(name))
    frame = data.frame if times else data.frame.drop(columns="timestamp")
    return recsys.Dataset(frame, data.users, data.items) if sides else recsys.Dataset(frame)


def ml_100k(validate=False, *, times=False, sides=True):
    """Fold u1 tests, which is the first 20,000 rows."""
    data = _movielens("ml-100k", times=times, sides=sides)
    return _random_split(data, np.arange(len(data)) < 20_000, validate)


def every_fifth_row(name, validate=False, *, times=False, sides=True):
    data = _movielens(name, times=times, sides=sides)
    return _random_split(data, np.arange(len(data)) % 5 == 0, validate)


def latest_tenth(name, validate=False):
    """The latest tenth of all ratings tests."""
    data = _movielens(name, times=True, sides=True)

    def is_late(data):
        return (data.frame["timestamp"].rank(pct=True) > 0.9).to_numpy()

    if validate:
        data = data.take(~is_late(data))
    return Split.of(data, is_late(data))


def new_items(validate=False):
    """All the ratings of every fifth film of 1M test, and lists are made of those films alone."""
    data = _movielens("ml-1m", times=False, sides=True)
    if validate:
        data = data.take((data.frame["item"] % 5 != 0).to_numpy())
    is_new = data.frame["item"] % 5 == int(validate)
    return Split.of(data, is_new, candidates=data.frame.loc[is_new, "item"].unique())


def next_item(validate=False, *, shuffle_ties=False):
    """Each user's last rating of 1M tests. Every rating is an event."""
    frame = recsys.load(path("ml-1m")).frame[["user", "item", "timestamp"]]
    if shuffle_ties:
        frame = frame.sample(frac=1, random_state=0)
    frame = frame.sort_values(["user", "timestamp"], kind="stable")
    steps_back = frame.groupby("user").cumcount(ascending=False) - int(validate)
    data = recsys.Dataset(frame[steps_back >= 0].reset_index(drop=True))
    return Split.of(data, steps_back[steps_back >= 0] == 0, horizon="next")


def sampled():
    """Each user's held-out film of 1M is ranked among 99 that were sampled by He et al. 2017."""
    train = pd.read_csv(path("ncf-ml-1m/ml-1m.train.rating.gz"), sep="\t", usecols=[0, 1], names=["user", "item"])
    lines = pd.read_csv(path("ncf-ml-1m/ml-1m.test.negative.gz"), sep="\t", header=None)
    held_out = lines.pop(0).str.extract(r",\s*(\d+)")[0].astype(int)
    items = np.column_stack([held_out, lines])
    candidates = pd.DataFrame({"user": np.indices(items.shape)[0].ravel(), "item": items.ravel()})
    return Split(recsys.Dataset(train), candidates[:: items.shape[1]], candidates=candidates)


def gowalla(validate=False):
    train, test = (recsys.load(path(f"gowalla/{part}.txt")).frame for part in ("train", "test"))
    data = recsys.Dataset(pd.concat([train, test]))
    return _random_split(data, np.arange(len(data)) >= len(train), validate, n=20)


def journey(validate=False, *, repeats=False, sides=True):
    """Complete Journey's purchases from December 2017 on test."""

    def table(name):
        names = {"household_id": "user", "product_id": "item", "transaction_timestamp": "timestamp"}
        return pd.read_parquet(path(f"complete-journey/{name}.parquet")).rename(columns=names)

    frame = table("transactions")[["user", "item", "timestamp"]]
    if validate:
        frame = frame[frame["timestamp"] < "2017-12-01"].reset_index(drop=True)
    data = recsys.Dataset(frame)
    if sides:
        data = recsys.Dataset(frame, table("demographics"), table("products"), types={"manufacturer_id": "category"})
    return Split.of(data, frame["timestamp"] >= ("2017-11-01" if validate else "2017-12-01"), exclude_seen=not repeats)


def judge(lists, split):
    """Return the recall and the NDCG of each user who has a relevant item."""
    counts = split.relevant.groupby("user").size()
    hits = lists.merge(split.relevant, on=["user", "item"])
    discounts = 1 / np.log2(np.arange(split.n) + 2)
    gains = hits.assign(hit=1, gain=discounts[hits["rank"] - 1]).groupby("user")[["hit", "gain"]].sum()
    gains = gains.reindex(counts.index, fill_value=0)
    ideal = np.cumsum(discounts)[np.minimum(counts, split.n) - 1]
    return pd.DataFrame({"recall": gains["hit"] / counts, "ndcg": gains["gain"] / ideal})


def lists_of(model, split):
    """Return a fitted model's lists for the users who have a relevant item."""
    users = split.relevant["user"].unique()
    return model.recommend(users, split.n, exclude_seen=split.exclude_seen, candidates=split.candidates)
