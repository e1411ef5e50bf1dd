"""The strategies and the indicator in an ordinary Cerebro."""

import logging

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import walkfold

from helpers import assert_tables_close, cerebro_with, close_to, csv_feed, path_of, prices, result_of, scripted

FRAME = prices(260, [0.3])
MODES = [
    {},
    {"runonce": False},
    {"preload": False},
    {"exactbars": 1},
    {"exactbars": -1},
    {"stdstats": True, "quicknotify": True},
]


def assert_same_forecasts(one, other):
    columns = ["time", "forecast", "traded_forecast", "actual"]
    assert_tables_close(one.forecasts[columns], other.forecasts[columns])


@pytest.mark.parametrize("settings", MODES, ids=str)
@pytest.mark.parametrize(
    ("strategy", "model", "options"),
    [
        (walkfold.ARStrategy, "ar", {}),
        (walkfold.ARIMAStrategy, "arima", {"order": (1, 0, 1), "window": 200, "refit": 40, "select": "aic"}),
        (walkfold.PolynomialStrategy, "poly", {"lags": 2, "start": "2015-09-01", "refit": "monthly"}),
    ],
)
def test_a_plain_cerebro_gives_the_forecasts_of_the_command_line(cli, strategy, model, options, settings):
    FRAME.to_csv("prices.csv")
    flags = [word for name, value in options.items() for word in (f"--{name}", value)]
    assert cli("run", "prices.csv", "--model", model, *flags, "--out", "out", "--no-report").status == 0
    assert_same_forecasts(result_of(cerebro_with(FRAME, strategy, settings, **options)), walkfold.Result.load("out"))


def test_a_cerebro_with_walkfolds_broker_gives_the_fills_of_a_backtest():
    cerebro = cerebro_with(FRAME, walkfold.ARStrategy, window=100)
    cerebro.broker = walkfold.Broker(commission_bps=4)
    expected = walkfold.backtest(FRAME, window=100, commission_bps=4)
    pd.testing.assert_frame_equal(result_of(cerebro).fills, expected.fills)


@pytest.mark.parametrize("preload", [True, False])
@pytest.mark.parametrize("start", [None, "2015-09-07", "2015-09-08", "2015-09-09"])
def test_a_csv_feed_whose_length_is_unknown_keeps_the_same_schedule(preload, start):
    frame = FRAME.drop(pd.Timestamp("2015-09-07"))
    options = {"model": "trend", "on": "price", "window": 100, "start": start}
    result = result_of(cerebro_with(csv_feed(frame), walkfold.WalkForwardStrategy, {"preload": preload}, **options))
    expected = walkfold.backtest(frame, **options)
    # Nothing in the past shows that Monday is a holiday, so Friday's decision is missed.
    missed = 1 if not preload and start == "2015-09-08" else 0
    assert list(result.refits["time"]) == list(expected.refits["time"])
    assert list(result.forecasts["forecast"]) == close_to(expected.forecasts["forecast"][missed:])


def test_a_feed_that_ends_in_the_warm_up_says_so():
    with pytest.raises(walkfold.DataError, match="260 bars.*1000 rows"):
        cerebro_with(csv_feed(FRAME), walkfold.ARStrategy, {"preload": False}).run()


@pytest.mark.parametrize(
    "index",
    [
        pd.bdate_range("2020-01-06", periods=200, tz="Asia/Tokyo"),
        pd.date_range("2021-03-12", periods=200, freq="37min", tz="America/New_York"),
    ],
)
def test_times_with_a_zone_survive_a_stock_feed(index):
    frame = prices(200, index=index)
    options = {"model": "trend", "window": 50, "refit": "weekly"}
    result = result_of(cerebro_with(frame, walkfold.WalkForwardStrategy, **options))
    assert_same_forecasts(result, walkfold.backtest(frame, **options))
    assert list(result.equity["time"]) == list(result.forecasts["time"])


@pytest.mark.parametrize("settings", MODES[:4], ids=str)
def test_a_stock_feed_with_closes_only_fills_at_finite_prices(settings):
    closes = FRAME[["close"]]
    result = result_of(cerebro_with(closes, walkfold.ARStrategy, settings, window=100))
    assert_same_forecasts(result, walkfold.backtest(closes, window=100))
    assert len(result.fills) > 10
    assert list(result.fills["price"]) == list(closes["close"][result.fills["time"]])


def test_a_zero_open_gives_no_free_shares():
    frame = path_of([50] * 6, opens=[50.1, 50.1, 50.1, 50.1, 0, 50.1])
    assert list(result_of(cerebro_with(frame, walkfold.WalkForwardStrategy, **scripted(1))).fills["price"]) == [50]


