"""Models must survive a numba whose private parts have changed, and a disk cache that is stale or damaged."""

import ast
import itertools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import recsys
from recsys.kernels import jit, sources
from recsys.kernels.special import fill_normal

ROOT = Path(recsys.__file__).parents[1]
KERNELS = ROOT / "recsys/kernels"

# numba first compiles something, so that its own modules hold whatever a fault then takes away.
PRELUDE = """
import sys, numba
from numba.core import caching, codegen, compiler, cpu, event, untyped_passes
numba.njit(lambda: 0)()

def fail(*args, **kwargs):
    raise RuntimeError("changed")

def refuse_at_decoration(option):
    njit = numba.njit
    numba.njit = lambda *args, **options: fail() if option in options else njit(*args, **options)

def refuse_at_first_call(option):
    parse = cpu.CPUTargetOptions.parse_as_flags
    def changed(flags, options):
        is_ours = "nogil" in options  # numba's own functions use these options too
        return fail() if is_ours and option in options else parse(flags, options)
    cpu.CPUTargetOptions.parse_as_flags = changed
"""
# Each fault, and whether it is met only when compiling, which makes recsys warn and start again.
FAULTS = {
    "pass is missing": ("del untyped_passes.LiteralUnroll", False),
    "library has changed": ("codegen.JITCodeLibrary = type('Changed', (), {})", True),
    "pipeline is refused": ("refuse_at_decoration('pipeline_class')", False),
    "_nrt is unknown": ("refuse_at_first_call('_nrt')", True),
    "helpers' option is unknown": ("refuse_at_first_call('no_cpython_wrapper')", True),
    "cache is missing": ("del caching.FunctionCache", False),
    "cache cannot be made": ("caching.FunctionCache.__init__ = fail", False),
    "cache has no key": ("del caching.Cache._index_key", False),
    "cache cannot load or save": ("caching.Cache._load_overload = caching.Cache.save_overload = fail", False),
    "events are missing": ("del numba.core.event; sys.modules['numba.core.event'] = None", False),
    "events carry other data": ("event.Event.data = property(fail)", False),
    "CPU features are missing": ("del codegen.get_host_cpu_features", False),
}


def python(script, *args, cache):
    """Run a script with its own disk cache, and return what it wrote to stderr."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache), "PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        [sys.executable, "-c", script, *map(str, args)], env=environment, cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stderr


def baseline_answers():
    """Fit the model that compiles fastest, and run a kernel that has helpers and intrinsics."""
    data = recsys.synthetic(30, 20, 300)
    normals = np.empty(20, np.float32)
    fill_normal(1, 0, normals)
    return np.r_[recsys.Baseline().fit(data).predict(data), normals]


def factor_answers():
    data = recsys.synthetic(30, 20, 300)
    models = [recsys.MF(solver=solver, rank=4, epochs=2, reg=1.0) for solver in ("sgd", "als")]
    return np.concatenate([model.fit(data).predict(data) for model in models])


def check_with_fault(name, answers, folder):
    fault, warns = FAULTS[name]
    script = f"""{PRELUDE}
{fault}
import numpy
from tests.kernels.test_numba_internals import {answers.__name__} as answers
numpy.save(sys.argv[1], answers())
"""
    stderr = python(script, folder / "answers", cache=folder)
    assert stderr.count("cannot tune its kernels") == int(warns)
    # Loops that are vectorised differently round differently.
    np.testing.assert_allclose(np.load(folder / "answers.npy"), answers(), atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", FAULTS)
def test_a_model_fits_with_each_private_part_broken(name, tmp_path):
    check_with_fault(name, baseline_answers, tmp_path)


@pytest.mark.slow
def test_simd_kernels_run_with_no_private_part(tmp_path):
    check_with_fault("_nrt is unknown", factor_answers, tmp_path)


def test_the_installed_numba_has_every_private_part():
    assert "pipeline_class" in jit.KERNEL_OPTIONS
    baseline_answers()  # a warning of plain kernels would be an error here
    assert jit.compiling.seconds > 0


def test_a_kernel_that_fails_while_running_is_not_run_again():
    @jit.kernel
    def count_and_fail(calls):
        calls[0] += 1
        raise IndexError

    calls = np.zeros(1)
    with pytest.raises(IndexError):
        count_and_fail(calls=calls)
    assert calls[0] == 1


@pytest.mark.slow
@pytest.mark.parametrize("damage", [b"", b"cno_such_module\nSparse\n.", b"crecsys.errors\nRenamed\n."])
def test_an_unreadable_cache_is_overwritten(damage, tmp_path):
    script = "import numpy; from recsys.kernels.grouping import count_keys; count_keys(numpy.arange(3), 3)"
    python(script, cache=tmp_path)
    (index,) = tmp_path.rglob("*.nbi")
    index.write_bytes(damage)
    assert "compiling" in python(script, cache=tmp_path)
    assert python(script, cache=tmp_path) == ""


@pytest.mark.slow
def test_only_an_edit_to_a_kernels_own_imports_recompiles_it(tmp_path):
    shutil.copytree(ROOT / "recsys", tmp_path / "recsys", ignore=shutil.ignore_patterns("__pycache__"))
    script = f"""
