"""What the scripts share: running a measurement in a process of its own, and updating the docs."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

from recsys.files import write_text

ROOT = Path(__file__).parents[1]
FIGURES = ROOT / "docs/figures"


def peak_mb(process="self"):
    """The most memory that a process has held. Linux only."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[1]) * 1024 / 1e6


def isolated(module, *arguments, env=None):
    """What `python -m module --child RESULT arguments...` writes to RESULT with `answer`."""
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "result.json")
        command = [sys.executable, "-m", module, "--child", result, *map(str, arguments)]
        environment = os.environ | {"PYTHONPATH": str(ROOT)} | (env or {})
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{arguments} failed:\n{done.stdout[-1000:]}{done.stderr[-3000:]}")
        return json.loads(result.read_text())


def answer(measure):
    """In a child of `isolated`: run `measure(*arguments)`, report what it returns, and exit."""
    if sys.argv[1:2] == ["--child"]:
        Path(sys.argv[2]).write_text(json.dumps(measure(*sys.argv[3:])))
        sys.exit()


def markdown(rows, digits=4):
    table = pd.DataFrame(rows)
    cells = table.astype(object).map(
        lambda v: "" if pd.isna(v) else f"{v:.{digits}f}" if isinstance(v, float) else str(v)
    )
    lines = [list(map(str, table.columns)), ["---"] * table.shape[1], *cells.to_numpy().tolist()]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def publish(name, rows, digits=4):
    """Print a table, and put it between the `<!-- name -->` markers in the README and the docs."""
    text = markdown(rows, digits)
    print(f"\n{name}\n{text}", flush=True)
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        before = page.read_text()
        after = re.sub(
            f"(?s)(<!-- {name} -->\n).*?(<!-- /{name} -->)", lambda found: found[1] + text + found[2], before
        )
        if after != before:
            write_text(page, after)


def published(name):
    """The rows of that table as they stand, as text."""
    pages = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    text = re.search(f"(?s)<!-- {name} -->\n(.*?)<!-- /{name} -->", pages)[1]
    lines = [line[2:-2].split(" | ") for line in text.splitlines()]
    return [dict(zip(lines[0], cells, strict=True)) for cells in lines[2:]]


def main(parts):
    """Run the parts named on the command line, or else all."""
    for name in sys.argv[1:] or parts:
        parts[name]()
