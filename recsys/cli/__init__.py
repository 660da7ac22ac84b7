"""The `recsys` command. Commands import the library only when they run, to keep `--help` quick."""

from __future__ import annotations

import gc
import io
import os
import re
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import click

import recsys
from recsys.cli import data, experiments, models, studies
from recsys.display import printable
from recsys.errors import InputError

# The library's advice, in the words of the command line.
_WORDING: dict[str, Any] = {
    r"\bset (date_format|decimal|encoding|sheet|hash_size)\b": lambda found: f"set --{found[1].replace('_', '-')}",
    r"\bthe (user|item|target|time) option\b": r"the --\1 option",
    r"\bset (header|quoted) to false": r"add --no-\1",
    r"\bset exclude_seen=False, .* as exclude$": r"add --include-seen, and give the items to leave out as --exclude",
    r"\b(solver|likelihood|monitor)='(\w+)'": r"--\1 \2",
    r"\bthe model PITF\b": "--model pitf",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(recsys.__version__, message="%(version)s")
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
    models.fit,
    models.predict,
    models.recommend,
    models.similar,
    models.explain,
    models.evaluate,
    models.export,
    experiments.tune,
    studies.study,
    data.convert,
):
    cli.add_command(command)


def _say(kind: str, message: object) -> None:
    text = str(message)
    for pattern, wording in _WORDING.items():
        text = re.sub(pattern, wording, text)
    print(f"{kind}: {printable(text)}", file=sys.stderr)


def run(arguments: Sequence[str] | None = None) -> int:
    """Exit codes: 0 done, 1 bad input or a fault, 2 bad usage, 130 interrupted, 141 the reader left."""

    def show(message: Any, *_: Any, **__: Any) -> None:
        _say("warning", message)

    with warnings.catch_warnings():
        warnings.showwarning = show
        try:
            with cli.make_context("recsys", list(sys.argv[1:] if arguments is None else arguments)) as context:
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
            return 130
        except InputError as error:
            _say("error", error)
        except MemoryError:
            _say("error", "out of memory; lower the rank, or use --stream")
        except OSError as error:
            if not isinstance(error, BrokenPipeError):
                _say("error", f"{error.filename}: {error.strerror}" if error.filename else error)
            if error.filename is None:  # stdout may be what failed, and Python flushes it again at exit
                os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
            return 141 if isinstance(error, BrokenPipeError) else 1
        return 1


def main() -> None:
    # Importing pandas and numba makes many lasting objects; collecting among them is wasted time.
    gc.set_threshold(200_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    code = run()
    gc.freeze()
    sys.exit(code)
