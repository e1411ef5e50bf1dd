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
        """Return the sessions from a month before one instant to a month after another.

        Parameters
        ----------
        first, last : int
            The instants. By default, the last is the first.
        """
        return _load(name, first // DAY * DAY - _MARGIN, (last or first) // DAY * DAY + _MARGIN)

    def _instants(self, times: pd.DatetimeIndex) -> Ints:
        if times.tz is None:
            times = times.tz_localize(self.zone, ambiguous=np.zeros(len(times), bool), nonexistent="shift_forward")
        return np.asarray(times.as_unit("ns").asi8)

    def ends(self, times: pd.DatetimeIndex, step: int) -> Ints:
        """Return when bars close. One on no session's date closes at midnight.

        Parameters
        ----------
        times : pandas.DatetimeIndex
            When the bars start.
        step : int
            Their length in nanoseconds. An intraday bar ends early if its session does.
        """
        starts = self._instants(times)
        if step == DAY:
            at = np.minimum(self.dates.searchsorted(wall_times(times)), len(self.dates) - 1)
            return np.where(self.dates[at] == wall_times(times), self.closes[at], starts + DAY)
        shuts = self.closes[np.minimum(self.closes.searchsorted(starts, "right"), len(self.closes) - 1)]
        return np.where((starts < shuts) & (step < DAY), np.minimum(starts + step, shuts), starts + step)

    def opens_around(self, instants: Ints) -> Ints:
        """Return when the session that holds each instant opened, or -1 where none does.

        Parameters
        ----------
        instants : numpy.ndarray
            UTC nanoseconds.
        """
        at = np.minimum(self.closes.searchsorted(instants, "right"), len(self.closes) - 1)
        return np.where((self.opens[at] <= instants) & (instants < self.closes[at]), self.opens[at], -1)

    def next_end(self, end: int, step: int) -> int:
        """Return when the next bar will close.

        Parameters
        ----------
        end : int
            The instant at which the bar before it closed.
        """
        at = int(self.closes.searchsorted(end, "right"))
        if step > DAY or at == len(self.closes) or end < self.opens[0] - DAY:
            return end + step
        return min(self.next_open(end) + step, int(self.closes[at]))

    def next_open(self, instant: int) -> int:
        """Return the instant itself while the exchange is open, and else when it next opens.

        Parameters
        ----------
        instant : int
            UTC nanoseconds, before the last of `closes`.
        """
        at = self.closes.searchsorted(instant, "right")
        if self.break_starts[at] <= instant < self.break_ends[at]:
            return int(self.break_ends[at])
        return max(instant, int(self.opens[at]))


@lru_cache(maxsize=8)
def _load(name: str, first: int, last: int) -> Sessions:
    import exchange_calendars

    known = exchange_calendars.get_calendar_names()
    if name not in known:
        raise ConfigError(
            f"{Option('calendar', name)} is unknown.{suggestion(name.upper(), known)} Try XNYS, XLON or 24/7."
        )
    start, end = pd.Timestamp(first), pd.Timestamp(last)
    try:
        calendar = exchange_calendars.get_calendar(name, start=start, end=end)
    except ValueError:
        calendar = _without_bounds(name, end)(start=start, end=end)
    columns = (calendar.sessions, calendar.opens, calendar.closes, calendar.break_starts, calendar.break_ends)
    return Sessions(calendar.tz, *(pd.DatetimeIndex(column).as_unit("ns").asi8 for column in columns))


def _without_bounds(name: str, end: pd.Timestamp) -> Any:
    """Return a calendar's class that takes every weekday for a session where it knows no holidays."""
    import exchange_calendars

    kind = type(exchange_calendars.get_calendar(name))
    if (last := kind.bound_max()) is not None and end - pd.Timedelta(_MARGIN) > last:
        logger.warning("The holidays of %s are known only up to %d. Upgrade exchange_calendars.", name, last.year)
    unbounded = classmethod(lambda _: None)
    return type(name, (kind,), {"bound_min": unbounded, "bound_max": unbounded})
