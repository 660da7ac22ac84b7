"""Finding a feature that is the target over again, which a model would only copy."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from recsys.errors import InputError
from recsys.io import cells
from recsys.io.names import SPELLINGS, plain

# In fewer rows, a feature may follow the target by chance: one that is named like a target, and any other.
_FEW_ROWS = 10
_MANY_ROWS = 40
_PROBE_ROWS = 200


def _holds_target(column: pd.Series, target: np.ndarray, *, is_named_so: bool) -> bool:
    """Return whether a column equals the target or, if it is named like one, rises or falls with it throughout."""
    try:
        values = cells.settle_numbers(column, truth=True).values
    except InputError:
        return False
    if np.array_equal(values, target) or np.array_equal(values, 2 * target - 1):
        return True
    if not is_named_so or np.isnan(values).any():
        return False
    order = np.argsort(values, kind="stable")
    steps = np.diff(target[order])
    return not steps[np.diff(values[order]) == 0].any() and bool((steps >= 0).all() or (steps <= 0).all())


def copy_of_target(frame: pd.DataFrame, kinds: Mapping[str, str], target: np.ndarray, target_name: Any) -> str | None:
    """Return the first of the features in `kinds` that is the target itself, or the rating that it was made from."""
    if not len(target) or target.min() == target.max():
        return None
    for name, kind in kinds.items():
        is_named_so = plain(name) in SPELLINGS["target"] or name == target_name
        if kind in ("multi", "date") or len(frame) < (_FEW_ROWS if is_named_so else _MANY_ROWS):
            continue
        parts = (slice(_PROBE_ROWS), slice(None))  # the first rows clear nearly every column
        if all(_holds_target(frame[name].iloc[part], target[part], is_named_so=is_named_so) for part in parts):
            return name
    return None
