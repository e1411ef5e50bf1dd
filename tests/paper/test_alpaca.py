"""Alpaca's data and paper broker, over real HTTP against a stand-in."""

from pathlib import Path

import exchange_calendars
import numpy as np
import pandas as pd
import pytest

import walkfold
from walkfold import PaperAccount
from walkfold.feeds.downloading.alpaca_client import PAPER, Client
from walkfold.paper.alpaca import Stopped
from walkfold.utils.clock import using

from helpers import prices

DAYS = exchange_calendars.get_calendar("XNYS", start="2021-01-04", end="2021-12-31").sessions


class Market:
    """One stock, day by day. With a window of two, the mean model is long after a rise and short after a fall."""

    def __init__(self, server, closes, **options):
        self.server = server
        self.day = 3
        self.options = {"model": "mean", "window": 2, "refit": 1, **options}
        closes = np.array(closes, dtype=float)
        opens = np.r_[closes[0], closes[:-1]] + 0.5
        self.frame = pd.DataFrame({"open": opens, "close": closes}, DAYS[: len(closes)])
        self.account = PaperAccount("account", server.clock)

    def step(self, hour, last):
        self.server.clock.time = DAYS[self.day].tz_localize("UTC") + pd.Timedelta(hours=hour)
        return self.account.step({"SPY": self.frame[: last + 1]}, broker="alpaca", **self.options)

    def evening(self):
        self.server.close_market()
        return self.step(22, self.day)

    def morning(self, slip=0.0, step=True):
        self.day += 1
        self.server.open_market({"SPY": self.frame["open"].iloc[self.day] + slip})
        return self.step(15, self.day - 1) if step else None

    def whole_day(self, slip=0.0):
        self.morning(slip)
        return self.evening()

    @property
    def sent(self):
        return [(order["side"], float(order["qty"])) for order in self.server.orders.values()]


RISING = [47, 48, 49, 50, 52, 54, 55, 56]
TURNING = [47, 48, 49, 50, 52, 44, 43, 42, 41]


def test_a_reversal_goes_in_two_steps_and_the_account_matches_a_free_backtest(alpaca):
    market = Market(alpaca, TURNING, commission_bps=0, slippage_bps=0, loan_bps=0)
    market.evening()
    for _ in range(2):
        status = market.whole_day()
    assert market.sent == [("buy", 2000), ("sell", 2000)]
    assert status.positions[0].orders == [-2000, -1977]
    status = market.whole_day()
    assert market.sent[2:] == [("sell", 1977)]
    assert alpaca.positions == {"SPY": -1977} == {"SPY": status.positions[0].size}
    difference = market.account.diff({"SPY": market.frame})
    assert difference.paper == pytest.approx(difference.backtest) == 100_000 + 2000 * (44.5 - 50.5) + 1977 * 1.5
    assert abs(market.account.result().summary.pnl.unexplained) < 0.005


@pytest.mark.parametrize("faults", [["lost"], ["504 late"], [504, 504], [429], [504, "lost"]], ids=str)
def test_an_order_arrives_once_whatever_happens_to_the_reply(alpaca, faults):
    alpaca.faults |= {"POST": list(faults), "GET": [429, 504, "lost"]}
    market = Market(alpaca, RISING)
    market.evening()
    market.evening()
    assert market.whole_day().positions[0].size == 2000
    assert market.sent == [("buy", 2000)]
    assert any(6 < seconds <= 7 for seconds in alpaca.clock.slept)


def test_retries_are_bounded_and_the_committed_intent_is_sent_later_under_the_same_id(alpaca):
    alpaca.faults["POST"] = [504] * 6
    market = Market(alpaca, RISING)
    with pytest.raises(walkfold.DataError, match="keeps answering 504"):
        market.evening()
    assert market.account.status().positions[0].orders == [2000]
    market.evening()
    posts = [body["client_order_id"] for method, _, _, body in alpaca.requests if method == "POST"]
    assert (len(posts), len(set(posts)), market.sent) == (7, 1, [("buy", 2000)])


