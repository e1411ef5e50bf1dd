"""The analyzer on strategies that are not walkfold's."""

import backtrader as bt
import numpy as np
import pytest

import walkfold

from helpers import cerebro_with, path_of, prices, result_of


class Crossover(bt.Strategy):
    params = (("size", 500),)

    def __init__(self):
        self.averages = [bt.ind.SMA(data, period=20) for data in self.datas]

    def next(self):
        for data, average in zip(self.datas, self.averages, strict=True):
            side = 1 if data.close[0] > average[0] else -1
            self.order_target_size(data, side * self.p.size)


class Script(bt.Strategy):
    """Calls `steps[n]` with itself at its nth close."""

    params = (("steps", None),)

    def next(self):
        if len(self) in self.p.steps:
            self.p.steps[len(self)](self)


def test_the_analyzer_agrees_with_backtraders_own_trades_and_leaves_out_the_warm_up():
    cerebro = cerebro_with(prices(), Crossover)
    cerebro.broker.setcommission(commission=0.001)
    cerebro.broker.set_slippage_perc(0.0005)
    cerebro.addanalyzer(bt.analyzers.TradeAnalyzer)
    [strategy] = cerebro.run()
    result = strategy.analyzers[0].result
    bt_trades = strategy.analyzers[1].get_analysis()
    closed = result.trades.dropna(subset="exit_time")
    assert (len(closed), (closed["net"] > 0).sum()) == (bt_trades.total.closed, bt_trades.won.total)
    assert closed["net"].sum() == pytest.approx(bt_trades.pnl.net.total)
    assert result.summary.pnl.net == pytest.approx(cerebro.broker.getvalue() - 100_000)
    assert result.summary.pnl.slippage == pytest.approx(0.0005 * result.fills["value"].sum(), rel=1e-3)
    assert len(result.equity) == 400 - 19
    assert strategy.analyzers[0].get_analysis()["forecast"] is None
    assert "Net" in repr(result)


@pytest.mark.parametrize("hidden", [True, False])
def test_borrow_interest_is_taken_out_of_the_commission(hidden):
    steps = {1: lambda s: s.sell(size=100), 8: lambda s: s.close()}
    cerebro = cerebro_with(path_of([100] * 12, [100] * 12), Script, steps=steps)
    cerebro.broker.setcommission(commission=0.001, interest=0.365)
    cerebro.broker.set_int2pnl(hidden)
    result = result_of(cerebro)
    # Nine calendar days at 0.1% of 10,000.
    assert (result.summary.pnl.commission, result.summary.pnl.borrow) == pytest.approx((20, 90))
    assert result.summary.pnl.unexplained == pytest.approx(0, abs=1e-8)
    assert list(result.equity["borrow"]) == pytest.approx([0, 0, 10, 10, 10, 30, 10, 10, 10, 0, 0, 0])


@pytest.mark.parametrize(
    "scheme",
    [
        {"commission": 2.0, "margin": 500.0, "mult": 10.0},
        {"commission": 0.001, "leverage": 4.0},
        {"interest": 0.05, "interest_long": True},
    ],
)
def test_the_books_balance_under_other_schemes_and_over_several_feeds(scheme):
    cerebro = cerebro_with(prices(), Crossover, size=20)
    late = prices(seed=1)[30:]
    with_holidays = late.iloc[np.arange(370) % 9 != 0]
    cerebro.adddata(bt.feeds.PandasData(dataname=with_holidays), name="B")
    cerebro.broker.setcommission(**scheme)
    result = result_of(cerebro)
    assert set(result.trades["symbol"]) == {"data", "B"}
    assert result.summary.pnl.net == pytest.approx(cerebro.broker.getvalue() - 100_000)
    assert result.summary.findings == []


def test_a_deposit_is_not_profit():
    steps = {1: lambda s: s.buy(size=1000), 3: lambda s: s.broker.add_cash(110_000)}
    summary = result_of(cerebro_with(path_of([100, 100, 110, 110, 132], [100] * 5), Script, steps=steps)).summary
    assert (summary.pnl.net, summary.pnl.unexplained) == pytest.approx((32_000, 0), abs=1e-6)
    assert summary.performance.total_return == pytest.approx(1.1 * 1.1 - 1)


def test_limit_and_stop_orders_are_charged_only_their_slippage():
    steps = {
        1: lambda s: s.buy(size=10, exectype=bt.Order.Limit, price=98),
        2: lambda s: s.sell(size=10, exectype=bt.Order.Stop, price=95),
    }
    cerebro = cerebro_with(path_of([100, 97, 90], [100, 100, 97]), Script, steps=steps)
    cerebro.broker.set_slippage_fixed(0.5)
    result = result_of(cerebro)
    assert list(result.fills["price"]) == [98, 94.5]
    assert list(result.fills["slippage"]) == [0, 5]
    assert result.summary.pnl.gross == pytest.approx(-30)


def test_a_remainder_of_fractional_sizes_does_not_keep_a_trade_open():
    steps = {1: lambda s: s.buy(size=0.1), 2: lambda s: s.buy(size=0.2), 3: lambda s: s.sell(size=0.3)}
    trading = result_of(cerebro_with(prices(10), Script, steps=steps)).summary.trading
    assert (trading.round_trips, trading.open_trades) == (1, 0)


def test_an_account_shared_with_another_strategy_is_reported():
    cerebro = cerebro_with(prices(), Crossover)
    cerebro.addstrategy(Script, steps={30: lambda s: s.buy(size=7)})
    assert "differs from this strategy's fills" in result_of(cerebro).summary.findings[0]


def test_replayed_bars_are_counted_once():
    cerebro = bt.Cerebro(stdstats=False)
    cerebro.replaydata(bt.feeds.PandasData(dataname=prices(200)), timeframe=bt.TimeFrame.Weeks)
    cerebro.addstrategy(Crossover, size=10)
    cerebro.addanalyzer(walkfold.PnLAnalyzer)
    summary = result_of(cerebro).summary
    assert (summary.period.bars, summary.period.bars_per_year) == (20, 52)
    assert summary.pnl.net == pytest.approx(cerebro.broker.getvalue() - 10_000)


def test_an_unknown_param_of_the_analyzer_is_refused_with_a_suggestion():
    cerebro = cerebro_with(prices(30), bt.Strategy)
    cerebro.addanalyzer(walkfold.PnLAnalyzer, riskfree=0.01)
    with pytest.raises(walkfold.ConfigError, match="no param riskfree.*risk_free"):
        cerebro.run()


def test_each_fill_says_why_it_was_ordered():
    class Breakout(bt.Strategy):
        def nextstart(self):
            self.buy(size=10, exectype=bt.Order.Stop, price=103)
            self.sell(size=10, exectype=bt.Order.Stop, price=95)

        def next(self):
            if len(self) == 6:
                self.buy(size=1)

    result = result_of(cerebro_with(path_of([100, 101, 105, 104, 90, 91, 92]), Breakout))
    assert result.fills["reason"].tolist() == ["stop-entry", "stop-loss", "signal"]
