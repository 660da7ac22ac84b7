"""A dataset as HTML, for a notebook. Only the counts and the target's summary read more than the first rows."""

from __future__ import annotations

import pandas as pd

from recsys import notebook
from recsys.data import summary
from recsys.data.rows import Rows
from recsys.data.schema import ROLES, Schema, Task
from recsys.display import counted

_SHOWN_ROWS = 5
_SHOWN_COLUMNS = 20
_LISTED_COLUMNS = 100


def _facts(data: Rows) -> dict[str, str]:
    facts = {"task": data.schema.task.value}
    if data.is_labelled and len(data):
        y = data.y
        if data.schema.task is Task.CLICKS:
            facts["positive"] = f"{100 * y.mean():.3g}% of the rows"
        else:
            facts["ratings"] = f"{y.min():g} to {y.max():g}, with a mean of {y.mean():.4g}"
    if data.dropped:
        facts["dropped"] = ", ".join(f"{counted(count, 'row')} ({why})" for why, count in data.dropped.items())
    return facts


def _cell(value: object) -> str:
    """Return a cell's text. A number may be an id, a year or a time, so it is neither rounded nor given commas."""
    return "" if pd.api.types.is_scalar(value) and pd.isna(value) else str(value)


def _first_rows(frame: pd.DataFrame) -> list[notebook.Html]:
    shown = frame.iloc[:_SHOWN_ROWS, :_SHOWN_COLUMNS]
    if not shown.shape[1]:
        return []
    rows = [[_cell(value) for value in row] for row in shown.itertuples(index=False)]
    parts = [notebook.table(list(shown.columns), rows)]
    return parts + _remainder(frame.shape[1] - _SHOWN_COLUMNS)


def _remainder(columns: int) -> list[notebook.Html]:
    return [notebook.paragraph(f"and {counted(columns, 'more column')}")] if columns > 0 else []


def _column_uses(schema: Schema) -> notebook.Html:
    """Return a folded table of how each column is used, or why it is not."""
    uses = [("rows", name, role) for role, name in schema.roles.items()]
    for table, kinds in schema.features.items():
        title = "rows" if table == "context" else f"{table}s"
        uses += [(title, name, kind) for name, kind in kinds.items()]
    uses += [("rows", name, f"left out: {why}") for name, why in schema.left_out.items()]
    listed = notebook.table(["table", "column", "use"], uses[:_LISTED_COLUMNS])
    return notebook.folded("Columns", listed, *_remainder(len(uses) - _LISTED_COLUMNS))


def dataset_html(data: Rows) -> str:
    """Return the counts, the first rows of each table, and the use of each column."""
    parts = [notebook.facts(_facts(data)), *_first_rows(data.frame), _column_uses(data.schema)]
    for role in ROLES:
        side = data.side(role)
        if side is not None:
            title = f"{role.capitalize()} table, {counted(len(side), 'row')}"
            parts.append(notebook.folded(title, *_first_rows(side)))
    return notebook.card(f"Dataset {data.name}", summary.sizes(data), *parts)
