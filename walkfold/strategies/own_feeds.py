"""The feeds that a user's strategy gets: its symbols, with a line for each column, and those that it only reads."""

import json
import re
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from walkfold.features.lines import STAMP
from walkfold.feeds import Bars, MarketData
from walkfold.feeds.bars import Given
from walkfold.strategies.feed import BarsFeed, LocalZone, to_stamps
from walkfold.strategies.internals import Feed, bt
from walkfold.utils.arrays import Floats

_PRICES = ("open", "high", "low", "close")


def symbol_feed(bars: Bars) -> Any:
    """Return a symbol's feed. A column such as ``P/E Ratio`` is its line ``p_e_ratio``."""
    columns: dict[str, Floats] = {}
    for name, values in bars.given.items():
        if name.startswith(Given.LINE):
            columns.setdefault(_line_name(name.removeprefix(Given.LINE)), values)
    further = tuple(name for name in columns if name != "openinterest")
    feed = _with_lines(further)(dataname=bars, tz=_zone(bars.times))
    feed.further_columns = columns
    return feed


def _line_name(heading: str) -> str:
    name = re.sub(r"\W+", "_", heading).strip("_").lower()
    if name in ("open_interest", "openinterest"):
        return "openinterest"
    is_taken = hasattr(BarsFeed, name) or hasattr(BarsFeed.lines, name) or name in ("p", "bars", "stamps", "step")
    if is_taken or not name.isidentifier():
        return f"column_{name}"
    return name


@cache
def _with_lines(names: tuple[str, ...]) -> Any:
    if not names:
        return BarsFeed
    return type(bt.feed.DataBase)("BarsFeed", (BarsFeed,), {"lines": names})


def _zone(times: pd.DatetimeIndex) -> LocalZone | None:
    """A strategy may look at the clock, which backtrader otherwise shows in UTC."""
    return LocalZone(times.tz) if times.tz else None


def read_only_feeds(market: MarketData) -> list[Any]:
    """Return a feed for each series of longer bars and each input. Its bars come at the closes that first know them."""
    lines_by_feed: dict[str, dict[str, Floats]] = {}
    for name in market.given[0]:
        if name.startswith(Given.FEED):
            feed, line = json.loads(name.removeprefix(Given.FEED))
            values = np.fmax.reduce(market.align(given[name] for given in market.given), axis=1)
            lines_by_feed.setdefault(feed, {})[line] = values
    feeds = []
    for name, lines in lines_by_feed.items():
        stamps = pd.Series(lines.pop(STAMP))
        is_new = (stamps.notna() & (stamps != stamps.ffill().shift())).to_numpy()
        columns = {line: values[is_new] for line, values in lines.items()}
        columns = dict.fromkeys(_PRICES, columns["close"]) | columns | {"datetime": to_stamps(market.times)[is_new]}
        feeds.append(_ColumnsFeed(dataname=columns, name=name, tz=_zone(market.times)))
    return feeds


class _ColumnsFeed(Feed):
    """Feeds some columns, by the names of its lines. Its values may have any sign."""

    def start(self) -> None:
        super().start()
        self._next_bar = 0

    def load_bar(self) -> bool:
        if self._next_bar == len(self.p.dataname["datetime"]):
            return False
        for name, column in self.p.dataname.items():
            getattr(self.lines, name)[0] = float(column[self._next_bar])
        self._next_bar += 1
        return True
