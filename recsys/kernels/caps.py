"""Filling lists in order, with at most so many items from each group."""

from typing import Any

import numpy as np

from recsys.kernels.jit import Array, inline, kernel


@inline
def _fits(item: int, groups: Any, room: Array) -> bool:
    """Return whether each of the item's groups has room for it."""
    fits = True
    for group in groups.column[groups.indptr[item] : groups.indptr[item + 1]]:
        fits &= room[group] > 0
    return fits


@inline
def _take_room(item: int, groups: Any, room: Array) -> None:
    for group in groups.column[groups.indptr[item] : groups.indptr[item + 1]]:
        room[group] -= 1


@inline
def _free_room(item: int, groups: Any, members: Any, room: Array, keys: Array) -> None:
    """Give back an item's room, and strike out of `keys` the members of those of its groups that were full."""
    for group in groups.column[groups.indptr[item] : groups.indptr[item + 1]]:
        if len(keys) and not room[group]:
            for member in members.column[members.indptr[group] : members.indptr[group + 1]]:
                keys[member] = -np.inf
        room[group] += 1


@kernel
def fill_within_caps(ranked: Array, ranked_scores: Array, groups: Any, members: Any, room: Array, keys: Array,
                     listed: Array, scores: Array) -> None:  # fmt: skip
    """Extend each list with those of its ranked items that fit, and strike out the items that cannot.

    ranked, ranked_scores: (lists, k) items, best first, then -1.
    groups, members: CSR of each item's groups, and of each group's items.
    room: (groups,) the cap of each; it is scratch, and ends as it began.
    keys: (lists, items), which gets -inf for the ranked items and, if a list is still short, for those of full groups.
    listed, scores: (lists, n) the lists so far, with -1 for each free place.
    """
    for r in range(len(listed)):
        if ranked[r, 0] < 0:  # it is finished
            continue
        length = 0
        for item in listed[r]:
            if item >= 0:
                _take_room(item, groups, room)
                length += 1

        for k in range(ranked.shape[1]):
            item = ranked[r, k]
            if item < 0:
                break
            keys[r, item] = -np.inf
            if length < listed.shape[1] and _fits(item, groups, room):
                _take_room(item, groups, room)
                listed[r, length], scores[r, length] = item, ranked_scores[r, k]
                length += 1

        open_keys = keys[r]
        if length == listed.shape[1]:
            for other in range(len(open_keys)):
                open_keys[other] = -np.inf
            open_keys = open_keys[:0]
        for item in listed[r, :length]:
            _free_room(item, groups, members, room, open_keys)
