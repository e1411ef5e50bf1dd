"""A plain backtrader strategy in `run` and `sweep`."""

import datetime
import json
import shutil
import sys
from pathlib import Path

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import walkfold
from walkfold.config.references import load
from walkfold.config.usercode import Code

from helpers import FREE, ROOT, path_of, prices, ragged

FRAME = prices(400, [0.3])
CROSSOVER = f"{ROOT}/strategies/crossover.py:Crossover"
GRID = {"params.fast": [3, 8], "params.slow": [15, 40]}

OWN = """
import backtrader as bt
import walkfold


class Band(bt.Indicator):
    lines = ("gap",)
    params = (("width", 0.01),)

    def __init__(self):
        self.lines.gap = self.data / bt.ind.SMA(period=10) - 1 - self.p.width


class Base(bt.Strategy):
    params = dict(size=100, period=2)

    def __init__(self):
        self.band = bt.ind.SMA(Band(), period=self.p.period)


class Talking(Base):
    def __init__(self):
        super().__init__()

    def next(self):
        print("close", self.data.close[0])
        self.order_target_size(target=self.p.size * (self.band[0] > 0))


class Broken(bt.Strategy):
    def next(self):
        return 1 / (30 - len(self))


class Halved(walkfold.ARStrategy):
    params = (("share", 0.5), ("lags", 2))

    def adjust_weights(self, weights):
        return [self.p.share * weight for weight in weights]
"""


@pytest.fixture(autouse=True)
def files(in_scratch_folder):
    FRAME.to_csv("prices.csv")
    Path("own.py").write_text(OWN)


class Bracket(bt.Strategy):
    orders = ()

    def next(self):
        price = self.data.close[0]
        if not any(order.alive() for order in self.orders):
            self.orders = self.buy_bracket(size=500, price=price, stopprice=0.98 * price, limitprice=1.03 * price)


class Pyramid(bt.Strategy):
    def next(self):
        self.buy(size=300)


class Signals(bt.SignalStrategy):
    def __init__(self):
        self.sizer = bt.sizers.PercentSizer(percents=40)
        self.signal_add(bt.SIGNAL_LONGSHORT, bt.ind.CrossOver(bt.ind.EMA(period=5), bt.ind.EMA(period=20)))


class Rotation(bt.Strategy):
    def prenext(self):
        self.next()

    def next(self):
        for feed in self.datas:
            if len(feed) > 5 and len(self) % 10 == 0:
                is_rising = feed.close[0] > feed.close[-5]
                self.order_target_percent(feed, 0.2 if is_rising else 0.0)


def plain_fills(strategy, frames, **params):
    fills = []

    class Fills(bt.Analyzer):
        def notify_order(self, order):
            if order.status == order.Completed:
                fills.append((order.executed.size, order.executed.price, order.executed.comm))

    cerebro = bt.Cerebro(stdstats=False)
    for frame in frames.values():
        cerebro.adddata(bt.feeds.PandasData(dataname=frame))
    cerebro.broker.setcash(100_000)
    cerebro.broker.setcommission(commission=1e-4)
    cerebro.broker.set_slippage_perc(2e-4, slip_open=True, slip_out=True)
    cerebro.addstrategy(strategy, **params)
    cerebro.addanalyzer(Fills)
    cerebro.run()
    return np.array(fills), cerebro.broker.getvalue()


@pytest.mark.parametrize(
    ("strategy", "params"),
    [
        (load(CROSSOVER), {"fast": 5, "slow": 20}),
        (bt.strategies.MA_CrossOver, {"_movav": bt.ind.EMA}),
        (Bracket, {}),
        (Pyramid, {}),
        (Signals, {}),
        (Rotation, {}),
    ],
)
def test_a_plain_strategy_gets_the_fills_of_a_plain_cerebro(strategy, params):
    frames = ragged() if strategy is Rotation else {"prices": FRAME}
    result = walkfold.backtest(frames, strategy=strategy, params=params)
    fills, equity = plain_fills(strategy, frames, **params)
    assert len(fills) > 5
    # A plain Cerebro leaves a position in a feed that has ended as it is.
    ordered = result.fills[result.fills["commission"] > 0]
    np.testing.assert_allclose(ordered[["size", "price", "commission"]], fills, rtol=1e-12)
    assert result.summary.performance.final_equity == pytest.approx(equity, abs=0.005)
    assert result.summary.period.symbols == list(frames)
    assert abs(result.summary.pnl.unexplained) < 0.005


