"""Public logs whose columns have a known meaning: Criteo's and Avazu's clicks, and tag files.

A layout that can be read a chunk at a time is one function, with its entry in `_DESCRIBERS`.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from recsys.errors import InputError
from recsys.io import cells, text
from recsys.io.tables import read_table

_CRITEO_COUNTS = [f"I{number}" for number in range(1, 14)]
_CRITEO_CATEGORIES = [f"C{number}" for number in range(1, 27)]
_CRITEO_FEATURES = [*_CRITEO_COUNTS, *_CRITEO_CATEGORIES]
_CRITEO_NAMES = {len(names): names for names in (["click", *_CRITEO_FEATURES], _CRITEO_FEATURES)}  # by width
_AVAZU_HALLMARKS = {"hour", "banner_pos", "site_id", "device_ip"}
HETREC_FILES = ("user_taggedartists.dat", "user_taggedmovies.dat", "user_taggedbookmarks.dat")
_MOVIELENS_10M_TAGS = {
    "separator": "::",
    "header": False,
    "quoted": False,
    "names": ["user", "item", "tag", "timestamp"],
}
_SAMPLE_ROWS = 100


class Described(NamedTuple):
    """A table, and what its layout says about it."""

    frame: pd.DataFrame
    options: dict[str, Any]  # arguments of `Dataset`, which the caller's own override


def _is_criteo(frame: pd.DataFrame) -> bool:
    """Return whether a table has no header, Criteo's width, and 32-bit hashes for its categories."""
    if frame.shape[1] not in _CRITEO_NAMES or frame.columns[0] != 0:
        return False
    sample = frame.iloc[:_SAMPLE_ROWS, -len(_CRITEO_CATEGORIES) :]
    categories = pd.Series(sample.to_numpy(object).ravel(), dtype=object).dropna().astype("str")
    return len(categories) > 0 and categories.str.fullmatch("[0-9a-f]{8}").all()


def recognise(frame: pd.DataFrame) -> str:
    """Return the name of a table's layout, which is "table" unless it is a known one."""
    if set(frame.columns) >= _AVAZU_HALLMARKS:
        return "avazu"
    if _is_criteo(frame):
        return "criteo"
    return "table"


def _describe_criteo(frame: pd.DataFrame) -> Described:
    """Name Criteo's columns: 13 counts and 26 categories, after a label unless it is the test file."""
    width = frame.shape[1]
    if width not in _CRITEO_NAMES:
        raise InputError(f"a Criteo file has 40 columns, or 39 without labels, but this has {width}")
    types = dict.fromkeys(_CRITEO_COUNTS, "number") | dict.fromkeys(_CRITEO_CATEGORIES, "category")
    return Described(frame.set_axis(_CRITEO_NAMES[width], axis=1), {"types": types})


def _describe_avazu(frame: pd.DataFrame) -> Described:
    """Type Avazu's columns: a row id, a click, the hour as YYMMDDHH, and categories."""
    if "hour" not in frame:
        raise InputError("an Avazu file has a header, with a column called 'hour'")
    seconds = cells.seconds(cells.as_text(frame["hour"]) + "00", "%y%m%d%H%M")
    frame = frame.assign(hour=pd.to_datetime(seconds, unit="s"))
    types = {name: "label" if name == "id" else "category" for name in frame if name not in ("click", "hour")}
    return Described(frame, {"time": "hour", "types": types})


_DESCRIBERS = {"criteo": _describe_criteo, "avazu": _describe_avazu}


def describe(frame: pd.DataFrame, layout: str) -> Described:
    """Return a table with the names and types that its layout gives it. A plain table is left as it is."""
    if layout in _DESCRIBERS:
        return _DESCRIBERS[layout](frame)
    return Described(frame, {})


def is_tag_file(path: Path) -> bool:
    """Return whether a file is named like HetRec's triples or MovieLens 10M's."""
    return path.name.startswith("user_tagged") or text.unpacked_name(path) == "tags.dat"


def _hetrec_words(tag_ids: pd.Series, glossary: Path) -> np.ndarray:
    """Return each tag's words from HetRec's list of them. A tag that is not listed keeps its number."""
    listed = read_table(glossary, encoding="latin-1", separator="\t", quoted=False, header=True).dropna().astype("str")
    words_by_id = dict(zip(listed.iloc[:, 0], listed.iloc[:, -1], strict=True))
    ids = cells.as_text(tag_ids)
    words = ids.map(words_by_id)
    return np.where(words.isna(), ids, words)


def read_tags(path: Path, reading: dict[str, Any]) -> Described:
    """Read the (user, item, tag) triples of a HetRec or MovieLens tag file, with the options of `read_table`."""
    if text.unpacked_name(path) == "tags.dat":
        return Described(read_table(path, **_MOVIELENS_10M_TAGS | reading), {})
    frame = read_table(path, **reading)
    if "tagID" not in frame:
        return Described(frame, {})
    glossary = path.with_name("tags.dat")
    if glossary.exists():
        frame = frame.assign(tagID=_hetrec_words(frame["tagID"], glossary))
    return Described(frame, {"item": "bookmarkID"} if "bookmarkID" in frame.columns[1:2] else {})
