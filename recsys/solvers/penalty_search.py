"""The search for the penalties of SGD and ALS, by the loss on validation rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from recsys.data.schema import ROLES
from recsys.progress import track
from recsys.solvers.epochs import Run
from recsys.solvers.penalties import Penalties
from recsys.solvers.plan import Plan

Attempt = Callable[[Penalties], Run]

_MOST_STEPS = 6  # of one penalty in one direction
_WORTHWHILE_GAIN = 2e-4  # the share by which a step must lower the loss for the search to go on
_MUTING_MULTIPLE = 1e4  # of a penalty, which holds its parameters at about 0
_CAUTIOUS_MULTIPLE = 200.0
_MANY_HELD_OUT = 10_000  # rows; data that has so many is large enough to show which columns are useless


def _is_worthwhile(tried: Run, best: Run) -> bool:
    return tried.loss < best.loss - _WORTHWHILE_GAIN * abs(best.loss)


def _walk(attempt: Attempt, best: Run, name: str, step: float) -> Run:
    """Multiply one penalty by `step` for as long as that pays, and return the best run."""
    for _ in range(_MOST_STEPS):
        moved: dict[str, Any] = {name: getattr(best.penalties, name) * step}
        tried = attempt(replace(best.penalties, **moved))
        if not _is_worthwhile(tried, best):
            return tried if tried.loss < best.loss else best
        best = tried
    return best


def _line_search(attempt: Attempt, best: Run, steps: Mapping[str, float]) -> Run:
    """Search each penalty in turn, multiplying or else dividing it by its step."""
    for name in track(steps, "choosing penalties", len(steps)):
        upwards = _walk(attempt, best, name, steps[name])
        best = _walk(attempt, best, name, 1 / steps[name]) if upwards is best else upwards
    return best


def _are_ratings(plan: Plan) -> bool:
    has_ids = bool(plan.layout.blocks) or all(role in plan.layout.groups for role in ROLES)
    return has_ids and plan.link.kind != "binary"


def untested_penalties(plan: Plan) -> Penalties:
    """Return the penalties to use when no rows can be held out.

    The search of FFM and Poly2 starts where clicks need it, and there their pairs would learn a few ratings by heart.
    """
    assert plan.penalties is not None
    if plan.layout.blocks or not plan.search_steps or not _are_ratings(plan):
        return plan.penalties
    return replace(plan.penalties, factors=_CAUTIOUS_MULTIPLE * plan.penalties.factors)


def _ids_alone(plan: Plan, penalties: Penalties) -> Penalties | None:
    """Return penalties that mute every column of ratings but the user and the item; or None if that is no change."""
    columns = plan.layout.groups
    muted = {name: _MUTING_MULTIPLE for name in columns if name not in ROLES and name not in penalties.groups}
    if not muted or not _are_ratings(plan):
        return None
    # Hashed pairs have no column of their own, so they are muted all together.
    factors = penalties.factors * _MUTING_MULTIPLE if plan.terms.extra_slots else penalties.factors
    return replace(penalties, factors=factors, groups=penalties.groups | muted)


def search_penalties(attempt: Attempt, plan: Plan, held_out_rows: int) -> Run:
    """Return the run with the best penalties that a search from the plan's finds.

    No one penalty can hold down many useless columns and leave the ids free. So small data is also tried with the
    ids alone, and if that is the better start, it is searched too.
    """
    assert plan.penalties is not None
    first = attempt(plan.penalties)
    best = _line_search(attempt, first, plan.search_steps)
    simpler = _ids_alone(plan, plan.penalties)
    if simpler is None or not plan.search_steps or held_out_rows >= _MANY_HELD_OUT:
        return best
    rival = attempt(simpler)
    if rival.loss < first.loss:
        rival = _line_search(attempt, rival, plan.search_steps)
    return rival if rival.loss < best.loss else best
