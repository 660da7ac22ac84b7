"""A study that is described in a TOML file."""

from __future__ import annotations

import inspect
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from recsys.data.loading import load
from recsys.errors import InputError, unknown
from recsys.evaluation.specs import model_spec, named_spec, settings_text
from recsys.files import StrPath
from recsys.io.text import existing
from recsys.studies.api import STUDIES
from recsys.studies.results import Study

_FILE_OPTIONS = ("path", "users", "items", "groups")  # the keys of [data] that may name a file


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeError, OSError) as error:
        raise InputError(f"cannot read {path} as TOML: {error}") from None


def _study_function(kind: Any) -> Callable[..., Study]:
    name = str(kind).replace("_", "-")
    if name not in STUDIES:
        raise unknown("study", kind, STUDIES)
    return STUDIES[name]


def _load_options(source: Any, path: Path) -> dict[str, Any]:
    """Return the arguments of `recsys.load`. A name that is no file beside the study's, such as "ml-100k", stays."""
    options = dict(source) if isinstance(source, dict) else {"path": source}
    if not isinstance(options.get("path"), str):
        raise InputError(f'{path} must name the data: data = "ratings.csv", or a [data] table with a path')
    for name in _FILE_OPTIONS:
        if isinstance(options.get(name), str) and (path.parent / options[name]).exists():
            options[name] = path.parent / options[name]
    return options


def _model(entry: Any, folder: Path, label: str | None = None) -> Any:
    """Return the model that text or a table of settings describes. A table's `model` is by default its label."""
    if isinstance(entry, str):
        return named_spec(entry, label, folder=folder)
    if not isinstance(entry, dict):
        return entry  # which the study refuses
    settings = dict(entry)
    text = settings.pop("model", label)
    if text is None:
        raise InputError('a table of settings must name its model, as in { model = "mf", rank = 8 }')
    label = label or ":".join([str(text), *settings_text(settings)])
    return named_spec(str(text), label, settings=settings, folder=folder)


def _models(entries: Any, folder: Path) -> Any:
    """Return the models of a list, or of a table of them by name."""
    if isinstance(entries, dict):
        return [model_spec(_model(entry, folder, label), label) for label, entry in entries.items()]
    if isinstance(entries, list):
        return [_model(entry, folder) for entry in entries]
    return _model(entries, folder)


def from_toml(path: StrPath, **overrides: Any) -> Study:
    """Run the study that a TOML file describes.

    Its key `study` names the kind, `data` is a path or a table of `recsys.load`'s arguments, and the other keys
    are the arguments of that study's function. Paths are relative to the file. A model's import path, such as
    "mymodels.Mean", may name a module beside the file. That module is run, so trust the file as you would a script.

    Args:
        path: The TOML file.
        **overrides: Arguments that take the place of the file's, such as `jobs` or `client`.

    Returns:
        The study.

    Example:
        >>> from pathlib import Path
        >>> recsys.synthetic(50, 40, 800).frame.to_csv("ratings.csv", index=False)
        >>> lines = ['study = "sparsity"', 'data = "ratings.csv"', 'models = ["baseline"]', "densities = [0.2]"]
        >>> _ = Path("study.toml").write_text("\\n".join(lines))
        >>> recsys.studies.from_toml("study.toml", repeats=1, jobs=1).models
        ['baseline']
    """
    path = existing(path)
    arguments = _read(path)
    run = _study_function(arguments.pop("study", None))
    options = _load_options(arguments.pop("data", None), path)

    allowed = [name for name in inspect.signature(run).parameters if name not in ("data", "client")]
    for name in arguments:
        if name not in allowed:
            raise unknown(f"key in {path}", name, allowed)
    if "out" in arguments:
        arguments["out"] = path.parent / Path(str(arguments["out"])).expanduser()
    if "models" in arguments:
        arguments["models"] = _models(arguments["models"], path.parent)
    if "model" in arguments:
        arguments["model"] = _model(arguments["model"], path.parent)
    return run(load(options.pop("path"), **options), **arguments | overrides)
