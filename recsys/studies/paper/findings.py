"""A study's findings in sentences. A difference is called significant only where the corrected test says so."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from recsys.display import counted, printable
from recsys.studies.paper import wording
from recsys.studies.paper.effects import ablation_effects, cold_start_effects
from recsys.studies.paper.standings import Standings, Sweep, Verdict
from recsys.studies.paper.wording import listed
from recsys.studies.tables import Point

_NO_TREND = "no clear trend"


def _best_measure(standings: Standings) -> str:
    return f"the {'lowest' if standings.lower_is_better else 'highest'} {wording.measure_name(standings)}"


def _single_winner(standings: Standings, point: Point) -> str:
    """Say who is best in a study of one condition, and who is as good, as far as the tests can tell."""
    winners = standings.winners(point)
    value = standings.estimate(point, winners[0]).value
    if len(standings.models) == 1:
        return f"The {wording.measure_name(standings)} of {winners[0]} is {value:.4f}."
    sentence = f"{wording.capitalized(_best_measure(standings))}, {value:.4f}, goes to {_winner_name(standings, point)}"
    if standings.is_clear(point):
        return f"{sentence}, which is significantly better than every other model."
    close = [model for model in standings.ranked(point) if standings.verdict(point, model) is Verdict.CLOSE]
    return f"{sentence}, but its lead is not significant over {listed(close)}." if close else f"{sentence}."


def _winner_name(standings: Standings, point: Point) -> str:
    winners = standings.winners(point)
    return winners[0] if len(winners) == 1 else f"a tie of {listed(winners)}"


def _tally(standings: Standings) -> str:
    """Say under how many conditions each model is best."""
    won = defaultdict(list)
    for point in standings.estimates:
        won[_winner_name(standings, point)].append(point)
    counts = []
    clear_counts = []
    for name, points in sorted(won.items(), key=lambda entry: -len(entry[1])):
        counts.append(f"{name} in {len(points)}")
        clear = sum(map(standings.is_clear, points))
        if clear:
            clear_counts.append(f"{name} in {clear}")
    sentence = f"Of {len(standings.estimates)} conditions, {_best_measure(standings)} goes to {listed(counts)}."
    if clear_counts:
        return f"{sentence} The lead over every other model is significant for {listed(clear_counts)}."
    return f"{sentence} In none is the lead over every other model significant." if standings.has_tests else sentence


def _winners_along(standings: Standings, sweep: Sweep) -> str:
    """Say who is best at each value of an axis."""
    won: dict[str, list[Any]] = defaultdict(list)
    for value, point in sweep.points.items():
        won[_winner_name(standings, point)].append(value)
    parts = []
    for name, values in won.items():
        part = f"{name} at {wording.values_text(standings, sweep.axis, values)}"
        clear = [value for value in values if standings.is_clear(sweep.points[value])]
        if clear == values:
            part += " (a significant lead)"
        elif clear:
            part += f" (a significant lead at {wording.values_text(standings, sweep.axis, clear)})"
        elif any(standings.is_tested(sweep.points[value]) for value in values):
            part += " (no significant lead)"
        elif standings.has_tests:
            part += " (not tested)"
        parts.append(part)
    return f"With {wording.condition_text(standings, sweep.fixed)}, the best is {'; '.join(parts)}."


def _slope_sentence(standings: Standings, axis: str) -> str:
    """Say which models gain or lose along an axis, by the intervals of their slopes."""
    verdicts = defaultdict(list)
    for row in standings.study.slopes_of(standings.metric).to_dict("records"):
        if row["axis"] != axis:
            continue
        if row["slope_low"] > 0 or row["slope_high"] < 0:
            verdicts["a gain" if standings.is_gain(row["slope"]) else "a loss"].append(row["model"])
        elif row["slope_low"] <= 0:  # false without an interval
            verdicts[_NO_TREND].append(row["model"])
    if not verdicts:
        return ""
    by_size = sorted(verdicts, key=lambda verdict: len(verdicts[verdict]))
    names = {verdict: listed(verdicts[verdict]) for verdict in by_size}
    commonest = by_size[-1]
    if len(verdicts[commonest]) > 1 and sum(map(len, verdicts.values())) == len(standings.models):
        quantifier = "any" if commonest == _NO_TREND else "every"
        names[commonest] = f"{quantifier} model" if len(verdicts) == 1 else f"{quantifier} other model"
    parts = [f"{verdict} for {models}" for verdict, models in names.items()]
    return f" The slopes' 95% intervals, uncorrected, show {'; '.join(parts)}."


def _trend(standings: Standings, sweep: Sweep) -> Iterator[str]:
    """Say how the leading model's measure moves along an axis, and what the slopes show of all the models."""
    model = standings.leader
    measured = {
        value: standings.estimate(point, model).value
        for value, point in sweep.points.items()
        if model in standings.estimates[point]
    }
    if len(measured) < 2:
        return
    first, last = min(measured), max(measured)
    span = f"{wording.value_text(standings, sweep.axis, first)} to {wording.values_text(standings, sweep.axis, [last])}"
    yield (
        f"From {span}, with {wording.condition_text(standings, sweep.fixed)}, the {wording.measure_name(standings)} "
        f"of {model} goes from {measured[first]:.4f} to {measured[last]:.4f}.{_slope_sentence(standings, sweep.axis)}"
    )


def _best_epochs(standings: Standings) -> Iterator[str]:
    for row in standings.study.summary.to_dict("records"):
        yield (
            f"Solver {row['model']} is at its best, {row[standings.metric]:.4f}, "
            f"after {counted(row['epoch'], 'epoch')} and {row['seconds']:.3g} seconds."
        )


def _sentences(standings: Standings) -> Iterator[str]:
    study = standings.study
    has_rivals = len(standings.models) > 1
    if study.kind == "ablation":
        yield from ablation_effects(standings)
    elif len(standings.estimates) == 1:
        yield _single_winner(standings, next(iter(standings.estimates)))
    elif has_rivals:
        yield _tally(standings)
    for sweep in standings.sweeps:
        if has_rivals and len(standings.estimates) > 1:
            yield _winners_along(standings, sweep)
        yield from _trend(standings, sweep)
        if study.kind == "cold-start":
            yield from cold_start_effects(standings, sweep)
    if study.kind == "solvers":
        yield from _best_epochs(standings)
    if standings.has_tests:
        yield f"Significant means {wording.SIGNIFICANT}. A difference that is not significant may still be real."
    elif has_rivals:
        yield wording.why_untested(standings)


def findings(standings: Standings) -> list[str]:
    """Return who is best where, how the measure moves along each axis, and what features add."""
    sentences = list(_sentences(standings)) if standings.estimates else []
    missing = wording.missing_cells(standings.study)
    if missing:
        total = counted(len(standings.study.manifest["cells"]), "cell")
        sentences.insert(0, f"The study is incomplete: {missing:,} of {total} failed or have not run.")
    return [printable(sentence) for sentence in sentences]
