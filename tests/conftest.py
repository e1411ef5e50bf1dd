import gc
import os
from pathlib import Path

# The suite runs a process on each core, where more threads would only get in each other's way.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("helpers")

import walkfold  # noqa: E402
from walkfold.cli.main import main  # noqa: E402

from helpers import Outcome  # noqa: E402

# With every library loaded, collecting at the usual pace takes a good share of the time.
gc.set_threshold(50_000)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
SHARED = os.environ.get("WALKFOLD_SHARED") and Path(os.environ["WALKFOLD_SHARED"]).resolve()


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def no_earlier_trials():
    walkfold.forget_trials()


@pytest.fixture(scope="session")
def shared():
    """The folder of real price files, which belong to others and are not part of the project."""
    if not SHARED:
        pytest.skip("set WALKFOLD_SHARED to the folder with the reference data")
    return SHARED / "data"


@pytest.fixture(scope="session")
def demo():
    walkfold.forget_trials()
    return walkfold.backtest("demo")


@pytest.fixture
def no_pictures(monkeypatch):
    """Skip drawing a page's charts, which is slow and has tests of its own."""
    monkeypatch.setattr("walkfold.report.page._picture", lambda chart: "")


@pytest.fixture
def cli(capsys):
    def run(*words):
        status = main([str(word) for word in words])
        return Outcome(status, *capsys.readouterr())

    return run
