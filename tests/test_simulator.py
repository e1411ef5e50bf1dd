"""On ragged data, the product's weights, fills and money are those of the reference simulator."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import walkfold

from helpers import ROOT, TOLD, weights_of
from simulator import simulate

DAYS = pd.bdate_range("2019-01-07", periods=150)
MODEL = TOLD | {"expanding": True}
FIRST_DECISION = 6
PRICES = ["open", "high", "low", "close"]


def random_bars(random):
    """Adjusted bars with gaps and wide ranges, and a `view` that lasts, ties and is sometimes missing."""
    count = len(DAYS)
    close = random.choice([8, 60, 4000]) * np.exp(random.normal(0, 0.02, count).cumsum())
    open_ = np.r_[close[0], close[:-1]] * np.exp(random.normal(0, 0.008, count))
    frame = pd.DataFrame({"open": open_, "close": close}, DAYS)
    frame["high"] = frame[["open", "close"]].max(axis=1) * (1 + random.exponential(0.006, count))
    frame["low"] = frame[["open", "close"]].min(axis=1) / (1 + random.exponential(0.006, count))
    frame["volume"] = random.uniform(4e5, 1e6, count) / close[0]
    views = random.choice([-0.0031, -0.0013, -0.00007, 0.00021, 0.0013, 0.0031, 0.0047, np.nan], count)
    changes = random.random(count) < 0.15
    frame["view"] = views[np.maximum.accumulate(np.arange(count) * changes)]
    return frame


def with_suspension(frame, random):
    first = random.integers(20, 110)
    days = frame.index[first : first + random.integers(1, 20)]
    frame.loc[days, PRICES] = frame["close"].iloc[first - 1]
    frame.loc[days, "volume"] = 0.0
    return frame


def with_split(frame, random):
    frame["raw_close"] = frame["close"] * np.where(np.arange(len(frame)) < random.integers(30, 120), 3, 1)
    return frame


def with_holidays(frame, random):
    return frame[random.random(len(frame)) > 0.08]


def with_gap(frame, random):
    first = random.integers(20, 80)
    return frame.drop(frame.index[first : first + random.integers(3, 30)])


def listed_late(frame, random):
    return frame[random.integers(1, 50) :]


def ended(frame, random):
    return frame[: random.integers(20, max(len(frame), 21))]


def without_opens(frame, random):
    return frame.drop(columns="open")


FLAWS = [with_suspension, with_split, with_holidays, with_gap, listed_late, ended, without_opens]


def random_market(random):
    frames = {}
    for name in "ABCDEF"[: random.choice([1, 2, 4, 6])]:
        frame = random_bars(random)
        for flaw in FLAWS:
            if random.random() < 0.3:
                frame = flaw(frame, random)
        # A first window without its feature would leave the symbol without a model.
        frames[name] = frame.assign(view=frame["view"].fillna(pd.Series(0.0013, frame.index[: FIRST_DECISION + 1])))
    return frames


STRATEGIES = [
    {},
    {"patience": 3},
    {"signal": "proportional", "full_weight_bps": 27, "patience": 2},
    {"signal": "vol-target", "target_vol": 0.2},
    {"signal": "vol-target", "target_vol_of": "symbol", "allocation": "inverse-vol"},
    {"signal": "proportional", "full_weight_bps": 1, "max_exposure": 40},
    {"allocation": "inverse-vol"},
    {"allocation": "rank"},
    {"allocation": "rank", "top": 2},
]
EXITS = {"stop_loss", "take_profit", "trailing_stop", "max_hold"}
CHOICES = {
    "rebalance": [4, "weekly", "monthly"],
    "no_trade_band": [0, 0.03, "none"],
    "cooldown": [0, 4, "signal"],
    "threshold_bps": [0, 15],
    "long_only": [True],
    "fill": ["next-close", "close"],
    "lot": [1e-4, 5],
    "max_exposure": [0.7, 2.5],
    "max_weight": [0.3],
    "max_order": [15_000],
    "drawdown_stop": [0.12],
    "stop_loss": [0.03],
    "take_profit": [0.05],
    "trailing_stop": [0.05],
    "max_hold": [1, 7],
    "slippage_bps": [0, 9],
    "borrow_bps": [500],
    "fee_per_unit": [0.01],
    "min_fee": [2],
    "impact": [0.2],
    "max_volume": [0.04],
    "cash_rate": [0.04],
    "multiplier": [{"A": 3}],
    "margin": [{"A": 70}],
}


def random_case(seed):
    random = np.random.default_rng(seed)
    frames = random_market(random)
    options = {"bars_per_year": 252} | STRATEGIES[random.integers(len(STRATEGIES) - 2 * (len(frames) == 1))]
    options |= {
        name: values[random.integers(len(values))] for name, values in CHOICES.items() if random.random() < 0.25
    }
    if not options.keys() & EXITS:
        options.pop("cooldown", None)
    return frames, options


def as_exported(frame):
    """Write the bars as a vendor does: as they were traded, with an adjusted close."""
    raw_over_adjusted = frame.get("raw_close", frame["close"]) / frame["close"]
    export = frame.drop(columns="raw_close", errors="ignore").assign(adj_close=frame["close"])
    for name in export.columns.intersection(PRICES):
        export[name] *= raw_over_adjusted
    return export.assign(volume=frame["volume"] / raw_over_adjusted)


def exported(frames):
    return {name: as_exported(frame) for name, frame in frames.items()}


def simulated(frames, options):
    return simulate(frames, {name: frame["view"][FIRST_DECISION:] for name, frame in frames.items()}, **options)


def simulated_like(result, frames, options):
    """Simulate the bars that a result covers, from each symbol's first fit in it."""
    frames = {name: frame[: result.summary.period.end] for name, frame in frames.items()}
    frames = {name: frame for name, frame in frames.items() if len(frame)}
    firsts = result.refits.groupby("symbol")["time"].min()
    views = {name: frames[name]["view"][first:] for name, first in firsts.items()}
    return simulate(frames, views, result.equity["time"][0], **options)


