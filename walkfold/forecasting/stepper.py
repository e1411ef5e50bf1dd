"""The one path from bars to target weights."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from walkfold.arrays import Rows
from walkfold.bars import Bar
from walkfold.config import StrategyOptions
from walkfold.errors import NeverFitted
from walkfold.forecasting.forecaster import Forecast, Forecaster
from walkfold.forecasting.tables import ForecastTables
from walkfold.signals import OUT, Terms, rules_of


class Stepper(ABC):
    """Turn the bars that close at one time into a weight for every symbol. It is only handed the past.

    Attributes
    ----------
    forecasters : dict
        By the symbol that each forecasts.
    status : list of int
        For each symbol at the latest close: ``OUT``, ``STALE`` or ``FRESH``. Only a fresh one may trade.
    decisions : list of Rows
        For each symbol, a row for every decision made since this stepper was built. Its ``quote`` is the price at
        which that bar filled the orders of the one before.
    started : bool
        Whether the first decision has been made.
    """

    def __init__(self, options: StrategyOptions, symbols: Sequence[str], forecasters: Mapping[str, Forecaster]):
        self.options = options
        self.symbols = list(symbols)
        self.forecasters = dict(forecasters)
        self.rules = rules_of(Terms.of(options))
        self.status = [OUT] * len(symbols)
        self.decisions = [Rows("bar", "close", "weight", *Forecast._fields, "quote") for _ in symbols]
        self.started = False

    @abstractmethod
    def step(self, bars: Sequence[Bar | None], halted: bool = False) -> list[float]:
        """Decide at one close, from each symbol's new bar or None. When `halted`, every weight is zero."""

    def _log(self, symbol: int, number: int, bar: Bar | None, weight: float, forecast: Forecast) -> None:
        if bar:
            _, open_, close = bar
            self.decisions[symbol].add(number, close, weight, *forecast, open_ if open_ > 0 else close)

    def tables(self, times: Sequence[pd.DatetimeIndex]) -> ForecastTables:
        """Return the logs as tables. `times` holds each symbol's bar times, from its first bar on."""
        return ForecastTables.of(self.symbols, self.decisions, self.forecasters, times)

    def require_forecasts(self) -> None:
        """Raise if the data has ended before the first decision, or no model could ever be fitted."""
        if not self.started:
            max(self.forecasters.values(), key=lambda one: one.market.bars).require_started()
        refits = [refit for one in self.forecasters.values() for refit in one.refits]
        if refits and all(refit.error for refit in refits):
            raise NeverFitted(f"Every refit failed. The first: {refits[0].error}\nMend the model, or choose another.")

    @property
    def settled(self) -> dict[str, Any]:
        """The `window` and `refit` in force, whose defaults depend on the data."""
        forecasters = self.forecasters.values()
        window = next((one.outset.window for one in forecasters if one.outset), self.options.window)
        return {"window": window, "refit": next((one.refit for one in forecasters if one.refit is not None), None)}

    def to_state(self) -> dict[str, Any]:
        """Return everything needed to carry on after a restart, as JSON values."""
        forecasters = [one.to_state() for one in self.forecasters.values()]
        return {"started": self.started, "status": list(self.status), "forecasters": forecasters}

    def restore(self, state: dict[str, Any]) -> None:
        """Carry on from the state of a stepper that had the same symbols and options."""
        self.started, self.status = state["started"], list(state["status"])
        for forecaster, own in zip(self.forecasters.values(), state["forecasters"], strict=True):
            forecaster.restore(own)


def to_json(numbers: Sequence[float]) -> list[float | None]:
    return [None if math.isnan(number) else number for number in numbers]
