import gc

import backtrader as bt
import numpy as np
import pytest

import walkfold

from helpers import cerebro_with, prices, scripted


class Recorder(bt.Strategy):
    def start(self):
        self.rows = []

    def next(self):
        data = self.data
        self.rows.append((data.datetime[0], data.open[0], data.high[0], data.low[0], data.close[0], data.volume[0]))
        self.order_target_size(target=(-1) ** len(self))


@pytest.mark.parametrize("settings", [{}, {"runonce": False}, {"preload": False}, {"exactbars": 1}], ids=str)
@pytest.mark.parametrize("cut", [{}, {"fromdate": prices().index[10]}], ids=["whole", "cut"])
def test_the_bulk_feed_delivers_what_pandasdata_does(settings, cut):
    frame = prices(30)
    feeds = walkfold.BarsFeed(dataname=walkfold.load_bars(frame), **cut), bt.feeds.PandasData(dataname=frame, **cut)
    [ours], [theirs] = (cerebro_with(feed, Recorder, settings).run() for feed in feeds)
    np.testing.assert_array_equal(ours.rows, theirs.rows)
    assert ours.analyzers[0].result.fills.equals(theirs.analyzers[0].result.fills)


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
