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
    """Return the most memory that a process has held. It needs Linux."""
    status = Path(f"/proc/{process}/status").read_text()
    kibibytes = int(re.search(r"VmHWM:\s*(\d+)", status)[1])
    return kibibytes * 1024 / 1e6


def isolated(module, *arguments):
    """Run a module in a new process and an empty folder, and return what it gives to `answer`."""
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "result.json")
        command = [sys.executable, "-m", module, "--child", result, *map(str, arguments)]
        environment = os.environ | {"PYTHONPATH": str(ROOT)}
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{arguments} failed:\n{done.stdout[-1000:]}{done.stderr[-3000:]}")
        return json.loads(result.read_text())


def answer(measure):
    """In a child of `isolated`, run `measure(*arguments)`, report what it returns, and exit."""
    if sys.argv[1:2] == ["--child"]:
        result, *arguments = sys.argv[2:]
        Path(result).write_text(json.dumps(measure(*arguments)))
        sys.exit()


def markdown(rows, digits=4):
    """Return a frame, or whatever makes one, as a Markdown table."""

    def text(value):
        if pd.isna(value):
            return ""
        return f"{value:.{digits}f}" if isinstance(value, float) else str(value)

    table = pd.DataFrame(rows)
    cells = table.astype(object).map(text)
    lines = [list(map(str, table.columns)), ["---"] * table.shape[1], *cells.to_numpy().tolist()]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _marked(name):
    """Return the pattern of what lies between a table's markers."""
    return re.compile(f"(?<=<!-- {name} -->\n).*?(?=<!-- /{name} -->)", re.DOTALL)


def write_table(name, text):
    """Put a Markdown table between the `<!-- name -->` markers in the README and the docs."""
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        before = page.read_text()
        after = _marked(name).sub(lambda _: text, before)
        if after != before:
            write_text(page, after)


def publish(name, rows, digits=4):
    """Print a table, and write it into the docs."""
    text = markdown(rows, digits)
    print(f"\n{name}\n{text}", flush=True)
    write_table(name, text)


def published(name):
    """Return the rows of a table of the docs as they stand, as text."""
    pages = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    header, _, *lines = (line[2:-2].split(" | ") for line in _marked(name).search(pages)[0].splitlines())
    return [dict(zip(header, cells, strict=True)) for cells in lines]


def main(parts):
    """Run the parts named on the command line, or else all."""
    for name in sys.argv[1:] or parts:
        parts[name]()
