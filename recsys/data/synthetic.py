"""Seeded, realistic data of any size. Its name always says that it is synthetic."""

from __future__ import annotations

import numpy as np
import pandas as pd

from recsys.data.dataset import Dataset
from recsys.errors import InputError
from recsys.parallel import spans

_GENRES = np.array(["Action", "Comedy", "Crime", "Documentary", "Drama", "Horror", "Romance", "Sci-Fi"])
_DEVICES = ["phone", "laptop", "tv"]
_START = 1_600_000_000


def _power_law(rng: np.random.Generator, count: int, size: int, exponent: float, flat: float) -> np.ndarray:
    """`size` draws from `count` ranks, with chances falling as (rank + flat)^-exponent."""
    low, high = flat ** (1 - exponent), (count + flat) ** (1 - exponent)
    ranks = (low + rng.random(size) * (high - low)) ** (1 / (1 - exponent)) - flat
    return np.clip(ranks, 0, count - 1).astype(np.int64)


def _pairs(rng: np.random.Generator, users: int, items: int, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Distinct (user, item) pairs in random order, most of them of active users and popular items."""
    keys, exponent = np.zeros(0, np.int64), 0.9
    while len(keys) < rows:
        more = int(1.3 * (rows - len(keys))) + 100
        user = _power_law(rng, users, more, exponent, 1 + users / 50)
        keys = np.sort(np.append(keys, user * items + _power_law(rng, items, more, 1.5 * exponent, 1 + items / 40)))
        keys, exponent = keys[np.diff(keys, prepend=-1) > 0], 0.8 * exponent
    rng.shuffle(keys)
    user, item = np.divmod(keys[:rows], items)
    return user.astype(np.int32), item.astype(np.int32)


def synthetic(
    users: int = 600,
    items: int = 400,
    ratings: int = 30_000,
    *,
    rank: int = 6,
    noise: float = 0.7,
    stars: bool = True,
    seed: int = 0,
) -> Dataset:
    """Ratings with planted factors and biases, part of which the side tables explain.

    The `device` and each sitting of a user shift the rating too.

    Args:
        noise: The standard deviation of what nothing explains.
        stars: Round to whole stars from 1 to 5, or else leave the ratings continuous.
    """
    if not (users > 0 and items > 0 and 0 < ratings <= users * items and rank > 0):
        raise InputError(f"cannot make {ratings:,} ratings of rank {rank} by {users:,} users of {items:,} items")
    rng = np.random.default_rng(seed)
    age, group = rng.integers(16, 75, users), rng.integers(0, 5, users)
    year, genres = rng.integers(1960, 2021, items), rng.random((items, len(_GENRES))) < 0.15
    genres[np.arange(items), rng.integers(0, len(_GENRES), items)] = True

    def planted(features: np.ndarray) -> np.ndarray:
        """Factors, then a bias."""
        explained = features @ rng.normal(size=(features.shape[1], rank + 1))
        explained = (explained - explained.mean(0)) / (explained.std(0) + 1e-9)
        mixed = 0.7 * (explained + rng.normal(size=explained.shape))
        return (mixed * [*[(0.3 / rank) ** 0.25] * rank, 0.4]).astype(np.float32)

    P = planted(np.column_stack([(age - 45) / 17, np.eye(5)[group]]))
    Q = planted(np.column_stack([(year - 1990) / 25, genres]))
    user, item = _pairs(rng, users, items, ratings)
    device = rng.integers(0, len(_DEVICES), ratings, np.int8)
    mood, start = rng.normal(0, 0.2, (users, 4)), _START + rng.integers(0, 3 * 10**7, (users, 4))
    rating, timestamp = np.empty(ratings), np.empty(ratings, np.int64)
    for span in spans(ratings, 1 << 18):
        u, p, q = user[span], P[user[span]], Q[item[span]]
        sitting = rng.integers(0, 4, len(u))
        score = 3.5 + p[:, -1] + q[:, -1] + np.einsum("rk,rk->r", p[:, :-1], q[:, :-1]) + mood[u, sitting]
        score += (device[span] - 1) * (0.15 + 0.3 * q[:, 0]) + rng.normal(0, noise, len(u))
        rating[span] = np.clip(np.round(score), 1, 5) if stars else score
        timestamp[span] = start[u, sitting] + rng.integers(0, 600, len(u))
    columns = {"user": user + 1, "item": item + 1, "rating": rating, "timestamp": timestamp}
    frame = pd.DataFrame({**columns, "device": pd.Categorical.from_codes(device, _DEVICES)}, copy=False)
    user_table = pd.DataFrame({"user": np.arange(1, users + 1), "age": age, "group": np.array(list("ABCDE"))[group]})
    item_table = pd.DataFrame(
        {
            "item": np.arange(1, items + 1),
            "title": [f"Synthetic film {i + 1}" for i in range(items)],
            "genres": ["|".join(_GENRES[flags]) for flags in genres],
            "year": year,
        }
    )
    return Dataset(frame, user_table, item_table, context=["device"], name="synthetic ratings")


def synthetic_clicks(rows: int = 20_000, fields: int = 8, *, values: int = 1000, seed: int = 0) -> Dataset:
    """Clicks on categorical fields of up to `values` values, with planted field-aware pair effects."""
    if not (rows > 0 and fields > 1 and values > 1):
        raise InputError("synthetic clicks need at least 1 row, 2 fields and 2 values")
    rng = np.random.default_rng(seed)
    sizes = rng.permutation(np.geomspace(min(4, values), values, fields).astype(int))
    codes = [_power_law(rng, size, rows, 1.3, 1.0).astype(np.int32) for size in sizes]
    margin = sum(rng.normal(0, 0.7 / fields**0.5, size)[code] for size, code in zip(sizes, codes, strict=True))
    for _ in range(2 * fields):
        f, g = rng.choice(fields, 2, replace=False)
        left, right = (rng.normal(size=(sizes[k], 2)).astype(np.float32)[codes[k]] for k in (f, g))
        margin = margin + np.einsum("rk,rk->r", left, right) * (0.7 / fields**0.5)
    click = rng.random(rows) < 1 / (1 + np.exp(1.3 + np.mean(margin) - margin))
    columns = {f"field{f}": code for f, code in enumerate(codes)}
    frame = pd.DataFrame({"click": click, **columns}, copy=False)
    return Dataset(frame, types=dict.fromkeys(columns, "category"), name="synthetic clicks")


def synthetic_tags(users: int = 200, items: int = 300, posts: int = 5000, *, tags: int = 60, seed: int = 0) -> Dataset:
    """Three tags for each of `posts` (user, item) pairs, by the user's habits and the item's nature."""
    if not (users > 0 and items > 0 and 0 < posts <= users * items and tags >= 3):
        raise InputError(f"cannot make {posts:,} posts of {tags} tags by {users:,} users on {items:,} items")
    rng = np.random.default_rng(seed)
    user, item = _pairs(rng, users, items, posts)
    habit, nature = (rng.normal(size=(count, 4)) @ rng.normal(size=(4, tags)) for count in (users, items))
    chosen = np.argsort(-(habit[user] + nature[item] + rng.gumbel(size=(posts, tags))), axis=1)[:, :3]
    frame = pd.DataFrame(
        {"user": user.repeat(3) + 1, "item": item.repeat(3) + 1, "tag": np.char.add("tag", chosen.ravel().astype(str))}
    )
    return Dataset(frame, name="synthetic tags")
