"""The features of backtrader's feeds: those of any run, and lines and indicators beside them."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from walkfold.config import ForecastOptions
from walkfold.errors import ConfigError
from walkfold.features.ranks import is_ranked
from walkfold.features.table import feature_tables, origin_of
from walkfold.feeds import Bars, FeatureTable
from walkfold.feeds.inputs import load_inputs
from walkfold.strategies.feed import BarsFeed, closes_after
from walkfold.strategies.internals import bt, feed_behind, line_name, reads_ahead
from walkfold.strategies.reader import FeedReader, times_of
from walkfold.utils.arrays import Floats, Rows

_PRICES = ("open", "high", "low", "close")
# While bars arrive one by one, a function is checked for peeking whenever their number doubles, from this one on.
_FIRST_CHECK = 256
# Months differ in length, and so do days where the clocks change.
_LONGER = 1.2


def feed_features(options: ForecastOptions, readers: Sequence[FeedReader]) -> list[Any]:
    """Return for each feed what hands out its features bar by bar, or None if there are none."""
    wanted = options.all_features
    if wanted == ():
        return [None] * len(readers)
    lines = [entry for entry in wanted or () if isinstance(entry, bt.LineRoot)]
    for position, entry in enumerate(wanted or (), 1):
        if isinstance(entry, bt.LineRoot):
            refuse_look_ahead(entry, f"Feature {position}")
    named = wanted and [entry for entry in wanted if not isinstance(entry, bt.LineRoot)]
    inputs, members = load_inputs(options.inputs), [_whole_bars(reader) for reader in readers]
    tables: Sequence[Any] = [None] * len(readers)
    if named != [] and all(bars is not None for bars in members):
        tables = feature_tables(options, named, inputs, [bars for bars in members if bars is not None])
    elif named != []:
        if any(map(is_ranked, named or ())):
            raise ConfigError("A feature with :rank needs feeds that are preloaded. Preload them, or leave it out.")
        tables = [_Arriving(options, named, inputs, reader) for reader in readers]
    return [
        _WithLines(table, lines, reader.data) if lines else table for table, reader in zip(tables, readers, strict=True)
    ]


def refuse_look_ahead(lines: Any, role: str) -> None:
    """Raise for lines that are built on a later bar."""
    if reads_ahead(lines):
        raise ConfigError(
            f"{role}, {line_name(lines)}, looks ahead: it is built on a later bar, as close(1) is.\n"
            "Use a delay of 0 or less, as in close(-1)."
        )


def _line_names(feed: Any) -> list[str]:
    return [name for name in feed.lines.getlinealiases() if name != "openinterest" or not isinstance(feed, BarsFeed)]


def _as_bars(reader: FeedReader, columns: dict[str, Floats]) -> Bars:
    times, nothing = times_of(reader.data, columns.pop("datetime")), np.full(len(columns.get("close", ())), np.nan)
    # A feed that is not a price has a close all the same, which is then one of its other columns.
    is_price = bool(np.all(columns["close"] > 0))
    close = columns.pop("close") if is_price else np.ones(len(times))
    open_, high, low = (
        np.where(prices > 0, prices, np.nan) for prices in (columns.pop(name, nothing) for name in _PRICES[:3])
    )
    volume, offset = columns.pop("volume", nothing), reader.listing.utc_offset
    bars = Bars(reader.symbol, times, open_, high, low, close, volume, close, utc_offset=offset, extra=columns)
    return replace(bars, closes_after=closes_after(reader.data))


def _whole_bars(reader: FeedReader) -> Bars | None:
    feed = reader.data
    if isinstance(feed, BarsFeed) and feed.is_whole:
        return feed.bars
    if not feed.buflen():
        return None
    return _as_bars(
        reader, {name: np.array(getattr(feed.lines, name).array[: feed.buflen()]) for name in _line_names(feed)}
    )


class _Arriving:
    """Works a feed's features out again as each of its bars arrives."""

    def __init__(self, options: ForecastOptions, named: Any, inputs: Any, reader: FeedReader) -> None:
        self._work, self._reader = (options, named, inputs), reader
        self._lines = _line_names(reader.data)
        self._bars = Rows(*self._lines)
        self.names: tuple[str, ...] = ()
        self.origins: tuple[str, ...] = ()
        self.notes: tuple[str, ...] = ()

    def row(self, bar: int) -> Sequence[float]:
        self._bars.add(*(getattr(self._reader.data.lines, name)[0] for name in self._lines))
        count, bars = len(self._bars), _as_bars(self._reader, self._bars.columns())
        [table] = feature_tables(
            *self._work, [bars], whole=False, check=count >= _FIRST_CHECK and count & (count - 1) == 0
        )
        self.names, self.origins, self.notes = table.names, table.origins, table.notes
        return table.row(count - 1)


