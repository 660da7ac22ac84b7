"""The estimators of `recsys.sklearn`, and the plain models, among scikit-learn's tools."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from sklearn import metrics
from sklearn.base import clone, is_regressor
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold, cross_val_predict, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.utils import estimator_html_repr, get_tags
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks
from sklearn.utils.fixes import parse_version

import recsys
from recsys import FM
from recsys.sklearn import FMClassifier, FMRegressor

WEIGHTS_ARE_RELATIVE = "weights are relative and the solvers are random, so a weight of 2 is not exactly a repeated row"
EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": WEIGHTS_ARE_RELATIVE,
    "check_sample_weight_equivalence_on_sparse_data": WEIGHTS_ARE_RELATIVE,
}
QUICK = {"epochs": 20, "rank": 4, "threads": 1}


@pytest.fixture(scope="module")
def rated(ratings):
    frame = ratings[0].frame
    return frame[["user", "item", "device"]], frame["rating"]


@pytest.fixture(scope="module")
def clicked(clicks):
    return clicks[0].frame.drop(columns="click"), clicks[0].y


@pytest.mark.filterwarnings("ignore::recsys.DataWarning")
@parametrize_with_checks(
    [FMRegressor(**QUICK), FMClassifier(**QUICK)], expected_failed_checks=lambda estimator: EXPECTED_FAILURES
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", [FMRegressor, FMClassifier])
def test_column_names_are_checked(kind):
    check_dataframe_column_names_consistency(kind.__name__, kind(**QUICK))


def test_the_settings_are_those_of_fm():
    assert FMRegressor().get_params() | {"monitor": "loss"} == FM().get_params()
    assert FMClassifier().get_params() | {"likelihood": "auto"} == FM().get_params()
    assert "rank (default None): The number of factors" in FMClassifier.__doc__
    assert repr(clone(FMClassifier(rank=3))) == "FMClassifier(rank=3)"


FORMS = {
    "pandas": lambda X: X,
    "categorical": lambda X: X.astype("category"),
    "polars": pl.from_pandas,
    "objects": lambda X: X.to_numpy(),
    "ids": lambda X: X[["user", "item"]].to_numpy(),
    "sparse": lambda X: OneHotEncoder().fit_transform(X),
}


@pytest.mark.parametrize("form", FORMS)
def test_both_predict_as_fm_does(form, rated):
    X, y = FORMS[form](rated[0]), rated[1]
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    regressor = pickle.loads(pickle.dumps(FMRegressor(**QUICK).fit(X, y, weights)))
    np.testing.assert_array_equal(regressor.predict(X), FM(**QUICK).fit(X, y, weights).predict(X))
    classifier = pickle.loads(pickle.dumps(FMClassifier(**QUICK).fit(X, y > 3, weights)))
    np.testing.assert_array_equal(classifier.predict_proba(X)[:, 1], FM(**QUICK).fit(X, y > 3, weights).predict(X))


@pytest.mark.parametrize("labels", [("no", "yes"), (-1, 1), (1, 2), (False, True)])
def test_any_two_labels(labels, clicked):
    X, y = clicked
    model = FMClassifier(**QUICK).fit(X, pd.Series(np.where(y, labels[1], labels[0])))
    is_likely = FM(**QUICK).fit(X, y).predict(X) > 0.5
    assert model.classes_.tolist() == list(labels)
    assert model.predict(X).tolist() == [labels[int(each)] for each in is_likely]


def test_targets_of_minus_one_and_one_are_regressed_on_their_own_scale(clicked):
    X, y = clicked
    signs = 2 * y - 1
    assert FMRegressor(**QUICK).fit(X, signs).predict(X).mean() == pytest.approx(signs.mean(), abs=0.05)


def test_weights_decide_between_rows_that_disagree():
    X, y = pd.DataFrame({"shop": ["a", "a", "b", "b"] * 100}), np.array([0, 1, 0, 1] * 100)
    model = FMClassifier(**QUICK).fit(X, y, sample_weight=[1, 4, 4, 1] * 100)
    assert model.predict_proba(X[1:3])[:, 1] == pytest.approx([0.8, 0.2], abs=0.05)


def test_the_index_is_no_feature(rated):
    X, y = rated
    assert FMRegressor(**QUICK).fit(X.rename_axis("row"), y).model_.training_.schema.columns == [*X, "target"]


def test_a_column_that_separates_the_classes_gives_a_warning():
    X = pd.DataFrame({"size": np.repeat(["small", "medium", "large"], 60)})
    with pytest.warns(recsys.DataWarning, match="'size' alone gives away y"):
        model = OneVsRestClassifier(FMClassifier(**QUICK)).fit(X, X["size"])
    assert model.score(X, X["size"]) == 1


def test_a_search_scores_stratified_folds(clicked):
    X, y = (each.take(np.argsort(clicked[1]), axis=0) for each in clicked)  # plain folds would hold one class
    pipeline = make_pipeline(OneHotEncoder(handle_unknown="ignore"), FMClassifier(**QUICK))
    scoring = ["accuracy", "roc_auc", "neg_log_loss"]
    search = GridSearchCV(pipeline, {"fmclassifier__rank": [4]}, scoring=scoring, refit="accuracy", cv=2).fit(X, y)

    _, test = next(StratifiedKFold(2).split(X, y))
    chances = cross_val_predict(pipeline, X, y, cv=2, method="predict_proba")[test, 1]
    scores = [search.cv_results_[f"split0_test_{name}"][0] for name in scoring]
    assert scores == pytest.approx(
        [
            np.mean((chances > 0.5) == y[test]),
            metrics.roc_auc_score(y[test], chances),
            -metrics.log_loss(y[test], chances),
        ]
    )
    assert scores[1] > 0.6
    assert "FMClassifier" in estimator_html_repr(search)


@pytest.mark.skipif(parse_version(sklearn.__version__) < parse_version("1.9"), reason="earlier scorers need the change")
def test_the_tags_of_a_plain_model_do_not_change_with_fit(clicked):
    model = FM(**QUICK)
    before = get_tags(model)
    assert get_tags(model.fit(*clicked)) == before
    assert is_regressor(model)


@pytest.mark.parametrize(
    ("scoring", "metric", "sign"),
    [
        ("roc_auc", metrics.roc_auc_score, 1),
        ("average_precision", metrics.average_precision_score, 1),
        ("neg_log_loss", metrics.log_loss, -1),
        ("neg_brier_score", metrics.brier_score_loss, -1),
        ("neg_mean_squared_error", metrics.mean_squared_error, -1),
        (None, metrics.r2_score, 1),
    ],
)
def test_plain_click_models_are_scored_by_their_probabilities(scoring, metric, sign, clicked):
    X, y = clicked
    train, test = next(KFold(2).split(X))
    expected = sign * metric(y[test], FM(**QUICK).fit(X.iloc[train], y[train]).predict(X.iloc[test]))
    for model in (FM(**QUICK), make_pipeline(FunctionTransformer(), FM(**QUICK))):
        assert cross_val_score(model, X, y, scoring=scoring, cv=[(train, test)]) == pytest.approx([expected])


def test_a_search_over_plain_models_displays(rated):
    search = GridSearchCV(make_pipeline(FunctionTransformer(), FM(**QUICK)), {"fm__rank": [2]}, cv=2)
    assert "epochs=20, rank=4" in search._repr_html_()
    assert "fitted on 80 users" in search.fit(*rated)._repr_html_()


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)


@pytest.mark.slow
def test_scikit_learn_is_imported_only_on_demand():
    code = "import sys, recsys; recsys.FM; print('sklearn' in sys.modules, recsys.sklearn.FMRegressor())"
    assert run_python(code).stdout == "False FMRegressor()\n"


@pytest.mark.slow
def test_without_scikit_learn_the_error_names_the_extra():
    code = "import inspect, sys; sys.modules['sklearn'] = None; import recsys; inspect.getmembers(recsys); print('ok')"
    result = run_python(code + "; recsys.sklearn")
    assert result.stdout == "ok\n"
    assert result.stderr.endswith("install recsys with its `sklearn` extra\n")
