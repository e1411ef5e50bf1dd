"""Ten thousand trading settings on one model's forecasts: against vectorbt, and against optstrategy."""

import multiprocessing
import time
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import backtrader as bt
import numpy as np
import pandas as pd

import walkfold
from walkfold.sweep.grid import Grid
from walkfold.sweep.job import compute, conclude
from walkfold.sweep.plan import Plan
from walkfold.sweep.store import open_store
from walkfold.trials import Location
from walkfold.utils.parallel import available_cores

from harness import HEADER, WALKFOLD, duration, process, row

AXES = {"threshold_bps": np.arange(100) / 5, "commission_bps": np.arange(10) / 2, "slippage_bps": np.arange(10) / 2}
CELLS = np.array(list(product(*AXES.values()))) / 1e4
FORECASTS = walkfold.backtest("demo").forecasts.set_index("time")["traded_forecast"]
# Neither peer trims a position that has drifted, runs out of patience or pays interest.
FIXED = {"data": walkfold.load_bars("demo"), "max_exposure": 100, "patience": "never", "loan_bps": 0}
FIXED["no_trade_band"] = "none"
BARS = FIXED["data"].to_frame()[-len(FORECASTS) :]


def ours():
    """Time everything from the grid to the table of stored cells, with the forecasts in the store already."""
    plan = Plan.of(Grid.of(FIXED, {"cash": [1]}, None))
    with (
        TemporaryDirectory() as scratch,
        open_store(Location(Path(scratch, "store")), plan.bars_key, plan.data_keys) as store,
    ):
        compute(plan, store)
        began = time.perf_counter()
        plan = Plan.of(Grid.of(FIXED, {name: values.tolist() for name, values in AXES.items()}, None))
        cells, middle = compute(plan, store), time.perf_counter()
        conclude(plan, store, cells, {})
        return middle - began, time.perf_counter() - middle, cells.table["sharpe"].to_numpy()


def with_vectorbt(cells, by_orders=False):
    import vectorbt as vbt

    known = FORECASTS.shift().to_numpy()[:, None]
    threshold, commission, slippage = cells.T[:, None]
    terms = {"price": BARS[["open"]].to_numpy(), "fees": commission, "slippage": slippage}
    terms |= {"init_cash": 100_000, "freq": "1D"}
    if by_orders:
        sides = pd.DataFrame(np.where(np.abs(known) > threshold, np.sign(known), np.nan)).ffill()
        targets = sides.where(sides != sides.shift()).to_numpy()
        portfolio = vbt.Portfolio.from_orders(BARS[["close"]], targets, "targetpercent", **terms)
    else:
        signals = {"entries": known > threshold, "short_entries": known < -threshold}
        portfolio = vbt.Portfolio.from_signals(BARS[["close"]], **signals, **terms)
    portfolio.total_return(), portfolio.max_drawdown()
    return portfolio.sharpe_ratio(year_freq="252 days").to_numpy()


class Threshold(bt.Strategy):
    params = (("threshold", 0.0),)

    def start(self):
        self.forecasts, self.side = FORECASTS.tolist(), 0

    def next(self):
        forecast = self.forecasts[len(self) - 1]
        if abs(forecast) > self.p.threshold and np.sign(forecast) != self.side:
            self.side = np.sign(forecast)
            self.order_target_size(target=0.95 * self.side * self.broker.getvalue() / self.data.close[0])


def with_optstrategy(thresholds):
    cerebro = bt.Cerebro(stdstats=False, maxcpus=available_cores())
    cerebro.adddata(bt.feeds.PandasData(dataname=BARS))
    cerebro.broker.setcash(100_000)
    cerebro.broker.setcommission(commission=1e-4)
    cerebro.optstrategy(Threshold, threshold=thresholds)
    cerebro.addanalyzer(bt.analyzers.SharpeRatio, timeframe=bt.TimeFrame.Days)
    cerebro.addanalyzer(bt.analyzers.DrawDown)
    return cerebro.run()


def timed(work, *arguments):
    began = time.perf_counter()
    outcome = work(*arguments)
    return time.perf_counter() - began, outcome


def measure():
    seconds, luck, sharpes = min((ours() for _ in range(3)), key=lambda outcome: outcome[0])
    ways = [with_vectorbt, partial(with_vectorbt, by_orders=True)]
    for way in ways:
        way(CELLS[:2])
    with multiprocessing.get_context("fork").Pool(available_cores()) as pool:
        rounds = [timed(pool.map, way, np.array_split(CELLS, 20)) for way in ways * 2]
    yield HEADER
    work = "10,000 cells on the demo series, all cores"
    yield row(work, "vectorbt, by the quicker of orders and signals", min(one[0] for one in rounds), seconds)
    yield row(work, "`optstrategy`, timed on 40", timed(with_optstrategy, CELLS[::250, 0])[0] * 250, seconds)
    agreement = pd.Series(sharpes).corr(pd.Series(np.concatenate(rounds[0][1])))
    yield f"\nThe Sharpe ratios correlate with vectorbt's at {agreement:.3f}."
    yield f"The tests of luck, walk-forward optimisation and the winner's rerun add {duration(luck)}."
    yield "\n| Cells | Whole process, without the pages | Peak memory |\n|---|---|---|"
    for count, step in ((10_000, 0.2), (100_000, 0.02)):
        grid = [f"threshold-bps=0:{20 - step}:{step}", "commission-bps=0:4.5:0.5", "slippage-bps=0:4.5:0.5"]
        with TemporaryDirectory() as scratch:
            taken, memory = process(
                [*WALKFOLD, "sweep", *(f"--grid={one}" for one in grid), "--no-report", "--out", scratch]
            )
        yield f"| {count:,} | {duration(taken)} | {memory:,.0f} MB |"
