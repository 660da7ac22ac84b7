"""No rating model with default settings loses to `Baseline`, or ends worse than it began."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import recsys
from recsys import FFM, FM, MF, Baseline, Dataset, InputError, evaluate
from recsys.data.inputs import capped_weights
from recsys.models.biases import estimated_penalties
from recsys.models.names import build

NEIGHBOURS = ["user-knn", "item-knn", "slope-one"]
FACTORS = ["mf-sgd", "mf-als", "mf-mcmc", "pmf", "nmf", "fm-sgd", "fm-als", "fm-mcmc", "ffm", "poly2"]
TEST_ROWS = 3000
NOISE = 0.7
CHANCE = 1.015  # by which one error may pass another: where Baseline's penalties are right, nothing can beat it
CHANCE_WITH_COUNTS = 1.03  # a few rows decide the error, in validation too

SCALES = {
    "stars": lambda score: (3.3 + score).round().clip(1, 5),
    "mostly fives": lambda score: (5 + 1.5 * score).round().clip(1, 5),
    "millions": lambda score: 1e6 + 1e4 * score,
    "fractions": lambda score: 1 / (1 + np.exp(-score)),
    "counts": lambda score: np.ceil(np.exp(2 + 1.5 * score)),
}
QUICK_CASES = {
    "tiny": {"users": 30, "items": 30, "rows": 120},
    "small": {"users": 60, "items": 50, "rows": 600},
}
SLOW_CASES = {
    "dense": {"users": 70, "items": 60, "rows": 3000},
    "sparse": {"users": 1500, "items": 800, "rows": 4000},
    "a few popular items": {"users": 600, "items": 800, "rows": 4000, "skew": 1},
    "weak biases": {"spreads": (0.2, 0.2)},
    "noise alone": {"spreads": (0, 0)},
    "users alone": {"spreads": (1, 0)},
    "mostly fives": {"scale": "mostly fives", "skew": 0.7},
    "millions": {"scale": "millions"},
    "fractions": {"scale": "fractions"},
    "counts": {"scale": "counts"},
    "sparse counts": {"users": 400, "items": 1000, "rows": 5000, "skew": 1, "scale": "counts"},
}
CASES = QUICK_CASES | SLOW_CASES


@cache
def made_up(users=200, items=150, rows=3000, spreads=(0.5, 0.5), skew=0, scale="stars", useless_columns=0):
    """Return training and test rows whose ratings are biases plus noise. `skew` is the items' Zipf exponent."""
    rng = np.random.default_rng(0)
    chances = np.outer(np.arange(1, users + 1) ** (-skew / 2), np.arange(1.0, items + 1) ** -skew).ravel()
    count = min(rows + TEST_ROWS, users * items)
    pairs = rng.permutation(rng.choice(users * items, count, replace=False, p=chances / chances.sum()))
    user, item = np.divmod(pairs, items)
    biases = rng.normal(0, spreads[0], users)[user] + rng.normal(0, spreads[1], items)[item]
    frame = pd.DataFrame({"user": user, "item": item, "rating": SCALES[scale](biases + rng.normal(0, NOISE, count))})
    useless = pd.DataFrame(rng.integers(0, 4, (count, useless_columns))).add_prefix("c")
    data = Dataset(frame.join(useless), context=list(useless))
    is_training = np.arange(count) < rows
    return data.take(is_training), data.take(~is_training)


def model(name):
    return build(name, {"threads": 1})


def rmse(unfitted, train, test, **options):
    return evaluate(unfitted.fit(train, **options), test)["rmse"]


def assert_no_worse_than_baseline(name, **shape):
    split = made_up(**shape)
    chance = CHANCE_WITH_COUNTS if shape.get("scale") == "counts" else CHANCE
    assert rmse(model(name), *split) <= chance * rmse(Baseline(), *split)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("name", NEIGHBOURS)
def test_neighbours_do_not_lose(name, case):
    assert_no_worse_than_baseline(name, **CASES[case])


@pytest.mark.parametrize("case", [*QUICK_CASES, *(pytest.param(case, marks=pytest.mark.slow) for case in SLOW_CASES)])
@pytest.mark.parametrize("name", FACTORS)
def test_factors_do_not_lose(name, case):
    assert_no_worse_than_baseline(name, **CASES[case])


@pytest.mark.parametrize(
    "name", ["fm-sgd", *(pytest.param(name, marks=pytest.mark.slow) for name in ("fm-als", "fm-mcmc", "ffm", "poly2"))]
)
def test_useless_columns_do_no_harm(name):
    assert_no_worse_than_baseline(name, users=60, items=50, rows=900, useless_columns=40)


@pytest.mark.parametrize("name", ["ffm", "poly2"])
def test_repeated_pairs_do_not_flatter_the_validation(name):
    once = made_up(**CASES["small"])[0].frame
    repeated = Dataset(pd.concat([once.assign(day=day) for day in "abcd"]), context=["day"])
    assert model(name).fit(repeated).trace_["validation"].min() > 0.9 * NOISE


@pytest.mark.parametrize("name", [*NEIGHBOURS, "pmf", "nmf"])
def test_the_textbook_forms_lose_on_sparse_data(name):
    split = made_up(**CASES["sparse"])
    assert rmse(model(f"{name}-textbook"), *split) > 1.05 * rmse(Baseline(), *split)


