"""Whole runs: the books, the timing of fills, and situations that trip up similar tools."""

from functools import partial

import empyrical
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import walkfold

from helpers import FREE, path_of, prices, scripted


def rebuilt_equity(fills, closes, cash, borrow_rate=0.0):
    """Replay fills against closes, with nothing from the package. Return the cash and the equity at each close."""
    rows = []
    equity = cash
    position = 0.0
    previous = None
    by_time = dict(list(fills.groupby("time")))
    for time, close in closes.items():
        if previous is not None and equity > 0:
            cash += min(cash + min(position, 0) * closes[previous], 0) * 0.01 * (time - previous).days / 365
        if position < 0:
            cash += position * closes[previous] * borrow_rate * (time - previous).days / 365
        if time in by_time:
            for fill in by_time[time].itertuples():
                cash -= fill.size * fill.price + fill.commission
                position += fill.size
        equity = cash + position * close
        rows.append((cash, equity))
        previous = time
    return np.array(rows)


def test_the_demo_files_balance_to_the_cent(cli):
    from arch.data import nasdaq

    assert cli("run", "demo", "--borrow-bps", 150, "--out", "out", "--no-report").status == 0
    fills = pd.read_csv("out/fills.csv", parse_dates=["time"])
    equity = pd.read_csv("out/equity.csv", parse_dates=["time"], index_col="time")
    bars = nasdaq.load()
    rebuilt = rebuilt_equity(fills, bars["Adj Close"][equity.index], 100_000, 0.015)
    assert np.abs(rebuilt - equity[["cash", "equity"]].to_numpy()).max() < 1e-6
    opens = bars["Open"][fills["time"]].to_numpy()
    assert fills["price"].to_numpy() == pytest.approx(opens * (1 + 0.0002 * np.sign(fills["size"])), rel=1e-14)
    assert fills["commission"].to_numpy() == pytest.approx(0.0001 * fills["size"].abs() * fills["price"], rel=1e-12)
    assert equity["borrow"].sum() > 1000


@given(
    seed=st.integers(0, 10_000),
    first=st.sampled_from([0.004, 3.0, 900.0, 60_000.0]),
    lot=st.sampled_from([None, 0.001, 1, 25]),
    weights=st.lists(st.sampled_from([-2, -1, -0.3, 0, 0.5, 1, 2]), min_size=1, max_size=25),
    costs=st.tuples(*[st.sampled_from([0, 3, 80])] * 3),
    wildness=st.sampled_from([0.01, 0.25]),
)
def test_the_books_balance_for_any_weights_lots_and_costs(seed, first, lot, weights, costs, wildness):
    frame = prices(first=first, seed=seed, returns=np.random.default_rng(seed).normal(0, wildness, 30))
    options = dict(zip(("commission_bps", "slippage_bps", "borrow_bps"), costs, strict=True))
    result = walkfold.backtest(
        frame.assign(adj_close=frame["close"]), lot=lot, max_exposure=2, **options, **scripted(*weights)
    )
    pnl = result.summary.pnl
    equity = result.equity
    rebuilt = rebuilt_equity(result.fills, frame["close"][equity["time"]], 100_000, options["borrow_bps"] / 1e4)
    assert np.abs(rebuilt[:, 1] - equity["equity"]).max() < 1e-4
    change = equity["equity"].iloc[-1] - 100_000
    costs = pnl.commission + pnl.slippage + pnl.borrow
    assert pnl.realised + pnl.unrealised - costs + pnl.interest == pytest.approx(change, abs=1e-4)
    assert result.trades["net"].sum() + pnl.interest == pytest.approx(change, abs=1e-4)
    assert result.summary.orders.refused == 0
    assert result.summary.orders.filled == len(result.fills) == result.fills["time"].nunique()
    if lot:
        assert result.fills["size"].to_numpy() / lot == pytest.approx(np.round(result.fills["size"] / lot), abs=1e-4)


@pytest.mark.parametrize("column", ["equity", "benchmark"])
def test_metrics_match_empyrical(demo, column):
    returns = demo.equity[column].pct_change().dropna()
    performance = demo.summary.performance if column == "equity" else demo.summary.benchmark
    by_calendar = len(returns) / (np.ptp(demo.equity["time"]).days / 365.25)
    references = {
        "total_return": empyrical.cum_returns_final,
        "cagr": partial(empyrical.cagr, annualization=by_calendar),
        "volatility": empyrical.annual_volatility,
        "sharpe": empyrical.sharpe_ratio,
        "sortino": empyrical.sortino_ratio,
        "calmar": partial(empyrical.calmar_ratio, annualization=by_calendar),
        "max_drawdown": empyrical.max_drawdown,
    }
    for name, metric in references.items():
        assert getattr(performance, name) == pytest.approx(metric(returns), rel=1e-10), name


def test_the_warm_up_is_left_out_and_holding_covers_the_same_bars(demo):
    bars = walkfold.load_bars("demo")
    assert demo.equity["time"].iloc[0] == demo.forecasts["time"].iloc[0] == bars.times[1010]
    assert demo.equity["equity"].iloc[0] == 100_000
    assert demo.summary.benchmark.total_return == pytest.approx(bars.close[-1] / bars.close[1010] - 1)


