"""Gibbs sampling of FM and FFM on clicks."""

import numpy as np
import pandas as pd
import pytest

import recsys
from recsys import FFM, FM, Dataset, InputError, evaluate
from recsys.models.factor import ffm


@pytest.fixture(scope="module")
def log():
    return recsys.synthetic_clicks(3000, 3, values=10).split(0.2)


@pytest.fixture
def small_logs_are_sampled(monkeypatch):
    monkeypatch.setattr(ffm, "_SAMPLED_ROWS", (1000, 10_000))


@pytest.mark.parametrize("model", [FM(epochs=300), FFM(solver="mcmc", epochs=300)], ids=repr)
def test_separable_clicks_keep_moderate_probabilities(model):
    a, b = np.random.default_rng(0).integers(4, size=(2, 4000))
    rows = pd.DataFrame({"a": a.astype(str), "b": b.astype(str), "click": (a + b) % 2})
    data = Dataset(rows, target="click", types={"a": "category", "b": "category"})
    error = np.abs(model.fit(data).predict(data) - rows["click"])
    assert error.min() > 2e-4 and error.max() < 0.03


def test_a_sampled_ffm_predicts_by_its_equation_and_loads_again(log, tmp_path):
    train, test = log
    model = FFM(solver="mcmc", rank=5, epochs=12).fit(train)
    x = model.design(test).toarray()
    field = pd.factorize(model.features_["field"])[0]
    towards = model.V_[:, :, field].astype(np.float64)
    pairs = np.triu(np.einsum("dijk,djik->dij", towards, towards), 1)
    score = model.w0_[:, None] + model.w_ @ x.T + np.einsum("ri,dij,rj->dr", x, pairs, x)
    np.testing.assert_allclose(model.predict(test), (1 / (1 + np.exp(-score))).mean(axis=0), atol=1e-4)
    model.save(tmp_path / "ffm.recsys")
    np.testing.assert_array_equal(recsys.load_model(tmp_path / "ffm.recsys").predict(test), model.predict(test))


def test_a_sampled_ffm_gives_one_result_on_any_number_of_threads():
    data = recsys.synthetic_clicks(70_000, 4)
    one, three = (FFM(solver="mcmc", epochs=6, threads=threads).fit(data).predict(data) for threads in (1, 3))
    np.testing.assert_array_equal(one, three)


def test_a_sampled_ffm_lists_and_explains_ratings():
    ratings = recsys.synthetic(50, 40, 800).frame[["user", "item", "rating"]]
    model = FFM(solver="mcmc", epochs=20).fit(ratings)
    user, item = ratings.loc[0, ["user", "item"]]
    assert len(model.recommend(user, n=3)) == len(model.similar_items(item, n=3)) == 3
    explained = model.explain(user, item)["contribution"].sum()
    assert explained == pytest.approx(model.predict(ratings)[0], abs=1e-3)


@pytest.mark.usefixtures("small_logs_are_sampled")
@pytest.mark.parametrize(
    ("settings", "solver"),
    [({}, "mcmc"), ({"draws": 5}, "mcmc"), ({"epochs": 2}, "sgd"), ({"reg": 0.01}, "sgd"), ({"rank": 16}, "sgd")],
)
def test_ffm_chooses_its_solver(log, settings, solver):
    assert FFM(**settings).fit(log[0]).state_.solver == solver


@pytest.mark.usefixtures("small_logs_are_sampled")
def test_partial_fit_goes_on_from_an_ffm_that_chose_to_sample(log):
    train, test = log
    model = FFM().fit(train)
    before = evaluate(model, test)["logloss"]
    assert evaluate(model.partial_fit(train), test)["logloss"] < before + 0.03
    assert FFM().partial_fit(train).state_.solver == "sgd"


def test_a_sampled_ffm_has_linear_terms(log):
    with pytest.raises(InputError, match="linear=False needs solver='sgd'"):
        FFM(solver="mcmc", linear=False).fit(log[0])
