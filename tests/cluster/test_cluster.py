"""Training and scoring with real worker processes, on loopback."""

import os
import pickle
import signal
import socket
from copy import copy
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import recsys
from recsys import FFM, FM, IALS, MF, InputError, evaluate, studies
from recsys.cli import run
from recsys.data.inputs import training_rows
from recsys.models import registry
from recsys.models.ranking.base import Ranker
from recsys.solvers.sgd.copies import ThreadCopies
from recsys.solvers.sweeps.chain import Sweeps

distributed = pytest.importorskip("distributed")
dd = pytest.importorskip("dask.dataframe")


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def on_workers(data, **roles):
    frame = dd.from_pandas(data.frame, npartitions=3)
    return recsys.cluster.partitioned(frame, users=data.users, items=data.items, **roles)


@pytest.mark.slow
def test_dask_is_told_the_size_of_each_kind_of_object_that_a_worker_keeps(client):
    from recsys.cluster.shards import Shard
    from recsys.cluster.tasks import share, submit

    data = recsys.synthetic(3000, 2000, 100_000)
    model = MF(solver="als", reg=8, epochs=1)
    problem = model._problem_in_memory(training_rows(data))
    rows = problem.source().rows
    shard = Shard(rows, model._plan(problem), keys={}, pairs=np.zeros(0), block=0, entities=slice(0, 3000))
    kept = {
        "shard": shard,
        "rows": rows,
        "rows with marks": (rows, np.zeros(len(rows), bool)),
        "a study's data": data,
        "a model to score with": model.fit(data),
        "a function with its arguments": partial(print, model),
        "SGD's parameters": ThreadCopies(shared=0, slots=10_000, width=16, count=2),
    }
    for name, value in kept.items():
        shared = share(client, value)
        computed = submit(client, copy, shared)
        distributed.wait([shared, computed])
        told = client.nbytes([shared.key, computed.key], summary=False)
        assert list(told.values()) == pytest.approx([len(pickle.dumps(value))] * 2, rel=0.15), name


@pytest.mark.slow
@pytest.mark.parametrize("source", ["dataset", "dask", "parquet", "clicks"])
def test_als_matches_one_machine_within_rounding(client, ratings, clicks, source, tmp_path):
    train, test = clicks if source == "clicks" else ratings
    model = (MF if source == "parquet" else FM)(solver="als", rank=5, epochs=3, reg=8)
    expected = model.fit(train).predict(test)
    if source == "parquet":
        dd.from_pandas(train.frame, npartitions=3).to_parquet(tmp_path / "rows", write_index=False)
    data = {"dask": on_workers(train, context=["device"]), "parquet": tmp_path / "rows"}.get(source, train)
    model.fit(data, client=client).save(tmp_path / "m")
    np.testing.assert_allclose(recsys.load_model(tmp_path / "m").predict(test), expected, atol=1e-4)


@pytest.mark.slow
def test_mcmc_matches_one_machine(client):
    train, test = recsys.synthetic(500, 300, 40_000).without("device").split(0.3)
    here = FM(epochs=60, rank=8).fit(train)
    there = FM(epochs=60, rank=8).fit(on_workers(train), client=client)
    assert evaluate(there, test)["rmse"] == pytest.approx(evaluate(here, test)["rmse"], abs=0.002)


@pytest.mark.slow
def test_mcmc_learns_the_biases_of_repeated_pairs_as_one_machine_does(client):
    frame = recsys.synthetic(60, 50, 800).frame[["user", "item", "rating"]]
    rng = np.random.default_rng(0)
    train = recsys.Dataset(pd.concat(frame.assign(rating=frame["rating"] + rng.normal(0, 0.3, 800)) for _ in range(3)))
    here = FM(epochs=60, rank=4).fit(train)
    there = FM(epochs=60, rank=4).fit(on_workers(train), client=client)
    assert np.abs(there.predict(frame) - here.predict(frame)).mean() < 0.04
    assert np.abs(there.predict(frame) - frame["rating"]).mean() < 0.2


