"""The one path from the bars that close at a time to a target weight for every symbol."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from walkfold.config import Config, ForecastOptions, StrategyOptions
from walkfold.config.choices import uses_volatility
from walkfold.errors import ConfigError, ModelError, describe
from walkfold.feeds import Bar, Listing, MarketData
from walkfold.feeds.market import common_times
from walkfold.feeds.times import has_lapsed, show_time
from walkfold.portfolio.allocation import (
    FRESH,
    OUT,
    STALE,
    Allocation,
    Views,
    allocate,
    follow_signal,
    period_of,
    standing_of,
)
from walkfold.portfolio.costs import BPS, has_fees, threshold_of
from walkfold.portfolio.covariance import update_covariance
from walkfold.portfolio.instrument import Instrument
from walkfold.portfolio.params import TradingParams, allocation_rule_of, rules_of
from walkfold.portfolio.prices import Prices
from walkfold.portfolio.signals import Outlook, limit, make_signal
from walkfold.portfolio.spread import Bands, SpreadPosition, SpreadScorer
from walkfold.utils.arrays import Rows, from_json, to_json
from walkfold.utils.parallel import Progress
from walkfold.validators import Forecast, Forecaster, Forecasts, ForecastTables, SymbolForecasts
from walkfold.validators.log import RefitLog, require_fitted
from walkfold.validators.tables import DECISIONS


class Policy(ABC):
    """Turn the forecasts at one close after another into a weight for every symbol.

    Attributes
    ----------
    sources : sequence of SymbolForecasts
        Where the forecasts come from. They must reach each bar before it is stepped through.
    status : list of int
        For each symbol at the latest close: ``OUT``, ``STALE`` or ``FRESH``. Only a fresh one may trade.
    due : list of int
        The same, but a symbol is fresh only on its rebalance dates.
    decisions : list of Rows
        For each symbol, a row for every decision made since this policy was built.
    forecasts : list of float
        For each symbol, the log return that an order sent at its latest close was expected to hold.
    thresholds : list of float
        For each symbol, the forecast needed to act. Whoever knows the account's costs sets them before a step.
    idle : list of bool
        For each symbol, whether nothing traded in its latest bar. It is set before a step too.
    started : bool
        Whether the first decision has been made.
    """

    def __init__(self, options: StrategyOptions, symbols: Sequence[str], sources: Sequence[SymbolForecasts]):
        self.options = options
        self.symbols = list(symbols)
        self.sources = sources
        self.rules = rules_of(TradingParams.of(options), math.nan)
        self.thresholds = _fixed_thresholds(options, symbols)
        self.idle = [False] * len(symbols)
        self.status = [OUT] * len(symbols)
        self.due = list(self.status)
        self.decisions = [Rows(*DECISIONS) for _ in symbols]
        self.forecasts = [math.nan] * len(symbols)
        self.started = False
        self._bars_seen = [0] * len(symbols)

    @property
    def has_stepped(self) -> bool:
        return any(self._bars_seen)

    @abstractmethod
    def _observe(self, bars: Sequence[Bar | None]) -> list[tuple[int, Forecast]]:
        """Take in the bars that close at one time, and list the symbols that decide now, each with its forecast."""

    @abstractmethod
    def _weigh(self, fresh: list[tuple[int, Forecast]], halted: bool) -> list[float]: ...

    def step(self, bars: Sequence[Bar | None], halted: bool = False) -> list[float]:
        """Decide at one close, given each symbol's new bar if it has one, and return the target weights."""
        fresh = self._observe(bars)
        self.due = self.status
        weights = self._weigh(fresh, halted)
        for i, forecast in fresh:
            _, open_, close = bars[i] or (0, 0.0, 0.0)
            quote = open_ if open_ > 0 else close
            self.decisions[i].add(
                self._bars_seen[i] - 1, close, weights[i], *forecast[:-2], quote, forecast.probability
            )
        return weights

    def amend(self, weights: Sequence[float]) -> None:
        """Log other weights for the latest close than `step` gave. Later decisions do not depend on them.

        Parameters
        ----------
        weights : sequence of float
            One for each symbol.
        """
        for log, status, weight in zip(self.decisions, self.status, weights, strict=True):
            if status == FRESH:
                log.change_last("weight", weight)

    def tables(self, times: Sequence[pd.DatetimeIndex], refits: Mapping[str, RefitLog]) -> ForecastTables:
        """Return its decisions and the models' refits as tables, given each symbol's bar times."""
        decisions = {symbol: log.columns() for symbol, log in zip(self.symbols, self.decisions, strict=True)}
        return ForecastTables.of(self.options, decisions, refits, dict(zip(self.symbols, times, strict=True)))

    def to_state(self) -> dict[str, Any]:
        """Return everything needed to carry on after a restart, as JSON values."""
        return {"started": self.started, "status": list(self.status), "bars": list(self._bars_seen)}

    def restore(self, state: dict[str, Any]) -> None:
        """Carry on from the state of a policy that had the same symbols and options."""
        self.started = state["started"]
        self.status = list(state["status"])
        self._bars_seen = list(state["bars"])


