"""Whole processes: the demo against a hand-written script, the first compile, and a million bars with their files."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import HEADER, WALKFOLD, duration, minute_bars, process, row


def measure():
    yield HEADER
    with TemporaryDirectory() as scratch:
        run = [*WALKFOLD, "run", "--no-report", "--out", Path(scratch, "out")]
        script, _ = process([sys.executable, Path(__file__).with_name("peer_backtest.py")], 2)
        peer = "backtrader and GridSearchCV"
        yield row("`run demo --no-report`, whole process", peer, script, process([*run, "demo"], 5)[0])
        cache = {"NUMBA_CACHE_DIR": str(Path(scratch, "cache"))}
        cold, warm = (process([*run, "demo", "--model", "arima"], rounds, **cache)[0] for rounds in (1, 3))
        yield row("`run demo --model arima --no-report`, kernel cached", "the same script", script, warm)
        yield f"\nThe ARIMA kernel's first compile adds {duration(cold - warm)}."

        cache = {"NUMBA_CACHE_DIR": str(Path(scratch, "ledger"))}
        cold, warm = (process([*run, "demo", "--engine", "ledger"], rounds, **cache)[0] for rounds in (1, 2))
        yield f"The first big run's compile adds {duration(cold - warm)}."

        yield "\n| Minute bars, AR, no costs | Fills | Time | Peak memory | Time over the first row's |"
        yield "|---|---|---|---|---|"
        free = ["--commission-bps", 0, "--slippage-bps", 0]
        for extra in ([], ["--expanding"]):
            times = []
            for count in (100_000, 1_000_000):
                minute_bars(count).to_csv(file := Path(scratch, "minutes.csv"))
                seconds, memory = process([*run, file, *free, *extra])
                times.append(seconds)
                fills = Path(scratch, "out", "fills.csv").read_bytes().count(b"\n") - 1
                label = ", ".join([f"{count:,}", *(f"`{flag}`" for flag in extra)])
                yield f"| {label} | {fills:,} | {duration(seconds)} | {memory:,.0f} MB | {seconds / times[0]:.1f}x |"
