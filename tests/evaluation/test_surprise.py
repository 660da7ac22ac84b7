"""Surprise's algorithms in the harness, against Surprise used by hand."""

import subprocess
import sys

import numpy as np
import pytest

import recsys
from recsys import InputError
from recsys.evaluation.specs import model_spec

surprise = pytest.importorskip("surprise")

ALGORITHMS = [
    "SVD",
    "SVDpp",
    "NMF",
    "SlopeOne",
    "CoClustering",
    "BaselineOnly",
    "KNNBasic",
    "KNNWithMeans",
    "KNNWithZScore",
    "KNNBaseline",
]


def fitted_by_hand(algorithm, frame, scale=(1, 5)):
    rows = surprise.Dataset.load_from_df(frame[["user", "item", "rating"]], surprise.Reader(rating_scale=scale))
    return algorithm.fit(rows.build_full_trainset())


def mae_by_hand(algorithm, frame):
    rows = list(frame[["user", "item", "rating"]].itertuples(index=False))
    return surprise.accuracy.mae(algorithm.test(rows), verbose=False)


@pytest.mark.parametrize("name", ALGORITHMS)
def test_an_instance_a_class_and_a_path_are_measured_quietly_as_surprise_does(name, ratings, capfd):
    train, test = ratings
    cls = getattr(surprise, name)
    table = recsys.compare(train, {"instance": cls(), "class": cls, "path": f"surprise.{name}"}, test=test)
    assert capfd.readouterr() == ("", "")

    algorithm = cls()
    algorithm.random_state = 0
    expected = mae_by_hand(fitted_by_hand(algorithm, train.frame), test.frame)
    assert table["mae"].tolist() == pytest.approx([expected] * 3)


def test_the_scale_is_that_of_the_data(ratings):
    train, test = (part.frame.assign(rating=5 * part.y - 15) for part in ratings)
    expected = mae_by_hand(fitted_by_hand(surprise.BaselineOnly(), train, scale=(-10, 10)), test)
    assert recsys.compare(train, surprise.BaselineOnly, test=test)["mae"][0] == pytest.approx(expected)


def test_a_fitted_algorithm_is_evaluated_though_it_has_its_ids_as_text(ratings):
    train, test = ratings
    as_text = {"user": str, "item": str}
    algorithm = fitted_by_hand(surprise.BaselineOnly(), train.frame.astype(as_text))
    assert recsys.evaluate(algorithm, test)["mae"] == pytest.approx(mae_by_hand(algorithm, test.frame.astype(as_text)))

    theirs = recsys.evaluate_ranking(algorithm, test, train=train).loc["model", "ndcg"]
    ours = recsys.evaluate_ranking(recsys.Baseline().fit(train), test, order="prediction").loc["model", "ndcg"]
    assert theirs == pytest.approx(ours, abs=0.005)
    assert recsys.compare(train, surprise.BaselineOnly, test=test, top=10)["ndcg"][0] == theirs


def test_options_are_set_by_dotted_names(ratings):
    train, test = ratings
    algorithm = surprise.KNNBasic(k=5, sim_options={"name": "pearson", "user_based": False})
    path = "surprise.KNNBasic:k=5:sim_options.name=pearson:sim_options.user_based=false"
    table = recsys.compare(train, [algorithm, path, surprise.KNNBasic], test=test)
    assert table["mae"][0] == table["mae"][1] != table["mae"][2]
    assert not hasattr(algorithm, "trainset")
    assert model_spec(surprise.SVD(lr_all=0.01)).name == "SVD:lr_all=0.01"


def test_repeats_vary_only_an_unset_seed(ratings):
    train, test = ratings

    def predicted(algorithm, repeat):
        return model_spec(algorithm).build(repeat).fit(train).predict(test).tolist()

    assert predicted(surprise.SVD(), 1) == predicted(surprise.SVD(random_state=1), 0)
    assert predicted(surprise.SVD(), 1) != predicted(surprise.SVD(), 0)
    assert predicted(surprise.SVD(random_state=7), 1) == predicted(surprise.SVD(random_state=7), 0)


