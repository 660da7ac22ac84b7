"""Model files that release 0.1.0 wrote give the answers that it gave."""

import json

import numpy as np
import pandas as pd
import pytest

from recsys import load_model
from tests.storage import questions
from tests.storage.questions import STORED

ANSWERED = sorted(path.stem for path in STORED.glob("answers/*.json"))
PREDICTED = pd.read_csv(STORED / "expected.csv")


@pytest.mark.parametrize("name", PREDICTED.columns[PREDICTED.columns.get_loc("baseline") :])
def test_predictions_are_the_same(name):
    rows = STORED / "rows.libfm" if name == "fm-sparse" else PREDICTED
    np.testing.assert_allclose(load_model(STORED / f"{name}.recsys").predict(rows), PREDICTED[name], atol=1e-4)


def check_fold_in_of_factors(name, found, released):
    """New users and items get the release's answers. The known user 1 moves the same way, and up to twice as far.

    The release held a known user by their own earlier rows, whereas `fold_in` counts each as 0.6 of an average row.
    """
    asked = questions.rows("asked.csv")
    is_updated = (asked["user"] == "1").to_numpy()
    assert found[~is_updated] == pytest.approx(released[~is_updated], abs=5e-4)
    assert found[is_updated] == pytest.approx(released[is_updated], abs=0.08)
    only_user_moved = is_updated & (asked["item"] != "new film").to_numpy()
    before = load_model(STORED / f"{name}.recsys").predict(asked, **questions.SIDES)
    assert 1 < (found - before)[only_user_moved].sum() / (released - before)[only_user_moved].sum() < 2


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("name", ANSWERED)
def test_intervals_explanations_lists_and_updates_are_the_same(name, saved_again, tmp_path):
    model = load_model(STORED / f"{name}.recsys")
    if saved_again:
        model.save(tmp_path / "model")
        model = load_model(tmp_path / "model")
    expected = json.loads((STORED / "answers" / f"{name}.json").read_text("utf-8"))
    found = questions.answers(model)
    if "fold_in" in expected and hasattr(model, "V_"):
        check_fold_in_of_factors(name, np.array(found["fold_in"]), np.array(expected.pop("fold_in")))
    for question, answer in expected.items():
        assert found[question] == pytest.approx(answer, abs=5e-4), question


def test_the_chosen_settings_are_those_that_the_release_reported():
    """Its search left a quarter of the penalty on the history and on every side column."""
    chosen = load_model(STORED / "fm-als-side-penalty.recsys").chosen_
    assert chosen["reg_groups"] == dict.fromkeys(["(history)", "age", "group", "genres", "year"], 0.25)
    assert not chosen["accelerate"]
