"""Every model meets every schedule, signal and command: the books balance, and the future leaves the past alone."""

from itertools import cycle

import numpy as np
import pandas as pd
import pytest

from helpers import ROOT, pair

MODELS = ["ar", "arima", "poly", "trend", "naive", "mean", "ensemble", "pairs", "sklearn.linear_model:Ridge"]
MODELS.append(f"{ROOT}/strategies/smoothing.py:Smoothing")
SCHEDULES = ["40", "weekly", "monthly", "quarterly", "never", "drift", "auto"]
SIGNALS = ["sign", "proportional", "vol-target"]
CASH, COMMISSION = 100_000, 0.1e-4
COSTS = ["--commission-bps", 0.1, "--slippage-bps", 0.1]
CENT = {"abs": 0.005, "rel": 0}
FUTURE = 10

pytestmark = pytest.mark.parametrize("model", MODELS, ids=lambda model: model[-9:])


@pytest.fixture
def market(model):
    frames = pair(155 if "Smoothing" in model else 95)
    return frames if model == "pairs" else {"Y": frames["Y"]}


def save(market):
    for symbol, frame in market.items():
        frame.to_csv(f"{symbol}.csv")
    return [f"{symbol}.csv" for symbol in market]


def with_another_future(market):
    """Let the last bars drift off, each symbol its own way."""
    changed = {}
    for direction, (symbol, frame) in zip((1, -1), market.items(), strict=False):
        factors = np.exp(0.02 * direction * np.r_[np.zeros(len(frame) - FUTURE), 1 : FUTURE + 1])
        changed[symbol] = frame.mul(factors, axis=0).assign(volume=frame["volume"])
    return changed


def settings(model, turn):
    """List the options for every schedule. Models and commands start at different ones, so that all of them meet."""
    turn += MODELS.index(model)
    common = ["--model", model, "--window", 60, "--folds", 2, "--json", "--on", ["returns", "price"][turn % 2]]
    options = []
    for step, signal in zip(range(len(SCHEDULES)), cycle(SIGNALS[turn % 3 :] + SIGNALS[: turn % 3])):
        schedule = ["--refit", SCHEDULES[(turn + step) % len(SCHEDULES)]]
        options.append([*common, *schedule, *COSTS, *(["--entry", 0.6] if model == "pairs" else ["--signal", signal])])
    return options


def table(folder, name):
    return pd.read_csv(f"{folder}/{name}.csv", parse_dates=["time"])


def assert_books_balance(folder, market, summary):
    """Work out every close's equity from the fills and the prices alone."""
    fills, equity = table(folder, "fills"), table(folder, "equity")
    assert fills["commission"].tolist() == pytest.approx((fills["size"].abs() * fills["price"] * COMMISSION).tolist())
    for time, reported in zip(equity["time"], equity["equity"], strict=True):
        done = fills[fills["time"] <= time]
        closes = np.array([market[symbol]["close"][time] for symbol in done["symbol"]])
        expected = CASH + (done["size"] * (closes - done["price"])).sum() - done["commission"].sum()
        expected += equity["interest"][equity["time"] <= time].sum()
        assert reported == pytest.approx(expected, **CENT)
    pnl = summary["pnl"]
    explained = pnl["realised"] + pnl["unrealised"] - pnl["commission"] - pnl["slippage"] - pnl["borrow"]
    explained += pnl["interest"]
    assert [pnl["net"], explained] == pytest.approx([equity["equity"].iloc[-1] - CASH] * 2, **CENT)


def test_a_run_balances_its_books_and_its_past_owes_nothing_to_the_future(cli, market, model):
    today, traded = market["Y"].index[-FUTURE - 1], 0
    for options in settings(model, 0):
        summary = cli("run", *save(market), *options, "--no-report", "--out", "a").json
        assert_books_balance("a", market, summary)
        assert cli("run", *save(with_another_future(market)), *options, "--no-report", "--out", "b").json
        for name, columns in [("forecasts", ["forecast", "std", "weight"]), ("fills", ["size", "price"])]:
            pasts = [table(folder, name).query("time <= @today", local_dict={"today": today}) for folder in "ab"]
            pd.testing.assert_frame_equal(*(past[["time", *columns]] for past in pasts), check_dtype=False)
        assert not table("a", "forecasts")["actual"].equals(table("b", "forecasts")["actual"])
        traded += summary["orders"]["filled"]
    assert (traded > 0) == (model != "naive")


def test_a_sweep_ends_where_the_run_does(cli, market, model):
    options = [*save(market), *settings(model, 1)[0], "--no-report"]
    assert cli("sweep", *options, "--grid", "cash=100000,5000", "--out", "sweep").json
    cells = pd.read_csv("sweep/cells.csv").set_index("cash")
    for cash in cells.index:
        summary = cli("run", *options, "--cash", cash).json
        assert cash * cells["total_return"][cash] == pytest.approx(summary["pnl"]["net"], **CENT)


def test_a_paper_account_ends_where_the_run_does(cli, market, model):
    options, start = settings(model, 2)[0], market["Y"].index[-FUTURE]
    files = save({symbol: frame[:-FUTURE] for symbol, frame in market.items()})
    assert cli("paper", "step", *files, *options, "--state", "account").json
    save(market)
    status = cli("paper", "step", "--state", "account", "--json").json
    summary = cli("run", *files, *options, "--start", start.date(), "--no-report").json
    assert status["equity"] == pytest.approx(CASH + summary["pnl"]["net"], **CENT)


def test_every_model_passes_the_audit(cli, market, model):
    assert cli("audit", *save(market), *settings(model, 3)[0], "--cuts", 1).json["passed"]


@pytest.mark.parametrize("command", [["cv"], ["compare", "--horizon", 3]], ids=["cv", "compare"])
def test_a_study_of_the_past_owes_nothing_to_the_future(cli, market, model, command):
    options = settings(model, 4)[0]
    options = options[: options.index("--refit")] if command == ["cv"] else options
    words = [*command, *save(market), *options, "--no-report", "--until", market["Y"].index[-FUTURE - 1].date()]
    if model == "pairs":
        cli(*words).refused("Pick one with --symbols" if command == ["cv"] else "forecasts a spread")
        return
    before = cli(*words).json
    save(with_another_future(market))
    assert cli(*words).json == before
