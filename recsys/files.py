"""Writing files so that a failure, or a kill, leaves the earlier one whole."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from recsys.errors import InputError

StrPath = str | os.PathLike[str]


def require_writable(path: StrPath, inputs: Iterable[StrPath | None] = ()) -> None:
    """Refuse, before any work, an output that has no folder or that would destroy an input."""
    path = Path(path).expanduser()
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    for source in (Path(source).expanduser() for source in inputs if source is not None):
        members = source.rglob("*") if source.is_dir() and path.exists() else [source]
        if path.exists() and any(member.exists() and member.samefile(path) for member in members):
            raise InputError(f"cannot write {path}: it is also an input; choose another path")


@contextmanager
def replacing(path: StrPath) -> Iterator[IO[bytes]]:
    """A binary file that takes the place of `path`, and its permissions, once it is complete."""
    require_writable(path)
    path = Path(path).expanduser()
    if path.exists() and not path.is_file():  # a pipe or a device, such as /dev/stdout
        with path.open("wb") as file:
            yield file
        return
    path = path.resolve()
    scratch = path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        with scratch.open("xb") as file:
            if path.exists():
                shutil.copymode(path, scratch)
            yield file
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:
        if error.filename is None or error.filename == str(scratch):
            error.filename = str(path)
        raise
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: StrPath, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())
