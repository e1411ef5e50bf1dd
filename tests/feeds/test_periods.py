"""Files that stamp the same week, month or quarter with different days."""

import backtrader as bt
import pandas as pd
import pytest

import walkfold

from alpaca_server import FakeClock
from helpers import prices, result_of

OPTIONS = {"lags": 1, "window": 40}


def stamped(first, second, bars=120):
    times = [pd.date_range("1990-01-01", periods=bars, freq=frequency) for frequency in (first, second)]
    return {name: prices(bars, [0.3], seed, index=times[seed]) for seed, name in enumerate("AB")}


@pytest.mark.parametrize(
    ("first", "last", "count"),
    [("MS", "ME", 12), ("BMS", "BME", 12), ("BME", "ME", 12), ("QS", "QE", 4), ("W-MON", "W-FRI", 52)],
)
@pytest.mark.parametrize(
    "options", [{}, {"allocation": "rank", "cross_lags": 1}, {"model": "pairs", "lags": None}], ids=str
)
def test_periods_stamped_at_start_or_end_give_the_same_run(first, last, count, options):
    actual = walkfold.backtest(stamped(first, last), **OPTIONS | options)
    expected = walkfold.backtest(stamped(last, last), **OPTIONS | options)
    assert actual.summary.period.bars_per_year == count
    assert actual.summary.performance == expected.summary.performance
    pd.testing.assert_frame_equal(actual.forecasts, expected.forecasts)


@pytest.mark.parametrize(("first", "second"), [("W-SUN", "W-FRI"), ("W-WED", "W-FRI"), ("WOM-3FRI", "ME")])
def test_stamps_that_may_mean_other_spans_stay_apart(first, second):
    frames = stamped(first, second)
    table = walkfold.backtest(frames, **OPTIONS).forecasts
    assert set(table["time"][table["symbol"] == "A"]) < set(frames["A"].index)


def test_the_analyzer_counts_each_month_once():
    class Hold(bt.Strategy):
        def next(self):
            if len(self.data) == 1:
                for data in self.datas:
                    self.buy(data, size=50)

    results = []
    for first in ("MS", "ME"):
        cerebro = bt.Cerebro(stdstats=False)
        for frame in stamped(first, "ME").values():
            cerebro.adddata(bt.feeds.PandasData(dataname=frame))
        cerebro.addstrategy(Hold)
        cerebro.addanalyzer(walkfold.PnLAnalyzer)
        results.append(result_of(cerebro))
    assert results[0].summary.period.bars_per_year == 12
    pd.testing.assert_frame_equal(results[0].equity, results[1].equity)


def test_a_paper_account_takes_a_month_once_though_its_stamp_moves():
    frames = stamped("MS", "ME")
    clock = FakeClock("2001-01-01")
    account = walkfold.PaperAccount("account", clock)
    account.step({name: frame[:100] for name, frame in frames.items()}, start="1996", **OPTIONS)
    behind = {"A": frames["A"][:101], "B": frames["B"][:100]}
    account.step(behind)
    clock.sleep(3600)
    assert account.step(behind).positions[0].last_bar == "1998-05-01"
    account.step(frames)
    table = account.result().forecasts
    for name, frame in frames.items():
        assert list(table["close"][table["symbol"] == name]) == list(frame["close"][71:])
    assert account.diff(frames).data_revisions == pytest.approx(0, abs=0.005)


@pytest.mark.parametrize(
    "options",
    [{}, {"cross_lags": 1, "delay": 0}, {"model": "pairs", "lags": None, "entry": 1}],
    ids=str,
)
@pytest.mark.parametrize("settings", [{}, {"preload": False}], ids=str)
def test_a_cerebro_trades_months_with_different_stamps_as_a_run_does(options, settings):
    frames = stamped("MS", "ME")
    cerebro = bt.Cerebro(stdstats=False, **settings)
    cerebro.broker = walkfold.Broker()
    for name, frame in frames.items():
        cerebro.adddata(bt.feeds.PandasData(dataname=frame), name=name)
    cerebro.addstrategy(walkfold.WalkForwardStrategy, **OPTIONS | options)
    cerebro.addanalyzer(walkfold.PnLAnalyzer)
    actual = result_of(cerebro)
    expected = walkfold.backtest(frames, **OPTIONS | options)
    assert actual.summary.period.bars_per_year == pytest.approx(12, rel=0.01)
    for name in ("forecasts", "equity"):
        pd.testing.assert_frame_equal(getattr(actual, name), getattr(expected, name))
    assert actual.summary.findings == expected.summary.findings
