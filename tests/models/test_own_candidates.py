"""A few candidates for each user are scored pair by pair, which must give the lists of a search of all items."""

import numpy as np
import pandas as pd
import pytest

import recsys
from recsys.lists import top_n

NEW_ITEMS = pd.DataFrame({"item": [9001], "year": [1999], "genres": ["Drama"]})


@pytest.mark.filterwarnings("ignore::recsys.DataWarning")
@pytest.mark.parametrize("exclude", [[1, 2, 3], pd.DataFrame({"user": [1, 2, 3], "item": [9002, 9002, 9001]})])
@pytest.mark.parametrize(
    "model",
    [recsys.Popular(), recsys.IALS(rank=8, reg=0.02), recsys.BPR(rank=8, reg=0.02, epochs=5), recsys.SlopeOne()],
    ids=lambda model: type(model).__name__,
)
def test_pairs_are_listed_as_they_are_among_all_items(model, exclude, monkeypatch):
    data = recsys.synthetic(300, 2500, 20_000)
    model.fit(data)
    users = np.append(np.arange(1, 40), 9000)
    known = np.random.default_rng(0).choice(data.frame["item"], (len(users), 5))
    items = np.column_stack([known, np.tile([1, 9001, 9002], (len(users), 1))])
    candidates = pd.DataFrame({"user": users.repeat(items.shape[1]), "item": items.ravel()})
    options = {"n": 6, "candidates": candidates, "exclude": exclude, "items": NEW_ITEMS, "order": "prediction"}

    search_of_all = top_n._of_all_items
    monkeypatch.delattr(top_n, "_of_all_items")
    by_pairs = model.recommend(**options)
    monkeypatch.setattr(top_n, "_of_own_candidates", search_of_all)
    pd.testing.assert_frame_equal(by_pairs, model.recommend(**options), atol=1e-6)
