"""Telling a file's format from its first bytes, since names often lie, and naming those that cannot be read."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from recsys.errors import InputError
from recsys.io import text

WORKBOOK_ENDINGS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

_START_BYTES = 512
_PARQUET = b"PAR1\x15"  # the second part starts the header of the first page
_WORKBOOKS = (b"\xd0\xcf\x11\xe0", b"PK\x03\x04")  # .xls, and the later formats
_CONTROL_BYTES = re.compile(rb"[\x00-\x08\x0e-\x19]")
_MAX_CONTROL_BYTES = 4  # kinds of them in text, where one may be a separator
_UTF_16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)

_SPARSE_ENDINGS = {
    ".libfm": "libfm",
    ".svm": "libfm",
    ".svmlight": "libfm",
    ".libsvm": "libfm",
    ".ffm": "libffm",
    ".libffm": "libffm",
}
_NUMBER = r"[-+.\deE]+"
_NEXT_FEATURE_OR_END = r"(\s+\d+:|\s*$)"
_LINE_STARTS = {
    "libfm": re.compile(rf"\s*({_NUMBER}\s+)?(qid:\d+\s+)?\d+:{_NUMBER}{_NEXT_FEATURE_OR_END}"),
    "libffm": re.compile(rf"\s*({_NUMBER}\s+)?\d+:\d+:{_NUMBER}{_NEXT_FEATURE_OR_END}"),
}
_FEATURELESS_LINE = re.compile(r"\s*+[-+.\d]*+\s*+")

_EXPORT = "export the table as CSV, Parquet or JSON lines"
_UNPACK = "unpack it first"
_MARKUP = rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|head|meta|table)[\s>]"


class _Foreign(NamedTuple):
    """A format that is not read. Either its start or its ending gives it away."""

    name: str
    start: bytes | None  # a pattern
    endings: tuple[str, ...] = ()
    remedy: str = _EXPORT


_FOREIGN = (
    _Foreign("a PDF document", rb"%PDF-", (".pdf",)),
    _Foreign("a text document or a presentation", rb"\{\\rtf", (".doc", ".docx", ".odt", ".pptx", ".rtf")),
    _Foreign("an Apple Numbers file", None, (".numbers",)),
    _Foreign("HTML or XML", _MARKUP, (".html", ".htm", ".xml")),
    _Foreign("YAML or TOML", None, (".yaml", ".yml", ".toml")),
    _Foreign("an SQLite database", rb"SQLite format 3\0", (".sqlite", ".sqlite3")),
    _Foreign("a DuckDB or Access database", rb"(?s).{8}DUCK\W\0|\0\x01\0\0Standard ", (".duckdb", ".mdb", ".accdb")),
    _Foreign("an SQL dump", None, (".sql",)),
    _Foreign("a Python pickle, which can run code when opened", rb"\x80[\x02-\x05]", (".pkl", ".pickle", ".joblib")),
    _Foreign("a NumPy or SciPy file", rb"\x93NUMPY", (".npy", ".npz"), "load it in Python, and give it to Dataset"),
    _Foreign("a Matrix Market file", rb"%%MatrixMarket", (".mtx",)),
    _Foreign("an ARFF file", rb"(?i)@relation\s", (".arff",)),
    _Foreign("an Arrow or Feather file", rb"ARROW1\0", (".feather", ".arrow")),
    _Foreign("an Avro or ORC file", rb"Obj\x01", (".avro", ".orc")),
    _Foreign("an HDF5 or MATLAB file", rb"\x89HDF|MATLAB \d\.\d MAT", (".h5", ".hdf5", ".mat")),
    _Foreign("a file of R", None, (".rds", ".rda", ".rdata")),
    _Foreign("a file of SAS, SPSS or Stata", rb"<stata_dta>", (".sas7bdat", ".sav", ".dta")),
    _Foreign("an image", rb"\x89PNG|\xff\xd8\xff|GIF8[79]a", (".png", ".jpg", ".jpeg")),
    _Foreign("a recsys model", None, (".recsys",), "give the file of rows here"),
    _Foreign("a tar archive", rb"(?s).{257}ustar(\0|  \0)", (".tar", ".tgz"), _UNPACK),
    _Foreign("a 7z or RAR archive", rb"7z\xbc\xaf|Rar!\x1a", (".7z", ".rar"), _UNPACK),
    _Foreign("a Zstandard or LZ4 file", rb"\x28\xb5\x2f\xfd|\x04\x22\x4d\x18", (".zst", ".lz4"), _UNPACK),
    _Foreign("packed Parquet", _PARQUET, (), _UNPACK),
)
FOREIGN_ENDINGS = tuple(ending for format in _FOREIGN for ending in format.endings)


def _start(path: Path) -> bytes:
    with text.open_bytes(path) as file:
        return file.read(_START_BYTES)


def starts_as_parquet(path: Path) -> bool:
    """Return whether a file, as it stands, starts as Parquet does."""
    with text.readable(path), path.open("rb") as file:
        return file.read(len(_PARQUET)) == _PARQUET


def is_workbook(path: Path) -> bool:
    """Return whether a file holds a workbook. Many an export that is called .xls is delimited text or HTML."""
    return _start(path).startswith(_WORKBOOKS)


def sparse_format(path: Path) -> str | None:
    """Return "libfm" or "libffm" if a file's name says so."""
    return _SPARSE_ENDINGS.get(text.ending(path))


def without_comments(lines: str) -> Iterator[str]:
    """Yield the lines of sparse text, each up to any comment."""
    return (line.partition("#")[0] for line in lines.split("\n"))


def recognise_sparse(path: Path, encoding: str | None) -> str | None:
    """Return "libfm" or "libffm" if a text file is called so, or if its first line with features looks so."""
    if named := sparse_format(path):
        return named
    lines = without_comments(text.head(path, encoding))
    first = next((line for line in lines if not _FEATURELESS_LINE.fullmatch(line)), "")
    return next((format for format, pattern in _LINE_STARTS.items() if pattern.match(first)), None)


def _foreign_format(path: Path) -> _Foreign | None:
    ending = text.ending(path)
    for format in _FOREIGN:  # before the file is opened, since some of these are zips
        if ending in format.endings:
            return format
    start = _start(path)
    return next((format for format in _FOREIGN if format.start and re.match(format.start, start)), None)


def _is_binary(start: bytes) -> bool:
    if start.startswith((*_WORKBOOKS, *_UTF_16_MARKS)):
        return False
    return len(set(_CONTROL_BYTES.findall(start))) > _MAX_CONTROL_BYTES


def require_known_format(path: Path, encoding: str | None) -> None:
    """Refuse a file that is neither a workbook nor any kind of text that is read, and say what it is."""
    format = _foreign_format(path)
    if format is not None:
        raise InputError(f"{path} is {format.name}; recsys does not read that format as data, so {format.remedy}")
    if encoding is None and _is_binary(_start(path)):
        raise InputError(f"{path} is a binary file of unknown format; {_EXPORT}")