def test_the_broker_lends_for_a_gap_and_up_to_max_exposure():
    class AllIn(bt.Strategy):
        def nextstart(self):
            self.order_target_percent(target=1)

    frame = path_of([50, 52, 52], opens=[50, 52, 52])
    assert list(walkfold.backtest(frame, strategy=AllIn, fill="next-open").fills["size"]) == [2000]
    result = walkfold.backtest(path_of([50] * 30, opens=[50] * 30), strategy=Pyramid, max_exposure=2, **FREE)
    assert result.fills["size"].sum() == 2 * 100_000 // 50 // 300 * 300


def test_opens_that_repeat_the_close_fill_nothing_but_can_still_be_read():
    class Reading(bt.Strategy):
        def next(self):
            has_risen = self.data.close[0] > self.data.open[0]
            self.order_target_size(target=10 if has_risen else 0)

    frame = FRAME.assign(open=FRAME["close"].shift().bfill())
    late = walkfold.backtest(frame, strategy=Reading, fill=None, **FREE).fills
    early = walkfold.backtest(frame, strategy=Reading, fill="next-open", **FREE).fills
    assert list(late["time"]) == list(early["time"])
    assert list(late["price"][-50:]) == list(frame["close"][late["time"][-50:]])


def test_a_strategys_run_gives_a_folder_that_repeats_it(cli):
    outcome = cli("run", "prices.csv", "--strategy", "own.py:Talking", "--params", "size=50,period=3", "--out", "a")
    assert "prices: Talking size=50 period=3" in outcome.out
    assert "Talking" in Path("a/report.html").read_text()
    again = cli("run", "--config", "a/config.toml", "--json", "--no-report")
    assert again.json == json.loads(Path("a/summary.json").read_text())
    assert "close " in again.err
    assert set(walkfold.Result.load("a").fills["size"]) == {50, -50}
    assert cli("audit", "--config", "a/config.toml", "--cuts", 1, "--json").json["passed"]
    cli("compare", "--config", "a/config.toml").refused("strategy")
    stepped = cli("paper", "step", "--state", "account", "--config", "a/config.toml", "--json")
    assert stepped.json["title"] == "prices: Talking on paper"


@pytest.mark.parametrize("strategy", [load(CROSSOVER), Rotation])
def test_start_is_the_first_bar_that_is_traded_and_measured(strategy):
    start = FRAME.index[200]
    result = walkfold.backtest(FRAME, strategy=strategy, start=start.date())
    assert result.equity["time"][1] == start <= result.fills["time"][0]
    assert set(result.summary.orders.refusals) <= {"before-start"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["own.py:Talking", "--params", "sise=1"], "Talking has no param sise. Did you mean size?"),
        (["own.py:Talking", "--lags", 2], "--lags does not apply to --strategy Talking"),
        (["own.py:Talking", "--shifts", 2], "--shifts does not apply"),
        (["own.py:Talking", "--params", "period=500"], "waits for 509 bars of prices"),
        (["own.py:Talking", "--start", "2015-01-07"], "cannot trade before 2015-01-20"),
        (["own.py:Talking", "--start", "2030"], "after the last bar"),
        (["own.py:Broken"], "Broken failed on 2015-02-13 at own.py, line 32: ZeroDivisionError"),
        (["own.py:Band"], "not a subclass"),
        ([CROSSOVER, "--params", "fast=60"], "skips these params"),
    ],
)
def test_a_strategy_that_cannot_run_is_refused_with_the_cause(cli, words, message):
    outcome = cli("run", "prices.csv", "--json", "--strategy", *words)
    outcome.refused(message)


def test_a_subclass_of_a_walkfold_strategy_takes_the_models_options(cli):
    summary = cli("run", "prices.csv", "--strategy", "own.py:Halved", "--window", 90, "--json", "--out", "a").json
    expected = walkfold.backtest(FRAME, window=90, lags=2, max_weight=0.5)
    assert list(walkfold.Result.load("a").forecasts["weight"]) == list(expected.forecasts["weight"])
    assert cli("run", "--config", "a/config.toml", "--json", "--no-report").json == summary
    swept = walkfold.sweep(FRAME, strategy="own.py:Halved", grid={"params.share": [0.2, 1], "window": [60, 90]})
    plain = walkfold.sweep(FRAME, lags=2, grid={"window": [60, 90]})
    assert list(swept.cells["sharpe"][2:]) == pytest.approx(list(plain.cells["sharpe"]))


