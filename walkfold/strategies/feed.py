"""A backtrader feed over `Bars`, and backtrader's time stamps: floats that count UTC days from the year 1."""

import math
from array import array
from datetime import datetime, timedelta, tzinfo
from typing import Any

import numpy as np
import pandas as pd

from walkfold.errors import ConfigError
from walkfold.feeds import BarFrequency, Bars
from walkfold.feeds.opens import is_idle
from walkfold.feeds.times import DAY, as_bar_times, wall_times
from walkfold.strategies.internals import Feed, bt, filters_of
from walkfold.utils.arrays import Floats

# The stamp of 1970-01-01.
_EPOCH = 719_163
_MS_A_DAY = 86_400_000
# Lengths of time in nanoseconds, like `DAY`.
_MILLISECOND = 10**6
_SECOND = 10**9
_MINUTE = 60 * _SECOND
# How many of a feed's first bars its timeframe is inferred from.
_BARS_FOR_TIMEFRAME = 1000
# Just over half a stamp's resolution. Whole milliseconds come back exactly, while the 23:59:59.99999
# that CSV feeds give to daily bars stays on its own day.
_TOLERANCE_MS = 0.00505


def to_stamps(times: pd.DatetimeIndex) -> Floats:
    """Convert sorted times to strictly increasing stamps, since an order fills only at a later stamp.

    Times without a zone count as UTC. Any that would round to the same float are nudged apart by the smallest step.
    """
    days, nanoseconds = np.divmod(times.as_unit("ns").asi8, DAY)
    stamps = days + _EPOCH + nanoseconds / DAY
    # Read as integers, neighbouring positive floats differ by 1. So each must be at least 1 above the one before.
    bits = stamps.view(np.int64)
    steps = np.arange(len(bits))
    increasing = np.maximum.accumulate(bits - steps) + steps
    return np.asarray(increasing.view(np.float64))


def to_wall_time(stamp: float, zone: tzinfo | None) -> int:
    """Convert one stamp to wall-clock nanoseconds in the market's zone. Without a zone, the stamp is local already."""
    day, fraction = divmod(stamp, 1)
    milliseconds = int(fraction * _MS_A_DAY + _TOLERANCE_MS)
    time = (int(day) - _EPOCH) * DAY + milliseconds * _MILLISECOND
    if zone is None:
        return time
    local = pd.Timestamp(time, tz="UTC").tz_convert(zone)
    return int(local.tz_localize(None).value)


def to_times(stamps: Floats, zone: tzinfo | None) -> pd.DatetimeIndex:
    """Convert stamps to an index in the market's zone, or to a naive one without it. Daily bars get their date."""
    days, fractions = np.divmod(stamps, 1)
    milliseconds = (fractions * _MS_A_DAY + _TOLERANCE_MS).astype(np.int64)
    nanoseconds = (days.astype(np.int64) - _EPOCH) * DAY + milliseconds * _MILLISECOND
    index = pd.DatetimeIndex(nanoseconds.view("M8[ns]"))
    if zone is not None:
        index = index.tz_localize("UTC").tz_convert(zone)
    return as_bar_times(index)


class LocalZone(tzinfo):
    """A time zone in the form that backtrader needs for a feed's ``tz``, which is that of pytz."""

    def __init__(self, zone: tzinfo) -> None:
        self.zone = zone

    def localize(self, time: datetime) -> datetime:
        """Put a local time in the zone."""
        aware = pd.Timestamp(time).tz_localize(self.zone, ambiguous=True, nonexistent="shift_forward")
        local: datetime = aware.to_pydatetime()
        return local

    def fromutc(self, time: datetime) -> datetime:
        """Return the local time."""
        return self.zone.fromutc(time.replace(tzinfo=self.zone))

    def utcoffset(self, _: datetime | None) -> timedelta:
        """Return zero. The times from `localize` and `fromutc` carry the real zone, so this wrapper needs no offset."""
        return timedelta()

    dst = utcoffset

    def tzname(self, _: datetime | None) -> str:
        return str(self.zone)


