"""The figures for lists at work: `python -m experiments.serving [requests batches folding quality]`.

All but `quality` need an idle machine, and `batches` needs `pip install irspack`.
"""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

import recsys
from experiments import list_splits
from experiments.common import main, markdown, publish
from experiments.splits import path
from experiments.timing import seconds
from recsys.models.names import build

# The time of a request does not depend on how long the model trained.
SHORT_FITS = {"bpr": {"epochs": 2, "reg": 0.01}, "mf": {"epochs": 2, "reg": 0.01}, "fm": {"epochs": 70}}
SAMPLES = 30
FOLDED_ROWS = 7000


def request_times(model, frame):
    """Return the median milliseconds of each kind of request, for users and items drawn as the rows have them."""
    rows = frame.sample(3 * SAMPLES, random_state=0)
    baskets = rows["item"].to_numpy().reshape(SAMPLES, 3).tolist()
    users = frame["user"].drop_duplicates().sample(SAMPLES, random_state=0)
    requests = {
        "one user": [lambda user=user: model.recommend(user) for user in users],
        "a basket of three": [lambda basket=basket: model.recommend_for(basket) for basket in baskets],
        "similar items": [lambda basket=basket: model.similar_items(basket[0]) for basket in baskets],
    }
    return {kind: 1000 * np.median([seconds(call, runs=1) for call in calls]) for kind, calls in requests.items()}


def requests():
    sets = {
        "1M": (recsys.load(path("ml-1m")), ["recommender", "ials", "bpr", "ease", "mf", "fm"]),
        "Gowalla": (list_splits.gowalla().train, ["recommender", "ials"]),
    }
    rows = []
    for title, (data, names) in sets.items():
        for name in names:
            model = build(name, SHORT_FITS.get(name)).fit(data)
            rows.append({"milliseconds": f"{name}, {title}", **request_times(model, data.frame)})
    publish("requests", rows, digits=1)


def matrix(frame):
    user, item = (pd.factorize(frame[role])[0] for role in ("user", "item"))
    return sparse.csr_matrix((np.ones(len(frame), np.float32), (user, item)))


def irspack_lists(model, users):
    """Score the users in blocks, and pick each one's ten best with irspack's own threaded selection."""
    from irspack.utils._util_cpp import retrieve_recommend_from_score_f32

    for start in range(0, users, 1024):
        scores = model.get_score_remove_seen_block(start, min(start + 1024, users))
        retrieve_recommend_from_score_f32(scores, [], 10, 2)


def batches():
    import irspack

    rows = []

    def compare(work, ours, theirs):
        times = {"recsys, s": seconds(ours), "irspack, s": seconds(theirs)}
        rows.append({"work": work, **times, "ratio": f"{times['irspack, s'] / times['recsys, s']:.1f}"})

    for title, data in {"1M": list_splits.sampled().train, "Gowalla": list_splits.gowalla().train}.items():
        ours, X = recsys.IALS(rank=128, epochs=2, reg=0.007).fit(data), matrix(data.frame)
        theirs = irspack.IALSRecommender(X, n_components=128, train_epochs=2, n_threads=2).learn()
        compare(
            f"IALS's lists for all of {title}, rank 128", ours.recommend, partial(irspack_lists, theirs, X.shape[0])
        )
    publish("batches", rows, digits=2)


def folding():
    """Print what folding a batch into a model of 100K costs, as a share of a fit on all the rows."""
    frame = recsys.load(path("ml-100k")).frame[["user", "item", "rating"]].sample(frac=1, random_state=0)
    tables = frame, frame[:-FOLDED_ROWS], frame[-FOLDED_ROWS:]
    rows = []
    for form, (whole, earlier, batch) in {"frame": tables, "Dataset": map(recsys.Dataset, tables)}.items():
        for name, settings in {"baseline": {}, "user-knn": {}, "item-knn": {}, "ials": {"reg": 0.01}}.items():
            refit = seconds(partial(build(name, settings).fit, whole), SAMPLES)
            fold_in = seconds(partial(build(name, settings).fit(earlier).fold_in, batch), SAMPLES)
            times = {"refit, ms": 1000 * refit, "fold_in, ms": 1000 * fold_in}
            rows.append({"model": name, "rows as": form, **times, "share": fold_in / refit})
    print(markdown(rows, digits=2))


def quality():
    """Measure, on latest-small, how many neighbours of the most rated films are thin, and how close vectors come."""
    data = recsys.load(path("ml-latest-small"))
    raters = data.frame["item"].value_counts()
    pairs = data.frame[["user", "item"]].sample(20_000, random_state=0)
    pairs["item"] = np.random.default_rng(0).permutation(pairs["item"])
    rows = []
    for name in ("fm", "mf-mcmc", "mf", "item-knn", "ials", "recommender"):
        model = build(name).fit(data)
        neighbours = model.similar_items(raters.index[:100])["similar"]
        row = {"model": name, "neighbours with under three raters": f"{(raters[neighbours] < 3).mean():.1%}"}
        if name in ("fm", "mf-mcmc", "mf"):
            users, items = model.vectors()
            dots = (users.loc[pairs["user"]].to_numpy() * items.loc[pairs["item"]].to_numpy()).sum(1)
            error = np.abs(dots.clip(data.y.min(), data.y.max()) - model.predict(pairs)).mean()
            row |= {"length of a vector": str(users.shape[1]), "its mean error, in stars": error}
        rows.append(row)
    publish("similar-and-vectors", rows, digits=3)


if __name__ == "__main__":
    warnings.simplefilter("ignore", recsys.DataWarning)
    main({part.__name__: part for part in (requests, batches, folding, quality)})
