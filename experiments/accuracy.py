"""The tables of docs/accuracy.md: `python -m experiments.accuracy [PART...]`."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import recsys
from experiments import common, splits
from recsys import FM, Baseline, Dataset, compare, evaluate
from recsys.evaluation.metrics import calibration
from recsys.measures import rmse

BEST, BEST_1M = "fm:rank=32:epochs=1500:draws=600", "fm:rank=80:epochs=600:draws=300"
ERRORS = {"mae": "MAE", "rmse": "RMSE", "mae_median": "MAE of the median"}


def error(model, train, test):
    return evaluate(model.fit(train), test)["rmse"]


def progression():
    """This part also times the models, so it needs an idle machine."""
    train, test = splits.ml_100k()
    table = compare(train, test=test)
    seconds = {step: table[f"{step}_seconds"].map("{:.2f} s".format) for step in ("fit", "predict")}
    common.publish("compare-100k", table[["model", *ERRORS]].rename(columns=ERRORS).assign(**seconds))


def million():
    for name, times, models in (("1m-times", True, ["fm-als", "fm-mcmc", BEST_1M]), ("1m", False, None)):
        train, test = splits.ml_1m(times=times)
        table = compare(train, models, test=test)
        common.publish(f"compare-{name}", table[["model", *ERRORS]].rename(columns=ERRORS))


def folds():
    models = ["user-knn:center=baseline", "fm", BEST]
    pairs = {f"u{k}": splits.ml_100k(f"u{k}") for k in range(1, 6)}
    table = pd.DataFrame({u: compare(a, models, test=b).set_index("model")["rmse"] for u, (a, b) in pairs.items()})
    common.publish("folds", table.assign(mean=table.mean(axis=1)).reset_index(names="RMSE"))


def other_sets():
    sets = {name: recsys.load(name) for name in ("ml-latest-small", "ml-1m-recent")}
    sets["DePaulMovie"] = splits.depaul(context=False)
    sets["DePaulMovie, with context"] = splits.depaul()
    table = pd.DataFrame(
        {
            name: compare(data, folds=5 if len(data) < 10_000 else None).set_index("model")["rmse"]
            for name, data in sets.items()
        }
    )
    common.publish("other-sets", table.reset_index(names="RMSE"))


def convergence():
    """The default chain beside one ten times as long, and how well two default chains agree."""
    sets = {
        "100K": splits.ml_100k(),
        "1M": splits.ml_1m(),
        "ml-latest-small": recsys.load("ml-latest-small").split(),
        "ml-1m-recent": recsys.load("ml-1m-recent").split(),
        "DePaulMovie, with context": splits.depaul().split(),
    }
    rows = []
    for name, (train, test) in sets.items():
        model = FM().fit(train)
        r_hat = FM(chains=2).fit(train).diagnostics(test.take(np.arange(1000)))["r_hat"]
        row = {"data": name, "burn-in": model.chosen_["burn_in"], "default": evaluate(model, test)["rmse"]}
        row["ten times as long"] = error(FM(epochs=10 * model.chosen_["epochs"]), train, test)
        rows.append(row | {f"R-hat, {quantity}": f"{value:.2f}" for quantity, value in r_hat.items()})
    common.publish("convergence", rows)


def time():
    rows = []
    for name in ("ml-100k", "ml-latest-small", "ml-1m-recent"):
        for by in ("random", "last", "time"):
            train, test = recsys.load(name).split(by=by)
            models = {"FM": FM(), "FM without time": FM(time_effects=False), "Baseline": Baseline()}
            rows.append({"data": name, "split": by} | {n: error(model, train, test) for n, model in models.items()})
    common.publish("time", rows)


def sparse():
    train, test = splits.ml_100k()
    models, columns = ["baseline", "user-knn", "item-knn", "mf-sgd", "mf-als", "fm"], {}
    for share in (0.03, 0.1, 0.3):
        table = compare(train.split(share)[1], models, test=test).set_index("model")
        columns[f"{share:.0%}"] = table["mae"].map("{:.4f} / ".format) + table["rmse"].map("{:.4f}".format)
    common.publish("thin", pd.DataFrame(columns).reset_index(names="MAE / RMSE"))


def cold():
    data, rows = recsys.load("ml-100k"), []
    for role in ("item", "user"):
        new = (data.frame[role] % 5 == 0).to_numpy()
        rank = data.frame.groupby(role).cumcount().to_numpy()  # u.data is in random order
        for known in (0, 1, 3, 10):
            train, given, test = (
                data.take(mask) for mask in (~new | (rank < known), new & (rank < known), new & (rank >= known))
            )
            row = {"new": f"{role}s", "ratings known": known, "Baseline": error(Baseline(), train, test)}
            row |= {"FM without history": error(FM(history=False), train, test), "FM": error(FM(), train, test)}
            folded = evaluate(FM().fit(data.take(~new)).fold_in(given), test)["rmse"] if known else None
            rows.append(row | {"FM, folded in": folded})
    common.publish("cold", rows)


def uncertainty():
    (train, test), rng = splits.ml_100k(), np.random.default_rng(0)
    model = FM().fit(train, validation=test)
    recsys.plot_trace(model, common.FIGURES / "trace.png")
    recsys.plot_calibration(model, test, common.FIGURES / "calibration.png")
    chances, outcomes = model.predict_proba(test), test.y[:, None] == model.classes_
    gaps = [
        calibration(y, p).eval("abs(predicted - observed)").mean() for y, p in zip(outcomes.T, chances.T, strict=True)
    ]
    levels = {
        "rating": model.classes_.astype(int),
        "predicted": chances.mean(0),
        "observed": outcomes.mean(0),
        "mean gap over 10 bins": gaps,
    }
    common.publish("levels", levels, 3)

    def noisy(table):
        return table.assign(noise_a=rng.integers(0, 10, len(table)), noise_b=rng.normal(size=len(table)))

    users, items = noisy(train.users), noisy(train.items)
    worse = [Dataset(noisy(part.frame), users, items, context=["noise_a", "noise_b"]) for part in (train, test)]
    facts = {
        "RMSE lost on 100K to six columns of pure noise": f"{error(FM(), *worse) - evaluate(model, test)['rmse']:.4f}"
    }
    for by in ("random", "user"):
        known, asked = recsys.synthetic(2000, 800, 100_000, stars=False).split(by=by)
        low, high = FM().fit(known).interval(asked, 0.9).T
        facts[f"90% intervals' cover of synthetic Gaussian targets, split by {by}"] = (
            f"{((low <= asked.y) & (asked.y <= high)).mean():.1%}"
        )
    train, test = splits.ml_1m()
    model = FM().fit(train)
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model"))
        facts["Default 1M model: file size, and draws kept"] = (
            f"{Path(folder, 'model').stat().st_size / 1e6:.0f} MB, {model.chosen_['draws']}"
        )
    facts["Its RMSE, less that of keeping every draw"] = (
        f"{rmse(test.y, model.predict(test)) - error(FM(draws=200), train, test):.4f}"
    )
    users = np.arange(1, 6041, 20)
    lists, exact = (
        model.recommend(users, 10, order="prediction"),
        model.recommend(users, 4000, order="prediction").query("rank <= 10"),
    )
    facts["Its top 10's recall of the exact top 10"] = (
        f"{len(lists.merge(exact, on=['user', 'item'])) / len(exact):.4f}"
    )
    common.publish("facts", {"measure": list(facts), "value": list(facts.values())})


def clicks():
    real = {"types": {f"I{n}": "real" for n in range(1, 14)}}
    sets = {
        "Frappe": splits.frappe(),
        "Avazu": splits.avazu(),
        "Criteo, binned": splits.criteo(),
        "Criteo, real values": splits.criteo(**real),
    }
    sets["synthetic"] = recsys.synthetic_clicks(100_000, 12).split()
    columns = {}
    for name, (train, test) in sets.items():
        table = compare(train, test=test).set_index("model")
        columns[name] = table["logloss"].map("{:.4f} / ".format) + table["auc"].map("{:.4f}".format)
    common.publish("clicks", pd.DataFrame(columns).reset_index(names="log loss / AUC"))
    tables = [compare(train, test=test) for train, test in map(splits.lastfm, range(3))]
    common.publish("tags", pd.concat(tables).groupby("model")[["precision", "recall", "f1"]].mean().reset_index(), 3)


def full_frappe():
    train, test = splits.full_frappe()
    table = compare(train, ["fm", "fm:epochs=1000", "ffm", "ffm:solver=sgd"], test=test)
    common.publish("full-frappe", table[["model", "logloss", "auc"]])


if __name__ == "__main__":
    parts = progression, million, folds, other_sets, convergence, time, sparse, cold, uncertainty, clicks, full_frappe
    common.main({part.__name__: part for part in parts})
