"""Running a study's cells, and recording each so that a killed study can resume."""

from __future__ import annotations

import hashlib
import json
import platform
from dataclasses import dataclass
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any

from recsys.data.dataset import Dataset
from recsys.display import counted
from recsys.encoding.leaks import ClickSample, refuse_leaks
from recsys.errors import InputError, warn
from recsys.evaluation.capabilities import is_recsys_model, refuses_weights, uses_features
from recsys.evaluation.defaults import WHOLE_LIST_MEASURES, reported_measures, require_measure
from recsys.evaluation.jobs import run_jobs
from recsys.evaluation.specs import ModelSpec
from recsys.evaluation.tuning import require_tunable
from recsys.files import StrPath
from recsys.limits import require_memory
from recsys.models.list_model import require_order
from recsys.parallel import thread_count
from recsys.progress import track
from recsys.studies.cells import Cell, Setup, run_cell
from recsys.studies.designs.base import Design
from recsys.studies.folder import FORMAT, Manifest, claimed, has_failed, read_cells, write_cell
from recsys.studies.outputs import write_outputs
from recsys.studies.results import Study
from recsys.version import __version__

# The latest release to change what a cell computes. It is part of every key, so raise it with any such change:
# a resumed study then runs its stored cells again, instead of mixing them with new ones.
_RESULTS_SINCE = "0.2.0"
_KEY_DIGITS = 20
_BYTES_PER_CELL = 4000  # at least, for its entry in the manifest and its result


def _require_whole(name: str, value: Any, *, low: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or value < low:
        raise InputError(f"{name} must be a whole number from {low}, not {value!r}")


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """How a study of any kind is run. `recsys.studies.sparsity` describes the fields."""

    repeats: int
    seed: int
    tune: int
    metric: str | None = None
    top: int | None = None  # settled: None only if it is predictions that are measured
    order: str = "best"
    out: StrPath | None
    jobs: int | None
    client: Any

    def __post_init__(self) -> None:
        _require_whole("repeats", self.repeats, low=1)
        _require_whole("seed", self.seed, low=0)
        _require_whole("tune", self.tune, low=0)
        require_order(self.order)
        if self.jobs is not None:
            _require_whole("jobs", self.jobs, low=1)


def _check_model(spec: ModelSpec, data: Dataset, options: RunOptions) -> None:
    """Refuse a model that the study cannot use, and warn of its ignored settings, since cells are silent."""
    if refuses_weights(spec.model, data):
        raise InputError(f"{spec.name} cannot use weights that differ; leave out the weight option")
    if uses_features(spec.model, undeclared=False):
        refuse_leaks(ClickSample.of(spec.view(data)), data.schema)
    if options.tune:
        require_tunable(spec.build())
    if is_recsys_model(spec.model):
        for name, cause in spec.model.ignored_settings().items():
            warn(f"in {spec.name}, {name} has no effect with {cause}={getattr(spec.model, cause)!r}")


def _cells(identity: dict[str, Any], design: Design, specs: list[ModelSpec], repeats: int) -> list[Cell]:
    cells = []
    for spec in specs:
        described = spec.describe()
        for condition, repeat in product(design.conditions, range(repeats)):
            text = json.dumps([identity, FORMAT, _RESULTS_SINCE, described, condition, repeat], sort_keys=True)
            key = hashlib.sha256(text.encode()).hexdigest()[:_KEY_DIGITS]
            cells.append(Cell(key=key, spec=spec, condition=condition, repeat=repeat))
    return cells


def _versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("numpy", "pandas", "numba")}
    return {"recsys": __version__, "python": platform.python_version(), **libraries}


def _run_cells(cells: list[Cell], setup: Setup, manifest: Manifest, folder: Path | None, options: RunOptions) -> Study:
    """Run the cells that the folder, if there is one, has no good result of, and record each there."""
    stored = {} if folder is None else read_cells(folder, manifest)
    results = {key: result for key, result in stored.items() if not has_failed(result)}

    # The last models and conditions tend to be the slowest, and starting with them leaves no straggler.
    # Variants that come to the same thing share a key, and run once.
    waiting = list({cell.key: cell for cell in reversed(cells) if cell.key not in results}.values())
    finished = run_jobs(run_cell, setup, waiting, processes=thread_count(options.jobs), client=options.client)
    for key, result in track(finished, f"{manifest['kind']} study", len(waiting)):
        results[key] = result
        if folder is not None:
            write_cell(folder, key, result)

    study = Study(manifest, results, folder)
    for model, failures in study.failures.groupby("model", sort=False):
        warn(f"{model} failed in {counted(len(failures), 'cell')}: {failures['error'].iloc[0]}")
    return study


def run_study(
    kind: str, data: Dataset, design: Design, specs: list[ModelSpec], settings: dict[str, Any], options: RunOptions
) -> Study:
    """Run each model under each of the design's conditions, and write the study's files if it has a folder.

    `settings` must hold all that the cells depend on, beside the data, the models, the conditions and `options`.
    """
    if options.top is None:
        _ = data.y  # refuses rows that have no target
    measures = reported_measures(data.schema, by_lists=options.top is not None)
    metric = options.metric or measures[0]
    require_measure(metric, measures)
    if options.tune and metric in WHOLE_LIST_MEASURES:
        raise InputError(
            f"models cannot be tuned by {metric}; name a metric such as ndcg, and {metric} is measured too"
        )
    for spec in specs:
        _check_model(spec, data, options)
    cell_count = len(specs) * len(design.conditions) * options.repeats
    require_memory(_BYTES_PER_CELL * cell_count, f"a study of {cell_count:,} cells", "lower repeats")

    if options.top is not None:
        settings = settings | {"top": options.top, "order": options.order}
    if options.tune and metric != measures[0]:  # otherwise the cells serve every measure alike
        settings = settings | {"tuned_by": metric}
    # A round trip through JSON makes the settings equal to those that are read back from a folder.
    settings = json.loads(json.dumps({"seed": options.seed, **settings, "tune": options.tune}))
    identity = {"kind": kind, "fingerprint": data.fingerprint(), "settings": settings}
    cells = _cells(identity, design, specs, options.repeats)
    manifest = {
        "format": FORMAT,
        **identity,
        "data": str(data),
        "features": data.feature_columns,
        "repeats": options.repeats,
        "metrics": list(dict.fromkeys([metric, *measures])),
        "models": {spec.name: spec.describe() for spec in specs},
        "versions": _versions(),
        "cells": [
            {"key": cell.key, "model": cell.spec.name, **cell.condition, "repeat": cell.repeat} for cell in cells
        ],
    }
    setup = Setup(
        design=design,
        metric=metric,
        top=options.top,
        order=options.order,
        trials=options.tune,
        traced=kind == "solvers",
    )
    if options.out is None:
        return _run_cells(cells, setup, manifest, None, options)
    folder = Path(options.out).expanduser()
    with claimed(folder, manifest):
        study = _run_cells(cells, setup, manifest, folder, options)
        write_outputs(study, folder)
    return study
