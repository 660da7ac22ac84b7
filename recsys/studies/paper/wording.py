"""The words for a study's measures and conditions, and for what it held fixed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from recsys.display import counted
from recsys.evaluation.defaults import WHOLE_LIST_MEASURES
from recsys.evaluation.estimates import SIGNIFICANCE
from recsys.studies.paper.standings import Standings
from recsys.studies.tables import StudyTables

SIGNIFICANT = f"p < {SIGNIFICANCE} in a paired test, after Holm's correction"
AXES = {
    "density": "density of the training rows",
    "users": "users",
    "items": "items",
    "known": "known rows of each",
}

_MEASURES = {
    "mae": "MAE",
    "mae_median": "MAE of the median",
    "rmse": "RMSE",
    "logloss": "log loss",
    "auc": "AUC",
}
_LIST_MEASURES = {
    "ndcg": "NDCG",
    "recall": "recall",
    "precision": "precision",
    "hit_rate": "hit rate",
    "map": "MAP",
    "mrr": "MRR",
    "coverage": "coverage",
    "novelty": "novelty",
}
_DENSITY_DIGITS = 3


def listed(words: Sequence[str]) -> str:
    """Return words as a phrase, such as "mf, fm and ffm"."""
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last


def capitalized(text: str) -> str:
    """Return the text with a capital first letter, and the rest as it is."""
    return text[:1].upper() + text[1:]


def data_name(study: StudyTables) -> str:
    """Return the name of the study's data, without its counts."""
    return study.manifest["data"].rpartition(": ")[0]


def measure_name(standings: Standings) -> str:
    """Return the measure's name in print, such as "RMSE" or "NDCG@10"."""
    metric = standings.metric
    if metric in _LIST_MEASURES and standings.study.top:
        return f"{_LIST_MEASURES[metric]}@{standings.study.top}"
    return (_MEASURES | _LIST_MEASURES).get(metric, metric.replace("_", " "))


def direction(standings: Standings) -> str:
    """Return a phrase that says which way the measure is better."""
    return "lower is better" if standings.lower_is_better else "higher is better"


def value_text(standings: Standings, axis: str, value: Any) -> str:
    """Return a value on an axis. A density is a percentage, with enough digits to tell it from the others."""
    if axis != "density":
        return f"{value:,}"
    densities = standings.values_of(axis)
    digits = _DENSITY_DIGITS
    while len({_percent(density, digits) for density in densities}) < len(densities):
        digits += 1
    return _percent(value, digits)


def _percent(share: float, digits: int) -> str:
    return np.format_float_positional(100 * share, precision=digits, fractional=False, trim="-") + "%"


def values_text(standings: Standings, axis: str, values: Sequence[Any]) -> str:
    """Return values on an axis with their unit, such as "100 and 300 users"."""
    if len(values) == 1:
        return _one_condition(standings, axis, values[0])
    unit = "known rows" if axis == "known" else axis
    return f"{listed([value_text(standings, axis, value) for value in values])} {unit}"


def _one_condition(standings: Standings, axis: str, value: Any) -> str:
    if axis == "new":
        return "new users and items" if value == "both" else f"new {value}"
    if axis == "density":
        return f"{value_text(standings, axis, value)} density"
    return counted(value, "known row" if axis == "known" else axis.removesuffix("s"))


def condition_text(standings: Standings, condition: dict[str, Any]) -> str:
    """Return conditions in words, such as "5% density and 300 users"."""
    return listed([_one_condition(standings, axis, value) for axis, value in condition.items()])


def _test_rows(study: StudyTables) -> str:
    settings = study.manifest["settings"]
    counts = study.results.reindex(columns=["test_rows"])["test_rows"].dropna().unique()
    rows = f"the {counted(counts[0], 'test row')}" if len(counts) == 1 else "the test rows"
    if study.kind == "cold-start":
        return f"the cohort and {rows}, within each repeat"
    if "split" in settings:
        return f"{rows} ({settings['split']})"
    return f"{rows} (split by {settings['by']})" if settings.get("by") else rows


def _lists(study: StudyTables) -> str:
    order = study.manifest["settings"].get("order", "best")
    return f'lists of {study.top} (order "{order}")'


def held_fixed(standings: Standings, conditions: dict[str, Any] | None = None) -> str:
    """Return sentences on what a table or a figure holds fixed, these conditions among it, and on the repeats."""
    study = standings.study
    fixed = [_one_condition(standings, axis, value) for axis, value in (conditions or {}).items()]
    fixed.append(_test_rows(study))
    if study.top:
        fixed.append(_lists(study))
    repeats = study.manifest["repeats"]
    averaged = "One repeat." if repeats == 1 else f"Means of {repeats} repeats."
    if missing_cells(study):
        averaged += " Cells that failed or have not run are left out."
    return f"Held fixed: {'; '.join(fixed)}. {averaged}"


def missing_cells(study: StudyTables) -> int:
    """Return the number of cells that failed or have not run."""
    worked = study.results.drop(index=study.failures.index)
    return len(study.manifest["cells"]) - len(worked.drop_duplicates(["model", *study.conditions, "repeat"]))


def why_untested(standings: Standings) -> str:
    """Return a sentence on why a study of several models has no tests."""
    if standings.study.kind == "solvers":
        return "Each solver's best epoch is picked on the test rows, and the differences are not tested."
    if standings.metric in WHOLE_LIST_MEASURES:
        return "This is a measure of all the lists together, so the differences are not tested."
    return "The study holds too little about its test users or items to test the differences."
