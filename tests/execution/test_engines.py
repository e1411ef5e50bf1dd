"""backtrader, the ledger of a sweep and the simulated paper broker keep the same books, whatever the account."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import walkfold

from helpers import ar_returns, pair, prices

START = "2015-03-16"


def rough(seed, bars=210, first=50.0):
    """Bars with overnight gaps, wide ranges, and thin or missing volume."""
    random = np.random.default_rng(seed)
    frame = prices(returns=ar_returns(bars, [0.3], seed, 0.015), seed=seed, first=first)
    frame["open"] *= np.exp(random.normal(0, 0.02, bars) * (random.random(bars) < 0.2))
    ends = frame[["open", "close"]]
    frame["high"] = ends.max(axis=1) * (1 + random.exponential(0.012, bars))
    frame["low"] = ends.min(axis=1) / (1 + random.exponential(0.012, bars))
    frame["volume"] = random.integers(1000, 30_000, bars) * 50 / first * (random.random(bars) > 0.05)
    return frame


def markets(seed):
    if seed % 3 == 0:
        return {"A": rough(seed)}
    holed, random = rough(seed + 100, first=20), np.random.default_rng(seed)
    kept = (random.random(210) > 0.1) & ~np.isin(np.arange(210), range(90, 125))
    kept[-1] = True
    frames = {"A": rough(seed), "holed": holed[kept], "coin": rough(seed + 200, first=9000)}
    return frames | ({"ended": rough(seed + 300)[:100], "late": rough(seed + 400)[40:]} if seed % 3 == 1 else {})


RATES = pd.Series(np.linspace(-0.5, 9, 60), pd.date_range("2014-12-01", periods=60, freq="W"), name="bill")
CHOICES = {
    "stop_loss": [0.01, 0.04, {"A": 0.02}],
    "take_profit": [0.01, 0.05],
    "trailing_stop": [0.03],
    "max_hold": [1, 4],
    "max_volume": [0.03, {"A": 0.1}],
    "impact": [0.3],
    "fee_per_unit": [0.01, {"A": 0.5, "*": 0.002}],
    "min_fee": [4],
    "multiplier": [{"A": 20}, {"A": 0.5}],
    "margin": [{"A": 30}, {"A": 900}],
    "commission_bps": [0, {"A": 8}],
    "slippage_bps": [0, {"A": 15, "*": 1}],
    "borrow_bps": [400],
    "risk_free": [0.05, RATES],
    "cash_rate": [0.01],
    "loan_bps": [0, 900],
    "lot": [{"A": 7}],
    "fill": ["next-close", "close"],
    "max_order": [20_000],
    "drawdown_stop": [0.15],
    "rebalance": [3],
    "long_only": [True],
}
SIGNALS = [
    {"patience": 2},
    {"signal": "vol-target", "target_vol": 0.3, "max_exposure": 3},
    {"signal": "proportional", "full_weight_bps": 10, "max_exposure": 4},
    {"signal": "proportional", "full_weight_bps": 0.2, "max_exposure": 60},
    {"allocation": "inverse-vol"},
]


def drawn(seed):
    random = np.random.default_rng([seed, 7])
    options = {name: values[random.integers(len(values))] for name, values in CHOICES.items() if random.random() < 0.4}
    signal = {"allocation": "rank"} if seed % 15 == 4 else SIGNALS[seed % 5]
    return {"lags": 1, "window": 40, "start": START, "adjusted": True, **signal, **options}


def assert_same_books(found, expected):
    np.testing.assert_allclose(found.equity[["cash", "equity"]], expected.equity[["cash", "equity"]], 1e-11, 0.005)
    for table, texts in (("fills", ["time", "symbol"]), ("trades", ["entry_time", "symbol", "exit_reason"])):
        ours, theirs = (getattr(run, table).sort_values(texts[:2], kind="stable") for run in (found, expected))
        assert ours[texts].to_numpy().tolist() == theirs[texts].to_numpy().tolist()
        np.testing.assert_allclose(ours.select_dtypes("number"), theirs.select_dtypes("number"), 1e-9, 0.005)
    assert found.summary.orders == expected.summary.orders
    assert found.summary.performance.sharpe == pytest.approx(expected.summary.performance.sharpe)


def check(frames, options, name):
    run = walkfold.backtest(frames, engine="backtrader", **options)
    assert abs(run.summary.pnl.unexplained) < 0.005
    [cell] = walkfold.sweep(frames, grid={"seed": [0]}, jobs=1, **options).cells.itertuples()
    assert cell.final_equity == pytest.approx(run.summary.performance.final_equity, abs=0.005)
    assert cell.fills == run.summary.orders.filled
    assert cell.sharpe == pytest.approx(run.summary.performance.sharpe or np.nan, nan_ok=True)
    account = walkfold.PaperAccount(f"account-{name}")
    for last in (60, 61, 75, 76, 140, 209):
        account.step({symbol: frame[: frames["A"].index[last]] for symbol, frame in frames.items()}, **options)
    assert_same_books(account.result(), run)
    difference = account.diff(frames)
    assert [difference.slippage, difference.missed_orders] == pytest.approx([0, 0], abs=0.005)
    return run


def test_ruined_accounts_agree_in_a_run_a_sweep_and_on_paper():
    frame = rough(3)
    frame.iloc[80:, :4] *= 5
    terms = {"model": "mean", "window": 40, "start": START, "adjusted": True, "stop_loss": 0.9, "risk_free": 0.05}
    frame.iloc[:80, :4] = frame.iloc[:80, :4].mul(np.geomspace(3, 1, 80), axis=0)
    for options in ({"max_volume": 0.5}, {"multiplier": 10, "margin": 200}):
        assert check({"A": frame}, terms | options, "-".join(options)).summary.ruin


@pytest.mark.slow
@pytest.mark.parametrize("first", [0, 30])
def test_random_accounts_agree_to_the_cent_in_a_run_a_sweep_and_on_paper(first):
    runs = [check(markets(seed), drawn(seed), seed) for seed in range(first, first + 30)]
    reasons = set().union(*(run.trades["exit_reason"] for run in runs))
    assert reasons >= {"signal", "stop-loss", "take-profit", "trailing-stop", "max-hold", "halt", "delisting"}


def assert_same_result(found, expected):
    for name in ("equity", "fills", "trades", "forecasts", "refits", "curves", "coefficients"):
        is_money = name in ("equity", "fills", "trades")
        ours, theirs = getattr(found, name), getattr(expected, name)
        pd.testing.assert_frame_equal(ours, theirs, rtol=1e-9, atol=1e-5 if is_money else 1e-12, obj=name)
    ours, theirs = (
        pd.json_normalize(run.to_dict()).iloc[0].drop(["engine", "config.engine"]) for run in (found, expected)
    )
    for name, value in theirs.items():
        if name == "symbols":
            pd.testing.assert_frame_equal(pd.DataFrame(ours[name]), pd.DataFrame(value), atol=1e-5)
        else:
            is_number = isinstance(value, float | tuple)
            assert ours[name] == (pytest.approx(value, rel=1e-7, abs=1e-5) if is_number else value), name
    assert (found.summary.engine, expected.summary.engine) == ("ledger", "backtrader")


def assert_engines_agree(data, options):
    """A small job's ledger is compiled only if it is asked for by name."""
    expected = walkfold.backtest(data, engine="backtrader", **options)
    for engine in ("ledger", "auto"):
        assert_same_result(walkfold.backtest(data, engine=engine, **options), expected)


