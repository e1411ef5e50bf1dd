"""What Alpaca refuses, and what becomes of its orders, against a stand-in that does the same."""

import exchange_calendars
import numpy as np
import pandas as pd
import pytest

import walkfold
from walkfold import PaperAccount
from walkfold.utils.clock import using

from helpers import prices

DAYS = exchange_calendars.get_calendar("XNYS", start="2021-01-04", end="2021-12-31").sessions
RISING = [47, 48, 49, 50, 52, 54, 55, 56]
MEAN = {"model": "mean", "window": 2, "refit": 1}


class Market:
    """Stocks day by day. With a window of two, the mean model is long after a rise and short after a fall."""

    def __init__(self, server, closes, day=3, **options):
        self.server = server
        self.day = day
        self.options = options or MEAN
        self.frames = {}
        for name, values in closes.items():
            opens = np.r_[values[0], values[:-1]] + 0.01
            self.frames[name] = pd.DataFrame({"open": opens, "close": np.array(values, float)}, DAYS[: len(values)])
        self.account = PaperAccount("account", server.clock)

    def _prices(self, column):
        rows = {name: frame[column].iloc[: self.day + 1].iloc[-1] for name, frame in self.frames.items()}
        return {name.replace("-", "."): price for name, price in rows.items()}

    def step(self, hour, last):
        self.server.clock.time = DAYS[self.day].tz_localize("UTC") + pd.Timedelta(hours=hour)
        frames = {name: frame[: last + 1] for name, frame in self.frames.items()}
        return self.account.step(frames, broker="alpaca", **self.options)

    def evening(self):
        self.server.close_market()
        self.server.prices = self._prices("close")
        return self.step(23, self.day)

    def morning(self):
        self.day += 1
        self.server.open_market(self._prices("open"))
        return self.step(15, self.day - 1)

    @property
    def sides(self):
        return {symbol: np.sign(size) for symbol, size in self.server.positions.items() if size}

    @property
    def posts(self):
        return [(body["symbol"], body["side"]) for method, _, _, body in self.server.requests if method == "POST"]


def pair(server, gaps=(0.03,) * 6):
    """Y jumps above X on the 41st day and stays there, so the pair is short Y and long X."""
    x = prices(46).close.to_numpy()
    y = x * np.exp(np.random.default_rng(0).normal(0, 0.001, 46) + np.r_[np.zeros(40), gaps])
    return Market(server, {"X": x, "Y": y}, 40, model="pairs", hedge="static", window=30, refit="never", stop=1000)


def test_a_pair_is_entered_short_leg_first(alpaca):
    market = pair(alpaca)
    market.evening()
    market.morning()
    assert (market.posts, market.sides) == ([("Y", "sell"), ("X", "buy")], {"X": 1, "Y": -1})


@pytest.mark.parametrize("fields", [{"shortable": False}, {"borrow_status": "hard_to_borrow", "easy_to_borrow": False}])
def test_a_pair_whose_short_leg_cannot_be_borrowed_waits_until_it_can(alpaca, fields):
    market = pair(alpaca)
    alpaca.assets["Y"] = fields
    assert "cannot be sold short" in market.evening().events[-1]
    market.morning()
    assert market.posts == []
    del alpaca.assets["Y"]
    market.evening()
    market.morning()
    assert market.sides == {"X": 1, "Y": -1}


def test_a_leg_is_cancelled_when_the_other_is_refused(alpaca):
    market = pair(alpaca)
    alpaca.buying_power = 70_000
    market.evening()
    market.morning()
    assert [order["status"] for order in alpaca.orders.values()] == ["canceled"]
    assert market.sides == {}


