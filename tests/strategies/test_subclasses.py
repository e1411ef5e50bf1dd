"""Subclasses that add their own indicators, rules and orders, as backtrader's documentation teaches."""

import datetime

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import walkfold

from helpers import cerebro_with, path_of, prices, result_of, scripted

FRAME = prices(300, [0.3])
MODES = [{}, {"runonce": False}, {"preload": False, "quicknotify": True}]


def run(strategy, frame=FRAME, settings=None, **params):
    params = params or {"window": 60, "lags": 1}
    cerebro = cerebro_with(frame, strategy, settings, **params)
    cerebro.broker = walkfold.Broker(commission_bps=0, slippage_bps=0)
    return result_of(cerebro)


def positions(result):
    return list(result.fills["size"].cumsum())


def deciding_days(result):
    return FRAME.index[FRAME.index.get_indexer(result.fills["time"]) - 1]


@pytest.mark.parametrize("settings", MODES, ids=str)
def test_nothing_is_traded_or_measured_before_a_slow_indicator_is_ready(settings):
    class Slow(walkfold.ARStrategy):
        def __init__(self):
            self.average = bt.ind.SMA(period=200)

        def next(self):
            super().next()

    slow = run(Slow, settings=settings)
    plain = run(walkfold.ARStrategy)
    assert slow.equity["time"][0] == deciding_days(slow)[0] == FRAME.index[199]
    pd.testing.assert_frame_equal(slow.forecasts, plain.forecasts)
    assert "Sharpe" in slow._repr_html_()


@pytest.mark.parametrize("settings", MODES, ids=str)
def test_the_model_sees_every_bar_though_it_trades_on_mondays(settings):
    class Mondays(walkfold.ARStrategy):
        def next(self):
            if self.data.datetime.date().weekday() == 0:
                super().next()

    mondays = run(Mondays, settings=settings)
    pd.testing.assert_frame_equal(mondays.forecasts, run(walkfold.ARStrategy).forecasts)
    assert set(deciding_days(mondays).day_of_week) == {0}
    wanted = mondays.forecasts.set_index("time")["weight"][deciding_days(mondays)]
    assert list(np.sign(positions(mondays))) == list(wanted)


def test_a_timer_can_decide_on_which_bars_the_model_trades():
    class Monthly(walkfold.ARStrategy):
        def start(self):
            self.due = False
            self.add_timer(when=datetime.time(0), monthdays=[1], monthcarry=True)

        def notify_timer(self, timer, when):
            self.due = True

        def next(self):
            if self.due:
                super().next()
            self.due = False

    days = deciding_days(run(Monthly))
    assert len(days) > 2
    assert set(days) <= set(FRAME.index.to_series().resample("MS").first())


def test_a_subclass_waits_for_a_late_feed_unless_its_prenext_says_otherwise():
    class Waiting(walkfold.ARStrategy):
        def next(self):
            super().next()

    class Eager(Waiting):
        def prenext(self):
            self.next()

    def first_fill(strategy):
        cerebro = cerebro_with(FRAME, strategy, window=60, lags=1)
        cerebro.adddata(bt.feeds.PandasData(dataname=prices(300, seed=1)[200:]))
        return FRAME.index.get_loc(result_of(cerebro).fills["time"][0])

    assert [first_fill(strategy) for strategy in (walkfold.ARStrategy, Eager, Waiting)] == [62, 62, 201]


@pytest.mark.parametrize("first", [True, False], ids=["before super", "after super"])
def test_a_close_sent_by_a_subclass_is_not_doubled_and_the_target_is_taken_up_again(first):
    class FlatAtWeekends(walkfold.ARStrategy):
        def next(self):
            if not first:
                super().next()
            if self.data.datetime.date().weekday() == 4:
                self.close()
            if first:
                super().next()

    result = run(FlatAtWeekends)
    equity = result.equity.set_index("time")
    wanted = result.forecasts.set_index("time")["weight"].shift().fillna(0)
    assert list(np.sign(equity["position"])) == list(wanted.mask(wanted.index.day_of_week == 0, 0))
    assert equity["exposure"].max() < 1.1


def protected(protect):
    class Protected(walkfold.WalkForwardStrategy):
        def next(self):
            super().next()
            if len(self) == 5:
                protect(self)

    return Protected


def stop_and_limit(strategy):
    stop = strategy.close(exectype=bt.Order.Stop, price=45)
    strategy.close(exectype=bt.Order.Limit, price=70, oco=stop)


