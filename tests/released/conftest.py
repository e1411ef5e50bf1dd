"""Each released walkfold, taken from the repository's history and run in a process of its own."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from helpers import ROOT

COMMITS = {"0.1.0": "a68051a", "0.2.0": "cd59d3f"}
# The options that CHANGELOG.md gives for the results of each release.
OLD_RULES = {"0.2.0": {"no_trade_band": "none", "cooldown": "signal"}}
OLD_RULES["0.1.0"] = OLD_RULES["0.2.0"] | {
    "patience": "never",
    "cash_rate": 0,
    "loan_bps": 0,
    "target_vol_of": "symbol",
}


@dataclass(frozen=True)
class Release:
    version: str
    source: Path

    @property
    def rules(self):
        return OLD_RULES[self.version]

    def run(self, script, folder):
        """Run a script in a folder, with this release as its `walkfold`."""
        preamble = f"import walkfold\nassert walkfold.__file__.startswith({str(self.source)!r})\n"
        environment = os.environ | {"PYTHONPATH": str(self.source)}
        done = subprocess.run(
            [sys.executable, "-c", preamble + script], cwd=folder, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """Return a function that fills a new folder only once for each name.

    pytest would set a fixture up again whenever the tests passed from one release to the other.
    """
    folders = {}

    def folder(name, fill):
        if name not in folders:
            path = tmp_path_factory.mktemp(name)
            fill(path)
            folders[name] = path
        return folders[name]

    return folder


@pytest.fixture(params=COMMITS)
def release(request, made_once):
    commit = COMMITS[request.param]

    def unpack(folder):
        command = ["git", "-C", ROOT, "archive", "--output", folder / "walkfold.zip", commit, "walkfold"]
        if not shutil.which("git") or subprocess.run(command, capture_output=True).returncode:
            pytest.skip(f"needs git, and a clone that holds commit {commit}")
        shutil.unpack_archive(folder / "walkfold.zip", folder)

    return Release(request.param, made_once(commit, unpack))
