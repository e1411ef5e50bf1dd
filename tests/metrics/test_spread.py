import pandas as pd
import pytest

import walkfold
from walkfold.metrics.spread import spread_trades

from helpers import pair


def test_a_pairs_figures_count_a_trade_of_the_spread_once():
    result = walkfold.backtest(pair(900), model="pairs", hedge="static", window=200)
    net = result.trades.dropna(subset="exit_time").groupby("entry_time")["net"].sum()
    trading = result.summary.trading
    assert trading.round_trips == len(net) > 5
    assert trading.win_rate == pytest.approx((net > 0).mean())


def test_legs_that_fill_apart_or_change_their_side_still_make_one_trade():
    legs = [
        ("X", "short", 1, 5, -1.0),
        ("Y", "long", 2, 9, 10.0),
        ("X", "long", 5, 10, -2.0),
        ("X", "long", 19, None, 4.0),
        ("Y", "short", 20, 25, 30.0),
    ]
    trades = pd.DataFrame(legs, columns=["symbol", "side", "entry_time", "exit_time", "net"])
    for name in ("entry_time", "exit_time"):
        trades[name] = pd.to_datetime(trades[name], unit="D")
    trades = trades.assign(realised=trades["net"], unrealised=0.0, commission=0.0, slippage=0.0, borrow=0.0)
    merged = spread_trades(trades, ["Y", "X"])
    assert merged[["side", "net"]].to_numpy().tolist() == [["long", 7.0], ["short", 34.0]]
    assert merged["entry_time"].dt.day.tolist() == [2, 20]
    assert merged["exit_time"].dt.day.fillna(0).tolist() == [11, 0]