def test_the_risk_free_rate_reaches_sharpe():
    result = walkfold.backtest(prices(), window=100, risk_free=0.03)
    returns = result.equity["equity"].pct_change().dropna()
    assert result.summary.performance.sharpe == pytest.approx(empyrical.sharpe_ratio(returns, 0.03 / 252))
    assert result.summary.performance.sortino == pytest.approx(empyrical.sortino_ratio(returns, 0.03 / 252))


def test_forecast_errors_and_hit_rate_match_their_definitions(demo):
    table = demo.forecasts.dropna(subset="actual")
    errors = table["actual"] - table["forecast"]
    moved = table[table["actual"] != 0]
    forecast = demo.summary.forecast
    assert (forecast.n, len(demo.forecasts), len(moved)) == (4020, 4021, 4019)
    assert (forecast.mae, forecast.rmse) == pytest.approx((errors.abs().mean(), np.sqrt((errors**2).mean())))
    assert forecast.naive_rmse == pytest.approx(np.sqrt((table["actual"] ** 2).mean()))
    assert forecast.hit_rate == pytest.approx((moved["forecast"] * moved["actual"] > 0).mean())


def test_a_gap_cannot_refuse_an_order_and_reversals_complete():
    frame = path_of([50] * 4 + [70, 70, 40, 40], opens=[50.1] * 4 + [70.5, 69, 39, 41])
    result = walkfold.backtest(frame, **scripted(1, -1, 1, 0), **FREE)
    # 100,000 / 50, then 99,000 / 70, then 95,586 / 70... each from the close before.
    first = 100_000 // 50
    second = (100_000 + first * (70 - 70.5)) // 70
    third = (100_000 + first * (69 - 70.5) - second * (70 - 69)) // 70
    assert list(result.fills["size"].cumsum()) == [first, -second, third, 0]
    assert list(result.fills["time"]) == list(frame.index[4:])
    assert result.equity["cash"].iloc[1] == 100_000 - first * 70.5


def test_slippage_applies_to_opens_beyond_the_range_of_the_bar():
    result = walkfold.backtest(path_of([50] * 6, opens=[50] * 6), **scripted(1, -1), slippage_bps=100)
    assert list(result.fills["price"]) == pytest.approx([50.5, 49.5])


def test_borrow_is_charged_each_bar_on_the_latest_close_apart_from_commission():
    frame = path_of([100] * 5 + [90, 80, 80])
    result = walkfold.backtest(frame, **scripted(-1, -1, -1, 0), **FREE, borrow_bps=365, no_trade_band="none")
    # The short opens on Friday and is covered on Wednesday.
    assert list(result.equity["borrow"]) == pytest.approx([0, 0, 3 * 10.0, 9.0, 8.0])
    assert (result.summary.pnl.borrow, result.summary.pnl.commission) == pytest.approx((47, 0))


def test_closes_only_fill_at_the_next_close():
    closes = prices()["close"]
    result = walkfold.backtest(closes, window=100, **FREE)
    first_decision = result.forecasts.query("weight != 0")["time"].iloc[0]
    assert result.fills["time"].iloc[0] == closes.index[closes.index.get_loc(first_decision) + 1]
    assert list(result.fills["price"]) == list(closes[result.fills["time"]])
    assert np.isfinite(result.equity["equity"]).all()


@pytest.mark.parametrize("open_", [np.nan, 0.0])
def test_a_missing_or_zero_open_fills_at_that_close(open_):
    frame = path_of([50, 50, 50, 50, 51, 52])
    frame.loc[frame.index[4], "open"] = open_
    result = walkfold.backtest(frame, **scripted(1), **FREE)
    assert list(result.fills["price"]) == [51]
    assert "open" in result.summary.findings[0]


def test_an_order_on_the_last_bar_is_reported_as_pending():
    summary = walkfold.backtest(path_of([50] * 6), **scripted(1, 1, -1)).summary
    assert (summary.orders.filled, summary.orders.pending) == (1, 1)


def test_a_run_of_under_a_year_has_a_finite_sharpe():
    summary = walkfold.backtest(prices(120)).summary
    assert summary.period.bars_per_year == 252
    assert np.isfinite(summary.performance.sharpe)


def test_a_share_dearer_than_the_account_trades_in_fractions_and_closes_exactly():
    result = walkfold.backtest(prices(30, first=60_000), cash=1000, **scripted(*[1, 0.7, -0.3, -1, 0.1] * 4, 0))
    assert 0.016 < result.fills["size"].iloc[0] < 0.017
    assert result.summary.trading.open_trades == 0
    assert result.equity["cash"].iloc[-1] == result.equity["equity"].iloc[-1]


def test_a_lot_dearer_than_the_account_is_named():
    summary = walkfold.backtest(prices(30, first=60_000), cash=1000, lot=1, **scripted(1)).summary
    assert summary.orders.filled == 0
    assert "lot size of 1" in summary.findings[0]


