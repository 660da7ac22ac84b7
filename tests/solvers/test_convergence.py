"""R-hat, the effective sample size, and the rule that ends a burn-in."""

import numpy as np
import pytest
from scipy.signal import lfilter

from recsys.solvers.convergence import effective_sample_size, r_hat
from recsys.solvers.sweeps.burn_in import has_burned_in


def autoregressive(correlation, chains=4, draws=1000, quantities=30):
    noise = np.random.default_rng(0).standard_normal((chains, draws + 200, quantities))
    return lfilter([(1 - correlation**2) ** 0.5], [1, -correlation], noise, axis=1)[:, 200:]


@pytest.mark.parametrize("chains", [1, 4])
@pytest.mark.parametrize("correlation", [-0.3, 0, 0.5, 0.9])
def test_an_autoregressive_chain_has_its_known_sample_size(correlation, chains):
    samples = autoregressive(correlation, chains, draws=4000 // chains)
    expected = 4000 * (1 - correlation) / (1 + correlation)
    assert np.median(effective_sample_size(samples)) == pytest.approx(expected, rel=0.1)
    assert np.median(r_hat(samples)) == pytest.approx(1, abs=0.025)


def test_r_hat_finds_a_shifted_chain_a_wider_chain_and_a_drift():
    samples = autoregressive(0)
    is_first = (np.arange(4) == 0)[:, None, None]
    assert r_hat(samples + is_first).min() > 1.07
    assert r_hat(np.where(is_first, 3 * samples, samples)).min() > 1.07
    assert r_hat(samples[:1] + np.linspace(0, 2, 1000)[:, None]).min() > 1.07


def test_constant_or_short_chains_have_no_diagnostics():
    for samples in (np.ones((2, 50, 1)), autoregressive(0, draws=3)):
        assert np.isnan(r_hat(samples)).all() and np.isnan(effective_sample_size(samples)).all()


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("draws", [4, 7, 10, 13, 200])
@pytest.mark.parametrize("correlation", [-0.8, 0, 0.95])
def test_the_values_are_those_of_arviz(correlation, draws):
    arviz = pytest.importorskip("arviz")
    samples = np.exp(autoregressive(correlation, 3, draws, quantities=10)).round(2)  # skewed, and with ties
    by_quantity = samples.transpose(2, 0, 1)
    np.testing.assert_allclose(r_hat(samples), [arviz.rhat(each) for each in by_quantity])
    np.testing.assert_allclose(effective_sample_size(samples), [arviz.ess(each) for each in by_quantity])
    np.testing.assert_allclose(effective_sample_size(samples[:1]), [arviz.ess(each[:1]) for each in by_quantity])


def burn_in(losses):
    return next(sweep for sweep in range(len(losses)) if has_burned_in(losses[:sweep], len(losses)))


def test_the_burn_in_follows_the_fall_of_the_loss():
    sweep = np.arange(600)
    noise = np.random.default_rng(0).normal(0, 0.003, 600)
    quick, slow = (burn_in(1 + np.exp(-sweep / time) + noise) for time in (3, 15))
    assert 3 * 3 < quick < 10 * 3 and 2 * 15 < slow < 6 * 15


def test_a_drift_that_is_small_beside_the_fall_does_not_prolong_the_burn_in():
    sweep = np.arange(600)
    assert burn_in(1 + np.exp(-sweep / 2) - 1e-4 * sweep) < 25


def test_the_burn_in_has_a_floor_and_a_cap():
    assert burn_in(np.ones(200)) == 10
    assert [burn_in(np.linspace(2, 1, sweeps)) for sweeps in (1, 2, 9, 300)] == [0, 0, 3, 100]
