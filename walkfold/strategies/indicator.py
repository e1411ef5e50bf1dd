"""Walk-forward forecasts as a backtrader indicator."""

from typing import Any

from walkfold.config import ForecastOptions
from walkfold.engine import FeedReader, bt
from walkfold.forecasting import Forecaster
from walkfold.strategies.params import as_params, from_params


class ForecastIndicator(bt.Indicator):
    """The forecast made at each close, for use in your own strategy.

    Its lines are ``forecast`` (the next bar's log return), ``traded`` (the log return that an order sent
    now would hold) and ``std``. Everything that it knows is in them: under ``runonce`` an indicator's
    attributes would hold the state at the end of the data.

    Parameters
    ----------
    **options
        Any model or validation option.
    """

    lines: Any = ("forecast", "traded", "std")
    params = as_params(ForecastOptions)
    plotlines = {"traded": {"_plotskip": True}, "std": {"_plotskip": True}}

    def __init__(self, **leftovers: Any) -> None:
        self._reader = FeedReader(self.data)
        options = from_params(ForecastOptions, self.p, leftovers)
        self._forecaster = Forecaster(options, self._reader.listing.times)
        if outset := self._forecaster.outset:
            self.addminperiod(self._forecaster.bar_of(outset.rows))

    def _plotlabel(self) -> list[Any]:
        return [self.p.model]

    def prenext(self) -> None:
        self.next()

    def next(self) -> None:
        bar = self._reader.read()
        forecast = bar and self._forecaster.step(*bar)
        if forecast:
            self.lines.forecast[0], self.lines.traded[0], self.lines.std[0] = forecast[:3]
