"""Time and memory of a whole run against the number of symbols."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from harness import WALKFOLD, duration, process, real_file


def closes():
    if file := real_file("long/multi19_adjclose_1990_2024.csv"):
        table = pd.read_csv(file, index_col=0)
        return table[table.count().sort_values(ascending=False).index]
    returns = np.random.default_rng(0).normal(0, 0.015, (8800, 19))
    return pd.DataFrame(50 * np.exp(returns.cumsum(axis=0)), pd.bdate_range("1990-01-02", periods=8800)).add_prefix("S")


def measure():
    yield "| Symbols | Bars | Time | Time per 1,000 bars | Peak memory |\n|---|---|---|---|---|"
    with TemporaryDirectory() as scratch:
        for count in (2, 5, 10, 19):
            table = closes().iloc[:, :count].rename_axis("Date")
            table.to_csv(file := Path(scratch, "closes.csv"))
            seconds, memory = process(
                [*WALKFOLD, "run", file, "--adjusted", "--no-report", "--out", Path(scratch, "out")]
            )
            bars = table.count().sum()
            yield f"| {count} | {bars:,} | {duration(seconds)} | {duration(1000 * seconds / bars)} | {memory:,.0f} MB |"
