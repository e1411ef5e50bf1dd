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
_DAYS_A_YEAR = {7: 365, 6: 302, 5: 252}
_MONTH_DAYS = 365.25 / 12
# Holidays move a year's count of bars by up to this share, and a long weekend moves a short run's by this long.
_NEAR_SHARE, _NEAR_TIME = 0.05, 4 * DAY
_UNITS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def weekday(day: Any) -> Any:
    """Return the weekday, Monday as 0.

    Parameters
    ----------
    day : int or numpy.ndarray
        Days since 1970. Day 0 was a Thursday.
    """
    return (day + 3) % 7


def calendar_period(period: str, day: Any) -> Any:
    """Number the ``weekly``, ``monthly`` or ``quarterly`` period of a day since 1970, or of each in an array."""
    if period == "weekly":
        # Weeks start on Monday, and 1970 began on a Thursday.
        return (day + 3) // 7
    month = np.asarray(day).astype("M8[D]").astype("M8[M]").astype(np.int64)
    return month // 3 if period == "quarterly" else month


def has_lapsed(silence: Any, step: Any) -> Any:
    """Tell whether a silence is longer than 14 days, and than three bars.

    Parameters
    ----------
    silence, step : int or numpy.ndarray
        The time since the last bar, and the length of a bar, in nanoseconds.
    """
    return (silence > LAPSE) & (silence > 3 * step)


def wall_times(index: pd.DatetimeIndex) -> Ints:
    """Return an index as local wall-clock nanoseconds.

    Parameters
    ----------
    index : pandas.DatetimeIndex
        Any zone is dropped, not converted, so the result can step back when clocks do.
    """
    local = index if index.tz is None else index.tz_localize(None)
    return np.asarray((local if local.unit == "ns" else local.as_unit("ns")).asi8, dtype=np.int64)


