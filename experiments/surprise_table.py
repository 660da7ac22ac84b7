"""Surprise's algorithms beside their counterparts in docs/migrating.md: `python -m experiments.surprise_table`.

The part `folds` repeats Surprise's five-fold table for MovieLens 100K. The part `speed` times both libraries on 1M,
and wants an idle machine. Both need `pip install scikit-surprise`.
"""

import contextlib
import io
import time
from typing import NamedTuple

import numpy as np

import recsys
from experiments import common, splits
from recsys.measures import rmse
from recsys.models.names import MODELS

COLUMNS = ["user", "item", "rating"]
FOLDS = 5
EQUAL_WITHIN = 1e-4
# RMSE on 100K in the README of scikit-surprise 1.1.5.
PUBLISHED = {
    "BaselineOnly()": "0.944",
    "KNNBasic()": "0.980",
    "KNNWithMeans()": "0.951",
    "KNNBaseline()": "0.931",
    "SlopeOne()": "0.946",
    "SVD()": "0.934",
    "SVDpp()": "0.919",
    "NMF()": "0.963",
}


class Counterparts(NamedTuple):
    """A row of the page: the same thing as Python code for each library."""

    there: str
    here: str
    are_equal: bool


class Outcome(NamedTuple):
    predictions: np.ndarray
    seconds: float  # of CPU time, to fit and predict


def counterparts(table):
    """Return the rows of one of the page's tables."""
    return [
        Counterparts(row["There"].strip("`"), row["Here"].strip("`"), are_equal=row.get("Predictions") == "Equal")
        for row in common.published(table)
    ]


def their_model(code):
    import surprise

    return eval(code, dict(vars(surprise)))


def our_model(code):
    return eval(code, {cls.__name__: cls for cls in MODELS.values()}).set_params(threads=1)


def run_theirs(algorithm, train, test):
    """Fit a Surprise algorithm to one frame and predict another. Building its own form of the rows is not timed."""
    import surprise

    reader = surprise.Reader(rating_scale=(train["rating"].min(), train["rating"].max()))
    trainset = surprise.Dataset.load_from_df(train[COLUMNS], reader).build_full_trainset()
    asked = list(test[COLUMNS].itertuples(index=False, name=None))
    algorithm.random_state = 0
    start = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()):
        predictions = algorithm.fit(trainset).test(asked)
    seconds = time.process_time() - start
    return Outcome(np.array([each.est for each in predictions]), seconds)


def run_ours(model, train, test):
    """Fit one of our models to one frame and predict another. Making the Datasets is not timed."""
    train, test = recsys.Dataset(train[COLUMNS]), recsys.Dataset(test[COLUMNS])
    start = time.process_time()
    predictions = model.fit(train).predict(test)
    return Outcome(predictions, time.process_time() - start)


def is_known(train, test):
    """Return whether each test row's user and item both have training rows."""
    return (test["user"].isin(train["user"]) & test["item"].isin(train["item"])).to_numpy()


def measured(row, folds):
    """Return one row of results: errors are means over the (train, test) folds, and seconds are sums."""
    run_ours(our_model(row.here), *folds[0])  # loads the kernels
    theirs = [run_theirs(their_model(row.there), *fold) for fold in folds]
    ours = [run_ours(our_model(row.here), *fold) for fold in folds]
    truths = [test["rating"].to_numpy() for _, test in folds]

    def errors(measure):
        means = [
            np.mean([measure(y, each.predictions) for y, each in zip(truths, runs, strict=True)])
            for runs in (theirs, ours)
        ]
        return "{:.4f} / {:.4f}".format(*means)

    gaps = np.concatenate([np.abs(a.predictions - b.predictions) for a, b in zip(theirs, ours, strict=True)])
    known = np.concatenate([is_known(*fold) for fold in folds])
    their_seconds, our_seconds = (sum(each.seconds for each in runs) for runs in (theirs, ours))
    return {
        "algorithm": f"`{row.there}`",
        "RMSE": errors(rmse),
        "MAE": errors(lambda y, predictions: np.abs(y - predictions).mean()),
        "known pairs that differ": f"{(gaps[known] > EQUAL_WITHIN).sum()} of {known.sum():,}" if row.are_equal else "",
        "seconds": f"{their_seconds:.1f} / {our_seconds:.2f}",
        "times as fast": f"{their_seconds / our_seconds:.0f}",
    }


def five_folds(frame):
    """Return the (train, test) frames of five random folds, shuffled as Surprise's `KFold` leaves them."""
    shuffled = frame.iloc[np.random.RandomState(0).permutation(len(frame))]
    fold = np.arange(len(frame)) * FOLDS // len(frame)
    return [(shuffled[fold != k], shuffled[fold == k]) for k in range(FOLDS)]


def folds():
    parts = five_folds(recsys.load("ml-100k").frame)
    rows = [
        {"algorithm": None, "published RMSE": PUBLISHED.get(row.there)} | measured(row, parts)
        for row in counterparts("surprise-algorithms")
    ]
    common.publish("surprise-folds", rows)


def speed():
    train, test = splits.ml_1m()
    rows = [measured(row, [(train.frame, test.frame)]) for row in counterparts("surprise-algorithms")]
    common.publish("surprise-speed", rows)


if __name__ == "__main__":
    common.main({"folds": folds, "speed": speed})
