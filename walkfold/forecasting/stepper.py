"""The one path from bars to target weights."""

import math
from collections.abc import Mapping
from typing import Any

from walkfold.arrays import Rows
from walkfold.errors import ModelError, describe
from walkfold.forecasting.forecaster import Forecast, Forecaster
from walkfold.signals import Outlook, Rules, Signal, limit
from walkfold.timing import show_time

STATE_FORMAT = 1


class Stepper:
    """Turn the bars that close at one time into a weight for every symbol. It is only handed the past.

    Each symbol's signal commands an equal share of the account.

    Attributes
    ----------
    forecasters : dict
        One for each symbol, in the order of the weights.
    decisions : dict
        For each symbol, a row for every decision made since this stepper was built.
    halted : bool
        Once set, every weight is zero. Forecasts go on.
    """

    def __init__(self, forecasters: Mapping[str, Forecaster], signal: Signal, rules: Rules) -> None:
        self.forecasters = dict(forecasters)
        self.decisions = {symbol: Rows("bar", "close", "weight", *Forecast._fields) for symbol in forecasters}
        self.rules = rules
        self.halted = False
        self._signal = signal
        self._weights = dict.fromkeys(forecasters, 0.0)

    def step(self, time: int, bars: Mapping[str, tuple[float, float]]) -> list[float]:
        """Decide at one close.

        Parameters
        ----------
        time : int
            Local wall-clock nanoseconds since 1970.
        bars : mapping
            The open and close of each symbol that has a bar now. Other symbols' weights stand.
        """
        count = len(self._weights)
        for symbol, (open_, close) in bars.items():
            forecaster = self.forecasters[symbol]
            forecast = forecaster.step(time, open_, close)
            if forecast is not None:
                self._weights[symbol] = weight = self._weigh(forecaster, forecast, self._weights[symbol])
                self.decisions[symbol].add(forecaster.market.bars - 1, close, weight / count, *forecast)
        return [weight / count for weight in self._weights.values()]

    def _weigh(self, forecaster: Forecaster, forecast: Forecast, standing: float) -> float:
        if self.halted:
            return 0.0
        if not math.isfinite(forecast.traded):
            return standing
        outlook = Outlook(forecast.traded, forecast.std, forecaster.volatility, standing)
        try:
            weight = float(self._signal(outlook, self.rules))
            if math.isnan(weight):
                raise ModelError("it returned NaN. Return outlook.weight to let the weight stand.")
        except Exception as error:
            when = show_time(forecaster.market.time)
            raise ModelError(f"The signal failed on {when}: {describe(error)}") from error
        return limit(weight, self.rules)

    def to_state(self) -> dict[str, Any]:
        """Return everything needed to carry on after a restart, as JSON values."""
        return {
            "format": STATE_FORMAT,
            "halted": self.halted,
            "weights": dict(self._weights),
            "forecasters": {symbol: one.to_state() for symbol, one in self.forecasters.items()},
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Carry on from the state of a stepper that had the same symbols and options."""
        self.halted = state["halted"]
        for symbol, forecaster in self.forecasters.items():
            self._weights[symbol] = state["weights"][symbol]
            forecaster.restore(state["forecasters"][symbol])
