"""A log of the bars that each feed delivered, and the account's time index, which follows the traded feeds."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from walkfold.feeds.market import ends_early, shared_stamps
from walkfold.feeds.times import DAY, wall_times
from walkfold.strategies.reader import times_of
from walkfold.utils.arrays import Floats, Ints, Rows


class FeedLog:
    """Each bar of one feed: its stamp, its close, and the number of the first valuation that saw it.

    Attributes
    ----------
    close : float
        The latest close, or NaN without one.
    """

    def __init__(self, feed: Any) -> None:
        self.feed = feed
        self.close = math.nan
        self._stamps = feed.lines.datetime
        self._closes = getattr(feed.lines, "close", None)
        self._bars = Rows("valuation", "stamp", "close")
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def update(self, valuation: int) -> None:
        """Record the feed's current bar, if it is new or is being replayed."""
        count = len(self._stamps)
        is_new = count != self._count
        if not is_new and not (count and self.feed.replaying):
            return
        if self._closes is not None:
            self.close = self._closes[0]
        if is_new:
            self._count = count
            self._bars.add(valuation, self._stamps[0], self.close)
        else:
            self._bars.change_last("stamp", self._stamps[0])
            self._bars.change_last("close", self.close)

    def column(self, name: str) -> Floats:
        """Return the ``valuation``, ``stamp`` or ``close`` of each bar."""
        return self._bars.columns()[name]

    def counts(self, valuations: int) -> Ints:
        """Return how many bars had come by each valuation."""
        return self.column("valuation").searchsorted(np.arange(valuations), "right")

    def latest(self, name: str, valuations: int) -> Floats:
        """Return the ``stamp`` or ``close`` of the latest bar at each valuation, or NaN before the first bar."""
        by_count = np.r_[np.nan, self.column(name)]
        return np.asarray(by_count[self.counts(valuations)])

    @property
    def holds_prices(self) -> bool:
        """Whether the feed has closes, all of them positive, so that holding it has a return."""
        closes = self.column("close")
        return bool(np.any(closes > 0) and not np.any(closes <= 0))


def latest_closes(logs: Sequence[FeedLog], times: pd.DatetimeIndex) -> Floats:
    """Return each feed's latest close at each valuation, or NaN before it has begun and after it has ended."""
    instants = times.as_unit("ns").asi8
    last_bars = [instants[int(log.column("valuation")[-1])] for log in logs]
    columns = []
    for log, last_bar in zip(logs, last_bars, strict=True):
        closes = log.latest("close", len(times))
        if ends_early(last_bar, max(last_bars)):
            closes[instants > last_bar] = np.nan
        columns.append(closes)
    return np.column_stack(columns)


def valuation_times(logs: Sequence[FeedLog], valuations: int) -> pd.DatetimeIndex:
    """Give each valuation the time of the latest bar of the traded feeds, each of which must have a bar.

    Valuations between their bars repeat a time. Several feeds are aligned by date, however each stamps its dates,
    unless one of them is intraday.
    """
    if len(logs) > 1:
        days = [wall_times(times_of(log.feed, log.column("stamp"))) // DAY for log in logs]
        is_intraday = any(np.any(np.diff(day_numbers) <= 0) for day_numbers in days)
        if not is_intraday:
            return _latest_dates(logs, days, valuations)
    return _latest_times(logs, valuations)


def _latest_times(logs: Sequence[FeedLog], valuations: int) -> pd.DatetimeIndex:
    stamps_by_feed = pd.DataFrame({i: log.latest("stamp", valuations) for i, log in enumerate(logs)})
    stamps = stamps_by_feed.max(axis=1).bfill()
    distinct, inverse = np.unique(stamps, return_inverse=True)
    return times_of(logs[0].feed, distinct)[inverse]


def _latest_dates(logs: Sequence[FeedLog], days: Sequence[Ints], valuations: int) -> pd.DatetimeIndex:
    """Return the latest date of any feed at each valuation. `days` holds each feed's dates, as days since 1970."""
    dates = shared_stamps([pd.to_datetime(day_numbers * DAY) for day_numbers in days])
    # Before its first bar, a feed has the earliest date of any.
    earliest = min(wall_times(index)[0] for index in dates)
    latest = []
    for index, log in zip(dates, logs, strict=True):
        by_count = np.r_[earliest, wall_times(index)]
        latest.append(by_count[log.counts(valuations)])
    return pd.DatetimeIndex(np.max(latest, axis=0).view("M8[ns]"), name="time")
