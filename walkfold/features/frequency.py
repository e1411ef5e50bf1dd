"""Infer the period that each value of a series covers, from the gaps that led up to it."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from walkfold.feeds.times import DAY, are_dates, wall_times
from walkfold.utils.arrays import Bools, Ints

WINDOW = 64
"""The most gaps by which a period is judged."""

# This many similar gaps in a row are a new frequency, and not holidays or missing values.
_RUN_OF_DATES = 3
_RUN_WITHIN_DAYS = 6
# A month's first or last business day is at most this many days from its edge.
_EDGE_DAYS = 3
_DAYS_A_MONTH = 365.25 / 12
_FRIDAY = 4
_SUNDAY_TO_TUESDAY = (6, 0, 1)


class Unit(IntEnum):
    """A `PERIOD` is a steady number of days that is no calendar unit. Dates at uneven gaps are each an `EVENT`."""

    INTRADAY = 0
    DAY = 1
    WEEK = 2
    MONTH = 3
    QUARTER = 4
    YEAR = 5
    PERIOD = 6
    EVENT = 7


_MONTHS = {Unit.MONTH: 1, Unit.QUARTER: 3, Unit.YEAR: 12}
# The unit that a gap suggests, by the fewest days of each band of lengths.
_BANDS = {
    0: Unit.DAY,
    5: Unit.WEEK,
    10: Unit.PERIOD,
    25: Unit.MONTH,
    36: Unit.PERIOD,
    80: Unit.QUARTER,
    101: Unit.PERIOD,
    350: Unit.YEAR,
    381: Unit.PERIOD,
}
_BAND_STARTS = np.array(list(_BANDS)) * DAY
_BAND_UNITS = np.array(list(_BANDS.values()))


class Frequency(NamedTuple):
    """How often a series comes, as of each of its values.

    Attributes
    ----------
    unit : numpy.ndarray
        Each value's `Unit`.
    step : numpy.ndarray
        The usual gap, in nanoseconds.
    weekends : numpy.ndarray
        Whether values have lately come at weekends.
    """

    unit: Ints
    step: Ints
    weekends: Bools

    @classmethod
    def of(cls, times: pd.DatetimeIndex, hold_back: bool = False) -> "Frequency":
        """Infer each value's frequency from the rolling median of the gaps since the last change of frequency.

        The first value has no gap before it, and takes the frequency of the second.

        Parameters
        ----------
        hold_back : bool
            Whether a change to a longer period also applies to the values that came before it was detected. When a
            monthly series turns quarterly, only the gap after its first quarter shows that it was no month. If that
            quarter is stamped with its start, it would otherwise be seen before its end.
        """
        is_intraday = not are_dates(times[:WINDOW])
        weekends = _lately(np.asarray(times.day_of_week > _FRIDAY))
        if len(times) < 2:
            return cls._of_lone_value(times, weekends, hold_back)
        gaps = np.diff(wall_times(times))
        changes = _changes(times, gaps, is_intraday)
        frequency = cls(np.zeros(len(times), np.int64), np.zeros(len(times), np.int64), weekends)
        stops = [change.detected_at for change in changes[1:]] + [len(times)]
        for change, stop in zip(changes, stops, strict=True):
            units, steps = _units_and_steps(times[change.first : stop], is_intraday)
            before_detection = change.detected_at - change.first
            frequency.unit[change.detected_at : stop] = units[before_detection:]
            frequency.step[change.detected_at : stop] = steps[before_detection:]
        if hold_back:
            for change in changes[1:]:
                _hold_back(frequency, times, gaps, change)
        return frequency

    @classmethod
    def _of_lone_value(cls, times: pd.DatetimeIndex, weekends: Bools, hold_back: bool) -> "Frequency":
        if not are_dates(times):
            return cls(np.array([Unit.INTRADAY]), np.array([DAY]), weekends)
        if hold_back and np.any(times.day == 1):
            return cls(np.array([Unit.MONTH]), np.array([31 * DAY]), weekends)
        return cls(np.array([Unit.DAY]), np.array([DAY]), weekends)

    def at(self, position: int) -> "Frequency":
        """Return the frequency of one value, which broadcasts to any times."""
        return Frequency(self.unit[position], self.step[position], self.weekends[position])

    def last_day(self, times: pd.DatetimeIndex, later: Any = 0) -> Ints:
        """Return the last day of each time's period, in days since 1970.

        Parameters
        ----------
        later : int or numpy.ndarray
            How many periods to move on by first. Days are business days unless the series has values at weekends.
        """
        days = wall_times(times) // DAY
        last = days + later
        if not np.all(self.weekends):
            business_days = np.busday_offset(days.astype("M8[D]"), later, "backward").astype(np.int64)
            last = np.where(self.weekends | (later == 0), last, business_days)
        for unit in np.unique(self.unit):
            if unit in _MONTHS:
                ends = _last_day_of_months(times, _MONTHS[unit], later)
            elif unit == Unit.WEEK:
                # A week that is stamped from Sunday to Tuesday may only be starting.
                may_be_start = np.isin(times.day_of_week, _SUNDAY_TO_TUESDAY)
                ends = np.where(may_be_start, days + 6, days) + 7 * later
            elif unit == Unit.PERIOD:
                ends = _last_day_of_periods(times, self.step // DAY, later)
            else:
                continue
            last = np.where(self.unit == unit, ends, last)
        return np.asarray(last)


def _last_day_of_periods(times: pd.DatetimeIndex, length: Ints, later: Any) -> Ints:
    """Return the last day of periods of `length` days that start at these times, or of those `later` periods on."""
    by_days = wall_times(times) // DAY + (1 + later) * length - 1
    # Half-years differ in length, so one that begins with a month ends with one.
    months = np.round(length / _DAYS_A_MONTH).astype(np.int64)
    is_months = (times.day == 1) & (months > 1) & (np.abs(length - months * _DAYS_A_MONTH) <= _EDGE_DAYS)
    return np.asarray(np.where(is_months, _last_day_of_months(times, months.clip(1), later), by_days))


def _last_day_of_months(times: pd.DatetimeIndex, size: int | Ints, later: Any) -> Ints:
    """Return the last day of the period of `size` months that holds each time, or of the one `later` periods on."""
    months = wall_times(times).view("M8[ns]").astype("M8[M]").astype(np.int64)
    # A fiscal quarter or year may begin with any month.
    first_month = np.where(times.day == 1, months, months // size * size)
    following = first_month + (1 + later) * size
    return np.asarray(following.astype("M8[M]").astype("M8[D]").astype(np.int64) - 1)


def _lately(happened: Bools) -> Bools:
    """Tell, for each position, whether it happened there or within the window before."""
    positions = np.arange(len(happened))
    last_time = np.maximum.accumulate(np.where(happened, positions, -WINDOW))
    return np.asarray(positions - last_time < WINDOW)


def _band(gaps: Ints) -> Ints:
    return np.asarray(_BAND_STARTS.searchsorted(gaps.clip(0), "right") - 1)


class _Change(NamedTuple):
    """The positions of the first value at a new frequency, and of the one with which the change is detected."""

    first: int
    detected_at: int


def _changes(times: pd.DatetimeIndex, gaps: Ints, is_intraday: bool) -> list[_Change]:
    """Find the changes of frequency. The first is the start of the series.

    Gaps are of one kind if they are equal or, between dates, in one band. A run of one kind is steady once it is too
    long to be holidays or missing values. A change is a steady run of another kind than the steady run before it.
    """
    if is_intraday:
        kinds = gaps
        needed_run = np.full(len(gaps), _RUN_WITHIN_DAYS)
    else:
        kinds = _band(gaps)
        # No holiday looks like a gap from one month's edge to another's, so one of those is enough.
        is_whole_months = _joins_month_edges(times) & np.isin(_BAND_UNITS[kinds], list(_MONTHS))
        needed_run = np.where(is_whole_months, 1, _RUN_OF_DATES)
    positions = np.arange(len(gaps))
    begins_run = np.r_[True, kinds[1:] != kinds[:-1]]
    run_starts = np.maximum.accumulate(np.where(begins_run, positions, 0))
    run_lengths = positions - run_starts + 1
    steady = np.flatnonzero(run_lengths >= needed_run)
    kinds_before = np.r_[kinds[0], kinds[steady]][:-1]
    changed = steady[kinds[steady] != kinds_before]
    later_changes = [_Change(first=int(run_starts[gap]), detected_at=int(gap) + 1) for gap in changed]
    return [_Change(first=0, detected_at=0), *later_changes]


def _joins_month_edges(times: pd.DatetimeIndex) -> Bools:
    """Tell, for each gap, whether it leads from a month's start to a month's start, or from an end to an end."""
    at_start = np.asarray(times.day - 1 <= _EDGE_DAYS)
    at_end = np.asarray(times.days_in_month - times.day <= _EDGE_DAYS)
    return np.asarray((at_start[:-1] & at_start[1:]) | (at_end[:-1] & at_end[1:]))


def _units_and_steps(times: pd.DatetimeIndex, is_intraday: bool) -> tuple[Ints, Ints]:
    """Return the unit and the step of each value of a stretch that has no change of frequency.

    The step is the rolling median gap, and its band gives the unit. A step that is no calendar unit is a `PERIOD` if
    the gaps are even, and an `EVENT` if over a fifth of them are more than 15% off it.
    """
    gaps = np.diff(wall_times(times))
    # The lower median is a gap that did occur, where the mean of a month and a hole would be neither.
    steps = pd.Series(gaps).rolling(WINDOW, min_periods=1).quantile(0.5, "lower").to_numpy(dtype=np.int64)
    units = _BAND_UNITS[_band(steps)]
    if is_intraday:
        units[:] = Unit.INTRADAY
    for gap in np.flatnonzero(units == Unit.PERIOD):
        recent = gaps[max(gap + 1 - WINDOW, 0) : gap + 1]
        is_uneven = np.mean(np.abs(recent - steps[gap]) > 0.15 * steps[gap]) > 0.2
        # Months of which many are missing are uneven too, but each still takes its time.
        are_months = times[gap].day == times[gap + 1].day == 1
        if is_uneven and not are_months:
            units[gap] = Unit.EVENT
    return np.r_[units[0], units], np.r_[steps[0], steps]


def _hold_back(frequency: Frequency, times: pd.DatetimeIndex, gaps: Ints, change: _Change) -> None:
    """Apply a change to a longer period, in place, to the values from before it was detected.

    Only those that are stamped ahead of their period's end need it. Nothing is changed if the next gap shows that the
    long one was a hole in the old frequency.
    """
    old = frequency.at(change.first)
    new = frequency.at(change.detected_at)
    if old.unit == Unit.EVENT or new.step < 1.5 * old.step:
        return
    if change.first + 1 < len(gaps):
        is_hole = gaps[change.first + 1] < new.step / 2
    else:
        # Until the next gap tells, two missing months are likelier than a turn to quarters.
        is_hole = old.unit == Unit.MONTH and new.unit == Unit.QUARTER
    if is_hole:
        return
    held = np.arange(change.first, change.detected_at)
    if new.unit != Unit.INTRADAY:
        days_left = new.last_day(times[held]) - wall_times(times[held]) // DAY
        held = held[days_left > _EDGE_DAYS]
    frequency.unit[held] = new.unit
    frequency.step[held] = new.step
