"""Seeded, realistic data of any size. Its name always says that it is synthetic.

Tests and stored studies rely on what a seed gives, so the order of the random draws must not change.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from recsys.data.dataset import Dataset
from recsys.errors import InputError
from recsys.limits import require_memory
from recsys.parallel import spans

_GROUPS = np.array(list("ABCDE"))
_GENRES = np.array(["Action", "Comedy", "Crime", "Documentary", "Drama", "Horror", "Romance", "Sci-Fi"])
_GENRE_CHANCE = 0.15
_DEVICES = ["phone", "laptop", "tv"]

_MEAN_RATING = 3.5
_BIAS_SCALE = 0.4
_INTERACTION_VARIANCE = 0.3  # of the dot product of a user's and an item's factors
_DEVICE_SHIFT = 0.15  # from one device to the next, for any item
_DEVICE_SHIFT_PER_FACTOR = 0.3  # and further, in proportion to the item's first factor

_SESSIONS = 4  # for each user
_SESSION_SHIFT_SCALE = 0.2
_SESSION_SECONDS = 600
_FIRST_SECOND = 1_600_000_000  # in September 2020
_PERIOD_SECONDS = 30_000_000  # nearly a year
_ROWS_PER_DRAW = 1 << 18

_MEAN_CLICK_LOGIT = -1.3
_TAGS_PER_POST = 3
_BYTES_PER_ROW = 100  # at the peak
_BYTES_PER_ENTITY = 250
_TAG_RANK = 4


class _Planted(NamedTuple):
    """The true parameters of all the users, or of all the items."""

    factors: np.ndarray  # (entities, rank)
    bias: np.ndarray  # (entities,)


def power_law(rng: np.random.Generator, count: int, size: int, *, exponent: float, offset: float) -> np.ndarray:
    """Draw `size` ranks below `count`, with chances that fall as (rank + offset)^-exponent."""
    power = 1 - exponent
    low = offset**power
    high = (count + offset) ** power
    ranks = (low + rng.random(size) * (high - low)) ** (1 / power) - offset
    return np.clip(ranks, 0, count - 1).astype(np.int64)


def _draw_pairs(rng: np.random.Generator, users: int, items: int, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Draw the users and the items of distinct pairs in random order, mostly active users and popular items."""
    keys = np.zeros(0, np.int64)
    exponent = 0.9
    while len(keys) < rows:
        draws = int(1.3 * (rows - len(keys))) + 100  # some will be repeats
        user = power_law(rng, users, draws, exponent=exponent, offset=1 + users / 50)
        item = power_law(rng, items, draws, exponent=1.5 * exponent, offset=1 + items / 40)
        keys = np.sort(np.append(keys, user * items + item))
        keys = keys[np.diff(keys, prepend=-1) > 0]
        exponent *= 0.8  # each round is flatter, so that even a full matrix is soon reached
    rng.shuffle(keys)
    user, item = np.divmod(keys[:rows], items)
    return user.astype(np.int32), item.astype(np.int32)


