"""Each row of the Surprise tables in docs/migrating.md, run in both libraries."""

import numpy as np
import pandas as pd
import pytest

import recsys
from experiments.surprise_table import (
    EQUAL_WITHIN,
    counterparts,
    is_known,
    our_model,
    run_ours,
    run_theirs,
    their_model,
)
from recsys.measures import rmse

surprise = pytest.importorskip("surprise")

ALGORITHMS = counterparts("surprise-algorithms")
EQUAL = [row for row in ALGORITHMS if row.are_equal]
NEIGHBOURS = [row for row in EQUAL if row.there.startswith("KNN")]
AS_ACCURATE = [row for row in ALGORITHMS + counterparts("surprise-settings") if not row.are_equal]
OPTIONS = [("", ""), *((row.there, row.here) for row in counterparts("surprise-options"))]


def by_name(row):
    return row.there


@pytest.fixture(scope="module")
def stars():
    """Return shuffled rows of whole stars, with more raters than neighbours, so that many similarities tie."""
    frame = recsys.synthetic(110, 100, 6000).frame.sample(frac=1, random_state=0)
    return frame[:-300], frame[-300:]


def assert_equal_predictions(theirs, ours, train, test):
    expected = run_theirs(theirs, train, test).predictions
    np.testing.assert_allclose(run_ours(ours, train, test).predictions, expected, rtol=0, atol=EQUAL_WITHIN)


def test_every_algorithm_is_mapped_or_said_to_have_no_counterpart():
    offered = {name for name, each in vars(surprise).items() if surprise.AlgoBase in getattr(each, "__mro__", ())[1:]}
    mapped = {row.there.partition("(")[0] for row in ALGORITHMS}
    assert offered - mapped == {"CoClustering", "NormalPredictor"}


@pytest.mark.parametrize("row", EQUAL, ids=by_name)
def test_deterministic_algorithms_are_equal(row, stars):
    assert is_known(*stars).all()
    assert_equal_predictions(their_model(row.there), our_model(row.here), *stars)


@pytest.mark.parametrize("user_based", [True, False])
@pytest.mark.parametrize(("there", "here"), OPTIONS)
@pytest.mark.parametrize("row", NEIGHBOURS, ids=by_name)
def test_every_option_of_the_neighbour_models(row, there, here, user_based, stars):
    theirs = their_model(row.there.replace("()", f"({there})"))
    theirs.sim_options = theirs.sim_options | {"user_based": user_based}
    ours = our_model(row.here if user_based else row.here.replace("UserKNN", "ItemKNN"))
    assert_equal_predictions(theirs, ours.set_params(**eval(f"dict({here})")), *stars)


@pytest.mark.parametrize("row", EQUAL, ids=by_name)
def test_unknown_ids_differ_as_the_page_says(row, stars):
    train, test = stars
    asked = pd.concat([test[:5].assign(user=-1), test[5:]])
    theirs = run_theirs(their_model(row.there), train, asked).predictions[:5]
    ours = run_ours(our_model(row.here), train, asked).predictions[:5]
    if "Baseline" in row.there:
        np.testing.assert_allclose(ours, theirs, atol=EQUAL_WITHIN)
    else:
        np.testing.assert_allclose(theirs, train["rating"].mean())
        assert ours.std() > 0.1


@pytest.mark.slow
@pytest.mark.parametrize("row", AS_ACCURATE, ids=by_name)
def test_stochastic_algorithms_are_as_accurate(row, real):
    train, test = (part.frame for part in recsys.load(real("ml-100k")).fold("u1"))
    theirs = run_theirs(their_model(row.there), train, test).predictions
    ours = run_ours(our_model(row.here), train, test).predictions
    assert rmse(test["rating"].to_numpy(), ours) <= rmse(test["rating"].to_numpy(), theirs)
