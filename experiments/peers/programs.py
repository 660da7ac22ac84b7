"""libFM, LIBMF and libffm, which are used when their programs are on PATH, and xLearn, which also reads files.

They write into the current folder. Their times leave out reading the data, except libffm's "fit" and xLearn's.
"""

import os
import re
import shutil
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from experiments.common import peak_mb
from experiments.peers import THREADS
from experiments.peers.blocks import relation_blocks
from experiments.peers.ratings import COLUMNS, clipped_error
from recsys.evaluation.jobs import timed
from recsys.measures import log_loss

_POLL_SECONDS = 0.005
_LIBMF_DEFAULT_EPOCHS = 20
_LIBMF_TIMED_EPOCHS = 40


class Run(NamedTuple):
    seconds: float
    output: str
    peak_mb: float


def run_program(name, *arguments, **options):
    """Run a program to its end. Each option is passed as `-name value`, before the arguments."""
    if not shutil.which(name):
        raise ModuleNotFoundError(f"{name} is not on PATH")
    flags = [word for option, value in options.items() for word in (f"-{option}", value)]
    command = [name, *map(str, flags), *map(str, arguments)]
    peak = 0.0
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as file, subprocess.Popen(command, stdout=file) as process:
        while process.poll() is None:
            with suppress(OSError, TypeError):  # it may just have ended
                peak = peak_mb(process.pid)
            time.sleep(_POLL_SECONDS)
        seconds = time.perf_counter() - start
        file.seek(0)
        output = file.read()
    if process.returncode:
        raise RuntimeError(f"{command} failed: {output}")
    return Run(seconds, output, peak)


def _write_libfm(features, targets, name):
    from sklearn.datasets import dump_svmlight_file

    dump_svmlight_file(features, targets, name)


def _write_relation(block, name):
    """Write the files of one of libFM's relations."""
    entities, features = block.features.shape
    _write_libfm(block.features, np.zeros(entities), f"{name}.libfm")
    run_program("convert", ifile=f"{name}.libfm", ofilex=f"{name}.x", ofiley=f"{name}.y")
    run_program("transpose", ifile=f"{name}.x", ofile=f"{name}.xt")
    np.savetxt(f"{name}.groups", np.arange(features) >= entities, "%d")
    np.savetxt(f"{name}.train", block.train, "%d")
    np.savetxt(f"{name}.test", block.test, "%d")


def _write_as_relations(split, blocks):
    """Write the rows in libFM's block structure, and return the option that names the blocks."""
    names = [f"block{number}" for number in range(len(blocks))]
    for block, name in zip(blocks, names, strict=True):
        _write_relation(block, name)
    np.savetxt("train", split.train.y, "%g")
    np.savetxt("test", split.test.y, "%g")
    return {"relation": ",".join(names)}


def _write_flat(split, blocks):
    for name, rows in split._asdict().items():
        features = sparse.hstack([block.features[getattr(block, name)] for block in blocks], format="csr")
        _write_libfm(features, rows.y, name)


def libfm(split, *, side_tables=False, **options):
    """Run libFM, and take the times from its log. Side tables go in its block structure, which its SGD cannot use."""
    is_sgd = options.get("method") == "sgd"
    if is_sgd:  # it takes the rows in the file's order, which is by user
        split = split._replace(train=split.train.take(np.random.default_rng(0).permutation(len(split.train))))
    blocks = relation_blocks(split, side_tables=side_tables)
    if side_tables and not is_sgd:
        options |= _write_as_relations(split, blocks)
    else:
        _write_flat(split, blocks)
    run = run_program("libFM", task="r", train="train", test="test", out="out", rlog="log", **options)
    epochs = pd.read_csv("log", sep="\t")["time_learn"]
    error = clipped_error(split, np.loadtxt("out"))
    return {"fit": epochs.sum(), "epoch": epochs.mean(), "error": error, "peak_mb": run.peak_mb}


def libmf(split, *, epochs=_LIBMF_DEFAULT_EPOCHS, **options):
    """Run LIBMF. It reports no times, so an epoch's is taken from the difference between a long run and a short one."""
    for name, rows in split._asdict().items():
        rows.frame[COLUMNS].to_csv(name, sep=" ", header=False, index=False)

    def train(count):
        return run_program("mf-train", "--quiet", "train", "model", s=THREADS, t=count, **options)

    epoch = (train(1 + _LIBMF_TIMED_EPOCHS).seconds - train(1).seconds) / _LIBMF_TIMED_EPOCHS
    run = train(epochs)
    run_program("mf-predict", "test", "model", "out")
    return {"fit": epochs * epoch, "error": clipped_error(split, np.loadtxt("out")), "peak_mb": run.peak_mb}


def libffm(files, **options):
    """Run libffm from text to a model. Its lock-free threads are sometimes slower than one, so the faster counts."""
    runs = []
    for threads in (1, THREADS):
        Path(f"{files.train.name}.bin").unlink(missing_ok=True)  # its cache of the text
        runs.append(run_program("ffm-train", files.train, "model", s=threads, **options))
    fastest = min(runs)
    # The last line has the number of the epoch, its loss, and the seconds of all the epochs.
    epochs, _, seconds = map(float, re.findall(r"[\d.]+", fastest.output.strip().splitlines()[-1]))
    run_program("ffm-predict", files.test, "model", "out")
    error = log_loss(np.load(files.targets), np.loadtxt("out"))
    return {"fit": fastest.seconds, "epoch": seconds / epochs, "error": error, "peak_mb": fastest.peak_mb}


def xlearn_fm(files, **settings):
    """Run xLearn's FM from text to a model."""
    os.environ.setdefault("USER", "benchmark")  # without which it aborts
    import xlearn

    model = xlearn.create_fm()
    model.setTrain(str(files.train))
    model.setTest(str(files.test))
    model.setQuiet()
    model.setSigmoid()
    Path(f"{files.train}.bin").unlink(missing_ok=True)  # its cache of the text
    result = {}
    with timed(result, "fit"):
        model.fit({"task": "binary", "nthread": THREADS, **settings}, "model")
    model.predict("model", "out")
    return result | {"error": log_loss(np.load(files.targets), np.loadtxt("out"))}
