"""Commands about data alone."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from recsys.cli import options, output
from recsys.display import counted
from recsys.errors import InputError
from recsys.limits import MAX_FEATURES


@click.command(short_help="Show what a data set holds, and how it is read.")
@click.argument("data")
@options.data_options
@options.json_option
def describe(data: str, reading: dict[str, Any], as_json: bool) -> None:
    """Show counts, density and scale, how each column is used, and what was left out.

    \b
    Examples:
      recsys describe ml-100k
      recsys describe ratings.csv --items films.csv --context device
    """
    import pandas as pd

    from recsys.data.loading import load

    summary = load(data, **reading).describe()
    if as_json:
        output.print_json(summary)
        return
    columns = summary.pop("columns")
    for name, reason in summary.pop("left_out").items():
        columns.append({"table": "rows", "column": name, "use": f"left out: {reason}"})
    if "dropped" in summary:
        summary["dropped"] = ", ".join(f"{count:,} ({reason})" for reason, count in summary["dropped"].items())
    if "density" in summary:
        summary["density"] = f"{100 * summary['density']:.3g}%"
    output.print_pairs({name: value for name, value in summary.items() if value is not None})
    print()
    output.print_table(pd.DataFrame(columns))


@click.command(short_help="Write data as libFM text, libffm text or a table.")
@click.argument("data")
@click.argument("out")
@click.option("--like", metavar="TRAIN", help="Number the features as in this training file.")
@click.option("--write-groups", metavar="FILE", help="Also write each feature's group, for libFM's -meta.")
@click.option("--min-count", type=click.IntRange(1), default=1, help="Values seen fewer times share one feature.")
@click.option("--hash-size", type=click.IntRange(1, MAX_FEATURES), help="Hash the values into this many features.")
@options.data_options
@options.json_option
def convert(
    data: str,
    out: str,
    like: str | None,
    write_groups: str | None,
    min_count: int,
    hash_size: int | None,
    reading: dict[str, Any],
    as_json: bool,
) -> None:
    """Write DATA as OUT, by its ending: .libfm, .libffm, .csv, .tsv or .parquet. Add .gz to compress.

    \b
    Examples:
      recsys convert train.csv train.libffm
      recsys convert test.csv test.libffm --like train.csv
    """
    from recsys.data.loading import load, load_like
    from recsys.encoding.convert import convert as write
    from recsys.io.signatures import sparse_format

    options.require_output(out, reading, data, like)
    options.require_output(write_groups, reading, data, like, out)
    if write_groups == out:
        raise click.BadParameter("the rows and the groups need different files")
    if reading.keys() & {"users", "items"} and sparse_format(Path(out)) is None:
        raise InputError(f"{out} would hold the rows without --users and --items; leave them out, or write .libfm")
    training = None if like is None else load(like, **reading)
    if training is None:
        rows = load(data, **reading)
    else:
        rows = load_like(data, training.schema, labelled=None, **options.file_part(reading))
    write(rows, out, like=training, groups=write_groups, min_count=min_count, hash_size=hash_size)
    output.note_dropped(rows.dropped)
    if as_json:
        output.print_json({"file": out, "rows": len(rows)})
    else:
        output.note_left_out(rows.schema.left_out)
        output.note(f"Wrote {counted(len(rows), 'row')} to {out}")