def assert_agrees(result, expected):
    weights = weights_of(result)
    np.testing.assert_allclose(
        weights, expected.weights[weights.columns].loc[weights.index].where(weights.notna()), atol=1e-9
    )
    ours, theirs = (fills.sort_values(["time", "symbol"], kind="stable") for fills in (result.fills, expected.fills))
    assert ours[["time", "symbol"]].to_numpy().tolist() == theirs[["time", "symbol"]].to_numpy().tolist()
    amounts = ["size", "price", "commission"]
    np.testing.assert_allclose(ours[amounts], theirs[amounts].astype(float), rtol=1e-7, atol=1e-6)
    np.testing.assert_allclose(result.equity["equity"], expected.equity, rtol=0, atol=0.005)
    np.testing.assert_allclose(result.equity["benchmark"], expected.benchmark, rtol=0, atol=0.005)
    np.testing.assert_allclose(result.positions, expected.positions.where(expected.equity > 0), atol=1e-7)
    for trade in result.trades.dropna(subset="exit_time").itertuples():
        closing = expected.fills[
            (expected.fills["time"] == trade.exit_time) & (expected.fills["symbol"] == trade.symbol)
        ]
        assert trade.exit_reason in set(closing["reason"])


def check_run(seed, engine):
    frames, options = random_case(seed)
    result = walkfold.backtest(exported(frames), engine=engine, **MODEL | options)
    assert_agrees(result, simulated(frames, options))
    return result


def check_sweep(seed):
    frames, options = random_case(seed)
    grid = {"no_trade_band": [0.05, "none"], "cooldown": [2, "signal"]}
    options = {"max_hold": 7} | {name: value for name, value in options.items() if name not in grid}
    found = walkfold.sweep(exported(frames), grid=grid, jobs=1, **MODEL | options)
    for band, cooldown, final_equity in found.cells[[*grid, "final_equity"]].to_numpy().tolist():
        cell = {"no_trade_band": band if band == "none" else 0.05, "cooldown": cooldown if cooldown == "signal" else 2}
        expected = simulated_like(found.best, frames, options | cell)
        assert final_equity == pytest.approx(expected.equity.iloc[-1], abs=0.005)


def check_paper(seed):
    frames, options = random_case(seed)
    # A whole series keeps the account's clock going, as a real market's other symbols do.
    frames["A"] = random_bars(np.random.default_rng([seed, 1])).fillna({"view": 0.0013})
    # An empty frame is refused, so each symbol must have listed by the first step.
    frames = {name: frame for name, frame in frames.items() if frame.index[0] <= DAYS[60]}
    account = walkfold.PaperAccount(f"account-{seed}")
    for last in DAYS[[60, 61, 90, 120, -1]]:
        known = {name: frame[:last] for name, frame in exported(frames).items()}
        account.step(known, start=str(DAYS[58].date()), **MODEL | options)
    result = account.result()
    assert_agrees(result, simulated_like(result, frames, options))


@pytest.mark.parametrize("engine", ["backtrader", "ledger"])
def test_runs_agree_with_the_reference_simulator(engine):
    first = 0 if engine == "backtrader" else 30
    results = [check_run(seed, engine) for seed in range(first, first + 30)]
    reasons = {reason for result in results for reason in result.trades["exit_reason"]}
    assert reasons >= {"signal", "stop-loss", "take-profit", "trailing-stop", "max-hold", "halt", "delisting"}


@pytest.mark.parametrize("engine", ["backtrader", "ledger"])
def test_a_ruined_account_agrees_with_the_reference_simulator(engine):
    assert check_run(191, engine).summary.ruin is not None


@pytest.mark.parametrize("seed", range(60, 64))
def test_sweeps_agree_with_the_reference_simulator(seed):
    check_sweep(seed)


@pytest.mark.parametrize("seed", range(70, 78))
def test_paper_accounts_agree_with_the_reference_simulator(seed):
    check_paper(seed)


@pytest.mark.slow
@pytest.mark.parametrize("first", range(100, 400, 100))
def test_hundreds_of_random_cases_agree_with_the_reference_simulator(first):
    for seed in range(first, first + 100):
        check_run(seed, "ledger" if seed % 2 else "backtrader")
    for seed in range(first, first + 10):
        check_sweep(seed)
        check_paper(seed)


def test_the_simulator_imports_nothing_of_the_products():
    code = "import sys, simulator; sys.exit(any(name.startswith('walkfold') for name in sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT / "tests").returncode == 0


def test_the_simulator_rebalances_four_real_stocks_as_other_libraries_do(shared):
    closes = pd.read_csv(shared / "long/multi19_adjclose_1990_2024.csv", index_col=0, parse_dates=True)
    frames = {name: closes[name]["2003-12":"2024-11-29"].to_frame("close") for name in ("AAPL", "XOM", "PFE", "T")}
    forecasts = {name: pd.Series(0.01, frame["2004":].index) for name, frame in frames.items()}
    free = {"commission_bps": 0, "slippage_bps": 0, "loan_bps": 0}
    equity = simulate(frames, forecasts, rebalance="monthly", fill="close", lot=1e-9, **free).equity
    assert equity.iloc[-1] == pytest.approx(2_040_579.40, abs=0.005)
