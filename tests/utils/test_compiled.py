"""Numba's cache never serves another version's code, and a run does not depend on it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import ROOT

KERNEL = """
from walkfold.inner import one
from walkfold.utils.compiled import kernel

@kernel
def outer():
    return one()
"""
HELPER = "from walkfold.utils.compiled import helper\n\n@helper\ndef one():\n    return {}\n"


@pytest.fixture
def call():
    """Return a function that runs a kernel of a small copy of the package, and says whether it came from the cache."""
    Path("walkfold/utils").mkdir(parents=True)
    for name in ("utils/compiled.py", "utils/checksums.py", "utils/memory.py", "errors.py"):
        shutil.copy(ROOT / "walkfold" / name, Path("walkfold", name))
    for name, text in {"__init__": "", "outer": KERNEL, "inner": HELPER.format(1)}.items():
        Path(f"walkfold/{name}.py").write_text(text)

    def run(**environment):
        script = "from walkfold.outer import outer; print(outer(), len(outer.stats.cache_hits))"
        environment = os.environ | {"NUMBA_CACHE_DIR": "cache"} | environment
        done = subprocess.run([sys.executable, "-Bc", script], capture_output=True, text=True, env=environment)
        assert done.returncode == 0, done.stderr
        return tuple(map(int, done.stdout.split())), done.stderr

    return run


def test_a_change_to_a_helper_alone_or_a_damaged_cache_compiles_the_kernel_again(call):
    assert [call()[0], call()[0]] == [(1, 0), (1, 1)]
    Path("walkfold/inner.py").write_text(HELPER.format(2))
    assert call()[0] == (2, 0)
    for file in Path("cache").rglob("*.nb?"):
        file.write_bytes(file.read_bytes()[:30])
    assert [call()[0], call()[0]] == [(2, 0), (2, 1)]


def test_an_imported_constant_compiles_the_kernel_again_and_an_edit_elsewhere_does_not(call):
    Path("walkfold/inner.py").write_text("from walkfold.limits import MOST\n" + HELPER.format("MOST"))
    Path("walkfold/limits.py").write_text("MOST = 3\n")
    assert call()[0] == (3, 0)
    Path("walkfold/limits.py").write_text("MOST = 3\nLEAST = 1\n")
    assert call()[0] == (3, 1)
    Path("walkfold/limits.py").write_text("MOST = 4\n")
    assert call()[0] == (4, 0)


def test_a_kernel_runs_where_no_cache_can_be_written(call):
    for name in ("cache", "walkfold/__pycache__", "home"):
        Path(name).touch()
    outcome, warning = call(HOME=str(Path("home").absolute()), XDG_CACHE_HOME="home")
    assert outcome == (1, 0)
    assert "NUMBA_CACHE_DIR" in warning


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc, and limits the address space")
def test_too_little_memory_for_the_compiler_gives_the_usual_message():
    script = """
import resource
from walkfold.cli.main import main
pages = int(open("/proc/self/statm").read().split()[0])
resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + 150_000_000, resource.RLIM_INFINITY))
import walkfold.cli.main
walkfold.cli.main._dispatch = lambda words: __import__("walkfold.utils.compiled")
raise SystemExit(main(["run"]))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.startswith("There is not enough memory")
