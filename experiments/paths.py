"""The time of all else that users call: `python -m experiments.paths [calls] [shapes] [data-calls] [startup]`."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import recsys
from experiments import common, splits
from experiments.timing import seconds, seconds_of, shown
from recsys import FFM, FM, MF, Dataset, ItemKNN, UserKNN
from recsys.encoding.convert import convert

_RUNS = 9  # of a quick call
_MANY_ROWS = 10_000_000
_USER = 5
_ITEM = 1
_EPOCHS = 5
_KNN_PREDICTIONS = 100_000


def _call_times(model, test, many_pairs, path):
    """Return the time of each call of a fitted model, by name."""
    one_row = test.frame[:1]
    of_new_user = test.frame[:10].assign(user=-1)
    of_known_user = test.frame[:10].assign(user=_USER)
    calls = {
        "predict 1 row": partial(model.predict, one_row),
        "predict 100,000 rows": partial(model.predict, test),
        f"predict {_MANY_ROWS:,} rows": partial(model.predict, many_pairs),
        "recommend, 1 user": partial(model.recommend, _USER),
        "recommend, 6,040 users": model.recommend,
        "similar_items": partial(model.similar_items, _ITEM),
        "explain": partial(model.explain, _USER, _ITEM),
        "fold_in a new user": partial(model.fold_in, of_new_user),
        "fold_in 10 ratings of a known user": partial(model.fold_in, of_known_user),
        "save": partial(model.save, path),
        "load_model": partial(recsys.load_model, path),
    }
    return {name: shown(seconds(call, _RUNS)) for name, call in calls.items()}


def calls():
    """Time the methods of four fitted models."""
    train, test = splits.ml_1m()
    rng = np.random.default_rng(0)
    many_pairs = pd.DataFrame({role: rng.choice(train.frame[role], _MANY_ROWS) for role in ("user", "item")})
    with tempfile.TemporaryDirectory() as folder:
        columns = {
            model_class.__name__: _call_times(model_class().fit(train), test, many_pairs, Path(folder, "model"))
            for model_class in (UserKNN, ItemKNN, MF, FM)
        }
    common.publish("calls", pd.DataFrame(columns).reset_index(names="on MovieLens 1M"))


def _with_text_ids(frame):
    return frame.assign(user="u" + frame["user"].astype(str), item="i" + frame["item"].astype(str))


def _fit_times(data, rank=32):
    """Return the time of a few epochs of each solver, and of kNN's fit and predictions."""
    factorization_machine = partial(FM, rank=rank, epochs=_EPOCHS)
    work = {
        "SGD": partial(factorization_machine(solver="sgd", reg=0.1).fit, data),
        "ALS": partial(factorization_machine(solver="als", reg=0.1).fit, data),
        "MCMC": partial(factorization_machine(solver="mcmc").fit, data),
        "FFM": partial(FFM(epochs=_EPOCHS, reg=0.002).fit, data),
        "user kNN": lambda: UserKNN().fit(data).predict(data.frame[:_KNN_PREDICTIONS]),
    }
    return {name: shown(seconds(call, runs=1)) for name, call in work.items()}


def shapes():
    """Time fits to the same number of rows, in several shapes."""
    frame = splits.ml_1m()[0].frame
    rows = len(frame)
    rng = np.random.default_rng(0)
    few_users = np.where(rng.random(rows) < 0.5, rng.integers(0, 3, rows), frame["user"])
    sparse_frame = recsys.synthetic(400_000, 100_000, rows).frame[list(frame)]
    context = {f"c{number}": rng.integers(0, 20, rows) for number in range(20)}
    times = {
        "1M's ids": _fit_times(Dataset(frame)),
        "text ids": _fit_times(Dataset(_with_text_ids(frame))),
        "rank 37": _fit_times(Dataset(frame), rank=37),
        "half the rows by 3 users": _fit_times(Dataset(frame.assign(user=few_users))),
        "400,000 users, 100,000 items": _fit_times(Dataset(sparse_frame)),
        "20 context columns": _fit_times(Dataset(frame.assign(**context), context=list(context))),
    }
    common.publish("shapes", [{"900,000 rows with": shape, **cells} for shape, cells in times.items()])


def data_calls():
    """Time reading, splitting and writing."""
    train, _ = splits.ml_1m()
    with tempfile.TemporaryDirectory() as folder:
        _with_text_ids(train.frame).to_csv(Path(folder, "text.csv"), index=False)
        work = {
            "load a CSV with text ids": partial(recsys.load, Path(folder, "text.csv")),
            "split at random": train.split,
            "split by user": partial(train.split, by="user"),
            "describe": train.describe,
            "convert to libFM, with side tables": partial(convert, train, Path(folder, "rows.libfm")),
            "convert to CSV": partial(convert, train, Path(folder, "rows.csv")),
        }
        lines = [{"900,000 rows": name, "time": shown(seconds(call))} for name, call in work.items()]
    common.publish("data-calls", lines)


def _run_python(folder, *arguments, **variables):
    environment = os.environ | {"PYTHONPATH": str(common.ROOT)} | variables
    subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, check=True, capture_output=True)


def _command_times(folder, command, cache):
    """Return the times of a command: with only the kernels in the folder `cache`, and then again."""
    run = partial(_run_python, folder, "-m", "recsys", *command.split(), NUMBA_CACHE_DIR=str(Path(folder, cache)))
    return {"command": f"`recsys {command}`", "first time": shown(seconds_of(run)), "later": shown(seconds(run, _RUNS))}


def startup():
    """Time whole commands. The first `fit` starts with nothing compiled, and so does the demo."""
    frame = recsys.synthetic().frame
    commands = ["--help", "fit train.csv -o model", "recommend model --user 1", "predict model few.csv"]
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(Path(folder, "train.csv"), index=False)
        frame[:5].to_csv(Path(folder, "few.csv"), index=False)
        imports = seconds(partial(_run_python, folder, "-c", "import pandas, numba"), _RUNS)
        lines = [{"command": "`python -c 'import pandas, numba'`", "first time": "", "later": shown(imports)}]
        lines += [_command_times(folder, command, cache="kernels") for command in commands]
        # A second demo would only resume the first one's study.
        lines.append(_command_times(folder, "demo", cache="demo's kernels") | {"later": ""})
    common.publish("startup", lines)


if __name__ == "__main__":
    common.main({"calls": calls, "shapes": shapes, "data-calls": data_calls, "startup": startup})
