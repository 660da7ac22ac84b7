"""Scores against the pairwise formulas, and SGD's gradients against finite differences."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsys.kernels.jit import aligned
from recsys.kernels.steps import Batch, Entries, Step, merge
from recsys.solvers.state.terms import FactorTerms, FieldTerms, PairTerms
from recsys.sparse import Sparse
from tests.reference import pairwise_ffm, pairwise_fm


def sparse(X):
    row, column = np.nonzero(X)
    return Sparse.of_pairs(row, column, X[row, column], X.shape)


def problem(terms, rng, features=12, rows=6):
    X = rng.normal(size=(rows, features)) * (rng.random((rows, features)) < 0.6)
    V = terms.initial(features + terms.extra_slots + 1, 2, rng)
    V *= 0.4 / (np.abs(V).max(initial=0) or 1)
    return X, rng.normal(0, 0.3, len(V)).astype(np.float32), V


def scores(terms, X, w, V):
    return terms.scores(np.zeros((len(X), 0), np.int32), sparse(X), w[None], V[None])[0]


def field_terms(rank, field):
    field = np.array(field, np.int32)
    return FieldTerms(rank, [str(f) for f in range(field.max() + 1)], field, field)


def pair_terms(features=12):
    return PairTerms(50, np.zeros(0, np.int64)).grown(np.zeros(0, int), [features])


@given(st.integers(0, 40), st.integers(0, 1000))
def test_fm_score_is_the_pairwise_sum(rank, seed):
    terms = FactorTerms(rank)
    X, w, V = problem(terms, np.random.default_rng(seed))
    np.testing.assert_allclose(scores(terms, X, w, V), [pairwise_fm(x, 0, w[:12], V) for x in X], atol=1e-4)


@given(st.integers(1, 10), st.lists(st.integers(0, 9), min_size=12, max_size=12), st.integers(0, 1000))
def test_ffm_score_is_the_pairwise_sum(rank, field, seed):
    terms = field_terms(rank, field)
    X, w, V = problem(terms, np.random.default_rng(seed))
    expected = [pairwise_ffm(x, 0, w[:12], terms.unpack(V), field) for x in X]
    np.testing.assert_allclose(scores(terms, X, w, V), expected, atol=1e-4)


def test_ffm_with_one_field_is_fm():
    terms = field_terms(6, [0] * 12)
    X, w, V = problem(terms, np.random.default_rng(0))
    flat = aligned(len(V), 16)
    flat[:, :6] = terms.unpack(V)[:, 0]
    np.testing.assert_allclose(scores(terms, X, w, V), scores(FactorTerms(6), X, w, flat), atol=1e-5)


def test_ffm_with_three_fields_is_the_three_term_pitf():
    terms = field_terms(5, [0, 0, 1, 1, 2, 2])
    _, w, V = problem(terms, np.random.default_rng(0), features=6)
    v, (user, item, tag) = terms.unpack(V), (1, 2, 5)
    expected = v[user, 2] @ v[tag, 0] + v[item, 2] @ v[tag, 1] + v[user, 1] @ v[item, 0]
    assert scores(terms, np.array([[0, 1.0, 1, 0, 0, 1]]), 0 * w, V)[0] == pytest.approx(expected, abs=1e-6)


def test_poly2_score_is_the_sum_of_hashed_pair_weights():
    terms = pair_terms()
    X, w, V = problem(terms, np.random.default_rng(0))

    def bucket(i, j):
        return (int(terms.signature[i]) * int(terms.signature[j]) % 2**64 >> 32) * 50 >> 32

    expected = [w[:12] @ x + sum(w[12 + bucket(i, j)] * x[i] * x[j] for i, j in combinations(range(12), 2)) for x in X]
    np.testing.assert_allclose(scores(terms, X, w, V), expected, atol=1e-5)


@pytest.mark.parametrize("logistic", [False, True])
@pytest.mark.parametrize(
    "terms",
    [FactorTerms(19), field_terms(5, [0, 0, 0, 1, 2, 3, 4, 4, 4, 1, 1, 2]), pair_terms()],
    ids=["fm", "ffm", "poly2"],
)
def test_a_step_follows_the_gradient(terms, logistic):
    X, w, V = problem(terms, np.random.default_rng(1), rows=1)

    def loss():
        score = float(scores(terms, X, w, V)[0] + w[-1])
        return 1.5 * (np.logaddexp(0, -score) if logistic else (score - 1) ** 2 / 2)

    def numeric(array, where):
        array[where] += 0.02
        above = loss()
        array[where] -= 0.04
        below = loss()
        array[where] += 0.02
        return (above - below) / 0.04

    # With huge AdaGrad sums, a step is the gradient times rate / √sum.
    state, size = np.zeros((len(w), 4), np.float32), 1e-3
    state[:, :2] = 1e8
    batch = Batch(
        np.zeros((1, 0), np.int32), Entries.of(sparse(X)), np.ones(1, np.float32), np.full(1, 1.5, np.float32)
    )
    new_w, new_V, anchors = w.copy(), V.copy(), (aligned(1, terms.width + 16), np.zeros(0, np.uint32))
    reported = terms.steps(
        np.array([[0, 1]]), batch, Step(0, len(w) - 1, logistic, 1e4 * size, 1e4 * size), anchors, new_w, new_V, state
    )
    assert reported == pytest.approx(loss(), rel=1e-4)
    assert np.abs(w - new_w).max() / size > 0.05
    np.testing.assert_allclose((w - new_w) / size, [numeric(w, i) for i in range(len(w))], atol=5e-3)
    places = list(zip(*np.nonzero(V), strict=True))
    np.testing.assert_allclose([(V - new_V)[p] / size for p in places], [numeric(V, p) for p in places], atol=5e-3)


def test_merging_keeps_what_one_copy_learned_and_averages_what_both_did():
    w, V, state = np.array([[5, 1, 7], [0, 4, 7]], np.float32), aligned(2, 3, 16), np.ones((2, 3, 4), np.float32)
    V[:] = w[:, :, None]
    state[:, :, 0] += [[2, 1, 0], [0, 2, 0]]
    merge(0, 3, np.ones(3, np.float32), w, V, state, np.empty(2, np.float32))
    np.testing.assert_allclose(w, [[5, 3, 7]] * 2, rtol=1e-6)
    np.testing.assert_allclose(V[:, :, 9], w, rtol=1e-6)
