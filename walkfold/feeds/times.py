"""The frequency of a series: how often its bars come, and when the next is due.

Times here are local wall-clock times, as nanoseconds since 1970.
"""

from dataclasses import dataclass
from datetime import timedelta, timezone, tzinfo
from typing import Any

import numpy as np
import pandas as pd

from walkfold.utils.arrays import Ints

DAY = 86_400 * 10**9
HOUR = DAY // 24
YEAR = 36_525 * DAY // 100
# A market that pauses for less trades round the clock, and any hour may end its day.
SHORTEST_NIGHT = 5 * HOUR
LAPSE = 14 * DAY
"""Longer than any exchange's holidays: a symbol that is silent for longer has stopped trading."""
USUAL_CLOSE_HOUR = 16
"""The local hour at which a daily bar is taken to close, unless its market trades every day."""
FREQUENCY_SAMPLE = 50_000
"""Enough bars to infer a long series' frequency from."""
# Trading days in a year, by trading days in a week.
_DAYS_A_YEAR = {7: 365, 6: 302, 5: 252}
_MONTH_DAYS = 365.25 / 12
# Holidays move a year's count of bars by up to this share, and a long weekend moves a short run's by this long.
_NEAR_SHARE = 0.05
_NEAR_TIME = 4 * DAY
_UNITS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def weekday(day: Any) -> Any:
    """Return the weekday, Monday as 0, of a day since 1970 or of each in an array. Day 0 was a Thursday."""
    return (day + 3) % 7


def calendar_period(period: str, day: Any) -> Any:
    """Number the ``weekly``, ``monthly`` or ``quarterly`` period of a day since 1970, or of each in an array."""
    if period == "weekly":
        # Weeks start on Monday, and 1970 began on a Thursday.
        return (day + 3) // 7
    month = np.asarray(day).astype("M8[D]").astype("M8[M]").astype(np.int64)
    return month // 3 if period == "quarterly" else month


def has_lapsed(silence: Any, step: Any) -> Any:
    """Tell whether the time since the last bar is over 14 days, and over three bars of length `step`.

    Both are in nanoseconds, as numbers or arrays.
    """
    return (silence > LAPSE) & (silence > 3 * step)


def wall_times(index: pd.DatetimeIndex) -> Ints:
    """Return an index as local wall-clock nanoseconds. A zone is dropped, so the result steps back when clocks do."""
    if index.tz is not None:
        index = index.tz_localize(None)
    if index.unit != "ns":
        index = index.as_unit("ns")
    return np.asarray(index.asi8, dtype=np.int64)