class _SymbolPolicy(Policy):
    """Turn each symbol's forecast into a signal, and share out the account.

    A symbol that has lapsed gives up its share until it has a bar again.
    """

    def __init__(self, options: StrategyOptions, symbols: Sequence[str], sources: Sequence[SymbolForecasts]):
        super().__init__(options, symbols, sources)
        count = len(symbols)
        self._signal = make_signal(options)
        self._rule = allocation_rule_of(TradingParams.of(options))
        self._allocation = Allocation(*([0.0] * count for _ in Allocation._fields))
        # What each symbol's signal saw at its latest bar.
        self.stds = [math.nan] * count
        self.volatilities = [math.nan] * count
        self._times = [0] * count
        self._prices = [0.0] * count
        self._shortest_gaps = [0] * count
        self._symbol_rules = [self.rules] * count
        correlated = count if self._rule.targets_portfolio and count > 1 else 0
        self._covariance = np.zeros((correlated, correlated))
        # The closes since the first decision, and the period in which each symbol's weight was last set.
        self._closes = 0
        self._periods = [-(2**62)] * count

    def _observe(self, bars: Sequence[Bar | None]) -> list[tuple[int, Forecast]]:
        if self._covariance.size:
            pairs = zip(bars, self._prices, strict=True)
            returns = [math.log(bar[2] / price) if bar and price else 0.0 for bar, price in pairs]
            update_covariance(self._covariance, np.array(returns))
        fresh = []
        for i, bar in enumerate(bars):
            if bar is None:
                self._wait(i, next(filter(None, bars))[0])
                continue
            self._note_bar(i, bar)
            forecast = self._look_up(i)
            if forecast and self._bars_seen[i] > self.sources[i].first_decision:
                self.status[i] = FRESH
                self.started = True
                fresh.append((i, forecast))
        return fresh

    def _note_bar(self, i: int, bar: Bar) -> None:
        time, _, close = bar
        if self._bars_seen[i] and not 0 < self._shortest_gaps[i] <= time - self._times[i]:
            self._shortest_gaps[i] = time - self._times[i]
        self._bars_seen[i] += 1
        self._times[i] = time
        self._prices[i] = close

    def _look_up(self, i: int) -> Forecast | None:
        forecast = self.sources[i].at(self._bars_seen[i] - 1)
        if forecast:
            self.forecasts[i] = forecast.traded
            self.stds[i] = forecast.std
            self.volatilities[i] = forecast.volatility
        return forecast

    def _wait(self, i: int, now: int) -> None:
        """A symbol that is on holiday as the account opens has a forecast all the same, and so its share."""
        if has_lapsed(now - self._times[i], self._shortest_gaps[i]):
            self.status[i] = OUT
        elif self.status[i] != OUT or self._look_up(i):
            self.status[i] = STALE

    def _weigh(self, fresh: list[tuple[int, Forecast]], halted: bool) -> list[float]:
        allocation = self._allocation
        if halted or not self.started:
            allocation.signals[:] = allocation.weights[:] = [0.0] * len(self.symbols)
        else:
            if self.options.rebalance:
                self.due = self._due()
            standing = self.due
            if any(self.idle):
                standing = [int(standing_of(self._rule, *each)) for each in zip(self.due, self.idle, strict=True)]
            for i, forecast in fresh:
                is_due = standing[i] == FRESH
                asked = self._ask_signal(i) if is_due and math.isfinite(forecast.traded) else allocation.signals[i]
                follow_signal(self._rule, allocation, i, forecast.traded, asked, is_due)
            views = Views(standing, self.forecasts, self.volatilities, self.thresholds)
            allocate(self._rule, self.rules, views, self._covariance, allocation)
        return list(allocation.weights)

    def _due(self) -> list[int]:
        """Return the status by which weights are set: a symbol is fresh only on its first bar of each period."""
        status = list(self.status)
        for i, time in enumerate(self._times):
            if status[i] == FRESH:
                period = int(period_of(self.options.rebalance or 1, time, self._closes))
                status[i], self._periods[i] = STALE if period == self._periods[i] else FRESH, period
        self._closes += self.started
        return status

    def _ask_signal(self, i: int) -> float:
        outlook = Outlook(self.forecasts[i], self.stds[i], self.volatilities[i], self._allocation.signals[i])
        if self._symbol_rules[i].threshold != self.thresholds[i]:
            self._symbol_rules[i] = self.rules._replace(threshold=self.thresholds[i])
        try:
            weight = float(self._signal(outlook, self._symbol_rules[i]))
            if math.isnan(weight):
                why = ", and outlook.std is NaN for this model" if math.isnan(outlook.std) else ""
                raise ModelError(f"it returned NaN{why}. Return outlook.weight to let the weight stand.")
        except Exception as error:
            when = show_time(self._times[i])
            raise ModelError(f"The signal failed on {when}: {describe(error)}") from error
        return limit(weight, self.rules)

    def to_state(self) -> dict[str, Any]:
        return super().to_state() | {
            "allocation": list(map(list, self._allocation)),
            "outlooks": list(map(to_json, (self.forecasts, self.stds, self.volatilities))),
            "covariance": self._covariance.tolist(),
            "times": list(self._times),
            "prices": list(self._prices),
            "gaps": list(self._shortest_gaps),
            "periods": [self._closes, list(self._periods)],
        }

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self._allocation = Allocation(*map(list, state["allocation"]))
        self.forecasts, self.stds, self.volatilities = map(from_json, state["outlooks"])
        self._covariance = np.reshape(state["covariance"], self._covariance.shape)
        self._times = list(state["times"])
        self._prices = list(state["prices"])
        self._shortest_gaps = list(state["gaps"])
        self._closes = state["periods"][0]
        self._periods = list(state["periods"][1])


