"""The one path from the bars that close at a time to a target weight for every symbol."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from walkfold.config import Config, StrategyOptions
from walkfold.errors import ConfigError, DataError, ModelError, describe
from walkfold.features import CrossReturns
from walkfold.features.cross import delay_between
from walkfold.feeds import Bar, Listing, MarketData
from walkfold.feeds.market import check_alike, common_times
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
from walkfold.validators import (
    Forecast,
    Forecaster,
    Forecasts,
    ForecastTables,
    Playback,
    forecast_all,
)
from walkfold.validators.log import require_fitted
from walkfold.validators.pool import POOLED, Pool, forecasters_for
from walkfold.validators.tables import DECISIONS


class Policy(ABC):
    """Turn the bars that close at one time into a weight for every symbol. It is only handed the past.

    Parameters
    ----------
    options : StrategyOptions
        How to forecast, signal and allocate.
    listings : sequence of Listing
        The symbols, in the order of every list of bars and weights.
    forecasters : sequence of Forecaster
        Those of the first symbols.

    Attributes
    ----------
    status : list of int
        For each symbol at the latest close: ``OUT``, ``STALE`` or ``FRESH``. Only a fresh one may trade.
    due : list of int
        The same, but a symbol is fresh only on its rebalance dates.
    decisions : list of Rows
        For each symbol, a row for every decision made since this policy was built.
    fitters : dict
        The forecasters that refit: those of the symbols, or the pool.
    forecasts : list of float
        For each symbol, the log return that an order sent at its latest close was expected to hold.
    thresholds : list of float
        For each symbol, the forecast needed to act. Whoever knows the account's costs sets them before a step.
    idle : list of bool
        For each symbol, whether nothing traded in its latest bar. It is set before a step too.
    started : bool
        Whether the first decision has been made.
    """

    def __init__(self, options: StrategyOptions, listings: Sequence[Listing], forecasters: Sequence[Forecaster]):
        self.options = options
        self.symbols = [listing.symbol for listing in listings]
        self.forecasters = dict(zip(self.symbols, forecasters, strict=False))
        self.fitters = {POOLED: pool} if (pool := forecasters[0].pool) else self.forecasters
        self.rules = rules_of(TradingParams.of(options), math.nan)
        self.thresholds = _fixed_thresholds(options, self.symbols)
        self.idle = [False] * len(listings)
        self.status = [OUT] * len(listings)
        self.due = list(self.status)
        self.decisions = [Rows(*DECISIONS) for _ in listings]
        self.forecasts = [math.nan] * len(listings)
        self.started = False

    @abstractmethod
    def observe(self, bars: Sequence[Bar | None]) -> list[tuple[int, Forecast]]:
        """Take in the bars that close at one time, and list the symbols that have a decision to make.

        Parameters
        ----------
        bars : sequence of Bar or None
            Each symbol's new bar, if it has one.

        Returns
        -------
        list of (int, Forecast)
            The position of each such symbol, with its forecast.
        """

    @abstractmethod
    def _weigh(self, fresh: list[tuple[int, Forecast]], halted: bool) -> list[float]: ...

    def step(self, bars: Sequence[Bar | None], halted: bool = False) -> list[float]:
        """Decide at one close, and return the target weights.

        Parameters
        ----------
        bars : sequence of Bar or None
            Each symbol's new bar, if it has one.
        halted : bool
            Whether every weight must be zero.
        """
        fresh = self.observe(bars)
        self.due = self.status
        weights = self._weigh(fresh, halted)
        for i, forecast in fresh:
            _, open_, close = bars[i] or (0, 0.0, 0.0)
            number = self.forecaster_of(self.symbols[i]).latest.bars - 1
            self.decisions[i].add(
                number, close, weights[i], *forecast[:-1], open_ if open_ > 0 else close, forecast.probability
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

    def forecaster_of(self, symbol: str) -> Forecaster:
        """Return the forecaster on which a symbol is traded.

        Parameters
        ----------
        symbol : str
            The second of a pair has none of its own, and gets the first's.
        """
        return self.forecasters.get(symbol) or self.forecasters[self.symbols[0]]

    def fitter_of(self, symbol: str) -> Forecaster:
        """Return the forecaster whose refits give a symbol its model.

        Parameters
        ----------
        symbol : str
            One of `symbols`.
        """
        return self.fitters.get(POOLED) or self.forecaster_of(symbol)

    def tables(self, times: Sequence[pd.DatetimeIndex]) -> ForecastTables:
        """Return the logs as tables.

        Parameters
        ----------
        times : sequence of pandas.DatetimeIndex
            Each symbol's bar times, from its first bar on.
        """
        decisions = {symbol: log.columns() for symbol, log in zip(self.symbols, self.decisions, strict=True)}
        logs = {symbol: fitter.log() for symbol, fitter in self.fitters.items()}
        return ForecastTables.of(self.options, decisions, logs, dict(zip(self.symbols, times, strict=True)))

    def require_forecasts(self) -> None:
        """Raise if the data has ended before the first decision, or no model could ever be fitted."""
        if not self.started:
            max(self.fitters.values(), key=lambda forecaster: forecaster.latest.bars).require_started()
        require_fitted([fitter.log() for fitter in self.fitters.values()])

    @property
    def settled(self) -> dict[str, Any]:
        """The `window` and `refit` in force, whose defaults depend on the data."""
        windows = (forecaster.warmup.window for forecaster in self.fitters.values() if forecaster.warmup)
        refits = (forecaster.refit for forecaster in self.fitters.values() if forecaster.refit is not None)
        return {"window": next(windows, self.options.window), "refit": next(refits, None)}

    def to_state(self) -> dict[str, Any]:
        """Return everything needed to carry on after a restart, as JSON values."""
        forecasters = [forecaster.to_state() for forecaster in (self.forecasters | self.fitters).values()]
        return {"started": self.started, "status": list(self.status), "forecasters": forecasters}

    def restore(self, state: dict[str, Any]) -> None:
        """Carry on after a restart.

        Parameters
        ----------
        state : dict
            From `to_state` of a policy that had the same symbols and options.
        """
        self.started, self.status = state["started"], list(state["status"])
        for forecaster, stored in zip((self.forecasters | self.fitters).values(), state["forecasters"], strict=True):
            forecaster.restore(stored)


class _SymbolPolicy(Policy):
    """Forecast each symbol, turn that into a signal, and share out the account.

    A symbol that has lapsed gives up its share until it has a bar again.
    """

    def __init__(self, options: StrategyOptions, listings: Sequence[Listing], forecasters: Sequence[Forecaster]):
        super().__init__(options, listings, forecasters)
        self._members = list(forecasters)
        self._signal, self._rule = make_signal(options), allocation_rule_of(TradingParams.of(options))
        self._cross = None
        if any(forecaster.peers for forecaster in forecasters):
            self._cross = CrossReturns(listings, delay_between(options, listings))
        self._allocation = Allocation(*([0.0] * len(listings) for _ in Allocation._fields))
        # What each symbol's signal saw at its latest bar.
        self.stds, self.volatilities = [math.nan] * len(listings), [math.nan] * len(listings)
        self._shortest_gaps = [0] * len(listings)
        self._symbol_rules = [self.rules] * len(listings)
        correlated = len(listings) if self._rule.targets_portfolio and len(listings) > 1 else 0
        self._covariance = np.zeros((correlated, correlated))
        # The closes since the first decision, and the period in which each symbol's weight was last set.
        self._closes, self._periods = 0, [-(2**62)] * len(listings)

    def observe(self, bars: Sequence[Bar | None]) -> list[tuple[int, Forecast]]:
        fresh = []
        if self._cross:
            self._cross.post(bars)
        if self._covariance.size:
            closes = (forecaster.latest.close for forecaster in self._members)
            moves = [
                math.log(bar[2] / close) if bar and close else 0.0 for bar, close in zip(bars, closes, strict=True)
            ]
            update_covariance(self._covariance, np.array(moves))
        for i, bar in enumerate(bars):
            latest = self._members[i].latest
            if bar and latest.bars and not 0 < self._shortest_gaps[i] <= bar[0] - latest.time:
                self._shortest_gaps[i] = bar[0] - latest.time
        if isinstance(pool := self._members[0].pool, Pool):
            pool.take(bars)
        for i, bar in enumerate(bars):
            forecaster = self._members[i]
            if bar is None:
                self._wait(i, next(filter(None, bars))[0])
                continue
            forecast = forecaster.step(*bar, self._cross.moves(i) if self._cross else ())
            if forecast is not None:
                self.status[i], self.started = FRESH, True
                self.forecasts[i], self.stds[i] = forecast.traded, forecast.std
                self.volatilities[i] = forecaster.volatility
                fresh.append((i, forecast))
        return fresh

    def _wait(self, i: int, now: int) -> None:
        lapsed = has_lapsed(now - self._members[i].latest.time, self._shortest_gaps[i])
        self.status[i] = OUT if lapsed else min(self.status[i], STALE)

    def _weigh(self, fresh: list[tuple[int, Forecast]], halted: bool) -> list[float]:
        allocation = self._allocation
        if halted:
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
        for i, forecaster in enumerate(self._members):
            if status[i] == FRESH:
                period = int(period_of(self.options.rebalance or 1, forecaster.latest.time, self._closes))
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
            when = show_time(self._members[i].latest.time)
            raise ModelError(f"The signal failed on {when}: {describe(error)}") from error
        return limit(weight, self.rules)

    def to_state(self) -> dict[str, Any]:
        return super().to_state() | {
            "book": list(map(list, self._allocation)),
            "outlooks": list(map(to_json, (self.forecasts, self.stds, self.volatilities))),
            "covariance": self._covariance.tolist(),
            "gaps": list(self._shortest_gaps),
            "periods": [self._closes, list(self._periods)],
            "board": self._cross and self._cross.to_state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self._allocation, self._shortest_gaps = Allocation(*map(list, state["book"])), list(state["gaps"])
        self._closes, self._periods = state["periods"][0], list(state["periods"][1])
        self.forecasts, self.stds, self.volatilities = map(from_json, state["outlooks"])
        self._covariance = np.reshape(state["covariance"], self._covariance.shape)
        if self._cross:
            self._cross.restore(state["board"])


class _SpreadPolicy(Policy):
    """Trade the first symbol against the second, on the bars that both have.

    The first symbol's forecast is the expected change in the spread. The second is taken for a random walk.
    """

    def __init__(self, options: StrategyOptions, listings: Sequence[Listing], forecasters: Sequence[Forecaster]):
        super().__init__(options, listings, forecasters)
        [self._forecaster] = forecasters
        self._bands, self._position = Bands.of(options), SpreadPosition()
        self._other_close = 0.0

    def observe(self, bars: Sequence[Bar | None]) -> list[tuple[int, Forecast]]:
        y, x = bars
        if y is None or x is None:
            self.status = [min(status, STALE) for status in self.status]
            return []
        move, self._other_close = math.log(x[2] / (self._other_close or x[2])), x[2]
        self._forecaster.scorer = SpreadScorer(self._bands, sum(self.thresholds) / 2)
        forecast = self._forecaster.step(*y, (move,))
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

    def tables(self, times: Sequence[pd.DatetimeIndex]) -> ForecastTables:
        return super().tables([common_times(times)] * 2)

    def require_forecasts(self) -> None:
        if not (self.started or self._forecaster.latest.bars):
            raise DataError(f"{' and '.join(self.symbols)} have no bar at the same time. Feed both through BarsFeed.")
        super().require_forecasts()

    def to_state(self) -> dict[str, Any]:
        return super().to_state() | {"stance": list(self._position), "other_close": self._other_close}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self._position, self._other_close = SpreadPosition(*state["stance"]), state["other_close"]


def _fixed_thresholds(options: StrategyOptions, symbols: Sequence[str]) -> list[float]:
    return [Instrument.of(options, symbol).threshold_bps * BPS for symbol in symbols]


def make_policy(options: StrategyOptions, listings: Sequence[Listing], forecasts: Sequence[Forecasts] = ()) -> Policy:
    """Build the policy that the options describe.

    Parameters
    ----------
    options : StrategyOptions
        They decide whether the symbols are traded each by itself, or as a spread.
    listings : sequence of Listing
        The symbols, in the order of every list of bars and weights.
    forecasts : sequence of Forecasts
        Made in advance by `make_forecasts`. Without them, the policy makes its own bar by bar.
    """
    check_alike(listings)
    forecasters = [Playback(options, made) for made in forecasts] or forecasters_for(options, listings)
    if options.trades_spread:
        return _SpreadPolicy(options, listings, forecasters)
    if options.allocation == "rank" and len(listings) < 2:
        raise ConfigError("--allocation rank compares symbols, and the data has one. Give more, or leave it out.")
    return _SymbolPolicy(options, listings, forecasters)


def make_forecasts(
    options: StrategyOptions,
    market: MarketData,
    progress: Progress | None = None,
    compiled: bool = False,
    volatility: bool = True,
) -> list[Forecasts]:
    """Make all at once the forecasts that a policy would make bar by bar.

    Parameters
    ----------
    options : StrategyOptions
        The model and its refits. For a pair, the bands and the threshold also score the candidates.
    market : MarketData
        All of the bars, the warm-up included.
    progress : callable, optional
        Called with the amount of work done and the amount in all.
    compiled, volatility : bool
        As for `forecast_all`.
    """
    scorer = SpreadScorer(Bands.of(options), sum(_fixed_thresholds(options, market.symbols)) / 2)
    return forecast_all(options, market.filling_at(options.fill), scorer, progress, compiled, volatility)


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
