"""A stand-in for Yahoo, which answers at the HTTP layer of the installed yfinance."""

import json
from types import SimpleNamespace

import pandas as pd
import pytest
import yfinance
from yfinance.data import YfData

import walkfold

from helpers import prices

ZONE = "America/New_York"


def at(text):
    return pd.Timestamp(text, tz=ZONE)


DELISTED = {"code": "Not Found", "description": "No data found, symbol may be delisted"}
SERVER_ERROR = {"code": "Internal Server Error", "description": "Internal Server Error"}


class Yahoo:
    """A ticker in `errors` gets that error in its reply. One in `empty` gets neither prices nor an error."""

    def __init__(self):
        self.now, self.session = at("2024-03-08 17:00"), "2024-03-08"
        self.bars = prices(60, index=pd.bdate_range(end=self.session, periods=60, tz=ZONE) + pd.Timedelta("9.5h"))
        self.factor, self.failure, self.requests = 0.9, None, []
        self.listed, self.ex_date = {"SPY", "ES=F"}, "2100-01-01"
        self.errors = {}
        self.empty = set()
        self.zones = {}

    def bars_of(self, ticker):
        return prices(len(self.bars), seed=1, index=self.bars.index) if ticker == "B" else self.bars

    def answer(self, url, params=None, timeout=None):
        if self.failure:
            raise self.failure
        ticker = url.rpartition("/")[2]
        if ticker in self.errors or ticker not in self.listed:
            body = {"chart": {"result": None, "error": self.errors.get(ticker, DELISTED)}}
        elif ticker in self.empty:
            body = {"chart": {"result": [self.chart(params, self.bars[:0])], "error": None}}
        else:
            body = {"chart": {"result": [self.chart(params, self.bars_of(ticker))], "error": None}}
        return SimpleNamespace(text=json.dumps(body), json=lambda: body, status_code=200, raise_for_status=lambda: None)

    def chart(self, params, bars):
        """Only bars of a day or more come with an adjusted close."""
        is_intraday, bars = params["interval"][-1] in "mh", bars[bars.index <= self.now]
        bars = bars if is_intraday else bars[~bars.index.normalize().duplicated(keep="last")]
        seconds = bars.index.as_unit("s").asi8
        wanted = (seconds >= params.get("period1", 0)) & (seconds < params.get("period2", 2**62))
        self.requests += [dict(params)] * ("period1" in params)
        bars = bars[wanted]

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
        indicators, adjusted = {"quote": [bars.to_dict("list")]}, bars["close"] * self.factor
        if not is_intraday:
            indicators["adjclose"] = [{"adjclose": list(adjusted.where(bars.index < at(self.ex_date), bars["close"]))}]
        return {"meta": meta, "timestamp": seconds[wanted].tolist(), "indicators": indicators}


def on_yahoo(monkeypatch, tmp_path):
    """Point yfinance at the stand-in, and the clock at its time."""
    server = Yahoo()
    monkeypatch.setenv("WALKFOLD_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(walkfold.Clock, "now", lambda _: server.now.tz_convert("UTC"))
    zones = SimpleNamespace(lookup=server.zones.get, store=server.zones.__setitem__)
    monkeypatch.setattr(yfinance.cache, "get_tz_cache", lambda: zones)
    for name in ("get", "cache_get"):
        monkeypatch.setattr(YfData, name, staticmethod(server.answer))
    monkeypatch.setattr(YfData, "_make_request", lambda *_, **__: pytest.fail("a request left the machine"))
    return server