@pytest.mark.slow
def test_several_chains_with_time_effects_run_on_a_cluster(client):
    frame = recsys.synthetic(200, 100, 8000).frame[["user", "item", "rating"]]
    train, test = recsys.Dataset(frame.assign(timestamp=1_600_000_000 + 864_000 * (frame.index % 3))).split(0.3)
    here, there = (FM(epochs=30, rank=4, chains=2) for _ in range(2))
    there.fit(on_workers(train), client=client)
    assert evaluate(there, test)["rmse"] == pytest.approx(evaluate(here.fit(train), test)["rmse"], abs=0.005)
    assert len(there.state_.model.members) == 2
    assert there.predict_draws(test).shape == (2, 20, len(test))
    assert there.diagnostics().loc["predictions", "r_hat"] < 1.2


@pytest.mark.parametrize(
    ("model", "within"), [(FFM(reg=0.002), 0.002), (FM(solver="sgd", reg=0.1), 0.004), (FM(epochs=20), 0.002)], ids=repr
)
@pytest.mark.slow
def test_clicks_match_one_machine(client, model, within):
    train, test = recsys.synthetic_clicks(40_000, 4, values=30).split()
    here = evaluate(model.fit(train), test)["logloss"]
    train = train.take(np.argsort(train.y))  # the worst order for SGD
    model.fit(on_workers(train, target="click", types=dict.fromkeys(train.feature_columns, "category")), client=client)
    assert evaluate(model, test)["logloss"] == pytest.approx(here, abs=within)


def test_a_partition_that_contradicts_the_first_is_refused(client):
    rows = pd.DataFrame({"user": range(40), "item": 1, "rating": [2, 5] * 20, "x": ["a"] * 20 + ["a|b"] * 20})
    table = recsys.cluster.partitioned(dd.from_pandas(rows, 2), context="x")
    with pytest.raises(InputError, match="'x' looks like the type 'multi'"):
        FM(solver="als").fit(table, client=client)


def test_a_column_that_gives_away_the_click_is_refused_across_partitions(client, clicks):
    import dask.dataframe

    frame = clicks[0].frame.assign(dwell=lambda rows: 7 * rows["click"]).sort_values("click")
    table = dask.dataframe.from_pandas(frame, npartitions=8, sort=False)
    with pytest.raises(recsys.InputError, match="'dwell' alone gives away"):
        FFM().fit(table, client=client)
    FFM(epochs=1, reg=0.01).fit(recsys.cluster.partitioned(table, context=["dwell"]), client=client)


def test_ials_gives_the_same_vectors_as_one_machine(client, tmp_path):
    log = recsys.synthetic_events(100, 80, 2000)
    here = IALS(rank=8, epochs=2).fit(log)
    IALS(rank=8, epochs=2).fit(log, client=client).save(tmp_path / "m")
    for theirs, ours in zip(recsys.load_model(tmp_path / "m").vectors(), here.vectors(), strict=True):
        pd.testing.assert_frame_equal(theirs, ours, check_exact=True)
    with pytest.raises(InputError, match="needs them in memory"):
        IALS().fit(on_workers(log), client=client)


RANKERS = [model for model in vars(registry).values() if isinstance(model, type) and issubclass(model, Ranker)]


@pytest.mark.parametrize("ranker", RANKERS)
def test_every_ranking_model_lists_as_on_one_machine(client, ranker, tmp_path):
    model = ranker().fit(recsys.synthetic_events(60, 40, 800))
    recsys.cluster.recommend(model, None, tmp_path / "lists", client=client, n=3)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "lists"), model.recommend(n=3), atol=1e-5)


def test_ials_trains_on_a_cluster_from_the_command_line(client, tmp_path):
    log = recsys.synthetic_events(60, 40, 800).frame[["user", "item"]]
    log.to_parquet(tmp_path / "log.parquet")
    fit = f"fit {tmp_path}/log.parquet -o {tmp_path}/m --scheduler {client.scheduler.address} --reg 0.01 --model"
    assert run([*fit.split(), "ials"]) == 0
    pd.testing.assert_frame_equal(recsys.load_model(tmp_path / "m").recommend(), IALS(reg=0.01).fit(log).recommend())
    assert run([*fit.split(), "ease"]) == 1


