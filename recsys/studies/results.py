"""A finished study, with its tables, its figures and its report."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from recsys import notebook
from recsys.display import counted
from recsys.errors import InputError, unknown
from recsys.files import StrPath
from recsys.studies.folder import CellResult, Manifest, held_for_tables, read_cells, read_manifest
from recsys.studies.outputs import write_outputs
from recsys.studies.paper.findings import findings
from recsys.studies.paper.formats import FORMATS
from recsys.studies.paper.standings import Standings
from recsys.studies.paper.table import print_table
from recsys.studies.tables import StudyTables


class Study(StudyTables):
    """The outcome of a study. Intervals are 95%, over the sampled users and items and the repeats.

    Attributes:
        findings: What the study found by its main measure, in sentences.
        results: A row for each model, condition and repeat, with its errors and times.
        summary: The means over the repeats, with intervals.
        differences: The paired difference of each two models under each condition.
        best: The best model under each condition, and whether its lead is clear.
        slopes: The slope of each curve of a sparsity study.
        failures: The cells whose model raised an error.
        kind: "sparsity", "cold-start", "solvers" or "ablation".
        models: The models' names.
        conditions: The names of the columns that the study varies.
        metrics: The names of the measures, the main one first.
        manifest: The seeds, settings and versions that it ran with.
        folder: Where it is stored, or None.

    Example:
        >>> data = recsys.synthetic(50, 40, 800)
        >>> study = recsys.studies.sparsity(data, ["baseline", "user-knn"], densities=[0.3], repeats=1, jobs=1)
        >>> study.differences[["model", "other"]].to_dict("records")
        [{'model': 'user-knn', 'other': 'baseline'}]
    """

    def __init__(self, manifest: Manifest, cells: dict[str, CellResult], folder: Path | None) -> None:
        super().__init__(manifest, cells)
        self.folder = folder

    @property
    def findings(self) -> list[str]:
        """Who is best where and whether significantly, how the measure moves, and what features add."""
        return findings(Standings(self))

    def table(self, metric: str | None = None, format: str = "markdown") -> str:
        """Make a model × condition table for print, with the best in bold and significance marked.

        Args:
            metric: One of `metrics`; by default the first.
            format: "markdown", "latex" (which needs booktabs), "csv" or "html".

        Returns:
            The table's text. Except in CSV it has a caption, and a note on the marks and on what was held fixed.

        Example:
            >>> data = recsys.synthetic(50, 40, 800)
            >>> study = recsys.studies.sparsity(data, "baseline", densities=[0.1, 0.3], repeats=1, jobs=1)
            >>> study.table("rmse").splitlines()[2]
            '| Model | 10% | 30% |'
        """
        if format not in FORMATS:
            raise unknown("table format", format, FORMATS)
        standings = Standings(self, metric)
        if not standings.estimates:
            raise InputError("the study has no results for a table: its cells have failed or have not run")
        return FORMATS[format](print_table(standings))

    def figures(self, metric: str | None = None, reference: str | None = None) -> dict[str, Any]:
        """Draw the study's figures.

        Args:
            metric: One of `metrics`; by default the first.
            reference: The model that the figure "differences" takes from the others; by default the one with the best
                mean rank or, in an ablation, "all".

        Returns:
            Matplotlib figures, by name.

        Example:
            >>> data = recsys.synthetic(50, 40, 800)
            >>> list(recsys.studies.sparsity(data, "baseline", repeats=1, jobs=1).figures("rmse"))
            ['density']
        """
        from recsys.studies.figures import draw_figures  # Matplotlib is slow to import

        return draw_figures(self, metric, reference)

    def save(self, folder: StrPath, metric: str | None = None, reference: str | None = None) -> None:
        """Write the tables as CSV, the print table as LaTeX and Markdown too, the figures, and report.html.

        Args:
            folder: Where to write. It is made if need be. It is refused if it is another study's, or if a file that
                this study did not write would be replaced.
            metric, reference: As for `figures`. The print table and the report go by that measure too.

        Example:
            >>> recsys.studies.load_study("sparsity").save("for-the-paper", "rmse")  # doctest: +SKIP
        """
        Standings(self, metric).check_reference(reference)  # before the folder is made
        folder = Path(folder).expanduser()
        with held_for_tables(folder, self.manifest):
            write_outputs(self, folder, metric, reference)

    def _repr_html_(self) -> str:
        standings = Standings(self)
        parts = [notebook.paragraph(sentence) for sentence in findings(standings)]
        if standings.estimates:
            parts.append(notebook.Html(FORMATS["html"](print_table(standings))))
        return notebook.card(f"{self.kind.capitalize()} study", self.manifest["data"], *parts)

    def __repr__(self) -> str:
        counts = f"{counted(len(self.models), 'model')}, {counted(len(self.results), 'result')}"
        return f"<Study {self.kind} of {self.manifest['data']}: {counts}>"


def load_study(folder: StrPath) -> Study:
    """Open a study's folder, even while the study is running.

    Args:
        folder: What the study was given as `out`.

    Returns:
        The study, with the cells that have finished.

    Example:
        >>> recsys.studies.load_study("sparsity").best  # doctest: +SKIP
    """
    folder = Path(folder).expanduser()
    manifest = read_manifest(folder)
    return Study(manifest, read_cells(folder, manifest), folder)