class _SpreadPolicy(Policy):
    """Trade the first symbol against the second, on the bars that both have.

    The first symbol's forecast is the expected change in the spread. The second is taken for a random walk.
    """

    def __init__(self, options: StrategyOptions, symbols: Sequence[str], sources: Sequence[SymbolForecasts]):
        super().__init__(options, symbols, sources)
        self._bands = Bands.of(options)
        self._position = SpreadPosition()

    def _observe(self, bars: Sequence[Bar | None]) -> list[tuple[int, Forecast]]:
        y, x = bars
        if y is None or x is None:
            self.status = [min(status, STALE) for status in self.status]
            return []
        forecast = self.sources[0].at(self._bars_seen[0])
        self._bars_seen = [self._bars_seen[0] + 1] * 2
        if forecast is None:
            return []
        self.status, self.started = [FRESH, FRESH], True
        self.forecasts = [forecast.traded, 0.0]
        self._position = self._position.after(forecast.spread, forecast.hedge, self._bands)
        forecast = forecast._replace(window_mean=0.0)
        return [(0, forecast), (1, forecast._replace(change=0.0, traded=0.0, std=math.nan, level=x[2]))]

    def _weigh(self, fresh: list[tuple[int, Forecast]], halted: bool) -> list[float]:
        if halted and fresh:
            self._position = SpreadPosition()
        # Adding 0 turns -0 into 0.
        return [min(1.0, self.rules.highest) * weight + 0.0 for weight in self._position.weights]

    def tables(self, times: Sequence[pd.DatetimeIndex], refits: Mapping[str, RefitLog]) -> ForecastTables:
        return super().tables([common_times(times)] * 2, refits)

    def to_state(self) -> dict[str, Any]:
        return super().to_state() | {"position": list(self._position)}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self._position = SpreadPosition(*state["position"])


