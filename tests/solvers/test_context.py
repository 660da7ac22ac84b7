"""The rows' own features: their updates by chunk, and their turns."""

import numpy as np
import pytest

import recsys
from recsys import FM, Dataset
from recsys.solvers.sweeps import context, turns
from recsys.solvers.sweeps.turns import Turns
from tests.solvers.test_sweeps import solver_of


@pytest.fixture(scope="module")
def data():
    """Return weighted rows of several chunks. Columns of few values lie around one of many, and one has gaps."""
    frame = recsys.synthetic(100, 100, 5000).frame[["user", "item", "rating"]]
    rng = np.random.default_rng(0)
    columns = {
        "day": rng.choice(list("abcdefg"), len(frame)),
        "mood": rng.choice(np.array(["up", "down", None]), len(frame)),
        "town": rng.choice([f"town {number}" for number in range(100)], len(frame)),
        "device": rng.choice(list("xyz"), len(frame), p=[0.8, 0.15, 0.05]),
        "weather": rng.choice(list("pq"), len(frame)),
    }
    frame = frame.assign(**columns, weight=rng.uniform(0.5, 2, len(frame)))
    return Dataset(frame, context=list(columns), weight="weight")


def after_sweeps(data, sweeps, **settings):
    chain = solver_of(FM(likelihood="gaussian", **settings), data)
    for _ in range(sweeps):
        chain.epoch()
    return chain


@pytest.fixture
def short_intervals(monkeypatch):
    monkeypatch.setattr(turns, "_ROWS_PER_SWEEP", 400)


@pytest.mark.usefixtures("short_intervals")
@pytest.mark.parametrize("settings", [{"solver": "als", "reg": 5.0, "rank": 20}, {"solver": "mcmc", "rank": 3}])
def test_updates_by_chunk_are_the_plain_ones(data, settings, monkeypatch):
    plain = after_sweeps(data, 3, **settings)
    monkeypatch.setattr(context, "_CACHED_SUMS", 0)
    monkeypatch.setattr(context, "_TASK_CHUNKS", 2)
    by_chunk = after_sweeps(data, 3, **settings, threads=1)
    assert not plain.rows.sets[-1]._chunked_runs
    assert len(by_chunk.rows.sets[-1]._chunked_runs) >= 3
    np.testing.assert_allclose(by_chunk.w, plain.w, atol=1e-3)
    np.testing.assert_allclose(by_chunk.V, plain.V, atol=1e-3)
    np.testing.assert_array_equal(after_sweeps(data, 3, **settings, threads=2).V, by_chunk.V)


@pytest.mark.usefixtures("short_intervals")
def test_a_sweep_moves_just_the_features_that_are_due(data):
    chain = after_sweeps(data, 1, solver="als", reg=5.0, rank=3)
    own = slice(chain.overview.layout.starts[-2], None)
    before = chain.w[own].copy()
    chain.epoch()
    due = chain._turns.due(1)
    assert not due.all()
    np.testing.assert_array_equal(chain.w[own] != before, due)


@pytest.mark.parametrize(("is_sampling", "expected"), [(True, [24, 24, 8, 3]), (False, [24, 24, 12, 12])])
def test_a_feature_with_more_rows_is_updated_less_often(is_sampling, expected):
    schedule = Turns(np.array([10, 9999, 15_000, 10**6]), np.arange(4), mean_rows=100, is_sampling=is_sampling)
    assert schedule.due(0) is None
    assert sum(schedule.due(sweep) for sweep in range(100, 124)).tolist() == expected


def test_a_young_chain_updates_every_feature():
    schedule = Turns(np.array([10, 10**6]), np.arange(2), mean_rows=100, is_sampling=True)
    assert [schedule.due(sweep) for sweep in range(8)] == [None] * 8


def test_no_feature_waits_where_all_are_common():
    assert Turns(np.full(5, 10**6), np.arange(5), mean_rows=10**6, is_sampling=True).due(100) is None
