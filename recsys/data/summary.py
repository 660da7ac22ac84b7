"""What a dataset holds, for people."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from recsys.data import splits
from recsys.data.ids import Vocabulary
from recsys.data.rows import Rows
from recsys.data.scale import Scale
from recsys.data.schema import Schema
from recsys.display import counted
from recsys.io import cells

_HEADLINE_COLUMNS = 8


def _counts(data: Rows) -> dict[str, int]:
    """Count the rows, and whichever of users, items, tags and sparse features they have."""
    counts = {"rows": len(data)}
    for role in ("user", "item", "tag"):
        if role in data.schema.roles and role in data.frame:
            counts[f"{role}s"] = len(Vocabulary.learn(data.frame[role])[0])
    if data.matrix is not None:
        counts["features"] = int(np.count_nonzero(data.matrix.counts))
    return counts


def sizes(data: Rows) -> str:
    """Return the counts in words, such as "500 rows, 50 users, 40 items"."""
    return ", ".join(counted(count, what.removesuffix("s")) for what, count in _counts(data).items())


def headline(data: Rows) -> str:
    """Return one line with the data's name, its counts and its first feature columns."""
    line = f"{data.name}: {sizes(data)}"
    columns = data.feature_columns
    if columns:
        line += ", with " + ", ".join(columns[:_HEADLINE_COLUMNS])
    if len(columns) > _HEADLINE_COLUMNS:
        line += f" and {len(columns) - _HEADLINE_COLUMNS} more"
    if data.dropped:
        line += f" ({counted(sum(data.dropped.values()), 'row')} dropped)"
    return line


def _describe_pairs(data: Rows, possible_pairs: int) -> dict[str, Any]:
    pairs = int(splits.units(data, "pair").max()) + 1
    return {"density": pairs / possible_pairs, "repeated_pairs": len(data) - pairs}


def _describe_target(data: Rows) -> dict[str, Any]:
    scale = Scale.of(data.y, data.schema)
    return {
        "target": "binary" if data.schema.binary else "rating",
        "mean": float(data.y.mean()),
        "scale": [scale.low, scale.high],
        "levels": None if scale.levels is None else scale.levels.tolist(),
    }


def _period(seconds: np.ndarray) -> str:
    first = np.datetime64(int(np.nanmin(seconds)), "s")
    last = np.datetime64(int(np.nanmax(seconds)), "s")
    return f"{first} to {last}"


def _count_values(column: pd.Series, kind: str, reading: cells.Reading) -> dict[str, int]:
    if kind == "multi":
        column = cells.items_of(reading.lists(column)).items
    elif cells.has_lists(column):
        column = column.map(str)
    codes, values = cells.texts(column)
    return {"distinct": len(values), "missing": int((codes < 0).sum())}


def _read_as(reading: cells.Reading) -> dict[str, str]:
    return {"read_as": str(reading)} if str(reading) else {}


def _describe_roles(schema: Schema) -> list[dict[str, Any]]:
    described = []
    for role, name in schema.roles.items():
        spelling = _read_as(schema.role_reading(role)) if role in ("target", "time", "weight") else {}
        described.append({"table": "rows", "column": name, "use": role} | spelling)
    return described


def _describe_columns(data: Rows) -> list[dict[str, Any]]:
    """List each column that is in use, with its table, its role or kind, and how it is spelt."""
    schema = data.schema
    columns = _describe_roles(schema)
    for table, kinds in schema.features.items():
        frame = data.frame if table == "context" else data.side(table)
        title = "rows" if table == "context" else f"{table}s"
        if table in schema.keys:
            columns.append({"table": title, "column": schema.keys[table], "use": "key"})
        for name, kind in kinds.items():
            assert frame is not None
            reading = schema.reading(table, name)
            spelling = {} if kind in ("category", "label") else _read_as(reading)
            counts = _count_values(frame[name], kind, reading)
            columns.append({"table": title, "column": name, "use": kind} | counts | spelling)
    return columns


def describe(data: Rows) -> dict[str, Any]:
    """Return the summary that `Dataset.describe` documents."""
    counts = _counts(data)
    summary: dict[str, Any] = {"name": data.name, "task": data.schema.task.value, **counts}
    if data.dropped:
        summary["dropped"] = dict(data.dropped)
    if data.has_pairs and len(data):
        summary |= _describe_pairs(data, possible_pairs=counts["users"] * counts["items"])
    if "target" in data.schema.roles and len(data):
        summary |= _describe_target(data)
    seconds = data.seconds
    if seconds is not None and not np.isnan(seconds).all():
        summary["period"] = _period(seconds)
    summary["columns"] = _describe_columns(data)
    summary["left_out"] = dict(data.schema.left_out)
    return summary
