"""The same piece of work in each library: a sweep, an epoch, reading a file, and lists."""

from functools import partial

from experiments.benchmark import ours, rows
from experiments.benchmark.defaults import CORNAC_KNN, CORNAC_MF
from experiments.benchmark.rows import Row
from experiments.peers import programs, ratings
from recsys import FFM, FM, MF, UserKNN

_RANK = 32
_PEER_SWEEPS = 5
_SHORT_CHAIN = {"rank": _RANK, "epochs": 30, "draws": 1}
_CLICK_EPOCHS = 3

# An entry that stands in several rows is run once.
_OUR_FFM = partial(ours.clicks, FFM(reg=1e-4, epochs=_CLICK_EPOCHS))
_LIBFFM = {"libffm": partial(programs.libffm, t=_CLICK_EPOCHS)}
_CORNAC_MF_LISTS = {"Cornac MF": partial(ratings.cornac_lists, **CORNAC_MF)}
_QUICK_MF = MF(rank=64, reg=0.1, epochs=10)


def _sweep(title, model, *, side_tables):
    peers = {
        "libFM": partial(programs.libfm, side_tables=side_tables, dim=f"1,1,{_RANK}", iter=_PEER_SWEEPS),
        "myFM": partial(ratings.myfm_sweep, side_tables=side_tables, rank=_RANK, sweeps=_PEER_SWEEPS),
    }
    return Row(
        f"Gibbs sweep, 1M, rank {_RANK}, {title}", rows.ratings_1m, partial(ours.sweep, model), peers, ("epoch",)
    )


def _lists(title, entry, peers):
    return Row(f"Top 10 for all of 1M, {title}", rows.ratings_1m, entry, peers, ("lists",))


ROWS = [
    _sweep("ids", MF(solver="mcmc", **_SHORT_CHAIN), side_tables=False),
    _sweep("side tables", FM(history=False, likelihood="gaussian", **_SHORT_CHAIN), side_tables=True),
    Row("FFM epoch, 2,000,000 × 39", rows.large_log, _OUR_FFM, _LIBFFM, ("epoch",)),
    Row("FFM, text to model, 2,000,000 × 39", rows.large_log, _OUR_FFM, _LIBFFM),
    Row(
        "FM by SGD, text to model, 2,000,000 × 39",
        rows.large_log,
        partial(ours.clicks, FM(solver="sgd", rank=16, reg=0.5, reg_bias=0.05, epochs=_CLICK_EPOCHS)),
        {"xLearn": partial(programs.xlearn_fm, k=16, epoch=_CLICK_EPOCHS)},
    ),
    Row("Reading 1M's `::` file", rows.file_1m, ours.reading, {"Surprise": ratings.surprise_reading}, ("read",)),
    _lists("MF", partial(ours.lists, _QUICK_MF), _CORNAC_MF_LISTS),
    _lists("MF, by prediction", partial(ours.lists, _QUICK_MF, order="prediction"), _CORNAC_MF_LISTS),
    _lists("default FM", partial(ours.lists, FM()), _CORNAC_MF_LISTS),
    _lists(
        "user kNN",
        partial(ours.lists, UserKNN()),
        {"Cornac": partial(ratings.cornac_lists, algorithm="UserKNN", every=20, **CORNAC_KNN)},
    ),
]
