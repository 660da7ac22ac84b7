import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import recsys
from recsys import FFM, FM, MF, Dataset, InputError, Poly2, evaluate
from recsys.solvers.sgd import schedule
from tests.reference import QUICK, rmse


@pytest.mark.slow
@pytest.mark.parametrize("model", [MF, FFM, Poly2, lambda **settings: FM(solver="sgd", **settings)])
def test_threads_give_one_result_for_each_seed_and_count_and_learn_as_well(model):
    train, test = recsys.synthetic(1500, 700, 160_000).split()
    fits = [model(epochs=4, reg=0.003, threads=threads).fit(train) for threads in (3, 3, 1)]
    np.testing.assert_array_equal(fits[0].predict(test), fits[1].predict(test))
    assert not np.array_equal(fits[0].predict(test), fits[2].predict(test))
    assert rmse(fits[0], test) < rmse(fits[2], test) + 0.03


@pytest.mark.parametrize(("monitor", "metric", "best"), [("loss", "logloss", min), ("auc", "auc", max)])
def test_early_stopping_follows_its_measure_and_restores_the_best_epoch(clicks, monitor, metric, best):
    model = FFM(reg=0, learning_rate=2, monitor=monitor).fit(clicks[0], validation=clicks[1])
    validation = model.trace_["validation"]
    assert validation[model.chosen_["epochs"] - 1] == best(validation) != validation.iloc[-1]
    assert evaluate(model, clicks[1])[metric] == pytest.approx(best(validation))


@pytest.mark.parametrize("solver", ["sgd", "als"])
@pytest.mark.slow
def test_the_penalty_follows_the_noise_and_the_choice_can_be_repeated(solver):
    clean, noisy = (recsys.synthetic(150, 100, 6000, noise=noise, stars=False) for noise in (0.05, 3.0))
    train, test = clean.split()
    model = FM(solver=solver).fit(train)
    assert model.chosen_["reg"] < FM(solver=solver).fit(noisy).chosen_["reg"]
    repeated = FM(solver=solver, **model.chosen_).fit(train)
    assert evaluate(repeated, test)["rmse"] == pytest.approx(evaluate(model, test)["rmse"], rel=0.05)


def test_a_timed_click_log_holds_out_its_latest_rows():
    # The ad works in the first nine tenths and backfires in the last, so only a split by time sees a loss.
    rng = np.random.default_rng(0)
    ad = rng.integers(0, 2, 30_000)
    time = rng.permutation(30_000)
    click_rate = np.where(ad == (time < 27_000), 0.9, 0.1)
    frame = pd.DataFrame({"ad": ad, "click": rng.random(30_000) < click_rate, "timestamp": time})
    timed, untimed = (
        FFM(reg=1e-4).fit(Dataset(rows)).trace_["validation"].min() for rows in (frame, frame[["ad", "click"]])
    )
    assert timed > 1 > 0.55 > untimed


@pytest.mark.parametrize("name", ["mf-sgd", "fm-sgd", "ffm", "poly2"])
def test_partial_fit_learns_new_ids_and_keeps_what_it_knew(name, ratings):
    train, test = ratings
    model = QUICK[name]().fit(train)
    before = model.predict(test)
    fans = pd.DataFrame(
        {"user": ["fan", "foe"] * 30, "item": np.arange(60) + 1, "rating": [5, 1] * 30, "device": "watch"}
    )
    model.partial_fit(fans, epochs=5)
    fan, foe = model.predict(fans[:2].assign(item=7))
    assert fan > foe + 0.5
    assert np.corrcoef(before, model.predict(test))[0, 1] > 0.8


@pytest.mark.parametrize("name", ["mf-sgd", "fm-sgd", "ffm", "poly2"])
def test_growing_the_model_moves_no_parameter(name, ratings):
    model = QUICK[name]().fit(ratings[0]).set_params(learning_rate=1e-9)
    before = model.predict(ratings[0])
    model.partial_fit(pd.DataFrame({"user": [900] * 2, "item": [901] * 2, "rating": 3, "device": "watch"}))
    np.testing.assert_allclose(model.predict(ratings[0]), before, atol=1e-5)


