"""Running each entry in a process of its own, and publishing each row as it comes."""

import os
import statistics
import sys
import tempfile

from experiments import common
from experiments.benchmark import defaults, like_for_like
from experiments.benchmark.chart import draw_ratios
from experiments.benchmark.rows import FILES_VARIABLE
from experiments.peers import THREADS
from experiments.timing import seconds_of

TABLES = {"defaults": defaults.ROWS, "like-for-like": like_for_like.ROWS}
ROWS = {row.title: row for rows in TABLES.values() for row in rows}
US = "recsys"

_MOST_RUNS = 3
_ENOUGH_SECONDS = 5  # an entry that has taken this long is not run again


def entry_of(row, who):
    return row.ours if who == US else row.peers[who]


def measure(title, who):
    """Return the medians of an entry's runs, and its peak memory; or what is "missing". It runs in a child process."""
    row = ROWS[title]
    data = row.data()
    runs = []
    spent = 0.0
    try:
        while len(runs) < _MOST_RUNS and spent < _ENOUGH_SECONDS:
            spent += seconds_of(lambda: runs.append(entry_of(row, who)(data)))
    except ModuleNotFoundError as error:
        return {"missing": str(error)}
    medians = {name: statistics.median(float(run[name]) for run in runs) for name in runs[0]}
    return {"peak_mb": common.peak_mb()} | medians  # a program gives its own peak


def _figures(number):
    """Return a number as text, to three figures and with no exponent."""
    return f"{float(f'{number:.3g}'):g}"


def _ratio(number):
    return f"{number:.1f}" if number >= 1 else f"{number:.2g}"


def table_line(row, peer, results, *, with_memory):
    """Return a line of a table, given our results and then, if there is a peer, its results."""
    seconds = [sum(result[part] for part in row.parts) for result in results]
    has_errors = all("error" in result for result in results)
    line = {
        "work": row.title,
        "peer": peer,
        "seconds": " / ".join(map(_figures, seconds)),
        "test": " / ".join(f"{result['error']:.4f}" for result in results) if has_errors else "",
    }
    if with_memory:
        line["peak MB"] = " / ".join(f"{result['peak_mb']:.0f}" for result in results)
    return line | {"ratio": _ratio(seconds[1] / seconds[0]) if peer else ""}


class Benchmark:
    """Runs rows, and remembers the results of each entry, since some stand in several rows."""

    def __init__(self):
        self.results = {}

    def _result(self, row, who):
        key = row.data, entry_of(row, who)
        if key not in self.results:
            self.results[key] = common.isolated("experiments.benchmark", row.title, who)
        return self.results[key]

    def lines(self, row, *, with_memory):
        """Yield the row's line for each peer that is installed, or its only line if it has no peers."""
        row.data()  # writes any files here, where that counts in no entry's memory
        ours = self._result(row, US)
        if not row.peers:
            yield table_line(row, "", [ours], with_memory=with_memory)
        for peer in row.peers:
            theirs = self._result(row, peer)
            if "missing" in theirs:
                print(f"{row.title}: skipped {peer}: {theirs['missing']}", file=sys.stderr)
                continue
            yield table_line(row, peer, [ours, theirs], with_memory=with_memory)


def update_table(name, line):
    """Put a line into a published table, in its place."""
    lines = {(old["work"], old["peer"]): old for old in [*common.published(name), line]}
    keys = [(row.title, peer) for row in TABLES[name] for peer in row.peers or [""]]
    common.write_table(name, common.markdown([lines[key] for key in keys if key in lines]))
    print(" | ".join(line.values()), flush=True)


def main(words):
    if hasattr(os, "sched_setaffinity"):  # so that a library that takes every core gets as many as the others
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:THREADS])
    benchmark = Benchmark()
    failed = []
    for name, rows in TABLES.items():
        chosen = [row for row in rows if not words or any(word in row.title or word == name for word in words)]
        for row in chosen:
            try:
                for line in benchmark.lines(row, with_memory=name != "defaults"):
                    update_table(name, line)
            except RuntimeError as error:  # the other rows are still worth having
                print(error, file=sys.stderr)
                failed.append(row.title)
    draw_ratios(common.published("defaults"))
    if failed:
        sys.exit(f"These rows failed: {'; '.join(failed)}")


if __name__ == "__main__":
    common.answer(measure)
    with tempfile.TemporaryDirectory() as folder:
        os.environ[FILES_VARIABLE] = folder
        main(sys.argv[1:])
