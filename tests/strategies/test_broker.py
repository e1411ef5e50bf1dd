import gc

import backtrader as bt
import numpy as np
import pytest

import walkfold

from helpers import ar_returns, cerebro_with, prices, result_of, scripted


class Recorder(bt.Strategy):
    def start(self):
        self.rows = []

    def next(self):
        data = self.data
        self.rows.append((data.datetime[0], data.open[0], data.high[0], data.low[0], data.close[0], data.volume[0]))
        self.order_target_size(target=(-1) ** len(self))


@pytest.mark.parametrize("settings", [{}, {"runonce": False}, {"preload": False}, {"exactbars": 1}], ids=str)
@pytest.mark.parametrize("cut", [{}, {"fromdate": prices().index[10]}], ids=["whole", "cut"])
def test_barsfeed_delivers_what_pandasdata_does(settings, cut):
    frame = prices(30)
    bars_feed = walkfold.BarsFeed(dataname=walkfold.load_bars(frame), **cut)
    pandas_feed = bt.feeds.PandasData(dataname=frame, **cut)
    [on_bars] = cerebro_with(bars_feed, Recorder, settings).run()
    [on_pandas] = cerebro_with(pandas_feed, Recorder, settings).run()
    np.testing.assert_array_equal(on_bars.rows, on_pandas.rows)
    assert on_bars.analyzers[0].result.fills.equals(on_pandas.analyzers[0].result.fills)


def test_finished_orders_are_not_kept():
    def count():
        gc.collect()
        return sum(type(thing) in (bt.BuyOrder, bt.SellOrder, bt.Trade) for thing in gc.get_objects())

    before = count()
    cerebro = cerebro_with(prices(300), walkfold.WalkForwardStrategy, **scripted(*[1, -1] * 150))
    cerebro.broker = walkfold.Broker()
    [strategy] = cerebro.run()
    assert strategy.analyzers[0].result.summary.orders.filled == 296
    assert count() - before < 10


def test_the_broker_still_honours_a_scheme_that_the_user_sets():
    class Short(bt.Strategy):
        def nextstart(self):
            self.sell(size=100)

    cerebro = cerebro_with(prices(30), Short)
    cerebro.broker = walkfold.Broker()
    cerebro.broker.setcommission(interest=0.1)
    assert cerebro.run()[0].analyzers[0].result.summary.pnl.borrow > 50


class RoundTrip(bt.Strategy):
    def next(self):
        if len(self) == 30:
            self.order_target_size(target=100)
        elif len(self) == 35:
            self.order_target_size(target=0)


def round_trip_fills(broker):
    cerebro = cerebro_with(prices(40), RoundTrip)
    cerebro.broker = broker
    return result_of(cerebro).fills


@pytest.mark.parametrize("options", [{}, {"slippage_bps": {"data": 0}}, {"slippage_bps": {"data": 50}}], ids=str)
def test_slippage_that_is_set_later_takes_the_place_of_the_options(options):
    opens = prices(40)["open"].to_numpy()[[30, 35]]
    for kind, value, expected in (("fixed", 0.25, [25, 25]), ("perc", 0, [0, 0]), ("perc", 2e-4, opens * 0.02)):
        broker = walkfold.Broker(**options)
        getattr(broker, f"set_slippage_{kind}")(value, slip_out=True)
        np.testing.assert_allclose(round_trip_fills(broker)["slippage"], expected, atol=1e-9)


def test_impact_is_added_to_a_fixed_slippage():
    impact = round_trip_fills(walkfold.Broker(impact=1, slippage_bps=0))["slippage"]
    broker = walkfold.Broker(impact=1)
    broker.set_slippage_fixed(0.25, slip_out=True)
    assert impact.min() > 0.5
    np.testing.assert_allclose(round_trip_fills(broker)["slippage"] - 25, impact, rtol=0.02)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"commission": 0.01}, "Use commission_bps"),
        ({"slip_perc": 0.01}, "Use slippage_bps"),
        ({"slip_fixed": 1.0}, "set_slippage_fixed"),
        ({"comission_bps": 3}, "commission_bps"),
    ],
)
def test_a_cost_param_that_the_broker_would_ignore_is_refused(options, words):
    with pytest.raises(walkfold.ConfigError, match=words):
        walkfold.Broker(**options)


@pytest.mark.parametrize("options", [{"multiplier": 5}, {"fee_per_unit": 0.5}], ids=str)
def test_a_scheme_that_would_drop_a_multiplier_or_a_fee_is_refused(options):
    broker = walkfold.Broker(**options)
    broker.setcommission(commission=1e-4)
    with pytest.raises(walkfold.ConfigError, match="in one place only"):
        round_trip_fills(broker)


def test_the_word_default_gives_a_broker_option_its_default():
    assert walkfold.Broker(commission_bps="default").options.commission_bps == 1


@pytest.mark.parametrize("fill", ["next-open", "next-close"])
def test_cheat_on_close_may_not_overrule_a_fill(fill):
    cerebro = cerebro_with(prices(100), walkfold.ARStrategy, lags=1, fill=fill)
    cerebro.broker.set_coc(True)
    with pytest.raises(walkfold.ConfigError, match="cheat-on-close"):
        cerebro.run()


@pytest.mark.parametrize("flows", [{60: -30_000}, {60: 50_000, 70: -50_000}], ids=str)
def test_a_withdrawal_does_not_trigger_the_drawdown_stop(flows):
    class Saver(walkfold.WalkForwardStrategy):
        def next(self):
            self.broker.add_cash(flows.get(len(self), 0))
            super().next()

    falling = prices(returns=np.r_[ar_returns(100, sigma=0.001), np.full(40, -0.01)])
    cerebro = cerebro_with(falling, Saver, drawdown_stop=0.2, **scripted(*[1] * 140))
    cerebro.broker = walkfold.Broker()
    [finding] = [text for text in result_of(cerebro).summary.findings if "drawdown stop" in text]
    # A fifth is lost on the 23rd fall of 1%, or a bar or two sooner from a peak in the quiet stretch.
    assert any(str(day.date()) in finding for day in falling.index[120:123])
