"""Read any backtrader feed safely: each real bar once, at its local time, and never a line itself."""

import math
from array import array
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from datetime import tzinfo
from typing import Any

import numpy as np
import pandas as pd

from walkfold.errors import ConfigError, DataError
from walkfold.features import NewBars
from walkfold.feeds import Bar, Bars, FeatureTable, Listing
from walkfold.feeds.market import all_times, shared_stamps
from walkfold.feeds.opens import JUDGED_BARS, idle_bars, opens_to_fill_at
from walkfold.feeds.times import DAY, as_bar_times, market_offset, show_time, wall_times
from walkfold.strategies.feed import Activity, BarsFeed, LocalZone, to_stamps, to_times, to_wall_time
from walkfold.strategies.internals import add_first_filter, bt, filters_of, stated_zone, symbol_of, timeframe_of
from walkfold.utils.arrays import Bools, Floats, Ints

_NO_BARS = NewBars.from_tuples([], [])
_BEFORE_ANY_BAR = -(2**62)


def zone_of(data: Any) -> tzinfo | None:
    """Return a feed's time zone. backtrader drops the zone of a DataFrame, so that is looked up in the source."""
    source = data.p.dataname
    index = source.times if isinstance(data, BarsFeed) else getattr(source, "index", None)
    zone: tzinfo | None = stated_zone(data) or getattr(index, "tz", None)
    if isinstance(zone, LocalZone):
        return zone.zone
    return zone


def times_of(data: Any, stamps: Floats) -> pd.DatetimeIndex:
    """Convert a feed's stamps to times. They come from its original index, which is exact, if that has them all."""
    if isinstance(data, BarsFeed) and data.is_whole:
        rows = np.minimum(np.searchsorted(data.stamps, stamps), len(data.stamps) - 1)
        if np.array_equal(data.stamps[rows], stamps):
            return data.bars.times[rows]
    return to_times(stamps, zone_of(data))


