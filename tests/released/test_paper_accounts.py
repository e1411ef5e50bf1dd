"""A paper account of any release carries on exactly as the release itself would have carried it on."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import walkfold
from walkfold import PaperAccount

from helpers import pair, prices, ragged

BARS = 300
# The release steps each account up to this bar.
LAST_EARLY_BAR = 220


def with_repeated_opens(frame):
    return frame.assign(open=frame["close"].shift())[["open", "close"]]


def every(frequency, seed=0, first="2015-01-02"):
    return prices(BARS, [0.3], seed, index=pd.date_range(first, periods=BARS, freq=frequency))


def thin(frame):
    days = pd.bdate_range("2015-01-05", periods=2 * len(frame))
    traded = np.random.default_rng(0).choice(len(days), len(frame), replace=False)
    return frame.set_axis(days[np.sort(traded)])


A = prices(BARS, [0.3])
B = prices(BARS, [0.3], 1)
CASES = {
    "plain": ({"A": A}, {"borrow_bps": 300}),
    "closes only": ({"A": A[["close"]]}, {"refit": "auto", "window": 90}),
    "repeated opens": ({"A": with_repeated_opens(A)}, {}),
    "weekly": ({"A": every("W-FRI")}, {}),
    "thin": ({"A": thin(A)}, {"signal": "vol-target"}),
    "cross lags": ({"A": A, "B": B}, {"cross_lags": 1}),
    "offsets": ({"A": A.tz_localize("Asia/Tokyo"), "B": B.tz_localize("America/New_York")}, {"cross_lags": 1}),
    "one offset": ({"A": A, "B": B.tz_localize("America/New_York")}, {"cross_lags": 1}),
    "coin": ({"A": A, "B": prices(418, index=pd.date_range(A.index[0], A.index[-1]))}, {"cross_lags": 1}),
    "months": ({"A": every("ME", 0, "1990"), "B": every("MS", 1, "1990")}, {}),
    "warming up": ({"A": every("D"), "B": B["2015-06-01":"2015-10-28"]}, {"signal": "vol-target"}),
    "pair": (pair(BARS, 5), {"model": "pairs", "window": 120, "entry": 1}),
}
THREE = {"A": A, "B": B, "C": prices(BARS, [0.3], 2)}
RELEASE_CASES = {
    "0.1.0": {"ensemble": ({"A": A}, {"model": "ensemble", "members": "ar lags=1 window=30; mean"})},
    "0.2.0": {
        "ensemble": ({"A": A}, {"model": "ensemble", "members": "ar lags=1; mean", "ahead": 3}),
        "exits": (THREE, {"model": "mean", "stop_loss": 0.02, "take_profit": 0.04, "max_hold": 25, "window": 20}),
        "held pair": (pair(BARS, 5), {"model": "pairs", "window": 120, "entry": 1, "max_hold": 2}),
        "monthly": (ragged(1, BARS), {"lags": 1, "rebalance": "monthly", "risk_free": 0.03, "impact": 0.2}),
        "own stamps": (CASES["months"][0], {"stamps": "own"}),
        "ranked pool": (THREE, {"pool": True, "features": "close:return:9:rank", "allocation": "rank"}),
        "future": ({"A": A}, {"multiplier": 50, "margin": 500, "signal": "vol-target", "volatility": "garch"}),
        "halted": ({"A": prices(BARS, seed=3)}, {"lags": 1, "threshold_bps": 0, "drawdown_stop": 0.05}),
    },
}
SCRIPT = """
import shutil
from pathlib import Path

for case in Path().iterdir():
    data, options = case / "data", eval((case / "options").read_text())
    shutil.copytree(case / "early", data)
    walkfold.PaperAccount(case / "account").step(data, config=case / "account.toml", **options)
    walkfold.PaperAccount(case / "account").result().save(case / "then", report=False)
    shutil.copytree(case / "account", case / "twin")
    shutil.copytree(case / "whole", data, dirs_exist_ok=True)
    walkfold.PaperAccount(case / "twin").step()
    walkfold.PaperAccount(case / "twin").result().save(case / "now", report=False)
"""


@pytest.fixture
def accounts(release, made_once):
    """For each case: an `account` whose data has since grown, its result `then`, and the release's result `now`."""
    return made_once(f"accounts-{release.version}", lambda root: open_accounts(release, root))


def open_accounts(release, root):
    for name, (frames, options) in (CASES | RELEASE_CASES[release.version]).items():
        times = next(iter(frames.values())).index.tz_localize(None)
        for part, last in (("early", times[LAST_EARLY_BAR]), ("whole", times[-1])):
            (root / name / part).mkdir(parents=True)
            for symbol, frame in frames.items():
                frame[frame.index.tz_localize(None) <= last].to_csv(root / name / part / f"{symbol}.csv")
        start = str(times[150].date())
        # Only 0.1.0 took an account's start from its file.
        arguments = options if release.version == "0.1.0" else options | {"start": start}
        (root / name / "options").write_text(repr(arguments))
        (root / name / "account.toml").write_text(f'start = "{start}"\nwindow = 60\n')
    release.run(SCRIPT, root)


