"""The installed ccxt runs as it is, against stand-ins for its exchanges."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import walkfold
from walkfold.feeds.downloading.downloads import RateLimited, cache_file, write_cache

from exchange_server import HOURS, NOW, RULES, BadRequest, exchanges, in_milliseconds


@pytest.fixture(autouse=True)
def server(monkeypatch):
    with exchanges(monkeypatch) as server:
        yield server


def assert_same_bars(bars, expected):
    assert list(bars.times) == list(expected.index)
    np.testing.assert_array_equal(bars.to_frame(), expected)


@pytest.mark.parametrize(("exchange", "most_requests"), [("binance", 13), ("coinbaseexchange", 105)])
def test_the_whole_history_comes_past_gaps_and_without_the_unfinished_candle(server, exchange, most_requests):
    server.hours = pd.concat([HOURS[:3000], HOURS[4500:]])
    bars = walkfold.load_bars(f"ccxt:{exchange}:btc/usdt", interval="1h", adjusted=True)
    assert bars.symbol == "BTC/USDT"
    assert len(bars) > 10_000
    assert len(server.requests) <= most_requests
    assert_same_bars(bars, server.hours[:"2024-03-08 09:00"])


def days_of(hours):
    return hours[:"2024-03-07"].resample("D").agg(RULES).dropna().tz_localize(None)


def asked_from(server):
    return [pd.Timestamp(int(query["startTime"]), unit="ms", tz="UTC") for query in server.requests]


WINDOWED = ["mexc:BTC/USDT", "binancecoinm:BTC/USD:BTC", "bitget:BTC/USD:BTC", "gate:BTC/USDT", "bitstamp:BTC/USDT"]


@pytest.mark.parametrize("source", WINDOWED)
def test_every_day_comes_whatever_window_the_exchange_serves(source):
    assert_same_bars(walkfold.load_bars(f"ccxt:{source}"), days_of(HOURS))


@pytest.mark.parametrize("source", WINDOWED)
def test_a_short_spell_of_trading_between_long_gaps_comes_too(server, source):
    server.hours = pd.concat([HOURS[2500:3000], HOURS[4500:4530], HOURS[5300:5310], HOURS[11_000:]])
    bars = walkfold.load_bars(f"ccxt:{source}", interval="1h", since="2022", adjusted=True)
    assert_same_bars(bars, server.hours[:"2024-03-08 09:00"])


@pytest.mark.parametrize("source", ["binance:BTC/USDT", "binancecoinm:BTC/USD:BTC"])
@pytest.mark.parametrize(("interval", "rule"), [("1wk", "7D"), ("1mo", "MS")])
def test_weeks_and_months_come_whole_and_grow(server, source, interval, rule):
    for now in (NOW - pd.Timedelta(days=70), NOW):
        server.now = now
        finished = HOURS[:now].resample(rule).agg(RULES)[:-1]
        bars = walkfold.load_bars(f"ccxt:{source}", interval=interval, adjusted=True)
        assert_same_bars(bars, finished.tz_localize(None))


def test_a_page_that_comes_empty_by_mistake_leaves_no_hole(server):
    server.faults = [(200, None), ("empty", None)]
    bars = walkfold.load_bars("ccxt:mexc:BTC/USDT", interval="1h", since="2024")
    assert_same_bars(bars, HOURS["2024":"2024-03-08 09:00"])


def test_an_exchange_that_sends_its_latest_candles_whatever_is_asked_gives_all_it_has(server, monkeypatch):
    def latest(query):
        return in_milliseconds(server.candles(60, 0)[-int(query["limit"]) :])

    monkeypatch.setattr(server, "mexc", latest)
    assert_same_bars(walkfold.load_bars("ccxt:mexc:BTC/USDT", interval="1h"), HOURS[:"2024-03-08 09:00"][-999:])


def test_an_exchange_that_refuses_old_candles_gives_the_rest_and_says_so(server, caplog):
    served = HOURS[NOW - pd.Timedelta(hours=10_000) :][:"2024-03-08 09:00"]
    assert_same_bars(walkfold.load_bars("ccxt:gate:BTC/USDT", interval="1h"), served)
    assert f"refuses candles before {served.index[0]:%Y-%m-%d}" in caplog.text
    assert len(server.requests) < 40


def test_an_exchange_that_refuses_every_request_is_an_error_and_nothing_is_cached(server, monkeypatch):
    def refuse(query):
        raise BadRequest({"label": "INVALID_PARAM_VALUE", "message": "No."})

    monkeypatch.setattr(server, "gate", refuse)
    with pytest.raises(walkfold.DataError, match="INVALID_PARAM_VALUE"):
        walkfold.load_bars("ccxt:gate:BTC/USDT")
    assert not Path("cache").exists()


def test_candles_of_another_length_are_refused_with_a_way_out(cli):
    source = "ccxt:bitstamp:BTC/USDT"
    cli("inspect", source, "--interval", "1wk").refused("--interval 1d --resample 1wk")
    weeks = walkfold.load_bars(source, interval="1d", resample="1wk")
    assert set(weeks.times[1:-1].diff().dropna()) == {pd.Timedelta(weeks=1)}


def test_fewer_candles_than_were_asked_for_are_reported(server, caplog):
    server.hours = HOURS["2023-06-01":"2023-12-31"]
    walkfold.load_bars("ccxt:binance:BTC/USDT", since="2023-06-01", until="2023-12-31")
    assert "candles" not in caplog.text
    walkfold.load_bars("ccxt:binance:BTC/USDT", since="2023")
    assert "candles begin on 2023-06-01" in caplog.text
    assert "candles end on 2023-12-31" in caplog.text


def test_a_stale_cache_is_not_brought_up_to_date_before_since(server):
    source = "ccxt:binance:BTC/USDT"
    walkfold.load_bars(source, interval="1h", until="2022-12-01")
    server.requests.clear()
    assert_same_bars(walkfold.load_bars(source, interval="1h", since="2024-03"), HOURS["2024-03":"2024-03-08 09:00"])
    assert asked_from(server) == [pd.Timestamp("2024-02-29", tz="UTC")]
    assert_same_bars(walkfold.load_bars(source, interval="1h"), HOURS[:"2024-03-08 09:00"])


def test_a_recent_cache_is_not_reached_back_from_past_until(server):
    source = "ccxt:binance:BTC/USDT"
    walkfold.load_bars(source, interval="1h", since="2024-03")
    server.requests.clear()
    assert_same_bars(
        walkfold.load_bars(source, interval="1h", since="2023-01", until="2023-01"), HOURS["2023-01":"2023-01"]
    )
    assert len(server.requests) == 1


def test_the_holes_of_an_earlier_releases_cache_are_filled_and_its_candles_kept(server):
    held = pd.concat([HOURS[:100], HOURS["2024-03-08 00:00":"2024-03-08 09:00"]])
    cached = held.rename(columns=str.title).reset_index(drop=True)
    cached.insert(0, "time", held.index.as_unit("ms").asi8.astype(float))
    cached.attrs = {"first": 1_262_304_000_000}
    write_cache(cached, cache_file("ccxt", "binance@BTC/USDT@1h"))
    server.hours = HOURS[100:]
    assert_same_bars(walkfold.load_bars("ccxt:binance:BTC/USDT", interval="1h"), HOURS[:"2024-03-08 09:00"])


def test_only_candles_that_the_cache_lacks_are_fetched(server):
    walkfold.load_bars("ccxt:binance:BTC/USDT", interval="1h")
    server.requests.clear()
    server.now += pd.Timedelta(minutes=30)
    walkfold.load_bars("ccxt:binance:BTC/USDT", interval="60m")
    assert server.requests == []
    server.now += pd.Timedelta(days=2)
    assert_same_bars(walkfold.load_bars("ccxt:binance:BTC/USDT", interval="1h"), HOURS[:"2024-03-10 09:00"])
    assert asked_from(server) == [pd.Timestamp("2024-03-08 09:00", tz="UTC")]


def test_since_and_until_fetch_little_and_the_rest_comes_when_it_is_wanted(server):
    source = "ccxt:binance:BTC/USDT"
    assert_same_bars(
        walkfold.load_bars(source, interval="1h", since="2023-06-01", until="2023-06-10"),
        HOURS["2023-06-01":"2023-06-10"],
    )
    assert len(server.requests) == 1
    assert_same_bars(walkfold.load_bars(source, interval="1h"), HOURS[:"2024-03-08 09:00"])
    [file] = Path("cache/ccxt").iterdir()
    file.write_bytes(b"damaged")
    assert_same_bars(walkfold.load_bars(source, interval="1h"), HOURS[:"2024-03-08 09:00"])


def test_an_exchange_that_keeps_few_candles_says_so_and_the_cache_keeps_more(server, caplog):
    assert len(walkfold.load_bars("ccxt:kraken:BTC/USDT", interval="1h")) == 719
    assert "only its last 720" in caplog.text
    server.now += pd.Timedelta(days=2)
    assert_same_bars(walkfold.load_bars("ccxt:kraken:BTC/USDT", interval="1h"), HOURS[:"2024-03-10 09:00"][-767:])


@pytest.mark.parametrize("status", [429, 418])
def test_a_rate_limit_is_honoured_and_a_ban_loses_no_progress(server, status):
    server.faults = [(status, 7), (200, None), (503, None), (200, None), (status, 7200)]
    with pytest.raises(RateLimited, match="7,200 seconds") as raised:
        walkfold.load_bars("ccxt:binance:BTC/USDT", interval="1h")
    assert (server.slept[0], raised.value.wait, len(server.requests)) == (7, 7200, 5)
    assert_same_bars(walkfold.load_bars("ccxt:binance:BTC/USDT", interval="1h"), HOURS[:"2024-03-08 09:00"])
    assert len(server.requests) == 5 + 11


def test_a_backtest_and_a_paper_account_agree_on_an_exchanges_candles(server, cli, no_pictures):
    source = "ccxt:binance:BTC/USDT,ETH/USDT"
    options = {"interval": "4h", "window": 100, "start": "2024-03-07", "since": "2024"}
    account = walkfold.PaperAccount("a")
    account.step(source, **options)
    server.now += pd.Timedelta(days=3)
    status = account.step()
    result = walkfold.backtest(source, out="out", **options)
    assert status.equity == pytest.approx(result.summary.performance.final_equity, abs=0.005)
    assert (result.summary.period.bars_per_year, status.positions[0].overdue_bars) == (6 * 365, 0)
    assert cli("run", "--config", "out/config.toml", "--json").json["pnl"] == result.to_dict()["pnl"]
    server.listed.pop()
    for _ in range(4):
        server.now += pd.Timedelta(days=1)
        status = account.step()
    assert (status.positions[0].last_bar, status.positions[1].size) == ("2024-03-15 04:00:00+00:00", 0)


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
def test_a_bad_ccxt_source_is_refused_with_its_cause(cli, words, message):
    cli(*words.split()).refused(message)


def test_without_ccxt_the_install_command_is_given(monkeypatch, cli):
    monkeypatch.setitem(sys.modules, "ccxt", None)
    cli("inspect", "ccxt:binance:BTC/USDT").refused('pip install ".[ccxt]"')
