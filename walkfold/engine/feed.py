"""A backtrader feed over `Bars`."""

import math
from array import array
from typing import Any

import numpy as np

from walkfold.arrays import Floats
from walkfold.bars import Bars
from walkfold.engine.library import bt
from walkfold.engine.stamps import to_stamps
from walkfold.errors import ConfigError
from walkfold.timing import DAY, Rhythm, wall_times


class BarsFeed(bt.feed.DataBase):
    """Feed `Bars` to a Cerebro, as in ``BarsFeed(dataname=walkfold.load_bars("prices.csv"))``.

    Where a bar has no open, its close stands in, so that an order fills at that close.
    """

    def __init__(self, **unknown: Any) -> None:
        if unknown or not isinstance(self.p.dataname, Bars):
            raise ConfigError("BarsFeed takes dataname=walkfold.load_bars(...) and backtrader's usual feed params.")
        self.bars: Bars = self.p.dataname
        self.stamps = to_stamps(self.bars.times)
        self.p.name = self.p.name or self.bars.symbol
        step = Rhythm.of(wall_times(self.bars.times[:1000])).step
        if step < DAY:
            unit, length = ("Minutes", 60 * 10**9) if step >= 60 * 10**9 else ("Seconds", 10**9)
            self.p.timeframe, self.p.compression = getattr(bt.TimeFrame, unit), max(step // length, 1)

    @property
    def is_whole(self) -> bool:
        """Whether the feed delivers each of its bars as it is, so that bar numbers match."""
        return not (self._filters or self.p.fromdate or self.p.todate or self.p.tzinput)

    def _columns(self) -> dict[str, Floats]:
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

    def advance(self, size: int = 1, datamaster: Any = None, ticks: bool = True) -> None:
        # Copying each bar into the tick_* attributes is a tenth of a run. Without them the broker reads the lines.
        super().advance(size, datamaster, ticks=ticks and "tick_last" in vars(self))

    def advance_peek(self) -> float:
        stamps = self.lines.datetime
        return float(stamps[1]) if len(stamps) < stamps.buflen() else math.inf

    def _load(self) -> bool:
        if self._next_bar == len(self.bars):
            return False
        self._source = self._source or self._columns()
        for name, column in self._source.items():
            getattr(self.lines, name)[0] = float(column[self._next_bar])
        self._next_bar += 1
        return True
