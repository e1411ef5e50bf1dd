"""A stock changes its ticker at Alpaca, from B to C."""

import sqlite3
from contextlib import closing

import exchange_calendars
import numpy as np
import pandas as pd
import pytest

import walkfold
from walkfold.paper.journal import Journal

from helpers import prices
from yahoo_server import at, on_yahoo

DAYS = exchange_calendars.get_calendar("XNYS", start="2021-01-04", end="2021-12-31").sessions
# With a window of two, the mean model is long after a rise and, here, flat after a fall.
OPTIONS = {"model": "mean", "window": 2, "refit": 1, "long_only": True, "broker": "alpaca"}
RISING = [47, 48, 49, 50, 51, 52, 53, 54, 55, 56]
TURNING = [47, 48, 49, 50, 51, 52, 53, 50, 49, 48]


class Market:
    """Alpaca serves the bars and fills the orders, each at the close before."""

    def __init__(self, server, closes):
        self.server = server
        self.today = 3
        self.account = walkfold.PaperAccount("account", server.clock)
        for name, values in closes.items():
            close = np.array(values, float)
            open_ = np.r_[close[0], close[:-1]]
            columns = {"open": open_, "high": np.fmax(open_, close), "low": np.fmin(open_, close), "close": close}
            server.bars[name] = pd.DataFrame(
                columns | {"volume": 1e6}, DAYS[: len(close)].tz_localize("America/New_York")
            )

    def evening(self, data=None, **options):
        self.server.close_market()
        self.server.clock.time = DAYS[self.today].tz_localize("UTC") + pd.Timedelta(hours=23)
        return self.account.step(data, **options)

    def days(self, count, data=None):
        for _ in range(count):
            self.today += 1
            self.server.open_market({name: bars["open"].iloc[self.today] for name, bars in self.server.bars.items()})
            status = self.evening(data)
        return status


def holding(alpaca, data="alpaca:A,B", closes=TURNING):
    market = Market(alpaca, {"A": RISING, "B": closes})
    market.evening(data, **OPTIONS)
    market.days(1)
    return market


@pytest.mark.parametrize("data", ["alpaca:A,B", "alpaca:B"])
def test_the_position_and_the_bars_are_followed_to_the_new_ticker(alpaca, data):
    market = holding(alpaca, data)
    shares = alpaca.positions["B"]
    alpaca.rename("B", "C")
    status = market.days(2)
    assert (status.positions[-1].size, status.positions[-1].last_bar) == (shares, str(DAYS[6].date()))
    assert any("B now trades as C" in event for event in status.events)
    market.days(2)
    assert alpaca.positions["C"] == 0
    [trade] = market.account.result().trades.query("symbol == 'B'").itertuples()
    assert trade.exit_reason == "signal"
    fill_values = market.account.result().fills.query("symbol == 'B'")["value"]
    assert fill_values.diff().iloc[-1] == shares * (TURNING[7] - TURNING[3])
    assert market.account.diff().data_revisions == pytest.approx(0, abs=0.005)


def test_a_stock_that_is_not_held_is_followed_to_its_new_ticker(alpaca):
    market = holding(alpaca, closes=[56, 55, 54, 53, 52, 51, 53, 54, 55, 56])
    alpaca.rename("B", "C")
    status = market.days(3)
    assert alpaca.positions["C"] == status.positions[1].size > 0


def test_another_company_that_takes_the_old_ticker_is_not_traded(alpaca):
    market = holding(alpaca)
    alpaca.rename("B", "C")
    del alpaca.assets["B"]
    alpaca.bars["B"] = alpaca.bars["A"] * 1.01
    market.days(4)
    assert (alpaca.positions["C"], "B" in alpaca.positions) == (0, False)
    assert market.account.result().forecasts.query("symbol == 'B'")["close"].tolist() == TURNING[3:9]


def test_a_new_asset_under_the_same_ticker_is_the_same_stock(alpaca):
    market = holding(alpaca)
    del alpaca.asset_ids["B"]
    assert market.days(2).positions[1].size == alpaca.positions["B"] > 0
    alpaca.rename("B", "C")
    assert market.days(1).positions[1].size == alpaca.positions["C"] > 0


def test_an_account_that_kept_no_ids_learns_them_from_its_orders(alpaca):
    market = holding(alpaca)
    with closing(sqlite3.connect(market.account.file)) as connection, connection:
        journal = Journal(connection)
        state = journal.state()
        for member in state["symbols"]:
            member["asset_id"] = None
        journal.put_state(state)
    alpaca.rename("B", "C")
    assert market.days(2).positions[1].size == alpaca.positions["C"] > 0


def test_prices_of_the_users_own_keep_the_old_name_and_may_not_have_both(alpaca):
    market = Market(alpaca, {"B": TURNING})
    bars = alpaca.bars["B"].tz_localize(None)
    market.evening({"B": bars}, **OPTIONS, calendar="XNYS")
    market.days(1)
    alpaca.rename("B", "C")
    market.days(4)
    assert alpaca.positions == {"C": 0}
    with pytest.raises(walkfold.ConfigError, match="B and C are one stock"):
        market.evening({"B": bars, "C": bars}, accept_changes=True)


def test_yahoo_is_asked_for_the_new_ticker_in_its_own_spelling(alpaca, monkeypatch, tmp_path):
    yahoo = on_yahoo(monkeypatch, tmp_path)
    yahoo.bars = prices(index=yahoo.bars.index, returns=np.linspace(0.001, 0.002, 60))
    yahoo.listed = {"A"}
    yahoo.now = at("2024-03-07 17:00")
    yahoo.session = "2024-03-07"
    account = walkfold.PaperAccount("account")
    account.step("yahoo:A", **OPTIONS)
    alpaca.open_market({"A": 50.0})
    alpaca.rename("A", "C.A")
    yahoo.listed = {"C-A"}
    yahoo.now = at("2024-03-08 17:00")
    yahoo.session = "2024-03-08"
    [position] = account.step().positions
    assert (position.last_bar, position.size) == ("2024-03-08", alpaca.positions["C.A"])
