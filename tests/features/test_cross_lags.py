"""Other symbols' returns as predictors, each seen only once it is known."""

import backtrader as bt
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import walkfold

from helpers import ar_returns, close_to, prices, result_of

QUICK = {"lags": "1-2", "window": 60}


def leader_and_follower(delay=1):
    lead = ar_returns(400, seed=1)
    return {
        "lead": prices(returns=lead),
        "follow": prices(returns=0.6 * np.roll(lead, delay) + ar_returns(400, seed=2)),
    }


@pytest.mark.parametrize(
    ("model", "delay", "late"),
    [
        ("ar", 0, 0),
        ("poly", 0, 0),
        ("sklearn.linear_model:LinearRegression", 0, 0),
        ("ar", None, 1),
        ("ar", 3, 3),
        ("ar", "LEAD=0", 0),
        ("ar", {"follow": 0}, 1),
        ("ar", ["0", "lead=2"], 2),
    ],
)
def test_cross_lags_match_scikit_learn(model, delay, late):
    frames = leader_and_follower()
    degree = {"degree": 1} if model == "poly" else {}
    table = walkfold.backtest(
        frames, model=model, lags=1, cross_lags=2, delay=delay, window=300, refit="never", **degree
    ).forecasts
    own, other = (np.log(frames[name]["close"]).diff() for name in ("follow", "lead"))
    other = other.shift(late).fillna(0)
    features = pd.concat([own, other, other.shift()], axis=1).to_numpy()
    expected = LinearRegression().fit(features[2:302], own[3:303]).predict(features[302:])
    assert table["forecast"][table["symbol"] == "follow"].to_numpy() == pytest.approx(expected, abs=1e-12)


def test_selection_takes_cross_lags_where_they_help():
    result = walkfold.backtest(leader_and_follower(), lags="1-2", cross_lags="0-1", delay=0, window=300)
    assert set(result.refits["cross_lags"][result.refits["symbol"] == "follow"]) == {1}
    slopes = result.coefficients["value"][result.coefficients["term"] == "lead lag1"]
    assert slopes.mean() == pytest.approx(0.6, abs=0.1)


@pytest.mark.parametrize("as_files", [False, True])
def test_a_daily_bar_is_not_seen_by_a_market_that_closed_before_it(as_files):
    def forecasts(shaken):
        zones = {"Tokyo": "Asia/Tokyo", "NewYork": "America/New_York"}
        frames = {name: prices(200, seed=i).tz_localize(zone) for i, (name, zone) in enumerate(zones.items())}
        if shaken:
            frames[shaken].iloc[-1, :4] *= 1.05
        for name, frame in frames.items():
            frame.rename_axis("Date").to_csv(f"{name}.csv")
        data = [f"{name}.csv" for name in frames] if as_files else frames
        return walkfold.backtest(data, cross_lags=1, **QUICK).forecasts.groupby("symbol")["forecast"].last()

    assert forecasts("NewYork")["Tokyo"] == pytest.approx(forecasts(None)["Tokyo"], rel=1e-9)
    assert forecasts("Tokyo")["NewYork"] != forecasts(None)["NewYork"]


def test_intraday_bars_are_ordered_by_the_instant_not_the_clock():
    hours = pd.date_range("2021-03-01", periods=200, freq="h", tz="UTC")
    frames = {name: frame[:200].set_axis(hours) for name, frame in leader_and_follower().items()}
    shifted = {
        "lead": frames["lead"].tz_convert("America/New_York"),
        "follow": frames["follow"].tz_convert("Asia/Tokyo"),
    }
    one, other = (walkfold.backtest(data, cross_lags=1, **QUICK) for data in (frames, shifted))
    assert list(one.forecasts["forecast"]) == close_to(other.forecasts["forecast"])
    assert list(one.equity["time"]) == list(other.equity["time"])


def london_and_new_york(bars=400):
    """New York closes later, and London makes that move on its next day. Nobody could know it at London's close."""
    late = ar_returns(bars, seed=1)
    return {
        "London": prices(returns=0.6 * np.roll(late, 1) + ar_returns(bars, seed=2)),
        "NewYork": prices(returns=late),
    }


def london_sees_the_same_date(data, **options):
    table = walkfold.backtest(data, cross_lags=1, lags=1, window=200, refit="never", **options).coefficients
    return table.set_index(["symbol", "term"])["value"]["London", "NewYork lag1"] > 0.4


def test_plain_dates_hold_the_other_market_back_a_bar():
    frames = london_and_new_york(900)
    honest, leaky = (walkfold.backtest(frames, cross_lags=1, lags=1, delay=delay).summary for delay in (None, 0))
    assert (honest.skill.found, leaky.skill.found) == (False, True)
    assert honest.performance.sharpe < 1 < 2 < leaky.performance.sharpe
    assert "--delay 0" in honest.findings[0]
    assert not leaky.findings


