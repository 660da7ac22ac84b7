"""`tune` with a space of the caller's."""

from dataclasses import dataclass

import numpy as np
import pytest

import recsys
from recsys import InputError

pytest.importorskip("optuna")


class Level:
    """Keeps its setting, but predicts from what the constructor works out."""

    def __init__(self, shift=2.0):
        self.shift = shift
        self._level = 3.5 + shift

    def fit(self, train):
        pass

    def predict(self, rows):
        return np.full(len(rows), self._level)


class Forgetful(Level):
    def __init__(self, shift=2.0):
        self._level = 3.5 + shift


@dataclass(frozen=True, slots=True)
class Frozen:
    shift: float = 2.0

    def fit(self, train):
        pass

    def predict(self, rows):
        return np.full(len(rows), 3.5 + self.shift)


class Plain(Frozen):
    shift = 2.0

    def __init__(self):
        pass


def level(shift=2.0):
    return Forgetful(shift)


@pytest.mark.parametrize("model", [Level(), Level, Forgetful, Frozen(), Plain(), level])
def test_each_trial_has_the_error_of_its_settings(model, ratings):
    tuning = recsys.tune(model, ratings[0], 6, space={"shift": (-1, 1)})
    y = ratings[0].split(0.2)[1].y
    shifts = tuning.trials["shift"].fillna(2.0)
    assert tuning.trials["rmse"].tolist() == pytest.approx([np.sqrt(np.mean((3.5 + s - y) ** 2)) for s in shifts])
    assert shifts.min() < 0
    assert shifts.nunique() == 6  # the setting holds a fraction, so more than -1, 0 and 1 are tried
    assert tuning.model.predict([0])[0] == 3.5 + tuning.settings["shift"]


def test_only_the_space_is_searched_and_only_where_it_has_an_effect(ratings):
    space = {"rank": (0, 4), "solver": ["sgd", "als"], "learning_rate": (0.01, 0.1)}
    trials = recsys.tune(recsys.MF(epochs=2, reg=5), ratings[0], 8, space=space).trials[1:]
    assert set(trials) == {"trial", "rmse", *space}
    assert set(trials["rank"]) <= {0, 1, 2, 3, 4}
    assert set(trials["solver"]) == {"sgd", "als"}
    assert trials["learning_rate"].isna().equals(trials["solver"] == "als")


def test_a_failed_trial_does_not_end_the_search(ratings):
    with pytest.warns(recsys.DataWarning, match="trials failed, the first with shift=inf"):
        tuning = recsys.tune(Level, ratings[0], 8, space={"shift": [np.inf, 0.0]})
    assert tuning.settings == {"shift": 0.0}
    assert tuning.trials["rmse"].isna().equals(tuning.trials["shift"] == np.inf)


@pytest.mark.parametrize("by", ["time", "user"])
def test_the_validation_rows_are_split_as_in_a_comparison(by, ratings):
    tuning = recsys.tune("baseline", ratings[0], 1, by=by)
    assert tuning.score == recsys.compare(ratings[0], "baseline", by=by)["rmse"][0]


def test_the_lists_of_a_model_that_only_predicts_are_tuned(ratings):
    class Signed:
        sign = -1

        def fit(self, train):
            self.counts = train.frame["item"].value_counts()

        def predict(self, rows):
            return self.sign * rows.frame["item"].map(self.counts)

    tuning = recsys.tune(Signed, ratings[0], 2, space={"sign": [1]}, metric="ndcg")
    assert tuning.settings == {"sign": 1}


@pytest.mark.parametrize(
    ("model", "space", "message"),
    [
        ("mf", {"rnk": (1, 4)}, "did you mean 'rank'"),
        ("mf", {"rank": (8, 4)}, "from low to high"),
        ("mf", {"rank": (-1, 4)}, "rank must be a whole number from 0"),
        ("mf", {"rank": (1, 4.5)}, "rank must be a whole number"),
        ("mf", {"rank": 4}, "two numbers"),
        ("mf", {"rank": []}, "list of choices"),
        ("mf", {"reg": (1, np.inf)}, "two numbers"),
        ("mf", {"solver": ("sgd", "als")}, "list of choices"),
        ("mf", {"solver": ["sgd", "alss"]}, "did you mean 'als'"),
        ("mf-mcmc", {"reg": (1, 10)}, "reg has no effect with solver='mcmc'"),
        ("mf", ["rank"], "space must map"),
        (Level(), {"shft": (0, 1)}, "did you mean 'shift'"),
        (Forgetful(1.0), {"shift": (0, 1)}, "unknown Forgetful setting"),
        (Level(), None, "needs a `search_space`"),
    ],
)
def test_a_bad_space_is_refused(model, space, message, ratings):
    with pytest.raises(InputError, match=message):
        recsys.tune(model, ratings[0], 2, space=space)
