"""A run's returns, by bar, year and drawdown, against empyrical and quantstats."""

import empyrical
import numpy as np
import pandas as pd
import pytest

import walkfold
from walkfold.metrics import periods
from walkfold.report import period_tables

from helpers import ROOT, path_of, prices, scripted


@pytest.mark.filterwarnings("ignore")
def test_empyrical_and_quantstats_take_the_returns_as_they_are(demo):
    import quantstats as qs

    returns = demo.returns
    figures = demo.summary.performance
    assert (len(returns), returns.index[-1]) == (demo.summary.period.bars, pd.Timestamp("2018-12-31"))
    by_walkfold = [figures.total_return, figures.sharpe, figures.max_drawdown]
    for total, sharpe, fall in (
        (empyrical.cum_returns_final, empyrical.sharpe_ratio, empyrical.max_drawdown),
        (qs.stats.comp, qs.stats.sharpe, qs.stats.max_drawdown),
    ):
        assert [total(returns), sharpe(returns), fall(returns)] == pytest.approx(by_walkfold)
    assert qs.stats.greeks(returns, demo.benchmark_returns)["beta"] == pytest.approx(demo.summary.relative.beta)
    for monthly, name in ((False, "yearly"), (True, "monthly")):
        by_empyrical = empyrical.aggregate_returns(returns, name)
        assert periods.by_period(returns, monthly).tolist() == pytest.approx(by_empyrical.tolist())
    by_quantstats = qs.stats.drawdown_details(qs.stats.to_drawdown_series(returns)).nsmallest(5, "max drawdown")
    falls = periods.worst_drawdowns(demo.growth, pd.DatetimeIndex(demo.equity["time"]))
    assert (100 * falls["depth"]).tolist() == pytest.approx(by_quantstats["max drawdown"].tolist())
    assert falls["trough"].tolist() == pd.to_datetime(by_quantstats["valley"]).tolist()
    assert falls["bars"][0] == figures.max_drawdown_bars


@pytest.mark.parametrize(
    "run",
    [
        lambda: walkfold.backtest(prices(200), fill="close", threshold_bps=0),
        lambda: walkfold.backtest(path_of([40] * 6 + [100] * 30), **scripted(-1)),
        lambda: walkfold.backtest(prices(300), strategy=f"{ROOT}/strategies/crossover.py:Crossover"),
    ],
    ids=["a fill on the first bar", "ruin", "a strategy"],
)
def test_returns_compound_to_the_equity_and_survive_saving(run):
    result = run()
    last = result.equity.set_index("time")["equity"][result.returns.index[-1]]
    assert 100_000 * (1 + result.returns).prod() == pytest.approx(last)
    loaded = walkfold.Result.load(result.save(report=False))
    assert loaded.returns.tolist() == result.returns.tolist()
    assert loaded.closes.get("close", pd.Series()).tolist() == result.closes.get("close", pd.Series()).tolist()


def test_the_worst_drawdowns_of_a_small_curve_have_their_depths_dates_and_lengths():
    times = pd.date_range("2021-01-01", periods=9)
    falls = periods.worst_drawdowns(np.array([100.0, 90, 95, 100, 120, 60, 90, 125, 100]), times)
    assert falls["depth"].tolist() == pytest.approx([-0.5, -0.2, -0.1])
    assert falls.iloc[0, 1:].tolist() == [times[4], times[5], times[7], 3]
    assert (pd.isna(falls["recovery"][1]), falls["bars"][1]) == (True, 1)
    assert periods.worst_drawdowns(np.arange(1.0, 10), times).empty


def test_the_sides_add_up_and_beta_is_a_regression_over_its_span(demo):
    sides = periods.by_side(demo.trades)
    pnl = demo.summary.pnl
    assert sides.loc["net"].sum() + pnl.interest == pytest.approx(pnl.net)
    assert sides.loc["round_trips"].sum() == demo.summary.trading.round_trips
    beta = periods.rolling_beta(demo.returns, demo.benchmark_returns, 252)
    slope, _ = np.polyfit(demo.benchmark_returns[1249:1501], demo.returns[1249:1501], 1)
    assert beta.iloc[1500] == pytest.approx(slope)
    closes = demo.forecasts.set_index("time")["close"]
    held = closes["2008-12-31"] / closes["2007-12-31"] - 1
    benchmark_by_year = {year: benchmark for year, _, benchmark, _ in period_tables.by_year(demo).rows}
    assert benchmark_by_year["2008"] == f"{held:.1%}"