import sys; sys.path.insert(0, {str(tmp_path)!r})
import numpy; from recsys.kernels.grouping import count_keys; count_keys(numpy.arange(3), 3)
"""

    def compiles_after_editing(name):
        with (tmp_path / "recsys/kernels" / name).open("a") as file:
            file.write("# edited\n")
        return "compiling" in python(script, cache=tmp_path / "cache")

    python(script, cache=tmp_path / "cache")
    assert not compiles_after_editing("ffm.py")
    assert compiles_after_editing("simd.py")  # which grouping imports through special


def test_imports_are_followed_into_subfolders(tmp_path, monkeypatch):
    files = {
        "main.py": "from recsys.kernels.family import (\n    member,\n)\nimport recsys.kernels.whole\n",
        "family/__init__.py": "",
        "family/member.py": "from recsys.kernels.family.deep import helper\n",
        "family/deep.py": "",
        "whole.py": "",
    }
    (tmp_path / "family").mkdir()
    for name, text in {**files, "family/unused.py": ""}.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(sources, "_KERNELS", tmp_path)
    assert sources.source_files(tmp_path / "main.py") == {tmp_path / name for name in files}


def test_kernels_import_nothing_of_recsys_that_the_cache_key_would_miss():
    for path in KERNELS.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                assert node.level == 0, path
                assert node.module.startswith("recsys.kernels") or not node.module.startswith("recsys"), path


def test_arrays_of_any_layout_are_indexed_as_numpy_does():
    @jit.kernel
    def copy_transposed(source, is_kept, out):
        for i in range(source.shape[0]):
            row = source[i]
            for j in range(len(row)):
                is_kept[i, j] = row[j] > 2
                out[j, i] = source[i, j] ** 2 if is_kept[i, j] else -row[j]

    whole = np.arange(24, dtype=np.int16).reshape(4, 6)
    for source in (whole, whole.T, whole[::-1, ::2]):
        out = np.zeros(source.shape[::-1], np.float32)
        copy_transposed(source, np.zeros(source.shape, bool), out)
        np.testing.assert_array_equal(out.T, np.where(source > 2, source**2, -source))


def test_ranges_run_as_in_python():
    @jit.kernel
    def visit(start, stop, step, out):
        count = 0
        for number in range(start, stop, step):
            out[count] = number
            count += 1
        return count

    out = np.zeros(20, np.int64)
    for bounds in itertools.product(range(-5, 6), range(-5, 6), [-4, -2, -1, 1, 3, 16]):
        assert out[: visit(*bounds, out)].tolist() == list(range(*bounds))


def test_min_and_max_mix_types_and_keep_a_leading_nan_as_python_does():
    @jit.kernel
    def extremes(first, second):
        return min(first, second), max(first, second)

    for pair in [(-2, 1.5), (3, 1.5), (np.nan, 1.0), (1.0, np.nan)]:
        np.testing.assert_array_equal(extremes(*pair), (min(pair), max(pair)))


@pytest.mark.slow
def test_the_workers_of_a_study_give_one_notice_between_them(tmp_path):
    script = """
import recsys
recsys.studies.sparsity(recsys.synthetic(50, 40, 800), ["baseline"], densities=["10%", "30%"], jobs=2)
recsys.SlopeOne().fit(recsys.synthetic(50, 40, 800)).recommend()
"""
    assert python(script, cache=tmp_path).count("compiling") == 1
