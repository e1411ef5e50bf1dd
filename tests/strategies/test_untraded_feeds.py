"""The analyzer beside feeds that a strategy only reads, and when a strategy asks it for figures."""

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import walkfold

from helpers import cerebro_with, path_of, prices, result_of

FRAME = prices(120, [0.3])
HOURS = pd.DatetimeIndex([day + pd.Timedelta(hours=hour) for day in FRAME.index for hour in range(10, 16)])
MODES = [{}, {"preload": False}]


class Swing(bt.Strategy):
    """Changes side on every seventh bar of the feed named ``traded``."""

    seen = 0

    def prenext(self):
        self.next()

    def next(self):
        feed = self.dnames.traded
        if len(feed) > self.seen and len(feed) % 7 == 0:
            target = 500 if len(feed) % 14 else -500
            self.order_target_size(feed, target)
        self.seen = len(feed)


class BidAsk(bt.feeds.GenericCSVData):
    linesoverride = True
    lines = ("bid", "ask", "datetime")
    params = (("bid", 1), ("ask", 2), ("dtformat", "%Y-%m-%d"))


def quotes():
    FRAME[["low", "high"]].to_csv("quotes.csv")
    return BidAsk(dataname="quotes.csv")


def series(values):
    return bt.feeds.PandasData(dataname=pd.DataFrame({"close": values}, FRAME.index))


OTHERS = {
    "hourly": lambda: bt.feeds.PandasData(dataname=prices(len(HOURS), index=HOURS), timeframe=bt.TimeFrame.Minutes),
    "sentiment": lambda: series(np.sin(np.arange(120))),
    "flags": lambda: series(np.arange(120) % 2),
    "index": lambda: series(np.arange(120) + 1.0),
    "bid and ask": quotes,
}


def run(strategy, other, first=False, settings=None, coc=False, **params):
    cerebro = bt.Cerebro(stdstats=False, **settings or {})
    feeds = [(bt.feeds.PandasData(dataname=FRAME), "traded")]
    if other:
        feeds.append((other(), "other"))
    if first:
        feeds.reverse()
    for feed, name in feeds:
        cerebro.adddata(feed, name=name)
    cerebro.broker.setcash(100_000)
    cerebro.broker.set_coc(coc)
    cerebro.addstrategy(strategy, **params)
    cerebro.addanalyzer(walkfold.PnLAnalyzer)
    return result_of(cerebro)


@pytest.mark.parametrize("settings", MODES, ids=str)
@pytest.mark.parametrize("first", [False, True])
@pytest.mark.parametrize("other", OTHERS)
@pytest.mark.parametrize(("strategy", "params"), [(Swing, {}), (walkfold.ARStrategy, {"symbols": "traded"})])
def test_an_untraded_feed_changes_no_figure(strategy, params, other, first, settings):
    alone = run(strategy, None, first, settings, **params)
    beside = run(strategy, OTHERS[other], first, settings, **params)
    for table in ("equity", "fills", "trades"):
        pd.testing.assert_frame_equal(getattr(beside, table), getattr(alone, table))
    assert beside.summary == alone.summary


def test_fills_between_the_bars_of_the_traded_feed_belong_to_its_latest():
    alone = run(Swing, None, coc=True).summary
    beside = run(Swing, OTHERS["hourly"], coc=True).summary
    assert beside.period == alone.period
    assert beside.performance.cagr == pytest.approx(alone.performance.cagr)
    assert abs(beside.pnl.unexplained) < 0.005


def test_a_weekly_copy_that_is_traded_sets_the_bars():
    cerebro = cerebro_with(FRAME, Swing)
    cerebro.resampledata(cerebro.datas[0], name="traded", timeframe=bt.TimeFrame.Weeks)
    result = result_of(cerebro)
    assert result.summary.period.bars_per_year == pytest.approx(52, abs=0.5)
    assert set(result.trades["bars"][:-1]) == {7}


def test_a_run_without_any_prices_has_flat_books():
    summary = result_of(cerebro_with(quotes(), bt.Strategy)).summary
    assert (summary.period.bars, summary.pnl.net, summary.benchmark.total_return) == (119, 0, 0)


