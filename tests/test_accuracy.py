"""The accuracy of the defaults on public data, which these tests skip without."""

import numpy as np
import pytest

import recsys
from experiments import splits
from recsys import FFM, FM, MF, PITF, Baseline, UserKNN, evaluate
from tests.reference import rmse


@pytest.fixture
def u1(loaded):
    return loaded("ml-100k").fold("u1")


@pytest.mark.parametrize(
    ("model", "most"),
    [
        (UserKNN(), 0.950),
        (UserKNN(center="baseline"), 0.930),
        (MF(), 0.925),
        (MF(solver="als"), 0.925),
        (FM(solver="sgd"), 0.915),
        (FM(solver="als"), 0.915),
    ],
    ids=repr,
)
def test_100k(u1, model, most):
    assert rmse(model.fit(u1[0]), u1[1]) <= most


def test_the_default_fm_on_100k_is_accurate_and_calibrated(u1):
    train, test = u1
    model = FM().fit(train)
    assert rmse(model, test) <= 0.874
    assert np.abs(model.predict(test, "median") - test.y).mean() <= 0.638
    for level, chances in zip(model.classes_, model.predict_proba(test).T, strict=True):
        table = recsys.evaluation.metrics.calibration(test.y == level, chances, 5)
        np.testing.assert_allclose(table["observed"], table["predicted"], atol=0.035)
        assert chances.mean() == pytest.approx((test.y == level).mean(), abs=0.012)


@pytest.mark.parametrize(("role", "most"), [("item", 1.040), ("user", 1.045)])
def test_cold_start(real, role, most):
    real("ml-100k")
    train, test = splits.cold(role)
    assert rmse(FM().fit(train), test) <= most


@pytest.mark.parametrize("share", [0.03, 0.1, 0.3])
def test_fm_leads_on_thin_data(u1, share):
    table = recsys.compare(
        u1[0].split(share)[1], ["fm", "baseline", "user-knn", "item-knn", "mf-sgd", "mf-als"], test=u1[1]
    )
    assert table["mae"].idxmin() == table["rmse"].idxmin() == 0


@pytest.mark.parametrize(("name", "folds"), [("ml-latest-small", None), ("depaulmovie", 5)])
def test_no_solver_loses_to_the_baseline(loaded, name, folds):
    models = ["baseline", "mf-sgd", "mf-als", "mf-mcmc", "fm-sgd", "fm-als", "fm-mcmc"]
    data = loaded(name)
    table = recsys.compare(data.without(*{"timestamp"} & set(data.feature_columns)), models, folds=folds)
    assert table["rmse"].idxmax() == 0


def test_context_lowers_the_error_on_depaulmovie(real):
    data = recsys.load(real("depaulmovie"), context=["Time", "Location", "Companion"])
    with_context, without = recsys.compare(data, ["fm", "fm-ids"], folds=3)["rmse"]
    assert with_context < without - 0.01


def test_clicks(real):
    real("frappe-libfm"), real("avazu-20k")
    (frappe, frappe_test), (avazu, avazu_test) = splits.frappe(), splits.avazu()
    linear = evaluate(FM(rank=0, solver="sgd").fit(avazu), avazu_test)["logloss"]
    for model, most in ((FFM(), 0.260), (FM(), 0.220)):
        assert evaluate(model.fit(frappe), frappe_test)["logloss"] <= most
        assert evaluate(model.fit(avazu), avazu_test)["logloss"] <= min(0.420, linear)


def test_later_dates_are_predicted_as_well_as_without_time(loaded):
    train, test = loaded("ml-100k").split(by="time")
    assert rmse(FM(epochs=60).fit(train), test) < rmse(FM(epochs=60).fit(train.without("timestamp")), test) + 2e-4


def test_tags(real):
    real("lastfm-tags")
    train, test = splits.lastfm()
    assert evaluate(PITF().fit(train), test)["f1"] >= 0.43


def test_half_stars_are_ordinal(loaded):
    train, test = loaded("ml-latest-small").split()
    model = FM(epochs=20).fit(train)
    assert model.classes_.tolist() == np.arange(0.5, 5.5, 0.5).tolist()
    assert model.chosen_["likelihood"] == "ordinal"
    assert rmse(model, test) < rmse(Baseline().fit(train), test)
