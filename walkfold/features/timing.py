"""When each value of an input becomes known at a symbol's closes, and when it is too old to stand."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from walkfold.features.frequency import WINDOW, Frequency, Unit
from walkfold.feeds import Bars
from walkfold.feeds.inputs import Input
from walkfold.feeds.times import DAY, HOUR, wall_times
from walkfold.utils.arrays import Bools, Ints

# The next value is due after one period, and may be five periods overdue.
_LASTS = 6
_USUAL_CLOSE = 16
# Holidays among a series' first dates can make so many values look slower than the rest.
_STRAYS = 3
# Every symbol asks about the same inputs.
_FREQUENCIES: WeakKeyDictionary[Input, Frequency] = WeakKeyDictionary()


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
    delay : int or None
        How many of its own periods after its period's end a value is known. By default none where the times of both
        say which closes first, and otherwise one.
    """
    if series not in _FREQUENCIES:
        _FREQUENCIES[series] = Frequency.of(series.times, hold_back=True)
    frequency = _FREQUENCIES[series]
    bar_frequency = Frequency.of(bars.times[:WINDOW]).at(-1)
    is_intraday = frequency.unit[0] == Unit.INTRADAY
    if len(bars) == 1 and is_intraday:
        # A feed's first bar does not yet show how long it is.
        return Timing(np.array([-1]), f"{series.name} is not known yet.")
    if is_intraday and bar_frequency.unit == Unit.INTRADAY and (series.times.tz is None) == (bars.times.tz is None):
        return _within_days(series, bars, frequency.step, int(bar_frequency.step), delay)
    return _across_days(series, bars, frequency, bar_frequency, delay)