class FeedReader:
    """Hands out the bars of one feed as they close.

    Parameters
    ----------
    data : backtrader feed
        It must not replay its bars.
    fill : str or None
        The option that says which opens to hand out. By default, the feed's own.

    Attributes
    ----------
    listing : Listing
        What is known of the feed in advance.
    changes_opens : bool
        Whether `open` may differ from the feed's.
    activity : Activity
        Whether anything traded in its latest bars.
    """

    def __init__(self, data: Any, position: int = 0, fill: str | None = "next-open") -> None:
        if data.replaying:
            raise ConfigError(
                "walkfold decides once a bar has closed, and replaydata delivers unfinished bars. "
                "Use cerebro.resampledata instead."
            )
        self.symbol = symbol_of(data, position)
        self.zone = zone_of(data)
        self.data = data
        self._stamps = array("d")
        # If so, the feed's `Bars` can be read in place of its lines.
        self._has_source_bars = isinstance(data, BarsFeed) and data.is_whole
        times = self._known_times()
        if times is not None and not times.is_monotonic_increasing:
            first_out_of_order = int(np.argmax(np.diff(times.asi8) < 0)) + 1
            raise self.disorder(times[first_out_of_order])
        self._wall_times: Ints | None = wall_times(times) if self._has_source_bars else None
        self.listing = Listing(self.symbol, times, self._market_offset(times), _stated_step(data))
        # Set only by `restamp`.
        self._original_times: Ints | None = None
        self._fill = fill
        self.activity = Activity(data)
        self._recent: deque[Bar] = deque(maxlen=JUDGED_BARS + 2)
        self._opens: Floats | None = None
        self.is_preloaded = bool(data.buflen())
        self.changes_opens = fill != "next-open" and hasattr(data.lines, "open")
        if self.changes_opens and times is not None and (self._has_source_bars or data.buflen()):
            self._precompute_opens(times)

    def _market_offset(self, times: pd.DatetimeIndex | None) -> float | None:
        """Return the market's hours east of UTC, if they can be told."""
        source = self.data.p.dataname
        if isinstance(source, Bars):
            return source.utc_offset
        index = getattr(source, "index", None)
        if isinstance(index, pd.DatetimeIndex) and index.tz:
            # A frame's own index still has the time of day.
            times = index
        if times is None:
            return None
        return market_offset(times, self.zone)

    def restamp(self, times: pd.DatetimeIndex) -> None:
        """Hand the bars out under other dates: one for each bar, and none earlier than its original date."""
        self._original_times = wall_times(self.listing.times)
        self._wall_times = wall_times(times)
        self.listing = replace(self.listing, times=times)

    def reached(self) -> int:
        """Return the original date of the bar that a restamped feed is on, or a very early one before its first."""
        if self._original_times is None or not len(self.data):
            return _BEFORE_ANY_BAR
        return int(self._original_times[len(self.data) - 1])

    def _precompute_opens(self, times: pd.DatetimeIndex) -> None:
        """Work out every bar's fill open at once, from prices known in advance. Each depends on the past alone."""
        data = self.data
        factors: Floats | float
        if self._has_source_bars:
            feed_opens = data.bars.open
            closes = data.bars.close
            factors = data.bars.factor
        else:
            feed_opens = np.array(data.open.array[: len(times)])
            closes = np.array(data.close.array[: len(times)])
            factors = 1.0
        opens = opens_to_fill_at(self._fill, wall_times(times), feed_opens, closes, factors, self._idle_bars())
        self.changes_opens = not np.array_equal(opens, feed_opens, equal_nan=True)
        if self.changes_opens:
            self._opens = opens

    def _idle_bars(self) -> Bools:
        """Mark the bars in which nothing traded. The feed's bars must be known in advance."""
        if self._has_source_bars:
            return np.asarray(self.data.bars.idle)
        closes = np.array(self.data.close.array[: self.data.buflen()])
        if not hasattr(self.data.lines, "volume"):
            return np.zeros(len(closes), dtype=bool)
        return idle_bars(closes, np.array(self.data.volume.array[: len(closes)]))

    @property
    def may_be_idle(self) -> bool:
        """Whether the feed has a bar in which nothing traded, or its bars are not known in advance."""
        if not (self._has_source_bars or self.data.buflen()):
            return True
        return bool(self._idle_bars().any())

    def open(self) -> float:
        """Return the price at which the feed's current bar fills a market order, or NaN for its close."""
        lines = self.data.lines
        if not self.changes_opens:
            return float(lines.open[0])
        if self._opens is not None:
            return float(self._opens[len(lines.close) - 1])
        return self._open_from_recent_bars()

    def _open_from_recent_bars(self) -> float:
        """Work out `open` for a feed whose bars are not known in advance, by the same rule on its latest bars."""
        lines = self.data.lines
        bars = list(self._recent)
        if len(lines.close) > len(self._stamps):
            # The broker asks before the strategy has read the bar.
            bars.append((to_wall_time(lines.datetime[0], self.zone), lines.open[0], lines.close[0]))
        times, opens, closes = (np.array(column) for column in zip(*bars, strict=True))
        self.activity.update()
        idle = np.zeros(len(bars), dtype=bool)
        if len(bars) > 1:
            idle[-2] = self.activity.was_idle
        return float(opens_to_fill_at(self._fill, times, opens, closes, 1.0, idle)[-1])

    def given_open(self) -> float:
        """Return the current bar's own open, or NaN if the close only stands in for it."""
        if self._has_source_bars:
            return float(self.data.bars.open[len(self.data) - 1])
        # `mend_opens` leaves an array for a preloaded feed, and otherwise a flag for the current bar.
        lacks_open = vars(self.data).get("lacks_open", False)
        if np.ndim(lacks_open) > 0:
            lacks_open = lacks_open[len(self.data) - 1]
        return math.nan if lacks_open else self.data.open[0]

    def fills_at_close(self) -> bool:
        """Tell whether the current bar fills a market order at its close."""
        if not self.open() > 0:
            return True
        return self._fill != "close" and math.isnan(self.given_open())

    def __len__(self) -> int:
        return len(self._stamps)

    def all_stamps(self) -> Floats | None:
        """Return the stamp of every bar, if they can be known in advance."""
        if self._original_times is not None:
            return to_stamps(self.listing.times)
        if self._has_source_bars:
            return np.asarray(self.data.stamps)
        if self.data.buflen():
            return np.array(self.data.datetime.array[: self.data.buflen()])
        if self.listing.times is None or not len(self.listing.times):
            return None
        return to_stamps(self.data.p.dataname.index)

    def _known_times(self) -> pd.DatetimeIndex | None:
        """Return the time of every bar, if they can be known in advance."""
        data = self.data
        if self._has_source_bars:
            return data.bars.times
        if data.buflen():
            return to_times(np.array(data.datetime.array[: data.buflen()]), self.zone)
        index = getattr(data.p.dataname, "index", None)
        if isinstance(index, pd.DatetimeIndex) and _delivers_every_row(data):
            return as_bar_times(index)
        return None

    def disorder(self, time: int | pd.Timestamp) -> DataError:
        """Return the error for a bar that is out of order."""
        shown = show_time(time)
        # backtrader stamps the bars of a feed that it takes for daily with the end of their day.
        if shown.endswith("23:59:59.999000"):
            date = shown[: len("2020-01-31")]
            return DataError(
                f"{self.symbol}: there are several bars on {date}, or its dates are out of order.\n"
                "For intraday bars, give the feed timeframe=bt.TimeFrame.Minutes. Otherwise sort it oldest first."
            )
        return DataError(
            f"{self.symbol}: the bar at {shown} is not later than the one before it.\n"
            "Sort the data oldest first and drop repeated times; walkfold.load_bars does both."
        )

    def time_of(self, number: int, stamp: float) -> int:
        """Return a bar's local time, in nanoseconds."""
        if self._wall_times is None:
            return to_wall_time(stamp, self.zone)
        return int(self._wall_times[number])

    def read(self, today: int | None = None) -> Bar | None:
        """Return the time, open and close of a new bar, or None if there is none.

        A bar that is dated after `today`, in local nanoseconds, is held back.
        """
        lines = self.data.lines
        count = len(self._stamps)
        if len(lines.close) <= count:
            return None
        stamp = lines.datetime[0]
        close = lines.close[0]
        time = self.time_of(count, stamp)
        if today is not None and time > today:
            return None
        if count and stamp <= self._stamps[-1]:
            raise self.disorder(time)
        if not 0 < close < math.inf:
            raise DataError(
                f"{self.symbol}: the close on {show_time(time)} is {close:g}, and returns need positive prices.\n"
                "Drop that bar, or cut the feed with fromdate or todate. If it is not a price, leave it out of symbols."
            )
        self._stamps.append(stamp)
        self.activity.update()
        if not self.changes_opens:
            return time, lines.open[0], close
        self._recent.append((time, lines.open[0], close))
        return time, self.open(), close

    def as_block(self, bar: Bar | None) -> NewBars:
        """Return the bar that has just been read, if any, as its part of a block of one close."""
        if bar is None:
            return _NO_BARS
        features = self.listing.features
        table = None
        if features:
            values = np.array([features.row(len(self) - 1)], np.float64)
            table = FeatureTable(features.names, features.origins, values)
        return NewBars.from_tuples([0], [bar], table)

    def all_bars(self, clock: pd.DatetimeIndex) -> NewBars | None:
        """Return every bar of a preloaded feed, unless its features come bar by bar, or `read` will refuse one."""
        data = self.data
        times = self.listing.times
        features = self.listing.features
        if times is None or not (features is None or isinstance(features, FeatureTable)):
            return None
        closes = np.array(data.close.array[: len(times)])
        if len(closes) < len(times) or not times.is_unique:
            return None
        if not np.all((closes > 0) & (closes < math.inf)):
            return None
        opens = self._opens
        if opens is None:
            opens = np.array(data.open.array[: len(times)])
        rows = clock.as_unit("ns").asi8.searchsorted(times.as_unit("ns").asi8)
        return NewBars(rows, wall_times(times), opens, closes, features)

    def times(self) -> pd.DatetimeIndex:
        """Return the times of the bars read so far."""
        if self._original_times is not None and self.listing.times is not None:
            return self.listing.times[: len(self)]
        return times_of(self.data, np.array(self._stamps))


