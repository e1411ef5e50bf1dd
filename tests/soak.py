"""Kill paper trading at random moments, and check that nothing is lost or doubled. It needs POSIX.

python tests/soak.py [KILLS [model|strategy]]
"""

import logging
import os
import random
import signal
import sys
import time
import traceback
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import backtrader as bt
import exchange_calendars
import pandas as pd

import walkfold

from alpaca_server import Alpaca
from helpers import assert_tables_close, prices

WARM_UP = 70
# The operator's commands repeat after this many bars.
CYCLE = 10


class Reverses(bt.Strategy):
    """Follows the last bar's move, with a protective stop if it is given a distance."""

    params = (("distance", None),)

    def start(self):
        self.stops = []

    def next(self):
        while self.stops:
            self.cancel(self.stops.pop())
        for data in self.datas:
            side = 1 if data.close[0] > data.close[-1] else -1
            self.order_target_size(data, side * 50)
            if self.p.distance and side * self.getposition(data).size > 0:
                level = data.close[0] * (1 - side * self.p.distance)
                self.stops.append(self.close(data, exectype=bt.Order.Stop, price=level))


def trader_of(broker, has_strategy):
    """Alpaca follows a stop a bar late, so only without stops can it equal a backtest."""
    if has_strategy:
        return {"strategy": Reverses, "params": {"distance": 0.005 if broker == "simulated" else 0}}
    return {"window": 60, "lags": 1, "lot": 1}


def forked(action, kill_after):
    """Act in a child process. Returns how long it took, or None if it was killed first."""
    began = time.perf_counter()
    if not (child := os.fork()):
        try:
            action()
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


def soak(folder, broker, kills, has_strategy, seed=0):
    """Trade two symbols until `kills` steps have been cut short. Returns the bars and fills that were checked."""
    days = exchange_calendars.get_calendar("XNYS", start="2021-01-04", end="2024-12-31").sessions
    frames = {name: prices(len(days), [0.3], i, index=days) for i, name in enumerate("AB")}
    options = trader_of(broker, has_strategy) | {"start": days[WARM_UP], "commission_bps": 0, "slippage_bps": 0}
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
                took = forked(partial(account.step, known, broker=broker, calendar="XNYS", **options), delay)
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
    if not has_strategy:
        assert_tables_close(ours.forecasts, expected.forecasts)
    pd.testing.assert_frame_equal(ours.equity, expected.equity, rtol=0, atol=0.005)
    sizes = [one.fills.groupby(["time", "symbol"])["size"].sum() for one in (ours, expected)]
    pd.testing.assert_series_equal(*sizes)
    assert server.violations == []
    if broker == "alpaca":
        assert server.positions == ours.fills.groupby("symbol")["size"].sum().to_dict()
        assert sum(order["status"] == "filled" for order in server.orders.values()) == len(ours.fills)
    return len(ours.equity), len(ours.fills)


class Killer:
    """Carries out actions, and kills some at a random moment, until it has cut `kills` of them short."""

    def __init__(self, kills):
        self.kills_left = kills
        self.chance = random.Random(1)
        self.usual = {}

    def until_done(self, name, action):
        while self.kills_left:
            is_doomed = name in self.usual and self.chance.random() < 0.6
            took = forked(action, self.chance.uniform(0, self.usual[name]) if is_doomed else None)
            if took is not None:
                self.usual.setdefault(name, took)
                return
            self.kills_left -= 1
        action()


def deposit(account, amount, total):
    if account.status().deposits != total:
        account.deposit(amount)


def resume(account):
    if any(position.is_closed for position in account.status().positions):
        account.resume()


def operate(folder, broker, kills, has_strategy, bars=0):
    """Trade for so many bars, or until `kills` actions have been cut short, with a command on most days.

    After a kill, the operator looks whether the command took effect, and gives it again if it did not.
    """
    days = exchange_calendars.get_calendar("XNYS", start="2021-01-04", end="2024-12-31").sessions
    frames = {name: prices(len(days), [0.3], i, index=days) for i, name in enumerate("ABC")}
    options = trader_of(broker, has_strategy) | {"broker": broker, "calendar": "XNYS"}
    killer = Killer(kills)

    with Alpaca() as server:
        os.environ.update(server.environment)
        account = walkfold.PaperAccount(folder, server.clock)
        deposits = 0
        day = WARM_UP
        while killer.kills_left or day < WARM_UP + max(bars, CYCLE):
            phase = (day - WARM_UP) % CYCLE
            symbols = "AB" if phase in (6, 7) else "ABC"
            known = {name: frames[name][: day + 1] for name in symbols}
            step = partial(account.step, known, accept_changes=phase in (6, 8), **options)
            server.clock.time = days[day].tz_localize("UTC") + pd.Timedelta(hours=22)
            killer.until_done("step", step)
            if phase in (1, 3):
                killer.until_done("close", partial(account.close, "A" if phase == 1 else None))
            if phase in (2, 5):
                amount = 9000 if phase == 2 else -7000
                deposits += amount
                killer.until_done("deposit", partial(deposit, account, amount, deposits))
            if phase == 4:
                killer.until_done("resume", partial(resume, account))
            day += 1
            server.clock.time = days[day].tz_localize("UTC") + pd.Timedelta(hours=15)
            server.open_market({name: frame["open"].iloc[day] for name, frame in frames.items()})
            if broker == "alpaca":
                killer.until_done("step", step)
            server.close_market()
        server.shutdown()
    assert server.violations == []
    if broker == "alpaca":
        held = {position.symbol: position.size for position in account.status().positions if position.size}
        assert held == {symbol: size for symbol, size in server.positions.items() if size}
    return account.result(), day - WARM_UP


def soak_commands(folder, broker, kills, has_strategy):
    """Kill closes, deposits, resumes and changes of symbols, and compare with an account that was left in peace."""
    result, bars = operate(Path(folder, "killed"), broker, kills, has_strategy)
    expected, _ = operate(Path(folder, "spared"), broker, 0, has_strategy, bars)
    pd.testing.assert_frame_equal(result.equity, expected.equity)
    pd.testing.assert_frame_equal(result.fills, expected.fills)
    assert "manual" in set(result.fills["reason"])
    assert abs(result.summary.pnl.unexplained) < 0.005
    return bars, len(result.fills)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    traders = sys.argv[2:] or ("model", "strategy")
    for trader, name, check in product(traders, ("simulated", "alpaca"), (soak, soak_commands)):
        with TemporaryDirectory() as scratch:
            bars, fills = check(scratch, name, count, trader == "strategy")
        what = f"A {trader}, {name}{', with commands' if check is soak_commands else ''}"
        print(f"{what}: {count} kills over {bars} bars and {fills} fills; nothing was lost or doubled", flush=True)
