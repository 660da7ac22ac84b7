"""Finding the rows in a JSON document, which may hold a table in several shapes."""

from __future__ import annotations

from typing import Any

from recsys.io.tables.header import count_role_names
from recsys.io.tables.json_records import NotTabularError, Record


def _is_array_of(values: Any, kind: type) -> bool:
    return isinstance(values, list) and len(values) > 0 and all(isinstance(value, kind) for value in values)


def _named(names: Any, rows: Any) -> list[Record]:
    """Return arrays of cells as objects."""
    for number, row in enumerate(rows, 1):
        if len(row) != len(names):
            raise NotTabularError(f"row {number} has {len(row)} cells, where the table has {len(names)}")
    return [dict(zip(names, row, strict=True)) for row in rows]


def _records_of_array(array: list[Any]) -> list[Record]:
    """Return the rows of an array of objects, of arrays beneath any header, or of single values."""
    if _is_array_of(array, dict):
        return array
    if any(isinstance(value, dict) for value in array):
        raise NotTabularError("its array mixes objects with other values")
    rows = [value if isinstance(value, list) else [value] for value in array]
    if len(rows[0]) > 1 and _is_array_of(rows[0], str) and count_role_names(rows[0]):
        return _named(rows[0], rows[1:])
    return _named(range(len(rows[0])), rows)


def _records_of_object(document: Record) -> list[Record]:
    """Return the rows of an object, in any of the forms that pandas writes or that an API wraps them in."""
    values = list(document.values())
    if isinstance(document.get("columns"), list) and _is_array_of(document.get("data"), list):
        return _named(document["columns"], document["data"])
    plain_fields = [name for name, value in document.items() if not isinstance(value, list | dict)]
    arrays = [name for name, value in document.items() if _is_array_of(value, dict)]
    if arrays and count_role_names(plain_fields) < 2:
        if len(arrays) > 1:
            raise NotTabularError(f"it holds several ({', '.join(arrays)}); save each in a file of its own")
        return document[arrays[0]]
    if plain_fields:
        return [document]
    if _is_array_of(values, list) and len(set(map(len, values))) == 1:
        return _named(document, list(zip(*values, strict=True)))
    if _is_array_of(values, dict):
        if all(row.keys() == values[0].keys() for row in values) and count_role_names(list(document)):
            return [{name: column[row] for name, column in document.items()} for row in values[0]]
        if not any(map(str.isdigit, values[0])):
            return [{"id": key} | record for key, record in document.items()]
    raise NotTabularError("its keys are not the names of columns; save an array with an object for each row")


def records_of(document: Record | list[Any]) -> list[Record]:
    """Return an object for each row of a document that is not empty."""
    return _records_of_object(document) if isinstance(document, dict) else _records_of_array(document)
