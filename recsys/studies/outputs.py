"""The files that follow from a study's cells: its tables, its figures and its report."""

from __future__ import annotations

from pathlib import Path

from recsys.files import replacing
from recsys.io.writing import csv_bytes
from recsys.studies.folder import PRINT_TABLES, REPORT, TABLES, replacing_outputs
from recsys.studies.paper.formats import FORMATS
from recsys.studies.paper.standings import Standings
from recsys.studies.paper.table import print_table
from recsys.studies.tables import StudyTables


def _tables(standings: Standings) -> dict[str, bytes]:
    """Return the content of each table's file, by name. An empty table has none."""
    frames = {f"{name}.csv": getattr(standings.study, name) for name in TABLES}
    contents = {name: b"".join(csv_bytes([frame])) for name, frame in frames.items() if len(frame)}
    if standings.estimates:
        table = print_table(standings)
        contents |= {name: FORMATS[format](table).encode() for format, name in PRINT_TABLES.items()}
    return contents


def _figures_and_report(study: StudyTables, metric: str | None, reference: str | None) -> dict[str, bytes]:
    """Return the content of each figure's files, and of the report, by name."""
    # Matplotlib and Jinja are slow to import.
    from recsys.studies.figures import draw_figures
    from recsys.studies.report import report_page
    from recsys.studies.style import images

    contents: dict[str, bytes] = {}
    drawings = {}
    for name, figure in draw_figures(study, metric, reference).items():
        contents |= {f"{name}.{format}": content for format, content in images(figure).items()}
        drawings[name] = contents[f"{name}.svg"]
    contents[REPORT] = report_page(Standings(study, metric), reference, drawings).encode()
    return contents


def write_outputs(study: StudyTables, folder: Path, metric: str | None = None, reference: str | None = None) -> None:
    """Write the tables, the figures and the report into a folder that the caller holds."""
    contents = _tables(Standings(study, metric)) | _figures_and_report(study, metric, reference)
    with replacing_outputs(folder, study.manifest, set(contents)):
        for name, content in contents.items():
            with replacing(folder / name) as file:
                file.write(content)
