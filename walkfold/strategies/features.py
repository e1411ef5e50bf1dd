"""Features for backtrader's feeds: the named ones and functions of any run, and also lines and indicators."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from walkfold.config import ForecastOptions
from walkfold.errors import ConfigError
from walkfold.features.market import market_tables
from walkfold.features.ranks import is_ranked
from walkfold.features.table import feature_tables, origin_of
from walkfold.feeds import Bars, FeatureTable, MarketData
from walkfold.feeds.inputs import load_inputs
from walkfold.strategies.feed import BarsFeed, closes_after
from walkfold.strategies.internals import bars_ahead, bt, feed_behind, line_name
from walkfold.strategies.reader import FeedReader, times_of
from walkfold.utils.arrays import Floats, Rows

# While bars arrive one by one, a function is checked for look-ahead at this many bars, and whenever they double.
_FIRST_CHECK = 256
# A bar counts as longer than another above this ratio. Months differ in length, and so do days when clocks change.
_LONGER = 1.2


def feed_features(options: ForecastOptions, readers: Sequence[FeedReader]) -> list[Any]:
    """Return for each feed an object whose ``row`` gives its features bar by bar, or None if there are none."""
    features = options.all_features
    if features == () and not options.brings_columns:
        return [None] * len(readers)
    if features is None:
        return _feature_tables(options, None, readers)
    lines = []
    named = []
    for position, entry in enumerate(features, 1):
        if isinstance(entry, bt.LineRoot):
            refuse_look_ahead(entry, f"Feature {position}")
            lines.append(entry)
        else:
            named.append(entry)
    tables = _feature_tables(options, named, readers)
    if not lines:
        return tables
    return [_WithLines(table, lines, reader.data) for table, reader in zip(tables, readers, strict=True)]


def _feature_tables(options: ForecastOptions, named: list[Any] | None, readers: Sequence[FeedReader]) -> list[Any]:
    """Return each feed's table of the features that are not lines. A `named` of None stands for the default ones.

    The tables are computed at once if every feed's bars are known in advance, and otherwise bar by bar.
    """
    members = [bars for bars in map(_whole_bars, readers) if bars is not None]
    if named == [] and not options.brings_columns:
        return [None] * len(readers)
    if len(members) == len(readers):
        return market_tables(options, named, MarketData(tuple(members)))
    if options.brings_columns:
        raise ConfigError(
            "Weights, forecasts, a universe, a target, sample weights and an allocation of your own need feeds that "
            "are preloaded. Preload them or, to trade them forward, use walkfold.PaperAccount."
        )
    inputs = load_inputs(options.inputs)
    if any(map(is_ranked, named or ())):
        raise ConfigError("A feature with :rank needs feeds that are preloaded. Preload them, or leave it out.")
    return [_StreamingTable(options, named, inputs, reader) for reader in readers]


def refuse_look_ahead(lines: Any, role: str) -> None:
    """Raise for lines that are built on a later bar."""
    if bars_ahead(lines):
        raise ConfigError(
            f"{role}, {line_name(lines)}, looks ahead: it is built on a later bar, as close(1) is.\n"
            "Use a delay of 0 or less, as in close(-1)."
        )


def _line_names(feed: Any) -> list[str]:
    """Name a feed's lines, without the open interest of a `BarsFeed`, which is a filler of zeros."""
    names = list(feed.lines.getlinealiases())
    if isinstance(feed, BarsFeed):
        return [name for name in names if name != "openinterest"]
    return names


def _as_bars(reader: FeedReader, columns: dict[str, Floats]) -> Bars:
    """Build `Bars` from a feed's lines. The standard ones are popped from `columns`, and the rest become `extra`."""
    times = times_of(reader.data, columns.pop("datetime"))
    missing = np.full(len(times), np.nan)
    # A feed that is not a price has a close all the same, which is then one of its other columns.
    is_price = "close" in columns and bool(np.all(columns["close"] > 0))
    close = columns.pop("close") if is_price else np.ones(len(times))
    open_ = _positive_or_nan(columns.pop("open", missing))
    high = _positive_or_nan(columns.pop("high", missing))
    low = _positive_or_nan(columns.pop("low", missing))
    volume = columns.pop("volume", missing)
    offset = reader.listing.utc_offset
    bars = Bars(reader.symbol, times, open_, high, low, close, volume, close, utc_offset=offset, extra=columns)
    return replace(bars, closes_after=closes_after(reader.data))


def _positive_or_nan(prices: Floats) -> Floats:
    return np.where(prices > 0, prices, np.nan)


def _whole_bars(reader: FeedReader) -> Bars | None:
    """Return all of a feed's bars, or None if they are not known in advance."""
    feed = reader.data
    if isinstance(feed, BarsFeed) and feed.is_whole:
        return feed.bars
    n_bars = feed.buflen()
    if not n_bars:
        return None
    columns = {name: np.array(getattr(feed.lines, name).array[:n_bars]) for name in _line_names(feed)}
    return _as_bars(reader, columns)


