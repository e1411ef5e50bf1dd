"""Forecasts that a user brings, an allocation of their own, and the orders that follow the last close."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import walkfold
from walkfold.errors import ConfigError, ModelError

from helpers import ROOT, assert_tables_close, close_to, prices, ragged

STOCKS = f"{ROOT}/feeds/simulated.py:stocks"


def closes(bars=200):
    return pd.DataFrame({name: prices(bars, seed=seed)["close"] for seed, name in enumerate("ABCD")})


@pytest.mark.parametrize("options", [{}, {"allocation": "rank"}, {"signal": "proportional", "rebalance": 5}], ids=str)
def test_a_models_forecasts_trade_alike_when_they_are_given(options):
    frames = {name: frame for name, frame in ragged().items() if name != "holed"}
    modelled = walkfold.backtest(frames, window=60, lags=1, fill="next-open", **options)
    long_table = modelled.forecasts[["time", "symbol", "forecast"]]
    given = walkfold.backtest(frames, forecasts=long_table, fill="next-open", **options)
    assert_tables_close(given.fills, modelled.fills)
    assert given.summary.forecast.rmse == pytest.approx(modelled.summary.forecast.rmse)
    assert given.summary.refits is None


def test_skill_is_found_in_true_forecasts_and_not_in_noise():
    frame = prices(2000, [0.2])
    returns = np.log(frame["close"]).diff()
    assert walkfold.backtest(frame, forecasts=0.2 * returns).summary.skill.found
    assert not walkfold.backtest(frame, forecasts=0.2 * returns.shift(50)).summary.skill.found


def test_monthly_forecasts_stand_until_the_next_row():
    data = closes()
    forecasts = pd.DataFrame(np.tile([0.02, 0.01, -0.01, -0.02], (8, 1)), data.index[::25], data.columns)
    result = walkfold.backtest(data, forecasts=forecasts, ahead=21, allocation="rank")
    weights = result.forecasts.pivot(index="time", columns="symbol", values="weight")
    assert (weights == [0.5, 0, 0, -0.5]).all(axis=None)
    assert result.forecasts["forecast"].count() == forecasts.size


def test_the_report_of_given_forecasts_has_no_part_on_refits(no_pictures):
    result = walkfold.backtest(closes(), forecasts=lambda bars: bars["close"].pct_change(5) / 10, out="run")
    page = Path("run/report.html").read_text()
    assert "The forecasts" in page
    assert "What mattered" not in page
    assert_tables_close(walkfold.Result.load("run").forecasts, result.forecasts, check_dtype=False)


def test_an_allocation_sees_the_past_on_each_rebalance_date():
    frames = {name: frame.assign(size=frame["volume"] / 7) for name, frame in ragged().items()}
    views = []

    def equal_parts(view):
        views.append((view, view.returns, view.columns))
        return pd.Series(0.2, view.forecasts.index)

    result = walkfold.backtest(frames, model="mean", window=40, allocation=equal_parts, rebalance="monthly")
    table = pd.DataFrame({name: frame["close"] for name, frame in frames.items()}).ffill()
    forecasts = result.forecasts.set_index(["time", "symbol"])["traded_forecast"]
    assert {view.time.to_period("M") for view, _, _ in views} == set(result.equity["time"].dt.to_period("M"))
    for view, returns, columns in views:
        expected = table[view.forecasts.index][: view.time].pct_change(fill_method=None)[-40:]
        assert_tables_close(returns, expected, check_freq=False, check_index_type=False)
        assert view.forecasts["whole"] == pytest.approx(forecasts[view.time, "whole"])
        assert columns["size"].tolist() == close_to(frames[name]["size"].asof(view.time) for name in columns.index)
    assert views[0][0].weights.tolist() == [0, 0]
    assert views[1][0].weights["whole"] == 0.2
    assert "ended" not in views[-1][0].forecasts


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda view: view.missing, "AttributeError"),
        (lambda view: [0.5, 0.5], "returned a list"),
        (lambda view: {"Z": 1}, "Z"),
        (lambda view: {"A": np.inf}, "infinite"),
    ],
)
def test_an_allocation_that_fails_is_named_with_its_date(function, cause):
    with pytest.raises(ModelError, match=f"failed on 2015-03-.*{cause}"):
        walkfold.backtest(closes(), model="naive", window=50, allocation=function)


def test_a_signal_does_not_apply_beside_an_allocation_of_ones_own():
    with pytest.raises(ConfigError, match="signal.*does not apply"):
        walkfold.backtest(closes(), allocation=lambda view: {}, signal="proportional")


def test_the_sector_neutral_example_is_neutral_in_each_sector():
    allocation = f"{ROOT}/strategies/sector_neutral.py:sector_neutral"
    result = walkfold.backtest(STOCKS, lags=1, refit="never", allocation=allocation, rebalance="monthly")
    targets = result.forecasts.pivot(index="time", columns="symbol", values="weight")
    by_sector = targets.T.groupby(np.arange(12) % 3).sum()
    assert by_sector.to_numpy() == pytest.approx(0, abs=1e-12)
    assert targets.abs().sum(axis=1).to_numpy() == pytest.approx(1)


@pytest.mark.parametrize("form", ["file", "series", "dated"])
def test_sectors_may_come_from_an_input(form):
    sectors = pd.Series({"A": "banks", "B": "banks", "C": "energy", "D": "energy"}, name="sector")
    sectors.rename_axis("ticker").to_csv("sectors.csv")
    dated = pd.DataFrame({"date": ["2014-12-31"] * 4 + ["2015-06-13"], "symbol": [*"ABCD", "A"]})
    inputs = {"file": "sectors.csv", "series": sectors, "dated": dated.assign(sector=[*sectors, "mines"])}[form]
    seen = {}

    def watch(view):
        seen[view.time] = view.columns["sector"].to_dict()
        return {}

    options = {"model": "naive", "window": 50, "allocation": watch, "inputs": inputs}
    walkfold.backtest(closes(), **options)
    assert seen[pd.Timestamp("2015-06-12")] == sectors.to_dict()
    assert seen[pd.Timestamp("2015-06-15")]["A"] == ("mines" if form == "dated" else "banks")
    assert walkfold.audit(closes(), cuts=1, **options).passed


def test_the_mean_variance_example_finds_the_optimum_that_cvxpy_does():
    import cvxpy
    from sklearn.covariance import ledoit_wolf

    data = closes(130)
    forecasts = pd.DataFrame([[6e-4, 3e-4, -2e-4, 5e-4]] * 10, data.index[120:], data.columns)
    allocation = f"{ROOT}/strategies/mean_variance.py:mean_variance"
    result = walkfold.backtest(data, forecasts=forecasts, allocation=allocation, window=100)
    covariance, _ = ledoit_wolf(data.pct_change()[-100:])
    weights = cvxpy.Variable(4, nonneg=True)
    utility = forecasts.iloc[0].to_numpy() @ weights - 5 * cvxpy.quad_form(weights, covariance)
    cvxpy.Problem(cvxpy.Maximize(1e4 * utility), [cvxpy.sum(weights) <= 1]).solve("CLARABEL")
    assert result.next_orders["target"].to_numpy() == pytest.approx(weights.value, abs=1e-4)


@pytest.mark.parametrize("engine", ["backtrader", "ledger"])
def test_the_next_orders_are_those_that_fill_on_the_next_bar(engine):
    frames = ragged()
    options = {"window": 60, "lags": 1, "signal": "proportional", "engine": engine}
    last, following = frames["whole"].index[-2:]
    earlier = walkfold.backtest({name: frame[:last] for name, frame in frames.items()}, **options)
    whole = walkfold.backtest(frames, **options)
    orders = earlier.next_orders
    filled = whole.fills[whole.fills["time"] == following].set_index("symbol")["size"]
    assert len(filled) > 1
    assert orders["size"].tolist() == filled.reindex(orders.index, fill_value=0).tolist()
    assert orders["held"].tolist() == close_to(whole.positions.loc[last])
    decided = whole.forecasts.set_index(["time", "symbol"]).loc[(last, "whole")]
    assert orders.loc["whole", ["forecast", "target"]].tolist() == close_to(decided[["traded_forecast", "weight"]])
    assert orders.loc["ended"].tolist() == close_to([np.nan, 0, 0, 0])
    assert "Next orders" in str(earlier)


def test_forecasts_that_are_stamped_apart_within_a_day_all_count():
    data = closes()
    wide = pd.DataFrame(np.random.default_rng(0).normal(0, 0.01, (30, 4)), data.index[:30], data.columns)
    wide.iloc[0, 0] = np.nan
    long = wide.rename_axis("time").melt(var_name="symbol", value_name="forecast", ignore_index=False).reset_index()
    long["time"] += pd.to_timedelta(long["symbol"].map({"A": 9, "B": 10, "C": 11, "D": 12}), "h")
    long.loc[len(long)] = [pd.Timestamp("2014-06-02"), "A", 0.5]
    forecasts = walkfold.backtest(data, forecasts=long).forecasts
    used = forecasts.pivot(index="time", columns="symbol", values="forecast")
    np.testing.assert_array_equal(used[:30], wide)


def test_forecasts_on_dates_of_each_symbols_own_are_said_to_be_cut_short():
    data = closes()
    staggered = pd.DataFrame({symbol: data[symbol][day::21] / 1e4 for day, symbol in enumerate(data)})

    def findings(forecasts):
        return " ".join(walkfold.backtest(data, forecasts=forecasts, ahead=21).summary.findings)

    assert "30 of the 40 forecasts stood for under half" in findings(staggered)
    assert "stood for under half" not in findings(staggered.ffill())


def test_a_forecast_from_before_the_data_is_neither_traded_nor_scored():
    data = closes()
    forecasts = pd.DataFrame(0.01, data.index[::21], data.columns)
    result = walkfold.backtest(data[10:], forecasts=forecasts)
    assert result.forecasts.dropna(subset="forecast")["time"].unique().tolist() == forecasts.index[1:].tolist()
    assert result.fills["time"][0] == data.index[22]


def test_an_allocation_names_symbols_as_a_table_may():
    data = closes().set_axis([10001, "B", "C", "D"], axis=1)
    weights = pd.Series({10001: 0.5, "b": 0.25, "C": None}, dtype="Float64")
    result = walkfold.backtest(data, model="naive", window=50, allocation=lambda view: weights)
    assert result.next_orders["target"].to_dict() == {"10001": 0.5, "B": 0.25, "C": 0, "D": 0}
