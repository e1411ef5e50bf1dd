"""The bars that a Cerebro's feeds delivered, and from those of the traded feeds, the times of an account."""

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
    """Each bar of one feed, with the first valuation of the account that knew of it.

    Attributes
    ----------
    close : float
        The latest, or NaN without one.
    """

    def __init__(self, feed: Any) -> None:
        self.feed, self.close = feed, math.nan
        self._stamps, self._closes = feed.lines.datetime, getattr(feed.lines, "close", None)
        self._bars, self._count = Rows("valuation", "stamp", "close"), 0

    def __len__(self) -> int:
        return self._count

    def update(self, valuation: int) -> None:
        """Take in the feed's current bar, if it is new or is being replayed."""
        count = len(self._stamps)
        if count == self._count and not (count and self.feed.replaying):
            return
        if self._closes is not None:
            self.close = self._closes[0]
        if count == self._count:
            self._bars.change_last("stamp", self._stamps[0])
            self._bars.change_last("close", self.close)
        else:
            self._count = count
            self._bars.add(valuation, self._stamps[0], self.close)

    def column(self, name: str) -> Floats:
        """Return a value for each bar.

        Parameters
        ----------
        name : str
            ``valuation``, ``stamp`` or ``close``.
        """
        return self._bars.columns()[name]

    def counts(self, valuations: int) -> Ints:
        """Return how many bars had come by each valuation."""
        return self.column("valuation").searchsorted(np.arange(valuations), "right")

    def latest(self, name: str, valuations: int) -> Floats:
        """Return what the latest bar held at each valuation, or NaN before the first.

        Parameters
        ----------
        name : str
            ``stamp`` or ``close``.
        """
        return np.asarray(np.r_[np.nan, self.column(name)][self.counts(valuations)])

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
    """Give each valuation the time of the latest bar of some feeds. Valuations between their bars repeat a time.

    Parameters
    ----------
    logs : sequence of FeedLog
        Those of the traded feeds, each with a bar. Unless one is intraday, a date counts once however it is stamped.
    """
    days = [wall_times(times_of(log.feed, log.column("stamp"))) // DAY for log in logs] if len(logs) > 1 else []
    if not days or any(np.any(np.diff(numbers) <= 0) for numbers in days):
        stamps = pd.DataFrame({i: log.latest("stamp", valuations) for i, log in enumerate(logs)}).max(axis=1).bfill()
        distinct, places = np.unique(stamps, return_inverse=True)
        return times_of(logs[0].feed, distinct)[places]
    dates = shared_stamps([pd.to_datetime(numbers * DAY) for numbers in days])
    # Before its first bar, a feed has the earliest date of any.
    earliest = min(wall_times(index)[0] for index in dates)
    latest = [
        np.r_[earliest, wall_times(index)][log.counts(valuations)] for index, log in zip(dates, logs, strict=True)
    ]
    return pd.DatetimeIndex(np.max(latest, axis=0).view("M8[ns]"), name="time")