def _draw_users(rng: np.random.Generator, count: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Return a user table, and the same features as numbers of about unit size."""
    age = rng.integers(16, 75, count)
    group = rng.integers(0, len(_GROUPS), count)
    table = pd.DataFrame({"user": np.arange(1, count + 1), "age": age, "group": _GROUPS[group]})
    return table, np.column_stack([(age - 45) / 17, np.eye(len(_GROUPS))[group]])


def _draw_items(rng: np.random.Generator, count: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Return an item table, and the same features as numbers of about unit size."""
    year = rng.integers(1960, 2021, count)
    has_genre = rng.random((count, len(_GENRES))) < _GENRE_CHANCE
    main_genre = rng.integers(0, len(_GENRES), count)
    has_genre[np.arange(count), main_genre] = True
    table = pd.DataFrame(
        {
            "item": np.arange(1, count + 1),
            "title": [f"Synthetic film {number + 1}" for number in range(count)],
            "genres": ["|".join(_GENRES[flags]) for flags in has_genre],
            "year": year,
        }
    )
    return table, np.column_stack([(year - 1990) / 25, has_genre])


def _plant(rng: np.random.Generator, features: np.ndarray, rank: int) -> _Planted:
    """Draw factors and biases, half of whose variance the features explain."""
    explained = features @ rng.normal(size=(features.shape[1], rank + 1))
    explained = (explained - explained.mean(0)) / (explained.std(0) + 1e-9)
    standard = 0.7 * (explained + rng.normal(size=explained.shape))  # of variance near 1
    factor_scale = (_INTERACTION_VARIANCE / rank) ** 0.25
    return _Planted(
        factors=(standard[:, :rank] * factor_scale).astype(np.float32),
        bias=(standard[:, rank] * _BIAS_SCALE).astype(np.float32),
    )


def _draw_ratings(
    rng: np.random.Generator, users: _Planted, items: _Planted, count: int, *, noise: float, stars: bool
) -> pd.DataFrame:
    """Draw who rates what, when, on which device, and how highly."""
    user_count = len(users.bias)
    user_of_row, item_of_row = _draw_pairs(rng, user_count, len(items.bias), count)
    device = rng.integers(0, len(_DEVICES), count, np.int8)
    session_shift = rng.normal(0, _SESSION_SHIFT_SCALE, (user_count, _SESSIONS))
    session_start = _FIRST_SECOND + rng.integers(0, _PERIOD_SECONDS, (user_count, _SESSIONS))

    rating = np.empty(count)
    timestamp = np.empty(count, np.int64)
    for span in spans(count, _ROWS_PER_DRAW):
        user = user_of_row[span]
        item = item_of_row[span]
        session = rng.integers(0, _SESSIONS, len(user))
        item_factors = items.factors[item]
        interaction = np.einsum("rk,rk->r", users.factors[user], item_factors)
        device_shift = (device[span] - 1) * (_DEVICE_SHIFT + _DEVICE_SHIFT_PER_FACTOR * item_factors[:, 0])
        score = _MEAN_RATING + users.bias[user] + items.bias[item] + interaction + session_shift[user, session]
        score += device_shift + rng.normal(0, noise, len(user))
        rating[span] = np.clip(np.round(score), 1, 5) if stars else score
        timestamp[span] = session_start[user, session] + rng.integers(0, _SESSION_SECONDS, len(user))

    columns = {
        "user": user_of_row + 1,
        "item": item_of_row + 1,
        "rating": rating,
        "timestamp": timestamp,
        "device": pd.Categorical.from_codes(device, _DEVICES),
    }
    return pd.DataFrame(columns, copy=False)


def require_room(*, rows: int = 0, entities: int = 0, numbers: float = 0) -> None:
    """Refuse to make so many rows, described users and items, and further float64s that they would not fit."""
    size = _BYTES_PER_ROW * rows + _BYTES_PER_ENTITY * entities + 8 * numbers
    require_memory(size, "making this data", "ask for less of it")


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
    """Make ratings from planted factors and biases, part of which the side tables explain.

    Activity and popularity follow power laws. The device, and each of a user's sessions, shift the
    rating too.

    Args:
        users: The number of users in the user table. The least active may have no rating.
        items: The number of items in the item table.
        ratings: The number of rows, each for a different pair of a user and an item.
        rank: The number of planted factors.
        noise: The standard deviation of what nothing explains.
        stars: Whether to round to whole stars from 1 to 5, or else leave the ratings continuous.
        seed: Fixes the data.

    Returns:
        A dataset with timestamps, the context `device`, the users' `age` and `group`, and the items'
        `title`, `genres` and `year`.

    Example:
        >>> data = recsys.synthetic(users=50, items=40, ratings=500)
        >>> len(data), data.feature_columns
        (500, ['age', 'group', 'genres', 'year', 'device', 'timestamp'])
    """
    if not (users > 0 and items > 0 and 0 < ratings <= users * items and rank > 0):
        raise InputError(f"cannot make {ratings:,} ratings of rank {rank} by {users:,} users of {items:,} items")
    require_room(rows=ratings, entities=users + items, numbers=rank * (users + items))
    rng = np.random.default_rng(seed)
    user_table, user_features = _draw_users(rng, users)
    item_table, item_features = _draw_items(rng, items)
    planted_users = _plant(rng, user_features, rank)
    planted_items = _plant(rng, item_features, rank)
    frame = _draw_ratings(rng, planted_users, planted_items, ratings, noise=noise, stars=stars)
    return Dataset(frame, user_table, item_table, context=["device"], name="synthetic ratings")


def _draw_click_logits(rng: np.random.Generator, sizes: np.ndarray, codes: list[np.ndarray]) -> np.ndarray:
    """Return each row's sum of an effect of each field's value, and of rank-2 effects of some pairs of fields."""
    fields = len(sizes)
    scale = 0.7 / fields**0.5
    logit = np.zeros(len(codes[0]))
    for size, code in zip(sizes, codes, strict=True):
        logit += rng.normal(0, scale, size)[code]
    for _ in range(2 * fields):
        first, second = rng.choice(fields, 2, replace=False)
        first_factors = rng.normal(size=(sizes[first], 2)).astype(np.float32)
        second_factors = rng.normal(size=(sizes[second], 2)).astype(np.float32)
        logit += np.einsum("rk,rk->r", first_factors[codes[first]], second_factors[codes[second]]) * scale
    return logit


def synthetic_clicks(rows: int = 20_000, fields: int = 8, *, values: int = 1000, seed: int = 0) -> Dataset:
    """Make clicks on categorical fields, with planted field-aware effects of pairs.

    Args:
        rows: The number of impressions.
        fields: The number of categorical columns.
        values: The number of values in the largest field. The others have fewer, down to 4.
        seed: Fixes the data.

    Returns:
        A dataset with the target `click`, and the columns `field0`, `field1` and so on.

    Example:
        >>> recsys.synthetic_clicks(rows=1000, fields=3)
        <Dataset synthetic clicks: 1,000 rows, with field0, field1, field2>
    """
    if not (rows > 0 and fields > 1 and values > 1):
        raise InputError("synthetic clicks need at least 1 row, 2 fields and 2 values")
    require_room(numbers=rows * (4 + fields / 2) + 4 * values)
    rng = np.random.default_rng(seed)
    sizes = rng.permutation(np.geomspace(min(4, values), values, fields).astype(int))
    codes = [power_law(rng, size, rows, exponent=1.3, offset=1.0).astype(np.int32) for size in sizes]
    logit = _draw_click_logits(rng, sizes, codes)
    chance = 1 / (1 + np.exp(logit.mean() - _MEAN_CLICK_LOGIT - logit))
    columns = {f"field{number}": code for number, code in enumerate(codes)}
    frame = pd.DataFrame({"click": rng.random(rows) < chance, **columns}, copy=False)
    return Dataset(frame, types=dict.fromkeys(columns, "category"), name="synthetic clicks")


def _draw_tag_affinities(rng: np.random.Generator, count: int, tags: int) -> np.ndarray:
    """Return a low-rank matrix of how much each of `count` users or items draws each tag."""
    return rng.normal(size=(count, _TAG_RANK)) @ rng.normal(size=(_TAG_RANK, tags))


def synthetic_tags(users: int = 200, items: int = 300, posts: int = 5000, *, tags: int = 60, seed: int = 0) -> Dataset:
    """Make posts of three tags each, chosen by the user's habits and by the item's nature.

    Args:
        users: The number of possible users.
        items: The number of possible items.
        posts: The number of distinct pairs of a user and an item.
        tags: The number of possible tags.
        seed: Fixes the data.

    Returns:
        A dataset with a row for each user, item and tag.

    Example:
        >>> data = recsys.synthetic_tags(users=20, items=30, posts=100)
        >>> len(data), list(data.frame)
        (300, ['user', 'item', 'tag'])
    """
    if not (users > 0 and items > 0 and 0 < posts <= users * items and tags >= _TAGS_PER_POST):
        raise InputError(f"cannot make {posts:,} posts of {tags} tags by {users:,} users on {items:,} items")
    require_room(rows=posts, numbers=tags * (3 * posts + users + items))
    rng = np.random.default_rng(seed)
    user, item = _draw_pairs(rng, users, items, posts)
    user_affinity = _draw_tag_affinities(rng, users, tags)
    item_affinity = _draw_tag_affinities(rng, items, tags)
    # With Gumbel noise, the highest scores are a draw from the softmax without replacement.
    scores = user_affinity[user] + item_affinity[item] + rng.gumbel(size=(posts, tags))
    chosen = np.argsort(-scores, axis=1)[:, :_TAGS_PER_POST]
    columns = {
        "user": user.repeat(_TAGS_PER_POST) + 1,
        "item": item.repeat(_TAGS_PER_POST) + 1,
        "tag": np.char.add("tag", chosen.ravel().astype(str)),
    }
    return Dataset(columns, name="synthetic tags")
