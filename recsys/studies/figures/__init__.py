"""The figures of each kind of study."""

from __future__ import annotations

from matplotlib.figure import Figure

from recsys.studies.figures import curves, differences, maps, solvers
from recsys.studies.paper.standings import Standings
from recsys.studies.tables import StudyTables


def _own_figures(standings: Standings, *, with_median: bool) -> dict[str, Figure]:
    """Return the figures that only this kind of study has."""
    kind = standings.study.kind
    if kind == "sparsity":
        return curves.sparsity(standings, with_median=with_median) | maps.maps(standings)
    if kind == "cold-start":
        return {"cold-start": curves.cold_start(standings)}
    if kind == "solvers":
        return {"solvers": solvers.progress(standings)}
    return differences.ablation(standings)


def _differences(standings: Standings, reference: str) -> Figure:
    if standings.study.kind == "solvers":
        return solvers.differences(standings, reference)
    if len(standings.estimates) == 1 or not standings.sweeps:
        return differences.at_one_point(standings, reference)
    return differences.along_sweeps(standings, reference)


def draw_figures(study: StudyTables, metric: str | None = None, reference: str | None = None) -> dict[str, Figure]:
    """Return a study's figures by name. There are none until a cell has succeeded."""
    standings = Standings(study, metric)
    standings.check_reference(reference)
    if not standings.estimates:
        return {}
    figures = _own_figures(standings, with_median=metric is None and standings.metric == "mae")
    if len(standings.models) > 1:
        figures["differences"] = _differences(standings, reference or standings.usual_reference)
    return figures
