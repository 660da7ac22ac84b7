"""Several Gibbs chains, predictions by draw, and the diagnostics of a fitted model."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import sparse

import recsys
from recsys import FM, MF
from recsys.cli.inspecting import diagnose
from recsys.errors import InputError
from recsys.models.factor import planning, time_effects
from recsys.solvers.convergence import effective_sample_size, r_hat
from recsys.solvers.state.sessions import SessionEffects, SessionScale
from recsys.solvers.sweeps.chain import Sweeps
from recsys.solvers.sweeps.pooling import pooled

FORMAT_1 = Path(__file__).parents[1] / "storage" / "format-1"


@pytest.fixture(scope="module")
def rows():
    """Return training and test ratings, which each user gave in three sessions that have moods."""
    frame = recsys.synthetic(80, 60, 2400).frame[["user", "item", "rating"]]
    rng = np.random.default_rng(0)
    day = rng.integers(3, size=len(frame))
    mood = rng.integers(-1, 2, (80, 3))[pd.factorize(frame["user"])[0], day]
    frame = frame.assign(timestamp=1_600_000_000 + 864_000 * day, rating=np.clip(frame["rating"] + mood, 1, 5))
    return recsys.Dataset(frame).split(0.2)


@pytest.fixture(scope="module")
def model(rows):
    return FM(rank=4, chains=3, epochs=45, threads=1).fit(rows[0])


def test_the_first_chain_is_the_one_that_runs_alone_and_the_others_differ(rows):
    train, test = rows
    one, three = (MF(solver="mcmc", chains=n, epochs=12, burn_in=4).fit(train) for n in (1, 3))
    np.testing.assert_array_equal(three.V_[:8], one.V_)
    assert len(np.unique(three.predict_draws(test, "raw")[:, 0, 0])) == 3
    next_seed = MF(solver="mcmc", epochs=12, burn_in=4, seed=1).fit(train)
    assert not np.isin(next_seed.w0_, three.w0_).any()


def test_chains_give_one_result_on_any_number_of_threads(model, rows):
    again = FM(**model.get_params() | {"threads": 3}).fit(rows[0])
    np.testing.assert_array_equal(again.predict_draws(rows[1]), model.predict_draws(rows[1]))


def test_the_chosen_settings_repeat_the_fit(model, rows):
    assert 10 <= model.chosen_["burn_in"] <= 15 and len(model.trace_) == 45
    np.testing.assert_array_equal(FM(**model.chosen_).fit(rows[0]).predict(rows[1]), model.predict(rows[1]))


def test_the_plain_model_branches_off_a_chain_that_has_burned_in(rows, monkeypatch):
    monkeypatch.setattr(time_effects, "_SETTLING_SWEEPS", 0)
    branched = FM(rank=4, epochs=31, burn_in=30).fit(rows[0]).state_.model
    fresh = FM(rank=4, epochs=1, burn_in=0).fit(rows[0]).state_.model
    plain, timed, unburned = (
        np.std(each.table.V, dtype=float) for each in (branched.plain, branched.timed, fresh.plain)
    )
    assert abs(plain - timed) < abs(unburned - timed) / 3
    assert [offset.name for offset in branched.plain.offsets] == [offset.name for offset in branched.timed.offsets[1:]]


@pytest.mark.parametrize(("draws", "plain_sweeps"), [(4, 10), (14, 14), (99, 20)])
def test_the_plain_model_skips_sweeps_that_it_would_not_keep(rows, monkeypatch, draws, plain_sweeps):
    has_sessions = []
    sweep = Sweeps.epoch

    def counted_sweep(chain):
        has_sessions.append(bool(chain.effects.sessions))
        return sweep(chain)

    monkeypatch.setattr(Sweeps, "epoch", counted_sweep)
    members = FM(rank=2, epochs=30, burn_in=10, draws=draws).fit(rows[0], validation=rows[1]).state_.model
    assert (has_sessions.count(True), has_sessions.count(False)) == (30, 3 + plain_sweeps)
    assert members.plain.draws == members.timed.draws == min(draws, 20)


def test_chains_share_the_budget_of_draws(rows, monkeypatch):
    def draws(**settings):
        return MF(solver="mcmc", epochs=40, burn_in=2, **settings).fit(rows[0]).chosen_["draws"]

    assert (draws(chains=2), draws(chains=3, draws=10)) == (76, 9)
    monkeypatch.setattr(planning, "DRAW_BUDGET", 200_000)
    alone = draws()
    assert planning.FEWEST_DRAWS < alone < 38 and draws(chains=2) == alone // 2 * 2
    with pytest.raises(InputError, match="at least chains"):
        draws(chains=3, draws=2)


def test_pooling_averages_the_offsets_of_the_chains(model):
    draw = model.state_.parameters.take_draws(np.array([0]))
    keys = np.array([2**53 + 1])
    offsets = [[SessionEffects([SessionScale(4, keys, np.float32([value]), value)])] for value in (1.0, 2.0)]
    (scale,) = pooled([draw], draw.table, offsets).offsets[0].scales
    assert (scale.shift, scale.keys.tolist(), scale.effect.tolist(), scale.variance) == (4, [2**53 + 1], [1.5], 1.5)


def test_the_validation_score_is_that_of_the_pooled_chains(rows):
    train, test = rows
    fitted = MF(solver="mcmc", chains=2, epochs=40).fit(train, validation=test)
    assert fitted.trace_["validation"].iloc[-1] == pytest.approx(recsys.evaluate(fitted, test)["rmse"], abs=1e-4)
    np.testing.assert_allclose(fitted.trace_["noise"], fitted.trace_[["noise_0", "noise_1"]].mean(axis=1))


@pytest.mark.parametrize("point", ["mean", "raw"])
@pytest.mark.parametrize("likelihood", ["ordinal", "gaussian", "binary"])
def test_the_mean_of_the_draws_is_the_prediction(rows, likelihood, point):
    train, test = recsys.synthetic_clicks(1500, 4).split(0.2) if likelihood == "binary" else rows
    fitted = FM(rank=4, chains=2, epochs=15, burn_in=5, likelihood=likelihood).fit(train)
    draws = fitted.predict_draws(test, point)
    assert draws.shape == (2, 10, len(test)) and draws.std(axis=1).min() > 0
    np.testing.assert_allclose(draws.mean(axis=(0, 1)), fitted.predict(test, point), atol=1e-5)
    assert fitted.diagnostics().index[0] == ("loss" if likelihood == "binary" else "noise")


def test_diagnostics_summarise_the_trace_and_the_draws(model, rows):
    table = model.diagnostics(rows[1])
    noise = model.trace_[["noise_0", "noise_1", "noise_2"]].to_numpy().T[:, model.chosen_["burn_in"] :, None]
    draws = model.predict_draws(rows[1])
    for column, measure in {"r_hat": r_hat, "ess": effective_sample_size}.items():
        np.testing.assert_allclose(table[column].iloc[:2], [measure(noise)[0], np.median(measure(draws))], rtol=1e-3)
    assert (r_hat(draws) > table.loc["worst predictions", "r_hat"]).mean() == pytest.approx(0.05, abs=0.005)
    assert model.diagnostics().loc["predictions", "r_hat"] == pytest.approx(table.loc["predictions", "r_hat"], abs=0.03)


def test_a_model_of_a_sparse_matrix_forms_its_own_rows():
    X = sparse.random_array((300, 20), density=0.2, rng=np.random.default_rng(0)).tocsr()
    assert np.isfinite(FM(rank=2, epochs=30).fit(X, X @ np.arange(20.0)).diagnostics()).all(axis=None)


def test_too_few_draws_give_no_number_and_other_solvers_are_refused(model, rows):
    assert FM(epochs=2).fit(rows[0]).diagnostics().isna().all(axis=None)
    with pytest.raises(InputError, match="solver='mcmc'"):
        MF(epochs=1, reg=0.1).fit(rows[0]).diagnostics()
    with pytest.raises(InputError, match="no rows"):
        model.diagnostics(rows[1].frame[:0])
    assert model.predict_draws(rows[1].frame[:0]).shape[::2] == (3, 0)


def test_chains_are_folded_in_saved_and_loaded(model, rows, tmp_path):
    new = rows[1].frame[:20].assign(user=10_000)
    folded = model.fold_in(new)
    folded.save(tmp_path / "model.recsys")
    loaded = recsys.load_model(tmp_path / "model.recsys")
    assert loaded.chosen_ == model.chosen_
    np.testing.assert_array_equal(loaded.predict_draws(new), folded.predict_draws(new))
    pd.testing.assert_frame_equal(loaded.diagnostics(), folded.diagnostics())
    pd.testing.assert_frame_equal(loaded.trace_, model.trace_, check_like=True)


@pytest.mark.parametrize("name", ["fm-mcmc", "fm-mcmc-sessions", "fm-mcmc-folded", "mf-mcmc"])
def test_a_model_of_format_1_has_diagnostics(name):
    old = recsys.load_model(FORMAT_1 / f"{name}.recsys")
    assert (old.chosen_["chains"], old.chosen_["burn_in"]) == (1, old.burn_in or int(0.15 * old.epochs))
    assert old.diagnostics().loc["noise", "r_hat"] > 0.7


def test_the_trace_plot_shows_each_chain_and_the_burn_in(model):
    for axes, column in zip(recsys.plot_trace(model).axes, ["loss", "noise"], strict=True):
        drawn = np.transpose([line.get_ydata() for line in axes.lines])
        np.testing.assert_array_equal(drawn, model.trace_.filter(like=f"{column}_"))
        assert axes.patches[0].get_width() == model.chosen_["burn_in"]


def test_the_command_prints_the_diagnostics(model, rows, tmp_path):
    saved, test, plot = (str(tmp_path / name) for name in ("model.recsys", "test.csv", "trace.png"))
    model.save(saved)
    rows[1].frame.to_csv(test, index=False)
    printed = CliRunner().invoke(diagnose, [saved, test, "--json", "--trace", plot]).stdout
    assert json.loads(printed) == model.diagnostics(rows[1]).reset_index().to_dict("records")
    assert Path(plot).stat().st_size
    assert "3 chains of 45 sweeps" in CliRunner().invoke(diagnose, [saved]).stderr
