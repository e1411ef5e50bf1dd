"""The built-in broker: it equals the backtest, and survives what data and disks do."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import walkfold
from walkfold import PaperAccount
from walkfold.paper.journal import Journal

from alpaca_server import FakeClock
from helpers import ROOT, Steady, pair, path_of, prices, ragged

FRAME = prices(200, [0.3])
OPTIONS = {"window": 60, "lags": 1, "start": "2015-06-01"}


def assert_same(result, expected):
    sort_keys = {"fills": ["time", "symbol"], "trades": ["symbol", "entry_time"]}
    for name in ("forecasts", "fills", "equity", "trades", "refits", "curves", "coefficients"):
        tables = [getattr(result, name), getattr(expected, name)]
        if name in sort_keys:
            tables = [table.sort_values(sort_keys[name], kind="stable", ignore_index=True) for table in tables]
        tolerance = 1e-12 if name == "forecasts" else 1e-6
        pd.testing.assert_frame_equal(*tables, rtol=1e-9, atol=tolerance, check_dtype=False)


def in_batches(frames, seed=0, **options):
    """Feed an account its bars in ten random batches, restoring it from its file for each."""
    times = pd.DatetimeIndex(sorted({time for frame in frames.values() for time in frame.index}))
    cuts = [*sorted(np.random.default_rng(seed).choice(times[len(times) // 3 :], 9)), times[-1]]
    for cut in cuts:
        so_far = {name: frame[:cut] for name, frame in frames.items() if len(frame[:cut])}
        PaperAccount("account").step(so_far, **options)
    return PaperAccount("account").result()


@pytest.mark.parametrize(
    "options",
    [
        {"model": "ar", "borrow_bps": 400},
        {"model": "ar", "refit": "auto", "window": 90, "signal": "vol-target"},
        {"model": "arima", "order": "0-1,auto,1", "on": "price", "refit": "drift"},
        {"model": "poly", "lags": 2, "signal": "proportional", "expanding": True, "max_order": 30_000},
        {"model": "trend", "on": "price", "refit": "monthly", "drawdown_stop": 0.03},
        {"model": "mean", "refit": "weekly", "cash": 900},
        {"model": "naive"},
        {"model": "ensemble", "refit": "never"},
        {"model": "sklearn.tree:ExtraTreeRegressor", "params": {"max_depth": [1, 2]}, "folds": 2},
        {"model": f"{ROOT}/strategies/smoothing.py:Smoothing"},
    ],
    ids=lambda options: options["model"][-9:],
)
def test_batches_with_restarts_give_the_backtest(options):
    options = {"window": 60, "start": "2015-06-01"} | options
    frames = {"A": FRAME[["close"]] if options["model"] == "mean" else FRAME}
    assert_same(in_batches(frames, **options), walkfold.backtest(frames, **options))


@pytest.mark.parametrize("options", [{}, {"allocation": "rank", "borrow_bps": 300}, {"cross_lags": 1}], ids=str)
def test_batches_give_the_backtest_for_portfolios_with_late_listings_holes_and_endings(options):
    frames = ragged() | {"later": prices(260, seed=9)[170:]}
    assert_same(in_batches(frames, **OPTIONS | options), walkfold.backtest(frames, **OPTIONS | options))


def test_batches_give_the_backtest_for_a_pair_on_intraday_bars():
    minutes = pd.date_range("2021-03-12 15:00", periods=600, freq="15min", tz="America/New_York")
    frames = {
        name: frame.set_axis(minutes).drop(minutes[400 + i :: 9])
        for i, (name, frame) in enumerate(pair(600, 5).items())
    }
    options = {"model": "pairs", "window": 250, "refit": 80, "entry": 1, "start": minutes[300].isoformat()}
    result = in_batches(frames, **options)
    assert_same(result, walkfold.backtest(frames, **options))
    assert len(result.fills) > 4


def test_a_new_account_trades_from_the_newest_bar_and_its_export_repeats_as_a_run(cli, no_pictures):
    FRAME[:150].to_csv("p.csv")
    first = cli("paper", "step", "p.csv", "--state", "a", "--lags", 1, "--threshold-bps", 0, "--json").json
    [position] = first["positions"]
    at_opening = (first["equity"], position["size"], position["model"], position["next_refit"])
    assert at_opening == (1e5, 0, "ar lags=1", "in 21 bars")
    assert abs(position["orders"][0]) == 100_000 // FRAME["close"].iloc[149]
    assert cli("paper", "export", "--state", "a", "--out", "early").status == 0
    FRAME.to_csv("p.csv")
    later = cli("paper", "step", "--state", "a", "--json").json
    repeated = cli("paper", "step", "p.csv", "--state", "a", "--json").json
    assert repeated["positions"][0]["size"] == later["positions"][0]["size"]
    exported = cli("paper", "export", "--state", "a", "--out", "out", "--json").json
    assert exported["config"]["window"] == 149
    assert exported["period"]["start"] == str(FRAME.index[149].date())
    assert cli("run", "--config", "out/config.toml", "--out", "again", "--no-report").status == 0
    assert_same(walkfold.Result.load("out"), walkfold.Result.load("again"))
    assert "to the cent" in cli("paper", "diff", "--state", "a").out
    assert f"Equity {later['equity']:,.2f}" in cli("paper", "status", "--state", "a").out


def test_a_files_start_is_a_backtests_and_a_new_account_starts_today(cli):
    FRAME[:180].to_csv("p.csv")
    walkfold.sweep("p.csv", grid={"lags": [1, 2]}, window=60, out="tuned", no_report=True)
    step = ["paper", "step", "--config", "tuned/best.toml", "--json", "--state"]
    opened = cli(*step, "today")
    assert (opened.json["pnl"], opened.json["positions"][0]["size"]) == (0, 0)
    assert "pass --start" in opened.err
    assert cli(*step, "replayed", "--start", "2015-06-01").json["pnl"] != 0
    FRAME.to_csv("p.csv")
    for state, first in (("today", FRAME.index[179]), ("replayed", pd.Timestamp("2015-05-29"))):
        assert cli(*step, state).status == 0
        assert list(PaperAccount(state).result().equity["time"]) == list(FRAME[first:].index)


def test_status_says_when_errors_leave_the_range_of_the_backtest():
    frame = prices(900)
    options = {"window": 100, "start": "2018-04-02"}
    returns = np.log(frame["close"]).diff().fillna(0).to_numpy()
    stormy = prices(returns=returns * np.where(np.arange(900) > 870, 4, 1))
    for name, data, expected in (("calm", frame, False), ("stormy", stormy, True)):
        [position] = PaperAccount(name).step(data, **options).positions
        table = walkfold.backtest(data, **options).forecasts.dropna()[-21:]
        assert position.error == pytest.approx(np.sqrt(np.mean((table["actual"] - table["forecast"]) ** 2)))
        assert position.errors_out_of_range is expected


def last_bar(account, *data, **options):
    return account.step(*data, **options).positions[0].last_bar


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_half_written_line_is_waited_for(encoding):
    text = FRAME[["open", "close"]].to_csv()
    Path("p.csv").write_text(text[:-15], encoding)
    assert last_bar(PaperAccount("a"), "p.csv", **OPTIONS) == str(FRAME.index[-2].date())
    Path("p.csv").write_text(text, encoding)
    PaperAccount("a").step()
    assert_same(PaperAccount("a").result(), walkfold.backtest("p.csv", **OPTIONS))


@pytest.mark.parametrize(
    ("options", "before", "after"),
    [({"calendar": "XNYS"}, "2015-11-27 17:59", "2015-11-27 18:00"), ({}, "2015-11-27 23:59", "2015-11-28")],
)
def test_a_daily_bar_is_left_until_it_has_closed_early_closes_included(options, before, after):
    frame = prices(300)[:"2015-11-27"].drop("2015-11-26")
    assert last_bar(PaperAccount("a", FakeClock(before)), frame, **OPTIONS, **options) == "2015-11-25"
    assert last_bar(PaperAccount("a", FakeClock(after)), frame) == "2015-11-27"


def test_an_intraday_bar_is_left_until_it_has_closed():
    frame = prices(100, index=pd.date_range("2021-06-01 08:00", periods=100, freq="5min", tz="UTC"))
    assert last_bar(PaperAccount("a", FakeClock("2021-06-01 16:19:59")), frame).startswith("2021-06-01 16:10")
    assert last_bar(PaperAccount("a", FakeClock("2021-06-01 16:20")), frame).startswith("2021-06-01 16:15")
    assert last_bar(PaperAccount("b", FakeClock("2021-06-01 16:21")), frame.tz_localize(None)) == "2021-06-01 16:10:00"


def test_run_sleeps_over_a_holiday_and_outlasts_an_outage():
    frame = prices(300)[:"2015-11-27"].drop("2015-11-26")
    stop = threading.Event()
    clock = FakeClock("2015-11-25 22:00")
    frame[:-1].to_csv("p.csv")
    script = [Path("p.csv").unlink, lambda: frame.to_csv("p.csv"), stop.set]
    clock.on_sleep = lambda: script.pop(0)()
    PaperAccount("a", clock).run("p.csv", calendar="XNYS", stop=stop, poll=30, **OPTIONS)
    assert clock.slept == [44 * 3600 + 1, 30, 75 * 3600 - 30]
    assert PaperAccount("a", clock).status().positions[0].last_bar == "2015-11-27"


def test_a_symbol_whose_bar_lags_is_waited_for_but_not_for_ever():
    frames = {"A": FRAME, "B": prices(200, seed=1)}
    clock = FakeClock()
    account = PaperAccount("a", clock)
    assert last_bar(account, {"A": FRAME[:151], "B": frames["B"][:150]}, **OPTIONS) == str(FRAME.index[149].date())
    behind = {"A": FRAME[:160], "B": frames["B"][:158]}
    assert last_bar(account, behind) == str(FRAME.index[157].date())
    clock.sleep(3600)
    assert last_bar(account, behind) == str(FRAME.index[159].date())
    assert "came too late" in account.step(frames).events[-1]
    gapped = frames | {"B": frames["B"].drop(FRAME.index[158:160])}
    assert_same(account.result(), walkfold.backtest(gapped, **OPTIONS))


def test_a_market_that_closes_later_loses_no_bars_holidays_included():
    zones = {"Tokyo": "Asia/Tokyo", "NewYork": "America/New_York"}
    frames = {name: prices(130, [0.3], i).tz_localize(zone) for i, (name, zone) in enumerate(zones.items())}
    frames["NewYork"] = frames["NewYork"].drop(frames["NewYork"].index[124])
    for time in pd.date_range(FRAME.index[122], FRAME.index[129] + pd.Timedelta(days=2), freq="7h"):
        PaperAccount("a", FakeClock(time)).step(frames, **OPTIONS)
    assert_same(PaperAccount("a").result(), walkfold.backtest(frames, **OPTIONS))


def test_a_suspended_symbol_delays_the_others_only_once():
    seen = []
    for day in range(150, 154):
        clock = FakeClock(FRAME.index[day] + pd.Timedelta(hours=22))
        frames = {"A": FRAME[: day + 1], "B": prices(151, seed=1)}
        seen.append(last_bar(PaperAccount("a", clock), frames, calendar="XNYS", **OPTIONS))
    assert seen == [str(FRAME.index[day].date()) for day in (150, 150, 152, 153)]


def test_the_calendar_knows_that_a_holiday_ends_the_week_or_comes_before_the_start():
    frame = FRAME[:"2015-07-02"]
    clock = FakeClock("2015-07-02 22:00")
    assert last_bar(PaperAccount("a", clock), frame, resample="1w", calendar="XNYS", lags=1) == "2015-07-02"
    assert last_bar(PaperAccount("b", clock), frame, start="2015-07-06", calendar="XNYS") == "2015-07-02"
    assert PaperAccount("c", clock).step(frame, start="2015-07-07", calendar="XNYS") is None


def test_a_finished_file_needs_no_last_line_break_and_a_files_until_is_ignored():
    Path("volume.csv").write_text(FRAME.to_csv().rstrip())
    Path("close.csv").write_text(FRAME[["close"]].round(3).to_csv(float_format="%.3f").rstrip())
    Path("c.toml").write_text('until = "2015-07"\n')
    assert last_bar(PaperAccount("a"), "volume.csv", config="c.toml") == str(FRAME.index[-1].date())
    assert last_bar(PaperAccount("b"), "close.csv") == str(FRAME.index[-2].date())
    os.utime("close.csv", (0, 0))
    assert last_bar(PaperAccount("b")) == str(FRAME.index[-1].date())


def test_a_failing_model_is_not_hidden_and_reading_needs_no_objects(cli, caplog):
    class Broken(walkfold.Predictor):
        def fit(self, sample, candidate):
            raise TypeError("oops")

    account = PaperAccount("a")
    account.step(FRAME, model=Broken, start="2015-06-01", signal=lambda *_: 1)
    assert "oops" in caplog.text
    assert account.diff().missed_orders == 0
    assert "failed with TypeError: oops" in " ".join(cli("paper", "status", "--state", "a").out.split())
    assert cli("paper", "export", "--state", "a", "--no-report", "--json").json["refits"]["failed"] == 5


def test_repeated_shuffled_and_revised_bars_leave_recorded_decisions_standing():
    account = PaperAccount("a")
    account.step(FRAME[:150], **OPTIONS)
    revised = FRAME.astype(float)
    revised.loc[FRAME.index[[140, 149]], "close"] *= 1.05
    shuffled = revised.sample(frac=1, random_state=0)
    account.step(pd.concat([FRAME[145:155], shuffled]))
    assert_same(account.result(), walkfold.backtest(FRAME, **OPTIONS))
    assert sum("was revised" in finding for finding in account.result().summary.findings) == 2
    difference = account.diff(revised)
    expected = walkfold.backtest(revised, **OPTIONS).summary.performance.final_equity
    assert difference.backtest == pytest.approx(expected)
    assert difference.data_revisions == pytest.approx(difference.paper - expected)
    assert abs(difference.data_revisions) > 100
    assert (difference.slippage, difference.missed_orders) == pytest.approx((0, 0), abs=1e-6)


@pytest.mark.parametrize("kind", ["split rewritten", "dividend in adj close", "split declared"])
def test_an_adjustment_is_no_return_and_changes_no_value(kind):
    factor = 0.98 if kind.startswith("dividend") else 0.5
    ohlc = FRAME[["open", "high", "low", "close"]]
    is_later = np.arange(200) >= 150
    quoted = ohlc.mul(np.where(is_later, factor, 1), axis=0)
    account = PaperAccount("a")
    options = {}
    # Whole shares would be of another size after the adjustment.
    in_fractions = OPTIONS | {"lot": 1e-9}
    before = account.step(FRAME[:150], **in_fractions).equity
    if kind == "split declared":
        with pytest.raises(walkfold.DataError, match="split"):
            account.step(quoted)
        source = quoted
        options = {"splits": f"{FRAME.index[150].date()}=2:1"}
    else:
        source = ohlc * factor if kind == "split rewritten" else quoted.assign(adj_close=FRAME["close"] * factor)
        assert account.step(source[:150]).equity == before
    status = account.step(source, **options)
    expected = walkfold.backtest(FRAME, **in_fractions)
    for name in ("forecasts", "fills", "equity"):
        pd.testing.assert_frame_equal(getattr(account.result(), name), getattr(expected, name), rtol=1e-7, atol=1e-6)
    assert status.positions[0].size == pytest.approx(expected.fills["size"].sum() / factor)
    assert account.diff(source).data_revisions == pytest.approx(0, abs=0.005)


def forecasts_of(result):
    return result.forecasts.set_index("time")["forecast"]


def test_changed_options_are_refused_by_name_until_accepted(cli):
    FRAME[:150].to_csv("p.csv")
    step = ["paper", "step", "p.csv", "--state", "a"]
    assert cli(*step, "--window", 60, "--lags", 1, "--start", "2015-06-01").status == 0
    FRAME.to_csv("p.csv")
    cli(*step, "--model", "mean").refused("model from ar to mean", "--accept-changes")
    cli(*step, "--cash", 5, "--accept-changes").refused("cash from", "new account")
    Path("c.toml").write_text("window = 60\n")
    cli(*step, "--config", "c.toml").refused("lags from 1 to 1-10")
    assert cli(*step, "--model", "mean", "--accept-changes").status == cli(*step).status == 0
    journalled = forecasts_of(PaperAccount("a").result())
    old = forecasts_of(walkfold.backtest("p.csv", **OPTIONS))
    new = forecasts_of(walkfold.backtest("p.csv", **OPTIONS | {"model": "mean", "lags": None}))
    assert list(journalled) == [*old[: FRAME.index[149]], *new[FRAME.index[150] :]]


def test_editing_the_users_code_is_a_change_but_its_runtime_state_is_not(monkeypatch):
    Path("s.py").write_text("calls = []\ndef mine(outlook, rules):\n    calls.append(1)\n    return 1\n")
    monkeypatch.syspath_prepend(Path.cwd())
    PaperAccount("a").step(FRAME[:150], signal="s:mine", **OPTIONS)
    PaperAccount("a").step(FRAME[:160])
    Path("s.py").write_text("def mine(outlook, rules):\n    return 0\n")
    with pytest.raises(walkfold.ConfigError, match="the code of"):
        PaperAccount("a").step(FRAME)


def test_the_drawdown_stop_holds_until_the_user_resumes(cli):
    frame = path_of([48, 49, 50, 51, 52, 60, 55, 47, 46, 50, 56, 60, 65])
    frame[:11].to_csv("p.csv")
    options = ["--model", "mean", "--window", 3, "--start", "2020-01-10", "--long-only", "--refit", "never"]
    stepped = cli("paper", "step", "p.csv", "--state", "a", *options, "--drawdown-stop", 0.2, "--json")
    assert stepped.status == cli("paper", "step", "--state", "a").status == 1
    assert "halted since 2020-01-15" in stepped.err
    halted = json.loads(stepped.out)
    assert (halted["halted"], halted["positions"][0]["size"], halted["positions"][0]["orders"]) == (True, 0, [])
    assert cli("paper", "resume", "--state", "a", "--json").json["halted"] is False
    frame.to_csv("p.csv")
    assert cli("paper", "step", "--state", "a", "--json").json["positions"][0]["size"] > 0
    cli("paper", "resume", "--state", "a").refused("nothing to resume")


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
def test_a_second_process_is_refused_and_the_first_stops_cleanly_on_a_signal(cli):
    FRAME.to_csv("p.csv")
    command = [sys.executable, "-m", "walkfold", "paper", "run", "p.csv", "--state", "a", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "equity" in process.stderr.readline()
            cli("paper", "step", "--state", "a").refused("Another process")
            assert cli("paper", "status", "--state", "a").status == 0
            assert cli("paper", "deposit", "500", "--state", "a").status == 0
        finally:
            process.send_signal(signal.SIGTERM)
        assert json.loads(process.communicate(timeout=30)[0])["equity"] == 100_500
    assert process.returncode == 0


def test_paper_run_takes_the_stop_option_of_a_pair(cli):
    for name, frame in pair(120).items():
        frame.to_csv(f"{name}.csv")
    options = ["--model", "pairs", "--hedge", "static", "--stop", 3, "--window", 50, "--replay", 1e6]
    assert cli("paper", "run", "Y.csv", "X.csv", "--state", "a", *options).status == 0
    assert PaperAccount("a").result().summary.config["stop"] == 3


def test_a_replay_paces_itself_and_resumes():
    clock = FakeClock()
    stop = threading.Event()

    def stop_at_the_tenth_sleep():
        if len(clock.slept) == 10:
            stop.set()

    clock.on_sleep = stop_at_the_tenth_sleep
    PaperAccount("a", clock).run(FRAME[:140], replay=4, stop=stop, window=60, lags=1)
    assert len(PaperAccount("a").result().equity) == 10
    PaperAccount("a", clock).run(FRAME[:140], replay=4)
    assert sum(clock.slept) == pytest.approx(70 / 4, abs=0.5)
    assert_same(PaperAccount("a").result(), walkfold.backtest(FRAME[:140], window=60, lags=1, start=FRAME.index[70]))


def test_a_full_disk_leaves_committed_data_alone(monkeypatch):
    account = PaperAccount("a")
    frame = prices(900)
    account.step(frame[:150], **OPTIONS)
    before = account.file.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(Journal, "check", lambda journal: journal.rows("PRAGMA max_page_count = 1"))
        with pytest.raises(walkfold.DataError, match="disk may be full"):
            account.step(frame)
    assert account.file.read_bytes() == before
    account.step(frame)
    assert_same(account.result(), walkfold.backtest(frame, **OPTIONS))


@pytest.mark.parametrize("damage", ["header", "page", "cut", "newer"])
def test_a_damaged_or_newer_file_is_explained_and_left_alone(cli, damage):
    FRAME.to_csv("p.csv")
    PaperAccount("a").step("p.csv", **OPTIONS)
    file = Path("a/account.sqlite")
    if damage == "newer":
        connection = sqlite3.connect(file)
        connection.execute("PRAGMA user_version = 99")
        connection.close()
    whole = file.read_bytes()
    spoilt = {"header": b"x" * 99 + whole[99:], "page": whole[:8192] + b"x" * 4096 + whole[12288:], "cut": whole[:9000]}
    content = spoilt.get(damage, whole)
    file.write_bytes(content)
    cli("paper", "step", "--state", "a").refused("newer walkfold" if damage == "newer" else "damaged")
    assert file.read_bytes() == content


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["step"], "--state DIR"),
        (["stats"], "Did you mean status"),
        (["status", "--state", "a"], "no account"),
        (["step", "demo", "--state", "a", "--calendar", "NYSX"], "unknown"),
        (["run", "demo", "--state", "a", "--broker", "alpaca", "--replay", 5], "old bars"),
    ],
)
def test_bad_commands_are_refused(cli, words, message):
    cli("paper", *words).refused(message)


def test_an_old_model_still_counts_after_many_failed_refits():
    class Tiring(Steady):
        def fit(self, sample, candidate):
            if sample.offset >= 5:
                raise ZeroDivisionError("division by zero")
            return self

    frame = prices(100)
    account = walkfold.PaperAccount("account")
    status = account.step(frame, model=Tiring, window=40, refit=1, start=frame.index[42].date())
    assert status.positions[0].refit_error
    assert not status.has_no_model


def test_an_account_remembers_an_ensembles_objects_within_the_process():
    from sklearn.linear_model import Ridge

    options = {"model": "ensemble", "members": ["ar", Ridge()], "window": 60, "start": "2015-06-01"}
    account = PaperAccount("a")
    account.step(FRAME[:120], **options)
    run = walkfold.backtest(FRAME[:130], **options)
    assert account.step(FRAME[:130]).equity == pytest.approx(run.summary.performance.final_equity, abs=0.005)


def test_params_that_do_not_parse_are_refused_by_name():
    with pytest.raises(walkfold.ConfigError, match="params.*NAME=VALUE"):
        PaperAccount("a").step(FRAME, model="ridge", params="alpha")


def test_the_status_writes_millions_of_shares_in_full():
    status = PaperAccount("a").step({"A": FRAME / 10_000}, weights={"A": 1}, lot=1)
    [order] = status.positions[0].orders
    assert order > 1e6
    assert f"{order:+,.0f}" in str(status)
