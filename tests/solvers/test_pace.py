"""How long and how boldly a Gibbs chain runs, and what it keeps."""

import numpy as np
import pytest

import recsys
from recsys import FM, MF
from recsys.solvers.sweeps.pace import default_sweeps, over_relaxation


@pytest.mark.parametrize(("rows_each", "expected"), [(0, -0.85), (20, -0.85), (60, -0.95), (10**6, -0.98)])
def test_entities_with_more_rows_are_over_relaxed_further(rows_each, expected):
    assert over_relaxation(rows_each) == pytest.approx(expected)


def test_only_dense_data_with_few_draws_get_a_shorter_chain():
    data = recsys.synthetic(50, 40, 800)
    with_context = FM()._problem_in_memory(data).layout
    ids_alone = FM()._problem_in_memory(data.without("device")).layout
    assert [default_sweeps(ids_alone, rows=2000, draws=draws) for draws in (16, 80, 150)] == [130, 160, 200]
    assert default_sweeps(ids_alone, rows=1900, draws=16) == 200
    assert default_sweeps(with_context, rows=10**6, draws=16) == 200


def test_thinned_draws_have_the_mean_of_all_the_sweeps_and_their_own_spread():
    data = recsys.synthetic(50, 40, 800)
    models = [MF(solver="mcmc", rank=2, epochs=51, burn_in=5, draws=draws).fit(data) for draws in (46, 16)]
    every, thinned = (model.state_.parameters.table for model in models)
    for all_sweeps, kept in ((every.w, thinned.w), (every.V.astype(float), thinned.V.astype(float))):
        np.testing.assert_allclose(kept.mean(axis=0), all_sweeps.mean(axis=0), atol=2e-3)
        np.testing.assert_allclose(np.diff(kept, axis=0), np.diff(all_sweeps[::3], axis=0), atol=4e-3)
