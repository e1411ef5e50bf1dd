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


def zone_of(data: Any) -> tzinfo | None:
    """Return a feed's time zone.

    Parameters
    ----------
    data : backtrader feed
        backtrader drops the zone of a DataFrame, so it is looked up there.
    """
    source = data.p.dataname
    index = source.times if isinstance(data, BarsFeed) else getattr(source, "index", None)
    zone: tzinfo | None = stated_zone(data) or getattr(index, "tz", None)
    return zone.zone if isinstance(zone, LocalZone) else zone


def times_of(data: Any, stamps: Floats) -> pd.DatetimeIndex:
    """Convert stamps to times.

    Parameters
    ----------
    data : backtrader feed
        Its original index is used, where that has them all.
    """
    if isinstance(data, BarsFeed) and data.is_whole:
        found = np.minimum(np.searchsorted(data.stamps, stamps), len(data.stamps) - 1)
        if np.array_equal(data.stamps[found], stamps):
            return data.bars.times[found]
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
        self._exact = isinstance(data, BarsFeed) and data.is_whole
        times = self._known_times()
        if times is not None and not times.is_monotonic_increasing:
            raise self.disorder(times[int(np.argmax(np.diff(times.asi8) < 0)) + 1])
        self._wall: Ints | None = wall_times(times) if self._exact else None
        self.listing = Listing(self.symbol, times, self._market_offset(times), _stated_step(data))
        self._own_times: Ints | None = None
        self._fill = fill
        self.activity = Activity(data)
        self._recent: deque[Bar] = deque(maxlen=JUDGED_BARS + 2)
        self._opens: Floats | None = None
        self.is_preloaded = bool(data.buflen())
        self.changes_opens = fill != "next-open" and hasattr(data.lines, "open")
        if self.changes_opens and times is not None and (self._exact or data.buflen()):
            self._settle_opens(times)

    def _market_offset(self, times: pd.DatetimeIndex | None) -> float | None:
        source = self.data.p.dataname
        if isinstance(source, Bars):
            return source.utc_offset
        # A frame's own index still has the time of day.
        index = getattr(source, "index", None)
        times = index if isinstance(index, pd.DatetimeIndex) and index.tz else times
        return None if times is None else market_offset(times, self.zone)

    def restamp(self, times: pd.DatetimeIndex) -> None:
        """Hand the bars out under other dates.

        Parameters
        ----------
        times : pandas.DatetimeIndex
            One for each bar, and none earlier than its own.
        """
        self._own_times, self._wall = wall_times(self.listing.times), wall_times(times)
        self.listing = replace(self.listing, times=times)

    def reached(self) -> int:
        """Return the own date of the bar that a restamped feed is on, or before its first the earliest there is."""
        return int(self._own_times[len(self.data) - 1]) if self._own_times is not None and len(self.data) else -(2**62)

    def _settle_opens(self, times: pd.DatetimeIndex) -> None:
        """Work out every bar's open at once, from prices that are at hand. Each still depends on the past alone."""
        data, factors = self.data, 1.0
        if self._exact:
            given, closes, factors = data.bars.open, data.bars.close, data.bars.factor
        else:
            given, closes = (np.array(line.array[: len(times)]) for line in (data.open, data.close))
        opens = opens_to_fill_at(self._fill, wall_times(times), given, closes, factors, self._idle_bars())
        self.changes_opens = not np.array_equal(opens, given, equal_nan=True)
        self._opens = opens if self.changes_opens else None

    def _idle_bars(self) -> Bools:
        """Mark the bars that did not trade, among all those of a feed that is at hand."""
        if self._exact:
            return np.asarray(self.data.bars.idle)
        closes = np.array(self.data.close.array[: self.data.buflen()])
        if not hasattr(self.data.lines, "volume"):
            return np.zeros(len(closes), dtype=bool)
        return idle_bars(closes, np.array(self.data.volume.array[: len(closes)]))

    @property
    def may_be_idle(self) -> bool:
        """Whether the feed has a bar in which nothing traded, or its bars are not known in advance."""
        return not (self._exact or self.data.buflen()) or bool(self._idle_bars().any())

    def open(self) -> float:
        """Return the price at which the feed's current bar fills a market order, or NaN for its close."""
        lines = self.data.lines
        if not self.changes_opens:
            return float(lines.open[0])
        if self._opens is not None:
            return float(self._opens[len(lines.close) - 1])
        bars = list(self._recent)
        if len(lines.close) > len(self._stamps):
            bars.append((to_wall_time(lines.datetime[0], self.zone), lines.open[0], lines.close[0]))
        times, opens, closes = (np.array(column) for column in zip(*bars, strict=True))
        self.activity.update()
        idle = np.zeros(len(bars), dtype=bool)
        idle[-2:-1] = self.activity.was_idle
        return float(opens_to_fill_at(self._fill, times, opens, closes, 1.0, idle)[-1])

    def given_open(self) -> float:
        """Return the current bar's own open, or NaN if the close only stands in for it."""
        if self._exact:
            return float(self.data.bars.open[len(self.data) - 1])
        lacking = vars(self.data).get("lacks_open", False)
        return math.nan if (lacking if np.ndim(lacking) == 0 else lacking[len(self.data) - 1]) else self.data.open[0]

    def fills_at_close(self) -> bool:
        """Tell whether the current bar fills a market order at its close."""
        return not self.open() > 0 or (self._fill != "close" and math.isnan(self.given_open()))

    def __len__(self) -> int:
        return len(self._stamps)

    def all_stamps(self) -> Floats | None:
        """Return the stamp of every bar, if they can be known in advance."""
        if self._own_times is not None:
            return to_stamps(self.listing.times)
        if self._exact:
            return np.asarray(self.data.stamps)
        if self.data.buflen():
            return np.array(self.data.datetime.array[: self.data.buflen()])
        known = self.listing.times is not None and len(self.listing.times)
        return to_stamps(self.data.p.dataname.index) if known else None

    def _known_times(self) -> pd.DatetimeIndex | None:
        data = self.data
        if self._exact:
            return data.bars.times
        if data.buflen():
            return to_times(np.array(data.datetime.array[: data.buflen()]), self.zone)
        index = getattr(data.p.dataname, "index", None)
        if isinstance(index, pd.DatetimeIndex) and _delivers_every_row(data):
            return as_bar_times(index)
        return None

    def disorder(self, time: int | pd.Timestamp) -> DataError:
        """Return the error for a bar that is out of order."""
        if show_time(time).endswith("23:59:59.999000"):
            return DataError(
                f"{self.symbol}: there are several bars on {show_time(time)[:10]}, or its dates are out of order.\n"
                "For intraday bars, give the feed timeframe=bt.TimeFrame.Minutes. Otherwise sort it oldest first."
            )
        return DataError(
            f"{self.symbol}: the bar at {show_time(time)} is not later than the one before it.\n"
            "Sort the data oldest first and drop repeated times; walkfold.load_bars does both."
        )

    def time_of(self, number: int, stamp: float) -> int:
        """Return a bar's local time, in nanoseconds."""
        return to_wall_time(stamp, self.zone) if self._wall is None else int(self._wall[number])

    def read(self, today: int | None = None) -> Bar | None:
        """Return the time, open and close of a new bar, or None if there is none.

        Parameters
        ----------
        today : int, optional
            A bar stamped after this time, in local nanoseconds, is held back.
        """
        lines, count = self.data.lines, len(self._stamps)
        if len(lines.close) <= count:
            return None
        stamp, close = lines.datetime[0], lines.close[0]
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
        features = source = self.listing.features
        if source:
            values = np.array([source.row(len(self) - 1)], np.float64)
            features = FeatureTable(source.names, source.origins, values)
        return NewBars.from_tuples([0], [bar], features)

    def all_bars(self, clock: pd.DatetimeIndex) -> NewBars | None:
        """Return every bar of a preloaded feed, unless its features come bar by bar, or `read` will refuse one."""
        data, times, features = self.data, self.listing.times, self.listing.features
        if times is None or not (features is None or isinstance(features, FeatureTable)):
            return None
        closes = np.array(data.close.array[: len(times)])
        if len(closes) < len(times) or not (times.is_unique and np.all((closes > 0) & (closes < math.inf))):
            return None
        opens = np.array(data.open.array[: len(times)]) if self._opens is None else self._opens
        rows = clock.as_unit("ns").asi8.searchsorted(times.as_unit("ns").asi8)
        return NewBars(rows, wall_times(times), opens, closes, features)

    def times(self) -> pd.DatetimeIndex:
        """Return the times of the bars read so far."""
        if self._own_times is not None and self.listing.times is not None:
            return self.listing.times[: len(self)]
        return times_of(self.data, np.array(self._stamps))


