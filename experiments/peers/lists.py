"""Libraries that rank items: irspack and Cornac. They learn from the liked rows, and no list has a rated item."""

import numpy as np
import pandas as pd
from scipy import sparse

from experiments.list_splits import LIKED_FROM, judge
from experiments.peers.ratings import fit_cornac
from recsys.evaluation.jobs import timed


def _liked_rows(split):
    return split.train.frame[split.train.y >= LIKED_FROM]


def _ndcg(scores, split):
    """Return the mean NDCG of the lists that a frame of scores gives, which has users as rows and items as columns."""
    seen = split.train.frame
    user = scores.index.get_indexer(seen["user"])
    item = scores.columns.get_indexer(seen["item"])
    is_scored = (user >= 0) & (item >= 0)
    values = scores.to_numpy(float, copy=True)
    values[user[is_scored], item[is_scored]] = -np.inf
    best = np.argsort(-values, axis=1)[:, : split.n]
    lists = {
        "user": scores.index.repeat(split.n),
        "item": scores.columns[best.ravel()],
        "rank": np.tile(np.arange(1, split.n + 1), len(scores)),
    }
    return judge(pd.DataFrame(lists), split)["ndcg"].mean()


def irspack(split, algorithm, **settings):
    import irspack

    liked = _liked_rows(split)
    user, users = pd.factorize(liked["user"])
    item, items = pd.factorize(liked["item"])
    likes = sparse.csr_matrix((np.ones(len(liked)), (user, item)))
    result = {}
    with timed(result, "fit"):
        model = getattr(irspack, algorithm)(likes, **settings).learn()
    scores = model.get_score(np.arange(len(users)))
    return result | {"error": _ndcg(pd.DataFrame(scores, users, items), split)}


def cornac(split, algorithm, **settings):
    model, rows, result = fit_cornac(_liked_rows(split), algorithm, settings)
    scores = np.stack([model.score(user) for user in range(rows.num_users)])
    return result | {"error": _ndcg(pd.DataFrame(scores, rows.user_ids, rows.item_ids), split)}
