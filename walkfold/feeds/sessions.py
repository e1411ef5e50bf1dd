"""When an exchange is open, from exchange_calendars, and so when its bars close. Instants are UTC nanoseconds."""

import logging
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from walkfold.errors import ConfigError, Option, suggestion
from walkfold.feeds.times import DAY, wall_times
from walkfold.utils.arrays import Ints

logger = logging.getLogger("walkfold")

# Longer than any exchange's holidays.
_MARGIN = 30 * DAY


@dataclass(frozen=True, eq=False)
class Sessions:
    """An exchange's trading days.

    Attributes
    ----------
    zone : tzinfo
        The exchange's own, in which times without a zone are read.
    dates : numpy.ndarray
        Each session's date, as wall-clock nanoseconds at midnight.
    opens, closes : numpy.ndarray
        The instants at which each session begins and ends.
    break_starts, break_ends : numpy.ndarray
        Likewise for its lunch break. Where it has none, they are the lowest integer.
    """

    zone: Any
    dates: Ints
    opens: Ints
    closes: Ints
    break_starts: Ints
    break_ends: Ints

    @classmethod
    def around(cls, name: str, first: int, last: int | None = None) -> "Sessions":
        """Return the sessions from a month before the instant `first` to a month after `last`, by default the same."""
        start = first // DAY * DAY - _MARGIN
        end = (last or first) // DAY * DAY + _MARGIN
        return _load(name, start, end)

    def _instants(self, times: pd.DatetimeIndex) -> Ints:
        if times.tz is None:
            times = times.tz_localize(self.zone, ambiguous=np.zeros(len(times), bool), nonexistent="shift_forward")
        return np.asarray(times.as_unit("ns").asi8)

    def _session_at(self, instants: Ints) -> Ints:
        """Return the position of the first session that closes after each instant, or else of the last session."""
        return np.minimum(self.closes.searchsorted(instants, "right"), len(self.closes) - 1)

    def ends(self, times: pd.DatetimeIndex, step: int) -> Ints:
        """Return when bars close, given when they start and their length in nanoseconds.

        A daily bar closes with its session, or at midnight if its date has none. An intraday bar ends early if its
        session does.
        """
        starts = self._instants(times)
        if step == DAY:
            dates = wall_times(times)
            sessions = np.minimum(self.dates.searchsorted(dates), len(self.dates) - 1)
            return np.where(self.dates[sessions] == dates, self.closes[sessions], starts + DAY)
        closes = self.closes[self._session_at(starts)]
        ends = starts + step
        may_end_early = (starts < closes) & (step < DAY)
        return np.where(may_end_early, np.minimum(ends, closes), ends)

    def opens_around(self, instants: Ints) -> Ints:
        """Return when the session that holds each instant opened, or -1 where none does."""
        sessions = self._session_at(instants)
        is_open = (self.opens[sessions] <= instants) & (instants < self.closes[sessions])
        return np.where(is_open, self.opens[sessions], -1)

    def next_end(self, end: int, step: int) -> int:
        """Return when the next bar will close, after one that closed at `end`."""
        session = int(self.closes.searchsorted(end, "right"))
        is_off_calendar = session == len(self.closes) or end < self.opens[0] - DAY
        if step > DAY or is_off_calendar:
            return end + step
        return min(self.next_open(end) + step, int(self.closes[session]))

    def next_open(self, instant: int) -> int:
        """Return the instant itself while the exchange is open, and else when it next opens.

        The instant must come before the last of `closes`.
        """
        session = self.closes.searchsorted(instant, "right")
        if self.break_starts[session] <= instant < self.break_ends[session]:
            return int(self.break_ends[session])
        return max(instant, int(self.opens[session]))


@lru_cache(maxsize=8)
def _load(name: str, first: int, last: int) -> Sessions:
    """Build an exchange's sessions between two instants, even beyond the years whose holidays are known."""
    import exchange_calendars

    names = exchange_calendars.get_calendar_names()
    if name not in names:
        raise ConfigError(
            f"{Option('calendar', name)} is unknown.{suggestion(name.upper(), names)} Try XNYS, XLON or 24/7."
        )
    start = pd.Timestamp(first)
    end = pd.Timestamp(last)
    try:
        calendar = exchange_calendars.get_calendar(name, start=start, end=end)
    except ValueError:
        calendar = _without_bounds(name, end)(start=start, end=end)
    columns = (calendar.sessions, calendar.opens, calendar.closes, calendar.break_starts, calendar.break_ends)
    return Sessions(calendar.tz, *(pd.DatetimeIndex(column).as_unit("ns").asi8 for column in columns))


def _without_bounds(name: str, end: pd.Timestamp) -> Any:
    """Return a calendar's class that takes every weekday for a session where it knows no holidays."""
    import exchange_calendars

    calendar_class = type(exchange_calendars.get_calendar(name))
    last = calendar_class.bound_max()
    if last is not None and end - pd.Timedelta(_MARGIN) > last:
        logger.warning("The holidays of %s are known only up to %d. Upgrade exchange_calendars.", name, last.year)
    unbounded = classmethod(lambda _: None)
    return type(name, (calendar_class,), {"bound_min": unbounded, "bound_max": unbounded})
