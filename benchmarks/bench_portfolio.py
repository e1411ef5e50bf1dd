"""Time and memory of a whole run against the number of symbols, and momentum in a universe of real stocks."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import walkfold

from harness import WALKFOLD, duration, process, real_file

BARS = 5000
_BACKTEST = "import ast, sys, walkfold; walkfold.backtest(sys.argv[1], **ast.literal_eval(sys.argv[2]))"


def write_closes(file, symbols, bars=BARS, frequency="B", volatility=0.015):
    returns = np.random.default_rng(0).normal(0, volatility, (bars, symbols))
    times = pd.date_range("2000-01-03", periods=bars, freq=frequency, name="Date")
    pd.DataFrame(50 * np.exp(returns.cumsum(axis=0)), times).add_prefix("S").round(4).to_csv(file)


def timed(label, command):
    seconds, memory = process(command, 2)
    return f"| {label} | {duration(seconds)} | {memory:,.0f} MB |"


def measure():
    yield "| Closes in one file | Time | Peak memory |\n|---|---|---|"
    with TemporaryDirectory() as scratch:
        file = Path(scratch, "closes.csv")
        call = [sys.executable, "-c", _BACKTEST, file]
        write_closes(file, 1, 500 * BARS, "min", 3e-4)
        yield timed(f"One symbol of {500 * BARS:,} bars", [*call, {"window": 1000}])
        write_closes(file, 50)
        yield timed(f"50 symbols of {BARS:,} bars, `--cross-lags 1`", [*call, {"cross_lags": 1}])
        for count in (125, 250, 500):
            write_closes(file, count)
            yield timed(f"{count} symbols", [*call, {}])
        yield timed("500 symbols, `--pool`", [*call, {"pool": True}])
        yield timed(
            "500 symbols, with the files and the report", [*WALKFOLD, "run", file, "--out", Path(scratch, "out")]
        )
    if file := real_file("long/multi19_adjclose_1990_2024.csv"):
        yield from momentum(file)


def momentum(file):
    options = {"lags": 0, "features": "close:return:252:rank", "ahead": 21, "rebalance": "monthly", "refit": 252}
    summary = walkfold.backtest(file, adjusted=True, pool=True, allocation="rank", top=4, **options).summary
    skill, quintiles = summary.skill, ", ".join(f"{value:.2%}" for value in summary.skill.quintile_returns)
    yield (
        f"\nTwelve-month momentum, pooled: a rank IC of {skill.rank_ic:.3f} (t = {skill.rank_ic_t:.1f}); quintiles of "
        f"{quintiles}; a Sharpe ratio of {summary.performance.sharpe:.2f}; skill found: {skill.found}."
    )
