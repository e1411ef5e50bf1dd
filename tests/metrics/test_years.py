"""Yearly figures go by the calendar, whatever the spacing of the bars."""

import numpy as np
import pandas as pd
import pytest

import walkfold

from helpers import FREE, ar_returns, cerebro_with, prices, result_of

DAYS = pd.bdate_range("2010-01-04", "2019-12-31")
SPACINGS = {
    "thin": (DAYS[np.random.default_rng(0).random(len(DAYS)) < 0.5], {}),
    "weekly, then daily": (DAYS[(DAYS.year > 2016) | (DAYS.day_of_week == 4)], {}),
    "daily, then weekly": (DAYS[(DAYS.year < 2013) | (DAYS.day_of_week == 4)], {}),
    "two days": (DAYS, {"resample": "2d"}),
    "four days": (DAYS, {"resample": "4d"}),
}
HOLD = {"model": "mean", "window": 20, "refit": "never", **FREE}


def years_of(times):
    return (times.max() - times.min()).days / 365.25


def growing(times):
    """Prices that gain a quarter in each calendar year."""
    return pd.Series(100 * 1.25 ** ((times - times[0]).days / 365.25), times)


@pytest.mark.parametrize("spacing", SPACINGS)
def test_yearly_figures_follow_the_calendar_whatever_the_spacing_of_the_bars(spacing):
    times, options = SPACINGS[spacing]
    result = walkfold.backtest(growing(times), **HOLD, **options)
    summary = result.summary
    equity = result.equity
    years = years_of(equity["time"])
    returns = equity["equity"].pct_change().dropna()
    assert summary.benchmark.cagr == pytest.approx(0.25)
    assert summary.performance.cagr == pytest.approx(0.25, abs=0.003)
    assert summary.period.bars_per_year == pytest.approx(len(returns) / years)
    assert summary.performance.volatility == pytest.approx(returns.std() * np.sqrt(len(returns) / years))
    assert summary.trading.turnover == pytest.approx(result.fills["value"].sum() / equity["equity"].mean() / years)


@pytest.mark.parametrize("spacing", ["thin", "weekly, then daily"])
def test_sweeps_paper_and_the_analyzer_count_the_same_bars_a_year(spacing):
    times, _ = SPACINGS[spacing]
    frame = prices(len(times), [0.3], index=times)
    options = {"lags": 1, "window": 60, "start": "2012", "refit": 200}
    expected = walkfold.backtest(frame, risk_free=0.02, **options).summary
    [cell] = walkfold.sweep(frame, grid={"risk_free": [0.02]}, **options).cells.to_dict("records")
    for name in ("cagr", "volatility", "sharpe", "sortino", "calmar"):
        assert cell[name] == pytest.approx(getattr(expected.performance, name))
    account = walkfold.PaperAccount("account")
    account.step(frame, **options)
    for result in (account.result(), result_of(cerebro_with(frame, walkfold.ARStrategy, **options))):
        assert result.summary.period.bars_per_year == expected.period.bars_per_year
        assert result.summary.benchmark.cagr == pytest.approx(expected.benchmark.cagr)


@pytest.mark.parametrize(
    ("times", "count"),
    [
        (DAYS, 252),
        (DAYS[:24], 252),
        (DAYS[:27], 252),
        (DAYS[np.arange(len(DAYS)) % 15 > 0], 252),
        (pd.date_range("2020-01-01", periods=500), 365),
        (pd.date_range("2010-01-01", periods=300, freq="W-FRI"), 52),
        (pd.date_range("2010-01-01", periods=23, freq="ME"), 12),
    ],
)
def test_bars_a_year_is_the_usual_count_where_the_data_is_near_it(times, count):
    assert walkfold.backtest(growing(times), **HOLD).summary.period.bars_per_year == count


def test_bars_a_year_comes_from_the_measured_bars_and_not_the_warm_up():
    times, _ = SPACINGS["weekly, then daily"]
    assert walkfold.backtest(growing(times[:600]), start="2017-02", **HOLD).summary.period.bars_per_year == 252


@pytest.mark.parametrize("spacing", SPACINGS)
def test_a_volatility_target_is_met_in_calendar_time(spacing):
    times, options = SPACINGS[spacing]
    close = prices(returns=ar_returns(len(DAYS), sigma=0.015), index=DAYS)["close"][times]
    result = walkfold.backtest(close, signal="vol-target", **HOLD, **options)
    returns = result.equity.set_index("time")["equity"].pct_change()["2018":]
    assert np.sqrt((returns**2).sum() / 2) == pytest.approx(0.1, rel=0.15)


def test_bars_a_year_can_be_set():
    frame = prices(300, [0.3])
    options = {"lags": 1, "window": 60}
    usual = walkfold.backtest(frame, bars_per_year=None, **options).summary
    at_63 = walkfold.backtest(frame, bars_per_year=63, **options).summary
    assert at_63.performance.sharpe == pytest.approx(usual.performance.sharpe / 2)
    assert at_63.performance.cagr == usual.performance.cagr
    swept = walkfold.sweep(frame, grid={"lags": [1]}, window=60, bars_per_year=63)
    assert swept.cells["sharpe"][0] == pytest.approx(at_63.performance.sharpe)
