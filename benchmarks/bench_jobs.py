"""Whole jobs, from files to their figures, in walkfold and in each of its peers."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from harness import duration, minute_bars, process

TOOLS = {
    "walkfold": "walkfold",
    "walkfold-cv": "walkfold, choosing from lags 1-10 by cross-validation",
    "vectorbt": "vectorbt",
    "backtesting": "backtesting.py",
    "pybroker": "pybroker",
    "backtrader": "Plain backtrader",
    "backtrader-ours": "The same strategy with `BarsFeed` and `Broker`",
    "walkfold-backtrader": "walkfold with `--engine backtrader`",
    "bt": "bt",
}
PORTFOLIOS = {
    "ridge": ("100 symbols of 2,500 bars, pooled Ridge", 100, 2500, ["walkfold", "vectorbt"]),
    "lightgbm": ("The same with LightGBM", 100, 2500, ["walkfold", "vectorbt"]),
    "weights": ("Monthly weights for 500 symbols of 5,000 bars", 500, 5000, ["walkfold", "vectorbt", "bt"]),
}


def daily_bars(count):
    return minute_bars(count).set_axis(pd.bdate_range("2000-01-03", periods=count, name="date"))


def write_portfolio(folder, symbols, bars):
    random = np.random.default_rng(0)
    dates = pd.bdate_range("2000-01-03", periods=bars, name="date")
    names = [f"S{number}" for number in range(symbols)]
    closes = pd.DataFrame(50 * np.exp(random.normal(0, 0.01, (bars, symbols)).cumsum(axis=0)), dates, names)
    closes.to_parquet(folder / "closes.parquet")
    weights = pd.DataFrame(random.dirichlet(np.ones(symbols), len(dates[::21])), dates[::21], names)
    weights.to_parquet(folder / "weights.parquet")


def rows(label, tools, command_of):
    """Time each tool. The first is walkfold, and what each prints shows that they did the same work."""
    times = {}
    for tool in tools:
        command = [sys.executable, *command_of(tool)]
        # This first run fills the caches of compiled code.
        outcome = float(subprocess.run(command, capture_output=True, check=True).stdout.split()[-1])
        times[tool], memory = process(command, 2)
        cells = f"{outcome:,.0f} | {duration(times[tool])} | {memory:,.0f} MB | {times[tool] / times['walkfold']:.1f}x"
        yield f"| {label} | {TOOLS[tool]} | {cells} |"


def measure():
    yield "| Job | Tool | Fills, or final equity | Time | Peak memory | Time over walkfold's |"
    yield "|---|---|---|---|---|---|"
    here = Path(__file__).parent
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        file = folder / "bars.csv"
        for label, bars, tools in (
            ("5,000 daily bars", daily_bars(5000), ["walkfold", "vectorbt", "backtesting"]),
            ("100,000 minute bars", minute_bars(100_000), list(TOOLS)[:-1]),
            ("1,000,000 minute bars", minute_bars(1_000_000), ["walkfold", "walkfold-cv", "vectorbt"]),
        ):
            bars.to_csv(file)
            yield from rows(label, tools, lambda tool: [here / "peer_job.py", tool, file])
        for job, (label, symbols, bars, tools) in PORTFOLIOS.items():
            write_portfolio(folder, symbols, bars)
            yield from rows(label, tools, lambda tool, job=job: [here / "peer_portfolio.py", job, tool, folder])
