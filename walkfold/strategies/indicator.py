"""Forecasts as an indicator, on a feed, a line or another indicator."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from walkfold.config import ForecastOptions, takes
from walkfold.errors import ConfigError, DataError
from walkfold.features import NewBars
from walkfold.feeds import Bar, FeatureTable
from walkfold.feeds.times import show_time
from walkfold.strategies.features import feed_features, refuse_look_ahead
from walkfold.strategies.internals import ModelIndicator, feed_behind, minimum_period, postpone
from walkfold.strategies.params import as_params, from_params
from walkfold.strategies.reader import FeedReader
from walkfold.validators import Forecaster


@takes(ForecastOptions)
class ForecastIndicator(ModelIndicator):
    """The forecast made at each close, for use in your own strategy. Its input is a feed, a line or an indicator.

    Everything that it knows is in its lines: under ``runonce`` an indicator's attributes would hold the state at the
    end of the data.

    Parameters
    ----------
    differences : bool, optional
        Forecast plain changes instead of log returns. By default it does so for an input that is not a feed's close,
        and that touches zero before the first forecast.
    **leftovers
        Anything that is not listed here is refused.

    Attributes
    ----------
    lines
        ``forecast`` (the log return of the next `ahead` bars), ``traded`` (that which an order sent now would hold)
        and ``std``. Only a feed's close is traded: for another input the first two are the same.
    """

    lines: Any = ("forecast", "traded", "std")
    params = (*as_params(ForecastOptions), ("differences", None))
    plotinfo = {"plothlines": [0.0]}
    plotlines = {"traded": {"_plotskip": True}, "std": {"_plotskip": True}}

    def __init__(self, **leftovers: Any) -> None:
        self._options = from_params(ForecastOptions, self, ForecastIndicator, leftovers)
        for name in ("pool", "volatility"):
            if getattr(self._options, name):
                raise ConfigError(f"{name} does not apply to ForecastIndicator, but to a strategy. Leave it out.")
        refuse_look_ahead(self.data, "The input")
        feed = feed_behind(self.data)
        self._reader = FeedReader(feed)
        self._is_price = self.data.lines[0] is getattr(feed.lines, "close", None)
        self._is_preloaded = bool(feed.buflen())
        self._seen, self._skipped = 0, minimum_period(self.data) - 1
        [self._features] = feed_features(self._options, [self._reader])
        listing = self._reader.listing
        self._listing = listing if listing.times is None else replace(listing, times=listing.times[self._skipped :])
        self._restart(bool(self.p.differences))
        # Each bar that the model has yet to see: its place in the lines, its prices and its features.
        self._waiting: list[tuple[int, Bar, Sequence[float]]] = []
        # Those that it saw before its first forecast, and None from then on.
        self._early: list[tuple[int, Bar, Sequence[float]]] | None = []
        self._latest_time: int | None = None
        warmup = self._forecaster.warmup
        self._knows_start = warmup is not None
        if warmup:
            self.addminperiod(warmup.first_fits[0] + 1)

    def _restart(self, differences: bool) -> None:
        self._differences = differences
        self._forecaster = Forecaster(self._options, [self._listing], volatility=False, differences=differences)
        self._bars_shown = 0

    def prenext(self) -> None:
        self.next()

    def next(self) -> None:
        if len(self) <= self._seen:
            return
        self._seen = len(self)
        bar = self._read() if len(self) > self._skipped else None
        features = self._features.row(len(self) - 1) if self._features else ()
        if bar:
            self._waiting.append((len(self) - 1, bar, features))
            self._latest_time = bar[0]
        # A subclass's own code may read the lines straight after this.
        may_wait = self._is_in_one_block and self._knows_start and type(self).next is ForecastIndicator.next
        if not may_wait:
            self._end_block()
            if self._early is not None and not self._knows_start and len(self) > self._skipped:
                postpone(self)

    def _end_block(self) -> None:
        """Show the model the bars that wait, and write their forecasts into the lines."""
        waiting, self._waiting = self._waiting, []
        if not waiting:
            return
        places, bars, features = zip(*waiting, strict=True)
        source = self._features
        table = source and FeatureTable(source.names, source.origins, np.array(features, np.float64))
        self._forecaster.advance([NewBars.from_tuples(range(len(bars)), list(bars), table)])
        for number, place in enumerate(places, self._bars_shown):
            if forecast := self._forecaster.by_symbol[0].at(number):
                self._early = None
                ago = place - (len(self) - 1)
                self.lines.forecast[ago] = forecast.change
                self.lines.traded[ago] = forecast.traded if self._is_price else forecast.change
                self.lines.std[ago] = forecast.std
        self._bars_shown += len(waiting)
        if self._early is not None:
            self._early += waiting

    def _current(self, line: Any) -> float:
        """Under ``runonce`` only the input moves from bar to bar, so the feed behind it is read by bar number."""
        return float(line.array[len(self) - 1] if self._is_preloaded else line[0])

    def _read(self) -> Bar | None:
        """Return the input's new value as a bar, or None where an indicator has none."""
        reader, value = self._reader, self.data[0]
        time = reader.time_of(len(self) - 1, self._current(reader.data.lines.datetime))
        if self._latest_time is not None and time <= self._latest_time:
            raise reader.disorder(time)
        if not math.isfinite(value) and (self._differences or not self._is_price):
            return None
        if not (self._differences or 0 < value < math.inf):
            self._take_differences(time, value)
        return time, self._current(reader.data.lines.open) if self._is_price else math.nan, value

    def _take_differences(self, time: int, value: float) -> None:
        self._end_block()
        if self._early is None or self._is_price or self.p.differences is not None:
            raise DataError(
                f"{self._reader.symbol}: the input on {show_time(time)} is {value:g}, and returns need positive "
                "values.\nDrop that bar or, if it is not a price, pass differences=True."
            )
        self._restart(True)
        self._waiting, self._early = self._early, []
