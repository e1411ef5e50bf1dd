"""The installed yfinance runs as it is, down to its HTTP layer, where a stand-in for Yahoo answers."""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
import yfinance
from yfinance._http import requests
from yfinance.data import YfData
from yfinance.exceptions import YFRateLimitError

import walkfold
from walkfold.feeds import yahoo

from helpers import prices

ZONE = "America/New_York"


def at(text):
    return pd.Timestamp(text, tz=ZONE)


class Yahoo:
    def __init__(self):
        self.now, self.session = at("2024-03-08 17:00"), "2024-03-08"
        self.bars = prices(60, index=pd.bdate_range(end=self.session, periods=60, tz=ZONE) + pd.Timedelta("9.5h"))
        self.factor, self.failure, self.requests = 0.9, None, []

    def answer(self, url, params=None, timeout=None):
        if self.failure:
            raise self.failure
        if not url.endswith(("/chart/SPY", "/chart/ES=F")):
            body = {"chart": {"result": None, "error": {"code": "Not Found", "description": "No data found"}}}
        else:
            body = {"chart": {"result": [self.chart(params)], "error": None}}
        return SimpleNamespace(text=json.dumps(body), json=lambda: body, status_code=200, raise_for_status=lambda: None)

    def chart(self, params):
        seconds = self.bars.index.as_unit("s").asi8
        wanted = (seconds >= params.get("period1", 0)) & (seconds < params.get("period2", 2**62))
        self.requests += [dict(params)] * ("period1" in params)
        bars = self.bars[wanted]

        def period(day):
            start, end = (int(at(f"{day} {time}").timestamp()) for time in ("09:30", "16:00"))
            return {"timezone": "EST", "start": start, "end": end, "gmtoffset": -18000}

        today = period(self.session)
        meta = {
            "currency": "USD",
            "instrumentType": "ETF",
            "exchangeTimezoneName": ZONE,
            "regularMarketTime": min(int(self.now.timestamp()) - 5, today["end"]),
            "currentTradingPeriod": {"pre": dict(today), "regular": today, "post": dict(today)},
            "tradingPeriods": [[period(day)] for day in sorted(set(bars.index.date))],
            "validRanges": ["1d", "max"],
            "priceHint": 2,
        }
        if bars.empty:
            return {"meta": meta, "indicators": {"quote": [{}]}}
        indicators = {"quote": [bars.to_dict("list")], "adjclose": [{"adjclose": list(bars["close"] * self.factor)}]}
        return {"meta": meta, "timestamp": seconds[wanted].tolist(), "indicators": indicators}


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    server = Yahoo()
    monkeypatch.setenv("WALKFOLD_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(yahoo, "clock", lambda: server.now.tz_convert("UTC"))
    monkeypatch.setattr(
        yfinance.cache, "get_tz_cache", lambda: SimpleNamespace(lookup=lambda _: None, store=lambda *_: None)
    )
    for name in ("get", "cache_get"):
        monkeypatch.setattr(YfData, name, staticmethod(server.answer))
    monkeypatch.setattr(YfData, "_make_request", lambda *_, **__: pytest.fail("a request left the machine"))
    return server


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
    server.bars, server.now = server.bars[server.bars.index.day_of_week == 0], at("2024-03-06 17:00")
    server.session = "2024-03-06"
    assert walkfold.load_bars("yahoo:SPY", interval="1wk").times[-1] == pd.Timestamp("2024-02-26")


def test_minute_bars_come_in_requests_that_yahoo_allows(server):
    days = pd.bdate_range("2024-02-20", "2024-03-08")
    index = pd.DatetimeIndex([at(f"{day.date()} 10:0{minute}") for day in days for minute in range(5)])
    server.bars, server.now = prices(len(index), index=index), at("2024-03-08 10:04:30")
    bars = walkfold.load_bars("yahoo:SPY", interval="1m")
    assert list(bars.times) == list(index[:-1])
    assert max(one["period2"] - one["period1"] for one in server.requests) <= 8 * 86_400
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
    server.now, server.failure = at("2024-03-20"), requests.exceptions.ConnectionError("Could not resolve host")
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
def test_each_failure_has_its_own_error(server, cli, ticker, failure, kind, words):
    server.failure = failure
    with pytest.raises(kind):
        walkfold.load_bars(f"yahoo:{ticker}")
    cli("run", f"yahoo:{ticker}").refused(words)


def test_without_the_extra_the_install_command_is_given(monkeypatch, cli):
    monkeypatch.setitem(sys.modules, "yfinance", None)
    cli("inspect", "yahoo:SPY").refused('pip install ".[yahoo]"')
