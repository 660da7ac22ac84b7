"""Findings on what features add: for new users and items, and group by group."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from recsys.evaluation.specs import IDS_ONLY
from recsys.studies.paper import wording
from recsys.studies.paper.families import CONTRASTS, group_effects
from recsys.studies.paper.standings import Reading, Standings, Sweep
from recsys.studies.paper.wording import listed
from recsys.studies.variants import NO_TIME, variant_name


class _Addition(NamedTuple):
    """Two variants of a model that differ by one thing."""

    what: str
    before: str
    after: str


def _all_features(standings: Standings) -> str:
    """Return the words for the features of a model that has no variant without the time.

    It gets either time or side features, but in a study of format 1, which does not list them, it may get both.
    """
    features = standings.study.manifest.get("features")
    if features is None:
        return "all features, any time among them,"
    return "time" if features == ["timestamp"] else "side features"


def _additions(standings: Standings, model: str) -> list[_Addition]:
    ids = variant_name(model, IDS_ONLY)
    no_time = variant_name(model, NO_TIME)
    if no_time in standings.models:
        return [_Addition("side features", before=ids, after=no_time), _Addition("time", before=no_time, after=model)]
    return [_Addition(_all_features(standings), before=ids, after=model)]


def _outcome(standings: Standings, change: Reading) -> str:
    if not change.is_tested:
        return "an untested change"
    if not change.is_significant:
        return "no significant change"
    return "a significant gain" if standings.is_gain(change.value) else "a significant loss"


def _by_outcome(standings: Standings, changes: dict[str, Reading]) -> dict[str, list[str]]:
    """Return the names of changes, each with its size, under the outcome of its test."""
    measure = wording.measure_name(standings)
    outcomes: dict[str, list[str]] = {}
    for name, change in changes.items():
        names = outcomes.setdefault(_outcome(standings, change), [])
        size = f"{change.value:+.4f}" if names else f"{measure} {change.value:+.4f}"
        names.append(f"{name} ({size})")
    return dict(sorted(outcomes.items()))  # which puts the significant ones first


def cold_start_effects(standings: Standings, sweep: Sweep) -> Iterator[str]:
    """Say what side features add to each model, and what time adds to those, for one kind of cold start."""
    for model in standings.models:
        for addition in _additions(standings, model):
            changes = {
                wording.values_text(standings, sweep.axis, [known]): standings.difference(
                    point, addition.after, addition.before
                )
                for known, point in sweep.points.items()
                if {addition.before, addition.after} <= standings.estimates[point].keys()
            }
            parts = [f"{outcome} at {listed(names)}" for outcome, names in _by_outcome(standings, changes).items()]
            if parts:
                yield (
                    f"For {wording.condition_text(standings, sweep.fixed)}, adding {addition.what} to "
                    f"{addition.before} brings {'; '.join(parts)}."
                )


def ablation_effects(standings: Standings) -> Iterator[str]:
    """Say which feature groups matter, the greatest effect first."""
    if {"all", "ids"} <= set(standings.models):
        whole, ids = (standings.estimate((), model).value for model in ("all", "ids"))
        outcome = _outcome(standings, standings.difference((), "all", "ids"))
        measure = wording.measure_name(standings)
        yield f"All groups together take the {measure} from {ids:.4f} to {whole:.4f}: {outcome}."
    for contrast in CONTRASTS:
        effects = sorted(group_effects(standings, contrast).items(), key=lambda entry: -abs(entry[1].value))
        parts = [f"{outcome} for {listed(names)}" for outcome, names in _by_outcome(standings, dict(effects)).items()]
        if parts:
            yield f"When one group is {contrast.action}, there is {'; '.join(parts)}."
