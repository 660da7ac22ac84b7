"""Studies of lists and clicks, splits by time, and the variants of a model."""

from typing import ClassVar

import numpy as np
import pandas as pd
import pytest

import recsys
from recsys import InputError, studies
from recsys.evaluation.specs import model_specs
from recsys.studies import cells
from recsys.studies.designs.cold_start import ColdStart
from recsys.studies.designs.sparsity import Sparsity
from recsys.studies.variants import ablated, with_and_without_features

ONCE = {"repeats": 1, "jobs": 1}


@pytest.fixture(scope="module")
def data():
    return recsys.synthetic(100, 80, 4000)


class ByNumber:
    """Ranks the items by their ids, whatever it was trained on."""

    def fit(self, train):
        self.seen = train.frame[["user", "item"]].drop_duplicates()

    def recommend(self, users, n=10):
        everything = self.seen[["item"]].drop_duplicates().sort_values("item")
        offered = self.seen[["user"]].drop_duplicates().merge(everything, how="cross")
        offered = offered.merge(self.seen, how="left", indicator=True).query("_merge == 'left_only'")
        return offered[offered["user"].isin(users)].groupby("user").head(n)[["user", "item"]]


def test_at_the_full_density_a_study_of_lists_agrees_with_evaluate(data):
    study = studies.sparsity(data, ["popular", "user-knn"], densities=[0.4], metric="recall", top=5, **ONCE)
    train, test = data.split(0.2)
    expected = recsys.evaluate(recsys.Popular().fit(train), test, n=5)
    assert study.metrics[0] == "recall"
    assert study.summary.loc[0, ["recall", "ndcg"]].tolist() == pytest.approx([expected["recall"], expected["ndcg"]])
    assert study.best["model"].item() == study.summary.set_index("model")["recall"].idxmax()
    assert study.differences["ndcg_difference"].item() == pytest.approx(study.summary["ndcg"].diff().iloc[1])


def test_thinning_alone_does_not_change_the_lists_of_a_model_that_learns_nothing(data):
    study = studies.sparsity(data, [ByNumber], densities=[0.3, 0.4], **ONCE)
    thin, full = study.results["ndcg"]
    assert thin == pytest.approx(full)
    assert full > 0


def test_a_log_is_split_by_time_and_judged_by_its_lists():
    log = recsys.synthetic_events(150, 80, 4000)
    study = studies.sparsity(log, ["popular", "ease:reg=20"], **ONCE)
    assert study.manifest["settings"]["by"] == "time"
    assert study.best["model"].iloc[-1] == "ease:reg=20"
    assert study.slopes.set_index("model").at["ease:reg=20", "slope_low"] > 0


def test_clicks_can_be_ranked_by_auc(data):
    frame = data.frame[["user", "item"]].assign(click=(data.y >= 4).astype(int))
    models = {"flat": "baseline:reg_user=1:reg_item=1e6", "plain": "baseline"}
    study = studies.sparsity(recsys.Dataset(frame, target="click"), models, densities=[0.3], metric="auc", **ONCE)
    assert study.metrics == ["auc", "logloss"]
    assert study.best.loc[0, ["model", "clear"]].tolist() == ["plain", True]
    with pytest.raises(InputError, match="metric"):
        studies.sparsity(data, "baseline", metric="auc")


def test_a_grid_has_every_size(data):
    sizes = {"densities": [0.2], "user_counts": [50, 100], "item_counts": [40, 80]}
    study = studies.sparsity(data, "baseline", **sizes, grid=True, **ONCE)
    assert set(zip(study.best["users"], study.best["items"], strict=True)) == {(50, 40), (50, 80), (100, 40), (100, 80)}


def test_a_split_by_time_trains_on_the_past(data):
    design = Sparsity(data, densities=[0.2], by="time", test_size=0.2, seed=0)
    train, test = design.split(design.conditions[0], 0)
    assert train.seconds.max() < test.seconds.min()

    design = ColdStart(data, new=["users"], known=[3], cohort=0.2, by="time", seed=0)
    train, test = design.split(design.conditions[0], 0)
    is_known = train.frame["user"].isin(test.frame["user"]).to_numpy()
    assert train.seconds[~is_known].max() < train.seconds[is_known].min()
    last_known = train.frame[is_known].groupby("user")["timestamp"].max()
    assert (last_known <= test.frame.groupby("user")["timestamp"].min()).all()


def test_each_repeat_has_a_cohort_of_its_own(data):
    design = ColdStart(data, new=["items"], known=[1], cohort=0.2, seed=0)
    cohorts = [set(design.split(design.conditions[0], repeat)[1].frame["item"]) for repeat in range(4)]
    assert len(set.union(*cohorts)) == 4 * len(cohorts[0])


def test_lists_for_new_items_rank_the_cohort():
    data = recsys.synthetic(200, 200, 12_000)
    options = {"new": ["items"], "known": [0], "metric": "ndcg", "top": 5, "order": "prediction"}
    study = studies.cold_start(data.without("timestamp"), ["popular", "fm:epochs=20"], **options, **ONCE)
    ndcg = study.summary.set_index("model")["ndcg"]
    assert ndcg["fm:epochs=20"] > 1.2 * ndcg["popular"] > 0


