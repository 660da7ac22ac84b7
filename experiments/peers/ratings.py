"""Python libraries that predict ratings: Surprise, Cornac, cmfrec and myFM."""

import inspect

import numpy as np
from scipy import sparse

from experiments.peers import THREADS
from experiments.peers.blocks import relation_blocks
from recsys.evaluation.jobs import timed
from recsys.measures import rmse

COLUMNS = ["user", "item", "rating"]
_LIST_LENGTH = 10
_MYFM_BURN_IN = 12


def clipped_error(split, predictions):
    """Return the RMSE of predictions, once they are brought within the range of the training ratings."""
    ratings = split.train.y
    return rmse(split.test.y, np.clip(np.asarray(predictions, float), ratings.min(), ratings.max()))


def triples(frame):
    return list(frame[COLUMNS].itertuples(index=False, name=None))


def surprise(split, algorithm, **settings):
    import surprise

    rows = surprise.Dataset.load_from_df(split.train.frame[COLUMNS], surprise.Reader()).build_full_trainset()
    asked = triples(split.test.frame)
    model = getattr(surprise, algorithm)(**settings)
    result = {}
    with timed(result, "fit"):
        model.fit(rows)
    with timed(result, "predict"):
        predictions = model.test(asked)
    return result | {"error": clipped_error(split, [prediction.est for prediction in predictions])}


def surprise_reading(path):
    import surprise

    reader = surprise.Reader(line_format="user item rating", sep="::")
    result = {}
    with timed(result, "read"):
        surprise.Dataset.load_from_file(str(path), reader).build_full_trainset()
    return result


def fit_cornac(frame, algorithm, settings):
    """Return a fitted Cornac model, Cornac's form of the rows, and the seconds of building that and of the fit."""
    import cornac

    model_class = getattr(cornac.models, algorithm)
    if "num_threads" in inspect.signature(model_class).parameters:
        settings = settings | {"num_threads": THREADS}
    model = model_class(**settings)
    result = {}
    with timed(result, "build"):
        rows = cornac.data.Dataset.from_uir(triples(frame))
    with timed(result, "fit"):
        model.fit(rows)
    return model, rows, result


def cornac(split, algorithm, **settings):
    model, rows, result = fit_cornac(split.train.frame, algorithm, settings)

    def predict(user, item):
        if user in rows.uid_map and item in rows.iid_map:
            return model.rate(rows.uid_map[user], rows.iid_map[item])
        return rows.global_mean

    with timed(result, "predict"):
        predictions = [predict(user, item) for user, item, _ in triples(split.test.frame)]
    return result | {"error": clipped_error(split, predictions)}


def cornac_lists(split, algorithm, *, every=1, **settings):
    """Time the lists of all users. A slow model lists only for `every` so many, and its time is extrapolated."""
    model, rows, result = fit_cornac(split.train.frame, algorithm, settings)
    users = rows.user_ids[::every]
    with timed(result, "lists"):
        for user in users:
            model.recommend(user, k=_LIST_LENGTH, remove_seen=True, train_set=rows)
    return {"lists": result["lists"] * len(rows.user_ids) / len(users)}


def cmfrec(split, **settings):
    import cmfrec

    rows = split.train.frame[COLUMNS].set_axis(["UserId", "ItemId", "Rating"], axis=1)
    model = cmfrec.CMF(nthreads=THREADS, **settings)
    result = {}
    with timed(result, "fit"):
        model.fit(rows)
    predictions = model.predict(split.test.frame["user"], split.test.frame["item"])
    return result | {"error": clipped_error(split, np.nan_to_num(predictions, nan=split.train.y.mean()))}


def _group_sizes(blocks):
    """Return the sizes of the groups of features that share a prior: each block's ids, and then its other features."""
    sizes = []
    for block in blocks:
        entities, features = block.features.shape
        sizes += [entities, features - entities]
    return [size for size in sizes if size]


def myfm_sweep(split, *, rank, sweeps, side_tables=False):
    """Time one Gibbs sweep. For ids alone, flat rows are faster than blocks."""
    import myfm

    blocks = relation_blocks(split, side_tables=side_tables)
    flat = None if side_tables else sparse.hstack([block.features[block.train] for block in blocks], format="csr")
    relations = [myfm.RelationBlock(block.train, block.features) for block in blocks] if side_tables else []
    model = myfm.MyFMRegressor(rank=rank)
    result = {}
    with timed(result, "fit"):
        model.fit(flat, split.train.y, relations, n_iter=sweeps, n_kept_samples=1, group_shapes=_group_sizes(blocks))
    return {"epoch": result["fit"] / sweeps}


def myfm_ordinal(split, *, rank, sweeps):
    """Run myFM's ordered probit, with side tables, history and days."""
    import myfm

    blocks = relation_blocks(split, side_tables=True, history=True)
    stars, levels = np.unique(split.train.y, return_inverse=True)
    model = myfm.MyFMOrderedProbit(rank=rank)
    result = {}
    with timed(result, "fit"):
        model.fit(
            None,
            levels,
            X_rel=[myfm.RelationBlock(block.train, block.features) for block in blocks],
            n_iter=sweeps,
            n_kept_samples=sweeps - _MYFM_BURN_IN,
            group_shapes=_group_sizes(blocks),
        )
    probabilities = model.predict_proba(None, [myfm.RelationBlock(block.test, block.features) for block in blocks])
    return result | {"error": clipped_error(split, probabilities @ stars)}
