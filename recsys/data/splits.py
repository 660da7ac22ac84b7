"""Choosing which rows to hold out."""

from __future__ import annotations

import numpy as np

from recsys.arrays import distinct, pair_keys
from recsys.data.duplicates import feature_keys, first_equal, observations
from recsys.data.ids import Vocabulary
from recsys.data.rows import Rows
from recsys.errors import InputError, unknown

WAYS = ("random", "pair", "time", "last", "user", "item")
_SHUFFLED_WAYS = ("random", "pair", "user", "item")


def _id_codes(data: Rows, role: str, by: str) -> np.ndarray:
    if role not in data.frame:
        raise InputError(f"a split by {by!r} needs a {role} column")
    return Vocabulary.learn(data.frame[role])[1]


def row_times(data: Rows, by: str) -> np.ndarray:
    """Return each row's time. A row with none counts as the earliest."""
    seconds = data.seconds
    if seconds is None:
        raise InputError(f"a split by {by!r} needs a time column; name one with the time option")
    return np.nan_to_num(seconds, nan=-np.inf)


def units(data: Rows, by: str) -> np.ndarray:
    """Return the number of each row's unit: the pair, user, item, or row with its copies, that stays on one side."""
    if by not in _SHUFFLED_WAYS:
        raise unknown("way to split", by, _SHUFFLED_WAYS if by in WAYS else WAYS)
    if by in ("user", "item"):
        return _id_codes(data, by, by)
    if by == "random" and not data.has_pairs:
        return observations(feature_keys(data), data.y if data.is_labelled else None)
    pairs = pair_keys(_id_codes(data, "user", by), _id_codes(data, "item", by))
    return distinct(pairs)[0]


def shuffled_rank(unit: np.ndarray, seed: int) -> np.ndarray:
    """Return, for each row, its unit's place in a random order of the units."""
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"seed must be a whole number from 0, not {seed!r}")
    unit_count = int(unit.max(initial=-1)) + 1
    return np.random.default_rng(seed).permutation(unit_count)[unit]


def leading(rank: np.ndarray, count: float) -> np.ndarray:
    """Return a mask of the rows of the lowest ranks, whole ranks at a time, as near to `count` rows as that allows.

    At least one rank is taken and, if there are two, one is left.
    """
    rows_up_to_rank = np.cumsum(np.bincount(rank))[:-1]
    last_rank = np.argmin(np.abs(rows_up_to_rank - count)) if len(rows_up_to_rank) else 0
    return rank <= last_rank


def latest(times: np.ndarray, count: float) -> np.ndarray:
    """Return a mask of about the `count` latest rows. Rows with the same time stay on one side."""
    _, rank_from_latest = np.unique(-times, return_inverse=True)
    return leading(rank_from_latest, count)


def _is_count(size: float) -> bool:
    return isinstance(size, int | np.integer) and not isinstance(size, bool) and size >= 1


def sorted_within(owner: np.ndarray, key: np.ndarray) -> np.ndarray:
    """Return the stable order by owners, which are numbered from 0, and then by key. `np.lexsort` is slower."""
    from recsys.kernels.grouping import group

    by_key = np.argsort(key, kind="stable")
    return by_key[group(owner[by_key], owner.max(initial=-1) + 1)[1]]


def _latest_of_each(user: np.ndarray, times: np.ndarray, size: float) -> np.ndarray:
    """Return a mask of each user's latest rows. Every user keeps at least one row to train on."""
    order = sorted_within(user, times)
    row_counts = np.bincount(user)
    wanted = size if _is_count(size) else np.ceil(size * row_counts)
    test_counts = np.minimum(wanted, row_counts - 1)
    first_test_place = np.cumsum(row_counts) - test_counts  # in `order`, for each user
    is_test = np.zeros(len(user), bool)
    is_test[order] = np.arange(len(user)) >= first_test_place[user[order]]
    return is_test


def _last_of_each_user(data: Rows, size: float) -> np.ndarray:
    """Return a mask of each user's latest rows. Rows of one user, item and time count once, and stay on one side."""
    user = _id_codes(data, "user", "last")
    times = row_times(data, "last")
    subject = units(data, "pair") if data.has_pairs else feature_keys(data)
    first = first_equal(pair_keys(subject, distinct(times)[0]))
    originals = np.flatnonzero(first == np.arange(len(data)))
    is_test = np.zeros(len(data), bool)
    is_test[originals] = _latest_of_each(user[originals], times[originals], size)
    return is_test[first]


def held_out(data: Rows, size: float, by: str, seed: int) -> np.ndarray:
    """Return a mask of the test rows. The arguments are those of `Dataset.split`."""
    is_share = isinstance(size, float) and 0 < size < 1
    if not is_share and not _is_count(size):
        raise InputError(f"the test size must be a share between 0 and 1, or a whole number, not {size!r}")
    if by == "last":
        return _last_of_each_user(data, size)
    count = size * len(data) if is_share else size
    if count >= len(data):
        raise InputError(f"cannot hold out {count:,.0f} of {len(data):,} rows")
    if by == "time":
        return latest(row_times(data, by), count)
    return leading(shuffled_rank(units(data, by), seed), count)


def assign_folds(data: Rows, folds: int, by: str, seed: int) -> np.ndarray:
    """Return the number of the fold in which each row is tested. The arguments are those of `Dataset.kfold`."""
    rank = shuffled_rank(units(data, by), seed)
    unit_count = rank.max(initial=-1) + 1
    if not isinstance(folds, int | np.integer) or not 2 <= folds <= unit_count:
        raise InputError(f"cannot make {folds} folds: there must be from 2 to {unit_count}")
    return rank % folds
