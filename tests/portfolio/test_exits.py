"""Stops, profit targets, the age limit and patience, on bars that are drawn by hand."""

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import walkfold

from helpers import FREE, cerebro_with, pair, prices, result_of, scripted

CALM = (100, 101, 99, 100)


def bars(*rows):
    """Four bars of warm-up, on whose last a position is decided, and then these as open, high, low and close."""
    rows = [CALM] * 4 + list(rows)
    return pd.DataFrame(rows, pd.bdate_range("2020-01-06", periods=len(rows)), ["open", "high", "low", "close"], float)


def run(frame, *weights, **options):
    return walkfold.backtest(frame, adjusted=True, **scripted(*weights), **{"fill": "next-open"} | FREE | options)


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(
    ("rows", "age", "price", "reason"),
    [
        ([CALM, (99, 100, 94, 98)], 1, 95, "stop-loss"),
        ([CALM, (90, 112, 88, 111)], 1, 90, "stop-loss"),
        ([CALM, (101, 111, 100, 104)], 1, 110, "take-profit"),
        ([CALM, (113, 114, 90, 91)], 1, 113, "take-profit"),
        ([CALM, (100, 112, 93, 100)], 1, 95, "stop-loss"),
        ([(100, 101, 94, 100), CALM], 0, 95, "stop-loss"),
    ],
    ids=["touch", "gap", "profit", "gap to a profit", "both", "entry bar"],
)
def test_a_level_fills_where_a_resting_order_would(side, rows, age, price, reason):
    if side < 0:
        rows, price = (
            [(200 - open_, 200 - low, 200 - high, 200 - close) for open_, high, low, close in rows],
            200 - price,
        )
    [trade] = run(bars(*rows, CALM, CALM), side, stop_loss=0.05, take_profit=0.1, cooldown=5).trades.itertuples()
    assert (trade.bars, trade.exit_price, trade.exit_reason) == (age, pytest.approx(price), reason)


def test_a_stop_pays_slippage_and_a_profit_target_does_not():
    stopped = run(bars(CALM, (99, 100, 90, 98)), 1, stop_loss=0.05, slippage_bps=10).fills.iloc[1]
    assert stopped["price"] == pytest.approx(100.1 * 0.95 * 0.999)
    assert stopped["slippage"] == pytest.approx(1000 * 100.1 * 0.95 * 0.001)
    taken = run(bars(CALM, (120, 121, 119, 120)), 1, take_profit=0.05, slippage_bps=10).fills.iloc[1]
    assert (taken["price"], taken["slippage"]) == (120, 0)


def test_a_trailing_stop_follows_the_best_close_and_not_the_high():
    frame = bars((100, 130, 99, 110), (110, 121, 109, 120), (119, 119, 112, 113), (112, 113, 100, 101))
    [trade] = run(frame, 1, trailing_stop=0.1, stop_loss=0.2).trades.itertuples()
    assert (trade.bars, trade.exit_price, trade.exit_reason) == (3, pytest.approx(108), "trailing-stop")


def test_an_entry_at_the_close_owes_nothing_to_the_range_before_it():
    frame = bars((100, 101, 80, 100), CALM, (99, 99, 90, 92), CALM)
    [trade] = run(frame, 1, stop_loss=0.05, fill="next-close").trades.itertuples()
    assert (trade.bars, trade.exit_price) == (2, 95)


def test_a_cooldown_can_last_until_the_signal_has_left_that_side():
    result = run(bars(*[CALM] * 11), 1, 1, 1, 0.5, 1, 0, 1, 1, -1, max_hold=2, cooldown="signal")
    trades = result.trades
    assert list(zip(trades["side"], trades["bars"], trades["exit_reason"], strict=True)) == [
        ("long", 2, "max-hold"),
        ("long", 2, "signal"),
        ("short", 2, "max-hold"),
    ]
    assert trades["entry_time"][1] == result.equity["time"][7]


def test_both_legs_of_a_pair_leave_together_and_price_stops_are_refused():
    result = walkfold.backtest(pair(400), model="pairs", window=150, entry=1, refit=100, max_hold={"Y": 3})
    aged = result.trades[result.trades["exit_reason"] == "max-hold"]
    assert len(aged) > 6
    assert set(aged.groupby("exit_time").size()) == {2}
    with pytest.raises(walkfold.ConfigError, match="stop_loss.*does not apply"):
        walkfold.backtest(pair(400), model="pairs", stop_loss=0.1)


class Watchful(walkfold.WalkForwardStrategy):
    def start(self):
        self.filled = []

    def notify_order(self, order):
        if order.status == order.Completed:
            self.filled.append((order.exectype, order.executed.price, order.info.get("exit_reason")))


@pytest.mark.parametrize("settings", [{}, {"preload": False}, {"exactbars": 1}, {"quicknotify": True}], ids=str)
@pytest.mark.parametrize("is_ours", [True, False])
def test_a_user_sees_stops_as_orders_from_the_entry_bar_on_or_with_another_broker_from_the_next(is_ours, settings):
    frame = bars((100, 101, 94, 100), (99, 100, 93, 98), CALM, CALM, CALM, (101, 101, 89, 90), CALM)
    cerebro = cerebro_with(
        frame, Watchful, settings, stop_loss=0.05, take_profit=0.1, cooldown=5, **scripted(1, 1, 1, -1)
    )
    if is_ours:
        cerebro.broker = walkfold.Broker(**FREE)
    [strategy] = cerebro.run()
    assert strategy.filled == [
        (bt.Order.Market, 100, None),
        (bt.Order.Stop, 95, "stop-loss"),
        (bt.Order.Market, 100, None),
        (bt.Order.Limit, 90, "take-profit"),
    ]
    result = strategy.analyzers[0].result
    assert list(result.trades["bars"]) == [0 if is_ours else 1, 2]
    assert result.summary.orders.pending == result.summary.orders.refused == 0


