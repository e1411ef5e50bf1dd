"""Missing bars of any length are reported, and a market's own pauses are not."""

import exchange_calendars
import pandas as pd
import pytest

import walkfold

from helpers import prices


def gaps_in(times):
    reading = walkfold.inspect(prices(len(times), index=times))
    return [finding for finding in reading.findings if finding.kind == "gaps"]


def minutes_of(exchange, every):
    minutes = exchange_calendars.get_calendar(exchange, start="2023-02-01", end="2023-04-28").minutes
    return minutes[minutes.minute % every == 0]


@pytest.mark.parametrize(
    ("frequency", "missing", "longest"),
    [("min", 1, "2 minutes"), ("h", 5, "6 hours"), ("4h", 1, "8 hours"), ("D", 2, "3 days"), ("W", 1, "14 days")],
)
def test_a_hole_in_a_market_that_never_shuts_is_reported(frequency, missing, longest):
    times = pd.date_range("2015-01-04", periods=400, freq=frequency)
    assert gaps_in(times) == []
    [finding] = gaps_in(times.delete(range(120, 120 + missing)))
    assert finding.count == 1
    assert finding.affects_run
    assert f"the longest is {longest}" in finding.message


def test_a_missing_month_is_reported():
    times = pd.date_range("2000", periods=100, freq="MS")
    assert gaps_in(times) == []
    assert "59 days, after 2003-01-01" in gaps_in(times.drop("2003-02-01"))[0].message


@pytest.mark.parametrize("zone", ["UTC", "America/New_York"])
@pytest.mark.parametrize("exchange", ["XNYS", "XTKS", "XHKG", "XASX"])
def test_nights_lunch_breaks_and_holidays_are_no_holes_but_part_of_a_session_is(exchange, zone):
    times = minutes_of(exchange, 5).tz_convert(zone)
    assert gaps_in(times) == []
    [finding] = gaps_in(times.delete([3, 4]))
    assert finding.count == 1
    assert "15 minutes" in finding.message


def test_a_change_of_the_clocks_is_no_hole():
    assert gaps_in(pd.date_range("2023-03-01", "2023-04-01", freq="h", tz="Europe/Berlin")) == []


def test_an_exchanges_holidays_are_no_holes_in_its_days():
    assert gaps_in(exchange_calendars.get_calendar("XNYS", start="2015-01-02", end="2019-12-31").sessions) == []
