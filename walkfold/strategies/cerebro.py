"""Run market data through a Cerebro of walkfold's own."""

import io
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from walkfold.config import EVERY_SERIES, Config, StrategyOptions
from walkfold.errors import ConfigError
from walkfold.execution.actions import Track
from walkfold.feeds import Listing, MarketData
from walkfold.feeds.market import check_alike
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
from walkfold.strategies.feed import BarsFeed
from walkfold.strategies.funds import Deposits
from walkfold.strategies.guard import Guard
from walkfold.strategies.internals import bt, params_of
from walkfold.strategies.own_broker import GatedBroker, MarginBroker
from walkfold.strategies.own_feeds import read_only_feeds, symbol_feed
from walkfold.strategies.plotted import plotted_lines
from walkfold.strategies.strategy import WalkForwardStrategy
from walkfold.utils.arrays import Rows
from walkfold.validators import Forecaster, Forecasts


def run_cerebro(
    config: Config,
    market: MarketData,
    forecasts: Forecasts | None = None,
    watcher: Callable[[Any], object] | None = None,
    bars_to_come: Mapping[str, int] | None = None,
) -> Result:
    """Trade in backtrader, and return what the P&L analyzer makes of it.

    Parameters
    ----------
    forecasts : Forecasts, optional
        Precomputed forecasts. Without them, the strategy makes its own.
    watcher : callable, optional
        Called with the strategy after each of the market's closes.
    bars_to_come : mapping, optional
        By symbol, how many bars follow those of the market. A user's strategy then does not take its last for the end.
    """
    books = run_with(_Books, config, market, forecasts, watcher, bars_to_come)
    result: Result = books.result
    findings = [*result.summary.findings, *books.findings]
    result = replace(result, summary=replace(result.summary, findings=findings))
    if config.strategy is None:
        return result
    opening = result.equity["time"].iloc[0]
    return replace(result, indicator_lines=plotted_lines(books.strategy, market, opening))


def track(config: Config, market: MarketData, forecasts: Forecasts | None = None) -> Track:
    """Trade as `run_cerebro` does, but faster: keep no books, and drop what the strategy prints."""
    with redirect_stdout(io.StringIO()):
        tracker = run_with(_Tracker, config, market, forecasts)
    # A strategy may stop the run early. Its equity then stays flat, with no further deposits.
    bars_run = len(tracker.values)
    bars_left = len(market) - bars_run
    equity, deposits = np.pad(tracker.values.table(), ((0, bars_left), (0, 0)), "edge").T
    deposits[bars_run:] = 0.0
    return Track(equity, without_deposits(equity, deposits), tracker.fills.table(), tracker.orders)


def first_traded(config: Config, market: MarketData) -> tuple[pd.Timestamp, int | None]:
    """Return the time of the first bar that a run could trade on, and the window that its model settles on.

    A user's strategy is created, to learn how long it warms up. Its window is None.
    """
    if config.strategy is None:
        forecaster = make_forecaster(config, market.listings)
        return _first_forecast(forecaster, market), forecaster.settled["window"]
    with redirect_stdout(io.StringIO()):
        try:
            run_with(_Probe, config, market)
        except _Started as started:
            strategy = started.strategy
            early_order = started.early_order
    start = custom.start_row(config, market)
    if start is not None:
        return market.times[start + 1], None
    if early_order is not None:
        rows = custom.ready_rows(strategy, market)
        return market.times[min(early_order, *(rows[symbol] for symbol in market.symbols)) + 1], None
    if not isinstance(strategy, WalkForwardStrategy):
        return market.times[custom.ready_row(strategy, market) + 1], None
    ready = custom.ready_row(strategy, market) if custom.waits_for_next(strategy) else 0
    traded = market.common() if strategy._options.trades_spread else market
    return max(market.times[ready + 1], _first_forecast(strategy._forecaster, traded)), None


def _first_forecast(forecaster: Forecaster, market: MarketData) -> pd.Timestamp:
    return market.times[(forecaster.opening or 0) + 1]


def run_with(
    analyzer: type,
    config: Config,
    market: MarketData,
    forecasts: Forecasts | None = None,
    watcher: Any = None,
    bars_to_come: Mapping[str, int] | None = None,
    **params: Any,
) -> Any:
    """Run a Cerebro with one kind of `Preparing` analyzer, which gets the `params`, and return that analyzer."""
    config = _for_symbols(config, market.symbols)
    cerebro = bt.Cerebro(stdstats=False, tz=0)
    costs = {name: getattr(config, name) for name in COST_OPTIONS}
    # The rates are loaded here, since a broker lacks the options that say how to read a file.
    costs["risk_free"] = load_rate(config.risk_free, config)
    costs["cash_rate"] = load_rate(config.rate_on_cash, config)
    for bars in market.members:
        cerebro.adddata(symbol_feed(bars) if config.strategy else BarsFeed(dataname=bars))
    cerebro.addanalyzer(analyzer, config=config, market=market, **params)
    if watcher:
        cerebro.addanalyzer(_Watcher, watcher=watcher, market=market)
    if config.strategy is None:
        strategy = _run_model(cerebro, config, market, costs, forecasts)
    else:
        strategy = _run_user_strategy(cerebro, config, market, costs, bars_to_come or {})
    return strategy.analyzers[0]


