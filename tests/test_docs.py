"""The examples of the manual and of the docstrings run, links lead somewhere, and `help()` is complete."""

import doctest
import importlib
import inspect
import re
import shlex
import shutil
from pathlib import Path

import pytest

import recsys
from experiments.common import markdown
from experiments.reference import settings_table
from recsys.cli import run
from recsys.models.names import MODELS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("datasets/*.md"))]
SLOW_PAGES = {"cli.md", "clicks.md", "cluster.md", "cold-start.md", "studies.md", "tutorial.md"}


def examples(page):
    return re.findall(r"(?sm)^```(python|sh|toml)\n(.*?)^```", page.read_text("utf-8"))


def pages_with_examples():
    return [
        pytest.param(page, id=page.name, marks=[pytest.mark.slow] if page.name in SLOW_PAGES else [])
        for page in PAGES
        if examples(page)
    ]


@pytest.mark.parametrize("page", pages_with_examples())
def test_examples_run(page, tmp_path, monkeypatch):
    """They run among the sample files. Those that need a download, an install or a server are marked `console`."""
    monkeypatch.chdir(shutil.copytree(ROOT / "datasets/samples", tmp_path / "samples"))
    names = {"__name__": "example"}
    for language, code in examples(page):
        if language == "toml":
            Path("study.toml").write_text(code)
        elif language == "sh":
            for line in code.splitlines():
                assert run(shlex.split(line, comments=True)[1:]) == 0, line
        else:
            if "import surprise" in code:
                pytest.importorskip("surprise")
            exec(code, names)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)]+)", page.read_text("utf-8"))
    assert [link for link in links if not leads_somewhere(link, page)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_generated_tables_have_rows(page):
    assert not re.search(r"<!-- \S+ -->\n(.*\n){0,2}<!-- /", page.read_text("utf-8"))


def test_the_settings_table_is_current():
    assert markdown(settings_table()) in (ROOT / "docs/api.md").read_text("utf-8")


def modules_with_examples():
    paths = [path for path in sorted(ROOT.glob("recsys/**/*.py")) if ">>> " in path.read_text("utf-8")]
    return [".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__") for path in paths]


@pytest.mark.parametrize("module", modules_with_examples())
def test_docstring_examples_run(module, tmp_path, monkeypatch):
    """Each example starts with `recsys` alone in its namespace, as it would for a reader."""
    monkeypatch.chdir(tmp_path)
    tests = doctest.DocTestFinder().find(importlib.import_module(module), globs={"recsys": recsys})
    assert any(test.examples for test in tests)
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    report = []
    for test in tests:
        runner.run(test, out=report.append)
    assert not runner.failures, "".join(report)


def section(docstring, title):
    """Return the indented text under a Google-style heading, or "" if there is no such heading."""
    found = re.search(rf"(?m)^{title}:\n((?:(?: .*)?\n)*)", docstring + "\n")
    return found[1] if found else ""


def parameters(public):
    is_protocol = getattr(public, "_is_protocol", False)
    is_exception = inspect.isclass(public) and issubclass(public, Exception)
    return [] if is_protocol or is_exception else list(inspect.signature(public).parameters)


@pytest.mark.parametrize("name", recsys.__all__)
def test_help_gives_the_arguments_and_an_example(name):
    public = getattr(recsys, name)
    docstring = inspect.cleandoc(public.__doc__ or "")
    arguments = section(docstring, "Args") or section(docstring, "Attributes")  # a result's class has only the latter
    # An entry is "name:", "name (default ...):" or "first, second:".
    entries = re.findall(r"(?m)^    (\**\w[*\w, ]*)[(:]", arguments)
    described = re.findall(r"\w+", " ".join(entries))
    assert [parameter for parameter in parameters(public) if parameter not in described] == []
    assert ">>> " in section(docstring, "Example")


@pytest.mark.parametrize("name", MODELS)
def test_help_on_a_model_gives_its_attributes_and_its_paper(name):
    docstring = inspect.cleandoc(MODELS[name].__doc__)
    assert section(docstring, "Attributes").strip()
    assert re.search(r"\b(19|20)\d\d\b", section(docstring, "References"))
