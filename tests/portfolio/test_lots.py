"""Lots count shares as they were traded, so what a stock does later changes nothing."""

import numpy as np
import pytest

import walkfold

from helpers import FREE, Steady, cerebro_with, close_to, prices, result_of

FRAME = prices(200, [0.3]).astype(float)
MODEL = {"lags": 1, "window": 40, "cash": 30_000, "start": "2015-04-01"}


def with_split(ratio, at=150):
    """The file of the same stock, once it has split: raw prices, and an adjusted close."""
    frame = FRAME.assign(adj_close=FRAME["close"] / ratio)
    frame.loc[frame.index[at:], ["open", "high", "low", "close"]] /= ratio
    frame.loc[frame.index[at:], "volume"] *= ratio
    return frame


@pytest.mark.parametrize("engine", ["backtrader", "ledger"])
@pytest.mark.parametrize("ratio", [7, 0.05])
@pytest.mark.parametrize("options", [{}, {"lot": 100}, {"lot": 10, "max_order": 9000}, {"max_volume": 0.001}], ids=str)
def test_a_later_split_changes_no_earlier_result(engine, ratio, options):
    before = walkfold.backtest(FRAME[:150], engine=engine, **MODEL | options)
    after = walkfold.backtest(with_split(ratio), engine=engine, **MODEL | options)
    assert list(after.equity["equity"][: len(before.equity)]) == close_to(before.equity["equity"])
    assert list(after.fills["size"][: len(before.fills)]) == close_to(before.fills["size"] * ratio)


def test_the_first_order_is_whole_lots_at_the_price_of_the_day():
    result = walkfold.backtest(with_split(7), model=Steady, window=40, lot=100, cash=30_000)
    assert result.fills["size"][0] / 7 == pytest.approx(30_000 / FRAME["close"].iloc[40] // 100 * 100)


def test_a_paper_account_that_lives_through_the_split_equals_the_backtest():
    account = walkfold.PaperAccount("account")
    account.step({"A": FRAME[:150].assign(adj_close=FRAME["close"])}, lot=100, **MODEL)
    account.step({"A": with_split(7)}, lot=100, **MODEL)
    expected = walkfold.backtest(with_split(7), lot=100, **MODEL).equity["equity"]
    assert list(account.result().equity["equity"]) == close_to(expected)


def test_a_later_split_changes_no_earlier_result_on_backtraders_own_broker():
    feeds = (walkfold.BarsFeed(dataname=walkfold.load_bars(frame)) for frame in (FRAME[:150], with_split(7)))
    before, after = (result_of(cerebro_with(feed, walkfold.ARStrategy, lags=1, window=40, lot=100)) for feed in feeds)
    assert list(after.equity["equity"][: len(before.equity)]) == close_to(before.equity["equity"])


def test_a_vendors_rounding_of_the_adjusted_close_calls_for_no_orders():
    frame = FRAME.assign(adj_close=(0.37 * FRAME["close"]).round(4))
    result = walkfold.backtest(frame, model=Steady, window=40, lot=100, rebalance=1, max_weight=0.5, **FREE)
    assert np.abs(result.fills["size"] * 0.37).min() == pytest.approx(100, rel=1e-3)


def test_a_suspension_after_a_split_does_not_change_how_earlier_volume_is_counted():
    frame = with_split(3)
    frame.iloc[151:161] = frame.iloc[150]
    frame.loc[frame.index[151:161], "volume"] = 0.0
    before, after = (walkfold.backtest(data, max_volume=0.001, **MODEL) for data in (FRAME[:150], frame))
    assert list(after.equity["equity"][: len(before.equity)]) == close_to(before.equity["equity"])
