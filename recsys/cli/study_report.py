"""`recsys study report`."""

from __future__ import annotations

import click

from recsys.cli import output


@click.command(short_help="Redraw a stored study, without fitting anything.")
@click.argument("folder", metavar="DIR")
@click.option("--metric", metavar="NAME", help="The measure to go by; by default the study's main one.")
@click.option("--reference", metavar="MODEL", help="The model to take differences from; by default the best overall.")
@click.option("--out", "-o", metavar="DIR", help="Where to write; by default the study's own folder.")
def report(folder: str, metric: str | None, reference: str | None, out: str | None) -> None:
    """Write the tables, figures and report of the study in DIR again, and print its findings.

    \b
    Example:
      recsys study report sparsity --metric rmse --reference mf --out paper
    """
    from recsys.studies import load_study
    from recsys.studies.paper.findings import findings
    from recsys.studies.paper.standings import Standings

    study = load_study(folder)
    study.save(out or folder, metric, reference)
    for sentence in findings(Standings(study, metric)):
        print(sentence)
    output.note(f"Wrote the tables, figures and report.html to {out or folder}")
