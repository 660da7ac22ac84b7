"""Timing a piece of work. Time that goes into compiling or loading kernels is left out."""

import statistics

from recsys.evaluation.jobs import timed

_ENOUGH_SECONDS = 2


def seconds_of(work):
    """Return the seconds that one call of `work` takes."""
    record = {}
    with timed(record, "seconds"):
        work()
    return record["seconds"]


def seconds(work, runs=3):
    """Return the median seconds of some runs, after one that warms the caches. Slow work is run only once."""
    times = []
    while len(times) <= runs and sum(times) < _ENOUGH_SECONDS:
        times.append(seconds_of(work))
    return statistics.median(times[1:] or times)


def shown(duration):
    """Return some seconds as text, in the unit that suits them."""
    milliseconds = 1000 * duration
    return f"{milliseconds:.2g} ms" if round(milliseconds) < 100 else f"{duration:.2f} s"