def is_daily(times: Ints) -> bool:
    """Tell whether bars are a day or more apart, going by their dates.

    Parameters
    ----------
    times : numpy.ndarray
        Wall-clock nanoseconds, oldest first. Fewer than two count as daily.
    """
    return bool(np.all(np.diff(times // DAY) > 0))


def are_dates(index: pd.DatetimeIndex) -> bool:
    """Tell whether times are plain dates, as those of daily bars are."""
    return index.tz is None and not np.any(wall_times(index) % DAY)


def as_bar_times(index: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """Reduce daily and slower bars to their local date; leave intraday bars as they are."""
    index = index.as_unit("ns").rename("time")
    wall = wall_times(index)
    return pd.DatetimeIndex((wall // DAY * DAY).view("M8[ns]"), name="time") if is_daily(wall) else index


def market_offset(times: pd.DatetimeIndex, zone: tzinfo | None) -> float | None:
    """Return a market's hours east of UTC, without summer time, if the stamps of its bars tell.

    Vendors stamp any market's days in UTC, which places only one that never shuts. A day that is stamped neither at
    midnight nor in the afternoon may be on another market's clock.

    Parameters
    ----------
    times : pandas.DatetimeIndex
        The stamps, oldest first, of which the first 30 count.
    zone : tzinfo or None
        The zone that they are stamped in. None tells nothing.
    """
    if zone is None:
        return None
    first = wall_times(times[:30])
    if is_daily(first):
        in_utc = str(zone) == "UTC" and np.any(np.diff(first // DAY) > 1)
        if in_utc or not all(time == 0 or is_usual_close(time) for time in (first % DAY).tolist()):
            return None
    return float(min(pd.Timestamp(2020, month, 15, tz=zone).utcoffset().total_seconds() for month in (1, 7))) / 3600


def is_usual_close(time_of_day: int) -> bool:
    """Tell whether an exchange could shut at this time on its own clock.

    Parameters
    ----------
    time_of_day : int
        Nanoseconds since midnight. From 14:00 to 18:00 passes.
    """
    return 14 * HOUR <= time_of_day <= 18 * HOUR


def market_zone(hours: float) -> tzinfo:
    """Return a zone from which `market_offset` reads these hours, even where they are 0."""
    return timezone(timedelta(hours=hours), f"UTC{hours:+g}")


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
    return (time // DAY * DAY, (time // DAY + 1) * DAY - 1) if daily else (time, time)


def show_time(time: int | pd.Timestamp) -> str:
    """Write a time for people: the date alone at midnight.

    Parameters
    ----------
    time : int or pandas.Timestamp
        A number is wall-clock nanoseconds. A time with a zone is always written in full.
    """
    return str(pd.Timestamp(time)).removesuffix(" 00:00:00")


def zone_name(zone: tzinfo | None) -> str | None:
    """Return a name by which pandas knows the zone."""
    return None if zone is None else str(getattr(zone, "_filename", zone)).rpartition("zoneinfo/")[2]


def iso_time(time: pd.Timestamp, daily: bool) -> str:
    """Write one time in ISO 8601."""
    return iso_times(pd.DatetimeIndex([time]), daily)[0]


def iso_times(times: pd.DatetimeIndex, daily: bool, clock: pd.DatetimeIndex | None = None) -> list[str]:
    """Write times in ISO 8601.

    Parameters
    ----------
    clock : pandas.DatetimeIndex, optional
        The same instants as another clock showed them, to be written instead, with that clock's offsets.
    """
    wall = (times if clock is None else clock).tz_localize(None).as_unit("ns").to_numpy()
    known = ~np.isnat(wall)
    rest = wall[known].view(np.int64) % DAY
    unit: Any = "D" if daily else next(u for u, size in _UNITS.items() if not (rest % size).any())
    texts: list[str] = np.where(known, np.datetime_as_string(wall, unit), "").tolist()
    if times.tz is None:
        return texts
    minutes = ((wall.view(np.int64) - times.as_unit("ns").asi8) // (60 * 10**9)).tolist()
    offsets = {m: f"{'-' if m < 0 else '+'}{abs(m) // 60:02}:{abs(m) % 60:02}" for m in set(minutes)}
    return [text and text + offsets[m] for text, m in zip(texts, minutes, strict=True)]


@dataclass(frozen=True)
class BarFrequency:
    """What past bars say about future ones.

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
        bars in a day; 52 for weeks and 12 for months. The function `bars_per_year` holds it against the calendar.
    """

    step: int = DAY
    weekdays: tuple[int, ...] = (0, 1, 2, 3, 4)
    session: tuple[int, int] = (0, DAY)
    bars_per_year: float = 252.0

    @classmethod
    def of(cls, times: Ints) -> "BarFrequency":
        """Judge the frequency of bars at these times.

        Parameters
        ----------
        times : numpy.ndarray
            Wall-clock nanoseconds, oldest first. Fewer than two are taken for exchange days.
        """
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
        """Return when the next bar is expected. Holidays cannot be foreseen.

        Parameters
        ----------
        time : int
            That of the bar before it, in wall-clock nanoseconds.
        """
        day = time // DAY
        if self.step >= 28 * DAY:
            months = pd.DateOffset(months=round(self.step / DAY / _MONTH_DAYS))
            return int((pd.Timestamp(day * DAY) + months).value)
        if self.step > DAY:
            return day * DAY + self.step
        if not self.daily and time % DAY + self.step <= self.session[1]:
            return time + self.step
        day += 1
        while weekday(day) not in self.weekdays:
            day += 1
        return day * DAY + self.session[0]


def years_between(first: int, last: int) -> float:
    """Return the calendar years from one time to another.

    Parameters
    ----------
    first, last : int
        Nanoseconds on one clock. A year is 365.25 days.
    """
    return (int(last) - int(first)) / YEAR


def bars_per_year(times: Ints, first: int = 0) -> float:
    """Return how many bars a year there are: the usual count if they are near it, else their own.

    Parameters
    ----------
    times : numpy.ndarray
        Wall-clock nanoseconds, oldest first.
    first : int
        The first bar to count. Those before it only help to tell what is usual, which a short run cannot show by
        itself.
    """
    measured = times[first:]
    returns, years = len(measured) - 1, years_between(measured[0], measured[-1])
    for sample in (times, measured):
        usual = BarFrequency.of(sample).bars_per_year
        if years <= 0 or abs(returns / usual - years) <= _NEAR_SHARE * years + _NEAR_TIME / YEAR:
            return usual
    return returns / years


def _slow_bars_per_year(days: int) -> float:
    if days >= 28:
        return 12 / round(days / _MONTH_DAYS)
    return 52 / (days // 7) if days % 7 == 0 else 365 / days


def _days_per_year(weekdays: tuple[int, ...]) -> float:
    return float(_DAYS_A_YEAR.get(len(weekdays), 52 * len(weekdays)))


def _open_weekdays(days: Ints) -> tuple[int, ...]:
    """Find the weekdays with at least half the bars of a typical trading day."""
    bars = np.bincount(weekday(days), minlength=7)
    passed = np.bincount(weekday(np.arange(days.min(), days.max() + 1)), minlength=7)
    rate = bars / np.maximum(passed, 1)
    busy = rate >= np.median(rate[rate > 0]) / 2
    # Until a whole week has passed, a Monday to Friday that has not come yet counts as open.
    return tuple(day for day in range(7) if busy[day] or (day < 5 and not passed[day]))


def _intraday_frequency(times: Ints, step: int) -> BarFrequency:
    if np.max(np.diff(times)) <= step and times[-1] - times[0] >= DAY * 0.6:
        # Longer without a pause than any exchange session.
        return BarFrequency(step, tuple(range(7)), (int(times[0] % step), DAY - 1), 365 * DAY / step)
    days = times // DAY
    firsts = np.flatnonzero(np.diff(days, prepend=days[0] - 1))
    lasts = np.append(firsts[1:], len(times)) - 1
    if len(firsts) > 2:
        # The days at either end may be cut short.
        firsts, lasts = firsts[1:-1], lasts[1:-1]
    per_day = float(np.quantile(lasts - firsts + 1, 0.5, method="higher"))
    opens = int(np.quantile(times[firsts] % DAY, 0.5, method="lower"))
    shuts = int(np.quantile(times[lasts] % DAY, 0.5, method="higher")) if days[-1] > days[0] else DAY - 1
    weekdays = _open_weekdays(days)
    return BarFrequency(step, weekdays, (opens, shuts), per_day * _days_per_year(weekdays))
