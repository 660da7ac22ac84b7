"""The studies of docs/findings.md: `python -m experiments.findings [PART...]`."""

import recsys
from experiments import common
from recsys import studies
from recsys.studies.style import save

# Slopes of MAE against density on the Netflix data, from Lee, Sun and Lebanon 2012.
THEIR_SLOPES = {"user mean": -0.60, "user CF": -4.78, "regularised SVD": -2.30}


def keep(study, prefix, *names, reference=None):
    """Save some of a study's figures, and print its findings, from which the page's prose is written."""
    figures = study.figures(reference=reference)
    for name in names:
        save(figures[name], common.FIGURES / f"{prefix}-{name}.png")
    print(*study.findings, sep="\n", flush=True)
    return study


def slopes(study):
    table = study.slopes.pivot(index="model", columns="axis", values="per_doubling").reindex(study.models)
    density = study.slopes.query("axis == 'density'").set_index("model")
    line = density.apply(lambda row: f"{row.slope:.2f} [{row.slope_low:.2f}, {row.slope_high:.2f}]", axis=1)
    return table.add_prefix("per doubling of ").assign(**{"slope against density": line}).reset_index()


def density():
    study = keep(studies.sparsity(recsys.load("ml-100k")), "100k", "density", "differences", reference="baseline")
    common.publish("slopes-100k", slopes(study))


def cold():
    keep(studies.cold_start(recsys.load("ml-100k"), new=["users", "items"]), "100k", "cold-start")


def solvers():
    keep(studies.solvers(recsys.load("ml-100k"), jobs=1), "100k", "solvers")


def features():
    keep(studies.ablation(recsys.load("ml-100k")), "100k", "ablation")


def lee():
    study = keep(studies.from_toml(common.ROOT / "experiments/lee-2012.toml"), "1m", "map", "winners")
    table = slopes(study)
    common.publish("slopes-1m", table.assign(theirs=table["model"].map(THEIR_SLOPES).map("{:.2f}".format, "ignore")))


def lists():
    data = recsys.load("ml-100k", time=False)
    models = ["popular", "ease", "ials", "recommender"]
    keep(studies.sparsity(data, models, metric="ndcg"), "100k-lists", "density")
    cold_study = studies.cold_start(data, models, new=["users", "items"], known=[0, 1, 5, 20], metric="ndcg")
    keep(cold_study, "100k-lists", "cold-start")


if __name__ == "__main__":
    common.main({part.__name__: part for part in (density, cold, solvers, features, lee, lists)})
