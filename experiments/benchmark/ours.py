"""Our side of the benchmark. Each function takes an unfitted model and the data, and returns what a peer's does."""

import recsys
from experiments.list_splits import judge, lists_of
from recsys.evaluation.jobs import timed
from recsys.measures import rmse

_LIST_LENGTH = 10


def _timed_fit(model, data):
    result = {}
    with timed(result, "fit"):
        model.fit(data)
    return result


def _epoch_seconds(model):
    elapsed = model.trace_["seconds"]
    return elapsed.iloc[-1] / len(elapsed)


def ratings(model, split):
    result = _timed_fit(model, split.train)
    with timed(result, "predict"):
        predictions = model.predict(split.test.frame)
    return result | {"error": rmse(split.test.y, predictions)}


def sweep(model, split):
    return {"epoch": _epoch_seconds(model.fit(split.train))}


def clicks(model, files):
    """Time the way from text to a saved model, as the peers' programs must go it."""
    result = {}
    with timed(result, "fit"):
        model.fit(files.train).save("model")
    return result | {"epoch": _epoch_seconds(model), "error": recsys.evaluate(model, files.test)["logloss"]}


def likes(model, split):
    return _timed_fit(model, split.train) | {"error": judge(lists_of(model, split), split)["ndcg"].mean()}


def tags(model, split):
    return _timed_fit(model, split.train) | {"error": recsys.evaluate(model, split.test)["f1"]}


def lists(model, split, order="best"):
    model.fit(split.train)
    result = {}
    with timed(result, "lists"):
        model.recommend(n=_LIST_LENGTH, order=order)
    return result


def reading(path):
    result = {}
    with timed(result, "read"):
        recsys.load(path)
    return result
