"""When each value of an input becomes known at a symbol's closes, and when it is too old to stand."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from walkfold.errors import DataError
from walkfold.feeds import Bars
from walkfold.feeds.inputs import Input
from walkfold.feeds.times import DAY, HOUR, are_dates, show_time, wall_times
from walkfold.utils.arrays import Ints

# The next value is due after one period, and may be five periods overdue.
_LASTS = 6
# The first values say how often a series comes, so that later ones change nothing.
_FIRST = 64
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_LENGTHS = {"day": (1, 4), "week": (5, 9), "month": (25, 35), "quarter": (80, 100), "year": (350, 380)}
_USUAL_CLOSE = 16


class _Frequency(NamedTuple):
    """A calendar `unit`, or intraday, period or event; the usual gap in nanoseconds; and whether weekends count."""

    unit: str
    step: int
    weekends: bool

    @classmethod
    def of(cls, times: pd.DatetimeIndex) -> "_Frequency":
        first = times[:_FIRST]
        step = int(np.median(np.diff(wall_times(first)))) if len(first) > 1 else DAY
        named = (unit for unit, (shortest, longest) in _LENGTHS.items() if shortest * DAY <= step <= longest * DAY)
        unit, gaps = next(named, "period") if are_dates(first) else "intraday", np.diff(wall_times(first))
        if unit == "period" and np.mean(np.abs(gaps - step) > 0.15 * step) > 0.2:
            unit = "event"
        return cls(unit, step, bool(np.any(first.day_of_week > 4)))

    def last_day(self, times: pd.DatetimeIndex, later: int = 0) -> Ints:
        """Return the last day of each time's period, or of the one so many periods `later`, in days since 1970."""
        days = wall_times(times) // DAY
        if self.unit in _MONTHS:
            size = _MONTHS[self.unit]
            months = days.astype("M8[D]").astype("M8[M]").astype(np.int64)
            # A fiscal quarter or year may begin with any month.
            following = np.where(times.day == 1, months, months // size * size) + (1 + later) * size
            return np.asarray(following.astype("M8[M]").astype("M8[D]").astype(np.int64) - 1)
        if self.unit == "week":
            # A week that is stamped from Sunday to Tuesday may only be starting.
            return np.asarray(days + 6 * np.isin(times.day_of_week, (6, 0, 1)) + 7 * later)
        if self.unit == "period":
            return np.asarray(days + (1 + later) * (self.step // DAY) - 1)
        if self.weekends or not later:
            return np.asarray(days + later)
        return np.asarray(np.busday_offset(days.astype("M8[D]"), later, "backward").astype(np.int64))


class Timing(NamedTuple):
    """An input as one symbol sees it.

    Attributes
    ----------
    latest : numpy.ndarray
        For each of the symbol's bars, the position of the value that stands at its close, or -1 if none does.
    note : str
        Says when a value counts as known.
    """

    latest: Ints
    note: str


def timing(series: Input, bars: Bars, delay: int | None) -> Timing:
    """Line an input up with a symbol's closes.

    Parameters
    ----------
    series : Input
        Its times may be of any frequency.
    bars : Bars
        The symbol.
    delay : int or None
        How many of its own periods after its period's end a value is known. By default none where the times of both
        say which closes first, and otherwise one.
    """
    theirs, ours = _Frequency.of(series.times), _Frequency.of(bars.times)
    _refuse_longer_periods(series, theirs)
    if len(bars) == 1 and theirs.unit == "intraday":
        # A feed's first bar does not yet show how long it is.
        return Timing(np.array([-1]), f"{series.name} is not known yet.")
    if theirs.unit == ours.unit == "intraday" and (series.times.tz is None) == (bars.times.tz is None):
        return _within_days(series, bars, theirs, ours, delay)
    ends, closes = _closing_instants(series, theirs), _closing_instants(bars, ours)
    if ends is not None and closes is not None:
        latest, periods = ends.searchsorted(closes, "right") - 1 - (delay or 0), delay or 0
        note = f"{series.name} counts as known {_after(periods, 'bar')} its own close, by the times of both."
    else:
        periods = 1 if delay is None else delay
        known = theirs.last_day(series.times, periods)
        latest = known.searchsorted(_days_seen(bars, ours, theirs, delay), "right") - 1
        unit = "day" if theirs.unit in ("intraday", "event") else theirs.unit
        unit = f"{theirs.step // DAY}-day period" if unit == "period" else unit
        note = f"{series.name} counts as known {_after(periods, unit)} the end of its {unit}."
        if delay is None:
            note += " If it is out by then, pass --delay 0."
    lasts = _LASTS * (theirs.step // DAY if theirs.unit == "event" else 1)
    expired = theirs.last_day(series.times, periods + lasts)[latest.clip(0)] <= wall_times(bars.times) // DAY
    return Timing(np.where(expired, -1, latest.clip(-1)), note)


def _refuse_longer_periods(series: Input, frequency: _Frequency) -> None:
    """A month's value that is stamped with its first day would be seen weeks early, if it were taken for a day's."""
    gaps = np.diff(wall_times(series.times))
    is_longer = (gaps > max(2 * frequency.step, 27 * DAY)) & (series.times.day[1:] == 1)
    if len(gaps) > 2 and (stretches := np.flatnonzero(np.convolve(is_longer, np.ones(3), "valid") == 3)).size:
        raise DataError(
            f"The input {series.name} comes less often from {show_time(series.times[stretches[0]])} on, so it is "
            "unclear when its values were known.\nKeep one frequency throughout."
        )


def _after(periods: int, unit: str) -> str:
    return f"{periods} {unit}{'s' * (periods > 1)} after" if periods else "at"


def _within_days(series: Input, bars: Bars, theirs: _Frequency, ours: _Frequency, delay: int | None) -> Timing:
    """Times are the starts of bars. By default a shorter bar is no later than the symbol's, lest they be ends."""
    wait = theirs.step - (ours.step if bars.closes_after is None else bars.closes_after)
    wait = max(wait, 0) if delay is None else wait + delay * theirs.step
    latest = (series.times.as_unit("ns").asi8 + wait).searchsorted(bars.times.as_unit("ns").asi8, "right") - 1
    # Time passes only while the symbol trades, so that a night makes nothing overdue.
    standing = np.arange(len(latest)) - latest.searchsorted(latest)
    expired = standing * ours.step >= _LASTS * max(theirs.step, ours.step)
    age = bars.times.as_unit("ns").asi8 - series.times.as_unit("ns").asi8[latest.clip(0)] - wait
    note = f"{series.name} counts as known {_after(delay or 0, 'bar')} the end of its own bar."
    return Timing(np.where(expired | (age > 2 * _LASTS * DAY), -1, latest), note)


def _closing_instants(source: Input | Bars, frequency: _Frequency) -> Ints | None:
    """Return when each bar ends, in UTC nanoseconds, if its times say."""
    if frequency.unit == "intraday" and source.times.tz is not None:
        # A time may be a bar's start or its end, so each side takes the one that shows less.
        return np.asarray(source.times.as_unit("ns").asi8 + frequency.step * isinstance(source, Input))
    if frequency.unit != "day" or source.utc_offset is None:
        return None
    hour = (24 if frequency.weekends else _USUAL_CLOSE) - source.utc_offset
    return np.asarray(wall_times(source.times) + round(hour * HOUR))


def _days_seen(bars: Bars, ours: _Frequency, theirs: _Frequency, delay: int | None) -> Ints:
    """Return the last day that has ended by each close."""
    days = wall_times(bars.times) // DAY
    if ours.unit == "intraday":
        return np.asarray(days - 1)
    if ours.unit in ("day", "period", "event"):
        return np.asarray(days)
    # A long bar that is stamped with its start may hold the price of that day, so finer series wait for --delay 0.
    if theirs.step < 0.8 * ours.step and delay != 0:
        return np.asarray(days)
    if ours.unit == theirs.unit == "week":
        # The week that ends on Friday is the one that another series ends on Saturday or Sunday.
        return np.asarray(ours.last_day(bars.times) + 2 * (bars.times.day_of_week == 4))
    return ours.last_day(bars.times)
