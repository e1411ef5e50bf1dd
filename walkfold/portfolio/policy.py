"""The one path from the bars that close at a time to a target weight for every symbol."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from walkfold.config import Config, ForecastOptions, StrategyOptions
from walkfold.errors import ConfigError, ModelError, Option, describe
from walkfold.feeds import Bar, Listing, MarketData
from walkfold.feeds.bars import Given
from walkfold.feeds.market import common_times
from walkfold.feeds.times import show_time
from walkfold.portfolio.allocation import Allocation
from walkfold.portfolio.costs import BPS, has_fees, threshold_of
from walkfold.portfolio.covariance import update_covariance
from walkfold.portfolio.instrument import Instrument
from walkfold.portfolio.own import OwnAllocation
from walkfold.portfolio.params import TradingParams, allocation_rule_of, limits_of, rules_of
from walkfold.portfolio.prices import THRESHOLD_FIELDS, Prices
from walkfold.portfolio.rebalancer import Rebalancer
from walkfold.portfolio.signals import Outlook, Rules, make_signal
from walkfold.portfolio.spread import FLAT, Bands, SpreadScorer
from walkfold.portfolio.status import FRESH, NO_BAR, OUT, Roster, period_of, period_of_row, update_due, update_status
from walkfold.portfolio.weights import ALLOCATORS, AtClose, Parts, update_weights
from walkfold.utils.arrays import Floats, Rows, from_json, to_json
from walkfold.utils.parallel import Progress
from walkfold.validators import Forecast, Forecaster, Forecasts, ForecastTables, SymbolForecasts
from walkfold.validators.log import RefitLog, require_fitted
from walkfold.validators.tables import DECISIONS


class Policy:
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
        count = len(symbols)
        params = TradingParams.of(options)
        if params.compares_symbols and count < 2:
            raise ConfigError(
                f"{Option('allocation', options.allocation)} compares symbols, and the data has one. "
                "Give more, or leave it out."
            )
        self.options = options
        self.symbols = list(symbols)
        self.sources = sources
        self.rules = rules_of(params, math.nan)
        self._signal = make_signal(options)
        if options.has_own_allocation:
            self._parts = Parts(self._ask, OwnAllocation(options, symbols, self._latest))
        else:
            self._parts = Parts(self._ask, ALLOCATORS[options.allocation_in_use])
        self._rule = allocation_rule_of(params)
        self._needs_every_bar = options.trades_spread

        self.started = False
        self._closes_since_opening = 0
        self._roster = Roster.before_any_bar(count)
        self.status: list[int] = self._roster.status
        self.due: list[int] = self._roster.due
        self.decisions = [Rows(*DECISIONS) for _ in symbols]
        self._allocation = Allocation.flat(count)
        self._reweighing = [OUT] * count
        correlated = count if self._rule.targets_portfolio and count > 1 else 0
        self._covariance = np.zeros((correlated, correlated))

        # What is known of each symbol, as of its latest bar.
        self.thresholds = _fixed_thresholds(options, symbols)
        self.idle = [False] * count
        self.forecasts = [math.nan] * count
        self._stds = [math.nan] * count
        self._volatilities = [math.nan] * count
        self._prices = [0.0] * count
        self._spread = (math.nan, math.nan)
        self._given_weights = [math.nan] * count
        self._members = [1.0] * count

    @property
    def has_stepped(self) -> bool:
        return any(self._roster.bars)

    def step(self, bars: Sequence[Bar | None], halted: bool = False) -> list[float]:
        """Decide at one close, given each symbol's new bar if it has one, and return the target weights."""
        if self._needs_every_bar and not all(bars):
            bars = [None] * len(bars)
        fresh = self._observe(bars)
        weights = self._weigh(halted)
        for i, (_, open_, close), forecast in fresh:
            quote = open_ if open_ > 0 else close
            bar = self._roster.bars[i] - 1
            *logged, probability, _ = forecast
            self.decisions[i].add(bar, close, weights[i], *logged, quote, probability)
        return weights

    def _observe(self, bars: Sequence[Bar | None]) -> list[tuple[int, Bar, Forecast]]:
        """Take in the bars that close at one time, and list the symbols that decide now."""
        if self._covariance.size:
            pairs = zip(bars, self._prices, strict=True)
            returns = [math.log(bar[2] / price) if bar and price else 0.0 for bar, price in pairs]
            update_covariance(self._covariance, np.array(returns))
        update_status(
            self._roster,
            times=[bar[0] if bar else NO_BAR for bar in bars],
            first_forecasts=[source.first_bar for source in self.sources],
            first_decisions=[source.first_decision for source in self.sources],
        )
        fresh = []
        for i, bar in enumerate(bars):
            forecast = self._look_up(i)
            if bar:
                self._prices[i] = bar[2]
            if bar and forecast and self.status[i] == FRESH:
                self.started = True
                fresh.append((i, bar, forecast))
        return fresh

    def _look_up(self, symbol: int) -> Forecast | None:
        forecast = self.sources[symbol].at(self._roster.bars[symbol] - 1)
        if forecast:
            self.forecasts[symbol] = forecast.traded
            self._stds[symbol] = forecast.std
            self._volatilities[symbol] = forecast.volatility
            self._spread = (forecast.spread, forecast.hedge)
        return forecast

    def _weigh(self, halted: bool) -> list[float]:
        """Return the target weights. After a halt they are zero, and trading would resume from flat."""
        allocation = self._allocation
        if halted or not self.started:
            allocation.signals[:] = allocation.weights[:] = [0.0] * len(self.symbols)
            allocation.spread[:] = FLAT
            return list(allocation.weights)
        if rebalance := self.options.rebalance:
            periods = [int(period_of(rebalance, time, self._closes_since_opening)) for time in self._roster.times]
            update_due(self._roster, periods)
            self._closes_since_opening += 1
        elif self.options.weights is not None:
            update_due(self._roster, period_of_row(self._given(Given.ROW, math.nan)).tolist())
        if self.options.weights is not None:
            self._given_weights = self._given(Given.WEIGHT, math.nan)
        if self.options.universe is not None:
            self._members = self._given(Given.MEMBER, 0.0)
        close = AtClose(
            self.status,
            self.due,
            self.idle,
            self.forecasts,
            self._stds,
            self._volatilities,
            self.thresholds,
            self._spread,
            self._given_weights,
            self._members,
        )
        covariance = self._covariance if self._covariance.size else None
        update_weights(self._parts, self.rules, self._rule, close, covariance, allocation, self._reweighing)
        return list(allocation.weights)

    def _given(self, name: str, default: float) -> list[float]:
        """Return a `Given` column as of each symbol's latest bar."""
        pairs = zip(self.sources, self._roster.bars, strict=True)
        return [source.given_at(name, bars - 1, default) for source, bars in pairs]

    def _latest(self) -> tuple[int, Sequence[SymbolForecasts], Sequence[int]]:
        return self._roster.times[self.status.index(FRESH)], self.sources, self._roster.bars

    def _ask(self, outlook: Outlook, rules: Rules) -> float:
        """Call the signal, which may be the user's, and name the close at which it fails."""
        try:
            weight = float(self._signal(outlook, rules))
            if math.isnan(weight):
                why = ", and outlook.std is NaN for this model" if math.isnan(outlook.std) else ""
                raise ModelError(f"it returned NaN{why}. Return outlook.weight to let the weight stand.")
        except Exception as error:
            when = show_time(self._roster.times[self.status.index(FRESH)])
            raise ModelError(f"The signal failed on {when}: {describe(error)}") from error
        return weight

    def retire(self, symbol: int) -> None:
        """Have a symbol that will get no more bars lapse at the next close, and so give up its share."""
        self._roster.times[symbol] = 0

    def amend(self, weights: Sequence[float]) -> None:
        """Log other weights for the latest close than `step` gave. Later decisions do not depend on them."""
        for log, status, weight in zip(self.decisions, self.status, weights, strict=True):
            if status == FRESH:
                log.change_last("weight", weight)

    def tables(self, times: Sequence[pd.DatetimeIndex], refits: Mapping[str, RefitLog]) -> ForecastTables:
        """Return its decisions and the models' refits as tables, given each symbol's bar times."""
        if self._needs_every_bar:
            times = [common_times(times)] * len(times)
        decisions = {symbol: log.columns() for symbol, log in zip(self.symbols, self.decisions, strict=True)}
        given = [source.given for source in self.sources] or [{}] * len(self.symbols)
        return ForecastTables.of(self.options, decisions, refits, dict(zip(self.symbols, times, strict=True)), given)

    def to_state(self) -> dict[str, Any]:
        """Return everything needed to carry on after a restart, as JSON values."""
        return {
            "started": self.started,
            "closes_since_opening": self._closes_since_opening,
            "roster": {name: list(values) for name, values in self._roster._asdict().items()},
            "allocation": {name: list(values) for name, values in self._allocation._asdict().items()},
            "outlooks": list(map(to_json, (self.forecasts, self._stds, self._volatilities))),
            "covariance": self._covariance.tolist(),
            "prices": list(self._prices),
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Carry on from the state of a policy that had the same symbols and options."""
        self.started = state["started"]
        self._closes_since_opening = state["closes_since_opening"]
        for name, values in state["roster"].items():
            getattr(self._roster, name)[:] = values
        for name, values in state["allocation"].items():
            getattr(self._allocation, name)[:] = values
        self.forecasts, self._stds, self._volatilities = map(from_json, state["outlooks"])
        self._covariance = np.reshape(state["covariance"], self._covariance.shape)
        self._prices = list(state["prices"])


def _fixed_thresholds(options: StrategyOptions, symbols: Sequence[str]) -> list[float]:
    """Return each symbol's threshold as a fraction, without the fees that depend on its price."""
    return [Instrument.of(options, symbol).threshold_bps * BPS for symbol in symbols]


def make_rebalancer(options: StrategyOptions, symbols: Sequence[str], cash_buffer: float = 0.0) -> Rebalancer:
    """Build what turns a policy's weights into orders."""
    instruments = [Instrument.of(options, symbol) for symbol in symbols]
    return Rebalancer(limits_of(TradingParams.of(options), cash_buffer), instruments)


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
    Policy(options, symbols, ())
    scorer = spread_scorer(options, _fixed_thresholds(options, symbols))
    forecasting: ForecastOptions = options
    if options.has_model:
        # These may go to other processes, so the data stays behind.
        forecasting = ForecastOptions.parse(options.pick(ForecastOptions))
    return Forecaster(forecasting, listings, scorer, volatility=options.uses_volatility, opens_at_end=opens_at_end)


def make_forecasts(
    options: StrategyOptions, market: MarketData, progress: Progress | None = None, compiled: bool = False
) -> Forecasts:
    """Make all of a market's forecasts, or raise if no model could ever be fitted."""
    forecaster = make_forecaster(options, market.listings)
    forecasts = forecaster.forecast_all(market.filling_at(options.fill), progress, compiled)
    require_fitted(list(forecasts.refits.values()))
    return forecasts


def opening_row(market: MarketData, forecasts: Sequence[SymbolForecasts]) -> int:
    """Return the market's row of the first decision."""
    first_bars = (max(symbol.first_bar, symbol.first_decision) for symbol in forecasts)
    return min(int(rows[bar]) for rows, bar in zip(market.rows, first_bars, strict=True) if bar < len(rows))


def step_through(policy: Policy, config: Config, market: MarketData) -> Iterator[list[float]]:
    """Yield a policy's weights at each close, as they would be in an account that never halts.

    Parameters
    ----------
    policy : Policy
        One that has seen no bar.
    """
    instruments = [Instrument.of(config, symbol) for symbol in market.symbols]
    with_fees = [i for i, instrument in enumerate(instruments) if has_fees(instrument)]
    members = [(market.members[i], config.fill) for i in with_fees]
    lines = Prices.of(members, market.times, 0.0, True).bars[THRESHOLD_FIELDS]
    idle = market.align(bars.idle.astype(np.float64) for bars in market.members) == 1
    for bars, line, is_idle in zip(market.filling_at(config.fill).closings(), lines, idle, strict=True):
        policy.idle = is_idle.tolist()
        for i, bar in zip(with_fees, line.tolist(), strict=True):
            policy.thresholds[i] = threshold_of(instruments[i], config.cash / len(instruments), *bar)
        yield policy.step(bars)


def weight_tables(policy: Policy, config: Config, market: MarketData) -> Floats:
    """Return the weights, `status` and `due` at every close of a market: shape (3, n_times, n_symbols)."""
    closes = [(weights, list(policy.status), list(policy.due)) for weights in step_through(policy, config, market)]
    return np.array(closes, dtype=np.float64).swapaxes(0, 1)
