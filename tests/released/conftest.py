"""The released walkfold, taken from the repository's history and run in a process of its own."""

import os
import shutil
import subprocess
import sys

import pytest

from helpers import ROOT

RELEASE = "a68051a"


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """Return a function that runs a script in a folder, with the release as its `walkfold`."""
    archive = tmp_path_factory.mktemp("release") / "walkfold.zip"
    command = ["git", "-C", ROOT, "archive", "--output", archive, RELEASE, "walkfold"]
    if not shutil.which("git") or subprocess.run(command, capture_output=True).returncode:
        pytest.skip(f"needs git, and a clone that holds commit {RELEASE}")
    source = archive.parent
    shutil.unpack_archive(archive, source)

    def run(script, folder):
        preamble = f"import walkfold\nassert walkfold.__file__.startswith({str(source)!r})\n"
        environment = os.environ | {"PYTHONPATH": str(source)}
        done = subprocess.run(
            [sys.executable, "-c", preamble + script], cwd=folder, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr

    return run
