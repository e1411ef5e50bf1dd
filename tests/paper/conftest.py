import os
from pathlib import Path

import pytest

from alpaca_server import Alpaca, Specification


@pytest.fixture(scope="session")
def specification():
    """Alpaca's OpenAPI files, where they are at hand. Without them the stand-in server still runs."""
    folder = os.environ.get("WALKFOLD_SHARED")
    return Specification(Path(folder, "specs")) if folder else None


@pytest.fixture
def alpaca(specification, monkeypatch):
    with Alpaca(specification) as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server
        server.shutdown()
    assert server.violations == []


@pytest.fixture(params=["simulated", "alpaca"])
def server(request):
    """Each broker in turn: None for the simulated one, and then the stand-in."""
    return request.getfixturevalue("alpaca") if request.param == "alpaca" else None
