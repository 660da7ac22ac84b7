import json
import signal
import subprocess
import sys
import time
from itertools import pairwise
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest

import recsys
from recsys import Dataset, DataWarning, InputError, studies
from recsys.studies.designs.cold_start import ColdStart
from recsys.studies.designs.sparsity import Sparsity

QUICK = {"models": ["baseline", "mf:rank=4", "fm:epochs=8"], "densities": [0.05, 0.1, 0.3], "repeats": 2}
ERRORS = ["model", "density", "repeat", "mae", "rmse", "mae_median"]


@pytest.fixture(scope="module")
def data():
    return recsys.synthetic(100, 80, 4000)


@pytest.fixture(scope="module")
def serial(data):
    return studies.sparsity(data, **QUICK, jobs=1)


class Spy:
    """Predicts the training mean, and keeps what it was given."""

    seen: ClassVar = []
    search_space: ClassVar = {"shift": [0.0, 1.0]}
    shift = 1.0

    def fit(self, train):
        self.mean = train.y.mean()
        self.seen.append(train)

    def predict(self, test):
        self.seen.append(test)
        return np.full(len(test), self.mean + self.shift)


def test_a_few_test_users_give_no_interval_and_no_clear_winner():
    study = studies.sparsity(recsys.synthetic(8, 60, 300), ["baseline", "user-knn"], densities=[0.3], jobs=1)
    assert study.summary["mae"].notna().all()
    assert study.summary["mae_low"].isna().all()
    assert not study.best["clear"].any()


def pairs(part):
    return set(zip(part.frame["user"], part.frame["item"], strict=True))


def test_training_sets_are_nested_and_the_test_rows_fixed(data):
    design = Sparsity(data, densities=[0.05, 0.2], user_counts=[40, 100], item_counts=[30, 80], test_size=0.2, seed=0)
    splits = {tuple(c.values()): design.split(c, 1) for c in design.conditions}
    assert len({test.fingerprint() for _, test in [*splits.values(), design.split(design.conditions[0], 0)]}) == 1
    for small, (train, test) in splits.items():
        assert not pairs(train) & pairs(test)
        assert train.frame["user"].nunique() <= small[1]
        assert all(pairs(train) <= pairs(splits[large][0]) for large in splits if np.all(np.less_equal(small, large)))
    assert len(splits[0.2, 100, 80][0]) == 1600
    with pytest.raises(InputError, match=r"highest is 0\.4\."):
        studies.sparsity(data, densities=[0.5])


@pytest.mark.parametrize("new", ["users", "items", "both"])
def test_cold_start_reveals_exactly_the_known_ratings(data, new):
    design = ColdStart(data, new=[new], known=[0, 1, 5], cohort=0.2, seed=0)
    splits = [design.split(condition, 0) for condition in design.conditions]
    assert all(pairs(a) < pairs(b) and pairs(test) == pairs(same) for (a, test), (b, same) in pairwise(splits))
    for (train, test), known in zip(splits, (0, 1, 5), strict=True):
        for role in ("user", "item") if new == "both" else (new[:-1],):
            assert set(train.frame[role].value_counts().reindex(test.frame[role].unique(), fill_value=0)) == {known}


def test_tables_follow_from_the_results(serial):
    results, summary = serial.results, serial.summary
    assert serial.models == ["baseline", "mf:rank=4", "fm-ids:epochs=8", "fm:epochs=8"]
    means = results.groupby(["model", "density"])[["mae", "rmse"]].mean()
    np.testing.assert_allclose(
        summary.set_index(["model", "density"]).loc[means.index, ["mae", "rmse"]], means, rtol=1e-6
    )
    assert ((summary["mae_low"] < summary["mae"]) & (summary["mae"] < summary["mae_high"])).all()
    curve, mae = means.loc["baseline", "mae"], means["mae"].unstack("model")
    assert serial.slopes["slope"][0] == pytest.approx(np.polyfit(curve.index, curve, 1)[0], rel=1e-4)
    assert serial.best["model"].tolist() == mae.idxmin(axis=1).tolist()
    first = serial.differences.iloc[0]
    assert first["difference"] == pytest.approx(mae.at[0.05, first["model"]] - mae.at[0.05, first["other"]], abs=1e-6)
    assert (
        first["difference_high"] - first["difference_low"] < (summary["mae_high"] - summary["mae_low"]).min()
    )  # pairing narrows it
    assert results.query("density == 0.05")["cold_share"].min() > 0


