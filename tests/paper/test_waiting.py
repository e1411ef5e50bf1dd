"""Calendars, sleep, and why there is no order."""

import threading
from types import SimpleNamespace

import exchange_calendars
import pandas as pd
import pytest

import walkfold
from walkfold import PaperAccount
from walkfold.feeds.sessions import Sessions

from alpaca_server import FakeClock
from helpers import prices


@pytest.mark.parametrize("calendar", ["XSHG", "XBOM"])
@pytest.mark.parametrize("day", ["2026-12-15", "2026-12-31", "2060-03-10"])
def test_a_calendar_works_near_and_past_its_last_year(calendar, day):
    frame = prices(60, index=pd.bdate_range(end=day, periods=60))
    for hour, last in ((5, -2), (11, -1)):
        status = PaperAccount("a", FakeClock(f"{day} {hour}:00")).step(frame, calendar=calendar, window=20)
        assert (status.positions[0].last_bar, status.positions[0].overdue_bars) == (str(frame.index[last].date()), 0)


def test_a_calendar_near_its_last_year_keeps_its_holidays():
    last = exchange_calendars.get_calendar("XBOM", start="2020-01-01", end="2020-12-31").bound_max()
    first = last.replace(month=1, day=1)
    sessions = exchange_calendars.get_calendar("XBOM", start=first, end=last).sessions
    dates = pd.to_datetime(Sessions.around("XBOM", first.value, last.value).dates)
    assert len(pd.bdate_range(first, last).difference(sessions)) > 5
    assert list(dates[dates.year == last.year]) == list(sessions)
    assert dates[-1] > last


def test_a_lunch_break_has_no_missing_bars_and_is_slept_through():
    frame = prices(24, index=pd.date_range("2024-03-05 09:30", periods=24, freq="5min", tz="Asia/Shanghai"))
    stop = threading.Event()
    clock = FakeClock("2024-03-05 04:50")
    clock.on_sleep = stop.set
    account = PaperAccount("a", clock)
    assert account.step(frame, calendar="XSHG", window=10, lags=1).positions[0].overdue_bars == 0
    account.run(stop=stop)
    assert clock.slept == [15 * 60 + 1]
    clock.time = pd.Timestamp("2024-03-05 05:31", tz="UTC")
    assert account.status().positions[0].overdue_bars == 2


@pytest.mark.parametrize(("jump", "waits"), [(0, 100), (3600, 1), (-3600, 100)])
def test_a_long_sleep_is_short_waits_that_notice_a_suspend(monkeypatch, jump, waits):
    waited = []

    def wall_clock():
        """Jump during the first wait, as the monotonic clock does not."""
        return sum(waited) + jump if waited else 0

    monkeypatch.setattr("walkfold.utils.clock.time", SimpleNamespace(time=wall_clock, monotonic=lambda: sum(waited)))
    walkfold.Clock().sleep(100, SimpleNamespace(wait=waited.append))
    assert waited == [1] * waits


def test_a_sleep_ends_when_it_is_told_to():
    waited = []

    def stop_at_the_third_wait(seconds):
        waited.append(seconds)
        return len(waited) == 3

    walkfold.Clock().sleep(1e9, SimpleNamespace(wait=stop_at_the_third_wait))
    assert len(waited) == 3


def test_status_shows_the_forecast_beside_its_threshold(cli):
    frame = prices(200)
    frame.to_csv("p.csv")
    cli("paper", "step", "p.csv", "--state", "a", "--model", "mean", "--window", 100, "--threshold-bps", 80)
    [position] = cli("paper", "status", "--state", "a", "--json").json["positions"]
    mean = 1e4 * frame.close.apply("log").diff()[-100:].mean()
    assert (position["forecast_bps"], position["threshold_bps"], position["weight"]) == pytest.approx((mean, 80, 0))
    text = " ".join(cli("paper", "status", "--state", "a").out.split())
    assert f"p {mean:.1f} 80.0" in text
    assert "within its threshold" in text


def test_status_shows_a_pairs_spread_beside_its_bands():
    account = PaperAccount("a")
    status = account.step({"Y": prices(200), "X": prices(200, seed=1)}, model="pairs", hedge="static", entry=9, stop=10)
    spread = account.result().forecasts["spread"].iloc[-2]
    assert status.spread.z == spread
    assert f"{spread:.2f} 9.00" in " ".join(repr(status).split())


def test_a_pair_whose_leg_has_long_been_silent_is_closed():
    frames = {"Y": prices(300), "X": prices(200, seed=1)}
    while_both_trade = {name: frame[:200] for name, frame in frames.items()}
    options = {"hedge": "static", "entry": 0.02, "exit": 0.01, "stop": 99}
    account = PaperAccount("a", FakeClock())
    status = account.step(while_both_trade, model="pairs", start="2015-09-01", **options)
    assert all(position.size for position in status.positions)
    status = account.step(frames)
    assert [position.size for position in status.positions] == [0, 0]
    assert "over 90 days" in status.events[-1]
