"""A strategy's own indicators, as its result keeps them."""

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import walkfold

from helpers import close_to, prices

FRAME = prices(120)


def run(create, data=None, **options):
    """Backtest a strategy that only creates some indicators."""

    class Watching(bt.Strategy):
        def __init__(self):
            create(self)

    return walkfold.backtest(data or {"A": FRAME}, strategy=Watching, **options)


def values(result, line, symbol="A"):
    return result.indicators.query("line == @line and symbol == @symbol").set_index("time")["value"]


def panels(result):
    return dict(result.indicator_styles[["line", "panel"]].to_numpy())


def test_each_indicator_goes_where_its_plotinfo_says():
    def create(strategy):
        bt.ind.SMA(period=5)
        bt.ind.SMA(period=6, subplot=True, plotname="Apart")
        bt.ind.SMA(period=7, plot=False)
        rsi = bt.ind.RSI(period=8)
        bt.ind.SMA(rsi, period=9)
        bt.ind.Momentum(period=10, plotmaster=rsi)
        bt.ind.SMA(strategy.data.volume, period=11)
        bt.ind.SMA(strategy.data.high - strategy.data.low, period=12)
        bt.ind.SMA(strategy.data.high, period=5)
        strategy.is_up = strategy.data.close > strategy.data.open

    assert panels(run(create)) == {
        "SMA (5)": "price",
        "Apart (6)": "Apart (6)",
        "RSI (8)": "RSI (8)",
        "SMA (9)": "RSI (8)",
        "Momentum (10)": "RSI (8)",
        "SMA (11)": "SMA (11)",
        "SMA (12)": "SMA (12)",
        "SMA (5) #2": "price",
    }


def test_lines_keep_their_names_styles_and_levels():
    class Three(bt.Indicator):
        lines = ("named", "hidden", "counted")
        plotinfo = {"plothlines": [1.5]}
        plotlines = {"named": {"_name": "Named"}, "hidden": {"_plotskip": True}, "counted": {"_method": "bar"}}

        def next(self):
            self.lines.named[0] = self.lines.hidden[0] = self.lines.counted[0] = len(self)

    result = run(lambda _: (Three(), bt.ind.RSI(upperband=80), bt.ind.ParabolicSAR(plotname="SAR")))
    assert result.indicator_styles[["line", "style", "levels"]].to_numpy().tolist() == [
        ["Three: Named", "line", "1.5"],
        ["Three: counted", "bars", "1.5"],
        ["RSI (14)", "line", "80.0 30.0"],
        ["SAR (2, 0.02, 0.2)", "dots", ""],
    ]


def test_each_symbols_indicator_is_on_its_own_bars():
    frames = {"A": FRAME, "B": prices(120, seed=1)[20:100].drop(FRAME.index[50:53])}
    result = run(lambda strategy: [bt.ind.SMA(feed, period=5) for feed in strategy.datas], frames)
    opening = result.equity["time"].iloc[0]
    for symbol, frame in frames.items():
        expected = frame["close"].rolling(5).mean()[opening:]
        line = values(result, "SMA (5)", symbol)
        assert list(line.index) == list(expected.index)
        assert list(line) == close_to(expected)


def test_an_indicator_of_longer_bars_or_of_an_input_stands_until_its_next_bar():
    seen = {}

    class Watching(bt.Strategy):
        def __init__(self):
            bt.ind.SMA(self.datas[-1], period=2)
            self.cpi = bt.ind.SMA(self.getdatabyname("cpi"), period=2)

        def next(self):
            seen[pd.Timestamp(self.data.datetime.date())] = self.cpi[0]

    def setup(cerebro):
        cerebro.resampledata(cerebro.datas[0], timeframe=bt.TimeFrame.Weeks)

    cpi = pd.Series(np.arange(24.0), pd.date_range("2014-07-01", periods=24, freq="MS"), name="cpi")
    result = walkfold.backtest({"A": FRAME}, strategy=Watching, inputs=[cpi], setup=setup)
    assert panels(result) == {"SMA (2) of 1-week bars": "price", "SMA (2) of cpi": "SMA (2) of cpi"}
    assert values(result, "SMA (2) of cpi").to_dict() == seen
    # backtrader never hands over the last week.
    weekly = values(result, "SMA (2) of 1-week bars")[:-1]
    fridays = FRAME["close"].resample("W-FRI").last()
    assert list(weekly) == close_to(fridays.rolling(2).mean().reindex(weekly.index, method="ffill"))


def test_pivot_points_are_drawn_over_the_price_though_they_leave_that_to_a_coupler():
    def setup(cerebro):
        cerebro.resampledata(cerebro.datas[0], timeframe=bt.TimeFrame.Months)

    result = run(lambda strategy: bt.ind.PivotPoint(strategy.data1), setup=setup)
    assert list(panels(result).values()) == ["price"] * 5
    march = FRAME.loc["2015-03"]
    pivot = (march["high"].max() + march["low"].min() + march["close"].iloc[-1]) / 3
    assert values(result, next(iter(panels(result))))["2015-04-15"] == pytest.approx(pivot)


def test_a_line_that_saves_memory_by_forgetting_is_not_drawn():
    result = run(lambda _: bt.ind.RSI(), setup=lambda cerebro: setattr(cerebro.p, "exactbars", 1))
    assert result.indicators.empty


def test_a_mistake_in_an_indicators_plotting_code_does_not_stop_the_run():
    class Careless(bt.ind.SMA):
        def _plotlabel(self):
            return [self.p.missing]

        def _plotinit(self):
            raise RuntimeError

    assert panels(run(lambda _: Careless(period=3))) == {"Careless": "price"}


@pytest.mark.parametrize("zone", [None, "America/New_York"])
@pytest.mark.parametrize("levels", [[], [0], [-1, 1]])
def test_a_loaded_folder_has_the_same_indicators(zone, levels):
    frame = prices(60, index=pd.date_range("2021-11-06", periods=60, freq="h", tz=zone))
    result = run(lambda _: bt.ind.ROC(period=3, plotname="=1+1", plothlines=levels), {"007": frame})
    loaded = walkfold.Result.load(result.save("out", report=False))
    assert len(loaded.indicators) == len(result.equity)
    pd.testing.assert_frame_equal(loaded.indicators, result.indicators, check_dtype=False)
    pd.testing.assert_frame_equal(loaded.indicator_styles, result.indicator_styles)


def test_a_run_without_indicators_removes_those_of_the_run_that_it_replaces():
    run(lambda _: bt.ind.SMA(period=3), out="out", no_report=True)
    walkfold.backtest(FRAME, out="out", no_report=True)
    assert walkfold.Result.load("out").indicators.empty
