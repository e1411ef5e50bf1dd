"""An account at Alpaca on Yahoo's prices, when a ticker fails, is dropped or comes back."""

import numpy as np
import pytest

import walkfold

from helpers import prices
from yahoo_server import DELISTED, SERVER_ERROR, at, on_yahoo

LONG = {"model": "mean", "window": 20, "refit": 1, "threshold_bps": 0}
PAIR = {"model": "pairs", "hedge": "static", "window": 20, "refit": "never", "stop": 1000}
WEEK = ("02-27", "02-28", "02-29", "03-01")


class Market:
    """Two stocks that rise steadily. B jumps on 23 February, so a pair is short B and long A from then on."""

    def __init__(self, yahoo, alpaca):
        self.yahoo = yahoo
        self.alpaca = alpaca
        self.account = walkfold.PaperAccount("account")
        days = yahoo.bars.index
        rising = 0.002 + np.random.default_rng(0).normal(0, 0.0005, (2, len(days)))
        rising[1, days.searchsorted(at("2024-02-23"))] += 0.03
        self.frames = {name: prices(index=days, returns=returns) for name, returns in zip("AB", rising, strict=True)}
        yahoo.listed = {"A", "B"}
        yahoo.bars_of = self.frames.get

    def open(self, options, data="yahoo:A,B"):
        self.evening("02-23", data, broker="alpaca", **options)
        self.day("02-26")
        assert all(self.alpaca.positions.values())
        return dict(self.alpaca.positions)

    def evening(self, day, data=None, time="17:00", **options):
        self.alpaca.close_market()
        self.yahoo.now = at(f"2024-{day} {time}")
        self.yahoo.session = f"2024-{day}"
        return self.account.step(data, **options)

    def day(self, day):
        self.alpaca.open_market({name: frame["open"][f"2024-{day}" :].iloc[0] for name, frame in self.frames.items()})
        return self.evening(day)

    def waiting_orders(self):
        orders = self.alpaca.orders.values()
        return {
            order["symbol"]: (order["side"], float(order["qty"])) for order in orders if order["status"] == "accepted"
        }


@pytest.fixture
def market(monkeypatch, tmp_path, alpaca):
    return Market(on_yahoo(monkeypatch, tmp_path), alpaca)


def test_a_server_error_fails_the_step_and_loses_neither_a_bar_nor_a_share(market):
    held = market.open(LONG)
    market.yahoo.errors["B"] = SERVER_ERROR
    for day in (*WEEK, "03-04"):
        with pytest.raises(walkfold.DataError, match="Internal Server Error"):
            market.day(day)
    market.yahoo.errors.clear()
    status = market.day("03-05")
    assert market.alpaca.positions == held
    assert status.events == []


@pytest.mark.parametrize("options", [LONG, PAIR], ids=["long", "pair"])
def test_a_delisting_that_does_not_last_sells_nothing(market, options):
    held = market.open(options)
    for day in (*WEEK, "03-04", "03-05", "03-06", "03-07"):
        market.yahoo.errors = {} if day in ("03-01", "03-07") else {"B": DELISTED}
        market.day(day)
        assert market.waiting_orders() == {}
    assert market.alpaca.positions == held


def test_a_ticker_that_only_comes_empty_is_kept_while_the_others_trade_on(market):
    held = market.open(LONG)
    market.yahoo.empty.add("B")
    for day in (*WEEK, "03-04", "03-05"):
        status = market.day(day)
    assert status.positions[0].last_bar == "2024-03-05"
    assert market.alpaca.positions["B"] == status.positions[1].size == held["B"]


def test_a_delisting_that_is_stated_for_three_days_sells_the_position(market):
    held = market.open(LONG)
    market.yahoo.errors["B"] = DELISTED
    for day in WEEK[:3]:
        market.day(day)
        assert market.waiting_orders() == {}
    market.day("03-01")
    assert market.waiting_orders() == {"B": ("sell", held["B"])}
    market.day("03-04")
    assert market.alpaca.positions["B"] == 0


def test_both_legs_of_a_pair_are_closed_when_one_has_ended(market):
    market.open(PAIR)
    market.yahoo.errors["B"] = DELISTED
    for day in (*WEEK, "03-04"):
        market.day(day)
    assert market.alpaca.positions == {"A": 0, "B": 0}


@pytest.mark.parametrize("options", [LONG, PAIR], ids=["long", "pair"])
def test_the_orders_to_unwind_are_withdrawn_if_the_bars_return_before_the_open(market, options):
    held = market.open(options)
    market.yahoo.errors["B"] = DELISTED
    for day in WEEK:
        market.day(day)
    assert set(market.waiting_orders()) == ({"A", "B"} if options is PAIR else {"B"})
    market.yahoo.errors.clear()
    status = market.evening("03-01", time="19:00")
    assert market.waiting_orders() == {}
    assert [position.size for position in status.positions] == [held["A"], held["B"]]
    market.day("03-04")
    assert market.alpaca.positions == held


def test_a_position_that_was_sold_before_the_bars_returned_is_bought_again(market):
    market.open(LONG)
    market.yahoo.errors["B"] = DELISTED
    for day in (*WEEK, "03-04"):
        market.day(day)
    market.yahoo.errors.clear()
    market.evening("03-04", time="19:00")
    market.day("03-05")
    status = market.day("03-06")
    assert market.alpaca.positions["B"] == status.positions[1].size > 0
    assert abs(market.account.result().summary.pnl.unexplained) < 0.005
