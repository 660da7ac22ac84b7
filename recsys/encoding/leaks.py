"""Refusing a column that gives the click away, such as one that was filled in afterwards.

Each column is learned alone on half of a sample, and tested on the other half. The sample has as many rows of the
rarer outcome as it can, and is of the cells as they were given, so hashing and bins hide nothing.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from recsys.data.dataset import Dataset
from recsys.data.ids import Vocabulary
from recsys.data.schema import ROLES, Schema
from recsys.encoding.columns import Column
from recsys.encoding.encoder import Encoder
from recsys.encoding.features import MatrixFeatures
from recsys.errors import InputError, warn
from recsys.io.matrix import Matrix
from recsys.io.names import is_headerless
from recsys.sparse import Sparse

_MOST_OF_EACH_OUTCOME = 1000
_LEAST_OF_EACH_OUTCOME = 20
_SUSPICIOUS_ERRORS = 0.05  # as a share of the errors that always guessing the commoner outcome makes
_MOST_ODDS = 5  # of the commoner outcome; at longer odds, one unlucky row of the sample would hide a leak
_QUANTITIES = ("number", "real", "date")


class _Suspect(NamedTuple):
    """A column that the model would learn from."""

    table: str  # "context", "user" or "item"; "time" for whether a row has one; or "matrix" for a field
    name: str


def _lists(entries: Sparse, labels: np.ndarray) -> pd.Series:
    lists = np.split(labels[entries.column], entries.indptr[1:-1])
    return pd.Series([each.copy() for each in lists], dtype=object)  # a view would keep its whole chunk in memory


def _values(frame: pd.DataFrame, name: str, kind: str, schema: Schema, table: str) -> pd.Series:
    """Return a column's cells in a form that is the same in every chunk: floats, categories or lists of them."""
    column = Column(name, kind, marks=np.zeros(0), table=table)
    if kind in _QUANTITIES:
        return pd.Series(column.numbers(frame, schema), dtype=float)
    entries, labels = column.tokens(frame, schema)
    return _lists(entries, labels) if kind == "multi" else pd.Series(labels[entries.column], dtype=object)


def _joined(data: Dataset, role: str) -> pd.DataFrame | None:
    """Return the side row of each row's user or item."""
    side = data.side(role)
    if side is None:
        return None
    return side.reset_index(drop=True).reindex(Vocabulary.of(side[role]).find(data.frame[role])).reset_index(drop=True)


def _table_columns(data: Dataset) -> Iterator[tuple[_Suspect, pd.Series]]:
    """Yield each feature column that the caller did not choose by name."""
    schema = data.schema
    frames = {"context": data.frame} | {role: _joined(data, role) for role in ROLES}
    for table, frame in frames.items():
        for name, kind in schema.kinds(table).items():
            if frame is not None and name not in schema.named:
                yield _Suspect(table, name), _values(frame, name, kind, schema, table)
    seconds = data.seconds
    if seconds is not None and not schema.rates_pairs:
        yield _Suspect("time", schema.roles["time"]), pd.Series(np.isnan(seconds), dtype=object)


def _matrix_fields(matrix: Matrix, features: MatrixFeatures) -> Iterator[tuple[_Suspect, pd.Series]]:
    """Yield each field's indices. A matrix of one field has no column to single out."""
    fields = features.features.groups
    if len(fields) < 2:
        return
    field_of_entry = features.fields_of(matrix)[matrix.entries.column]
    for field, name in enumerate(fields):
        yield _Suspect("matrix", name), _lists(matrix.entries.keep(field_of_entry == field), matrix.keys)


def _first_of_each_outcome(clicked: np.ndarray, priority: np.ndarray) -> np.ndarray:
    """Return the positions of the rows that the sample keeps, in order of priority."""
    order = np.argsort(priority)
    is_click = clicked[order]
    place = np.where(is_click, np.cumsum(is_click), np.cumsum(~is_click))
    return order[place <= _MOST_OF_EACH_OUTCOME]


def _nearest_learned(numbers: np.ndarray, is_learned: np.ndarray) -> np.ndarray:
    """Replace each number by the nearest among the learned rows', so that it can be treated as a category."""
    known = np.unique(numbers[is_learned & ~np.isnan(numbers)])
    if not len(known):
        return numbers
    nearest = known[np.searchsorted(known[:-1] / 2 + known[1:] / 2, numbers)]
    return np.where(np.isnan(numbers), np.nan, nearest)


