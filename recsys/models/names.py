"""Finding a model by its name, as the command line and model files give it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from recsys.errors import unknown
from recsys.files import StrPath
from recsys.models import registry
from recsys.models.base import Model, opened
from recsys.models.neighbours.knn import TEXTBOOK
from recsys.models.products.model import TEXTBOOK as PRODUCT_TEXTBOOK
from recsys.storage.archive import SavedModel, UnsupportedFileError

MODELS: dict[str, type[Model[Any]]] = {
    cls.model_name(): cls for name, cls in vars(registry).items() if not name.startswith("_")
}
# Names that stand for a model with some settings.
PRESETS: dict[str, tuple[str, dict[str, Any]]] = {
    "user-knn-textbook": ("user-knn", TEXTBOOK),
    "item-knn-textbook": ("item-knn", TEXTBOOK),
    "slope-one-textbook": ("slope-one", {"damping": 0.0}),
    "nmf-textbook": ("nmf", PRODUCT_TEXTBOOK),
    "pmf-textbook": ("pmf", PRODUCT_TEXTBOOK),
    "lr": ("fm", {"rank": 0, "solver": "sgd", "history": False}),
    **{f"{name}-{solver}": (name, {"solver": solver}) for name in ("mf", "fm") for solver in ("sgd", "als", "mcmc")},
}


def build(name: str, settings: Mapping[str, Any] | None = None) -> Model[Any]:
    """Return an unfitted model with checked settings, given a name such as "user-knn" or "fm-als"."""
    registered, implied = PRESETS.get(name, (name, {}))
    if registered not in MODELS:
        raise unknown("model", name, [*MODELS, *PRESETS])
    model = MODELS[registered](**{**implied, **(settings or {})})
    model.check_settings()
    return model


def restore(saved: SavedModel, where: object) -> Model[Any]:
    """Build the registered model that an opened file holds. A class that the file names is never imported."""
    if saved.name in MODELS:
        return MODELS[saved.name].from_saved(saved)
    if "." in saved.name:
        own_class = saved.name.rpartition(".")[2]
        raise UnsupportedFileError(
            f"{where} holds a model of the class {saved.name}, which is not part of recsys; "
            f"open it in Python with {own_class}.load(path)"
        )
    raise UnsupportedFileError(f"{where} holds a model called {saved.name!r}, which this recsys lacks; upgrade recsys")


def load_model(path: StrPath) -> Any:
    """Read the model that `model.save(path)` wrote, in this release or in any earlier one.

    Loading runs no code from the file. For a model class of your own, use its `load` instead.

    Args:
        path: The model file.

    Returns:
        The model, with its settings and all that it learned.

    Example:
        >>> recsys.Baseline().fit(recsys.synthetic(20, 10, 150)).save("model.recsys")
        >>> recsys.load_model("model.recsys")
        <Baseline(), fitted on 20 users and 10 items>
    """
    with opened(path) as saved:
        return restore(saved, path)
