import sys

import backtrader as bt
import matplotlib
import numpy as np
import pandas as pd
import pytest
from statsmodels.tsa.ar_model import AutoReg

import walkfold

from helpers import cerebro_with, csv_feed, prices

FRAME = prices(200, [0.3])
MODES = [{}, {"runonce": False}, {"preload": False}, {"exactbars": 1}]


def watch(make, feed=FRAME, settings=None):
    """Return the values that some lines have on each bar on which the strategy's `next` runs."""

    class Watcher(bt.Strategy):
        def __init__(self):
            self.watched = make(self)
            self.seen = {}

        def next(self):
            self.seen[pd.Timestamp(self.data.datetime.date())] = [line[0] for line in self.watched]

    [strategy] = cerebro_with(feed, Watcher, settings).run()
    return pd.DataFrame(strategy.seen).T


@pytest.mark.parametrize("settings", MODES, ids=str)
@pytest.mark.parametrize(
    ("line", "series"),
    [
        (lambda data: data.close, FRAME["close"]),
        (lambda data: data.volume, FRAME["volume"]),
        (lambda data: (data.high + data.low) / 2, (FRAME["high"] + FRAME["low"]) / 2),
        (lambda data: bt.ind.SMA(data, period=10), FRAME["close"].rolling(10).mean()),
        (lambda data: bt.ind.BollingerBands(data, period=10).mid, FRAME["close"].rolling(10).mean()),
        (lambda data: data.close(-3), FRAME["close"].shift(3)),
    ],
    ids=["close", "volume", "midpoint", "indicator", "its line", "delayed"],
)
def test_any_line_is_forecast_as_the_same_series_of_closes_would_be(line, series, settings):
    seen = watch(lambda strategy: [walkfold.ForecastIndicator(line(strategy.data), lags=2)], settings=settings)
    as_closes = series.dropna().rename("close").to_frame()
    expected = walkfold.backtest(as_closes, lags=2, adjusted=True, **without_splits(series))
    assert list(seen.index) == list(expected.forecasts["time"])
    assert list(seen[0]) == pytest.approx(list(expected.forecasts["forecast"]), abs=1e-10)


def without_splits(series):
    """Return the options that declare a series' jumps to be no splits. Volume jumps as no price may."""
    jumps = series.index[np.abs(np.log(series).diff()) > 0.2]
    if not len(jumps):
        return {}
    return {"splits": [f"{day.date()}=1" for day in jumps]}


@pytest.mark.parametrize("settings", MODES, ids=str)
@pytest.mark.parametrize("on", ["returns", "price"])
def test_a_line_that_crosses_zero_has_its_change_forecast(on, settings):
    def make(strategy):
        return [walkfold.ForecastIndicator(bt.ind.Momentum(period=5), lags=2, window=50, refit=1, on=on)]

    momentum = FRAME["close"].diff(5).dropna()
    modelled = momentum if on == "price" else momentum.diff()
    [expected] = AutoReg(modelled.to_numpy()[-52:], 2).fit().forecast(1)
    if on == "price":
        expected -= momentum.iloc[-1]
    seen = watch(make, settings=settings)
    assert seen[0].notna().all()
    assert seen[0].iloc[-1] == pytest.approx(expected)


def test_a_line_that_reaches_zero_only_later_says_what_to_do():
    frame = FRAME.assign(volume=FRAME["volume"].mask(FRAME.index == FRAME.index[150], 0))
    with pytest.raises(walkfold.DataError, match="(?s)2015-08-03 is 0.*differences=True"):
        watch(lambda strategy: [walkfold.ForecastIndicator(strategy.data.volume)], frame)
    seen = watch(lambda strategy: [walkfold.ForecastIndicator(strategy.data.volume, differences=True)], frame)
    assert seen[0].notna().all()


class Smoothed(bt.Indicator):
    lines = ("value",)

    def __init__(self):
        self.lines.value = bt.ind.EMA(walkfold.ForecastIndicator(start="2015-06-03", lags=1), period=4)


@pytest.mark.parametrize("settings", MODES[2:], ids=str)
@pytest.mark.parametrize(
    "built_on",
    [
        lambda model: [],
        lambda model: [bt.ind.EMA(model, period=5), model.traded(-2)],
        lambda model: [bt.ind.EMA(model.std * bt.ind.SMA(period=120), period=3)],
        lambda model: [bt.ind.EMA(model + walkfold.ForecastIndicator(start="2015-07-01"), period=3)],
        lambda model: [bt.ind.EMA(Smoothed(), period=3)],
    ],
    ids=["alone", "smoothed", "beside a slower one", "beside a later one", "within another"],
)
def test_without_preloading_the_minimum_period_still_ends_at_the_start(built_on, settings):
    def make(strategy):
        model = walkfold.ForecastIndicator(start="2015-06-03", lags=1)
        return [model, *built_on(model)]

    seen = watch(make, csv_feed(FRAME), settings)
    assert seen.notna().all().all()
    pd.testing.assert_frame_equal(seen, watch(make, csv_feed(FRAME)))


def test_the_indicator_follows_the_feed_behind_its_input():
    class Weekly(bt.Strategy):
        def __init__(self):
            self.model = walkfold.ForecastIndicator(bt.ind.SMA(self.data1, period=1), lags=1, window=20)

    cerebro = cerebro_with(FRAME, Weekly)
    cerebro.resampledata(cerebro.datas[0], timeframe=bt.TimeFrame.Weeks)
    expected = walkfold.backtest(FRAME["close"].resample("W-FRI").last(), lags=1, window=20).forecasts["forecast"]
    assert list(cerebro.run()[0].model.forecast.get(size=len(expected))) == pytest.approx(list(expected))


def test_cerebro_plots_the_indicator_labelled_with_its_model(monkeypatch):
    class Plotted(walkfold.ARStrategy):
        def __init__(self):
            walkfold.ForecastIndicator(model="poly")
            walkfold.ForecastIndicator(bt.ind.RSI())

    matplotlib.use("Agg")
    monkeypatch.setattr(matplotlib, "use", lambda *_, **__: None)
    monkeypatch.setattr("matplotlib.pyplot.show", lambda: None)
    cerebro = cerebro_with(FRAME, Plotted, {"stdstats": True})
    cerebro.run()
    [[figure]] = cerebro.plot(iplot=False)
    legends = [axes.get_legend() for axes in figure.axes if axes.get_legend()]
    labels = [text.get_text() for legend in legends for text in legend.get_texts()]
    sys.modules["matplotlib.pyplot"].close(figure)
    assert [label.split(")")[0] for label in labels if "Forecast" in label] == [
        "ForecastIndicator (poly",
        "ForecastIndicator (ar",
    ]


@pytest.mark.parametrize(
    ("shift", "options", "words"),
    [
        (1, {}, "looks ahead"),
        (0, {"pool": True}, "pool does not apply"),
        (0, {"volatility": "garch"}, "volatility does"),
    ],
)
def test_an_input_that_looks_ahead_and_options_without_effect_are_refused(shift, options, words):
    class Watcher(bt.Strategy):
        def __init__(self):
            self.model = walkfold.ForecastIndicator(self.data.close(shift), lags=1, **options)

    with pytest.raises(walkfold.ConfigError, match=words):
        cerebro_with(prices(100), Watcher).run()
