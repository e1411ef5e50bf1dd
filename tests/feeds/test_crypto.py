"""The installed ccxt runs as it is, against stand-ins on loopback for three exchanges that page in three ways."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import ccxt
import numpy as np
import pandas as pd
import pytest

import walkfold
from walkfold.feeds.downloads import RateLimited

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


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    with Exchanges() as server:
        usual = ccxt.Exchange.__init__

        def on_loopback(self, config):
            usual(self, config)
            assert self.enableRateLimit
            local = f"http://127.0.0.1:{server.server_port}"
            self.urls["api"] = {name: local + urlsplit(url).path for name, url in self.urls["api"].items()}
            self.rateLimit = 0

        monkeypatch.setattr(ccxt.Exchange, "__init__", on_loopback)
        monkeypatch.setenv("WALKFOLD_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(walkfold.Clock, "now", lambda _: server.now)
        monkeypatch.setattr(walkfold.Clock, "sleep", lambda _, seconds, unless=None: server.slept.append(seconds))
        yield server
        server.shutdown()


def same(bars, expected):
    assert list(bars.times) == list(expected.index)
    np.testing.assert_array_equal(bars.to_frame(), expected)


@pytest.mark.parametrize(("exchange", "most"), [("binance", 13), ("coinbaseexchange", 70)])
def test_the_whole_history_comes_past_gaps_and_without_the_unfinished_candle(server, exchange, most):
    server.hours = pd.concat([HOURS[:3000], HOURS[4500:]])
    bars = walkfold.load_bars(f"ccxt:{exchange}:btc/usdt", interval="1h", adjusted=True)
    assert (bars.symbol, len(bars) > 10_000, len(server.requests) <= most) == ("BTC/USDT", True, True)
    same(bars, server.hours[:"2024-03-08 09:00"])


def test_only_what_is_new_is_fetched(server):
    walkfold.load_bars("ccxt:binance:BTC/USDT", interval="1h")
    server.requests.clear()
    server.now += pd.Timedelta(minutes=30)
    walkfold.load_bars("ccxt:binance:BTC/USDT", interval="60m")
    assert server.requests == []
    server.now += pd.Timedelta(days=2)
    same(walkfold.load_bars("ccxt:binance:BTC/USDT", interval="1h"), HOURS[:"2024-03-10 09:00"])
    assert [int(one["startTime"]) for one in server.requests] == [pd.Timestamp("2024-03-08 09:00").timestamp() * 1000]


def test_since_and_until_fetch_little_and_the_rest_comes_when_it_is_wanted(server):
    source = "ccxt:binance:BTC/USDT"
    same(
        walkfold.load_bars(source, interval="1h", since="2023-06-01", until="2023-06-10"),
        HOURS["2023-06-01":"2023-06-10"],
    )
    assert len(server.requests) == 1
    same(walkfold.load_bars(source, interval="1h"), HOURS[:"2024-03-08 09:00"])
    [file] = Path("cache/ccxt").iterdir()
    file.write_bytes(b"damaged")
    same(walkfold.load_bars(source, interval="1h"), HOURS[:"2024-03-08 09:00"])


def test_an_exchange_that_keeps_few_candles_says_so_and_the_cache_keeps_more(server, caplog):
    assert len(walkfold.load_bars("ccxt:kraken:BTC/USDT", interval="1h")) == 719
    assert "only its last 720" in caplog.text
    server.now += pd.Timedelta(days=2)
    same(walkfold.load_bars("ccxt:kraken:BTC/USDT", interval="1h"), HOURS[:"2024-03-10 09:00"][-767:])


@pytest.mark.parametrize("status", [429, 418])
def test_a_rate_limit_is_honoured_and_a_ban_loses_no_progress(server, status):
    server.faults = [(status, 7), (200, None), (503, None), (200, None), (status, 7200)]
    with pytest.raises(RateLimited, match="7,200 seconds") as raised:
        walkfold.load_bars("ccxt:binance:BTC/USDT", interval="1h")
    assert (server.slept[0], raised.value.wait, len(server.requests)) == (7, 7200, 5)
    same(walkfold.load_bars("ccxt:binance:BTC/USDT", interval="1h"), HOURS[:"2024-03-08 09:00"])
    assert len(server.requests) == 5 + 10


def test_a_backtest_and_a_paper_account_agree(server, cli, no_pictures):
    source, options = (
        "ccxt:binance:BTC/USDT,ETH/USDT",
        {"interval": "4h", "window": 100, "start": "2024-03-07", "since": "2024"},
    )
    account = walkfold.PaperAccount("a")
    account.step(source, **options)
    server.now += pd.Timedelta(days=3)
    status, result = account.step(), walkfold.backtest(source, out="out", **options)
    assert status.equity == pytest.approx(result.summary.performance.final_equity, abs=0.005)
    assert (result.summary.period.bars_per_year, status.positions[0].overdue_bars) == (6 * 365, 0)
    assert cli("run", "--config", "out/config.toml", "--json").json["pnl"] == result.to_dict()["pnl"]
    server.listed.pop()
    for _ in range(2):
        server.now += pd.Timedelta(days=1)
        status = account.step()
    assert (status.positions[0].last_bar, status.positions[1].size) == ("2024-03-13 04:00:00+00:00", 0)


def test_one_pair_on_two_exchanges_is_two_symbols():
    reading = walkfold.inspect(["ccxt:binance:BTC/USDT", "ccxt:kraken:BTC/USDT"])
    assert list(reading.bars) == ["BTC/USDT.binance", "BTC/USDT.kraken"]
    assert reading.bars["BTC/USDT.binance"].times[-1] == pd.Timestamp("2024-03-07")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("inspect ccxt:binanse:BTC/USDT", "binance?"),
        ("inspect ccxt:Exchange:BTC/USDT", "no exchange"),
        ("inspect ccxt:BTC/USDT", "ccxt:binance:BTC/USDT"),
        ("inspect ccxt:binance:BTC/USD", "BTC/USDT"),
        ("inspect ccxt:kraken:BTC/USDT --interval 90m", "serves --interval 1m"),
        ("inspect ccxt:binance:BTC/USDT --until 2015", "no prices between"),
        ("paper step ccxt:binance:BTC/USDT --state a --broker alpaca", "simulated"),
    ],
)
def test_what_is_wrong_is_named(cli, words, message):
    cli(*words.split()).refused(message)


def test_without_the_extra_the_install_command_is_given(monkeypatch, cli):
    monkeypatch.setitem(sys.modules, "ccxt", None)
    cli("inspect", "ccxt:binance:BTC/USDT").refused('pip install ".[ccxt]"')
