"""The vector update and the regression step against closed forms."""

import numpy as np
import pytest

from recsys.kernels.jit import aligned, padded
from recsys.kernels.solve import GaussianPriors, Targets
from recsys.solvers.priors.columns import Columns
from recsys.solvers.priors.precision import GroupPrecision, pack
from recsys.solvers.state.sessions import moments
from recsys.solvers.state.terms import NO_SUMS
from recsys.solvers.sweeps.feature_sets import TO_THE_MEAN, FeatureSet, Move
from recsys.solvers.sweeps.sessions import SessionRows, session_keys
from recsys.sparse import Sparse


class Copies:
    """Many users with the same rows, so that one update draws a sample from their one posterior."""

    def __init__(self, rank, rows, copies=1):
        rng = np.random.default_rng(rank)
        width = padded(rank)
        self.rank = rank
        self.copies = copies
        self.w = rng.normal(size=copies + rows).astype(np.float32)
        self.V = aligned(copies + rows, width)
        self.V[:, :rank] = rng.normal(0, 0.5, (copies + rows, rank))

        y = rng.normal(size=rows)
        row_precision = rng.uniform(0.5, 2, rows)
        slots = np.c_[np.repeat(np.arange(copies), rows), copies + np.tile(np.arange(rows), copies)].astype(np.int32)
        self.users = FeatureSet.of_block(0, slots, range(copies), rank=rank, threads=2)
        self.targets = Targets(*(np.tile(each, copies).astype(np.float32) for each in (y, row_precision)), NO_SUMS)

        prior_mean = rng.normal(size=rank + 1)
        root = rng.normal(size=(rank + 1, rank + 1))
        precision = GroupPrecision(rank)
        precision.set(root @ root.T / (rank + 1) + np.eye(rank + 1))
        vector_mean = np.pad(prior_mean[:-1], (0, width - rank))
        self.prior = GaussianPriors(
            mean=pack(np.full(copies, prior_mean[-1]), np.tile(vector_mean, (copies, 1))),
            precision=precision.padded[None],
            kind=np.zeros(copies, np.int32),
            strength=np.full(copies, 2, np.float32),
        )

        Z = np.c_[self.V[copies:, :rank], np.ones(rows)].astype(float)
        self.covariance = np.linalg.inv(Z.T @ (row_precision[:, None] * Z) + 2 * precision.matrix)
        right = Z.T @ (row_precision * (y - self.w[copies:])) + 2 * precision.matrix @ prior_mean
        self.mean = self.covariance @ right

    def update(self, move=TO_THE_MEAN):
        self.users.update(self.targets, self.prior, self.w, self.V, move)
        return np.c_[self.V[: self.copies, : self.rank], self.w[: self.copies]]


@pytest.mark.parametrize("rank", [0, 1, 7, 16, 17, 33, 64])
@pytest.mark.parametrize("rows", [1, 96, 251])
def test_an_als_update_is_the_ridge_solution(rank, rows):
    user = Copies(rank, rows)
    np.testing.assert_allclose(user.update()[0], user.mean, atol=2e-4)
    assert not user.V[:, rank:].any()


@pytest.mark.parametrize("rank", [2, 7, 16, 17, 33])
@pytest.mark.parametrize("rows", [0, 1, 6, 15])
def test_many_users_with_few_rows_get_the_same_solution(rank, rows):
    users = Copies(rank, rows, copies=100)
    np.testing.assert_allclose(users.update(), np.tile(users.mean, (100, 1)), atol=2e-4)
    assert not users.V[:, rank:].any()


@pytest.mark.parametrize("strength", [0.0, 1e-6])
def test_few_rows_are_fitted_under_a_nearly_flat_prior(strength):
    users = Copies(7, 3, copies=100)
    users.prior.precision[:] *= strength
    solution = users.update()[0]
    scores = users.V[100:, :7] @ solution[:7] + solution[7] + users.w[100:]
    np.testing.assert_allclose(scores, users.targets.value[:3], atol=1e-3)


