"""Penalties and epochs that are learned inside one run."""

import numpy as np
import pandas as pd
import pytest

from recsys import FM, MF, Dataset, evaluate, load_model
from recsys.encoding.rows import Layout, Rows
from recsys.solvers import epochs
from recsys.solvers.calibration import Calibration
from recsys.solvers.state.link import Link
from recsys.solvers.state.parameters import Parameters
from recsys.solvers.state.terms import FactorTerms
from recsys.sparse import Sparse


def planted(users, items, rows, *, signal, noise):
    """Return ratings of rank 3, whose products and noise have these standard deviations."""
    rng = np.random.default_rng(0)
    user, item = np.divmod(rng.choice(users * items, rows, replace=False), items)
    products = (rng.normal(size=(users, 3))[user] * rng.normal(size=(items, 3))[item]).sum(axis=1) / 3**0.5
    return pd.DataFrame({"user": user, "item": item, "rating": signal * products + noise * rng.normal(size=rows)})


@pytest.fixture
def epochs_run(monkeypatch):
    """The records of every epoch of every run."""
    records = []
    run_epochs = epochs._run_epochs

    def recorded(*arguments):
        for record in run_epochs(*arguments):
            records.append(record)
            yield record

    monkeypatch.setattr(epochs, "_run_epochs", recorded)
    return records


def test_the_correlations_are_those_of_the_parts_with_the_residuals():
    rng = np.random.default_rng(0)
    terms = FactorTerms(2)
    w = rng.normal(size=9).astype(np.float32)
    V = terms.initial(9, 2, rng) * 10
    columns = rng.integers(3, size=(500, 3)) + np.array([0, 3, 6])
    linear = w[columns].sum(axis=1)
    user, item, place = V[columns.T]
    pairs = (user * item + user * place + item * place).sum(axis=1)
    of_place = w[columns[:, 2]] + ((user + item) * place).sum(axis=1)
    residual = 0.5 * pairs - 0.3 * linear + rng.normal(size=500)
    residual -= residual.mean()

    entries = Sparse(np.arange(0, 1501, 3), columns.ravel().astype(np.int32), np.ones(1500, np.float32))
    rows = Rows(np.zeros((500, 0), np.int32), entries, y=0.7 + linear + pairs + residual)
    layout = Layout(blocks=[], groups={"user": 3, "item": 3, "place": 3})
    found = Calibration(rows, layout, ["place"]).correlations(Parameters.view(terms, Link("gaussian"), 0.7, w, V, []))
    parts = {"factors": pairs, "biases": linear, "context": of_place}
    assert found == pytest.approx({name: np.corrcoef(part, residual)[0, 1] for name, part in parts.items()}, abs=1e-4)


@pytest.mark.parametrize("solver", ["sgd", "als"])
def test_the_penalty_falls_on_clean_ratings_until_only_the_noise_is_left(solver):
    train, test = Dataset(planted(300, 200, 20_000, signal=1, noise=0.1)).split(0.1)
    model = MF(solver=solver).fit(train)
    assert model.chosen_["reg"] < model.trace_["reg"].iloc[0] / 8
    assert evaluate(model, test)["rmse"] < 0.13
    settings = {name: value for name, value in model.chosen_.items() if name != "likelihood"}
    assert evaluate(MF(solver=solver, **settings).fit(train), test)["rmse"] < 0.13


@pytest.mark.parametrize("solver", ["sgd", "als"])
def test_pure_noise_is_not_learned(solver):
    train, test = Dataset(planted(300, 200, 20_000, signal=0, noise=1)).split(0.1)
    assert evaluate(MF(solver=solver).fit(train), test)["rmse"] < 1.01 * test.y.std()


def test_useless_context_is_muted_and_the_ids_stay_free():
    frame = planted(200, 150, 12_000, signal=1, noise=0.5)
    rng = np.random.default_rng(1)
    columns = {f"junk{number}": rng.choice(list("abcdefghijklmnop"), len(frame)) for number in range(8)}
    train, test = Dataset(frame.assign(**columns), context=list(columns)).split(0.1)
    model = FM(solver="sgd").fit(train)
    assert model.chosen_["reg_groups"]["junk0"] > 10
    assert evaluate(model, test)["rmse"] < 1.05 * evaluate(MF().fit(train), test)["rmse"]


@pytest.mark.parametrize("solver", ["sgd", "als"])
def test_what_was_learned_is_saved(solver, tmp_path):
    model = MF(solver=solver).fit(Dataset(planted(100, 80, 3000, signal=1, noise=0.5)))
    model.save(tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    assert loaded.chosen_ == model.chosen_
    assert loaded.chosen_["accelerate"]
    assert "reg" in loaded.trace_
    pd.testing.assert_frame_equal(loaded.trace_, model.trace_)


def test_a_given_penalty_is_kept():
    data = Dataset(planted(300, 200, 20_000, signal=1, noise=0.1))
    assert MF(reg_bias=0.3).fit(data).chosen_["reg_bias"] == 0.3
    assert MF(reg=0.2).fit(data).chosen_["reg"] == 0.2


@pytest.mark.parametrize("solver", ["sgd", "als"])
def test_choosing_takes_few_more_epochs_than_the_fit(solver, epochs_run):
    frame = planted(500, 300, 40_000, signal=0.6, noise=1)
    # With no true biases, those of the model would overfit, and the run would rightly start again.
    rng = np.random.default_rng(1)
    frame["rating"] += rng.normal(0, 0.4, 500)[frame["user"]] + rng.normal(0, 0.4, 300)[frame["item"]]
    model = MF(solver=solver).fit(Dataset(frame))
    assert len(epochs_run) <= 2.2 * model.chosen_["epochs"] + 4


@pytest.mark.parametrize("solver", ["sgd", "als"])
def test_a_run_on_large_data_goes_on_and_learns_its_held_out_rows(solver, epochs_run):
    frame = planted(2000, 1000, 220_000, signal=1, noise=0.5)
    # Each of these users has one row, and about 25 of those are held out.
    lone = pd.DataFrame({"user": np.arange(2000, 2300), "item": 0, "rating": 6.0})
    frame.loc[frame["item"] == 0, "item"] = 1
    lone.loc[::2, "rating"] = -6.0
    model = MF(solver=solver, rank=8).fit(Dataset(pd.concat([frame, lone], ignore_index=True)))
    assert len(epochs_run) < 2 * model.chosen_["epochs"]
    predicted = model.predict(lone)
    assert predicted[1::2].min() > predicted[::2].max()