def _run_model(
    cerebro: Any, config: Config, market: MarketData, costs: dict[str, Any], forecasts: Forecasts | None
) -> Any:
    cerebro.broker = Broker(**costs)
    params = config.pick(StrategyOptions)
    if config.uses_threshold:
        params["threshold_bps"] = _constant_thresholds(config, market.symbols)
    cerebro.addstrategy(_Strategy, precomputed=forecasts, **params)
    return cerebro.run()[0]


def _constant_thresholds(config: Config, symbols: list[str]) -> dict[str, float]:
    """Return the thresholds that never change, which saves the strategy asking the broker for them on every bar."""
    thresholds = {}
    for symbol in symbols:
        instrument = Instrument.of(config, symbol)
        if not (instrument.adds_fees and has_fees(instrument)):
            thresholds[symbol] = instrument.threshold_bps
    return thresholds


def _run_user_strategy(
    cerebro: Any, config: Config, market: MarketData, costs: dict[str, Any], bars_to_come: Mapping[str, int]
) -> Any:
    """Run a user's strategy class under a `Guard` against look-ahead, and return the finished strategy.

    A subclass of walkfold's strategy sizes its own orders. Any other gets a broker that enforces the margin, and reads
    the inputs as feeds that cannot be traded.
    """
    cls = custom.strategy_class(config)
    traded = list(cerebro.datas)
    params = custom.strategy_params(config, cls)
    if issubclass(cls, WalkForwardStrategy):
        # Its inputs are its model's features.
        cerebro.broker = GatedBroker(**costs)
        check_alike([*market.listings, *(Listing(bars.symbol, bars.times) for bars in market.longer)])
        if config.setup and not params_of(cls)["symbols"]:
            params = {"symbols": market.symbols} | params
    else:
        cerebro.broker = MarginBroker(**costs | {"max_exposure": config.max_exposure})
        for feed in read_only_feeds(market):
            cerebro.adddata(feed)
    cerebro.addstrategy(cls, **params)
    custom.configure(cerebro, config, cls, market)
    cerebro.broker.untraded = {id(feed) for feed in cerebro.datas[len(traded) :]}
    guard = Guard(cerebro.datas, traded, [bars_to_come.get(symbol, 0) for symbol in market.symbols])
    cerebro.addanalyzer(_Guarding, guard=guard, market=market)
    with custom.naming_errors(cerebro, cls, market):
        strategies = cerebro.run()
        guard.check()
    if not strategies:
        raise ConfigError(f"{cls.__name__} skips these params, by raising StrategySkipError.")
    return strategies[0]


def _for_symbols(config: Config, symbols: list[str]) -> Config:
    """Drop the per-symbol values of symbols that are not in the data. An audit's cut may have removed one."""
    present = (*symbols, EVERY_SERIES)
    update = {}
    for name in PER_SYMBOL:
        by_symbol = getattr(config, name, None)
        if isinstance(by_symbol, dict):
            update[name] = {symbol: value for symbol, value in by_symbol.items() if symbol in present}
    return config.model_copy(update=update)


class _Strategy(WalkForwardStrategy):
    """The strategy of a run with a model. It reuses the features, and any forecasts, that the run has computed."""

    params = (("precomputed", None),)

    def _attach_features(self) -> None:
        for reader in self._readers:
            reader.listing = replace(reader.listing, features=reader.data.bars.features)

    def _precomputed_forecasts(self) -> Forecasts | None:
        forecasts: Forecasts | None = self.p.precomputed
        return forecasts


class Preparing(bt.Analyzer):
    """Prepares a user's strategy, since an analyzer's start is the first moment when its minimum periods are known."""

    params: Any = (("config", None), ("market", None))

    def start(self) -> None:
        if self.p.config.strategy:
            self._ready_rows = custom.ready_rows(self.strategy, self.p.market)
            custom.prepare(self.strategy, self.p.config, self.p.market)


