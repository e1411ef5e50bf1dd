"""Run market data through a Cerebro of walkfold's own."""

import io
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from walkfold.config import EVERY_SERIES, Config, StrategyOptions
from walkfold.errors import ConfigError
from walkfold.feeds import MarketData
from walkfold.feeds.rates import load_rate
from walkfold.feeds.times import bars_per_year, wall_times
from walkfold.metrics import Account
from walkfold.metrics.performance import without_deposits
from walkfold.portfolio import Instrument, make_forecaster
from walkfold.portfolio.costs import has_fees
from walkfold.portfolio.instrument import PER_SYMBOL
from walkfold.result import Result
from walkfold.strategies import custom
from walkfold.strategies.analyzer import PnLAnalyzer, has_filled
from walkfold.strategies.broker import COST_OPTIONS, Broker
from walkfold.strategies.feed import BarsFeed, LocalZone
from walkfold.strategies.funds import Deposits
from walkfold.strategies.internals import bt
from walkfold.strategies.own_broker import GatedBroker, MarginBroker
from walkfold.strategies.strategy import WalkForwardStrategy
from walkfold.utils.arrays import Floats, Rows
from walkfold.validators import Forecaster, Forecasts


def run_cerebro(
    config: Config,
    market: MarketData,
    forecasts: Forecasts | None = None,
    watcher: Callable[[Any], object] | None = None,
) -> Result:
    """Trade in backtrader, and return what the P&L analyzer makes of it.

    Parameters
    ----------
    forecasts : Forecasts, optional
        Made in advance. Without them, the strategy makes its own.
    watcher : callable, optional
        Called with the strategy after each bar.
    """
    result: Result = _run(config, market, forecasts, _Books, watcher).result
    return result


class Track(NamedTuple):
    """The least that is needed of a run to score it, at each of its market's times.

    Attributes
    ----------
    equity, growth : numpy.ndarray
        The account's value, and the same without any deposits.
    fills : numpy.ndarray
        A line for each execution: its time's position, its symbol's, and its signed size times its multiplier.
    orders : int
        How many were filled.
    """

    equity: Floats
    growth: Floats
    fills: Floats
    orders: int


def track(config: Config, market: MarketData, forecasts: Forecasts | None = None) -> Track:
    """Trade as `run_cerebro` does, but faster: keep no books, and drop what the strategy prints."""
    with redirect_stdout(io.StringIO()):
        tracker = _run(config, market, forecasts, _Tracker)
    # A strategy may stop the run early.
    equity, deposits = np.pad(tracker.values.table(), ((0, len(market) - len(tracker.values)), (0, 0)), "edge").T
    deposits[len(tracker.values) :] = 0.0
    return Track(equity, without_deposits(equity, deposits), tracker.fills.table(), tracker.orders)


def first_traded(config: Config, market: MarketData) -> tuple[pd.Timestamp, int | None]:
    """Return the time of the first bar that a run could trade on, and the window that its model settles on.

    Parameters
    ----------
    config : Config
        The options of the run. A strategy of the user's is created, and not run.
    """
    if config.strategy is None:
        forecaster = make_forecaster(config, market.listings)
        return _first_forecast(forecaster, market), forecaster.settled["window"]
    with redirect_stdout(io.StringIO()):
        try:
            _run(config, market, None, _Probe)
        except _Started as started:
            strategy = started.strategy
    start = custom.start_row(config, market)
    if start is not None:
        return market.times[start + 1], None
    if not isinstance(strategy, WalkForwardStrategy):
        return market.times[custom.ready_row(strategy, market) + 1], None
    ready = custom.ready_row(strategy, market) if custom.waits_for_next(strategy) else 0
    traded = market.common() if strategy._options.trades_spread else market
    return max(market.times[ready + 1], _first_forecast(strategy._forecaster, traded)), None


def _first_forecast(forecaster: Forecaster, market: MarketData) -> pd.Timestamp:
    return market.times[(forecaster.opening or 0) + 1]