def test_a_ruined_account_covers_its_short_and_stops_trading():
    frame = path_of([40] * 6 + [100, 100, 60, 30, 30])
    result = walkfold.backtest(frame, **scripted(-1, -1, -1, 1, 1, -1, 1), **FREE)
    summary = result.summary
    assert list(result.fills["size"]) == [-2500, 2500]
    assert summary.ruin == "2020-01-14"
    assert "Ruin" in repr(result)
    assert (result.forecasts["weight"].iloc[3:] == 0).all()
    assert summary.performance.final_equity == pytest.approx(-50_000, abs=1)
    assert summary.performance.cagr is None
    assert summary.performance.max_drawdown == pytest.approx(-1.5, abs=1e-4)


def test_a_losing_short_is_cut_back_once_exposure_is_a_tenth_past_the_cap():
    result = walkfold.backtest(path_of([100] * 5 + [104, 105, 105, 105]), **scripted(-1), **FREE)
    # Exposure is 104 / 96 = 1.083 on one bar, and 105 / 95 = 1.105 on the next.
    assert list(result.fills["size"].cumsum()) == [-1000, -(95_000 // 105)]
    assert result.fills["time"].iloc[1] == result.equity["time"].iloc[4]


def test_an_open_position_at_the_end_is_unrealised():
    frame = path_of([50, 50, 50, 50, 52, 55], opens=[50.1, 50.1, 50.1, 50.1, 51, 53])
    pnl = walkfold.backtest(frame, **scripted(1), commission_bps=10, slippage_bps=20).summary.pnl
    assert (pnl.realised, pnl.unrealised) == pytest.approx((0, 2000 * (55 - 51)))
    assert (pnl.slippage, pnl.commission) == pytest.approx((2000 * 51 * 0.002, 2000 * 51 * 1.002 * 0.001))


@pytest.mark.parametrize("model", ["ar", "arima", "poly", "trend", "naive", "mean", "sklearn.svm:SVR"])
@pytest.mark.parametrize("on", ["returns", "price"])
@pytest.mark.parametrize("price", [50, 0.1])
def test_a_constant_price_forecasts_zero_and_never_trades(model, on, price):
    result = walkfold.backtest(path_of([price] * 30, opens=[price] * 30), model=model, on=on, **FREE)
    assert (result.forecasts["forecast"] == 0).all()
    assert result.fills.empty
    assert result.summary.performance.sharpe is None
    assert result.summary.forecast.hit_rate is None
    assert result.summary.refits.failed == 0


@pytest.mark.parametrize("on", ["returns", "price"])
@pytest.mark.parametrize(
    "options",
    [
        {"model": "ar"},
        {"model": "poly", "lags": 2},
        {"model": "trend"},
        {"model": "sklearn.linear_model:Ridge"},
        {"model": "arima", "order": "1,auto,0-1", "select": "bic"},
    ],
    ids=lambda options: options["model"],
)
@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_forecasts_do_not_depend_on_the_units_of_the_price(options, on, scale):
    frame = prices(400, [0.3])
    one, other = (walkfold.backtest(f, on=on, window=300, refit=50, **options) for f in (frame, frame * scale))
    assert other.forecasts["forecast"].to_numpy() == pytest.approx(one.forecasts["forecast"], abs=1e-7)


def test_an_adjusted_close_scales_the_whole_bar():
    adjusted = prices(200)
    raw = adjusted.astype(float)
    raw.iloc[:150, :4] *= 7
    frames = (adjusted, raw.assign(adj_close=adjusted["close"]))
    one, other = (walkfold.backtest(frame, window=80, lot=1e-9) for frame in frames)
    pd.testing.assert_frame_equal(one.fills, other.fills)


@pytest.mark.parametrize(
    ("index", "first"),
    [
        (pd.bdate_range("2020-01-06", periods=60, tz="Asia/Tokyo"), pd.Timestamp("2020-01-09")),
        (pd.date_range("2021-11-06 20:00", periods=60, freq="h", tz="America/New_York"), None),
        (pd.date_range("2020-01-06 09:30", periods=60, freq="3us"), None),
    ],
)
def test_results_keep_the_original_times(index, first):
    result = walkfold.backtest(prices(60, index=index), **scripted(*[1, -1] * 30))
    assert result.equity["time"].iloc[0] == (first or index[3])
    assert list(result.fills["time"]) == list(result.forecasts["time"][1:]) == list(result.equity["time"][1:])
    assert first or list(result.equity["time"]) == list(index[3:])


def test_the_library_prints_nothing(capfd):
    walkfold.backtest(prices(150), model="arima", order="1,auto,1", on="price", refit="never", out="out")
    assert capfd.readouterr() == ("", "")


def test_progress_in_backtrader_is_reported_at_each_refit_and_then_for_every_bar():
    calls = []
    walkfold.backtest(prices(50), engine="backtrader", progress=lambda done, total: calls.append((done, total)))
    assert calls == [(34, 100), *((50 + done, 100) for done in range(1, 51))]
