"""A finished study, with its tables, its figures and its report."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from recsys.display import counted
from recsys.files import StrPath
from recsys.io.writing import write_table
from recsys.studies.folder import TABLES, CellResult, Manifest, held_for_tables, read_cells, read_manifest
from recsys.studies.tables import StudyTables


class Study(StudyTables):
    """The outcome of a study. Intervals are 95%, from a bootstrap over the test users and the repeats.

    Attributes:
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

    def figures(self) -> dict[str, Any]:
        """Draw the study's figures.

        Returns:
            Matplotlib figures, by name.

        Example:
            >>> data = recsys.synthetic(50, 40, 800)
            >>> list(recsys.studies.sparsity(data, "baseline", repeats=1, jobs=1).figures())
            ['density']
        """
        from recsys.studies.figures import draw_figures  # Matplotlib is slow to import

        return draw_figures(self)

    def save(self, folder: StrPath) -> None:
        """Write the tables as CSV, the figures as PNG and SVG, and report.html.

        Args:
            folder: Where to write. It is made if need be. Another study's folder is refused.

        Example:
            >>> recsys.studies.load_study("sparsity").save("for-the-paper")  # doctest: +SKIP
        """
        folder = Path(folder).expanduser()
        with held_for_tables(folder, self.manifest):
            write_outputs(self, folder)

    def __repr__(self) -> str:
        counts = f"{counted(len(self.models), 'model')}, {counted(len(self.results), 'result')}"
        return f"<Study {self.kind} of {self.manifest['data']}: {counts}>"


def write_outputs(study: Study, folder: Path) -> None:
    """Write the tables, the figures and the report into a folder that the caller holds."""
    from recsys.studies.report import write_report  # Matplotlib is slow to import

    for name in TABLES:
        table, path = getattr(study, name), folder / f"{name}.csv"
        if len(table):
            write_table(path, table)
        else:
            path.unlink(missing_ok=True)  # an earlier run may have written one
    write_report(study, folder)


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