def _run(config: Config, market: MarketData, forecasts: Forecasts | None, analyzer: type, watcher: Any = None) -> Any:
    """Run with one kind of `_Analyzer`, and return it."""
    config = _for_symbols(config, market.symbols)
    cerebro, costs = bt.Cerebro(stdstats=False, tz=0), {name: getattr(config, name) for name in COST_OPTIONS}
    # A broker has none of the options that say how a file is written.
    costs["risk_free"] = load_rate(config.risk_free, config)
    costs["cash_rate"] = load_rate(config.rate_on_cash, config)
    for bars in market.members:
        # A strategy of the user's may look at the clock, which backtrader otherwise shows in UTC.
        zone = LocalZone(bars.times.tz) if config.strategy and bars.times.tz else None
        cerebro.adddata(BarsFeed(dataname=bars, tz=zone))
    cerebro.addanalyzer(analyzer, config=config, market=market)
    if watcher:
        cerebro.addanalyzer(_Watcher, watcher=watcher)
    if config.strategy is None:
        cerebro.broker = Broker(**costs)
        # The strategy would otherwise ask the broker for its costs on every bar.
        instruments = {symbol: Instrument.of(config, symbol) for symbol in market.symbols}
        fixed = {
            name: kind.threshold_bps for name, kind in instruments.items() if not (kind.adds_fees and has_fees(kind))
        }
        threshold = {"threshold_bps": fixed}
        cerebro.addstrategy(_Strategy, made=forecasts, **config.pick(StrategyOptions) | threshold)
        return cerebro.run()[0].analyzers[0]
    cls = custom.strategy_class(config)
    if issubclass(cls, WalkForwardStrategy):
        cerebro.broker = GatedBroker(**costs)
    else:
        cerebro.broker = MarginBroker(**costs | {"max_exposure": config.max_exposure})
    cerebro.addstrategy(cls, **custom.strategy_params(config, cls))
    with custom.naming_errors(cerebro, cls, market):
        strategies = cerebro.run()
    if not strategies:
        raise ConfigError(f"{cls.__name__} skips these params, by raising StrategySkipError.")
    return strategies[0].analyzers[0]


def _for_symbols(config: Config, symbols: list[str]) -> Config:
    """Drop the values of symbols that are not in the data, as one may not be once an audit has cut it."""
    given = {name: getattr(config, name, None) for name in PER_SYMBOL}
    return config.model_copy(
        update={
            name: {symbol: value for symbol, value in values.items() if symbol in (*symbols, EVERY_SERIES)}
            for name, values in given.items()
            if isinstance(values, dict)
        }
    )


class _Strategy(WalkForwardStrategy):
    params = (("made", None),)

    def _attach_features(self) -> None:
        """The run has worked them out."""
        for reader in self._readers:
            reader.listing = replace(reader.listing, features=reader.data.bars.features)

    def _forecasts_made(self) -> Forecasts | None:
        made: Forecasts | None = self.p.made
        return made


class _Analyzer(bt.Analyzer):
    """An analyzer's start is the first moment at which a strategy's minimum periods are known."""

    params: Any = (("config", None), ("market", None))

    def start(self) -> None:
        if self.p.config.strategy:
            custom.prepare(self.strategy, self.p.config, self.p.market)


class _Books(PnLAnalyzer, _Analyzer):
    """For a plain strategy, it measures what a run with a model would: every symbol, from `start` on."""

    def start(self) -> None:
        _Analyzer.start(self)
        self.p.benchmark = self.p.config.benchmark
        super().start()
        self._first = custom.start_row(self.p.config, self.p.market) if self.p.config.strategy else None
        self._held = self._held or list(range(len(self.datas)))

    def _is_warming_up(self, reached_next: bool) -> bool:
        if self._first is None:
            return super()._is_warming_up(reached_next)
        return len(self.strategy) <= self._first

    def _account(self) -> Account:
        account = super()._account()
        if self._is_walkfolds:
            return account
        times = self.p.market.times
        earlier = int(times.searchsorted(account.valuations["time"].iloc[0]))
        return replace(account, bars_per_year=self.p.config.bars_per_year or bars_per_year(wall_times(times), earlier))


class _Watcher(bt.Analyzer):
    params = (("watcher", None),)

    def next(self) -> None:
        self.p.watcher(self.strategy)


class _Tracker(_Analyzer):
    keeps_books = True

    def start(self) -> None:
        super().start()
        self.values, self.fills, self.orders = Rows("equity", "deposit"), Rows("bar", "symbol", "size"), 0
        self._symbols = {id(feed): symbol for symbol, feed in enumerate(self.datas)}
        self._deposits = Deposits(self.strategy.broker)

    def next(self) -> None:
        self.values.add(*self._deposits.update())

    def notify_order(self, order: Any) -> None:
        self.orders += has_filled(order)
        if order.status in (order.Partial, order.Completed):
            for part in order.executed.iterpending():
                self.fills.add(len(self.values), self._symbols[id(order.data)], part.size * order.comminfo.p.mult)


class _Started(BaseException):
    """Ends a run before its first bar. It is no error, so nothing that handles those may catch it."""

    def __init__(self, strategy: Any) -> None:
        self.strategy = strategy


class _Probe(_Analyzer):
    def start(self) -> None:
        super().start()
        raise _Started(self.strategy)