def test_partial_fit_can_start_a_model(clicks):
    model = FFM()
    for start in [*range(0, 2400, 600)] * 2:
        model.partial_fit(clicks[0].take(slice(start, start + 600)))
    assert evaluate(model, clicks[1])["auc"] > evaluate(FFM().fit(clicks[0]), clicks[1])["auc"] - 0.03
    with pytest.raises(InputError, match="solver='sgd'"):
        FM().partial_fit(clicks[0])


@pytest.mark.parametrize("solver", ["sgd", "als", "mcmc"])
@pytest.mark.parametrize("kind", ["number", "real", "matrix"])
def test_a_feature_in_the_millions_works(solver, kind):
    rng = np.random.default_rng(0)
    price = rng.uniform(1e6, 9e6, 2000)
    y = price / 1e6 + rng.normal(0, 0.1, 2000)
    if kind == "matrix":
        data = Dataset.from_sparse(sparse.csr_array(price[:, None]), y)
    else:
        data = Dataset({"price": price, "y": y}, types={"price": kind})
    assert rmse(FM(solver=solver).fit(data), data) < 0.3


def test_divergence_names_the_epoch_and_the_remedy():
    model = FM(solver="sgd", epochs=1, reg=0).fit(sparse.csr_array(np.eye(3)), [1, 2, 3.0])
    with pytest.raises(InputError, match=r"diverged in epoch 1.*learning_rate"):
        model.partial_fit(sparse.csr_array(np.full((3, 3), 1e15)), [1, 2, 3.0])


@pytest.mark.parametrize("name", ["baseline", "mf-sgd", "mf-als", "mf-mcmc", "fm-mcmc", "ffm"])
def test_weights_pull_and_zero_weights_vanish(name, ratings):
    frame = ratings[0].frame[["user", "item", "rating"]]
    heavy_high, heavy_low = (
        QUICK[name]().fit(Dataset(frame.assign(w=1 + 9 * mask), weight="w"))
        for mask in (frame.rating > 3, frame.rating < 3)
    )
    assert heavy_high.predict(frame).mean() > heavy_low.predict(frame).mean() + 0.5
    padded = pd.concat([frame.assign(w=1), frame[:50].assign(rating=1, w=0)])
    np.testing.assert_allclose(
        QUICK[name]().fit(Dataset(padded, weight="w")).predict(frame),
        QUICK[name]().fit(frame).predict(frame),
        atol=1e-3,  # a draw may round the other way in half precision
    )


def test_a_group_penalty_acts_on_its_group_alone(ratings):
    model = FM(solver="als", epochs=4, reg=5, reg_groups={"device": 1e8}).fit(ratings[0])
    size = pd.Series(np.abs(model.V_).sum(1) + np.abs(model.w_)).groupby(model.features_["column"]).max()
    assert size["device"] < 1e-4 < size["genres"]
    with pytest.raises(InputError, match="did you mean 'device'"):
        FM(solver="als", reg_groups={"devise": 2}).fit(ratings[0])


@pytest.mark.parametrize("model", [FFM, Poly2, lambda **settings: FM(solver="sgd", **settings)])
@pytest.mark.parametrize("is_one_hot", [True, False])
def test_entries_that_are_left_unshuffled_give_the_same_model(model, is_one_hot, monkeypatch):
    rng = np.random.default_rng(0)
    X = sparse.random_array((3000, 40), density=0.2, rng=rng, format="csr")
    data = Dataset.from_sparse(X.sign() if is_one_hot else X, rng.integers(0, 2, 3000))
    copied = model(epochs=2, reg=0.001).fit(data).predict(data)
    monkeypatch.setattr(schedule, "_MOST_COPIED_ENTRIES", 0)
    np.testing.assert_array_equal(model(epochs=2, reg=0.001).fit(data).predict(data), copied)