class BarsFeed(Feed):
    """Feed `Bars` to a Cerebro, as in ``BarsFeed(dataname=walkfold.load_bars("prices.csv"))``.

    Where a bar has no open, its close stands in, so that an order fills at that close.

    Parameters
    ----------
    dataname : Bars
        The prices of one symbol. The params of any backtrader feed work too, such as `name` and `fromdate`.
    **unknown
        Anything else is refused.
    """

    def __init__(self, **unknown: Any) -> None:
        if unknown or not isinstance(self.p.dataname, Bars):
            raise ConfigError("BarsFeed takes dataname=walkfold.load_bars(...) and backtrader's usual feed params.")
        self.bars: Bars = self.p.dataname
        self.stamps = to_stamps(self.bars.times)
        # The values of a subclass's own lines.
        self.further_columns: dict[str, Floats] = {}
        self.is_rescaled = bool(np.any(self.bars.close != self.bars.raw_close))
        self.p.name = self.p.name or self.bars.symbol
        self.step = BarFrequency.of(wall_times(self.bars.times[:_BARS_FOR_TIMEFRAME])).step
        if self.step < _MINUTE:
            self.p.timeframe = bt.TimeFrame.Seconds
            self.p.compression = max(self.step // _SECOND, 1)
        elif self.step < DAY:
            self.p.timeframe = bt.TimeFrame.Minutes
            self.p.compression = self.step // _MINUTE

    @property
    def is_whole(self) -> bool:
        """Whether the feed delivers each of its bars as it is, so that bar numbers match."""
        return not (filters_of(self) or self.p.fromdate or self.p.todate or self.p.tzinput)

    def current_bar(self) -> int:
        """Return the current bar's index in `bars` or, if a filter has merged several, that of the last of them."""
        bars_so_far = int(self.stamps.searchsorted(self.lines.datetime[0], "right"))
        return max(bars_so_far - 1, 0)

    def _columns(self) -> dict[str, Floats]:
        """Return the values of each line. Highs and lows are widened to include the open and the close."""
        bars = self.bars
        open_ = np.where(np.isnan(bars.open), bars.close, bars.open)
        return {
            "datetime": self.stamps,
            "open": open_,
            "high": np.fmax(bars.high, np.maximum(open_, bars.close)),
            "low": np.fmin(bars.low, np.minimum(open_, bars.close)),
            "close": bars.close,
            "volume": bars.volume,
            "openinterest": np.zeros(len(bars)),
            **self.further_columns,
        }

    def start(self) -> None:
        super().start()
        self._next_bar = 0
        self._source: dict[str, Floats] = {}

    def preload(self) -> None:
        if not self.is_whole:
            super().preload()
            return
        for name, column in self._columns().items():
            getattr(self.lines, name).array = array("d", column.tobytes())
        self._next_bar = len(self.bars)
        self.home()

    def load_bar(self) -> bool:
        """Put the next bar in the lines, and say whether there was one."""
        if self._next_bar == len(self.bars):
            return False
        if not self._source:
            self._source = self._columns()
        for name, column in self._source.items():
            getattr(self.lines, name)[0] = float(column[self._next_bar])
        self._next_bar += 1
        return True


def closes_after(feed: Any) -> int | None:
    """Return a feed's `Bars.closes_after`. backtrader stamps a bar that it has merged with its end."""
    if feed.resampling:
        return 0
    return feed.bars.closes_after if isinstance(feed, BarsFeed) else None


def factor_of(feed: Any) -> float:
    """Return the split adjustment factor of a feed's current bar: its adjusted over its raw close.

    Only a `BarsFeed` knows its raw closes. For any other feed the factor is 1.
    """
    if not (isinstance(feed, BarsFeed) and feed.is_rescaled):
        return 1.0
    bar = feed.current_bar()
    return float(feed.bars.close[bar] / feed.bars.raw_close[bar])


class Activity:
    """Tells whether a feed's current bar is idle, meaning that nothing traded in it.

    Call `update` on every bar, since a feed may keep no history. A feed without a close or a volume is never idle.

    Attributes
    ----------
    is_idle, was_idle : bool
        Whether the current bar is idle, and whether the one before it was.
    """

    def __init__(self, feed: Any) -> None:
        self.is_idle = self.was_idle = False
        self._closes: Any = getattr(feed.lines, "close", ())
        self._volumes: Any = getattr(feed.lines, "volume", ())
        if isinstance(feed, BarsFeed) and feed.is_whole and not feed.bars.idle.any():
            # There is nothing to watch for.
            self._volumes = ()
        self._bars = 0
        self._latest_close = self._previous_close = self._volume = math.nan
        self._had_volume = False

    def update(self) -> bool:
        """Read the feed's current bar, and return `is_idle`."""
        bars = len(self._volumes)
        if not bars or not len(self._closes):
            return False
        if bars != self._bars:
            self._bars = bars
            self.was_idle = self.is_idle
            self._previous_close = self._latest_close
            if self._volume > 0:
                self._had_volume = True
        self._latest_close = self._closes[0]
        self._volume = self._volumes[0]
        self.is_idle = bool(is_idle(self._volume, self._latest_close, self._previous_close, self._had_volume))
        return self.is_idle