def _across_days(
    series: Input, bars: Bars, frequency: Frequency, bar_frequency: Frequency, delay: int | None
) -> Timing:
    """Find the first bar that knows each value: by the instants of both closes where times give them, else by days."""
    is_timed = _has_closing_instant(series, frequency) & _has_closing_instant(bars, bar_frequency)
    periods = np.where(is_timed, 0, 1) if delay is None else np.full(len(is_timed), delay)
    first_bars = _first_bars_by_day(frequency.last_day(series.times, periods), bars, frequency, bar_frequency, delay)
    if is_timed.any():
        by_instant = _closing_instants(bars, bar_frequency).searchsorted(_closing_instants(series, frequency))
        # A delayed value waits for the close of a later one, which for the last few never comes.
        waiting_for = np.minimum(np.arange(len(periods)) + periods, len(periods))
        first_bars = np.where(is_timed, np.r_[by_instant, len(bars)][waiting_for], first_bars)
    latest = _latest_known(first_bars, np.arange(len(bars)))
    lifetimes = _LASTS * np.where(frequency.unit == Unit.EVENT, frequency.step // DAY, 1)
    expiries = frequency.last_day(series.times, periods + lifetimes)
    expired = expiries[latest.clip(0)] <= wall_times(bars.times) // DAY
    if is_timed[-1]:
        note = f"{series.name} counts as known {_after(periods[-1], 'bar')} its own close, by the times of both."
    else:
        period = _period_name(frequency.at(-1))
        note = f"{series.name} counts as known {_after(periods[-1], period)} the end of its {period}."
        if delay is None:
            note += " If it is out by then, pass --delay 0."
    if np.sum(frequency.unit != frequency.unit[-1]) > _STRAYS:
        note += " Its frequency changes, and each earlier value goes by its own period."
    return Timing(np.where(expired, -1, latest), note)


def _latest_known(known_from: Ints, moments: Ints) -> Ints:
    """Return the newest value that is known at each moment, or -1. A short period can overtake a long one."""
    overtaken_from = np.minimum.accumulate(known_from[::-1])[::-1]
    return np.asarray(overtaken_from.searchsorted(moments, "right") - 1)


def _period_name(frequency: Frequency) -> str:
    unit = Unit(int(frequency.unit))
    if unit in (Unit.INTRADAY, Unit.EVENT):
        return "day"
    if unit == Unit.PERIOD:
        return f"{frequency.step // DAY}-day period"
    return unit.name.lower()


def _after(periods: int, unit: str) -> str:
    return f"{periods} {unit}{'s' * int(periods > 1)} after" if periods else "at"


def _within_days(series: Input, bars: Bars, steps: Ints, bar_step: int, delay: int | None) -> Timing:
    """Times are the starts of bars. By default a shorter bar is no later than the symbol's, lest they be ends."""
    waits = steps - (bar_step if bars.closes_after is None else bars.closes_after)
    waits = waits.clip(0) if delay is None else waits + delay * steps
    known_from = series.times.as_unit("ns").asi8 + waits
    bar_times = bars.times.as_unit("ns").asi8
    latest = _latest_known(known_from, bar_times)
    # Time passes only while the symbol trades, so that a night makes nothing overdue.
    standing = np.arange(len(latest)) - latest.searchsorted(latest)
    expired = standing * bar_step >= _LASTS * np.maximum(steps[latest.clip(0)], bar_step)
    age = bar_times - known_from[latest.clip(0)]
    note = f"{series.name} counts as known {_after(delay or 0, 'bar')} the end of its own bar."
    return Timing(np.where(expired | (age > 2 * _LASTS * DAY), -1, latest), note)


def _has_closing_instant(source: Input | Bars, frequency: Frequency) -> Bools:
    is_zoned = (frequency.unit == Unit.INTRADAY) & (source.times.tz is not None)
    has_offset = (frequency.unit == Unit.DAY) & (source.utc_offset is not None)
    return np.asarray(is_zoned | has_offset)


def _closing_instants(source: Input | Bars, frequency: Frequency) -> Ints:
    """Return when each bar ends, in UTC nanoseconds. That means something only where `_has_closing_instant`."""
    if np.any(frequency.unit == Unit.INTRADAY):
        # A time may be a bar's start or its end, so each side takes the one that shows less.
        return np.asarray(source.times.as_unit("ns").asi8 + frequency.step * isinstance(source, Input))
    hours = np.where(frequency.weekends, 24, _USUAL_CLOSE) - (source.utc_offset or 0)
    return np.asarray(wall_times(source.times) + np.round(hours * HOUR).astype(np.int64))


def _first_bars_by_day(
    known_days: Ints, bars: Bars, frequency: Frequency, bar_frequency: Frequency, delay: int | None
) -> Ints:
    """Return, for each value, the first bar by whose close the day on which it is known has ended."""
    days = wall_times(bars.times) // DAY
    if bar_frequency.unit == Unit.INTRADAY:
        return np.asarray(days.searchsorted(known_days, "right"))
    by_stamp = days.searchsorted(known_days)
    if bar_frequency.unit in (Unit.DAY, Unit.PERIOD, Unit.EVENT):
        return np.asarray(by_stamp)
    # Long bars may turn into short ones, which reach no further than their own date.
    is_short_gap = np.diff(days) * DAY < bar_frequency.step / 2
    is_short = np.r_[is_short_gap, False] | np.r_[False, is_short_gap]
    last_days = np.where(is_short, days, bar_frequency.last_day(bars.times))
    by_end = np.maximum.accumulate(last_days).searchsorted(known_days)
    if bar_frequency.unit == Unit.WEEK:
        # The week that ends on Friday is the one that another series ends on Saturday or Sunday.
        with_weekend = last_days + 2 * ((bars.times.day_of_week == 4) & ~is_short)
        by_weekend = np.maximum.accumulate(with_weekend).searchsorted(known_days)
        by_end = np.where(frequency.unit == Unit.WEEK, by_weekend, by_end)
    # A long bar that is stamped with its start may hold the price of that day, so finer series wait for --delay 0.
    waits = (frequency.step < 0.8 * bar_frequency.step) & (delay != 0)
    return np.asarray(np.where(waits, by_stamp, by_end))
