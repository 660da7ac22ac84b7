"""Running a study's cells, and recording each so that a killed study can resume."""

from __future__ import annotations

import hashlib
import json
import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

import recsys
from recsys.data.dataset import Dataset
from recsys.errors import InputError, warn
from recsys.evaluation.entrants import Entrant
from recsys.evaluation.jobs import run_jobs
from recsys.files import StrPath, write_text
from recsys.parallel import thread_count
from recsys.progress import track
from recsys.studies.cells import Cell, Setup, run_cell
from recsys.studies.results import FORMAT, MANIFEST, OUTPUTS, Study, read_cell, read_manifest


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


def _claim(out: Path, manifest: dict[str, Any]) -> None:
    """Make `out` this study's folder, unless that would overwrite anything else."""
    if (out / MANIFEST).exists():
        earlier = read_manifest(out)
        for what, name in (
            ("another kind of study", "kind"),
            ("a study of other data", "fingerprint"),
            ("a study with other settings", "settings"),
        ):
            if earlier[name] != manifest[name]:
                raise InputError(f"{out} holds {what} ({earlier[name]}); choose another folder, or delete that one")
    elif out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file; a study needs a folder")
    elif taken := [path.name for pattern in OUTPUTS for path in out.glob(pattern)]:
        raise InputError(f"{out} already has a {taken[0]} that is not this study's; choose another folder")
    (out / "cells").mkdir(parents=True, exist_ok=True)
    write_text(out / MANIFEST, json.dumps(manifest, indent=1))


def require_whole(name: str, value: Any, low: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or value < low:
        raise InputError(f"{name} must be a whole number from {low}, not {value!r}")


def run_study(
    kind: str,
    data: Dataset,
    setup: Setup,
    models: list[Entrant],
    settings: dict[str, Any],
    repeats: int,
    out: StrPath | None,
    jobs: int | None,
    client: Any,
) -> Study:
    """`settings`: all that the cells depend on, beside the data, the models and the conditions."""
    require_whole("repeats", repeats, 1)
    require_whole("tune", setup.trials, 0)
    require_whole("jobs", 1 if jobs is None else jobs, 1)
    _ = data.y
    if setup.trials:
        from recsys.evaluation.tuning import require_tunable

        for entrant in models:
            require_tunable(entrant.fresh())
    shared = {
        "kind": kind,
        "fingerprint": data.fingerprint(),
        "settings": json.loads(json.dumps(settings | {"tune": setup.trials})),
    }
    described = {entrant.name: entrant.describe() for entrant in models}
    cells = [
        Cell(
            _digest([shared, recsys.__version__, described[entrant.name], condition, repeat]),
            entrant,
            condition,
            repeat,
        )
        for entrant in models
        for condition in setup.design.conditions
        for repeat in range(repeats)
    ]
    versions = {"recsys": recsys.__version__, "python": platform.python_version()}
    manifest = {
        "format": FORMAT,
        **shared,
        "data": repr(data).removeprefix("<Dataset ").removesuffix(">"),
        "repeats": repeats,
        "models": described,
        "versions": versions | {name: version(name) for name in ("numpy", "pandas", "numba")},
        "cells": [{"key": c.key, "model": c.entrant.name, **c.condition, "repeat": c.repeat} for c in cells],
    }
    folder, done = None if out is None else Path(out).expanduser(), {}
    if folder:
        _claim(folder, manifest)
        done = {
            cell.key: result
            for cell in cells
            if (result := read_cell(folder, cell.key)) and "error" not in result["rows"][0]
        }
    # The last models and conditions tend to be the slowest, and starting with them leaves no straggler.
    waiting = list({cell.key: cell for cell in reversed(cells) if cell.key not in done}.values())
    for key, result in track(
        run_jobs(run_cell, setup, waiting, thread_count(jobs), client), f"{kind} study", len(waiting)
    ):
        done[key] = result
        if folder:
            write_text(folder / "cells" / f"{key}.json", json.dumps(result))
    study = Study(manifest, done)
    for model, failures in study.failures.groupby("model", sort=False):
        warn(f"{model} failed in {len(failures)} cells: {failures['error'].iloc[0]}")
    if folder:
        study.save(folder)
    return study
