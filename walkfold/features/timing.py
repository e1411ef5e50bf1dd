"""The point-in-time join of an input to a symbol's closes: when each value becomes known, and when it expires."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from walkfold.features.frequency import WINDOW, Frequency, Unit
from walkfold.feeds import Bars
from walkfold.feeds.inputs import Input
from walkfold.feeds.times import DAY, HOUR, USUAL_CLOSE_HOUR, wall_times
from walkfold.utils.arrays import Bools, Ints

# A value expires after this many periods: the next is due after one, and may be five overdue.
_LIFETIME = 6
# That is six quarters, which also outlasts a yearly report.
_PUBLISHED_DAYS = 548
_FRIDAY = 4
# Holidays among a series' first dates can make this many values look slower than the rest.
_STRAYS = 3
# Every symbol asks about the same inputs.
_FREQUENCIES: WeakKeyDictionary[Input, Frequency] = WeakKeyDictionary()


class Timing(NamedTuple):
    """An input as one symbol sees it.

    Attributes
    ----------
    latest : numpy.ndarray
        For each of the symbol's bars, the position of the latest value known at its close, or -1 if none is in force.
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
    if series.is_published:
        return _after_publication(series, bars, 1 if delay is None else delay)
    if series not in _FREQUENCIES:
        _FREQUENCIES[series] = Frequency.of(series.times, hold_back=True)
    frequency = _FREQUENCIES[series]
    bar_frequency = Frequency.of(bars.times[:WINDOW]).at(-1)
    is_intraday = frequency.unit[0] == Unit.INTRADAY
    if len(bars) == 1 and is_intraday:
        # A feed's first bar does not yet show how long it is.
        return Timing(np.array([-1]), f"{series.name} is not known yet.")
    are_comparable = (series.times.tz is None) == (bars.times.tz is None)
    if is_intraday and bar_frequency.unit == Unit.INTRADAY and are_comparable:
        return _within_days(series, bars, frequency.step, int(bar_frequency.step), delay)
    return _across_days(series, bars, frequency, bar_frequency, delay)


def _after_publication(series: Input, bars: Bars, delay: int) -> Timing:
    """Join values that are dated by their publication, some days later, since that may have followed the close."""
    published_days = wall_times(series.times) // DAY
    days = wall_times(bars.times) // DAY
    latest = published_days.searchsorted(days - delay, "right") - 1
    expired = days - published_days[latest.clip(0)] > _PUBLISHED_DAYS
    note = _note(series.name, f"{_after(delay, 'day')} its date of publication")
    return Timing(np.where(expired, -1, latest), note)


