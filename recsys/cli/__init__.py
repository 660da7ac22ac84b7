"""The `recsys` command. Commands import the library only when they run, to keep `--help` quick."""

from __future__ import annotations

import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import click

from recsys.cli import data, experiments, fitting, inspecting, lists, scoring, studies, tuning, updating
from recsys.cli.advice import reworded
from recsys.display import printable
from recsys.errors import InputError
from recsys.version import __version__

_FAILED = 1
_INTERRUPTED = 130  # as a shell reports SIGINT
_READER_LEFT = 141  # as a shell reports SIGPIPE
# Importing pandas and numba makes many lasting objects, and collecting among them is wasted time.
_ALLOCATIONS_PER_COLLECTION = 200_000


class _InGivenOrder(click.Group):
    """A group that lists its commands as they were added, rather than alphabetically."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_InGivenOrder, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, message="%(version)s")
def cli() -> None:
    """Collaborative filtering, from neighbours to factorization machines.

    \b
    Examples:
      recsys demo
      recsys compare ml-100k
      recsys fit ratings.csv --items items.csv -o model.recsys
      recsys recommend model.recsys --user 196
    """


for command in (
    experiments.demo,
    data.describe,
    experiments.compare,
    fitting.fit,
    updating.fold_in,
    scoring.predict,
    lists.recommend,
    lists.similar,
    inspecting.explain,
    inspecting.diagnose,
    scoring.evaluate,
    inspecting.export,
    tuning.tune,
    studies.study,
    data.convert,
):
    cli.add_command(command)


def _say(arguments: list[str], kind: str, message: object, *_: Any) -> None:
    """Print an error or a warning. Further arguments are those of `warnings.showwarning`."""
    text = reworded(str(message), command=arguments[0] if arguments else "")
    print(f"{kind}: {printable(text)}", file=sys.stderr)


def _silence_stdout() -> None:
    """Point stdout at nothing, since Python flushes it again at exit, which would fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def _invoke(arguments: list[str]) -> int:
    """Run a command, and turn each way in which it may fail into a message and an exit code."""
    say_error = partial(_say, arguments, "error")
    try:
        with cli.make_context("recsys", list(arguments)) as context:
            cli.invoke(context)
        sys.stdout.flush()
        return 0
    except click.exceptions.Exit as done:
        return done.exit_code
    except click.ClickException as error:
        error.show()
        return error.exit_code
    except (click.Abort, KeyboardInterrupt):
        print("interrupted", file=sys.stderr)
        return _INTERRUPTED
    except BrokenPipeError:
        _silence_stdout()
        return _READER_LEFT
    except InputError as error:
        say_error(error)
    except MemoryError:
        say_error("out of memory; lower the rank, or use --stream")
    except OSError as error:
        say_error(f"{error.filename}: {error.strerror}" if error.filename else error)
        if error.filename is None:  # stdout may be what failed
            _silence_stdout()
    return _FAILED


def run(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return 0 if done, 1 for bad input or a fault, 2 for bad usage, 130 or 141 if cut short."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    with warnings.catch_warnings():
        warnings.showwarning = partial(_say, words, "warning")
        return _invoke(words)


def main() -> None:
    """Run the command that the process was started with, and exit."""
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    code = run()
    gc.freeze()  # spares a last collection at exit
    sys.exit(code)
