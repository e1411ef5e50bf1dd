"""Stand-ins on loopback for three crypto exchanges that page in three ways."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import ccxt
import pandas as pd

import walkfold

from helpers import ar_returns, prices

NOW = pd.Timestamp("2024-03-08 10:20", tz="UTC")
RULES = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}
HOURS = prices(
    index=pd.date_range(end="2024-03-20", periods=12_000, freq="h", tz="UTC"), returns=ar_returns(12_000) / 5
)


class Exchanges(ThreadingHTTPServer):
    """Binance sends the next 1,000 candles, Coinbase those within a window of 300, and Kraken only its last 720."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.now, self.hours, self.faults, self.requests, self.slept, self.listed = (
            NOW,
            HOURS,
            [],
            [],
            [],
            ["BTC", "ETH"],
        )
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def candles(self, minutes, first, last=2**40):
        """The latest is unfinished, and its close is not yet the final one."""
        hours = self.hours[: self.now].copy()
        hours.iloc[-1:, 3] *= 1.001
        frame = hours.resample(f"{minutes}min").agg(RULES).dropna()
        rows = zip(frame.index.as_unit("s").asi8.tolist(), *frame.to_numpy().T.tolist(), strict=True)
        return [row for row in rows if first <= row[0] <= last]

    def answer(self, path, query):
        if path == "/api/v3/exchangeInfo":
            about = {"status": "TRADING", "quoteAsset": "USDT", "filters": [], "isSpotTradingAllowed": True}
            return {"symbols": [about | {"symbol": f"{base}USDT", "baseAsset": base} for base in self.listed]}
        if path == "/api/v3/klines":
            rows = self.candles({"1h": 60, "4h": 240, "1d": 1440}[query["interval"]], int(query["startTime"]) / 1000)
            return [[1000 * time, *map(str, values)] for time, *values in rows[: int(query["limit"])]]
        if path == "/products":
            return [{"id": "BTC-USDT", "base_currency": "BTC", "quote_currency": "USDT", "status": "online"}]
        if path.endswith("/candles"):
            first, last = (pd.Timestamp(query[end]).timestamp() for end in ("start", "end"))
            assert last - first <= 300 * int(query["granularity"])
            rows = self.candles(int(query["granularity"]) // 60, first, last)
            return [[time, low, high, open_, close, volume] for time, open_, high, low, close, volume in rows[::-1]]
        if path.endswith("/AssetPairs"):
            return {"error": [], "result": {"XBTUSDT": {"altname": "XBTUSDT", "base": "XXBT", "quote": "USDT"}}}
        if path.endswith("/OHLC"):
            rows = self.candles(int(query["interval"]), int(query["since"]))[-720:]
            return {"error": [], "result": {"XBTUSDT": [[*row[:5], row[4], row[5], 1] for row in rows]}}
        return (
            {"error": [], "result": {}}
            if path.endswith("/Assets")
            else []
            if path == "/currencies"
            else {"symbols": []}
        )


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        url, server = urlsplit(self.path), self.server
        is_candles = url.path.endswith(("klines", "candles", "OHLC"))
        server.requests += [dict(parse_qsl(url.query))] * is_candles
        assert not any("key" in name.lower() for name in self.headers)
        status, wait = server.faults.pop(0) if server.faults and is_candles else (200, None)
        body = json.dumps(server.answer(url.path, dict(parse_qsl(url.query))) if status == 200 else {}).encode()
        self.send_response(status)
        if wait:
            self.send_header("Retry-After", str(wait))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def exchanges(monkeypatch):
    """Point ccxt at the stand-ins, and the clock at their time."""
    with Exchanges() as server:
        usual = ccxt.Exchange.__init__

        def on_loopback(self, config):
            usual(self, config)
            assert self.enableRateLimit
            local = f"http://127.0.0.1:{server.server_port}"
            self.urls["api"] = {name: local + urlsplit(url).path for name, url in self.urls["api"].items()}
            self.rateLimit = 0

        monkeypatch.setattr(ccxt.Exchange, "__init__", on_loopback)
        monkeypatch.setenv("WALKFOLD_CACHE", str(Path("cache").resolve()))
        monkeypatch.setattr(walkfold.Clock, "now", lambda _: server.now)
        monkeypatch.setattr(walkfold.Clock, "sleep", lambda _, seconds, unless=None: server.slept.append(seconds))
        yield server
        server.shutdown()
