"""Study folders that release 0.1.0 wrote still open and resume. They must never be written again."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import recsys
from recsys import studies
from recsys.studies import runner
from recsys.studies.cells import run_cell

STORED = Path(__file__).parent / "format-1"


def sparsity(**options):
    return studies.sparsity(recsys.synthetic(12, 14, 150), ["baseline", "user-knn"], densities=[0.3, 0.6], **options)


def cold_start(**options):
    models = ["baseline", "item-knn", "fm:rank=2:epochs=6", "ffm:epochs=2:reg=0.01"]
    return studies.cold_start(recsys.synthetic(30, 30, 600, seed=3), models, new=["users"], known=[1], **options)


def solvers(**options):
    return studies.solvers(recsys.synthetic(30, 30, 600, seed=3), "mf:rank=2:epochs=3", **options)


def ablation(**options):
    data = recsys.synthetic(30, 30, 600, seed=3).without("age", "group", "genres", "year", "timestamp")
    return studies.ablation(data, "fm:rank=2:epochs=6", **options)


CALLS = {"sparsity": sparsity, "cold-start": cold_start, "solvers": solvers, "ablation": ablation}


def stored_results(kind):
    return pd.read_csv(STORED / kind / "results.csv")


@pytest.mark.parametrize("kind", CALLS)
def test_it_opens(kind):
    pd.testing.assert_frame_equal(studies.load_study(STORED / kind).results, stored_results(kind), check_dtype=False)


@pytest.mark.parametrize("kind", CALLS)
def test_resuming_it_runs_every_cell_again(kind, tmp_path, monkeypatch):
    """The models have changed since, so its cells must not be mixed with new ones."""
    ran = []
    monkeypatch.setattr(runner, "run_cell", lambda setup, cell: ran.append(cell.key) or run_cell(setup, cell))
    folder = shutil.copytree(STORED / kind, tmp_path / kind)
    stored = {path.stem for path in folder.glob("cells/*.json")}
    study = CALLS[kind](repeats=1, jobs=1, out=folder)
    assert set(ran) == {cell["key"] for cell in study.manifest["cells"]}
    assert stored.isdisjoint(ran)
    assert study.failures.empty
    assert set(study.results) >= set(stored_results(kind))
    assert len(list(folder.glob("*.png"))) == 2
