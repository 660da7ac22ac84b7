"""Text files, plain or compressed, read a chunk of whole lines at a time."""

from __future__ import annotations

import bz2
import codecs
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

from recsys.errors import InputError
from recsys.files import StrPath
from recsys.limits import MAX_LINE

CHUNK_CHARACTERS = 1 << 24
OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
DAMAGE = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError, OSError)

_HEAD_CHARACTERS = 1 << 15
_MAX_LINES_TO_CLOSE_QUOTE = 998  # beyond which the quote is taken to be stray
_ZIP_ENCRYPTED = 0x1  # among a member's flags
_SIGNATURE_BYTES = 10
_PACKINGS = {  # how a file starts, by its usual ending
    ".gz": rb"\x1f\x8b",
    ".bz2": rb"BZh[1-9](1AY&SY|\x17rE8P)",
    ".xz": rb"\xfd7zXZ\x00",
    ".zip": rb"PK(\x03\x04|\x05\x06)",
}
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}  # of .xlsx, .xlsb and .ods, which are zips


class EncodingError(InputError):
    """A file is not text in the expected encoding."""


class Chunk(NamedTuple):
    """Consecutive whole lines of a file."""

    first_line: int  # counted from 1
    text: str

    def line_at(self, position: int) -> int:
        """Return the number of the line that holds this character, or of the first line if `position` is -1."""
        return self.first_line + self.text.count("\n", 0, max(position, 0))

    def fault(self, path: Path, position: int, problem: str) -> InputError:
        """Return the error for a problem at this character."""
        return InputError(f"{path}, line {self.line_at(position)}: {problem}")

    def after_line(self, line: int) -> Chunk:
        """Return the part of the chunk that follows this line of the file."""
        dropped = line - self.first_line + 1
        if dropped <= 0:
            return self
        pieces = self.text.split("\n", dropped)
        return Chunk(line + 1, pieces[dropped] if len(pieces) > dropped else "")


def existing(path: StrPath) -> Path:
    """Return the path of a file or a folder, with any ~ expanded, and refuse anything else."""
    path = Path(path).expanduser()
    if not path.exists():
        raise InputError(f"no such file: {path}")
    if not path.is_file() and not path.is_dir():
        raise InputError(f"{path} is a pipe or a device; save its contents to a file first")
    return path


def first_existing(folder: Path, names: tuple[str, ...]) -> Path | None:
    """Return the path of the first of these names that the folder holds."""
    return next((folder / name for name in names if (folder / name).exists()), None)


def unpacked_name(path: Path) -> str:
    """Return a file's name without the suffix of any compression."""
    return path.stem if path.suffix.lower() in OPENERS else path.name


def ending(path: Path) -> str:
    """Return a file's suffix in lower case, beneath any compression: ".csv" for `ratings.CSV.gz`."""
    return Path(unpacked_name(path)).suffix.lower()


@contextmanager
def readable(path: Path) -> Iterator[None]:
    """Report a damaged or unreadable file by name."""
    try:
        yield
    except DAMAGE as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def packing(path: Path) -> str | None:
    """Return ".gz", ".bz2", ".xz" or ".zip" if a file is packed so, whatever it is called. A workbook is not."""
    with readable(path), path.open("rb") as file:
        start = file.read(_SIGNATURE_BYTES)
        found = next((suffix for suffix, signature in _PACKINGS.items() if re.match(signature, start)), None)
        if found == ".zip" and _WORKBOOK_PARTS.intersection(zipfile.ZipFile(file).namelist()):
            return None
    return found


def files_of(archive: zipfile.ZipFile, path: Path) -> list[zipfile.ZipInfo]:
    """Return the files in a zip, apart from those that macOS adds."""
    files = [member for member in archive.infolist() if not member.is_dir()]
    if any(member.flag_bits & _ZIP_ENCRYPTED for member in files):
        raise InputError(f"{path} is encrypted; unzip it first")
    return [member for member in files if not member.filename.startswith("__MACOSX/")]


