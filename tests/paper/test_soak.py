import os
import subprocess
import sys

import pytest

from helpers import ROOT


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks and sends SIGKILL")
@pytest.mark.parametrize("trader", ["model", pytest.param("strategy", marks=pytest.mark.slow)])
def test_kills_at_random_moments_lose_and_double_nothing(trader):
    command = [sys.executable, ROOT / "tests/soak.py", "8", trader]
    outcome = subprocess.run(command, capture_output=True, text=True, check=False)
    assert outcome.stdout.count("nothing was lost or doubled") == 4, outcome.stderr
