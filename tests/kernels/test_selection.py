import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from recsys.kernels.bpr import PairwiseFactors, PairwiseStep, bpr_steps
from recsys.kernels.grouping import group
from recsys.kernels.jit import aligned, kernel
from recsys.kernels.nearest import keep_highest
from recsys.lists.selection import best
from recsys.sparse import Sparse


def assert_best_is_a_stable_sort(scores, n):
    order = np.argsort(-scores, axis=1, kind="stable")[:, :n]
    values, places = best(scores, n)
    np.testing.assert_array_equal(values, np.take_along_axis(scores, order, axis=1))
    np.testing.assert_array_equal(places, np.where(np.isfinite(values), order, -1))


@given(arrays(np.float32, (3, 70), elements=st.sampled_from([-np.inf, -1, 0, 0.5, 2, 3])), st.integers(1, 80))
def test_top_is_a_stable_sort_without_the_excluded(scores, n):
    assert_best_is_a_stable_sort(scores, n)


@pytest.mark.parametrize("n", [1, 10, 32, 33, 150, 400])
@pytest.mark.parametrize("levels", [1, 3, 10**6])
def test_top_of_long_rows_loses_nothing_to_its_first_bound(n, levels):
    rng = np.random.default_rng(0)
    scores = -rng.integers(0, levels, (40, 700)).astype(np.float32)
    scores[rng.random(scores.shape) >= np.linspace(0, 1, 40)[:, None] ** 3] = -np.inf
    assert_best_is_a_stable_sort(scores, n)


@kernel
def highest(values, places):
    return keep_highest(values, places)


@settings(deadline=None)
@given(st.lists(st.sampled_from([0, 1e-30, 0.25, 1]) | st.floats(0, 5, width=32), max_size=70), st.integers(1, 20))
def test_the_highest_similarities_are_positive_and_ties_go_to_the_earlier(similarities, most):
    similarities = np.array(similarities, np.float32)
    order = np.argsort(-similarities, kind="stable")[:most]
    expected = np.sort(order[similarities[order] > 0])
    values, places = similarities.copy(), np.empty(most, np.int32)
    kept = highest(values, places)
    np.testing.assert_array_equal(places[:kept], expected)
    np.testing.assert_array_equal(values[:kept], similarities[expected])


@given(st.lists(st.integers(0, 6), max_size=50))
def test_group_is_a_stable_sort(keys):
    indptr, order = group(np.array(keys, int), 7)
    np.testing.assert_array_equal(order, np.argsort(keys, kind="stable"))
    np.testing.assert_array_equal(np.diff(indptr), np.bincount(np.array(keys, int), minlength=7))


@pytest.mark.parametrize(("members", "has_biases"), [(2, False), (1, True)], ids=["tags", "items"])
def test_a_bpr_step_follows_the_gradient(members, has_biases):
    width = 16 * members
    parameters = np.random.default_rng(0).normal(0, 0.3, 3 * width + (2 if has_biases else 0)).astype(np.float32)
    start = parameters.astype(float)

    def loss(values):
        query, positive, negative, biases = np.split(values, [width, 2 * width, 3 * width])
        margin = query @ (positive - negative) + (biases[0] - biases[1] if has_biases else 0)
        return np.logaddexp(0, -margin) + 0.2 / 2 * values @ values

    query, choices, biases = np.split(parameters, [width, 3 * width])
    bpr_steps(
        order=np.zeros(1, int),
        queries=np.arange(members, dtype=np.int32)[None],
        chosen=Sparse.single(np.zeros(1, int)),
        candidates=np.ones(1, np.int32),
        step=PairwiseStep(negatives=1, rate=0.1, reg=0.2, key=0, moves_choices=True),
        factors=PairwiseFactors(query.reshape(members, 16), choices.reshape(2, width), biases),
        query=aligned(1, width),
        is_chosen=np.zeros(2, bool),
    )
    gradient = [(loss(start + step) - loss(start - step)) / 2e-5 for step in 1e-5 * np.eye(len(start))]
    np.testing.assert_allclose((start - parameters) / 0.1, gradient, atol=1e-5)
