"""One whole job, from a file of minute bars to its figures, in walkfold and in each of its peers."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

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
}


def measure():
    yield "| Minute bars | Tool | Fills | Time | Peak memory | Time over walkfold's |\n|---|---|---|---|---|---|"
    with TemporaryDirectory() as scratch:
        for count, tools in ((100_000, list(TOOLS)), (1_000_000, list(TOOLS)[:4])):
            minute_bars(count).to_csv(file := Path(scratch, "minutes.csv"))
            times = {}
            for tool in tools:
                command = [sys.executable, Path(__file__).with_name("peer_job.py"), tool, file]
                # This first run fills the caches of compiled code.
                fills = int(subprocess.run(command, capture_output=True, check=True).stdout.split()[-1])
                times[tool], memory = process(command, 2)
                cells = (
                    f"{fills:,} | {duration(times[tool])} | {memory:,.0f} MB | {times[tool] / times['walkfold']:.1f}x"
                )
                yield f"| {count:,} | {TOOLS[tool]} | {cells} |"
