"""Settling the schema of libFM and libffm text, whose targets are judged as a table's are."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from recsys.data.dataset import Dataset
from recsys.data.dropping import checked_markers, drop_rows
from recsys.data.markers import rating_range
from recsys.data.schema import Schema, Task
from recsys.data.targets import checked_scale, target_kind


def first_schema(data: Dataset, options: Mapping[str, Any]) -> Schema:
    """Return the schema that the first rows of a file suggest, given the options of `load`."""
    schema = replace(data.schema, not_rated=checked_markers(options.get("not_rated")))
    if "scale" in options:
        return replace(schema, scale=checked_scale(options["scale"]), binary=False, task=Task.RATINGS)
    if not data.is_labelled or schema.binary:
        return schema
    name = schema.name("target")
    rated = drop_rows(data.frame, {"target": name}, not_rated=schema.not_rated, incomplete=False).frame[name]
    target = rated.to_numpy(np.float64)
    kind = target_kind(target)
    if kind.binary:
        return replace(schema, binary=True, negative=kind.negative, task=Task.CLICKS)
    return replace(schema, rating_range=rating_range(rated, target))