def each_case(test):
    pairs = [(version, name) for version, cases in RELEASE_CASES.items() for name in CASES | cases]
    return pytest.mark.parametrize(("release", "name"), pairs, indirect=["release"])(test)


def assert_holds(result, folder):
    """Check that a result has every table that a release saved to a folder, though it may have more columns."""
    expected = walkfold.Result.load(folder)
    actual = walkfold.Result.load(result.save(report=False))
    assert len(expected.fills) > 2
    for name in ("forecasts", "fills", "equity", "trades", "refits", "curves", "coefficients"):
        tables = [getattr(actual, name), getattr(expected, name)]
        columns = tables[0].columns
        if "term" in columns:
            # The migration drops an option that had no effect, and so changes that member's name.
            tables = [table.assign(term=table["term"].str.removesuffix(" window=30")) for table in tables]
        if name == "equity" and len(expected.summary.symbols) > 1:
            # The releases' benchmark kept its money in a symbol that had ended.
            first_end = expected.forecasts.groupby("symbol")["time"].max().min()
            tables = [table.assign(benchmark=table["benchmark"][table["time"] <= first_end]) for table in tables]
        if "symbol" in columns:
            tables = [table.sort_values("symbol", kind="stable", ignore_index=True) for table in tables]
        current, released = tables
        if "score" in columns:
            # The releases scored a lone candidate too.
            is_lone = expected.curves.groupby(["symbol", "time"]).size().max() == 1
            released = released.drop(columns=["score", "std_error"] if is_lone else [], errors="ignore")
        pd.testing.assert_frame_equal(current[released.columns], released, rtol=1e-9, atol=1e-9)


def assert_shares_later_months(result, case):
    """The journalled dates stand. Each later month is one bar, with the forecasts that the release made of it."""
    then = walkfold.Result.load(case / "then")
    now = walkfold.Result.load(case / "now")
    assert result.equity["equity"][: len(then.equity)].tolist() == pytest.approx(then.equity["equity"].tolist())
    assert result.equity["time"][: len(then.equity)].tolist() == then.equity["time"].tolist()
    later = result.equity["time"][len(then.equity) :]
    month_ends = CASES["months"][0]["A"].index
    assert later.tolist() == month_ends[month_ends > then.equity["time"].iloc[-1]].tolist()
    for symbol in "AB":
        current = result.forecasts[result.forecasts["symbol"] == symbol]
        released = now.forecasts[now.forecasts["symbol"] == symbol]
        # The release's month end waits for the other symbol's next month to start.
        waiting = 1 if symbol == "A" else 0
        assert len(current) == len(released) + waiting
        assert current["forecast"].tolist()[: len(released)] == pytest.approx(released["forecast"].tolist())


def copy_of(case):
    shutil.copytree(case / "account", "account")
    return PaperAccount("account")


@each_case
def test_a_released_account_opens_whole_and_reading_leaves_it_alone(accounts, name):
    account = copy_of(accounts / name)
    before = account.file.read_bytes()
    assert_holds(account.result(), accounts / name / "then")
    assert account.status().equity == pytest.approx(account.result().summary.performance.final_equity)
    assert account.file.read_bytes() == before


def test_a_migration_that_fails_changes_nothing(accounts):
    account = copy_of(accounts / "plain")
    with closing(sqlite3.connect(account.file)) as connection, connection:
        connection.execute("UPDATE state SET body = substr(body, 1, 100)")
    before = account.file.read_bytes()
    for action in (account.step, account.status):
        with pytest.raises(walkfold.DataError, match="damaged"):
            action()
    assert account.file.read_bytes() == before


@pytest.mark.parametrize("release", ["0.1.0"], indirect=True)
def test_a_released_account_can_take_on_the_new_defaults(accounts):
    account = copy_of(accounts / "repeated opens")
    account.step(fill="default", accept_changes=True)
    account.step()
    used = account.result().forecasts.set_index("time")["fill_price"]
    assert list(used[A.index[LAST_EARLY_BAR + 1] :]) == pytest.approx(list(A["close"][LAST_EARLY_BAR + 1 :]))


@each_case
def test_a_released_account_carries_on_under_its_own_rules(release, accounts, name):
    account = copy_of(accounts / name)
    account.step()
    if name == "own stamps" or (name, release.version) == ("months", "0.1.0"):
        assert_shares_later_months(account.result(), accounts / name)
        return
    assert_holds(account.result(), accounts / name / "now")
    if name in ("coin", "months"):
        # One of their symbols had no bar on the day before the start, so a backtest now opens otherwise.
        return
    assert "to the cent" in str(account.diff())
    folder = account.result().save("export", report=False)
    again = walkfold.backtest(config=folder / "config.toml", until=account.result().summary.period.end)
    assert_holds(again, accounts / name / "now")


@pytest.mark.parametrize("name", ["repeated opens", "weekly", "thin", "cross lags"])
def test_the_command_that_opened_a_released_account_still_steps_it(accounts, name):
    case = accounts / name
    account = copy_of(case)
    _, options = CASES[name]
    account.step(Path(case, "data"), config=case / "account.toml", **options)
    assert_holds(account.result(), case / "now")