def _votes(values: pd.Series, vote: np.ndarray, is_learned: np.ndarray) -> np.ndarray:
    """Return, for each row, the summed `vote` of the learned rows that share its values."""
    if values.dtype.kind == "f":
        values = pd.Series(_nearest_learned(values.to_numpy(), is_learned))
    cells = values.explode()
    row = cells.index.to_numpy()
    code, distinct_values = pd.factorize(cells, use_na_sentinel=False)
    uses = np.bincount(code, is_learned[row], len(distinct_values))
    by_value = np.bincount(code, (vote * is_learned)[row], len(distinct_values))
    by_value[uses == 0] = by_value[uses == 1].sum()  # an unseen value, such as an order's number, is like a rare one
    return np.bincount(row, by_value[code], len(values))


@dataclass(frozen=True, eq=False)
class ClickSample:
    """Some rows of each outcome, in random order. Adding two gives a sample of the rows of both."""

    columns: dict[_Suspect, pd.Series]
    clicked: np.ndarray
    priority: np.ndarray  # random; the rows with the lowest are kept
    totals: np.ndarray  # the numbers of non-clicks and of clicks among all the rows

    @classmethod
    def of(cls, data: Dataset, encoder: Encoder | None = None) -> ClickSample | None:
        """Draw a sample, or return None if the target is not binary or the encoder uses only ids.

        Sparse rows are divided into fields by the encoder, so without one they have no columns.
        """
        if not data.schema.binary or not data.is_labelled or (encoder and not encoder.options.features):
            return None
        clicked = data.y > 0
        totals = np.bincount(clicked, minlength=2)
        priority = np.random.default_rng(totals.tolist()).random(len(data))
        # Only the few rows that may be kept are worth sorting.
        likely = np.flatnonzero(priority * totals[clicked.astype(np.int8)] < 2 * _MOST_OF_EACH_OUTCOME)
        kept = likely[_first_of_each_outcome(clicked[likely], priority[likely])]
        rows = data.take(kept)
        if rows.matrix is not None and encoder and isinstance(encoder.own, MatrixFeatures):
            columns = _matrix_fields(rows.matrix, encoder.own)
        else:
            columns = _table_columns(rows)
        return cls(dict(columns), clicked[kept], priority[kept], totals)

    def __add__(self, other: ClickSample) -> ClickSample:
        clicked = np.append(self.clicked, other.clicked)
        priority = np.append(self.priority, other.priority)
        kept = _first_of_each_outcome(clicked, priority)
        columns = {
            suspect: pd.concat([values, other.columns[suspect]]).take(kept).reset_index(drop=True)
            for suspect, values in self.columns.items()
        }
        return ClickSample(columns, clicked[kept], priority[kept], self.totals + other.totals)

    def giveaways(self) -> Iterator[_Suspect]:
        """Yield each column that predicts the outcome almost perfectly by itself."""
        if self.totals.min() < _LEAST_OF_EACH_OUTCOME:
            return
        clicked = self.clicked
        outcome = clicked.astype(np.int8)
        is_learned = np.where(clicked, np.cumsum(clicked), np.cumsum(~clicked)) % 2 == 1
        odds = np.minimum(self.totals / self.totals.min(), _MOST_ODDS)
        weight = (odds / np.bincount(outcome[~is_learned]))[outcome]  # the rarer outcome's tested rows add up to 1
        for suspect, values in self.columns.items():
            votes = _votes(values, np.where(clicked, weight, -weight), is_learned)
            guess = np.where(votes == 0, self.totals.argmax() == 1, votes > 0)
            if weight[~is_learned & (guess != clicked)].sum() <= _SUSPICIOUS_ERRORS:
                yield suspect


def _has_no_names(schema: Schema) -> bool:
    """Return whether the features came as an array or as sparse rows, where none can be chosen by name."""
    features = [name for name in schema.columns if name != "target"]
    return schema.is_sparse or (len(features) < len(schema.columns) and is_headerless(features))


def _remedy(suspect: _Suspect) -> str:
    if suspect.table == "time":
        return "it is missing for one outcome, so leave it out with time=False"
    if suspect.table == "context":
        return "name the features with the context option, and this one only if it is known before the click"
    return (
        f"give it a type with the types option: 'label' leaves it out of the {suspect.table} table's features, "
        "and any other says that it is known before the click"
    )


def refuse_leaks(sample: ClickSample | None, schema: Schema) -> None:
    """Raise `InputError` for a column that gives the target away. Features with no names get only a warning."""
    if sample is None:
        return
    for suspect in sample.giveaways():
        finding = f"column {suspect.name!r} alone gives away the target"
        if not _has_no_names(schema):
            raise InputError(f"{finding}; {_remedy(suspect)}")
        warn(f"{finding}; if it is not known before the click, leave it out")
