"""Many symbols in one account, on calendars that differ."""

import backtrader as bt
import numpy as np
import pandas as pd
import pytest

import walkfold
from walkfold.utils import parallel

from helpers import FREE, ar_returns, close_to, path_of, prices, ragged, result_of, weights_of

QUICK = {"lags": "1-2", "window": 60}
SETTINGS = [
    {},
    {"allocation": "inverse-vol", "signal": "proportional", "borrow_bps": 500},
    {"allocation": "rank", "top": 1},
    {"allocation": "rank", "long_only": True, "max_weight": 0.4},
    {"cross_lags": "0-2", "refit": "auto", "max_order": 9000},
    {"cross_lags": 1, "model": "ensemble", "signal": "vol-target", "max_exposure": 0.5},
]


@pytest.mark.parametrize("options", SETTINGS, ids=str)
def test_the_books_balance_and_nothing_trades_on_a_stale_bar(options):
    frames = ragged(SETTINGS.index(options))
    result = walkfold.backtest(frames, **QUICK, **options)
    fills, equity = result.fills, result.equity.set_index("time")
    closes = pd.DataFrame({name: frame["close"] for name, frame in frames.items()}).ffill()
    held = fills.pivot_table("size", "time", "symbol", "sum").reindex(equity.index).fillna(0).cumsum()
    paid = (fills["size"] * fills["price"] + fills["commission"]).groupby(fills["time"]).sum()
    cash = 100_000 - (paid.reindex(equity.index, fill_value=0) + equity["borrow"] - equity["interest"]).cumsum()
    assert equity["cash"].to_numpy() == pytest.approx(cash.to_numpy(), abs=0.005)
    assert equity["equity"].to_numpy() == pytest.approx(cash + (held * closes).sum(axis=1)[equity.index], abs=0.005)
    net = sum(part.net for part in result.summary.symbols) + result.summary.pnl.interest
    assert net == pytest.approx(equity["equity"].iloc[-1] - 1e5, abs=0.005)
    assert held["ended"].iloc[-1] == pytest.approx(0, abs=1e-9)
    assert result.summary.orders.refused == 0
    for name, frame in frames.items():
        decided = result.forecasts["time"][result.forecasts["symbol"] == name]
        assert list(decided) == list(frame.index[-len(decided) :])
        traded = fills[(fills["symbol"] == name) & (fills["commission"] > 0)]
        opens = frame["open"][traded["time"]].to_numpy()
        assert traded["price"].to_numpy() == pytest.approx(opens * (1 + 2e-4 * np.sign(traded["size"])))


@pytest.mark.parametrize("options", SETTINGS, ids=str)
def test_the_future_of_any_symbol_does_not_reach_back(options):
    assert walkfold.audit(ragged(), cuts=2, **QUICK, **options).passed


def test_the_audit_of_a_portfolio_can_fail():
    audit = walkfold.audit(ragged(), cuts=1, prepare=lambda frame: frame / frame["close"].mean(), **QUICK)
    assert not audit.passed


def test_each_symbol_forecasts_as_it_would_alone():
    frames = ragged()
    together = walkfold.backtest(frames, **QUICK).forecasts
    for name, frame in frames.items():
        alone = walkfold.backtest(frame, **QUICK).forecasts["forecast"]
        assert list(together["forecast"][together["symbol"] == name]) == close_to(alone)


def test_equal_shares_follow_the_symbols_that_are_trading():
    frames = ragged()
    sizes = weights_of(walkfold.backtest(frames, threshold_bps=0, **QUICK))["whole"].abs()
    end = frames["ended"].index[-1]
    assert sizes[frames["whole"].index[100]] == pytest.approx(1 / 3)
    assert sizes[end] == sizes[end + pd.Timedelta(days=14)] == 1 / 4
    assert sizes.iloc[-1] == pytest.approx(1 / 3)


