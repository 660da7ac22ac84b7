"""JSON lines, and JSON documents that hold one table."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from recsys.errors import InputError
from recsys.io import text
from recsys.io.tables import json_records
from recsys.io.tables.header import NoTableError
from recsys.io.tables.json_records import SAMPLE_RECORDS, NotTabularError, Record
from recsys.io.tables.json_shapes import records_of
from recsys.io.tables.lines import arrow_buffer
from recsys.limits import MAX_FIELDS, MAX_LINE, require_memory

JSON_ENDINGS = (".json", ".jsonl", ".ndjson")

_JSON_START = re.compile(r"""\s*(\[\s*)?\{\s*("[^"\n]*"|u?'[^'\n]*')\s*:""")
_PYTHON_START = re.compile(r"\s*\{u?'")  # Amazon's metadata of 2014 and Steam's reviews are Python's dictionaries
_NEXT_VALUE = re.compile(r"\S")
_SAMPLE_CHUNK_CHARACTERS = 1 << 20
_BYTES_PER_CHARACTER = 10  # of a document, once it is parsed
_PARSING_ERRORS = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)  # the last for deep Python


def is_json(path: Path, start: str) -> bool:
    """Return whether a file that starts with this text is JSON."""
    is_named_so = text.ending(path) in JSON_ENDINGS and ("{" in start or "[" in start)
    return is_named_so or _JSON_START.match(start) is not None


def _reason(error: Exception) -> str:
    return getattr(error, "msg", None) or str(error)


@dataclass(frozen=True)
class _JsonLines:
    """A file with an object on each line."""

    path: Path
    encoding: str | None
    parse: Callable[[str], Any]

    def _records(self, chunk: text.Chunk) -> Iterator[Record]:
        for number, line in enumerate(chunk.text.split("\n"), chunk.first_line):
            if not line or line.isspace():
                continue
            try:
                record = self.parse(line)
            except _PARSING_ERRORS as error:
                raise InputError(f"{self.path}, line {number}: not valid JSON ({_reason(error)})") from None
            if not isinstance(record, dict):
                raise InputError(f"{self.path}, line {number}: not a JSON object, though the first line is one")
            yield record

    @cached_property
    def _sample(self) -> list[Record]:
        chunks = text.chunks(self.path, self.encoding, _SAMPLE_CHUNK_CHARACTERS)
        records = (record for chunk in chunks for record in self._records(chunk))
        return list(islice(records, SAMPLE_RECORDS))

    @cached_property
    def _maps(self) -> frozenset[str]:
        return json_records.free_form_maps(self._sample)

    @cached_property
    def _schema(self) -> pa.Schema | None:
        """The types of the first objects, or None if Arrow cannot parse such objects."""
        if self._maps or self.parse is not json.loads:
            return None
        fields = dict.fromkeys(name for record in self._sample for name in record)
        if len(fields) > MAX_FIELDS:
            return None
        try:
            inferred = pa.array(self._sample).type
        except (pa.ArrowException, OverflowError, UnicodeError):
            return None
        return pa.schema([inferred.field(name) for name in fields])  # some releases of Arrow sort them

    def _parsed_by_arrow(self, chunk: text.Chunk) -> pa.Table | None:
        """Return a chunk's objects, or None unless they all have the fields and the types of the first ones.

        Left to infer types, Arrow would round large ids, turn text into dates, and make a column of every key.
        """
        import pyarrow.json

        has_null_line = "\nnull" in chunk.text or chunk.text.startswith("null")  # which Arrow may take for a row
        if self._schema is None or has_null_line:
            return None
        content = arrow_buffer(chunk.text)
        try:
            return pyarrow.json.read_json(
                pa.BufferReader(content),
                pyarrow.json.ReadOptions(block_size=len(content), use_threads=False),
                pyarrow.json.ParseOptions(explicit_schema=self._schema, unexpected_field_behavior="error"),
            )
        except pa.ArrowException:
            return None

    def _frame(self, chunk: text.Chunk) -> pd.DataFrame:
        table = self._parsed_by_arrow(chunk)
        if table is not None:
            return json_records.of_arrow(table)
        return json_records.of_records(list(self._records(chunk)), self._maps)

    def _frames(self, size: int | None) -> Iterator[pd.DataFrame]:
        return map(self._frame, text.chunks(self.path, self.encoding, size))

    def read(self, size: int | None) -> Iterator[pd.DataFrame]:
        """Yield the rows in frames that each come from about `size` bytes of text, or else in one frame."""
        if not size:
            yield json_records.joined(list(self._frames(None)))
            return
        # A field may first occur anywhere, and every frame must have the same columns.
        names = json_records.field_names(self._frames(size))
        for frame in self._frames(size):
            if len(frame):
                yield json_records.joined([frame]).reindex(columns=names)


def _line_parser(path: Path, encoding: str | None) -> Callable[[str], Any] | None:
    """Return what parses a line, if the first is a whole object and either has company or is Python's."""
    with text.open_text(path, encoding) as file:
        lines = (line for line in iter(lambda: file.readline(MAX_LINE), "") if line.strip())
        first = next(lines, "").strip()
        has_more = next(lines, None) is not None
    if _PYTHON_START.match(first):
        return ast.literal_eval
    is_object = first.startswith("{") and first.endswith("}")
    return json.loads if is_object and has_more else None


def _values(path: Path, encoding: str | None) -> list[Any]:
    """Return the values of a whole file. There are several if it has objects that each span lines."""
    pieces = []
    with text.open_text(path, encoding) as file:
        while piece := file.read(text.CHUNK_CHARACTERS):
            pieces.append(piece)
            size = len(pieces) * text.CHUNK_CHARACTERS * _BYTES_PER_CHARACTER
            require_memory(size, f"the JSON document {path}", "save it as JSON lines, which can be streamed")
    document = text.Chunk(1, "".join(pieces))
    decoder = json.JSONDecoder()
    values = []
    end = 0
    while found := _NEXT_VALUE.search(document.text, end):
        start = found.start()
        try:
            value, end = decoder.raw_decode(document.text, start)
        except _PARSING_ERRORS as error:
            raise document.fault(path, getattr(error, "pos", start), f"not valid JSON ({_reason(error)})") from None
        values.append(value)
    return values


def _read_document(path: Path, encoding: str | None) -> pd.DataFrame:
    values = _values(path, encoding)
    document = values[0] if len(values) == 1 else values
    if not document:
        raise NoTableError(f"{path} holds no table")
    records = records_of(document)
    maps = json_records.free_form_maps(records[:SAMPLE_RECORDS])
    return json_records.joined([json_records.of_records(records, maps)])


def read_json(path: Path, size: int | None, encoding: str | None) -> Iterator[pd.DataFrame]:
    """Yield JSON lines in frames from about `size` bytes of text each, or else in one, as a document always is."""
    parse = _line_parser(path, encoding)
    try:
        if parse is None:
            yield _read_document(path, encoding)
        else:
            yield from _JsonLines(path, encoding, parse).read(size)
    except (NotTabularError, RecursionError) as error:
        raise InputError(f"cannot read {path} as a table: {error}") from None
