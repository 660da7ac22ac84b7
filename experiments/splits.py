"""The train and test rows behind every figure in the docs. The data sets are found under RECSYS_DATA."""

import os
from pathlib import Path

import numpy as np

import recsys


def path(name):
    return Path(os.environ.get("RECSYS_DATA", "."), name)


def _by_mask(data, test):
    test = np.asarray(test)
    return data.take(~test), data.take(test)


def ml_100k(fold="u1"):
    return recsys.load("ml-100k").fold(fold)


def ml_1m(*, times=False):
    """Every tenth row tests."""
    data = recsys.load("ml-1m", time=None if times else False)
    return _by_mask(data, np.arange(len(data)) % 10 == 0)


def cold(role):
    """All the ratings of every fifth user, or item, of 100K test."""
    data = recsys.load("ml-100k")
    return _by_mask(data, data.frame[role] % 5 == 0)


def frappe():
    """The published validation file trains, so the figures are not comparable with papers'."""
    return tuple(recsys.load(path(f"frappe-libfm/frappe.{part}.libfm")) for part in ("validation", "test"))


def full_frappe():
    """The training file has the published positives, and negatives drawn again by the same rule."""
    return tuple(recsys.load(path(f"frappe-libfm/frappe.{part}")) for part in ("train-rebuilt.libfm.gz", "test.libfm"))


def depaul(*, context=True):
    return recsys.load(path("depaulmovie"), context=["Time", "Location", "Companion"] if context else None)


def avazu():
    data = recsys.load(path("avazu-20k/train.csv"))
    return _by_mask(data, np.arange(len(data)) % 5 == 0)


def criteo(**options):
    data = recsys.load(path("criteo-10k/train.txt"), **options)
    return _by_mask(data, np.arange(len(data)) % 5 == 0)


def lastfm(seed=0):
    """Users and artists with 5 posts and tags with 5 uses; one random post of each user tests."""
    data = recsys.load(path("lastfm-tags"))
    rows, size = data.frame, 0
    while len(rows) != size:
        size, posts = len(rows), rows.drop_duplicates(["user", "item"])
        counts = [
            rows[role].map(table[role].value_counts())
            for role, table in (("user", posts), ("item", posts), ("tag", rows))
        ]
        rows = rows[np.min(counts, axis=0) >= 5]
    held = posts[["user", "item"]].groupby("user").sample(1, random_state=seed)
    return _by_mask(data.take(rows.index), rows.merge(held.assign(held=1), how="left")["held"].notna())