@pytest.mark.parametrize(
    ("zones", "delay", "sees"),
    [
        (("Europe/London", "America/New_York"), None, False),
        (("Europe/London", "America/New_York"), 0, False),
        (("Europe/London", "Europe/London"), None, True),
        (("Europe/London", "Europe/London"), 1, False),
        (("UTC", "UTC"), None, False),
        ((None, "Asia/Tokyo"), None, False),
        ((None, "America/New_York"), 0, True),
    ],
)
@pytest.mark.parametrize("as_files", [False, True])
def test_offsets_place_a_close_where_both_sides_have_their_own(zones, delay, sees, as_files):
    frames = {
        name: frame.tz_localize(zone) for (name, frame), zone in zip(london_and_new_york().items(), zones, strict=True)
    }
    for name, frame in frames.items():
        frame.to_csv(f"{name}.csv")
    assert london_sees_the_same_date(["London.csv", "NewYork.csv"] if as_files else frames, delay=delay) == sees


@pytest.mark.parametrize(
    ("clock", "options"),
    [(None, {}), ("Europe/Berlin", {}), (None, {"tz": "America/New_York"}), (None, {"tz": "Europe/London"})],
)
@pytest.mark.parametrize("hour", [9, 16])
def test_stamps_on_one_clock_do_not_say_that_markets_close_together(clock, options, hour):
    frames = london_and_new_york()
    for name, zone in (("London", "Europe/London"), ("NewYork", "America/New_York")):
        frames[name] = frames[name].shift(hour, "h").tz_localize(zone).tz_convert(clock or zone)
    assert not london_sees_the_same_date(frames, **options)


def test_a_holiday_counts_as_a_period_of_the_delay():
    frames = london_and_new_york(100)
    frames["NewYork"] = frames["NewYork"].drop(frames["NewYork"].index[90])
    result = walkfold.backtest(frames, cross_lags=1, lags=1, window=60, refit="never")
    intercept, own, other = result.coefficients["value"][result.coefficients["symbol"] == "London"]
    returns = {name: np.log(frame["close"]).diff() for name, frame in frames.items()}
    forecasts = result.forecasts[result.forecasts["symbol"] == "London"].set_index("time")["forecast"]
    seen = (forecasts - intercept - own * returns["London"])[returns["London"].index[89:93]] / other
    assert list(seen) == pytest.approx([*returns["NewYork"].iloc[[88, 89]], 0, returns["NewYork"].iloc[90]])


@pytest.mark.parametrize("preload", [True, False])
def test_a_cerebro_delays_cross_lags_too_however_its_feeds_stamp_a_day(preload):
    frames = london_and_new_york(200)
    options = {"cross_lags": 1, **QUICK}
    frames["London"].to_csv("London.csv")
    cerebro = bt.Cerebro(stdstats=False, preload=preload)
    cerebro.adddata(bt.feeds.GenericCSVData(dataname="London.csv", dtformat="%Y-%m-%d", openinterest=-1), name="London")
    cerebro.adddata(bt.feeds.PandasData(dataname=frames["NewYork"]), name="NewYork")
    cerebro.addstrategy(walkfold.ARStrategy, **options)
    cerebro.addanalyzer(walkfold.PnLAnalyzer)
    expected = walkfold.backtest(frames, **options).forecasts["forecast"]
    assert result_of(cerebro).forecasts["forecast"].to_numpy() == pytest.approx(expected, abs=1e-12)


def test_sweeps_paper_and_config_files_keep_the_delay(cli):
    for name, frame in london_and_new_york(200).items():
        frame.to_csv(f"{name}.csv")
    files = ["London.csv", "NewYork.csv"]
    options = {"cross_lags": 1, "start": "2015-06-01", **QUICK}
    words = ["--cross-lags", 1, "--start", "2015-06-01", "--lags", "1-2", "--window", 60, "--json", "--no-report"]
    first = cli("run", *files, *words, "--delay", 2, "--delay", "London=0", "--out", "out").json
    assert cli("run", "--config", "out/config.toml", "--json", "--no-report").json == first
    finals = [walkfold.backtest(files, delay=delay, **options).summary.performance.final_equity for delay in (0, 1)]
    cells = walkfold.sweep(files, grid={"delay": [0, "default"]}, **options).cells
    assert list(cells["final_equity"]) == pytest.approx(finals)
    account = walkfold.PaperAccount("account")
    account.step(files, config="out/config.toml", start="2015-06-01", until="2015-08-01")
    assert account.step().equity == pytest.approx(first["performance"]["final_equity"])


@pytest.mark.parametrize(
    ("delay", "message"), [("Londn=0", "Did you mean London"), (-1, "whole number"), ("1.5", "whole number")]
)
def test_a_bad_delay_is_refused(delay, message):
    with pytest.raises(walkfold.ConfigError, match=message):
        walkfold.backtest(london_and_new_york(), cross_lags=1, delay=delay)
