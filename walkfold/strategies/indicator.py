"""Forecasts as an indicator, on a feed, a line or another indicator."""

import math
from array import array
from dataclasses import replace
from typing import Any

from walkfold.config import ForecastOptions, takes
from walkfold.errors import ConfigError, DataError
from walkfold.feeds import Bar
from walkfold.feeds.times import show_time
from walkfold.strategies.features import feed_features, refuse_look_ahead
from walkfold.strategies.internals import ModelIndicator, feed_behind, minimum_period, postpone
from walkfold.strategies.params import as_params, from_params
from walkfold.strategies.reader import FeedReader
from walkfold.validators import Forecaster


class _Shown:
    """The features of the bars on which an input had a value, which are the only ones that its model counts."""

    def __init__(self, source: Any) -> None:
        self._source, self._cells = source, array("d")
        self.names, self.origins = (), ()

    def read(self, bar: int, is_shown: bool) -> None:
        row = self._source.row(bar)
        if is_shown:
            self._cells.extend(row)
        self.names, self.origins = self._source.names, self._source.origins

    def row(self, number: int) -> tuple[float, ...]:
        return tuple(self._cells[number * len(self.names) : (number + 1) * len(self.names)])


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
        [source] = feed_features(self._options, [self._reader])
        self._known = source and _Shown(source)
        listing = replace(self._reader.listing, features=self._known)
        self._listing = listing if listing.times is None else replace(listing, times=listing.times[self._skipped :])
        self._restart(bool(self.p.differences))
        # The bars before the first forecast, and None from then on.
        self._early: list[Bar] | None = []
        warmup = self._forecaster.warmup
        self._knows_start = warmup is not None
        if warmup:
            self.addminperiod(self._forecaster.bar_of(warmup.rows))

    def _restart(self, differences: bool) -> None:
        self._forecaster = Forecaster(self._options, self._listing)
        self._forecaster.differences = differences

    def prenext(self) -> None:
        self.next()

    def next(self) -> None:
        if len(self) <= self._seen:
            return
        self._seen = len(self)
        bar = self._read() if len(self) > self._skipped else None
        if self._known:
            self._known.read(len(self) - 1, is_shown=bool(bar))
        forecast = bar and self._forecaster.step(*bar)
        if forecast:
            self._early = None
            self.lines.forecast[0], self.lines.std[0] = forecast.change, forecast.std
            self.lines.traded[0] = forecast.traded if self._is_price else forecast.change
        elif self._early is not None:
            if bar:
                self._early.append(bar)
            if not self._knows_start and len(self) > self._skipped:
                postpone(self)

    def _current(self, line: Any) -> float:
        """Under ``runonce`` only the input moves from bar to bar, so the feed behind it is read by bar number."""
        return float(line.array[len(self) - 1] if self._is_preloaded else line[0])

    def _read(self) -> Bar | None:
        """Return the input's new value as a bar, or None where an indicator has none."""
        reader, value = self._reader, self.data[0]
        time = reader.time_of(len(self) - 1, self._current(reader.data.lines.datetime))
        if self._forecaster.latest.bars and time <= self._forecaster.latest.time:
            raise reader.disorder(time)
        if not math.isfinite(value) and (self._forecaster.differences or not self._is_price):
            return None
        if not (self._forecaster.differences or 0 < value < math.inf):
            self._take_differences(time, value)
        return time, self._current(reader.data.lines.open) if self._is_price else math.nan, value

    def _take_differences(self, time: int, value: float) -> None:
        if self._early is None or self._is_price or self.p.differences is not None:
            raise DataError(
                f"{self._reader.symbol}: the input on {show_time(time)} is {value:g}, and returns need positive "
                "values.\nDrop that bar or, if it is not a price, pass differences=True."
            )
        self._restart(True)
        for bar in self._early:
            self._forecaster.step(*bar)