def test_the_analyzers_symbols_choose_the_feeds_of_the_benchmark():
    cerebro = cerebro_with(FRAME, Swing)
    cerebro.adddata(series(np.arange(120) + 1.0), name="index")
    cerebro.adddata(bt.feeds.PandasData(dataname=FRAME), name="traded")
    cerebro.addanalyzer(walkfold.PnLAnalyzer, symbols="index")
    assert cerebro.run()[0].analyzers[1].result.summary.benchmark.total_return == pytest.approx(119)


def test_a_sale_on_a_compensating_feed_closes_the_purchase():
    class Delivering(bt.Strategy):
        def next(self):
            if len(self) == 1:
                self.buy(self.data0, size=10)
            if len(self) == 3:
                self.sell(self.data1, size=10)

    cerebro = cerebro_with(path_of([50, 51, 52, 53, 54], opens=[50, 50.5, 52, 53, 54]), Delivering)
    spot = cerebro.adddata(bt.feeds.PandasData(dataname=path_of([60] * 5, opens=[60, 60, 60, 61, 60])))
    spot.compensate(cerebro.datas[0])
    summary = result_of(cerebro).summary
    assert (summary.pnl.realised, summary.pnl.unrealised, summary.pnl.unexplained) == (10 * (61 - 50.5), 0, 0)
    assert (summary.trading.round_trips, summary.trading.open_trades) == (1, 0)
    assert summary.benchmark.total_return == pytest.approx(54 / 50 - 1)


@pytest.mark.parametrize("base", [walkfold.ARStrategy, bt.strategies.MA_CrossOver])
def test_a_strategy_can_read_the_analysis_in_next_and_in_stop(base):
    class Printing(base):
        def next(self):
            super().next()
            if len(self) == 100:
                self.midway = self.analyzers[0].get_analysis()

        def stop(self):
            self.last = self.analyzers[0].get_analysis()

    [strategy] = cerebro_with(FRAME, Printing).run()
    assert strategy.last == strategy.analyzers[0].get_analysis() == result_of(cerebro_with(FRAME, base)).to_dict()
    assert strategy.midway["period"]["end"] == str(FRAME.index[98].date())


@pytest.mark.parametrize("settings", [{}, {"runonce": False}, {"preload": False}, {"exactbars": -1}], ids=str)
@pytest.mark.parametrize("resampled", [False, True])
def test_a_line_of_longer_bars_is_seen_only_once_they_have_closed(settings, resampled):
    days = pd.bdate_range("2020-01-06", periods=60)
    times = pd.DatetimeIndex([day + pd.Timedelta(hours=hour) for day in days for hour in (10, 12, 14, 16)])
    hours = prices(240, index=times)
    daily = hours.groupby(hours.index.normalize()).last()
    seen = {}

    class Spy(walkfold.Predictor, walkfold.Model):
        def fit(self, sample, candidate):
            ends = pd.to_datetime(sample.days[sample.rows], unit="D").round("min")
            seen.update(zip(hours.index.get_indexer(ends) - 1, sample.X[:, -1], strict=True))
            return self

        def forecast(self, state, day):
            return 0.0

    class WithDays(walkfold.WalkForwardStrategy):
        def __init__(self):
            self.p.features = [self.data1.close]

    cerebro = bt.Cerebro(stdstats=False, **settings)
    feed = bt.feeds.PandasData(dataname=hours, timeframe=bt.TimeFrame.Minutes)
    cerebro.adddata(feed, name="A")
    if resampled:
        cerebro.resampledata(feed, timeframe=bt.TimeFrame.Days)
    else:
        cerebro.adddata(bt.feeds.PandasData(dataname=daily))
    cerebro.addstrategy(WithDays, model=Spy, symbols="A", window=40, refit=10)
    cerebro.run()
    rows = [row for row in seen if row >= 8]
    assert len(rows) > 200
    assert [seen[row] for row in rows] == [daily["close"].iloc[row // 4 - 1] for row in rows]


def test_an_option_for_a_feed_that_is_not_traded_is_refused():
    cerebro = bt.Cerebro()
    for name in "AB":
        cerebro.adddata(bt.feeds.PandasData(dataname=prices(100)), name=name)
    cerebro.addstrategy(walkfold.ARStrategy, symbols="A", stop_loss={"B": 0.01})
    with pytest.raises(walkfold.ConfigError, match="`stop_loss` names B"):
        cerebro.run()
