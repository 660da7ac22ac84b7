"""Studies: which model, at my density, for my new users? See docs/studies.md."""

from recsys.studies.api import ablation, cold_start, from_toml, solvers, sparsity
from recsys.studies.results import Study, load_study

__all__ = ["Study", "ablation", "cold_start", "from_toml", "load_study", "solvers", "sparsity"]
