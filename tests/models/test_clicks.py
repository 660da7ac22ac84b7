import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import recsys
from recsys import FFM, FM, PITF, Dataset, InputError, MostUsedTags, evaluate
from tests.reference import QUICK, WITH_FEATURES, pairwise_ffm


def test_the_papers_example():
    log = pd.DataFrame(
        {
            "Publisher": ["ESPN", "Vogue", "NBC"],
            "Advertiser": ["Nike", "Gucci", "Nike"],
            "Gender": ["Male", "Female", "Female"],
            "click": [1, 0, 1],
        }
    )
    model = FFM(linear=False, normalize=False, min_count=1, epochs=3).fit(Dataset(log, target="click"))
    v, (P, A, G) = dict(zip(model.feature_names_, model.V_, strict=True)), range(3)
    espn, nike, male = v["Publisher=ESPN"], v["Advertiser=Nike"], v["Gender=Male"]
    score = espn[A] @ nike[P] + espn[G] @ male[P] + nike[G] @ male[A]
    assert model.predict(log)[0] == pytest.approx(1 / (1 + np.exp(-score)), abs=1e-6)
    assert model.w0_ == 0
    assert not model.w_.any()


def test_grouped_multi_valued_and_real_fields_follow_the_formula(ratings):
    train, test = ratings
    data = Dataset(train.frame, train.users, train.items, context=["device"], types={"age": "real"})
    model = FFM(rank=5, epochs=2, fields={"who": ["user", "age", "group"], "what": ["item", "year"]}).fit(data)
    field, names = pd.factorize(model.features_["field"])
    assert list(names) == ["who", "what", "device", "genres"]
    assert "age" in model.feature_names_
    X = model.design(test.frame[:10]).toarray()
    np.testing.assert_allclose((X**2).sum(1), 1, rtol=1e-5)
    np.testing.assert_allclose(
        model.predict(test.frame[:10], "raw"),
        [pairwise_ffm(x, model.w0_, model.w_, model.V_, field) for x in X],
        atol=1e-4,
    )


@pytest.mark.parametrize("name", WITH_FEATURES)
def test_every_spelling_of_a_binary_target_gives_one_calibrated_model(name, clicks):
    train, test = clicks
    y, frame = train.y, train.frame.astype(str)
    spellings = (y, 2 * y - 1, y > 0, np.where(y > 0, "True", "false"))
    fits = [QUICK[name]().fit(Dataset(frame.assign(click=target))).predict(test.frame) for target in spellings]
    np.testing.assert_array_equal(fits, [fits[0]] * 4)
    assert abs(fits[0].mean() - test.y.mean()) < 0.04
    assert recsys.measures.auc(test.y, fits[0]) > 0.62


def test_pair_terms_beat_logistic_regression_on_planted_pairs():
    loss = recsys.compare(recsys.synthetic_clicks(20_000, 5, values=20)).set_index("model")["logloss"]
    assert list(loss.index) == ["lr", "poly2", "fm", "ffm"]
    assert loss.drop("lr").max() < loss["lr"] - 0.02


def test_rare_and_unseen_values_share_a_feature_and_hashing_fixes_the_size(clicks):
    frame = clicks[0].frame.assign(
        banner=lambda rows: np.where(rows.index < 300, "ad" + rows.index.astype(str), "usual")
    )
    model = FFM(epochs=2).fit(frame)
    assert [name for name in model.feature_names_ if name.startswith("banner=")] == ["banner=usual", "banner=(rare)"]
    np.testing.assert_array_equal(model.predict(frame[:5].assign(banner="brand new")), model.predict(frame[:5]))
    assert (
        50
        < len(FFM(epochs=1, hash_size=64).fit(Dataset(frame, types=dict.fromkeys(frame.columns[1:], "category"))).w_)
        <= 64
    )


def test_huge_indices_are_compacted_and_huge_models_refused():
    X = sparse.csr_array(([1.0] * 4, [0, 2_000_000_000, 1, 5], [0, 2, 4]), shape=(2, 2_000_000_001))
    assert FFM(min_count=1).fit(X, [0, 1]).w_.shape == (4,)
    wide = pd.DataFrame({f"c{n}": ["a", "b"] for n in range(200)}).assign(click=[0, 1])
    with pytest.raises(InputError, match=r"needs [\d,.]+ GB.*hash_size.*fewer fields"):
        FFM(rank=512, hash_size=2**27).fit(wide)


def test_logs_that_cannot_be_learned_from(clicks):
    frame = clicks[0].frame
    with pytest.raises(InputError, match="no target column"):
        FFM().fit(frame.drop(columns="click"))
    with pytest.raises(InputError, match="both outcomes"):
        FM().fit(frame.assign(click=1))


def test_pitf_beats_the_most_used_tags_and_follows_its_formula():
    train, test = recsys.synthetic_tags().split()
    model = PITF(epochs=20).fit(train)
    assert evaluate(model, test, n=3)["f1"] > evaluate(MostUsedTags().fit(train), test, n=3)["f1"] + 0.03
    users, items, tags = (table.set_index(table.columns[0]) for table in model.tables().values())
    scores = tags.filter(regex="^a") @ users.loc[3].to_numpy() + tags.filter(regex="^b") @ items.loc[5].to_numpy()
    top = model.recommend_tags(3, 5, n=4)
    assert top["tag"].tolist() == scores.nlargest(4).index.tolist()
    np.testing.assert_allclose([top["score"], model.predict(top)], [scores.nlargest(4)] * 2, atol=1e-4)
    assert len(model.recommend_tags(["new user", 3], ["new item", 5])) == 10


def test_tags_may_share_a_cell_and_differ_in_case():
    typed = {"user": [1, 1, 2], "item": [1, 2, 1], "Tags": ["Sci-Fi | classic", "sci-fi", "noir|"]}
    clean = {"user": [1, 1, 1, 2], "item": [1, 1, 2, 1], "tag": ["Sci-Fi", "classic", "Sci-Fi", "noir"]}
    one, other = (PITF(epochs=3).fit(table) for table in (typed, clean))
    assert one.recommend_tags(1, 1).equals(other.recommend_tags(1, 1))
    assert evaluate(one, typed, n=1) == evaluate(other, clean, n=1)
    with pytest.raises(InputError, match="none of the test rows' tags"):
        evaluate(one, {"user": [1], "item": [1], "tag": [17]})
    with pytest.raises(InputError, match="as many users as items"):
        one.recommend_tags([1, 2], [1, 2, 3])
