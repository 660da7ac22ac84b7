"""Models that are named by import path, on the command line and in study files."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recsys
from recsys.evaluation.specs import model_spec

MODULE = """
import numpy as np

START = 3.0


def level(shift):
    return START + shift


class Base:
    def fit(self, train):
        pass

    def predict(self, rows):
        return np.full(len(rows), level(self.offset))


class Level(Base):
    def __init__(self, shift=0.0):
        self.offset = shift


def lowered(by):
    return Level(-by)


raised = Level(1.0)
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch, ratings):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [path for path in sys.path if path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("mymodels.py").write_text(MODULE)
    for name, part in zip(("train.csv", "test.csv"), ratings, strict=True):
        part.frame[["user", "item", "rating"]].to_csv(name, index=False)
    yield
    sys.modules.pop("mymodels", None)


def test_a_class_a_function_and_a_model_are_compared(run_command, ratings):
    models = "mymodels.Level:shift=.5,mymodels.lowered:by=1,mymodels.raised,mymodels.raised:offset=2"
    table = json.loads(run_command(f"compare train.csv --test test.csv --models {models} --json").out)
    assert [row["model"] for row in table] == models.split(",")
    expected = [np.abs(ratings[1].y - level).mean() for level in (3.5, 2, 4, 5)]
    assert [row["mae"] for row in table] == pytest.approx(expected)


@pytest.mark.slow
def test_workers_find_a_module_beside_the_study_file(run_command):
    Path("paper").mkdir()
    Path("mymodels.py").rename("paper/mymodels.py")
    lines = [
        'study = "sparsity"',
        'data = "../train.csv"',
        'out = "out"',
        "densities = [0.2]",
        "repeats = 1",
        "[models]",
        'text = "mymodels.Level:shift=1"',
        'table = { model = "mymodels.Level", shift = 1 }',
        'plain = "mymodels.Level"',
    ]
    Path("paper/study.toml").write_text("\n".join(lines))
    run_command("study run paper/study.toml --jobs 2")
    mae = pd.read_csv("paper/out/results.csv").set_index("model")["mae"]
    assert mae["text"] == mae["table"] != mae["plain"]


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ("START = 3.0", "START = 3.5", False),
        ("START + shift", "START - shift", False),
        ("np.full(len(rows), level(self.offset))", "np.full(len(rows), 2 * level(self.offset))", False),
        ("shift=0.0", "shift=0.5", False),
        ("Level(-by)", "Level(-2 * by)  # another model", True),
    ],
)
def test_a_cells_key_follows_the_code_that_the_model_uses(old, new, is_same):
    before = model_spec("mymodels.Level").describe()
    del sys.modules["mymodels"]
    Path("mymodels.py").write_text(MODULE.replace(old, new))
    assert (model_spec("mymodels.Level").describe() == before) is is_same


def test_what_tune_prints_is_what_compare_takes(run_command):
    pytest.importorskip("optuna")
    command = "tune train.csv --model mymodels.Level:shift=3 --space shift=-1.0..1.0 --trials 4 --by user --seed 2"
    score = json.loads(run_command(command + " --json").out)["score"]
    models = run_command(command).out
    (row,) = json.loads(run_command(f"compare train.csv --by user --seed 2 --json {models}").out)
    assert row["rmse"] == pytest.approx(score)
    assert row["model"] != "mymodels.Level:shift=3"


def test_a_typed_space_is_the_same_search(run_command):
    pytest.importorskip("optuna")
    typed = "--model baseline:reg_user=900 --space reg-user=0..20 --space epochs=1,5"
    result = json.loads(run_command(f"tune train.csv {typed} --trials 4 --json").out)
    tuning = recsys.tune("baseline:reg_user=900", "train.csv", 4, space={"reg_user": (0, 20), "epochs": [1, 5]})
    assert result["settings"] == pytest.approx(tuning.settings)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("compare train.csv --models mymodel.Level", "there is no module 'mymodel' in"),
        ("compare train.csv --models mymodels.Levl", "did you mean 'Level'"),
        ("compare train.csv --models mymodels.py", "write mymodels.Mean"),
        ("compare train.csv --models ./mymodels.Level", "is no import path"),
        ("compare train.csv --models mymodels:Level", "mymodels.Mean:damping=3"),
        ("compare train.csv --models mymodels.START", "needs fit and predict"),
        ("compare train.csv --models mymodels.Level:shft=1", "did you mean 'shift'"),
        ("compare train.csv --models mymodels.lowered", "missing 1 required positional argument: 'by'"),
        ("compare train.csv --models broken.Level", "importing broken failed with ModuleNotFoundError"),
        ("compare train.csv --models json.Level", "another module called 'json'"),
        ("tune train.csv --model mymodels.Level --space shift=1..", "LOW..HIGH"),
        ("tune train.csv --model mf --space rnk=1..4", "did you mean 'rank'"),
        ("fit train.csv --model mymodels.Level -o model.recsys", "fit needs a model of recsys"),
    ],
)
def test_mistakes_are_explained(run_command, arguments, message):
    Path("broken.py").write_text("import a_package_that_is_not_there")
    Path("json.py").touch()
    assert message in run_command(arguments, code=1).err


def test_a_file_of_settings_imports_nothing(run_command):
    Path("best.json").write_text('{"model": "mymodels.Level", "settings": {}}')
    run_command("fit train.csv --params best.json -o model.recsys", code=1)
    assert "mymodels" not in sys.modules
