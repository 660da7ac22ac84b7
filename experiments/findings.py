"""The studies of docs/findings.md: `python -m experiments.findings [100k] [1m]`."""

import recsys
from experiments import common
from recsys import studies
from recsys.studies.style import save


def keep(study, prefix):
    for name, figure in study.figures().items():
        save(figure, common.FIGURES / f"{prefix}-{name}.png")
    return study


def slopes(study):
    table = study.slopes.pivot(index="model", columns="axis", values="per_doubling").reindex(study.models)
    density = study.slopes.query("axis == 'density'").set_index("model")
    line = density.apply(lambda row: f"{row.slope:.2f} [{row.slope_low:.2f}, {row.slope_high:.2f}]", axis=1)
    return table.add_prefix("per doubling of ").assign(**{"slope against density": line}).reset_index()


def small():
    data = recsys.load("ml-100k")
    sparsity = keep(studies.sparsity(data), "100k")
    common.publish("slopes-100k", slopes(sparsity))
    keep(studies.cold_start(data), "100k")
    keep(studies.solvers(data, jobs=1), "100k")
    keep(studies.ablation(data), "100k")


def large():
    data = recsys.load("ml-1m", time=False)
    sizes = {"user_counts": [750, 2000, 6040], "item_counts": [450, 1200, 3706]}
    sparsity = keep(studies.sparsity(data, densities=[0.002, 0.005, 0.012, 0.03], **sizes), "1m")
    common.publish("slopes-1m", slopes(sparsity))


if __name__ == "__main__":
    common.main({"100k": small, "1m": large})
