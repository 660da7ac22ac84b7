"""What a row of the benchmark is, and the data that rows work on."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import recsys
from experiments import list_splits, splits
from experiments.click_logs import ClickFiles, synthetic_split

FILES_VARIABLE = "BENCHMARK_FILES"  # names the folder of the files that entries share


@dataclass(frozen=True)
class Row:
    """One piece of work, for us and for each peer. An entry is a function of what `data` returns; see `peers`."""

    title: str
    data: Callable
    ours: Callable
    peers: dict[str, Callable] = field(default_factory=dict)
    parts: tuple[str, ...] = ("fit",)  # of the work, whose seconds count


class TrainTest(NamedTuple):
    train: recsys.Dataset
    test: recsys.Dataset


def ratings_100k():
    return TrainTest(*splits.ml_100k())


def ratings_1m():
    return TrainTest(*splits.ml_1m())


def file_1m():
    return splits.path("ml-1m/ratings.dat")


def likes_1m():
    return list_splits.every_fifth_row("ml-1m", sides=False)


def tags():
    return TrainTest(*splits.lastfm())


def _click_files(name, make_split):
    """Return the files of some click data, which are written the first time."""
    folder = Path(os.environ[FILES_VARIABLE], name)
    files = ClickFiles.within(folder)
    if not folder.exists():
        folder.mkdir()
        files.write(*make_split())
    return files


def frappe():
    return _click_files("frappe", splits.full_frappe)


def small_log():
    return _click_files("small", lambda: synthetic_split(200_000))


def large_log():
    return _click_files("large", lambda: synthetic_split(2_000_000))