def test_every_cell_of_a_sweep_is_the_run_from_the_slowest_warm_up():
    swept = walkfold.sweep(FRAME, strategy=CROSSOVER, grid=GRID | {"commission_bps": [0, 5]}, risk_free=0.02)
    assert swept.times[0] == FRAME.index[40]
    for cell in swept.cells.to_dict("records"):
        params = {"fast": cell["params.fast"], "slow": cell["params.slow"]}
        options = {"start": swept.times[0].date(), "commission_bps": cell["commission_bps"], "risk_free": 0.02}
        summary = walkfold.backtest(FRAME, strategy=CROSSOVER, params=params, **options).summary
        figures = vars(summary.performance) | {"fills": summary.orders.filled}
        assert {name: cell[name] for name in figures} == pytest.approx(figures)
    assert None not in (swept.luck.deflated_sharpe, swept.luck.pbo, swept.luck.spa_pvalue)


def test_deposits_are_no_profit_in_a_sweep():
    class Saving(bt.Strategy):
        params = (("amount", 0),)

        def next(self):
            self.broker.add_cash(self.p.amount)
            self.order_target_size(target=100)

    swept = walkfold.sweep(FRAME, strategy=Saving, grid={"params.amount": [100, 1000]})
    assert swept.cells["total_return"].abs().max() < 0.05
    assert swept.cells["sharpe"][swept.winner] == pytest.approx(swept.best.summary.performance.sharpe)


def test_walk_forward_optimisation_pays_for_each_switch():
    class Holding(bt.Strategy):
        params = (("size", 0),)

        def next(self):
            self.order_target_size(target=self.p.size)

    waves = prices(returns=0.002 * np.sin(np.arange(321) / 25) * np.linspace(1, 6, 321))
    swept = walkfold.sweep(waves, strategy=Holding, grid={"params.size": [-500, 500]}, slippage_bps=9)
    forward = swept.walk_forward.set_index("time")
    assert forward["cell"].diff().abs().sum() >= 2
    runs = [walkfold.backtest(waves, strategy=Holding, params={"size": size}, slippage_bps=9) for size in (-500, 500)]
    books = [run.equity.set_index("time") for run in runs]
    equity = 100_000
    previous_cell = None
    for today, tomorrow, cell in zip(forward.index, forward.index[1:], forward["cell"], strict=False):
        change = books[cell]["position"][today]
        if previous_cell is not None:
            change -= books[previous_cell]["position"][today]
        gap = waves["open"][tomorrow] / waves["close"][today]
        growth = books[cell]["equity"][tomorrow] / books[cell]["equity"][today]
        missed_overnight = change * (gap - 1)
        costs = abs(change) * gap * 0.001
        equity *= growth - missed_overnight - costs
        previous_cell = cell
    assert forward["equity"].iloc[-1] == pytest.approx(equity, abs=0.005)


def test_a_sweep_counts_the_same_trials_until_a_default_is_edited(cli):
    words = ["sweep", "prices.csv", "--strategy", "own.py:Talking", "--grid", "params.period=2:4:1", "--no-report"]
    first = cli(*words, "--json", "--out", "a")
    assert "close " not in first.err
    again = cli("sweep", "--config", "a/config.toml", "--json", "--no-report")
    assert again.json == first.json
    assert "in the store already" not in again.err
    best = cli("run", "--config", "a/best.toml", "--json", "--no-report").json
    assert best["performance"] == first.json["best"]["performance"]
    for old, new, trials in [("size=100", "size=200", 6), ("0.01", "0.02", 9)]:
        Path("own.py").write_text(Path("own.py").read_text().replace(old, new))
        assert cli(*words, "--json").json["luck"]["trials"] == trials


def test_a_toml_file_may_write_the_grid_with_dotted_keys():
    shutil.copy(CROSSOVER.rpartition(":")[0], "cross.py")
    Path("s.toml").write_text('strategy = "cross.py:Crossover"\nparams.slow = 30\n[grid]\nparams.fast = "5:35:15"')
    cells = walkfold.sweep(FRAME, config="s.toml").cells
    assert list(cells["params.fast"]) == [5, 20, 35]
    assert list(cells["error"] != "") == [False, False, True]