class _Books(PnLAnalyzer, Preparing):
    """The P&L analyzer of a run. It measures a plain strategy as it would a model: every symbol, from `start` on."""

    def start(self) -> None:
        Preparing.start(self)
        self.p.benchmark = self.p.config.benchmark
        super().start()
        self.findings: list[str] = []
        self._start_row: int | None = None
        if self.p.config.strategy:
            self._start_row = custom.start_row(self.p.config, self.p.market)
        if not self._benchmark_members:
            self._benchmark_members = list(range(len(self.p.market.members)))

    def _is_warming_up(self, reached_next: bool) -> bool:
        if self._start_row is None:
            return super()._is_warming_up(reached_next)
        return custom.row_reached(self.datas, self.p.market) < self._start_row

    def _account(self) -> Account:
        account = super()._account()
        if self._is_walk_forward:
            return account
        times = self.p.market.times
        opening_row = int(times.searchsorted(account.valuations["time"].iloc[0]))
        frequency = self.p.config.bars_per_year or bars_per_year(wall_times(times), opening_row)
        features = self.p.market.members[0].features
        self.findings = [
            *(features.notes if features else ()),
            *custom.late_listing_findings(self.strategy, self.p.market, opening_row, self._ready_rows),
            *_sizing_findings(account, self.p.config),
        ]
        return replace(
            account, bars_per_year=frequency, cheats_on_close=account.cheats_on_close or self.p.config.fill == "close"
        )


def _sizing_findings(account: Account, config: Config) -> list[str]:
    sizes = account.fills["size"].abs()
    if config.sizer or any(account.futures) or sizes.empty or (sizes != 1).any():
        return []
    return [
        "Every fill was of one share, which is backtrader's default, so the account was nearly all cash. "
        "Give a size, as with --sizer percent:95."
    ]


class _Guarding(bt.Analyzer):
    """Takes a `Guard` through each bar, and ends the run with the market's last.

    After that bar backtrader would hand out an unfinished week or month of a resampled feed.
    """

    params = (("guard", None), ("market", None))

    def start(self) -> None:
        self.p.guard.watch_indicators(self.strategy)
        self._cheats_on_open = self.strategy.cerebro.p.cheat_on_open
        if self._cheats_on_open:
            self.strategy.broker.watchers.insert(0, lambda _: self.p.guard.end_open())
        self._resamples = any(feed.resampling for feed in self.datas)

    def next(self) -> None:
        self.p.guard.check()
        if self._cheats_on_open:
            self.p.guard.await_open()
        if self._resamples and custom.row_reached(self.datas, self.p.market) == len(self.p.market) - 1:
            self.strategy.cerebro.runstop()


class AtCloses(bt.Analyzer):
    """Calls `at_close` once for each of the market's closes. A feed that `setup` adds may have bars between those."""

    params: Any = (("market", None),)
    closes = 0

    def next(self) -> None:
        has_other_feeds = len(self.datas) > len(self.p.market.members)
        if not has_other_feeds or custom.row_reached(self.datas, self.p.market) >= self.closes:
            self.closes += 1
            self.at_close()

    def at_close(self) -> None:
        pass


class _Watcher(AtCloses):
    """Calls a function with the strategy after each close."""

    params = (("watcher", None),)

    def at_close(self) -> None:
        self.p.watcher(self.strategy)


class _Tracker(Preparing, AtCloses):
    """Records only what a `Track` needs."""

    keeps_books = True

    def start(self) -> None:
        super().start()
        self.values = Rows("equity", "deposit")
        self.fills = Rows("bar", "symbol", "size")
        self.orders = 0
        self._symbols = {id(feed): symbol for symbol, feed in enumerate(self.datas)}
        self._deposits = Deposits(self.strategy.broker)

    def at_close(self) -> None:
        self.values.add(*self._deposits.update())

    def notify_order(self, order: Any) -> None:
        if has_filled(order):
            self.orders += 1
        if order.status in (order.Partial, order.Completed):
            bar = len(self.values)
            symbol = self._symbols[id(order.data)]
            for execution in order.executed.iterpending():
                self.fills.add(bar, symbol, execution.size * order.comminfo.p.mult)


class _Started(BaseException):
    """Ends a run that is only a probe. It is no error, so nothing that handles those may catch it.

    `early_order` is the market's row of any order that the strategy sent before backtrader called its ``next``.
    """

    def __init__(self, strategy: Any, early_order: int | None = None) -> None:
        self.strategy = strategy
        self.early_order = early_order


class _Probe(Preparing):
    """Stops a run once its strategy is prepared or, if that may trade in its ``prenext``, once it has shown whether."""

    def start(self) -> None:
        super().start()
        strategy = self.strategy
        if custom.waits_for_next(strategy) or isinstance(strategy, WalkForwardStrategy) or self.p.config.start:
            raise _Started(strategy)

    def prenext(self) -> None:
        if self.strategy.broker.submitted:
            raise _Started(self.strategy, custom.row_reached(self.datas, self.p.market))

    def next(self) -> None:
        raise _Started(self.strategy)

    stop = next
