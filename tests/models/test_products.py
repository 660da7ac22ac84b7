"""PMF and NMF, against NumPy's and SciPy's least squares and against planted factors."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import nnls

import recsys
from recsys import BPMF, MF, NMF, PMF, Baseline, InputError
from recsys.models.names import build
from tests.reference import rmse

both = pytest.mark.parametrize("kind", [PMF, NMF])


@pytest.fixture(scope="module")
def planted():
    """Return training and test rows whose ratings are products of three positive factors, plus noise of 0.1."""
    rng = np.random.default_rng(0)
    truth = rng.gamma(2, 0.5, (150, 3)) @ rng.gamma(2, 0.5, (3, 60))
    user, item = np.divmod(rng.permutation(truth.size), truth.shape[1])
    rating = np.abs(truth[user, item] + rng.normal(0, 0.1, truth.size))
    return recsys.Dataset({"user": user, "item": item, "rating": rating}).split(0.2)


@both
@pytest.mark.parametrize("rank", [1, 5, 20])
def test_the_textbook_vectors_solve_their_regressions(kind, rank, planted):
    train, reg = planted[0].frame, 0.05
    users, items = kind.textbook(rank=rank, reg=reg, epochs=300).fit(train).vectors()
    for item, rows in train.groupby("item"):
        design = np.vstack([users.loc[rows["user"]], np.sqrt(reg * len(rows)) * np.eye(rank)])
        targets = np.append(rows["rating"], np.zeros(rank))
        expected = nnls(design, targets)[0] if kind is NMF else np.linalg.lstsq(design, targets, rcond=None)[0]
        np.testing.assert_allclose(items.loc[item], expected, atol=3e-3)


@both
def test_planted_factors_are_recovered(kind, planted):
    train, test = planted
    assert rmse(kind.textbook(rank=3, reg=1e-3, epochs=100).fit(train), test) < 0.12
    assert rmse(kind().fit(train), test) < 0.5 * rmse(Baseline().fit(train), test)


@both
@pytest.mark.parametrize("shift", [0, -3, 1e9])
def test_predictions_are_products_of_the_vectors_on_any_scale(kind, shift, ratings):
    train, test = (part.frame.assign(rating=part.y + shift) for part in ratings)
    model = kind(rank=5).fit(train)
    users, items = model.vectors()
    products = (users.loc[test["user"]].to_numpy(float) * items.loc[test["item"]].to_numpy(float)).sum(axis=1)
    np.testing.assert_allclose(products, model.predict(test, "raw"), rtol=1e-6, atol=1e-4)
    assert users.shape[1] == (6 if shift else 5)
    assert rmse(model, recsys.Dataset(test)) < rmse(Baseline().fit(train), recsys.Dataset(test))


def test_only_nmf_keeps_its_factors_from_being_negative(ratings):
    further = ratings[1].frame.assign(user=900)
    lowest = {
        kind: min(side.min(axis=None) for side in kind().fit(ratings[0]).fold_in(further).vectors())
        for kind in (PMF, NMF)
    }
    assert lowest[PMF] < 0 <= lowest[NMF]


@both
def test_folding_in_a_user_comes_near_fitting_again(kind, planted):
    train, test = planted
    is_new, asked = (train.frame["user"] < 10).to_numpy(), test.take((test.frame["user"] < 10).to_numpy())
    earlier = kind().fit(train.take(~is_new))
    before = earlier.predict(test)
    assert rmse(earlier.fold_in(train.take(is_new)), asked) < 1.1 * rmse(kind().fit(train), asked)
    np.testing.assert_array_equal(earlier.predict(test), before)


@both
def test_threads_and_repeated_rows_change_nothing(kind, planted):
    train, test = planted
    once = kind(threads=1).fit(train).predict(test)
    np.testing.assert_array_equal(kind(threads=3).fit(train).predict(test), once)
    np.testing.assert_allclose(kind().fit(pd.concat([train.frame] * 2)).predict(test), once, atol=1e-4)


def test_bpmf_is_mf_by_gibbs_sampling(ratings):
    train, test = ratings
    expected = MF(solver="mcmc", epochs=10).fit(train).predict(test)
    np.testing.assert_array_equal(build("bpmf", {"epochs": 10}).fit(train).predict(test), expected)
    with pytest.raises(InputError, match="solver"):
        BPMF(solver="sgd").fit(train)
