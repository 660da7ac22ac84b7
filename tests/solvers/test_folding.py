"""Folding in, against the formulas of Bayesian linear regression."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import special, stats

import recsys
from recsys import FM, MF
from recsys.data.schema import ITEM, USER
from recsys.encoding.rows import Rows
from recsys.solvers.folding import fold_in, known_entities, new_entities
from recsys.solvers.penalties import growth
from recsys.sparse import Sparse


def vectors(parameters, block, index):
    """The (draws, entities, rank + 1) factors and bias."""
    table = parameters.entities(block, np.asarray(index))
    return np.dstack([table.V[..., : parameters.terms.rank], table.w]).astype(float)


def regressors(parameters, items):
    found = vectors(parameters, ITEM, items)
    found[..., -1] = 1
    return found


def prior_precision(parameters):
    used = [*range(parameters.terms.rank), parameters.terms.width]
    return parameters.blocks[USER].precision[:, used][:, :, used].astype(float)


def rows_of(user, items, y, weight=None):
    index = np.column_stack([np.full(len(items), user), items]).astype(np.int32)
    return Rows(index, Sparse.empty(), y=np.array(y, float), weight=weight)


def residuals(parameters, rows):
    return parameters.link.internal(rows.y) - parameters.scores(rows)[0]


@pytest.mark.parametrize(("solver", "rank"), [("als", 0), ("als", 5), ("als", 32), ("mcmc", 16)])
def test_a_known_user_takes_the_step_of_ridge_regression(solver, rank):
    model = MF(solver=solver, rank=rank, epochs=8).fit(recsys.synthetic(30, 25, 400))
    parameters, pairs = model.state_.parameters, model.training_.entities.pairs
    items, weight = [2, 7, 7, 11], np.array([1, 0.5, 3, 1])
    rows = rows_of(3, items, [5, 1, 2, 4], weight)
    sampled = solver == "mcmc"
    folded = fold_in(parameters, rows, pairs, sampled=sampled, seed=0, threads=1)

    earlier = np.count_nonzero(pairs[:, USER] == 3)
    strength = 1 if sampled else growth(earlier + weight.sum(), parameters.blocks[USER].typical_weight)
    noise = parameters.link.noise[:, None, None] if sampled else 1
    old, new = regressors(parameters, pairs[:, ITEM]), regressors(parameters, items)
    held = 0.6 * earlier * old.transpose(0, 2, 1) @ old / len(pairs)
    weighted = new.transpose(0, 2, 1) * weight
    precision = strength * prior_precision(parameters) + (held + weighted @ new) / noise
    step = np.linalg.solve(precision, weighted @ residuals(parameters, rows)[..., None] / noise)
    moved = vectors(folded, USER, [3]) - vectors(parameters, USER, [3])
    np.testing.assert_allclose(moved[:, 0], step[..., 0], rtol=0.005, atol=2e-4)
    np.testing.assert_array_equal(vectors(folded, USER, [2, 4]), vectors(parameters, USER, [2, 4]))


def test_a_new_user_gets_draws_from_the_posterior(ratings):
    model = MF(solver="mcmc", rank=3, epochs=300, draws=200).fit(ratings[0])
    parameters = model.state_.parameters
    user, items = len(parameters.blocks[USER]), np.arange(8)
    rows = replace(rows_of(user, items, [5, 1, 2, 4, 5, 5, 3, 4]), cold_features=(Sparse.empty(1), Sparse.empty()))
    folded = fold_in(parameters, rows, model.training_.entities.pairs, sampled=True, seed=0, threads=1)

    X, noise = regressors(parameters, items), parameters.link.noise[:, None, None]
    precision = prior_precision(parameters) + X.transpose(0, 2, 1) @ X / noise
    cold = parameters.blocks[USER].cold(Sparse.empty(1))
    step = np.linalg.solve(precision, X.transpose(0, 2, 1) @ residuals(parameters, rows)[..., None] / noise)
    mean = np.dstack([cold.V[..., :3], cold.w]) + step.transpose(0, 2, 1)
    standardised = (vectors(folded, USER, [user]) - mean) @ np.linalg.cholesky(precision)
    assert standardised.mean() == pytest.approx(0, abs=0.12)
    assert standardised.std() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(("likelihood", "curvature"), [("ordinal", 0.8), ("binary", 0.2)])
def test_a_level_or_a_click_moves_a_known_user_along_its_likelihoods_slope(likelihood, curvature):
    frame = recsys.synthetic(30, 25, 400).frame[["user", "item", "rating"]]
    if likelihood == "binary":
        frame = frame.assign(rating=(frame["rating"] > 3).astype(int))
    model = FM(rank=3, epochs=8, likelihood=likelihood, history=False).fit(frame)
    parameters, pairs = model.state_.parameters, model.training_.entities.pairs
    rows = rows_of(3, [7], [1 if likelihood == "binary" else 2])
    folded = fold_in(parameters, rows, pairs, sampled=True, seed=0, threads=1)

    score = parameters.scores(rows)[0][:, 0]
    if likelihood == "binary":
        slope = 1 - special.expit(score)
    else:
        slope = stats.truncnorm.mean(*(parameters.cut_scales(rows) * parameters.link.cuts[:, :2].T - score))
    old, new = regressors(parameters, pairs[:, ITEM]), regressors(parameters, [7])
    held = 0.6 * np.mean(pairs[:, USER] == 3) * old.transpose(0, 2, 1) @ old
    precision = prior_precision(parameters) + curvature * (held + new.transpose(0, 2, 1) @ new)
    step = slope[:, None] * np.linalg.solve(precision, new.transpose(0, 2, 1))[..., 0]
    moved = vectors(folded, USER, [3]) - vectors(parameters, USER, [3])
    np.testing.assert_allclose(moved[:, 0], step, atol=2e-4)


def test_a_batch_of_known_users_lowers_the_error_on_later_rows():
    frame = recsys.synthetic(300, 200, 20_000, seed=3).frame.drop(columns="timestamp").sample(frac=1, random_state=0)
    old, batch, test = frame[:8000], frame[8000:14_000], frame[14_000:]
    model = FM(epochs=40, history=False).fit(recsys.Dataset(old, context=["device"]))
    before, after = (np.mean((each.predict(test) - test["rating"]) ** 2) for each in (model, model.fold_in(batch)))
    assert after < before - 0.015


def test_threads_change_nothing(ratings, monkeypatch):
    monkeypatch.setattr(new_entities, "_ROWS_PER_TASK", 100)
    monkeypatch.setattr(known_entities, "_ROWS_PER_TASK", 1000)
    train, test = ratings
    batch = test.frame.assign(user=test.frame["user"] + 20, item=test.frame["item"] + 10)
    model = FM(epochs=20).fit(train)
    serial, threaded = (model.set_params(threads=threads).fold_in(batch).predict(batch) for threads in (1, 4))
    np.testing.assert_array_equal(serial, threaded)


def test_a_model_with_no_penalty_stays_finite():
    frame = recsys.synthetic(12, 10, 80).frame[["user", "item", "rating"]]
    model = MF(solver="als", rank=16, reg=0, epochs=3).fit(frame[:60])
    batch = frame[60:]
    before, after = (np.abs(each.predict(batch, "raw") - batch["rating"]) for each in (model, model.fold_in(batch)))
    assert after.mean() < before.mean()
