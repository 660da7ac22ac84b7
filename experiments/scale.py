"""Growth with the data, and with threads: `python -m experiments.scale [size] [threads] [stream] [limits]`."""

import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import recsys
from experiments import common, splits
from experiments.click_logs import FIELDS, synthetic_log
from experiments.timing import seconds, seconds_of
from recsys import FFM, FM, MF, Dataset, UserKNN
from recsys.encoding.convert import convert

# The users, items and ratings of each MovieLens.
SIZES = {"1M": (6040, 3706, 10**6), "10M": (69_878, 10_677, 10**7), "32M": (200_948, 84_432, 32 * 10**6)}
KNN_PREDICTIONS = 20_000
MODELS = {
    "MF by SGD, 10 epochs": partial(MF, reg=0.06, epochs=10),
    "MF by ALS, 5 sweeps": partial(MF, solver="als", reg=15, epochs=5),
    "default FM, 18 sweeps": partial(FM, epochs=18, draws=16),
    f"user kNN, and {KNN_PREDICTIONS:,} predictions": UserKNN,
}
THREE_EPOCHS_OF_FFM = partial(FFM, epochs=3, reg=1e-4)

_MOST_PAIRS = 9  # of runs on one thread and on two
_ENOUGH_SECONDS = 25  # for those pairs


def synthetic_ratings(users, items, ratings):
    return recsys.synthetic(users, items, ratings).without("device")


def _work(model, data, asked):
    """Fit the model. kNN does most of its work in predicting, so it also predicts the `asked` rows."""
    model.fit(data)
    if isinstance(model, UserKNN):
        model.predict(asked)


def _save(data, folder):
    """Write the data in a form that loads with no temporary copy, which would count in a peak."""
    for name, column in data.frame.items():
        np.save(Path(folder, name), column.to_numpy())
    data.users.to_parquet(Path(folder, "users.parquet"))
    data.items.to_parquet(Path(folder, "items.parquet"))


def _load(folder):
    columns = {path.stem: np.load(path) for path in sorted(Path(folder).glob("*.npy"))}
    return Dataset(pd.DataFrame(columns, copy=False), Path(folder, "users.parquet"), Path(folder, "items.parquet"))


def _fit_cost(folder, name):
    warm_up = synthetic_ratings(3000, 1000, 200_000)
    _work(MODELS[name](), warm_up, warm_up.frame[:1])
    data = _load(folder)
    elapsed = seconds_of(partial(_work, MODELS[name](), data, data.frame[:KNN_PREDICTIONS]))
    return f"{elapsed:.3g} s, {common.peak_mb() / 1000:.2f} GB"


def _stream_peak(path):
    FFM(epochs=1, reg=0.002).fit(recsys.stream(path))
    return f"{common.peak_mb():.0f} MB"


def measure(task, *arguments):
    """Return a table's cell. It runs in a child process, so that the peak is that of one fit and its data."""
    return {"fit": _fit_cost, "stream": _stream_peak}[task](*arguments)


def size():
    """Measure the time and the peak memory of each model at each size."""
    columns = {}
    for label, shape in SIZES.items():
        with tempfile.TemporaryDirectory() as folder:
            _save(synthetic_ratings(*shape), folder)
            columns[label] = {name: common.isolated("experiments.scale", "fit", folder, name) for name in MODELS}
    common.publish("size", pd.DataFrame(columns).reset_index(names="time, and the process's peak"))


def _speed_up(make_model, data):
    """Return the median ratio of the time on one thread to that on two, from runs that alternate."""
    asked = data.frame[:: max(len(data) // KNN_PREDICTIONS, 1)]
    ratios = []
    start = time.perf_counter()
    while len(ratios) < _MOST_PAIRS and time.perf_counter() - start < _ENOUGH_SECONDS:
        one, two = (seconds_of(partial(_work, make_model(threads=count), data, asked)) for count in (1, 2))
        ratios.append(one / two)
    return statistics.median(ratios)


def threads():
    """Measure what a second thread gains."""
    sets = {"1M": splits.ml_1m()[0], "10M": synthetic_ratings(*SIZES["10M"])}
    models = {"`MF()`": MF, '`MF(solver="als")`': partial(MF, solver="als"), **MODELS}
    gains = {name: {label: _speed_up(make, data) for label, data in sets.items()} for name, make in models.items()}
    gains[f"FFM, 3 epochs of {FIELDS} fields"] = {"1M": _speed_up(THREE_EPOCHS_OF_FFM, synthetic_log(10**6))}
    common.publish("threads", pd.DataFrame(gains).T.reset_index(names="two threads against one, whole fit"), digits=2)


def stream():
    """Measure the peak memory of streaming a short log and a long one."""
    lines = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.libffm")
        for rows in (200_000, 2_000_000):
            convert(synthetic_log(rows), path)
            file_size = f"{path.stat().st_size / 1e6:.0f} MB"
            peak = common.isolated("experiments.scale", "stream", path)
            lines.append({f"rows of {FIELDS} fields": f"{rows:,}", "file": file_size, "peak": peak})
    common.publish("stream", lines)


def _epoch_seconds(model, data):
    return model.fit(data).trace_["seconds"].iloc[-1] / model.epochs


def _blas_flops():
    """Return the operations a second of BLAS's matrix product on one core."""
    square = np.ones((2000, 2000), np.float32)
    with threadpool_limits(1):
        return 2 * len(square) ** 3 / seconds(lambda: square @ square)


def _memory_bandwidth():
    """Return the bytes a second that one core reads and writes in scaling a large array in place."""
    array = np.ones(10**8, np.float32)
    return 2 * array.nbytes / seconds(lambda: np.multiply(array, 1, out=array))


def _sweep_flops(rank):
    """Return the necessary operations a second of a Gibbs sweep on 1M."""
    train, _ = splits.ml_1m()
    entities = train.frame["user"].nunique() + train.frame["item"].nunique()
    normal_equations = 2 * len(train) * (rank + 1) * (rank + 4)
    factorising = entities * (rank + 1) ** 3 / 3
    model = MF(solver="mcmc", rank=rank, epochs=20, draws=1, threads=1)
    return (normal_equations + factorising) / _epoch_seconds(model, train)


def _ffm_bandwidth():
    """Return the bytes a second of an FFM epoch, in which each weight of each row is read once and written once."""
    clicks = synthetic_log(200_000)
    model = THREE_EPOCHS_OF_FFM(threads=1)
    weights = len(clicks) * FIELDS**2 * model.rank
    return 2 * weights * np.float32().itemsize / _epoch_seconds(model, clicks)


def _share_of_limit(work, *, achieved, limit, unit):
    return {
        "one core": work,
        "useful work": f"{achieved / 1e9:.0f} {unit}",
        "measured limit": f"{limit / 1e9:.0f} {unit}",
        "share": f"{achieved / limit:.0%}",
    }


def limits():
    """Compare two kernels with what one core can do."""
    lines = [
        _share_of_limit("Gibbs sweep, 1M, rank 32", achieved=_sweep_flops(32), limit=_blas_flops(), unit="GFLOP/s"),
        _share_of_limit(
            f"FFM epoch, {FIELDS} fields", achieved=_ffm_bandwidth(), limit=_memory_bandwidth(), unit="GB/s"
        ),
    ]
    common.publish("limits", lines)


if __name__ == "__main__":
    common.answer(measure)
    common.main({"size": size, "threads": threads, "stream": stream, "limits": limits})