@pytest.mark.parametrize("protect", [lambda strategy: strategy.close(exectype=bt.Order.Stop, price=45), stop_and_limit])
def test_a_reversal_leaves_room_for_a_stop_that_could_still_fill(protect):
    frame = path_of([50] * 8 + [40] * 3, opens=[50.1] * 4 + [50] * 5 + [40] * 2)
    result = run(protected(protect), frame, **scripted(1, 1, -1), fill="next-open")
    # Long, flat instead of short, short by the stop, and then the rest of the target.
    assert positions(result) == [2000, 0, -2000, -110_000 // 40]


def test_a_reversal_is_completed_once_the_stop_is_cancelled():
    class Cancelling(walkfold.WalkForwardStrategy):
        def next(self):
            super().next()
            if len(self) == 5:
                self.protection = self.close(exectype=bt.Order.Stop, price=45)
            if len(self) == 8:
                self.cancel(self.protection)

    result = run(Cancelling, path_of([50] * 11, opens=[50] * 11), **scripted(1, 1, -1), fill="next-open")
    assert positions(result) == [2000, 0, -2000]


def test_the_target_is_taken_up_again_after_a_subclass_stop_has_filled():
    frame = path_of([50] * 6 + [40] * 4, opens=[50] * 7 + [40] * 3)
    strategy = protected(lambda strategy: strategy.close(exectype=bt.Order.Stop, price=45))
    assert positions(run(strategy, frame, **scripted(1, 1, 1, 1, 1, 0), fill="next-open")) == [2000, 0, 2250, 0]


@pytest.mark.parametrize("seed", range(3))
def test_brackets_never_take_exposure_past_the_cap(seed):
    class Bracketing(walkfold.ARStrategy):
        orders = ()

        def next(self):
            super().next()
            price = self.data.close[0]
            if not self.position and not any(order.alive() for order in self.orders):
                size = int(self.broker.getvalue() / price)
                self.orders = self.buy_bracket(size=size, price=price, stopprice=0.98 * price, limitprice=1.02 * price)

    result = run(Bracketing, prices(300, [0.3], seed))
    assert len(result.fills) > 50
    assert result.equity["exposure"].max() < 1.15
    assert abs(result.summary.pnl.unexplained) < 0.005


def test_a_limit_fills_at_its_price_where_market_orders_wait_for_the_close():
    class Bidding(walkfold.WalkForwardStrategy):
        def next(self):
            super().next()
            if len(self) == 4:
                self.buy(size=10, exectype=bt.Order.Limit, price=48)

    result = run(Bidding, path_of([50] * 4 + [40] * 3), **scripted(0), fill="next-close")
    assert list(result.fills["price"]) == [48, 40]


def test_adjust_weights_reads_the_forecasts_and_its_weights_are_traded_and_logged():
    class Sure(walkfold.ARStrategy):
        def adjust_weights(self, weights):
            [weight] = weights
            [forecast] = self.forecasts
            return [weight / 2 if abs(forecast) > 0.002 else 0]

    def signal(outlook, rules):
        return np.sign(outlook.forecast) / 2 if abs(outlook.forecast) > 0.002 else 0

    hooked = run(Sure)
    expected = run(walkfold.ARStrategy, window=60, lags=1, signal=signal)
    pd.testing.assert_frame_equal(hooked.fills, expected.fills)
    pd.testing.assert_frame_equal(hooked.forecasts, expected.forecasts)


def test_the_limits_apply_to_what_adjust_weights_returns():
    class Greedy(walkfold.ARStrategy):
        def adjust_weights(self, weights):
            return 5 * np.array(weights)

    assert set(run(Greedy, window=60, max_exposure=2).forecasts["weight"]) == {-2, 2}

    class Contrary(walkfold.ARStrategy):
        def adjust_weights(self, weights):
            return [2 * weights[0] - 1]

    assert set(run(Contrary, window=60, long_only=True, max_weight=0.9).forecasts["weight"].round(9)) == {0, 0.8}


@pytest.mark.parametrize("weights", [None, [1, 1], [float("nan")], {"data": 1}, 0.5], ids=str)
def test_weights_that_are_not_a_number_for_each_feed_are_refused(weights):
    class Careless(walkfold.ARStrategy):
        def adjust_weights(self, _):
            return weights

    with pytest.raises(walkfold.ModelError, match="On 2015-03-31, Careless made the weights"):
        run(Careless)


@pytest.mark.parametrize("default", [0.02, None])
def test_a_subclass_param_may_share_a_name_with_an_option_of_another_model(default):
    class Stopping(walkfold.ARStrategy):
        params = (("stop", default), ("order", "limit"))

    assert len(run(Stopping, window=60, stop=0.05).fills)
    with pytest.raises(walkfold.ConfigError, match="`stop` does not apply"):
        run(walkfold.ARStrategy, stop=0.05)


def test_a_subclass_param_that_clashes_with_an_option_in_use_is_named():
    class MACD(walkfold.ARStrategy):
        params = (("signal", 9),)

    with pytest.raises(walkfold.ConfigError, match="If signal is a param of MACD's own, give it another name"):
        run(MACD)


@pytest.mark.parametrize("lends", [False, True])
def test_a_close_at_the_open_takes_the_place_of_the_order_that_waits(lends):
    class FlatOnMondays(walkfold.ARStrategy):
        def next_open(self):
            if self.data.datetime.date().weekday() == 0:
                self.close()

    cerebro = cerebro_with(FRAME, FlatOnMondays, {"cheat_on_open": True}, window=60, long_only=True)
    if lends:
        cerebro.broker = walkfold.Broker()
    position = result_of(cerebro).equity["position"]
    assert position.between(0, 1.05).all()
    assert (position > 0).sum() > 50
