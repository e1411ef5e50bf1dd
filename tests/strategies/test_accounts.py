"""The strategies with the brokers, sizers and feeds that backtrader's users set up."""

import io

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import walkfold

from helpers import cerebro_with, path_of, prices, result_of, scripted

FRAME = prices(300, [0.3])


class Live(bt.feeds.PandasData):
    params = (("backfill", 250), ("live", True))

    def islive(self):
        return self.p.live

    def _load(self):
        status = self.DELAYED if len(self) <= self.p.backfill else self.LIVE
        self.put_notification(status)
        return super()._load()


def held(result):
    return result.fills.groupby("time")["size"].sum().cumsum().round(6)


def test_a_live_feed_is_learnt_from_in_its_backfill_and_traded_after_it():
    live = result_of(cerebro_with(Live(dataname=FRAME), walkfold.ARStrategy, window=60))
    plain = result_of(cerebro_with(FRAME, walkfold.ARStrategy, window=60))
    pd.testing.assert_frame_equal(live.forecasts, plain.forecasts)
    assert (live.equity["time"][0], live.fills["time"][0]) == (FRAME.index[250], FRAME.index[251])
    assert list(np.sign(live.equity["position"][1:])) == list(live.forecasts["weight"][-50:-1])


def test_a_brokers_history_is_traded_though_it_calls_itself_delayed():
    feed = Live(dataname=FRAME, backfill=300, live=False)
    assert len(result_of(cerebro_with(feed, walkfold.ARStrategy, {"preload": False}, window=60)).fills) > 50


def test_a_resampled_copy_of_a_live_feed_is_not_traded_in_its_backfill():
    cerebro = cerebro_with(Live(dataname=FRAME), walkfold.ARStrategy, window=20, lags=1, symbols="weeks")
    cerebro.resampledata(cerebro.datas[0], name="weeks", timeframe=bt.TimeFrame.Weeks)
    assert result_of(cerebro).fills["time"][0] > FRAME.index[250]


def test_each_symbol_has_the_threshold_of_its_own_commission():
    frames = {"cheap": FRAME, "dear": prices(300, [0.3], seed=1)}
    commissions = {"cheap": 0.0001, "dear": 0.004}
    for names in (["cheap", "dear"], ["dear", "cheap"]):
        cerebro = bt.Cerebro(stdstats=False)
        for name in names:
            cerebro.adddata(bt.feeds.PandasData(dataname=frames[name]), name=name)
            cerebro.broker.setcommission(commission=commissions[name], name=name)
        cerebro.addstrategy(walkfold.ARStrategy, window=60)
        cerebro.addanalyzer(walkfold.PnLAnalyzer)
        for name, rows in result_of(cerebro).forecasts.groupby("symbol"):
            alone = walkfold.backtest(frames[name], window=60, threshold_bps=1e4 * commissions[name])
            assert list(2 * rows["weight"]) == list(alone.forecasts["weight"])


def test_a_future_is_traded_in_whole_contracts_beside_a_stock():
    cerebro = cerebro_with(prices(300, [0.3], first=2000), walkfold.ARStrategy, window=60)
    cerebro.adddata(bt.feeds.PandasData(dataname=prices(300, [0.3], seed=1, first=3000)), name="future")
    cerebro.broker.setcommission(commission=2, margin=1500, mult=5, name="future")
    result = result_of(cerebro)
    sizes = result.fills.groupby("symbol")["size"]
    assert (sizes.get_group("future") % 1 == 0).all()
    assert (sizes.get_group("data") % 1 != 0).any()
    assert result.equity["exposure"].iloc[1:].between(0.6, 1.1).all()
    assert (result.summary.orders.refused, round(result.summary.pnl.unexplained, 2)) == (0, 0)


