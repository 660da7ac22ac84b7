"""Items with few ratings, on data where popular items are good and obscure ones are bad."""

import numpy as np
import pandas as pd
import pytest

from recsys import FM

POPULAR, OBSCURE, NEW = range(60), range(60, 360), range(360, 375)


@pytest.fixture(scope="module")
def ratings():
    """Twenty buffs rate the obscure items. The new ones are like the popular ones, but have four ratings each."""
    rng = np.random.default_rng(0)
    parts = []
    for items, users, count, mean in ((POPULAR, 200, 120, 4.0), (OBSCURE, 20, 4, 2.0), (NEW, 200, 4, 4.0)):
        for item in items:
            rating = rng.normal(mean + rng.normal(0, 0.2), 1.0, count)
            parts.append(pd.DataFrame({"user": rng.permutation(users)[:count], "item": item, "rating": rating}))
    return pd.concat(parts, ignore_index=True)


def mean_prediction(model, users, items):
    pairs = pd.MultiIndex.from_product([users, items], names=["user", "item"]).to_frame(index=False)
    return model.predict(pairs).mean()


@pytest.mark.parametrize("model", [FM(rank=4, epochs=60), FM(rank=4, solver="als")], ids=["mcmc", "als"])
def test_new_items_are_told_from_obscure_ones_by_their_raters(ratings, model):
    model.fit(ratings)
    assert mean_prediction(model, range(20, 200), NEW) == pytest.approx(4.0, abs=0.25)
    assert mean_prediction(model, range(20), OBSCURE) == pytest.approx(2.0, abs=0.1)
