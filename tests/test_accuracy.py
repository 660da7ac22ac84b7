"""The accuracy of the defaults on public data, which these tests skip without.

Each bound is about 0.002 from the measured figure: enough for another CPU's rounding, and little enough to
notice a real loss. SGD's result depends on the number of threads, so those models run on two, as in the manual.
"""

import numpy as np
import pytest

import recsys
from experiments import splits
from recsys import FFM, FM, MF, PITF, Baseline, ItemKNN, UserKNN, evaluate
from recsys.evaluation.metrics import calibration
from tests.reference import rmse

slow = pytest.mark.slow


@pytest.fixture
def u1(loaded):
    return loaded("ml-100k").fold("u1")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "most_rmse"),
    [
        (Baseline(), 0.962),
        (UserKNN(), 0.948),
        (UserKNN(center="baseline"), 0.931),
        (ItemKNN(), 0.929),
        (MF(threads=2), 0.913),
        (MF(solver="als"), 0.921),
        (MF(solver="mcmc"), 0.906),
        (FM(solver="sgd", threads=2), 0.908),
        (FM(solver="als"), 0.880),
    ],
    ids=repr,
)
def test_100k(u1, model, most_rmse):
    train, test = u1
    assert rmse(model.fit(train), test) <= most_rmse


def test_the_default_fm_on_100k_is_accurate_and_calibrated(u1):
    train, test = u1
    model = FM().fit(train)
    assert rmse(model, test) <= 0.869
    assert np.abs(model.predict(test, "median") - test.y).mean() <= 0.632
    for level, probabilities in zip(model.classes_, model.predict_proba(test).T, strict=True):
        table = calibration(test.y == level, probabilities, 5)
        np.testing.assert_allclose(table["observed"], table["predicted"], atol=0.035)
        assert probabilities.mean() == pytest.approx((test.y == level).mean(), abs=0.011)


@slow
@pytest.mark.parametrize(("role", "most_rmse"), [("item", 0.979), ("user", 1.045)])
def test_cold_start(real, role, most_rmse):
    real("ml-100k")
    train, test = splits.cold(role)
    assert rmse(FM().fit(train), test) <= most_rmse


@slow
@pytest.mark.parametrize(("role", "known"), [("item", 3), ("user", 10)])
def test_history_does_not_hurt_those_with_few_ratings(loaded, role, known):
    data = loaded("ml-100k").without("timestamp")
    is_new = (data.frame[role] % 5 == 0).to_numpy()
    is_hidden = is_new & (data.frame.groupby(role).cumcount() >= known).to_numpy()
    train, test = data.take(~is_hidden), data.take(is_hidden)
    assert rmse(FM().fit(train), test) < rmse(FM(history=False).fit(train), test)


@slow
@pytest.mark.parametrize(("share", "most_rmse"), [(0.03, 1.079), (0.1, 1.011), (0.3, 0.952)])
def test_fm_leads_on_thin_data(u1, share, most_rmse):
    train, test = u1
    _, thinned = train.split(share)
    table = recsys.compare(thinned, ["fm", "baseline", "user-knn", "item-knn", "mf-sgd", "mf-als"], test=test)
    assert table["mae"].idxmin() == table["rmse"].idxmin() == 0
    assert table["rmse"][0] <= most_rmse


@slow
@pytest.mark.parametrize(("name", "folds"), [("ml-latest-small", None), ("depaulmovie", 5)])
def test_no_solver_loses_to_the_baseline(loaded, name, folds):
    models = ["baseline", "mf-sgd", "mf-als", "mf-mcmc", "fm-sgd", "fm-als", "fm-mcmc"]
    data = loaded(name)
    if "timestamp" in data.feature_columns:
        data = data.without("timestamp")
    table = recsys.compare(data, models, folds=folds)
    assert table["rmse"].idxmax() == 0


@slow
def test_context_lowers_the_error_on_depaulmovie(real):
    data = recsys.load(real("depaulmovie"), context=["Time", "Location", "Companion"])
    with_context, without = recsys.compare(data, ["fm", "fm-ids"], folds=5)["rmse"]
    assert with_context <= 1.238
    assert without <= 1.290
    assert with_context < without - 0.01


@slow
@pytest.mark.parametrize(("model", "most_loss"), [(FFM(threads=2), 0.247), (FM(), 0.214)], ids=repr)
def test_frappe(real, model, most_loss):
    real("frappe-libfm")
    train, test = splits.frappe()
    assert evaluate(model.fit(train), test)["logloss"] <= most_loss


@slow
@pytest.mark.parametrize(("model", "most_loss"), [(FFM(threads=2), 0.420), (FM(), 0.4185)], ids=repr)
def test_pair_terms_beat_logistic_regression_on_avazu(real, model, most_loss):
    real("avazu-20k")
    train, test = splits.avazu()
    linear_loss = evaluate(FM(rank=0, solver="sgd", threads=2).fit(train), test)["logloss"]
    assert evaluate(model.fit(train), test)["logloss"] <= min(most_loss, linear_loss)


@pytest.mark.slow
def test_later_dates_are_predicted_as_well_as_without_time(loaded):
    train, test = loaded("ml-100k").split(by="time")
    with_time = rmse(FM(epochs=60).fit(train), test)
    without_time = rmse(FM(epochs=60).fit(train.without("timestamp")), test)
    assert with_time < without_time + 2e-4


@slow
def test_tags(real):
    real("lastfm-tags")
    train, test = splits.lastfm()
    assert evaluate(PITF(threads=2).fit(train), test)["f1"] >= 0.453


def test_half_stars_are_ordinal(loaded):
    train, test = loaded("ml-latest-small").split()
    model = FM(epochs=20).fit(train)
    assert model.classes_.tolist() == np.arange(0.5, 5.5, 0.5).tolist()
    assert model.chosen_["likelihood"] == "ordinal"
    assert rmse(model, test) <= 0.804


@slow
def test_new_users_lists_are_no_worse_than_the_most_popular(loaded):
    train, test = loaded("ml-100k").split(0.25, by="user", seed=77)
    ndcg = recsys.evaluate_ranking(recsys.Recommender().fit(train), test)["ndcg"]
    assert ndcg["model"] > 0.95 * ndcg["most popular"]
