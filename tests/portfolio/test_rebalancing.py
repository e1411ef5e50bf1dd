"""Positions are traded back to their targets, as the no-trade band and the rebalance dates say."""

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import walkfold

from helpers import FREE, Steady, ar_returns, cerebro_with, close_to, pair, path_of, prices, result_of

HOLD = {"model": Steady, "window": 6, "folds": 2, "refit": "never"}
EXACT = HOLD | FREE | {"fill": "close", "lot": 1e-9, "loan_bps": 0}
DIVERGING = {name: prices(returns=ar_returns(300, seed=i, drift=0.003 * i)) for i, name in enumerate("ABC")}


def restored_monthly(closes):
    """The growth of equal weights that are restored at the first close, and at that of each later month."""
    firsts = closes.groupby(closes.index.to_period("M")).head(1)
    stops = pd.concat([firsts, closes[-1:]])
    return (stops / stops.shift())[1:].mean(axis=1).prod()


def final_equity(way, frames, **options):
    if way == "sweep":
        return walkfold.sweep(frames, grid={"seed": [0]}, jobs=1, **options).cells["final_equity"][0]
    if way == "paper":
        account = walkfold.PaperAccount("account")
        for count in (40, 41, 150):
            account.step({name: frame[:count] for name, frame in frames.items()}, **options)
        return account.step(frames, **options).equity
    return walkfold.backtest(frames, engine=way, **options).summary.performance.final_equity


@pytest.mark.parametrize("way", ["backtrader", "ledger", "sweep", "paper"])
def test_a_monthly_portfolio_is_restored_every_month(way):
    closes = pd.DataFrame({name: frame["close"] for name, frame in DIVERGING.items()})["2015-01-30":]
    found = final_equity(way, DIVERGING, rebalance="monthly", start="2015-02-02", **EXACT)
    assert found == pytest.approx(100_000 * restored_monthly(closes), abs=0.005)


def test_four_real_stocks_end_where_other_libraries_do(shared):
    options = {"symbols": "AAPL,XOM,PFE,T", "since": "2003-12", "start": "2004-01-05", "until": "2024-11-29"}
    file = shared / "long/multi19_adjclose_1990_2024.csv"
    result = walkfold.backtest(file, adjusted=True, rebalance="monthly", **options | EXACT)
    assert result.summary.performance.final_equity == pytest.approx(2_040_579.40, abs=0.005)
    assert result.positions.max().max() < 0.35


@pytest.mark.parametrize(("band", "days"), [(None, [10]), (0.05, [9, 11]), (0, [8, 9, 10, 11]), ("none", [])])
def test_a_position_is_ordered_once_it_is_outside_the_band(band, days):
    # Left alone, half of the equity in it grows to weights of 0.51, 0.535, 0.556 and 0.6.
    frame = path_of([100] * 8 + [104, 115, 125, 150, 150, 150])
    result = walkfold.backtest({"A": frame}, max_exposure=1, signal=lambda *_: 0.5, no_trade_band=band, **EXACT)
    ordered = [frame.index.get_loc(time) - 1 for time in result.fills["time"]]
    assert ordered == [6, *days]


def test_between_rebalance_dates_a_position_drifts_and_a_band_still_applies_on_them():
    monthly = walkfold.backtest(DIVERGING, rebalance="monthly", **HOLD)
    banded = walkfold.backtest(DIVERGING, rebalance="monthly", no_trade_band=0.1, **HOLD)
    days = DIVERGING["A"].index
    second_days = set(days.to_series().groupby(days.to_period("M")).nth(1))
    assert set(monthly.fills["time"][3:]) == second_days - {days[1]}
    assert set() < set(banded.fills["time"][3:]) < set(monthly.fills["time"][3:])


def test_by_default_no_weight_is_left_more_than_a_tenth_off_for_two_closes():
    is_off = (walkfold.backtest(DIVERGING, **EXACT).positions * 3 - 1).abs() > 0.1
    assert is_off[1:].any().any()
    assert not (is_off & is_off.shift(fill_value=False)).any().any()


def test_a_sweep_varies_the_band():
    bands = [0, 0.2, "none", "default"]
    cells = walkfold.sweep(DIVERGING, grid={"no_trade_band": bands}, jobs=1, **HOLD).cells
    runs = [walkfold.backtest(DIVERGING, no_trade_band=band, **HOLD) for band in bands]
    assert list(cells["final_equity"]) == close_to(run.summary.performance.final_equity for run in runs)
    assert cells["fills"].nunique() == 4


class OnThursdays(walkfold.WalkForwardStrategy):
    def next(self):
        if self.datetime.date().weekday() == 3:
            super().next()


def test_a_rebalance_date_on_which_a_subclass_does_not_trade_is_made_up_for():
    cerebro = cerebro_with(DIVERGING["C"], OnThursdays, rebalance="weekly", max_weight=0.5, lot=1e-6, **HOLD)
    fills = result_of(cerebro).fills
    assert list(np.diff(fills["time"])) == [pd.Timedelta(days=7)] * (len(fills) - 1)


def test_a_sizers_size_stands():
    cerebro = cerebro_with(DIVERGING["C"], walkfold.WalkForwardStrategy, rebalance="monthly", **HOLD)
    cerebro.addsizer(bt.sizers.FixedSize, stake=100)
    assert list(result_of(cerebro).fills["size"]) == [100]


@pytest.mark.parametrize("band", [-0.1, 1, 10, "wide", True, "nan"])
def test_a_band_that_is_no_fraction_is_refused(band):
    with pytest.raises(walkfold.ConfigError, match="such as 0.1"):
        walkfold.backtest(prices(), no_trade_band=band)


def test_a_pair_keeps_its_own_rule():
    with pytest.raises(walkfold.ConfigError, match="no_trade_band` does not apply"):
        walkfold.backtest(pair(300), model="pairs", no_trade_band=0.1)