def test_a_partial_fill_that_expires_is_booked_and_the_rest_is_planned_again(alpaca):
    market = Market(alpaca, RISING, commission_bps=0, slippage_bps=0)
    alpaca.fill_share = 0.25
    market.evening()
    assert market.morning(slip=0.1).positions[0].size == 500
    alpaca.fill_share = 0.5
    alpaca.open_market({"SPY": 51.0})
    status = market.evening()
    assert status.cash == pytest.approx(100_000 - 500 * 50.6 - 500 * 51)
    assert market.sent == [("buy", 2000), ("buy", status.equity // 52 - 1000)]
    assert "expired" in status.events[0]
    difference = market.account.diff({"SPY": market.frame})
    assert (difference.slippage, difference.missed_orders) == pytest.approx((-50 - 250, -1000 * 1.5))


def test_a_rejection_is_recorded_and_tried_at_the_next_bar(alpaca):
    market = Market(alpaca, RISING)
    alpaca.rejecting = True
    assert "buying power" in market.evening().events[0]
    alpaca.rejecting = False
    market.morning()
    assert market.sent == []
    market.evening()
    assert market.sent == [("buy", 100_000 // 52)]
    assert market.account.result().summary.orders.refused == 1


def test_after_downtime_only_the_current_target_is_ordered(alpaca):
    market = Market(alpaca, [47, 48, 49, 50, 40, 38, 45, 50, 41, 39, 50])
    market.evening()
    market.day = 10
    market.evening()
    orders = [(order["status"], order["qty"]) for order in alpaca.orders.values()]
    assert orders == [("canceled", "2000"), ("accepted", "2000")]
    assert len(market.account.result().forecasts) == 8


def test_no_order_is_sent_on_stale_data(alpaca):
    market = Market(alpaca, RISING)
    market.day = 5
    assert market.step(22, 3).positions[0].overdue_bars == 2
    assert market.sent == []
    market.options["max_stale"] = 2
    market.step(22, 3)
    assert market.sent == [("buy", 2000)]


def test_a_difference_in_positions_stops_trading_until_it_is_taken_on(alpaca):
    market = Market(alpaca, RISING)
    alpaca.positions = {"SPY": 7, "OTHER": 3}
    with pytest.raises(Stopped, match="holds 7 SPY where the account has 0"):
        market.evening()
    assert "Trading has stopped" in repr(market.account.status())
    assert market.sent == []
    market.account.resume()
    status = market.whole_day()
    assert market.sent == [("buy", status.equity // 52 - 7)]
    assert (status.stopped, status.equity) == (None, 100_000 + 7 * 1.5)


@pytest.mark.parametrize("resumed", [False, True])
@pytest.mark.parametrize(("adjustment", "shares"), [(2, 4000), (1.2, 2400), (1.05, 2100), (0.1, 200), (1.15, 2000)])
def test_a_split_or_dividend_does_not_change_the_value(alpaca, adjustment, shares, resumed):
    market = Market(alpaca, [47, 48, 49, 50, 52, 54], no_trade_band="none")
    market.frame.loc[DAYS[5], "open"] = 54
    market.evening()
    market.whole_day()
    alpaca.positions["SPY"] = shares
    if resumed and shares != 2000:
        with pytest.raises(Stopped, match="After a split"):
            market.morning()
        market.account.resume()
    else:
        market.morning(step=False)
    market.frame /= adjustment
    status = market.evening()
    assert (status.positions[0].size, status.equity) == pytest.approx((shares, 100_000 + 2000 * (54 - 50.5)))
    assert market.sent == [("buy", 2000)] or resumed
    assert abs(market.account.result().summary.pnl.unexplained) < 0.005


def test_a_short_sale_is_in_whole_shares_even_with_a_fractional_lot(alpaca):
    market = Market(alpaca, TURNING, lot=0.001, cash=1234)
    market.evening()
    for _ in range(3):
        market.whole_day()
    assert market.sent == [("buy", 24.68), ("sell", 24.68), ("sell", 24)]


@pytest.mark.parametrize(
    "url",
    [
        "https://api.alpaca.markets",
        "https://API.alpaca.markets/v2",
        "https://paper-api.alpaca.markets@api.alpaca.markets",
        "https://paper-api.alpaca.markets.example.com",
        "http://127.0.0.1:80@api.alpaca.markets",
        "http://paper-api.alpaca.markets",
    ],
)
def test_no_other_host_can_be_configured(url, monkeypatch):
    monkeypatch.setattr("httpx.Client", lambda **_: pytest.fail("a client was made"))
    monkeypatch.setenv("APCA_API_BASE_URL", url)
    with pytest.raises(walkfold.ConfigError, match="may only be https://paper-api.alpaca.markets"):
        Client(PAPER)


def test_keys_come_from_the_environment_and_are_never_written(alpaca, monkeypatch):
    market = Market(alpaca, RISING)
    market.evening()
    market.account.result().save("out", report=False)
    assert not any(b"very-secret" in file.read_bytes() for file in Path().rglob("*.*"))
    for key, message in (("wrong", "does not accept"), ("", "Set APCA_API_KEY_ID")):
        monkeypatch.setenv("APCA_API_SECRET_KEY", key)
        with pytest.raises(walkfold.ConfigError, match=message):
            market.evening()


def test_daily_bars_are_paged_adjusted_and_finished(alpaca):
    frames = {
        name: prices(120, seed=i, index=DAYS[:120].tz_localize("America/New_York")) for i, name in enumerate("AB")
    }
    frames["A"]["factor"] = np.where(np.arange(120) < 50, 0.9, 1)
    alpaca.bars = frames
    alpaca.page = 70
    alpaca.faults["GET"] = [429, 504]
    for minute, count in ((15, 119), (16, 120)):
        alpaca.clock.time = DAYS[119].tz_localize("UTC") + pd.Timedelta(hours=20, minutes=minute)
        with using(alpaca.clock):
            bars = walkfold.inspect("alpaca:A,b").bars
        assert list(bars["B"].times) == list(DAYS[:count])
    assert bars["A"].close == pytest.approx((frames["A"]["close"] * frames["A"]["factor"]).to_numpy())
    assert bars["A"].raw_close == pytest.approx(frames["A"]["close"].to_numpy())
    with using(alpaca.clock):
        assert walkfold.backtest("alpaca:A", window=50).summary.period.end == str(DAYS[119].date())
        with pytest.raises(walkfold.DataError, match="no bars"):
            walkfold.load_bars("alpaca:NONE")
    assert PaperAccount("a", alpaca.clock).step("alpaca:A", broker="alpaca", threshold_bps=0).positions[0].orders
    assert len(alpaca.orders) == 1


def test_intraday_bars_keep_to_regular_hours_and_early_closes(alpaca):
    alpaca.bars["A"] = prices(96, index=pd.date_range("2021-11-26", periods=96, freq="15min", tz="America/New_York"))
    alpaca.clock.time = pd.Timestamp("2021-11-27", tz="UTC")
    with using(alpaca.clock):
        times = walkfold.load_bars("alpaca:A", interval="15m").times
    assert [str(time.time()) for time in times[[0, -1]]] == ["09:30:00", "12:45:00"]


def test_a_stop_is_checked_at_the_close_and_diff_shows_what_waiting_cost(alpaca):
    market = Market(
        alpaca, [47, 48, 49, 50, 52, 53, 55, 56], stop_loss=0.05, cooldown=9, commission_bps=0, slippage_bps=0
    )
    frame = market.frame.assign(high=market.frame.max(axis=1), low=market.frame.min(axis=1))
    frame.loc[DAYS[5], "low"] = 45
    frame.loc[DAYS[6], "open"] = 46
    market.frame = frame.assign(low=frame.min(axis=1))
    market.evening()
    for _ in range(4):
        market.whole_day()
    assert market.sent == [("buy", 2000), ("sell", 2000)]
    assert {order["type"] for order in alpaca.orders.values()} == {"market"}
    assert list(market.account.result().trades["exit_reason"]) == ["stop-loss"]
    difference = market.account.diff({"SPY": market.frame})
    assert difference.late_stops == pytest.approx(2000 * (46 - 50.5 * 0.95))
    assert [difference.slippage, difference.missed_orders] == pytest.approx([0, 0], abs=0.1)
    assert "Late stops" in repr(difference)
