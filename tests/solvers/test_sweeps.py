import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special

import recsys
from recsys import FM, MF, Dataset
from recsys.data.inputs import training_rows
from tests.reference import rmse


def penalty(solver, reg):
    """Return the setting of a penalty, for the solvers that have one."""
    return {} if solver == "mcmc" else {"reg": reg}


def solver_of(model, data):
    data = training_rows(data)
    problem = model._problem_in_memory(data)
    plan = model._plan(problem)
    return problem.source().arranged(plan).chain(plan, plan.penalties, sessions=False)


def objective(als):
    """Return twice the negative log likelihood, plus every penalty, in NumPy."""
    (rows,) = als.partitions
    starts = als.overview.layout.starts
    X = np.zeros((len(rows.slots), starts[-1]))
    np.put_along_axis(X, rows.slots, 1, axis=1)
    if rows.entries.rows:
        X += rows.entries.scipy(starts[-1]).toarray()
    V = als.V.astype(float)
    score = als.w0 + X @ als.w + (((X @ V) ** 2).sum(1) - (X**2) @ (V**2).sum(1)) / 2
    if als.link.kind == "binary":
        total = 2 * np.logaddexp(0, -(2 * rows.likelihood.y - 1) * score).sum()
    else:
        total = ((rows.likelihood.y - score) ** 2).sum()
    parameters = np.c_[V, als.w]
    width = parameters.shape[1]
    for prior, start, stop in zip(als.priors, starts, starts[1:], strict=False):
        mean, precision, kind, strength = prior.gaussians()
        departure = parameters[start:stop] - mean[:, :width]
        total += np.einsum("e,ei,eij,ej", strength, departure, precision[kind], departure)
    for warm in (prior.warm for prior in als.block_priors):
        effect = warm.effect[:, :width]
        penalties = np.repeat(warm.penalty, list(warm.groups.values()))
        total += np.einsum("f,fi,ij,fj", penalties, effect, warm.precision.padded, effect)
    return total


@pytest.mark.parametrize("case", ["mf", "fm", "history", "clicks"])
def test_als_with_fixed_penalties_never_raises_its_objective(case, ratings, clicks):
    data = {"clicks": clicks[0], "history": recsys.synthetic(40, 40, 1400)}.get(case, ratings[0])
    settings = {"solver": "als", "rank": 6, "reg": 3.0}
    model = MF(**settings) if case == "mf" else FM(**settings, history=case == "history", time_effects=False)
    als = solver_of(model, data)
    values = [objective(als)]
    for _ in range(15):
        als.epoch()
        values.append(objective(als))
    assert (np.diff(values) < 1e-5 * values[0]).all()
    assert values[-1] < 0.95 * values[0]


@pytest.mark.slow
def test_gibbs_matches_the_posterior_of_linear_regression():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (3000, 4))
    y = 2 + X @ [1, -2, 0.5, 1.5] + rng.normal(0, 0.7, 3000)
    model = FM(rank=0, epochs=1500, draws=1200).fit(sparse.csr_array(X), y)
    Z = np.c_[np.ones(3000), X]  # with this many rows the learned prior is as good as flat
    mean, squares = np.linalg.lstsq(Z, y)[:2]
    draws = np.c_[model.w0_, model.w_]
    np.testing.assert_allclose(draws.mean(0), mean, atol=0.005)
    np.testing.assert_allclose(draws.std(0), np.sqrt(np.diag(np.linalg.inv(Z.T @ Z)) * squares / 2995), rtol=0.15)
    assert model.trace_["noise"][200:].mean() == pytest.approx(0.7, abs=0.02)


@pytest.mark.parametrize("solver", ["sgd", "als", "mcmc"])
def test_rank_0_is_logistic_regression(solver):
    rng = np.random.default_rng(0)
    X, planted = rng.uniform(-1, 1, (20_000, 3)), [2, -1, 0.5]
    y = rng.random(20_000) < special.expit(X @ planted - 1)
    model = FM(rank=0, solver=solver, epochs=60, **penalty(solver, 1e-4)).fit(sparse.csr_array(X), y)
    np.testing.assert_allclose(np.atleast_2d(model.w_).mean(0), planted, atol=0.1)
    assert np.mean(model.w0_) == pytest.approx(-1, abs=0.06)


def test_ordered_probit_recovers_planted_cuts_and_effects():
    rng = np.random.default_rng(0)
    x, cuts = rng.uniform(-1, 1, 20_000), np.array([-1.5, -1.2, 0.0, 1.3])
    y = 1 + np.searchsorted(cuts, 1.5 * x + rng.normal(size=20_000))
    model = FM(rank=0).fit(sparse.csr_array(x[:, None]), y)
    learned = model.tables()["global"]
    assert model.w_.mean() == pytest.approx(1.5, abs=0.05)
    np.testing.assert_allclose(learned.filter(like="cut").mean() - learned["w0"].mean(), cuts, atol=0.05)


