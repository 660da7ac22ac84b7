import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import recsys
from recsys import MF, Baseline, Dataset, InputError, measures
from recsys.evaluation.metrics import calibration
from recsys.evaluation.tags import tag_parts, tag_quality


@given(st.integers(0, 999))
def test_measures_agree_with_scikit_learn_under_ties_and_weights(seed):
    rng = np.random.default_rng(seed)
    y, p, w = np.arange(40) % 2, rng.integers(1, 6, 40) / 6, rng.random(40)
    pairs = {
        measures.mae: metrics.mean_absolute_error,
        measures.rmse: metrics.root_mean_squared_error,
        measures.log_loss: metrics.log_loss,
        measures.auc: metrics.roc_auc_score,
    }
    for ours, theirs in pairs.items():
        assert ours(y, p, w) == pytest.approx(theirs(y, p, sample_weight=w))


def test_tag_quality_averages_over_posts():
    class Fixed:
        def recommend_tags(self, posts, n):
            return posts.drop_duplicates().merge(pd.DataFrame({"tag": ["x", "y"]}), how="cross")

    test = pd.DataFrame({"user": 1, "item": [1, 1, 1, 2], "tag": ["x", "y", "z", "w"]})
    assert tag_quality(tag_parts(Fixed(), test, 2)) == pytest.approx({"precision": 1 / 2, "recall": 1 / 3, "f1": 0.4})


def test_calibration_table():
    table = calibration(np.array([0, 1, 0, 1, 1, 0]), np.array([0.1, 0.9, 0.2, 0.3, 0.8, 0.7]), 2)
    np.testing.assert_allclose(table, [[0.2, 1 / 3, 3], [0.8, 2 / 3, 3]])


def test_compare_and_cross_validate_report_each_models_own_errors(ratings):
    train, test = ratings
    table = recsys.compare(train, ["baseline", "mf:rank=3:solver=als", MF(rank=2)], test=test)
    assert table["model"].tolist() == ["baseline", "mf:rank=3:solver=als", "mf:rank=2"]
    assert table["rmse"][1] == recsys.evaluate(MF(rank=3, solver="als").fit(train), test)["rmse"]
    assert table["mae_median"][0] == pytest.approx(
        np.abs(np.round(Baseline().fit(train).predict(test)) - test.y).mean()
    )
    by_hand = [recsys.evaluate(Baseline().fit(a), b)["mae"] for a, b in train.kfold(3)]
    assert recsys.cross_validate(Baseline(), train, 3)["mae"].tolist() == by_hand
    assert recsys.compare(train, "baseline", folds=3)["mae"][0] == pytest.approx(np.mean(by_hand))
    with pytest.raises(InputError, match="did you mean 'user-knn'"):
        recsys.compare(train, ["userknn"])


def test_a_timed_click_log_is_tested_on_its_latest_rows(clicks):
    log = Dataset(clicks[0].frame.assign(timestamp=np.arange(2400)[::-1]))
    table = recsys.compare(log, ["lr"])
    assert (
        table["logloss"][0]
        == recsys.compare(log.take(slice(480, None)), ["lr"], test=log.take(slice(480)))["logloss"][0]
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["baseline", "user-knn", "mf", "fm-als", "fm:epochs=5", "ffm", "poly2", "pitf:epochs=2"]
)
def test_tuning_is_seeded_never_worse_and_leaves_given_settings(name, ratings, tags):
    data = (tags if "pitf" in name else ratings)[0]
    tuning = recsys.tune(name, data, 5)
    assert tuning.settings == recsys.tune(name, data, 5).settings
    assert "epochs" not in tuning.settings
    assert tuning.trials[tuning.metric].nunique() > 1
    assert tuning.score == getattr(tuning.trials[tuning.metric], "max" if "pitf" in name else "min")()
    train, validation = data.split()
    assert recsys.evaluate(tuning.model.fit(train), validation)[tuning.metric] == tuning.score