def test_the_users_broker_is_left_alone_and_a_refused_order_is_planned_again(caplog):
    frame = path_of([50, 50, 50, 50, 60, 60, 60], opens=[50.1, 50.1, 50.1, 50.1, 60, 60.5, 60])
    cerebro = cerebro_with(frame, walkfold.WalkForwardStrategy, **scripted(1))
    before = dict(cerebro.broker.p._getkwargs())
    with caplog.at_level(logging.WARNING, "walkfold"):
        result = result_of(cerebro)
    assert dict(cerebro.broker.p._getkwargs()) == before
    assert (result.summary.orders.refused, result.summary.orders.filled) == (1, 1)
    assert list(result.fills["size"]) == [98_000 // 60]
    assert "refused an order for 1960 (Margin)" in caplog.text
    assert "refused 1 of 2" in result.summary.findings[0]


def test_a_reversal_that_half_fills_is_completed():
    frame = path_of([50] * 5 + [55] * 3, opens=[50.1] * 4 + [50, 55, 55, 55])
    result = result_of(cerebro_with(frame, walkfold.WalkForwardStrategy, **scripted(-1, 1)))
    assert list(result.fills["size"].cumsum()) == [-1960, 0, (0.98 * (100_000 - 5 * 1960)) // 55]


def test_a_partly_filled_order_is_not_doubled():
    cerebro = cerebro_with(path_of([50] * 12).assign(volume=1000), walkfold.WalkForwardStrategy, **scripted(1))
    cerebro.broker.set_filler(bt.broker.fillers.FixedSize(size=500))
    assert list(result_of(cerebro).fills["size"]) == [500, 500, 500, 460]


def test_the_threshold_follows_the_brokers_costs():
    cerebro = cerebro_with(FRAME, walkfold.ARStrategy, window=100)
    cerebro.broker.setcommission(commission=0.0012)
    cerebro.broker.set_slippage_perc(0.0005)
    expected = walkfold.backtest(FRAME, window=100, threshold_bps=17)
    assert list(result_of(cerebro).forecasts["weight"]) == list(expected.forecasts["weight"])


def test_a_subclass_may_replace_the_usual_hooks():
    class Logging(walkfold.ARStrategy):
        def __init__(self):
            self.average = bt.ind.SMA(period=150)

        def start(self):
            self.seen = 0

        def notify_order(self, order):
            self.seen += 1

    subclassed = result_of(cerebro_with(FRAME, Logging, window=100))
    plain = result_of(cerebro_with(FRAME, walkfold.ARStrategy, window=100))
    pd.testing.assert_frame_equal(subclassed.fills, plain.fills)
    pd.testing.assert_frame_equal(subclassed.equity, plain.equity)


@pytest.mark.parametrize("settings", MODES[:3], ids=str)
def test_other_feeds_neither_repeat_nor_withhold_bars(settings):
    cerebro = cerebro_with(FRAME, walkfold.ARStrategy, settings, window=100, symbols="data")
    cerebro.adddata(bt.feeds.PandasData(dataname=prices(200, index=pd.date_range("2015-08-01", periods=200))))
    result = result_of(cerebro)
    assert_same_forecasts(result, walkfold.backtest(FRAME, window=100))
    assert result.equity["equity"].notna().all()


def test_resampled_bars_work_and_replayed_ones_are_refused():
    def run(method):
        cerebro = bt.Cerebro(stdstats=False)
        getattr(cerebro, method)(bt.feeds.PandasData(dataname=FRAME), timeframe=bt.TimeFrame.Weeks)
        cerebro.addstrategy(walkfold.ARStrategy, lags=1, window=30)
        cerebro.addanalyzer(walkfold.PnLAnalyzer)
        return result_of(cerebro)

    weekly = FRAME.resample("W-FRI").agg({"open": "first", "close": "last"})
    assert_same_forecasts(run("resampledata"), walkfold.backtest(weekly, lags=1, window=30))
    with pytest.raises(walkfold.ConfigError, match="replaydata"):
        run("replaydata")


@pytest.mark.parametrize("preload", [True, False])
@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (FRAME[::-1], "oldest first"),
        (FRAME.assign(close=FRAME["close"].mask(FRAME.index == "2015-06-01")), "2015-06-01 is nan"),
    ],
)
def test_a_feed_that_is_out_of_order_or_lacks_a_close_is_refused(frame, message, preload):
    with pytest.raises(walkfold.DataError, match=message):
        cerebro_with(frame, walkfold.ARStrategy, {"preload": preload}).run()


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"widow": 5}, "Did you mean window"),
        ({"commission_bps": 5}, "belongs to the broker"),
        ({"cash_buffer": 2}, "fraction"),
    ],
)
def test_a_misspelt_misplaced_or_invalid_strategy_param_is_refused(params, message):
    with pytest.raises(walkfold.ConfigError, match=message):
        cerebro_with(FRAME, walkfold.ARStrategy, **params).run()


