"""Feeds that stamp one date, week or month differently, which backtrader then delivers as separate bars."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from walkfold.arrays import Floats
from walkfold.engine.reader import zone_of
from walkfold.engine.stamps import to_wall_time
from walkfold.periods import shared_stamps
from walkfold.timing import DAY, wall_times


class DailyFeeds:
    """Remembers the local date behind each of the strategy's stamps, until some feed has two bars on one date."""

    def __init__(self, feeds: Sequence[Any]) -> None:
        self._feeds = [(feed.lines.datetime, zone_of(feed)) for feed in feeds]
        self._days: list[list[int]] = [[] for _ in feeds]
        # For each stamp, how many bars each feed had delivered.
        self._counts: dict[float, list[int]] | None = {}

    def watch(self, stamp: float) -> None:
        if self._counts is None:
            return
        for days, (line, zone) in zip(self._days, self._feeds, strict=True):
            if len(line) > len(days):
                day = to_wall_time(line[0], zone) // DAY
                if days and day <= days[-1]:
                    self._counts = None
                    return
                days += [day] * (len(line) - len(days))
        self._counts[stamp] = list(map(len, self._days))

    def of(self, stamps: Floats, own_stamps: bool) -> pd.DatetimeIndex | None:
        """Return the date of each stamp, or None if the feeds are not all daily or slower."""
        if self._counts is None:
            return None
        counts = np.array([self._counts[stamp] for stamp in stamps.tolist()])
        dates = [pd.to_datetime(np.array(days, dtype=np.int64) * DAY) for days in self._days]
        if not own_stamps:
            dates = shared_stamps(dates)
        # Before its first bar, a feed has no date.
        latest = [np.r_[-(2**62), wall_times(own)][count] for own, count in zip(dates, counts.T, strict=True)]
        return pd.DatetimeIndex(np.max(latest, axis=0).view("M8[ns]"), name="time")
