"""Kills, full disks, threads, forks, caps on memory and unwritable caches, each in a real process."""

import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import recsys
from tests.reference import QUICK

posix = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and limits")


def python(script, *args, **options):
    """Run a script in a new interpreter, and capture its output."""
    return subprocess.run(
        [sys.executable, "-c", script, *map(str, args)], capture_output=True, text=True, timeout=240, **options
    )


@pytest.fixture
def files(ratings, tmp_path):
    """A folder with ratings, a model, and a file that a failed command must leave as it is."""
    ratings[0].frame.to_csv(tmp_path / "r.csv", index=False)
    recsys.Baseline().fit(ratings[0]).save(tmp_path / "m")
    (tmp_path / "earlier").write_text("earlier")
    return tmp_path


@posix
@pytest.mark.parametrize("fault", ["SIG_IGN", "SIG_DFL"], ids=["full disk", "kill"])
@pytest.mark.parametrize("command", ["fit r.csv --model baseline -o earlier", "predict m r.csv -o earlier"])
def test_a_failed_write_leaves_the_earlier_file_whole(files, command, fault):
    # Past this limit on file size, a write fails or, by default, the process is killed.
    script = f"""
import resource, signal, recsys.cli
signal.signal(signal.SIGXFSZ, signal.{fault})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))
recsys.cli.main()
"""
    done = python(script, *command.split(), cwd=files)
    assert (files / "earlier").read_text() == "earlier"
    if fault == "SIG_DFL":
        assert done.returncode == -signal.SIGXFSZ
    else:
        assert done.returncode == 1
        assert done.stderr == f"error: {files / 'earlier'}: File too large\n"
        assert sorted(path.name for path in files.iterdir()) == ["earlier", "m", "r.csv"]


@posix
def test_a_model_past_the_memory_cap_is_refused_before_allocating(files):
    script = "import resource, recsys.cli; resource.setrlimit(resource.RLIMIT_AS, (6 * 10**9,) * 2); recsys.cli.main()"
    done = python(script, "fit", "r.csv", "--model", "ffm", "--hash-size", "100000000", "-o", "earlier", cwd=files)
    assert done.returncode == 1
    assert "GB, but there is 6.0 GB of memory" in done.stderr


@posix
@pytest.mark.parametrize("cap", ["RLIMIT_AS", "RLIMIT_DATA"])
def test_nothing_large_is_allocated_before_its_check(cap, tmp_path):
    script = f"""
import resource, numpy as np, pytest, recsys
from recsys.encoding.convert import convert

clicks = recsys.synthetic_clicks(600, 4, values=20)
wide = recsys.Popular().fit(dict(user=np.arange(50_000), item=np.arange(50_000)))
resource.setrlimit(resource.{cap}, (4 * 10**9,) * 2)
for call in (
    lambda: recsys.FM(hash_size=2**30).fit(clicks),
    lambda: recsys.FFM(hash_size=2**30).fit(clicks),
    lambda: recsys.Poly2(hash_size=2**30).partial_fit(clicks),
    lambda: convert(clicks, "clicks.libfm", hash_size=10**8, groups="groups.txt"),
    lambda: wide.recommend(n=50_000),
    lambda: wide.similar_users(range(50_000), n=50_000),
    lambda: recsys.synthetic(10**6, 10**6, 10**9),
    lambda: recsys.synthetic_clicks(10**9),
    lambda: recsys.studies.solvers(clicks, repeats=10**9),
):
    with pytest.raises(recsys.InputError, match="but there is 4.0 GB of memory"):
        call()
convert(clicks, "clicks.libffm", hash_size=2**30)
"""
    done = python(script, cwd=tmp_path)
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
@posix
def test_ctrl_c_stops_a_fit(files):
    script = """
import os, signal, recsys.cli
from recsys.solvers.sweeps.chain import Sweeps
epoch = Sweeps.epoch
def interrupted_epoch(self):
    if self.epochs == 5:
        os.kill(os.getpid(), signal.SIGINT)
    return epoch(self)
Sweeps.epoch = interrupted_epoch
signal.signal(signal.SIGINT, signal.default_int_handler)
recsys.cli.main()
"""
    done = python(script, "fit", "r.csv", "--epochs", "1000000", "-o", "earlier", cwd=files)
    assert done.returncode == 130
    assert done.stderr.split()[-1] == "interrupted"
    assert (files / "earlier").read_text() == "earlier"


def test_several_threads_at_once():
    train, test = recsys.synthetic(900, 500, 60_000).split()

    def work(name):
        model = QUICK[name]().set_params(threads=2).fit(train)
        return np.r_[model.predict(test), model.recommend([1, 2, 3])["score"]]

    names = ["user-knn", "mf-sgd", "fm-als", "fm-mcmc", "ffm"]
    expected = [work(name) for name in names]
    limits = threadpool_info()
    with ThreadPoolExecutor(5) as pool:
        np.testing.assert_array_equal(list(pool.map(work, names * 2)), expected * 2)
    assert threadpool_info() == limits


@posix
def test_after_a_fork():
    script = """
import multiprocessing, recsys
data = recsys.synthetic(900, 500, 60_000)
def work(_):
    return recsys.FM(epochs=3, threads=2).fit(data).predict(data).sum()
here = work(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(work, range(2)) == [here, here])
"""
    assert python(script).stdout == "True\n"


@pytest.mark.slow
def test_a_second_process_compiles_nothing_and_none_imports_dask(files):
    script = "import sys, recsys; recsys.MF(epochs=1).fit('r.csv').recommend(1); print('dask' in sys.modules)"
    python(script, cwd=files)
    done = python(script, cwd=files)
    assert done.stdout == "False\n"
    assert done.stderr == ""


@pytest.mark.slow
def test_with_no_writable_cache(files):
    # Even root cannot make a folder where a file stands.
    shutil.copytree(Path(recsys.__file__).parent, files / "recsys", ignore=shutil.ignore_patterns("__pycache__"))
    (files / "recsys/kernels/__pycache__").touch()
    blocked = str(files / "earlier")
    env = {
        **os.environ,
        "HOME": blocked,
        "XDG_CACHE_HOME": blocked,
        "NUMBA_CACHE_DIR": blocked,
        "PYTHONPATH": str(files),
    }
    done = python(
        "import recsys; print(recsys.__file__, len(recsys.Baseline().fit('r.csv').predict('r.csv')))",
        cwd=files,
        env=env,
    )
    assert done.stdout.split() == [str(files / "recsys/__init__.py"), "1920"]
    assert "compiling" in done.stderr


def test_the_library_leaves_global_settings_alone(tmp_path):
    script = """
import logging, os, random, sys, warnings
import matplotlib, numpy as np, optuna, threadpoolctl
import recsys, recsys.studies.report, scipy.linalg, scipy.sparse

def settings():
    pools = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
    randomness = random.getstate(), np.random.get_state()[1].tolist()
    levels = optuna.logging.get_verbosity(), logging.root.level, list(logging.root.handlers)
    return pools, randomness, levels, dict(os.environ), matplotlib.rcParams.copy(), np.geterr(), warnings.showwarning

optuna.logging.set_verbosity(optuna.logging.DEBUG)
before = settings()
data = recsys.synthetic(50, 40, 800)
recsys.studies.sparsity(data, "baseline", densities=[0.3], repeats=1, tune=2, jobs=1, out=sys.argv[1])
assert settings() == before
"""
    done = python(script, tmp_path)
    assert done.returncode == 0, done.stderr
    assert "A new study" not in done.stderr