@pytest.mark.parametrize("options", SETTINGS, ids=str)
def test_weights_keep_within_the_caps_on_exposure_and_on_one_symbol(options):
    weights = weights_of(walkfold.backtest(ragged(), **QUICK, **options)).ffill(limit=9).abs()
    assert weights.sum(axis=1).max() <= options.get("max_exposure", 1) + 1e-9
    assert 0 < weights.max().max() <= options.get("max_weight", 1)


def test_inverse_volatility_holds_less_of_the_wilder_symbol():
    frames = {name: prices(returns=ar_returns(600, seed=i, sigma=0.005 * (1 + 2 * i))) for i, name in enumerate("AB")}
    weights = weights_of(walkfold.backtest(frames, allocation="inverse-vol", threshold_bps=0, **QUICK)).abs()
    assert weights["A"].mean() == pytest.approx(0.75, abs=0.03)
    assert weights.sum(axis=1).to_numpy() == pytest.approx(1)
    assert (weights["A"].diff() != 0).mean() < 0.1


def test_rank_is_long_the_best_and_short_the_worst():
    frames = {name: prices(200, [0.3], i) for i, name in enumerate("ABCDE")}
    result = walkfold.backtest(frames, allocation="rank", top=2, threshold_bps=0, **QUICK)
    places = result.forecasts.groupby("time")["traded_forecast"].rank()
    assert list(result.forecasts["weight"]) == close_to(places.map({1: -0.25, 2: -0.25, 3: 0, 4: 0.25, 5: 0.25}))
    sticky = walkfold.backtest(frames, allocation="rank", top=2, threshold_bps=30, **QUICK)
    assert len(sticky.fills) < len(result.fills)
    assert walkfold.backtest(frames, allocation="rank", model="naive").fills.empty


def test_a_series_that_ends_is_settled_at_its_last_close_and_the_benchmark_holds_equally():
    frames = {"A": path_of([10] * 4 + [11, 12]), "B": path_of([20] * 4 + [21, 22, 23, 30])}
    result = walkfold.backtest(frames, model="naive", window=3, signal=lambda outlook, rules: 1, **FREE)
    last = result.fills[result.fills["symbol"] == "A"].iloc[-1]
    assert (last["time"], last["size"], last["price"]) == (frames["A"].index[-1], -5000, 12)
    assert "A ended on 2020-01-13" in result.summary.findings[0]
    assert result.summary.benchmark.final_equity == pytest.approx((50_000 * 1.2 + 50_000 * 1.1) * 30 / 22)
    assert [round(part.net) for part in result.summary.symbols] == [10_000, 25_000]


def test_a_symbol_with_too_little_history_is_named_and_the_rest_trade():
    result = walkfold.backtest({"short": prices(30), "long": prices(200)}, start="2015-06-01", **QUICK)
    assert set(result.fills["symbol"]) == {"long"}
    assert "less history than one window: short" in " ".join(result.summary.findings)


def test_a_late_listing_joins_after_the_start():
    frames = ragged()
    first = (
        walkfold.backtest(frames, start=frames["whole"].index[90], **QUICK).forecasts.groupby("symbol")["time"].min()
    )
    assert (first["whole"], first["late"]) == (frames["whole"].index[89], frames["late"].index[62])


@pytest.mark.parametrize(
    ("other", "options", "message"),
    [
        (prices(index=pd.date_range("2015-01-05", periods=400, freq="h")), {}, "different lengths"),
        (None, {"cross_lags": 1}, "several symbols"),
        (None, {"allocation": "rank"}, "compares symbols"),
        (prices(), {"allocation": "rank", "signal": "proportional"}, "does not apply to allocation="),
        (prices(), {"top": 2}, "does not apply"),
        (prices(), {"model": "arima", "cross_lags": 1}, "does not apply"),
    ],
)
def test_what_cannot_work_is_refused(other, options, message):
    with pytest.raises(walkfold.WalkfoldError, match=message):
        walkfold.backtest({"A": prices()} | ({} if other is None else {"B": other}), **options)