def _only_member(archive: zipfile.ZipFile, path: Path) -> zipfile.ZipInfo:
    members = files_of(archive, path)
    if len(members) != 1:
        listed = ", ".join(member.filename for member in members[:5])
        raise InputError(f"{path} holds {len(members)} files ({listed}); unzip it, and give the one to read")
    return members[0]


def _codec(encoding: str | None) -> str:
    """Return the codec that reads this encoding. That of UTF-8 drops a byte order mark."""
    try:
        codec = codecs.lookup(encoding or "utf-8").name
        "".encode(codec)  # fails for a codec that is not for text, such as "hex"
    except LookupError:
        raise InputError(f"unknown encoding {encoding!r}") from None
    return "utf-8-sig" if codec == "utf-8" else codec


def _not_text(path: Path, encoding: str | None, advice: str) -> EncodingError:
    return EncodingError(f"{path} is not {encoding or 'UTF-8'} text; if it is text, set encoding {advice}")


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Open a file for reading, and unpack it if it is packed."""
    packed = packing(path)
    with readable(path), ExitStack() as stack:
        if packed == ".zip":
            archive = stack.enter_context(zipfile.ZipFile(path))
            yield stack.enter_context(archive.open(_only_member(archive, path)))
        else:
            opener = OPENERS[packed] if packed else open
            yield stack.enter_context(opener(path, "rb"))


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[IO[str]]:
    """Open a text file for reading, and unpack it if it is packed."""
    codec = _codec(encoding)
    with open_bytes(path) as raw, io.TextIOWrapper(raw, codec) as file:
        try:
            yield file
        except UnicodeError:
            raise _not_text(path, encoding, "(Windows saves 'cp1252' or 'utf-16')") from None


def has_unpaired_quote(text: str) -> bool:
    """Return whether a text has an odd number of double quotes."""
    return text.count('"') % 2 == 1


def _rest_of_quoted_cell(file: IO[str], ends_in_quotes: Callable[[str], bool]) -> str:
    """Read lines until one closes the quote that is open."""
    lines = []
    for _ in range(_MAX_LINES_TO_CLOSE_QUOTE):
        line = file.readline(MAX_LINE)
        lines.append(line)
        if not line or not ends_in_quotes('"' + line):
            break
    return "".join(lines)


def chunks(
    path: Path,
    encoding: str | None = None,
    size: int | None = None,
    ends_in_quotes: Callable[[str], bool] | None = None,
) -> Iterator[Chunk]:
    """Yield a file in chunks of about `size` characters. None ends within a line, or where `ends_in_quotes`."""
    with open_text(path, encoding) as file:
        line = 1
        while text := file.read(size or CHUNK_CHARACTERS):
            start_of_last_line = text.rfind("\n") + 1
            text += file.readline(MAX_LINE + 1)
            if len(text) - start_of_last_line - text.endswith("\n") > MAX_LINE:
                problem = f"longer than the limit of {MAX_LINE >> 20} MiB"
                raise Chunk(line, text).fault(path, start_of_last_line, problem)
            if ends_in_quotes and ends_in_quotes(text):
                text += _rest_of_quoted_cell(file, ends_in_quotes)
            yield Chunk(line, text)
            line += text.count("\n")


def start(path: Path, encoding: str | None) -> str:
    """Return the first characters of a file, however long its lines are."""
    with open_text(path, encoding) as file:
        characters = file.read(_HEAD_CHARACTERS)
    if "\0" in characters:
        raise _not_text(path, encoding, "to 'utf-16'")
    return characters


def head(path: Path, encoding: str | None = None) -> str:
    """Return the first lines of a file, which are enough to tell its layout."""
    first = next(chunks(path, encoding, _HEAD_CHARACTERS, has_unpaired_quote), None)
    return "" if first is None else first.text
