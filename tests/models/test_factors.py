import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import recsys
from recsys import FM, MF, Baseline, Dataset, InputError, UserKNN
from tests.reference import QUICK, pairwise_fm, rmse

FACTORS = [name for name in QUICK if name[:3] in ("mf-", "fm-")]


@pytest.fixture(scope="module")
def larger():
    return recsys.synthetic(400, 300, 20_000, seed=2)


@pytest.mark.parametrize("name", FACTORS)
def test_exposed_parameters_reproduce_the_raw_score(name, ratings):
    train, test = ratings
    model = QUICK[name]().fit(train).fold_in(test.frame[:9].assign(user=[700] * 5 + [3] * 4))
    rows = test.frame[:8].assign(user=[700, 701, 702, 3, 4, 5, 6, 7])
    users = pd.DataFrame({"user": [701], "age": [30], "group": ["B"]})
    draws = zip(model.w0_, model.w_, model.V_, strict=True) if "mcmc" in name else [(model.w0_, model.w_, model.V_)]
    X, block = model.design(rows, users=users).toarray(), model.features_["block"].tolist()
    expected = np.mean([[pairwise_fm(x, *draw, block) for x in X] for draw in draws], axis=0) + model.offsets(
        rows, users=users
    )
    np.testing.assert_allclose(model.predict(rows, "raw", users=users), expected, atol=1e-4)


@pytest.mark.parametrize("solver", ["sgd", "als", "mcmc"])
def test_sparse_rows_get_the_textbook_fm(solver):
    rng = np.random.default_rng(0)
    X, y = rng.uniform(0, 50, (200, 7)) * (rng.random((200, 7)) < 0.5), rng.normal(3, 2, 200)
    own_settings = {"draws": 1} if solver == "mcmc" else {"reg": 0.1}
    model = FM(solver=solver, rank=3, epochs=5, **own_settings).fit(sparse.csr_array(X), y)
    w0, w, V = (np.squeeze(array) for array in (model.w0_, model.w_, model.V_))
    wider = sparse.csr_array(np.c_[X, np.ones(200)])
    np.testing.assert_allclose(model.predict(wider, "raw"), [pairwise_fm(x, w0, w, V) for x in X], atol=1e-3)


def test_exported_tables_score_the_ordinal_model(ratings):
    train = ratings[0]
    row = train.frame[:1].assign(item="new")
    model = FM(rank=4, epochs=20).fit(train).fold_in(row.assign(user=9))
    tables, x = model.tables(), model.design(row).toarray()[0]
    bursts, time = tables["timed_effects"], row["timestamp"][0]
    covering = bursts.query(f"user == {row['user'][0]} and start <= {time} < start + seconds")
    user, item = (tables[f"timed_{role}s"].set_index(role).loc[row[role][0]] for role in ("user", "item"))
    assert item["novelty"] == pytest.approx(11 / 12)
    shift = covering["w"].sum() + user["shift"] * item["novelty"] + item["shift"] * user["novelty"]
    scale = tables["timed_user_scales"].set_index("user")["scale"][row["user"][0]]
    means = []
    for draw, features in tables["timed_features"].groupby("draw"):
        overall, V = tables["timed_global"].loc[draw], features.filter(regex=r"^v\d").to_numpy()
        score = shift + pairwise_fm(x, overall["w0"], features["w"].to_numpy(), V, features["block"].tolist())
        means.append(5 - special.ndtr(scale * overall.filter(like="cut").to_numpy(float) - score).sum())
    assert np.std(means) > 0.01  # so the last draw alone would not do
    assert model.predict(row)[0] == pytest.approx(np.mean(means), abs=1e-4)


