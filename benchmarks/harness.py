"""Timing and formatting shared by the benchmarks."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import walkfold

WALKFOLD = [sys.executable, "-m", "walkfold"]
HEADER = "| Work | Peer | Peer's time | walkfold | Ratio |\n|---|---|---|---|---|"
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def real_file(name):
    """Return one of the real price files, which are not part of the project, if WALKFOLD_SHARED leads to them."""
    folder = os.environ.get("WALKFOLD_SHARED")
    return folder and Path(folder, "data", name)


def demo_closes():
    return walkfold.load_bars("demo").close


def minute_bars(count):
    returns = np.random.default_rng(0).normal(0, 3e-4, count)
    close = 100 * np.exp(returns.cumsum())
    open_ = close * np.exp(-0.9 * returns)
    prices = {"open": open_, "high": np.maximum(open_, close), "low": np.minimum(open_, close), "close": close}
    times = pd.date_range("2020-01-01", periods=count, freq="min", name="time")
    return pd.DataFrame(prices, times).round(4).assign(volume=1000)


def windows(values, size, count):
    """Return windows spread evenly over the whole series."""
    return [values[start : start + size] for start in np.linspace(0, len(values) - size, count).astype(int)]


def seconds_each(work, inputs, rounds=3):
    """Return the mean time for one input, on one core, in the best of a few rounds after a warm-up."""
    with threadpool_limits(1):
        work(inputs[0])
        times = []
        for _ in range(rounds):
            start = time.perf_counter()
            for one in inputs:
                work(one)
            times.append((time.perf_counter() - start) / len(inputs))
    return min(times)


def process(command, rounds=1, **environment):
    """Return a whole process's best wall time, and its peak memory in MB."""
    outcomes = []
    for _ in range(rounds):
        # A child starts with its parent's peak memory, so a small parent stands in between.
        words = [sys.executable, "-c", _MEASURE, *map(str, command)]
        report = subprocess.run(
            words,
            env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | environment,
            capture_output=True,
            text=True,
            check=True,
        )
        seconds, memory = map(float, report.stdout.split())
        outcomes.append((seconds, memory / 1e6 * (1 if sys.platform == "darwin" else 1024)))
    return min(outcomes)


def duration(seconds):
    if seconds >= 100:
        return f"{seconds:,.0f} s"
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1e3:.3g} ms"


def row(work, peer, theirs, ours):
    ratio = theirs / ours
    return f"| {work} | {peer} | {duration(theirs)} | {duration(ours)} | {ratio:,.{int(ratio < 20)}f}x |"
