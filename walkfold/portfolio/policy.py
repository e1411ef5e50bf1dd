"""The one path from bars to target weights."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from walkfold.config import StrategyOptions
from walkfold.errors import ConfigError, DataError, ModelError, NeverFitted, describe
from walkfold.features import CrossReturns
from walkfold.feeds import Bar, Listing
from walkfold.feeds.market import check_alike
from walkfold.feeds.times import LAPSE, show_time
from walkfold.portfolio.allocation import FRESH, OUT, STALE, Allocation, allocate
from walkfold.portfolio.params import TradingParams, allocation_rule_of, rules_of
from walkfold.portfolio.signals import Outlook, limit, make_signal
from walkfold.predictors.pairs.hedges import spread_of
from walkfold.predictors.pairs.position import Bands, Spread, SpreadPosition
from walkfold.utils.arrays import Rows
from walkfold.validators import Forecast, Forecaster, ForecastTables, make_forecasters


class Policy(ABC):
    """Turn the bars that close at one time into a weight for every symbol. It is only handed the past.

    Attributes
    ----------
    forecasters : dict
        By the symbol that each forecasts.
    status : list of int
        For each symbol at the latest close: ``OUT``, ``STALE`` or ``FRESH``. Only a fresh one may trade.
    decisions : list of Rows
        For each symbol, a row for every decision made since this policy was built. Its ``quote`` is the price at
        which that bar filled the orders of the one before.
    started : bool
        Whether the first decision has been made.
    """

    def __init__(self, options: StrategyOptions, symbols: Sequence[str], forecasters: Mapping[str, Forecaster]):
        self.options = options
        self.symbols = list(symbols)
        self.forecasters = dict(forecasters)
        self.rules = rules_of(TradingParams.of(options))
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
            max(self.forecasters.values(), key=lambda one: one.latest.bars).require_started()
        refits = [refit for one in self.forecasters.values() for refit in one.refits]
        if refits and all(refit.error for refit in refits):
            raise NeverFitted(f"Every refit failed. The first: {refits[0].error}\nMend the model, or choose another.")

    @property
    def settled(self) -> dict[str, Any]:
        """The `window` and `refit` in force, whose defaults depend on the data."""
        forecasters = self.forecasters.values()
        window = next((one.warmup.window for one in forecasters if one.warmup), self.options.window)
        return {"window": window, "refit": next((one.refit for one in forecasters if one.refit is not None), None)}

    def to_state(self) -> dict[str, Any]:
        """Return everything needed to carry on after a restart, as JSON values."""
        forecasters = [one.to_state() for one in self.forecasters.values()]
        return {"started": self.started, "status": list(self.status), "forecasters": forecasters}

    def restore(self, state: dict[str, Any]) -> None:
        """Carry on from the state of a policy that had the same symbols and options."""
        self.started, self.status = state["started"], list(state["status"])
        for forecaster, own in zip(self.forecasters.values(), state["forecasters"], strict=True):
            forecaster.restore(own)


def to_json(numbers: Sequence[float]) -> list[float | None]:
    return [None if math.isnan(number) else number for number in numbers]


class SymbolPolicy(Policy):
    """Forecast each symbol, turn that into a signal, and share out the account.

    A symbol without a bar for 14 days, and three of its bars, gives up its share until it has one again.

    Attributes
    ----------
    forecasts, stds, volatilities : list of float
        What each symbol's signal saw at its latest bar.
    """

    def __init__(self, options: StrategyOptions, listings: Sequence[Listing], forecasters: Sequence[Forecaster]):
        symbols, count = [one.symbol for one in listings], len(listings)
        super().__init__(options, symbols, dict(zip(symbols, forecasters, strict=True)))
        self._members = list(forecasters)
        self._signal, self._rule = make_signal(options), allocation_rule_of(TradingParams.of(options))
        self._cross = CrossReturns(listings, options.delay) if any(one.peers for one in forecasters) else None
        self._book = Allocation([0.0] * count, [0.0] * count, [0.0] * count)
        self.forecasts, self.stds, self.volatilities = ([math.nan] * count for _ in range(3))
        self._gaps = [0] * count

    def observe(self, bars: Sequence[Bar | None]) -> list[tuple[int, Forecast]]:
        """Bring the forecasts and the status up to date, and list the symbols that have a decision to make."""
        fresh = []
        if self._cross:
            self._cross.post(bars)
        for i, bar in enumerate(bars):
            forecaster = self._members[i]
            if bar is None:
                self._wait(i, next(filter(None, bars))[0])
                continue
            if forecaster.latest.bars and not 0 < self._gaps[i] <= bar[0] - forecaster.latest.time:
                self._gaps[i] = bar[0] - forecaster.latest.time
            forecast = forecaster.step(*bar, self._cross.moves(i) if self._cross else ())
            if forecast is not None:
                self.status[i], self.started = FRESH, True
                self.forecasts[i], self.stds[i] = forecast.traded, forecast.std
                self.volatilities[i] = forecaster.volatility
                fresh.append((i, forecast))
        return fresh

    def _wait(self, i: int, now: int) -> None:
        lapsed = now - self._members[i].latest.time > max(LAPSE, 3 * self._gaps[i])
        self.status[i] = OUT if lapsed or self.status[i] == OUT else STALE

    def step(self, bars: Sequence[Bar | None], halted: bool = False) -> list[float]:
        fresh, book = self.observe(bars), self._book
        if halted:
            book.signals[:] = book.weights[:] = [0.0] * len(bars)
        else:
            for i, _ in fresh:
                if math.isfinite(self.forecasts[i]):
                    book.signals[i] = self._ask_signal(i)
            allocate(self._rule, self.rules, self.status, self.forecasts, self.volatilities, book)
        for i, forecast in fresh:
            self._log(i, self._members[i].latest.bars - 1, bars[i], book.weights[i], forecast)
        return list(book.weights)

    def _ask_signal(self, i: int) -> float:
        outlook = Outlook(self.forecasts[i], self.stds[i], self.volatilities[i], self._book.signals[i])
        try:
            weight = float(self._signal(outlook, self.rules))
            if math.isnan(weight):
                why = ", and outlook.std is NaN for this model" if math.isnan(outlook.std) else ""
                raise ModelError(f"it returned NaN{why}. Return outlook.weight to let the weight stand.")
        except Exception as error:
            when = show_time(self._members[i].latest.time)
            raise ModelError(f"The signal failed on {when}: {describe(error)}") from error
        return limit(weight, self.rules)

    def to_state(self) -> dict[str, Any]:
        return super().to_state() | {
            "book": list(map(list, self._book)),
            "outlooks": list(map(to_json, (self.forecasts, self.stds, self.volatilities))),
            "gaps": list(self._gaps),
            "board": self._cross and self._cross.to_state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self._book, self._gaps = Allocation(*map(list, state["book"])), list(state["gaps"])
        self.forecasts, self.stds, self.volatilities = (
            [math.nan if number is None else number for number in numbers] for numbers in state["outlooks"]
        )
        if self._cross:
            self._cross.restore(state["board"])


class SpreadPolicy(Policy):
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
        self._levels, self._position = Bands.of(options), SpreadPosition()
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
        self._position = SpreadPosition() if halted else self._position.after(spread, self._levels)
        self.spreads.add(*spread)
        bar, weights = self._forecaster.latest.bars - 1, self._weights()
        self._log(0, bar, y, weights[0], forecast._replace(window_mean=0.0))
        self._log(1, bar, x, weights[1], Forecast(0.0, 0.0, math.nan, x[2], 0.0))
        return weights

    def _weights(self) -> list[float]:
        return [min(1.0, self.rules.highest) * weight + 0.0 for weight in self._position.weights]

    def tables(self, times: Sequence[pd.DatetimeIndex]) -> ForecastTables:
        shared = times[0][times[0].isin(times[1])]
        tables = super().tables([shared, shared])
        columns = {name: column.repeat(2) for name, column in self.spreads.columns().items()}
        return replace(tables, forecasts=tables.forecasts.assign(**columns))

    def require_forecasts(self) -> None:
        if not self._forecaster.latest.bars:
            raise DataError(f"{' and '.join(self.symbols)} have no bar at the same time. Feed both through BarsFeed.")
        super().require_forecasts()

    def to_state(self) -> dict[str, Any]:
        return super().to_state() | {"stance": list(self._position), "other_close": self._other_close}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self._position, self._other_close = SpreadPosition(*state["stance"]), state["other_close"]


def make_policy(
    options: StrategyOptions, listings: Sequence[Listing], forecasters: Sequence[Forecaster] | None = None
) -> Policy:
    """Build the policy that the options describe. `forecasters` stand in for new ones."""
    check_alike(listings)
    if options.model == "pairs":
        return SpreadPolicy(options, listings)
    if options.allocation == "rank" and len(listings) < 2:
        raise ConfigError("--allocation rank compares symbols, and the data has one. Give more, or leave it out.")
    return SymbolPolicy(options, listings, forecasters or make_forecasters(options, listings))
