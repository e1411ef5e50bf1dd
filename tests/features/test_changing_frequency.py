"""An input's period is judged value by value, so a series may change its frequency."""

import numpy as np
import pandas as pd
import pytest

import walkfold
from walkfold.features.timing import timing
from walkfold.feeds.inputs import Input, load_inputs

from helpers import prices

DAYS = pd.bdate_range("2009-01-01", "2013-12-31")
TURN = pd.Timestamp("2011-01-01")


def bars_on(times):
    return walkfold.load_bars(prices(len(times), index=times))


@pytest.fixture(scope="module")
def daily():
    return bars_on(DAYS)


def turning(before, after):
    early = pd.date_range("1990-01-01", TURN, freq=before, inclusive="left")
    return early.append(pd.date_range(TURN, "2013-12-31", freq=after))


def lined_up(times, bars, delay=None):
    values = np.arange(len(times), dtype=float)
    return timing(Input("x", times, values, None), bars, delay)


def stamps_seen(times, bars, delay=None):
    """Return, for each bar, the stamp of the value that it sees."""
    latest = lined_up(times, bars, delay).latest
    return pd.Series(times[latest], bars.times).where(latest >= 0)


@pytest.mark.parametrize("delay", [None, 0])
@pytest.mark.parametrize(
    ("before", "after"),
    [("QS", "MS"), ("QE", "ME"), ("B", "MS"), ("B", "BMS"), ("W-FRI", "ME"), ("MS", "QS"), ("W-FRI", "B")],
)
def test_each_frequency_of_an_input_is_timed_as_it_would_be_alone(daily, before, after, delay):
    times = turning(before, after)
    seen = stamps_seen(times, daily, delay)
    early = stamps_seen(times[times < TURN], daily, delay)
    late = stamps_seen(times[times >= TURN], daily, delay)
    assert seen[:"2010-12-30"].equals(early[:"2010-12-30"])
    assert seen["2011-07-01":].equals(late["2011-07-01":])


@pytest.mark.parametrize("delay", [None, 0])
@pytest.mark.parametrize(
    ("before", "after", "period", "count"),
    [
        ("B", "MS", "M", 2),
        ("B", "MS", "M", 8),
        ("B", "BMS", "M", 8),
        ("W-FRI", "MS", "M", 2),
        ("W-FRI", "MS", "M", 8),
        ("MS", "QS", "Q", 3),
        ("MS", "QS", "Q", 8),
        ("QS", "YS", "Y", 2),
        ("QS", "MS", "M", 8),
    ],
)
def test_no_value_is_seen_before_its_period_has_ended(daily, before, after, period, count, delay):
    times = turning(before, after)
    seen = stamps_seen(times[: times.searchsorted(TURN) + count], daily, delay)
    seen = seen[seen >= TURN]
    ends = seen.dt.to_period(period).dt.end_time.dt.normalize()
    assert len(seen)
    assert (seen.index >= ends).all()


def test_a_week_that_is_stamped_with_its_monday_is_not_taken_for_a_day(daily):
    seen = stamps_seen(turning("B", "W-MON"), daily)
    seen = seen[seen >= TURN]
    assert (seen.index - seen).min() == pd.Timedelta(days=14)


def test_a_half_year_is_known_on_its_last_day_whatever_its_length(daily):
    seen = stamps_seen(pd.date_range("2005-01-01", "2013-01-01", freq="6MS"), daily, delay=0)
    assert list(seen["2012-12-28":"2012-12-31"].dt.month) == [1, 7]


def test_minutes_that_turn_into_hours_are_seen_once_each_hour_has_ended():
    minutes = pd.date_range("2021-03-01", periods=200, freq="5min")
    times = minutes[:96].append(minutes[96::12])
    seen = stamps_seen(times, bars_on(minutes))
    hours = seen[seen >= minutes[96]]
    # The bar that begins at 55 minutes past closes with the hour.
    assert (hours.index - hours).min() == pd.Timedelta(minutes=55)


def with_holes(frequency, share):
    times = pd.date_range("2009-01-01", "2013-12-31", freq=frequency)
    return times[np.random.default_rng(0).random(len(times)) > share]


MEETINGS = pd.Timestamp("2009-01-28") + pd.to_timedelta(np.cumsum([42, 42, 49, 35, 56, 42, 42, 49] * 5), "D")
SERIES = {
    "quarters, then months": turning("QS", "MS"),
    "weeks, then days": turning("W-FRI", "B"),
    "days, then ends of weeks": turning("B", "W-FRI"),
    "ends of months, then of quarters": turning("ME", "QE"),
    "days with holes": with_holes("B", 0.2),
    "months with holes": with_holes("MS", 0.15),
    "meetings": MEETINGS,
}


@pytest.mark.parametrize("delay", [None, 0])
@pytest.mark.parametrize("name", SERIES)
def test_cutting_off_an_inputs_future_changes_no_past_timing(daily, name, delay):
    times = SERIES[name]
    whole = lined_up(times, daily, delay).latest
    for cut in DAYS[100::9]:
        part = lined_up(times[times <= cut], daily, delay).latest
        assert list(part[cut >= DAYS]) == list(whole[cut >= DAYS]), cut


@pytest.mark.parametrize("missing", [1, 2, 4])
def test_missing_months_do_not_delay_the_one_before_them(daily, missing):
    months = pd.date_range("2009-01-01", "2013-12-01", freq="MS")
    first_missing = months.get_loc("2011-02-01")
    seen = stamps_seen(months.delete(range(first_missing, first_missing + missing)), daily)
    assert seen["2011-02-28"] == pd.Timestamp("2011-01-01")


def test_monthly_bars_that_turn_daily_no_longer_see_to_the_end_of_the_month():
    bars = bars_on(turning("MS", "B"))
    seen = stamps_seen(pd.date_range("1990-01-01", "2013-12-01", freq="MS"), bars, delay=0)[TURN:]
    assert (seen.index >= seen + pd.offsets.MonthEnd()).all()


def test_a_lone_bar_on_the_first_of_a_month_is_not_taken_for_the_month(daily):
    months = pd.date_range("2008-06-01", "2009-06-01", freq="MS")
    first_bar = daily.take(slice(1))
    assert stamps_seen(months, first_bar, delay=0).iloc[0] == pd.Timestamp("2008-12-01")


def test_the_note_gives_the_latest_period_and_says_that_it_changed(daily):
    note = lined_up(turning("QS", "MS"), daily).note
    assert "1 month after the end of its month" in note
    assert "Its frequency changes" in note
    assert "changes" not in lined_up(with_holes("B", 0.2), daily).note


def test_a_survey_that_turned_monthly_is_seen_as_any_monthly_series(shared):
    [series] = load_inputs(shared / "misread/fred_quarterly_then_monthly.csv")
    seen = stamps_seen(series.times, bars_on(DAYS))
    assert seen[seen == "2012-02-01"].index[0] == pd.Timestamp("2012-04-02")