def is_daily(times: Ints) -> bool:
    """Tell whether each time has a later date than the one before. Fewer than two times count as daily."""
    return bool(np.all(np.diff(times // DAY) > 0))


def are_dates(index: pd.DatetimeIndex) -> bool:
    """Tell whether times are plain dates, as those of daily bars are."""
    return index.tz is None and not np.any(wall_times(index) % DAY)


def as_bar_times(index: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """Reduce daily and slower bars to their local date; leave intraday bars as they are."""
    index = index.as_unit("ns").rename("time")
    wall = wall_times(index)
    if not is_daily(wall):
        return index
    midnights = wall // DAY * DAY
    return pd.DatetimeIndex(midnights.view("M8[ns]"), name="time")


def market_offset(times: pd.DatetimeIndex, zone: tzinfo | None) -> float | None:
    """Return a market's hours east of UTC in standard time, or None if its first 30 stamps do not show them.

    The zone of daily stamps is not always the market's. Vendors stamp any market's days in UTC, so UTC is believed
    only if no day is skipped. A stamp that is neither at midnight nor in the afternoon may be on a foreign clock.
    """
    if zone is None:
        return None
    wall = wall_times(times[:30])
    if is_daily(wall):
        if str(zone) == "UTC" and np.any(np.diff(wall // DAY) > 1):
            return None
        if not all(time == 0 or is_usual_close(time) for time in (wall % DAY).tolist()):
            return None
    # Standard time is the lesser of January's offset and July's, in either hemisphere.
    offsets = [pd.Timestamp(2020, month, 15, tz=zone).utcoffset() for month in (1, 7)]
    return float(min(offsets).total_seconds()) / 3600


def is_usual_close(time_of_day: int) -> bool:
    """Tell whether an exchange could close at this local time, in nanoseconds since midnight."""
    return 14 * HOUR <= time_of_day <= 18 * HOUR


def market_zone(hours: float) -> tzinfo:
    """Return a zone from which `market_offset` reads these hours, even where they are 0."""
    return timezone(timedelta(hours=hours), f"UTC{hours:+g}")


def count_before(times: pd.DatetimeIndex, moment: str, daily: bool) -> int:
    """Count the bars before the first that is at an ISO moment, or later.

    A moment with an offset is an instant, which tells apart the two passes of an hour when clocks go back.
    """
    if times.tz and not daily and pd.Timestamp(moment).tz:
        return int(times.searchsorted(pd.Timestamp(moment)))
    start, _ = moment_span(moment, times.tz, daily)
    is_later = wall_times(times) >= start
    return int(is_later.argmax()) if is_later.any() else len(times)


def moment_span(text: str, zone: tzinfo | None, daily: bool) -> tuple[int, int]:
    """Return the first and last wall-clock nanosecond of an ISO year, month, date or time.

    Parameters
    ----------
    zone : tzinfo or None
        The clock to convert a time with an offset to. With None, the offset is dropped.
    daily : bool
        Whether a time stands for its whole day.
    """
    if len(text) <= len("2020-01-31"):
        period = pd.Period(text)
        return period.start_time.value, (period + 1).start_time.value - 1
    moment = pd.Timestamp(text)
    if moment.tzinfo is not None and zone is not None:
        moment = moment.tz_convert(zone)
    time = moment.tz_localize(None).value
    if not daily:
        return time, time
    midnight = time // DAY * DAY
    return midnight, midnight + DAY - 1


def show_time(time: int | pd.Timestamp) -> str:
    """Write a time for people. Midnight without a zone is written as the date alone."""
    return str(pd.Timestamp(time)).removesuffix(" 00:00:00")


def zone_name(zone: tzinfo | None) -> str | None:
    """Return a name by which pandas knows the zone."""
    if zone is None:
        return None
    # A dateutil zone knows only the path of its file.
    path_or_name = str(getattr(zone, "_filename", zone))
    _, _, name = path_or_name.rpartition("zoneinfo/")
    return name


def iso_time(time: pd.Timestamp, daily: bool) -> str:
    """Write one time in ISO 8601."""
    return iso_times(pd.DatetimeIndex([time]), daily)[0]


def iso_times(times: pd.DatetimeIndex, daily: bool, clock: pd.DatetimeIndex | None = None) -> list[str]:
    """Write times in ISO 8601, with no more decimals than they need. A missing time is an empty string.

    Parameters
    ----------
    clock : pandas.DatetimeIndex, optional
        The same instants as another clock showed them, to be written instead, with that clock's offsets.
    """
    if clock is None:
        clock = times
    wall = clock.tz_localize(None).as_unit("ns").to_numpy()
    is_present = ~np.isnat(wall)
    unit: Any = "D" if daily else _coarsest_unit(wall[is_present].view(np.int64))
    texts: list[str] = np.where(is_present, np.datetime_as_string(wall, unit), "").tolist()
    if times.tz is None:
        return texts
    offsets = ((wall.view(np.int64) - times.as_unit("ns").asi8) // (60 * 10**9)).tolist()
    suffixes = {minutes: _iso_offset(minutes) for minutes in set(offsets)}
    return [text + suffixes[minutes] if text else "" for text, minutes in zip(texts, offsets, strict=True)]


def _coarsest_unit(times: Ints) -> str:
    """Return the coarsest NumPy unit, from seconds down, that holds every time exactly."""
    return next(unit for unit, size in _UNITS.items() if not (times % size).any())


def _iso_offset(minutes_east: int) -> str:
    sign = "-" if minutes_east < 0 else "+"
    hours, minutes = divmod(abs(minutes_east), 60)
    return f"{sign}{hours:02}:{minutes:02}"


@dataclass(frozen=True)
class BarFrequency:
    """The schedule on which bars come, as inferred from past ones.

    Attributes
    ----------
    step : int
        The usual gap between bars, in nanoseconds.
    weekdays : tuple of int
        The days on which the market trades, Monday as 0.
    session : tuple of int
        Time of day of the first and last intraday bar, in nanoseconds.
    bars_per_year : float
        The count that is usual for such bars: 252 for exchange days and 365 for markets that never shut, times the
        bars in a day; 52 for weeks and 12 for months. The function `bars_per_year` checks it against the dates.
    """

    step: int = DAY
    weekdays: tuple[int, ...] = (0, 1, 2, 3, 4)
    session: tuple[int, int] = (0, DAY)
    bars_per_year: float = 252.0

    @classmethod
    def of(cls, times: Ints) -> "BarFrequency":
        """Infer the frequency from the median gap between sorted times. Fewer than two are taken for exchange days."""
        if len(times) < 2:
            return cls()
        step = int(np.median(np.diff(times)))
        if step < DAY * 0.8:
            return _intraday_frequency(times, max(step, 1))
        days = round(step / DAY)
        if days > 4:
            return cls(days * DAY, tuple(range(7)), bars_per_year=_slow_bars_per_year(days))
        weekdays = _open_weekdays(times // DAY)
        return cls(weekdays=weekdays, bars_per_year=_days_per_year(weekdays))

    @property
    def daily(self) -> bool:
        """Whether bars are a day or more apart, so that only their dates matter."""
        return self.step >= DAY

    def next_time(self, time: int) -> int:
        """Return when the bar after the one at `time` is expected. Holidays cannot be foreseen."""
        day = time // DAY
        if self.step >= 28 * DAY:
            months = pd.DateOffset(months=round(self.step / DAY / _MONTH_DAYS))
            return int((pd.Timestamp(day * DAY) + months).value)
        if self.step > DAY:
            return day * DAY + self.step
        first_of_day, last_of_day = self.session
        if not self.daily and time % DAY + self.step <= last_of_day:
            return time + self.step
        day += 1
        while weekday(day) not in self.weekdays:
            day += 1
        return day * DAY + first_of_day


def years_between(first: int, last: int) -> float:
    """Return the years of 365.25 days from one time to another."""
    return (int(last) - int(first)) / YEAR


def bars_per_year(times: Ints, first: int = 0) -> float:
    """Return the annualisation factor: the conventional count, such as 252, if the bars are near it, else their own.

    Parameters
    ----------
    first : int
        The first bar to count. Earlier ones only help to infer the convention, which a short run cannot show.
    """
    measured = times[first:]
    n_returns = len(measured) - 1
    years = years_between(measured[0], measured[-1])
    tolerance = _NEAR_SHARE * years + _NEAR_TIME / YEAR
    for sample in (times, measured):
        conventional = BarFrequency.of(sample).bars_per_year
        if years <= 0 or abs(n_returns / conventional - years) <= tolerance:
            return conventional
    return n_returns / years


def _slow_bars_per_year(days: int) -> float:
    if days >= 28:
        return 12 / round(days / _MONTH_DAYS)
    if days % 7 == 0:
        return 52 / (days // 7)
    return 365 / days


def _days_per_year(weekdays: tuple[int, ...]) -> float:
    return float(_DAYS_A_YEAR.get(len(weekdays), 52 * len(weekdays)))


def _open_weekdays(days: Ints) -> tuple[int, ...]:
    """Find the weekdays with at least half the bars of a typical trading day."""
    bar_counts = np.bincount(weekday(days), minlength=7)
    day_counts = np.bincount(weekday(np.arange(days.min(), days.max() + 1)), minlength=7)
    bars_a_day = bar_counts / np.maximum(day_counts, 1)
    is_busy = bars_a_day >= np.median(bars_a_day[bars_a_day > 0]) / 2
    # Until a whole week has passed, a Monday to Friday that has not come yet counts as open.
    return tuple(day for day in range(7) if is_busy[day] or (day < 5 and not day_counts[day]))


def _intraday_frequency(times: Ints, step: int) -> BarFrequency:
    """Infer the session from the median day: its count of bars, and the times of its first and last.

    A market that goes without a pause for longer than any exchange's session is taken to trade round the clock.
    """
    if np.max(np.diff(times)) <= step and times[-1] - times[0] >= DAY * 0.6:
        whole_day = (int(times[0] % step), DAY - 1)
        return BarFrequency(step, tuple(range(7)), whole_day, 365 * DAY / step)
    days = times // DAY
    first_bars = np.flatnonzero(np.diff(days, prepend=days[0] - 1))
    last_bars = np.append(first_bars[1:], len(times)) - 1
    if len(first_bars) > 2:
        # The days at either end may be cut short.
        first_bars = first_bars[1:-1]
        last_bars = last_bars[1:-1]
    bars_a_day = float(np.quantile(last_bars - first_bars + 1, 0.5, method="higher"))
    first_of_day = int(np.quantile(times[first_bars] % DAY, 0.5, method="lower"))
    last_of_day = int(np.quantile(times[last_bars] % DAY, 0.5, method="higher"))
    if days[-1] <= days[0]:
        # No session has been seen to end yet.
        last_of_day = DAY - 1
    weekdays = _open_weekdays(days)
    return BarFrequency(step, weekdays, (first_of_day, last_of_day), bars_a_day * _days_per_year(weekdays))
