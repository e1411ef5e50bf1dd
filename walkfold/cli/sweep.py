"""Backtest a grid of settings, and test whether the best is luck."""

from pathlib import Path
from typing import Any

from walkfold.cli.arguments import Parser
from walkfold.cli.outcome import deliver
from walkfold.config import (
    AccountOptions,
    DataOptions,
    ForecastOptions,
    OutputOptions,
    SignalOptions,
    SweepOptions,
    collect,
)
from walkfold.sweep import Sweep, sweep
from walkfold.sweep.job import STORE_NAME

GROUPS = (DataOptions, SweepOptions, ForecastOptions, SignalOptions, AccountOptions, OutputOptions)


def main(arguments: list[str]) -> int:
    deliver(_sweep, Parser("sweep", __doc__, GROUPS), arguments, "tasks")
    return 0


def _sweep(**options: Any) -> Sweep:
    """Keep the store in one place while each sweep gets a new folder, so that the same command resumes."""
    known = collect(GROUPS, options.get("config"), options)
    if not (known.get("out") or known.get("store")):
        options["store"] = Path("results", STORE_NAME)
    return sweep(**options)