@pytest.mark.parametrize("solver", ["sgd", "als", "mcmc"])
def test_planted_factors_are_recovered(solver):
    rng = np.random.default_rng(0)
    user, item = np.divmod(rng.permutation(100 * 80), 80)
    truth = np.einsum("rk,rk->r", rng.normal(size=(100, 3))[user], rng.normal(size=(80, 3))[item])
    frame = pd.DataFrame({"user": user, "item": item, "rating": truth + rng.normal(0, 0.3, len(user))})
    model = MF(solver=solver).fit(frame[:5000])
    assert np.std(model.predict(frame[5000:], point="raw") - truth[5000:]) < 0.2


@pytest.mark.parametrize("solver", ["sgd", "als", "mcmc"])
def test_fm_on_ids_alone_is_mf(solver, ratings):
    train, test = (Dataset(part.frame[["user", "item", "rating"]]) for part in ratings)
    settings = {"solver": solver, "rank": 6, "epochs": 8, "seed": 3}
    fm = FM(**settings, history=False, likelihood="gaussian").fit(train)
    np.testing.assert_array_equal(fm.predict(test), MF(**settings).fit(train).predict(test))


@pytest.mark.parametrize("solver", ["als", "mcmc"])
@pytest.mark.parametrize("kind", ["ratings", "clicks"])
def test_sweeps_give_one_result_on_any_number_of_threads(solver, kind):
    data = recsys.synthetic(2000, 900, 90_000) if kind == "ratings" else recsys.synthetic_clicks(70_000, 4)
    model = FM(solver=solver, epochs=6, **penalty(solver, 10))
    one, three = (model.set_params(threads=threads).fit(data).predict(data) for threads in (1, 3))
    np.testing.assert_array_equal(one, three)


@pytest.mark.slow
def test_thinning_the_draws_costs_little(ratings):
    every, few = (FM(epochs=300, burn_in=45, draws=draws).fit(ratings[0]) for draws in (255, 50))
    assert (every.chosen_["draws"], few.chosen_["draws"]) == (255, 50)
    assert rmse(few, ratings[1]) - rmse(every, ratings[1]) < 0.01


def test_als_is_finite_with_one_rating_and_no_penalty_or_an_empty_column():
    frame = pd.DataFrame({"user": [1, 2], "item": [1, 2], "rating": [2.0, 4.0]})
    np.testing.assert_allclose(MF(solver="als", reg=0, epochs=5).fit(frame).predict(frame), [2, 4], atol=1e-3)
    X = sparse.csr_array([[1.0, 0, 2], [0, 0, 1], [3, 0, 0]])
    np.testing.assert_allclose(
        FM(solver="als", reg=0, epochs=50).fit(X, [1, 2, 4.5]).predict(X), [1, 2, 4.5], atol=0.01
    )


def test_users_scales_are_recovered_and_predict_better(monkeypatch):
    rng = np.random.default_rng(0)
    user, item = np.divmod(rng.choice(100 * 200, 12_000, replace=False), 200)
    scale = rng.lognormal(0, 0.4, 100)
    latent = rng.normal(0, 0.5, 100)[user] + rng.normal(0, 1, 200)[item] + rng.normal(size=len(user))
    rating = 1 + np.searchsorted([-1.8, -0.7, 0.5, 1.7], latent / scale[user])
    train, test = recsys.Dataset({"user": user, "item": item, "rating": rating}).split(0.2)
    model = FM(rank=0, epochs=60, history=False).fit(train)
    learned = model.tables()["user_scales"].sort_values("user")["scale"]
    assert np.corrcoef(np.log(learned), np.log(scale))[0, 1] > 0.95
    with_scales = recsys.evaluate(model, test)["rmse"]
    monkeypatch.setattr("recsys.solvers.sweeps.partition.draw_user_scales", lambda *arguments: None)
    assert with_scales < recsys.evaluate(model.fit(train), test)["rmse"] - 0.01


def test_repeated_pairs_get_biases_of_their_own(tmp_path):
    rng = np.random.default_rng(0)
    user, item = np.divmod(rng.choice(60 * 50, 800, replace=False), 50)
    own = rng.normal(0, 0.8, 800)
    rating = np.tile(own, 4) + rng.normal(0, 0.5, 3200)
    rows = recsys.Dataset({"user": np.tile(user, 4), "item": np.tile(item, 4), "rating": rating})
    FM(rank=4, epochs=60).fit(rows).save(tmp_path / "model")
    model = recsys.load_model(tmp_path / "model")
    assert np.corrcoef(model.predict({"user": user, "item": item}), own)[0, 1] > 0.9
    unseen = np.setdiff1d(np.arange(60 * 50), user * 50 + item)
    others = {"user": unseen // 50, "item": unseen % 50}
    assert model.predict(others).std() < 0.2  # the factors have not taken up the pairs' biases
    low, high = model.interval(others, 0.68).T
    assert np.mean(high - low) / 2 == pytest.approx(np.hypot(0.8, 0.5), rel=0.08)
