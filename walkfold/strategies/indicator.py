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

    All of its output is in its lines: under ``runonce`` an indicator's attributes would hold the state at the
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
        ``forecast`` (the log return of the next `ahead` bars), ``traded`` (the same from the next fill on, which
        is what an order sent now can earn) and ``std`` (the forecast's standard deviation). Only a feed's close is
        traded: for another input the first two are the same.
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
        self._bars_seen = 0
        # The number of bars before the input's first value.
        self._input_warm_up = minimum_period(self.data) - 1
        [self._features] = feed_features(self._options, [self._reader])
        listing = self._reader.listing
        if listing.times is not None:
            listing = replace(listing, times=listing.times[self._input_warm_up :])
        self._listing = listing
        self._restart(bool(self.p.differences))
        # Each bar that the model has yet to see: its index in the lines, its prices and its features.
        self._waiting: list[tuple[int, Bar, Sequence[float]]] = []
        # Those that it has seen, kept for `_switch_to_differences` until the first forecast, and None from then on.
        self._warm_up_bars: list[tuple[int, Bar, Sequence[float]]] | None = []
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
        count = len(self)
        if count <= self._bars_seen:
            return
        self._bars_seen = count
        index = count - 1
        input_is_ready = count > self._input_warm_up
        bar = self._read() if input_is_ready else None
        features = self._features.row(index) if self._features else ()
        if bar:
            self._waiting.append((index, bar, features))
            self._latest_time, _, _ = bar
        # Under ``runonce`` the bars can wait to be forecast as one block, unless a subclass's `next` reads the lines.
        if self._is_in_one_block and self._knows_start and type(self).next is ForecastIndicator.next:
            return
        self._end_block()
        has_forecast = self._warm_up_bars is None
        if input_is_ready and not has_forecast and not self._knows_start:
            # The length of the warm-up was not known in advance, so the minimum period grows bar by bar.
            postpone(self)

    def _end_block(self) -> None:
        """Show the model the bars that wait, and write their forecasts into the lines."""
        waiting = self._waiting
        if not waiting:
            return
        self._waiting = []
        indices, bars, features = zip(*waiting, strict=True)
        table = None
        if self._features:
            table = FeatureTable(self._features.names, self._features.origins, np.array(features, np.float64))
        self._forecaster.advance([NewBars.from_tuples(range(len(bars)), list(bars), table)])
        for number, index in enumerate(indices, self._bars_shown):
            if forecast := self._forecaster.by_symbol[0].at(number):
                self._warm_up_bars = None
                ago = index - (len(self) - 1)
                self.lines.forecast[ago] = forecast.change
                self.lines.traded[ago] = forecast.traded if self._is_price else forecast.change
                self.lines.std[ago] = forecast.std
        self._bars_shown += len(waiting)
        if self._warm_up_bars is not None:
            self._warm_up_bars += waiting

    def _current(self, line: Any) -> float:
        """Return the value that a line of the input's feed has on the current bar."""
        if self._is_preloaded:
            # Under ``runonce`` only the input moves from bar to bar, so its feed is read by bar number.
            return float(line.array[len(self) - 1])
        return float(line[0])

    def _read(self) -> Bar | None:
        """Return the input's new value as a bar, or None where an indicator has none."""
        reader = self._reader
        value = self.data[0]
        time = reader.time_of(len(self) - 1, self._current(reader.data.lines.datetime))
        if self._latest_time is not None and time <= self._latest_time:
            raise reader.disorder(time)
        if not math.isfinite(value) and (self._differences or not self._is_price):
            return None
        if not (self._differences or 0 < value < math.inf):
            self._switch_to_differences(time, value)
        open_ = self._current(reader.data.lines.open) if self._is_price else math.nan
        return time, open_, value

    def _switch_to_differences(self, time: int, value: float) -> None:
        """Start again on plain changes, since a value has no log return, and replay the bars so far.

        It is an error instead after the first forecast, for a price, or if the user has set `differences`.
        """
        self._end_block()
        if self._warm_up_bars is None or self._is_price or self.p.differences is not None:
            raise DataError(
                f"{self._reader.symbol}: the input on {show_time(time)} is {value:g}, and returns need positive "
                "values.\nDrop that bar or, if it is not a price, pass differences=True."
            )
        self._restart(differences=True)
        self._waiting = self._warm_up_bars
        self._warm_up_bars = []