@pytest.mark.parametrize("day_trades", [1, 0])
def test_a_leg_that_has_filled_alone_is_closed_as_soon_as_that_is_allowed(alpaca, day_trades):
    market = pair(alpaca)
    alpaca.day_trades = day_trades
    market.evening()
    _short_leg, long_leg = alpaca.orders.values()
    long_leg["status"] = "rejected"
    status = market.morning()
    assert market.sides == ({} if day_trades else {"Y": -1})
    assert any("day trading" in event for event in status.events) != day_trades
    alpaca.assets["X"] = {"tradable": False}
    market.evening()
    market.morning()
    assert market.sides == {}
    market.evening()
    assert abs(market.account.result().summary.pnl.unexplained) < 0.005


def test_a_stock_that_cannot_be_shorted_is_only_sold(alpaca):
    market = Market(alpaca, {"A": [47, 48, 49, 50, 40, 39, 38]})
    alpaca.assets["A"] = {"shortable": False}
    for _ in range(3):
        market.evening()
        market.morning()
    assert (market.posts, market.sides) == ([("A", "buy"), ("A", "sell")], {})


@pytest.mark.parametrize(("buying_power", "overnight"), [(105_000, []), (250_000, ["A"])])
def test_a_rotations_buy_waits_for_its_sell_only_if_it_must(alpaca, buying_power, overnight):
    closes = {"A": [53, 52, 51, 50, 54, 55], "B": [47, 48, 49, 50, 48, 47]}
    market = Market(alpaca, closes, **MEAN, allocation="rank", top=1, long_only=True)
    alpaca.buying_power = buying_power
    market.evening()
    market.morning()
    market.evening()
    assert [order["symbol"] for order in alpaca.orders.values()] == ["B", "B", *overnight]
    market.morning()
    assert market.sides == {"A": 1}
    assert market.account.result().summary.orders.refused == 0


@pytest.mark.parametrize("carries_fills", [False, True])
def test_a_replaced_order_is_followed_under_its_new_id(alpaca, carries_fills):
    market = Market(alpaca, {"A": RISING})
    alpaca.fill_share = 0.25
    market.evening()
    market.morning()
    [first] = alpaca.orders.values()
    alpaca.replace(alpaca.replace(first, carries_fills), carries_fills)
    assert market.step(16, 3).positions[0].orders == [1500]
    alpaca.fill_share = 1.0
    alpaca.open_market({"A": 51.0})
    status = market.evening()
    assert (status.positions[0].size, market.posts) == (2000, [("A", "buy")])
    assert status.cash == pytest.approx(100_000 - 500 * 50.01 - 1500 * 51)


def test_a_newer_bar_cancels_the_order_that_replaced_the_original(alpaca):
    market = Market(alpaca, {"A": RISING})
    market.evening()
    new = alpaca.replace(next(iter(alpaca.orders.values())), True)
    market.day += 1
    market.evening()
    assert new["status"] == "canceled"


@pytest.mark.parametrize("state", ["pending_cancel", "pending_replace", "done_for_day", "suspended", "stopped", "held"])
def test_no_second_order_goes_out_beside_one_that_may_still_fill(alpaca, state):
    market = Market(alpaca, {"A": RISING})
    market.evening()
    [order] = alpaca.orders.values()
    order["status"] = state
    market.morning()
    market.evening()
    assert len(market.posts) == (2 if order["status"] == "canceled" else 1)
    order["status"] = "canceled"
    for _ in range(2):
        market.morning()
        market.evening()
    assert (len(market.posts), market.sides) == (2, {"A": 1})


def test_an_order_that_has_filled_whole_is_done_while_its_settlement_is_calculated(alpaca):
    market = Market(alpaca, {"A": RISING})
    market.evening()
    alpaca.open_market({"A": 50.0})
    next(iter(alpaca.orders.values()))["status"] = "calculated"
    assert market.step(23.5, 3).positions[0].orders == []


def test_class_shares_go_by_alpacas_name(alpaca):
    market = Market(alpaca, {"BRK-B": RISING})
    market.evening()
    market.morning()
    assert (market.evening().positions[0].size, alpaca.positions) == (2000, {"BRK.B": 2000})
    alpaca.bars["BRK.B"] = prices(4, index=DAYS[:4].tz_localize("America/New_York"))
    with using(alpaca.clock):
        assert [walkfold.load_bars(f"alpaca:{name}").symbol for name in ("brk-b", "BRK.B")] == ["BRK-B", "BRK.B"]


