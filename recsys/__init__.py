"""Collaborative filtering, from neighbours to factorization machines.

Names are imported on first use, so that `recsys --help` does not wait for pandas and numba.
"""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from recsys.version import __version__ as __version__

if TYPE_CHECKING:
    from recsys import cluster as cluster
    from recsys import sklearn as sklearn
    from recsys import studies as studies
    from recsys.data.dataset import Dataset as Dataset
    from recsys.data.loading import load as load
    from recsys.data.loading import stream as stream
    from recsys.data.synthetic import synthetic as synthetic
    from recsys.data.synthetic import synthetic_clicks as synthetic_clicks
    from recsys.data.synthetic import synthetic_tags as synthetic_tags
    from recsys.data.synthetic_events import synthetic_events as synthetic_events
    from recsys.errors import DataWarning as DataWarning
    from recsys.errors import InputError as InputError
    from recsys.evaluation.comparison import compare as compare
    from recsys.evaluation.comparison import cross_validate as cross_validate
    from recsys.evaluation.measuring import evaluate as evaluate
    from recsys.evaluation.ranking.table import evaluate_ranking as evaluate_ranking
    from recsys.evaluation.tuning import Tuning as Tuning
    from recsys.evaluation.tuning import tune as tune
    from recsys.models.names import load_model as load_model
    from recsys.models.protocols import RankingModel as RankingModel
    from recsys.models.protocols import RatingModel as RatingModel
    from recsys.models.protocols import TagModel as TagModel
    from recsys.models.registry import *  # noqa: F403
    from recsys.studies.diagnostics import plot_calibration as plot_calibration
    from recsys.studies.diagnostics import plot_trace as plot_trace

_SUBPACKAGES = ("cluster", "studies")
_OPTIONAL_MODULES = ("sklearn",)  # not in `dir`, since `help(recsys)` would import them
# Every public name but the models, which are those of `recsys.models.registry`.
_NAMES = {
    "data.dataset": ["Dataset"],
    "data.loading": ["load", "stream"],
    "data.synthetic": ["synthetic", "synthetic_clicks", "synthetic_tags"],
    "data.synthetic_events": ["synthetic_events"],
    "errors": ["DataWarning", "InputError"],
    "evaluation.comparison": ["compare", "cross_validate"],
    "evaluation.measuring": ["evaluate"],
    "evaluation.ranking.table": ["evaluate_ranking"],
    "evaluation.tuning": ["Tuning", "tune"],
    "models.names": ["load_model"],
    "models.protocols": ["RankingModel", "RatingModel", "TagModel"],
    "studies.diagnostics": ["plot_calibration", "plot_trace"],
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}


def _registry() -> ModuleType:
    return import_module("recsys.models.registry")


def _public_names() -> list[str]:
    return [*_HOMES, *(name for name in vars(_registry()) if not name.startswith("_"))]


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return _public_names()
    if name in _SUBPACKAGES or name in _OPTIONAL_MODULES:
        return import_module(f"recsys.{name}")
    if name in _HOMES:
        return getattr(import_module(f"recsys.{_HOMES[name]}"), name)
    if name[:1].isupper() and hasattr(_registry(), name):
        return getattr(_registry(), name)
    raise AttributeError(f"module 'recsys' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*_public_names(), *_SUBPACKAGES, "__version__"]