@pytest.mark.filterwarnings("ignore::recsys.DataWarning")
def test_ties_between_new_items_do_not_favour_the_relevant_ones():
    train = pd.DataFrame({"user": [0, 1], "item": [1000, 1001]})
    model = recsys.Popular().fit(recsys.Dataset(train))
    test = pd.DataFrame({"user": 0, "item": range(10)})
    assert recsys.evaluate_ranking(model, test, candidates=range(200)).at["model", "recall"] < 0.4


def test_rating_models_lists_can_go_by_prediction(data):
    train, test = data.split(0.2)
    expected = recsys.evaluate_ranking(recsys.Baseline().fit(train), test, order="prediction").at["model", "ndcg"]
    study = studies.sparsity(data, "baseline", densities=[0.4], metric="ndcg", order="prediction", **ONCE)
    table = recsys.compare(data, "baseline", metric="ndcg", order="prediction")
    assert [study.summary["ndcg"][0], table["ndcg"][0]] == pytest.approx([expected] * 2)


def test_a_model_without_features_has_no_ablation(data):
    with pytest.raises(InputError, match="uses only the ids"):
        studies.ablation(data, "user-knn")


def test_only_models_that_use_a_kind_of_feature_also_run_without_it(data):
    class Mean:
        def fit(self, train):
            self.mean = train.y.mean()

        def predict(self, test):
            return np.full(len(test), self.mean)

    class Declared(Mean):
        uses_features: ClassVar = True

    specs = model_specs([Mean, Declared, "mf", "fm-sgd", "fm"])
    variants = with_and_without_features(specs, data, separates_time=True)
    assert [spec.name for spec in variants] == [
        *("Mean", "Declared-ids", "Declared-no-time", "Declared"),
        *("mf", "fm-sgd-ids", "fm-sgd", "fm-ids", "fm-no-time", "fm"),
    ]
    assert variants[-2].view(data).feature_columns == data.feature_columns[:-1]


@pytest.mark.parametrize("name", ["lr:epochs=2", "fm:epochs=2", "fm-sgd:epochs=2"])
@pytest.mark.parametrize("target", ["stars", "likes", "clicks"])
def test_time_is_taken_away_exactly_where_it_changes_the_predictions(name, target):
    frame = recsys.synthetic(30, 30, 500).frame
    if target != "stars":
        frame = frame.assign(rating=(frame["rating"] > 3).astype(int))
    if target == "clicks":
        frame = frame.rename(columns={"rating": "click"})
    rows = recsys.Dataset(frame, context=["device"])
    [spec] = model_specs([name])
    timeless = rows.without("timestamp")
    timed, untimed = (spec.build(threads=1).fit(each).predict(each) for each in (rows, timeless))
    matters = not np.allclose(timed, untimed)
    twins = with_and_without_features([spec], rows, separates_time=True)
    assert any("-no-time" in twin.name for twin in twins) == matters
    assert any(variant.name == "without timestamp" for variant in ablated(spec, rows)) == matters


def test_comparing_and_tuning_by_item_rank_the_new_items_alone(data):
    train, test = data.split(0.2, by="item")
    lists = recsys.evaluate_ranking(recsys.Popular().fit(train), test, n=5, candidates=test.frame["item"].unique())
    expected = lists["ndcg"].iloc[0]
    assert expected > 0
    assert recsys.compare(data, "popular", by="item", top=5)["ndcg"].item() == pytest.approx(expected)
    assert recsys.tune("popular", data, 1, by="item", top=5).score == pytest.approx(expected)


def test_lists_are_tuned_in_the_order_in_which_they_are_judged(data, monkeypatch):
    tunings = []
    monkeypatch.setattr(
        cells, "tune", lambda *given, **named: tunings.append(recsys.tune(*given, **named)) or tunings[0]
    )
    studies.sparsity(data, "baseline", densities=[0.4], metric="ndcg", order="prediction", tune=1, **ONCE)
    train, _ = data.split(0.2)
    expected = recsys.compare(train, "baseline", metric="ndcg", order="prediction")["ndcg"].item()
    assert tunings[0].score == pytest.approx(expected)


def test_a_measure_that_cannot_be_tuned_by_and_an_unknown_order_are_refused_at_once(data):
    with pytest.raises(InputError, match="cannot be tuned by coverage"):
        studies.sparsity(data, "user-knn", metric="coverage", tune=2, **ONCE)
    with pytest.raises(InputError, match="did you mean 'prediction'"):
        recsys.compare(data, [ByNumber], order="predictions")


def test_a_measure_of_the_wrong_kind_is_not_taken_for_a_misspelling(data):
    with pytest.raises(InputError, match=r"mae measures predictions, but here lists are judged.*only ranks"):
        recsys.compare(data, ["baseline", "popular"], metric="mae")
    study = studies.sparsity(data, "baseline", densities=[0.1], **ONCE)
    with pytest.raises(InputError, match="map does not apply here"):
        study.table("map")


def test_a_folder_with_other_settings_says_which_differ(data, tmp_path):
    studies.sparsity(data, "baseline", densities=[0.1], out=tmp_path, **ONCE)
    with pytest.raises(InputError, match=r"\(top is unset, not 10; order is unset, not best\)"):
        studies.sparsity(data, "baseline", densities=[0.1], metric="ndcg", out=tmp_path, **ONCE)


def test_a_model_that_cannot_be_made_does_not_stop_the_others(data):
    def broken():
        raise RuntimeError("no such library")

    with pytest.warns(recsys.DataWarning, match="no such library"):
        study = studies.sparsity(data, [broken, "baseline"], densities=[0.2], **ONCE)
    assert study.summary["model"].tolist() == ["baseline"]