def whole_block(readers: Sequence[FeedReader]) -> list[NewBars] | None:
    """Return all the bars of some feeds as one block, or None unless each has `all_bars`."""
    if not all(reader.is_preloaded for reader in readers):
        return None
    clock = all_times([reader.listing.times for reader in readers])
    block = []
    for reader in readers:
        bars = reader.all_bars(clock)
        if not bars:
            return None
        block.append(bars)
    return block


def share_periods(readers: Sequence[FeedReader]) -> bool:
    """Restamp feeds that date the same week or month differently, so that they hand out its bars together.

    That needs all of their times to be known in advance. Return whether they were restamped.
    """
    known_times = [reader.listing.times for reader in readers if reader.listing.times is not None]
    shared_times = shared_stamps(known_times)
    if len(known_times) < len(readers) or all(map(pd.Index.equals, known_times, shared_times)):
        return False
    for reader, times in zip(readers, shared_times, strict=True):
        reader.restamp(times)
    return True


def _stated_step(data: Any) -> int:
    """Return a rough bar length from the feed's timeframe: 0 for intraday bars, a day, or a week for any longer."""
    timeframe, compression = timeframe_of(data)
    if timeframe < bt.TimeFrame.Days:
        return 0
    if timeframe == bt.TimeFrame.Days and compression == 1:
        return DAY
    return 7 * DAY


def _delivers_every_row(data: Any) -> bool:
    filters = [function for function in filters_of(data) if function is not _mend_bar]
    return not (filters or data.p.fromdate or data.p.todate or data.p.tzinput)


def mend_opens(data: Any) -> None:
    """Put the close in a feed's lines wherever its open, high or low is missing or zero.

    A market order would otherwise fill at NaN, which poisons the cash for good, or for free. A preloaded feed is
    changed at once, and any other by a filter.
    """
    if isinstance(data, BarsFeed):
        return
    if data.buflen():
        close = np.array(data.close.array)
        vars(data).setdefault("lacks_open", ~(np.array(data.open.array) > 0))
        for line in (data.open, data.high, data.low):
            prices = np.array(line.array)
            line.array[:] = array("d", np.where(prices > 0, prices, close).tobytes())
    elif _mend_bar not in filters_of(data):
        add_first_filter(data, _mend_bar)


def _mend_bar(data: Any) -> bool:
    """Mend the current bar, as a backtrader filter. Returning False keeps the bar."""
    data.lacks_open = not data.lines.open[0] > 0
    for line in (data.lines.open, data.lines.high, data.lines.low):
        if not line[0] > 0:
            line[0] = data.lines.close[0]
    return False
