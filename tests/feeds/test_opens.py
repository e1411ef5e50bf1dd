"""Which price fills an order, in runs, sweeps, paper accounts and a Cerebro of one's own."""

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import walkfold

from helpers import FREE, bouncing, cerebro_with, prices, result_of

OPTIONS = {"lags": 1, "window": 60, "start": "2015-06-01"}
REAL = prices(260, [0.3])
# The opens are real, then repeat the close for a hundred bars, and are real again.
IS_STALE = np.isin(np.arange(260), range(120, 220))
MIXED = REAL.assign(open=REAL["open"].mask(IS_STALE, REAL["close"].shift()))
FILLS = [None, "next-open", "next-close", "close"]


def fill_prices(frame, **options):
    return walkfold.backtest(frame, **FREE, **OPTIONS | options).fills.set_index("time")["price"]


@pytest.mark.parametrize(
    ("fill", "expected"),
    [
        (None, REAL["open"]),
        ("next-open", REAL["open"]),
        ("next-close", REAL["close"]),
        ("close", REAL["close"].shift()),
    ],
)
def test_each_value_of_fill_trades_at_its_price(fill, expected):
    quotes = fill_prices(REAL, fill=fill)
    assert len(quotes) > 20
    assert list(quotes) == list(expected[quotes.index])


def test_the_signal_uses_the_forecast_of_the_return_that_it_will_hold():
    late = walkfold.backtest(REAL, fill="next-close", **OPTIONS)
    without_opens = walkfold.backtest(REAL[["close"]], fill="next-close", **OPTIONS)
    pd.testing.assert_frame_equal(late.forecasts, without_opens.forecasts)
    assert (late.forecasts["traded_forecast"] != late.forecasts["forecast"]).all()
    at_once = walkfold.backtest(REAL[["close"]], fill="close", **OPTIONS).forecasts
    assert (at_once["traded_forecast"] == at_once["forecast"]).all()


def test_opens_count_as_missing_once_past_bars_have_repeated_the_close():
    used = walkfold.backtest(MIXED, **OPTIONS).forecasts.set_index("time")["fill_price"]
    at_close = used.index[used == MIXED["close"][used.index]]
    assert list(at_close) == list(MIXED.index[137:224])
    assert (used.drop(at_close) == MIXED["open"][used.index].drop(at_close)).all()
    assert walkfold.audit(MIXED, cuts=6, **OPTIONS).passed


def test_stale_opens_are_detected_though_the_adjusted_close_was_rounded():
    frame = bouncing(260)
    frame["adj_close"] = (0.37 * frame["close"]).round(2)
    quotes = fill_prices(frame)
    assert list(quotes) == list(frame["adj_close"][quotes.index])
    account = walkfold.PaperAccount("account")
    for end in (150, 153, 260):
        account.step(frame[:end], **FREE, **OPTIONS)
    assert list(account.result().fills["price"]) == list(quotes)


@pytest.mark.parametrize(
    ("frequency", "options", "column"),
    [
        ("B", {}, "close"),
        ("B", {"fill": "next-open"}, "open"),
        ("W-FRI", {}, "close"),
        ("BME", {}, "close"),
        ("D", {}, "open"),
        ("W-MON", {}, "open"),
        ("W-SUN", {}, "open"),
        ("W-WED", {}, "open"),
        ("MS", {}, "open"),
        ("h", {}, "open"),
    ],
)
def test_only_a_market_that_shuts_needs_a_new_price_to_open_at(frequency, options, column):
    frame = bouncing(200).set_axis(pd.date_range("1990-01-01", periods=200, freq=frequency))
    quotes = fill_prices(frame, start=None, **options)
    assert list(quotes) == list(frame[column][quotes.index])


def test_a_market_that_shuts_only_at_weekends_keeps_its_opens():
    frame = bouncing(260)
    frame.loc[frame.index.day_of_week == 0, "open"] *= 1.001
    quotes = fill_prices(frame)
    assert list(quotes) == list(frame["open"][quotes.index])


@pytest.mark.parametrize("fill", FILLS)
@pytest.mark.parametrize("settings", [{}, {"runonce": False}, {"preload": False}, {"exactbars": 1}], ids=str)
def test_a_cerebro_fills_alike_and_its_feed_is_left_alone(fill, settings):
    class Watching(walkfold.ARStrategy):
        def next(self):
            assert self.data.open[0] == MIXED["open"].iloc[len(self) - 1]
            super().next()

    cerebro = cerebro_with(MIXED, Watching, settings, fill=fill, **OPTIONS)
    cerebro.broker = walkfold.Broker()
    actual = result_of(cerebro)
    expected = walkfold.backtest(MIXED, fill=fill, **OPTIONS)
    for name in ("forecasts", "fills", "equity"):
        pd.testing.assert_frame_equal(getattr(actual, name), getattr(expected, name))


def test_each_run_of_an_optimisation_has_its_own_fills_at_backtraders_own_broker():
    cerebro = bt.Cerebro(stdstats=False)
    cerebro.broker.set_slippage_perc(0.001)
    cerebro.adddata(walkfold.BarsFeed(dataname=walkfold.load_bars(REAL)))
    cerebro.optstrategy(walkfold.ARStrategy, fill=["close", "next-close", "next-open"], lags=1, window=60)
    cerebro.addanalyzer(walkfold.PnLAnalyzer)
    expected = (REAL["close"].shift(), REAL["close"], REAL["open"])
    for [run], column in zip(cerebro.run(maxcpus=1), expected, strict=True):
        result = run.analyzers[0].result
        fills = result.fills
        before_slippage = fills["price"] - fills["slippage"] / fills["size"]
        assert list(before_slippage) == pytest.approx(list(column[fills["time"]]))
        assert result.summary.pnl.unexplained == pytest.approx(0, abs=0.005)


def test_a_sweep_can_vary_the_fill_and_counts_the_cells_as_trials_on_the_same_data():
    frames = {"A": MIXED, "B": prices(260, [0.3], 1)}
    sweep = walkfold.sweep(frames, grid={"fill": FILLS}, store="store.sqlite", **OPTIONS)
    runs = [walkfold.backtest(frames, fill=fill, **OPTIONS).summary for fill in FILLS]
    assert list(sweep.cells["final_equity"]) == pytest.approx([run.performance.final_equity for run in runs], abs=0.005)
    assert sweep.cells["final_equity"].is_unique
    assert len({run.fingerprint for run in runs}) == 1
    assert walkfold.sweep(frames, grid={"seed": [1]}, store="store.sqlite", **OPTIONS).luck.trials == 5


@pytest.mark.parametrize("fill", FILLS)
def test_paper_fills_alike_from_exports_that_hold_only_the_last_few_bars(fill):
    account = walkfold.PaperAccount("account")
    account.step(MIXED[:110], fill=fill, **OPTIONS)
    for end in range(120, 261, 10):
        account.step(MIXED[end - 14 : end])
    expected = walkfold.backtest(MIXED, fill=fill, **OPTIONS)
    for name in ("forecasts", "fills"):
        pd.testing.assert_frame_equal(getattr(account.result(), name), getattr(expected, name))
    assert "to the cent" in str(account.diff(MIXED))


def test_alpaca_cannot_be_told_when_to_fill(cli):
    cli("paper", "step", "demo", "--state", "a", "--broker", "alpaca", "--fill", "close").refused("only be simulated")