MODELS = [
    {"lags": "1-4", "refit": 7, "refit_shift": 3},
    {"lags": "0-2", "features": "range,volume:zscore:5", "refit": "weekly", "select": "cv-1se"},
    {"lags": "1-3", "ahead": 3, "cv": "purged", "folds": 3, "refit": "monthly"},
    {"lags": "1-12", "expanding": True, "select": "bic", "start": None},
    {"lags": "1-2", "cross_lags": "0-1", "window": 60, "start": None},
    {"lags": "1-3", "cv": "random", "features": "close:return:30", "refit": "never"},
    {"lags": "1-2", "pool": True, "features": "range"},
    {"model": "poly", "lags": 1, "refit": "drift", "on": "price"},
    {
        "lags": "1-3",
        "expanding": True,
        "cv": "kfold",
        "signal": lambda outlook, rules: outlook.forecast / outlook.volatility,
    },
    {"lags": "1-2", "cross_lags": 2, "delay": 0, "features": "range", "select": "aic", "window": 45},
    {"lags": 2, "cv": "holdout", "pool": True, "ahead": 2, "start": None},
]


def check_engines(seed):
    frames, options = markets(seed), drawn(seed)
    model = MODELS[seed % len(MODELS)]
    if "signal" in model:
        options = {name: value for name, value in options.items() if name not in {*SIGNALS[seed % 5], "allocation"}}
    if len(frames) == 1:
        model = {name: value for name, value in model.items() if name not in ("cross_lags", "delay")}
    assert_engines_agree(frames, options | model)


