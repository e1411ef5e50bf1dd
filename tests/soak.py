"""Kill paper trading at random moments, and check that nothing is lost or doubled. It needs POSIX.

python tests/soak.py [KILLS]
"""

import logging
import os
import random
import signal
import sys
import time
import traceback
from pathlib import Path
from tempfile import TemporaryDirectory

import exchange_calendars
import pandas as pd

import walkfold

from alpaca_server import Alpaca
from helpers import assert_tables_close, prices

WARM_UP = 70


def forked_step(account, frames, options, kill_after):
    """Step in a child process. Returns how long it took, or None if it was killed first."""
    began = time.perf_counter()
    if not (child := os.fork()):
        try:
            account.step(frames, **options)
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    if kill_after is not None:
        time.sleep(kill_after)
        os.kill(child, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return None if status else time.perf_counter() - began


def soak(folder, broker, kills, seed=0):
    """Trade two symbols until `kills` steps have been cut short. Returns the bars and fills that were checked."""
    days = exchange_calendars.get_calendar("XNYS", start="2021-01-04", end="2024-12-31").sessions
    frames = {name: prices(len(days), [0.3], i, index=days) for i, name in enumerate("AB")}
    options = {"window": 60, "lags": 1, "start": days[WARM_UP], "lot": 1, "commission_bps": 0, "slippage_bps": 0}
    chance, killed, usual, day = random.Random(seed), 0, 0.2, WARM_UP - 1
    with Alpaca() as server:
        os.environ.update(server.environment)
        account, server.chaos = walkfold.PaperAccount(folder, server.clock), 0.1
        # Once here, so that no child spends its life on imports.
        walkfold.PaperAccount(Path(folder, "warm")).step({"A": frames["A"][:99]}, broker=broker, calendar="XNYS")

        def step(hour, last):
            nonlocal killed, usual
            server.clock.time = days[day].tz_localize("UTC") + pd.Timedelta(hours=hour)
            known, took = {name: frame[: last + 1] for name, frame in frames.items()}, None
            while took is None:
                delay = chance.uniform(0, usual) if killed < kills and chance.random() < 0.6 else None
                took = forked_step(account, known, options | {"broker": broker, "calendar": "XNYS"}, delay)
                killed += took is None
            usual = took if delay is None else usual

        while killed < kills or day < WARM_UP + 3:
            step(22, day)
            day += 1
            server.open_market({name: frame["open"].iloc[day] for name, frame in frames.items()})
            if broker == "alpaca":
                step(15, day - 1)
            server.close_market()
        step(22, day)
        server.shutdown()
    ours, expected = (
        account.result(),
        walkfold.backtest({name: one[: day + 1] for name, one in frames.items()}, **options),
    )
    assert_tables_close(ours.forecasts, expected.forecasts)
    pd.testing.assert_frame_equal(ours.equity, expected.equity, rtol=0, atol=0.005)
    sizes = [one.fills.groupby(["time", "symbol"])["size"].sum() for one in (ours, expected)]
    pd.testing.assert_series_equal(*sizes)
    assert server.violations == []
    if broker == "alpaca":
        assert server.positions == ours.fills.groupby("symbol")["size"].sum().to_dict()
        assert sum(order["status"] == "filled" for order in server.orders.values()) == len(ours.fills)
    return len(ours.equity), len(ours.fills)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    for name in ("simulated", "alpaca"):
        with TemporaryDirectory() as scratch:
            bars, fills = soak(scratch, name, count)
        print(f"{name}: {count} kills over {bars} bars and {fills} fills; nothing was lost or doubled")
