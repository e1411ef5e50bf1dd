"""The stepper for a pair: one model of the spread, and two legs that move together."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from walkfold.arrays import Rows
from walkfold.bars import Bar
from walkfold.config import StrategyOptions
from walkfold.errors import ConfigError, DataError
from walkfold.forecasting.forecaster import Forecast, Forecaster
from walkfold.forecasting.stepper import Stepper
from walkfold.forecasting.tables import ForecastTables
from walkfold.pairs import Levels, Spread, Stance, spread_of
from walkfold.panel import Listing
from walkfold.signals import FRESH, STALE


class PairStepper(Stepper):
    """Trade the first symbol against the second, on the bars that both have.

    The first symbol's forecast is the expected change in the spread. The second is taken for a random walk.

    Attributes
    ----------
    spreads : Rows
        The standardised spread and the hedge at each decision.
    """

    def __init__(self, options: StrategyOptions, listings: Sequence[Listing]) -> None:
        if len(listings) != 2:
            raise ConfigError(
                f"--model pairs trades two symbols, and the data has {len(listings)}.\n"
                "Give two files, or pick two with --symbols Y,X."
            )
        y, x = listings
        times = None if y.times is None or x.times is None else y.times[y.times.isin(x.times)]
        self._forecaster = Forecaster(options, times, peers=(x.symbol,))
        super().__init__(options, [y.symbol, x.symbol], {y.symbol: self._forecaster})
        self.spreads = Rows("spread", "hedge")
        self._levels, self._stance = Levels.of(options), Stance()
        self._other_close = 0.0

    def step(self, bars: Sequence[Bar | None], halted: bool = False) -> list[float]:
        y, x = bars
        if y is None or x is None:
            self.status = [min(status, STALE) for status in self.status]
            return self._weights()
        move, self._other_close = math.log(x[2] / (self._other_close or x[2])), x[2]
        self._forecaster.cost = self.rules.threshold
        forecast = self._forecaster.step(*y, (move,))
        if forecast is None:
            return self._weights()
        self.status, self.started = [FRESH, FRESH], True
        tracker = self._forecaster.tracker
        spread = spread_of(tracker.state) if tracker else Spread(math.nan, math.nan)
        self._stance = Stance() if halted else self._stance.after(spread, self._levels)
        self.spreads.add(*spread)
        bar, weights = self._forecaster.market.bars - 1, self._weights()
        self._log(0, bar, y, weights[0], forecast._replace(window_mean=0.0))
        self._log(1, bar, x, weights[1], Forecast(0.0, 0.0, math.nan, x[2], 0.0))
        return weights

    def _weights(self) -> list[float]:
        return [min(1.0, self.rules.highest) * weight + 0.0 for weight in self._stance.weights]

    def tables(self, times: Sequence[pd.DatetimeIndex]) -> ForecastTables:
        shared = times[0][times[0].isin(times[1])]
        tables = super().tables([shared, shared])
        columns = {name: column.repeat(2) for name, column in self.spreads.columns().items()}
        return replace(tables, forecasts=tables.forecasts.assign(**columns))

    def require_forecasts(self) -> None:
        if not self._forecaster.market.bars:
            raise DataError(f"{' and '.join(self.symbols)} have no bar at the same time. Feed both through BarsFeed.")
        super().require_forecasts()

    def to_state(self) -> dict[str, Any]:
        return super().to_state() | {"stance": list(self._stance), "other_close": self._other_close}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self._stance, self._other_close = Stance(*state["stance"]), state["other_close"]