@pytest.mark.parametrize("seed", range(22))
def test_the_ledger_gives_every_table_and_figure_that_backtrader_does(seed):
    check_engines(seed)


@pytest.mark.slow
@pytest.mark.parametrize("first", [22, 77])
def test_the_ledger_equals_backtrader_across_many_random_options(first):
    for seed in range(first, first + 55):
        check_engines(seed)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (pair(300), {"model": "pairs", "window": 120, "entry": 1, "refit": 90, "max_hold": 5, "drawdown_stop": 0.02}),
        (prices(returns=np.r_[ar_returns(80), np.zeros(90), ar_returns(80)]), {"lags": "1-2", "window": 40}),
        (prices(250, [0.3])[["close"]], {"lags": "1-3", "signal": "vol-target"}),
        (
            prices(9500, [0.2], index=pd.date_range("2021-03-01", periods=9500, freq="5min", tz="Europe/Berlin")),
            {
                "expanding": True,
                "window": 4000,
                "refit": 700,
                "lags": "1-3",
                "threshold_bps": 40,
                "signal": "vol-target",
            },
        ),
    ],
    ids=["pair", "flat stretch", "closes only", "long intraday"],
)
def test_the_ledger_equals_backtrader_for_pairs_and_for_windows_of_every_kind(data, options):
    assert_engines_agree(data, options)


def test_auto_needs_no_compiler_for_a_small_job():
    code = "import sys, walkfold; print(walkfold.backtest('demo').summary.engine, 'numba' in sys.modules)"
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
        == "ledger False\n"
    )
    long = prices(30_000, index=pd.date_range("2021", periods=30_000, freq="min"))
    assert walkfold.backtest(long, lags=1).summary.engine == "ledger"
    with pytest.raises(walkfold.ConfigError, match="needs backtrader"):
        walkfold.backtest(long, strategy=walkfold.ARStrategy, engine="ledger")


@pytest.mark.parametrize("has_opens", [True, False])
@pytest.mark.parametrize(
    "options",
    [
        {"on": "price", "lags": "0-3"},
        {"on": "price", "lags": "1-2", "ahead": 3, "features": "close:zscore:30", "select": "bic"},
        {"on": "price", "model": "poly", "lags": "1-2", "degree": "1-2", "expanding": True},
        {"model": "poly", "lags": "0-2", "degree": "1-3", "features": "close:return:5"},
        {"model": "poly", "lags": 2, "degree": "1-2", "select": "aic"},
    ],
    ids=str,
)
def test_refits_in_batches_equal_those_made_one_by_one_on_price_and_for_polynomials(monkeypatch, options, has_opens):
    monkeypatch.setattr("walkfold.validators.batch._CLOSES_PER_BATCH", 150)
    frame = prices(700, [0.2])
    data = frame if has_opens else frame[["close"]]
    together, alone = (
        walkfold.backtest(data, engine=engine, window=150, refit=9, **options) for engine in ("ledger", "auto")
    )
    for name in ("forecasts", "refits", "curves"):
        pd.testing.assert_frame_equal(getattr(together, name), getattr(alone, name), rtol=1e-7, atol=1e-10)
    pd.testing.assert_frame_equal(together.coefficients, alone.coefficients, rtol=1e-5, atol=1e-8)
