"""Every model with no settings, beside its peers' own defaults.

Where those are far less accurate, the peer is also run with better settings, which were picked by hand.
"""

from functools import partial

from experiments.benchmark import ours, rows
from experiments.benchmark.rows import Row
from experiments.peers import lists, programs, ratings
from recsys import (
    BPMF,
    BPR,
    EASE,
    FFM,
    FM,
    IALS,
    MF,
    NMF,
    PITF,
    PMF,
    Baseline,
    ItemKNN,
    Poly2,
    Popular,
    Recommender,
    SlopeOne,
    UserKNN,
)

CORNAC_MF = {"algorithm": "MF", "k": 64, "max_iter": 13, "learning_rate": 0.015, "lambda_reg": 0.03}
CORNAC_KNN = {"k": 40, "similarity": "pearson", "mean_centered": True}

_WITH_PREDICTING = ("fit", "predict")  # for models that do most of their work then
_LIBFM_WITH_SIDES = partial(programs.libfm, side_tables=True)
_TUNED_EASE = partial(lists.irspack, algorithm="DenseSLIMRecommender", reg=700)


def _on_1m(name, model, peers, parts=("fit",)):
    return Row(f"`{name}`, 1M", rows.ratings_1m, partial(ours.ratings, model), peers, parts)


def _on_likes(name, model, peers):
    return Row(f"`{name}`, 1M liked", rows.likes_1m, partial(ours.likes, model), peers)


def _cornac_knn(algorithm):
    return {
        "Cornac": partial(ratings.cornac, algorithm=algorithm),
        "Cornac, tuned": partial(ratings.cornac, algorithm=algorithm, **CORNAC_KNN),
    }


_RATINGS = [
    _on_1m("Baseline()", Baseline(), {"Surprise": partial(ratings.surprise, algorithm="BaselineOnly")}),
    _on_1m("UserKNN()", UserKNN(), _cornac_knn("UserKNN"), _WITH_PREDICTING),
    _on_1m("ItemKNN()", ItemKNN(), _cornac_knn("ItemKNN"), _WITH_PREDICTING),
    _on_1m("SlopeOne()", SlopeOne(), {"Surprise": partial(ratings.surprise, algorithm="SlopeOne")}, _WITH_PREDICTING),
    _on_1m(
        "MF()",
        MF(),
        {
            "Cornac": partial(ratings.cornac, algorithm="MF"),
            "Cornac, tuned": partial(ratings.cornac, **CORNAC_MF),
            "LIBMF": programs.libmf,
            "LIBMF, tuned": partial(programs.libmf, k=64, l2=0.05, epochs=12),
            "Surprise": partial(ratings.surprise, algorithm="SVD"),
        },
    ),
    _on_1m(
        'MF(solver="als")',
        MF(solver="als"),
        {
            "cmfrec": ratings.cmfrec,
            "cmfrec, tuned": partial(
                ratings.cmfrec, k=64, lambda_=25.0, finalize_chol=False, precompute_for_predictions=False
            ),
        },
    ),
    _on_1m("NMF()", NMF(), {"Cornac": partial(ratings.cornac, algorithm="NMF")}),
    _on_1m("PMF()", PMF(), {"Cornac": partial(ratings.cornac, algorithm="PMF")}),
    _on_1m("BPMF()", BPMF(), {"libFM": programs.libfm}),
    _on_1m(
        "FM()",
        FM(),
        {"libFM": _LIBFM_WITH_SIDES, "libFM, tuned": partial(_LIBFM_WITH_SIDES, dim="1,1,32", iter=150)},
    ),
    Row(
        "`FM()`, 100K",
        rows.ratings_100k,
        partial(ours.ratings, FM()),
        {"libFM": _LIBFM_WITH_SIDES, "myFM, tuned": partial(ratings.myfm_ordinal, rank=10, sweeps=512)},
    ),
    _on_1m(
        'FM(solver="sgd")',
        FM(solver="sgd"),
        {
            # libFM's SGD has no default learning rate.
            "libFM, tuned": partial(
                _LIBFM_WITH_SIDES, method="sgd", dim="1,1,32", iter=20, learn_rate=0.003, regular="0,0,0.03"
            ),
        },
    ),
    _on_1m(
        'FM(solver="als")',
        FM(solver="als"),
        {
            "libFM": partial(_LIBFM_WITH_SIDES, method="als"),
            "libFM, tuned": partial(_LIBFM_WITH_SIDES, method="als", dim="1,1,32", iter=20, regular="0,10,25"),
        },
    ),
]

_CLICKS = [
    Row("`FFM()`, Frappe", rows.frappe, partial(ours.clicks, FFM()), {"libffm": programs.libffm}),
    Row(
        "`FFM()`, 200,000 × 39",
        rows.small_log,
        partial(ours.clicks, FFM()),
        {"libffm": programs.libffm, "libffm, tuned": partial(programs.libffm, t=3)},
    ),
    Row(
        '`FM(solver="sgd")`, 200,000 × 39',
        rows.small_log,
        partial(ours.clicks, FM(solver="sgd")),
        {"xLearn": programs.xlearn_fm},
    ),
    Row("`Poly2()`, Frappe", rows.frappe, partial(ours.clicks, Poly2())),
]

_LISTS = [
    _on_likes("Popular()", Popular(), {"irspack": partial(lists.irspack, algorithm="TopPopRecommender")}),
    _on_likes(
        "EASE()",
        EASE(),
        {"irspack": partial(lists.irspack, algorithm="DenseSLIMRecommender"), "irspack, tuned": _TUNED_EASE},
    ),
    _on_likes(
        "IALS()",
        IALS(),
        {
            "irspack": partial(lists.irspack, algorithm="IALSRecommender"),
            "irspack, tuned": partial(
                lists.irspack,
                algorithm="IALSRecommender",
                n_components=64,
                train_epochs=12,
                alpha0=0.3,
                reg=0.007,
                loss_type="ORIGINAL",
            ),
        },
    ),
    _on_likes(
        "BPR()",
        BPR(),
        {
            "Cornac": partial(lists.cornac, algorithm="BPR"),
            "Cornac, tuned": partial(lists.cornac, algorithm="BPR", k=64, learning_rate=0.05),
        },
    ),
    _on_likes("Recommender()", Recommender(), {"irspack's EASE, tuned": _TUNED_EASE}),
    Row("`PITF()`, Last.fm", rows.tags, partial(ours.tags, PITF())),
]

ROWS = [*_RATINGS, *_CLICKS, *_LISTS]