@pytest.mark.slow
def test_a_parallel_study_killed_and_resumed_equals_a_serial_one(data, serial, tmp_path):
    script = f"""
import sys, recsys
recsys.studies.sparsity(recsys.synthetic(100, 80, 4000), **{QUICK}, jobs=1, out=sys.argv[1])
"""
    with subprocess.Popen([sys.executable, "-c", script, tmp_path]) as run:
        while len(list(tmp_path.glob("cells/*.json"))) < 3 and run.poll() is None:
            time.sleep(0.005)
        run.send_signal(signal.SIGSTOP)
        try:
            with pytest.raises(InputError, match="another study is writing"):
                studies.sparsity(data, "baseline", jobs=1, out=tmp_path)
        finally:
            run.kill()
    done = {path: path.stat().st_mtime_ns for path in tmp_path.glob("cells/*.json")}
    assert 3 <= len(done) < 24
    resumed = studies.sparsity(data, **QUICK, jobs=2, out=tmp_path)
    assert done == {path: path.stat().st_mtime_ns for path in done}
    for results in (resumed.results, studies.load_study(tmp_path).results, pd.read_csv(tmp_path / "results.csv")):
        pd.testing.assert_frame_equal(results[ERRORS], serial.results[ERRORS])
    assert {"density.png", "density.svg", "report.html", "study.json"} <= {path.name for path in tmp_path.iterdir()}


def test_a_folder_never_mixes_studies(data, tmp_path):
    options = {"densities": [0.1], "repeats": 1, "jobs": 1, "out": tmp_path / "s"}
    shifted = Spy()
    shifted.shift = 2.0
    first, second = (studies.sparsity(data, {"mine": model}, **options).results["mae"][0] for model in (Spy(), shifted))
    assert second > first + 0.5
    with pytest.raises(InputError, match="other data"):
        studies.sparsity(data.take(slice(1, None)), "baseline", **options)
    with pytest.raises(InputError, match="other settings"):
        studies.sparsity(data, "baseline", seed=1, **options)
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(InputError, match="not this study's"):
        studies.sparsity(data, "baseline", **options | {"out": tmp_path})


def test_a_running_study_keeps_other_writers_out_of_its_folder(data, serial, tmp_path):
    options = {"densities": [0.1], "repeats": 1, "jobs": 1, "out": tmp_path}
    refusals = []

    class Intruding(Spy):
        def fit(self, train):
            for write in (lambda: studies.sparsity(data, "baseline", **options), lambda: serial.save(tmp_path)):
                with pytest.raises(InputError, match="another study is writing") as refusal:
                    write()
                refusals.append(refusal)
            super().fit(train)

    studies.sparsity(data.without(*data.feature_columns), {"first": Intruding}, **options)
    assert len(refusals) == 2
    finished = studies.load_study(tmp_path)
    assert finished.models == ["first"]
    finished.save(tmp_path)
    with pytest.raises(InputError, match="holds a study of other data"):
        serial.save(tmp_path)


@pytest.mark.slow
def test_changing_test_ratings_changes_no_prediction(data):
    class Recorded:
        made: ClassVar = []

        def fit(self, train):
            self.model = recsys.FM(solver="als").fit(train)

        def predict(self, test):
            assert "rating" not in test.frame
            self.made.append(self.model.predict(test))
            return self.made[-1]

    frame = data.frame.copy()
    frame.loc[Sparsity(data, test_size=0.2, seed=0).test, "rating"] = 1.0
    errors = [
        studies.sparsity(Dataset(rows), [Recorded], densities=[0.3], repeats=1, jobs=1).results["mae"][0]
        for rows in (data.frame, frame)
    ]
    np.testing.assert_array_equal(*Recorded.made)
    assert errors[1] > errors[0] + 1


def test_tuning_gets_one_budget_and_only_training_rows(data):
    Spy.seen.clear()
    study = studies.sparsity(data, [Spy, "baseline"], densities=[0.2], repeats=1, tune=5, jobs=1)
    *inner, train, test = Spy.seen
    assert len(inner) == 2 * 5
    assert all(pairs(part) <= pairs(train) for part in inner)
    assert not pairs(train) & pairs(test)
    assert study.results["tuned"][0] == "shift=0.0"