@pytest.mark.parametrize("settings", [{}, {"runonce": False}, {"preload": False}], ids=str)
def test_a_plain_cerebro_gives_the_same_portfolio(settings):
    cerebro, options = bt.Cerebro(stdstats=False, **settings), {"cross_lags": 1, **QUICK}
    cerebro.broker = walkfold.Broker()
    for name, frame in ragged().items():
        cerebro.adddata(bt.feeds.PandasData(dataname=frame), name=name)
    cerebro.addstrategy(walkfold.ARStrategy, **options)
    cerebro.addanalyzer(walkfold.PnLAnalyzer)
    ours, expected = result_of(cerebro), walkfold.backtest(ragged(), **options)
    pd.testing.assert_frame_equal(ours.fills, expected.fills)
    pd.testing.assert_frame_equal(ours.equity, expected.equity)


def test_rotating_from_one_symbol_to_another_fills_both_legs_at_a_broker_that_lends_nothing():
    cerebro = bt.Cerebro(stdstats=False)
    cerebro.broker.setcash(1e6)
    for seed in range(2):
        cerebro.adddata(bt.feeds.PandasData(dataname=prices(200, [0.3], seed)))
    cerebro.addstrategy(walkfold.ARStrategy, allocation="rank", long_only=True, cash_buffer=0.05, **QUICK)
    cerebro.addanalyzer(walkfold.PnLAnalyzer)
    orders = result_of(cerebro).summary.orders
    assert orders.filled > 40
    assert orders.refused == 0


def test_other_processes_give_the_same_result(monkeypatch):
    alone = walkfold.backtest(ragged(), jobs=1, **QUICK)
    monkeypatch.setattr(parallel, "WORTH_PROCESSES", 0)
    shared = walkfold.backtest(ragged(), jobs=2, **QUICK)
    assert shared.summary == alone.summary
    pd.testing.assert_frame_equal(shared.curves, alone.curves)


def test_several_files_on_the_command_line_repeat_from_their_config(cli):
    for name, frame in ragged().items():
        frame.to_csv(f"{name}.csv")
    first = cli("run", "whole.csv", "ended.csv", "--window", 60, "--out", "out", "--json").json
    assert first["period"]["symbols"] == ["whole", "ended"]
    assert cli("run", "--config", "out/config.toml", "--json", "--no-report").json == first
    assert "attribution" in walkfold.Result.load("out").figures()


def test_symbols_that_move_together_are_not_separate_evidence_of_skill():
    frame = prices(500, [0.1])
    alone, copies = (walkfold.backtest(dict.fromkeys(names, frame), **QUICK).summary.skill for names in ("A", "ABCDE"))
    assert copies.clark_west == pytest.approx(alone.clark_west)


def test_an_order_limit_spreads_a_position_over_bars():
    result = walkfold.backtest(
        path_of([50] * 10), model="naive", window=3, signal=lambda *_: 1, max_order=30_000, **FREE
    )
    assert list(result.fills["size"]) == [600, 600, 600, 199]


def test_the_drawdown_stop_flattens_and_halts():
    closes = [50] * 5 + [60, 55, 47, 40, 70, 80]
    result = walkfold.backtest(path_of(closes), model="naive", window=3, signal=lambda *_: 1, drawdown_stop=0.2)
    assert list(result.fills["size"]) == [2000, -2000]
    assert result.fills["price"].iloc[-1] == pytest.approx(47, abs=0.02)
    assert "drawdown stop of 0.2 was reached on 2020-01-15" in result.summary.findings[0]


@pytest.mark.parametrize("order", [1, -1])
def test_a_lone_midnight_bar_beside_zoned_hours_is_explained(order):
    hours = prices(400).set_axis(pd.date_range("2024-01-02", periods=400, freq="h", tz="America/New_York"))
    with pytest.raises(walkfold.DataError, match="Every bar of B is at midnight"):
        walkfold.backtest(dict([("A", hours), ("B", hours.iloc[[24]])][::order]), window=100)