def _across_days(
    series: Input, bars: Bars, frequency: Frequency, bar_frequency: Frequency, delay: int | None
) -> Timing:
    """Join an input to bars, where one of them is daily or slower, or only one has a time zone.

    Where both say at what instant they close, a value is known from the first bar that closes no earlier. Otherwise
    only dates can be compared, so by default it waits one period more.
    """
    is_timed = _has_closing_instant(series, frequency) & _has_closing_instant(bars, bar_frequency)
    delays = np.where(is_timed, 0, 1) if delay is None else np.full(len(is_timed), delay)
    known_days = frequency.last_day(series.times, delays)
    first_bars = _first_bars_by_day(known_days, bars, frequency, bar_frequency, delay)
    if is_timed.any():
        by_instant = _closing_instants(bars, bar_frequency).searchsorted(_closing_instants(series, frequency))
        # A delayed value waits for the close of a later one, which for the last few never comes.
        waiting_for = np.minimum(np.arange(len(delays)) + delays, len(delays))
        first_bars = np.where(is_timed, np.r_[by_instant, len(bars)][waiting_for], first_bars)
    latest = _latest_known(first_bars, np.arange(len(bars)))
    # The period of an event is its day, so its lifetime is counted in the usual gap between events.
    lifetimes = _LIFETIME * np.where(frequency.unit == Unit.EVENT, frequency.step // DAY, 1)
    expiry_days = frequency.last_day(series.times, delays + lifetimes)
    expired = expiry_days[latest.clip(0)] <= wall_times(bars.times) // DAY
    note = _across_days_note(series.name, frequency, is_timed[-1], delays[-1], is_default=delay is None)
    return Timing(np.where(expired, -1, latest), note)


def _across_days_note(name: str, frequency: Frequency, is_timed: bool, delay: int, is_default: bool) -> str:
    """Say when an input counts as known, going by its last value."""
    if is_timed:
        note = _note(name, f"{_after(delay, 'bar')} its own close, by the times of both")
    else:
        period = _period_name(frequency.at(-1))
        note = _note(name, f"{_after(delay, period)} the end of its {period}")
        if is_default:
            note += " If it is out by then, pass --delay 0."
    if np.sum(frequency.unit != frequency.unit[-1]) > _STRAYS:
        note += " Its frequency changes, and each earlier value goes by its own period."
    return note


def _latest_known(known_from: Ints, moments: Ints) -> Ints:
    """Return the position of the newest value that is known at each moment, or -1.

    `known_from` need not be sorted, since a short period can end before a long one that began earlier. The minimum
    over each value and all later ones is sorted, and so can be searched.
    """
    earliest_from_here = np.minimum.accumulate(known_from[::-1])[::-1]
    return np.asarray(earliest_from_here.searchsorted(moments, "right") - 1)


def _period_name(frequency: Frequency) -> str:
    unit = Unit(int(frequency.unit))
    if unit in (Unit.INTRADAY, Unit.EVENT):
        return "day"
    if unit == Unit.PERIOD:
        return f"{frequency.step // DAY}-day period"
    return unit.name.lower()


def _note(name: str, when: str) -> str:
    return f"Inputs are point-in-time: {name} counts as known {when}."


def _after(periods: int, unit: str) -> str:
    if periods == 0:
        return "at"
    if periods > 1:
        unit += "s"
    return f"{periods} {unit} after"


def _within_days(series: Input, bars: Bars, steps: Ints, bar_step: int, delay: int | None) -> Timing:
    """Join an intraday input to intraday bars.

    Times are taken for the starts of bars, so a value is known at the first bar that ends no earlier than its own.
    They may really be ends, though, so by default no value is used at a bar that is stamped before it.
    """
    closes_after = bar_step if bars.closes_after is None else bars.closes_after
    waits = steps - closes_after
    waits = waits.clip(0) if delay is None else waits + delay * steps
    known_from = series.times.as_unit("ns").asi8 + waits
    bar_times = bars.times.as_unit("ns").asi8
    latest = _latest_known(known_from, bar_times)
    # Age is counted in the symbol's bars, so that a night makes nothing overdue. Calendar time only sets a cap.
    bars_in_force = np.arange(len(latest)) - latest.searchsorted(latest)
    lifetimes = _LIFETIME * np.maximum(steps[latest.clip(0)], bar_step)
    calendar_age = bar_times - known_from[latest.clip(0)]
    expired = (bars_in_force * bar_step >= lifetimes) | (calendar_age > 2 * _LIFETIME * DAY)
    note = _note(series.name, f"{_after(delay or 0, 'bar')} the end of its own bar")
    return Timing(np.where(expired, -1, latest), note)


def _has_closing_instant(source: Input | Bars, frequency: Frequency) -> Bools:
    """Mark the bars whose close can be placed in UTC: intraday ones with a zone, and daily ones with an offset."""
    is_zoned = (frequency.unit == Unit.INTRADAY) & (source.times.tz is not None)
    has_offset = (frequency.unit == Unit.DAY) & (source.utc_offset is not None)
    return np.asarray(is_zoned | has_offset)


def _closing_instants(source: Input | Bars, frequency: Frequency) -> Ints:
    """Return when each bar ends, in UTC nanoseconds. That means something only where `_has_closing_instant`."""
    if np.any(frequency.unit == Unit.INTRADAY):
        instants = source.times.as_unit("ns").asi8
        # A time may be a bar's start or its end. Against look-ahead, an input closes late and a symbol early.
        if isinstance(source, Input):
            instants = instants + frequency.step
        return np.asarray(instants)
    hours = np.where(frequency.weekends, 24, USUAL_CLOSE_HOUR) - (source.utc_offset or 0)
    return np.asarray(wall_times(source.times) + np.round(hours * HOUR).astype(np.int64))


def _first_bars_by_day(
    known_days: Ints, bars: Bars, frequency: Frequency, bar_frequency: Frequency, delay: int | None
) -> Ints:
    """Return, for each value, the first bar by whose close the day on which it is known has ended.

    That is the next day's first bar if bars are intraday, and that day's own bar if they are daily. A week, month or
    longer bar reaches to the last day of its period, whichever day it is stamped with.
    """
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
        ends_on_friday = (bars.times.day_of_week == _FRIDAY) & ~is_short
        with_weekend = np.where(ends_on_friday, last_days + 2, last_days)
        by_weekend = np.maximum.accumulate(with_weekend).searchsorted(known_days)
        by_end = np.where(frequency.unit == Unit.WEEK, by_weekend, by_end)
    if delay == 0:
        return np.asarray(by_end)
    # A long bar that is stamped with its start may hold the price of that day, so a finer series goes by the stamp.
    is_finer = frequency.step < 0.8 * bar_frequency.step
    return np.asarray(np.where(is_finer, by_stamp, by_end))
