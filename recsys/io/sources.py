"""From what a caller names to the file that holds the rows, and to its format."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

from recsys.errors import InputError, unknown
from recsys.files import StrPath
from recsys.io import download, layouts, movielens, signatures, text, zips
from recsys.io.tables import container, is_parquet, netflix

FORMATS = ("table", "libfm", "libffm", "criteo", "avazu", "tags", "adjacency")

_USUAL_FILES = (*movielens.RATING_FILES, "ratings.txt", "train.csv", "train.txt")
_TAG_FILES = ("tags.csv", "tags.dat")
_ATOMIC_ROWS = "*.inter"  # RecBole's
_ATOMIC_SIDES = {"users": ".user", "items": ".item"}


class RowsFile(NamedTuple):
    """The file that holds the rows."""

    path: Path
    format: str | None  # None for a table whose layout shows only once it is parsed
    sides: dict[str, Path]  # the tables of "users" and "items" that come with it


def _find_by_name(name: str) -> Path | None:
    """Return the data set of this name under RECSYS_DATA, or else download it if it is MovieLens."""
    if local := download.find_local(name):
        return local
    lowered = name.lower()
    if lowered in download.CHECKSUMS:
        return download.find_local(lowered) or download.download(lowered)
    if lowered.startswith("ml") and not Path(name).suffix:
        raise unknown("data set", name, download.CHECKSUMS)
    return None


def locate(source: StrPath) -> Path:
    """Return the file or folder that a path, or the name of a data set, stands for."""
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"expected a name or a path, but got {type(source).__name__}; for a table, use Dataset")
    path = Path(source).expanduser()
    is_bare_name = path.name == os.fspath(source)
    if is_bare_name and not path.exists():
        return _find_by_name(path.name) or text.existing(path)
    return text.existing(path)


def _tag_file(folder: Path) -> Path:
    found = text.first_existing(folder, (*layouts.HETREC_FILES, *_TAG_FILES))
    return text.existing(found or folder / _TAG_FILES[0])


def _in_folder(folder: Path, format: str | None) -> RowsFile:
    if format == "tags" or text.first_existing(folder, layouts.HETREC_FILES):
        return RowsFile(_tag_file(folder), "tags", sides={})
    if usual := text.first_existing(folder, _USUAL_FILES):
        return RowsFile(usual, format, sides={})
    if netflix.files_in(folder):
        return RowsFile(folder, format, sides={})
    atomic = list(folder.glob(_ATOMIC_ROWS))
    if len(atomic) != 1:
        raise InputError(f"{folder} holds none of {', '.join(_USUAL_FILES)}; give the path of the file to read")
    sides = {side: atomic[0].with_suffix(suffix) for side, suffix in _ATOMIC_SIDES.items()}
    return RowsFile(atomic[0], format, {side: file for side, file in sides.items() if file.exists()})


def _find_rows(path: Path, format: str | None, separator: str | None, encoding: str | None) -> RowsFile:
    is_folder = path.is_dir() and not is_parquet(path)
    found = _in_folder(path, format) if is_folder else RowsFile(path, format, sides={})
    held = container(found.path, encoding)
    if found.format:
        return found
    if layouts.is_tag_file(found.path):
        return found._replace(format="tags")
    if held != "text" or separator is not None:
        return found
    return found._replace(format=signatures.recognise_sparse(found.path, encoding))


def _members_to_extract(path: Path, format: str | None) -> list[str]:
    """Return the files that matter in a zip of a data set's folder. A zip of one file is read as it is."""
    members = zips.members(path)
    if format == "tags" or zips.matching(members, layouts.HETREC_FILES):
        return zips.matching(members, (*layouts.HETREC_FILES, *_TAG_FILES))
    if len(members) < 2:
        return []
    if zips.matching(members, [_ATOMIC_ROWS]):
        return zips.matching(members, [_ATOMIC_ROWS, *(f"*{suffix}" for suffix in _ATOMIC_SIDES.values())])
    return zips.matching(members, (*_USUAL_FILES, *netflix.FILE_PATTERNS))


@contextmanager
def open_rows(path: Path, *, format: str | None, separator: str | None, encoding: str | None) -> Iterator[RowsFile]:
    """Find the rows in a file, a folder or a zip. Unless `format` is given, tell it from the file's name or start."""
    members = _members_to_extract(path, format)
    with zips.extracted(path, members) if members else nullcontext(path) as place:
        yield _find_rows(place, format, separator, encoding)