@pytest.mark.parametrize("source", ["dask", "parquet"])
def test_partitions_keep_their_lists_and_large_ids(client, source, tmp_path):
    number = np.arange(300)
    users = [None if row == 5 else 2**53 + row % 4 for row in range(300)]
    tags = [["it's new", "a, b"][: 1 + row % 2] for row in number]
    table = pa.table({"user": users, "item": number % 7, "tags": tags, "rating": 1 + number % 5})
    pq.write_table(table, tmp_path / "r.parquet")
    frame = table.to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
    rows = dd.from_pandas(frame, npartitions=3) if source == "dask" else tmp_path / "r.parquet"
    data = recsys.cluster.partitioned(rows, context=["tags"], drop_incomplete=True)
    model = FM(solver="sgd", epochs=2, reg=0.1).fit(data, client=client)
    assert [name for name in model.feature_names_ if "tags" in name] == ["tags=it's new", "tags=a, b"]
    assert model.recommend(n=1, exclude_seen=False)["user"].tolist() == [2**53 + offset for offset in range(4)]


def test_prediction_and_top_n_write_parquet(client, ratings, tmp_path):
    train, test = ratings
    model = MF(epochs=3).fit(train)
    rows = dd.from_pandas(test.frame, npartitions=3)
    assert recsys.cluster.predict(model, rows, tmp_path / "p", client=client) == len(test)
    np.testing.assert_array_equal(pd.read_parquet(tmp_path / "p")["prediction"], model.predict(test))
    model.save(tmp_path / "m")
    test.frame.to_csv(tmp_path / "t.csv", index=False)
    there = f"--scheduler {client.scheduler.address} -o {tmp_path}"
    assert run(f"predict {tmp_path}/m {tmp_path}/t.csv {there}/c".split()) == 0
    np.testing.assert_array_equal(pd.read_parquet(tmp_path / "c")["prediction"], model.predict(test))
    assert run(f"recommend {tmp_path}/m -n 3 {there}/r".split()) == 0
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "r"), model.recommend(n=3))
    with pytest.raises(InputError, match="exists already"):
        recsys.cluster.predict(model, test, tmp_path / "p", client=client)


@pytest.mark.slow
def test_cross_validation_and_tuning_match_one_machine(client, ratings):
    here, there = (
        recsys.cross_validate(["baseline", "mf"], ratings[0], 3, client=where)["rmse"].tolist()
        for where in (None, client)
    )
    assert here == there
    pd.testing.assert_frame_equal(*(recsys.tune("mf", ratings[0], 6, client=where).trials for where in (None, client)))


@pytest.mark.slow
def test_a_worker_killed_during_a_fit_costs_only_time(client, ratings, monkeypatch):
    train, test = ratings
    model = FM(epochs=4, rank=4)
    expected = model.fit(on_workers(train), client=client).predict(test)
    victim = next(iter(client.run(os.getpid).values()))
    epoch = Sweeps.epoch

    def epoch_with_a_loss(self):
        if self.epochs == 2 and self.effects.sessions:
            os.kill(victim, signal.SIGKILL)
        return epoch(self)

    monkeypatch.setattr(Sweeps, "epoch", epoch_with_a_loss)
    np.testing.assert_array_equal(model.fit(on_workers(train), client=client).predict(test), expected)
    client.wait_for_workers(2)
    assert victim not in client.run(os.getpid).values()


@pytest.mark.slow
def test_a_study_matches_one_machine_though_a_worker_is_killed(client, ratings, tmp_path):
    marker = tmp_path / "killed"
    this_process = os.getpid()

    def killer():
        if os.getpid() != this_process and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return recsys.Baseline()

    options = {"densities": [0.1, 0.2], "repeats": 2}
    there = studies.sparsity(ratings[0], {"baseline": killer, "mf": "mf"}, client=client, **options)
    assert marker.exists()
    here = studies.sparsity(ratings[0], ["baseline", "mf"], jobs=1, **options)
    assert there.results["mae"].tolist() == here.results["mae"].tolist()


def test_an_unreachable_scheduler(monkeypatch, capsys):
    monkeypatch.setattr("recsys.cluster.tasks.CONNECT_SECONDS", 0.5)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert run(["compare", "any.csv", "--scheduler", f"127.0.0.1:{closed.getsockname()[1]}"]) == 1
    assert "cannot reach a Dask scheduler" in capsys.readouterr().err
