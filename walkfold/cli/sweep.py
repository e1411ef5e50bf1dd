"""Backtest a grid of settings, and test whether the best is luck."""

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
from walkfold.sweep.job import SHARED_STORE

GROUPS = (DataOptions, SweepOptions, ForecastOptions, SignalOptions, AccountOptions, OutputOptions)


def main(arguments: list[str]) -> int:
    deliver(_sweep, Parser("sweep", __doc__, GROUPS), arguments, "tasks")
    return 0


def _sweep(**options: Any) -> Sweep:
    """The command always saves its results, so it keeps its cells too."""
    known = collect(GROUPS, options.get("config"), options)
    if not (known.get("out") or known.get("store")):
        options["store"] = SHARED_STORE
    return sweep(**options)