class _Line:
    """Reads a line at each close of a traded feed.

    backtrader shows a bar from its stamp on, and a day is usually stamped at its start. So a bar that is longer than
    the traded feed's is held back until the next begins, unless backtrader resampled it.
    """

    def __init__(self, entry: Any, traded: Any) -> None:
        feed = feed_behind(entry)
        self._line, self._stamps, self._closes = entry.lines[0], feed.lines.datetime, traded.lines.datetime
        self._is_preloaded, self._is_resampled = bool(traded.buflen()), bool(feed.resampling)
        self._own, self._traded = _Spacing(), _Spacing()
        self._previous = self._latest = math.nan

    def at(self, bar: int) -> float:
        now, stamp, value = self._read(bar)
        self._traded.is_new(now)
        if self._own.is_new(stamp):
            self._previous = self._latest
        self._latest = value if math.isfinite(value) else math.nan
        is_longer = self._own.least > _LONGER * self._traded.least
        return self._previous if is_longer and not self._is_resampled else self._latest

    def _read(self, bar: int) -> tuple[float, float, float]:
        """Return the traded feed's stamp, and the stamp and the value of the line's latest bar."""
        line, stamps = self._line, self._stamps
        if not self._is_preloaded:
            return (self._closes[0], stamps[0], line[0]) if len(line) else (self._closes[0], math.nan, math.nan)
        # Under ``runonce`` lines are not all on the same bar, and one that has not begun shows its last value.
        now = self._closes.array[bar]
        number = bisect_right(stamps.array, now, hi=stamps.buflen()) - 1
        if not 0 <= number < len(line.array):
            return now, math.nan, math.nan
        return now, stamps.array[number], line.array[number]


class _Spacing:
    """The least time between two of the stamps seen so far. It is infinite until there are two."""

    def __init__(self) -> None:
        self.least, self._newest = math.inf, -math.inf

    def is_new(self, stamp: float) -> bool:
        if not stamp > self._newest:
            return False
        self.least, self._newest = min(self.least, stamp - self._newest), stamp
        return True


class _WithLines:
    """Adds to a feed's features the value that each of some lines has at its close."""

    def __init__(self, table: FeatureTable | _Arriving | None, lines: Sequence[Any], feed: Any) -> None:
        self._table, self._lines = table, [_Line(entry, feed) for entry in lines]
        self._origins = tuple(map(origin_of, lines))
        labels = [line_name(entry) for entry in lines]
        self._labels = tuple(f"{label} {n}" if labels.count(label) > 1 else label for n, label in enumerate(labels, 1))

    @property
    def names(self) -> tuple[str, ...]:
        return (*(self._table.names if self._table else ()), *self._labels)

    @property
    def origins(self) -> tuple[str, ...]:
        return (*(self._table.origins if self._table else ()), *self._origins)

    @property
    def notes(self) -> tuple[str, ...]:
        return self._table.notes if self._table else ()

    def row(self, bar: int) -> Sequence[float]:
        return (*(self._table.row(bar) if self._table else ()), *(line.at(bar) for line in self._lines))
