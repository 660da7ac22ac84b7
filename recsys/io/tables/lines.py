"""Handing the lines of a chunk to Arrow."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.io import text


class Lines(NamedTuple):
    """The lines of a chunk that are not blank."""

    texts: pa.Array
    numbers: np.ndarray  # (lines,) in the file, counted from 1


def filled_lines(chunk: text.Chunk) -> Lines:
    """Return a chunk's lines, without the spaces and separators that a spreadsheet pads them with."""
    lines = pc.split_pattern(pa.array([chunk.text], pa.string()), "\n").flatten()
    lines = pc.utf8_ltrim(pc.utf8_rtrim(lines, " \t,;"), " ")
    positions = np.flatnonzero(pc.binary_length(lines).to_numpy())
    return Lines(lines.take(positions), chunk.first_line + positions)


def arrow_buffer(lines: str) -> pa.Buffer:
    """Return text as bytes that Arrow owns.

    Its threads must never hold a Python object: one that outlives the interpreter aborts it.
    """
    stream = pa.BufferOutputStream()
    stream.write(lines.encode() + b"\n")
    return stream.getvalue()
