"""Intervals and p-values against textbook tests, a plain bootstrap and simulation."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import recsys
from experiments.coverage import coverage
from recsys import InputError
from recsys.evaluation.estimates import Estimate, holm
from recsys.evaluation.units import ROW, Parts, unit_sums
from recsys.measures import auc, auc_parts, rmse


def estimate(metric, value, totals):
    """The estimate from independent rows, of which there are few enough for each to have a group."""
    parts = Parts(pd.DataFrame(), np.ones(len(totals)), {metric: totals})
    return Estimate.of(metric, {0: value}, {0: unit_sums(parts, ())})


def standard_error(estimate):
    _, low, high = estimate.interval("it").values()
    return (high - low) / 2 / 1.97


def test_a_difference_of_independent_rows_is_the_paired_t_test():
    rng = np.random.default_rng(0)
    first = rng.random(40)
    second = first + rng.uniform(-0.1, 0.13, 40)
    difference = estimate("mae", second.mean(), second) - estimate("mae", first.mean(), first)
    expected = stats.ttest_rel(second, first)
    assert difference.p_value == pytest.approx(expected.pvalue, rel=1e-4)
    assert list(difference.interval("it").values())[1:] == pytest.approx(expected.confidence_interval(), abs=1e-6)


@pytest.mark.parametrize("metric", ["rmse", "auc"])
def test_the_standard_error_is_that_of_a_bootstrap(metric):
    rng = np.random.default_rng(0)
    y = (rng.random(500) < 0.2).astype(float)
    predicted = np.round(y + rng.normal(size=500), 1)
    measure = {"rmse": rmse, "auc": auc}[metric]
    totals = auc_parts(y, predicted, np.ones(500)) if metric == "auc" else (y - predicted) ** 2
    replicates = [measure(y[rows], predicted[rows]) for rows in rng.integers(500, size=(1500, 500))]
    found = standard_error(estimate(metric, measure(y, predicted), totals))
    assert found == pytest.approx(np.std(replicates), rel=0.06)


def test_repeats_that_disagree_beyond_their_rows_get_the_t_interval_of_the_repeats():
    values = {0: 1.0, 1: 2.0, 2: 4.0}
    sums = {repeat: {ROW: {"mae": [value] * 20, "weight": [1.0] * 20}} for repeat, value in values.items()}
    interval = Estimate.of("mae", values, sums).interval("mae")
    expected = stats.ttest_1samp(list(values.values()), 0).confidence_interval()
    assert (interval["mae_low"], interval["mae_high"]) == pytest.approx(expected)


def test_holm():
    np.testing.assert_allclose(holm([0.04, np.nan, 0.01, 0.03, 0.6]), [0.09, np.nan, 0.04, 0.09, 0.6])


@pytest.mark.slow
@pytest.mark.parametrize("case", ["New items, MAE", "`compare`, RMSE"])
def test_intervals_cover_the_truth(case):
    shares = coverage(case, samples=100)
    assert ((shares >= 0.85) & (shares < 1)).all()


def test_compare_gives_spreads_and_paired_intervals():
    data = recsys.synthetic(80, 60, 2400)
    models = {"plain": "baseline", "same": "baseline", "flat": "baseline:reg_user=1e6:reg_item=1e6"}
    table = recsys.compare(data, models, folds=4, metric=["mae", "rmse"], reference="plain").set_index("model")
    folds = recsys.cross_validate(models, data, 4).pivot(index="fold", columns="model", values="mae")
    assert table.at["flat", "mae_std"] == pytest.approx(folds["flat"].std())
    assert table.at["flat", "mae_difference"] == pytest.approx((folds["flat"] - folds["plain"]).mean())
    assert table.at["flat", "rmse_difference_low"] > 0
    assert table.at["flat", "rmse_p"] < 0.01
    assert table.loc["same", ["mae_difference", "mae_p"]].tolist() == [0, 1]
    assert np.isnan(table.at["plain", "mae_difference"])


def test_compare_refuses_an_unknown_measure_or_reference():
    data = recsys.synthetic(30, 30, 300)
    with pytest.raises(InputError, match="did you mean 'rmse'"):
        recsys.compare(data, "baseline", metric="rsme")
    with pytest.raises(InputError, match="reference"):
        recsys.compare(data, "baseline", reference="fm")