def test_resting_orders_never_open_a_position_of_their_own():
    frame = prices(300, [0.3])
    options = {"lags": 1, "window": 50, "signal": "proportional", "trailing_stop": 0.01, "take_profit": 0.02}
    result = result_of(cerebro_with(frame, walkfold.ARStrategy, **options))
    assert {"trailing-stop", "take-profit", "signal"} <= set(result.trades["exit_reason"])
    wanted = result.forecasts["weight"].shift().fillna(0)
    assert (result.equity["position"] * wanted >= 0).all()
    assert (result.equity["position"][wanted == 0] == 0).all()


def test_a_feed_without_highs_and_lows_is_refused_in_a_cerebro():
    with pytest.raises(walkfold.DataError, match="stop_loss.*needs highs and lows"):
        cerebro_with(prices(200, [0.3])[["close"]], walkfold.ARStrategy, stop_loss=0.1).run()


@pytest.mark.parametrize(("patience", "bars_held"), [(None, 10), (3, 3), ("never", None)])
@pytest.mark.parametrize("signal", ["sign", "vol-target"])
def test_a_position_is_closed_once_the_forecast_has_been_against_it_for_long(signal, patience, bars_held):
    frame = prices(returns=np.r_[0, 0.01, 0.01, -0.0102, [-0.0001] * 30])
    options = {"model": "mean", "window": 2, "refit": 1, "threshold_bps": 60, "signal": signal, "patience": patience}
    forecasts = walkfold.backtest(frame, **options).forecasts
    assert forecasts["forecast"][0] > 0 > forecasts["forecast"][1:].max()
    assert (forecasts["weight"] > 0).sum() == (bars_held or len(forecasts))
    assert (forecasts["weight"] >= 0).all()


STOPPED = (99, 100, 94, 100)


def filled_on(result):
    """The bars of the fills, counted from the first that can have one."""
    return [list(result.equity["time"]).index(time) - 1 for time in result.fills["time"]]


@pytest.mark.parametrize("engine", ["backtrader", "ledger"])
@pytest.mark.parametrize(
    ("cooldown", "after_stop", "after_age"),
    [(None, [0, 1, 3], [0, 4, 6]), (0, [0, 1, 2], [0, 4, 5]), (3, [0, 1, 5], [0, 4, 8]), ("signal", [0, 1], [0, 4])],
)
def test_a_side_is_entered_again_after_its_cooldown(engine, cooldown, after_stop, after_age):
    frame = bars(CALM, STOPPED, *[CALM] * 7)
    assert filled_on(run(frame, 1, stop_loss=0.05, cooldown=cooldown, engine=engine)) == after_stop
    assert filled_on(run(frame, 1, max_hold=4, cooldown=cooldown, engine=engine)) == after_age


def test_a_cooldown_bars_its_own_side_alone_and_outlasts_a_change_of_signal():
    result = run(bars(CALM, STOPPED, *[CALM] * 6), 1, 1, -1, 1, stop_loss=0.05, cooldown=4)
    assert np.sign(result.positions.iloc[:, 0]).tolist() == [0, 1, 0, -1, 0, 0, 0, 1, 1]


def test_each_side_has_its_own_cooldown():
    frame = bars(CALM, STOPPED, (101, 107, 100, 100), *[CALM] * 6)
    result = run(frame, 1, 1, -1, 1, 1, -1, -1, stop_loss=0.05, cooldown=4)
    assert filled_on(result) == [0, 1, 2, 2, 7]


def test_with_rebalance_dates_a_side_is_entered_again_on_one():
    assert filled_on(run(bars(CALM, STOPPED, *[CALM] * 7), 1, stop_loss=0.05, rebalance=6)) == [0, 1, 6]


def test_a_run_says_when_exits_have_kept_it_flat():
    frame = bars(CALM, STOPPED, *[CALM] * 18)
    assert "On 95% of the bars" in " ".join(run(frame, 1, stop_loss=0.05, cooldown="signal").summary.findings)
    assert "--cooldown" not in " ".join(run(frame, 1, stop_loss=0.05).summary.findings)


def test_a_sweep_varies_the_cooldown():
    options = {"model": "mean", "window": 40, "stop_loss": 0.01}
    cooldowns = [0, 5, "signal", "default"]
    cells = walkfold.sweep(prices(), grid={"cooldown": cooldowns}, jobs=1, **options).cells
    runs = [walkfold.backtest(prices(), cooldown=cooldown, **options) for cooldown in cooldowns]
    assert list(cells["fills"]) == [len(result.fills) for result in runs]
    assert cells["fills"].nunique() == 4


@pytest.mark.parametrize("engine", ["backtrader", "ledger"])
def test_a_stop_still_guards_a_position_that_waits_for_the_close_to_leave_by_age(engine):
    frame = bars(CALM, (99, 100, 80, 81), CALM)
    trade = run(frame, 1, stop_loss=0.05, max_hold=1, fill="next-close", engine=engine).trades.iloc[0]
    assert (trade["exit_price"], trade["exit_reason"]) == (95, "stop-loss")
