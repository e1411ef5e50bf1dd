"""Daily feeds that stamp one date with different times, which backtrader then delivers as separate bars."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from walkfold.arrays import Floats
from walkfold.engine.reader import zone_of
from walkfold.engine.stamps import to_wall_time
from walkfold.timing import DAY


class DailyFeeds:
    """Remembers the local date behind each of the strategy's stamps, until some feed has two bars on one date."""

    def __init__(self, feeds: Sequence[Any]) -> None:
        self._feeds = [(feed.lines.datetime, zone_of(feed)) for feed in feeds]
        self._seen: list[tuple[int, int | None]] = [(0, None)] * len(feeds)
        self._dates: dict[float, int] | None = {}
        self._latest = -(2**62)

    def watch(self, stamp: float) -> None:
        if self._dates is None:
            return
        for i, (line, zone) in enumerate(self._feeds):
            if len(line) > self._seen[i][0]:
                day = to_wall_time(line[0], zone) // DAY
                if day == self._seen[i][1]:
                    self._dates = None
                    return
                self._seen[i], self._latest = (len(line), day), max(self._latest, day)
        self._dates[stamp] = self._latest

    def of(self, stamps: Floats) -> pd.DatetimeIndex | None:
        """Return the date of each stamp, or None if the feeds are not all daily."""
        if self._dates is None:
            return None
        days = np.array([self._dates[stamp] for stamp in stamps.tolist()], dtype=np.int64)
        return pd.DatetimeIndex((days * DAY).view("M8[ns]"), name="time")