@pytest.mark.parametrize("symbol", ["BTC-USD", "BTC/USD", "BTCUSD", "NOPE", "^GSPC"])
def test_only_stocks_that_alpaca_has_can_open_an_account(alpaca, symbol):
    alpaca.assets = {"BTCUSD": {"class": "crypto"}, "NOPE": None}
    market = Market(alpaca, {symbol: RISING})
    with pytest.raises(walkfold.ConfigError, match="US stock"):
        market.evening()
    assert (market.posts, market.account.is_open) == ([], False)


def test_a_stock_that_alpaca_has_paid_out_is_settled_and_the_others_trade_on(alpaca):
    market = Market(alpaca, {"A": [47, 48, 49, 50, 52, 44, 43, 42], "B": RISING[:5]})
    market.evening()
    market.morning()
    market.evening()
    alpaca.positions["B"] = 0
    alpaca.assets["B"] = {"status": "inactive", "tradable": False}
    for _ in range(3):
        market.morning()
        status = market.evening()
    assert (market.sides, status.positions[1].size) == ({"A": -1}, 0)
    assert "delisting" in list(market.account.result().trades["exit_reason"])


def test_hourly_bars_begin_at_the_open(alpaca):
    minutes = prices(64, index=pd.date_range("2021-11-23 04:00", periods=64, freq="15min", tz="America/New_York"))
    alpaca.bars["A"] = minutes
    for now, count in (("2021-11-23 17:45", 2), ("2021-11-24", 7)):
        alpaca.clock.time = pd.Timestamp(now, tz="UTC")
        with using(alpaca.clock):
            bars = walkfold.load_bars("alpaca:A", interval="1h").to_frame()
        assert [f"{time:%H:%M}" for time in bars.index] == [f"{hour:02}:30" for hour in range(9, 9 + count)]
    for row, part in ((0, minutes.between_time("09:30", "10:15")), (-1, minutes.between_time("15:30", "15:45"))):
        expected = [part.open.iloc[0], part.high.max(), part.low.min(), part.close.iloc[-1], part.volume.sum()]
        assert list(bars.iloc[row]) == pytest.approx(expected)


def test_a_pair_that_fails_to_close_one_leg_does_not_reverse_the_other(alpaca):
    market = pair(alpaca, (0.03, -0.03, -0.03, -0.03, -0.03, -0.03))
    market.evening()
    market.morning()
    market.evening()
    [closing] = [order for order in alpaca.orders.values() if (order["symbol"], order["status"]) == ("X", "accepted")]
    closing["status"] = "rejected"
    market.morning()
    assert market.sides == {}
    market.evening()
    market.morning()
    assert market.sides == {"X": -1, "Y": 1}


def test_a_pair_of_which_one_leg_barely_filled_is_closed(alpaca):
    market = pair(alpaca)
    market.evening()
    _short_leg, long_leg = alpaca.orders.values()
    long_leg.update(status="canceled", filled_qty="11", filled_avg_price="50")
    alpaca.positions["X"] = 11
    market.morning()
    assert market.sides == {}


def test_a_stock_that_only_the_data_has_dropped_is_sold(alpaca):
    market = Market(alpaca, {"A": 50 + np.arange(80) / 10, "B": RISING[:5]})
    for _ in range(2):
        market.evening()
        market.morning()
    market.day = 75
    for _ in range(3):
        status = market.evening()
        market.morning()
    assert (market.sides, status.positions[1].size) == ({"A": 1}, 0)
    result = market.account.result()
    assert result.trades.query("symbol == 'B'")["exit_reason"].tolist() == ["delisting"]
    assert abs(result.summary.pnl.unexplained) < 0.005
