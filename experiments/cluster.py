"""The figures of docs/cluster.md, on local worker processes: `python -m experiments.cluster [PART...]`."""

import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from distributed import Client, LocalCluster

import recsys
from experiments import common, splits
from recsys import FFM, FM, MF, evaluate


@contextmanager
def workers(count, **options):
    with (
        LocalCluster(
            n_workers=count, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0", **options
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def sweeps():
    ratings, clicks, rows = splits.ml_1m(), recsys.synthetic_clicks(500_000, 20, values=10_000).split(), []
    cases = [
        ("MF by ALS, 1M", MF(solver="als", reg=15, epochs=10), ratings, "rmse"),
        ("FM by MCMC, 1M", FM(epochs=50), ratings, "rmse"),
        ("FFM, 400,000 × 20", FFM(reg=0.002, epochs=6), clicks, "logloss"),
    ]
    with workers(2) as client:
        for name, model, (train, test), metric in cases:
            here = evaluate(model.fit(train), test)[metric], model.trace_["seconds"].diff().median()
            sent = []
            for epochs in (2, model.epochs):
                before = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
                model.set_params(epochs=epochs).fit(train, client=client)
                sent.append(psutil.net_io_counters(pernic=True)["lo"].bytes_sent - before)
            rows.append(
                {
                    "one machine / two workers": name,
                    "error": f"{here[0]:.4f} / {evaluate(model, test)[metric]:.4f}",
                    "seconds a sweep": f"{here[1]:.3f} / {model.trace_['seconds'].diff().median():.3f}",
                    "MB sent a sweep": f"{(sent[1] - sent[0]) / (model.epochs - 2) / 1e6:.0f}",
                }
            )
    common.publish("cluster-sweeps", rows)


def study():
    data, rows = recsys.load("ml-100k"), []
    for count in (1, 2):
        with workers(count) as client:
            recsys.studies.sparsity(data, densities=[0.01], repeats=2, client=client)  # so that imports are done
            start = time.perf_counter()
            mae = recsys.studies.sparsity(data, client=client).results["mae"].mean()
            rows.append(
                {
                    "workers": count,
                    "seconds": f"{time.perf_counter() - start:.1f}",
                    "mean MAE of all cells": f"{mae:.8f}",
                }
            )
    common.publish("cluster-study", rows)


def measure(address, folder):
    with Client(address) as client:
        model = MF(solver="als", rank=16, reg=15, epochs=3).fit(folder, client=client)
    return {"mb": common.peak_mb(), "seconds": model.trace_["seconds"].diff().median()}


def memory():
    """The users and items stay the same, so that only the rows grow."""
    rng, rows = np.random.default_rng(0), []
    P, Q = rng.normal(size=(20_000, 2)), rng.normal(size=(5000, 2))
    with tempfile.TemporaryDirectory() as folder, workers(2, memory_limit="1GB") as client:
        for millions in (5, 50):
            for part in range(len(list(Path(folder).iterdir())), millions):
                user, item = rng.integers(0, len(P), 10**6), rng.integers(0, len(Q), 10**6)
                rating = (P[user] * Q[item]).sum(1) + rng.normal(size=10**6)
                pd.DataFrame({"user": user, "item": item, "rating": rating}).to_parquet(
                    Path(folder, f"{part:03d}.parquet")
                )
            run = common.isolated("experiments.cluster", client.scheduler.address, folder)
            rows.append(
                {
                    "rows": f"{millions} million",
                    "as a DataFrame": f"{24 * millions} MB",
                    "client's peak": f"{run['mb']:.0f} MB",
                    "seconds a sweep": f"{run['seconds']:.1f}",
                }
            )
    common.publish("cluster-memory", rows)


if __name__ == "__main__":
    common.answer(measure)
    common.main({"sweeps": sweeps, "study": study, "memory": memory})