def test_contracts_are_cut_to_the_margin_and_one_that_is_too_large_is_named():
    def run(**options):
        cerebro = cerebro_with(path_of([4000] * 6), walkfold.WalkForwardStrategy, **scripted(20), **options)
        cerebro.broker.setcommission(commission=2, margin=30_000, mult=50)
        return result_of(cerebro)

    assert list(run(max_exposure=20).fills["size"]) == [98_000 // 30_000]
    assert "less than the lot size of 1" in run().summary.findings[0]


@pytest.mark.parametrize("scheme", [{}, {"leverage": 2}], ids=str)
def test_shorts_that_tie_up_cash_are_reversed_like_any_others(scheme):
    cerebro = cerebro_with(FRAME, walkfold.ARStrategy, window=60)
    cerebro.broker.set_shortcash(False)
    cerebro.broker.setcommission(**scheme)
    result = result_of(cerebro)
    position = result.equity["position"][1:].to_numpy()
    wanted = result.forecasts["weight"][:-1].to_numpy()
    assert list(np.sign(position)) == list(wanted)
    assert np.median(position[wanted > 0]) == pytest.approx(0.98, abs=0.02)
    assert (result.summary.orders.refused, round(result.summary.pnl.unexplained, 2)) == (0, 0)


class LongOnly(bt.Sizer):
    def _getsizing(self, comminfo, cash, data, isbuy):
        return 7 if isbuy or self.broker.getposition(data).size else 0


@pytest.mark.parametrize(
    ("sizer", "params", "sizes"),
    [
        (bt.sizers.FixedSize, {}, {-1, 1}),
        (bt.sizers.FixedSize, {"stake": 30}, {-30, 30}),
        (bt.sizers.FixedReverser, {"stake": 30}, {-30, 30}),
        (bt.sizers.FixedSizeTarget, {"stake": 30, "tranches": 3}, {-10, 10}),
        (LongOnly, {}, {0, 7}),
    ],
)
def test_a_sizer_sets_the_size_and_the_model_the_side(sizer, params, sizes):
    cerebro = cerebro_with(FRAME, walkfold.ARStrategy, window=60)
    cerebro.addsizer(sizer, **params)
    result = result_of(cerebro)
    assert set(held(result)) == sizes
    wanted = result.forecasts.set_index("time")["weight"].shift()[held(result).index]
    assert list(held(result) > 0) == list(wanted > 0)


def test_a_percent_sizer_takes_its_share_of_the_cash_that_closing_would_leave():
    class Own(walkfold.WalkForwardStrategy):
        def start(self):
            self.sizer = bt.sizers.PercentSizer(percents=10)

    frame = path_of([50] * 5 + [40] * 3, opens=[50] * 5 + [40] * 3)
    result = result_of(cerebro_with(frame, Own, **scripted(-1, -1, 1), fill="next-open"))
    assert list(held(result)) == [-200, 0.1 * (100_000 + 200 * 10) / 40]


def test_a_sizer_may_exceed_the_default_cap_but_not_one_that_is_set():
    def contracts(**options):
        cerebro = cerebro_with(path_of([4000] * 7), walkfold.WalkForwardStrategy, **scripted(1), **options)
        cerebro.broker.setcommission(commission=2, margin=10_000, mult=50)
        cerebro.addsizer(bt.sizers.FixedSize, stake=3)
        return list(held(result_of(cerebro)))

    assert (contracts(), contracts(max_exposure=5)) == ([3], [2])


def test_a_sizer_and_a_signal_that_sizes_are_refused_together():
    cerebro = cerebro_with(FRAME, walkfold.ARStrategy, signal="vol-target")
    cerebro.addsizer(bt.sizers.FixedSize, stake=10)
    with pytest.raises(walkfold.ConfigError, match='FixedSize and signal="vol-target" both set the size'):
        cerebro.run()


@pytest.mark.parametrize("other", [walkfold.PolynomialStrategy, bt.strategies.MA_CrossOver])
def test_two_strategies_on_one_feed_are_refused_by_name(other):
    cerebro = cerebro_with(FRAME, walkfold.ARStrategy, window=60)
    cerebro.addstrategy(other)
    with pytest.raises(walkfold.ConfigError, match="both trade data,") as error:
        cerebro.run()
    assert {"ARStrategy", other.__name__} < set(str(error.value).split())


def test_two_strategies_on_a_feed_each_keep_their_own_positions():
    cerebro = cerebro_with(FRAME, walkfold.ARStrategy, window=60, symbols="data", max_exposure=0.4)
    cerebro.adddata(bt.feeds.PandasData(dataname=FRAME[:200]), name="copy")
    cerebro.addstrategy(walkfold.ARStrategy, window=60, lags=1, symbols="copy", max_exposure=0.4)
    cerebro.addstrategy(bt.Strategy)
    for strategy, name in zip(cerebro.run(), ["data", "copy"], strict=False):
        result = strategy.analyzers[0].result
        assert set(result.fills["symbol"]) == {name}
        assert list(np.sign(result.equity["position"][1:])) == list(np.sign(result.forecasts["weight"][:-1]))


def test_observers_writers_and_backtraders_analyzers_work_beside_the_pnl_analyzer():
    cerebro = cerebro_with(FRAME, walkfold.ARStrategy, {"stdstats": True}, window=60)
    out = io.StringIO()
    cerebro.addobserver(bt.observers.DrawDown)
    cerebro.addanalyzer(bt.analyzers.TradeAnalyzer)
    cerebro.addwriter(bt.WriterFile, csv=True, out=out)
    [strategy] = cerebro.run()
    summary = strategy.analyzers[0].result.summary
    assert summary.trading.round_trips == strategy.analyzers[1].get_analysis().total.closed
    assert -100 * summary.performance.max_drawdown == pytest.approx(strategy.stats.drawdown.maxdrawdown[0])
    assert f"- sharpe: {summary.performance.sharpe}" in out.getvalue()


def test_a_feed_that_cannot_be_traded_is_refused_by_name():
    cerebro = cerebro_with(FRAME, walkfold.ARStrategy)
    cerebro.adddata(bt.feeds.PandasData(dataname=FRAME), name="spot").compensate(cerebro.datas[0])
    with pytest.raises(walkfold.ConfigError, match="spot compensates another feed"):
        cerebro.run()


def test_max_exposure_cuts_a_sizers_positions_in_proportion():
    cerebro = cerebro_with(FRAME, walkfold.ARStrategy, window=60, max_exposure=0.5)
    for seed in (1, 2):
        cerebro.adddata(bt.feeds.PandasData(dataname=prices(300, [0.3], seed)))
    cerebro.addsizer(bt.sizers.FixedSize, stake=900)
    result = result_of(cerebro)
    sizes = result.fills.pivot_table("size", "time", "symbol", "sum").fillna(0).cumsum().abs()
    assert (sizes.max(axis=1) / sizes.min(axis=1)).max() < 1.25
    assert result.equity["exposure"].iloc[1:].between(0.4, 0.57).all()