@pytest.mark.parametrize(("rank", "rows"), [(3, 8), (5, 3)])
@pytest.mark.parametrize("correlation", [0.0, -0.8])
def test_gibbs_draws_from_the_closed_form_posterior(rank, rows, correlation):
    users = Copies(rank, rows, copies=20_000)
    users.update(Move(noise=1.0, key=1))
    draws = users.update(Move(noise=(1 - correlation**2) ** 0.5, correlation=correlation, key=2))
    np.testing.assert_allclose(draws.mean(0), users.mean, atol=0.015)
    np.testing.assert_allclose(np.cov(draws.T), users.covariance, atol=0.008)


def test_own_features_converge_to_ridge_regression():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 5)) * (rng.random((60, 5)) < 0.7)
    y = rng.normal(size=60)
    row, column = np.nonzero(X)
    entries = Sparse.of_pairs(row, column, X[row, column], X.shape)
    features = FeatureSet.of_entries(entries, np.zeros((60, 0), np.int32), range(5), rank=0)
    targets = Targets(y.astype(np.float32), precision=np.ones(60, np.float32), sums=aligned(60, 0))
    prior = GaussianPriors(
        mean=aligned(5, 16),
        precision=np.full((1, 1, 1), 3, np.float32),
        kind=np.zeros(5, np.int32),
        strength=np.ones(5, np.float32),
    )
    w = np.zeros(5, np.float32)
    for _ in range(30):
        features.update(targets, prior, w, aligned(5, 0))
    np.testing.assert_allclose(w, np.linalg.solve(X.T @ X + 3 * np.eye(5), X.T @ y), atol=1e-5)


def test_side_effects_converge_to_weighted_ridge_regression():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 4))
    Y = rng.normal(size=(40, 16))
    weight = rng.random(40).astype(np.float32)
    feature, entity = np.nonzero(X.T)
    columns = Columns(Sparse.of_pairs(feature, entity, X.T.ravel(), (4, 40)))
    effect = aligned(4, 16)
    residual = Y.astype(np.float32)
    for _ in range(40):
        columns.regress(weight, np.full(4, 2, np.float32), aligned(4, 16), effect, residual, correlation=0.0)
    expected = np.linalg.solve(X.T @ (weight[:, None] * X) + 2 * np.eye(4), X.T @ (weight[:, None] * Y))
    np.testing.assert_allclose(effect, expected, atol=1e-5)
    np.testing.assert_allclose(residual, Y - X @ expected, atol=1e-4)


def test_each_time_scale_explains_what_the_longer_ones_leave():
    rng = np.random.default_rng(0)
    moment = moments(rng.integers(3, size=200), rng.integers(1000, size=200) * 1.0)
    precision = rng.uniform(0.5, 2, 200).astype(np.float32)
    residual = rng.normal(size=200).astype(np.float32)
    shifts = [8, 4, 0]
    together = [np.zeros(len(keys), np.float32) for keys in session_keys(moment, shifts)]
    moved = SessionRows(shifts, moment).update(together, [4.0] * 3, precision=precision, residual=residual, stream=None)
    left = residual.copy()
    for shift, effect in zip(shifts, together, strict=True):
        alone = np.zeros_like(effect)
        left -= SessionRows([shift], moment).update([alone], [4.0], precision=precision, residual=left, stream=None)
        np.testing.assert_allclose(effect, alone, atol=1e-5)
    np.testing.assert_allclose(moved, residual - left, atol=1e-5)


def test_time_effects_solve_the_constrained_ridge_problem():
    counts = np.array([1, 3, 2])
    residual = np.array([1, 2, 0, 1, -1, -2], np.float32)
    session = np.repeat(np.arange(3), counts)
    effect = np.zeros(3, np.float32)
    sums = np.bincount(session, residual)
    mixed = np.array([4, 0, 2, 5, 1, 3])
    sessions = SessionRows([0], moments(np.zeros(6, int), session[mixed] * 1.0))
    moved = sessions.update([effect], [4.0], precision=np.ones(1, np.float32), residual=residual[mixed], stream=None)
    system = np.block([[np.diag(counts + 4), counts[:, None]], [counts, 0]])
    np.testing.assert_allclose(effect, np.linalg.solve(system, [*sums, 0])[:3], atol=1e-6)
    np.testing.assert_allclose(moved, effect[session[mixed]], atol=1e-6)