def _fixed_thresholds(options: StrategyOptions, symbols: Sequence[str]) -> list[float]:
    """Return each symbol's threshold as a fraction, without the fees that depend on its price."""
    return [Instrument.of(options, symbol).threshold_bps * BPS for symbol in symbols]


def make_policy(options: StrategyOptions, symbols: Sequence[str], sources: Sequence[SymbolForecasts]) -> Policy:
    """Build the policy that the options describe."""
    if options.trades_spread:
        return _SpreadPolicy(options, symbols, sources)
    if options.allocation == "rank" and len(symbols) < 2:
        raise ConfigError("--allocation rank compares symbols, and the data has one. Give more, or leave it out.")
    return _SymbolPolicy(options, symbols, sources)


def spread_scorer(options: StrategyOptions, thresholds: Sequence[float]) -> SpreadScorer | None:
    """Return what selects a pair's hedge: its profit after the costs for which the legs' thresholds stand."""
    return SpreadScorer(Bands.of(options), sum(thresholds) / 2) if options.trades_spread else None


def make_forecaster(
    options: StrategyOptions,
    listings: Sequence[Listing],
    opens_at_end: bool = False,
) -> Forecaster:
    """Build the forecaster that a policy needs."""
    symbols = [listing.symbol for listing in listings]
    # Whatever is wrong with the signal shows before any model is fitted.
    make_policy(options, symbols, ())
    scorer = spread_scorer(options, _fixed_thresholds(options, symbols))
    volatility = uses_volatility(options.signal, options.allocation)
    forecasting = ForecastOptions.parse(options.pick(ForecastOptions))
    return Forecaster(forecasting, listings, scorer, volatility=volatility, opens_at_end=opens_at_end)


def make_forecasts(
    options: StrategyOptions, market: MarketData, progress: Progress | None = None, compiled: bool = False
) -> Forecasts:
    """Make all of a market's forecasts, or raise if no model could ever be fitted."""
    forecasts = make_forecaster(options, market.listings).finish(market.filling_at(options.fill), progress, compiled)
    require_fitted(list(forecasts.refits.values()))
    return forecasts


def step_through(policy: Policy, config: Config, market: MarketData) -> Iterator[list[float]]:
    """Yield a policy's weights at each close, as they would be in an account that never halts.

    Parameters
    ----------
    policy : Policy
        One that has seen no bar.
    config : Config
        Its costs give the thresholds, and its `fill` the opens.
    market : MarketData
        The bars as they were loaded.
    """
    instruments = [Instrument.of(config, symbol) for symbol in market.symbols]
    with_fees = [i for i, instrument in enumerate(instruments) if has_fees(instrument)]
    members = [(market.members[i], config.fill) for i in with_fees]
    lines = Prices.of(members, market.times, 0.0, True).bars[["close", "factor", "illiquidity"]]
    idle = market.align(bars.idle.astype(np.float64) for bars in market.members) == 1
    for bars, line, is_idle in zip(market.filling_at(config.fill).closings(), lines, idle, strict=True):
        policy.idle = is_idle.tolist()
        for i, bar in zip(with_fees, line.tolist(), strict=True):
            policy.thresholds[i] = threshold_of(instruments[i], config.cash / len(instruments), *bar)
        yield policy.step(bars)
