"""Nothing fills on a bar in which nothing traded."""

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import walkfold

from helpers import FREE, TOLD, cerebro_with, close_to, pair, result_of

DAYS = pd.bdate_range("2020-01-06", periods=18)
SUSPENDED = DAYS[10:14]
UP, DOWN = 0.01, -0.01


def stock(views):
    """It stands at 100, is suspended for four days, and opens again at 80."""
    close = np.r_[100 + np.arange(-9, 1) / 1000, [100] * 4, 81, 82, 83, 84]
    open_ = np.r_[close[:10] - 0.0004, [100] * 4, 80, 81.5, 82.5, 83.5]
    frame = pd.DataFrame(
        {"open": open_, "high": close, "low": open_, "close": close, "volume": 1e6, "view": views}, DAYS
    )
    frame.loc[SUSPENDED, "volume"] = 0
    return frame


def result_by(way, frames, **options):
    if way in ("backtrader", "ledger"):
        return walkfold.backtest(frames, engine=way, **FREE | options)
    if way == "paper":
        times = next(iter(frames.values())).index
        for last in times[-9:]:
            walkfold.PaperAccount("account").step({name: one[:last] for name, one in frames.items()}, **FREE | options)
        return walkfold.PaperAccount("account").result()
    cerebro = bt.Cerebro(stdstats=False, **{"preload": way == "stock broker", "exactbars": way == "exactbars"})
    for name, frame in frames.items():
        cerebro.adddata(WithView(dataname=frame), name=name)
    cerebro.broker.setcash(100_000)
    cerebro.addstrategy(walkfold.WalkForwardStrategy, **options)
    cerebro.addanalyzer(walkfold.PnLAnalyzer)
    return result_of(cerebro)


class WithView(bt.feeds.PandasData):
    lines = ("view",)
    params = (("view", -1),)


WAYS = ["backtrader", "ledger", "paper", "stock broker", "arriving", "exactbars"]
LONG = TOLD | {"long_only": True, "start": str(DAYS[7].date())}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("fill", "sold_at", "price"), [(None, 9, 80), (None, 11, 80), ("close", 11, 81)])
def test_a_sale_waits_for_the_end_of_a_suspension(way, fill, sold_at, price):
    frame = stock(np.where(np.arange(18) < sold_at, UP, DOWN))
    fills = result_by(way, {"A": frame}, fill=fill, **LONG).fills
    assert list(fills["time"]) == [DAYS[7], DAYS[14]]
    assert fills["price"][1] == pytest.approx(price)


@pytest.mark.parametrize("way", WAYS)
def test_an_order_that_waits_follows_the_signal(way):
    views = np.where(np.isin(np.arange(18), [9, 10]), UP, DOWN)
    assert result_by(way, {"A": stock(views)}, **LONG).fills.empty


@pytest.mark.parametrize("way", WAYS[:3])
def test_a_range_that_is_only_repeated_stops_nothing_out(way):
    frame = stock(UP)
    frame.loc[SUSPENDED, "low"] = 94.0
    trade = result_by(way, {"A": frame}, stop_loss=0.05, **LONG).trades.iloc[0]
    assert (trade["exit_time"], trade["exit_price"]) == (DAYS[14], 80)


@pytest.mark.parametrize("volume", [[0] * 18, [np.nan] * 18, [0] * 14 + [1e6] * 4], ids=["none", "unknown", "later"])
def test_bars_of_a_series_that_has_had_no_volume_trade(volume):
    frame = stock(np.where(np.arange(18) < 10, UP, DOWN)).assign(volume=volume)
    assert list(walkfold.backtest(frame, **LONG).fills["time"]) == [DAYS[7], DAYS[11]]


def test_a_bar_without_volume_whose_price_moved_trades():
    frame = stock(np.where(np.arange(18) < 14, UP, DOWN))
    frame.loc[DAYS[15], "volume"] = 0
    assert walkfold.backtest(frame, **LONG).fills["time"][1] == DAYS[15]


@pytest.mark.parametrize("way", WAYS[:3])
def test_a_position_that_is_stuck_leaves_no_room_for_the_next(way):
    steady = stock(np.where(np.arange(18) < 11, DOWN, 2 * UP)).assign(volume=1e6)
    frames = {"stuck": stock(UP), "steady": steady}
    result = result_by(way, frames, allocation="rank", **LONG)
    assert result.fills[["time", "symbol"]].to_numpy().tolist() == [
        [DAYS[7], "stuck"],
        [DAYS[15], "stuck"],
        [DAYS[15], "steady"],
    ]


@pytest.mark.parametrize("way", WAYS[:4])
def test_neither_leg_of_a_pair_fills_without_the_other(way):
    frames = {name: frame.astype(float).assign(view=0.0) for name, frame in pair(260, 3).items()}
    idle = frames["X"].index[125::3]
    frames["X"].loc[idle] = frames["X"].shift().loc[idle].assign(volume=0.0)
    fills = result_by(way, frames, model="pairs", window=120, entry=0.8, start="2015-07-01").fills
    assert len(fills) > 10
    assert not fills["time"].isin(idle).any()


class Persistent(bt.Strategy):
    """Holds 100 shares from the first bar, and tries to sell them on every bar from the tenth."""

    def next(self):
        self.order_target_size(target=100 if len(self) < 10 else 0)


class Stopped(bt.Strategy):
    def next(self):
        if len(self) == 1:
            self.buy(size=100)
        if len(self) == 11:
            self.sell(size=100, exectype=bt.Order.Stop, price=100)


@pytest.mark.parametrize("strategy", [Persistent, Stopped])
def test_a_strategy_of_the_users_is_filled_once_when_trading_resumes(strategy):
    cerebro = cerebro_with(stock(UP), strategy)
    cerebro.broker = walkfold.Broker(**FREE)
    for result in (walkfold.backtest(stock(UP), strategy=strategy, **FREE), result_of(cerebro)):
        assert list(result.fills["time"]) == [DAYS[1], DAYS[14]]
        assert list(result.fills.iloc[1][["size", "price"]]) == close_to([-100, 80])
