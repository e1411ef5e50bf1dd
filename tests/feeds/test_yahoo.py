"""The installed yfinance runs as it is, down to its HTTP layer, where a stand-in for Yahoo answers."""

import sys
import threading
from pathlib import Path

import pandas as pd
import pytest
import yfinance
from yfinance._http import requests
from yfinance.exceptions import YFRateLimitError

import walkfold
from walkfold.feeds.downloading import yahoo

from helpers import prices
from yahoo_server import DELISTED, SERVER_ERROR, ZONE, at, on_yahoo


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    return on_yahoo(monkeypatch, tmp_path)


def days_asked(request):
    return (request["period2"] - request["period1"]) / 86_400


def test_daily_bars_come_adjusted_on_their_local_dates(server, cli):
    bars = walkfold.load_bars("yahoo:spy")
    assert bars.symbol == "SPY"
    assert list(bars.times) == list(pd.bdate_range(end="2024-03-08", periods=60))
    assert bars.open == pytest.approx(0.9 * server.bars["open"].to_numpy())
    assert list(bars.raw_close) == list(server.bars["close"])
    assert cli("run", "yahoo:SPY", "--json", "--no-report").json["config"]["data"] == "yahoo:SPY"
    assert yfinance.config.debug.hide_exceptions


@pytest.mark.parametrize(("now", "last"), [("11:00", 7), ("16:05", 7), ("16:30", 8)])
def test_todays_bar_counts_only_once_the_session_has_shut(server, now, last):
    server.now = at(f"2024-03-08 {now}")
    assert walkfold.load_bars("yahoo:SPY").times[-1].day == last


def test_a_futures_zone_does_not_say_when_its_day_closes(server):
    assert [walkfold.load_bars(f"yahoo:{ticker}").utc_offset for ticker in ("SPY", "ES=F")] == [-5, None]


def test_an_unfinished_week_is_dropped(server):
    server.bars = server.bars[server.bars.index.day_of_week == 0]
    server.now = at("2024-03-06 17:00")
    server.session = "2024-03-06"
    assert walkfold.load_bars("yahoo:SPY", interval="1wk").times[-1] == pd.Timestamp("2024-02-26")


def test_minute_bars_come_in_requests_that_yahoo_allows(server):
    days = pd.bdate_range("2024-02-20", "2024-03-08")
    index = pd.DatetimeIndex([at(f"{day.date()} 10:0{minute}") for day in days for minute in range(5)])
    server.bars = prices(len(index), index=index)
    server.now = at("2024-03-08 10:04:30")
    bars = walkfold.load_bars("yahoo:SPY", interval="1m")
    assert list(bars.times) == list(index[:-1])
    assert max(days_asked(request) for request in server.requests if request["interval"] == "1m") <= 8
    assert server.now.timestamp() - server.requests[0]["period1"] < 30 * 86_400


def test_the_cache_serves_while_fresh_and_is_then_replaced_whole(server):
    first = walkfold.load_bars("yahoo:SPY")
    server.factor = 0.8
    assert walkfold.load_bars("yahoo:SPY").fingerprint == first.fingerprint
    server.now += pd.Timedelta(hours=2)
    assert walkfold.load_bars("yahoo:SPY").factor == pytest.approx(0.8)
    assert len(server.requests) == 2
    [file] = Path("cache/yahoo").iterdir()
    file.write_bytes(b"damaged")
    assert len(walkfold.load_bars("yahoo:SPY")) == 60


def test_without_a_network_old_bars_are_used_only_when_asked_for(server):
    walkfold.load_bars("yahoo:SPY")
    server.now = at("2024-03-20")
    server.failure = requests.exceptions.ConnectionError("Could not resolve host")
    with pytest.raises(yahoo.NoNetwork, match="until=.2024-03-07"):
        walkfold.load_bars("yahoo:SPY")
    assert len(walkfold.load_bars("yahoo:SPY", until="2024-03-07")) == 59


@pytest.mark.parametrize(
    ("ticker", "failure", "kind", "words"),
    [
        ("NOPE", None, yahoo.UnknownTicker, "no such ticker"),
        ("SPY", YFRateLimitError(), yahoo.RateLimited, "rate limit"),
        ("SPY", requests.exceptions.ConnectionError("refused"), yahoo.NoNetwork, "cannot be reached"),
        ("SPY", requests.exceptions.Timeout("timed out"), yahoo.NoNetwork, "cannot be reached"),
        ("../x?y", None, walkfold.ConfigError, "not a ticker"),
    ],
)
def test_each_kind_of_failed_download_has_its_own_error(server, cli, ticker, failure, kind, words):
    server.failure = failure
    with pytest.raises(kind):
        walkfold.load_bars(f"yahoo:{ticker}")
    cli("run", f"yahoo:{ticker}").refused(words)


def test_without_yfinance_the_install_command_is_given(monkeypatch, cli):
    monkeypatch.setitem(sys.modules, "yfinance", None)
    cli("inspect", "yahoo:SPY").refused('pip install ".[yahoo]"')


def test_intraday_bars_are_adjusted_for_dividends(server):
    index = pd.DatetimeIndex([at(f"2024-03-0{day} {hour}:30") for day in (5, 6, 7, 8) for hour in range(9, 16)])
    server.bars = prices(28, index=index)
    server.factor = 0.98
    server.ex_date = "2024-03-07"
    bars = walkfold.load_bars("yahoo:SPY", interval="1h")
    assert bars.close == pytest.approx((server.bars["close"] * ([0.98] * 14 + [1] * 14)).to_numpy())
    assert bars.raw_close == pytest.approx(server.bars["close"].to_numpy())


def set_evening(server, day):
    server.now = at(f"2024-{day} 17:00")
    server.session = f"2024-{day}"


