"""Running a study's cells, and recording each so that a killed study can resume."""

from __future__ import annotations

import hashlib
import json
import platform
from dataclasses import dataclass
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
from recsys.studies.designs import Design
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
        if dropped := [name for name in earlier.get("models", ()) if name not in manifest["models"]]:
            warn(f"the tables in {out} will leave out {', '.join(dropped)}; name them again to get their cells back")
    elif out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file; a study needs a folder")
    elif taken := [path.name for pattern in OUTPUTS for path in out.glob(pattern)]:
        raise InputError(f"{out} already has a {taken[0]} that is not this study's; choose another folder")
    (out / "cells").mkdir(parents=True, exist_ok=True)
    write_text(out / MANIFEST, json.dumps(manifest, indent=1))


def _require_whole(name: str, value: Any, low: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or value < low:
        raise InputError(f"{name} must be a whole number from {low}, not {value!r}")


@dataclass(frozen=True)
class Run:
    """How a study of any kind is run; see `recsys.studies.api`."""

    repeats: int
    seed: int
    tune: int
    out: StrPath | None
    jobs: int | None
    client: Any

    def __post_init__(self) -> None:
        _require_whole("repeats", self.repeats, 1)
        _require_whole("seed", self.seed, 0)
        _require_whole("tune", self.tune, 0)
        _require_whole("jobs", 1 if self.jobs is None else self.jobs, 1)


def run_study(
    kind: str, data: Dataset, design: Design, models: list[Entrant], settings: dict[str, Any], run: Run
) -> Study:
    """`settings`: all that the cells depend on, beside the data, the models, the conditions and `run`."""
    setup = Setup(design, run.tune, traced=kind == "solvers")
    _ = data.y
    if setup.trials:
        from recsys.evaluation.tuning import require_tunable

        for entrant in models:
            require_tunable(entrant.fresh())
    shared = {
        "kind": kind,
        "fingerprint": data.fingerprint(),
        "settings": json.loads(json.dumps({"seed": run.seed, **settings, "tune": run.tune})),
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
        for condition in design.conditions
        for repeat in range(run.repeats)
    ]
    versions = {"recsys": recsys.__version__, "python": platform.python_version()}
    manifest = {
        "format": FORMAT,
        **shared,
        "data": str(data),
        "repeats": run.repeats,
        "models": described,
        "versions": versions | {name: version(name) for name in ("numpy", "pandas", "numba")},
        "cells": [{"key": c.key, "model": c.entrant.name, **c.condition, "repeat": c.repeat} for c in cells],
    }
    folder, done = None if run.out is None else Path(run.out).expanduser(), {}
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
        run_jobs(run_cell, setup, waiting, thread_count(run.jobs), run.client), f"{kind} study", len(waiting)
    ):
        done[key] = result
        if folder:
            write_text(folder / "cells" / f"{key}.json", json.dumps(result))
    study = Study(manifest, done, folder)
    for model, failures in study.failures.groupby("model", sort=False):
        warn(f"{model} failed in {len(failures)} cells: {failures['error'].iloc[0]}")
    if folder:
        study.save(folder)
    return study
