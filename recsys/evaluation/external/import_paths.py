"""Finding a class, a function or a model by its import path, such as "mymodels.Mean". This runs its module."""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from recsys.errors import InputError, unknown


def is_import_path(name: str) -> bool:
    """Return whether a model's name is an import path. No name of ours has a dot."""
    return "." in name


def _put_on_path(package: str, folders: list[Path]) -> None:
    """Put on `sys.path` the first of these folders that holds the package.

    It stays there, since worker processes start with this one's path, and a model may import more when it runs.
    """
    importlib.invalidate_caches()
    for folder in folders:
        found = PathFinder.find_spec(package, [str(folder)])
        if found is None:
            continue
        if found.origin is not None and package in sys.modules:
            loaded_from = getattr(sys.modules[package], "__file__", None)
            if loaded_from is None or Path(loaded_from).resolve() != Path(found.origin).resolve():
                raise InputError(f"another module called {package!r} is in use already; rename {found.origin}")
        if str(folder) not in sys.path:
            sys.path.insert(0, str(folder))
        return


def _module(name: str, folders: list[Path]) -> ModuleType:
    _put_on_path(name.partition(".")[0], folders)
    try:
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        is_missing = isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}.")
        if is_missing:
            places = ", in ".join(map(str, folders))
            raise InputError(f"there is no module {name!r} in {places} or among the installed packages") from None
        raise InputError(f"importing {name} failed with {type(error).__name__}: {error}") from error


def imported(path: str, folder: Path | None = None) -> Any:
    """Return what an import path names. Its module is in `folder`, in the working directory, or installed."""
    module_name, _, name = path.rpartition(".")
    if not all(part.isidentifier() for part in path.split(".")) or name == "py":
        raise InputError(f"{path!r} is no import path; for the class Mean of the file mymodels.py, write mymodels.Mean")
    folders = [Path.cwd()] if folder is None else [folder.resolve(), Path.cwd()]
    module = _module(module_name, list(dict.fromkeys(folders)))
    if not hasattr(module, name):
        offered = [each for each, value in vars(module).items() if callable(value) and not each.startswith("_")]
        raise unknown(f"name in {module_name}", name, offered)
    return getattr(module, name)