def test_a_cells_key_follows_the_settings_and_not_the_fit(ratings):
    def described(model):
        return str(model_spec(model).describe())

    fitted = fitted_by_hand(surprise.SVD(lr_all=0.01), ratings[0].frame)
    assert described(fitted) == described(surprise.SVD(lr_all=0.01)) == described("surprise.SVD:lr_all=0.01")
    others = [surprise.SVD, fitted, surprise.SVDpp, surprise.KNNBasic, "surprise.KNNBasic:sim_options.name=cosine"]
    assert len(set(map(described, others))) == len(others)


@pytest.mark.parametrize(
    "model", [surprise.SVD(lr_bu=0.02), "surprise.SVD:lr_bu=0.02", lambda: surprise.SVD(lr_bu=0.02)]
)
def test_a_setting_that_only_the_constructor_reads_is_tuned(model, ratings):
    tuning = recsys.tune(model, ratings[0], 2, space={"lr_all": [0.01]})
    train, validation = ratings[0].split(0.2)
    by_hand = fitted_by_hand(surprise.SVD(lr_bu=0.02, lr_all=0.01, random_state=0), train.frame)
    assert tuning.trials["rmse"][1] == recsys.evaluate(by_hand, validation)["rmse"] != tuning.trials["rmse"][0]


def test_an_option_is_tuned_among_the_given_ones(ratings):
    algorithm = surprise.BaselineOnly(bsl_options={"reg_u": 1000, "reg_i": 7})
    tuning = recsys.tune(algorithm, ratings[0], 2, space={"bsl_options.reg_u": [5]})
    assert tuning.model.algorithm.bsl_options == {"reg_u": 5, "reg_i": 7}
    assert algorithm.bsl_options == {"reg_u": 1000, "reg_i": 7}


def test_the_usual_space_leaves_the_given_settings(ratings):
    tuning = recsys.tune(surprise.SVD(n_factors=2), ratings[0], 3)
    assert list(tuning.trials) == ["trial", "rmse", "lr_all", "reg_all"]
    assert tuning.trials["rmse"].nunique() == 3


def test_a_subclass_is_studied_once_and_tuned(ratings):
    class Shifted(surprise.BaselineOnly):
        search_space = {"shift": [0.0]}  # noqa: RUF012

        def __init__(self, shift=2.0):
            super().__init__()
            self.shift = shift

        def estimate(self, user, item):
            return super().estimate(user, item) + self.shift

    models = [Shifted, surprise.BaselineOnly(bsl_options={"reg_u": 15, "reg_i": 10})]
    study = recsys.studies.cold_start(ratings[0], models, new=["users"], known=[2], repeats=1, tune=2, jobs=1)
    assert len(study.models) == 2
    assert study.summary["mae"].nunique() == 1


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("surprise.SVD:n_factor=3", "did you mean 'n_factors'"),
        ("surprise.KNNBasic:min_kk=3", "did you mean 'min_k'"),
        ("surprise.KNNBasic:sim_options.nme=msd", "did you mean 'name'"),
        ("surprise.KNNBasic:sim_options=msd", "as in sim_options.name"),
        ("surprise.KNNBasic:sim_options.name=mds", "Wrong sim name"),
        ("surprise.SVD:n_factors=many", "n_factors='many'.* failed with TypeError"),
        ("surprise.Reader", "needs fit and predict"),
    ],
)
def test_bad_settings_are_refused(model, message, ratings):
    with pytest.raises(InputError, match=message):
        recsys.compare(ratings[0], model)


def test_what_it_cannot_do_is_refused(ratings):
    train, test = ratings
    with pytest.raises(InputError, match="SVD has not been fitted"):
        recsys.evaluate(surprise.SVD(), test)
    with pytest.raises(InputError, match="SVD cannot use weights"):
        recsys.compare(recsys.Dataset(train.frame.assign(w=np.arange(len(train))), weight="w"), surprise.SVD)
    with pytest.raises(InputError, match="no target column"):
        recsys.compare(recsys.synthetic_events(50, 40, 800), surprise.SVD)


@pytest.mark.slow
def test_surprise_is_imported_only_by_its_users():
    script = "import sys, recsys.evaluation.specs as s; s.model_spec(dict); assert 'surprise' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