def whole_block(readers: Sequence[FeedReader]) -> list[NewBars] | None:
    """Return all the bars of some feeds as one block, or None unless each has `all_bars`."""
    if not all(reader.is_preloaded for reader in readers):
        return None
    clock = all_times([reader.listing.times for reader in readers])
    block = [bars for reader in readers if (bars := reader.all_bars(clock))]
    return block if len(block) == len(readers) else None


def share_periods(readers: Sequence[FeedReader]) -> bool:
    """Have feeds that stamp a week or month with different days hand out its bars together. Tell whether any do.

    Parameters
    ----------
    readers : sequence of FeedReader
        They are restamped only if all of their times are known in advance.
    """
    known = [reader.listing.times for reader in readers if reader.listing.times is not None]
    shared = shared_stamps(known)
    if len(known) < len(readers) or all(map(pd.Index.equals, known, shared)):
        return False
    for reader, times in zip(readers, shared, strict=True):
        reader.restamp(times)
    return True


def _stated_step(data: Any) -> int:
    """Tell days from longer and from shorter bars, by the feed's timeframe."""
    if timeframe_of(data)[0] < bt.TimeFrame.Days:
        return 0
    return DAY if timeframe_of(data) == (bt.TimeFrame.Days, 1) else 7 * DAY


def _delivers_every_row(data: Any) -> bool:
    filters = [function for function in filters_of(data) if function is not _mend_bar]
    return not (filters or data.p.fromdate or data.p.todate or data.p.tzinput)


def mend_opens(data: Any) -> None:
    """Put the close where a feed's open, high or low is missing or zero.

    A market order would otherwise fill at NaN, which poisons the cash for good, or for free.

    Parameters
    ----------
    data : backtrader feed
        Its lines are changed: at once if it is preloaded, or else by a filter.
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
    data.lacks_open = not data.lines.open[0] > 0
    for line in (data.lines.open, data.lines.high, data.lines.low):
        if not line[0] > 0:
            line[0] = data.lines.close[0]
    return False
