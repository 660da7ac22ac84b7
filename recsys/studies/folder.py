"""A study's folder: a manifest that lists the cells, and a file for each cell that has finished."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypedDict

from filelock import FileLock, Timeout

from recsys.errors import InputError, warn
from recsys.evaluation.units import UnitSums
from recsys.files import write_text

FORMAT = 2
TABLES = ("results", "summary", "differences", "slopes", "best")  # each is written as NAME.csv
PRINT_TABLES = {"latex": "table.tex", "markdown": "table.md", "csv": "table.csv"}
IMAGE_FORMATS = ("png", "svg", "pdf")
REPORT = "report.html"

_SPARSITY_FIGURES = ("density", "users", "items")
_FIGURES = (*_SPARSITY_FIGURES, "cold-start", "solvers", "ablation", "differences", "map", "winners")
_TABLES_AND_REPORT = {*(f"{table}.csv" for table in TABLES), REPORT}
_OUTPUTS = {
    *_TABLES_AND_REPORT,
    *PRINT_TABLES.values(),
    *(f"{figure}.{format}" for figure in _FIGURES for format in IMAGE_FORMATS),
}
_MANIFEST = "study.json"
_CELLS = "cells"
_LOCK = ".lock"
_OUTPUT_LIST = ".outputs.json"
# The entries of the manifest that a resumed study must share, and what a folder holds if it does not.
_MUST_MATCH = {
    "kind": "another kind of study",
    "fingerprint": "a study of other data",
    "settings": "a study with other settings",
}

Manifest = dict[str, Any]


class CellResult(TypedDict):
    """What is stored of one cell."""

    rows: list[dict[str, Any]]  # its part of `Study.results`: one row, or one for each epoch
    sums: UnitSums  # from which its intervals follow; empty if it has none


def has_failed(result: CellResult) -> bool:
    """Return whether the cell's model raised an error."""
    return "error" in result["rows"][0]


def read_manifest(folder: Path) -> Manifest:
    """Return the manifest of a study's folder."""
    not_a_study = InputError(f"{folder} has no readable {_MANIFEST}, so it is not a study's folder")
    try:
        manifest = json.loads((folder / _MANIFEST).read_bytes())
        is_newer = manifest["format"] > FORMAT
    except (OSError, ValueError, LookupError, TypeError):
        raise not_a_study from None
    if is_newer:
        raise InputError(
            f"{folder} has format {manifest['format']}, but this recsys reads up to {FORMAT}; upgrade recsys"
        )
    if not manifest.keys() >= {*_MUST_MATCH, "cells"}:
        raise not_a_study
    return manifest


def _cell_path(folder: Path, key: str) -> Path:
    return folder / _CELLS / f"{Path(key).name}.json"  # a key from a manifest must not lead out of the folder


def read_cells(folder: Path, manifest: Manifest) -> dict[str, CellResult]:
    """Return the result of each of the manifest's cells that has a whole file, by key."""
    results: dict[str, Any] = {}
    for cell in manifest["cells"]:
        try:
            results[cell["key"]] = json.loads(_cell_path(folder, cell["key"]).read_bytes())
        except (FileNotFoundError, ValueError):
            continue
    if manifest["format"] == 1:  # whose sums are always by user
        for result in results.values():
            result["sums"] = {"user": result["sums"]} if result["sums"] else {}
    return results


def write_cell(folder: Path, key: str, result: CellResult) -> None:
    """Record a finished cell."""
    write_text(_cell_path(folder, key), json.dumps(result))


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Make the folder if need be, and keep other writers out of it. The system frees the lock of a killed process."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; a study needs a folder")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / _LOCK).acquire(blocking=False)
    except Timeout:
        raise InputError(f"another study is writing to {folder}; wait for it, or choose another folder") from None
    with held:
        yield


def _contrast(earlier: Any, wanted: Any) -> str:
    """Return what a folder's manifest has where another is wanted. Of settings, it names only those that differ."""
    if not isinstance(earlier, dict):
        return str(earlier)
    names = [name for name in earlier | wanted if earlier.get(name) != wanted.get(name)]
    return "; ".join(f"{name} is {earlier.get(name, 'unset')}, not {wanted.get(name, 'unset')}" for name in names)


def _require_same_study(folder: Path, earlier: Manifest, manifest: Manifest) -> None:
    for name, held in _MUST_MATCH.items():
        if earlier[name] != manifest[name]:
            contrast = _contrast(earlier[name], manifest[name])
            raise InputError(f"{folder} holds {held} ({contrast}); choose another folder, or delete that one")


def _require_unused(folder: Path, names: Iterable[str] = _OUTPUTS) -> None:
    for name in sorted(names):
        if (folder / name).exists():
            raise InputError(f"{folder} already has a {name} that is not this study's; choose another folder")


@contextmanager
def claimed(folder: Path, manifest: Manifest) -> Iterator[None]:
    """Hold the folder for a run and write its manifest, unless that would overwrite anything but the same study."""
    with _locked(folder):
        if (folder / _MANIFEST).exists():
            earlier = read_manifest(folder)
            _require_same_study(folder, earlier, manifest)
            dropped = ", ".join(name for name in earlier.get("models", ()) if name not in manifest["models"])
            if dropped:
                warn(f"the tables in {folder} will leave out {dropped}; name them again to get their cells back")
        else:
            _require_unused(folder)
        (folder / _CELLS).mkdir(exist_ok=True)
        write_text(folder / _MANIFEST, json.dumps(manifest, indent=1))
        yield


@contextmanager
def held_for_tables(folder: Path, manifest: Manifest) -> Iterator[None]:
    """Hold the folder while a study's tables are written, unless they would contradict a manifest that is there."""
    with _locked(folder):
        if (folder / _MANIFEST).exists():
            earlier = read_manifest(folder)
            _require_same_study(folder, earlier, manifest)
            if earlier["cells"] != manifest["cells"]:
                raise InputError(f"{folder} holds a study of other models or conditions; choose another folder")
        yield


def _own_outputs(folder: Path, identity: Manifest) -> set[str]:
    """Return the names of the files in a held folder that this study wrote.

    Release 0.1.0 kept no list of them, and wrote neither PDF nor print tables.
    """
    try:
        listed = json.loads((folder / _OUTPUT_LIST).read_bytes())
        return _OUTPUTS.intersection(listed["files"]) if listed["study"] == identity else set()
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        if not (folder / _MANIFEST).exists():
            return set()
    figures = _SPARSITY_FIGURES if identity["kind"] == "sparsity" else [identity["kind"]]
    return _TABLES_AND_REPORT | {f"{figure}.{format}" for figure in figures for format in ("png", "svg")}


@contextmanager
def replacing_outputs(folder: Path, manifest: Manifest, names: set[str]) -> Iterator[None]:
    """Let the caller write these files in a held folder, unless one is the user's. Then delete the outdated ones."""
    identity = {name: manifest[name] for name in _MUST_MATCH}

    def write_list(files: set[str]) -> None:
        write_text(folder / _OUTPUT_LIST, json.dumps({"study": identity, "files": sorted(files)}))

    own = _own_outputs(folder, identity)
    _require_unused(folder, names - own)
    outdated = own - names
    write_list(names | outdated)  # first, so that a killed run can start again
    yield
    for name in outdated:
        (folder / name).unlink(missing_ok=True)
    write_list(names)
