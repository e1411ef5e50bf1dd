import backtrader as bt
import pandas as pd
import pytest

import walkfold

from helpers import cerebro_with, prices, result_of


@pytest.mark.parametrize(
    ("bars", "options", "window", "first"),
    [
        (2001, {}, 1000, 1010),
        (2000, {}, 999, 1009),
        (1044, {}, 521, 531),
        (301, {"on": "price"}, 150, 159),
        (301, {"start": "2015-10-12"}, 199, 199),
        (301, {"start": "2015-10-10"}, 199, 199),
        (301, {"start": "2015-10-12", "window": 50}, 50, 199),
        (1400, {"start": "2020"}, 1000, 1301),
    ],
)
def test_the_window_and_the_first_decision_follow_from_the_bars_and_the_start(bars, options, window, first):
    frame = prices(bars)
    result = walkfold.backtest(frame, **options)
    assert result.summary.config["window"] == result.refits["rows"][0] == window
    assert result.forecasts["time"][0] == result.refits["time"][0] == frame.index[first]


@pytest.mark.parametrize(
    ("bars", "options", "message"),
    [
        (300, {"window": 400}, "300 bars.*needs 412"),
        (12, {}, "Too little history"),
        (1, {"model": "naive"}, "Too little history"),
        (300, {"start": "2015-03-02", "window": 100}, "39 rows come before"),
        (300, {"start": "2001-01-01"}, "0 rows come before"),
        (300, {"start": "2015-01-20"}, "usable rows"),
        (300, {"start": "2030-01-01"}, "after the last bar, 2016-02-26"),
        (300, {"window": 20, "folds": 25}, "fewer `folds`"),
    ],
)
def test_too_little_history_is_explained(bars, options, message):
    with pytest.raises(walkfold.DataError, match=message):
        walkfold.backtest(prices(bars), **options)


@pytest.mark.parametrize(
    ("frequency", "refit", "a_year"),
    [
        ("B", 21, 12.4),
        ("D", 21, 17.4),
        ("4D", "monthly", 12),
        ("W-FRI", "monthly", 12),
        ("ME", "monthly", 12),
        ("QS", "monthly", 4),
    ],
)
def test_the_default_refit_is_about_monthly_on_long_bars(frequency, refit, a_year):
    frame = prices(400, index=pd.date_range("1920-01-01", periods=400, freq=frequency))
    result = walkfold.backtest(frame, lags=1)
    assert result.summary.config["refit"] == refit
    assert 365.25 / result.refits["time"][1:].diff().dt.days.mean() == pytest.approx(a_year, rel=0.03)


def test_the_default_refit_is_the_same_however_the_bars_arrive():
    frame = prices(200, [0.3], index=pd.date_range("2010-01-01", periods=200, freq="W-FRI"))
    options = {"lags": 1, "window": 60, "start": "2012-01-01"}
    expected = list(walkfold.backtest(frame, refit="monthly", **options).refits["time"])
    frame.to_csv("p.csv")
    unknown = bt.feeds.GenericCSVData(dataname="p.csv", dtformat="%Y-%m-%d", openinterest=-1)
    account = walkfold.PaperAccount("account")
    account.step(frame[:150], **options)
    account.step(frame)
    results = [
        result_of(cerebro_with(unknown, walkfold.ARStrategy, {"preload": False}, **options)),
        account.result(),
        walkfold.sweep(frame, grid={"threshold_bps": [0, 1]}, **options).best,
        walkfold.backtest({"A": frame, "B": frame}, shifts=2, **options),
    ]
    for result in results:
        assert list(result.refits["time"].unique()) == expected
        assert result.summary.config["refit"] == "monthly"
