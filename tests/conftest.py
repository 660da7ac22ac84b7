import os
import shlex
from functools import cache
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import recsys
from recsys.cli import run

settings.register_profile(
    "quick", max_examples=25, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real():
    """The path of a public data set under RECSYS_DATA; skips the test if it is not there."""

    def find(name):
        path = Path(os.environ.get("RECSYS_DATA", "/nonexistent"), name).resolve()
        if not path.exists():
            pytest.skip(f"needs {name} under RECSYS_DATA")
        return path

    return find


@pytest.fixture(scope="session")
def loaded(real):
    return cache(lambda name: recsys.load(real(name)))


@pytest.fixture(scope="session")
def ratings():
    return recsys.synthetic(80, 60, 2400, seed=1).split(0.2)


@pytest.fixture(scope="session")
def clicks():
    return recsys.synthetic_clicks(3000, 5, values=30, seed=1).split(0.2)


@pytest.fixture(scope="session")
def tags():
    return recsys.synthetic_tags(40, 50, 700, tags=20).split(0.2)


@pytest.fixture
def run_command(capfd):
    """Run a command line, check its exit code, and return what it printed."""

    def call(command, code=0):
        status = run(shlex.split(command))
        printed = capfd.readouterr()
        assert status == code, printed.err
        return printed

    return call