def test_a_failing_model_is_reported_and_text_stays_text(data, tmp_path):
    class Broken(Spy):
        def fit(self, train):
            raise RuntimeError("<b>boom</b>")

    name = r"_<script>$\frac$</script>"
    with pytest.warns(DataWarning, match="=evil failed in 2 cells: RuntimeError"):
        study = studies.sparsity(
            data, {"=evil": Broken(), name: "baseline"}, densities=[0.1, 0.2], repeats=1, jobs=1, out=tmp_path
        )
    assert study.summary["model"].tolist() == [name] * 2
    assert name in [text.get_text() for text in study.figures()["density"].legends[0].texts]
    page = (tmp_path / "report.html").read_text()
    assert "&lt;b&gt;boom" in page
    assert not any(markup in page for markup in ("<script", "<b>", 'src="http', "href="))
    assert "\n'=evil," in (tmp_path / "results.csv").read_text()


@pytest.mark.slow
def test_cold_start_solver_and_ablation_studies_find_what_was_planted(tmp_path):
    data = recsys.synthetic(200, 150, 12_000)
    cold = studies.cold_start(
        data, ["fm:epochs=30"], new=["items"], known=[0, 10], repeats=1, jobs=1, out=tmp_path / "c"
    )
    (ids_0, ids_10), (side_0, side_10), _ = cold.summary["mae"].to_numpy().reshape(3, 2)
    assert ids_0 > side_0 > side_10
    assert ids_0 > ids_10
    solvers = studies.solvers(data, "mf:epochs=20", jobs=1, out=tmp_path / "s").results.groupby("model")
    assert solvers.size().to_dict() == {"als": 20, "mcmc": 20, "sgd": 20}
    assert (solvers["rmse"].last() < solvers["rmse"].first()).all()
    ablation = studies.ablation(
        data.without("age", "group", "genres", "year"), "fm:epochs=30", repeats=1, jobs=1, out=tmp_path / "a"
    )
    assert ablation.differences.query("model == 'without device' and other == 'all'")["difference_low"].item() > 0
    assert {path.stem for path in tmp_path.glob("*/*.png")} == {"cold-start", "solvers", "ablation", "differences"}


def test_a_toml_file(data, serial, tmp_path):
    data.frame.to_csv(tmp_path / "r.csv", index=False)
    (tmp_path / "s.toml").write_text(
        'study = "sparsity"\nout = "o"\ndensities = [0.1]\nrepeats = 1\n'
        '[data]\npath = "r.csv"\n[models]\nsmall = {model = "mf", rank = 4}\n'
    )
    assert (
        studies.from_toml(tmp_path / "s.toml").results["mae"][0]
        == serial.results.query("model == 'mf:rank=4' and density == 0.1")["mae"].iloc[0]
    )
    assert json.loads((tmp_path / "o/study.json").read_text())["settings"]["seed"] == 0
    (tmp_path / "s.toml").write_text('study = "sparsity"\ndata = "r.csv"\nrepeat = 1')
    with pytest.raises(InputError, match="did you mean 'repeats'"):
        studies.from_toml(tmp_path / "s.toml")


def test_each_solver_gets_only_the_settings_that_it_uses(data):
    study = studies.solvers(data, "mf:rank=2:epochs=3:reg=2:learning_rate=0.1:draws=2", jobs=1)
    settings = {solver: model["settings"] for solver, model in study.manifest["models"].items()}
    assert study.failures.empty
    assert [solver for solver in settings if "reg=2.0" in settings[solver]] == ["sgd", "als"]
    assert [solver for solver in settings if "learning_rate=0.1" in settings[solver]] == ["sgd"]
    assert [solver for solver in settings if "draws=2" in settings[solver]] == ["mcmc"]


def test_a_study_warns_of_an_ignored_setting(data):
    with pytest.warns(DataWarning, match="reg has no effect with solver='mcmc'"):
        studies.sparsity(data, "mf-mcmc:epochs=3:reg=1", densities=[0.1], repeats=1, jobs=1)
