"""Zips that hold a data set's folder, rather than one file."""

from __future__ import annotations

import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from recsys.errors import InputError
from recsys.io import text


def members(path: Path) -> list[str]:
    """Return the files in a zip. Any other path has none."""
    if not path.is_file() or text.packing(path) != ".zip":
        return []
    with text.readable(path), zipfile.ZipFile(path) as archive:
        return [member.filename for member in text.files_of(archive, path)]


def matching(names: list[str], patterns: Sequence[str]) -> list[str]:
    """Return the members that are called like any of the patterns, in whichever folder."""
    return [name for name in names if any(map(PurePosixPath(name).match, patterns))]


@contextmanager
def extracted(path: Path, names: list[str]) -> Iterator[Path]:
    """Yield a temporary folder with these members. An error about one of them gives its place in the zip."""
    with tempfile.TemporaryDirectory() as scratch:
        with text.readable(path), zipfile.ZipFile(path) as archive:
            folders = {Path(archive.extract(name, scratch)).parent for name in names}
        if len(folders) > 1:
            raise InputError(f"{path} holds several data sets; unzip it, and give the folder to read")
        try:
            yield folders.pop()
        except InputError as error:
            raise type(error)(str(error).replace(scratch, str(path))) from None
