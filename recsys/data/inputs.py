"""Turning whatever a caller hands to a model into a `Dataset`."""

from __future__ import annotations

import copy
import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from recsys.data.codes import are_whole
from recsys.data.copies import copy_of_target
from recsys.data.dataset import Dataset
from recsys.data.frames import as_frame, is_path, with_columns
from recsys.data.loading import Stream, load, load_like
from recsys.data.role_values import checked_weights
from recsys.data.roles import assign_roles
from recsys.data.schema import Schema
from recsys.errors import InputError
from recsys.io import cells
from recsys.io.matrix import is_scipy
from recsys.io.names import is_headerless

_WEIGHT_RANGE = (1e-9, 1e9)  # as multiples of one row's weight
# Fewer rows than this, or than the square root of all, cannot be far heavier than every other row.
_FEWEST_HEAVY_ROWS = 50
_MOST_WEIGHT_MULTIPLE = 10


def is_stream(data: Any) -> bool:
    """Return whether this came from `recsys.stream`."""
    return isinstance(data, Stream)


def _may_be_ids(column: pd.Series) -> bool:
    """Return False for fractions. Encoders such as scikit-learn's `OrdinalEncoder` give whole numbers as floats."""
    return column.dtype.kind != "f" or (not column.hasnans and are_whole(column.to_numpy(np.float64)))


def _roles_in_features(X: pd.DataFrame) -> dict[str, str]:
    """Find the roles in scikit-learn's X. With no column names, it is two columns of ids or else all features."""
    if not is_headerless(X.columns):
        return assign_roles(X, {"target": False, "tag": False}, context=[], has_outside_target=True)
    if X.shape[1] == 2 and _may_be_ids(X["0"]) and _may_be_ids(X["1"]):
        return {"user": "0", "item": "1"}
    return {}


def _refuse_target_among(X: pd.DataFrame, data: Dataset, y_name: Any) -> None:
    """Refuse a feature that is the target itself, or the rating that y was made from."""
    if name := copy_of_target(X, data.schema.kinds("context"), data.y, y_name):
        raise InputError(f"column {name!r} of X holds the target, which the model would only copy; drop it from X")


def _of_features_and_targets(X: pd.DataFrame, y: Any, users: Any, items: Any) -> Dataset:
    roles = _roles_in_features(X)
    if "target" in X:
        raise InputError("X has a column called 'target' although y is given; drop or rename it")
    data = Dataset(
        with_columns(X, target=y),
        users,
        items,
        user=roles.get("user", False),
        item=roles.get("item", False),
        time=roles.get("time", False),
        target="target",
        context=[name for name in X.columns if name not in roles.values()],
    )
    _refuse_target_among(X, data, getattr(y, "name", None))
    data.schema = replace(data.schema, named=[])  # every column of X is a feature, but none was chosen by name
    return data


def training_rows(data: Any, y: Any = None, weight: Any = None, users: Any = None, items: Any = None) -> Dataset:
    """Return the rows to learn from, given a dataset, a table, a path or a sparse matrix.

    With `y`, as in scikit-learn, every column of a table that plays no role is a feature.
    """
    if is_path(data):
        data = load(data)
    if is_stream(data):
        raise InputError("only MF, FM, FFM and Poly2 learn from a stream, by SGD; use recsys.load")
    if is_scipy(data):
        if users is not None or items is not None:
            raise InputError("sparse rows have no ids to join a side table by; leave out users and items")
        return Dataset.from_sparse(data, y, weight=weight)

    if isinstance(data, Dataset):
        if y is not None:
            raise InputError("a Dataset holds its own targets, so leave out y")
        if users is not None or items is not None:
            raise InputError("give the Dataset its side tables when making it")
    elif y is None:
        data = Dataset(data, users, items)
    else:
        data = _of_features_and_targets(as_frame(data), y, users, items)
    return reweighted(data, weight)


def _with_targets(X: pd.DataFrame, y: Any, schema: Schema) -> pd.DataFrame:
    """Join scikit-learn's X and y into a table like the one that the model was trained on."""
    target = schema.roles["target"]
    if is_headerless(X.columns) and X.shape[1] == len(schema.columns) - 1:
        X = X.set_axis([name for name in schema.columns if name != target], axis=1)
    return with_columns(X, **{target: y})


def later_rows(
    data: Any, schema: Schema, users: Any = None, items: Any = None, *, labelled: bool, y: Any = None
) -> Dataset:
    """Return rows for a fitted model, read by the roles and types of the rows that it was trained on.

    `data` may be anything that `training_rows` takes, or a pair (X, y).
    """
    if is_path(data):
        data = load_like(data, schema, labelled=labelled)
    if isinstance(data, tuple) and len(data) == 2 and y is None:
        data, y = data
    if schema.is_sparse and isinstance(data, np.ndarray) and data.dtype.kind in "iufb":
        from scipy.sparse import csr_array

        data = csr_array(data)
    if is_scipy(data):
        data = Dataset.from_sparse(data, y)
    if isinstance(data, Dataset):
        return data.read_as(schema, users, items, labelled=labelled)
    if y is not None:
        data = _with_targets(as_frame(data), y, schema)
    return Dataset.of_schema(data, schema, users, items, labelled=labelled)


def reweighted(data: Dataset, weight: Any) -> Dataset:
    """Return the rows with these weights instead of any of their own, or unchanged if `weight` is None."""
    if weight is None:
        return data
    if "weight" in data.schema.kinds("context"):
        raise InputError("rename the feature column 'weight': that name is kept for the sample weights")
    column = with_columns(data.frame[[]], weight=weight)["weight"]
    weighted = copy.copy(data)
    weighted.frame = data.frame.assign(weight=checked_weights(column, cells.Reading()))
    weighted.schema = replace(data.schema, roles={**data.schema.roles, "weight": "weight"})
    return weighted


def capped_weights(weights: np.ndarray) -> np.ndarray:
    """Return positive weights with a cap on the very heaviest, so that a few rows cannot erase all the others.

    A whole class of heavy rows, such as the clicks of a rebalanced log, keeps its weight.
    """
    heavy_rows = min(math.isqrt(len(weights)), _FEWEST_HEAVY_ROWS)
    if not heavy_rows:
        return weights
    return np.minimum(weights, _MOST_WEIGHT_MULTIPLE * np.partition(weights, -heavy_rows)[-heavy_rows])


def unit_weight(weights: np.ndarray | None) -> float:
    """Return the weight that counts as one row.

    In this unit the rows add up to their effective number (Kish 1965), so that uneven weights do
    not pass for more evidence than there is.
    """
    if weights is None or not weights.any():
        return 1.0
    capped = capped_weights(weights[weights > 0])
    return float(np.average(capped, weights=capped))


def effective_weights(data: Dataset, unit: float | None = None) -> tuple[Dataset, np.ndarray | None]:
    """Return the rows that carry any weight, and their weights in multiples of `unit` or else of their own unit."""
    weights = data.weights
    if weights is None or not len(data):
        return data, None
    if unit is None and not weights.any():
        raise InputError("every weight is 0, so there is nothing to learn from")
    if not weights.all():
        has_weight = weights > 0
        data = data.take(has_weight)
        weights = weights[has_weight]
    return data, np.clip(capped_weights(weights) / (unit or unit_weight(weights)), *_WEIGHT_RANGE)