@pytest.mark.parametrize("role", ["user", "item"])
@pytest.mark.parametrize("name", NEIGHBOURS)
def test_two_known_ratings_are_better_than_none(name, role):
    data = recsys.synthetic(400, 300, 20_000)
    is_new = (data.frame[role] % 3 == 0).to_numpy()
    order = data.frame.groupby(role).cumcount().to_numpy()
    test = data.take(is_new & (order >= 2))
    with_none, with_two = (rmse(model(name), data.take(~is_new | (order < known)), test) for known in (0, 2))
    assert with_two < with_none


def test_the_penalties_of_biases_follow_their_variance():
    frame = made_up(users=200, items=200, rows=6000, spreads=(0.5, 0.2), scale="millions")[0].frame
    pairs, ratings = frame[["user", "item"]].to_numpy(np.int32), frame["rating"].to_numpy()
    once = np.array(estimated_penalties(pairs, ratings))
    assert once == pytest.approx(1.25 * (NOISE / np.array([0.5, 0.2])) ** 2, rel=0.25)
    assert estimated_penalties(np.tile(pairs, (3, 1)), np.tile(ratings, 3)) == pytest.approx(3 * once, rel=0.25)


def test_capped_counts_keep_their_mean_through_a_file(tmp_path):
    train, test = made_up(scale="counts")
    fitted = FM(epochs=40, threads=1).fit(train)
    assert fitted.state_.parameters.link.caps.high < train.y.max() / 2
    assert fitted.predict(train, "raw").mean() == pytest.approx(train.y.mean(), rel=0.05)
    fitted.save(tmp_path / "model")
    further = test.frame[:50].assign(user=999, rating=train.y.max())
    ours, loaded = (each.fold_in(further).predict(further) for each in (fitted, recsys.load_model(tmp_path / "model")))
    np.testing.assert_allclose(loaded, ours, rtol=1e-3)


def test_a_tail_that_can_be_predicted_is_kept():
    rng = np.random.default_rng(0)
    item = rng.integers(0, 100, 3000)
    spent = np.where(item == 0, 1000, item % 10) + rng.normal(size=len(item))
    train, test = Dataset({"user": np.arange(len(item)) % 301, "item": item, "rating": spent}).split(0.2)
    assert rmse(MF(solver="mcmc", epochs=60, threads=1), train, test) < 0.2 * spent.std()


@pytest.mark.parametrize("heavy_rows", [1, 10])
@pytest.mark.parametrize("name", ["baseline", "mf-sgd", "mf-als", "fm-mcmc"])
def test_a_few_huge_weights_leave_the_other_rows_their_say(name, heavy_rows):
    train, test = made_up(users=100, items=80, rows=2000)
    weights = np.where(np.arange(len(train)) < heavy_rows, 1e6, 1)
    assert rmse(model(name), train, test, sample_weight=weights) <= 1.04 * rmse(model(name), train, test)


def test_a_huge_weight_in_a_stream(tmp_path):
    train, test = made_up()
    train.frame.assign(w=np.r_[1e6, np.ones(len(train) - 1)]).to_csv(tmp_path / "rows.csv", index=False)
    stream = recsys.stream(tmp_path / "rows.csv", weight="w")
    assert rmse(model("mf"), stream, test) <= rmse(Baseline(), train, test)


def test_a_class_of_heavy_rows_keeps_its_weight():
    weights = np.where(np.arange(100_000) < 50, 2000.0, 1.0)
    np.testing.assert_array_equal(capped_weights(weights), weights)


@pytest.mark.parametrize("settings", [{}, {"epochs": 5}, {"epochs": 1, "reg": 0.1}], ids=str)
@pytest.mark.parametrize("kind", [MF, FFM])
def test_a_ruinous_learning_rate_is_refused(kind, settings):
    train, _ = made_up(**CASES["small"])
    with pytest.raises(InputError, match="lower learning_rate"):
        kind(learning_rate=1000, **settings).fit(train)


def test_a_ruinous_partial_fit_leaves_the_model_as_it_was():
    train, test = made_up(**CASES["small"])
    fitted = MF().partial_fit(train)
    before = fitted.predict(test)
    with pytest.raises(InputError, match=r"worse than it began.*learning_rate"):
        fitted.set_params(learning_rate=100).partial_fit(test)
    np.testing.assert_array_equal(fitted.predict(test), before)


@pytest.mark.parametrize("name", ["baseline", *NEIGHBOURS, *FACTORS])
def test_a_constant_rating_points_to_the_ranking_models(name):
    with pytest.raises(InputError, match=r"is 4 in every row.*ranking model"):
        model(name).fit(made_up()[0].frame.assign(rating=4))


def test_a_chunk_may_be_constant_but_not_a_whole_stream(tmp_path):
    frame = made_up()[0].frame.sort_values("rating")
    assert MF().partial_fit(frame[:20]).partial_fit(frame[-20:]).predict(frame).std() > 0
    frame.to_csv(tmp_path / "sorted.csv", index=False)
    MF(epochs=1, reg=0.1).fit(recsys.stream(tmp_path / "sorted.csv"))
    frame.assign(rating=4).to_csv(tmp_path / "constant.csv", index=False)
    with pytest.raises(InputError, match="ranking model"):
        MF().fit(recsys.stream(tmp_path / "constant.csv"))
