"""Weights that a user brings: a mix, a table, a function or an estimator."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import walkfold
from walkfold.errors import ConfigError, DataError, ModelError

from helpers import FREE, ROOT, assert_tables_close, cerebro_with, close_to, path_of, prices, ragged, result_of

EXACT = FREE | {"fill": "close", "lot": 1e-9, "loan_bps": 0}
TREND_RULE = f"{ROOT}/strategies/trend_rule.py:above_average"


def closes(bars=300, symbols="ABC"):
    return pd.DataFrame({name: prices(bars, seed=seed)["close"] for seed, name in enumerate(symbols)})


def equity_of(result):
    return result.equity.set_index("time")["equity"]


def by_bt(data, weights):
    import bt

    strategy = bt.Strategy("weights", [bt.algos.WeighTarget(weights), bt.algos.Rebalance()])
    backtest = bt.Backtest(strategy, data, initial_capital=100_000.0, integer_positions=False)
    backtest.run()
    return backtest.strategy.values


@pytest.mark.parametrize("engine", ["backtrader", "ledger"])
@pytest.mark.parametrize(("lowest", "highest"), [(0.0, 0.33), (-0.6, 0.7)], ids=["long", "long-short"])
def test_sparse_weights_give_the_equity_of_the_bt_library(engine, lowest, highest):
    data = closes()
    random = np.random.default_rng(0)
    dates = data.index[np.sort(random.choice(np.arange(10, 290), 25, replace=False))]
    weights = pd.DataFrame(random.uniform(lowest, highest, (25, 3)), dates, data.columns)
    weights = weights.where(random.random((25, 3)) > 0.2, 0.0)
    equity = equity_of(walkfold.backtest(data, weights=weights, engine=engine, **EXACT))
    assert equity.index[0] == dates[0]
    assert equity.to_numpy() == pytest.approx(by_bt(data, weights)[equity.index].to_numpy(), abs=0.005)


def test_a_monthly_mix_of_four_stocks_ends_where_bt_and_pandas_do(shared):
    mix = "AAPL=0.25,XOM=0.25,PFE=25%,T=0.25"
    file = shared / "long/multi19_adjclose_1990_2024.csv"
    options = {"symbols": "AAPL,XOM,PFE,T", "since": "2004-01-02", "until": "2024-11-29", "adjusted": True}
    result = walkfold.backtest(file, weights=mix, rebalance="monthly", **options, **EXACT)
    assert result.summary.performance.final_equity == pytest.approx(2_040_579.40, abs=0.005)


def test_the_volatility_managed_market_has_the_published_alpha(shared):
    daily, monthly = (
        walkfold.load_bars(next(shared.rglob(f"french_factors_{period}.csv")), values="percent", symbols="Mkt-RF")
        for period in ("daily", "monthly")
    )
    returns = pd.Series(daily.close, daily.times).pct_change().dropna()
    variances = returns.groupby(returns.index.to_period("M")).agg(lambda month: ((month - month.mean()) ** 2).sum())
    market = pd.Series(monthly.close, monthly.times.to_period("M").end_time.normalize(), name="market")[
        "1926-07":"2015"
    ]
    weights = (0.00092937 / variances).set_axis(variances.index.end_time.normalize())
    relative = walkfold.backtest(market, weights=weights, adjusted=True, **EXACT).summary.relative
    assert relative.alpha == pytest.approx(0.04898, abs=1e-4)
    assert relative.beta == pytest.approx(0.6010, abs=1e-3)
    assert relative.appraisal_ratio == pytest.approx(0.328, abs=1e-3)


def test_an_estimator_gets_the_weights_of_skfolios_own_walk_forward():
    from skfolio.model_selection import WalkForward, cross_val_predict
    from skfolio.optimization import HierarchicalRiskParity, InverseVolatility

    data = closes(400, "ABCDE")
    for estimator in (InverseVolatility(), HierarchicalRiskParity()):
        folds = cross_val_predict(estimator, data.pct_change().dropna(), cv=WalkForward(test_size=40, train_size=120))
        result = walkfold.backtest(data, weights=estimator, window=120, refit=40, **EXACT)
        targets = result.forecasts.pivot(index="time", columns="symbol", values="weight")
        for fold in folds:
            decided = data.index[data.index.get_loc(fold.observations[0]) - 1]
            assert targets.loc[decided].to_numpy() == pytest.approx(fold.weights, abs=1e-9)
        assert result.fills["time"].nunique() == len(result.refits)


def test_an_estimator_that_fails_keeps_its_earlier_weights():
    class Fragile:
        def fit(self, returns):
            if returns.index[-1].month == 6:
                raise ValueError("no solution")
            self.weights_ = np.full(returns.shape[1], 0.3)

    result = walkfold.backtest(closes(), weights=Fragile, window=50, refit="monthly")
    assert result.summary.refits.failed == 1
    assert (result.forecasts["weight"] == 0.3).all()


@pytest.mark.parametrize(
    ("stamp", "fill", "filled"),
    [
        ("2020-01-08", "next-open", ("2020-01-09", 103.5)),
        ("2020-01-08", "next-close", ("2020-01-09", 104)),
        ("2020-01-08", "close", ("2020-01-09", 103)),
        ("2020-01-11", "next-open", ("2020-01-13", 105.5)),
        ("2020-01-11", "close", ("2020-01-14", 106)),
        ("2020-01-08 20:00", "close", ("2020-01-10", 104)),
    ],
)
def test_a_row_fills_at_the_first_price_that_is_not_before_its_stamp(stamp, fill, filled):
    data = path_of(np.arange(101, 111), np.arange(101, 111) - 0.5)
    weights = pd.Series([0.5], pd.DatetimeIndex([stamp]))
    [first] = walkfold.backtest(data, weights=weights, fill=fill, **FREE).fills.itertuples()
    assert (str(first.time.date()), first.price) == filled


def test_weights_are_capped_only_on_request():
    mix = {"A": 2.0, "B": -1.0}
    for options, expected in [
        ({}, [2, -1, 0]),
        ({"max_exposure": 1.5}, [1, -0.5, 0]),
        ({"long_only": True}, [2, 0, 0]),
    ]:
        assert walkfold.backtest(closes(60), weights=mix, **options).next_orders["target"].tolist() == close_to(
            expected
        )


def test_a_mix_begins_once_all_of_its_symbols_have_listed_and_says_when_one_has_ended():
    frames = ragged()
    result = walkfold.backtest(frames, weights=pd.Series({"late": 0.5, "ended": 0.5}), rebalance="monthly")
    assert result.equity["time"][0] == frames["late"].index[0]
    assert any("weights for ended" in finding for finding in result.summary.findings)


def test_wide_and_long_files_give_the_result_of_the_frame(cli):
    data = closes(120)
    data.to_csv("prices.csv")
    weights = (data.pct_change(10) > 0)[10::5] / 4
    expected = walkfold.backtest("prices.csv", weights=weights).summary.performance.final_equity
    weights.rename(columns=str.lower).to_csv("wide.csv", sep=";", decimal=",")
    weights.stack().rename_axis(["date", "ticker"]).rename("weight").to_csv("long.csv")
    weights.map("{:.0%}".format).to_excel("percent.xlsx")
    Path("report.csv").write_text(f"sep=,\nMy weights,,,,\n{weights.assign(note='fine').to_csv()}Total,1,1,1,\n")
    for file in ("wide.csv", "long.csv", "percent.xlsx", "report.csv"):
        figures = cli("run", "prices.csv", "--weights", file, "--json", "--no-report").json
        assert figures["performance"]["final_equity"] == pytest.approx(expected, abs=0.005)


DAYS = closes(60).index


@pytest.mark.parametrize(
    ("weights", "fragments"),
    [
        ({"SPY": 0.6}, ["SPY", "A, B"]),
        (pd.DataFrame({"A": 0.5, "Z": 0.5}, DAYS), ["Z", "A, B"]),
        (pd.DataFrame({"A": 0.5}, DAYS + pd.DateOffset(years=9)), ["2024-01-05", "2015-01-05"]),
        (pd.DataFrame({"A": [np.nan, 0.5, np.nan, 0.5]}, DAYS[:4]), ["2015-01-07", "fillna(0)", "dropna"]),
        (pd.DataFrame({"A": 60.0, "B": 40.0}, DAYS), ["0.6 for 60%"]),
        (pd.DataFrame({"A": np.inf}, DAYS), ["infinite for A"]),
        (pd.DataFrame({"A": 0.5}, DAYS[-1:]), ["last bar"]),
    ],
)
def test_a_table_that_does_not_fit_the_data_is_refused_with_both_sides(weights, fragments):
    with pytest.raises(DataError) as refusal:
        walkfold.backtest(closes(60), weights=weights)
    assert all(fragment in str(refusal.value) for fragment in fragments), refusal.value


def test_times_with_a_zone_are_not_compared_with_times_without():
    hours = pd.date_range("2020-01-06 09:00", periods=80, freq="h")
    with pytest.raises(DataError, match=r"09:00:00\+00:00.*Only one has a time zone"):
        walkfold.backtest(prices(80, index=hours), weights=pd.Series(0.5, hours.tz_localize("UTC")))


@pytest.mark.parametrize("option", ["model", "signal", "features", "lags", "allocation", "strategy", "symbols"])
def test_a_frame_in_the_wrong_option_gets_a_plain_error(option):
    for command in (walkfold.backtest, walkfold.audit, walkfold.PaperAccount("account").step):
        with pytest.raises(ConfigError, match="cannot be a DataFrame"):
            command(closes(60), **{option: closes(60)})
    with pytest.raises(ConfigError, match="cannot be a DataFrame"):
        walkfold.sweep(closes(60), grid={"seed": [1, 2]}, **{option: closes(60)})


@pytest.mark.parametrize(
    "option",
    [{"lags": 2}, {"model": "poly"}, {"signal": "proportional"}, {"refit": 5}, {"ahead": 2}, {"params": "a=1"}],
    ids=str,
)
def test_an_option_that_weights_have_no_use_for_is_refused(option):
    with pytest.raises(ConfigError, match=next(iter(option))):
        walkfold.backtest(closes(60), weights={"A": 1}, **option)


@pytest.mark.parametrize(
    "function",
    [
        lambda bars: np.sign(bars["close"].pct_change().shift(-1)).fillna(0) / 3,
        lambda bars: (bars["close"] > bars["close"].mean()) / 3,
        lambda bars: (bars["close"].resample("MS").last().pct_change() > 0) / 3,
    ],
    ids=["shift", "whole column", "month dated by its start"],
)
def test_a_function_that_peeks_is_refused(function):
    with pytest.raises(ModelError, match="looks ahead"):
        walkfold.backtest(closes(), weights=function)


def test_the_trend_rule_earns_what_pandas_works_out():
    data = closes(700)
    month_ends = data.groupby(data.index.to_period("M")).tail(1)[:-1]
    is_above = (month_ends > month_ends.rolling(6).mean())[5:]
    growth = 1 + (is_above.shift() * month_ends.pct_change()[5:]).sum(axis=1) / 3
    equity = equity_of(walkfold.backtest(data, weights=TREND_RULE, params="months=6", **EXACT))
    assert equity[growth.index].to_numpy() == pytest.approx(100_000 * growth.cumprod().to_numpy(), abs=0.005)


def test_a_sweep_varies_a_functions_params():
    data = closes(700)
    sweep = walkfold.sweep(data, weights=TREND_RULE, grid={"params.months": [3, 6, 9]})
    for months, final_equity in sweep.cells[["params.months", "final_equity"]].itertuples(index=False):
        run = walkfold.backtest(data, weights=TREND_RULE, params={"months": months}, start=sweep.times[0])
        assert run.summary.performance.final_equity == pytest.approx(final_equity, abs=0.005)
    assert sweep.cells["final_equity"].is_unique


def test_a_strategy_in_a_cerebro_of_ones_own_takes_weights():
    frame = prices(200)
    weights = (frame["close"].pct_change(10) > 0)[10::5] * 0.8
    cerebro = cerebro_with(frame, walkfold.WalkForwardStrategy, weights=weights)
    cerebro.broker = walkfold.Broker()
    assert_tables_close(result_of(cerebro).equity, walkfold.backtest(frame, weights=weights).equity)
    streamed = cerebro_with(frame, walkfold.WalkForwardStrategy, {"preload": False}, weights=weights)
    with pytest.raises(ConfigError, match="preloaded"):
        streamed.run()


def test_an_audit_passes_honest_weights_and_catches_a_table_that_knew_the_next_move():
    data = closes()
    assert walkfold.audit(data, weights=TREND_RULE, params="months=3", cuts=2).passed
    assert walkfold.audit(data, weights=(data.pct_change(10) > 0) / 3, cuts=2).passed
    assert not walkfold.audit(data, weights=(data.pct_change().shift(-1) > 0) / 3, cuts=1).passed


def test_a_saved_run_opens_whole_and_repeats_from_its_own_config(no_pictures):
    closes(120).to_csv("prices.csv")
    result = walkfold.backtest("prices.csv", weights={"A": 0.6, "B": 0.4}, rebalance="monthly", out="run")
    assert str(result).startswith("A 0.6, B 0.4: a fixed mix")
    assert_tables_close(walkfold.Result.load("run").next_orders, result.next_orders)
    for config in (result.summary.config, "run/config.toml"):
        assert_tables_close(walkfold.backtest(config=config).equity, result.equity)


def test_a_paper_account_follows_a_file_of_weights_as_rows_are_added(cli):
    data = closes(60)
    rows = pd.DataFrame({"A": [0.5, 0.0], "B": [0.2, 0.9]}, data.index[[40, 50]])
    for last in (40, 45, 50, 59):
        data[: last + 1].to_csv("prices.csv")
        rows[: data.index[last]].to_csv("weights.csv")
        status = cli("paper", "step", "prices.csv", "--weights", "weights.csv", "--state", "account")
        assert status.status == 0, status.err
    run = walkfold.backtest("prices.csv", weights=rows)
    assert_tables_close(walkfold.PaperAccount("account").result().fills, run.fills)
    assert "matches its backtest" in cli("paper", "diff", "--state", "account").out


@pytest.mark.parametrize("option", ["weights", "forecasts", "universe"])
def test_a_function_of_intraday_bars_that_begin_at_midnight_trades_as_its_table_does(option):
    frame = prices(200, index=pd.date_range("2020-01-01", periods=200, freq="h"))

    def is_above_average(bars):
        return (bars["close"] > bars["close"].rolling(20).mean()).astype(float)

    others = {"weights": {"data": 1}} if option == "universe" else {}
    by_function = walkfold.backtest(frame, **{option: is_above_average}, **others)
    by_table = walkfold.backtest(frame, **{option: is_above_average(frame)}, **others)
    assert len(by_table.fills)
    assert_tables_close(by_function.fills, by_table.fills)


@pytest.mark.parametrize("engine", [None, "backtrader", "ledger"])
def test_a_position_stands_through_a_long_suspension(engine):
    data = closes()
    data.iloc[50:75, 0] = np.nan
    weights = pd.DataFrame(0.3, data.index[:1], data.columns)
    result = walkfold.backtest(data, weights=weights, engine=engine, **EXACT)
    assert len(result.fills) == 3
    held = 10_000 + 30_000 * (data.iloc[-1] / data.iloc[0]).sum()
    assert result.summary.performance.final_equity == pytest.approx(held)


@pytest.mark.parametrize("engine", [None, "backtrader", "ledger"])
def test_a_symbol_that_joins_the_universe_between_rows_gets_its_weight(engine):
    data = closes()
    members = pd.DataFrame({"symbol": list("ABC"), "start": data.index[[5, 0, 0]], "end": None})
    weights = pd.DataFrame(0.3, data.index[:1], data.columns)
    result = walkfold.backtest(data, weights=weights, universe=members, engine=engine, **EXACT)
    [purchase] = result.fills.query("symbol == 'A'").itertuples()
    assert purchase.price == data["A"].iloc[5]
    assert purchase.value == pytest.approx(0.3 * equity_of(result).iloc[5])


def test_a_function_that_fails_only_on_the_data_cut_short_is_told_so():
    def above_bar_150(bars):
        return (bars["close"] > bars["close"].iloc[150])[150:] / 3

    with pytest.raises(ModelError, match=r"(?s)IndexError.*first 146 bars.*look-ahead"):
        walkfold.backtest(closes(), weights=above_bar_150)


def long_weights():
    weights = pd.DataFrame({"A": 0.5, "B": 0.4}, DAYS[5::10])
    return weights.stack().rename_axis(["date", "symbol"]).rename("weight")


def test_a_weight_under_a_merged_date_is_refused_and_not_dropped():
    long_weights().to_excel("merged.xlsx")
    with pytest.raises(DataError, match="merged.xlsx, row 3 has values but no date"):
        walkfold.backtest(closes(60), weights="merged.xlsx")
    long_weights().to_excel("plain.xlsx", merge_cells=False)
    assert walkfold.backtest(closes(60), weights="plain.xlsx").next_orders["target"]["B"] == 0.4


def test_a_long_table_may_spell_a_symbol_in_either_case():
    table = long_weights().reset_index()
    table.loc[table.index[-1], ["symbol", "weight"]] = ["b", 0.3]
    assert walkfold.backtest(closes(60), weights=table).next_orders["target"]["B"] == 0.3


@pytest.mark.parametrize(
    ("header", "first_cell", "options"),
    [("Name,Ticker", "Acme", ""), (",member", "0", ""), ("Firm,Key", "Acme", " --columns symbol=Key")],
)
def test_a_universe_finds_its_symbols_behind_another_column(header, first_cell, options):
    Path("members.csv").write_text(f"{header},start,end\n{first_cell},B,2014-01-31,\n")
    result = walkfold.backtest(closes(60), weights="A=0.5,B=0.4", universe="members.csv" + options)
    assert set(result.fills["symbol"]) == {"B"}


def test_an_estimators_weights_by_name_may_leave_symbols_out():
    class Best:
        def fit(self, returns):
            self.weights_ = {returns.mean().idxmax(): 1.0}

    data = closes()
    result = walkfold.backtest(data, weights=Best, window=50, refit="never")
    best = data[:51].pct_change().mean().idxmax()
    assert result.next_orders["target"].to_dict() == {symbol: float(symbol == best) for symbol in data}