class _StreamingTable:
    """Stands in for the `FeatureTable` of a feed that is not preloaded, by recomputing it as each bar arrives."""

    def __init__(self, options: ForecastOptions, named: Any, inputs: Any, reader: FeedReader) -> None:
        self._options = options
        self._named = named
        self._inputs = inputs
        self._reader = reader
        self._lines = _line_names(reader.data)
        self._bars = Rows(*self._lines)
        self.names: tuple[str, ...] = ()
        self.origins: tuple[str, ...] = ()
        self.notes: tuple[str, ...] = ()

    def row(self, bar: int) -> Sequence[float]:
        """Record the feed's current bar, and return its features. Call it once for each bar."""
        lines = self._reader.data.lines
        self._bars.add(*(getattr(lines, name)[0] for name in self._lines))
        count = len(self._bars)
        bars = _as_bars(self._reader, self._bars.columns())
        is_power_of_two = count.bit_count() == 1
        check = count >= _FIRST_CHECK and is_power_of_two
        [table] = feature_tables(self._options, self._named, self._inputs, [bars], whole=False, check=check)
        self.names = table.names
        self.origins = table.origins
        self.notes = table.notes
        return table.row(count - 1)


class _Line:
    """Reads a line, point-in-time, at each close of a traded feed.

    backtrader shows a bar from its stamp on, and a day is usually stamped at its start. So a bar that is longer than
    the traded feed's is held back until the next begins, unless backtrader resampled it.
    """

    def __init__(self, entry: Any, traded: Any) -> None:
        feed = feed_behind(entry)
        self._line = entry.lines[0]
        self._stamps = feed.lines.datetime
        self._traded_stamps = traded.lines.datetime
        self._is_preloaded = bool(traded.buflen())
        self._is_resampled = bool(feed.resampling)
        self._spacing = _Spacing()
        self._traded_spacing = _Spacing()
        self._previous = math.nan
        self._latest = math.nan

    def at(self, bar: int) -> float:
        """Return the value that is known at one of the traded feed's closes. Call it for each, in order."""
        now, stamp, value = self._read(bar)
        self._traded_spacing.observe(now)
        is_new_bar = self._spacing.observe(stamp)
        if is_new_bar:
            self._previous = self._latest
        self._latest = value if math.isfinite(value) else math.nan
        is_longer = self._spacing.shortest > _LONGER * self._traded_spacing.shortest
        if is_longer and not self._is_resampled:
            return self._previous
        return self._latest

    def _read(self, bar: int) -> tuple[float, float, float]:
        """Return the traded feed's stamp, and the stamp and the value of the line's latest bar."""
        line = self._line
        stamps = self._stamps
        if not self._is_preloaded:
            now = self._traded_stamps[0]
            if not len(line):
                return now, math.nan, math.nan
            return now, stamps[0], line[0]
        # Under ``runonce`` lines are not all on the same bar, and one that has not begun shows its last value.
        now = self._traded_stamps.array[bar]
        number = bisect_right(stamps.array, now, hi=stamps.buflen()) - 1
        if not 0 <= number < len(line.array):
            return now, math.nan, math.nan
        return now, stamps.array[number], line.array[number]


class _Spacing:
    """Tracks the shortest time between two of the stamps seen so far. It is infinite until there are two."""

    def __init__(self) -> None:
        self.shortest = math.inf
        self._newest = -math.inf

    def observe(self, stamp: float) -> bool:
        """Record a stamp, and return whether it is later than all before it. NaN is not."""
        if not stamp > self._newest:
            return False
        self.shortest = min(self.shortest, stamp - self._newest)
        self._newest = stamp
        return True


class _WithLines:
    """A feed's table of features, if it has one, with a further column for each of some lines."""

    def __init__(self, table: FeatureTable | _StreamingTable | None, lines: Sequence[Any], feed: Any) -> None:
        self._table = table
        self._lines = [_Line(entry, feed) for entry in lines]
        self._origins = tuple(map(origin_of, lines))
        self._labels = _numbered_if_repeated([line_name(entry) for entry in lines])

    @property
    def names(self) -> tuple[str, ...]:
        if self._table is None:
            return self._labels
        return (*self._table.names, *self._labels)

    @property
    def origins(self) -> tuple[str, ...]:
        if self._table is None:
            return self._origins
        return (*self._table.origins, *self._origins)

    @property
    def notes(self) -> tuple[str, ...]:
        if self._table is None:
            return ()
        return self._table.notes

    def row(self, bar: int) -> Sequence[float]:
        table_values = () if self._table is None else self._table.row(bar)
        line_values = (line.at(bar) for line in self._lines)
        return (*table_values, *line_values)


def _numbered_if_repeated(labels: list[str]) -> tuple[str, ...]:
    """Tell equal labels apart by their positions in the list, counted from 1."""
    distinct = []
    for position, label in enumerate(labels, 1):
        if labels.count(label) > 1:
            distinct.append(f"{label} {position}")
        else:
            distinct.append(label)
    return tuple(distinct)
