"""A seeded shop's log of any size, with planted tastes, trends, sequels and repeat buying."""

from __future__ import annotations

import numpy as np
import pandas as pd

from recsys.arrays import offsets
from recsys.data.dataset import Dataset
from recsys.data.synthetic import power_law, require_room
from recsys.errors import InputError

_CATEGORIES = np.array(["Bakery", "Books", "Drinks", "Garden", "Music", "Pets", "Sports", "Toys"])
_SEGMENTS = np.array(list("ABCD"))
_DEVICES = ["phone", "laptop"]
_ITEMS_PER_BRAND = 12
_FIRST_SECOND = 1_600_000_000  # in September 2020
_PERIOD_SECONDS = 30_000_000  # nearly a year

# How an event's item comes about. What is left after these is a draw from one of the user's two favourite categories.
_ANYWHERE = 0.15  # a popular item of any category
_SEASONAL = 0.1  # one of the few items that are in season
_REPEAT = 0.15  # one of the user's earlier items again
_SEQUEL = 0.15  # the item that follows the user's last one


def _draw_tables(rng: np.random.Generator, users: int, items: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the user table and the item table. Item i is of category i mod 8, and low numbers are popular."""
    user_table = pd.DataFrame({"user": np.arange(1, users + 1), "segment": rng.choice(_SEGMENTS, users)})
    item_table = pd.DataFrame(
        {
            "item": np.arange(1, items + 1),
            "title": [f"Synthetic product {number + 1}" for number in range(items)],
            "category": _CATEGORIES[np.arange(items) % len(_CATEGORIES)],
            "brand": np.char.add("Brand ", rng.integers(1, items // _ITEMS_PER_BRAND + 3, items).astype(str)),
            "price": np.round(rng.lognormal(2.5, 0.7, items), 2),
        }
    )
    return user_table, item_table


def _draw_choices(rng: np.random.Generator, favourites: np.ndarray, when: np.ndarray, items: int) -> np.ndarray:
    """Return an item for each event, given its user's two `favourites` and its time from 0 to 1."""
    events, categories = len(when), len(_CATEGORIES)
    way = rng.random(events)
    category = favourites[np.arange(events), rng.integers(0, 2, events)]
    category = np.where(way < _ANYWHERE, rng.integers(0, categories, events), category)
    per_category = -(-items // categories)
    item = category + categories * power_law(rng, per_category, events, exponent=0.9, offset=1 + per_category / 20)
    in_season = (items * (0.5 + 0.25 * when)).astype(int) + rng.integers(0, 1 + items // 100, events)
    return np.where(way > 1 - _SEASONAL, in_season, item) % items


def _add_habits(rng: np.random.Generator, user: np.ndarray, item: np.ndarray, items: int) -> np.ndarray:
    """Return the items with repeats and sequels put in. The events are sorted by user, then by time."""
    place = np.arange(len(user))
    earlier_events = place - offsets(np.bincount(user))[user]
    way = np.where(earlier_events > 0, rng.random(len(user)), 1)
    is_repeat = way < _REPEAT
    item = np.where(is_repeat, item[place - np.ceil(rng.random(len(user)) * earlier_events).astype(int)], item)
    is_sequel = ~is_repeat & (way < _REPEAT + _SEQUEL)
    return np.where(is_sequel, (item[place - 1] + len(_CATEGORIES)) % items, item)


def synthetic_events(users: int = 600, items: int = 400, events: int = 20_000, *, seed: int = 0) -> Dataset:
    """Make a shop's log of purchases, which has no ratings.

    Each user favours two categories, one of which follows from their segment. Some items have a season, some
    purchases repeat an earlier one, and some follow on from the one before.

    Args:
        users: The number of users in the user table. The least active may have no event.
        items: The number of items in the item table.
        events: The number of rows.
        seed: Fixes the data.

    Returns:
        A dataset in order of time, with quantities as weights, the context `device`, the users' `segment`, and the
        items' `title`, `category`, `brand` and `price`.

    Example:
        >>> log = recsys.synthetic_events(users=50, items=40, events=500)
        >>> len(log), log.describe()["task"]
        (500, 'events')
    """
    if not (users > 0 and items > 0 and events > 0):
        raise InputError(f"cannot make {events:,} events of {users:,} users with {items:,} items")
    require_room(rows=events, entities=users + items)
    rng = np.random.default_rng(seed)
    user_table, item_table = _draw_tables(rng, users, items)
    of_segment = np.searchsorted(_SEGMENTS, user_table["segment"].to_numpy(str))
    favourites = np.stack([of_segment, rng.integers(0, len(_CATEGORIES), users)], axis=1)

    user = power_law(rng, users, events, exponent=0.7, offset=1 + users / 20)
    when = rng.random(events)
    by_user = np.lexsort((when, user))
    user, when = user[by_user], when[by_user]
    item = _add_habits(rng, user, _draw_choices(rng, favourites[user], when, items), items)
    columns = {
        "user": user + 1,
        "item": item + 1,
        "timestamp": _FIRST_SECOND + (when * _PERIOD_SECONDS).astype(np.int64),
        "quantity": rng.geometric(0.7, events),
        "device": pd.Categorical.from_codes(rng.integers(0, len(_DEVICES), events), _DEVICES),
    }
    frame = pd.DataFrame(columns, copy=False).take(np.argsort(when)).reset_index(drop=True)
    return Dataset(frame, user_table, item_table, weight="quantity", context=["device"], name="synthetic events")
