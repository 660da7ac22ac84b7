"""Each user's best items. Users are scored in batches, so memory does not grow with their number."""

from __future__ import annotations

from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from recsys.data.scale import Scale
from recsys.data.schema import ITEM, USER
from recsys.kernels.caps import fill_within_caps
from recsys.lists.item_rules import Caps
from recsys.lists.request import Request
from recsys.lists.rules import Rules
from recsys.lists.scorer import Scorer
from recsys.lists.selection import ranks, require_count, require_room
from recsys.parallel import run, serial_blas, spans, spans_by_cost
from recsys.progress import track

_BATCHES_PER_THREAD = 4  # between two updates of the progress bar
_PAIRS_AT_ONCE = 1 << 16
_LOWEST_KEY = np.finfo(np.float32).min
_BASES = np.array(["ratings", "features", "popular", "basket"], object)
_FEATURES, _POPULAR, _BASKET = 1, 2, 3


class Listed(NamedTuple):
    """The entries of some lists, in order. Users and items are positions in the request."""

    user: np.ndarray
    item: np.ndarray
    score: np.ndarray


_NOTHING = Listed(np.zeros(0, int), np.zeros(0, int), np.zeros(0))


def _blank_items(request: Request, scorer: Scorer) -> np.ndarray:
    """Return a mask of the items that the model knows nothing about: no training rows, and no features."""
    is_blank = request.items.index < 0
    if is_blank.any():
        is_blank[is_blank] = ~scorer.describes(ITEM, np.flatnonzero(is_blank))
    return is_blank


class _Ranked(NamedTuple):
    """A row for each of a batch's users: items from the best on, then -1, and their scores."""

    items: np.ndarray
    scores: np.ndarray


class _Batch:
    """Some users' keys, less the items that the rules strike out, and the way from those to their lists."""

    def __init__(self, users: slice, scorer: Scorer, rules: Rules, is_blank: np.ndarray) -> None:
        self.users = users
        self.scorer = scorer
        self.search = scorer.search(users)
        self.caps = rules.caps
        self.is_blank = is_blank
        self.keys = np.require(scorer.keys(users), np.float32, ["C", "W"])
        self.blank_key = self.keys[:, is_blank.argmax()].copy()  # a user has one key for all the blank items
        if is_blank.any():
            self.keys[:, is_blank] = _LOWEST_KEY
        rules.apply(self.keys, users)

    def _shortlists(self, n: int) -> _Ranked:
        """Return the items with the best keys, in the order of their exact scores. Blank items come last."""
        best_keys, items = self.search(self.keys, self.scorer.shortlist(n))
        row, column = np.nonzero(items >= 0)
        item = items[row, column]
        is_blank = self.is_blank[item]
        keys = np.where(is_blank, self.blank_key[row], best_keys[row, column])
        rescored = self.scorer.rescore(row + self.users.start, item, keys)
        order, scores = np.full((2, *items.shape), -np.inf)
        order[row, column] = np.where(is_blank, _LOWEST_KEY, rescored.order)
        scores[row, column] = rescored.score
        in_order = np.arange(len(items))[:, None], np.argsort(-order, axis=1, kind="stable")
        return _Ranked(items[in_order], scores[in_order])

    def _within_caps(self, caps: Caps, n: int) -> _Ranked:
        """Fill the lists from one shortlist after another, each without the groups that are full by then."""
        shape = len(self.keys), min(n, self.keys.shape[1])
        lists = _Ranked(np.full(shape, -1, np.int32), np.zeros(shape))
        while self.keys.max() > -np.inf:
            fill_within_caps(*self._shortlists(n), caps.groups, caps.members, caps.room.copy(), self.keys, *lists)
        return lists

    def lists(self, n: int) -> Listed:
        items, scores = self._shortlists(n) if self.caps is None else self._within_caps(self.caps, n)
        if self.is_blank.any() and not self.scorer.shows_predictions:
            scores = np.minimum.accumulate(scores, axis=1)  # so that a blank item scores no more than a real one
        row, column = np.nonzero(items[:, :n] >= 0)
        return Listed(row + self.users.start, items[row, column], scores[row, column])


def _of_all_items(users: slice, scorer: Scorer, rules: Rules, is_blank: np.ndarray, n: int) -> Listed:
    return _Batch(users, scorer, rules, is_blank).lists(n)


def _of_own_candidates(users: slice, scorer: Scorer, rules: Rules, is_blank: np.ndarray, n: int) -> Listed:
    """Return what `_of_all_items` does, by scoring each user's own candidates alone."""
    pairs = rules.allowed_candidates(users)
    if not len(pairs.column):
        return _NOTHING
    user, item = pairs.row + users.start, pairs.column
    score = scorer.of_pairs(user, item).astype(np.float64)
    order = np.lexsort((item, np.where(is_blank[item], np.inf, -score), user))
    order = order[ranks(user) <= n]
    user, item, score = user[order], item[order], score[order]
    if is_blank.any() and not scorer.shows_predictions:
        score = pd.Series(score).groupby(user).cummin().to_numpy()
    return Listed(user, item, score)


def top_n(request: Request, scorer: Scorer, rules: Rules, n: int, *, threads: int) -> Listed:
    """Return each user's `n` best items."""
    require_count(n)
    require_room(rules.most_entries(n))
    is_blank = _blank_items(request, scorer)
    width = max(len(request.items), request.catalog.shape[ITEM])  # a scorer may go by all the model's items
    own = rules.own_candidates
    if own is not None and rules.caps is None and len(own.column) < len(request.users) * width / scorer.pair_cost:
        batches = spans_by_cost(own.counts + 1, _PAIRS_AT_ONCE)
        lists_of = _of_own_candidates
    else:
        batches = spans(len(request.users), scorer.cells // width) if len(request.items) else []
        lists_of = _of_all_items
    work = partial(lists_of, scorer=scorer, rules=rules, is_blank=is_blank, n=n)
    waves = spans(len(batches), 1 if scorer.uses_threads else _BATCHES_PER_THREAD * threads)
    parts = [_NOTHING]
    with serial_blas() if len(batches) > 1 else nullcontext():
        for wave in track(waves, "recommending", len(waves)):
            parts += run(work, batches[wave], threads)
    return Listed(*map(np.concatenate, zip(*parts, strict=True)))


def _basis(request: Request, scorer: Scorer) -> np.ndarray:
    """Return what each user's list rests on, as an index into `_BASES`."""
    basis = np.zeros(len(request.users), np.int8)
    new_users = np.flatnonzero(request.users.index < 0)
    if len(new_users):
        basis[new_users] = np.where(scorer.describes(USER, new_users), _FEATURES, _POPULAR)
    if request.baskets is not None:
        basis[request.baskets.counts > 0] = _BASKET
    return basis


def as_table(listed: Listed, request: Request, scorer: Scorer, scale: Scale) -> pd.DataFrame:
    """Return the lists as `recommend` gives them, under the caller's ids."""
    columns = {
        "user": request.users.ids.labels[listed.user],
        "item": request.items.ids.labels[listed.item],
        "score": scale.clip(listed.score),
        "rank": ranks(listed.user),
        "basis": _BASES[_basis(request, scorer)[listed.user]],
    }
    if request.baskets is not None:
        del columns["user"]
    return pd.DataFrame(columns | request.item_table.titles(columns["item"]), copy=False)