def optimiser(strategy, maxcpus=1, optreturn=True, **params):
    cerebro = bt.Cerebro(maxcpus=maxcpus, optreturn=optreturn)
    cerebro.adddata(bt.feeds.PandasData(dataname=FRAME))
    cerebro.optstrategy(strategy, **params)
    cerebro.addanalyzer(walkfold.PnLAnalyzer)
    return cerebro


@pytest.mark.parametrize(("maxcpus", "optreturn"), [(1, True), (2, True), (2, False)])
def test_optstrategy_runs_do_not_leak_into_each_other(maxcpus, optreturn):
    cerebro = optimiser(
        walkfold.WalkForwardStrategy, maxcpus, optreturn, model=[Ridge(), "ar"], lags=[1, "1-3"], window=200
    )
    runs = [run for [run] in cerebro.run()]
    assert len(runs) == 4
    for run in runs:
        alone = walkfold.backtest(FRAME, model=run.p.model, lags=run.p.lags, window=200)
        assert_same_forecasts(run.analyzers[0].result, alone)


@pytest.mark.parametrize("maxcpus", [1, 2])
def test_an_order_that_optstrategy_took_apart_is_explained(maxcpus):
    with pytest.raises(walkfold.ConfigError, match="optstrategy splits a tuple"):
        optimiser(walkfold.ARIMAStrategy, maxcpus, order=(1, 1, 0)).run()


@pytest.mark.parametrize("settings", MODES, ids=str)
def test_the_indicator_gives_each_bar_its_own_forecast(settings):
    class Watcher(bt.Strategy):
        def __init__(self):
            self.model = walkfold.ForecastIndicator(lags="1-3", window=100)
            self.rising = self.model.forecast > 0
            self.seen = []

        def next(self):
            self.seen.append((self.model[0], self.model.std[0], self.rising[0]))

    [strategy] = cerebro_with(FRAME, Watcher, settings).run()
    expected = walkfold.backtest(FRAME, lags="1-3", window=100).forecasts
    expected_lines = np.c_[expected[["forecast", "std"]], expected["forecast"] > 0]
    np.testing.assert_allclose(strategy.seen, expected_lines, rtol=1e-9, atol=1e-12)
    assert list(strategy.analyzers[0].result.equity["time"]) == list(expected["time"])


def test_without_the_analyzer_a_lot_that_is_too_large_is_logged(caplog):
    cerebro = bt.Cerebro()
    cerebro.adddata(bt.feeds.PandasData(dataname=prices(30, first=60_000)))
    cerebro.addstrategy(walkfold.WalkForwardStrategy, lot=1, **scripted(1))
    cerebro.run()
    assert "less than the lot size of 1" in caplog.text


@pytest.mark.parametrize("options", [{}, {"signal": "vol-target", "target_vol": 0.5, "max_exposure": 2}], ids=str)
def test_a_broker_that_lends_nothing_never_leaves_a_position_on_the_wrong_side(options):
    cerebro = cerebro_with(prices(400, [0.3]), walkfold.ARStrategy, window=100, lags=1, cash_buffer=0.04, **options)
    cerebro.adddata(bt.feeds.PandasData(dataname=prices(400, [0.3], seed=1)))
    result = result_of(cerebro)
    weights = result.forecasts.pivot(index="time", columns="symbol", values="weight").shift()
    held = result.fills.pivot_table("size", "time", "symbol", "sum").reindex(weights.index).fillna(0).cumsum()
    assert not (held * weights < -1e-6).any().any()
    assert result.summary.orders.refused == 0
    assert any("lends nothing" in finding for finding in result.summary.findings) == bool(options)


def test_daily_feeds_that_stamp_a_date_differently_count_it_once():
    def run(second):
        cerebro = cerebro_with(FRAME, walkfold.ARStrategy, window=100)
        cerebro.adddata(second)
        return result_of(cerebro)

    other = prices(len(FRAME), seed=5)
    other.to_csv("other.csv")
    alike = run(bt.feeds.PandasData(dataname=other))
    mixed = run(bt.feeds.GenericCSVData(dataname="other.csv", dtformat="%Y-%m-%d", openinterest=-1))
    assert list(mixed.equity["time"]) == list(alike.equity["time"])
    assert mixed.summary.benchmark.sharpe == pytest.approx(alike.summary.benchmark.sharpe)
    assert abs(mixed.summary.pnl.unexplained) < 0.005


def test_a_resampled_copy_is_not_traded_as_a_second_symbol():
    cerebro = cerebro_with(FRAME, walkfold.ARStrategy)
    cerebro.resampledata(cerebro.datas[0], timeframe=bt.TimeFrame.Weeks)
    with pytest.raises(walkfold.ConfigError, match="different lengths"):
        cerebro.run()


def test_a_fill_at_a_missing_open_is_named():
    with pytest.raises(walkfold.DataError, match="lacks an open"):
        cerebro_with(FRAME[["close"]], bt.strategies.MA_CrossOver).run()
