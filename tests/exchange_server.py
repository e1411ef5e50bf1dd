"""Stand-ins on loopback for crypto exchanges, each of which pages in its own way."""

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


DAY_SECONDS = 86_400
MINUTES = {"1h": 60, "1H": 60, "60m": 60, "4h": 240, "1d": 1440, "1D": 1440, "1w": 10_080, "1M": "month"}
SPOT = {"symbol": "BTC/USDT", "base": "BTC", "quote": "USDT", "type": "spot", "spot": True}
COIN_MARGINED = {"symbol": "BTC/USD:BTC", "base": "BTC", "quote": "USD", "settle": "BTC", "settleId": "BTC"}
COIN_MARGINED |= {"type": "swap", "spot": False, "swap": True, "contract": True, "inverse": True, "linear": False}
# These exchanges are told their one market, so that only their candles need serving.
MARKETS = {
    "mexc": SPOT | {"id": "BTCUSDT"},
    "gate": SPOT | {"id": "BTC_USDT"},
    "bitstamp": SPOT | {"id": "btcusdt"},
    "binancecoinm": COIN_MARGINED | {"id": "BTCUSD_PERP"},
    "bitget": COIN_MARGINED | {"id": "BTCUSD_CM", "info": {"category": "COIN-FUTURES"}},
}


class BadRequest(Exception):
    """Holds the body of a reply with status 400."""


class Exchanges(ThreadingHTTPServer):
    """What each sends for one request:

    - Binance: the next 1,000 candles. For a coin-margined pair, those within a window, which may span 200 days.
    - Coinbase: those within a window of 300.
    - Kraken: only its last 720.
    - MEXC: at most 500 within a window, though ccxt advertises 1,000.
    - Bitget: the last 100 before a window's end.
    - Gate: those within a window, unless that begins over 10,000 candles ago.
    - Bitstamp: those within a window. For weeks, ccxt asks it for candles of three days.

    `faults` lists the status and Retry-After of the next replies with candles. The status "empty" sends none.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.now = NOW
        self.hours = HOURS
        self.faults = []
        self.requests = []
        self.slept = []
        self.listed = ["BTC", "ETH"]
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def candles(self, minutes, first, last=2**40):
        """The latest is unfinished, and its close is not yet the final one."""
        hours = self.hours[: self.now].copy()
        hours.iloc[-1:, 3] *= 1.001
        rule = "MS" if minutes == "month" else f"{minutes}min"
        frame = hours.resample(rule).agg(RULES).dropna()
        rows = zip(frame.index.as_unit("s").asi8.tolist(), *frame.to_numpy().T.tolist(), strict=True)
        return [row for row in rows if first <= row[0] <= last]

    def mexc(self, query):
        rows = self.candles(MINUTES[query["interval"]], int(query["startTime"]) / 1000, int(query["endTime"]) / 1000)
        return in_milliseconds(rows[: min(int(query["limit"]), 500)])

    def coin_margined(self, query):
        first = int(query["startTime"]) / 1000
        last = int(query["endTime"]) / 1000
        if last - first > 200 * DAY_SECONDS:
            raise BadRequest({"code": -1127, "msg": "More than 200 days between startTime and endTime."})
        rows = self.candles(MINUTES[query["interval"]], first, last)[: int(query["limit"])]
        return [[*row, "0", row[5]] for row in in_milliseconds(rows)]

    def bitget(self, query):
        # Older releases of ccxt use the second version of its API, which has another name for the interval.
        interval = query.get("interval") or query["granularity"].removesuffix("utc")
        rows = self.candles(MINUTES[interval], 0, (int(query["endTime"]) - 1) / 1000)
        rows = [row for row in in_milliseconds(rows) if row[0] >= int(query["startTime"])]
        return {"code": "00000", "data": [[*row, row[5]] for row in rows[-int(query["limit"]) :]]}

    def gate(self, query):
        minutes = MINUTES[query["interval"]]
        if self.now.timestamp() - int(query["from"]) > 10_000 * 60 * minutes:
            message = "Candlestick too long ago. Maximum 10000 points ago are allowed"
            raise BadRequest({"label": "INVALID_PARAM_VALUE", "message": message})
        rows = self.candles(minutes, int(query["from"]), int(query["to"]))
        return [[time, 0, close, high, low, open_, volume] for time, open_, high, low, close, volume in rows]

    def bitstamp(self, query):
        rows = self.candles(int(query["step"]) // 60, int(query["start"]), int(query["end"]))
        names = ("timestamp", "open", "high", "low", "close", "volume")
        return {"data": {"ohlc": [dict(zip(names, row, strict=True)) for row in rows[-int(query["limit"]) :]]}}

    def answer(self, exchange, path, query):
        if exchange == "binancecoinm":
            return self.coin_margined(query)
        if exchange in MARKETS:
            return getattr(self, exchange)(query)
        if path == "/api/v3/exchangeInfo":
            about = {"status": "TRADING", "quoteAsset": "USDT", "filters": [], "isSpotTradingAllowed": True}
            return {"symbols": [about | {"symbol": f"{base}USDT", "baseAsset": base} for base in self.listed]}
        if path == "/api/v3/klines":
            rows = self.candles(MINUTES[query["interval"]], int(query["startTime"]) / 1000)
            return in_milliseconds(rows[: int(query["limit"])])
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


def in_milliseconds(rows):
    return [[1000 * time, *map(str, values)] for time, *values in rows]


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        server = self.server
        url = urlsplit(self.path)
        _, exchange, path = url.path.split("/", 2)
        query = dict(parse_qsl(url.query))
        is_candles = exchange in MARKETS or path.endswith(("klines", "candles", "OHLC"))
        server.requests += [query] * is_candles
        assert not any("key" in name.lower() for name in self.headers)
        status, wait = server.faults.pop(0) if server.faults and is_candles else (200, None)
        reply = {}
        if status == "empty":
            status = 200
            reply = []
        elif status == 200:
            try:
                reply = server.answer(exchange, f"/{path}", query)
            except BadRequest as refusal:
                status = 400
                [reply] = refusal.args
        body = json.dumps(reply).encode()
        self.send_response(status)
        if wait:
            self.send_header("Retry-After", str(wait))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def moved(urls, host):
    if isinstance(urls, dict):
        return {name: moved(url, host) for name, url in urls.items()}
    return host + urlsplit(urls).path


@contextmanager
def exchanges(monkeypatch):
    """Point ccxt at the stand-ins, and the clock at their time."""
    with Exchanges() as server:
        usual = ccxt.Exchange.__init__

        def on_loopback(self, config):
            usual(self, config)
            assert self.enableRateLimit
            self.urls["api"] = moved(self.urls["api"], f"http://127.0.0.1:{server.server_port}/{self.id}")
            if self.id in MARKETS:
                self.set_markets([self.safe_market_structure({"stock": False, "info": {}} | MARKETS[self.id])])
            self.rateLimit = 0

        monkeypatch.setattr(ccxt.Exchange, "__init__", on_loopback)
        monkeypatch.setenv("WALKFOLD_CACHE", str(Path("cache").resolve()))
        monkeypatch.setattr(walkfold.Clock, "now", lambda _: server.now)
        monkeypatch.setattr(walkfold.Clock, "sleep", lambda _, seconds, unless=None: server.slept.append(seconds))
        yield server
        server.shutdown()
