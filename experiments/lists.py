"""The figures for top-N lists: `python -m experiments.lists [targets standard thinned ratings fold-in speed]`.

They are measured here, apart from the library's own measures. `speed` needs an idle machine.
"""

import time
import warnings
from functools import partial

import numpy as np
import pandas as pd

import recsys
from experiments import list_splits as splits
from experiments.common import answer, isolated, main, peak_mb, publish
from experiments.list_splits import judge, lists_of

SETS = {
    "100K, liked": splits.ml_100k,
    "1M, liked": partial(splits.every_fifth_row, "ml-1m"),
    "1M, next item": splits.next_item,
    "1M, sampled": splits.sampled,
    "Gowalla": splits.gowalla,
    "Complete Journey, new items": splits.journey,
    "Complete Journey, with repeats": partial(splits.journey, repeats=True),
    "latest-small, with times": partial(splits.every_fifth_row, "ml-latest-small", times=True),
    "100K, with times": partial(splits.ml_100k, times=True),
    "100K, latest tenth": partial(splits.latest_tenth, "ml-100k"),
}
VARIANTS = {
    "100K, liked, no side tables": partial(splits.ml_100k, sides=False),
    "1M, liked, no side tables": partial(splits.every_fifth_row, "ml-1m", sides=False),
    "1M, next item, ties shuffled": partial(splits.next_item, shuffle_ties=True),
    "1M, new items alone": splits.new_items,
}
STANDARD = {
    "Popular": recsys.Popular,
    "Popular, recent": partial(recsys.Popular, recent=True),
    "EASE": recsys.EASE,
    "IALS": recsys.IALS,
    "BPR": recsys.BPR,
}
RATING_MODELS = ("Baseline", "UserKNN", "ItemKNN", "SlopeOne", "MF", "FM", "FFM", "Poly2")
_LARGEST_EASE = 10_000  # users or items, whichever are fewer


def judged(model, split):
    return judge(lists_of(model.fit(split.train), split), split)


def recommender(split):
    return judged(recsys.Recommender(horizon=split.horizon), split)


def by_feature_cosine(split):
    """List the new films by the mean cosine of their genres and decade to those of the user's liked films."""
    items = split.train.items.set_index("item")
    decades = pd.get_dummies(items["year"] // 10)
    features = pd.concat([items["genres"].str.get_dummies("|"), decades], axis=1).astype(float)
    features = features.div(np.linalg.norm(features, axis=1), axis=0)
    liked = split.train.frame.query("rating >= @splits.LIKED_FROM")
    tastes = features.loc[liked["item"]].groupby(liked["user"].to_numpy()).mean()
    cosines = (tastes @ features.loc[split.candidates].T).rename_axis(index="user", columns="item").stack()
    rank = cosines.groupby("user").rank(method="first", ascending=False).astype(int)
    return judge(rank[rank <= split.n].rename("rank").reset_index(), split)


def targets():
    rows = []
    for name, make in (SETS | VARIANTS).items():
        split = make()
        rows.append({"Data": name, "n": split.n, **recommender(split).mean()})
    rows.append({"Data": "1M, new items alone, by cosine", "n": 10, **by_feature_cosine(splits.new_items()).mean()})
    publish("lists-recommender", pd.DataFrame(rows).rename(columns={"recall": "Recall", "ndcg": "NDCG"}))


def beside_standard(split):
    """Return each model's NDCG, and the standard error of Recommender's lead over the best of the others."""
    models = dict(STANDARD)
    if "timestamp" not in split.train.frame:
        del models["Popular, recent"]
    if split.train.frame[["user", "item"]].nunique().min() > _LARGEST_EASE:
        del models["EASE"]
    others = pd.DataFrame({name: judged(model(), split)["ndcg"] for name, model in models.items()})
    ours = recommender(split)["ndcg"]
    lead = ours - others[others.mean().idxmax()]
    return {"Recommender": ours.mean(), **others.mean().reindex(list(STANDARD)), "Error of the lead": lead.sem()}


def standard():
    publish("lists-standard", [{"Data": name, **beside_standard(make())} for name, make in SETS.items()])


def thinned():
    publish("lists-thinned", [{"Data": name, **beside_standard(make().thinned())} for name, make in SETS.items()])


def ratings():
    """The default lists of the rating models."""
    data = {name: SETS[name]() for name in ("100K, liked", "1M, liked")}
    rows = [
        {"Model": model}
        | {name: judged(getattr(recsys, model)(), split)["ndcg"].mean() for name, split in data.items()}
        for model in ("Popular", *RATING_MODELS)
    ]
    publish("lists-ratings", rows)


def fold_in():
    """Fit without the last week of Complete Journey's training rows, and then fold that week in."""
    split = splits.journey()
    in_last_week = (split.train.frame["timestamp"] >= "2017-11-24").to_numpy()
    stale, fit_seconds = timed(recsys.Recommender().fit, split.train.take(~in_last_week))
    folded, fold_seconds = timed(stale.fold_in, split.train.take(in_last_week))
    refitted, refit_seconds = timed(recsys.Recommender().fit, split.train)
    models = {"A week old": (stale, fit_seconds), "Folded in": (folded, fold_seconds)}
    models["Fitted again"] = refitted, refit_seconds
    with_repeats = splits.journey(repeats=True)
    rows = [
        {
            "Model": name,
            "NDCG, new items": judge(lists_of(model, split), split)["ndcg"].mean(),
            "NDCG, with repeats": judge(lists_of(model, with_repeats), with_repeats)["ndcg"].mean(),
            "Seconds": f"{seconds:.1f}",
        }
        for name, (model, seconds) in models.items()
    ]
    publish("lists-fold-in", rows)


def timed(work, *arguments):
    start = time.perf_counter()
    return work(*arguments), time.perf_counter() - start


def cost(name):
    """Return the costs of Recommender on one of the sets, or on a synthetic log with this many events."""
    if name in SETS:
        train = SETS[name]().train
    else:
        train = recsys.synthetic_events(users=int(name) // 30, items=int(name) // 60, events=int(name))
    recsys.Recommender().fit(recsys.synthetic_events(50, 40, 500)).recommend()  # loads the kernels
    model, fit_seconds = timed(recsys.Recommender().fit, train)
    _, list_seconds = timed(model.recommend)
    users = train.frame["user"].drop_duplicates().sample(100, random_state=0)
    one_list = np.median([timed(model.recommend, user)[1] for user in users])
    costs = {"Fit, s": fit_seconds, "All lists, s": list_seconds, "One list, ms": 1000 * one_list}
    return costs | {"Peak MB": f"{peak_mb():.0f}"}


def speed():
    sets = {"1M, liked": "1M, liked", "Gowalla": "Gowalla"}
    sets |= {f"{events:,} synthetic events": events for events in (500_000, 5_000_000)}
    publish("lists-speed", [{"Data": title, **isolated("experiments.lists", name)} for title, name in sets.items()], 1)


if __name__ == "__main__":
    warnings.simplefilter("ignore", recsys.DataWarning)
    answer(cost)
    parts = [targets, standard, thinned, ratings, fold_in, speed]
    main({part.__name__.replace("_", "-"): part for part in parts})
