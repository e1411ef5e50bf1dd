import pandas as pd
import pytest

from walkfold.feeds import BarFrequency
from walkfold.feeds.times import iso_times, wall_times


def sessions(days, first="09:30", bars=78, freq="5min"):
    return pd.DatetimeIndex(
        [t for day in days for t in pd.date_range(f"{day.date()} {first}", periods=bars, freq=freq)]
    )


WEEKDAYS = pd.bdate_range("2021-01-04", "2021-03-05")
HOURS = pd.date_range("2021-01-03 22:00", "2021-03-05 21:00", freq="h")
FOREX = HOURS[(HOURS + pd.Timedelta(hours=2)).day_of_week < 5]


@pytest.mark.parametrize(
    ("index", "per_year", "following"),
    [
        (WEEKDAYS, 252, "2021-03-08"),
        (WEEKDAYS[:3], 252, "2021-01-07"),
        (WEEKDAYS.delete([10, 30]) + pd.Timedelta(hours=16), 252, "2021-03-08"),
        (pd.date_range("2021-01-01", "2021-03-05"), 365, "2021-03-06"),
        (
            pd.bdate_range("2021-01-03", "2021-03-04", freq="C", weekmask="Sun Mon Tue Wed Thu"),
            252,
            "2021-03-07",
        ),
        (pd.date_range("2021-01-01", "2021-03-05", freq="W-FRI"), 52, "2021-03-12"),
        (pd.date_range("2019-01-01", "2021-03-01", freq="MS"), 12, "2021-04-01"),
        (pd.date_range("2015-01-01", "2021-01-01", freq="QS"), 4, "2021-04-01"),
        (sessions(WEEKDAYS), 252 * 78, "2021-03-08 09:30"),
        (sessions(WEEKDAYS)[:-5], 252 * 78, "2021-03-05 15:35"),
        (pd.date_range("2021-01-01", periods=1000, freq="min"), 365 * 1440, "2021-01-01 16:40"),
        (HOURS, 365 * 24, "2021-03-05 22:00"),
        (FOREX[:-30], 252 * 24, "2021-03-04 16:00"),
    ],
)
def test_bars_per_year_and_the_next_bar_come_from_the_data(index, per_year, following):
    times = wall_times(index)
    frequency = BarFrequency.of(times)
    assert frequency.bars_per_year == per_year
    assert pd.Timestamp(frequency.next_time(int(times[-1]))) == pd.Timestamp(following)


@pytest.mark.parametrize("zone", [None, "UTC", "America/St_Johns", "Asia/Kolkata"])
def test_times_are_written_as_pandas_writes_them(zone):
    index = pd.date_range("2021-03-13 22:00", periods=30, freq="h", tz=zone)
    assert iso_times(index, daily=False) == [time.isoformat() for time in index]
