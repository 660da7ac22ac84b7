"""Special functions, random numbers and latent draws, against SciPy and closed forms."""

import numpy as np
import pytest
from numba import njit
from scipy import special, stats

from recsys.kernels import special as ours
from recsys.kernels.halves import as_halves
from recsys.kernels.latent import cut_slopes, logistic_latent, mixture_below, ordinal_latent


def apply(function, x):
    """Map an inline helper, which Python cannot call directly, over an array."""
    compiled = njit(lambda value: function(value))
    return np.array([compiled(value) for value in x.astype(np.float32)], float)


def test_exp_and_log():
    x = np.linspace(-60, 60, 500).astype(np.float32)
    np.testing.assert_allclose(apply(ours.exp, x), np.exp(x.astype(float)), rtol=1e-5)
    np.testing.assert_allclose(apply(ours.log, np.exp(x)), x, atol=1e-5)


def test_normal_distribution_is_relatively_accurate_in_its_tail():
    x = np.linspace(-11, 6, 500).astype(np.float32)
    np.testing.assert_allclose(apply(ours.normal, x), np.c_[special.ndtr(x), stats.norm.pdf(x)], rtol=5e-5)
    p = np.r_[np.geomspace(1e-30, 0.5, 200), np.linspace(0.5, 0.999, 50)].astype(np.float32)
    np.testing.assert_allclose(apply(ours.normal_quantile, p), special.ndtri(p.astype(float)), atol=1e-4)


def test_random_numbers_are_normal_and_depend_only_on_key_and_position():
    whole = np.empty(100_000, np.float32)
    part = np.empty(10, np.float32)
    ours.fill_normal(7, 0, whole)
    ours.fill_normal(7, 500, part)
    assert stats.kstest(whole, "norm").pvalue > 0.01
    assert abs(np.corrcoef(whole[1:], whole[:-1])[0, 1]) < 0.01
    np.testing.assert_allclose(part, whole[500:510], atol=1e-4)


def test_rounding_to_half_precision_is_that_of_numpy():
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (halves[1:] + halves[:-1]) / 2
    sizes = np.concatenate([halves, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])
    values = np.stack([sizes, -sizes])
    np.testing.assert_array_equal(as_halves(values).view(np.uint16), values.astype(np.float16).view(np.uint16))
    assert np.isinf(as_halves(np.array([65520, -1e30, np.inf, np.nan], np.float32))).all()


def test_a_pair_of_normal_numbers_is_independent():
    pair = njit(lambda counter: ours.normal_pair(7, counter))
    first, second = np.array([pair(counter) for counter in range(50_000)], float).T
    for sample in (first, second, (first + second) / 2**0.5):
        assert stats.kstest(sample, "norm").pvalue > 0.01
    assert stats.kstest(first**2 + second**2, "chi2", args=(2,)).pvalue > 0.01
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.015


@pytest.mark.parametrize(("level", "score"), [(0, 0.3), (1, 0.0), (1, 6.0), (2, -5.0)])
def test_ordinal_latent_is_the_truncated_normal(level, score):
    n = 20_000
    cuts = np.array([-1e4, -0.5, 0.7, 1e4], np.float32)
    latent = np.empty(n, np.float32)
    ones = np.ones(n, np.float32)
    scratch = np.empty((3, n), np.float32)
    loss = ordinal_latent(3, np.full(n, level, np.uint16), cuts / 2, 2 * ones, score * ones, ones, scratch, latent)
    np.testing.assert_allclose(scratch[0], latent**2, atol=1e-4)
    low, high = cuts[level : level + 2].astype(float) - score
    assert stats.kstest(latent, stats.truncnorm(low, high, loc=score).cdf).pvalue > 0.01
    assert loss / n == pytest.approx(-np.log(special.ndtr(high) - special.ndtr(low)), rel=1e-3)


def test_cut_slopes_match_finite_differences():
    rng = np.random.default_rng(0)
    level = rng.integers(0, 3, 200).astype(np.uint16)
    score = rng.normal(size=200).astype(np.float32)
    weight = rng.random(200).astype(np.float32)
    cuts = np.array([-1e4, -0.5, 0.7, 1e4])
    scale = rng.uniform(0.7, 1.4, 200).astype(np.float32)
    sums = np.zeros((3, 6))
    cut_slopes(level, cuts.astype(np.float32), scale, score, weight, *np.empty((3, 200), np.float32), sums)

    def likelihood(c):
        return weight @ np.log(special.ndtr(scale * c[level + 1] - score) - special.ndtr(scale * c[level] - score))

    numeric = [(likelihood(cuts + step) - likelihood(cuts - step)) / 2e-5 for step in 1e-5 * np.eye(4)[1:3]]
    np.testing.assert_allclose(sums[1:, 0] + sums[:-1, 1], numeric, rtol=1e-3)
    assert sums[:, 5].sum() == pytest.approx(likelihood(cuts), rel=1e-5)


@pytest.mark.parametrize("c", [0.5, 3.0])
def test_polya_gamma_has_its_mean_and_variance(c):
    ones = np.ones(200_000, np.float32)
    latent, precision = ones.copy(), ones.copy()
    logistic_latent(1, 1.0, ones, c * ones, ones, latent, precision)
    assert precision.mean() == pytest.approx(np.tanh(c / 2) / (2 * c), rel=0.005)
    assert precision.var() == pytest.approx((np.sinh(c) - c) / (4 * c**3 * np.cosh(c / 2) ** 2), rel=0.03)
    np.testing.assert_allclose(latent * precision, 0.5, rtol=1e-5)


def test_a_margin_of_minus_1000_has_a_finite_log_loss():
    one = np.ones(1, np.float32)
    assert logistic_latent(1, 0.0, one, -1000 * one, one, one.copy(), one.copy()) == pytest.approx(1000)


def test_mixture_distribution():
    rng = np.random.default_rng(0)
    score = rng.random((4, 9), np.float32)
    noise = rng.random(4, np.float32)
    row_variance = rng.random(9, np.float32)
    cuts = rng.random((4, 2), np.float32)
    shift = rng.random(9, np.float32)
    out = np.zeros((2, 9), np.float32)
    mixture_below(score, noise, row_variance, cuts, shift, out)
    z = (cuts[:, :, None] + shift - score[:, None]) / np.sqrt(noise[:, None] + row_variance)[:, None]
    np.testing.assert_allclose(out, special.ndtr(z).mean(0), atol=1e-5)