@pytest.mark.parametrize("in_a_file", [True, False])
def test_worker_processes_give_the_same_cells(monkeypatch, in_a_file):
    class Local(load("own.py:Talking")):
        params = (("size", 70),)

    strategy = "own.py:Talking" if in_a_file else Local
    options = {"strategy": strategy, "grid": {"params.period": range(2, 8)}}
    here = walkfold.sweep(FRAME, jobs=1, **options).cells
    monkeypatch.setattr("walkfold.utils.parallel.WORTH_PROCESSES", 0)
    sent = []
    pack = Code.pack

    def recording_pack(code, work):
        packed = pack(code, work)
        sent.append(packed)
        return packed

    monkeypatch.setattr(Code, "pack", recording_pack)
    pd.testing.assert_frame_equal(walkfold.sweep(FRAME, jobs=2, **options).cells, here)
    assert len(sent) == 5


def test_stops_that_wait_cannot_all_spend_the_same_cash():
    class Breakouts(bt.Strategy):
        def next(self):
            if len(self) < 4:
                self.buy(size=1700, exectype=bt.Order.Stop, price=52)

    frame = path_of([50] * 5 + [55] * 2)
    result = walkfold.backtest(frame, strategy=Breakouts)
    assert (list(result.fills["size"]), result.summary.orders.refused) == ([1700], 2)
    assert len(walkfold.backtest(frame, strategy=Breakouts, max_exposure=2).fills) == 2


def test_orders_that_a_subclass_sends_before_the_start_are_refused():
    class Dips(walkfold.ARStrategy):
        def prenext(self):
            self.next()

        def next(self):
            super().next()
            if len(self) % 20 == 0:
                self.buy(size=100)

    swept = walkfold.sweep(FRAME, strategy=Dips, grid={"window": [60, 90]})
    assert swept.best.fills["time"][0] >= swept.times[0] == swept.best.equity["time"][1]
    assert swept.cells["sharpe"][swept.winner] == pytest.approx(swept.best.summary.performance.sharpe)
    assert swept.best.summary.orders.refusals == {"before-start": 5}


@pytest.mark.parametrize("zone", ["America/New_York", "Asia/Tokyo", "+05:30"])
def test_a_strategy_and_its_timers_read_the_markets_own_clock(zone):
    class Midday(bt.Strategy):
        def start(self):
            self.add_timer(when=datetime.time(14), tzdata=self.data)

        def notify_timer(self, timer, when):
            self.close()

        def next(self):
            if self.data.datetime.time() == self.datetime.time() == datetime.time(10):
                self.buy()

    days = pd.bdate_range("2021-03-08", periods=10)
    hours = pd.DatetimeIndex([day + pd.Timedelta(hours=hour) for day in days for hour in range(9, 17)])
    fills = walkfold.backtest(prices(80, index=hours.tz_localize(zone)), strategy=Midday).fills
    assert list(fills["time"].dt.hour) == [11, 15] * 10


def test_params_keep_their_kind_and_a_file_says_what_it_cannot_hold(cli):
    class Kinds(bt.Strategy):
        params = (("size", 5), ("pair", (1, 2)), ("day", None))

        def next(self):
            assert self.p.pair == (3, 4)
            self.order_target_size(target=self.p.size or 0)

    params = {"pair": (3, 4), "day": datetime.date(2020, 1, 2)}
    swept = walkfold.sweep(FRAME, strategy=Kinds, params=params, grid={"params.size": [None, "default"]}, out="a")
    assert swept.cells[["params.size", "fills"]].to_numpy().tolist() == [["None", 0], ["default", 1]]
    with pytest.raises(walkfold.ConfigError, match="params was a Python object"):
        walkfold.backtest(FRAME, config="a/best.toml", strategy=Kinds)


def test_a_strategys_file_may_import_its_neighbour(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("ideas").mkdir()
    Path("ideas/neighbouring.py").write_text(OWN)
    Path("ideas/idea.py").write_text("from neighbouring import Talking")
    assert len(walkfold.backtest(FRAME, strategy="ideas/idea.py:Talking").fills)
