"""Times whose UTC offsets change are merged by the days that the file wrote."""

from pathlib import Path

import pandas as pd
import pytest

import walkfold

from alpaca_server import FakeClock
from helpers import prices

MERGE = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}
HOURS = pd.date_range("2021-02-01", "2021-11-30 23:00", freq="h", tz="America/New_York", name="time")
ALL_DAY = prices(len(HOURS), index=HOURS)
SESSIONS = ALL_DAY[(HOURS.day_of_week < 5) & (HOURS.hour >= 9) & (HOURS.hour < 16)]


def assert_days_of(frame, bars):
    expected = frame.groupby(frame.index.tz_localize(None).normalize()).agg(MERGE)
    pd.testing.assert_frame_equal(
        bars.to_frame(), expected, check_dtype=False, check_index_type=False, check_freq=False
    )


@pytest.mark.parametrize("first", ["2021-02-01", "2021-07-01"])
@pytest.mark.parametrize("form", ["file", "newest first", "pattern", "a file a month", "bars"])
def test_each_day_closes_with_its_own_last_hour(first, form):
    frame = ALL_DAY[first:]
    data = "p.csv"
    options = {}
    rows = frame[::-1] if form == "newest first" else frame
    rows.to_csv("p.csv")
    if form == "pattern":
        frame.to_csv("p.csv", date_format="%d/%m/%Y %H:%M%z")
        options = {"date_format": "%d/%m/%Y %H:%M%z"}
    if form == "a file a month":
        data = "months"
        Path(data).mkdir()
        for month, part in frame.groupby(frame.index.month):
            part.to_csv(f"months/X-2021-{month:02}.csv")
    if form == "bars":
        data = walkfold.load_bars("p.csv")
    assert_days_of(frame, walkfold.load_bars(data, resample="1d", **options))


def test_dates_cut_and_hours_merge_on_the_written_clock():
    ALL_DAY.to_csv("p.csv")
    cut = walkfold.load_bars("p.csv", resample="1d", since="2021-06-01", until="2021-06-30")
    assert_days_of(ALL_DAY["2021-06-01":"2021-06-30"], cut)
    assert walkfold.load_bars("p.csv", until="2021-06-30T16:00+00:00").times[-1] == pd.Timestamp("2021-06-30 16:00Z")
    six_hourly = walkfold.load_bars("p.csv", resample="6h", until="2021-10")
    assert set(six_hourly.times.tz_convert(HOURS.tz).hour) == {5, 11, 17, 23}


def test_daily_files_with_one_offset_each_keep_their_dates():
    days = prices(120, index=pd.bdate_range("2021-01-04", periods=120, tz="America/New_York"))
    Path("months").mkdir()
    for month, part in days.groupby(days.index.month):
        part.to_csv(f"months/X-2021-{month:02}.csv")
    assert list(walkfold.load_bars("months").times) == list(days.index.tz_localize(None))


def test_a_paper_account_merges_the_same_days():
    options = {"resample": "1d", "lags": 1, "window": 30, "start": "2021-06-01"}
    for last in ("2021-07-09", "2021-11-30"):
        ALL_DAY[:last].to_csv("p.csv")
        status = walkfold.PaperAccount("account", FakeClock("2022-01-01")).step("p.csv", **options)
        assert status.positions[0].last_bar == last
    assert status.equity == pytest.approx(walkfold.backtest("p.csv", **options).summary.performance.final_equity)


@pytest.mark.parametrize("span", ["1d", "1mo"])
def test_a_clock_that_splits_sessions_asks_for_the_zone(cli, span):
    SESSIONS.tz_convert("Asia/Singapore").to_csv("p.csv")
    cli("run", "p.csv", "--resample", span).refused("2021-0", "split in two", "--tz")
    cli("paper", "step", "p.csv", "--resample", span, "--state", "a").refused("split in two", "--tz")
    assert_days_of(SESSIONS, walkfold.load_bars("p.csv", resample="1d", tz="America/New_York"))


@pytest.mark.parametrize(
    ("frame", "span"),
    [
        (SESSIONS.tz_convert("UTC"), "1d"),
        (SESSIONS.tz_convert("Asia/Singapore"), "1w"),
        (SESSIONS.tz_convert("Asia/Singapore"), "2h"),
        (ALL_DAY.tz_convert("UTC")[::12], "1d"),
        (ALL_DAY[HOURS.hour != 17], "1d"),
    ],
)
def test_a_clock_that_splits_no_session_is_taken(frame, span):
    assert len(walkfold.load_bars(frame, resample=span)) > 40


def test_days_merged_on_a_foreign_clock_are_not_taken_to_close_in_its_afternoon():
    offsets = [walkfold.load_bars(one, resample="1d").utc_offset for one in (SESSIONS, SESSIONS.tz_convert("UTC"))]
    assert offsets == [-5, None]