def step_on(server, account, day, data=None, **options):
    set_evening(server, day)
    return account.step(data, **options)


def test_a_delisted_ticker_is_settled_and_the_others_trade_on(server, cli):
    server.listed = {"A", "B"}
    account = walkfold.PaperAccount("a")
    options = {"model": "mean", "window": 20, "refit": 1, "threshold_bps": 0, "start": "2024-02-20"}
    held = step_on(server, account, "02-27", "yahoo:A,B", **options).positions[1]
    assert held.size
    server.listed.remove("B")
    for day in ("02-28", "02-29", "03-01"):
        assert step_on(server, account, day).positions[1].size == held.size
    status = step_on(server, account, "03-04")
    assert [position.last_bar for position in status.positions] == ["2024-03-04", "2024-02-27"]
    assert (status.positions[1].size, status.positions[1].overdue_bars) == (0, None)
    assert status.cash + status.positions[0].value == pytest.approx(status.equity)
    assert any("B" in event and "settled" in event for event in status.events)
    frames = {"A": server.bars[:"2024-03-04"], "B": server.bars_of("B")[:"2024-02-27"]}
    frames = {name: frame.assign(adj_close=0.9 * frame["close"]) for name, frame in frames.items()}
    expected = walkfold.backtest(frames, **options)
    assert status.equity == pytest.approx(expected.summary.performance.final_equity, abs=0.005)
    assert "delisting" in list(account.result().trades["exit_reason"])
    assert account.diff().missed_orders == pytest.approx(0, abs=0.005)
    assert step_on(server, account, "03-05", threshold_bps=1, accept_changes=True).positions[0].last_bar == "2024-03-05"
    server.listed.add("B")
    assert step_on(server, account, "03-06").positions[1].last_bar == "2024-03-06"
    cli("paper", "step", "yahoo:A,C", "--state", "b").refused("no such ticker")


def test_when_one_leg_of_a_pair_is_delisted_the_other_is_closed(server):
    server.listed = {"A", "B"}
    account = walkfold.PaperAccount("a")
    options = {
        "model": "pairs",
        "hedge": "static",
        "window": 20,
        "entry": 0.02,
        "exit": 0.01,
        "stop": 99,
        "start": "2024-02-20",
    }
    assert all(position.size for position in step_on(server, account, "02-27", "yahoo:A,B", **options).positions)
    server.listed.remove("B")
    for day in ("02-28", "02-29", "03-01", "03-04", "03-05"):
        status = step_on(server, account, day)
    assert [(position.size, position.orders) for position in status.positions] == [(0, []), (0, [])]
    assert abs(account.result().summary.pnl.unexplained) < 0.005


def run_for(server, monkeypatch, hours, each_sleep=lambda: None):
    """Run a paper account for some simulated hours, and return the seconds of each of its sleeps."""
    stop = threading.Event()
    end = server.now + pd.Timedelta(hours=hours)
    slept = []

    def sleep(_, seconds, unless):
        slept.append(seconds)
        server.now += pd.Timedelta(seconds=seconds)
        each_sleep()
        if server.now >= end:
            stop.set()

    monkeypatch.setattr(walkfold.Clock, "sleep", sleep)
    walkfold.PaperAccount("a").run("yahoo:SPY", window=20, stop=stop)
    return slept


def test_a_late_bar_is_asked_for_less_and_less_often_and_without_its_history(server, monkeypatch):
    server.bars = server.bars[:-1]
    set_evening(server, "03-07")
    slept = run_for(server, monkeypatch, 28)
    assert slept[:9] == [23 * 3600 + 20 * 60 + 1, 60, 120, 240, 480, 960, 1920, 3600, 3600]
    asks_for_history = [days_asked(request) > 30 for request in server.requests]
    assert asks_for_history == [True] + [False] * (len(slept) - 1)


def test_a_rate_limit_is_waited_out(server, monkeypatch):
    set_evening(server, "03-07")
    failures = [YFRateLimitError(), YFRateLimitError(), None, None, None]

    def next_reply():
        server.failure = failures.pop(0)
        server.session = "2024-03-08"

    slept = run_for(server, monkeypatch, 30, next_reply)
    assert slept[1:3] == [900, 900]
    assert walkfold.PaperAccount("a").status().positions[0].last_bar == "2024-03-08"


@pytest.mark.parametrize("zones", [{}, {"SPY": ZONE}], ids=["new ticker", "known ticker"])
@pytest.mark.parametrize("error", [SERVER_ERROR, DELISTED], ids=["server error", "delisted"])
def test_only_yahoos_own_word_makes_a_ticker_unknown(server, error, zones):
    server.errors["SPY"] = error
    server.zones.update(zones)
    with pytest.raises(walkfold.DataError) as raised:
        walkfold.load_bars("yahoo:SPY")
    assert isinstance(raised.value, yahoo.UnknownTicker) == (error is DELISTED)
    assert ("Internal Server Error" in str(raised.value)) == (error is SERVER_ERROR)


def test_inputs_and_a_benchmark_by_ticker_come_at_the_runs_interval(server):
    days = pd.bdate_range("2024-02-01", "2024-03-08")
    index = pd.DatetimeIndex([at(f"{day.date()} {hour}:30") for day in days for hour in range(9, 16)])
    server.bars = prices(len(index), index=index)
    result = walkfold.backtest(server.bars * 2, inputs="yahoo:SPY", benchmark="yahoo:SPY", interval="1h", lags=0)
    expected = server.bars["close"].pct_change()[-len(result.returns) :]
    assert result.benchmark_returns.tolist() == pytest.approx(expected.tolist())
    assert "at the end of its own bar" in " ".join(result.summary.findings)
