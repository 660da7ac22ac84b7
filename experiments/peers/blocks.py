"""Ratings in the block form that libFM and myFM take (Rendle 2013)."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from recsys.encoding.features import Features

_DAY = 86_400  # seconds


class Block(NamedTuple):
    """The features of each user, item or day, which begin with its id, and which of them each row has."""

    features: sparse.csr_matrix
    train: np.ndarray
    test: np.ndarray


def _side_features(data, role, ids):
    table = data.side(role).set_index(role).reindex(ids).reset_index()
    features, rows = Features.learn(table, data.schema.kinds(role), data.schema)
    return rows.scipy(len(features))


def _unit_rows(matrix):
    return matrix / np.sqrt(np.maximum(matrix.sum(axis=1), 1))[:, None]


def relation_blocks(split, *, side_tables=False, history=False):
    """Return a block for the users and one for the items. With `history`, days get one too, if there are times."""
    train_rows = len(split.train)
    frame = pd.concat([split.train.frame, split.test.frame])
    user, users = pd.factorize(frame["user"])
    item, items = pd.factorize(frame["item"])
    rated = sparse.csr_array((np.ones(train_rows), (user[:train_rows], item[:train_rows])), (len(users), len(items)))

    def block(index, parts):
        return Block(sparse.csr_matrix(sparse.hstack(parts), dtype=float), index[:train_rows], index[train_rows:])

    blocks = []
    for role, index, ids, partners in [("user", user, users, rated), ("item", item, items, rated.T)]:
        parts = [sparse.eye_array(len(ids))]
        if side_tables:
            parts.append(_side_features(split.train, role, ids))
        if history:
            parts.append(_unit_rows(partners))
        blocks.append(block(index, parts))
    if history and "timestamp" in frame:
        day, days = pd.factorize(frame["timestamp"] // _DAY)
        blocks.append(block(day, [sparse.eye_array(len(days))]))
    return blocks