@pytest.mark.parametrize("settings", [{"epochs": 30}, {"solver": "als", "epochs": 5, "reg": 10}], ids=["mcmc", "als"])
def test_time_helps_within_a_session_and_changes_nothing_at_other_times(larger, settings):
    hour = larger.frame.groupby(["user", larger.frame["timestamp"] // 4096]).ngroup()
    mood = np.random.default_rng(0).normal(0, 0.5, hour.max() + 1)[hour]
    train, test = Dataset(larger.frame.assign(rating=(larger.y + mood).round().clip(1, 5))).split()
    timed, timeless = (FM(**settings, time_effects=on).fit(train) for on in (True, False))
    later = test.frame.assign(timestamp=test.frame["timestamp"] + 3 * 10**8)
    if timed.solver == "als":
        np.testing.assert_array_equal(timed.predict(later), timeless.predict(later))
    else:  # two chains of one posterior
        assert rmse(timed, Dataset(later)) == pytest.approx(rmse(timeless, Dataset(later)), abs=0.008)
    assert rmse(timed, test) < rmse(timeless, test) - 0.01
    mixed = pd.concat([later, test.frame]).sample(frac=1, random_state=0)
    one_by_one = [timed.predict(mixed[r : r + 1])[0] for r in range(20)]
    np.testing.assert_allclose(timed.predict(mixed)[:20], one_by_one, atol=1e-6)
    user, moment = train.frame.loc[0, ["user", "timestamp"]]
    pairs = pd.DataFrame({"user": user, "item": train.frame["item"].unique(), "timestamp": moment})
    offered = timed.recommend(user, 30, context={"timestamp": moment}, exclude_seen=False, order="prediction")
    np.testing.assert_allclose(offered["score"], np.sort(timed.predict(pairs))[::-1][:30], atol=1e-5)


def test_the_distribution_is_consistent_and_calibrated(larger):
    train, test = larger.split()
    model = FM(epochs=80).fit(train)
    chances, levels = model.predict_proba(test), model.classes_
    assert model.chosen_["likelihood"] == "ordinal"
    np.testing.assert_allclose(chances @ levels, model.predict(test), atol=1e-5)
    np.testing.assert_array_equal(levels[(chances.cumsum(1) < 0.5).sum(1)], model.predict(test, "median"))
    np.testing.assert_allclose(chances.mean(0), (test.y[:, None] == levels).mean(0), atol=0.015)
    low, high = model.interval(test, 0.8).T
    assert ((low <= test.y) & (test.y <= high)).mean() >= 0.8
    with pytest.raises(InputError, match="no predictive distribution"):
        QUICK["mf-als"]().fit(train).interval(test)


@pytest.mark.slow
@pytest.mark.parametrize("by", ["random", "user", "time"])
def test_90_percent_intervals_cover_gaussian_targets(by):
    train, test = recsys.synthetic(800, 300, 30_000, stars=False).split(0.3, by=by)
    low, high = FM(epochs=100).fit(train).interval(test, 0.9).T
    assert 0.88 <= ((low <= test.y) & (test.y <= high)).mean() <= 0.92


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["sgd", "als", "mcmc"])
def test_new_users_and_items_are_predicted_from_features_given_at_any_time(larger, solver):
    train, test = larger.split(by="item")
    model = FM(solver=solver, epochs=30).fit(train)
    assert rmse(model, test) < rmse(Baseline().fit(train), test) - 0.03
    known = train.items["item"].isin(train.frame["item"])
    later = FM(solver=solver, epochs=30).fit(Dataset(train.frame, train.users, train.items[known], context=["device"]))
    np.testing.assert_allclose(later.predict(test.frame, items=train.items[~known]), model.predict(test), atol=1e-5)
    lists = later.recommend(users=pd.DataFrame({"user": ["young"], "age": [18]}), items=train.items[~known], n=300)
    assert set(lists["basis"]) == {"features"}
    assert set(lists["item"]) == set(train.items["item"])
    with pytest.raises(InputError, match="did you mean 'genres'"):
        later.predict(test.frame, items=train.items.rename(columns={"genres": "genre"}))


@pytest.mark.slow
@pytest.mark.parametrize(
    "model", [FM(epochs=80), MF(solver="mcmc", epochs=80), MF(solver="als"), MF(), Baseline()], ids=repr
)
@pytest.mark.parametrize("role", ["user", "item"])
def test_folding_in_comes_close_to_retraining(larger, model, role):
    old, new = larger.split(0.15, by=role)
    first = (new.frame.groupby(role).cumcount() < 10).to_numpy()
    given, test = new.frame[first], new.take(~first)
    before = model.fit(old).predict(old)
    folded, in_steps, cold = model.fold_in(given), model.fold_in(given[::2]).fold_in(given[1::2]), rmse(model, test)
    np.testing.assert_allclose(folded.predict(old), before, atol=0.2 if isinstance(model, Baseline) else 1e-6)
    np.testing.assert_array_equal(model.predict(old), before)
    assert folded.recommend(given["user"].iloc[0], 300).merge(given).empty
    retrained = rmse(model.fit(Dataset(pd.concat([old.frame, given]), old.users, old.items, context=["device"])), test)
    assert rmse(folded, test) < min(retrained + 0.015, cold - 0.01)
    assert rmse(in_steps, test) < retrained + 0.025


def test_a_folded_in_sgd_model_can_go_on_learning(ratings, tmp_path):
    more = ratings[1].frame[:20].assign(user=500, rating=5)
    QUICK["fm-sgd"]().fit(ratings[0]).fold_in(more).save(tmp_path / "m")
    model = recsys.load_model(tmp_path / "m")
    before = model.predict(more)
    np.testing.assert_allclose(model.set_params(learning_rate=1e-9).partial_fit(more).predict(more), before, atol=1e-5)


@pytest.mark.slow
def test_noise_features_cost_next_to_nothing(larger):
    def noisy(table):
        return table.assign(noise_a=rng.integers(0, 8, len(table)), noise_b=rng.random(len(table)))

    rng, costs = np.random.default_rng(0), []
    for train, test in larger.without("timestamp").kfold(3):
        users, items = noisy(train.users), noisy(train.items)
        worse = [Dataset(noisy(d.frame), users, items, context=["device", "noise_a", "noise_b"]) for d in (train, test)]
        costs.append(rmse(FM().fit(worse[0]), worse[1]) - rmse(FM().fit(train), test))
    assert np.mean(costs) < 0.003


@pytest.mark.parametrize("solver", ["als", "mcmc"])
def test_a_new_item_resembles_those_that_its_rater_chose_before(solver):
    rng = np.random.default_rng(0)
    user, item = np.divmod(rng.permutation(100 * 100), 100)
    picky, good = user % 2 == 0, item % 2 == 0
    rows = pd.DataFrame({"user": user, "item": item, "rating": 2 + 2 * good + rng.normal(0, 0.3, len(user))})
    model = FM(solver=solver, epochs=20, reg=1 if solver == "als" else None)
    model.fit(rows[rng.random(len(rows)) < np.where(picky == good, 0.9, 0.1)])
    pairs = pd.DataFrame({"user": [0, 1], "item": "new"})
    np.testing.assert_allclose(model.predict(pairs), [3.6, 2.4], atol=0.15)  # 3.8 and 2.2, shrunk
    assert model.explain(0, "new")["contribution"].sum() == pytest.approx(model.predict(pairs)[0], abs=1e-4)
    assert model.fold_in({"user": [2], "item": ["new"], "rating": [3]}).offsets(pairs) == pytest.approx(
        model.offsets(pairs) * 11 / 12, abs=1e-5
    )
    offered = model.recommend(0, 60, items=pd.DataFrame({"item": ["new"]}), order="prediction")
    assert offered["item"].iloc[-1] == "new"
    assert offered["score"].iloc[-1] == pytest.approx(model.predict(pairs)[0], abs=1e-5)


@pytest.mark.parametrize("model", [MF(), FM(epochs=30), recsys.FFM(), UserKNN(), recsys.ItemKNN()], ids=repr)
def test_similar_items_and_users_share_a_taste(model):
    rng = np.random.default_rng(0)
    user, item = np.divmod(rng.permutation(3600)[:2500], 60)
    model.fit({"user": user, "item": item, "rating": 2 + 2 * (user % 2 == item % 2) + rng.integers(-1, 2, 2500)})
    for near, role in ((model.similar_items([0, 1], 5), "item"), (model.similar_users([0, 1], 5), "user")):
        assert near["rank"].tolist() == [1, 2, 3, 4, 5] * 2
        assert (near["similar"] % 2 == near[role]).all()
        assert (near["similar"] != near[role]).all()


@pytest.mark.slow
def test_scikit_learn_tools(ratings, clicks):
    frame = ratings[0].frame
    X, y = frame[["user", "item", "device"]], frame["rating"]
    search = GridSearchCV(FM(solver="als", epochs=3), {"reg": [1e-3, 10.0]}, cv=2).fit(X, y)
    assert search.best_params_ == {"reg": 10.0}
    assert "device=tv" in search.best_estimator_.feature_names_
    pipeline = make_pipeline(FunctionTransformer(lambda rows: rows.drop(columns="device")), UserKNN())
    assert cross_val_score(pipeline, X, y, cv=2, scoring="neg_mean_absolute_error", n_jobs=2).mean() > -0.9
    X, y = clicks[0].frame.drop(columns="click"), clicks[0].y
    assert (
        cross_val_score(
            make_pipeline(OneHotEncoder(handle_unknown="ignore"), FM(epochs=20)), X, y, cv=2, scoring="roc_auc"
        ).min()
        > 0.6
    )
    assert cross_val_score(recsys.FFM(), X.astype(str), y, cv=2, scoring="neg_log_loss").min() > -0.65
