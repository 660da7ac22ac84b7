"""How often the 95% intervals hold the truth: `python -m experiments.coverage`.

Each study is run on many data sets from one population. The mean of its estimates stands for the truth.
"""

import numpy as np
import pandas as pd

import recsys
from experiments import common
from recsys import studies

MODELS = ["baseline", "baseline:reg_user=60:reg_item=60"]
LIST_MODELS = ["popular", "ease:reg=30"]
FM = "fm:solver=als:rank=2:epochs=4:reg=5:history=false"


def population_sample(seed, *, same_items=False, users=200, items=150, density=0.3):
    """Ratings whose users and items differ in level, in taste, in activity and in how noisy they are."""
    rng = np.random.default_rng(seed)
    item_rng = np.random.default_rng([0 if same_items else seed, 1])
    chance = density * np.outer(rng.gamma(4, 1 / 4, users), item_rng.gamma(4, 1 / 4, items))
    user, item = np.nonzero(rng.random((users, items)) < chance)
    kind = item_rng.integers(3, size=items)
    level = 2.9 + rng.normal(0, 0.4, users)[user] + (item_rng.normal(0, 0.5, items) + 0.4 * kind)[item]
    taste = (rng.normal(0, 0.5, (users, 2))[user] * item_rng.normal(0, 0.5, (items, 2))[item]).sum(axis=1)
    noise = 0.7 * rng.lognormal(0, 0.25, users)[user] * item_rng.lognormal(0, 0.1, items)[item]
    rating = np.clip(np.round(level + taste + rng.normal(0, noise)), 1, 5)
    frame = pd.DataFrame({"user": user, "item": item, "rating": rating})
    return recsys.Dataset(frame, items=pd.DataFrame({"item": range(items), "kind": np.array(list("abc"))[kind]}))


def of_study(study):
    """The first model's measure and a paired difference under the first condition, each with its two bounds."""
    metric = study.metrics[0]
    return [
        study.summary.iloc[0][[metric, f"{metric}_low", f"{metric}_high"]],
        study.paired().iloc[0][["difference", "difference_low", "difference_high"]],
    ]


def of_comparison(table, metric):
    names = (metric, f"{metric}_difference")
    return [table.iloc[1][[name, f"{name}_low", f"{name}_high"]] for name in names]


def sparsity(data, models=MODELS, **options):
    return of_study(studies.sparsity(data, models, densities=[0.1], jobs=1, **options))


def cold_start(data, new, models=MODELS, **options):
    return of_study(studies.cold_start(data, models, new=[new], known=[2], jobs=1, **options))


def compare(data, metric="rmse", **options):
    return of_comparison(recsys.compare(data, MODELS, metric=metric, reference=MODELS[0], **options), metric)


def likes(data):
    return recsys.Dataset(data.frame[["user", "item"]].assign(click=(data.y >= 4).astype(int)), target="click")


CASES = {
    "Sparsity, MAE": sparsity,
    "Sparsity, NDCG": lambda data: sparsity(data, LIST_MODELS),
    "Sparsity, AUC": lambda data: sparsity(likes(data), metric="auc"),
    "New users, MAE": lambda data: cold_start(data, "users"),
    "New items, MAE": lambda data: cold_start(data, "items"),
    "New items, MAE, one repeat": lambda data: cold_start(data, "items", repeats=1),
    "New users and items, MAE": lambda data: cold_start(data, "both"),
    "New users, NDCG": lambda data: cold_start(data, "users", LIST_MODELS),
    "New items, NDCG": lambda data: cold_start(data, "items", LIST_MODELS),
    "Ablation, MAE": lambda data: of_study(studies.ablation(data, FM, jobs=1)),
    "`compare`, RMSE": compare,
    "`compare`, RMSE, five folds": lambda data: compare(data, folds=5),
    "`compare`, RMSE, by item": lambda data: compare(data, by="item"),
}
SAME_CATALOGUE = ("Sparsity, NDCG", "New users, NDCG")


def coverage(case, samples):
    """The share of intervals that hold the truth: of one model's measure, and of a paired difference."""
    same_items = case in SAME_CATALOGUE
    runs = np.array([CASES[case](population_sample(seed, same_items=same_items)) for seed in range(samples)], float)
    estimate, low, high = runs.T
    truth = estimate.mean(axis=1, keepdims=True)
    return ((low <= truth) & (truth <= high)).mean(axis=1)


if __name__ == "__main__":
    rows = []
    for case in CASES:
        measure, difference = coverage(case, samples=200)
        rows.append({"Study": case, "A measure": f"{measure:.0%}", "A paired difference": f"{difference:.0%}"})
    common.publish("coverage", rows)
